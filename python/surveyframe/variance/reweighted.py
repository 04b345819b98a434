"""Replicate weights after a weighting step, which each replicate redoes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from surveyframe.numerics.arrays import Floats
from surveyframe.variance.phase_replicates import Redraw
from surveyframe.variance.replicate_weights import ReplicateWeights
from surveyframe.variance.steps import Step


class BeforeStep(NamedTuple):
    """One replicate, as a step meets it."""

    earlier: ReplicateWeights
    number: int
    redraw: Redraw | None

    def copies(self) -> Floats:
        return self.earlier.copies(self.number)

    def first_phase(self) -> Floats:
        weights = self.earlier.first_phase(self.number)
        assert weights is not None
        return weights

    def second_phase(self) -> Floats | float:
        return 1.0 if self.redraw is None else self.redraw.factors(self.number)

    @property
    def overlap(self) -> str:
        return "within" if self.redraw is None else self.redraw.overlap


@dataclass(frozen=True, eq=False)
class Reweighted(ReplicateWeights):
    """Only each replicate's solution is stored."""

    earlier: ReplicateWeights
    step: Step
    solutions: Sequence[Any]
    redraw: Redraw | None

    def _before(self, replicate: int) -> BeforeStep:
        return BeforeStep(self.earlier, replicate, self.redraw)

    def copies(self, replicate: int) -> Floats:
        copies = self.earlier.copies(replicate)
        return copies if self.redraw is None else copies * self.redraw.factors(replicate)

    def first_phase(self, replicate: int | None) -> Floats | None:
        weights = self.earlier.first_phase(replicate)
        if weights is None and self.step.subsamples:
            return self.earlier.weights if replicate is None else self.earlier.column(replicate)
        return weights

    def column(self, replicate: int) -> Floats:
        return self.step.apply(self.earlier.column(replicate), self._before(replicate), self.solutions[replicate])

"""Trimming weights, and sharing what is cut off equally among the others (Potter 1990)."""

import math
from dataclasses import dataclass

import numpy as np

from surveyframe.design.sample import Sample
from surveyframe.design.weighting.plans import Plan, reached
from surveyframe.errors import ConvergenceError, SurveyError, check_number
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.variance.steps import Replicate, Step

_ROUNDS = 1_000


@dataclass(frozen=True, eq=False)
class TrimWeights(Plan):
    lower: float
    upper: float

    @classmethod
    def of(cls, lower: float | None, upper: float | None) -> "TrimWeights":
        if lower is None and upper is None:
            raise SurveyError("trim_weights needs lower=, upper= or both.")
        low = -math.inf if lower is None else check_number("lower", lower, closed=True)
        return cls((), low, math.inf if upper is None else check_number("upper", upper, low, closed=True))

    def step(self, sample: Sample) -> Step:
        rows = reached(sample, ()).rows
        return Trimming(
            "trim_weights", np.arange(len(rows)) if rows.index is None else rows.index, self.lower, self.upper
        )


@dataclass(frozen=True, eq=False)
class Trimming(Step):
    """In a replicate the bounds hold for each copy of a row, so that being drawn twice does not get it trimmed."""

    name: str
    #: The rows to trim, in the whole sample.
    index: Ints
    lower: float
    upper: float

    def solve(self, weights: Floats, replicate: Replicate | None) -> None:
        _, single, times = self._single(weights, replicate)
        mean = single @ times / times.sum() if times.sum() else self.lower
        if not self.lower * (1 - 1e-12) <= mean <= self.upper * (1 + 1e-12):
            name, bound = ("upper", self.upper) if mean > self.upper else ("lower", self.lower)
            raise ConvergenceError(
                f"With {name}={bound:g} the weights cannot keep their total, since their mean is {mean:g}. "
                f"Choose {name} on the other side of that."
            )

    def _single(self, weights: Floats, replicate: Replicate | None) -> tuple[Ints, Floats, Floats]:
        """The rows in play, the weight of one copy of each, and the number of copies."""
        index = self.index[weights[self.index] != 0]
        times = np.ones(len(index)) if replicate is None else replicate.copies()[index]
        return index, weights[index] / times, times

    def apply(self, weights: Floats, replicate: Replicate | None, solution: None) -> Floats:
        index, single, times = self._single(weights, replicate)
        frozen = np.zeros(len(index), dtype=np.bool_)
        for _ in range(_ROUNDS):
            clipped = np.clip(single, self.lower, self.upper)
            outside = clipped != single
            excess = np.einsum("i,i->", single - clipped, times)
            frozen |= outside
            if frozen.all():  # then all that have room share it, trimmed before or not
                frozen = clipped == (self.upper if excess > 0 else self.lower)
            if not outside.any() or frozen.all():
                trimmed = weights.copy()
                trimmed[index] = clipped * times
                return trimmed
            single = clipped + ~frozen * (excess / times[~frozen].sum())
        raise ConvergenceError("Trimming did not settle. Move lower and upper further apart.")

"""A weighting verb's arguments, checked, from which the step is made for whatever sample it meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.design.operations import Operation
from surveyframe.design.sample import Sample
from surveyframe.design.weighting.first_phase import check_first_phase_domain
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import level_name
from surveyframe.formula.terms import Term, columns_of
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.variance.rows import Rows
from surveyframe.variance.steps import Step


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    """Holds no rows, so that it can be pickled, and replayed on each reading of a lazy design and each imputation."""

    #: All the terms that it reads.
    terms: Sequence[Term]

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.terms)

    @property
    def operation(self) -> Operation:
        return Operation(self.apply, self.columns)

    def check_weights(self, sample: Sample) -> None:
        if not sample.domain_weights.any():
            raise SurveyError("The design has no rows with a weight to adjust. Widen its filter.")

    def apply(self, sample: Sample) -> Sample:
        self.check_weights(sample)
        return sample.weighted(self.step(sample))

    @abstractmethod
    def step(self, sample: Sample) -> Step: ...


@dataclass(frozen=True, eq=False)
class ToTotals(Plan):
    """A plan whose step needs only sums over the rows, which a lazy design can take a batch at a time."""

    @property
    def operation(self) -> Operation:
        streams = self.streams and all(term.by_row for term in self.terms)
        return Weighting(self.apply, self.columns, plan=self) if streams else super().operation

    @property
    @abstractmethod
    def streams(self) -> bool: ...

    @property
    def factors(self) -> Sequence[Term]:
        """The terms that it reads as categorical."""
        return self.terms

    @abstractmethod
    def step_of(self, found: "Reached") -> Step: ...

    @abstractmethod
    def on_rows(self, step: Any, sample: Sample) -> Step:
        """The same step for another sample, which has the same levels."""

    def solve_over(self, step: Any, weights: Floats, total: Callable[[Any], Any]) -> Any:
        """The solution, where `weights` are summed within the cells of the `factors`.

        If those do not suffice, `total` sums over the batches a function of their own step and weights.
        """
        return step.solve(weights, None)


@dataclass(frozen=True, kw_only=True)
class Weighting(Operation):
    """An operation that goes by row once its plan has been solved."""

    plan: ToTotals


class Reached(NamedTuple):
    """The rows that a step reads, and their columns."""

    rows: Rows
    frame: pl.DataFrame
    #: For the whole sample, the first phase's weights, if the rows are that phase's.
    first_phase: Floats | None
    #: How many rows they stand for.
    size: int

    @property
    def where(self) -> str:
        return "the sample" if self.first_phase is None else "the first phase"


def reached(sample: Sample, columns: Sequence[str], *, first_phase: bool = False) -> Reached:
    """The domain's rows that have a weight, or may have one in a replicate."""
    earlier, also = None, sample.reserve
    if first_phase:
        taken = next((taken for taken in sample.steps if taken.step.subsamples), None)
        if taken is None:
            raise SurveyError("totals='phase1' needs a design with two phases. Call two_phase() first, or give totals.")
        check_first_phase_domain(sample)
        earlier, also = taken.before, taken.before != 0 if also is None else also | (taken.before != 0)
    wider = sample.counting(also)
    return Reached(wider.rows, wider.counted_data(columns), earlier, len(wider.rows))


def over_sample(rows: Rows, codes: Ints, size: int) -> Nesting:
    """Cells for the whole sample. Rows that a step leaves alone share one more, the last."""
    return Nesting(rows.padded(codes, size), size + 1)


def read_status(term: Term, frame: pl.DataFrame, remedy: str) -> Bools:
    """A condition that must be known in every row."""
    series = term.series(frame)
    if series.dtype == pl.Boolean and not series.null_count():
        return series.to_numpy()
    if term.categorical and series.dtype != pl.Boolean:
        example = level_name(series.drop_nulls().first())
        raise SurveyError(
            f"{term.name!r} has levels, and a condition is needed, such as I({term.name} == {example!r})."
        )
    values = term.numbers(frame)
    if len(other := values[(values != 0) & (values != 1)]):
        found = listing("missing" if math.isnan(value) else value for value in np.unique(other).tolist())
        raise SurveyError(
            f"{term.name!r} must be true or false (1 or 0) in every row, and {len(other)} are {found}. {remedy}"
        )
    return np.asarray(values == 1)

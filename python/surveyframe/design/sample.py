"""A sample in memory: its rows, its domain, its weights and its variance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.formula.expressions import SomeRows
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.variance.base import Variance
from surveyframe.variance.rows import Rows
from surveyframe.variance.steps import Step


class Taken(NamedTuple):
    """A weighting step, kept so that replicates made later can redo it."""

    step: Step
    before: Floats
    after: Floats
    solution: Any


@dataclass(frozen=True, eq=False)
class Sample:
    frame: pl.DataFrame
    #: For the whole sample, rows outside the domain included.
    weights: Floats
    variance: Variance
    steps: Sequence[Taken] = ()
    #: The domain's rows in the whole sample; None if it is all of it.
    domain: Ints | None = None
    #: The domain's rows in `frame`, which a filter leaves alone so as not to copy every column.
    frame_rows: Ints | None = None
    #: For the whole sample, the rows of weight 0 that replicates may give a weight, as after trimming at 0.
    reserve: Bools | None = None
    #: Rows of weight 0 that count whatever the variance.
    also: Bools | None = None

    @cached_property
    def domain_weights(self) -> Floats:
        return self.weights if self.domain is None else self.weights[self.domain]

    @cached_property
    def counted(self) -> Ints | None:
        """The positions in the domain of the rows that have a weight, here or in a replicate; None if all do."""
        weights = self.domain_weights
        if not len(weights) or weights.min() > 0 or weights.all():
            return None
        also = self.reserve if self.also is None and self.variance.has_replicates else self.also
        if also is None:
            return np.flatnonzero(weights != 0)
        counts = (weights != 0) | (also if self.domain is None else also[self.domain])
        return None if counts.all() else np.flatnonzero(counts)

    @cached_property
    def rows(self) -> Rows:
        weights = self.domain_weights if self.counted is None else self.domain_weights[self.counted]
        reserve = None if self.reserve is None or weights.all() else weights == 0
        return Rows(_within(self.domain, self.counted), weights, len(self.weights), reserve)

    def counting(self, also: Bools | None) -> "Sample":
        """The sample in which these rows count too, though their weight is 0."""
        return self if also is None else replace(self, also=also)

    @property
    def df(self) -> float:
        """The domain's degrees of freedom."""
        return float(self.variance.support(self.rows.together, None).df[0])

    def data(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """The domain's rows, with at least these columns (None: all)."""
        return self._gather(self.frame_rows, columns)

    def counted_data(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """The same, without the rows of zero weight: the frame that goes with `rows`."""
        columns = None if columns is None else list(columns)
        frame = self._gather(self._counted_frame_rows, columns)
        return frame if self.counted is None else SomeRows.of(frame, partial(self.data, columns), self.counted)

    @cached_property
    def _counted_frame_rows(self) -> Ints | None:
        return _within(self.frame_rows, self.counted)

    def _gather(self, rows: Ints | None, columns: Iterable[str] | None) -> pl.DataFrame:
        frame = self.frame
        if rows is None:
            return frame
        if columns is not None:
            frame = pl.DataFrame([frame.get_column(name) for name in dict.fromkeys(columns)] or [frame.to_series()])
        return frame[rows]

    def where(self, keep: Bools) -> "Sample":
        """The sample with its domain narrowed."""
        kept = np.flatnonzero(keep)
        return replace(self, domain=_within(self.domain, kept), frame_rows=_within(self.frame_rows, kept))

    def with_data(self, data: pl.DataFrame) -> "Sample":
        """The sample with other columns for the domain's rows."""
        return replace(self, frame=data, frame_rows=None)

    def weighted(self, step: Step) -> "Sample":
        solution = step.solve(self.weights, None)
        taken = Taken(step, self.weights, step.apply(self.weights, None, solution), solution)
        variance, reserve = self.variance.weighted(*taken), self._reserve_after(taken)
        return replace(self, weights=taken.after, variance=variance, steps=(*self.steps, taken), reserve=reserve)

    @property
    def standard(self) -> Taken | None:
        """The last standardization, if there was one."""
        return next((taken for taken in reversed(self.steps) if taken.step.standard_cells is not None), None)

    def restandardized(self, missing: Bools) -> "Sample":
        """Weights for the other `rows` as if these had been filtered out before the standardization."""
        if self.standard is None or not missing.any():
            return self
        rows = np.flatnonzero(self.rows.padded(missing, False))
        return self.weighted(self.standard.step.without(rows, self.standard.before))

    def _reserve_after(self, taken: Taken) -> Bools | None:
        """A weight that met a bound of 0 need not meet it in every replicate."""
        reserve = taken.after == 0
        reserve &= (taken.before != 0) if self.reserve is None else (taken.before != 0) | self.reserve
        if taken.step.kept is not None:
            reserve &= taken.step.kept
        return reserve if reserve.any() else None


def _within(outer: Ints | None, inner: Ints | None) -> Ints | None:
    return outer if inner is None else inner if outer is None else outer[inner]

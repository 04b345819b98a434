"""Figures of the whole sample, from the pass before.

An estimand asks for them in the same order in every batch. A pass sums what is asked, and answers from the last
pass's sums. So a figure may depend on another, and be used in the report.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surveyframe.inference.folds.scan import Batch, NotByRow
from surveyframe.inference.folds.tallies import Cells, Table, Tally
from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.whole import Whole, own_values
from surveyframe.variance.rows import Groups

# A constant's mean is this near it, whatever the order of the sums.
_ROUNDING = 1e-11


class Sorted(NamedTuple):
    """Values whose quantiles are wanted."""

    groups: Groups
    values: Floats
    present: Bools | None
    #: Of all the rows, by group.
    counts: Floats


class Asked(NamedTuple):
    #: That of the distribution.
    number: int
    shares: Floats
    rule: str

    @property
    def key(self) -> Hashable:
        return self.number, self.shares.shape, self.shares.tobytes(), self.rule


class Earlier(Whole):
    def __init__(
        self, batch: Batch, tables: Mapping[Hashable, Table] | None, quantiles: Mapping[Hashable, Floats]
    ) -> None:
        """Without `tables` this is the first pass, whose answers are only the batch's own."""
        self.batch, self.tables, self.known = batch, tables, quantiles
        self.tallies: dict[Hashable, Tally] = {}
        self.distributions: list[Sorted] = []
        #: The quantiles that were not known, and were given as NaN.
        self.unanswered: list[Asked] = []

    def has_all(self, groups: Groups, present: Bools | None) -> bool:
        self.count(groups, present)
        return self.tables is not None

    def _summed(self, cells: Cells, groups: Groups, sums: Sequence[Floats]) -> Floats:
        key = "whole", len(self.tallies)
        self.tallies[key] = tally = Tally(cells, sums)
        if self.tables is None:
            return tally.table().by(groups)
        if key not in self.tables:
            raise NotByRow
        return self.tables[key].by(groups)

    def total(self, groups: Groups, values: NDArray[np.generic] | None) -> Floats:
        cells = Cells.of(self.batch, groups)
        return self._summed(cells, groups, [cells.total(values, weighted=True)])[0]

    def count(self, groups: Groups, present: Bools | None) -> Floats:
        cells = Cells.of(self.batch, groups, present=present)
        return self._summed(cells, groups, [cells.total(groups.rows.in_full_sample(present))])[0]

    def centred(self, groups: Groups, values: Floats, present: Bools | None) -> Floats:
        cells = Cells.of(self.batch, groups, present=present)  # so that a row with a value is carried
        means = divide_or_zero(*self._summed(cells, groups, [cells.total(v, weighted=True) for v in (values, present)]))
        own = own_values(groups, values, present)
        deviations = values - groups.at_rows(np.where(np.abs(means - own) <= _ROUNDING * np.abs(own), own, means))
        return deviations if present is None else deviations * present

    def mean_square(self, groups: Groups, values: Floats, present: Bools | None) -> Floats:
        deviations, cells = self.centred(groups, values, present), Cells.of(self.batch, groups)
        columns = deviations * deviations, deviations, present
        sums = self._summed(cells, groups, [cells.total(each, weighted=True) for each in columns])
        square, mean = divide(sums[:2], sums[2])
        return square - mean * mean

    def quantiles(self, groups: Groups, values: Floats, present: Bools | None, rule: str) -> Callable[[Floats], Floats]:
        ends, known = (
            np.zeros(len(values), dtype=np.intp),
            values if present is None else np.where(present, values, np.nan),
        )
        if len(values) and (present is None or present.any()):
            ends[[np.nanargmin(known), np.nanargmax(known)]] = 1, 2
        self.count(groups.rows.together.within(ends, 3), None)  # so that the least and the greatest value are carried
        self.distributions.append(Sorted(groups, values, present, counts := self.count(groups, present)))
        return partial(_looked_up, self.known, self.unanswered, len(self.distributions) - 1, rule, counts)


def _looked_up(
    known: Mapping[Hashable, Floats], unanswered: list[Asked], number: int, rule: str, counts: Floats, shares: Floats
) -> Floats:
    asked = Asked(number, shares, rule)
    if asked.key in known:
        return known[asked.key].copy()
    if counts.any():
        unanswered.append(asked)
    return np.full((len(shares), len(counts)), np.nan)

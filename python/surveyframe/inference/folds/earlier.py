"""Figures of the whole sample, from the pass before.

An estimand asks for them in the same order in every batch. A pass sums what is asked, and answers from the last
pass's sums. So a figure may depend on another, and be used in the report.
"""

from collections.abc import Hashable, Mapping, Sequence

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


class Earlier(Whole):
    def __init__(self, batch: Batch, tables: Mapping[Hashable, Table] | None) -> None:
        """Without `tables` this is the first pass, whose answers are only the batch's own."""
        self.batch, self.tables = batch, tables
        self.tallies: dict[Hashable, Tally] = {}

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

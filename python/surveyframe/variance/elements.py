"""The variance of a sample without clusters whose rows are not in memory.

Each row at hand stands for a cell of rows from one stratum and group. The sum of squares splits into a part between
cells, which their totals give, and a part within them, which takes a second reading of the rows. Sums of raw squares
would spare that reading, but lose every digit when the mean is large.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.variance.base import Estimated
from surveyframe.variance.forms import Spread
from surveyframe.variance.influence import linearize
from surveyframe.variance.linearized import Linearized, standardized
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


class Rescan(NamedTuple):
    """A batch of the rows that count."""

    #: The row at hand that stands for each.
    cells: Ints
    #: For each statistic, its weighted columns.
    columns: Sequence[Sequence[Floats]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Elements(Linearized):
    #: How many rows each row at hand stands for.
    sizes: Floats
    rescan: Callable[[], Iterable[Rescan]]

    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        (form,) = self.sampling.forms
        assert isinstance(form, Spread)
        share = self.sizes / form.strata.counts[form.strata.codes]
        between = Spread(None, form.scale * self.sizes, form.strata, share)
        plain = Spread(None, self.sizes, form.strata, share)
        totals = [statistic.totals() for statistic in statistics]
        variances, skews = [], []
        for statistic, total, (squares, cubes) in zip(
            statistics, totals, self._inside_cells(statistics, totals), strict=True
        ):
            groups, pick = statistic.groups, statistic.groups.rows.pick
            binning = groups.binning(None)
            means = [binning.sum(statistic.weighted(i) / pick(self.sizes)) for i in range(len(statistic.columns))]
            influence = linearize(statistic, total, binning.cells, means)
            inside = groups.total(pick(form.scale * squares))
            if statistic.block:  # a row moves its own level's share by 1 - p, and the others' by -p
                shares = zero_for_nan(statistic.finish(total))
                pooled = np.repeat(inside.reshape(-1, statistic.block).sum(axis=1), statistic.block)
                inside = (1 - shares) ** 2 * inside + shares**2 * (pooled - inside)
            variances.append(influence.variance([between]) + inside)
            if skewness:
                cells, values = influence.cells, influence.values
                strata, centres = plain.centres(cells, values)
                offsets = (values - strata.spread(centres)).ravel()
                third = plain.moment(cells, values, 3) + groups.total(3 * offsets * pick(squares) + pick(cubes))
                skews.append(standardized(third, plain.moment(cells, values, 2) + groups.total(pick(squares))))
        estimate = np.concatenate([s.finish(total) for s, total in zip(statistics, totals, strict=True)])
        return Estimated(totals, estimate, np.concatenate(variances), skewness=np.concatenate(skews) if skews else None)

    def _inside_cells(self, statistics: Sequence[Statistic], totals: Sequence[Floats]) -> Floats:
        """By statistic and cell, the sums of squares and of cubes of the influence values about the cell's mean."""
        size = len(self.sizes)
        slopes, means = [], []
        for statistic, total in zip(statistics, totals, strict=True):
            gradient = [statistic.groups.at_rows(row) for row in zero_for_nan(statistic.gradient(total))]
            rows = statistic.groups.rows
            slopes.append([rows.padded(np.broadcast_to(row, len(rows)), 0) for row in gradient])
            sums = sum(row * statistic.weighted(i) for i, row in enumerate(gradient))
            means.append(rows.padded(np.asarray(sums), 0) / self.sizes)
        moments = np.zeros((len(statistics), 2, size))
        for cells, columns in self.rescan():
            for index, weighted in enumerate(columns):
                deviations = -means[index].take(cells)
                for slope, values in zip(slopes[index], weighted, strict=True):
                    deviations += slope.take(cells) * values
                squares = deviations * deviations
                moments[index] += sum_by(cells, squares, size), sum_by(cells, squares * deviations, size)
        return moments

"""Population variances and correlations. Values are centred first, so a large mean costs no accuracy."""

from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.whole import AT_HAND, Whole
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


@dataclass(eq=False)
class PopulationVariance(Statistic):
    """Columns: squared deviations, deviations, ones."""

    #: n / (n - 1), by group.
    correction: Floats

    @classmethod
    def of(
        cls, groups: Groups, values: Floats, present: Bools | None, noise: Floats | None = None, whole: Whole = AT_HAND
    ) -> "PopulationVariance":
        """`noise` is each value's own variance, whose mean is taken off."""
        deviations, rows = whole.centred(groups, values, present), whole.count(groups, present)
        squares = deviations * deviations
        if noise is not None:
            squares -= noise * groups.at_rows(1 - 1 / np.maximum(rows, 1))
        return cls(groups, [squares, deviations, present], divide(rows, rows - 1))

    def finish(self, totals: Floats) -> Floats:
        square, mean = divide(totals[:2], totals[2])
        return (square - mean * mean) * self.correction

    def gradient(self, totals: Floats) -> Floats:
        square, mean = divide(totals[:2], totals[2])
        return np.array([np.ones_like(mean), -2 * mean, 2 * mean * mean - square]) * divide(self.correction, totals[2])


class Correlation(Statistic):
    """Columns, for deviations x and y: xy, xx, yy, x, y, ones."""

    @classmethod
    def of(
        cls, groups: Groups, first: Floats, second: Floats, present: Bools | None, whole: Whole = AT_HAND
    ) -> "Correlation":
        x, y = whole.centred(groups, first, present), whole.centred(groups, second, present)
        return cls(groups, [x * y, x * x, y * y, x, y, present])

    def finish(self, totals: Floats) -> Floats:
        xy, xx, yy, x, y = divide(totals[:5], totals[5])
        return divide(xy - x * y, np.sqrt(np.maximum(xx - x * x, 0) * np.maximum(yy - y * y, 0)))

    def gradient(self, totals: Floats) -> Floats:
        xy, xx, yy, x, y, weight = totals
        x, y = divide(x, weight), divide(y, weight)
        xy, xx, yy = xy - weight * x * y, xx - weight * x * x, yy - weight * y * y
        by_xy = divide(1.0, np.sqrt(np.maximum(xx * yy, 0)))
        by_xx, by_yy = (divide(-xy * by_xy / 2, square) for square in (xx, yy))
        by_x, by_y = -by_xy * y - 2 * by_xx * x, -by_xy * x - 2 * by_yy * y
        return np.array([by_xy, by_xx, by_yy, by_x, by_y, -(by_x * x + by_y * y) / 2])

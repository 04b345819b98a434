"""Population variances and correlations. Values are centred first, so a large mean costs no accuracy."""

from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


def centred(groups: Groups, values: Floats, present: Bools | None) -> Floats:
    """Deviations from each group's weighted mean; 0 where the value is missing."""
    # Measuring from one of the group's own values makes a constant's deviations exactly 0.
    origin = np.zeros(groups.size)
    if groups.codes is not None:
        origin[groups.codes if present is None else groups.codes[present]] = (
            values if present is None else values[present]
        )
    elif len(values):
        origin[0] = values[0 if present is None else present.argmax()]
    deviations = values - groups.at_rows(origin)
    if present is not None:
        deviations *= present
    deviations -= groups.at_rows(divide_or_zero(groups.weighted_total(deviations), groups.weighted_total(present)))
    return deviations if present is None else deviations * present


@dataclass(eq=False)
class PopulationVariance(Statistic):
    """Columns: squared deviations, deviations, ones."""

    #: n / (n - 1), by group.
    correction: Floats

    @classmethod
    def of(
        cls, groups: Groups, values: Floats, present: Bools | None, noise: Floats | None = None
    ) -> "PopulationVariance":
        """`noise` is each value's own variance, whose mean is taken off."""
        deviations, rows = centred(groups, values, present), groups.total(groups.rows.in_full_sample(present))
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
    def of(cls, groups: Groups, first: Floats, second: Floats, present: Bools | None) -> "Correlation":
        x, y = centred(groups, first, present), centred(groups, second, present)
        return cls(groups, [x * y, x * x, y * y, x, y, present])

    def finish(self, totals: Floats) -> Floats:
        xy, xx, yy, x, y = divide(totals[:5], totals[5])
        return divide(xy - x * y, np.sqrt(np.maximum(xx - x * x, 0) * np.maximum(yy - y * y, 0)))

    def gradient(self, totals: Floats) -> Floats:
        # At the full-sample weights the deviations sum to 0, so only the products matter.
        xy, xx, yy = totals[:3]
        inverse = divide(1.0, np.sqrt(np.maximum(xx * yy, 0)))
        half = -xy * inverse / 2
        return np.array([inverse, divide(half, xx), divide(half, yy), *np.zeros_like(totals[3:])])

"""Foster, Greer and Thorbecke's (1984) poverty measures, and how they move with a line that is estimated."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.quantiles import Distribution
from surveyframe.variance.rows import Groups

# 0.6 times a median of 20 is 12, whatever the last bit of the product.
_ON_THE_LINE = 1e-14


def shortfalls(values: Floats, line: Floats | float, alpha: float, present: Bools | None) -> Floats:
    """(1 - y/line)^alpha for those below the line, and 0 for all others."""
    gaps = 1 - values / line
    poor = gaps > _ON_THE_LINE if present is None else (gaps > _ON_THE_LINE) & present
    return np.power(gaps, alpha, out=np.zeros(len(values)), where=poor) if alpha else poor.astype(np.float64)


class RelativeLine:
    """A share of the median of all rows."""

    def __init__(self, everyone: Groups, values: Floats, present: Bools | None, share: float) -> None:
        self.everyone, self.values, self.present, self.share = everyone, values, present, share
        self.distribution = Distribution(everyone, values, present)
        self.median = _median(self.distribution)
        self.line = share * self.median

    def measures(self, groups: Groups, alphas: Sequence[float], weights: Floats) -> Floats:
        """The measures (alpha, group) under other weights, with those weights' own line."""
        line = self.share * _median(self.distribution.reweighted(weights))
        weights = weights if self.present is None else weights * self.present
        sums = [groups.total(weights * shortfalls(self.values, line, alpha, None)) for alpha in alphas]
        return divide(np.array(sums), groups.total(weights)) + 0 * line

    @cached_property
    def bandwidth(self) -> float:
        """Narrower than for drawing a density, since incomes bunch at benefit levels; but it spans rounded values.

        It comes from quantiles, which neither the richest nor the weights' scale can move.
        """
        low, lower, upper, high = self.distribution.quantiles(np.array([[0.05], [0.25], [0.75], [0.95]]), "math")[:, 0]
        spread = (upper - lower) / 1.349 or (high - low) / 3.29
        distances = np.abs(self.values - self.median)
        step = distances.min(where=distances > 0, initial=self.median)
        return float(max(spread * max(self.distribution.counts[0], 1) ** (-1 / 3), step / 2))

    def _density(self, groups: Groups, at: float) -> Floats:
        kernel = np.exp(-np.square((self.values - at) / self.bandwidth) / 2) / (self.bandwidth * np.sqrt(2 * np.pi))
        return self._mean(groups, kernel if self.present is None else kernel * self.present)

    def _mean(self, groups: Groups, values: Floats) -> Floats:
        return divide_or_zero(groups.weighted_total(values), groups.weighted_total(self.present))

    def slope(self, groups: Groups, alpha: float) -> Floats:
        """The derivative of each group's measure in the line. It is smoothed where the sample's own has jumps."""
        if not alpha:
            return self._density(groups, self.line)
        step = min(self.bandwidth, self.line / 2) if alpha < 1 else 1e-6 * self.line
        lower, upper = (shortfalls(self.values, self.line + move, alpha, self.present) for move in (-step, step))
        return self._mean(groups, upper - lower) / (2 * step)

    @cached_property
    def influence(self) -> Floats:
        """Each row's influence on the line."""
        if np.isnan(self.line):
            return np.zeros(len(self.values))
        below = self.values <= self.median if self.present is None else (self.values <= self.median) & self.present
        deviations = self._mean(self.everyone, below.astype(np.float64)) - below
        scale = divide_or_zero(self.share, self.distribution.totals * self._density(self.everyone, self.median))
        return deviations * scale if self.present is None else deviations * scale * self.present


def _median(distribution: Distribution) -> float:
    """NaN unless it is above 0."""
    median = float(distribution.quantiles(np.array([0.5]), "math")[0])
    return median if median > 0 else np.nan

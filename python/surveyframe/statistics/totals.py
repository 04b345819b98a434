"""Totals, ratios and shares. A total or a ratio may carry further columns, which it ignores."""

from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.statistic import Statistic


@dataclass(eq=False)
class Total(Statistic):
    """The total of one column, times `scale`."""

    scale: Floats | float = 1.0
    relative = False

    def finish(self, totals: Floats) -> Floats:
        return totals[0] * self.scale

    def gradient(self, totals: Floats) -> Floats:
        gradient = np.zeros(totals.shape)
        gradient[0] = self.scale
        return gradient


class Ratio(Statistic):
    """The first column's total over the second's. A mean is the ratio to a column of ones."""

    def finish(self, totals: Floats) -> Floats:
        return divide(totals[0], totals[1])

    def gradient(self, totals: Floats) -> Floats:
        gradient = np.zeros(totals.shape)
        gradient[0] = inverse = divide(1.0, totals[1])
        gradient[1] = -totals[0] * inverse * inverse
        return gradient


class NegativeRatio(Ratio):
    def finish(self, totals: Floats) -> Floats:
        return -super().finish(totals)

    def gradient(self, totals: Floats) -> Floats:
        return -super().gradient(totals)


class MeanDifference(Statistic):
    """The ratio of the first two columns' totals, less that of the last two."""

    def finish(self, totals: Floats) -> Floats:
        return divide(totals[0], totals[1]) - divide(totals[2], totals[3])

    def gradient(self, totals: Floats) -> Floats:
        first, second = divide(1.0, totals[1]), divide(1.0, totals[3])
        return np.array([first, -totals[0] * first**2, -second, totals[2] * second**2])


@dataclass(eq=False)
class Shares(Statistic):
    """Each group's share of the weight in its run of `block` groups."""

    block: int = 1

    def _denominators(self, totals: Floats) -> Floats:
        runs = totals[0].reshape(*totals.shape[1:-1], totals.shape[-1] // self.block, self.block)
        return np.add.reduce(runs, axis=-1).repeat(self.block, axis=-1)

    def finish(self, totals: Floats) -> Floats:
        return divide(totals[0], self._denominators(totals))

    def gradient(self, totals: Floats) -> Floats:
        return divide(1.0, self._denominators(totals))[None]

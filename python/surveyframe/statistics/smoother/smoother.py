"""A boosted fit at one bandwidth: its weights on the sampled values, and its left-out residuals."""

import numpy as np

from surveyframe.errors import LimitError
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.kernel_sums.points import FURTHEST, Points
from surveyframe.statistics.smoother.boosting import adaboost, l2_left_out, l2_weights
from surveyframe.statistics.smoother.local import LocalFit
from surveyframe.statistics.smoother.sample import Sample, Settings
from surveyframe.statistics.smoother.trend import Trend

# L2 boosting refits without each PSU in turn in cells of up to this many rows, and without hands of them beyond.
_EXACT_ROWS = 200
FEWEST_REFITS = 8
# In standard deviations of x. The kernel is flat by then, and a wider one would lose a local line's slope to rounding.
_WIDEST = 1e9


class Smoother:
    """`bandwidth` has a row for each auxiliary and a column for each domain."""

    def __init__(self, sample: Sample, trend: Trend, settings: Settings, bandwidth: Floats) -> None:
        self.sample, self.trend, self.settings = sample, trend, settings
        self.cell_bandwidth = bandwidth[:, sample.domain]
        if settings.degree:
            self.cell_bandwidth = np.minimum(self.cell_bandwidth, _WIDEST * trend.x_unit[: len(bandwidth)])
        plain = LocalFit(self.scaled(sample.x), sample.shares, settings.kernel, settings.degree)
        self.local = adaboost(plain, settings.adaboost_steps)

    def scaled(self, points: Points) -> Points:
        """The points in bandwidths."""
        with np.errstate(over="ignore"):
            scaled = points.scaled(self.sample.origin, self.cell_bandwidth)
        if np.abs(scaled.coords).max() > FURTHEST:
            raise LimitError(
                f"The auxiliaries span more than {FURTHEST:.0e} bandwidths, which is the limit. "
                "Give a larger bandwidth, or transform the auxiliary, as in log(x)."
            )
        return scaled

    def boosted(self, weights: Floats) -> Floats:
        """From rows of weights that `local` spread, to the weights of the boosted fit."""
        return l2_weights(self.local, weights, self.settings.l2_steps)

    def residuals(self, quick: bool = False) -> Floats:
        """Each row's residual with its fold left out of the line and the smoother; 0 in a cell of one fold.

        AdaBoost's weights are held fixed. `quick` lets L2 boosting make the fewest refits.
        """
        sample, trend, steps = self.sample, self.trend, self.settings.l2_steps
        values = np.vstack([trend.y, trend.x]) if self.settings.trend else trend.y[None]
        if steps:
            refits = FEWEST_REFITS if quick else refits_for(sample)
            gaps = values - l2_left_out(self.local, values, steps, sample, refits)
        else:
            gaps = values - self.local.fit(values, self.local.sources, sample.folds)
        # The smoother is linear and keeps constants, so smoothing the line's residuals comes to this.
        residuals = gaps[0] - (trend.left_out_slopes * gaps[1:]).sum(axis=0) if self.settings.trend else gaps[0]
        return residuals * sample.x.each(np.where(sample.lone_cells, 0, trend.y_unit))


def refits_for(sample: Sample) -> int:
    return _EXACT_ROWS if sample.x.sizes.max() <= _EXACT_ROWS and len(sample.x) <= 10 * _EXACT_ROWS else FEWEST_REFITS

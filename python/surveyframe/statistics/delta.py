"""The delta method's variance, when its terms cancel."""

import numpy as np

from surveyframe.numerics.arrays import Floats


def without_rounding(variance: Floats, separate: Floats, size: Floats, units: Floats) -> Floats:
    """The variance of a combination, or 0 where it is only rounding error, which must not be tested against.

    `separate` is the variance that it would have if its terms were independent, and `size` the sum of their sizes.
    Each covariance is a sum over about so many sampled `units`, and its rounding error grows with them.
    """
    rounding = np.maximum(np.fmax(1e-13, 1e-16 * units) * np.abs(separate), (1e-13 * size) ** 2)
    return np.where(np.abs(variance) <= rounding, 0, variance)

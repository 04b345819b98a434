"""Woodruff's (1952) interval: that of the share at or below a quantile, read back through the distribution."""

from collections.abc import Callable

import numpy as np

from surveyframe.inference.estimates import Estimates
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats


def invert(result: Estimates, quantiles: Floats, at_shares: Callable[[Floats], Floats]) -> None:
    """Turn estimates of the shares at or below `quantiles` into estimates of the quantiles.

    `at_shares` gives the quantiles at shares of the shape (2, result row), and NaN outside 0 to 1.
    """
    share_error = result.std_error
    low, high = at_shares(np.array(result.default_interval())) if len(quantiles) else np.zeros((2, 0))
    error = (high - low) / (2 * result.t)
    unknown = np.isnan(error) & ~np.isnan(share_error)
    result.notes.add(unknown & (result.df > 0), "the interval runs past the end of the sample")
    result.notes.add(unknown & ~(result.df > 0), "no degrees of freedom for an interval; df= sets them")
    result.notes.add(result.variance < 0, "the variance estimate is negative")
    if result.covariance is not None:
        slopes = divide_or_zero(error, share_error)
        result.covariance = result.covariance * np.outer(slopes, slopes)
    result.estimate, result.variance, result.interval = quantiles, error * error, (low, high)

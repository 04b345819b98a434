"""Woodruff's (1952) interval: that of the share at or below a quantile, read back through the distribution."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surveyframe.inference.notes import NEGATIVE_VARIANCE, NO_DF
from surveyframe.inference.reporting import Limits, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier


def inverted(
    quantiles: Floats, at_shares: Callable[[Floats], Floats], conf_level: float, shares: Estimates
) -> Estimates:
    """Estimates of the `quantiles`, from those of minus the shares at or below them.

    The sign makes a share's influence run the way its quantile's does. `at_shares` gives the quantiles at shares of the
    shape (2, estimate), and NaN outside 0 to 1.
    """
    margin = (t := t_multiplier(shares.df, conf_level)) * shares.std_error
    low, high = at_shares(np.array([-margin, margin]) - shares.estimate) if len(shares) else np.zeros((2, 0))
    error = (high - low) / (2 * t)
    notes = shares.notes
    if np.count_nonzero(unknown := np.isnan(error)):
        unknown &= ~np.isnan(shares.std_error)
        notes = (
            notes.plus(unknown & (shares.df > 0), "the interval runs past the end of the sample")
            .plus(unknown & ~(shares.df > 0), NO_DF)
            .plus(shares.variance < 0, NEGATIVE_VARIANCE)
        )
    extras = {**shares.extras, "low": low, "high": high}
    return replace(shares, estimate=quantiles, variance=error * error, extras=extras, notes=notes)


def quantile_limits(found: Estimates, conf_level: float) -> Limits:
    """Woodruff's limits, or the t interval where imputations differ."""
    own = found.extras["low"], found.extras["high"]
    if found.pooling is None:
        return own
    low, high = np.where(found.varies | np.isnan(found.estimate), t_limits(found, conf_level), own)
    return low, high

"""Confidence limits for estimated shares, and NCHS's standards for presenting them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.inference.reporting import Limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.standardized import SIMPLE_VARIANCE
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics import proportions

KORN_GRAUBARD = "Korn-Graubard limits: the t interval would leave 0 to 1, or have no width"


def share_limits(found: Estimates, method: proportions.Method, conf_level: float) -> Limits:
    of_logits = found.extras.get("transformed_variance")
    of_logits = None if of_logits is None else np.where(found.varies, np.nan, of_logits)
    variance = _nchs_variance(found) if method == "korn-graubard" else found.variance
    return proportions.interval(method, found.estimate, variance, of_logits, found.n, found.df, conf_level)


def _nchs_variance(found: Estimates) -> Floats:
    """The variance from which p (1 - p) gives NCHS's effective size, which differs for a standardized share."""
    simple = found.extras.get(SIMPLE_VARIANCE)
    if simple is None:
        return found.variance
    binomial = found.estimate * (1 - found.estimate)
    return np.where(simple > 0, found.variance * divide_or_zero(binomial, found.n * simple), found.variance)


def within_range(
    found: Estimates, limits: Limits, conf_level: float, shares: Callable[[], Bools] | None = None
) -> tuple[Estimates, Limits]:
    """Korn and Graubard's limits where a share's own leave 0 to 1 or have no width. `shares` marks the shares."""
    (low, high), estimate = limits, found.estimate
    odd = (low < 0) | (high > 1) | (found.std_error <= proportions.ROUNDING)
    odd &= (estimate >= 0) & (estimate <= 1 + proportions.ROUNDING)
    if np.count_nonzero(odd) and shares is not None:
        odd &= shares()
    if not np.count_nonzero(odd):
        return found, limits
    rows, low, high = np.flatnonzero(odd), low.copy(), high.copy()
    low[rows], high[rows] = share_limits(replace(found, covariance=None).take(rows), "korn-graubard", conf_level)
    return found.noting(odd, KORN_GRAUBARD), (low, high)


def nchs_reliability(found: Estimates) -> dict[str, Any]:
    """The columns `n_effective` and `reliability` (Parker et al. 2017)."""
    share, error = found.estimate, replace(found, variance=_nchs_variance(found)).std_error
    size = np.minimum(proportions.effective_size(share, error, found.n), found.n)
    low, high = share_limits(found, "korn-graubard", 0.95)
    width, extreme = high - low, proportions.is_extreme(share)
    presentable = (size >= 30) & (width < 0.3) & ~((width > 0.05) & (width > 1.3 * share) & (share > 0))
    verdict = np.where(presentable, np.where(extreme | (found.df < 8), 1, 0), 2)
    return {"n_effective": size, "reliability": pl.Series(["present", "review", "suppress"]).gather(verdict)}

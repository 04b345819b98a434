"""The confidence level of a result. A plain frame does not record it, but its limits, errors and df imply it."""

from typing import get_args

import numpy as np
import polars as pl

from surveyframe.formula.columns import numbers
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_p_value
from surveyframe.statistics import proportions

_COMMON = (0.95, 0.9, 0.99, 0.8)
_FIGURES = ("estimate", "std_error", "conf_low", "conf_high")


def implied_level(result: pl.DataFrame) -> float | None:
    """None if the figures do not tell, as after rounding."""
    if not set(_FIGURES) <= set(result.columns):
        return None
    result = result.drop_nulls(_FIGURES).filter(pl.col("std_error") > 1e-12 * pl.col("estimate").abs()).head(50)
    if result.is_empty():
        return None
    estimate, error, low, high = (numbers(result[name]) for name in _FIGURES)
    with np.errstate(all="ignore"):
        multipliers = _multipliers(estimate, error, low, high)
        if "df" not in result:
            return _with_whole_df(multipliers[np.isfinite(multipliers)])
        df = numbers(result["df"])
        levels = np.array([1 - t_p_value(own, df) for own in multipliers])
        exact = levels[(np.abs(levels - levels.round(3)) < 1e-9) & (levels > 0.4) & (levels < 0.9995)]
        if exact.size:
            return float(np.sort(exact)[exact.size // 2].round(3))
        if "n" not in result or not ((estimate >= 0) & (estimate <= 1)).all():
            return None
        return _of_shares(estimate, error, low, numbers(result["n"]), df, float(np.median(levels[1])))


def _multipliers(estimate: Floats, error: Floats, low: Floats, high: Floats) -> Floats:
    """The t that each row's limits imply, on each scale that limits are made on."""
    logs = np.log(high / low) / 2
    halves = [
        np.minimum(high - estimate, estimate - low),
        (proportions.logit(high) - proportions.logit(low)) / 2 * estimate * (1 - estimate),
        np.log(np.log(high) / np.log(low)) / 2 * estimate * np.log(estimate),
        (high - low) / 2,
        logs,
        logs * estimate,
    ]
    return np.array(halves) / error


def _with_whole_df(multipliers: Floats) -> float | None:
    from scipy.special import stdtridf

    for level in _COMMON:
        df = stdtridf((1 + level) / 2, multipliers)
        if ((np.abs(df - df.round()) < 1e-6 * df) & (df > 0.5) & (df < 20_000)).any():
            return level
    return None


def _of_shares(share: Floats, error: Floats, low: Floats, n: Floats, df: Floats, on_logits: float) -> float | None:
    for level in _COMMON:
        for method in get_args(proportions.Method):
            own, _ = proportions.interval(method, share, error**2, None, n, df, level)
            if (np.isclose(own, low, rtol=1e-9, atol=0) & (low > 0)).any():
                return level
    # Replicates give the logit a variance of its own, which is close to the delta method's.
    return next((level for level in _COMMON if abs(on_logits - level) < (1 - level) / 5), None)

"""The usual columns of a result: confidence limits, t tests, and the notes that explain each null."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.inference.notes import NEGATIVE_VARIANCE, NO_DF, NO_ROWS, ONE_PSU, Notes
from surveyframe.inference.options import Options
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.numerics.arithmetic import divide, positive, zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier, t_p_value

Limits: TypeAlias = tuple[Floats, Floats]

# Labels of these names are a verb's own columns, and come after the common ones.
_TRAILING_LABELS = ("quantile", "at", "method", "measure", "alpha")


def t_limits(found: Estimates, conf_level: float) -> Limits:
    """The t interval. With the extra "skewness", its long side moves out by twice the Cornish-Fisher term."""
    t, error = t_multiplier(found.df, conf_level), found.std_error
    if "skewness" not in found.extras:
        margin = t * error
        return found.estimate - margin, found.estimate + margin
    shift = zero_for_nan(found.extras["skewness"]) * (2 * t * t + 1) / 3
    return found.estimate - (t - np.minimum(shift, 0)) * error, found.estimate + (t + np.maximum(shift, 0)) * error


def t_tests(found: Estimates) -> dict[str, Floats]:
    """The columns `statistic` and `p_value`: each estimate against 0, on both sides."""
    statistic = divide(found.estimate, found.std_error)
    return {"statistic": statistic, "p_value": t_p_value(statistic, positive(found.df))}


def whole_counts(counts: Floats) -> pl.Series:
    """Counts of rows, which pooling has averaged, rounded half up. NaN is null."""
    return pl.Series(np.floor(counts + 0.5), nan_to_null=True).cast(pl.Int64)


def sample_columns(found: Estimates) -> dict[str, Any]:
    """The column `n`, and after pooling `fmi`."""
    if found.pooling is None:
        return {"n": found.n.astype(np.int64)}
    return {"n": whole_counts(found.n), "fmi": found.pooling.fmi}


def shown_covariance(found: Estimates, options: Options) -> Floats | None:
    """The covariance that `vcov=True` asks for, with NaN beside every null."""
    if not options.vcov or found.covariance is None:
        return None
    unknown = np.isnan(found.variance + found.estimate)
    return np.where(unknown | unknown[:, None], np.nan, found.covariance)


def estimate_table(
    found: Estimates,
    options: Options,
    limits: Limits | None = None,
    extras: Mapping[str, Any] | None = None,
    *,
    own_labels: bool = True,
) -> Table:
    """The common columns, with the t interval unless `limits` are given, and then `extras`.

    With `own_labels=False` the labels are the user's columns, as in a contingency table.
    """
    error = found.std_error
    low, high = t_limits(found, options.conf_level) if limits is None else limits
    numbers, notes = np.array([found.estimate, error, low, high, divide(error, np.abs(found.estimate))]), found.notes
    if not np.isfinite(numbers).all():
        numbers[~np.isfinite(numbers)] = np.nan
        notes = _explained(found, numbers)
    labels = found.keys.label_columns()
    theirs = [] if own_labels else [labels.pop(name) for name in list(labels)]
    trailing = {name: labels.pop(name) for name in list(labels) if name in _TRAILING_LABELS}
    common = dict(zip(("estimate", "std_error", "conf_low", "conf_high", "cv"), numbers, strict=True))
    columns = {**labels, **common, "df": found.df, **sample_columns(found), **trailing, **(extras or {})}
    return Table(found.keys, columns, notes, shown_covariance(found, options), theirs)


def _explained(found: Estimates, numbers: Floats) -> Notes:
    no_estimate, no_error, no_low, no_high, no_cv = np.isnan(numbers)
    negative = ~no_estimate & (found.variance < 0)
    return (
        found.notes.plus(found.n == 0, NO_ROWS)
        .plus(no_estimate, "undefined on these rows: a denominator or a spread is 0", fallback=True)
        .plus(negative, NEGATIVE_VARIANCE)
        .plus(~no_estimate & no_error, ONE_PSU, fallback=True)
        .plus(~no_error & (found.df <= 0) & (no_low | no_high), NO_DF)
        .plus(~no_error & (no_low | no_high), "the interval is undefined", fallback=True)
        .plus(~no_error & no_cv, "no cv for an estimate of 0")
    )

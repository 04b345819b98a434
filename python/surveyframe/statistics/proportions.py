"""Intervals for a proportion that stay between 0 and 1."""

from typing import Literal, TypeAlias

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.distributions import t_multiplier

Interval: TypeAlias = tuple[Floats, Floats]

Method: TypeAlias = Literal["logit", "xlogit", "beta", "wilson", "asin", "likelihood", "mean", "korn-graubard"]
#: A share this close to 1 is 1, and a standard error this small is 0.
ROUNDING = 1e-14


def is_extreme(share: Floats) -> Bools:
    return (share == 0) | (np.abs(share - 1) <= ROUNDING)


def effective_size(share: Floats, error: Floats, rows: Floats) -> Floats:
    """The size of a simple random sample with this standard error; the rows where that is 0, and at 0 and 1."""
    flat = is_extreme(share) | (error <= ROUNDING)
    return np.where(flat, rows, share * (1 - share) / np.where(flat, 1, error * error))


def wilson(share: Floats, size: Floats, t: Floats) -> Interval:
    """Wilson (1927), on an effective sample size."""
    pull = t * t / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return np.maximum(centre - half, 0), np.minimum(centre + half, 1)


def clopper_pearson(share: Floats, size: Floats, conf_level: float) -> Interval:
    from scipy.special import betaincinv

    tail, yes, no = (1 - conf_level) / 2, share * size, (1 - share) * size
    low, high = betaincinv(yes, no + 1, tail), betaincinv(yes + 1, no, 1 - tail)
    return np.where(share == 0, 0 * size, low), np.where(share == 1, 1 + 0 * size, high)


def logit(share: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(share) - np.log1p(-share)


def _likelihood(share: Floats, size: Floats, t: Floats) -> Interval:
    """Where the binomial deviance on the effective size reaches t^2 (Rao and Scott 1984), by bisection."""
    from scipy.special import rel_entr

    inner, outer = np.array([share, share]), np.array([np.zeros_like(share), np.ones_like(share)])
    for _ in range(60):
        middle = (inner + outer) / 2
        within = 2 * size * (rel_entr(share, middle) + rel_entr(1 - share, 1 - middle)) < t * t
        inner, outer = np.where(within, middle, inner), np.where(within, outer, middle)
    known = np.isfinite(size * t)
    return np.where(known, inner[0], np.nan), np.where(known, inner[1], np.nan)


def interval(
    method: Method,
    share: Floats,
    variance: Floats,
    logit_variance: Floats | None,
    rows: Floats,
    df: Floats,
    conf_level: float,
) -> Interval:
    """The interval by `method`. At a share of 0 or 1, or with no standard error, it is Korn and Graubard's (1998).

    `logit_variance` is that of the replicates' logits, where there are replicates.
    """
    from scipy.special import expit

    t = t_multiplier(df, conf_level)
    error = np.sqrt(np.where(variance >= 0, variance, np.nan))
    ordinary = (share > 0) & (share < 1 - ROUNDING) & (error > ROUNDING)
    inner = np.where(ordinary, share, np.nan)
    size = inner * (1 - inner) / (error * error)
    if method == "mean":
        low, high = share - t * error, share + t * error
    elif method in ("logit", "xlogit"):
        logit_error = error / (inner * (1 - inner))
        if method == "logit" and logit_variance is not None:
            logit_error = np.where(np.isnan(logit_variance), logit_error, np.sqrt(logit_variance))
        centre, margin = logit(inner), t * logit_error
        low, high = expit(centre - margin), expit(centre + margin)
    elif method == "asin":
        angle, margin = np.arcsin(np.sqrt(inner)), t / np.sqrt(4 * size)
        low, high = np.sin(np.maximum(angle - margin, 0)) ** 2, np.sin(np.minimum(angle + margin, np.pi / 2)) ** 2
    elif method in ("wilson", "likelihood"):
        low, high = (wilson if method == "wilson" else _likelihood)(inner, size, t)
    else:
        size = size * (t_multiplier(rows - 1, conf_level) / t) ** 2
        low, high = clopper_pearson(inner, np.minimum(size, rows) if method == "korn-graubard" else size, conf_level)
    if ordinary.all():
        return low, high
    # NCHS's rule: with no variance to learn the effective size from, it is the number of rows.
    flat = (error <= ROUNDING) | (is_extreme(share) & ((method == "korn-graubard") | ~np.isnan(error)))
    settled = np.where(np.abs(share - 1) <= ROUNDING, 1, share)
    low[flat], high[flat] = clopper_pearson(settled[flat], rows[flat], conf_level)
    return low, high

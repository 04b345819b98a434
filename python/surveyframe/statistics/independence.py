"""Tests of independence in a two-way table, from its estimated cells and their covariance."""

from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import f_p_value
from surveyframe.numerics.linalg import independent_columns, scaled_inverse


class Test(NamedTuple):
    statistic: float = np.nan
    df: float = np.nan
    df_denom: float = np.nan
    p_value: float = np.nan
    note: str | None = None


NO_DF = "no degrees of freedom are left for the test; df= sets them"
NO_VARIANCE = "the covariance is singular or unknown: too few PSUs for so many comparisons"


def f_test(statistic: float, df: float, df_denom: float) -> Test:
    if not df_denom > 0:
        return Test(statistic, df, 0, note=NO_DF)
    return Test(statistic, df, df_denom, f_p_value(statistic, df, df_denom))


def wald(estimates: Floats, covariance: Floats, df_denom: float) -> Test:
    """The F test that all `estimates` are 0."""
    if not np.isfinite(covariance).all() or not independent_columns(covariance, 1e-12).all():
        return Test(df=len(estimates), note=NO_VARIANCE)
    distance = float(estimates @ scaled_inverse(covariance, 1e-12) @ estimates)
    return f_test(distance / len(estimates), len(estimates), df_denom)


def _contrasts(levels: int) -> Floats:
    return np.eye(levels)[:, 1:] - 1 / levels


def rao_scott(shares: Floats, covariance: Floats, df: float, *, second_order: bool) -> Test:
    """Pearson's statistic over its mean design effect (Rao and Scott 1981), or as Satterthwaite's F (1984)."""
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    pearson = ((shares - expected) ** 2 / expected).sum()
    interactions = np.kron(*map(_contrasts, shares.shape))
    scaled = interactions * divide_or_zero(1.0, shares.ravel())[:, None]
    effects = scaled_inverse(interactions.T @ scaled) @ (scaled.T @ covariance @ scaled)
    trace, size = np.trace(effects), len(effects)
    if not trace > 1e-20:
        return Test(note=NO_VARIANCE)
    if not second_order:
        return Test(pearson * size / trace, size, np.nan, f_p_value(pearson / trace, size, np.inf))
    numerator = trace**2 / (effects * effects.T).sum()
    return f_test(pearson / trace, numerator, numerator * df)


def wald_independence(counts: Floats, covariance: Floats, df: float, *, adjusted: bool) -> Test:
    """Koch, Freeman and Freeman (1975), on observed less expected counts; adjusted as by Thomas and Rao (1990)."""
    rows, columns, total = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    expected = np.outer(rows, columns) / total
    by_row, by_column = np.eye(len(rows)) - rows[:, None] / total, np.eye(len(columns)) - columns[:, None] / total
    jacobian = np.kron(by_row[1:], by_column[1:])
    test = wald((counts - expected)[1:, 1:].ravel(), jacobian @ covariance @ jacobian.T, df)
    if not adjusted or test.note or np.isinf(df):
        return test
    left = df - test.df + 1
    return f_test(test.statistic * left / df, test.df, left) if left > 0 else Test(df=test.df, note=NO_DF)

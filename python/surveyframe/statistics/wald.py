"""F tests, for many domains at once. The last axis of estimates, and the last two of covariances, are one test's."""

from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats

# A correlation matrix with an eigenvalue under this is singular.
_SINGULAR = 1e-12


class Tests(NamedTuple):
    """NaN is a test that cannot be made. `df_denom` is NaN for a chi-square, and 0 if none are left."""

    statistic: Floats
    df: Floats
    df_denom: Floats
    p_value: Floats


def f_tests(statistic: Floats, df: Floats | float, df_denom: Floats | float) -> Tests:
    """With infinite `df_denom`, the p-value is that of chi-square over its degrees of freedom."""
    from scipy.special import chdtrc, fdtrc

    statistic, df, df_denom = (
        np.array(each, dtype=np.float64) for each in np.broadcast_arrays(statistic, df, df_denom)
    )
    finite = np.where(np.isfinite(df_denom) & (df_denom > 0), df_denom, np.nan)
    p_value = np.where(np.isinf(df_denom), chdtrc(df, statistic * df), fdtrc(df, finite, statistic))
    return Tests(statistic, df, np.where(np.isnan(statistic), np.nan, np.maximum(df_denom, 0)), p_value)


def inverses(covariance: Floats) -> tuple[Floats, Bools]:
    """Generalized inverses, and which matrices have full rank."""
    scales = divide_or_zero(1.0, np.sqrt(np.abs(np.einsum("...kk->...k", covariance))))
    scales = scales[..., :, None] * scales[..., None, :]
    values, vectors = np.linalg.eigh(zero_for_nan(covariance) * scales)
    kept = values > _SINGULAR
    inverse = (vectors * divide_or_zero(1.0, values * kept)[..., None, :]) @ vectors.mT * scales
    return inverse, np.asarray(kept.all(axis=-1) & np.isfinite(covariance).all(axis=(-2, -1)))


def wald_tests(estimates: Floats, covariance: Floats, df_denom: Floats | float) -> Tests:
    """The test that all of a domain's estimates are 0."""
    inverse, regular = inverses(covariance)
    distance = np.einsum("...j,...jk,...k->...", estimates, inverse, estimates)
    return f_tests(np.where(regular, distance, np.nan) / estimates.shape[-1], estimates.shape[-1], df_denom)


def adjusted_wald_tests(estimates: Floats, covariance: Floats, df: Floats | float) -> Tests:
    """Hotelling's form (Thomas and Rao 1987; Korn and Graubard 1990), for many estimates beside the design's `df`."""
    size = estimates.shape[-1]
    left = df - size + 1
    shrinkage = np.where(left > 0, 1 - divide_or_zero(size - 1, df), 1)
    return f_tests(wald_tests(estimates, covariance, df).statistic * shrinkage, size, left)

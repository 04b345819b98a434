"""Tests of independence in a two-way table, from its estimated cells and their covariance."""

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.wald import Tests, adjusted_wald_tests, f_tests, inverses, wald_tests


def _contrasts(levels: int) -> Floats:
    return np.eye(levels)[:, 1:] - 1 / levels


def rao_scott(shares: Floats, covariance: Floats, df: Floats, *, second_order: bool) -> Tests:
    """Pearson's statistic over its mean design effect (Rao and Scott 1981), or as Satterthwaite's F (1984).

    `shares` is (domain, row, column), and `covariance` (domain, cell, cell).
    """
    expected = shares.sum(axis=2, keepdims=True) * shares.sum(axis=1, keepdims=True)
    pearson = divide((shares - expected) ** 2, expected).sum(axis=(1, 2))
    interactions = np.kron(*map(_contrasts, shares.shape[1:]))
    scaled = interactions * divide_or_zero(1.0, shares.reshape(len(shares), -1, 1))
    simple, effects = interactions.T @ scaled, scaled.mT @ covariance @ scaled
    filled = (shares > 1e-6).all(axis=(1, 2))  # only empty cells make it singular, and need the slower inverse
    effects[filled] = np.linalg.solve(simple[filled], effects[filled])
    if not filled.all():
        effects[~filled] = inverses(simple[~filled])[0] @ effects[~filled]
    trace, size = np.trace(effects, axis1=1, axis2=2), effects.shape[1]
    trace = np.where(trace > 1e-20, trace, np.nan)
    if not second_order:
        tests = f_tests(pearson / trace, size + 0 * trace, np.inf)
        return tests._replace(statistic=tests.statistic * size, df_denom=np.full(len(trace), np.nan))
    numerator = divide(trace**2, (effects * effects.mT).sum(axis=(1, 2)))
    return f_tests(pearson / trace, numerator, numerator * df)


def wald_independence(counts: Floats, covariance: Floats, df: Floats, *, adjusted: bool) -> Tests:
    """Koch, Freeman and Freeman (1975), on observed less expected counts; adjusted as by Thomas and Rao (1987)."""
    domains, height, width = counts.shape
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    total = rows.sum(axis=1, keepdims=True)
    by_row, by_column = np.eye(height) - divide(rows, total), np.eye(width) - divide(columns.mT, total)
    jacobian = np.einsum("dik,djl->dijkl", by_row[:, 1:], by_column[:, 1:]).reshape(domains, -1, height * width)
    departures = (counts - divide(rows * columns, total))[:, 1:, 1:].reshape(domains, -1)
    of_departures = jacobian @ covariance @ jacobian.mT
    if not adjusted:
        return wald_tests(departures, of_departures, df)
    tests = adjusted_wald_tests(departures, of_departures, df)
    return tests._replace(statistic=np.where(tests.df_denom > 0, tests.statistic, np.nan))

"""Standardized differences between groups, averaged over their pairs."""

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Floats

_ROUNDING = 1e-12


def between_means(means: Floats, variances: Floats) -> float:
    first, second = np.triu_indices(len(means), 1)
    gaps = np.abs(means[first] - means[second])
    ratios = divide(gaps, np.sqrt(np.maximum(variances[first] + variances[second], 0) / 2))
    return float(np.where(gaps <= _ROUNDING * np.abs(means[first]), 0, ratios).mean())


def between_shares(shares: Floats) -> float:
    """Yang and Dalton's (2012), from the shares (group, level). NaN if two groups have no level in common.

    With t the difference of two groups' shares and m their mean, the mean covariance is diag(m) - mm' - tt'/4. So by
    the Sherman-Morrison formula t'S^-1 t = c/(1 - c/4), where c is the sum of t^2/m, and no level need be dropped.
    """
    first, second = np.triu_indices(len(shares), 1)
    gaps, middles = shares[first] - shares[second], (shares[first] + shares[second]) / 2
    distance = np.abs(divide_or_zero(gaps**2, middles).sum(axis=1))
    overlap = 1 - distance / 4
    return float(np.sqrt(distance / np.where(overlap > _ROUNDING, overlap, np.nan)).mean())

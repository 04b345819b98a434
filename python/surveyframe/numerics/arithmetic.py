"""Arithmetic in which an undefined result is NaN or 0, and never a warning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats


def divide(numerator: Any, denominator: Any) -> Floats:
    """The quotient; NaN, without a warning, where the denominator is 0."""
    denominator = np.asarray(denominator)
    if np.count_nonzero(denominator) < denominator.size:
        denominator = np.where(denominator == 0, np.nan, denominator)
    return numerator / denominator


def divide_or_zero(numerator: Any, denominator: Any) -> Floats:
    return zero_for_nan(divide(numerator, denominator))


def zero_for_nan(values: Floats) -> Floats:
    """Several times quicker on small arrays than np.nan_to_num."""
    return np.where(np.isfinite(values), values, 0)


def positive(values: Floats) -> Floats:
    """NaN in place of the other values."""
    return np.where(values > 0, values, np.nan)


def is_indicator(values: NDArray[Any]) -> bool:
    """Whether all are 0 or 1."""
    return not np.count_nonzero((values != 0) & (values != 1))

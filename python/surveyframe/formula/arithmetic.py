"""R's arithmetic on arrays, where numpy's differs. NaN stands for a missing value."""

import numpy as np

from surveyframe.numerics.arrays import Floats

_SIGNIFICANT_DIGITS = 15


def power(x: Floats, y: Floats) -> Floats:
    if y.shape == (1,) and y[0] == 2:
        return x * x
    result = np.float_power(x + 0.0, y)  # np.power may be off in the last bit, even where the result is whole
    if np.isinf(x).any() or np.isinf(y).any():
        return np.where((x < 0) & (np.isinf(y) | (y != np.floor(y))), np.nan, result)
    return result


def remainder(x: Floats, y: Floats) -> Floats:
    return np.mod(x, y) + 0.0  # never -0, whose reciprocal is negative


def whole_quotient(x: Floats, y: Floats) -> Floats:
    return np.where(np.isinf(x), x / y, np.floor_divide(x, y))


def logarithm(x: Floats, base: Floats) -> Floats:
    """Exact at the powers of 10 and of 2."""
    result = np.log(x) / np.log(base)
    for special, exact in ((10, np.log10), (2, np.log2)):
        if (base == special).any():
            result = np.where(base == special, exact(x), result)
    return result


def rounded(x: Floats, digits: int) -> Floats:
    """The nearer of the two candidates with that many decimals, as floats hold them; in a tie, the even one."""
    if digits == 0:
        return np.rint(x)
    scale = 10.0 ** min(max(digits, -308), 308)
    scaled = x * scale
    result = np.rint(scaled)
    # Only a near tie, or a number with too few digits to round, needs a closer look.
    unclear = np.flatnonzero((np.abs(scaled - result) > 0.49) | (np.abs(result) > 1e12))
    result /= scale
    result[unclear] = _nearer_candidate(x[unclear], digits, scale)
    return result


def _nearer_candidate(x: Floats, digits: int, scale: float) -> Floats:
    steps = np.floor(x * scale)
    down, up = steps / scale, np.ceil(x * scale) / scale
    goes_down = (x - down < up - x) | ((x - down == up - x) & (steps % 2 == 0))
    magnitude = (np.frexp(x)[1] - 0.5) * np.log10(2)
    return np.where(digits + magnitude > _SIGNIFICANT_DIGITS, x, np.where(goes_down, down, up))


def center_and_scale(x: Floats, center: float | None, scale: float | None) -> tuple[float, float]:
    """Those given, or else the mean and the root mean square about the centre."""
    middle = np.divide(x.sum(), len(x)) if center is None else center
    return middle, np.sqrt(np.square(x - middle).sum() / max(len(x) - 1, 1)) if scale is None else scale

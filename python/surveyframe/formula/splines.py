"""Spline bases for given knots, stored (column, row)."""

from typing import Any

import numpy as np

from surveyframe.numerics.arrays import Floats


def b_splines(x: Floats, knots: Floats, low: float, high: float, degree: int, intercept: bool) -> Floats:
    """B-splines, whose outer polynomial pieces go on past the boundary."""
    sequence = _knot_sequence(knots, low, high, degree)
    # One whose knots all coincide is zero everywhere, and would leave an outer piece of no width.
    first = int(np.count_nonzero(sequence == sequence[0])) - degree - 1
    last = int(np.count_nonzero(sequence == sequence[-1])) - degree - 1
    columns = _all_splines(sequence[first : len(sequence) - last], degree)(x).T
    return (np.pad(columns, ((first, last), (0, 0))) if first or last else columns)[not intercept :]


def natural(x: Floats, knots: Floats, low: float, high: float, intercept: bool) -> Floats:
    """The combinations of cubic B-splines with no curvature at the boundary, continued as straight lines."""
    every, kept = _all_splines(_knot_sequence(knots, low, high, 3), 3), slice(not intercept, None)
    curvature = every([low, high], nu=2)[:, kept] + 0.0  # the sign of a zero would flip a reflection of the QR
    straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    inside = np.clip(x, low, high)
    columns = every(inside)
    beyond = np.flatnonzero(inside != x)
    columns[beyond] += every(inside[beyond], nu=1) * (x - inside)[beyond, None]
    return straight.T @ columns[:, kept].T


def restricted_cubic(x: Floats, knots: Floats) -> Floats:
    """x and truncated cubes that are linear in the tails, on the scale of x (Harrell 2015, equation 2.25)."""
    cubes = np.maximum(x - knots[:, None], 0) ** 3 / (knots[-1] - knots[0]) ** 2
    reach = (knots[-1] - knots[:-2, None]) / (knots[-1] - knots[-2])
    return np.vstack([x, cubes[:-2] - reach * cubes[-2] + (reach - 1) * cubes[-1]])


def _knot_sequence(knots: Floats, low: float, high: float, degree: int) -> Floats:
    return np.sort(np.concatenate([np.repeat([low, high], degree + 1), knots]))


def _all_splines(sequence: Floats, degree: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)

"""Margins of counts must have one sum, which published figures miss through rounding."""

import math
from collections.abc import Sequence

import numpy as np

from surveyframe.design.weighting.targets import Margin
from surveyframe.errors import ConvergenceError
from surveyframe.numerics.arrays import Floats

# Round figures look coarser than they are, so rounding may explain no more than this part of a sum.
_MOST_OF_SHARES, _MOST_OF_COUNTS = 0.03, 0.005
_STORAGE = 1e-6


def are_shares(total: float) -> bool:
    """Whether this is the sum of proportions or percentages."""
    return any(abs(total - whole) <= _MOST_OF_SHARES * whole for whole in (1, 100))


def reconcile(margins: Sequence[Margin], targets: Sequence[Floats]) -> list[Floats]:
    """The targets, scaled to one sum: the population size if that is given, else 1 or 100, else the first's."""
    pairs = list(zip(margins, targets, strict=True))
    counted = [(margin, target) for margin, target in pairs if margin.values is None]
    if not counted:
        return list(targets)
    counted.sort(key=lambda pair: not pair[0].is_intercept)
    counts = [target for _, target in counted]
    size = float(counts[0].sum())
    if not all(math.isclose(target.sum(), size, rel_tol=_STORAGE) for target in counts):
        if whole := next((whole for whole in (1, 100) if all(_rounds_to(target, whole) for target in counts)), 0):
            size = whole
        elif not _agree(counts):
            found = ", ".join(f"{margin.name} to {target.sum():.10g}" for margin, target in counted)
            raise ConvergenceError(
                f"The margins' totals add up differently, by more than rounding: {found}. Check them, or rescale "
                "them to one population size; rake does so if they are given as shares=."
            )
    return [target * (size / target.sum()) if margin.values is None else target for margin, target in pairs]


def _last_place(values: Floats) -> float:
    """The greatest power of ten that divides them all."""
    top = math.floor(math.log10(values.max()))
    for place in 10.0 ** np.arange(top, top - 7, -1):
        if np.allclose(np.round(values / place) * place, values, rtol=1e-7, atol=0):
            return float(place)
    return 0.0


def _rounds_to(shares: Floats, whole: int) -> bool:
    slack = min(len(shares) * _last_place(shares) / 2, _MOST_OF_SHARES * whole)
    return bool(abs(shares.sum() - whole) <= slack + _STORAGE * whole)


def _agree(counts: Sequence[Floats]) -> bool:
    """Whether one size could be rounded to them all, taking them to be printed to the same place."""
    place, sums = _last_place(np.concatenate(counts)), np.array([target.sum() for target in counts])
    slack = np.minimum([len(target) * place / 2 for target in counts], _MOST_OF_COUNTS * sums / 2) + _STORAGE * sums
    return bool((sums - slack).max() <= (sums + slack).min())

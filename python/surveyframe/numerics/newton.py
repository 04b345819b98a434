"""Newton's method for estimating equations that are the gradient of a concave function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Floats

_HALVINGS = 40


class Derivatives(NamedTuple):
    score: Floats
    #: The negative Hessian, or a positive definite stand-in.
    information: Floats
    #: The size against which the caller judges convergence.
    scale: float = 1.0


class Solution(NamedTuple):
    point: Floats
    derivatives: Derivatives
    #: The step from `point` that was not taken.
    step: Floats
    #: Near 0 if some parameter is not identified.
    pivot: float
    converged: bool
    iterations: int


def solve(
    evaluate: Callable[[Floats], Derivatives | None],
    start: Floats,
    done: Callable[[Floats, Derivatives, Floats, int], bool],
    iterations: int = 100,
) -> Solution | None:
    """Step until `done(point, derivatives, step, iteration)`. None, from `evaluate` or this, is an invalid point."""
    point, derivatives = start, evaluate(start)
    if derivatives is None:
        return None
    for iteration in range(iterations):
        step, pivot = direction(derivatives)
        if done(point, derivatives, step, iteration):
            return Solution(point, derivatives, step, pivot, True, iteration)
        rise = abs(step @ derivatives.score)  # below 0 only under negative weights
        for _ in range(_HALVINGS):
            # A step that ends going downhill half as steeply as it began going up has overshot.
            if (trial := evaluate(point + step)) is not None and step @ trial.score >= -rise / 2:
                break
            step = step / 2
        else:
            return Solution(point, derivatives, step, pivot, False, iteration)
        point, derivatives = point + step, trial
    return Solution(point, derivatives, step, pivot, False, iterations)


def direction(derivatives: Derivatives) -> tuple[Floats, float]:
    """Newton's step, and the least share of a parameter's information that the earlier ones leave."""
    from scipy.linalg.lapack import dposv

    if not len(derivatives.score):
        return derivatives.score, 1.0
    factor, step, failed = dposv(derivatives.information, derivatives.score)
    if not failed and (pivot := np.minimum.reduce(factor.diagonal() ** 2 / derivatives.information.diagonal())) > 1e-14:
        return step, pivot
    lengths = np.sqrt(np.abs(derivatives.information.diagonal()))
    lengths[lengths == 0] = 1
    scaled = derivatives.information / lengths / lengths[:, None]
    return np.linalg.lstsq(scaled, derivatives.score / lengths)[0] / lengths, 0.0

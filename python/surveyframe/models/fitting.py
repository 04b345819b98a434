"""Solving a model's equations by Newton's method, with separation found and named."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.models.equations import TOLERANCE, Equations
from surveyframe.numerics import newton
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.linalg import scaled_inverse

#: An ordinary fit has converged by now, so only from here on is separation looked for at every step.
SUSPICIOUS_ITERATIONS = 12
#: A step this short against the point itself ends a perfect fit, which has no residuals to judge it by.
EXACT = 1e-28
# Each step takes separated rows e times nearer their limit, so that after these they no longer move the rest.
_STEPS_PAST_THE_EDGE = 6


def solve(
    equations: Equations,
    starts: Iterable[Floats] | None = None,
    *,
    within: Floats | None = None,
    tolerance: float = TOLERANCE,
    iterations: int = 200,
) -> newton.Solution | None:
    """The solution from the first valid start. Under separation it lies so far out that the rest is at its limit.

    `within` (parameter, direction) confines the steps, and the solution's derivatives are then in its directions.
    """
    with np.errstate(all="ignore"):
        for start in equations.starts() if starts is None else starts:
            if (found := _climb(equations, start, within, tolerance, iterations)) is not None:
                return found
    return None


def _climb(
    equations: Equations, start: Floats, within: Floats | None, tolerance: float, iterations: int
) -> newton.Solution | None:
    runaways: list[int] = []
    size = 0.0

    def placed(point: Floats) -> Floats:
        return point if within is None else start + within @ point

    def evaluate(point: Floats) -> newton.Derivatives | None:
        nonlocal size
        if (found := equations.derivatives(point := placed(point))) is None:
            return None
        size = abs(float(point @ found.information @ point))
        if within is None:
            return found
        return newton.Derivatives(found.score @ within, within.T @ found.information @ within, found.scale)

    def done(point: Floats, derivatives: newton.Derivatives, step: Floats, iteration: int) -> bool:
        if iteration >= SUSPICIOUS_ITERATIONS:
            if abs(step @ derivatives.score) <= EXACT * equations.magnitude():  # a perfect fit at the origin
                return True
            directions = equations.runaways(placed(point))
            runaways.append(count := len(directions))
            steady = count and runaways[-_STEPS_PAST_THE_EDGE:] == [count] * _STEPS_PAST_THE_EDGE
            if steady and _lies_along(step if within is None else within @ step, directions, equations):
                return True
        return bool(abs(step @ derivatives.score) <= max(tolerance * derivatives.scale, EXACT * size))

    found = newton.solve(evaluate, start if within is None else np.zeros(within.shape[1]), done, iterations)
    if found is None or within is None:
        return found
    return found._replace(point=placed(found.point), step=within @ found.step)


def _lies_along(step: Floats, directions: Floats, equations: Equations) -> bool:
    """Whether all else has come to rest, so that no further separation is on its way."""
    lengths = np.sqrt(equations.usual_information.diagonal())
    step, directions = step * lengths, (directions * lengths).T
    rest = step - directions @ np.linalg.lstsq(directions, step)[0]
    return bool(rest @ rest <= 1e-10 * (step @ step))


@dataclass(frozen=True, eq=False)
class Fit:
    """The solution of a model's equations, in their working coordinates."""

    equations: Equations
    point: Floats
    #: In the directions `free`.
    information: Floats
    converged: bool
    iterations: int
    #: The directions (direction, parameter) in which the solution lies at infinity.
    runaways: Floats
    #: The directions (parameter, direction) that are left; None if all are.
    free: Floats | None = None
    #: The points at which `equations` dropped what had reached its limit.
    limits: Sequence[Floats] = ()

    @cached_property
    def bread(self) -> Floats:
        """The inverse information, which turns scores into influence values (Binder 1983)."""
        inverse = scaled_inverse(self.information, tolerance=1e-14)
        return inverse if self.free is None else self.free @ inverse @ self.free.T

    def refit(self, weights: Floats) -> tuple[Floats | None, Floats | None]:
        """The solution under other weights, if there is one, and the directions in which it runs away, if any."""
        if not weights.any():
            return None, None
        equations = self.equations.reweighted(weights)
        found = solve(equations, [self.point], within=self.free, tolerance=equations.last_step)
        if found is None or not found.converged:
            return None, None
        further = found
        if self.free is not None and found.iterations > SUSPICIOUS_ITERATIONS // 2:
            further = solve(equations, [found.point]) or found  # what is held may be all that stops a separation
        if max(found.iterations, further.iterations) >= SUSPICIOUS_ITERATIONS:
            runaways = _runaways(equations, further.point)
            if len(runaways) > len(self.runaways):
                return further.point, runaways
        # A level that these weights leave out keeps some information, which is rounding error beside the sample's.
        left = np.abs(found.derivatives.information.diagonal() / self.information.diagonal()).min(initial=1)
        return found.point + found.step if found.pivot * left > 1e-13 else None, None


def fit(equations: Equations) -> Fit:
    size = equations.size
    if not size:
        return Fit(equations, np.zeros(0), np.zeros((0, 0)), True, 0, np.zeros((0, 0)))
    found = solve(equations) if len(equations.weights) else None
    if found is None:
        return Fit(equations, np.zeros(size), np.eye(size), False, 0, np.zeros((0, size)))
    runaways, free, iterations = np.zeros((0, size)), None, found.iterations
    limits = []
    with np.errstate(all="ignore"):
        # With some directions held, the others may run away in their turn.
        while len(directions := equations.runaways(found.point)) > len(runaways):
            runaways, free = directions, _free_directions(directions, np.sqrt(equations.usual_information.diagonal()))
            limits.append(found.point)
            equations = equations.at_limit(found.point)
            found = solve(equations, [found.point], within=free) or found._replace(converged=False)
        derivatives = found.derivatives if free is None else equations.derivatives(found.point)
        information = np.eye(size) if derivatives is None else equations.information(found.point, derivatives)
    information = information if free is None else free.T @ information @ free
    if not (np.abs(information.diagonal()) > 1e-150).all():  # its inverse would overflow
        return Fit(equations, found.point, np.eye(len(information)), False, iterations, runaways, free)
    return Fit(equations, found.point, information, found.converged, iterations, runaways, free, limits)


def _runaways(equations: Equations, point: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return equations.runaways(point)


def _free_directions(runaways: Floats, lengths: Floats) -> Floats:
    """Holding one parameter for each runaway direction leaves the others a finite solution."""
    from scipy.linalg import qr

    held = qr(runaways * lengths, mode="r", pivoting=True)[1][: len(runaways)]
    return np.delete(np.eye(len(lengths)), held, axis=1)

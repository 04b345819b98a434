"""Fitting by Fisher scoring, with separation found and named."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surveyframe.numerics import newton
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.linalg import left_product, scaled_inverse, weighted_gram
from surveyframe.statistics.glm.basis import Basis, find_basis
from surveyframe.statistics.glm.families import TOLERANCE, Likelihood

_BLOCK_ROWS = 1 << 13
_PILOT_ROWS = 20_000
# An ordinary fit has converged by now, so only from here on is separation looked for at every step.
_SUSPICIOUS_ITERATIONS = 12


@dataclass(frozen=True, eq=False)
class Problem:
    likelihood: Likelihood
    #: (column, row)
    matrix: Floats
    response: Floats
    weights: Floats
    offset: Floats | None

    def part(self, rows: Any) -> "Problem":
        offset = None if self.offset is None else self.offset[rows]
        return Problem(self.likelihood, self.matrix[:, rows], self.response[..., rows], self.weights[rows], offset)

    def reweighted(self, weights: Floats) -> "Problem":
        """Without the rows whose new weight is 0."""
        problem = Problem(self.likelihood, self.matrix, self.response, weights, self.offset)
        return problem if np.count_nonzero(weights) == len(weights) else problem.part(np.flatnonzero(weights))

    def predictor(self, coefficients: Floats) -> Floats:
        eta = left_product(coefficients[None], self.matrix)[0]
        return eta if self.offset is None else eta + self.offset

    def slope(self, coefficients: Floats, *, cautious: bool = False) -> newton.Derivatives | None:
        size = len(coefficients)
        score, information, squares, mass = np.zeros(size), np.zeros((size, size)), 0.0, 0.0
        for start in range(0, len(self.weights), _BLOCK_ROWS):
            block = self.part(slice(start, start + _BLOCK_ROWS)) if len(self.weights) > _BLOCK_ROWS else self
            residuals, curvature = self.likelihood.working(
                block.predictor(coefficients), block.response, cautious=cautious
            )
            weighted, curvature = residuals * block.weights, curvature * block.weights
            score += np.einsum("pn,n->p", block.matrix, weighted)
            information += weighted_gram(block.matrix, curvature)
            squares, mass = squares + np.einsum("i,i->", weighted, residuals), mass + curvature.sum()
        if not math.isfinite(np.add.reduce(information, None) + squares):
            return None
        # A step's squared length is judged against the weighted sum of squared Pearson residuals, roughly.
        return newton.Derivatives(score, information, abs(squares / mass * self.weights.sum()) if mass else 0.0)

    def concave_derivatives(self, coefficients: Floats) -> newton.Derivatives | None:
        slope = self.slope(coefficients)
        if slope is not None and not self.likelihood.concave and np.linalg.eigvalsh(slope.information)[0] <= 0:
            return self.slope(coefficients, cautious=True)
        return slope

    def starts(self) -> Iterator[Floats]:
        """Starting coefficients, best first."""
        if len(self.weights) > 4 * _PILOT_ROWS:
            pilot = self.part(np.arange(0, len(self.weights), len(self.weights) // _PILOT_ROWS))
            if (found := pilot.solve()) is not None and found.converged and found.iterations < _SUSPICIOUS_ITERATIONS:
                yield found.point
        means, weights = self.likelihood.starting_means(self.response), np.abs(self.weights)
        yield from self._nearest(means, weights)
        yield from self._nearest(np.full(len(means), means @ weights / weights.sum()), weights)

    def _nearest(self, means: Floats, weights: Floats) -> Iterator[Floats]:
        """The least-squares fit to these means on the link's scale, if they lie in its range."""
        eta = self.likelihood.link.of_mean(means) - (0 if self.offset is None else self.offset)
        if np.isfinite(eta).all():
            products = np.einsum("pn,n->p", self.matrix, weights * eta)
            yield newton.direction(newton.Derivatives(products, weighted_gram(self.matrix, weights)))[0]

    def solve(self, start: Floats | None = None, tolerance: float = TOLERANCE) -> newton.Solution | None:
        def done(point: Floats, slope: newton.Derivatives, step: Floats, iteration: int) -> bool:
            if iteration >= _SUSPICIOUS_ITERATIONS and self.separated(point) is not None:
                return True
            length = abs(step @ slope.score)  # the second test is for a perfect fit, which has no residuals
            return bool(length <= tolerance * slope.scale or length <= 1e-28 * abs(point @ slope.information @ point))

        with np.errstate(all="ignore"):
            for first in self.starts() if start is None else [start]:
                if (found := newton.solve(self.concave_derivatives, first, done, iterations=200)) is not None:
                    return found
        return None

    def separated(self, coefficients: Floats) -> Bools | None:
        """The rows that are predicted perfectly, if some coefficient rests on them alone."""
        if not self.likelihood.separable:
            return None
        with np.errstate(all="ignore"):
            edge = self.likelihood.on_edge(self.predictor(coefficients), self.response)
        return edge if edge.any() and not find_basis(self.matrix, self.weights * ~edge).kept.all() else None


@dataclass(frozen=True, eq=False)
class Fit:
    """`problem` and `coefficients` are in the basis's working coordinates."""

    problem: Problem
    basis: Basis
    coefficients: Floats
    information: Floats
    converged: bool
    iterations: int
    #: The original coefficients that separation sends to infinity. The others come from the remaining rows.
    infinite: Bools
    #: The rows that separation leaves; None if it leaves all.
    remaining: Bools | None = None

    @property
    def known(self) -> Bools:
        return self.basis.kept & ~self.infinite & self.converged

    @cached_property
    def bread(self) -> Floats:
        return scaled_inverse(self.information, tolerance=1e-14)

    @cached_property
    def residuals(self) -> Floats:
        """Each row's score for its linear predictor."""
        problem = self.problem
        with np.errstate(all="ignore"):
            residuals = problem.likelihood.working(
                problem.predictor(self.coefficients), problem.response, cautious=False
            )[0]
        return residuals if self.remaining is None else np.where(self.remaining, residuals, 0)

    def influence(self) -> Floats:
        """Unweighted influence values (coefficient, row) (Binder 1983)."""
        values = left_product(self.bread, self.problem.matrix)
        values *= self.residuals
        return values

    @cached_property
    def _failed(self) -> tuple[Floats, Bools]:
        return np.full(len(self.coefficients), np.nan), np.zeros_like(self.infinite)

    def refit(self, weights: Floats) -> tuple[Floats, Bools]:
        """The coefficients under other weights (NaN if there are none), and the original ones that those separate."""
        problem = self.problem.reweighted(weights if self.remaining is None else weights * self.remaining)
        found = problem.solve(self.coefficients, problem.likelihood.last_step) if len(problem.weights) else None
        if found is None or not found.converged:
            return self._failed
        if found.iterations < _SUSPICIOUS_ITERATIONS or problem.separated(found.point) is None:
            return (found.point + found.step, self._failed[1]) if found.pivot > 1e-13 else self._failed
        limit = fit(problem)
        moves = np.abs(self.basis.original(limit.basis.null_space.T))
        loose = np.asarray((moves > 1e-8 * self.basis.magnitudes(limit.basis.null_space.T)).any(axis=1))
        return limit.basis.original(limit.coefficients) if limit.converged else self._failed[0], loose


def fit(problem: Problem) -> Fit:
    basis = find_basis(problem.matrix, problem.weights)
    working = replace(problem, matrix=basis.working(problem.matrix))
    size, infinite = len(working.matrix), np.zeros(len(problem.matrix), dtype=np.bool_)
    if not size:
        return Fit(working, basis, np.zeros(0), np.zeros((0, 0)), True, 0, infinite)
    found = working.solve()
    if found is None:
        return Fit(working, basis, np.zeros(size), np.eye(size), False, 0, infinite)
    edge = working.separated(found.point)
    if edge is None:
        return Fit(
            working, basis, found.point, found.derivatives.information, found.converged, found.iterations, infinite
        )
    remaining = ~edge
    rest = fit(problem.part(remaining))
    if rest.remaining is not None:
        remaining[remaining] = rest.remaining
    # Only columns that were not aliased to begin with can be blamed on separation.
    loose = rest.basis.null_space[basis.kept[~rest.basis.kept]]
    whole = replace(problem, matrix=rest.basis.working(problem.matrix))
    return replace(rest, problem=whole, infinite=(loose != 0).any(axis=0) & basis.kept, remaining=remaining)

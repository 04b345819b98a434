"""Calibration (Deville and Särndal 1992). Raking is calibration to margins with the exponential function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from surveyframe.errors import ConvergenceError
from surveyframe.numerics import newton
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting, dense
from surveyframe.numerics.linalg import independent_columns, scaled_inverse, weighted_gram
from surveyframe.variance.residuals import Regression
from surveyframe.variance.steps import Replicate, Step

METHODS = ("linear", "raking", "logit")
_SOLVED, _MET = 1e-13, 1e-9
# A weight held at a bound has no slope. A little keeps Newton's equations solvable.
_LEAST_SLOPE = 1e-9


@dataclass(frozen=True, eq=False)
class Calibration(Step):
    """Rows with the same auxiliaries share a pattern, so margins are solved on the collapsed table."""

    name: str
    cells: Nesting
    #: (pattern, column), dense or sparse. The last pattern, of zeros, is for rows that the step leaves alone.
    patterns: Any
    targets: Floats
    #: Each column's margin, for a message.
    margins: Sequence[str]
    method: str
    bounds: tuple[float, float]
    #: By pattern, what divides the regression's weights.
    variances: Floats | None
    #: The first phase's weights, if the targets are their totals.
    first_phase: Floats | None
    #: A factor for all the weights to begin with. Without bounds it changes nothing but the rounding.
    level: float = 1.0

    def _ratio(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """By pattern: final over starting weight, and its derivative."""
        linear = self._divided(self.patterns @ multipliers)
        low, high = self.bounds
        if self.method == "logit":
            rate = (high - low) / ((1 - low) * (high - 1))
            share = 1 / (1 + (high - 1) / (1 - low) * np.exp(-rate * linear))
            return low + (high - low) * share, np.maximum((high - low) * rate * share * (1 - share), _LEAST_SLOPE)
        ratio = 1 + linear if self.method == "linear" else np.exp(linear)
        slope = np.ones(len(ratio)) if self.method == "linear" else ratio
        if np.isinf(low) and np.isinf(high):
            return ratio, slope
        return np.clip(ratio, low, high), np.where((ratio >= low) & (ratio <= high), slope, _LEAST_SLOPE)

    def _divided(self, values: Floats) -> Floats:
        return values if self.variances is None else values / self.variances

    def _gram(self, weights: Floats) -> Floats:
        weights = self._divided(weights)
        if isinstance(self.patterns, np.ndarray):
            return weighted_gram(self.patterns.T, weights)
        return dense(self.patterns.T @ (self.patterns * weights[:, None]))

    @cached_property
    def _magnitudes(self) -> Any:
        return abs(self.patterns)

    def wanted(self, replicate: Replicate | None) -> Floats:
        if self.first_phase is None or replicate is None:
            return self.targets
        return np.asarray(self.cells.sum(replicate.first_phase()) @ self.patterns)

    def solve(self, weights: Floats, replicate: Replicate | None) -> Floats:
        return self.reach(weights, self.wanted(replicate))

    def reach(self, weights: Floats, targets: Floats) -> Floats:
        """The multipliers that take these weights to the targets."""
        totals = self.by_pattern(weights)
        return self.reach_by(targets, lambda sums: sums(self, totals))

    def by_pattern(self, weights: Floats) -> Floats:
        return self.cells.sum(weights) * self.level

    def _sizes(self, totals: Floats) -> list[Floats]:
        """The cross-products of the columns, and their totals without and with their signs."""
        return [self._gram(np.abs(totals)), np.abs(totals) @ self._magnitudes, np.abs(totals) @ self.patterns]

    def _reached(self, totals: Floats, multipliers: Floats) -> list[Floats]:
        """The columns' totals under these multipliers, and their derivatives."""
        with np.errstate(all="ignore"):
            ratio, slope = self._ratio(multipliers)
            return [(totals * ratio) @ self.patterns, self._gram(totals * slope)]

    def reach_by(self, targets: Floats, total: Callable[[Callable[["Calibration", Floats], Any]], Any]) -> Floats:
        """`total` sums, over the parts of the sample, a function of each part's step and weights by pattern."""
        gram, unsigned, signed = total(Calibration._sizes)
        free = np.flatnonzero(independent_columns(gram))  # margins repeat their common total
        # A numeric total near 0 is judged against the size of what it sums.
        sizes = np.abs(targets) + 1e-3 * np.abs(unsigned - np.abs(signed)) + np.finfo(float).tiny
        multipliers = np.zeros(len(targets))
        known: dict[bytes, list[Floats]] = {}

        def misses(point: Floats) -> tuple[Floats, Floats]:
            multipliers[free] = point
            if (key := point.tobytes()) not in known:
                known.clear()
                known[key] = total(partial(Calibration._reached, multipliers=multipliers.copy()))
            return targets - known[key][0], known[key][1]

        def evaluate(point: Floats) -> newton.Derivatives | None:
            miss, slopes = misses(point)
            return newton.Derivatives(miss[free], slopes[np.ix_(free, free)]) if np.isfinite(miss).all() else None

        def done(point: Floats, slope: newton.Derivatives, step: Floats, iteration: int) -> bool:
            worst = np.abs(slope.score / sizes[free]).max(initial=0)
            return bool(worst <= _SOLVED or (worst <= _MET / 100 and iteration > 10))

        with np.errstate(all="ignore"):
            found = newton.solve(evaluate, multipliers[free], done)
            shortfall = np.abs(misses(multipliers[free] if found is None else found.point)[0]) / sizes
        if not (shortfall <= _MET).all():
            raise self._failure(int(np.nan_to_num(shortfall, nan=np.inf).argmax()))
        return multipliers

    def _failure(self, column: int) -> ConvergenceError:
        bounded = np.isfinite(self.bounds).any()
        remedy = f"Widen bounds={self.bounds}, or check" if bounded else "Check"
        return ConvergenceError(
            f"No {self.method} weights reach the total of {self.targets[column]:g} for {self.margins[column]}. "
            f"{remedy} that the totals agree with one another, and merge sparse levels."
        )

    def _ratios(self, solution: Floats) -> Floats:
        with np.errstate(over="ignore"):
            ratios = self._ratio(solution)[0] * self.level
        ratios[-1] = 1
        return ratios

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Floats) -> Floats:
        return weights * self._ratios(solution).take(self.cells.codes)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        """On the starting weights, as in R."""
        ratios = self._ratios(solution)
        inverse = scaled_inverse(self._gram(self.cells.sum(before) * (ratios != 0)))
        slope = self._divided(divide_or_zero(1.0, ratios)).take(self.cells.codes)
        first = self.first_phase
        return Regression(self.cells, self.patterns, after, slope, inverse, first, to_first_phase=first is not None)

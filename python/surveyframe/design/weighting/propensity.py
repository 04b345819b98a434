"""Dividing respondents' weights by a fitted chance of responding."""

from dataclasses import dataclass

import numpy as np

from surveyframe.design.weighting.cells import over_sample
from surveyframe.errors import ConvergenceError
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.linalg import scaled_inverse, weighted_gram
from surveyframe.statistics.glm.fitting import Problem
from surveyframe.variance.base import Copies
from surveyframe.variance.residuals import Regression
from surveyframe.variance.rows import Rows

_LEAST_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Propensity:
    name: str
    formula: str
    rows: Rows
    #: The logistic regression of responding, on `rows`.
    problem: Problem

    def _chances(self, coefficients: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.problem.likelihood.link.mean(self.problem.predictor(coefficients))

    def solve(self, weights: Floats, copies: Copies) -> Floats:
        """A group in which everyone responds has the chance 1, which is harmless. A chance of 0 is not."""
        weights = self.rows.pick(weights)
        found = self.problem.reweighted(weights).solve()
        if found is None or not found.converged or self._chances(found.point)[weights != 0].min() < _LEAST_CHANCE:
            raise ConvergenceError(
                f"{self.formula!r} gives some rows no chance of responding, so nobody can stand for them. "
                "Merge levels, or drop terms."
            )
        return found.point

    def apply(self, weights: Floats, copies: Copies, solution: Floats) -> Floats:
        return weights * self.rows.padded(self.problem.response / np.maximum(self._chances(solution), _LEAST_CHANCE), 1)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        chances, matrix, weights = self._chances(solution), self.problem.matrix, self.rows.pick(before)
        return Regression(
            over_sample(self.rows, np.arange(len(chances)), len(chances)),
            np.pad(matrix, ((0, 0), (0, 1))).T,
            self.rows.padded(weights * (self.problem.response - chances), 0),
            self.rows.padded(1 - chances, 0),
            scaled_inverse(weighted_gram(matrix, weights * chances * (1 - chances))),
        )

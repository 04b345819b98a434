"""A model's estimating equations on the rows of one domain: all that fitting and the variance need of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.matrix import Matrix
from surveyframe.numerics.newton import Derivatives

#: A fitted mean this near the end of its range is taken to be on it.
EDGE = 1e-8
#: A fit has converged when the next step's squared length, in residual standard deviations, is less than this.
TOLERANCE = 1e-19
#: The `last_step` of linear equations, which one step of any length solves.
ANY_STEP = 1e100


class Score(NamedTuple):
    """A part of each row's score: `residuals` times the matrix's columns. Parts for one parameter add up."""

    parameters: slice
    matrix: Matrix
    #: None if the matrix holds the scores themselves.
    residuals: Floats | None = None
    #: (parameter, column), if the columns are not one for each parameter.
    loadings: Floats | None = None

    def dense(self) -> Floats:
        return self.matrix.dense if self.residuals is None else self.matrix.dense * self.residuals

    def by_row(self) -> Floats:
        return np.ones(self.matrix.height) if self.residuals is None else self.residuals

    def mapped(self, function: Floats) -> Floats:
        """A linear function (..., parameter) of the whole score, as one of this part's columns."""
        own = function[..., self.parameters]
        return own if self.loadings is None else own @ self.loadings


class Equations(ABC):
    """The parameters solve sum(weight * score) = 0. They are in working coordinates, which are well conditioned."""

    size: int
    weights: Floats

    @property
    def last_step(self) -> float:
        """The largest step, measured like TOLERANCE, that can be trusted to finish a replicate's fit."""
        return TOLERANCE

    @abstractmethod
    def starts(self) -> Iterator[Floats]:
        """Starting values, best first."""

    @abstractmethod
    def derivatives(self, point: Floats) -> Derivatives | None:
        """The weighted score and information; None outside the parameters' range.

        Where the information is not positive definite, a stand-in that is must take its place.
        """

    @abstractmethod
    def scores(self, point: Floats) -> Sequence[Score]:
        """The derivative of the weighted score in each row's weight. The inverse information makes it the influence."""

    @abstractmethod
    def reweighted(self, weights: Floats) -> "Equations":
        """The same equations under other weights for the same rows, of which some may be 0."""

    def information(self, point: Floats, derivatives: Derivatives) -> Floats:
        """The information for the sandwich, if `derivatives` may hold a stand-in."""
        return derivatives.information

    def deviance(self, point: Floats) -> float | None:
        """-2 times the weighted log-likelihood, plus any constant; None if the model has no likelihood."""
        return None

    def noise(self, point: Floats, factors: Floats) -> Floats | None:
        """The sum of `factors` times the covariance of each row's score over a device's draws; None without one."""
        return None

    def magnitude(self) -> float:
        """The weighted sum of the squared responses over their variance, against which rounding error is judged."""
        return float(np.abs(self.weights).sum())

    @cached_property
    def usual_information(self) -> Floats:
        """The information at an ordinary point, which gives the parameters' scales."""
        found = (self.derivatives(start) for start in self.starts())
        return next(each for each in found if each is not None).information

    def at_limit(self, point: Floats) -> "Equations":
        """The equations without whatever has reached its limit at this point, where a model can tell."""
        return self

    def at_limits(self, points: Sequence[Floats]) -> "Equations":
        return reduce(lambda equations, point: equations.at_limit(point), points, self)

    def runaways(self, point: Floats) -> Floats:
        """The directions (direction, parameter) in which the fit has run off to infinity, as under separation."""
        from scipy.linalg import eigh

        derivatives = self.derivatives(point)
        assert derivatives is not None
        try:
            shares, directions = eigh(derivatives.information, self.usual_information)
        except np.linalg.LinAlgError:  # negative weights can leave no information to compare with
            return np.zeros((0, self.size))
        return np.asarray(directions.T[shares < EDGE])

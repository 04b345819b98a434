"""The fits of one or more domains that have the same parameters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from surveyframe.formula.model_matrix import Encoder
from surveyframe.models.equations import Score
from surveyframe.models.family import Cases, Family, Setup
from surveyframe.models.fitting import Fit, fit
from surveyframe.models.rowwise import Rowwise
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.linalg import left_product


class Block(ABC):
    """Arrays have the domains on their first axis, and parameters are the working ones."""

    domains: Ints
    #: Its rows among the complete ones; None if it has them all.
    rows: Ints | None
    encoder: Encoder
    setup: Setup
    points: Floats
    #: The inverse information.
    breads: Floats
    converged = True
    #: The reported parameters that are infinite in all its domains.
    infinite: Bools
    #: By domain, the others that are in some replicate.
    unstable: Bools

    @abstractmethod
    def scores(self) -> Sequence[Score]: ...

    @abstractmethod
    def influence(self, scores: Sequence[Score]) -> Floats:
        """What these scores make each row's influence (parameter, row) on the reported parameters."""

    @abstractmethod
    def predictors(self) -> Sequence[Floats]:
        """Of `Rowwise` equations, in every row."""

    @abstractmethod
    def refit(self, weights: Floats) -> Floats:
        """The solutions under other weights for its rows; NaN where there is none."""

    @abstractmethod
    def noise(self, factors: Floats) -> Floats | None:
        """As `Equations.noise`."""

    @abstractmethod
    def magnitudes(self) -> Floats:
        """As `Equations.magnitude`."""

    def pick(self, values: Floats) -> Floats:
        """From an array over all the complete rows."""
        return values if self.rows is None else values[self.rows]

    def refit_one(self, fitted: Fit, domain: int, weights: Floats) -> Floats:
        point, runaways = fitted.refit(weights)
        if runaways is not None:
            self.unstable[domain] |= self.moved_by(fitted, runaways) & ~self.infinite
        return np.full(len(fitted.point), np.nan) if point is None else point

    def moved_by(self, fitted: Fit, directions: Floats) -> Bools:
        if not len(directions):
            return np.zeros(len(self.setup.parameters), dtype=np.bool_)
        return self.setup.parameters.moved_by(directions, np.sqrt(fitted.equations.usual_information.diagonal()))


class Single(Block):
    """One domain, fitted with every care."""

    def __init__(self, family: Family, cases: Cases, domain: int, rows: Ints | None) -> None:
        setup = family.set_up(cases)
        self._hold(fit(setup.equations), setup, cases, domain, rows)

    @classmethod
    def at(cls, fitted: Fit, setup: Setup, cases: Cases, domain: int, rows: Ints | None) -> Self:
        """With a fit that was found in another way."""
        block = cls.__new__(cls)
        block._hold(fitted, setup, cases, domain, rows)
        return block

    def _hold(self, fitted: Fit, setup: Setup, cases: Cases, domain: int, rows: Ints | None) -> None:
        self.domains, self.rows, self.encoder = np.array([domain]), rows, cases.encoder
        self.setup, self.fit = setup, fitted
        self.points, self.breads, self.converged = self.fit.point[None], self.fit.bread[None], self.fit.converged
        self.infinite = self.moved_by(self.fit, self.fit.runaways)
        self.unstable = np.zeros_like(self.infinite)[None]

    def scores(self) -> Sequence[Score]:
        if not self.converged or not self.points.size:
            return []
        with np.errstate(all="ignore"):
            return self.fit.equations.scores(self.fit.point)

    def predictors(self) -> Sequence[Floats]:
        assert isinstance(self.fit.equations, Rowwise)
        return self.fit.equations.at(self.fit.point)

    def influence(self, scores: Sequence[Score]) -> Floats:
        reported = self.setup.parameters.transform @ self.fit.bread
        total = np.zeros((len(reported), len(self.fit.equations.weights)))
        for score in scores:
            total += left_product(score.mapped(reported), score.matrix.filled()) * score.by_row()
        return total

    def refit(self, weights: Floats) -> Floats:
        return self.refit_one(self.fit, 0, weights)[None]

    def noise(self, factors: Floats) -> Floats | None:
        with np.errstate(all="ignore"):
            found = self.fit.equations.noise(self.fit.point, factors)
        return None if found is None else found[None]

    def magnitudes(self) -> Floats:
        return np.array([self.fit.equations.magnitude()])

"""Cox's estimating equations, and the rows and columns that they are made of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from surveyframe.models.basis import Basis, find_basis
from surveyframe.models.equations import Equations, Score
from surveyframe.models.family import Cases, Response
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import compact
from surveyframe.numerics.linalg import left_product
from surveyframe.numerics.matrix import Matrix
from surveyframe.numerics.newton import Derivatives
from surveyframe.statistics.survival.partial_likelihood import Cohort, PartialLikelihood
from surveyframe.statistics.survival.risk_sets import FollowUp, RiskSets

# Beyond this, the square of a risk set's inverse overflows.
LARGEST_PREDICTOR = 150
# A column's information, beside what its variance would give, that is only rounding error.
_NO_INFORMATION = 1e-13


@dataclass(frozen=True, eq=False)
class CoxEquations(Equations):
    cohort: Cohort
    offset: Floats | None
    _last: dict[bytes, tuple[PartialLikelihood, Derivatives]] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.cohort.columns)

    @property
    def weights(self) -> Floats:  # type: ignore[override]
        return self.cohort.weights

    @property
    def last_step(self) -> float:
        return 1e-11

    @cached_property
    def mean_offset(self) -> float:
        return 0.0 if self.offset is None or not len(self.offset) else float(self.offset.mean())

    @cached_property
    def variances(self) -> Floats:
        columns, weights = self.cohort.columns, np.abs(self.weights)
        return np.asarray(np.einsum("pn,pn,n->p", columns, columns, weights) / weights.sum())

    def predictor(self, point: Floats) -> Floats:
        own = left_product(point[None], self.cohort.columns)[0]
        return own if self.offset is None else own + (self.offset - self.mean_offset)

    def likelihood(self, point: Floats) -> PartialLikelihood:
        known = self._last.get(point.tobytes())
        return known[0] if known else PartialLikelihood(self.cohort, np.exp(self.predictor(point)))

    def starts(self) -> Iterator[Floats]:
        yield np.zeros(self.size)

    def derivatives(self, point: Floats) -> Derivatives | None:
        if (key := point.tobytes()) not in self._last:  # the solution's are asked for again and again
            predictor = self.predictor(point)
            if not np.abs(predictor).max(initial=0) < LARGEST_PREDICTOR:
                return None
            self._last.clear()
            likelihood = PartialLikelihood(self.cohort, np.exp(predictor))
            if likelihood.lost_to_rounding().any():
                return None
            (score, information), scale = likelihood.derivatives(), np.abs(likelihood.failed).sum()
            varies = np.abs(information.diagonal()) > _NO_INFORMATION * self.variances * scale
            self._last[key] = likelihood, Derivatives(score * varies, information * np.outer(varies, varies), scale)
        return self._last[key][1]

    def scores(self, point: Floats) -> list[Score]:
        return [Score(slice(0, self.size), Matrix(self.likelihood(point).scores()))]

    def reweighted(self, weights: Floats) -> "CoxEquations":
        other = CoxEquations(replace(self.cohort, weights=weights), self.offset)
        # Its own would be singular if it lacks a level.
        vars(other).update(usual_information=self.usual_information, variances=self.variances)
        return other

    def deviance(self, point: Floats) -> float:
        """Risk sets are measured in rows, so that the weights' scale is only a factor."""
        own = self.predictor(point) @ (self.weights * self.cohort.risk.event)
        return 2 * (self.likelihood(point).log_sizes(self.weights.mean()) - float(own))


@dataclass(frozen=True)
class _Centred(Basis):
    """Without the intercept, with a mean of 0, and dense, since a risk set's means are."""

    def working(self, matrix: Matrix) -> Matrix:
        assert self.mixture is not None
        return Matrix(left_product(self.mixture, matrix.filled()))


@dataclass(frozen=True, eq=False)
class Sampled:
    """One domain's rows, as the model sees them."""

    response: Response

    @property
    def follow_up(self) -> FollowUp:
        stop, event, _, *start = self.response.values
        return FollowUp(start[0] if start else None, stop, event > 0)

    @cached_property
    def strata(self) -> tuple[Ints | None, Ints]:
        """Each row's stratum (None if there is one), and each stratum's place among the response's labels."""
        labels: Sequence[pl.Series] = self.response.shared
        if not labels or not self.response.values.size:
            return None, np.zeros(1, dtype=np.intp)
        return compact(self.response.values[2].astype(np.intp), len(labels[0]))

    @property
    def risk(self) -> RiskSets:
        return RiskSets.of(self.follow_up, self.strata[0], len(self.strata[1]))


def centred(cases: Cases, left_out: Bools) -> tuple[_Centred, Floats]:
    """The basis, and the working columns. The first of the formula's columns is the intercept."""
    matrix = cases.encoder.matrix(cases.data)
    matrix[left_out] = 0
    plain, order = find_basis(Matrix(matrix), cases.weights), cases.encoder.order
    mixture = plain.transform.T[1:].copy()
    mixture[:, 0] -= mixture @ divide_or_zero(matrix @ cases.weights, cases.weights.sum())
    if plain.mixture is None:
        columns = np.add(matrix[1:], mixture[:, :1], out=matrix[1:])
    else:
        columns = left_product(mixture, matrix)
    return _Centred(plain.kept, mixture.T, plain.null_space[:, order], mixture[:, order]), columns

"""Cox models in many small domains at once. The domains are strata, each with coefficients of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surveyframe.models.cox.equations import LARGEST_PREDICTOR, CoxEquations, Sampled, centred
from surveyframe.models.domains import Reading
from surveyframe.models.equations import TOLERANCE, Score
from surveyframe.models.family import LinkMean, Setup
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameters
from surveyframe.models.stacks import Stacked, StackedBlock
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import cross, sum_by
from surveyframe.numerics.matrix import Matrix
from surveyframe.statistics.survival.partial_likelihood import Cohort, PartialLikelihood, Product
from surveyframe.statistics.survival.risk_sets import RiskSets

# A domain in which a column has less than this share of the usual information is fitted by itself.
_PLAIN = 1e-5


@dataclass(frozen=True, eq=False)
class _Cohorts(Stacked):
    """The rows are runs of one length, one for each domain."""

    equations: CoxEquations
    count: int
    #: By slot, its domain.
    owners: Ints

    @cached_property
    def columns(self) -> Floats:
        """(domain, column, row)"""
        return self.runs(self.equations.cohort.columns)

    def runs(self, table: Floats) -> Floats:
        return table.reshape(len(table), self.count, -1).transpose(1, 0, 2)

    def likelihood(self, points: Floats, weights: Floats) -> tuple[PartialLikelihood, Bools]:
        """With the domains in which it can be trusted."""
        equations, predictors = self.equations, (points[:, None] @ self.columns)[:, 0]
        if equations.offset is not None:
            predictors += equations.offset.reshape(predictors.shape) - equations.mean_offset
        usable = np.abs(predictors).max(axis=1) < LARGEST_PREDICTOR
        cohort = equations.cohort if weights is equations.weights else replace(equations.cohort, weights=weights)
        likelihood = PartialLikelihood(cohort, np.exp(np.where(usable[:, None], predictors, 0)).ravel())
        usable[self.owners[likelihood.lost_to_rounding()]] = False
        return likelihood, usable

    def derivatives(self, points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        likelihood, usable = self.likelihood(points, weights)
        residuals, (by_row, *by_slot) = likelihood.products()
        scores = (self.columns @ residuals.reshape(self.count, -1, 1))[:, :, 0]
        information = (self.columns * by_row.weights.reshape(self.count, 1, -1)) @ self.columns.mT
        information += sum(map(self._by_domain, by_slot))
        scales = sum_by(self.owners, np.abs(likelihood.failed), self.count)
        usable &= (np.einsum("dkk->dk", information) > _PLAIN * np.outer(scales, self.equations.variances)).all(axis=1)
        scores[~usable] = information[~usable] = np.nan
        return scores, information, scales

    def _by_domain(self, product: Product) -> Floats:
        sizes = np.bincount(self.owners[product.slots], minlength=self.count)[:, None]
        real = np.arange(sizes.max()) < sizes
        table = np.where(real, sizes.cumsum(axis=0) - sizes + np.arange(sizes.max()), 0).ravel()
        left = self.runs(product.left.take(table, axis=1))
        right = left if product.right is product.left else self.runs(product.right.take(table, axis=1))
        return np.asarray((left * (product.weights[table].reshape(real.shape) * real)[:, None]) @ right.mT)


class CoxStack(StackedBlock):
    stacked: _Cohorts

    def __init__(self, reading: Reading, domains: Ints, rows: Ints, real: Bools) -> None:
        cases = reading.cases(rows)
        cases, count = replace(cases, weights=cases.weights * real), len(domains)
        self.domains, self.rows, self.real, self.encoder, self.cases = domains, rows, real, cases.encoder, cases
        sampled, owners = Sampled(cases.response), np.arange(count).repeat(len(rows) // count)
        strata, places = sampled.strata
        strata, owners, _ = cross(owners, count, 0 * owners if strata is None else strata, len(places))
        risk = RiskSets.of(sampled.follow_up, strata, len(owners))
        family: Any = reading.model.family
        basis, columns = centred(cases, np.zeros(len(cases.encoder.names), dtype=np.bool_))
        equations = CoxEquations(Cohort(risk, columns, cases.weights, family.efron), cases.data.offset)
        parameters = Parameters.of(basis, cases.encoder.names).take(range(1, len(basis.kept)))
        self.setup = Setup(equations, parameters, basis, LinkMean(LINKS["log"]))
        self.stacked = _Cohorts(equations, count, owners.repeat(risk.strata.sizes))
        self.infinite = np.zeros(len(parameters), dtype=np.bool_)
        self.unstable = np.zeros((count, len(parameters)), dtype=np.bool_)

    @classmethod
    def fitted(cls, reading: Reading, domains: Ints, rows: Ints, real: Bools) -> "CoxStack | None":
        """Of those domains that converge in the ordinary way, if any do."""
        stack = cls(reading, domains, rows, real)
        equations = stack.stacked.equations
        if not equations.size or not stack.setup.basis.kept.all():
            return None
        start = np.zeros((len(domains), equations.size))
        stack.points, _, stack.breads, done = stack.stacked.solve(start, equations.weights, TOLERANCE)
        if done.all() or not done.any():
            return stack if done.all() else None
        kept = done.repeat(len(rows) // len(domains))
        return cls.fitted(reading, domains[done], rows[kept], real[kept])

    def scores(self) -> Sequence[Score]:
        equations = self.stacked.equations
        likelihood, _ = self.stacked.likelihood(self.points, equations.weights)
        return [Score(slice(0, equations.size), Matrix(likelihood.scores()))]

    def influence(self, scores: Sequence[Score]) -> Floats:
        influence = self.setup.parameters.transform @ self.breads @ self.stacked.runs(scores[0].matrix.dense)
        return np.asarray(influence.transpose(1, 0, 2).reshape(influence.shape[1], -1))

    def alone(self, rows: Ints) -> CoxEquations:
        cohort, offset = self.stacked.equations.cohort, self.stacked.equations.offset
        risk = Sampled(self.cases.response.take(rows)).risk
        own = Cohort(risk, cohort.columns[:, rows], cohort.weights[rows], cohort.efron)
        return CoxEquations(own, None if offset is None else offset[rows])

    def magnitudes(self) -> Floats:
        return np.asarray(np.abs(self.cases.weights).reshape(len(self.domains), -1).sum(axis=1))

    def predictors(self) -> Sequence[Floats]:
        return []

    def noise(self, factors: Floats) -> None:
        return None

"""Taylor linearization: a quadratic form in the unit totals of the influence values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Grid
from surveyframe.variance.base import Estimated, Step, Support, Variance
from surveyframe.variance.forms import Form, Spread
from surveyframe.variance.influence import BLOCK_ENTRIES, Influence, expand_square, linearize, stacked
from surveyframe.variance.residuals import Regression, Residuals
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.stages import Sampling
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.within import blocks_of, covariances_within, places_within


class _Linear(NamedTuple):
    influence: Influence
    #: Of each weighting step; empty if there is none.
    coefficients: list[Floats]


@dataclass(frozen=True, eq=False)
class Linearized(Variance):
    stages: Sampling
    regressions: tuple[Regression, ...] = ()

    @property
    def sampling(self) -> Sampling:
        return self.stages

    def support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        return self.sampling.support(groups, counts)

    def sampling_fractions(self, rows: Rows) -> Floats | None:
        return self.sampling.row_fractions(rows)

    def weighted(self, step: Step, before: Floats, after: Floats, solution: Any) -> "Linearized":
        regression = step.regression(before, after, solution)
        return self if regression is None else replace(self, regressions=(*self.regressions, regression))

    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        totals: list[Floats] = []
        variances, skews, kept = [], [], []
        for parts in self._linearized(statistics, totals):
            if self.regressions:
                variances += [self._residual_variance(part) for part in parts]
            else:
                variances += [joined.variance(self._forms) for joined in stacked([part.influence for part in parts])]
            if skewness:
                skews += [self._skewness(part) for part in parts]
            if covariance or within is not None:
                kept += parts
        estimates = [statistic.estimate(total) for statistic, total in zip(statistics, totals, strict=True)]
        result = Estimated(totals, _flat(estimates), _flat(variances), skewness=_flat(skews) if skewness else None)
        if covariance:
            result.covariance = self._covariance(kept)
            np.fill_diagonal(result.covariance, result.variance)
        if within is not None:
            places = places_within(statistics, within)
            result.within = self._within(kept, within, places)
            np.einsum("dkk->dk", result.within)[:] = result.variance[places]
        return result

    @property
    def _forms(self) -> Sequence[Form]:
        return self.sampling.forms

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals(self.regressions, self.sampling.units)

    def _linearized(self, statistics: Sequence[Statistic], totals: list[Floats]) -> Iterator[list[_Linear]]:
        """The statistics' influences, in batches of bounded size. Their totals are added to `totals`."""
        batch: list[_Linear] = []
        entries = 0
        for statistic in statistics:
            cells = statistic.groups.binning(self.sampling.units).cells
            sums = statistic.unit_totals(self.sampling.units)
            total = np.array([cells.sum_by_key(column) for column in sums])
            totals.append(total)
            coefficients = self._residuals.coefficients(statistic, total) if self.regressions else []
            batch.append(_Linear(linearize(statistic, total, cells, sums), coefficients))
            entries += sums[0].size
            if entries > 1 << 16:
                yield batch
                batch, entries = [], 0
        if batch:
            yield batch

    def _blocks(self, part: _Linear) -> Iterator[Floats]:
        for keys, block in part.influence.blocks():
            yield self._residuals.subtract(block, part.coefficients, keys) if part.coefficients else block

    def _residual_variance(self, part: _Linear) -> Floats:
        cells, residuals = part.influence.cells, self._residuals
        direct = cells.keys * cells.units
        if direct <= max(BLOCK_ENTRIES, 4 * part.influence.values.size, residuals.width**2):
            return _flat([Influence(Grid(*block.shape), block).variance(self._forms) for block in self._blocks(part)])
        # Residuals would fill every cell, so the square is expanded instead.
        coefficients = np.concatenate(part.coefficients, axis=1)
        cross = part.influence.linear(lambda matrix: self._cross(matrix, residuals.basis))
        return expand_square(
            part.influence.variance(self._forms),
            -np.einsum("kp,kp->k", cross, coefficients),
            np.einsum("kp,kp->k", coefficients @ self._basis_covariance, coefficients),
        )

    @cached_property
    def _basis_covariance(self) -> Floats:
        return self._cross(self._residuals.basis, self._residuals.basis)

    def _cross(self, left: Any, right: Any) -> Floats:
        return sum((form.cross(left, right) for form in self._forms), np.zeros((left.shape[0], right.shape[0])))

    def _covariance(self, parts: Sequence[_Linear]) -> Floats:
        estimates = sum(part.influence.cells.keys for part in parts)
        if not estimates:
            return np.zeros((0, 0))
        stored = sum(part.influence.values.size for part in parts)
        if estimates * parts[0].influence.cells.units <= max(2 * BLOCK_ENTRIES, 2 * stored):
            matrix = np.concatenate([block for part in parts for block in self._blocks(part)])
            return self._cross(matrix, matrix)
        basis, mixture = self._sparse_factors(parts)
        return mixture @ (mixture @ self._cross(basis, basis)).T

    def _within(self, parts: Sequence[_Linear], domains: Groups, places: Ints) -> Floats:
        if domains.size <= 1:
            return blocks_of(self._covariance(parts), places)
        cells = domains.binning(self.sampling.units).cells
        blocks = covariances_within([part.influence for part in parts], cells, self._forms)
        if not self.regressions:
            return blocks
        basis = self._residuals.basis
        coefficients = np.block([part.coefficients for part in parts])[places]
        cross = np.concatenate([part.influence.linear(lambda matrix: self._cross(matrix, basis)) for part in parts])
        correction = (coefficients @ self._basis_covariance / 2 - cross[places]) @ coefficients.mT
        return blocks + correction + correction.mT

    def _sparse_factors(self, parts: Sequence[_Linear]) -> tuple[Any, Any]:
        """Two sparse matrices whose product, mixture @ basis, is the estimates-by-units matrix."""
        from scipy import sparse

        bases, mixtures = [], []
        for influence, _ in parts:
            keys, pooled = influence.cells.keys, influence.pooled
            bases.append(influence.cells.matrix(influence.values))
            mixture = sparse.eye_array(keys)
            if pooled is not None:
                bases.append(pooled.binning.cells.matrix(pooled.values))
                runs = sparse.coo_array((pooled.coefficient, (np.arange(keys), np.arange(keys) // pooled.block)))
                mixture = sparse.hstack([mixture, runs])
            mixtures.append(mixture)
        mixture = sparse.block_diag(mixtures)
        if self.regressions:
            bases.append(self._residuals.basis)
            mixture = sparse.hstack([mixture, sparse.coo_array(-np.block([part.coefficients for part in parts]))])
        return sparse.vstack([sparse.csr_array(basis) for basis in bases], format="csr"), sparse.csr_array(mixture)

    def _skewness(self, part: _Linear) -> Floats:
        influence, form = part.influence, self.sampling.psu_spread
        if influence.pooled is None and not part.coefficients:
            return _skewness(form, influence)
        return _flat([_skewness(form, Influence(Grid(*block.shape), block)) for block in self._blocks(part)])


def _skewness(form: Spread, influence: Influence) -> Floats:
    cells, values = form.merged(influence.cells, influence.values)
    return standardized(form.moment(cells, values, 3), form.moment(cells, values, 2))


def standardized(cubes: Floats, squares: Floats) -> Floats:
    return np.divide(cubes, squares**1.5, out=np.zeros_like(cubes), where=squares > 0)


def _flat(pieces: Sequence[Floats]) -> Floats:
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0), *pieces])

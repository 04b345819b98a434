"""One term of a linearized variance: quadratic forms in the residuals that some weighting steps leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Grid, Nesting, Occupied
from surveyframe.numerics.linalg import cross_product
from surveyframe.variance.forms import Form
from surveyframe.variance.influence import BLOCK_ENTRIES, Influence, expand_square, stacked
from surveyframe.variance.residuals import Residuals
from surveyframe.variance.rows import Groups
from surveyframe.variance.within import blocks_of, covariances_within

_FEW_ENTRIES = BLOCK_ENTRIES // 32


class Linear(NamedTuple):
    """A statistic's influence on a component's units."""

    influence: Influence
    #: Of each of the component's weighting steps.
    coefficients: list[Floats]


@dataclass(frozen=True, eq=False)
class Component:
    """The design's own term, or what a later phase adds to it."""

    forms: Sequence[Form]
    residuals: Residuals
    #: Its factor in the variance.
    factor: float = 1.0

    @property
    def units(self) -> Nesting | None:
        return self.residuals.units

    def variances(self, parts: Sequence[Linear]) -> Floats:
        if self.residuals.steps:
            return flat([self._residual_variance(part) for part in parts])
        return flat([joined.variance(self.forms) for joined in stacked([part.influence for part in parts])])

    def blocks(self, part: Linear) -> Iterator[Floats]:
        """The residuals (estimate, unit), a few estimates at a time."""
        for keys, block in part.influence.blocks():
            yield self.residuals.subtract(block, part.coefficients, keys) if part.coefficients else block

    def _residual_variance(self, part: Linear) -> Floats:
        cells, residuals = part.influence.cells, self.residuals
        direct = cells.keys * cells.units
        cheap = min(max(_FEW_ENTRIES, residuals.width * cells.units // 2), BLOCK_ENTRIES)
        if direct <= max(cheap, 4 * part.influence.values.size, residuals.width**2):
            return flat([Influence(Grid(*block.shape), block).variance(self.forms) for block in self.blocks(part)])
        # Residuals would fill every cell, so the square is expanded instead.
        coefficients = np.concatenate(part.coefficients, axis=1)
        return expand_square(
            part.influence.variance(self.forms),
            -np.einsum("kp,kp->k", self._with_basis(part), coefficients),
            np.einsum("kp,kp->k", coefficients @ self._basis_covariance, coefficients),
        )

    def _with_basis(self, part: Linear) -> Floats:
        return part.influence.linear(self._cross_basis)

    @cached_property
    def _basis_covariance(self) -> Floats:
        return self._cross_basis(self.residuals.basis)

    def _cross_basis(self, matrix: Any) -> Floats:
        if not isinstance(self.residuals.basis, np.ndarray):
            return self._cross(matrix, self.residuals.basis)
        applied = self._applied_basis
        return cross_product(matrix, applied.T) if isinstance(matrix, np.ndarray) else matrix @ applied

    @cached_property
    def _applied_basis(self) -> Floats:
        """The forms times a dense basis, as (unit, column). Every estimate on the design can use it."""
        basis = self.residuals.basis
        applied, cells = np.zeros(basis.shape[::-1]), Grid(1, basis.shape[1])
        for place, column in enumerate(basis):
            values = np.ascontiguousarray(column)[None]
            applied[:, place] = sum(form.apply(cells, values)[0] for form in self.forms)
        return applied

    def _cross(self, left: Any, right: Any) -> Floats:
        return sum((form.cross(left, right) for form in self.forms), np.zeros((left.shape[0], right.shape[0])))

    def covariance(self, parts: Sequence[Linear]) -> Floats:
        estimates = sum(part.influence.cells.keys for part in parts)
        if not estimates:
            return np.zeros((0, 0))
        if len(parts) == 1 and (found := self._covariance_apart(parts[0].influence)) is not None:
            return self._of_residuals(found, parts, slice(None))
        stored = sum(part.influence.values.size for part in parts)
        if estimates * parts[0].influence.cells.units <= max(2 * BLOCK_ENTRIES, 2 * stored):
            matrix = np.concatenate([block for part in parts for block in self.blocks(part)])
            return self._cross(matrix, matrix)
        basis, mixture = self._sparse_factors(parts)
        return mixture @ (mixture @ self._cross(basis, basis)).T

    def _covariance_apart(self, influence: Influence) -> Floats | None:
        """In one pass, for a large sample without clusters, in which each unit has one key. Otherwise None."""
        cells, pooled = influence.cells, influence.pooled
        if not isinstance(cells, Occupied) or not cells.distinct or cells.keys * cells.units <= _FEW_ENTRIES:
            return None
        values = influence.values if pooled is None else pooled.values
        crossed = sum((form.cross_apart(cells, values) for form in self.forms), np.zeros((cells.keys, cells.keys)))
        if pooled is None:
            return crossed
        # A share's influence is a multiple of its own key's weights, plus a multiple of those of its run.
        own = divide_or_zero(cells.dot_by_key(influence.values, values), cells.dot_by_key(values, values))

        def mixed(matrix: Floats) -> Floats:
            runs = matrix.reshape(-1, pooled.block, cells.keys).sum(axis=1).repeat(pooled.block, axis=0)
            return own[:, None] * matrix + pooled.coefficient[:, None] * runs

        return mixed(mixed(crossed).T)

    def within(self, parts: Sequence[Linear], domains: Groups, places: Ints) -> Floats:
        if domains.size <= 1:
            return blocks_of(self.covariance(parts), places)
        cells = domains.binning(self.units).cells
        blocks = covariances_within([part.influence for part in parts], cells, self.forms)
        return self._of_residuals(blocks, parts, places)

    def _of_residuals(self, covariance: Floats, parts: Sequence[Linear], places: Ints | slice) -> Floats:
        """The residuals' covariances among the estimates at `places`, from those of the influence values."""
        if not self.residuals.steps:
            return covariance
        coefficients = np.block([part.coefficients for part in parts])[places]
        cross = np.concatenate([self._with_basis(part) for part in parts])
        correction = (coefficients @ self._basis_covariance / 2 - cross[places]) @ coefficients.mT
        return covariance + correction + correction.mT

    def _sparse_factors(self, parts: Sequence[Linear]) -> tuple[Any, Any]:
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
        if self.residuals.steps:
            bases.append(self.residuals.basis)
            mixture = sparse.hstack([mixture, sparse.coo_array(-np.block([part.coefficients for part in parts]))])
        return sparse.vstack([sparse.csr_array(basis) for basis in bases], format="csr"), sparse.csr_array(mixture)


def flat(pieces: Sequence[Floats]) -> Floats:
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0), *pieces])

"""Weighting, linearized: each step replaces the influence values by residuals (Deville and Särndal 1992)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.cells import Nesting, bin_cells, bin_rows, dense
from surveyframe.variance.influence import linearize
from surveyframe.variance.statistic import Statistic


@dataclass(frozen=True, eq=False)
class Regression:
    """One step's map on weighted values: z - diag(fitted) X inverse X' diag(slope) z.

    X is kept as the distinct rows `patterns`, and each sample row's pattern in `cells`. Rows that the step leaves
    alone have `fitted` and `slope` 0.
    """

    cells: Nesting
    patterns: Any
    fitted: Floats
    slope: Floats
    #: Dense, or sparse where it is diagonal.
    inverse: Any
    #: Where the targets are totals of an earlier phase, that phase's weights: they give the fitted values back.
    restored: Floats | None = None
    #: That phase is the first, and not the one that the step itself ends.
    to_first_phase: bool = False
    #: The cells and patterns of X', where they are not those of X.
    instruments: tuple[Nesting, Any] | None = None
    #: The step's place among all the steps, and that of the step before which the weights were `restored`.
    place: int = 0
    source: int = 0

    def seen_from(self, place: int) -> "Regression":
        """The map as an earlier step or phase sees it. The design itself has the place -1."""
        if self.restored is None or place >= self.source:
            return self
        return replace(self, fitted=self.fitted - self.restored, restored=None)

    def spans(self, taken: Bools) -> bool:
        """Whether it fits the first phase's totals with all these rows, and none has dropped out since."""
        return self.to_first_phase and bool(self.fitted[taken].all())

    def moved(self, sign: int, *, first_phase: bool) -> "Regression":
        """The map that adds `sign` times the fitted values to the residuals, less those of the first phase if asked."""
        assert self.restored is not None
        return replace(self, fitted=self.fitted - sign * (self.fitted - self.restored if first_phase else self.fitted))

    def project(self, statistic: Statistic, totals: Floats) -> Floats:
        """X' diag(slope) z for each estimate."""
        groups, (cells, patterns) = statistic.groups, self.instruments or (self.cells, self.patterns)
        binning, slope = groups.binning(cells), groups.rows.pick(self.slope)
        sums = [binning.sum(slope * statistic.weighted(column)) for column in range(len(statistic.columns))]
        return linearize(statistic, totals, binning.cells, sums).linear(lambda matrix: matrix @ patterns)

    def project_fitted(self, later: "Regression") -> Any:
        """The same for each column of a later step's fitted values."""
        cells, patterns = self.instruments or (self.cells, self.patterns)
        return later.seen_from(self.place).unit_totals(cells, self.slope) @ patterns

    def unit_totals(self, units: Nesting | None, factor: Floats | None = None) -> Any:
        """The totals of diag(fitted) X in each unit, as a matrix of columns by units."""
        cells, fitted = self.cells, self.fitted if factor is None else self.fitted * factor
        if units is None:
            binning = bin_rows(cells.codes, cells.size, None, len(fitted))
        else:
            binning = bin_cells(cells.codes, cells.size, units.codes, units.size)
        return self.patterns.T @ binning.cells.matrix(binning.sum(fitted))


@dataclass(frozen=True, eq=False)
class Chain:
    """The steps of a design, in the order they were taken."""

    steps: Sequence[Regression]

    @cached_property
    def overlaps(self) -> dict[tuple[int, int], Any]:
        """How each later step's fitted values project on each earlier step."""
        return {
            (later, earlier): first.project_fitted(step)
            for later, step in enumerate(self.steps)
            for earlier, first in enumerate(self.steps[:later])
        }

    def coefficients(self, statistic: Statistic, totals: Floats) -> list[Floats]:
        projections = [step.project(statistic, totals) for step in self.steps]
        return undone(projections, self.overlaps, [step.inverse for step in self.steps])


def undone(
    projections: Sequence[Floats], overlaps: Mapping[tuple[int, int], Any], inverses: Sequence[Any]
) -> list[Floats]:
    """Each step's coefficients (estimate, column). By the chain rule, the last step is undone first."""
    found: dict[int, Floats] = {}
    for earlier in reversed(range(len(projections))):
        projection = projections[earlier]
        for later, coefficients in found.items():
            projection = projection - coefficients @ overlaps[later, earlier]
        found[earlier] = projection @ inverses[earlier]
    return [found[index] for index in range(len(projections))]


@dataclass(frozen=True, eq=False)
class Residuals:
    """Takes some steps' fitted values out of unit totals."""

    steps: Sequence[Regression]
    units: Nesting | None

    @cached_property
    def bases(self) -> list[Any]:
        return [step.unit_totals(self.units) for step in self.steps]

    @cached_property
    def width(self) -> int:
        return sum(step.patterns.shape[1] for step in self.steps)

    def subtract(self, block: Floats, coefficients: Sequence[Floats], keys: slice) -> Floats:
        """Residual unit totals. What cancels to rounding error is 0, as for a calibrated total."""
        residuals = block
        for index, (step, coefficient) in enumerate(zip(self.steps, coefficients, strict=True)):
            if self.units is None:  # with a unit for each row, the basis would be as large as the model matrix
                residuals = (
                    residuals - (step.patterns @ coefficient[keys].T).T.take(step.cells.codes, axis=1) * step.fitted
                )
            else:
                residuals = residuals - dense(coefficient[keys] @ self.bases[index])
        residuals[np.einsum("ku,ku->k", residuals, residuals) <= 1e-24 * np.einsum("ku,ku->k", block, block)] = 0
        return residuals

    @cached_property
    def basis(self) -> Any:
        from scipy import sparse

        if all(isinstance(basis, np.ndarray) for basis in self.bases):
            return np.concatenate(self.bases)
        return sparse.vstack([sparse.csr_array(basis) for basis in self.bases], format="csr")

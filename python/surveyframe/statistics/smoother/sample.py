"""The sample and the settings of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import cross, group_starts, sort_codes
from surveyframe.numerics.kernel_sums.kernels import Kernel
from surveyframe.numerics.kernel_sums.points import Points, arrange

Bandwidth: TypeAlias = 'Floats | Literal["cv", "rule"]'


@dataclass(frozen=True)
class Settings:
    """How to smooth. At most one of the two boosters has any steps."""

    kernel: Kernel
    degree: int = 0
    adaboost_steps: int = 0
    l2_steps: int = 0
    trend: bool = True
    #: For each auxiliary that is the log or root of a size, by its position: the way back to that size.
    to_size: Mapping[int, Callable[[Floats], Floats]] = field(default_factory=dict)


@dataclass(frozen=True)
class Folds:
    """The sets of rows that are left out together: each PSU's rows within a cell, numbered cell by cell."""

    codes: Ints
    cell: Ints  # of each fold

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def single_rows(self) -> bool:
        return len(self) == len(self.codes)

    @cached_property
    def order(self) -> Ints:
        return sort_codes(self.codes, len(self))

    @cached_property
    def starts(self) -> Ints:
        return group_starts(self.codes, len(self))

    def sum(self, values: Floats) -> Floats:
        """Totals by fold along the last axis."""
        return np.add.reduceat(values[..., self.order], self.starts[:-1], axis=-1)


@dataclass(frozen=True)
class Sample:
    """The rows to fit, sorted by cell and x. Each cell is fitted alone, and the cells of a domain share a bandwidth."""

    x: Points
    y: Floats
    weights: Floats  # design weights, or ones for a model-based fit
    fit_weights: Floats  # what each row counts for in the line, the smoother and the choice of bandwidth
    certain: Bools  # it would be in every sample
    psu: Ints
    folds: Folds
    domain: Ints  # of each cell
    order: Ints  # the original position of each row

    @classmethod
    def arrange(
        cls,
        x: Floats,
        y: Floats,
        weights: Floats,
        psu: Ints,
        cell: Ints,
        domain: Ints,
        fit_weights: Floats,
        certain: Bools,
    ) -> "Sample":
        """From rows in any order. `x` has a row for each auxiliary, and every cell must occur."""
        points, order = arrange(x, cell, len(domain))
        codes, fold_cell, _ = cross(points.group, points.groups, psu[order], int(psu.max()) + 1)
        return cls(
            points,
            y[order],
            weights[order],
            fit_weights[order],
            certain[order],
            psu[order],
            Folds(codes, fold_cell),
            domain,
            order,
        )

    @property
    def domains(self) -> int:
        return int(self.domain.max()) + 1

    @cached_property
    def origin(self) -> Floats:
        """A central point of each cell, from which distances lose the fewest digits."""
        return self.x.coords[:, self.x.starts[:-1] + self.x.sizes // 2]

    @cached_property
    def lone_cells(self) -> Bools:
        """The cells that lie in one PSU, and so have nothing left when it is left out."""
        return np.bincount(self.folds.cell) == 1

    def standardized(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Rows of values with weighted mean 0 and variance 1 in each cell; and each cell's mean and unit."""
        cells, shares = self.x, self.shares
        first = values[..., cells.starts[:-1]]
        values = values - cells.each(first)  # so that a constant comes out as exactly 0
        mean = cells.sum(values * shares)
        values -= cells.each(mean)
        unit = np.sqrt(cells.sum(values**2 * shares))
        unit[unit == 0] = 1
        return values / cells.each(unit), first + mean, unit

    @cached_property
    def shares(self) -> Floats:
        """Each row's part of its cell's weight in the fit."""
        return self.fit_weights / self.x.each(self.x.sum(self.fit_weights))

    def unsorted(self, values: Floats) -> Floats:
        """Values by row, back in the original order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

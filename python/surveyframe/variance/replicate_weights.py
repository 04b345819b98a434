"""Replicate weights, in whatever form stores them most cheaply, and the totals that they give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Cells, Grid, Nesting, dense
from surveyframe.numerics.linalg import cross_product
from surveyframe.variance import row_totals
from surveyframe.variance.base import Step
from surveyframe.variance.statistic import Statistic

# Up to this many replicate weights, one product with a passing copy beats a call for each replicate.
_COPIED_ENTRIES = 1 << 20


@dataclass(frozen=True, eq=False)
class ReplicateWeights(ABC):
    count: int
    #: The full-sample weights that the replicates perturb.
    weights: Floats

    @abstractmethod
    def column(self, replicate: int) -> Floats:
        """One replicate's weights, for the whole sample."""

    def copies(self, replicate: int) -> Floats:
        """How many times the replicate takes each row."""
        return divide_or_zero(self.column(replicate), self.weights)

    def matrix(self, order: Literal["c", "fortran"]) -> Floats:
        """All the weights (row, replicate), for a sample small enough to copy."""
        return np.array([self.column(replicate) for replicate in range(self.count)]).T

    def totals(self, statistics: Sequence[Statistic]) -> list[Floats]:
        """For each statistic, its totals (column, replicate, group). Those of the weights alone are remembered."""
        columns = {(id(s.groups), id(values)): (s.groups, values) for s in statistics for values in s.columns}
        found = {key: g.memo[self] for key, (g, values) in columns.items() if values is None and self in g.memo}
        wanted = {key: column for key, column in columns.items() if key not in found}
        rows = statistics[0].groups.rows
        if rows.sample_size * self.count <= _COPIED_ENTRIES:
            totals = row_totals.from_matrix(self.matrix, rows, list(wanted.values()))
        else:
            totals = row_totals.from_columns(self.column, self.count, rows, list(wanted.values()))
        for (key, (groups, values)), total in zip(wanted.items(), totals, strict=True):
            found[key] = total
            if values is None:
                groups.memo[self] = total
        return [np.array([found[id(s.groups), id(values)] for values in s.columns]) for s in statistics]


@dataclass(frozen=True, eq=False)
class Columns(ReplicateWeights):
    """Weights that the user supplied, read in place."""

    read: Callable[[int], Floats]
    read_all: Callable[[Literal["c", "fortran"]], Floats]
    combined: bool

    def column(self, replicate: int) -> Floats:
        return self.read(replicate) if self.combined else self.read(replicate) * self.weights

    def matrix(self, order: Literal["c", "fortran"]) -> Floats:
        return self.read_all(order) if self.combined else self.read_all(order) * self.weights[:, None]


@dataclass(frozen=True, eq=False)
class UnitFactors(ReplicateWeights):
    """Factors on the weights, kept by unit and not by row."""

    units: Nesting | None

    @abstractmethod
    def factors(self, replicate: int) -> Floats: ...

    @abstractmethod
    def replicate(self, cells: Cells, totals: Floats) -> Floats:
        """The totals (replicate, key) that follow from those by unit."""

    def copies(self, replicate: int) -> Floats:
        factors = self.factors(replicate)
        return factors if self.units is None else factors.take(self.units.codes)

    def column(self, replicate: int) -> Floats:
        return self.weights * self.copies(replicate)

    def totals(self, statistics: Sequence[Statistic]) -> list[Floats]:
        return [
            np.array([self.replicate(s.groups.binning(self.units).cells, sums) for sums in s.unit_totals(self.units)])
            for s in statistics
        ]


@dataclass(frozen=True, eq=False)
class FactorBlocks(UnitFactors):
    """Factors that come a block of replicates at a time, so that many need not be held at once."""

    #: From a block's number to its factors (replicate, unit).
    block: Callable[[int], Floats]
    block_size: int

    def factors(self, replicate: int) -> Floats:
        return self.block(replicate // self.block_size)[replicate % self.block_size]

    def blocks(self) -> Iterator[Floats]:
        return map(self.block, range(-(-self.count // self.block_size)))

    def replicate(self, cells: Cells, totals: Floats) -> Floats:
        if isinstance(cells, Grid):
            return np.concatenate([cross_product(block, totals) for block in self.blocks()])
        matrix = cells.matrix(totals)
        return np.concatenate([(matrix @ block.T).T for block in self.blocks()])


@dataclass(frozen=True, eq=False)
class Jackknife(UnitFactors):
    """Each replicate drops one unit, and makes up for it in the rest of its stratum."""

    strata: Nesting
    dropped: Ints
    #: By replicate: the unit is alone in its stratum, so the whole sample makes up for it.
    alone: NDArray[np.bool_]

    @cached_property
    def lift(self) -> Floats:
        sizes = np.where(self.alone, len(self.strata.codes), self.strata.counts[self.strata.codes[self.dropped]])
        return sizes / (sizes - 1)

    def factors(self, replicate: int) -> Floats:
        unit, codes = self.dropped[replicate], self.strata.codes
        factors = np.where(self.alone[replicate] | (codes == codes[unit]), self.lift[replicate], 1.0)
        factors[unit] = 0
        return factors

    def replicate(self, cells: Cells, totals: Floats) -> Floats:
        by_unit = dense(cells.matrix(totals))
        by_stratum = Grid(*by_unit.shape).merge_units(self.strata).sum(by_unit)
        whole = by_stratum.sum(axis=1, keepdims=True)
        pool = np.where(self.alone, whole, by_stratum[:, self.strata.codes[self.dropped]])
        return (whole - pool + self.lift * (pool - by_unit[:, self.dropped])).T


@dataclass(frozen=True, eq=False)
class Reweighted(ReplicateWeights):
    """Replicates after a weighting step. Only each one's solution is stored."""

    earlier: ReplicateWeights
    step: Step
    solutions: Sequence[Any]

    def copies(self, replicate: int) -> Floats:
        return self.earlier.copies(replicate)

    def column(self, replicate: int) -> Floats:
        earlier = self.earlier
        return self.step.apply(earlier.column(replicate), lambda: earlier.copies(replicate), self.solutions[replicate])

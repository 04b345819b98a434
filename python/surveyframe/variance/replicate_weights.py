"""Replicate weights, in whatever form stores them most cheaply, and the totals that they give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Cells, Grid, Nesting, dense
from surveyframe.numerics.linalg import cross_product
from surveyframe.variance import row_totals
from surveyframe.variance.row_totals import Column, Order
from surveyframe.variance.rows import Rows
from surveyframe.variance.statistic import Statistic

# Up to this many replicate weights, one product with a copy beats a call for each replicate.
_COPIED_ENTRIES = 1 << 20
# Blocks of rows pay from so many columns on, unless each block's table of totals outweighs it.
_MANY_COLUMNS, _FEW_TOTALS = 4, 10_000
# So many unit totals share one pass over the factors, which may have to be drawn again for each pass.
_TOTALS_A_PASS = 1 << 24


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
        return np.divide(self.column(replicate), self.weights, out=np.ones(len(self.weights)), where=self.weights != 0)

    def first_phase(self, replicate: int | None) -> Floats | None:
        """A replicate's weights (None: the full sample's) before a second phase was drawn, if one was."""
        return None

    def matrix(self, order: Order) -> Floats:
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
            totals = self._totals_of_large(rows, list(wanted.values()))
        for (key, (groups, values)), total in zip(wanted.items(), totals, strict=True):
            found[key] = total
            if values is None:
                groups.memo[self] = total
        return [np.array([found[id(s.groups), id(values)] for values in s.columns]) for s in statistics]

    def _totals_of_large(self, rows: Rows, columns: Sequence[Column]) -> list[Floats]:
        return row_totals.from_columns(self.column, self.count, rows, columns)


@dataclass(frozen=True, eq=False)
class Columns(ReplicateWeights):
    """Weights that the user supplied, read in place."""

    read: Callable[[int], Floats]
    #: Of some rows (None: all).
    read_all: Callable[[Order, Any], Floats]
    combined: bool
    _copies: dict[Order, Floats] = field(default_factory=dict, init=False, repr=False)

    def column(self, replicate: int) -> Floats:
        return self.read(replicate) if self.combined else self.read(replicate) * self.weights

    def matrix(self, order: Order) -> Floats:
        """Kept, since the copy costs more than an estimate from it."""
        if order not in self._copies:
            self._copies[order] = self._some_rows(order, None)
        return self._copies[order]

    def _some_rows(self, order: Order, rows: Any) -> Floats:
        found = self.read_all(order, rows)
        return found if self.combined else found * (self.weights if rows is None else self.weights[rows])[:, None]

    def _totals_of_large(self, rows: Rows, columns: Sequence[Column]) -> list[Floats]:
        valued = [column for column in columns if column[1] is not None]
        size = sum(groups.size for groups, _ in valued)
        if len(valued) < _MANY_COLUMNS or not 0 < size <= min(len(rows), _FEW_TOTALS):
            return super()._totals_of_large(rows, columns)
        own = iter(row_totals.from_blocks(self._some_rows, rows, valued))
        plain = iter(super()._totals_of_large(rows, [column for column in columns if column[1] is None]))
        return [next(plain if values is None else own) for _, values in columns]


@dataclass(frozen=True, eq=False)
class UnitFactors(ReplicateWeights):
    """Factors on the weights, kept by unit and not by row."""

    units: Nesting | None

    @abstractmethod
    def factors(self, replicate: int) -> Floats: ...

    @abstractmethod
    def replicate(self, columns: Sequence[tuple[Cells, Floats]]) -> list[Floats]:
        """For each column, the totals (replicate, key) that follow from those by unit."""

    def copies(self, replicate: int) -> Floats:
        factors = self.factors(replicate)
        return factors if self.units is None else factors.take(self.units.codes)

    def column(self, replicate: int) -> Floats:
        return self.weights * self.copies(replicate)

    def totals(self, statistics: Sequence[Statistic]) -> list[Floats]:
        found: list[Floats] = []
        waiting: list[tuple[Cells, Floats]] = []
        entries = 0
        for statistic in statistics:
            cells = statistic.groups.binning(self.units).cells
            for sums in statistic.unit_totals(self.units):
                waiting.append((cells, sums))
                entries += sums.size
            if entries > _TOTALS_A_PASS or statistic is statistics[-1]:
                found += self.replicate(waiting)
                waiting, entries = [], 0
        columns = iter(found)
        return [np.array([next(columns) for _ in statistic.columns]) for statistic in statistics]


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

    def replicate(self, columns: Sequence[tuple[Cells, Floats]]) -> list[Floats]:
        # The totals of the weights alone are one array, however many means divide by it.
        matrices = {id(totals): cells.matrix(totals) for cells, totals in columns}
        parts: dict[int, list[Floats]] = {key: [] for key in matrices}
        for block in self.blocks():
            for key, matrix in matrices.items():
                is_dense = isinstance(matrix, np.ndarray)
                parts[key].append(cross_product(block, matrix) if is_dense else (matrix @ block.T).T)
        return [np.concatenate(parts[id(totals)]) for _, totals in columns]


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

    def replicate(self, columns: Sequence[tuple[Cells, Floats]]) -> list[Floats]:
        return [self._replicated(*column) for column in columns]

    def _replicated(self, cells: Cells, totals: Floats) -> Floats:
        by_unit = dense(cells.matrix(totals))
        by_stratum = Grid(*by_unit.shape).merge_units(self.strata).sum(by_unit)
        whole = by_stratum.sum(axis=1, keepdims=True)
        pool = np.where(self.alone, whole, by_stratum[:, self.strata.codes[self.dropped]])
        return (whole - pool + self.lift * (pool - by_unit[:, self.dropped])).T

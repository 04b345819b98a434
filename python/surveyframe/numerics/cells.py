"""Tables of totals by (key, unit), stored whole when small and by occupied cell otherwise.

A key is a domain, or a level within one. A unit is a PSU, a stratum or a row. Both layouts have the same methods, so
a formula is written once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import compact, sum_by

#: A table is stored whole if it has at most this many cells a row.
DENSE_CELLS = 2


@dataclass(frozen=True, eq=False)
class Nesting:
    """Which of `size` larger units each smaller one lies in."""

    codes: Ints
    size: int

    @cached_property
    def counts(self) -> Floats:
        return sum_by(self.codes, None, self.size) if self.size != 1 else np.array([float(len(self.codes))])

    @cached_property
    def starts(self) -> Ints | None:
        """Where each larger unit begins, if they lie in order and none is empty."""
        in_order = self.counts.all() and (self.codes[1:] >= self.codes[:-1]).all()
        return (np.cumsum(self.counts) - self.counts).astype(np.intp) if in_order else None

    def sum(self, values: NDArray[Any]) -> Floats:
        return sum_by(self.codes, values, self.size)

    def matrix(self, values: Floats | None = None) -> Any:
        """The sparse matrix, smaller by larger units, with `values` (or 1) where one lies in the other."""
        from scipy.sparse import csr_array

        count = len(self.codes)
        data = np.ones(count) if values is None else values
        return csr_array((data, self.codes, np.arange(count + 1)), shape=(count, self.size))


@dataclass(frozen=True, eq=False)
class CountedNesting(Nesting):
    """A nesting in which each smaller unit stands for several."""

    sizes: Floats

    @cached_property
    def counts(self) -> Floats:
        return self.sizes

    @cached_property
    def starts(self) -> None:
        return None


@dataclass(frozen=True)
class Grid:
    """Values have the shape (keys, units)."""

    keys: int
    units: int

    def at_keys(self, values: Floats) -> Floats:
        return values[:, None]

    def at_units(self, values: Floats) -> Floats:
        return values

    def sum_by_key(self, values: NDArray[Any]) -> Floats:
        return np.add.reduce(values, axis=1, dtype=np.float64)

    def dot_by_key(self, left: Floats, right: Floats) -> Floats:
        return np.einsum("ku,ku->k", left, right)

    def merge_units(self, nesting: Nesting) -> "Binning":
        return _GridBinning(Grid(self.keys, nesting.size), nesting.codes, nesting)

    def matrix(self, values: Floats) -> Any:
        return values

    def filled(self, values: Floats) -> Floats:
        return values

    def read(self, matrix: Any) -> Floats:
        return np.asarray(matrix)


@dataclass(frozen=True, eq=False)
class Occupied:
    """Values are flat, one for each cell that holds a row. `unit=None`: cell i is unit i."""

    keys: int
    units: int
    key: Ints
    unit: Ints | None
    #: No unit is in two cells, as when the units are rows.
    distinct: bool = False

    @property
    def unit_codes(self) -> Ints:
        return np.arange(self.units) if self.unit is None else self.unit

    def at_keys(self, values: Floats) -> Floats:
        return values if self.keys == 1 else values.take(self.key)

    def at_units(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.unit is None else values.take(self.unit)

    def sum_by_key(self, values: NDArray[Any]) -> Floats:
        return sum_by(self.key, values, self.keys)

    def dot_by_key(self, left: Floats, right: Floats) -> Floats:
        return self.sum_by_key(left * right)

    def merge_units(self, nesting: Nesting) -> "Binning":
        return bin_cells(self.key, self.keys, self.at_units(nesting.codes), nesting.size)

    def merge_keys(self, block: int) -> "Binning":
        """Pool each run of `block` keys."""
        key, keys = self.key // block, self.keys // block
        if self.distinct:
            return Binning(Occupied(keys, self.units, key, self.unit, distinct=True), None)
        return bin_cells(key, keys, self.unit_codes, self.units)

    def matrix(self, values: Floats) -> Any:
        from scipy.sparse import csr_array

        return csr_array((values, (self.key, self.unit_codes)), shape=(self.keys, self.units))

    def filled(self, values: Floats) -> Floats:
        """`matrix`, dense."""
        whole = np.zeros((self.keys, self.units))
        whole[self.key, self.unit_codes] = values
        return whole

    def read(self, matrix: Any) -> Floats:
        return np.asarray(matrix[self.key, self.unit_codes]).ravel()


Cells: TypeAlias = Grid | Occupied


@dataclass(frozen=True, eq=False)
class Binning:
    """The way from rows, or finer cells, to `cells`. `codes=None`: each is a cell already."""

    cells: Cells
    codes: Ints | None

    def sum(self, values: NDArray[Any] | None) -> Floats:
        """Totals by cell; without values, counts."""
        cells = self.cells
        shape = (cells.keys, cells.units) if isinstance(cells, Grid) else cells.key.shape
        if self.codes is None:
            return np.ones(shape) if values is None else values.reshape(shape)
        return sum_by(self.codes, values, shape[0] * shape[1] if len(shape) == 2 else shape[0]).reshape(shape)

    def spread(self, values: Floats) -> Floats:
        """Each cell's value, handed back to what was summed into it."""
        flat = values.ravel()
        return flat if self.codes is None or len(flat) == 1 else flat.take(self.codes)


@dataclass(frozen=True, eq=False)
class _GridBinning(Binning):
    nesting: Nesting

    def sum(self, values: NDArray[Any] | None) -> Floats:
        assert values is not None
        nesting = self.nesting
        if len(values) == 1:
            return nesting.sum(values[0])[None]
        if nesting.starts is not None:
            return np.add.reduceat(values, nesting.starts, axis=1, dtype=np.float64)
        codes = np.arange(len(values))[:, None] * nesting.size + nesting.codes
        return sum_by(codes.ravel(), values.ravel(), len(values) * nesting.size).reshape(-1, nesting.size)

    def spread(self, values: Floats) -> Floats:
        return values if self.nesting.size == 1 else values.take(self.nesting.codes, axis=1)


def bin_cells(key: Ints | None, keys: int, unit: Ints, units: int) -> Binning:
    """Bin rows by key (None if there is only one) and unit."""
    if key is None or keys == 1:
        codes = unit
    elif units == 1:
        codes = key
    else:
        codes = key * units
        codes += unit
    if keys * units <= DENSE_CELLS * (len(unit) + 2048):
        return Binning(Grid(keys, units), codes)
    codes, used = compact(codes, keys * units)
    return Binning(Occupied(keys, units, *np.divmod(used, units)), codes)


def bin_rows(key: Ints | None, keys: int, rows: Ints | None, units: int) -> Binning:
    """The same where each row is a unit. `rows` are their numbers, if some are left out."""
    if key is None:
        if rows is None:
            return Binning(Grid(1, units), None)
        key = np.zeros(len(rows), dtype=np.intp)
    return Binning(Occupied(keys, units, key, rows, distinct=True), None)


def dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()

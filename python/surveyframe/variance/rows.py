"""The rows that count, and their groups."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Binning, Nesting, bin_cells, bin_rows
from surveyframe.numerics.groups import sum_by

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Memo:
    """Keeps what depends only on the design, so that a second estimate does not compute it again.

    Nothing kept may refer back to its owner: large arrays in a cycle would wait for the garbage collector.
    """

    memo: dict[Hashable, Any] = field(default_factory=dict, kw_only=True, repr=False)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        memo = self.memo
        if key not in memo:
            memo[key] = compute()
        return memo[key]


@dataclass(frozen=True, eq=False)
class Rows(_Memo):
    """The rows that count: those in the domain with a weight other than zero, in the full sample or a replicate."""

    #: Their positions in the whole sample; None if they are all of it.
    index: Ints | None
    weights: Floats
    sample_size: int
    #: Those that have a weight only in replicates, and so are not in `n`; None if there are none.
    reserve: Bools | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def in_full_sample(self, marked: Bools | None) -> Bools | None:
        """Those of the marked rows (None: all) that have a weight in the full sample."""
        if self.reserve is None:
            return marked
        return ~self.reserve if marked is None else marked & ~self.reserve

    def count(self, marked: Bools | None = None) -> int:
        """How many such rows there are."""
        marked = self.in_full_sample(marked)
        return len(self) if marked is None else int(np.count_nonzero(marked))

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        """From an array over the whole sample."""
        return values if self.index is None else values.take(self.index)

    def padded(self, values: NDArray[Any], outside: Any) -> NDArray[Any]:
        """The reverse: an array over the whole sample, with `outside` for the other rows."""
        if self.index is None:
            return values
        whole = np.full(self.sample_size, outside, dtype=values.dtype)
        whole[self.index] = values
        return whole

    def units(self, nesting: Nesting) -> Ints:
        return self.remember(nesting, lambda: self.pick(nesting.codes))

    def subset(self, positions: Ints) -> "Rows":
        index = positions if self.index is None else self.index[positions]
        reserve = None if self.reserve is None else self.reserve[positions]
        return Rows(index, self.weights[positions], self.sample_size, reserve)

    @property
    def together(self) -> "Groups":
        return Groups(self, None, 1, memo=self.remember("together", dict))


@dataclass(frozen=True, eq=False)
class Groups(_Memo):
    """Rows coded by domain, or by domain and level. `codes=None`: one group."""

    rows: Rows
    codes: Ints | None
    size: int

    def binning(self, units: Nesting | None) -> Binning:
        """By group and unit. `units=None`: each row is a unit."""
        rows = self.rows
        if units is None:
            return self.remember(None, lambda: bin_rows(self.codes, self.size, rows.index, rows.sample_size))
        return self.remember(units, lambda: bin_cells(self.codes, self.size, rows.units(units), units.size))

    def total(self, values: NDArray[Any] | None) -> Floats:
        """The plain sum of `values` in each group; without values, the count."""
        if self.codes is not None:
            return sum_by(self.codes, values, self.size)
        return np.array([len(self.rows) if values is None else values.sum()], dtype=np.float64)

    def weighted_total(self, values: NDArray[Any] | None) -> Floats:
        """The weighted sum of `values` in each group; without values, that of the weights."""
        weights = self.rows.weights
        if values is None:
            return self.remember("weights", lambda: self.total(weights))
        return np.einsum("i,i->", weights, values)[None] if self.codes is None else self.total(weights * values)

    def at_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each row's entry of an array over the groups, ready to broadcast."""
        return values if self.codes is None else values.take(self.codes)

    def subset(self, positions: Ints | None) -> "Groups":
        """The same groups, with only these rows (None: all)."""
        if positions is None:
            return self
        return Groups(self.rows.subset(positions), None if self.codes is None else self.codes[positions], self.size)

    def within(self, codes: Ints, size: int) -> "Groups":
        """Each group split into `size` levels."""
        if self.codes is not None:
            split = self.codes * size
            split += codes
            codes = split
        return Groups(self.rows, codes, self.size * size)

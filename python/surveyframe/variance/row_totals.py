"""Totals (replicate, group) of columns, under replicate weights that are held by row.

The totals of the weights alone are remembered, so they must not depend, even in their last bit, on what else is
computed with them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.linalg import cross_product
from surveyframe.numerics.threads import in_threads
from surveyframe.variance.rows import Groups, Rows

#: Values by row; None for ones.
Column: TypeAlias = tuple[Groups, NDArray[Any] | None]
Order: TypeAlias = Literal["c", "fortran"]

_FEW_GROUPS = 16
_COPIED_ROWS = 1 << 13
_BLOCK_ROWS = 1024
_COLUMNS_A_PASS = 16
_THREADED_ROWS = 50_000


def from_matrix(read: Callable[[Order], Floats], rows: Rows, columns: Sequence[Column]) -> list[Floats]:
    """From a copy (row, replicate) of all the weights, in the order that suits each product."""
    matrix = cache(lambda order: read(order) if rows.index is None else read(order)[rows.index])
    return [_product(matrix, [column])[0] for column in columns]


def from_blocks(read: Callable[[Order, Any], Floats], rows: Rows, columns: Sequence[Column]) -> list[Floats]:
    """From copies of some rows at a time. For many columns, whose arithmetic costs more than the copying."""

    def one(start: int) -> list[Floats]:
        block = slice(start, start + _COPIED_ROWS)
        counted, taken = Rows(None, rows.weights[block], 0), block if rows.index is None else rows.index[block]
        own = [
            (Groups(counted, _part(groups.codes, block), groups.size), _part(values, block))
            for groups, values in columns
        ]
        return _product(lambda order: read(order, taken), own)

    def run(starts: Sequence[int]) -> list[Floats]:
        return reduce(_added, map(one, starts))

    return reduce(_added, in_threads(run, range(0, len(rows), _COPIED_ROWS)))


def _part(values: NDArray[Any] | None, block: slice) -> NDArray[Any] | None:
    return None if values is None else values[block]


def _added(first: Sequence[Floats], second: Sequence[Floats]) -> list[Floats]:
    return list(map(np.add, first, second))


def _product(matrix: Callable[[Order], Floats], columns: Sequence[Column]) -> list[Floats]:
    sizes = [groups.size for groups, _ in columns]
    if max(sizes) > _FEW_GROUPS or (len(columns) > 1 and max(sizes) > 1):
        totals = (_sparse(columns) @ matrix("c")).T
    else:
        with np.errstate(invalid="ignore"):
            totals = cross_product(matrix("fortran").T, np.concatenate([_dense(*column) for column in columns]))
    return [totals] if len(columns) == 1 else np.split(totals, np.cumsum(sizes)[:-1], axis=1)


def _dense(groups: Groups, values: NDArray[Any] | None) -> Floats:
    inside = np.ones((1, len(groups.rows))) if groups.codes is None else groups.codes == np.arange(groups.size)[:, None]
    return np.multiply(inside, 1 if values is None else values, dtype=np.float64)


def from_columns(read: Callable[[int], Floats], count: int, rows: Rows, columns: Sequence[Column]) -> list[Floats]:
    """From one replicate's weights at a time, on several threads."""
    totals: list[Floats] = []
    for start in range(0, len(columns), _COLUMNS_A_PASS):
        totals += _one_pass(read, count, rows, columns[start : start + _COLUMNS_A_PASS])
    return totals


def _one_pass(read: Callable[[int], Floats], count: int, rows: Rows, columns: Sequence[Column]) -> list[Floats]:
    grouped = [column for column in columns if column[0].codes is not None]
    plain = [values for groups, values in columns if groups.codes is None]
    summing = _sparse(grouped) if grouped else None
    products = _dot_products([values for values in plain if values is not None])

    def one(replicate: int) -> tuple[Floats, list[float]]:
        weights = rows.pick(read(replicate))
        found = iter(products(weights))
        sums = [np.einsum("i->", weights) if values is None else next(found) for values in plain]
        return np.zeros(0) if summing is None else np.ravel(summing @ weights), sums

    if rows.sample_size < _THREADED_ROWS:
        results = list(map(one, range(count)))
    else:
        results = [found for run in in_threads(lambda run: list(map(one, run)), range(count)) for found in run]
    by_group, overall = (np.array(part) for part in zip(*results, strict=True))
    split = iter(np.split(by_group, np.cumsum([groups.size for groups, _ in grouped], dtype=np.intp), axis=1))
    single = iter(overall.T[..., None])
    return [next(single if groups.codes is None else split) for groups, _ in columns]


def _dot_products(columns: Sequence[NDArray[Any]]) -> Callable[[Floats], Iterable[float]]:
    """A function from weights to their product with each column. BLAS gets no task that would wake its threads."""
    if len(columns) < 2:
        floats = [values.astype(np.float64, copy=False) for values in columns]
        return lambda weights: [np.einsum("i,i->", weights, values) for values in floats]
    # Interleaved by block, so that the weights are fetched from memory once for all the columns.
    whole = len(columns[0]) // _BLOCK_ROWS * _BLOCK_ROWS
    blocks = np.stack([values[:whole].reshape(-1, _BLOCK_ROWS) for values in columns], axis=1, dtype=np.float64)
    rest = np.array([values[whole:] for values in columns], dtype=np.float64)

    def products(weights: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            by_block = np.vecdot(weights[:whole].reshape(-1, 1, _BLOCK_ROWS), blocks)
            return by_block.sum(axis=0) + np.vecdot(weights[whole:], rest)

    return products


def _sparse(columns: Sequence[Column]) -> Any:
    """The matrix that turns weights into each column's totals by group."""
    from scipy.sparse import coo_array, csc_array

    height, width = len(columns[0][0].rows), len(columns)
    kind, offset = np.int32 if height * width < 2**31 else np.int64, 0
    if width == 1 and height >= _THREADED_ROWS:  # the quickest product, and it needs no copy of the values
        ((groups, values),) = columns
        where = groups.remember(
            "entries", lambda: (np.asarray(groups.codes, dtype=kind), np.arange(height, dtype=kind))
        )
        return coo_array((np.ones(height) if values is None else values, where), (groups.size, height), np.float64)
    data, places = np.empty((height, width)), np.empty((height, width), dtype=kind)
    for position, (groups, values) in enumerate(columns):
        data[:, position] = 1 if values is None else values
        np.add(0 if groups.codes is None else groups.codes, offset, out=places[:, position], casting="unsafe")
        offset += groups.size
    starts = np.arange(0, (height + 1) * width, width, dtype=kind)
    return csc_array((data.ravel(), places.ravel(), starts), shape=(offset, height))

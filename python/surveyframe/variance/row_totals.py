"""Totals (replicate, group) of columns, under replicate weights that are held by row.

The totals of the weights alone are remembered, so they must not depend, even in their last bit, on what else is
computed with them.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.linalg import cross_product
from surveyframe.variance.rows import Groups, Rows

#: Values by row; None for ones.
Column: TypeAlias = tuple[Groups, NDArray[Any] | None]

_FEW_GROUPS = 16
_BLOCK_ROWS = 1024
_COLUMNS_A_PASS = 16
_THREADED_ROWS = 50_000


def from_matrix(
    read: Callable[[Literal["c", "fortran"]], Floats], rows: Rows, columns: Sequence[Column]
) -> list[Floats]:
    """From a copy (row, replicate) of all the weights, in the order that suits each product."""
    matrix = cache(lambda order: read(order) if rows.index is None else read(order)[rows.index])
    totals = []
    for groups, values in columns:
        if groups.size > _FEW_GROUPS:
            totals.append((_sparse([(groups, values)]) @ matrix("c")).T)
            continue
        inside = np.ones((1, len(rows))) if groups.codes is None else groups.codes == np.arange(groups.size)[:, None]
        table = np.multiply(inside, 1 if values is None else values, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            totals.append(cross_product(matrix("fortran").T, table))
    return totals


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
        threads = min(os.cpu_count() or 1, 4)
        runs = np.array_split(np.arange(count), threads)
        with ThreadPoolExecutor(threads) as pool:
            results = [found for run in pool.map(lambda run: list(map(one, run.tolist())), runs) for found in run]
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
        np.add(np.asarray(groups.codes), offset, out=places[:, position], casting="unsafe")
        offset += groups.size
    starts = np.arange(0, (height + 1) * width, width, dtype=kind)
    return csc_array((data.ravel(), places.ravel(), starts), shape=(offset, height))

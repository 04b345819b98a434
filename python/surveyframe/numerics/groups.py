"""Sums and other reductions by integer code. They give the same bits on every run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats, Ints


def sum_by(codes: Ints, values: NDArray[Any] | None, size: int) -> Floats:
    """The total of `values` for each code below `size`; without values, the count."""
    if values is None:
        return np.bincount(codes, minlength=size).astype(np.float64)
    if size == 1:
        return values.sum(keepdims=True, dtype=np.float64)
    totals = np.zeros(size)
    np.add.at(totals, codes, values.astype(np.float64, copy=False))  # twice as fast as a weighted bincount
    return totals


def any_by(codes: Ints, values: NDArray[Any], size: int) -> NDArray[Any]:
    """One of the values that each code has; 0 for a code that never occurs."""
    picked = np.zeros(size, dtype=values.dtype)
    picked[codes] = values
    return picked


def fits_table(size: int, rows: int) -> bool:
    """Whether a table with a slot for every possible code costs no more than sorting the rows would."""
    return size <= 8 * rows + 4096


def compact(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Codes renumbered in order without gaps, and the old code of each new one."""
    if not fits_table(size, len(codes)):
        used, renumbered = np.unique(codes, return_inverse=True)
        return renumbered, used
    seen = np.zeros(size, dtype=np.bool_)
    seen[codes] = True
    used = np.flatnonzero(seen)
    if len(used) == size:
        return codes, used
    position = np.empty(size, dtype=np.intp)
    position[used] = np.arange(len(used))
    return position.take(codes), used


def cross(outer: Ints, outer_size: int, inner: Ints, inner_size: int) -> tuple[Ints, Ints, Ints]:
    """Codes for the pairs that occur, in order, and the outer and inner code of each pair."""
    if fits_table(inner_size, len(inner) // 32) and not fits_table(outer_size * inner_size, len(inner)):
        owner = any_by(inner, outer, inner_size)
        if np.array_equal(owner.take(inner), outer):  # as for PSUs numbered across strata: no need to sort the rows
            codes, used = compact(inner, inner_size)
            order = np.argsort(owner[used], kind="stable")
            return np.argsort(order).take(codes), owner[used[order]], used[order]
    pairs = outer * inner_size
    pairs += inner
    codes, used = compact(pairs, outer_size * inner_size)
    return codes, *np.divmod(used, max(inner_size, 1))


def members(codes: Ints, size: int) -> list[Ints]:
    """The positions that hold each code, in their original order."""
    order = sort_codes(codes, size)
    return np.split(order, group_starts(codes, size)[1:-1]) if size else []


def sort_codes(codes: Ints, size: int) -> Ints:
    """A stable argsort. Narrowing the codes lets numpy use a radix sort."""
    return np.argsort(codes.astype(np.min_scalar_type(size)), kind="stable")


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """The positions in several ranges, one range after another."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def run_starts(codes: NDArray[Any]) -> Ints:
    """Where each run of equal codes starts, and the number of codes last."""
    return np.concatenate([[0], np.flatnonzero(codes[1:] != codes[:-1]) + 1, [len(codes)]])


def group_starts(group: Ints, groups: int) -> Ints:
    """Where each group would start, were the codes sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(group, minlength=groups))])

"""Kernel values pair by pair, in blocks that fit the cache."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surveyframe.errors import LimitError
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import members, run_starts
from surveyframe.numerics.kernel_sums.kernels import TIE, Kernel
from surveyframe.numerics.kernel_sums.points import Points

BLOCK_PAIRS = 2**15
MOST_PAIRS = 2 * 10**10
_NEGLIGIBLE = 46.0  # exp(-46) is 1e-20; a local slope feels the square root of a weight
_BARRED = 1e300
_LEAST_EXPONENT = -200.0  # keeps clear of subnormal numbers, whose arithmetic is very slow


@dataclass(frozen=True)
class Block:
    """Some targets, and a matrix with a row for each that weights its sources."""

    rows: Ints
    columns: Ints  # the sources: one row of them if the targets share them
    weights: Floats

    def apply(self, values: Floats) -> Floats:
        """Each target's weighted sum, for each row of `values`."""
        if len(self.columns) == 1:
            return values[:, self.columns[0]] @ self.weights.T
        return np.einsum("kts,ts->kt", values.take(self.columns, axis=1), self.weights)

    def add_transposed(self, values: Floats, totals: Floats) -> None:
        """Add to each source's total its weighted sum of the targets' values."""
        if len(self.columns) == 1:
            first = self.columns[0, 0]
            totals[:, first : first + self.columns.size] += values @ self.weights
            return
        for row, total in zip(values, totals, strict=True):
            np.add.at(total, self.columns.ravel(), (self.weights * row[:, None]).ravel())


def check_pairs(pairs: float) -> None:
    if pairs > MOST_PAIRS:
        raise LimitError(
            f"This fit needs {pairs:.1e} kernel evaluations, past the limit of {MOST_PAIRS:.0e}. Use one numeric "
            "auxiliary with degree=0, give the bandwidth as a number, split the fit into cells with a categorical "
            "auxiliary, or round the auxiliaries so that population units tie."
        )


def few_pairs(sources: Points, targets: Points) -> bool:
    """Whether visiting every pair is quicker than avoiding it."""
    return len(targets) * int(sources.sizes.max()) <= BLOCK_PAIRS


def blocks(
    sources: Points, weights: Floats, targets: Points, rows: Ints, kernel: Kernel, folds: Ints | None = None
) -> Iterator[Block]:
    """The sources' weights times the kernel, for the targets in `rows`.

    A target's kernel values are relative to that of its nearest source, for the Gaussian; where a compact kernel's
    are all 0, its nearest sources get 1. With `folds` the targets are the sources, and each skips its own fold.
    """
    if not len(rows):
        return
    group, coords = targets.group[rows], targets.coords[:, rows]
    if sources.dimensions > 1 or few_pairs(sources, targets):
        low, high = sources.starts[group], sources.starts[group + 1]
    else:
        low, high = _windows(sources, weights, group, coords[0], kernel, _other_folds(folds, rows))
    check_pairs((high - low).sum())
    for part in _parts(high - low):
        columns, barred = _columns(low[part], high[part], group[part])
        if folds is not None:
            own = folds[columns] == folds[rows[part], None]
            barred = own if barred is None else barred | own
        offsets = sources.coords.take(columns, axis=1) - coords[:, part, None]
        values = _compact(offsets, barred, kernel) if kernel.compact else _gaussian(offsets, barred)
        values *= weights[columns]
        yield Block(rows[part], columns, values)


def _other_folds(folds: Ints | None, rows: Ints) -> tuple[Ints, Ints] | None:
    """For each row, the last point before it and the first after it that belong to another fold."""
    if folds is None:
        return None
    starts = run_starts(folds)
    run = np.searchsorted(starts, rows, "right")
    return starts[run - 1] - 1, starts[run]


def _windows(
    sources: Points, weights: Floats, group: Ints, line: Floats, kernel: Kernel, candidates: tuple[Ints, Ints] | None
) -> tuple[Ints, Ints]:
    """The range of sources on a line that can matter to each target."""
    _, nearest = sources.nearer(group, line, *candidates) if candidates else sources.nearest(group, line)
    alone = np.isinf(nearest)
    nearest[alone] = 0
    if kernel.compact:
        radius = np.maximum(nearest, 1)
    else:
        radius = np.sqrt(nearest**2 + 2 * (_NEGLIGIBLE + np.log(weights.max()) - np.log(weights.min())))
    radius += 2 * TIE * radius
    low = sources.locate(group, line - radius)
    return low, np.where(alone, low + 1, sources.locate(group, line + radius, "right"))


def _parts(widths: Ints) -> Iterator[Ints]:
    """The targets in blocks whose windows are about equally wide, so that little of a block is padding."""
    if len(widths) * widths.max() <= BLOCK_PAIRS // 2:
        yield np.arange(len(widths))
        return
    classes = np.log2(widths).astype(np.intp)
    for alike in members(classes, classes.max() + 1):
        step = max(BLOCK_PAIRS // widths[alike].max(initial=1), 1)
        yield from (alike[start : start + step] for start in range(0, len(alike), step))


def _columns(low: Ints, high: Ints, group: Ints) -> tuple[Ints, Bools | None]:
    """A block's sources, and which of them are only padding."""
    width, first, last = (high - low).max(), low.min(), high.max()
    if group[0] == group[-1] and last - first <= 2 * width:
        return np.arange(first, last)[None], None
    columns = low[:, None] + np.arange(width)
    return np.minimum(columns, high[:, None] - 1), columns >= high[:, None]


def _squared_distances(offsets: Floats, barred: Bools | None) -> Floats:
    """Overwrites the offsets."""
    squares, *others = np.square(offsets, out=offsets)
    for other in others:
        squares += other
    if barred is not None:
        np.copyto(squares, _BARRED, where=barred)
    return squares


def _gaussian(offsets: Floats, barred: Bools | None) -> Floats:
    exponents = _squared_distances(offsets, barred)
    exponents -= exponents.min(axis=1, keepdims=True)
    exponents *= -0.5
    np.maximum(exponents, _LEAST_EXPONENT, out=exponents)
    return np.exp(exponents, out=exponents)


def _compact(offsets: Floats, barred: Bools | None, kernel: Kernel) -> Floats:
    values = kernel.window(offsets[0])
    for other in offsets[1:]:
        values *= kernel.window(other)
    if barred is not None:
        values *= ~barred
    if len(empty := np.flatnonzero(values.max(axis=1) == 0)):
        squares = _squared_distances(offsets[:, empty], None if barred is None else barred[empty])
        distances = np.sqrt(squares)
        values[empty] = distances <= distances.min(axis=1, keepdims=True) * (1 + 1e-14) + TIE
    return values

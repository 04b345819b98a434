"""Unit totals of a statistic's influence values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Binning, Cells, Grid, dense
from surveyframe.variance.forms import Form
from surveyframe.variance.statistic import Statistic

BLOCK_ENTRIES = 1 << 21


@dataclass(frozen=True)
class Pooled:
    """The denominators of shares. Folding them in would fill every level's cells, so they are kept apart."""

    binning: Binning
    values: Floats
    #: By key: how much of its run's pooled values to add.
    coefficient: Floats
    block: int
    #: By key. What is added is also minus this times the sum of its run's own values.
    shares: Floats


@dataclass(frozen=True)
class Influence:
    cells: Cells
    values: Floats
    pooled: Pooled | None = None

    def variance(self, forms: Sequence[Form]) -> Floats:
        cells, pooled = self.cells, self.pooled
        own = cancelled([form.variance(cells, self.values) for form in forms]) if forms else np.zeros(cells.keys)
        if pooled is None:
            return own
        pooled_cells = pooled.binning.cells
        applied = sum((form.apply(pooled_cells, pooled.values) for form in forms), np.zeros_like(pooled.values))
        cross = cells.dot_by_key(self.values, pooled.binning.spread(applied))
        square = np.repeat(pooled_cells.dot_by_key(pooled.values, applied), pooled.block)
        return expand_square(own, pooled.coefficient * cross, pooled.coefficient**2 * square)

    def linear(self, function: Any) -> Floats:
        """A linear function of the keys-by-units matrix, which is handed over dense or sparse."""
        own, pooled = dense(function(self.cells.matrix(self.values))), self.pooled
        if pooled is None:
            return own
        shared = dense(function(pooled.binning.cells.matrix(pooled.values)))
        return own + pooled.coefficient[:, None] * np.repeat(shared, pooled.block, axis=0)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The dense keys-by-units matrix, a few keys at a time."""
        step, pooled = max(BLOCK_ENTRIES // max(self.cells.units, 1), 1), self.pooled

        def table(cells: Cells, values: Floats) -> Any:
            return cells.filled(values) if self.cells.keys <= step else cells.matrix(values)

        own = table(self.cells, self.values)
        shared: Any = None if pooled is None else table(pooled.binning.cells, pooled.values)
        for start in range(0, self.cells.keys, step):
            keys = slice(start, min(start + step, self.cells.keys))
            block = dense(own[keys])
            if pooled is not None:
                runs = np.arange(keys.start, keys.stop) // pooled.block
                block = block + pooled.coefficient[keys, None] * dense(shared[runs])
            yield keys, block


def cancelled(terms: Sequence[Floats]) -> Floats:
    """Their sum. What is left when they cancel to rounding error is 0."""
    if len(terms) == 1:
        return terms[0]
    total: Floats = np.sum(terms, axis=0)
    total[np.abs(total) <= 1e-12 * np.abs(terms).max(axis=0)] = 0
    return total


def expand_square(own: Floats, cross: Floats, other: Floats) -> Floats:
    """The variance of a sum."""
    return cancelled([own, 2 * cross, other])


def linearize(statistic: Statistic, totals: Floats, cells: Cells, sums: Sequence[Floats]) -> Influence:
    """Combine the unit totals `sums` of the statistic's columns by its gradient at `totals`."""
    gradient = statistic.gradient(totals)
    gradient[~np.isfinite(gradient)] = 0  # a group without an estimate must not spoil the others' covariances
    block = statistic.block
    if block:
        shares = zero_for_nan(statistic.finish(totals))
        gradient[0, shares == 1] = 0  # its two parts would cancel only to rounding error
    values = sums[0] * cells.at_keys(gradient[0])
    for column in range(1, len(sums) - statistic.carried):
        values += sums[column] * cells.at_keys(gradient[column])
    if not block:
        return Influence(cells, values)
    coefficient = -shares * gradient[0]
    if isinstance(cells, Grid):
        pooled = sums[0].reshape(-1, block, cells.units).sum(axis=1, keepdims=True)
        values += (coefficient.reshape(-1, block, 1) * pooled).reshape(values.shape)
        return Influence(cells, values)
    binning = cells.merge_keys(block)
    return Influence(cells, values, Pooled(binning, binning.sum(sums[0]), coefficient, block, shares))


def stacked(influences: Sequence[Influence]) -> Iterator[Influence]:
    """The same influences, with small dense neighbours joined so that they share one variance step."""
    run: list[Floats] = []
    entries = 0
    for influence in influences:
        small = isinstance(influence.cells, Grid) and influence.values.size <= 1 << 14
        if run and (not small or entries > 1 << 16):
            yield _joined(run)
            run, entries = [], 0
        if small and len(influences) > 1:
            run.append(influence.values)
            entries += influence.values.size
        else:
            yield influence
    if run:
        yield _joined(run)


def _joined(run: Sequence[Floats]) -> Influence:
    values = np.concatenate(run)
    return Influence(Grid(*values.shape), values)

"""The two boosters: AdaBoost changes the sources' weights, and L2 boosting smooths the residuals again."""

from dataclasses import replace

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import group_starts
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.local import LocalFit
from surveyframe.statistics.smoother.sample import Sample


def adaboost(local: LocalFit, steps: int) -> LocalFit:
    """Adhiambo et al., equation 11, normalised. The cap of log n keeps an isolated unit's weight finite."""
    cells = local.sources
    for _ in range(steps):
        density = local.density()
        others = np.maximum(density - local.weights, density / cells.each(cells.sizes))
        weights = local.weights + np.log(density / others)
        local = replace(local, weights=weights / cells.each(cells.sum(weights)))
    return local


def l2_values(local: LocalFit, values: Floats, steps: int) -> Floats:
    """The values plus each step's residuals: smoothing them once is the boosted fit (Di Marzio and Taylor 2008)."""
    residuals = values
    for _ in range(steps):
        residuals = residuals - local.fit(residuals, local.sources)
        values = values + residuals
    return values


def l2_weights(local: LocalFit, weights: Floats, steps: int) -> Floats:
    """The transpose of `l2_values`: from the sources' weights in a plain fit to those in the boosted one."""
    term = weights
    for _ in range(steps):
        term = term - local.spread(term, local.sources)
        weights = weights + term
    return weights


def l2_left_out(local: LocalFit, values: Floats, steps: int, sample: Sample, refits: int) -> Floats:
    """The boosted fit at each source without its fold.

    Every step spreads a fold's values to its neighbours, so the whole fit must be redone. The folds are dealt into
    `refits` hands, and each hand is left out of one copy of its cell. With no more folds than that, this is exact.
    """
    sources = local.sources
    hand = _deal(sample, refits)
    hands = int(hand.max()) + 1
    held = hand == np.arange(hands)[:, None]

    def copies(chosen: np.ndarray) -> tuple[Points, Ints]:
        copy, rows = np.nonzero(chosen)
        starts = group_starts(copy * sources.groups + sources.group[rows], hands * sources.groups)
        return Points(sources.coords[:, rows], starts), rows

    kept_points, kept = copies(~held | sources.each(sample.lone_cells))
    held_points, held_rows = copies(held)
    refit = LocalFit(kept_points, local.weights[kept], local.kernel, local.degree)
    fitted = np.empty_like(values)
    fitted[:, held_rows] = refit.fit(l2_values(refit, values[:, kept], steps), held_points)
    return fitted


def _deal(sample: Sample, hands: int) -> Ints:
    """Each row's hand. Folds are dealt in order of x, so that a fold keeps its neighbours and labels do not matter."""
    folds = sample.folds
    means = folds.sum(np.vstack([sample.weights, sample.y, *sample.x.coords[::-1]])) / np.diff(folds.starts)
    rank = np.empty(len(folds), dtype=np.intp)
    rank[np.lexsort([*means, folds.cell])] = np.arange(len(folds))
    rank -= group_starts(folds.cell, sample.x.groups)[folds.cell]
    return (rank % hands)[folds.codes]

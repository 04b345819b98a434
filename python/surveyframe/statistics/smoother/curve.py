"""The fitted curve at chosen points, with what its intervals need."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import group_starts
from surveyframe.numerics.kernel_sums.pairs import check_pairs
from surveyframe.numerics.kernel_sums.points import Points, arrange
from surveyframe.numerics.progress import progress
from surveyframe.statistics.smoother.bandwidth import choose_bandwidth, robust_rule
from surveyframe.statistics.smoother.sample import Bandwidth, Sample, Settings
from surveyframe.statistics.smoother.smoother import Smoother
from surveyframe.statistics.smoother.trend import Trend

_WEIGHTS_AT_ONCE = 2**18
# The work of one row's weight at one point, in kernel evaluations.
_WEIGHT_COST = 30
# The undersmoothed fit has this part of the bandwidth, and so a quarter of the bias.
_NARROWER = 0.5


class Fitted(NamedTuple):
    estimate: Floats
    variance: Floats
    df: Floats  # Satterthwaite's, from how evenly the PSUs share the point's weight


@dataclass(frozen=True)
class KernelCurve:
    """The curve as asked for, and a local-linear one at a narrower bandwidth, whose bias is small beside its error."""

    curve: Fitted
    undersmoothed: Fitted
    bandwidth: Floats


def kernel_curve(
    sample: Sample, at: Floats, cell: Ints, population: Points | None, settings: Settings, asked: Bandwidth
) -> KernelCurve:
    """`at` has a row for each auxiliary and a column for each point, and `cell` says whose curve each is on."""
    points, order = arrange(at, cell, sample.x.groups)
    check_pairs(_WEIGHT_COST * (1 + settings.l2_steps) * len(sample.x) * float(points.sizes.max()))
    trend = Trend(sample, settings, asked, population)
    bandwidth = choose_bandwidth(asked, sample, trend, settings, population, for_curve=True)
    smoother = Smoother(sample, trend, settings, bandwidth)
    # Noisy data make cross-validation choose a straight line, whose bias only a much narrower fit can show.
    narrower = np.minimum(bandwidth * _NARROWER, robust_rule(sample, settings))
    narrow = Smoother(sample, trend, replace(settings, degree=1), narrower)
    residuals, restore = smoother.residuals(), np.argsort(order)
    curve, undersmoothed = (Fitted(*_fitted(fit, points, residuals)[:, restore]) for fit in (smoother, narrow))
    return KernelCurve(curve, undersmoothed, bandwidth)


def _fitted(smoother: Smoother, points: Points, residuals: Floats) -> Floats:
    """Cells share no rows, so one row of weights serves a point of every cell."""
    sample, folds = smoother.sample, smoother.sample.folds
    fold_starts = group_starts(folds.cell, sample.x.groups)[:-1]
    rank = np.arange(len(points)) - points.each(points.starts[:-1])
    fitted = np.empty((3, len(points)))
    batches = range(0, int(points.sizes.max()), step := max(min(_WEIGHTS_AT_ONCE // len(sample.x), 128), 1))
    for first in progress(batches, len(batches), "Curve"):
        rows = np.flatnonzero((rank >= first) & (rank < first + step))
        slot, cell = rank[rows] - first, points.group[rows]
        weights = _weights(smoother, points.take(rows), slot)
        shares = folds.sum(weights**2)
        by_fold = np.array([folds.sum(weights * residuals) ** 2, shares, shares**2])
        variance, total, squares = np.add.reduceat(by_fold, fold_starts, axis=2)[:, slot, cell]
        estimate = sample.x.sum(weights * smoother.trend.y)[slot, cell] * smoother.trend.y_unit[cell]
        fitted[:, rows] = estimate + smoother.trend.y_mean[cell], variance, total**2 / squares
    return fitted


def _weights(smoother: Smoother, points: Points, slot: Ints) -> Floats:
    """The weights of the sampled values in the fit at each point, which has the row `slot` within its cell."""
    chosen = (slot == np.arange(slot.max() + 1)[:, None]) * 1.0
    weights = smoother.boosted(smoother.local.spread(chosen, smoother.scaled(points)))
    if smoother.settings.trend:
        columns = smoother.trend.columns(points)
        wanted = np.zeros((len(chosen), columns.dimensions, points.groups))
        wanted[slot, :, points.group] = columns.coords.T
        weights += smoother.trend.correction(weights, wanted)
    return weights

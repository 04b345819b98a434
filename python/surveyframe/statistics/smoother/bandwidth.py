"""Bandwidths, with a row for each auxiliary and a column for each domain."""

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.numerics.kernel_sums.pairs import check_pairs
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.numerics.progress import progress
from surveyframe.statistics.smoother.sample import Bandwidth, Sample, Settings
from surveyframe.statistics.smoother.smoother import FEWEST_REFITS, Smoother
from surveyframe.statistics.smoother.trend import Trend

# In standard deviations of x, widest first.
_CANDIDATES = 2.0 ** (np.arange(6, -13, -1) / 2)


def choose_bandwidth(
    asked: Bandwidth,
    sample: Sample,
    trend: Trend,
    settings: Settings,
    population: Points | None,
    *,
    for_curve: bool = False,
) -> Floats:
    """The bandwidths that `asked` stands for. Without a population, the weighted sample gives the scale of x."""
    _check_work(sample, settings, fits=1 + len(_CANDIDATES) * (isinstance(asked, str) and asked == "cv"))
    if not isinstance(asked, str):
        return np.repeat(asked[:, None], sample.domains, axis=1)
    if population is None:
        deviation = _deviation(sample.x, np.abs(sample.weights), sample.domain)
    else:
        deviation = _deviation(population, None, sample.domain)
    if asked == "rule":
        return deviation * _rule(sample, settings)
    return deviation * _validated(sample, trend, settings, deviation, for_curve)


def _check_work(sample: Sample, settings: Settings, fits: int) -> None:
    """Refuse at once what would take too long: with several auxiliaries, each pass visits every pair in a cell."""
    if sample.x.dimensions > 1:
        passes = 1 + settings.adaboost_steps + settings.l2_steps * FEWEST_REFITS
        check_pairs(fits * passes * np.square(sample.x.sizes, dtype=np.float64).sum())


def _deviation(points: Points, weights: Floats | None, domain: Ints) -> Floats:
    """Each auxiliary's standard deviation in each domain; 1 where it is constant, since any bandwidth serves then."""

    def by_domain(by_cell: Floats) -> Floats:
        return np.array([sum_by(domain, row, int(domain.max()) + 1) for row in np.atleast_2d(by_cell)])

    def total(values: Floats) -> Floats:
        return by_domain(points.sum(values if weights is None else values * weights))

    size = by_domain(points.sizes.astype(np.float64) if weights is None else points.sum(weights))
    mean = total(points.coords) / size
    squares = points.each(mean[:, domain])
    squares -= points.coords
    deviation = np.sqrt(total(np.square(squares, out=squares)) / size)
    return np.where(deviation > 1e-13 * np.abs(mean), deviation, 1.0)


def _rule(sample: Sample, settings: Settings) -> Floats:
    """The normal reference rule (Silverman 1986), for a domain's mean number of rows in a cell."""
    dimensions = sample.x.dimensions
    rows = sum_by(sample.domain, sample.x.sizes, sample.domains) / np.bincount(sample.domain)
    return settings.kernel.equivalent_bandwidth * (4 / (dimensions + 2) / rows) ** (1 / (dimensions + 4))


def robust_rule(sample: Sample, settings: Settings) -> Floats:
    """The rule on the sample's scale: the lesser of x's standard deviation and its quartiles' distance over 1.34."""
    cells, deviation = sample.x, _deviation(sample.x, np.abs(sample.weights), sample.domain)
    first, third = cells.starts[:-1] + cells.sizes // 4, cells.starts[1:] - 1 - cells.sizes // 4
    for axis, scale in enumerate(deviation):
        line = cells.along(axis).coords[0]
        spans = sum_by(sample.domain, (line[third] - line[first]) * cells.sizes, sample.domains)
        robust = spans / sum_by(sample.domain, cells.sizes, sample.domains) / 1.34
        np.minimum(scale, robust, out=scale, where=robust > 1e-3 * scale)  # ties can leave no distance
    return deviation * _rule(sample, settings)


def _validated(sample: Sample, trend: Trend, settings: Settings, deviation: Floats, for_curve: bool) -> Floats:
    """The widest candidate whose weighted sum of squared left-out residuals is the least, or as good as the least.

    With a trend the widest is the regression estimator, and a narrower one must beat it by more than the standard
    error of their difference (Breiman et al. 1984). Otherwise one or two heavy rows would choose the bandwidth.
    A curve must be right everywhere, not only where a total's variance lies, so it takes the least by design weight.
    """
    folds = sample.folds
    # A row that is lent to a pooled cell has no design weight there, and counts in its own.
    weights = np.abs(sample.weights) if for_curve else sample.fit_weights * (sample.weights != 0)
    weights = weights / weights.max()
    units = sample.x.each(
        (sum_by(sample.domain, trend.y_unit, sample.domains) / np.bincount(sample.domain))[sample.domain]
    )
    domain = sample.domain[folds.cell]

    def by_domain(by_fold: Floats) -> Floats:
        return np.array([sum_by(domain, row, sample.domains) for row in by_fold])

    def fold_losses(candidate: float) -> Floats:
        residuals = Smoother(sample, trend, settings, deviation * candidate).residuals(quick=True)
        return folds.sum(weights * (residuals / units) ** 2)

    by_fold = np.array([fold_losses(each) for each in progress(_CANDIDATES, len(_CANDIDATES), "Bandwidths")])
    losses = by_domain(by_fold)
    excess = losses - losses.min(axis=0)
    allowed = 1e-9 * losses.min(axis=0) + 1e-16 * sum_by(domain, folds.sum(weights), sample.domains)
    if settings.trend and not for_curve:
        by_fold -= by_fold[losses.argmin(axis=0)[domain], np.arange(len(folds))]
        allowed = allowed + np.sqrt(np.maximum(by_domain(by_fold**2) - excess**2 / np.bincount(domain), 0))
    return _CANDIDATES[np.argmax(excess <= allowed, axis=0)]

"""A kernel-regression total, as weights on the sampled values."""

from dataclasses import dataclass, replace

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.numerics.kernel_sums.condense import condense
from surveyframe.numerics.kernel_sums.pairs import check_pairs, few_pairs
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.bandwidth import choose_bandwidth
from surveyframe.statistics.smoother.extrapolation import extrapolation, out_of_reach
from surveyframe.statistics.smoother.pooling import Pooled, Unsampled, thin_cells
from surveyframe.statistics.smoother.sample import Bandwidth, Sample, Settings
from surveyframe.statistics.smoother.smoother import Smoother
from surveyframe.statistics.smoother.trend import Trend


@dataclass(frozen=True)
class KernelTotal:
    """A domain's total is the sum of `weights` times y, and its sampling variance is that of the sum of `scores`.

    Both are in the rows' original order. The other fields have an entry for each domain.
    """

    weights: Floats
    scores: Floats
    omitted_correction: Floats  # what the trend would have added, where it was turned off
    unsampled_variance: Floats  # of the predictions for cells with no sampled row
    extrapolated: Floats  # the part of the total in those cells and beyond the sampled range
    bend: Floats  # what a bent line would add to the straight one, beyond that range
    doubt: Floats  # how much lower and how much higher the total is if the slope changes there: two rows
    population_size: Floats
    bandwidth: Floats  # a row for each auxiliary
    out_of_reach: Ints
    lone: Bools  # a cell lies in one PSU, and so has no residuals
    lone_in_part: Bools  # and it was not sampled whole, so its error is unknown


def kernel_total(
    sample: Sample, population: Points, settings: Settings, asked: Bandwidth, unsampled: Unsampled | None = None
) -> KernelTotal:
    """The fit summed over the population, plus the weighted residuals (Dorfman 1992; Breidt and Opsomer 2000)."""
    unsampled = unsampled or Unsampled.none(population.dimensions)
    thin = thin_cells(sample, population, unsampled) & settings.trend
    if not (thin.any() or len(unsampled.domain)):
        fit = _fit(sample, population, settings, asked)[0]
        return replace(fit, weights=sample.unsorted(fit.weights), scores=sample.unsorted(fit.scores))
    pooled = Pooled.of(sample, population, unsampled, thin)
    fit, trend, residuals = _fit(pooled.sample, pooled.population, settings, asked)
    within_range, variance = pooled.unsampled_cells(unsampled, trend, residuals)
    return replace(
        fit,
        weights=sample.unsorted(pooled.by_source(fit.weights)),
        scores=sample.unsorted(pooled.by_source(fit.scores) - pooled.level_scores(residuals)),
        unsampled_variance=variance,
        extrapolated=fit.extrapolated + within_range,
    )


def _fit(sample: Sample, population: Points, settings: Settings, asked: Bandwidth) -> tuple[KernelTotal, Trend, Floats]:
    """With each cell fitted alone, and the rows in the sample's order; also the line and the left-out residuals."""
    if population.dimensions > 1:
        check_pairs(np.sum(population.distinct()[0].sizes * sample.x.sizes, dtype=np.float64))
    # A cell in one PSU has no residuals, but needs none if it was sampled whole: its own sum is exact.
    whole = sample.lone_cells & (population.sizes == sample.x.sizes) & (sample.x.sum(1.0 * (sample.weights == 0)) == 0)
    sample = replace(sample, weights=np.where(sample.x.each(whole), 1.0, sample.weights))
    trend = Trend(sample, settings, asked, population)
    bandwidth = choose_bandwidth(asked, sample, trend, settings, population)
    smoother = Smoother(sample, trend, settings, bandwidth)
    weights = _smoother_weights(population, smoother)
    columns = trend.columns(population)
    correction = trend.correction(weights, (columns.sum(columns.coords) / columns.sizes)[None])[0]
    weights = weights[0] + correction if settings.trend else weights[0]
    omitted = sample.x.sum(correction * trend.y) * trend.y_unit
    residuals = smoother.residuals()
    beyond = extrapolation(sample, population, trend, residuals)

    def by_domain(by_cell: np.ndarray) -> Floats:
        return sum_by(sample.domain, by_cell, sample.domains)

    fit = KernelTotal(
        weights=weights,
        scores=weights * residuals,
        omitted_correction=np.zeros(sample.domains) if settings.trend else by_domain(omitted),
        unsampled_variance=np.zeros(sample.domains),
        extrapolated=by_domain(beyond.total),
        bend=by_domain(beyond.bend),
        doubt=np.array([by_domain(side) for side in beyond.doubt]) * settings.trend,
        population_size=by_domain(population.sizes),
        bandwidth=bandwidth,
        out_of_reach=by_domain(out_of_reach(population, smoother)).astype(np.intp),
        lone=by_domain(sample.lone_cells) > 0,
        lone_in_part=by_domain(sample.lone_cells & ~whole) > 0,
    )
    return fit, trend, residuals


def _smoother_weights(population: Points, smoother: Smoother) -> Floats:
    """The one row of weights that gives the total without a trend."""
    local, weights = smoother.local, smoother.sample.weights
    units, counts = _weighted_units(population, smoother)
    spread = local.spread(counts[None], smoother.scaled(units)) - local.spread(weights[None], local.sources)
    return weights + smoother.boosted(spread)


def _weighted_units(population: Points, smoother: Smoother) -> tuple[Points, Floats]:
    """As few points as give the same sum of the fit. Only the Gaussian local mean is smooth enough to interpolate."""
    local, sample = smoother.local, smoother.sample
    if local.kernel.compact or local.degree or population.dimensions > 1 or few_pairs(sample.x, population):
        return population.distinct()
    ends = np.column_stack([population.starts[:-1], population.starts[1:] - 1]).ravel()
    smoother.scaled(population.take(ends))  # refuses a span of too many bandwidths
    return condense(population, sample.origin, smoother.cell_bandwidth, local.sources, local.weights)

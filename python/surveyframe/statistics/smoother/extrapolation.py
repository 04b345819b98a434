"""What a total owes to the population units that lie beyond the sampled range of x."""

from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.groups import ranges
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.sample import Sample
from surveyframe.statistics.smoother.smoother import Smoother
from surveyframe.statistics.smoother.trend import Trend

# A line whose residuals are less than this part of y's own deviations is close to an identity, such as women on people.
# On real populations those held beyond the sample, and looser ones often did not.
_TIGHT = 0.09
# Beyond this part the relation is loose, and its slope may more than double: by at most so many times itself.
_LOOSE, _STEEPEST = 0.25, 4.0


class Extrapolation(NamedTuple):
    """Each has an entry for each cell."""

    total: Floats  # the line's, over those units
    bend: Floats  # what a bent line would add to the straight one there
    doubt: Floats  # how much lower and how much higher the total is if the slope changes there: two rows


def extrapolation(sample: Sample, population: Points, trend: Trend, residuals: Floats) -> Extrapolation:
    """Units that were certain to be drawn hardly enter the fit, so they neither extend the range nor lie beyond it."""
    known, (low, high) = _known(sample), sampled_range(sample, trend)
    units = outside(population, low, high)
    (total, overhang), shown = _beyond(units, trend, low, high), np.zeros((2, population.groups))
    if known.any():
        known_units = outside(sample.x.take(np.flatnonzero(known)), low, high)
        known_total, known_overhang = _beyond(known_units, trend, low, high)
        total, overhang = total - known_total, overhang - known_overhang
        unknown = units.sum_any(trend.distances(units)) - known_units.sum_any(trend.distances(known_units))
        shown = _known_misfit(sample, trend, residuals, low, high) * unknown
    overhang /= trend.x_unit
    bend = trend.bend(*overhang)
    if population.dimensions == 1:
        overhang[1] = np.maximum(overhang[1], _last_gap(sample, population, trend) / trend.x_unit)
    return Extrapolation(total, bend, _doubt(sample, trend, residuals, overhang) + shown)


def _known_misfit(sample: Sample, trend: Trend, residuals: Floats, low: Floats, high: Floats) -> Floats:
    """How far below and above the fit a certain unit beyond the range lies at most, per distance from the centre.

    The unsampled cities may be as unlike the towns as the certain ones are.
    """
    cells, columns = sample.x, trend.columns(sample.x).coords
    beyond = ((columns < cells.each(low)) | (columns > cells.each(high))).any(axis=0)
    misfit = divide_or_zero(residuals * beyond, trend.distances(cells))
    return np.maximum.reduceat(np.maximum([-misfit, misfit], 0), cells.starts[:-1], axis=1)


def _last_gap(sample: Sample, population: Points, trend: Trend) -> Floats:
    """How far in all the units between the two largest sampled ones lie above the lesser.

    One sampled capital extends the range, but says little of the cities between it and the towns.
    """
    rows, cell = sample.x.take(np.flatnonzero(~_known(sample))), np.arange(population.groups)
    last = rows.starts[1:] - 1
    second = np.maximum(last - 1, rows.starts[:-1])
    first = population.locate(cell, rows.coords[0, second], "right")
    units = population.take(ranges(first, np.maximum(population.locate(cell, rows.coords[0, last]) - first, 0)))
    return units.sum_any(trend.columns(units).coords - units.each(trend.columns(rows).coords[:, second]))


def _doubt(sample: Sample, trend: Trend, residuals: Floats, overhang: Floats) -> Floats:
    """No sample shows the slope beyond its range. Cities are not large villages, so it may halve or double there."""
    below, above = (overhang * trend.slopes).sum(axis=1) * trend.y_unit
    rise = np.array([-below, above])
    cells, drawn = sample.x, np.where(_known(sample), 0.0, 1.0)
    centred = sample.y - cells.each(cells.sum(sample.y * drawn) / cells.sum(drawn))
    scatter, deviation = cells.sum(np.abs([residuals, centred]) * drawn)
    looseness = divide_or_zero(scatter, deviation)
    steeper = rise * np.clip((looseness / _LOOSE) ** 2, 1, _STEEPEST)
    doubt = np.array([np.maximum(-steeper, rise / 2), np.maximum(steeper, -rise / 2)]).sum(axis=1)
    return doubt * np.minimum(looseness / _TIGHT, 1) ** 2


def _known(sample: Sample) -> Bools:
    """The certain rows of the cells that have others."""
    return sample.certain & sample.x.each(~np.logical_and.reduceat(sample.certain, sample.x.starts[:-1]))


def sampled_range(sample: Sample, trend: Trend) -> tuple[Floats, Floats]:
    """The least and the greatest value of each of the line's columns, by cell."""
    points = trend.columns(sample.x).take(np.flatnonzero(~_known(sample)))
    starts = points.starts[:-1]
    return np.minimum.reduceat(points.coords, starts, axis=1), np.maximum.reduceat(points.coords, starts, axis=1)


def outside(units: Points, low: Floats, high: Floats) -> Points:
    """The units that are out of their cell's range on any auxiliary."""
    if units.dimensions > 1:
        low, high = units.each(low[: units.dimensions]), units.each(high[: units.dimensions])
        return units.take(np.flatnonzero(((units.coords < low) | (units.coords > high)).any(axis=0)))
    cell = np.arange(units.groups)
    first = np.column_stack([units.starts[:-1], units.locate(cell, high[0], "right")]).ravel()
    last = np.column_stack([units.locate(cell, low[0]), units.starts[1:]]).ravel()
    return units.take(ranges(first, last - first))


def _beyond(units: Points, trend: Trend, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The line's total, and how far in all the units lie below and above the range, by the line's column and cell."""
    columns = trend.columns(units).coords
    distances = np.maximum([units.each(low) - columns, columns - units.each(high)], 0)
    return trend.total(units, np.arange(units.groups)), units.sum_any(distances)


def out_of_reach(population: Points, smoother: Smoother) -> Floats:
    """For each cell, the population units with no sampled unit within the kernel's reach on every auxiliary."""
    sampled, reach = smoother.sample.x, smoother.local.kernel.reach
    if population.dimensions == 1:
        with np.errstate(over="ignore"):
            radius = np.minimum(sampled.each(smoother.cell_bandwidth[0]) * reach, 1e300)
        low = population.locate(sampled.group, sampled.coords[0] - radius)
        high = population.locate(sampled.group, sampled.coords[0] + radius, "right")
        low[1:] = np.maximum(low[1:], high[:-1])
        return population.sizes - sampled.sum((high - low) * 1.0)
    from scipy.spatial import KDTree

    def apart(points: Points) -> Floats:
        return np.vstack([points.coords, points.group * 2 * reach]).T

    tree = KDTree(apart(smoother.local.sources))
    distances, _ = tree.query(apart(smoother.scaled(population)), p=np.inf, distance_upper_bound=reach)
    return population.sum(np.isinf(distances) * 1.0)

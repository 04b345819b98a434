"""The weighted least-squares line of each cell, whose residuals are what the kernel smooths."""

from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.growth import growth_rates
from surveyframe.statistics.smoother.sample import Bandwidth, Sample, Settings
from surveyframe.statistics.smoother.solve import pseudo_inverses

# A direction with less of the cell's variance than this has no slope.
_FLAT = 1e-12
# Keeps the squares of a size finite.
_LARGEST = 1e100


class Trend:
    """Works on x and y standardized within each cell, so that no answer depends on their units."""

    def __init__(self, sample: Sample, settings: Settings, asked: Bandwidth, population: Points | None) -> None:
        self._sample, self._to_size = sample, settings.to_size
        # Weights depend on y only under cross-validation.
        searches = settings.trend and isinstance(asked, str) and asked == "cv"
        self._growth = np.zeros(sample.x.groups)
        if searches and sample.x.dimensions == 1 and not self._to_size:
            self._growth = growth_rates(sample, sample.x if population is None else population)
        self.x, self._mean, self.x_unit = sample.standardized(self.columns(sample.x).coords)
        self.y, self.y_mean, self.y_unit = sample.standardized(sample.y)

    def columns(self, points: Points, cell: Ints | slice = slice(None)) -> Points:
        """The line's columns: the auxiliaries, then the size behind each log or root, which y may grow in step with.

        `cell` is the cell of each group of points.
        """
        with np.errstate(over="ignore"):
            sizes = [to_size(points.coords[axis]) for axis, to_size in self._to_size.items()]
            if self._growth.any():
                origin, rate = points.each(np.array([self._sample.origin[0], self._growth])[:, cell])
                sizes.append(np.exp(rate * (points.coords[0] - origin)))
        return Points(np.vstack([points.coords, *np.minimum(sizes, _LARGEST)]), points.starts) if sizes else points

    def distances(self, points: Points) -> Floats:
        """From the centre of each point's cell, in the standardized columns."""
        centred = self.columns(points).coords - points.each(self._mean)
        return np.linalg.norm(centred / points.each(self.x_unit), axis=0)

    @cached_property
    def slopes(self) -> Floats:
        """Standardized, by column and cell."""
        return self._sample.x.sum(self._on_x * self.y)

    def total(self, units: Points, cell: Ints) -> Floats:
        """For each group of units, their total on the line of its `cell`."""
        centred = (units.sum_any(self.columns(units, cell).coords) - units.sizes * self._mean[:, cell]) / self.x_unit[
            :, cell
        ]
        return units.sizes * self.y_mean[cell] + (self.slopes[:, cell] * centred).sum(axis=0) * self.y_unit[cell]

    def correction(self, weights: Floats, wanted_mean: Floats) -> Floats:
        """What to add to rows of weights so that they give each cell's `wanted_mean` of x: linear calibration.

        `wanted_mean` is indexed by row of weights, auxiliary and cell.
        """
        cells = self._sample.x
        wanted = (wanted_mean - self._mean) / self.x_unit * cells.sum(weights)[:, None]
        shortfall = wanted - cells.sum(weights[:, None] * self.x)
        return np.einsum("kpn,pn->kn", cells.each(shortfall), self._on_x)

    def bend(self, below: Floats, above: Floats) -> Floats:
        """What each cell's total would gain beyond the sample's range, if the line could bend at each mean of x.

        A sample of a skewed x usually misses the far tail, where the line stands in for a curve. The residuals cannot
        show that bias, and this estimates it. `below` and `above` are how far in all the units lie outside the range,
        in the standardized columns.
        """
        cells, bends = self._sample.x, np.abs(self.x)
        bends -= cells.each(cells.sum(bends * self._sample.shares))
        # Only the part of a bend that no line explains: with two sampled values of x, there is none.
        on_x = cells.sum(bends[:, None] * self._on_x)
        bends -= np.einsum("bpn,pn->bn", cells.each(on_x), self.x)
        slopes = cells.sum(self._slope_weights(bends) * self.y)
        gains = above + below - np.einsum("bpc,pc->bc", on_x, above - below)
        return (slopes * gains).sum(axis=0) * self.y_unit

    @cached_property
    def _on_x(self) -> Floats:
        return self._slope_weights(self.x)

    def _slope_weights(self, centred: Floats) -> Floats:
        """Each row's weight in its cell's slopes on these columns."""
        cells, weighted = self._sample.x, centred * self._sample.shares
        inverses = pseudo_inverses(cells.sum(weighted[:, None] * centred).T, _FLAT)
        return np.einsum("pqn,qn->pn", cells.each(inverses.T), weighted)

    @cached_property
    def left_out_slopes(self) -> Floats:
        """For each row, its cell's slopes without its fold."""
        sample, folds = self._sample, self._sample.folds
        columns = np.vstack([np.ones_like(self.y), self.x, self.y])
        products = (columns * sample.shares)[:, None] * columns
        rest = sample.x.sum(products)[..., folds.cell] - folds.sum(products)
        weight = np.where(rest[0, 0] > _FLAT, rest[0, 0], np.inf)
        centred = rest[1:-1, 1:] - rest[1:-1, :1] * rest[:1, 1:] / weight
        slopes = np.einsum("fpq,qf->pf", pseudo_inverses(centred[:, :-1].T, _FLAT), centred[:, -1])
        return slopes[:, folds.codes]

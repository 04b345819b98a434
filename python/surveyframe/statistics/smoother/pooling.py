"""Cells with too few sampled rows for a fit of their own are predicted from the pooled fit of their domain."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import any_by, sum_by
from surveyframe.numerics.kernel_sums.points import Points, sort_points
from surveyframe.statistics.smoother.extrapolation import outside, sampled_range
from surveyframe.statistics.smoother.sample import Sample
from surveyframe.statistics.smoother.trend import Trend

# A line through fewer effective rows than this costs more than it gains, when it is carried beyond them.
FEWEST_ROWS = 20


class Unsampled(NamedTuple):
    """The population's cells that have no sampled row."""

    units: Points
    domain: Ints  # of each cell

    @classmethod
    def none(cls, dimensions: int) -> "Unsampled":
        return cls(Points(np.zeros((dimensions, 0)), np.zeros(1, dtype=np.intp)), np.zeros(0, dtype=np.intp))


def thin_cells(sample: Sample, population: Points, unsampled: Unsampled) -> Bools:
    """The cells that were neither sampled whole nor well, in domains that have others."""
    cells = np.bincount(np.concatenate([sample.domain, unsampled.domain]))
    effective_rows = 1 / sample.x.sum(sample.shares**2)  # Kish (1965)
    few = (effective_rows < FEWEST_ROWS - 1e-9) | sample.lone_cells
    return few & (population.sizes > sample.x.sizes) & (cells[sample.domain] > 1)


def _equal_weights(sample: Sample) -> Bools:
    """By domain."""
    domain = sample.x.each(sample.domain)
    differs = np.abs(sample.weights / any_by(domain, sample.weights, sample.domains)[domain] - 1) > 1e-6
    return sum_by(domain, differs * 1.0, sample.domains) == 0


@dataclass(frozen=True)
class Pooled:
    """The same problem with one more cell in each domain that needs it, in place of the thin and unsampled ones.

    That cell is fitted to all of the domain's rows. Only those of thin cells have a design weight in it.
    """

    sample: Sample
    population: Points
    #: The sample as it was, and the position in it of each of the new one's rows.
    source: Sample
    source_rows: Ints
    #: The source's cells whose level is corrected.
    levelled: Bools
    #: For each domain, its pooled cell.
    cell: Ints

    @classmethod
    def of(cls, sample: Sample, population: Points, unsampled: Unsampled, thin: Bools) -> "Pooled":
        cells, own = sample.x, len(thin)
        pools = np.zeros(sample.domains, dtype=np.bool_)
        pools[sample.domain[thin]] = pools[unsampled.domain] = True
        kept, lent = np.flatnonzero(cells.each(~thin)), np.flatnonzero(cells.each(pools[sample.domain]))
        used = np.concatenate([~thin, pools])
        code = np.cumsum(used) - 1
        pool = code[own:]
        rows = np.concatenate([kept, lent])
        cell = np.concatenate([code[cells.group[kept]], pool[sample.domain[cells.group[lent]]]])
        # Weights that add up to a thin cell's size correct the pooled fit by the cell's own mean residual. Unequal
        # ones are left alone: a cell's one sampled city must not stand for its villages.
        levelled = thin & _equal_weights(sample)[sample.domain]
        to_size = cells.each(np.where(levelled, population.sizes / cells.sum(sample.weights), thin))
        weights = np.concatenate([sample.weights[kept], (sample.weights * to_size)[lent]])
        domain = np.concatenate([sample.domain, np.arange(sample.domains)])[used]
        pooled = Sample.arrange(
            cells.coords[:, rows],
            sample.y[rows],
            weights,
            sample.psu[rows],
            cell,
            domain,
            sample.fit_weights[rows],
            sample.certain[rows],
        )
        unit_cell = np.where(thin, pool[sample.domain], code[:own])
        unit_cells = np.concatenate([population.each(unit_cell), unsampled.units.each(pool[unsampled.domain])])
        units = sort_points(np.hstack([population.coords, unsampled.units.coords]), unit_cells, len(domain))
        return cls(pooled, units, sample, rows[pooled.order], levelled, pool)

    def by_source(self, values: Floats) -> Floats:
        """Totals over the copies of each of the source's rows."""
        return sum_by(self.source_rows, values, len(self.source.y))

    def level_scores(self, residuals: Floats) -> Floats:
        """The part of the source's scores that correcting a thin cell's level takes out: its other PSUs' residual."""
        source, folds = self.source, self.source.folds
        weights = self.by_source(self.sample.weights)
        both = np.array([weights, self.by_source(self.sample.weights * residuals)])
        weight, total = source.x.sum(both)[:, folds.cell] - folds.sum(both)
        corrected = (self.levelled & ~source.lone_cells)[folds.cell]
        return weights * (total / np.where(corrected, weight, np.inf))[folds.codes]

    def unsampled_cells(self, unsampled: Unsampled, trend: Trend, residuals: Floats) -> tuple[Floats, Floats]:
        """For each domain's unsampled cells: the line's total within the sampled range, and the prediction's variance.

        Nothing tells such a cell's level. So all its units are taken to be off together, by as much as one unit is:
        in absolute terms or in proportion to the prediction, whichever is more.
        """
        sample, cell, units = self.sample, self.cell[unsampled.domain], unsampled.units
        predicted, (low, high) = trend.total(units, cell), sampled_range(sample, trend)
        within = predicted - trend.total(outside(units, low[:, cell], high[:, cell]), cell)
        error, size = sample.x.sum(sample.shares * np.array([residuals, sample.y]) ** 2)[:, cell]
        variance = error * np.maximum(units.sizes**2.0, predicted**2 / np.where(size > 0, size, np.inf))
        return sum_by(unsampled.domain, within, sample.domains), sum_by(unsampled.domain, variance, sample.domains)

"""Covariances between the estimates of one domain, for all domains at once and without those between domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Cells, Grid, Occupied
from surveyframe.variance.forms import Form
from surveyframe.variance.influence import Influence
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


def places_within(statistics: Sequence[Statistic], domains: Groups) -> Ints:
    """Where each (domain, estimate) is among the flat estimates."""
    if not domains.size:
        return np.zeros((0, 0), dtype=np.intp)
    ends = np.cumsum([statistic.groups.size for statistic in statistics])
    return np.hstack([run.reshape(domains.size, -1) for run in np.split(np.arange(ends[-1]), ends[:-1])])


def blocks_of(covariance: Floats, places: Ints) -> Floats:
    """The blocks (domain, estimate, estimate) of a whole covariance matrix."""
    return covariance[places[:, :, None], places[:, None, :]]


def covariances_within(influences: Sequence[Influence], domain_cells: Cells, forms: Sequence[Form]) -> Floats:
    """Each level of each influence is laid on the cells of domain by unit, and the forms are applied to it once."""
    tables = [_Levels.of(influence, domain_cells) for influence in influences]
    columns = []
    for table in tables:
        for level in range(table.count):
            values = table.level(level)
            applied = sum((form.apply(domain_cells, values) for form in forms), np.zeros_like(values))
            columns.append(np.hstack([other.dot(applied) for other in tables]))
    return np.stack(columns, axis=2)


@dataclass(frozen=True, eq=False)
class _Levels:
    """Unit totals whose keys are `count` levels in each domain."""

    cells: Cells
    values: Floats
    domain_cells: Cells
    #: The denominators of shares, and how much of them each (domain, level) adds.
    pooled: "tuple[_Levels, Floats] | None" = None

    @classmethod
    def of(cls, influence: Influence, domain_cells: Cells) -> "_Levels":
        pooled = influence.pooled
        if pooled is None:
            return cls(influence.cells, influence.values, domain_cells)
        denominators = cls(pooled.binning.cells, pooled.values, domain_cells)
        coefficients = pooled.coefficient.reshape(domain_cells.keys, -1)
        return cls(influence.cells, influence.values, domain_cells, (denominators, coefficients))

    @property
    def count(self) -> int:
        return self.cells.keys // self.domain_cells.keys

    @cached_property
    def _places(self) -> Ints:
        """Each occupied cell's place among the domains' cells."""
        cells, target = self.cells, self.domain_cells
        assert isinstance(cells, Occupied)
        if cells.distinct:
            return np.arange(len(cells.key))
        flat = cells.key // self.count * cells.units + cells.unit_codes
        return (
            flat if isinstance(target, Grid) else np.searchsorted(target.key * target.units + target.unit_codes, flat)
        )

    def level(self, level: int) -> Floats:
        """One level's totals, on the domains' cells."""
        cells, target = self.cells, self.domain_cells
        if cells is target:
            values = self.values
        elif isinstance(cells, Grid):
            values = target.read(self.values[level :: self.count])
        else:
            values = np.zeros((target.keys, target.units) if isinstance(target, Grid) else len(target.key))
            own = np.flatnonzero(self._levels == level)
            values.ravel()[self._places[own]] = self.values[own]
        if self.pooled is None:
            return values
        denominators, coefficients = self.pooled
        return values + target.at_keys(coefficients[:, level]) * denominators.level(
            level * denominators.count // self.count
        )

    @cached_property
    def _levels(self) -> Ints:
        assert isinstance(self.cells, Occupied)
        return self.cells.key % self.count

    def dot(self, other: Floats) -> Floats:
        """The products (domain, level) with values on the domains' cells."""
        cells, target = self.cells, self.domain_cells
        if cells is target:
            products = cells.dot_by_key(self.values, other)
        elif isinstance(cells, Grid):
            whole = other if isinstance(target, Grid) else target.matrix(other).toarray()
            products = np.einsum("dku,du->dk", self.values.reshape(target.keys, -1, cells.units), whole)
        else:
            products = cells.dot_by_key(self.values, other.ravel().take(self._places))
        products = products.reshape(target.keys, -1)
        if self.pooled is None:
            return products
        denominators, coefficients = self.pooled
        return products + coefficients * denominators.dot(other).repeat(self.count // denominators.count, axis=1)

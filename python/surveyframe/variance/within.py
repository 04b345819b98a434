"""Covariances between the estimates of one domain, for all domains at once and without those between domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Cells, Grid, Nesting, Occupied
from surveyframe.numerics.groups import compact
from surveyframe.variance.forms import Form
from surveyframe.variance.influence import Influence, Pooled
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic

# Sparse products pay once the levels would fill so many entries, and so many times those that are stored.
_LEAST_SPARSE, _SPARSENESS = 1 << 18, 6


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
    """The blocks (domain, estimate, estimate), from the influences laid on the cells of domain by unit."""
    tables = [_Levels(each.cells, each.values, domain_cells, each.pooled) for each in influences]
    cells = len(domain_cells.key) if isinstance(domain_cells, Occupied) else domain_cells.keys * domain_cells.units
    whole = cells * sum(table.count for table in tables)
    if whole > max(_LEAST_SPARSE, _SPARSENESS * sum(table.values.size for table in tables)):
        return _all_levels_at_once(tables, domain_cells, forms)
    columns = []
    for table in tables:
        for level in range(table.count):
            values = table.level(level)
            applied = sum((form.apply(domain_cells, values) for form in forms), np.zeros_like(values))
            columns.append(np.hstack([other.dot(applied) for other in tables]))
    return np.stack(columns, axis=2)


def _all_levels_at_once(tables: Sequence["_Levels"], cells: Cells, forms: Sequence[Form]) -> Floats:
    """Where a cell has few of the levels. No cell is in two domains, so one side's rows can be pooled over them."""
    from scipy.sparse import csr_array

    domain, unit = (
        (cells.key, cells.unit_codes)
        if isinstance(cells, Occupied)
        else np.divmod(np.arange(cells.keys * cells.units), cells.units)
    )
    starts = np.cumsum([0, *(table.count for table in tables)])
    levels, places, values = map(np.concatenate, zip(*map(_Levels.entries, tables, starts), strict=True))
    width = starts[-1]
    right = csr_array((values, (levels, places)), shape=(width, len(unit)))
    left = csr_array((values, (domain[places] * width + levels, places)), shape=(cells.keys * width, len(unit)))
    finest, domains = Nesting(unit, cells.units), Nesting(domain, cells.keys)
    apart = [each for form in forms for each in form.within(finest, domains, np.ones(cells.keys))]
    blocks = sum((form.cross(left, right) for form in apart), np.zeros((cells.keys * width, width)))
    mixture = np.tile(np.eye(width), (cells.keys, 1, 1))
    for table, start, end in zip(tables, starts, starts[1:], strict=False):
        if table.pooled is not None:
            runs = np.arange(table.count) // table.pooled.block
            mixture[:, start:end, start:end] -= table.pooled.shares.reshape(cells.keys, -1, 1) * (runs[:, None] == runs)
    return mixture @ blocks.reshape(cells.keys, width, width) @ mixture.mT


@dataclass(frozen=True, eq=False)
class _Levels:
    """Unit totals whose keys are `count` levels in each domain."""

    cells: Cells
    values: Floats
    domain_cells: Cells
    pooled: Pooled | None = None

    @cached_property
    def _denominators(self) -> "tuple[_Levels, Floats]":
        """Those of shares, and how much of them each (domain, level) adds."""
        assert self.pooled is not None
        denominators = _Levels(self.pooled.binning.cells, self.pooled.values, self.domain_cells)
        return denominators, self.pooled.coefficient.reshape(self.domain_cells.keys, -1)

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
        if isinstance(target, Grid):
            return flat
        codes, used = compact(flat, target.keys * target.units)  # a search for sorted values is far quicker
        return np.searchsorted(target.key * target.units + target.unit_codes, used).take(codes)

    def level(self, level: int) -> Floats:
        """One level's totals, on the domains' cells."""
        if self.pooled is None:
            return self._own_level(level)
        denominators, coefficients = self._denominators
        shared = denominators.level(level * denominators.count // self.count)
        return self._own_level(level) + self.domain_cells.at_keys(coefficients[:, level]) * shared

    def _own_level(self, level: int) -> Floats:
        cells, target = self.cells, self.domain_cells
        if cells is target:
            return self.values
        if isinstance(cells, Grid):
            return target.read(self.values[level :: self.count])
        values = np.zeros((target.keys, target.units) if isinstance(target, Grid) else len(target.key))
        own = np.flatnonzero(self._levels == level)
        values.ravel()[self._places[own]] = self.values[own]
        return values

    def entries(self, first: int) -> tuple[Ints, Ints, Floats]:
        """Each stored total's level, counted from `first`, and its place among the domains' cells. Without `pooled`."""
        if isinstance(self.cells, Occupied) and self.cells is not self.domain_cells:
            return first + self._levels, self._places, self.values
        values = np.array([self._own_level(level).ravel() for level in range(self.count)])
        levels, places = np.nonzero(values)
        return first + levels, places, values[levels, places]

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
        denominators, coefficients = self._denominators
        return products + coefficients * denominators.dot(other).repeat(self.count // denominators.count, axis=1)

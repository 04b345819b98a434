"""Quadratic forms in unit totals. Every linearized variance is a sum of these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Binning, Cells, Grid, Nesting, Occupied, dense
from surveyframe.numerics.groups import any_by, cross, fits_table, sum_by
from surveyframe.numerics.linalg import cross_product


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """z'Qz, where z holds the totals of this form's units."""

    #: How the design's finest units lie in this form's; None if they are the same.
    units: Nesting | None

    def variance(self, cells: Cells, values: Floats) -> Floats:
        """z'Qz for each key."""
        return self._variance(*self.merged(cells, values))

    def apply(self, cells: Cells, values: Floats) -> Floats:
        """Qz, at the given cells."""
        if self.units is None:
            return self._apply(cells, values)
        binning = cells.merge_units(self.units)
        return binning.spread(self._apply(binning.cells, binning.sum(values)))

    def cross(self, left: Any, right: Any) -> Floats:
        """left Q right', for dense or sparse matrices with a column for each of the finest units."""
        own = self._merged_matrix(left)
        return self._cross(own, own if right is left else self._merged_matrix(right))

    def cross_apart(self, cells: Occupied, values: Floats) -> Floats:
        """z'Qz between all keys, where each of the finest units has one key."""
        matrix = cells.matrix(values)
        return self.cross(matrix, matrix)

    def merged(self, cells: Cells, values: Floats) -> tuple[Cells, Floats]:
        if self.units is None:
            return cells, values
        binning = cells.merge_units(self.units)
        return binning.cells, binning.sum(values)

    def diagonal(self) -> Floats:
        """Q's diagonal, by this form's own unit."""
        raise NotImplementedError

    def within(self, finest: Nesting | None, groups: Nesting, scale: Floats) -> list["Form"]:
        """Forms on the rows that add up to the sum, over groups, of scale * z'Qz with z set to 0 outside the group.

        `finest` and `groups` give each row's finest unit and its group.
        """
        raise NotImplementedError

    def _pieces(self, finest: Nesting | None, groups: Nesting, size: int) -> tuple[Nesting | None, Ints, Ints]:
        """The pieces into which the groups cut this form's units: each row's piece, and each one's group and unit."""
        nestings = [nesting for nesting in (finest, self.units) if nesting is not None]
        if not nestings:
            return None, groups.codes, np.arange(size)
        units = nestings[0].codes if len(nestings) == 1 else nestings[1].codes[nestings[0].codes]
        codes, group, unit = cross(groups.codes, groups.size, units, size)
        return Nesting(codes, len(group)), group, unit

    def _merged_matrix(self, matrix: Any) -> Any:
        if isinstance(matrix, np.ndarray):
            return self.merged(Grid(*matrix.shape), matrix)[1]
        return matrix if self.units is None else matrix @ self.units.matrix()

    def _variance(self, cells: Cells, values: Floats) -> Floats:
        return cells.dot_by_key(values, self._apply(cells, values))

    @abstractmethod
    def _apply(self, cells: Cells, values: Floats) -> Floats: ...

    @abstractmethod
    def _cross(self, left: Any, right: Any) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Diagonal(Form):
    """The sum of scale * z^2."""

    scale: Floats

    def diagonal(self) -> Floats:
        return self.scale

    def within(self, finest: Nesting | None, groups: Nesting, scale: Floats) -> list[Form]:
        pieces, group, unit = self._pieces(finest, groups, len(self.scale))
        return [Diagonal(pieces, scale[group] * self.scale[unit])]

    def _apply(self, cells: Cells, values: Floats) -> Floats:
        return cells.at_units(self.scale) * values

    def _cross(self, left: Any, right: Any) -> Floats:
        return _product(_scaled(left, self.scale), right)


@dataclass(frozen=True, eq=False)
class Spread(Form):
    """The sum of scale * (z - the stratum's mean of z)^2."""

    scale: Floats
    strata: Nesting
    #: Each unit's weight in its stratum's mean; None for a plain mean.
    share: Floats | None = None

    @cached_property
    def _stratum_scale(self) -> Floats:
        return self.strata.sum(self.scale)

    def diagonal(self) -> Floats:
        return self.scale * (1 - 2 * self.shares) + self._stratum_scale[self.strata.codes] * self.shares**2

    def within(self, finest: Nesting | None, groups: Nesting, scale: Floats) -> list[Form]:
        """With s the scales and S their sum, a stratum has sum(s z^2) + (sum((S share - s) z)^2 - sum(s z)^2) / S."""
        pieces, group, unit = self._pieces(finest, groups, len(self.scale))
        codes, block_group, stratum = cross(group, groups.size, self.strata.codes[unit], self.strata.size)
        blocks = Nesting(codes if pieces is None else codes[pieces.codes], len(stratum))
        squares = Diagonal(pieces, scale[group] * self.scale[unit])
        common = any_by(self.strata.codes, self.scale, self.strata.size)
        if self.share is None and np.array_equal(common[self.strata.codes], self.scale):
            return [squares, Diagonal(blocks, -scale[block_group] * (common / self.strata.counts)[stratum])]
        row_unit = unit if pieces is None else unit[pieces.codes]
        inverse = divide_or_zero(scale[block_group], self._stratum_scale[stratum])
        gap = self._stratum_scale[self.strata.codes] * self.shares - self.scale
        return [
            squares,
            Scaled(None, Diagonal(blocks, inverse), gap[row_unit]),
            Scaled(None, Diagonal(blocks, -inverse), self.scale[row_unit]),
        ]

    def centres(self, cells: Cells, values: Floats) -> tuple[Binning, Floats]:
        strata = cells.merge_units(self.strata)
        if self.share is None:
            return strata, strata.sum(values) / strata.cells.at_units(self.strata.counts)
        return strata, strata.sum(values * cells.at_units(self.share))

    def moment(self, cells: Cells, values: Floats, power: int) -> Floats:
        """The sum of scale * deviation^power, for values on this form's own units."""
        strata, centres = self.centres(cells, values)
        deviations = values - strata.spread(centres)
        scale = cells.at_units(self.scale)
        moment = cells.dot_by_key(scale * deviations, deviations if power == 2 else deviations * deviations)
        if isinstance(cells, Grid):
            return moment
        # Units without a cell have the total 0.
        whole = strata.cells.at_units(self._stratum_scale)
        absent = whole - strata.sum(scale)
        absent[np.abs(absent) <= 1e-9 * np.abs(whole)] = 0
        return moment + strata.cells.dot_by_key(absent * centres, centres if power == 2 else -centres * centres)

    def _variance(self, cells: Cells, values: Floats) -> Floats:
        return self.moment(cells, values, 2)

    def _apply(self, cells: Cells, values: Floats) -> Floats:
        strata, centres = self.centres(cells, values)
        scale = cells.at_units(self.scale)
        pull = strata.sum(scale * values) - strata.cells.at_units(self._stratum_scale) * centres
        return scale * (values - strata.spread(centres)) - cells.at_units(self.shares) * strata.spread(pull)

    @cached_property
    def shares(self) -> Floats:
        return (1 / self.strata.counts)[self.strata.codes] if self.share is None else self.share

    def _cross(self, left: Any, right: Any) -> Floats:
        if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
            deviations = self._deviations(left)
            return _product(deviations * self.scale, deviations if right is left else self._deviations(right))
        mean, pull = self.strata.matrix(self.shares), self.strata.matrix(self.scale)
        left_centres, right_centres = left @ mean, right @ mean
        return (
            _product(_scaled(left, self.scale), right)
            - _product(left @ pull, right_centres)
            + _product(left_centres, _scaled(right_centres, self._stratum_scale) - right @ pull)
        )

    def cross_apart(self, cells: Occupied, values: Floats) -> Floats:
        """Two keys then covary only through the strata's means."""
        size = cells.keys * self.strata.size
        if self.units is not None or not fits_table(size, len(values)):
            return super().cross_apart(cells, values)
        codes, scaled = (
            cells.key * self.strata.size + cells.at_units(self.strata.codes),
            cells.at_units(self.scale) * values,
        )
        centres = sum_by(codes, cells.at_units(self.shares) * values, size).reshape(cells.keys, -1)
        pull = sum_by(codes, scaled, size).reshape(cells.keys, -1)
        squares = np.diag(cells.dot_by_key(scaled, values))
        return squares - _product(pull, centres) + _product(centres, centres * self._stratum_scale - pull)

    def _deviations(self, matrix: Floats) -> Floats:
        strata, centres = self.centres(Grid(*matrix.shape), matrix)
        return matrix - strata.spread(centres)


@dataclass(frozen=True, eq=False)
class Pairwise(Form):
    """z'Qz for a dense or sparse Q made from the user's matrix of joint probabilities."""

    coefficients: Any

    def diagonal(self) -> Floats:
        return np.asarray(self.coefficients.diagonal())

    def within(self, finest: Nesting | None, groups: Nesting, scale: Floats) -> list[Form]:
        from scipy import sparse

        pieces, group, unit = self._pieces(finest, groups, self.coefficients.shape[0])
        # For each piece and each unit that its own is paired with, the piece of that unit in the same group.
        pairs = sparse.csr_array(self.coefficients)[unit].tocoo()
        numbers = sparse.csr_array((np.arange(1, len(unit) + 1), (group, unit)), (groups.size, pairs.shape[1]))
        other = np.ravel(numbers[group[pairs.row], pairs.col]) - 1
        own, other, values = pairs.row[other >= 0], other[other >= 0], pairs.data[other >= 0]
        return [Pairwise(pieces, sparse.csr_array((values * scale[group[own]], (own, other)), (len(unit), len(unit))))]

    def _apply(self, cells: Cells, values: Floats) -> Floats:
        return cells.read(cells.matrix(values) @ self.coefficients)

    def _cross(self, left: Any, right: Any) -> Floats:
        return _product(left @ self.coefficients, right)


@dataclass(frozen=True, eq=False)
class Scaled(Form):
    """Another form, of the values times a factor for each finest unit."""

    form: Form
    factor: Floats

    def within(self, finest: Nesting | None, groups: Nesting, scale: Floats) -> list[Form]:
        factor = self.factor if finest is None else self.factor[finest.codes]
        return [Scaled(None, form, factor) for form in self.form.within(finest, groups, scale)]

    def _variance(self, cells: Cells, values: Floats) -> Floats:
        return self.form.variance(cells, values * cells.at_units(self.factor))

    def _apply(self, cells: Cells, values: Floats) -> Floats:
        factor = cells.at_units(self.factor)
        return factor * self.form.apply(cells, values * factor)

    def _cross(self, left: Any, right: Any) -> Floats:
        scaled = _scaled(left, self.factor)
        return self.form.cross(scaled, scaled if right is left else _scaled(right, self.factor))


def _scaled(matrix: Any, scale: Floats) -> Any:
    """Each column times its scale. scipy's own product would change a sparse matrix's format, and so sort it again."""
    if isinstance(matrix, np.ndarray):
        return matrix * scale
    rows = matrix.tocsr()
    return type(rows)((rows.data * scale.take(rows.indices), rows.indices, rows.indptr), shape=rows.shape)


def _product(left: Any, right: Any) -> Floats:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return cross_product(left, right)
    return dense(left @ right.T)

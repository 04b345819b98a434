"""A model matrix whose many-level factors are kept as codes, so that its cost follows its nonzero entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.numerics.linalg import cross_product, left_product, weighted_gram


@dataclass(frozen=True, eq=False)
class Indicators:
    """`size` columns, of which each row has at most one that is not 0."""

    #: Each row's column; `size` if it has none.
    codes: Ints
    size: int
    #: The entry in that column; None if it is 1.
    values: Floats | None = None

    def take(self, rows: Any) -> "Indicators":
        return Indicators(self.codes[rows], self.size, None if self.values is None else self.values[rows])

    def only(self, columns: Ints) -> "Indicators":
        renumbered = np.full(self.size + 1, len(columns))
        renumbered[columns] = np.arange(len(columns))
        return Indicators(renumbered.take(self.codes), len(columns), self.values)

    def scaled(self, values: Floats) -> Floats:
        return values if self.values is None else values * self.values

    def times(self, coefficients: Floats) -> Floats:
        return self.scaled(np.append(coefficients, 0).take(self.codes))

    def totals(self, values: Floats) -> Floats:
        return sum_by(self.codes, self.scaled(values), self.size + 1)[:-1]

    def cross(self, other: "Indicators", weights: Floats) -> Floats:
        if other is self:
            return np.diag(self.totals(self.scaled(weights)))
        cells = self.codes * (other.size + 1) + other.codes
        table = sum_by(cells, other.scaled(self.scaled(weights)), (self.size + 1) * (other.size + 1))
        return table.reshape(self.size + 1, -1)[:-1, :-1]


@dataclass(frozen=True, eq=False)
class Matrix:
    """The dense columns (column, row), followed by those of each set of indicators."""

    dense: Floats
    indicators: tuple[Indicators, ...] = ()

    @property
    def width(self) -> int:
        return len(self.dense) + sum(each.size for each in self.indicators)

    @property
    def height(self) -> int:
        return int(self.dense.shape[1])

    def spans(self) -> list[tuple[slice, Indicators]]:
        """Each set of indicators, after the positions of its columns."""
        end = len(self.dense)
        return [(slice(end, end := end + each.size), each) for each in self.indicators]

    def take(self, rows: Any) -> "Matrix":
        return Matrix(self.dense[:, rows], tuple(each.take(rows) for each in self.indicators))

    def absolute(self) -> "Matrix":
        unsigned = (
            Indicators(e.codes, e.size, None if e.values is None else np.abs(e.values)) for e in self.indicators
        )
        return Matrix(np.abs(self.dense), tuple(unsigned))

    def times(self, coefficients: Floats) -> Floats:
        """Each row's linear combination of the columns."""
        product = left_product(coefficients[None, : len(self.dense)], self.dense)[0]
        for span, each in self.spans():
            product += each.times(coefficients[span])
        return product

    def totals(self, values: Floats) -> Floats:
        """Each column's sum of products with `values`."""
        own = cross_product(self.dense, values[None])[:, 0]
        return np.concatenate([own, *(each.totals(values) for each in self.indicators)]) if self.indicators else own

    def gram(self, weights: Floats) -> Floats:
        return self.cross(self, weights)

    def cross(self, other: "Matrix", weights: Floats) -> Floats:
        """The weighted cross-products (column, other's column)."""
        if other is self:
            corner = weighted_gram(self.dense, weights)
        elif len(self.dense) < len(other.dense):
            corner = cross_product(self.dense * weights, other.dense)
        else:
            corner = cross_product(self.dense, other.dense * weights)
        if not self.indicators and not other.indicators:
            return corner
        product = np.zeros((self.width, other.width))
        product[: len(corner), : len(other.dense)] = corner
        for span, each in self.spans():
            product[span, : len(other.dense)] = _dense_cross(other.dense, each, weights).T
            for other_span, others in other.spans():
                product[span, other_span] = each.cross(others, weights)
        for span, each in other.spans():
            mirrored = product[span, : len(corner)].T if other is self else _dense_cross(self.dense, each, weights)
            product[: len(corner), span] = mirrored
        return product

    def filled(self) -> Floats:
        """All the columns as one dense array."""
        if not self.indicators:
            return self.dense
        whole, rows = np.zeros((self.width, self.height)), np.arange(self.height)
        whole[: len(self.dense)] = self.dense
        for span, each in self.spans():
            has = each.codes < each.size
            whole[span.start + each.codes[has], rows[has]] = 1 if each.values is None else each.values[has]
        return whole


def _dense_cross(dense: Floats, indicators: Indicators, weights: Floats) -> Floats:
    return np.array([indicators.totals(column * weights) for column in dense]).reshape(len(dense), indicators.size)

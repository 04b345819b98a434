"""Steps that scale the weights cell by cell: post-stratification, standardization and response cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surveyframe.errors import ConvergenceError, listing
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.variance.base import Copies
from surveyframe.variance.residuals import Regression
from surveyframe.variance.rows import Rows

_DENSE_CELLS = 64


def over_sample(rows: Rows, codes: Ints, size: int) -> Nesting:
    """Cells for the whole sample. Rows that a step leaves alone share one more, the last."""
    return Nesting(rows.padded(codes, size), size + 1)


@dataclass(frozen=True, eq=False)
class _CellStep:
    name: str
    cells: Nesting
    #: Names some cells, for a message.
    describe: Callable[[Ints], list[Any]]

    def _factors(self, wanted: Floats, reached: Floats, problem: str) -> Floats:
        if len(empty := np.flatnonzero((wanted != 0) & (reached <= 0))):
            raise ConvergenceError(
                f"{problem} {listing(self.describe(empty[:9]))}. Merge such cells with their neighbours."
            )
        return np.append(divide_or_zero(wanted, reached), 1.0)

    def _regression(self, fitted: Floats, slope: Floats, sizes: Floats) -> Regression:
        count, inverse = len(sizes), divide_or_zero(1.0, sizes)
        if count <= _DENSE_CELLS:
            return Regression(self.cells, np.eye(count + 1, count), fitted, slope, np.diag(inverse))
        from scipy.sparse import diags_array, eye_array

        return Regression(self.cells, eye_array(count + 1, count, format="csr"), fitted, slope, diags_array(inverse))


@dataclass(frozen=True, eq=False)
class PostStrata(_CellStep):
    totals: Floats

    def solve(self, weights: Floats, copies: Copies) -> Floats:
        return self._factors(self.totals, self.cells.sum(weights)[:-1], "No sampled weight can stand for")

    def apply(self, weights: Floats, copies: Copies, solution: Floats) -> Floats:
        return weights * solution.take(self.cells.codes)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        return self._regression(after, np.ones(len(after)), self.totals)


@dataclass(frozen=True, eq=False)
class ResponseCells(_CellStep):
    #: True also for the rows that the step leaves alone.
    responded: Bools

    def solve(self, weights: Floats, copies: Copies) -> Floats:
        return self._factors(
            self.cells.sum(weights)[:-1], self.cells.sum(weights * self.responded)[:-1], "Nobody responded in"
        )

    def apply(self, weights: Floats, copies: Copies, solution: Floats) -> Floats:
        return weights * self.responded * solution.take(self.cells.codes)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        return self._regression(after - before, np.ones(len(after)), self.cells.sum(before)[:-1])

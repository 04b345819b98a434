"""A well-conditioned basis for a model matrix, so that years and incomes cost no accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.linalg import block_rows, independent_columns, left_product, scaled_inverse
from surveyframe.numerics.matrix import Matrix

# With this much of each column left after the earlier ones, cross-products lose at most five digits.
WELL_CONDITIONED = 1e-5
_ALIASED = 1e-10


@dataclass(frozen=True)
class Basis:
    """Coefficients are `transform @` the working ones; an aliased column's is 0."""

    #: Which of the formula's columns are not aliased.
    kept: Bools
    #: (formula's column, working column)
    transform: Floats
    #: The combinations (aliased column, matrix's column) that the data cannot tell from 0.
    null_space: Floats
    #: From the dense columns to the working ones; None if they serve as they are.
    mixture: Floats | None = None
    #: The columns that are kept of each set of indicators; None if all are.
    levels: Sequence[Ints] | None = None

    @property
    def size(self) -> int:
        return int(self.transform.shape[1])

    def working(self, matrix: Matrix) -> Matrix:
        dense = matrix.dense if self.mixture is None else left_product(self.mixture, matrix.dense)
        if self.levels is None:
            return Matrix(dense, matrix.indicators)
        return Matrix(dense, tuple(each.only(kept) for each, kept in zip(matrix.indicators, self.levels, strict=True)))

    def estimable(self, matrix: Matrix) -> Bools:
        """Whether each row's linear predictor is the same whichever aliased columns are dropped."""
        found = np.ones(matrix.height, dtype=np.bool_)
        sizes = matrix.absolute() if len(self.null_space) else matrix
        for combination in self.null_space:
            found &= np.abs(matrix.times(combination)) <= 1e-7 * sizes.times(np.abs(combination))
        return found


def find_basis(matrix: Matrix, weights: Floats, order: Ints | None = None) -> Basis:
    """`order` is where the matrix's columns stand in the formula, which decides which of two aliased ones goes."""
    weights, width, dense = np.abs(weights), matrix.width, len(matrix.dense)
    order = np.arange(width) if order is None else order
    inverse, gram = np.argsort(order), matrix.gram(weights)
    lengths = np.sqrt(gram.diagonal())
    kept, recipes, mixture = np.ones(width, dtype=np.bool_), np.eye(width), None
    if not independent_columns(gram[:dense, :dense], WELL_CONDITIONED).all():
        kept[:dense], recipes[:dense, :dense] = _orthogonal(_triangle(matrix.dense, weights), lengths[:dense])
        mixture = recipes[:dense, :dense][kept[:dense]]
    levels = None
    if matrix.indicators:  # mixing these would fill them, so they are only kept or dropped
        if mixture is not None:
            gram = Matrix(left_product(mixture, matrix.dense), matrix.indicators).gram(weights)
        _drop_aliased(gram, order, kept, recipes)
        if not kept.all():
            mixture = recipes[:dense, :dense][kept[:dense]]
            _clear_aliased(kept, recipes, order)
            levels = [np.flatnonzero(kept[span]) for span, _ in matrix.spans()]
    null_space = _without_rounding(recipes[~kept], lengths)
    return Basis(kept[inverse], recipes[kept].T[inverse], null_space, mixture, levels)


def _drop_aliased(gram: Floats, order: Ints, kept: Bools, recipes: Floats) -> None:
    """Update `kept` and `recipes` from the cross-products of the columns kept so far."""
    columns = np.flatnonzero(kept)
    turn = np.argsort(order[columns])
    independent = np.empty(len(columns), dtype=np.bool_)
    independent[turn] = independent_columns(gram[np.ix_(turn, turn)], _ALIASED)
    recipes[columns[~independent]] = dependencies(gram, independent) @ recipes[columns]
    kept[columns] = independent


def _clear_aliased(kept: Bools, recipes: Floats, order: Ints) -> None:
    """Write the working columns without the aliased ones, whose coefficients must be 0."""
    for column in sorted(np.flatnonzero(~kept), key=lambda column: -order[column]):
        recipes[kept] -= np.outer(recipes[kept, column], recipes[column] / recipes[column, column])


def _triangle(matrix: Floats, weights: Floats) -> Floats:
    """R of the weighted matrix's QR decomposition, a block of rows at a time."""
    triangle, step = np.zeros((0, len(matrix))), max(block_rows(len(matrix)), 4 * len(matrix))
    for start in range(0, len(weights), step):
        block = matrix[:, start : start + step] * np.sqrt(weights[start : start + step])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block.T]), mode="r"))
    return triangle


def _orthogonal(triangle: Floats, lengths: Floats) -> tuple[Bools, Floats]:
    """Gram-Schmidt in the columns' order, so that of two aliased columns the later one goes, as in R.

    Returns which columns are kept, and each as a combination of the originals: of length 1, or 0 if it is aliased.
    """
    columns = len(lengths)
    vectors, recipes = np.zeros((columns, len(triangle))), np.eye(columns)
    kept = np.zeros(columns, dtype=np.bool_)
    for column in range(columns):
        rest = triangle[:, column].copy()
        for _ in range(2):
            overlap = vectors[:column] @ rest
            rest -= overlap @ vectors[:column]
            recipes[column] -= overlap @ recipes[:column]
        if (length := np.linalg.norm(rest)) > _ALIASED * lengths[column]:
            kept[column], vectors[column] = True, rest / length
            recipes[column] /= length
    return kept, recipes


def dependencies(gram: Floats, kept: Bools) -> Floats:
    """For each column that is not `kept`, the combination of it and the kept ones that is 0."""
    combinations = np.eye(len(gram))[~kept]
    if len(combinations):
        combinations[:, kept] = -gram[np.ix_(~kept, kept)] @ scaled_inverse(gram[np.ix_(kept, kept)], 1e-14)
    return combinations


def _without_rounding(null_space: Floats, lengths: Floats) -> Floats:
    sizes = np.abs(null_space) * lengths
    return np.where((sizes < 1e-8 * sizes.max(axis=1, keepdims=True, initial=0)) & (lengths > 0), 0, null_space)

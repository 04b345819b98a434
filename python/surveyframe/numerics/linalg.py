"""Small dense linear algebra, on matrices of cross-products."""

import math

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats

# Threaded BLAS stalls when another process holds a core. Products this small stay on one thread, and in cache.
_SERIAL_FLOPS = 200_000
# Rounding error leaves less than this of an aliased column.
_SURELY_NEGATIVE = 1e-7


def block_rows(columns: int) -> int:
    """How many rows of a matrix with so many columns to multiply at once."""
    return max(_SERIAL_FLOPS // max(columns * columns, 16), 16 if columns <= 112 else 256)


def cross_product(left: Floats, right: Floats) -> Floats:
    """`left @ right.T` for wide matrices, in blocks."""
    step = block_rows(math.isqrt(len(left) * len(right)))
    if left.shape[1] <= step:
        return left @ right.T
    product = np.zeros((len(left), len(right)))
    for start in range(0, left.shape[1], step):
        product += left[:, start : start + step] @ right[:, start : start + step].T
    return product


def weighted_gram(matrix: Floats, weights: Floats) -> Floats:
    """`matrix @ diag(weights) @ matrix.T`, without a second copy of the matrix."""
    step = 8 * block_rows(len(matrix))
    if len(weights) <= step:
        return cross_product(matrix * weights, matrix)
    gram = np.zeros((len(matrix), len(matrix)))
    for start in range(0, matrix.shape[1], step):
        block = matrix[:, start : start + step]
        gram += cross_product(block * weights[start : start + step], block)
    return gram


def left_product(small: Floats, wide: Floats) -> Floats:
    """`small @ wide`, in blocks."""
    step = max(_SERIAL_FLOPS // max(small.size, 32), 256)
    if wide.shape[1] <= step:
        return small @ wide
    product = np.empty((len(small), wide.shape[1]))
    for start in range(0, wide.shape[1], step):
        np.matmul(small, wide[:, start : start + step], out=product[:, start : start + step])
    return product


def independent_columns(gram: Floats, tolerance: float = 1e-10, *, signed: bool = False) -> Bools:
    """Which columns are no combination of earlier ones, judged from their cross-products.

    A column goes when the earlier ones leave less than `tolerance` of its sum of squares, so of two aliased columns
    the later one is dropped, as in R. `signed` allows for negative weights, under which what is left can be below 0.
    """
    lengths = np.sqrt(np.abs(gram.diagonal()))
    kept = lengths > 0
    if not kept.all():
        gram, lengths = gram[np.ix_(kept, kept)], lengths[kept]
    scaled = gram / lengths / lengths[:, None]
    try:
        if (np.linalg.cholesky(scaled).diagonal() ** 2 > tolerance).all():
            return kept
    except np.linalg.LinAlgError:
        pass
    factor, signs = np.zeros_like(scaled), np.zeros(len(scaled))
    for column in range(len(scaled)):
        left = scaled[column:, column] - factor[column:, :column] @ (factor[column] * signs)[:column]
        if left[0] > tolerance or (signed and left[0] < -_SURELY_NEGATIVE):
            factor[column:, column], signs[column] = left / np.sqrt(abs(left[0])), np.sign(left[0])
    kept[kept] = signs != 0
    return kept


def scaled_inverse(gram: Floats, tolerance: float = 1e-10) -> Floats:
    """A generalized inverse: that of the independent columns, with zeros for the others."""
    kept = independent_columns(gram, tolerance, signed=True)
    block = np.ix_(kept, kept)
    lengths = np.sqrt(np.abs(gram.diagonal()[kept]))
    scales = np.outer(lengths, lengths)
    inverse = np.zeros_like(gram)
    inverse[block] = np.linalg.inv(gram[block] / scales) / scales
    return inverse

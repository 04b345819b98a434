"""Hadamard matrices, whose columns are balanced and orthogonal signs."""

import math

import numpy as np
from numpy.typing import NDArray


def hadamard(least: int) -> NDArray[np.int8]:
    """A Hadamard matrix of at least that order whose first column is all ones."""
    order = max(4 * math.ceil(least / 4), 4)
    while (matrix := _construct(order)) is None:
        order += 4
    return matrix * matrix[:, :1]


def _construct(order: int) -> NDArray[np.int8] | None:
    """Paley's first construction, doubled as often as needed by Sylvester's."""
    if order == 1:
        return np.ones((1, 1), dtype=np.int8)
    prime = order - 1
    if order % 4 == 0 and all(prime % divisor for divisor in range(2, math.isqrt(prime) + 1)):
        character = np.full(prime, -1, dtype=np.int8)
        character[np.arange(prime) ** 2 % prime] = 1
        matrix = np.ones((order, order), dtype=np.int8)
        matrix[1:, 0] = -1
        matrix[1:, 1:] = np.lib.stride_tricks.sliding_window_view(np.tile(character, 2), prime)[prime:0:-1]
        return matrix
    half = _construct(order // 2) if order % 2 == 0 else None
    return None if half is None else np.block([[half, half], [half, -half]])

"""Telling whether two passes saw the same rows, in whatever order and batches."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl

from surveyframe.formula.columns import LARGEST, numbers
from surveyframe.numerics.arrays import Floats

# An engine's own sums of floats may differ in their last bits from run to run.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Fingerprint:
    rows: int
    #: The sum of each row's hash of the columns that are no floats. None if only the rows were counted.
    hashed: int | None = None
    #: (2, column): each float column's products with itself and with the column before, the first being the hash.
    products: Floats | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Fingerprint":
        """A chunk at a time, which needs no copy and stays in the cache."""
        lengths = frame.to_series().chunk_lengths()
        first, *others = (
            cls._of_chunk(frame.slice(*run)) for run in zip(accumulate([0, *lengths]), lengths, strict=False)
        )
        return sum(others, first)

    @classmethod
    def _of_chunk(cls, frame: pl.DataFrame) -> "Fingerprint":
        exact = [series for series in frame if not series.dtype.is_float()]
        hashes = pl.DataFrame(exact).hash_rows().to_numpy() if exact else np.zeros(frame.height, dtype=np.uint64)
        before = hashes.astype(np.uint8) + 256.0
        products = [[np.einsum("i,i->", before, before)] * 2]
        for values in (numbers(series) for series in frame if series.dtype.is_float()):
            if not (square := np.einsum("i,i->", values, values)) < LARGEST**2:
                values = np.where(np.abs(values) < LARGEST, values, -1.0)
                square = np.einsum("i,i->", values, values)
            products.append([square, np.einsum("i,i->", values, before)])
            before = values
        return cls(frame.height, int(hashes.sum()), np.array(products).T)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        if self.hashed is None or other.hashed is None:
            return Fingerprint(self.rows + other.rows)
        assert self.products is not None
        assert other.products is not None
        return Fingerprint(self.rows + other.rows, (self.hashed + other.hashed) % 2**64, self.products + other.products)

    def matches(self, other: "Fingerprint") -> bool:
        if self.products is None or other.products is None:
            return self.rows == other.rows
        squares = self.products[0]
        sizes = np.array([squares, np.sqrt(squares * np.append(squares[0], squares[:-1]))])
        close = (np.abs(self.products - other.products) <= _TOLERANCE * sizes).all()
        return (self.rows, self.hashed) == (other.rows, other.hashed) and bool(close)

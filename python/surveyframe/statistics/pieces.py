"""Exact quantiles from a distribution that is known only in pieces, of which those that matter are split further."""

from dataclasses import dataclass, fields

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import ranges, sum_by
from surveyframe.statistics.quantiles import Distribution
from surveyframe.variance.rows import Groups, Rows

#: One splitting makes about so many new pieces at most.
NEW_PIECES = 1 << 18
_FEWEST_PARTS, _MOST_PARTS = 16, 1 << 14


@dataclass(frozen=True)
class Pieces:
    """Runs of sorted values within groups, in order. One whose ends are equal is a single value."""

    group: Ints
    low: Floats
    high: Floats
    weight: Floats
    count: Floats
    #: Pieces of two batches that have the same label are one.
    label: Floats

    def take(self, kept: Ints | Bools) -> "Pieces":
        return Pieces(*(getattr(self, field.name)[kept] for field in fields(self)))

    def joined(self, other: "Pieces") -> "Pieces":
        return Pieces(*(np.concatenate([getattr(each, f.name) for each in (self, other)]) for f in fields(self)))

    def in_order(self) -> "Pieces":
        return self.take(np.lexsort((self.low, self.group)))

    def __add__(self, other: "Pieces") -> "Pieces":
        return self.joined(other).merged()

    def merged(self) -> "Pieces":
        """Among sorted pieces those of one label are neighbours. Single values that have none join their equals."""
        own = self.in_order()
        same = (own.label[1:] == own.label[:-1]) | ((own.low[1:] == own.low[:-1]) & (own.group[1:] == own.group[:-1]))
        starts = np.flatnonzero(np.append(True, ~same))[: len(own.low)]
        sums = (np.add.reduceat(values, starts) for values in (own.weight, own.count))
        high = np.maximum.reduceat(own.high, starts)
        return Pieces(own.group[starts], own.low[starts], high, next(sums), next(sums), own.label[starts])


@dataclass(frozen=True)
class Splitting:
    """Pieces to split into parts of equal width, or if they have few rows into their single values."""

    pieces: Pieces

    @classmethod
    def of_groups(cls, counts: Floats, low: float, high: float) -> "Splitting":
        """Each group is one piece."""
        size = len(counts)
        return cls(Pieces(np.arange(size), np.full(size, low), np.full(size, high), counts, counts, np.zeros(size)))

    def parts(self, group: Ints, values: Floats, weights: Floats) -> Pieces:
        """From some rows. Those of several batches add up."""
        pieces = self.pieces
        piece, inside = self._locate(group, values)
        piece, values, weights = piece[inside], values[inside], weights[inside]
        share = NEW_PIECES // len(pieces.low)
        if (listed := (pieces.count <= share).take(piece)).all():
            return _single(pieces.group[piece], values, weights)
        singles = _single(pieces.group[piece[listed]], values[listed], weights[listed])
        if listed.any():
            piece, values, weights = piece[~listed], values[~listed], weights[~listed]
        return singles + self._binned(piece, values, weights, min(max(share, _FEWEST_PARTS), _MOST_PARTS))

    def _locate(self, group: Ints, values: Floats) -> tuple[Ints, Ints]:
        """Each row's piece, and the rows that have one."""
        pieces = self.pieces
        if np.array_equal(pieces.group, np.arange(group.max(initial=0) + 1)):
            piece = group
        else:  # complex numbers sort by their real part first
            piece = np.searchsorted(pieces.group + 1j * pieces.low, group + 1j * values, side="right") - 1
        inside = (pieces.group.take(piece) == group) & (values >= pieces.low.take(piece))
        return piece, np.flatnonzero(inside & (values <= pieces.high.take(piece)))

    def _binned(self, piece: Ints, values: Floats, weights: Floats, count: int) -> Pieces:
        pieces, size = self.pieces, len(self.pieces.low) * count
        shares = divide_or_zero(values - pieces.low.take(piece), (pieces.high - pieces.low).take(piece))
        bins = piece * count + np.minimum((shares * count).astype(np.intp), count - 1)
        low, high, counts = np.full(size, np.inf), np.full(size, -np.inf), sum_by(bins, None, size)
        np.minimum.at(low, bins, values)
        np.maximum.at(high, bins, values)
        every = Pieces(
            pieces.group.repeat(count),
            low,
            high,
            sum_by(bins, weights, size),
            counts,
            np.arange(size, dtype=np.float64),
        )
        return every.take(counts > 0)


def _single(group: Ints, values: Floats, weights: Floats) -> Pieces:
    return Pieces(group, values, values, weights, np.ones(len(values)), np.full(len(values), np.nan)).merged()


class InPieces(Distribution):
    """A piece's first and last row stand for themselves, with its mean weight, and one row for all between.

    A quantile is exact unless it read a row of a piece that is no single value. `unsure` then marks the piece.
    """

    def __init__(self, pieces: Pieces, size: int) -> None:
        self.pieces, self.unsure = pieces, np.zeros(len(pieces.low), dtype=np.bool_)
        lengths = np.minimum(pieces.count, 3).astype(np.intp)
        self.piece = piece = np.repeat(np.arange(len(lengths)), lengths)
        between = (ranges(np.zeros_like(lengths), lengths) == 1) & (lengths[piece] == 3)
        weights = (pieces.weight / pieces.count)[piece] * np.where(between, pieces.count[piece] - 2, 1)
        groups = Groups(Rows(None, weights, len(weights)), pieces.group[piece], size)
        super().__init__(groups, np.arange(len(piece), dtype=np.float64), None)
        self.unsorted, self.even_shares = pieces.low[piece], self.shares
        self.sizes = sum_by(pieces.group, pieces.count, size).astype(np.intp)

    def _inside(self, positions: Ints) -> Ints:
        inside = super()._inside(positions)
        read = self.piece[inside].ravel()
        self.unsure[read] = self.pieces.low[read] < self.pieces.high[read]
        return inside

    def to_split(self) -> Bools:
        """With their neighbours, into which a quantile may move when they are split."""
        near = self.unsure.copy()
        near[1:] |= self.unsure[:-1]
        near[:-1] |= self.unsure[1:]
        return near & (self.pieces.low < self.pieces.high)

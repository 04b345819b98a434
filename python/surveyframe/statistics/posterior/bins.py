"""The bins of amounts that a distribution puts its masses in."""

from dataclasses import dataclass

import numpy as np

from surveyframe.devices.linear import Pairs
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import sum_by


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin k runs from edges[k] to edges[k + 1], and its mass is spread evenly. An edge given twice is an atom.

    If the amounts are multiples of `unit`, the edges lie halfway between multiples, and an atom is a bin of one.
    """

    edges: Floats
    unit: float | None

    @classmethod
    def around(cls, edges: Floats, atoms: Floats, unit: float | None) -> "Bins":
        """Bins near these edges, cut so that each atom has one to itself."""
        if unit is None:
            return cls(np.sort(np.concatenate([np.setdiff1d(edges, atoms), atoms, atoms])), None)
        steps = np.rint(atoms / unit)
        ends = [np.floor(edges.min() / unit) - 1, np.ceil(edges.max() / unit)]
        return cls((np.unique(np.concatenate([np.floor(edges / unit), steps - 1, steps, ends])) + 0.5) * unit, unit)

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @property
    def centres(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def single(self) -> Bools:
        """Which bins hold one amount only."""
        return self.widths <= 1.5 * (self.unit or 0)

    def holding(self, amounts: Floats) -> Ints:
        """Each amount's bin; the nearest for one outside them all."""
        first = np.searchsorted(self.edges, amounts)
        on_edge = self.edges.take(first, mode="clip") == amounts
        return (first - ~on_edge).clip(0, self.size - 1)

    def position(self, amounts: Floats) -> Floats:
        """How many bins lie at or below each amount, with the part of the bin that it cuts."""
        if self.unit is not None:
            amounts = (np.floor(amounts / self.unit) + 0.5) * self.unit
        return np.interp(amounts, self.edges, np.arange(self.size + 1.0))

    def moved(self, masses: Floats, other: "Bins") -> Floats:
        """The masses that the same distribution has in other bins."""
        ends = np.where(np.append(other.widths == 0, False), np.nextafter(other.edges, -np.inf), other.edges)
        below = np.interp(ends, self.edges, np.append(0, np.cumsum(masses)))
        below[0], below[-1] = 0, masses.sum()
        return np.maximum(np.diff(below), 0)

    def answers_below(self, pairs: Pairs, z: Floats) -> Floats:
        """The chance (z, bin) that a person draws one of the pairs and answers at most z."""
        position = self.position((z[:, None] - pairs.plus) / pairs.times)
        whole, signed = position.astype(np.intp), np.sign(pairs.times) * pairs.chances
        part, width = (position - whole) * signed, self.size + 2
        places = (whole + width * np.arange(len(z))[:, None]).ravel()
        ends = sum_by(places, (signed - part).ravel(), len(z) * width) + sum_by(
            places + 1, part.ravel(), len(z) * width
        )
        beyond = np.cumsum(ends.reshape(len(z), width)[:, ::-1], axis=1)[:, -2:0:-1]
        return beyond + pairs.chances[pairs.times < 0].sum()


def weighted_quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    """`count` + 1 points from the least of the sorted values to the greatest, with equal weight between them."""
    running = np.cumsum(weights) - weights / 2
    return np.interp(np.linspace(running[0], running[-1], count + 1), running, values)


def even_steps(low: float, high: float, scale: float, count: int) -> Floats:
    """Equal steps in asinh(y/scale): even near 0, and in proportion to the size beyond `scale`."""
    steps = scale * np.sinh(np.linspace(np.arcsinh(low / scale), np.arcsinh(high / scale), count + 1))
    steps[0], steps[-1] = low, high
    return steps


def typical_size(values: Floats, weights: Floats) -> float:
    """The weighted median of the values' sizes, zeros apart."""
    sizes, weights = np.abs(values[values != 0]), weights[values != 0]
    if len(sizes) == 0:
        return 1.0
    order = np.argsort(sizes)
    running = np.cumsum(weights[order])
    return float(sizes[order[np.searchsorted(running, running[-1] * (0.5 - 1e-9))]])


def every_multiple(quantiles: Floats, unit: float | None, most: float) -> Floats:
    """The multiples of `unit` between all but the outermost quantiles, unless there are more than `most`."""
    low, high = quantiles[1], quantiles[-2]
    if unit is None or (high - low) / unit > most:
        return np.zeros(0)
    return np.arange(np.floor(low / unit) - 1, np.ceil(high / unit) + 1) * unit + unit / 4

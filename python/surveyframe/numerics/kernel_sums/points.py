"""Points in groups, sorted so that neighbours can be found by bisection."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import group_starts, run_starts, sort_codes

# Just over a bandwidth, so that a compact kernel's window never passes the next panel.
PANEL_WIDTH = 1.01
# Points may lie this many bandwidths from 0. Then a group and a panel fit in one 64-bit key.
FURTHEST = 1e11
_KEYS_A_GROUP = 2**38


@dataclass(frozen=True)
class Panels:
    """The occupied stretches of a line. Adjacent panels of a group have consecutive keys."""

    keys: NDArray[np.int64]
    starts: Ints  # each panel's first point, and the number of points last
    of_point: Ints
    offsets: Floats  # of each point from its panel's middle


@dataclass(frozen=True)
class Points:
    """Coordinates (a row for each dimension), sorted by group and then by the first coordinate."""

    coords: Floats
    starts: Ints  # each group's first point, and the number of points last

    def __len__(self) -> int:
        return self.coords.shape[1]

    @property
    def dimensions(self) -> int:
        return len(self.coords)

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def group(self) -> Ints:
        return self.each(np.arange(self.groups))

    def each(self, by_group: NDArray[Any]) -> NDArray[Any]:
        """A value for each group (on the last axis), given to each of its points."""
        return np.repeat(by_group, self.sizes, axis=-1)

    def sum(self, values: Floats) -> Floats:
        """Totals by group along the last axis. No group may be empty."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def sum_any(self, values: Floats) -> Floats:
        """As `sum`, where groups may be empty."""
        totals, filled = np.zeros((*values.shape[:-1], self.groups)), self.sizes > 0
        totals[..., filled] = np.add.reduceat(values, self.starts[:-1][filled], axis=-1)
        return totals

    def take(self, rows: Ints) -> "Points":
        """The points at some ascending positions."""
        return Points(self.coords[:, rows], np.searchsorted(rows, self.starts))

    def along(self, axis: int) -> "Points":
        """One coordinate alone, sorted within the groups."""
        line = self.coords[axis : axis + 1]
        return sort_points(line, self.group, self.groups) if axis else Points(line, self.starts)

    def scaled(self, origin: Floats, unit: Floats) -> "Points":
        """In other units; `origin` and `unit` have a column for each group."""
        return Points((self.coords - self.each(origin)) / self.each(unit), self.starts)

    def locate(self, group: Ints, values: Floats, side: Literal["left", "right"] = "left") -> Ints:
        """`searchsorted` on the first coordinate, within each value's group."""
        if self.groups == 1:
            return np.searchsorted(self.coords[0], values, side)
        return np.searchsorted(self._keys, group + 1j * values, side)

    @cached_property
    def _keys(self) -> NDArray[np.complex128]:
        return self.group + 1j * self.coords[0]  # numpy orders complex numbers by real part, then imaginary

    def nearer(self, group: Ints, values: Floats, before: Ints, after: Ints) -> tuple[Ints, Floats]:
        """Which of two candidate points on a line is nearer, and how far: infinite if neither is in the group."""
        line, last = self.coords[0], len(self) - 1
        behind = np.where(before >= self.starts[group], values - line[before], np.inf)
        ahead = np.where(after < self.starts[group + 1], line[np.minimum(after, last)] - values, np.inf)
        return np.where(behind <= ahead, before, after), np.minimum(behind, ahead)

    def nearest(self, group: Ints, values: Floats) -> tuple[Ints, Floats]:
        """The point on a line that is nearest to each value within its group, and how far it is."""
        after = self.locate(group, values)
        return self.nearer(group, values, after - 1, after)

    def distinct(self) -> tuple["Points", Floats]:
        """Each run of equal points once, and its length."""
        first = np.ones(len(self) + 1, dtype=np.bool_)
        first[1:-1] = (self.coords[:, 1:] != self.coords[:, :-1]).any(axis=0)
        first[self.starts] = True
        starts = np.flatnonzero(first)
        return self.take(starts[:-1]), np.diff(starts).astype(np.float64)

    @cached_property
    def panels(self) -> Panels:
        position = np.floor(self.coords[0] / PANEL_WIDTH)
        keys = position.astype(np.int64) + self.group.astype(np.int64) * _KEYS_A_GROUP
        starts = run_starts(keys)
        of_point = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return Panels(keys[starts[:-1]], starts, of_point, self.coords[0] - (position + 0.5) * PANEL_WIDTH)


def arrange(coords: Floats, group: Ints, groups: int) -> tuple[Points, Ints]:
    """The points sorted, and the original position of each."""
    order = np.argsort(coords[0]) if len(coords) == 1 else np.lexsort(coords[::-1])
    if groups > 1:
        order = order[sort_codes(group[order], groups)]
    return Points(coords[:, order], group_starts(group, groups)), order


def sort_points(coords: Floats, group: Ints, groups: int) -> Points:
    """As `arrange`, for when the original positions do not matter: sorting values is several times faster."""
    if groups == len(coords) == 1:
        return Points(np.sort(coords), np.array([0, coords.shape[1]]))
    return arrange(coords, group, groups)[0]

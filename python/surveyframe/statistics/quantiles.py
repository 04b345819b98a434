"""Weighted quantiles and ranks, for all groups at once."""

from copy import copy
from functools import cached_property
from typing import Literal, Self, TypeAlias, get_args

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.sorting import sort_within
from surveyframe.variance.rows import Groups

#: Hyndman and Fan (1996), weighted: the k-th value lies at (C_k - a w_k) / (C_n + b w_n), C being cumulated weight.
_INTERPOLATING = {
    "hf4": (0, 0),
    "hf5": (1 / 2, 0),
    "hf6": (0, 1),
    "hf7": (1, -1),
    "hf8": (1 / 3, 1 / 3),
    "hf9": (3 / 8, 1 / 4),
}
Rule: TypeAlias = Literal["math", "school", "shahvaish", "hf1", "hf2", "hf3", "hf4", "hf5", "hf6", "hf7", "hf8", "hf9"]
RULES = get_args(Rule)
# A share this close to a step of the distribution is on it, whatever the scale of the weights.
_ON_STEP = 1e-10


class Distribution:
    """Values sorted within groups, with their weights cumulated so that each group adds 1."""

    def __init__(self, groups: Groups, values: Floats, present: Bools | None) -> None:
        codes, weights = groups.codes, groups.rows.weights
        self.rows = None if present is None else np.flatnonzero(present)
        if self.rows is not None:
            values, weights, codes = values[self.rows], weights[self.rows], None if codes is None else codes[self.rows]
        self.order = sort_within(codes, groups.size, values)
        self.unsorted = values
        self.counts = groups.total(present).astype(np.intp)
        #: How many rows those stand for.
        self.sizes = self.counts
        self.ends = np.cumsum(self.counts)
        self.starts = self.ends - self.counts
        self.totals = groups.weighted_total(present)
        self.shares = weights.take(self.order)
        self.shares /= self._at_rows(np.where(self.totals > 0, self.totals, 1))

    def reweighted(self, weights: Floats) -> Self:
        """Under other weights for the groups' rows, with no new sort."""
        other = copy(self)
        for name in ("cumulative", "bases", "even_shares", "_has_negative_weights"):
            vars(other).pop(name, None)
        other.shares = weights.take(self.sorted_rows)
        other.totals = self._sums(other.shares)
        other.shares /= self._at_rows(np.where(other.totals > 0, other.totals, 1))
        return other

    @cached_property
    def sorted_rows(self) -> Ints:
        """Where each sorted value stands among the groups' rows."""
        return self.order if self.rows is None else self.rows[self.order]

    def _sums(self, values: Floats) -> Floats:
        sums, filled = np.zeros(len(self.counts)), self.counts > 0
        sums[filled] = np.add.reduceat(values, self.starts[filled])
        return sums

    def _at_rows(self, by_group: Floats) -> Floats:
        return by_group if len(by_group) == 1 else np.repeat(by_group, self.counts)

    @cached_property
    def cumulative(self) -> Floats:
        return np.cumsum(self.shares)

    @cached_property
    def bases(self) -> Floats:
        return np.where(self.starts > 0, self.cumulative[self.starts - 1], 0)

    @cached_property
    def runs(self) -> tuple[Ints, Ints]:
        """Where each run of tied values starts, and how long it is."""
        values = self.unsorted.take(self.order)
        new = np.concatenate([[True], values[1:] != values[:-1]])
        new[self.starts[self.counts > 0]] = True
        starts = np.flatnonzero(new)
        return starts, np.diff(starts, append=len(values))

    @cached_property
    def even_shares(self) -> Floats:
        """With tied rows given their mean weight, so that the order of rows does not matter."""
        starts, lengths = self.runs
        return np.repeat(np.add.reduceat(self.shares, starts) / lengths, lengths)

    def quantiles(self, shares: Floats, rule: str) -> Floats:
        """The quantiles at `shares` (..., group); NaN outside 0 to 1, or for a group without weight."""
        valid = (shares >= -_ON_STEP) & (shares <= 1 + _ON_STEP) & (self.totals > 0)
        if not valid.any():
            return np.full(valid.shape, np.nan)
        shares = np.where(valid, shares, 0)
        found = (
            self._interpolated(shares, rule) if rule in (*_INTERPOLATING, "shahvaish") else self._stepped(shares, rule)
        )
        return np.where(valid, found, np.nan)

    def _inside(self, positions: Ints) -> Ints:
        return np.maximum(np.minimum(np.maximum(positions, self.starts), self.ends - 1), 0)

    def _value(self, positions: Ints) -> Floats:
        return self.unsorted[self.order[self._inside(positions)]]

    def _last_at_or_below(self, marks: Floats, targets: Floats) -> Ints:
        if self._has_negative_weights:  # the last crossing counts, within each group
            offsets = np.ptp(marks) * np.arange(len(self.counts))
            marks, targets = np.minimum.accumulate((marks + self._at_rows(offsets))[::-1])[::-1], targets + offsets
        return np.searchsorted(marks, targets + _ON_STEP, side="right") - 1

    @cached_property
    def _has_negative_weights(self) -> bool:
        return bool(self.shares.min() < 0)

    def _stepped(self, shares: Floats, rule: str) -> Floats:
        targets = self.bases + shares
        below = self._last_at_or_below(self.cumulative, targets)
        lower, upper = self._value(below), self._value(below + 1)
        on_step = (below >= self.starts) & (self.cumulative[self._inside(below)] >= targets - _ON_STEP)
        if rule in ("school", "hf2"):
            return np.where(on_step, (lower + upper) / 2, upper)
        if rule == "hf3":
            starts = self.runs[0]
            on_step &= (np.searchsorted(starts, below, side="right") - np.searchsorted(starts, self.starts)) % 2 == 0
        return np.where(on_step, lower, upper)

    def _interpolated(self, shares: Floats, rule: str) -> Floats:
        even = self.even_shares
        own, last = _INTERPOLATING.get(rule, (1 / 2, 0))
        marks = np.cumsum(even) - own * even
        if rule == "shahvaish":  # Shah and Vaish (2006)
            targets = self.bases + (shares * (self.sizes + 1) - 1 / 2) / np.maximum(self.sizes, 1)
            return self._value(self._last_at_or_below(marks, targets))
        targets = self.bases + shares * (1 + last * even[self._inside(self.ends - 1)]) if last else self.bases + shares
        below = self._last_at_or_below(marks, targets)
        left, right = marks[self._inside(below)], marks[self._inside(below + 1)]
        past = targets - left
        fraction = np.clip(divide_or_zero(np.where(past <= _ON_STEP, 0, past), right - left), 0, 1)
        lower = self._value(below)
        return lower + fraction * (self._value(below + 1) - lower)

    def midranks(self, length: int) -> Floats:
        """Each row's share of its group's weight that lies below it, plus half of what ties with it."""
        ranks = np.full(length, 0.5)
        if len(self.order):
            starts, lengths = self.runs
            middles = self.cumulative[starts + lengths - 1] - np.add.reduceat(self.shares, starts) / 2
            ranks[self.sorted_rows] = np.repeat(middles, lengths) - self._at_rows(self.bases)
        return ranks

"""Who is at risk at each event time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.numerics.runs import Runs
from surveyframe.numerics.sorting import sort_within

#: Times this close, beside their size, are tied: sums and differences of decimals miss each other by less.
TIED = 1e-10


class FollowUp(NamedTuple):
    """Each row is at risk after `start`, up to and at `stop`."""

    #: None if all rows are at risk from the beginning.
    start: Floats | None
    stop: Floats
    event: Bools

    def take(self, rows: Ints | None) -> "FollowUp":
        if rows is None:
            return self
        return FollowUp(None if self.start is None else self.start[rows], self.stop[rows], self.event[rows])


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Each stratum has a run of slots: one for its beginning, at which nobody fails, and one for each event time.

    A row is at risk in the slots after `first`, up to and in `last`.
    """

    strata: Runs
    #: By slot; -inf for a beginning.
    times: Floats
    #: None if all rows are at risk from the beginning.
    first: Ints | None
    last: Ints
    event: Bools

    @classmethod
    def of(cls, follow_up: FollowUp, strata: Ints | None = None, count: int = 1) -> "RiskSets":
        start, times, marks = follow_up
        rows = len(times)
        if start is not None:
            times, marks = np.concatenate([times, start]), np.concatenate([marks, np.zeros(rows, dtype=np.bool_)])
            strata = None if strata is None else np.tile(strata, 2)
        order = sort_within(strata, count, times)
        sizes = np.array([len(times)]) if strata is None else np.bincount(strata, minlength=count)
        runs, slot_times, sorted_slots = _slots(times.take(order), marks.take(order), sizes)
        slots = np.empty(len(times), dtype=np.intp)
        slots[order] = sorted_slots
        return cls(runs, slot_times, None if start is None else slots[rows:], slots[:rows], follow_up.event)

    @property
    def size(self) -> int:
        return len(self.times)

    @cached_property
    def failing(self) -> Ints:
        """The rows with an event."""
        return np.flatnonzero(self.event)

    @cached_property
    def failing_slots(self) -> Ints:
        return self.last.take(self.failing)

    def at_risk(self, values: Floats | None) -> Floats:
        """By slot, the sum of the values of those at risk; without values, their number."""
        return self.staying(sum_by(self.last, values, self.size), values)

    def staying(self, leaving: Floats, values: Floats | None) -> Floats:
        """The same, given the sums of those whose last slot it is."""
        return self.strata.backward(leaving if self.first is None else leaving - sum_by(self.first, values, self.size))

    def failed(self, values: Floats | None) -> Floats:
        """By slot, the sum of the values of those who fail; without values, their number."""
        return sum_by(self.failing_slots, None if values is None else values.take(self.failing), self.size)

    def while_at_risk(self, by_slot: Floats) -> Floats:
        """By row, the sum over the slots in which it is at risk. A beginning must hold 0."""
        running = self.strata.forward(by_slot)
        sums = running.take(self.last, mode="clip")  # twice as quick as checking
        return sums if self.first is None else sums - running.take(self.first, mode="clip")

    def slots_at(self, times: Floats) -> Ints:
        """The last slot (stratum, time) at or before each of some sorted times."""
        strata, width = len(self.strata.sizes), len(times) + 1
        cells = np.searchsorted(times + TIED * np.abs(times), self.times)
        cells += np.repeat(np.arange(strata) * width, self.strata.sizes)
        return np.bincount(cells, minlength=strata * width).cumsum().reshape(strata, width)[:, :-1] - 1


def _slots(times: Floats, event: Bools, sizes: Ints) -> tuple[Runs, Floats, Ints]:
    """From rows sorted by stratum and time: the strata's runs of slots, the slots' times, and each row's slot."""
    new, ends = np.ones(len(times), dtype=np.bool_), np.cumsum(sizes)
    np.greater(times[1:] * (1 - TIED), times[:-1], out=new[1:])
    new[(ends - sizes)[sizes > 0]] = True
    starts = np.flatnonzero(new)
    starts = starts[np.logical_or.reduceat(event, starts) if len(starts) < len(times) else event]
    strata = np.searchsorted(ends, starts, side="right")
    runs = Runs(np.bincount(strata, minlength=len(sizes)) + 1)
    slot_times = np.full(len(starts) + len(sizes), -np.inf)
    slot_times[np.arange(len(starts)) + strata + 1] = times.take(starts)
    steps = np.bincount(np.concatenate([starts, ends[:-1]]), minlength=len(times) + 1)
    return runs, slot_times, steps[:-1].cumsum()

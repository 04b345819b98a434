"""Sums by cell, as a fold. A cell is known by one of its rows, since codes shift as new domains and levels turn up."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from surveyframe.inference.folds.scan import Batch, NotByRow, Reader, Scan, added
from surveyframe.inference.folds.witnesses import Probe, Testimony
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.numerics.groups import compact, sum_by
from surveyframe.variance.rows import Groups, Rows


@dataclass(frozen=True, eq=False)
class Cells:
    """Some of a batch's rows, coded."""

    groups: Groups
    codes: Ints
    size: int
    #: Where the fresh rows begin.
    start: int
    by_unit: bool
    _sums: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, batch: Batch, groups: Groups, units: Nesting | None = None, present: Bools | None = None) -> "Cells":
        """By group and unit. Rows that are not `present` have cells of their own, for their group may be arbitrary."""
        rows, codes, size = groups.rows, groups.codes, max(groups.size, 1)
        splits = [] if units is None or units.size == 1 else [(rows.units(units), units.size)]
        for inner, count in splits + ([] if present is None else [(present, 2)]):
            codes, size = inner.astype(np.intp, copy=False) if codes is None else codes * count + inner, size * count
        if codes is None:
            codes = np.zeros(len(rows), dtype=np.intp)
        elif size > len(codes):  # otherwise empty cells cost less than renumbering
            codes, used = compact(codes, size)
            size = len(used)
        return cls(groups, codes, size, batch.start(rows), units is not None)

    @property
    def rows(self) -> Rows:
        return self.groups.rows

    def total(self, values: NDArray[Any] | None, *, weighted: bool = False) -> Floats:
        """Of the fresh rows; None stands for ones."""
        if (key := (id(values), weighted)) not in self._sums:
            own = None if values is None else values[self.start :]
            if weighted:
                weights = self.rows.weights[self.start :]
                own = weights if own is None else weights * own
            codes = self.codes[self.start :]
            counted = own is None and self.size == 1
            self._sums[key] = np.array([float(len(codes))]) if counted else sum_by(codes, own, self.size), values
        return self._sums[key][0]

    @cached_property
    def examples(self) -> tuple[Ints, Ints]:
        """The cells that have rows, and a row of the frame for each: the first carried one, if there is one."""
        found, start = np.full(self.size, -1), self.start
        found[self.codes[:start][::-1]] = np.arange(start)[::-1]
        if (new := (found < 0) & (self.total(None) > 0)).any():
            latest = np.empty_like(found)
            latest[self.codes[start:]] = np.arange(start, len(self.codes))
            found = np.where(new, latest, found)
        occupied = np.flatnonzero(found >= 0)
        return occupied, found[occupied] if self.rows.index is None else self.rows.index[found[occupied]]


def positions(rows: Rows, in_frame: Ints) -> Ints:
    """Where some rows of the frame stand among `rows`."""
    return in_frame if rows.index is None else np.searchsorted(rows.index, in_frame)


class Tally(NamedTuple):
    cells: Cells
    #: (column, cell), of the fresh rows.
    sums: Sequence[Floats] | Floats

    def table(self) -> "Table":
        occupied, rows = self.cells.examples
        return Table(rows, np.take(self.sums, occupied, axis=1))


@dataclass
class Sheet:
    """What is to be summed of a batch. Every batch has the same tallies and probes."""

    tallies: dict[Hashable, Tally] = field(default_factory=dict)
    #: Cells of which a row is to be kept, though nothing is summed.
    shown: list[Cells] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    #: By imputation and term.
    missing: Counter[tuple[int, str]] = field(default_factory=Counter)
    #: The sums will have to be made again, with what this pass finds.
    provisional: bool = False


class Table(NamedTuple):
    #: A row of the frame for each cell.
    rows: Ints
    #: (column, cell)
    sums: Floats

    def placed(self, rows: Rows, count: int | None = None) -> Floats:
        """(column, row) for the first `count` rows: each cell's sums at its own row, and 0 at the others."""
        found = np.zeros((len(self.sums), len(rows) if count is None else count))
        found[:, positions(rows, self.rows)] = self.sums
        return found

    def by(self, groups: Groups) -> Floats:
        """(column, group)"""
        if groups.codes is None:
            return self.sums.sum(axis=1, keepdims=True)
        return _gathered(groups.codes[positions(groups.rows, self.rows)], self.sums, groups.size)


def _gathered(codes: Ints, sums: Floats, size: int) -> Floats:
    if len(sums) <= 8:
        return np.array([sum_by(codes, column, size) for column in sums]).reshape(len(sums), size)
    found = np.zeros((size, len(sums)))
    np.add.at(found, codes, sums.T)
    return found.T


@dataclass
class Summed:
    """Its rows are numbered as if `kept` followed the reader's front."""

    kept: pl.DataFrame
    tables: dict[Hashable, Table]
    testimony: list[Testimony]
    missing: Counter[tuple[int, str]]
    provisional: bool
    learnt: Floats | None


def tallied(scan: Scan, sheet: Callable[[Batch], Sheet], *, again: bool = True) -> tuple[Scan, Summed]:
    """One pass. The scan that comes back carries a row for every cell and every sampling unit."""
    reader = scan.reader
    found = scan.fold(_Tallying(reader, sheet), lambda state: again or state.provisional)
    front = pl.concat([reader.front, found.kept], rechunk=True)
    scan = scan.knowing(front=front, learnt=found.learnt)
    if reader.batching.rereads:
        scan = scan.knowing(sizes=found.tables["strata"].placed(everyone(np.empty(front.height)))[0])
    return scan, found


def everyone(weights: Floats) -> Rows:
    return Rows(None, weights, len(weights))


@dataclass(frozen=True)
class _Tallying:
    reader: Reader
    sheet: Callable[[Batch], Sheet]

    def step(self, state: Summed | None, batch: pl.DataFrame) -> Summed:
        learnt = self.reader.learnt
        if learnt is None:
            learnt = self.reader.batching.learn(None if state is None else state.learnt, batch)
        return self._combined([] if state is None else [state], batch, learnt)

    def least(self, state: Summed | None) -> int:
        """So that carrying the kept rows no more than doubles the work."""
        return self.reader.front.height + (0 if state is None else state.kept.height)

    def merge(self, states: Sequence[Summed]) -> Summed:
        known = self.reader.learnt
        return self._combined(states, None, added([state.learnt for state in states]) if known is None else known)

    def _combined(self, states: Sequence[Summed], fresh: pl.DataFrame | None, learnt: Floats | None) -> Summed:
        batch, front = self.reader.batch([state.kept for state in states], fresh), self.reader.front.height
        sheet = self.sheet(batch)
        self._add_units(batch, sheet)
        tallies, shift = {key: Tally(cells, np.array(sums)) for key, (cells, sums) in sheet.tallies.items()}, 0
        for state in states:
            moved = partial(_moved, front, shift)
            _add_earlier(state, tallies, moved)
            if not sheet.provisional:
                check_testimony(sheet.probes, [each._replace(rows=moved(each.rows)) for each in state.testimony])
            shift += state.kept.height
        testimony = [] if sheet.provisional else [probe.testimony() for probe in sheet.probes]
        cells = dict.fromkeys([*(tally.cells for tally in tallies.values()), *sheet.shown])
        kept = _distinct([np.arange(front), *(each.examples[1] for each in cells), *(each.rows for each in testimony)])
        place = np.empty(batch.frame.height, dtype=np.intp)
        place[kept] = np.arange(len(kept))
        rows = {each: place[each.examples[1]] for each in cells}
        tables = {key: tally.table()._replace(rows=rows[tally.cells]) for key, tally in tallies.items()}
        testimony = [each._replace(rows=place[each.rows]) for each in testimony]
        missing = sum((state.missing for state in states), sheet.missing)
        return Summed(_taken(batch.frame, kept[front:]), tables, testimony, missing, sheet.provisional, learnt)

    def _add_units(self, batch: Batch, sheet: Sheet) -> None:
        """Units without a row in any cell are still part of the design."""
        batching = self.reader.batching
        together, units = everyone(batch.base.weights).together, batching.units(batch.base)
        if batching.rereads:
            strata = Cells.of(batch, together, units)
            sheet.tallies["strata"] = Tally(strata, [strata.total(None)])
        elif not any(tally.cells.rows.index is None and tally.cells.by_unit for tally in sheet.tallies.values()):
            sheet.shown.append(Cells.of(batch, together, units))


def _moved(front: int, shift: int, rows: Ints) -> Ints:
    """Where a state's rows are in a batch that has `shift` rows of other states before them."""
    return rows + shift * (rows >= front) if shift else rows


def _add_earlier(state: Summed, tallies: dict[Hashable, Tally], moved: Callable[[Ints], Ints]) -> None:
    if {key: len(own.sums) for key, own in state.tables.items()} != {
        key: len(own.sums) for key, own in tallies.items()
    }:
        raise NotByRow
    for key, (cells, sums) in tallies.items():
        table = state.tables[key]
        sums += _gathered(cells.codes[positions(cells.rows, moved(table.rows))], table.sums, cells.size)


def check_testimony(probes: Sequence[Probe], earlier: Sequence[Testimony]) -> None:
    if len(probes) != len(earlier) or not all(map(Probe.agrees, probes, earlier)):
        raise NotByRow


def _distinct(parts: Sequence[Ints]) -> Ints:
    rows = np.concatenate(parts)
    marked = np.zeros(rows.max(initial=0) + 1, dtype=np.bool_)
    marked[rows] = True
    return np.flatnonzero(marked)


def _taken(frame: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    """A filter copies the text of its rows, where a gather would keep the whole batch's alive."""
    marked = np.zeros(frame.height, dtype=np.bool_)
    marked[rows] = True
    return frame.filter(pl.Series(marked)).rechunk()

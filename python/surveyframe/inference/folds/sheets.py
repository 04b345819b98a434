"""What is summed of an estimand's quantities in each batch, and how the carried rows then stand for all."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from surveyframe.formula.terms import Term
from surveyframe.inference.folds.earlier import Earlier
from surveyframe.inference.folds.scan import Batch, NotByRow
from surveyframe.inference.folds.tallies import Cells, Sheet, Table, Tally
from surveyframe.inference.folds.witnesses import Probe
from surveyframe.inference.quantity import Noise, Quantity
from surveyframe.inference.view import View, views_of_each
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.variance.rows import Groups

Read: TypeAlias = Callable[[View], Iterable[Quantity]]
#: A view's imputation, and its number among that one's views.
Place: TypeAlias = tuple[int, int]
Tables: TypeAlias = Mapping[Hashable, Table]


class Entry(NamedTuple):
    place: Place
    view: View
    quantity: Quantity
    #: The imputation's first view, whose domains lie within those of the others.
    finest: View

    @property
    def imputation(self) -> int:
        return self.place[0]


@dataclass(frozen=True)
class Work:
    """An estimand's part in a pass. An engine may pickle it."""

    terms: Sequence[Term]
    by: Sequence[Term]
    overall_label: str | None
    read: Read
    #: Those of the pass before.
    tables: Tables | None = None
    #: Those that have been found so far.
    quantiles: dict[Hashable, Floats] = field(default_factory=dict)

    def quantities(self, place: Place, view: View) -> Iterable[Quantity]:
        return self.read(view)

    def views(self, batch: Batch) -> list[list[View]]:
        return list(views_of_each(batch.samples, self.terms, self.by, self.overall_label))

    def entries(self, batch: Batch) -> tuple[list[Entry], Earlier]:
        entries, earlier = [], Earlier(batch, self.tables, self.quantiles)
        columns: set[int] = set()
        for imputation, views in enumerate(self.views(batch)):
            for number, view in enumerate(views):
                view.whole, place = earlier, (imputation, number)
                for quantity in self.quantities(place, view):
                    entries.append(Entry(place, view, quantity, views[0]))
                    columns.update(id(values) for values in quantity.statistic.columns)
                    batch.afford(len(columns) * len(view.rows))
        return entries, earlier

    def sheet(self, batch: Batch) -> Sheet:
        entries, earlier = self.entries(batch)
        sheet = Sheet(
            earlier.tallies, probes=probes(entries), provisional=bool(earlier.tallies) and self.tables is None
        )
        shared: dict[Groups, Cells] = {}

        def cells(view: View) -> Cells:
            if view.domains not in shared:
                shared[view.domains] = Cells.of(batch, view.domains, batch.reader.batching.units(view.sample))
            return shared[view.domains]

        for number, entry in enumerate(entries):
            sheet.tallies["sums", number] = _sums(batch, entry, cells)
            if entry.quantity.noise is not None:
                sheet.tallies["noise", number] = _noise(batch, entry, cells(entry.finest))
        if not sheet.provisional:
            sheet.tallies |= _replicates(batch, entries)
        for imputation, view in enumerate(dict.fromkeys(entry.finest for entry in entries)):
            _add_view(sheet, batch, imputation, view)
        return sheet


def probes(entries: Sequence[Entry]) -> list[Probe]:
    found = []
    for _, view, quantity, _ in entries:
        statistic, present, noise = quantity.statistic, quantity.present, quantity.noise
        if statistic.groups.rows is not view.rows or statistic.refits:
            raise NotByRow
        columns = [*statistic.columns, present, *([] if noise is None else [noise.variance])]
        found += [Probe(view.rows, values) for values in columns]
        if statistic.groups is not view.domains:
            found.append(Probe(view.rows, statistic.groups.codes, True, _marked(quantity)))
    return found


def _marked(quantity: Quantity) -> Bools | None:
    return None if quantity.present is None else quantity.present.astype(np.bool_, copy=False)


def _sums(batch: Batch, entry: Entry, by_unit: Callable[[View], Cells]) -> Tally:
    """The count of rows, then each column's weighted total."""
    statistic, present = entry.quantity.statistic, entry.quantity.present
    if statistic.groups is entry.view.domains:
        cells = by_unit(entry.view)
    else:
        cells = Cells.of(
            batch, statistic.groups, batch.reader.batching.units(entry.view.sample), _marked(entry.quantity)
        )
    return Tally(cells, [cells.total(present), *(cells.total(values, weighted=True) for values in statistic.columns)])


def _noise(batch: Batch, entry: Entry, cells: Cells) -> Tally:
    """In the finest domains, so that the noise of any two quantities lies in the same rows."""
    noise = entry.quantity.noise
    assert noise is not None
    plain = noise.factor is None and entry.quantity.statistic.groups is entry.view.domains
    if not (plain and batch.reader.batching.fractions_by_unit):
        raise NotByRow
    return Tally(cells, [cells.total(cells.rows.weights * noise.variance, weighted=True)])


def _replicates(batch: Batch, entries: Sequence[Entry]) -> dict[Hashable, Tally]:
    """The quantities of the same rows and weights share a pass over the replicates."""
    alike: dict[Hashable, list[int]] = {}
    for number, entry in enumerate(entries):
        alike.setdefault((entry.view.rows, entry.view.sample.variance), []).append(number)
    found: dict[Hashable, Tally] = {}
    for numbers in alike.values():
        statistics = [entries[number].quantity.statistic for number in numbers]
        totals = batch.reader.batching.replicate_totals(entries[numbers[0]].view.sample, statistics)
        for number, total in zip(numbers, totals, strict=True) if totals is not None else ():
            found["replicates", number] = _by_group(batch, entries[number], total)
    return found


def _by_group(batch: Batch, entry: Entry, totals: Floats) -> Tally:
    """A row without a level cannot stand for one, so all such rows have a last cell, of zeros."""
    groups, present = entry.quantity.statistic.groups, _marked(entry.quantity)
    codes = np.zeros(len(groups.rows), dtype=np.intp) if groups.codes is None else groups.codes
    if present is not None and groups is not entry.view.domains:
        codes = np.where(present, codes, groups.size)
    cells = Cells(groups, codes, groups.size + 1, batch.start(groups.rows), by_unit=False)
    return Tally(cells, np.pad(totals.reshape(totals.shape[0] * totals.shape[1], groups.size), ((0, 0), (0, 1))))


def _add_view(sheet: Sheet, batch: Batch, imputation: int, view: View) -> None:
    """Every domain and level is listed in the result, whether or not anything is summed in it."""
    rows, start = view.rows, batch.start(view.rows)
    summed = any(tally.cells.groups is view.domains for tally in sheet.tallies.values())
    shown = [Groups(rows, coded.codes, coded.size) for coded in view.categoricals]
    sheet.shown += [Cells.of(batch, groups) for groups in (shown if summed else [view.domains, *shown])]
    for name, missing in view.missing.items():
        counted = rows.in_full_sample(missing)
        assert counted is not None
        sheet.missing[imputation, name] += int(np.count_nonzero(counted[start:]))


class _SummedNoise(Noise):
    def covariance(self, other: Noise) -> Floats | None:
        if self.source == other.source and self.level and other.level and self.level[0] != other.level[0]:
            raise NotByRow  # the products of two levels were not summed
        return super().covariance(other)


def stand_for_all(entries: Sequence[Entry], tables: Tables) -> None:
    """Give the quantities of the carried rows the sums of all the rows, in place of their own values."""
    for number, (_, view, quantity, _) in enumerate(entries):
        statistic = quantity.statistic
        quantity.present, *sums = tables["sums", number].placed(view.rows)
        statistic.presummed = sums
        if quantity.noise is not None:
            noise = quantity.noise
            quantity.noise = _SummedNoise(tables["noise", number].placed(view.rows)[0], noise.source, noise.level)
        if (table := tables.get(("replicates", number))) is not None:
            totals = table.by(statistic.groups)
            statistic.replicated = totals.reshape(len(sums), len(totals) // len(sums), statistic.groups.size)
        view.missing.clear()

"""Reducing a lazy design a batch at a time, in memory that grows with PSUs and domains but not with rows.

The state is one row of the source for each occupied cell (unit by domain by level), with that cell's sums. The kept
rows go in front of the next batch, so that the ordinary code gives old and new rows the same codes. At the end the
kept rows are themselves a small sample, whose statistics carry the sums in place of their own values.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

import numpy as np
import polars as pl

from surveyframe.design.deferred import Deferred, Query
from surveyframe.design.sample import Sample
from surveyframe.design.structure import Structure
from surveyframe.design.supplied import Supplied
from surveyframe.formula.terms import Term, columns_of
from surveyframe.inference.estimand import Descriptive, Estimand
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.single_psu import arbitrary_mean, never_varies
from surveyframe.inference.view import View, refuse_missing
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import any_by, compact, cross, sum_by
from surveyframe.variance.elements import Elements, Rescan
from surveyframe.variance.replicated import Replicated
from surveyframe.variance.rows import Groups

Read: TypeAlias = Callable[[View], Sequence[tuple[View, Sequence[Quantity]]]]


def _can_stream(query: Query, estimand: Descriptive, by: Sequence[Term], options: Options) -> bool:
    recipe, terms = query.recipe, [*estimand.terms, *by]
    if options.interval == "skew" and any(term.categorical for term in estimand.terms):  # it needs every cell
        return False
    if not query.by_row or not all(term.by_row for term in terms):
        return False
    if isinstance(recipe, Supplied):
        return not isinstance(recipe.replicates, np.ndarray)
    if recipe.joint is not None:
        return bool(recipe.ids) and bool(recipe.probs) and recipe.joint.rule != "matrix"
    # Without clusters the rows are read twice, which gives variances but no covariances.
    return bool(recipe.ids) or not (options.vcov or estimand.within or recipe.lonely_psu == "adjust")


@dataclass
class _Batch:
    """The kept rows followed by fresh ones, read as one sample."""

    frame: pl.DataFrame
    kept: int
    view: View
    quantities: Sequence[Quantity]
    #: The domains of each quantity's own view.
    domains: Sequence[Groups]
    #: Each row's cell, for all rows and for those that count.
    cells: Ints
    counted_cells: Ints
    size: int
    #: How many of the rows that count are kept ones.
    counted_kept: int


@dataclass
class _Reduction:
    query: Query
    terms: Sequence[Term]
    by: Sequence[Term]
    read: Read
    kept: pl.DataFrame | None = None
    #: By kept row: how many rows it stands for, then for each quantity its count, its columns' sums and its noise.
    sums: list[Floats] = field(default_factory=list)
    replicated: list[Floats] = field(default_factory=list)
    keys: list[Ints] = field(default_factory=list)
    missing: Counter[str] = field(default_factory=Counter)
    gram: Floats | float = 0.0
    rank: int = 0

    @property
    def unclustered(self) -> bool:
        return isinstance(self.query.recipe, Structure) and not self.query.recipe.ids

    def batches(self) -> Iterator[_Batch]:
        """Each at least as long as the kept rows, so that carrying those along no more than doubles the work."""
        waiting: list[pl.DataFrame] = []
        for frame in self.query.batches():
            waiting.append(frame)
            if sum(part.height for part in waiting) >= (1 if self.kept is None else self.kept.height):
                yield self._read(waiting)
                waiting = []
        if any(part.height for part in waiting):
            yield self._read(waiting)

    def _read(self, fresh: Sequence[pl.DataFrame]) -> _Batch:
        frame = pl.concat(fresh if self.kept is None else [self.kept, *fresh], rechunk=False)
        recipe = self.query.recipe
        sample = recipe.build(frame)
        if isinstance(recipe, Structure) and not recipe.weights_by_row:
            sample = replace(sample, weights=np.ones(frame.height))  # they follow from counts not yet known
        view = View.of(self.query.replay(sample), self.terms, self.by)
        owners = [(own.domains, quantity) for own, listed in self.read(view) for quantity in listed]
        quantities, domains = [quantity for _, quantity in owners], [groups for groups, _ in owners]
        cells, size = _cells(view)
        kept, index = 0 if self.kept is None else self.kept.height, view.rows.index
        counted_kept = kept if index is None else int(np.searchsorted(index, kept))
        return _Batch(frame, kept, view, quantities, domains, cells, view.rows.pick(cells), size, counted_kept)

    def add(self, batch: _Batch) -> None:
        fresh = slice(batch.counted_kept, None)
        cells, weights = batch.counted_cells[fresh], batch.view.rows.weights[fresh]
        counted = sum_by(cells, None, batch.size)
        sums = [counted if batch.view.rows.index is None else sum_by(batch.cells[batch.kept :], None, batch.size)]
        for quantity in batch.quantities:
            statistic, present = quantity.statistic, quantity.present
            sums.append(counted if present is None else sum_by(cells, present[fresh], batch.size))
            sums += [sum_by(cells, statistic.weighted(i)[fresh], batch.size) for i in range(len(statistic.columns))]
            if quantity.noise is not None:
                sums.append(sum_by(cells, weights * weights * quantity.noise.variance[fresh], batch.size))
        for index, earlier in enumerate(self.sums):
            sums[index] = sums[index] + sum_by(batch.cells[: batch.kept], earlier, batch.size)
        self.missing.update({name: int(np.count_nonzero(rows[fresh])) for name, rows in batch.view.missing.items()})
        # Each cell's first row, in the frame's order, which is far quicker to copy than in the cells' order.
        first = np.zeros(batch.frame.height, dtype=np.bool_)
        first[any_by(batch.cells[::-1], np.arange(batch.frame.height)[::-1], batch.size)] = True
        examples = np.flatnonzero(first)
        if isinstance(self.query.recipe, Supplied):
            self._add_replicates(batch, self.query.recipe, examples)
        order = batch.cells[examples]
        self.kept, self.sums = batch.frame.filter(pl.Series(first)).rechunk(), [column[order] for column in sums]

    def _add_replicates(self, batch: _Batch, recipe: Supplied, examples: Ints) -> None:
        variance, rows = batch.view.sample.variance, batch.view.rows
        assert isinstance(variance, Replicated)
        fresh = np.arange(len(rows)) >= batch.counted_kept
        statistics = [quantity.statistic for quantity in batch.quantities]
        totals = variance.totals(
            [replace(s, columns=[fresh if c is None else c * fresh for c in s.columns]) for s in statistics]
        )
        counted = (
            examples if rows.index is None else np.searchsorted(rows.index, examples[np.isin(examples, rows.index)])
        )
        keys = []
        for position, (quantity, total) in enumerate(zip(batch.quantities, totals, strict=True)):
            key = _keys(quantity.statistic.groups)
            if self.replicated:
                # Codes shift as new domains and levels turn up. The kept rows tell which old code is which new one.
                known = self.keys[position] >= 0
                new, first = np.unique(key[: batch.counted_kept][known], return_index=True)
                total[..., new] += self.replicated[position][..., self.keys[position][known][first]]
            if quantity.statistic.groups is not batch.domains[position] and quantity.present is not None:
                key = np.where(quantity.present, key, -1)  # a row without a level
            keys.append(key[counted])
        self.replicated, self.keys = totals, keys
        if recipe.df is None and self.rank < len(recipe.rscales):
            self.gram, self.rank = recipe.table(batch.frame).span(self.gram)

    def finish(self) -> Sequence[tuple[View, Sequence[Quantity]]]:
        recipe, sums = self.query.recipe, iter(self.sums)
        assert self.kept is not None
        sizes = next(sums)
        if isinstance(recipe, Supplied):
            sample = replace(recipe, df=recipe.df or self.rank - 1.0).build(self.kept)
        else:
            sample = recipe.build(self.kept, sizes if self.unclustered else None)
        late_weights = isinstance(recipe, Structure) and not recipe.weights_by_row
        view = View.of(self.query.replay(sample), self.terms, self.by)
        if self.unclustered:
            view.sample = self._with_elements(view.sample, sizes, sample.weights if late_weights else None)
        views, pick = self.read(view), view.rows.pick
        quantities = [quantity for _, listed in views for quantity in listed]
        scale = view.rows.weights if late_weights else 1.0
        for position, quantity in enumerate(quantities):
            statistic = quantity.statistic
            quantity.present = pick(next(sums))
            statistic.presummed = [pick(next(sums)) * scale for _ in statistic.columns]
            statistic.replicated = self.replicated[position] if self.replicated else None
            if quantity.noise is not None:
                quantity.noise = replace(quantity.noise, variance=pick(next(sums)) * scale**2)
        view.missing.clear()
        return views

    def _with_elements(self, sample: Sample, sizes: Floats, weights: Floats | None) -> Sample:
        def rescan() -> Iterator[Rescan]:
            for batch in self.batches():
                fresh = slice(batch.counted_kept, None)
                kept_row = any_by(batch.cells[: batch.kept], np.arange(batch.kept), batch.size)[
                    batch.counted_cells[fresh]
                ]
                scale = 1.0 if weights is None else weights[kept_row]
                statistics = [quantity.statistic for quantity in batch.quantities]
                yield Rescan(
                    kept_row, [[s.weighted(i)[fresh] * scale for i in range(len(s.columns))] for s in statistics]
                )

        assert sample.variance.sampling is not None
        return replace(sample, variance=Elements(sample.variance.sampling, sizes=sizes, rescan=rescan))


def _keys(groups: Groups) -> Ints:
    return np.zeros(len(groups.rows), dtype=np.intp) if groups.codes is None else groups.codes


def _cells(view: View) -> tuple[Ints, int]:
    """Each row's cell. Rows that do not count have cells too, which keep their units in the design."""
    key, keys = _keys(view.domains), max(view.domains.size, 1)
    for coded in view.categoricals:
        key, used, _ = cross(key, keys, coded.codes, coded.size)
        keys = max(len(used), 1)
    if view.rows.index is not None:
        key, keys = view.rows.padded(key, keys), keys + 1
    if (sampling := view.sample.variance.sampling) is not None:
        units = sampling.units or sampling.stages[0].strata
        key = key * units.size
        key += units.codes
        keys *= units.size
    if keys <= len(key):  # empty cells then cost less than renumbering
        return key, keys
    cells, used = compact(key, keys)
    return cells, len(used)


def _reduce(
    query: Query, terms: Sequence[Term], by: Sequence[Term], read: Read, options: Options
) -> Sequence[tuple[View, Sequence[Quantity]]]:
    reduction = _Reduction(query, terms, by, read)
    for batch in reduction.batches():
        reduction.add(batch)
    if reduction.kept is None:
        query.collect()  # refuses a frame without rows
    if not options.na_rm:
        refuse_missing(reduction.missing)
    return reduction.finish()


def _reading(query: Query, estimand: Descriptive, by: Sequence[Term], options: Options) -> Reading:
    def read(view: View) -> list[tuple[View, list[Quantity]]]:
        return [(own, list(estimand.quantities(own, options))) for own in view.with_overall(options.overall_label)]

    def read_probes(view: View) -> list[tuple[View, list[Quantity]]]:
        return [
            (
                own,
                [Quantity({}, arbitrary_mean(each.base or own.domains, each.present), each.present) for each in listed],
            )
            for own, listed in read(view)
        ]

    @cache
    def single_psus() -> list[Bools]:
        views = _reduce(query, estimand.terms, by, read_probes, options)
        return [never_varies(own.sample.variance, probe.statistic) for own, probes in views for probe in probes]

    return Reading(_reduce(query, estimand.terms, by, read, options), lambda number: single_psus()[number])


def estimate_each(
    states: Sequence[Sample | Deferred], estimand: Estimand, by: Sequence[Term], options: Options
) -> list[Estimates] | None:
    """Each imputation's estimates, if the design is lazy and they can be summed a batch at a time."""
    if not isinstance(estimand, Descriptive) or not estimand.streams(options):
        return None
    queries = [state.query(columns_of([*estimand.terms, *by])) for state in states if isinstance(state, Deferred)]
    if not queries or not all(_can_stream(query, estimand, by, options) for query in queries):
        return None
    readings = [_reading(query, estimand, by, options) for query in queries]
    return estimate_readings(readings, options, within=estimand.within)

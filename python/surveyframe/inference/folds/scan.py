"""Passes over a lazy design. Each batch is read by the ordinary code, as a sample of its own.

Rows of the source are carried in front of every batch: one for each unit, domain and level met so far. So old and
new rows get the same codes, and once a pass has met them all, every batch has the codes of the whole sample.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from surveyframe.design.batching import Batching
from surveyframe.design.deferred import Deferred, Query
from surveyframe.design.imputations import applied_to_each
from surveyframe.design.operations import Operation
from surveyframe.design.sample import Sample
from surveyframe.design.weighting.plans import Weighting
from surveyframe.errors import SurveyError
from surveyframe.formula.terms import Term, columns_of
from surveyframe.inference.folds.fingerprint import Fingerprint
from surveyframe.numerics.arrays import Floats
from surveyframe.sources.engines.base import Fold, Source
from surveyframe.variance.rows import Rows

S = TypeVar("S")

#: Up to so many values, reading the columns into memory is quicker than several passes, and takes little more room.
FITS = 1 << 23
_ROOMY = 2
#: Of what is made of one batch: its rows times an estimand's columns.
MOST_VALUES = 1 << 25
_FEWEST_ROWS = 256


class NotByRow(SurveyError):
    """The work cannot be done a batch at a time after all, so the runner reads the columns into memory."""


class _TooLarge(Exception):
    """A batch must be cut in two."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The carried rows, then the fresh ones."""

    reader: "Reader"
    frame: pl.DataFrame
    carried: int

    @cached_property
    def base(self) -> Sample:
        """Before any operation."""
        reader = self.reader
        sizes = None if reader.sizes is None else np.pad(reader.sizes, (0, self.frame.height - len(reader.sizes)))
        return reader.batching.build(self.frame, self.carried, sizes, reader.learnt)

    @cached_property
    def samples(self) -> list[Sample]:
        """One for each imputation. They share the result of an operation that they share."""
        samples = [self.base] * len(self.reader.operations)
        for turn in zip(*self.reader.operations, strict=True):
            if all(operation is turn[0] for operation in turn):
                samples = applied_to_each(turn[0], samples)
            else:
                samples = [operation.apply(sample) for operation, sample in zip(turn, samples, strict=True)]
        return samples

    def afford(self, values: int) -> None:
        """To be called before so many values are made of the rows."""
        if values > MOST_VALUES and self.frame.height - self.carried > max(self.carried, _FEWEST_ROWS):
            raise _TooLarge
        if values > 4 * MOST_VALUES:  # the carried rows alone are too many, and in memory columns are made in turn
            raise NotByRow

    def weights(self, imputation: int, replicate: int = -1) -> Floats:
        """A replicate's weights, or the full sample's; 0 for the carried rows."""
        sample = self.samples[imputation]
        if replicate >= 0:
            return self.reader.batching.replicate_weights(sample, replicate)
        return np.concatenate([np.zeros(self.carried), sample.weights[self.carried :]])

    def start(self, rows: Rows) -> int:
        """Where the fresh rows begin among these."""
        return self.carried if rows.index is None else int(np.searchsorted(rows.index, self.carried))


@dataclass(frozen=True, eq=False)
class Reader:
    """All that it takes to read a batch, on whichever machine."""

    batching: Batching
    #: For each imputation, as many.
    operations: Sequence[Sequence[Operation]]
    #: The rows that earlier passes kept. Later ones only add to its end.
    front: pl.DataFrame
    #: For `Batching.build`.
    sizes: Floats | None = None
    learnt: Floats | None = None
    #: The operations that wait until every unit is carried, and are then done to the carried rows alone.
    last: Sequence[Operation] = ()

    def batch(self, kept: Sequence[pl.DataFrame] = (), fresh: pl.DataFrame | None = None) -> Batch:
        parts = [part for part in (self.front, *kept, fresh) if part is not None and part.height]
        frame = pl.concat(parts, rechunk=False)
        return Batch(self, frame, frame.height - (0 if fresh is None else fresh.height))


def _always(state: Any) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Scan:
    """What one verb needs of a lazy design, with what its passes have learnt so far."""

    source: Source
    reader: Reader
    #: The first pass's, once there has been one.
    seen: list[Fingerprint] = field(default_factory=list)

    @classmethod
    def of(cls, states: Sequence[Sample | Deferred], terms: Sequence[Term]) -> "Scan | None":
        """None if the design is in memory, or some part of it needs all the rows at once."""
        queries = [state.query(columns_of(terms)) for state in states if isinstance(state, Deferred)]
        batching = queries[0].recipe.in_batches() if queries else None
        if batching is None or not all(each.by_row for each in terms) or not all(each.in_batches for each in queries):
            return None
        source, needed = queries[0].source, {name for query in queries for name in query.columns}
        front = source.empty[[name for name in source.empty.columns if name in needed]]
        last = [operation for operation in queries[0].operations if operation.by_unit]
        scan = cls(source, Reader(batching, _aligned(queries), front, last=last))
        return None if last and (batching.rereads or batching.replicates or scan.is_weighted) else scan

    def knowing(self, **learnt: Any) -> "Scan":
        return replace(self, reader=replace(self.reader, **learnt))

    def fits(self, *, roomy: bool = False) -> bool:
        """`roomy` is for what would take many passes."""
        most = FITS * (_ROOMY if roomy else 1) // max(self.reader.front.width, 4)
        return self.source.count(most + 1) <= most

    @property
    def is_small(self) -> bool:
        """Whether to read it into memory rather than make several passes."""
        return not self.source.remote and self.fits()

    @property
    def is_weighted(self) -> bool:
        return any(isinstance(operation, Weighting) for own in self.reader.operations for operation in own)

    def fold(self, fold: Fold[S], again: Callable[[S], bool] = _always) -> S:
        """`again` says whether another pass will follow, which must then be checked against this one."""
        careful, columns = _always if self.seen else again, self.reader.front.columns
        try:
            found = self.source.fold(columns, _Watched(fold, careful))
        except Exception as error:
            if self.seen and not isinstance(error, NotByRow):  # a level that is new in this pass may break anything
                self._check(self.source.fold(columns, _Watched(_Total(self.reader, lambda batch: 0), _always)))
            raise
        self._check(found)
        if found is None:
            self.reader.batching.build(self.reader.front, 0, None, None)  # refuses data without rows
        assert found is not None
        self.seen[:] = self.seen or [found[1]]
        return found[0]

    def _check(self, found: tuple[Any, Fingerprint] | None) -> None:
        if self.seen and (found is None or not found[1].matches(self.seen[0])):
            raise self.source.changed()

    def total(self, task: Callable[[Batch], S]) -> S:
        """The sum over the batches of a task's result: whatever has `+`, or lists and tuples of such."""
        return self.fold(_Total(self.reader, task))


def _aligned(queries: Sequence[Query]) -> list[list[Operation]]:
    """One imputation may need a new column that another does not."""
    each = [[operation for operation in query.operations if not operation.by_unit] for query in queries]
    length, nothing = max(map(len, each)), Operation(_unchanged, by_row=True)
    return [[*own, *[nothing] * (length - len(own))] for own in each]


def _unchanged(sample: Sample) -> Sample:
    return sample


@dataclass
class _Watched(Generic[S]):
    """Takes a fold's fingerprint, and cuts the batches that it cannot afford."""

    fold: Fold[S]
    careful: Callable[[S], bool]
    most_rows: int = sys.maxsize

    def step(self, state: tuple[S, Fingerprint] | None, batch: pl.DataFrame) -> tuple[S, Fingerprint]:
        while batch.height:
            part = batch.head(max(self.most_rows, self.least(state)))
            try:
                found = self.fold.step(None if state is None else state[0], part)
            except _TooLarge:
                self.most_rows = part.height // 2
                continue
            own = Fingerprint.of(part) if self.careful(found) else Fingerprint(part.height)
            state, batch = (found, own if state is None else state[1] + own), batch.slice(part.height)
        assert state is not None
        return state

    def least(self, state: tuple[S, Fingerprint] | None) -> int:
        return self.fold.least(None if state is None else state[0])

    def merge(self, states: Sequence[tuple[S, Fingerprint]]) -> tuple[S, Fingerprint]:
        found, prints = zip(*states, strict=True)
        return self.fold.merge(found), sum(prints[1:], prints[0])


@dataclass(frozen=True)
class _Total(Generic[S]):
    reader: Reader
    task: Callable[[Batch], S]

    def step(self, state: S | None, batch: pl.DataFrame) -> S:
        found = self.task(self.reader.batch(fresh=batch))
        return found if state is None else added([state, found])

    def least(self, state: S | None) -> int:
        return self.reader.front.height

    def merge(self, states: Sequence[S]) -> S:
        return added(states)


def added(parts: Sequence[Any]) -> Any:
    """None stays None, if any part is."""
    if any(part is None for part in parts):
        return None
    if isinstance(parts[0], (list, tuple)):
        return [added(own) for own in zip(*parts, strict=True)]
    return sum(parts[1:], parts[0])

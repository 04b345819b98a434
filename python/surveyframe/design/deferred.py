"""A design on a LazyFrame: the query, and the operations to replay on whatever is read from it.

Design variables and outcomes are always read in one query, since a lazy frame need not give its rows in the same
order twice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import polars as pl

from surveyframe.design.operations import NewColumns, Operation
from surveyframe.design.projection import Projection, projected
from surveyframe.design.sample import Sample
from surveyframe.design.structure import Structure
from surveyframe.design.supplied import Supplied
from surveyframe.formula.expressions import explained
from surveyframe.formula.positions import LazySchema, keeps_order
from surveyframe.formula.terms import columns_of

Recipe: TypeAlias = Structure | Supplied

_BATCH_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Query:
    """What one verb needs of a lazy design."""

    source: pl.LazyFrame
    width: int
    recipe: Recipe
    operations: Sequence[Operation]

    @property
    def by_row(self) -> bool:
        return all(step.by_row for step in self.operations) and all(term.by_row for term in self.recipe.terms)

    def replay(self, sample: Sample) -> Sample:
        for operation in self.operations:
            sample = operation.apply(sample)
        return sample

    def collect(self) -> Sample:
        with explained("the lazy frame"):
            frame = self.source.collect()
        return self.replay(self.recipe.build(frame))

    def batches(self) -> Iterator[pl.DataFrame]:
        with explained("the lazy frame"):
            yield from self.source.collect_batches(chunk_size=max(_BATCH_VALUES // max(self.width, 4), 1024))


@dataclass(frozen=True, eq=False)
class Source:
    """The user's query, shared by every design that comes from it."""

    query: pl.LazyFrame
    columns: Sequence[str]

    @cached_property
    def in_fixed_order(self) -> pl.LazyFrame:
        """A query that keeps no order is read once, so that rows and weights that are asked for apart line up."""
        if keeps_order(self.query):
            return self.query
        with explained("the lazy frame"):
            return self.query.collect().lazy()


@dataclass(frozen=True, eq=False)
class Deferred:
    source: Source
    recipe: Recipe
    #: An empty frame with the design's present columns.
    empty: pl.DataFrame
    operations: Sequence[Operation | NewColumns] = ()

    @property
    def frame(self) -> pl.DataFrame:
        return LazySchema.of(self.source.query, self.empty)

    def then(self, operation: Operation | NewColumns, frame: pl.DataFrame | None = None) -> "Deferred":
        if isinstance(operation, Projection):
            frame = projected(operation.origins, self.empty)
        return replace(self, operations=(*self.operations, operation), empty=self.empty if frame is None else frame)

    def query(self, columns: Iterable[str] | None, *, fixed_order: bool = False) -> Query:
        """Only what these columns (None: all) depend on."""
        needed = set(self.empty.columns if columns is None else columns)
        operations = []
        for recorded in reversed(self.operations):
            if isinstance(recorded, NewColumns):
                used = recorded.giving(needed)
                if not used.exprs:
                    continue
                if columns is not None:  # otherwise a replaced column would lose its place
                    needed -= used.writes
                recorded = used.operation
            elif isinstance(recorded, Projection):
                needed = recorded.needs(needed)
            operations.append(recorded)
            needed.update(recorded.reads)
        needed.update(columns_of(self.recipe.terms))
        names = [name for name in self.source.columns if name in needed] or self.source.columns[:1]
        source = self.source.in_fixed_order if fixed_order else self.source.query
        return Query(source.select(pl.selectors.by_name(names)), len(names), self.recipe, operations[::-1])

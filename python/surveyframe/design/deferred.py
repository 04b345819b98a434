"""A design on a query: the query, and the operations to replay on whatever is read from it.

Design variables and outcomes are always read in one query, since an engine need not give its rows in the same
order twice.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import polars as pl

from surveyframe.design.operations import NewColumns, Operation
from surveyframe.design.projection import Projection, projected
from surveyframe.design.sample import Sample
from surveyframe.design.structure import Structure
from surveyframe.design.supplied import Supplied
from surveyframe.design.weighting.plans import Weighting
from surveyframe.formula.positions import LazySchema
from surveyframe.formula.terms import columns_of
from surveyframe.sources.engines.base import Source
from surveyframe.sources.engines.polars_query import PolarsQuery

Recipe: TypeAlias = Structure | Supplied


@dataclass(frozen=True, eq=False)
class Query:
    """What one verb needs of a lazy design."""

    source: Source
    columns: Sequence[str]
    recipe: Recipe
    operations: Sequence[Operation]

    @property
    def in_batches(self) -> bool:
        by_row = all(step.by_row or step.by_unit or isinstance(step, Weighting) for step in self.operations)
        return by_row and all(term.by_row for term in self.recipe.terms)

    def replay(self, sample: Sample) -> Sample:
        for operation in self.operations:
            sample = operation.apply(sample)
        return sample

    def collect(self) -> Sample:
        return self.replay(self.recipe.build(self.source.collect(self.columns)))


@dataclass(frozen=True, eq=False)
class Origin:
    """The user's query, shared by every design that comes from it."""

    source: Source

    @cached_property
    def in_fixed_order(self) -> Source:
        """A query that keeps no order is read once, so that rows and weights that are asked for apart line up."""
        source = self.source
        return source if source.keeps_order() else PolarsQuery(source.collect(source.empty.columns).lazy())


@dataclass(frozen=True, eq=False)
class Deferred:
    origin: Origin
    recipe: Recipe
    #: An empty frame with the design's present columns.
    empty: pl.DataFrame
    operations: Sequence[Operation | NewColumns] = ()

    @property
    def frame(self) -> pl.DataFrame:
        return LazySchema.of(self.empty, self.origin.source.keeps_order)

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
        source = self.origin.in_fixed_order if fixed_order else self.origin.source
        names = source.empty.columns
        return Query(source, [name for name in names if name in needed] or names[:1], self.recipe, operations[::-1])

"""What a design knows of its population."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import polars as pl

from surveyframe.design.export import unused_name
from surveyframe.design.operations import Condition
from surveyframe.design.projection import projected
from surveyframe.errors import DesignError, check_count, listing
from surveyframe.formula.expressions import column, explained
from surveyframe.formula.terms import Term, columns_of
from surveyframe.sources.frames import as_frame, schema_frame


@dataclass(frozen=True, eq=False)
class _Renamed(Term):
    """A filter's term, whose columns have had other names since."""

    inner: Term

    def series(self, frame: pl.DataFrame) -> pl.Series:
        origins = dict(zip(self.inner.columns, self.columns, strict=True))
        return self.inner.series(projected(origins, frame) if origins else frame)


def _renamed(term: Term, new_names: Mapping[str, str]) -> Term:
    columns = tuple(new_names.get(name, name) for name in term.columns)
    inner = term.inner if isinstance(term, _Renamed) else term
    return _Renamed(term.name, columns, term.categorical, inner, by_row=term.by_row)


@dataclass(frozen=True, eq=False)
class Population:
    """N, or a frame with a row for each unit, or neither; and the filters that the design has had since."""

    source: int | pl.DataFrame | pl.LazyFrame | None = None
    filters: Sequence[Condition] = ()
    #: Columns that the design has replaced or dropped.
    changed: frozenset[str] = frozenset()
    #: Those of them that a filter then read, which the population's own columns cannot stand in for.
    unmatched: frozenset[str] = frozenset()
    #: Those that a filter read first. No frame can hold both the values that it tested and the present ones.
    outdated: frozenset[str] = frozenset()

    def of(self, population: Any) -> "Population":
        """The same filters on a `population=` argument; None keeps the present one."""
        if population is None:
            return self
        if isinstance(population, Real):
            return replace(self, source=check_count("population", population))
        return replace(self, source=as_frame(population, "population"), changed=frozenset())

    def filtered(self, condition: Condition) -> "Population":
        unmatched = self.unmatched | self.changed.intersection(columns_of(condition.terms))
        return replace(self, filters=(*self.filters, condition), unmatched=unmatched)

    def changing(self, names: Iterable[str]) -> "Population":
        replaced = frozenset(names)
        outdated = self.outdated | replaced.intersection(columns_of(self._tested))
        return replace(self, changed=self.changed | replaced, outdated=outdated)

    @property
    def _tested(self) -> list[Term]:
        return [term for condition in self.filters for term in condition.terms]

    def renamed(self, origins: Mapping[str, str]) -> "Population":
        """Follow a renaming of the sample's columns, given as new name to old."""
        source = self.source
        own = set(schema_frame(source).columns) if isinstance(source, (pl.DataFrame, pl.LazyFrame)) else set()
        new_names = {old: new for new, old in origins.items() if new != old}
        taken = {*own, *self.changed, *origins}
        for old, new in list(new_names.items()):
            # Another variable of that name steps aside. But a column may be renamed to match the population's.
            if new not in new_names and (new in self.changed or (new in own and old in own)):
                new_names[new] = unused_name(f"{new} (before rename)", taken)
        if isinstance(source, (pl.DataFrame, pl.LazyFrame)):
            source = source.rename({old: new for old, new in new_names.items() if old in own})
        return Population(
            source,
            [Condition([_renamed(term, new_names) for term in condition.terms]) for condition in self.filters],
            frozenset(new_names.get(name, name) for name in self.changed),
            frozenset(new_names.get(name, name) for name in self.unmatched),
            frozenset(new_names.get(name, name) for name in self.outdated),
        )

    @cached_property
    def size(self) -> int | None:
        """N, whatever the filters."""
        if isinstance(self.source, pl.LazyFrame):
            with explained("the population"):
                return int(self.source.select(pl.len()).collect().item())
        return self.source.height if isinstance(self.source, pl.DataFrame) else self.source

    @property
    def has_frame(self) -> bool:
        return isinstance(self.source, (pl.DataFrame, pl.LazyFrame))

    def frame(self, columns: Iterable[str]) -> pl.DataFrame:
        """These columns for the units in the design's domain."""
        if not isinstance(self.source, (pl.DataFrame, pl.LazyFrame)):
            raise DesignError("This needs a population frame, with a row for each unit. Pass one as population=.")
        schema = schema_frame(self.source)
        columns = list(columns)
        if stale := [name for name in columns if name in self.changed]:
            raise DesignError(
                f"The design replaced {listing(stale)} in the sample, but not in its population frame. "
                "Change the frame in the same way, give it the design's filters too, and pass it as totals= or "
                "population=."
            )
        tested, unmatched = self._tested, self.unmatched | self.outdated.intersection(columns)
        unusable = [name for name in columns_of(tested) if name not in schema or name in unmatched]
        if unusable or not all(term.by_row for term in tested):
            raise DesignError(
                f"The design is filtered on {listing(unusable or columns_of(tested))}, and the population frame cannot "
                "be filtered in the same way. Filter on columns that both have from the start, row by row."
            )
        names = [column(schema, name, "the population frame").name for name in (*columns, *columns_of(tested))]
        names = list(dict.fromkeys(names)) or schema.columns[:1]
        with explained("the population"):
            source = self.source
            frame = (
                source[names]
                if isinstance(source, pl.DataFrame)
                else source.select(pl.selectors.by_name(names)).collect()
            )
        return frame.filter(Condition(tested).holds(frame)) if tested else frame

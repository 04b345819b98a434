"""Keeping and renaming a design's columns, and leaving out rows with missing values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from surveyframe.design.operations import Condition, Operation, as_expression
from surveyframe.design.sample import Sample
from surveyframe.errors import SurveyError, listing
from surveyframe.formula import expressions
from surveyframe.formula.terms import Term, resolve


@dataclass(frozen=True)
class Projection(Operation):
    """An operation that only picks and renames columns."""

    #: For each column afterwards, in order, its name before.
    origins: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, origins: Mapping[str, str]) -> "Projection":
        return cls(partial(_project, origins), by_row=True, origins=origins)

    def needs(self, names: set[str]) -> set[str]:
        """The columns that give these. There is always one, since it carries the number of rows."""
        return {self.origins[name] for name in names if name in self.origins} or {next(iter(self.origins.values()))}


def projected(origins: Mapping[str, str], frame: pl.DataFrame) -> pl.DataFrame:
    """A lazy design reads only the columns that a verb needs, so some may be absent."""
    present = set(frame.columns)
    return pl.DataFrame({name: frame.get_column(origin) for name, origin in origins.items() if origin in present})


def _project(origins: Mapping[str, str], sample: Sample) -> Sample:
    return replace(sample, frame=projected(origins, sample.frame))


def selection(given: Sequence[Any], named: Mapping[str, Any], schema: pl.DataFrame) -> tuple[list[pl.Expr], Projection]:
    """The columns that a `select` must compute first, and those that it then keeps."""
    names: list[str] = []
    computed = []
    for item in (*given, *(as_expression(value).alias(name) for name, value in named.items())):
        if isinstance(item, str) and item not in schema and item.startswith(("^", "*")):
            item = pl.col(item)
        if isinstance(item, str) or (isinstance(item, pl.Expr) and item.meta.is_column_selection()):
            names += [term.column_name("select") for term in resolve(item, schema, "select")]
            continue
        computed.append(as_expression(item))
        with expressions.explained("the selected columns"):
            names += schema.lazy().select(computed[-1]).collect_schema().names()
    if not names:
        raise SurveyError("select keeps no column, and a design needs at least one. Name the columns to keep.")
    _refuse_repeats(names, "select")
    return computed, Projection.of({name: name for name in names})


def renaming(mapping: Any, schema: pl.DataFrame, strict: bool) -> Projection:
    if callable(mapping):
        mapping = {name: mapping(name) for name in schema.columns}
    if not isinstance(mapping, Mapping) or not all(isinstance(name, str) for pair in mapping.items() for name in pair):
        raise SurveyError("rename takes names as text: {'old': 'new'}, or a function such as str.lower.")
    for name in mapping if strict else ():
        expressions.column(schema, name)
    names = [mapping.get(name, name) for name in schema.columns]
    _refuse_repeats(names, "rename")
    return Projection.of(dict(zip(names, schema.columns, strict=True)))


def _refuse_repeats(names: Sequence[str], method: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SurveyError(f"{method} would give two columns the name {listing(repeated)}. Give each its own name.")


@dataclass(frozen=True, eq=False)
class _Present(Term):
    """Whether another term has a value."""

    inner: Term

    def series(self, frame: pl.DataFrame) -> pl.Series:
        values = self.inner.series(frame).alias("")  # polars would read a name such as ^g$ as a pattern
        return (values.fill_nan(None) if values.dtype.is_float() else values).is_not_null()


def complete(subset: Any, schema: pl.DataFrame) -> Condition:
    """The filter that keeps the rows with a value in each of these terms (None: in every column)."""
    terms = resolve(schema.columns if subset is None else subset, schema, "subset")
    return Condition([_Present(term.name, term.columns, False, term, by_row=term.by_row) for term in terms])

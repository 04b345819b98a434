"""Changes to a sample. An eager design applies one at once, and a lazy design adds it to its query."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.errors import DesignError, FormulaError, listing
from surveyframe.formula import expressions
from surveyframe.formula.columns import is_categorical
from surveyframe.formula.levels import as_names
from surveyframe.formula.positions import check_positions
from surveyframe.formula.syntax import parse_formula
from surveyframe.formula.terms import Term, columns_of, of_node, resolve_some
from surveyframe.numerics.arrays import Bools
from surveyframe.sources.columns import as_column, is_column


@dataclass(frozen=True)
class Operation:
    apply: Callable[[Sample], Sample]
    reads: tuple[str, ...] = ()
    #: Whether it can be applied to a batch of rows at a time.
    by_row: bool = False
    #: It changes only the variance, and needs no more than one row of each sampling unit.
    by_unit: bool = False


@dataclass(frozen=True)
class Condition:
    """What a filter asks of each row."""

    terms: Sequence[Term]

    @property
    def operation(self) -> Operation:
        return Operation(self._narrow, columns_of(self.terms), all(term.by_row for term in self.terms))

    def holds(self, frame: pl.DataFrame) -> Bools:
        keep = np.ones(frame.height, dtype=np.bool_)
        for series in (term.series(frame) for term in self.terms):
            if not isinstance(series.dtype, (pl.Boolean, pl.Null)):
                raise FormulaError(f"filter needs conditions, and {series.name!r} holds {series.dtype}. Compare it.")
            holds = series.alias("").cast(pl.Boolean)
            keep &= (holds.fill_null(False) if holds.null_count() else holds).to_numpy()
        return keep

    def _narrow(self, sample: Sample) -> Sample:
        return sample.where(self.holds(sample.data(columns_of(self.terms))))


def condition(predicates: Iterable[Any], constraints: Mapping[str, Any], schema: pl.DataFrame) -> Condition:
    terms = []
    for spec in (*flattened(predicates), *(_named(name, schema) == value for name, value in constraints.items())):
        if isinstance(spec, str) and spec.lstrip().startswith("~") and spec not in schema:
            terms.append(of_node(parse_formula(spec).right, schema))  # one condition, and no sum of terms
        else:
            terms += resolve_some(as_expression(spec) if not isinstance(spec, str) else spec, schema, "filter")
    return Condition(terms)


def _named(name: str, schema: pl.DataFrame) -> pl.Expr:
    """The column, even if polars would take its name for a pattern."""
    expr = pl.col(expressions.column(schema, name).name)
    return expr if expr.meta.is_column() else pl.selectors.by_name(name).as_expr()


def flattened(arguments: Iterable[Any]) -> list[Any]:
    """Arguments, with lists and generators of them opened as polars opens them. A list of values is one column."""
    found: list[Any] = []
    for argument in arguments:
        if (
            isinstance(argument, (str, bytes))
            or is_column(argument)
            or hasattr(argument, "dtype")
            or not isinstance(argument, Iterable)
        ):
            found.append(argument)
        else:
            items = list(argument)
            plain = items and all(item is None or isinstance(item, (bool, np.bool_)) for item in items)
            found += [pl.Series([None if item is None else bool(item) for item in items])] if plain else items
    return found


def as_expression(value: Any) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, str):
        if value.lstrip().startswith("~"):
            raise FormulaError(f"with_columns takes polars expressions, and not a formula such as {value!r}.")
        return pl.col(value)
    try:
        return pl.lit(as_column(value) if is_column(value) else value)
    except (TypeError, ValueError) as error:
        raise FormulaError(
            f"A {type(value).__name__} cannot be a column. Use a polars expression or Series."
        ) from error


@dataclass(frozen=True)
class NewColumns:
    """The expressions of a `with_columns`, each with the columns that it reads and writes."""

    exprs: Sequence[tuple[pl.Expr, tuple[str, ...], tuple[str, ...]]]

    def giving(self, names: set[str]) -> "NewColumns":
        return NewColumns([entry for entry in self.exprs if names.intersection(entry[2])])

    @property
    def writes(self) -> set[str]:
        return {name for _, _, writes in self.exprs for name in writes}

    @property
    def operation(self) -> Operation:
        reads = tuple(name for _, reads, _ in self.exprs for name in reads)
        return Operation(self._add, reads, expressions.by_row([expr for expr, _, _ in self.exprs]))

    def _add(self, sample: Sample) -> Sample:
        return sample.with_data(added(sample.data(), [expr for expr, _, _ in self.exprs]))


def added(frame: pl.DataFrame, exprs: Sequence[pl.Expr]) -> pl.DataFrame:
    columns = [series for expr in exprs for series in expressions.evaluate(frame, expr)]
    with expressions.explained("the new columns"):
        return frame.with_columns(columns)


def new_columns(exprs: Sequence[pl.Expr], schema: pl.DataFrame) -> tuple[NewColumns, pl.DataFrame]:
    """What a lazy design records of a `with_columns`, and its columns afterwards."""
    check_positions(exprs, schema)
    reads = [tuple(expressions.inputs([expr], schema)) for expr in exprs]
    # An eager design needs no types, and gets them by computing the columns.
    writes = [expressions.output_schema(schema, expr, exact=not schema.height) for expr in exprs]
    names = Counter(name for written in writes for name in written)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise FormulaError(f"Two new columns are named {listing(repeated)}. Rename one with .alias().")
    after = schema.clear().with_columns(pl.Series(name, dtype=own[name]) for own in writes for name in own)
    return NewColumns(list(zip(exprs, reads, map(tuple, writes), strict=True))), after


@dataclass(frozen=True)
class Lookup:
    """A join that gives each row exactly one row of `other`."""

    other: pl.DataFrame
    on: tuple[str, ...]
    keep_unmatched: bool
    #: The names that the other columns of `other` take.
    names: tuple[str, ...]

    @property
    def operation(self) -> Operation:
        return Operation(self._add, self.on, by_row=True)

    def _add(self, sample: Sample) -> Sample:
        return sample.with_data(self.joined(sample.data()))

    def joined(self, frame: pl.DataFrame) -> pl.DataFrame:
        pairs = [_comparable(frame.get_column(name), self.other.get_column(name)) for name in self.on]
        keys = [f"key{index}" for index in range(len(pairs))]
        left, right = (pl.DataFrame(dict(zip(keys, side, strict=True))) for side in zip(*pairs, strict=True))
        with expressions.explained("the join"):
            if right.drop_nulls().join(left, on=keys, how="semi").is_duplicated().any():
                raise DesignError(f"The join would add rows: {listing(self.on)} repeats in other. Keep one row a key.")
            matches = left.join(right.with_row_index(), on=keys, how="left", maintain_order="left")["index"]
        if matches.null_count() and not self.keep_unmatched:
            example = frame[list(self.on)].filter(matches.is_null()).row(0, named=True)
            raise DesignError(
                f"The join would drop {matches.null_count()} rows that have no match, such as {example}. "
                "Use how='left' to keep them with nulls."
            )
        values = [series.alias("") for series in self.other if series.name not in self.on]
        return frame.with_columns(s.gather(matches).alias(name) for s, name in zip(values, self.names, strict=True))


def lookup(other: pl.DataFrame, on: Any, how: str, suffix: str, schema: pl.DataFrame) -> Lookup:
    keys = tuple(term.column_name("on") for term in resolve_some(on, schema, "on"))
    for name in keys:
        expressions.column(other, name, "the frame to join")
    names = tuple(name + suffix if name in schema else name for name in other.columns if name not in keys)
    if clashes := [name for name in names if name in schema or names.count(name) > 1]:
        raise DesignError(f"The join would overwrite {listing(clashes)}. Choose another suffix=.")
    return Lookup(other, keys, how == "left", names)


def _comparable(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Join keys of one type, so that 1.0 matches 1 and an Enum matches text."""
    left, right = left.alias(""), right.alias("")
    if is_categorical(left.dtype) and is_categorical(right.dtype):
        return as_names(left), as_names(right)
    if not (left.dtype.is_numeric() and right.dtype.is_numeric()):
        return left, right
    whole_left, whole_right = _as_integers(left), _as_integers(right)
    if whole_left is None or whole_right is None:
        return as_names(left), as_names(right)
    return whole_left, whole_right


def _as_integers(keys: pl.Series) -> pl.Series | None:
    """None unless every key is whole. As floats, neighbouring 18-digit ids would be equal."""
    if keys.dtype.is_integer():
        return keys.cast(pl.Int128)
    keys = keys.fill_nan(None) if keys.dtype.is_float() else keys
    whole = keys.cast(pl.Int128, strict=False)
    return whole if whole.cast(keys.dtype, strict=False).equals(keys) else None

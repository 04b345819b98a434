"""Terms: what a one-sided formula, a name, an expression or a list of those stands for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, listing
from surveyframe.formula import expressions, levels, syntax, values
from surveyframe.formula.arguments import bind, constant, constants, flag
from surveyframe.formula.columns import Coded, combine, encode, is_categorical, level_names, numbers
from surveyframe.formula.conditions import condition_text
from surveyframe.formula.functions import Interpreter
from surveyframe.formula.positions import check_positions
from surveyframe.formula.syntax import Call, Chain, Constant, Name, Node
from surveyframe.numerics.arrays import Floats

Terms: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]

# An interaction with more combinations than this lists only those that occur.
_LISTED_COMBINATIONS = 100_000


@dataclass(frozen=True, eq=False)
class Term:
    """A column of the data. Subclasses compute theirs."""

    name: str
    columns: tuple[str, ...]
    categorical: bool
    #: Whether it can be computed a batch of rows at a time.
    by_row: bool = field(default=True, kw_only=True)

    def series(self, frame: pl.DataFrame) -> pl.Series:
        return frame.get_column(self.name)

    @property
    def is_column(self) -> bool:
        return type(self) is Term

    @property
    def condition(self) -> str | None:
        """What a condition asks of its column, where its name is only that column's."""
        return None

    def column_name(self, argument: str) -> str:
        if not self.is_column:
            raise FormulaError(
                f"{argument} must name columns, and {self.name!r} is computed. Add it as a column first."
            )
        return self.name

    def coded(self, frame: pl.DataFrame) -> Coded:
        return encode(self.series(frame))

    def numbers(self, frame: pl.DataFrame) -> Floats:
        series = self.series(frame)
        if self.categorical and not is_categorical(series.dtype):
            raise FormulaError(f"{self.name!r} is categorical, and numbers are needed here. Leave out factor().")
        return numbers(series)


@dataclass(frozen=True, eq=False)
class _Computed(Term):
    """A term in R's syntax."""

    node: Node
    #: As R's factor() does.
    drops_unused: bool

    def coded(self, frame: pl.DataFrame) -> Coded:
        coded = encode(self.series(frame))
        return coded.used() if self.drops_unused else coded

    def series(self, frame: pl.DataFrame) -> pl.Series:
        whole, rows = expressions.in_context(frame, by_row=self.by_row)
        series = expressions.full_length(self._value(whole).series, whole.height).alias(self.name)
        return series if rows is None else series.gather(rows)

    def numbers(self, frame: pl.DataFrame) -> Floats:
        if self.categorical or not self.by_row or not self.columns:
            return super().numbers(frame)
        return values.number(self._value(frame))

    def _value(self, frame: pl.DataFrame) -> values.Value:
        with expressions.explained(repr(self.name)):
            return Interpreter(frame).run(self.node)


class _Outputs:
    """A user's expression, evaluated once however many columns it gives."""

    def __init__(self, expr: pl.Expr) -> None:
        self.expr, self.by_row = expr, expressions.by_row([expr])
        self.last: tuple[pl.DataFrame, dict[str, pl.Series]] | None = None

    def of(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        last = self.last
        if last is None or last[0] is not frame:
            whole, rows = expressions.in_context(frame, by_row=self.by_row)
            columns = expressions.evaluate(whole, self.expr)
            last = self.last = frame, {series.name: series if rows is None else series[rows] for series in columns}
        return last[1]


@dataclass(frozen=True, eq=False)
class _Output(Term):
    outputs: _Outputs

    def series(self, frame: pl.DataFrame) -> pl.Series:
        return self.outputs.of(frame)[self.name]

    @property
    def condition(self) -> str | None:
        return condition_text(self.outputs.expr) if self.name in self.columns else None


@dataclass(frozen=True, eq=False)
class _Recoded(Term):
    """A categorical whose order of levels is not that of its values."""

    def series(self, frame: pl.DataFrame) -> pl.Series:
        coded = self.coded(frame)
        return coded.labels.gather(coded.codes)


@dataclass(frozen=True, eq=False)
class _Releveled(_Recoded):
    inner: Term
    reference: str

    def coded(self, frame: pl.DataFrame) -> Coded:
        coded = self.inner.coded(frame)
        is_other = levels.positions(coded.labels, [self.reference], self.inner.name) < 0
        if is_other.all():
            raise levels.no_level([self.reference], level_names(coded.labels).drop_nulls().to_list(), self.inner.name)
        order = np.argsort(is_other, kind="stable")
        return Coded(np.argsort(order)[coded.codes], coded.labels[order].alias(self.name))


@dataclass(frozen=True, eq=False)
class _Interaction(_Recoded):
    parts: tuple[Term, ...]
    separator: str
    drop: bool

    def coded(self, frame: pl.DataFrame) -> Coded:
        parts = [part.coded(frame) for part in reversed(self.parts)]  # the first varies fastest
        complete = np.all([part.codes < part.levels for part in parts], axis=0)
        shape = [part.levels for part in parts]
        if self.drop or not 0 < math.prod(shape) <= _LISTED_COMBINATIONS:
            inner, labels = combine([part.take(complete) for part in parts])
        else:
            inner = np.ravel_multi_index([part.codes[complete] for part in parts], shape)
            picks = np.unravel_index(np.arange(math.prod(shape)), shape)
            labels = [part.labels[pick] for part, pick in zip(parts, picks, strict=True)]
        pieces = [pl.lit(level_names(label)) for label in reversed(labels)]
        names = pl.select(pl.concat_str(pieces, separator=self.separator)).to_series().alias(self.name)
        codes = np.full(frame.height, len(names))
        codes[complete] = inner
        return Coded(codes, names if complete.all() else names.extend_constant(None, 1))


def resolve(spec: Any, frame: pl.DataFrame, argument: str = "the formula") -> list[Term]:
    """The terms of `spec`, checked against the frame's columns. None and "~1" have none."""
    if spec is None:
        return []
    if isinstance(spec, str):
        return _of_formula(spec, frame, argument) if "~" in spec and spec not in frame else [_of_column(spec, frame)]
    if isinstance(spec, pl.Expr):
        return _of_expression(spec, frame)
    if not isinstance(spec, (list, tuple)) or not all(isinstance(part, (str, pl.Expr)) for part in spec):
        raise FormulaError(
            f"{argument} must be a formula such as '~x', a column name, a polars expression or a list of those, not "
            f"{type(spec).__name__}. Add values to the data with with_columns, then name the column."
        )
    terms: dict[str, Term] = {}
    for term in (term for part in spec for term in resolve(part, frame, argument)):
        earlier = terms.setdefault(term.name, term)
        if earlier is not term and _Output in (type(term), type(earlier)):
            raise FormulaError(f"Two terms of {argument} are named {term.name!r}. Rename one with .alias().")
    return list(terms.values())


def resolve_some(spec: Any, frame: pl.DataFrame, argument: str = "the formula") -> list[Term]:
    if not (terms := resolve(spec, frame, argument)):
        raise FormulaError(f"{argument.capitalize()} names no column. Write '~x', or '~I(1)' to count.")
    return terms


def resolve_one(spec: Any, frame: pl.DataFrame, argument: str) -> Term:
    terms = resolve_some(spec, frame, argument)
    if len(terms) > 1:
        raise FormulaError(f"{argument} takes one term, and got {listing(term.name for term in terms)}.")
    return terms[0]


def columns_of(terms: Iterable[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for name in term.columns))


def two_sided(formula: Any) -> tuple[Node, Node]:
    left, right = syntax.parse_formula(formula) if isinstance(formula, str) and "~" in formula else (None, None)
    if left is None or right is None:
        raise FormulaError(f"A formula with two sides, such as 'y ~ x', is needed here, not {formula!r}.")
    return left, right


def resolve_sides(formula: Any, frame: pl.DataFrame) -> tuple[Term, list[Term]]:
    """The response of `y ~ a + b`, and the terms on the right."""
    left, right = two_sided(formula)
    return of_node(left, frame), _of_sum(right, frame)


def of_node(node: Node, frame: pl.DataFrame) -> Term:
    if isinstance(node, Name):
        return _of_column(node.name, frame)
    dtypes = tuple((name, expressions.column(frame, name).dtype) for name in _variables(node, frame))
    return _checked(node, node.text, dtypes)


def _variables(node: Node, frame: pl.DataFrame) -> list[str]:
    return [name for name in dict.fromkeys(syntax.names(node)) if name not in ("T", "F") or name in frame]


def _of_column(name: str, frame: pl.DataFrame) -> Term:
    return Term(name, (name,), is_categorical(expressions.column(frame, name).dtype))


def _of_formula(text: str, frame: pl.DataFrame, argument: str) -> list[Term]:
    left, right = syntax.parse_formula(text)
    if left is not None:
        raise FormulaError(f"{argument.capitalize()} must be one-sided, like '~x', not {text!r}.")
    return _of_sum(right, frame)


def _of_sum(node: Node, frame: pl.DataFrame) -> list[Term]:
    terms = []
    for part in dict.fromkeys(syntax.summands(node)):
        if isinstance(part, Constant) and part.value in (0, 1):
            continue
        if is_term_algebra(part):
            raise FormulaError(
                f"{part.text!r} is not a single term. Write I({part.text}) for arithmetic, "
                "or interaction(a, b) to cross variables."
            )
        terms.append(of_node(part, frame))
    return terms


def is_term_algebra(node: Node) -> bool:
    """Whether R reads the node as an operation on terms, and not as a variable."""
    if isinstance(node, Chain):
        return node.operators[0] in ("+", "-", "*", "/", ":", "^") or "%in%" in node.operators
    return isinstance(node, Constant) or (isinstance(node, Call) and node.function in ("(", "-", "+"))


def _of_expression(expr: pl.Expr, frame: pl.DataFrame) -> list[Term]:
    check_positions([expr], frame)
    columns = tuple(expressions.inputs([expr], frame))
    if expr.meta.is_column_selection():
        return [_of_column(name, frame) for name in columns]
    schema, outputs = expressions.output_schema(frame, expr), _Outputs(expr)
    return [
        _Output(name, columns, is_categorical(dtype), outputs, by_row=outputs.by_row) for name, dtype in schema.items()
    ]


@lru_cache(maxsize=512)
def _checked(node: Node, text: str, dtypes: tuple[tuple[str, pl.DataType], ...]) -> Term:
    columns = tuple(name for name, _ in dtypes)
    if isinstance(node, Call) and node.function == "relevel":
        given = bind(node, "x", "ref")
        inner = _checked(given["x"], syntax.label(given["x"]), dtypes)
        # A batch of rows may lack the reference level.
        return _Releveled(text, columns, True, inner, _reference(given["ref"]), by_row=False)
    if isinstance(node, Call) and node.function == "interaction" and node.arguments:
        given = bind(replace(node, arguments=()), optional=["sep", "drop"])
        parts = tuple(_checked(part, syntax.label(part), dtypes) for part in node.arguments)
        separator = constant(given["sep"], str) if "sep" in given else "."
        by_row = all(part.by_row for part in parts)
        return _Interaction(text, columns, True, parts, separator, flag(given, "drop", default=False), by_row=by_row)
    interpreter = Interpreter(pl.DataFrame(schema=dict(dtypes)))
    with expressions.explained(repr(text)):
        value = interpreter.run(node)
    return _Computed(text, columns, value.categorical, node, value.factor, by_row=interpreter.by_row)


def _reference(node: Node) -> str:
    listed = constants(node)
    if len(listed) != 1 or not isinstance(listed[0], str):
        raise FormulaError(f"Name relevel's reference level in quotes: R would read {node.text} as a position.")
    return listed[0]

"""Running users' polars expressions, with NaN as missing and polars' errors as ours."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, listing
from surveyframe.formula.levels import loosely
from surveyframe.formula.safeguards import guarded
from surveyframe.formula.trees import is_elementwise
from surveyframe.numerics.arrays import Ints


class SomeRows(pl.DataFrame):
    """A frame's rows less those of zero weight. A window, such as a median or a sum by household, still sees all."""

    whole: Callable[[], pl.DataFrame] | None = None
    positions: Ints

    @classmethod
    def of(cls, frame: pl.DataFrame, whole: Callable[[], pl.DataFrame], positions: Ints) -> "SomeRows":
        part = cls(frame)
        part.whole, part.positions = whole, positions
        return part


def in_context(frame: pl.DataFrame, *, by_row: bool) -> tuple[pl.DataFrame, Ints | None]:
    """The frame to compute a term on, and the rows of the result that are wanted (None: all)."""
    if by_row or not isinstance(frame, SomeRows) or frame.whole is None:
        return frame, None
    return frame.whole(), frame.positions


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise FormulaError(f"Cannot compute {what}: {cause}. Check the columns' names and types.") from error


def column(frame: pl.DataFrame, name: str, where: str = "the data") -> pl.Series:
    try:
        return frame.get_column(name)
    except (pl.exceptions.ColumnNotFoundError, UnicodeError):
        hint = _hint(name, frame.columns)
        if re.search(r"[+(<>=]", name):
            hint = f"A string without ~ is one column's name; a formula starts with ~. {hint}"
        raise FormulaError(f"There is no column {name[:200]!r} in {where}. {hint}") from None


def _hint(name: str, names: Sequence[str]) -> str:
    if alike := [other for other in names if loosely(other) == loosely(name)]:
        return f"Did you mean {listing(alike)}? It differs only in case, outer spaces or Unicode form."
    by_loose_name = {loosely(other): other for other in names}
    close = [by_loose_name[match] for match in difflib.get_close_matches(loosely(name[:100]), by_loose_name, n=3)]
    return f"Did you mean {listing(close)}?" if close else f"The columns are {listing(names)}."


def described(expr: pl.Expr) -> str:
    """For messages."""
    name = expr.meta.output_name(raise_if_undetermined=False)
    return "the expression" if name is None else f"the expression for {name[:200]!r}"


def inputs(exprs: Iterable[pl.Expr], frame: pl.DataFrame) -> list[str]:
    """The columns that the expressions may read."""
    names: list[str] = []
    for expr in exprs:
        if not expr.meta.has_multiple_outputs():
            names += [column(frame, name).name for name in expr.meta.root_names()]
        elif expr.meta.is_column_selection():
            with explained(described(expr)):
                names += frame.clear().select(expr).columns
        else:
            names += frame.columns  # polars does not tell which columns a selector inside an expression picks
    return list(dict.fromkeys(names))


def evaluate(frame: pl.DataFrame, expr: pl.Expr) -> list[pl.Series]:
    """The expression's columns, as long as the frame."""
    with explained(described(expr)):
        safe, prepared = guarded(expr, frame)
        return [full_length(series, frame.height) for series in prepared.select(safe)]


def output_schema(frame: pl.DataFrame, expr: pl.Expr, *, exact: bool = False) -> pl.Schema:
    """The columns that `evaluate` gives. Unless `exact`, numbers may have a narrower type here."""
    with explained(described(expr)), np.errstate(all="ignore"):  # polars tries a Python function on zeros
        # Such a function keeps the first type found for it, so it must meet only the widened columns.
        if exact or _is_opaque(expr):
            expr, frame = guarded(expr, frame.clear())
        return frame.lazy().select(expr).collect_schema()


def _is_opaque(expr: pl.Expr) -> bool:
    """Whether polars cannot see into it without data, as with a selector or a Python function."""
    try:
        expr.meta.is_row_separable()
    except pl.exceptions.PolarsError:
        return True
    return False


def full_length(series: pl.Series, height: int) -> pl.Series:
    if len(series) == height:
        return series
    if len(series) != 1:
        raise FormulaError(f"{series.name!r} has {len(series)} values for {height} rows. It must have one a row.")
    return series.new_from_index(0, height)


def by_row(exprs: Sequence[pl.Expr]) -> bool:
    """Whether the expressions can be computed a batch of rows at a time."""
    computed = [expr for expr in exprs if not expr.meta.is_column_selection(allow_aliasing=True)]
    return all(not _is_opaque(expr) and expr.meta.is_row_separable() and _parts_by_row(expr) for expr in computed)


def _parts_by_row(expr: pl.Expr) -> bool:
    """polars 2.0 calls `x - x.mean()` separable, and a Series that goes by position too."""
    waiting = [expr]
    for part in waiting:
        if part.meta.is_column():
            continue
        if inputs := part.meta.pop():
            separable = part is expr or is_elementwise(part) or part.meta.is_row_separable()
        else:
            separable = part.meta.is_literal() and part.meta.is_scalar()
        if not separable:
            return False
        waiting += inputs
    return True

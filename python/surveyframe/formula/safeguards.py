"""Rewriting a polars expression so that it means what an analyst expects.

Left to itself, polars compares NaN as the largest number, lets integers wrap around, computes in the precision that a
column is stored in, and finds an Enum unequal to a misspelled level in every row.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import polars as pl

from surveyframe.errors import FormulaError
from surveyframe.formula import levels
from surveyframe.formula.trees import Part, Role, parts_of
from surveyframe.formula.unordered import in_level_order, unordered_levels

_Type: TypeAlias = type[pl.DataType]

_ON_INTEGERS = (Role.SUM, Role.PRODUCT, Role.POWER, Role.TOTAL)
_ARITHMETIC = (*_ON_INTEGERS, Role.REAL, Role.SUMMARY)
#: A NaN goes through these as a null would.
_PASS_NAN = (Role.SUM, Role.PRODUCT, Role.POWER, Role.REAL, Role.CHOICE, Role.ASKS_ABOUT_NAN)
#: Deeper than this in an expression, each type is found from those of the inputs.
_SHALLOW = 4
_NARROW = (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)


def guarded(expr: pl.Expr, frame: pl.DataFrame) -> tuple[pl.Expr, pl.DataFrame]:
    """The expression to run in its place, and the frame to run it on."""
    if expr.meta.is_column_selection(allow_aliasing=True):
        return expr, frame
    parts = parts_of(expr)
    rewriter = _Rewriter(*_prepared(parts, frame))
    for part in parts:
        rewriter.rewrite(part)
    return rewriter.done[parts[-1]], rewriter.frame


def _prepared(parts: Sequence[Part], frame: pl.DataFrame) -> tuple[pl.DataFrame, set[Part]]:
    """The frame with wide integers and with null for NaN, and the parts that read a column which keeps its NaN."""
    leaves = [part for part in parts if not part.inputs and part.expr.meta.is_column_selection()]
    reads = {part: _selected(part.expr, frame) for part in leaves}
    tested = {name for part, names in reads.items() if part.tested_for_nan for name in names}
    columns = [frame.get_column(name) for name in {name for names in reads.values() for name in names}]
    if filled := [_without_nan(column) for column in columns if column.name not in tested and _has_nan(column)]:
        frame = frame.with_columns(filled)
    if widened := [column.cast(pl.Int64) for column in columns if isinstance(column.dtype, _NARROW)]:
        wide = frame.with_columns(widened)
        if all(_selected(part.expr, wide) == names for part, names in reads.items()):  # a selector may go by type
            frame = wide
    return frame, {part for part, names in reads.items() if not tested.isdisjoint(names)}


def _selected(expr: pl.Expr, frame: pl.DataFrame) -> list[str]:
    return [expr.meta.output_name()] if expr.meta.is_column() else frame.lazy().select(expr).collect_schema().names()


def _has_nan(column: pl.Series) -> bool:
    return column.dtype.is_float() and math.isnan(column.sum())


def _without_nan(column: pl.Series) -> pl.Series:
    return column.alias("").fill_nan(None).alias(column.name)


class _Rewriter:
    def __init__(self, frame: pl.DataFrame, with_nan: set[Part]) -> None:
        self.frame, self.lazy, self.with_nan = frame, frame.lazy(), with_nan
        self.done: dict[Part, pl.Expr] = {}
        self.dtypes: dict[Part, list[pl.DataType]] = {}
        #: The largest size that the result of integer arithmetic can have.
        self.bounds: dict[Part, float] = {}

    def rewrite(self, part: Part) -> None:
        """Its inputs must have been rewritten."""
        inputs = [self.done[inner] for inner in part.inputs]
        if part.role in (Role.EQUALITY, Role.ORDER):
            self._check_levels(part)
        casts = self._wider_types(part) if part.role in _ARITHMETIC else [None] * len(inputs)
        inputs = _cast(inputs, casts)
        if part.build is not None and part.depth > _SHALLOW:
            self.dtypes[part] = self._types_of(part.build(*_cast(map(self._stand_in, part.inputs), casts)))
        if part.role not in _PASS_NAN:
            inputs = [self._nan_as_null(inner, expr) for inner, expr in zip(part.inputs, inputs, strict=True)]
        if all(expr is inner.expr for inner, expr in zip(part.inputs, inputs, strict=True)):
            self.done[part] = part.expr
        elif (rebuilt := part.with_inputs(inputs)) is not None:
            self.done[part] = rebuilt
        else:
            self._check_unchanged(part)
            self.done[part] = part.expr

    def _dtypes(self, part: Part) -> list[pl.DataType]:
        """The types of a rewritten part. Empty for one that has no meaning by itself, such as `pl.element()`."""
        if part not in self.dtypes:
            self.dtypes[part] = self._types_of(self.done[part])
        return self.dtypes[part]

    def _types_of(self, expr: pl.Expr) -> list[pl.DataType]:
        if expr.meta.is_column():
            return [self.frame.get_column(expr.meta.output_name()).dtype]
        try:
            return self.lazy.select(expr).collect_schema().dtypes()
        except pl.exceptions.PolarsError:
            return []

    def _stand_in(self, part: Part) -> pl.Expr:
        """A short expression of the part's type. polars takes quadratic time to find the type of a long one."""
        dtypes = self._dtypes(part) if part.inputs else []
        return pl.lit(None, dtypes[0]) if len(dtypes) == 1 else self.done[part]

    def _nan_as_null(self, part: Part, expr: pl.Expr) -> pl.Expr:
        if part.tested_for_nan or not (part.inputs or part in self.with_nan):
            return expr
        dtypes = self._dtypes(part)
        # fill_nan would repeat the expression three times, at each level of nesting.
        return expr.replace(math.nan, None) if dtypes and all(dtype.is_float() for dtype in dtypes) else expr

    def _wider_types(self, part: Part) -> list[_Type | None]:
        """The type to cast each operand to, if any."""
        each = [self._dtypes(inner) for inner in part.inputs]
        if part.role in _ON_INTEGERS and all(dtypes and all(map(_is_whole, dtypes)) for dtypes in each):
            bound = self.bounds[part] = _bound(part.role, [self._largest(inner) for inner in part.inputs])
            wide = pl.Int64 if bound < 2.0**62 else pl.Int128 if bound < 2.0**126 else pl.Float64
            return [None if all(dtype == wide for dtype in dtypes) else wide for dtypes in each]
        # In a comparison Float32 stays, or it would no longer equal the number that it was made from.
        coarse = (pl.Decimal,) if part.compared else (pl.Decimal, pl.Float32, pl.Float16)
        return [pl.Float64 if any(isinstance(dtype, coarse) for dtype in dtypes) else None for dtypes in each]

    def _largest(self, part: Part) -> float:
        if part in self.bounds:
            return self.bounds[part]
        expr = self.done[part]
        try:
            is_column = expr.meta.is_column()
            columns = [self.frame.get_column(expr.meta.output_name())] if is_column else self.frame.select(expr)
        except pl.exceptions.PolarsError:  # it may be valid only in the rows that a `when` gives it
            return 0.0
        ends: list[tuple[Any, Any]] = [(column.min(), column.max()) for column in columns]
        return sum(max(-float(low or 0), float(high or 0)) for low, high in ends)

    def _check_levels(self, comparison: Part) -> None:
        constants = [part for part in comparison.inputs if _is_constant(part)]
        for part in comparison.inputs:
            dtypes = [] if part in constants else self._dtypes(part)
            for position, dtype in enumerate(dtypes):
                if levels.declared_levels(dtype) is not None:
                    self._check_categories(comparison.role, self.done[part], position, dtype, constants)

    def _check_categories(
        self, role: Role, expr: pl.Expr, position: int, dtype: pl.DataType, constants: Sequence[Part]
    ) -> None:
        name = self.lazy.select(expr).collect_schema().names()[position]
        if role is Role.ORDER and unordered_levels(dtype) is not None:
            raise FormulaError(f"The categories of {name!r} have no order. List the levels with is_in.")
        known = levels.declared_levels(dtype) or []
        values = [value for part in constants for value in _texts(part.expr) if value not in known]
        if values and not isinstance(dtype, pl.Enum):  # unordered categories may have gained levels
            gained = levels.declared_levels(in_level_order(self.frame.select(expr).to_series(position)).dtype) or []
            values = [value for value in values if self.frame.height and value not in gained]
        if values:
            raise levels.no_level(values, known, name)

    def _check_unchanged(self, part: Part) -> None:
        """An operation that cannot be built again keeps its inputs, which is right only if their values are."""
        for inner in part.inputs:
            if self.done[inner] is not inner.expr and self._dtypes(inner):
                pairs = zip(self.frame.select(inner.expr), self.frame.select(self.done[inner]), strict=True)
                if not all(_agree(before.alias(""), after.alias("")) for before, after in pairs):
                    raise FormulaError(
                        "An expression with a Python function in it compares a NaN or overflows an integer, and cannot "
                        "be corrected as a whole. Make its inner part a column first, with with_columns."
                    )


def _cast(exprs: Iterable[pl.Expr], dtypes: Sequence[_Type | None]) -> list[pl.Expr]:
    return [expr if dtype is None else expr.cast(dtype) for expr, dtype in zip(exprs, dtypes, strict=True)]


def _is_constant(part: Part) -> bool:
    """A literal, perhaps with a cast."""
    inner = part.inputs[0] if len(part.inputs) == 1 else part
    return not inner.inputs and inner.expr.meta.is_literal()


def _is_whole(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or isinstance(dtype, pl.Boolean) or (isinstance(dtype, pl.Decimal) and not dtype.scale)


def _bound(role: Role, operands: Sequence[float]) -> float:
    if role is Role.POWER:
        base, exponent = operands
        return 2.0 ** min(math.log2(max(base, 1)) * exponent, 1000)
    return min(math.prod(operands) if role is Role.PRODUCT else sum(operands), 2.0**500)


def _texts(constant: pl.Expr) -> list[str]:
    values = pl.select(constant.alias("")).to_series().to_list()
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in dict.fromkeys(items) if isinstance(item, str)]


def _agree(before: pl.Series, after: pl.Series) -> bool:
    if not before.dtype.is_numeric():
        return before.equals(after)
    before, after = (series.cast(pl.Float64).fill_nan(None) for series in (before, after))
    return before.is_null().equals(after.is_null()) and before.is_close(after, rel_tol=1e-4, abs_tol=1e-4).all()

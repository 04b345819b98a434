"""R's types and operators. Numbers are computed by numpy, whose results are R's to the last bit; polars' are not."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from surveyframe.errors import FormulaError
from surveyframe.formula import arithmetic, levels
from surveyframe.formula.columns import (
    EXACT_INTEGERS,
    as_decimals,
    at_precision,
    is_categorical,
    is_short_float,
    level_name,
    numbers,
)
from surveyframe.formula.unordered import in_level_order
from surveyframe.numerics.arrays import Floats

Kind = Literal["number", "logical", "text", "other"]


@dataclass(frozen=True)
class Value:
    """A part of a formula, with a value for each row or one for all."""

    #: A column as it is stored, or an array: of floats with NaN for missing, or of bools if none is.
    data: pl.Series | NDArray[Any]
    kind: Kind
    text: str
    #: Whether a function in the formula has made it categorical.
    factor: bool = False
    #: Whether it goes into a threshold, so that a Float32 must count as the decimal that it prints as.
    at_threshold: bool = False
    constant: Any = None

    @property
    def dtype(self) -> pl.DataType:
        if isinstance(self.data, pl.Series):
            return self.data.dtype
        return pl.Boolean() if self.kind == "logical" else pl.Float64()

    @property
    def categorical(self) -> bool:
        return self.factor or self.kind == "text"

    @property
    def series(self) -> pl.Series:
        if isinstance(self.data, pl.Series):
            return self.data
        series = pl.Series(self.data, nan_to_null=self.kind == "logical")
        return series if series.dtype == self.dtype else series.cast(self.dtype)


_ARITHMETIC: dict[str, Callable[[Floats, Floats], Floats]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"^": arithmetic.power, "%%": arithmetic.remainder, "%/%": arithmetic.whole_quotient},
}
_COMPARISON: dict[str, Callable[[Any, Any], Any]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
}


def of_column(column: pl.Series, text: str, *, at_threshold: bool) -> Value:
    column, dtype = column.alias(""), column.dtype  # polars would take some names for patterns
    if isinstance(dtype, (pl.Boolean, pl.Null)):
        return Value(column if isinstance(dtype, pl.Boolean) else column.cast(pl.Boolean), "logical", text)
    kind: Kind = "text" if is_categorical(dtype) else "number" if dtype.is_numeric() else "other"
    return Value(column, kind, text, at_threshold=at_threshold)


def of_constant(value: Any, text: str) -> Value:
    if isinstance(value, str):
        return Value(pl.Series([value]), "text", text, constant=value)
    kind: Kind = "logical" if value is None or isinstance(value, bool) else "number"
    return Value(np.array([value], dtype=np.float64), kind, text, constant=value)


def number(value: Value) -> Floats:
    if value.kind == "other":
        raise FormulaError(f"{value.text!r} holds {value.dtype.base_type()} values. Use a polars expression for it.")
    if value.categorical:
        raise FormulaError(
            f"{value.text!r} is not a number. Compare it with a value, or if its levels are numbers, use "
            f"as.numeric(as.character({value.text}))."
        )
    if not isinstance(value.data, pl.Series):
        return value.data.astype(np.float64, copy=False)
    return numbers(as_decimals(value.data) if value.at_threshold else value.data)


def truth(value: Value) -> NDArray[Any]:
    """As an array of bools, or of 0, 1 and NaN."""
    if value.kind == "logical" and not value.factor and not isinstance(value.data, pl.Series):
        return value.data
    x = number(value)
    return _unless_missing(x != 0, x)


def _unless_missing(result: NDArray[Any], *operands: Floats) -> NDArray[Any]:
    for operand in operands:
        if (missing := np.isnan(operand)).any():
            result = np.where(missing, np.nan, result)
    return result


def as_text(value: Value) -> pl.Series:
    """What R's as.character gives."""
    if value.constant is not None:
        return pl.Series([constant_text(value.constant)])
    if value.kind == "logical":
        return value.series.cast(pl.String).str.to_uppercase()
    return value.series.cast(pl.String) if value.kind == "other" else levels.as_names(value.series)


def constant_text(constant: Any) -> str:
    return str(constant).upper() if isinstance(constant, bool) else level_name(constant)


def thresholds(value: Value, listed: Any) -> tuple[Floats, Floats]:
    """The value's numbers, and those to compare it with, at the precision that it is stored in."""
    if is_short_float(value.dtype) and not value.factor:
        return numbers(value.series), at_precision(listed, value.dtype)
    return number(value), np.asarray(listed, dtype=np.float64)


def binary(symbol: str, left: Value, right: Value, text: str) -> Value:
    if symbol in _ARITHMETIC:
        return Value(_ARITHMETIC[symbol](number(left), number(right)), "number", text)
    if symbol in _COMPARISON:
        return Value(_compare(symbol, left, right, text), "logical", text)
    if symbol in ("&", "|"):
        return Value(_connect(truth(left), truth(right), decisive=symbol == "|"), "logical", text)
    raise FormulaError(f"In {text!r}, ':' can only make a range of constants or an interaction in a model.")


def _connect(left: NDArray[Any], right: NDArray[Any], *, decisive: bool) -> NDArray[Any]:
    """One side that is true for |, or false for &, decides even if the other is missing."""
    result = np.maximum(left, right) if decisive else np.minimum(left, right)
    return result if result.dtype == np.bool_ else np.where((left == decisive) | (right == decisive), decisive, result)


def _compare(symbol: str, left: Value, right: Value, text: str) -> pl.Series | NDArray[Any]:
    if "other" in (left.kind, right.kind):
        raise FormulaError(f"Cannot compare the values in {text!r}. Use a polars expression for dates and the like.")
    if left.categorical or right.categorical:
        if symbol not in ("==", "!="):
            return _COMPARISON[symbol](*_ranks(left, right, text))
        return _same_level(left, right) if symbol == "==" else ~_same_level(left, right)
    if is_short_float(right.dtype):
        y, x = thresholds(right, number(left))
    else:
        x, y = thresholds(left, number(right))
    if _is_whole(left) and _is_whole(right) and _has_long_ids(x) and _has_long_ids(y):
        return _COMPARISON[symbol](_as_integers(left), _as_integers(right))
    return _unless_missing(_COMPARISON[symbol](x, y), x, y)


def _is_whole(value: Value) -> bool:
    dtype = value.dtype
    return type(value.constant) is int or dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale)


def _has_long_ids(x: Floats) -> bool:
    """As floats, neighbouring 18-digit ids would be equal."""
    return bool((np.abs(x) >= EXACT_INTEGERS).any())


def _as_integers(value: Value) -> pl.Series:
    return value.series.cast(pl.Int128) if value.constant is None else pl.Series([value.constant], dtype=pl.Int128)


def _same_level(left: Value, right: Value) -> pl.Series:
    if left.constant is not None and (right.constant is None or right.categorical):
        left, right = right, left
    if right.constant is not None:
        return _among(left, [right.constant])
    for text, other in ((left, right), (right, left)):
        if text.kind == "text" and other.kind == "number":
            levels.among(text.series, other.series.drop_nulls().unique().cast(pl.Float64).to_list(), text.text)
    return as_text(left) == as_text(right)


def _among(value: Value, listed: Sequence[Any]) -> pl.Series:
    # Unordered categories may gain levels, which a frame without rows cannot show.
    if isinstance(value.dtype, pl.Enum) or len(value.data):
        dtype = in_level_order(value.series).dtype
        if isinstance(dtype, pl.Enum):
            levels.check_levels(dtype.categories.to_list(), dtype, listed, value.text)
    return levels.among(value.series, listed, value.text)


def _ranks(left: Value, right: Value, text: str) -> list[pl.Series]:
    ranked = left if isinstance(left.dtype, pl.Enum) else right
    dtype = ranked.dtype
    if not isinstance(dtype, pl.Enum) or any(side.dtype != dtype and side.constant is None for side in (left, right)):
        raise FormulaError(
            f"{text!r} orders text or categories that have no order. List the levels with %in%, or give them an order "
            "with factor(x, levels = c(...)) and compare that with one of them."
        )
    names = dtype.categories.to_list()

    def rank(side: Value) -> pl.Series:
        if side.constant is None:
            return side.series.to_physical().cast(pl.Int64)
        levels.check_levels(names, dtype, [side.constant], ranked.text)
        return pl.Series([next(names.index(name) for name in levels.spellings(side.constant, dtype) if name in names)])

    return [rank(left), rank(right)]


def member(value: Value, constants: Sequence[Any], text: str) -> Value:
    """`%in%`: never missing, and true for a missing value only if NA is listed."""
    listed = [constant for constant in constants if constant is not None]
    lists_missing = len(listed) < len(constants)
    by_name = any(isinstance(c, str) or (type(c) is int and abs(c) >= EXACT_INTEGERS) for c in listed)
    if value.categorical or by_name:
        return Value(_among(value, listed).fill_null(lists_missing), "logical", text)
    x, wanted = thresholds(value, listed)
    found = np.isin(x, wanted)
    return Value(found | np.isnan(x) if lists_missing else found, "logical", text)

"""The one rule that matches a value to a level: they match if they have the same name (see `level_name`)."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, listing
from surveyframe.formula.columns import encode, is_categorical, level_name, level_names
from surveyframe.formula.unordered import unordered_levels
from surveyframe.numerics.arrays import Ints

_TRUTHS = {"true": True, "TRUE": True, "1": True, "false": False, "FALSE": False, "0": False}


def declared_levels(dtype: pl.DataType) -> list[str] | None:
    """The levels that a type lists, whether or not any row has them."""
    return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else unordered_levels(dtype)


def spellings(value: Any, dtype: pl.DataType) -> list[str]:
    """The names under which a column of this type may hold the value."""
    name = level_name(value)
    if name in _TRUTHS and _is_logical(dtype):
        return list(dict.fromkeys([level_name(_TRUTHS[name]), name, name.upper()]))
    if isinstance(value, (bool, np.bool_)):
        return [str(int(value))] if dtype.is_numeric() else [name, name.upper(), name.title()]
    if name.isascii():
        return [name]
    return list(dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]))


def _is_logical(dtype: pl.DataType) -> bool:
    """A Boolean, or pandas categories made from one."""
    return isinstance(dtype, pl.Boolean) or set(declared_levels(dtype) or "-") <= {"true", "false"}


def among(column: pl.Series, values: Sequence[Any], what: str) -> pl.Series:
    """Whether each row has one of the values; null where it is missing."""
    _check_spelled_alike(column, values, what)
    names = column.alias("") if is_categorical(column.dtype) else as_names(column)
    wanted = [name for value in values for name in spellings(value, column.dtype)]
    if isinstance(names.dtype, pl.Enum):
        wanted = list(set(wanted).intersection(names.dtype.categories))
    if len(wanted) == 1 and not isinstance(names.dtype, pl.Categorical):  # for which a Series has no ==
        return names == wanted[0]
    return names.is_in(pl.Series(wanted, dtype=pl.String).implode())


def positions(column: pl.Series, values: Sequence[Any], what: str) -> Ints:
    """Where each row's value stands among `values`, or -1."""
    coded = encode(column.alias(""))
    _check_spelled_alike(coded.labels, values, what)
    found = {name: at for at, value in enumerate(values) for name in spellings(value, column.dtype)}
    found |= {level_name(value): at for at, value in enumerate(values) if isinstance(value, str)}
    names = level_names(coded.labels)
    places = names.replace_strict(found, default=-1, return_dtype=pl.Int64) if found else [-1] * len(names)
    return np.asarray(places, dtype=np.intp)[coded.codes]


def as_names(column: pl.Series) -> pl.Series:
    """Each row's value as the name of its level."""
    if is_categorical(column.dtype) or column.dtype.is_integer():
        return column.alias("").cast(pl.String)
    coded = encode(column.alias(""))
    return level_names(coded.labels).gather(coded.codes)


def read_numbers(text: pl.Series) -> pl.Series:
    """The numbers that text spells; null for any other."""
    return text.alias("").cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)


def check_levels(levels: Sequence[str], dtype: pl.DataType, values: Sequence[Any], what: str) -> None:
    """Refuse a value that is no level, since a comparison with it would be false in every row."""
    known = set(levels)
    if absent := [value for value in values if known.isdisjoint(spellings(value, dtype))]:
        raise no_level(absent, levels, what)


def no_level(absent: Sequence[Any], levels: Sequence[str], what: str) -> FormulaError:
    alike = {loosely(level_name(value)) for value in absent}
    close = [level for level in levels if loosely(level) in alike]
    hint = f"{listing(close)} differs only in case or Unicode form. " if close else ""
    return FormulaError(f"{what!r} has no level {listing(absent)}. {hint}Use one of {listing(levels, 20)}.")


def loosely(name: str) -> str:
    """The name without the differences that are easily overlooked."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _check_spelled_alike(column: pl.Series, values: Sequence[Any], what: str) -> None:
    """Refuse "01" against 1. R would not match them, and whoever wrote the formula may expect it to."""
    if isinstance(column.dtype, pl.Boolean):
        if others := [value for value in values if isinstance(value, str) and value not in _TRUTHS]:
            raise no_level(others, ["FALSE", "TRUE"], what)
    elif column.dtype.is_numeric():
        for text in (value for value in values if isinstance(value, str)):
            number = read_numbers(pl.Series([text])).item()
            if number is None or not _spells(text, number):
                raise FormulaError(f"{what!r} holds numbers, and {text!r} is text. Compare it with a number.")
    elif is_categorical(column.dtype):
        if not (wanted := [float(value) for value in values if type(value) in (int, float)]):
            return
        names = column.alias("").unique().cast(pl.String)
        numbers = read_numbers(names)
        equal = numbers.is_in(pl.Series(wanted).implode())
        for name, number in zip(names.filter(equal), numbers.filter(equal), strict=True):
            if not _spells(name, number):
                raise FormulaError(
                    f"{what!r} holds text, and its {name!r} is not spelled as the number {level_name(number)} is. "
                    f"Write {name!r} in quotes, or use as.numeric(as.character({what}))."
                )


def _spells(text: str, number: float) -> bool:
    is_long_id = text.isascii() and text.isdigit() and not text.startswith("0")  # which a float would round
    return is_long_id or text == level_name(number)

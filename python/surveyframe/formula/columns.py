"""polars columns as the arrays that the arithmetic needs: Float64 numbers, or integer codes with labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.formula.unordered import in_level_order
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import compact, cross, fits_table

# Below this many rows a polars query costs more to start than it saves.
_PARALLEL_ROWS = 50_000
_FEW_LABELS = 200
_SHORT_FLOATS = (pl.Float32, pl.Float16)
#: Floats hold every integer below this.
EXACT_INTEGERS = 2**53
#: The variance of a variance takes fourth powers, which must not overflow.
LARGEST = 1e50


def is_categorical(dtype: pl.DataType) -> bool:
    return isinstance(dtype, (pl.String, pl.Categorical, pl.Enum))


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, (pl.Boolean, pl.Null))


def is_short_float(dtype: pl.DataType) -> bool:
    return isinstance(dtype, _SHORT_FLOATS)


def numbers(column: pl.Series) -> Floats:
    """The column as Float64, with NaN where it is missing. The array may share its memory: never write to it."""
    dtype = column.dtype
    if not isinstance(dtype, pl.Float64):
        if not is_number(dtype):
            raise _not_numbers(column)
        column = column.cast(pl.Float64)
    if column.null_count() and len(column) > _PARALLEL_ROWS:
        column = column.alias("").fill_null(math.nan)  # several times faster than letting to_numpy do it
    return column.to_numpy()


def _not_numbers(column: pl.Series) -> SurveyError:
    start = f"{column.name!r} holds {column.dtype.base_type()} values where numbers are needed."
    if not is_categorical(column.dtype):
        return SurveyError(f"{start} Make numbers of them with a polars expression.")
    text = "" if isinstance(column.dtype, pl.String) else ".cast(pl.String)"
    return SurveyError(
        f"{start} If they are numbers, convert them with pl.col({column.name!r}){text}.cast(pl.Float64, strict=False), "
        "in which any other is missing."
    )


def at_precision(thresholds: Any, dtype: pl.DataType) -> Floats:
    """Thresholds as a column of this type would hold them, so that a Float32 0.3 is at 0.3 and not above it."""
    exact = np.asarray(thresholds, dtype=np.float64)
    if not is_short_float(dtype):
        return exact
    with np.errstate(over="ignore"):
        return exact.astype(np.float32 if dtype == pl.Float32 else np.float16).astype(np.float64)


def as_decimals(column: pl.Series) -> pl.Series:
    """A Float32 column as the decimals that it prints as: 0.1, and not 0.10000000149. Any other stays as it is."""
    if not is_short_float(column.dtype):
        return column
    column, exact = column.alias(""), column.alias("").cast(pl.Float64)
    is_whole = column == column.floor()
    return (
        exact if is_whole.all() else exact.zip_with(is_whole.fill_null(True), column.cast(pl.String).cast(pl.Float64))
    )


def missing_count(column: pl.Series) -> int:
    return column.null_count() + (int(column.alias("").is_nan().sum()) if column.dtype.is_float() else 0)


def gaps(values: Floats, name: str) -> Bools | None:
    """Where the values are missing, or None if nowhere. An infinite value, or nearly, is refused."""
    if np.einsum("i,i->", values, values) <= LARGEST**2:  # one pass, which unlike dot never warns
        return None
    if np.fmax.reduce(values) > LARGEST or np.fmin.reduce(values) < -LARGEST:
        raise SurveyError(
            f"{name!r} has {np.count_nonzero(np.abs(values) > LARGEST)} values infinite or beyond {LARGEST:g}. "
            "Recode them, or filter the design to leave them out."
        )
    missing = np.isnan(values)
    return missing if missing.any() else None


def level_name(value: Any) -> str:
    """A value as the name of a level. Equal numbers have one name, whatever their types.

    As in R, a fraction is named by 15 significant digits, so that 0.1 + 0.2 is the level 0.3.
    """
    if isinstance(value, (bool, np.bool_)):
        return str(bool(value)).lower()
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return str(int(value))
    if not isinstance(value, (float, np.floating, Decimal)):
        return str(value)
    number = float(value)
    if not number.is_integer():
        number = float(str(value) if isinstance(value, np.float32) else f"{number:.15g}")
    return str(int(number)) if number.is_integer() and abs(number) < EXACT_INTEGERS else str(number)


def level_names(labels: pl.Series) -> pl.Series:
    """`level_name` for a whole column; nulls stay null."""
    if is_categorical(labels.dtype) or labels.dtype.is_integer():
        return labels.cast(pl.String)
    return pl.Series(labels.name, [None if v is None else level_name(v) for v in as_decimals(labels)], dtype=pl.String)


@dataclass(frozen=True)
class Coded:
    """A column as positions in its sorted labels. Missing values have the last label, a null."""

    codes: Ints
    labels: pl.Series

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def levels(self) -> int:
        """The number of labels that are not missing."""
        return self.size - self.labels.null_count()

    def missing(self) -> Bools | None:
        return self.codes == self.size - 1 if self.labels.null_count() else None

    def used(self) -> "Coded":
        """Without the labels that no row has."""
        codes, used = compact(self.codes, self.size)
        return self if len(used) == self.size else Coded(codes, self.labels[used])

    def take(self, rows: Ints | Bools) -> "Coded":
        return Coded(self.codes[rows], self.labels)


def encode(column: pl.Series) -> Coded:
    """Code a column. An Enum keeps its order and its unused levels; NaN is missing."""
    coded = _encode(in_level_order(column.alias("")))  # polars would take a name such as ^g$ for a pattern
    if coded is None:
        kind = column.dtype.base_type()
        raise SurveyError(f"{column.name!r} holds {kind} values, which cannot label groups. Recode it.")
    return Coded(coded.codes, coded.labels.alias(column.name))


def _encode(column: pl.Series) -> Coded | None:
    dtype = column.dtype
    if isinstance(dtype, pl.Enum):
        labels = dtype.categories.cast(dtype).alias(column.name)
        return _with_missing(_physical(column, len(labels)), labels, column)
    if isinstance(dtype, pl.String):
        return _encode_text(column)
    if isinstance(dtype, pl.Categorical):
        coded = _encode_values(column.to_physical())
        labels = coded.labels.cat.to(dtype).alias(column.name)
        return _sorted(coded.codes, labels)
    if dtype.is_nested() or isinstance(dtype, pl.Object):
        return None
    if isinstance(dtype, pl.Null):
        return Coded(np.zeros(len(column), dtype=np.intp), column.head(1))
    return _encode_values(column.fill_nan(None) if dtype.is_float() else column)


def id_codes(column: pl.Series) -> tuple[Ints, int]:
    """Codes in sorted order, perhaps with gaps, and a bound on them. Cheaper than `encode`, which finds the labels."""
    whole = _whole_numbers(column.alias(""))
    if whole is not None and fits_table(whole[2], len(column)):
        return whole[0], whole[2]
    coded = encode(column)
    return coded.codes, coded.size


def _encode_values(column: pl.Series) -> Coded:
    """Code numbers, dates and the like, without sorting the rows where the values are whole."""
    if (whole := _whole_numbers(column)) is not None:
        offsets, low, span = whole
        codes, used = compact(offsets, span + 1)
        labels = pl.Series(column.name, used[used < span] + low).cast(column.dtype)
        return _with_missing(codes, labels, column)
    labels = column.drop_nulls().unique().sort()
    ranks = column.rank("dense").fill_null(len(labels) + 1)
    coded = _with_missing(ranks.to_numpy().astype(np.intp) - 1, labels, column)
    return _merged(coded) if isinstance(column.dtype, pl.Float64) else coded


def _merged(coded: Coded) -> Coded:
    """Floats that differ only by rounding have one name, and are one level."""
    values = coded.labels.to_numpy()
    close = np.flatnonzero(np.isclose(values[1:], values[:-1], rtol=2e-14, atol=0)) + 1
    repeats = [at for at in close if level_name(values[at]) == level_name(values[at - 1])]
    if not repeats:
        return coded
    is_first = np.ones(coded.size, dtype=np.bool_)
    is_first[repeats] = False
    return Coded((np.cumsum(is_first) - 1)[coded.codes], coded.labels.filter(is_first))


def _whole_numbers(column: pl.Series) -> tuple[Ints, int, int] | None:
    """Offsets from the least value, that value, and the offset that marks a missing one."""
    dtype = column.dtype
    if not (dtype.is_integer() or dtype.is_float() or isinstance(dtype, pl.Boolean)):
        return None
    low: Any = column.min()
    high: Any = column.max()
    if low is None or not -EXACT_INTEGERS < low <= high < EXACT_INTEGERS:
        return None
    integers = column.cast(pl.Int64)
    if dtype.is_float() and not (integers.cast(dtype) == column).all():
        return None
    low, high = int(low), int(high)
    values = (integers.fill_null(high + 1) if column.null_count() else integers).to_numpy()
    if 0 <= low <= high - low:  # saves a pass over ids that start at 1
        low = 0
    return (values - low if low else values), low, high + 1 - low


def _encode_text(column: pl.Series) -> Coded:
    categories = pl.Categories.random()
    dtype = pl.Categorical(categories)
    if len(column) > _PARALLEL_ROWS:
        coded = column.to_frame().lazy().cast(dtype).collect().to_series()
    else:
        coded = column.cast(dtype)
    labels = categories.to_series().alias(column.name)
    unsorted = _with_missing(_physical(coded, len(labels)), labels, column)
    return _sorted(unsorted.codes, unsorted.labels)


def _physical(column: pl.Series, missing_code: int) -> Ints:
    codes = column.to_physical()
    return (codes.fill_null(missing_code) if codes.null_count() else codes).cast(pl.Int64).to_numpy()


def _with_missing(codes: Ints, labels: pl.Series, column: pl.Series) -> Coded:
    return Coded(codes, labels.extend_constant(None, 1) if column.null_count() else labels)


def _sorted(codes: Ints, labels: pl.Series) -> Coded:
    """Python orders text as polars does, and for a few labels spares waking its threads."""
    if len(labels) > _FEW_LABELS:
        ranked = labels.cast(pl.String).arg_sort(nulls_last=True)
        return Coded(np.argsort(ranked.to_numpy()).take(codes), labels[ranked])
    names = labels.to_list()
    order = sorted(range(len(names) - labels.null_count()), key=names.__getitem__)
    order += range(len(order), len(names))  # the null
    in_order = pl.Series(labels.name, [names[index] for index in order], labels.dtype)
    return Coded(np.array(order, dtype=np.intp).argsort().take(codes), in_order)


def combine(columns: Sequence[Coded]) -> tuple[Ints, list[pl.Series]]:
    """Codes for the combinations that occur, in sorted order, and each column's label for each."""
    first = columns[0].used()
    codes, size, picks = first.codes, first.size, [np.arange(first.size)]
    if len(columns) == 1:
        return codes, [first.labels]
    for column in columns[1:]:
        codes, outer, inner = cross(codes, size, column.codes, column.size)
        size, picks = len(outer), [*(pick[outer] for pick in picks), inner]
    return codes, [column.labels[pick] for column, pick in zip([first, *columns[1:]], picks, strict=True)]

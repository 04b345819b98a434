"""One column of pandas, numpy or Arrow as a polars Series, which shares no memory that the user could change."""

import sys
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from surveyframe.formula.columns import level_name, level_names
from surveyframe.formula.unordered import unordered_type

#: What pandas.read_sas gives for each 0 of a transport file.
_SAS_ZERO = 16.0**-65


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def is_column(value: Any) -> bool:
    """Whether it holds a value for each row: a Series, an Index, a Categorical or an array of one dimension."""
    return isinstance(value, pl.Series) or getattr(value, "ndim", 0) == 1 or _is_arrow(value)


def as_column(values: Any, name: str | None = None) -> pl.Series:
    """A list, or whatever `is_column`, as a Series with this name or its own.

    Ordered categories become an Enum, and pandas' unordered ones keep the sequence of their levels. Bytes become text,
    and so does a mixture of types.
    """
    if name is None:
        own = getattr(values, "name", None)
        name = "" if own is None else str(own)
    if isinstance(values, pl.Series):
        return values.alias(name)
    if _is_arrow(values):
        return _of_arrow(values).alias(name)
    if isinstance(values, (list, tuple, range)):
        column = _of_objects(np.fromiter(values, dtype=object, count=len(values)))
    elif hasattr(values, "isna"):
        column = _of_pandas(getattr(values, "array", values))
    else:
        column = _of_numpy(np.asanyarray(values))
    if isinstance(column.dtype, pl.Float64) and (zeros := column == _SAS_ZERO).any():
        column = column.set(zeros.fill_null(False), 0.0)
    return column.alias(name)


def from_codes(codes: pl.Series, categories: pl.Series, *, ordered: bool) -> pl.Series:
    """The categories at these positions. Those of one name are merged at the first."""
    names = level_names(categories.alias(""))
    levels = names.drop_nulls().unique(maintain_order=True)
    return names.cast(pl.Enum(levels) if ordered else unordered_type(levels.to_list())).gather(codes)


def _is_arrow(value: Any) -> bool:
    return is_instance(value, "pyarrow", "Array", "ChunkedArray")


def _of_arrow(array: Any) -> pl.Series:
    if getattr(array.type, "ordered", False):
        whole = array.combine_chunks() if hasattr(array, "chunks") else array
        return from_codes(pl.Series(whole.indices), _of_arrow(whole.dictionary), ordered=True)
    column = pl.Series(array)
    return _as_text(column.to_list()) if isinstance(column.dtype, pl.Binary) else column


def _of_pandas(array: Any) -> pl.Series:
    if is_instance(array, "pandas", "Categorical"):
        codes = pl.Series(array.codes).replace(-1, None)
        return from_codes(codes, as_column(array.categories), ordered=bool(array.ordered))
    if is_instance(array, "pandas.arrays", "ArrowExtensionArray"):
        return _of_arrow(array.__arrow_array__())
    if is_instance(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return _of_numpy(np.ma.array(array.to_numpy(array.dtype.numpy_dtype, na_value=0), mask=array.isna()))
    return _of_numpy(np.asarray(array))


def _of_numpy(array: Any) -> pl.Series:
    if isinstance(array, np.ma.MaskedArray):
        return _of_numpy(array.data).scatter(np.flatnonzero(np.ma.getmaskarray(array)), None)
    kind = array.dtype.kind
    if kind not in "biufmM":
        return _of_objects(array.astype(object))
    dtype = array.dtype.newbyteorder("=")
    if kind == "f" and dtype.itemsize != 8:
        dtype = np.float32 if dtype.itemsize < 8 else np.float64
    elif kind in "mM" and np.datetime_data(dtype)[0] in ("h", "m", "s"):
        dtype = f"{kind}8[ms]"  # polars has no coarser unit
    elif kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M", "W"):
        dtype = "M8[D]"
    return pl.Series(array.astype(dtype, copy=True), nan_to_null=True)


def _of_objects(array: Any) -> pl.Series:
    pandas = sys.modules.get("pandas")
    present = array.copy()
    present[pandas.isna(array) if pandas else array != array] = None
    items = present.tolist()
    kinds = set(map(type, items)) - {type(None)}
    if any(issubclass(kind, np.generic) for kind in kinds):
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        kinds = set(map(type, items)) - {type(None)}
    if kinds == {str}:
        return pl.Series(items, dtype=pl.String)
    if len(kinds) > 1 and all(issubclass(kind, (Real, Decimal)) for kind in kinds):
        number = int if all(issubclass(kind, Integral) for kind in kinds) else float
        items, kinds = [None if item is None else number(item) for item in items], {number}
    if len(kinds) > 1:
        return _as_text(items)
    try:
        column = pl.Series(items)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        return _as_text(items)  # such as lists of mixed types
    return _as_text(items) if isinstance(column.dtype, (pl.Object, pl.Binary)) else column


def _as_text(items: list[Any]) -> pl.Series:
    """Bytes that are not UTF-8 are escaped, so that different values stay different."""
    decoded = (item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in items)
    return pl.Series([None if item is None else level_name(item) for item in decoded], dtype=pl.String)

"""Categories whose levels have a sequence but no ranking, as pandas' unordered ones and R's plain factors.

An Enum would allow `<=`, and a plain Categorical forgets the sequence and the unused levels. So these are Categoricals
whose type's name lists the levels, which lasts through expressions, joins, pickles and Parquet files.
"""

import json
from collections.abc import Sequence

import polars as pl

_NAMESPACE = "surveyframe"


def unordered_type(levels: Sequence[str]) -> pl.Categorical:
    return pl.Categorical(pl.Categories(json.dumps(list(levels)), _NAMESPACE))


def unordered_levels(dtype: pl.DataType) -> list[str] | None:
    """The levels of an `unordered_type`, and None for any other type."""
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _NAMESPACE:
        return json.loads(dtype.categories.name())
    return None


def in_level_order(column: pl.Series) -> pl.Series:
    """Unordered categories as an Enum, with any values added since at the end. Other columns stay as they are."""
    if (levels := unordered_levels(column.dtype)) is None:
        return column
    codes = column.alias("")
    added = set(codes.unique().drop_nulls()).difference(levels)
    return codes.cast(pl.Enum([*levels, *sorted(added)])).alias(column.name)


def with_enums(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame as users get it back: only an Enum sorts by level, and can be compared as `column == "a"`."""
    changed = [in_level_order(column) for column in frame if unordered_levels(column.dtype) is not None]
    return frame.with_columns(changed) if changed else frame

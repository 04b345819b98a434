"""The frames that users bring, as polars frames."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.formula.columns import level_name
from surveyframe.formula.expressions import explained


def as_frame(data: Any, argument: str = "data") -> pl.DataFrame | pl.LazyFrame:
    """A polars frame of the data. pandas categories and ordered Arrow dictionaries keep their order, as Enums."""
    if isinstance(data, (pl.DataFrame, pl.LazyFrame)):
        return data.clone()
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    try:
        if library == "pandas" and kind == "DataFrame":
            return _from_pandas(data)
        if library == "pyarrow" and kind == "Table":
            return _from_arrow(data)
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise SurveyError(
            f"Cannot convert {argument} to polars: {error}. Give each column one name and type."
        ) from error
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    raise SurveyError(
        f"{argument} must be a polars DataFrame or LazyFrame, a pandas DataFrame or an Arrow table, not {kind}."
    )


def as_mapping(value: Any) -> Any:
    """A pandas Series, such as that of value_counts(), as a dict. Anything else is left as it is."""
    return value.to_dict() if getattr(value, "ndim", 0) == 1 and hasattr(value, "to_dict") else value


def collected(data: Any, argument: str = "data") -> pl.DataFrame:
    frame = as_frame(data, argument)
    with explained(argument):
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame


def schema_frame(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """A frame to check names and types against, without reading a lazy one."""
    if isinstance(frame, pl.DataFrame):
        return frame
    with explained("the lazy frame's columns"):
        return pl.DataFrame(schema=frame.collect_schema())


def _from_pandas(data: Any) -> pl.DataFrame:
    labelled = {name: column.cat for name, column in data.items() if column.dtype == "category"}
    coded = data.copy(deep=False)
    for name, column in labelled.items():
        coded[name] = column.codes
    frame = pl.from_pandas(coded)
    return frame.with_columns(_enum(frame[str(name)], column.categories) for name, column in labelled.items())


def _from_arrow(table: Any) -> pl.DataFrame:
    frame, table = pl.DataFrame(table), table.unify_dictionaries()
    ordered = [field.name for field in table.schema if getattr(field.type, "ordered", False)]
    columns = {name: table[name].combine_chunks() for name in ordered}
    return frame.with_columns(
        _enum(pl.Series(name, column.indices), column.dictionary.to_pylist()) for name, column in columns.items()
    )


def _enum(codes: pl.Series, categories: Iterable[Any]) -> pl.Series:
    names = [level_name(category) for category in categories]
    return pl.Series(codes.name, names, dtype=pl.Enum(names)).gather(codes.cast(pl.Int64).replace(-1, None))

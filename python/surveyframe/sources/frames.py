"""The frames and matrices that users bring, converted a column at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import is_number
from surveyframe.formula.expressions import explained
from surveyframe.formula.positions import LazySchema
from surveyframe.sources.columns import as_column, is_instance
from surveyframe.sources.engines import source_of
from surveyframe.sources.engines.base import Source
from surveyframe.sources.engines.polars_query import PolarsQuery


def as_frame(data: Any, argument: str = "data") -> pl.DataFrame | pl.LazyFrame:
    """A polars frame of the data. The named levels of a pandas index become its last columns."""
    if isinstance(data, (pl.DataFrame, pl.LazyFrame)):
        return data.clone()
    if (source := source_of(data)) is not None:
        return source.collect(source.empty.columns)
    try:
        if is_instance(data, "pandas", "DataFrame"):
            return _of_columns([*data.items(), *_named_levels(data)], argument)
        if is_instance(data, "pyarrow", "RecordBatchReader"):
            data = data.read_all()
        if is_instance(data, "pyarrow", "Table", "RecordBatch"):
            return _of_columns(list(zip(data.column_names, data.columns, strict=True)), argument)
        if hasattr(data, "__arrow_c_stream__"):
            return pl.DataFrame(data)
    except pl.exceptions.PolarsError as error:
        raise SurveyError(f"Cannot convert {argument} to polars: {error}. Leave out that column.") from error
    raise SurveyError(
        f"{argument} must be a polars DataFrame or LazyFrame, a pandas DataFrame, an Arrow table, a DuckDB relation "
        f"or a Spark DataFrame, not {type(data).__name__}."
    )


def _named_levels(data: Any) -> list[tuple[Any, Any]]:
    names = data.index.names
    wanted = [name is not None and name not in data.columns and names.count(name) == 1 for name in names]
    return [(name, data.index.get_level_values(level)) for level, name in enumerate(names) if wanted[level]]


def _of_columns(columns: Sequence[tuple[Any, Any]], argument: str) -> pl.DataFrame:
    if repeated := [name for name, count in Counter(str(name) for name, _ in columns).items() if count > 1]:
        raise SurveyError(f"{argument} has several columns named {listing(repeated)}. Give each column its own name.")
    return pl.DataFrame({str(name): as_column(values, str(name)) for name, values in columns})


def as_matrix(values: Any, argument: str) -> Any:
    """A frame, array or nested list as an array of our own, with each column in one piece. The caller checks it."""
    if is_instance(values, "pandas", "DataFrame"):
        values = pl.DataFrame([as_column(column, str(index)) for index, (_, column) in enumerate(values.items())])
    elif isinstance(values, pl.LazyFrame) or hasattr(values, "__arrow_c_stream__"):
        values = collected(values, argument)
    if isinstance(values, pl.DataFrame) and all(map(is_number, values.dtypes)):
        return values.cast(pl.Float64).to_numpy(order="fortran")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return np.array(values, order="F")
    except ValueError as error:
        raise SurveyError(f"The rows of {argument} differ in length. Give a matrix.") from error


def as_mapping(value: Any) -> Any:
    """A pandas Series, such as that of value_counts(), as a dict. Anything else is left as it is."""
    if not is_instance(value, "pandas", "Series"):
        return value
    levels = [as_column(value.index.get_level_values(level)) for level in range(value.index.nlevels)]
    keys = list(zip(*levels, strict=True) if len(levels) > 1 else levels[0])
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise SurveyError(f"The Series has several values for {listing(repeated)}. Give each level one number.")
    return dict(zip(keys, as_column(value), strict=True))


def collected(data: Any, argument: str = "data") -> pl.DataFrame:
    frame = as_frame(data, argument)
    with explained(argument):
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame


def as_sample(data: Any) -> pl.DataFrame | Source:
    """A design's data. A query stays with its engine."""
    return source_of(data) or collected(data)


def schema_frame(frame: pl.DataFrame | pl.LazyFrame | Source) -> pl.DataFrame:
    """A frame to check names and types against, without reading a lazy one."""
    if isinstance(frame, pl.DataFrame):
        return frame
    source = PolarsQuery(frame) if isinstance(frame, pl.LazyFrame) else frame
    return LazySchema.of(source.empty, source.keeps_order)

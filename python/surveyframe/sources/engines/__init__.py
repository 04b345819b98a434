"""Where a lazy design's rows are kept. This is the only code that knows a query engine."""

from typing import Any

import polars as pl

from surveyframe.sources.columns import is_instance
from surveyframe.sources.engines.base import Source
from surveyframe.sources.engines.duckdb_relation import DuckDbRelation
from surveyframe.sources.engines.polars_query import PolarsQuery
from surveyframe.sources.engines.spark_frame import SparkFrame


def source_of(data: Any) -> Source | None:
    """None unless the data are some engine's query."""
    if isinstance(data, pl.LazyFrame):
        return PolarsQuery(data.clone())
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return DuckDbRelation(data)
    if is_instance(data, "pyspark.sql", "DataFrame"):
        return SparkFrame(data)
    return None

"""A DuckDB relation, which is read on its own connection as batches of Arrow."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from surveyframe.interface.extras import optional
from surveyframe.sources.engines.base import Fold, S, Source, batch_rows, checked_schema, folded

#: polars cannot read these from Arrow.
_CONVERTED = {"interval": "epoch_us(#{})", "union": "#{}::VARCHAR"}


class DuckDbRelation(Source):
    name = "the DuckDB relation"

    def __init__(self, relation: Any) -> None:
        self.relation = relation

    def _selected(self, positions: Sequence[int]) -> Any:
        """By position, since DuckDB splits a name at its dots and ignores its case."""
        types = self.relation.types
        values = (_CONVERTED.get(types[at].id, "#{}").format(at + 1) for at in positions)
        return self.relation.project(", ".join(f"{value} AS c{index}" for index, value in enumerate(values)))

    def _schema(self) -> pl.Schema:
        names = self.relation.columns
        plain = pl.DataFrame(self._selected(range(len(names))).limit(0).to_arrow_table())
        return checked_schema(names, map(_dtype, self.relation.types, plain.dtypes))

    def _count(self, most: int) -> int:
        return int(self.relation.limit(most).aggregate("count(*)").fetchall()[0][0])

    def _of_columns(self, columns: Sequence[str]) -> Any:
        return self._selected([self.empty.get_column_index(name) for name in columns])

    def _frame(self, arrow: Any, columns: Sequence[str]) -> pl.DataFrame:
        dtypes = self.empty.schema
        pairs = zip(columns, arrow.columns, strict=True)
        return pl.DataFrame([_series(values, dtypes[name]).alias(name) for name, values in pairs])

    def _read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._frame(self._of_columns(columns).to_arrow_table(), columns)

    def _fold(self, columns: Sequence[str], fold: Fold[S]) -> S | None:
        with self._of_columns(columns).to_arrow_reader(batch_rows(len(columns))) as batches:
            return folded((self._frame(batch, columns) for batch in batches), fold)

    def _failures(self) -> tuple[type[BaseException], ...]:
        # An error after the first batch comes through Arrow's reader.
        return optional("duckdb", "duckdb").Error, optional("pyarrow", "duckdb").ArrowException, OSError


def _dtype(own: Any, converted: pl.DataType) -> pl.DataType:
    if own.id == "enum":  # Arrow does not say that its values are in order
        return pl.Enum(own.children[0][1])
    return pl.Duration("us") if own.id == "interval" else converted


def _series(values: Any, dtype: pl.DataType) -> pl.Series:
    series = pl.Series(values)
    return series if series.dtype == dtype else series.cast(dtype)

"""A polars LazyFrame, such as a scan of files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from surveyframe.formula.expressions import explained
from surveyframe.formula.positions import keeps_order
from surveyframe.sources.engines.base import Fold, S, Source, batch_rows, folded


class PolarsQuery(Source):
    name = "the lazy frame"

    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query

    def keeps_order(self) -> bool:
        return keeps_order(self.query)

    def _schema(self) -> pl.Schema:
        return self.query.collect_schema()

    def _count(self, most: int) -> int:
        return int(self.query.head(most).select(pl.len()).collect().item())

    def _read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.query.select(pl.selectors.by_name(columns)).collect()

    def _fold(self, columns: Sequence[str], fold: Fold[S]) -> S | None:
        rows = batch_rows(len(columns))
        parts = self.query.select(pl.selectors.by_name(columns)).collect_batches()
        # A file's own batches need no copy. But a frame in memory comes as one.
        return folded((piece for part in parts for piece in part.iter_slices(4 * rows)), fold)

    def _check_rows(self, counted: int, read: int) -> None:
        """A query that draws at random is as good as any when it is read once."""

    def _failures(self) -> tuple[type[BaseException], ...]:
        return OSError, pl.exceptions.PanicException

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with super()._explained(), explained(self.name):
            yield

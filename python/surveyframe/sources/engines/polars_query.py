"""A polars LazyFrame, such as a scan of files."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from queue import SimpleQueue
from threading import Condition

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
        with closing(_batches(self.query.select(pl.selectors.by_name(columns)))) as parts:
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


def _batches(query: pl.LazyFrame) -> Generator[pl.DataFrame, None, None]:
    """`collect_batches` would end early and without an error if polars panicked, as it does on a file cut short."""
    ready: SimpleQueue[pl.DataFrame | None] = SimpleQueue()
    turn, held, stopped = Condition(), 0, False

    def hand_over(batch: pl.DataFrame) -> bool:
        """Reads on until a step's worth of rows are waiting or in use."""
        nonlocal held
        with turn:
            held += batch.height
            ready.put(batch)
            turn.wait_for(lambda: stopped or held < batch_rows(batch.width))
        return stopped

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(query.sink_batches, hand_over)
        reading.add_done_callback(lambda _: ready.put(None))
        try:
            while (batch := ready.get()) is not None:
                yield batch
                with turn:
                    held -= batch.height
                    turn.notify_all()
            reading.result()
        finally:
            with turn:
                stopped = True
                turn.notify_all()

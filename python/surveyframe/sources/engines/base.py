"""A source of rows, and a fold: one pass over them that knows no engine."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Protocol, TypeVar

import polars as pl

from surveyframe.errors import LimitError, SurveyError, listing

S = TypeVar("S")

#: Rows times columns, of what is read into memory whole.
MAX_COLLECTED = 1_000_000_000
#: The same for a batch.
BATCH_VALUES = 1 << 22


class SourceError(SurveyError):
    """A query engine that failed, or gave other rows when it was asked again."""


class Fold(Protocol[S]):
    """Its state is None before the first row. An engine may pickle it, and run it on parts of the rows at once."""

    def step(self, state: S | None, batch: pl.DataFrame) -> S:
        """The state after one more batch, which is never empty."""

    def least(self, state: S | None) -> int:
        """The fewest rows that are worth the next step."""

    def merge(self, states: Sequence[S]) -> S:
        """The state of all the rows, from those of some parts."""


class Source(ABC):
    #: For messages.
    name: str
    #: The rows are on other machines.
    remote = False

    @abstractmethod
    def _schema(self) -> pl.Schema: ...

    @abstractmethod
    def _count(self, most: int) -> int: ...

    @abstractmethod
    def _read(self, columns: Sequence[str]) -> pl.DataFrame: ...

    @abstractmethod
    def _fold(self, columns: Sequence[str], fold: Fold[S]) -> S | None: ...

    @abstractmethod
    def _failures(self) -> tuple[type[BaseException], ...]:
        """The engine's own errors."""

    def keeps_order(self) -> bool:
        """Whether every run gives the rows in the same order."""
        return False

    @cached_property
    def empty(self) -> pl.DataFrame:
        """The columns, without a row."""
        with self._explained():
            return pl.DataFrame(schema=self._schema())

    def count(self, most: int) -> int:
        """The number of rows, or `most` if there are more."""
        with self._explained():
            return self._count(most)

    def fold(self, columns: Sequence[str], fold: Fold[S]) -> S | None:
        """The fold's state after all the rows; None if there are none."""
        with self._explained():
            return self._fold(columns, fold)

    def collect(self, columns: Sequence[str]) -> pl.DataFrame:
        most = MAX_COLLECTED // max(len(columns), 1)
        if (rows := self.count(most + 1)) > most:
            raise LimitError(
                f"This call reads {listing(columns)} into memory, and {self.name} has over {most:,} rows; the limit is "
                f"{MAX_COLLECTED:,} values. Select fewer columns, or whole strata, in the query. Means, totals, "
                "tables, quantiles and GLMs have no such limit."
            )
        with self._explained():
            frame = self._read(columns)
        self._check_rows(rows, frame.height)
        return frame

    def _check_rows(self, counted: int, read: int) -> None:
        if read != counted:
            raise self.changed()

    def changed(self) -> SourceError:
        return SourceError(
            f"The rows of {self.name} changed between two readings. If it is being written to, draws at random, or can "
            "be read only once, store it in a table or file first, and make the design on that."
        )

    def _cause(self, error: BaseException) -> str:
        return str(error).strip().partition("\n")[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SurveyError:
            raise
        except self._failures() as error:
            cause = self._cause(error)[:500].rstrip(".")
            raise SourceError(f"Cannot read {self.name}: {cause}. Check that the query runs by itself.") from error


def checked_schema(names: Sequence[str], dtypes: Iterable[pl.DataType]) -> pl.Schema:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SurveyError(f"The query has several columns named {listing(repeated)}. Give each column its own name.")
    return pl.Schema(zip(names, dtypes, strict=True))


def batch_rows(width: int) -> int:
    return max(BATCH_VALUES // max(width, 4), 1)


def folded(parts: Iterable[pl.DataFrame], fold: Fold[S]) -> S | None:
    """The fold's state after an engine's own batches, of which small ones are joined."""
    state: S | None = None
    waiting: list[pl.DataFrame] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        if (rows := rows + part.height) >= max(batch_rows(part.width), fold.least(state)):
            state, waiting, rows = fold.step(state, pl.concat(waiting, rechunk=False)), [], 0
    return fold.step(state, pl.concat(waiting, rechunk=False)) if rows else state

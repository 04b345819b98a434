"""A Spark or Spark Connect DataFrame. A fold runs and is merged on the executors, and one state reaches the driver."""

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.interface.extras import optional
from surveyframe.sources.engines.base import Fold, S, Source, checked_schema, folded

#: So many partitions' states are merged at a time.
_FAN_IN = 32
#: polars cannot read these from Arrow.
_AS_TEXT = ("interval", "yearmonthinterval")
_STATES = "part long, state binary"


class SparkFrame(Source):
    name = "the Spark DataFrame"
    remote = True

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def _schema(self) -> pl.Schema:
        names = self.frame.columns
        empty = self._at(range(len(names))).limit(0).toArrow()
        return checked_schema(names, (pl.Series(values).dtype for values in empty.columns))

    def _at(self, positions: Sequence[int]) -> Any:
        """By position, since Spark splits a name at its dots and ignores its case."""
        kinds = [field.dataType.typeName() for field in self.frame.schema.fields]
        numbered = self.frame.toDF(*(f"c{at}" for at in range(len(kinds))))
        return numbered.selectExpr(*(f"string(c{at}) c{at}" if kinds[at] in _AS_TEXT else f"c{at}" for at in positions))

    def _selected(self, columns: Sequence[str]) -> tuple[Any, pl.Schema]:
        return self._at([self.empty.get_column_index(name) for name in columns]), self.empty[list(columns)].schema

    def _count(self, most: int) -> int:
        return min(int(self.frame.count()), most)  # a limit would send the rows through one executor

    def _read(self, columns: Sequence[str]) -> pl.DataFrame:
        selected, schema = self._selected(columns)
        return _frame(selected.toArrow(), schema)

    def _fold(self, columns: Sequence[str], fold: Fold[S]) -> S | None:
        selected, schema = self._selected(columns)
        states = selected.mapInArrow(partial(_fold_partition, fold, schema), _STATES)
        # States are merged in the partitions' order, so that every run gives the same bits.
        runs = states.repartition((states["part"] / _FAN_IN).cast("long")).sortWithinPartitions("part")
        merged = runs.mapInArrow(partial(_merge_runs, fold), _STATES).repartition(1).sortWithinPartitions("part")
        found = merged.mapInArrow(partial(_merge_all, fold), _STATES).collect()
        state = _unpickled(found[0]["state"]) if found else None
        if isinstance(state, SurveyError):
            raise state
        return state

    def _failures(self) -> tuple[type[BaseException], ...]:
        # Those of the JVM, py4j, gRPC, pickle and a stopped session have no narrower class in common.
        return (Exception,)

    def _cause(self, error: BaseException) -> str:
        """That of a Python worker, such as a package which an executor lacks, ends its traceback."""
        raised = re.findall(r"^\s*(\w+Error: .*)", str(error), re.MULTILINE)
        return raised[-1] if raised else super()._cause(error)


def _frame(arrow: Any, schema: pl.Schema) -> pl.DataFrame:
    pairs = zip(schema.items(), arrow.columns, strict=True)
    return pl.DataFrame([pl.Series(values).cast(dtype).alias(name) for (name, dtype), values in pairs])


def _fold_partition(fold: Fold[S], schema: pl.Schema, batches: Iterator[Any]) -> Iterator[Any]:
    state = _or_error(lambda: folded((_frame(batch, schema) for batch in batches), fold))
    yield from _sent(optional("pyspark", "spark").TaskContext.get().partitionId(), state)


def _merge_runs(fold: Fold[S], batches: Iterator[Any]) -> Iterator[Any]:
    for run, received in groupby(_received(batches), lambda each: each[0] // _FAN_IN):
        yield from _sent(run, _merged(fold, received))


def _merge_all(fold: Fold[S], batches: Iterator[Any]) -> Iterator[Any]:
    yield from _sent(0, _merged(fold, _received(batches)))


def _merged(fold: Fold[S], received: Iterator[tuple[int, Any]]) -> Any:
    total: Any = None
    for _, state in received:
        if total is None or isinstance(state, SurveyError):
            total = total if isinstance(total, SurveyError) else state
        elif not isinstance(total, SurveyError):
            total = _or_error(partial(fold.merge, [total, state]))
    return total


def _or_error(work: Callable[[], Any]) -> Any:
    """A refusal travels as a value. Raised, it would be retried, and reach the user inside Java's error."""
    try:
        return work()
    except SurveyError as error:
        return error


def _unpickled(sent: bytes) -> Any:
    """Only what this package's own tasks made."""
    return pickle.loads(sent)


def _sent(part: int, state: Any) -> Iterator[Any]:
    if state is not None:
        yield optional("pyarrow", "spark").record_batch({"part": [part], "state": [pickle.dumps(state)]})


def _received(batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for part, state in zip(*batch.columns, strict=True):
            yield part.as_py(), _unpickled(state.as_py())

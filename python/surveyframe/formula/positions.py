"""Values given by position, such as a Series or a matrix, which need a query that keeps its rows in one order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from surveyframe.errors import DesignError

#: The steps of a query plan that leave the rows in the order of their inputs.
_IN_ORDER = {
    *("DataFrameScan", "Scan", "Cache", "Filter", "Slice", "MapFunction", "MergeSorted"),
    *("Select", "SimpleProjection", "HStack", "HConcat", "Reduce"),
}


class LazySchema(pl.DataFrame):
    """An empty frame with a lazy design's columns, which knows the query behind them."""

    keeps_order: Callable[[], bool] | None = None

    @classmethod
    def of(cls, columns: pl.DataFrame, keeps_order: Callable[[], bool]) -> "LazySchema":
        schema = cls(columns)
        schema.keeps_order = keeps_order
        return schema


def keeps_order(query: pl.LazyFrame) -> bool:
    """Whether every run gives the rows in the same order. A plan that cannot be read counts as one that does not."""
    try:
        plan: Any = query._ldf.visit()  # the interface of polars' other engines; none is public
        waiting, seen = [plan.get_node()], set()
        while waiting:
            plan.set_node(node := waiting.pop())
            seen.add(node)
            if not _step_keeps_order(plan):
                return False
            waiting += set(plan.get_inputs()) - seen
    except (AttributeError, LookupError, TypeError, pl.exceptions.PolarsError):
        return False
    return True


def _step_keeps_order(plan: Any) -> bool:
    try:
        step = plan.view_current_node()
    except NotImplementedError:
        return not plan.get_inputs()  # a scan of an IPC file, or else a Python function
    match type(step).__name__:
        case "PythonScan":
            return step.options[2] == "pyarrow"  # any other may be a database's query
        case "Join":
            return step.options[0][0] == "AsOf" or step.options[5] in ("left", "right", "left_right", "right_left")
        case "Sort":
            return step.sort_options[0] is True  # or else ties fall in any order
        case "Distinct":
            return step.options[2] is True
        case "GroupBy" | "Union":
            return step.maintain_order is True
        case kind:
            return kind in _IN_ORDER


def check_order(schema: pl.DataFrame, what: str) -> None:
    """Refuse `what`, which goes by position, if the schema is that of a query in no fixed order."""
    if isinstance(schema, LazySchema) and schema.keeps_order is not None and not schema.keeps_order():
        raise DesignError(
            f"{what} goes by position, but the lazy query may give its rows in another order each time, as after a "
            "join, group_by, unique or sort, or in DuckDB or Spark. Call .collect() on the query and take the values "
            "from that frame, or join the values on by a key."
        )


def check_positions(exprs: Iterable[pl.Expr], schema: pl.DataFrame) -> None:
    """`check_order` for expressions that hold a value for each row."""
    if isinstance(schema, LazySchema) and any(_by_position(expr, schema) for expr in exprs):
        check_order(schema, "A Series or array")


def _by_position(expr: pl.Expr, schema: pl.DataFrame) -> bool:
    if all(constant.meta.is_scalar() for constant in _constants(expr)):
        return False
    try:  # a Series may also be a table to look values up in, which suits any number of rows
        return any(schema.clear(height).select(expr).height not in (1, height) for height in (0, 2, 3))
    except pl.exceptions.PolarsError:
        return True


def _constants(expr: pl.Expr) -> Iterator[pl.Expr]:
    waiting = [expr]
    while waiting:
        part = waiting.pop()
        waiting += (inputs := part.meta.pop())
        if not inputs and part.meta.is_literal():
            yield part

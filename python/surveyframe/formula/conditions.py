"""Words for a polars condition, whose name is only that of its column."""

import operator

import polars as pl

from surveyframe.formula.columns import level_name
from surveyframe.formula.trees import Builder, parts_of

_WORDS: dict[Builder | None, str] = {
    operator.eq: "",
    operator.ne: "not ",
    operator.lt: "< ",
    operator.le: "<= ",
    operator.gt: "> ",
    operator.ge: ">= ",
    pl.Expr.is_in: "",
}
_OTHER = "condition met"


def condition_text(expr: pl.Expr) -> str:
    """As in "no" for `pl.col("smokes") == "no"`, and "< 25" for `pl.col("age") < 25`."""
    top = parts_of(expr)[-1]
    if top.build not in _WORDS:
        return _OTHER
    column, constant = (part.expr for part in top.inputs)
    if not column.meta.is_column_selection() or constant.meta.root_names():
        return _OTHER
    values = pl.select(constant).to_series()
    values = values[0] if isinstance(values.dtype, pl.List) else values
    return _WORDS[top.build] + " or ".join(map(level_name, values.drop_nulls()))

"""Generated formulas give R's values, whatever the types of the columns."""

import json
import math

import polars as pl
import pytest
from generated_formulas import DATA, STORED

from surveyframe.formula import syntax
from surveyframe.formula.functions import FUNCTION_NAMES
from surveyframe.formula.terms import of_node

FROM_R = json.loads(STORED.read_text())


def agrees(got, want):
    if got is None or got != got:
        return want is None
    if want is None or isinstance(got, str):
        return want is not None and got.replace("true", "TRUE").replace("false", "FALSE") == want
    return math.isclose(got, float(want), rel_tol=1e-11, abs_tol=1e-13)


def disagreements(frame, stored):
    found = {}
    for text, wanted in stored.items():
        values = of_node(syntax.parse_expression(text), frame).series(frame)
        values = values.cast(pl.Float64) if values.dtype.is_decimal() else values
        if wrong := [(row, *pair) for row, pair in enumerate(zip(values, wanted, strict=True)) if not agrees(*pair)]:
            found[text] = wrong
    return found


def test_generated_formulas_give_the_values_of_r():
    assert disagreements(DATA, FROM_R) == {}


@pytest.mark.parametrize(
    "dtypes", [{"x": pl.Decimal(10, 3), "k": pl.Int16}, {"k": pl.Float32}, {"k": pl.Decimal(10, 0)}], ids=str
)
def test_other_types_give_the_same_values(dtypes):
    assert disagreements(DATA.cast(dtypes), dict(list(FROM_R.items())[::3])) == {}


def test_every_function_and_operator_is_generated():
    used, waiting = set(), [syntax.parse_expression(text) for text in FROM_R]
    for node in waiting:
        waiting += syntax.children(node)
        used.update(getattr(node, "operators", [getattr(node, "function", None)]))
    assert {*FUNCTION_NAMES, *syntax._PRECEDENCE, "!", "interaction", "relevel", "seq", "c"} - used == set()

"""An expression has one meaning, wherever it is passed and however the data are stored."""

import math
import operator
import random
from decimal import Decimal
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest

import surveyframe as sf
from surveyframe import FormulaError, SurveyDesign
from surveyframe.formula.terms import resolve_one

a, b, z = pl.col("a"), pl.col("b"), pl.col("z")
NA = None


def simple(**columns):
    return SurveyDesign(pl.DataFrame(columns))


def values(design, expr):
    column = design.with_columns(new=expr).data["new"]
    return (column.fill_nan(None) if column.dtype.is_float() else column).to_list()


def total(design, term):
    return sf.svy_total(design, term, na_rm=True)["estimate"].item()


ROWS = {
    "a": [0, 0, 100, 90, 20, 127, NA, 49, 3, 120],
    "b": [0, 5, 120, 30, 50, 1, 7, 49, 10, 0],
    "z": [0.3, 0.1, 0.7, 0.3, NA, 1.38, 0.3, 2.5, 0.35, 0.7],
    "w": [1.0, 2, 3, 0, 5, 6, 7, 0, 9, 10],
}
ROUTES = {
    "eager": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "arrow": pl.DataFrame.to_arrow,
}
WHOLE = [pl.Int8, pl.UInt8, pl.Int16, pl.UInt32, pl.Int64, pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(5, 0)]
FRACTIONAL = [pl.Float32, pl.Float64, pl.Decimal(5, 2)]
#: An expression, and the formula that means the same.
NUMBERS = [
    (a**2, "a^2"),
    (a - b, "a - b"),
    (-a * b * 1000, "-a * b * 1000"),
    (a**12, "a^12"),
    ((a + b).sqrt(), "sqrt(a + b)"),
    (pl.sum_horizontal(b, b, b) - 400, "3 * b - 400"),
    ((a - b).abs().clip(0, 40), "pmin(abs(a - b), 40)"),
    ((a / b > 0.5) * 100, "(a / b > 0.5) * 100"),
    (pl.when(a / b <= 1).then(a * a).when(a / b > 1).then(0), "ifelse(a / b <= 1, a * a, 0)"),
    ((z <= 0.3).cast(pl.Int8) * 100 * 2, "(z <= 0.3) * 200"),
    ((a - a.mean()) / a.std(), "scale(a)"),
]
CONDITIONS = [
    (a / b > 0.5, "a / b > 0.5"),
    (~(a / b).round(1).is_between(0.5, 3), "!(round(a / b, 1) >= 0.5 & round(a / b, 1) <= 3)"),
    (pl.any_horizontal(a / b > 2, z == 0.7), "a / b > 2 | z == 0.7"),
    ((a - b < 0).fill_null(False), "!is.na(a) & a - b < 0"),
    (z <= 0.3, "z <= 0.3"),
    (z > 0.35, "findInterval(z, 0.35, left.open = TRUE) == 1"),
    (z > 0.3, "cut(z, c(0, 0.3, 9)) == '(0.3,9]'"),
    (z <= 0.3, "z * 100 <= 30"),
    (z.is_not_null() & (z == 0.3), "z %in% 0.3"),
    (z == 0.3, "factor(z) == 0.3"),
    (b > b.mean(), "scale(b) > 0"),
]


def stored_forms(seed):
    rng = random.Random(seed)
    for route in ROUTES.values():
        for _ in range(2):
            dtypes = {"a": rng.choice(WHOLE), "b": rng.choice(WHOLE), "z": rng.choice(FRACTIONAL)}
            yield dtypes, route(pl.DataFrame(ROWS).cast(dtypes))


def by_formula(text):
    """The values on clean data. The generated formulas check these against R."""
    frame = pl.DataFrame(ROWS).cast(pl.Float64)
    return resolve_one(f"~I({text})", frame, "the formula").numbers(frame)


@pytest.mark.parametrize(("expr", "text"), NUMBERS + CONDITIONS, ids=[text for _, text in NUMBERS + CONDITIONS])
def test_each_route_type_and_place_gives_the_same_total(expr, text):
    want = pytest.approx(np.nansum(by_formula(text) * ROWS["w"]), rel=1e-12)
    for dtypes, data in stored_forms(text):
        design = SurveyDesign(data, weights="w")
        found = [total(design, f"~I({text})"), total(design, expr), total(design.with_columns(new=expr), "new")]
        assert found == [want] * 3, dtypes


@pytest.mark.parametrize(("expr", "text"), CONDITIONS, ids=[text for _, text in CONDITIONS])
def test_a_condition_picks_the_same_rows_everywhere(expr, text):
    want = np.sum(ROWS["w"], where=by_formula(text) == 1)
    for dtypes, data in stored_forms(text):
        design = SurveyDesign(data, weights="w")
        for term in (expr, f"~I({text})"):
            domains = sf.svy_total(design, "~I(1)", by=term)
            assert domains.filter(domains.to_series())["estimate"].item() == want, dtypes
            assert total(design.filter(term), "~I(1)") == want, dtypes
        assert total(SurveyDesign(data, weights=expr.fill_null(False) * pl.col("w")), "~I(1)") == want, dtypes


RATIO = a / b  # 0/0, 0.5, 2


@pytest.mark.parametrize(
    ("expr", "want"),
    [
        (RATIO.fill_null(9), [9, 0.5, 2]),
        (RATIO.is_null(), [True, False, False]),
        (RATIO.mean(), [1.25] * 3),
        (RATIO.max().over(a >= 0), [2] * 3),
        (RATIO.rank(), [NA, 1, 2]),
        (RATIO.cast(pl.Boolean), [NA, True, True]),
        (RATIO.cast(pl.Int64), [NA, 0, 2]),
        (RATIO.is_in([2.0]), [NA, False, True]),
        (pl.coalesce(RATIO, 7), [7, 0.5, 2]),
        (pl.mean_horizontal(RATIO, 2), [2, 1.25, 2]),
        ((RATIO > 1).sum().over(a >= 0), [1] * 3),
        ((RATIO > 1).replace_strict({True: "high", False: "low"}, default=None), [NA, "low", "high"]),
        (pl.all_horizontal(pl.col("a", "b") / b > 0.7), [NA, False, True]),
        ((np.log(a - 0.5) > 0).cast(int) * 2, [NA, 0, 2]),
        (np.sqrt(RATIO) > 1, [NA, False, True]),
        (RATIO.is_nan(), [True, False, False]),
        (RATIO.round(1).fill_nan(-1) > 0, [False, True, True]),
        (~RATIO.is_finite(), [True, False, False]),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_computed_nan_is_missing_unless_asked_about(expr, want, monkeypatch):
    for method in ("__str__", "__repr__"):
        monkeypatch.setattr(pl.Expr, method, lambda self: "an expression")
    assert values(simple(a=[0, 1, 4], b=[0, 2, 2]), expr) == want


def test_a_column_tested_for_nan_is_still_missing_elsewhere():
    assert values(simple(a=[math.nan, 1, 4]), pl.when(a > 2).then(1).when(a.is_nan()).then(2)) == [2, NA, 1]


@pytest.mark.parametrize(
    ("expr", "want"),
    [
        (np.log2(a), [0, 1, 2]),
        (np.square(a * 50), [2500, 10_000, 40_000]),
        (a.map_elements(lambda value: max(value * 100, 0), return_dtype=pl.Int64), [100, 200, 400]),
        (a.map_batches(lambda column: column - column.min()), [0, 1, 3]),
        (b.list.eval(pl.element() * 2 - 1).list.sum(), [4, 5, 16]),
        (pl.struct(a).struct.with_fields(c=pl.field("a") / 2).struct.field("c"), [0.5, 1, 2]),
    ],
)
def test_python_functions_and_nested_types(expr, want):
    frame = pl.DataFrame({"a": pl.Series([1, 2, 4], dtype=pl.Int8), "b": [[1, 2], [3], [4, 5]]})
    for design in (SurveyDesign(frame), SurveyDesign(frame.lazy())):
        assert values(design, expr) == want
        assert total(design, expr) == sum(want)


def test_integers_are_as_wide_as_their_values_need():
    design = simple(a=[10**9, 3], b=pl.Series([True, False]))
    assert design.with_columns(a * a).schema["a"] == pl.Int64
    assert values(design, a * a * a + 1) == [10**27 + 1, 28]
    assert values(design, a**5) == pytest.approx([1e45, 243])
    assert values(design, pl.sum_horizontal(b, b) - 1) == [1, -1]
    assert values(design, pl.date(2020, 12, 1).dt.month() * 31) == [372, 372]


def test_a_branch_may_be_invalid_in_the_rows_that_it_does_not_get():
    frame, doubled = pl.DataFrame({"a": ["1", "none"]}), pl.when(a != "none").then(a.cast(int) * 2)
    try:
        frame.select(doubled)
    except pl.exceptions.InvalidOperationError:
        pytest.skip("this polars computes every branch for every row")
    assert values(SurveyDesign(frame), doubled) == [2, NA]


def test_a_selector_by_type_sees_the_stored_types():
    design = simple(a=pl.Series([100], dtype=pl.Int8), b=[100])
    assert design.with_columns(cs.by_dtype(pl.Int8).as_expr() * 2).data.row(0) == (200, 100)
    assert design.with_columns(c=a).schema["c"] == pl.Int8


def test_a_long_expression():
    design = simple(a=pl.Series([100, 0], dtype=pl.Int8))  # nested deeper than Python's limit on recursion
    assert values(design, (reduce(operator.add, [a] * 1_010) / a > 1_000).shift(0)) == [True, NA]


def test_a_window_sees_rows_of_zero_weight():
    frame = pl.DataFrame({"household": [1, 1, 2, 2, 2], "w": [1, 0, 1, 0, 0]})
    for data in (frame, frame.lazy()):
        design = SurveyDesign(data, weights="w")
        assert total(design, pl.len().over("household")) == 5
        assert total(design.filter(household=2), pl.len().over("household")) == 3


SEX = pl.Series(["female", "male"], dtype=pl.Enum(["female", "male"]))


@pytest.mark.parametrize(
    "term",
    [
        *("~I(sex == 'Female')", "~I('Female' != sex)", "~I(sex %in% c('male', 'Female'))"),
        *("~I(factor(sex) == 'Female')", pl.col("sex") == "Female", pl.col("sex").ne_missing("Female") * 100),
        *(pl.col("sex").is_in(["male", "Female"]), pl.when(pl.lit("Female") == pl.col("sex")).then(1)),
    ],
)
def test_a_value_that_is_no_level_is_refused(term):
    unordered = pd.DataFrame({"sex": pd.Categorical(["female", "male"])})
    for data in (SEX.to_frame("sex"), SEX.to_frame("sex").lazy(), unordered):
        with pytest.raises(FormulaError, match=r"no level 'Female'\. 'female' differs only in case"):
            sf.svy_mean(SurveyDesign(data), term)


def test_unordered_categories():
    design = SurveyDesign(pd.DataFrame({"g": pd.Categorical(["b", None, "a"], ["b", "a"])}))
    for term in ("~I(g <= 'b')", pl.col("g") <= "b"):
        with pytest.raises(FormulaError, match="no order"):
            total(design, term)
    filled = design.with_columns(pl.col("g").fill_null("unknown"))
    assert total(filled, "~I(g == 'unknown')") == total(filled, pl.col("g") == "unknown") == 1
    assert total(design, "~as.numeric(g)") == 3


@pytest.mark.parametrize(
    ("column", "term", "want"),
    [
        ([0.1 + 0.2, 0.3, 0.5], "factor(x)", {"0.3": 2, "0.5": 1}),
        ([Decimal("0.50"), Decimal("1.00")], "factor(x, c(1, 0.5))", {"1": 1, "0.5": 1}),
        (pl.Series([0.1, 0.3], dtype=pl.Float32), "factor(x, seq(0.1, 0.3, 0.1))", {"0.1": 1, "0.2": 0, "0.3": 1}),
        ([-0.0, 0.0], "as.character(x)", {"0": 2}),
        (pd.Categorical([True, True, False]), "ifelse(x == TRUE, 'a', 'b')", {"a": 2, "b": 1}),
        (pd.Categorical([0.5, 1.0, 1.0]), "ifelse(x == 1, 'a', 'b')", {"a": 2, "b": 1}),
        (["e\N{COMBINING ACUTE ACCENT}", "a"], "factor(x, 'é', 'found')", {"found": 1}),
        ([10**17, 10**17 + 1], f"ifelse(x == {10**17 + 1}, 'a', 'b')", {"a": 1, "b": 1}),
        ([Decimal(10**17), Decimal(10**17 + 1)], f"ifelse(x %in% {10**17 + 1}, 'a', 'b')", {"a": 1, "b": 1}),
    ],
)
def test_values_match_levels(column, term, want):
    design = simple(row=range(len(column))).with_columns(x=pl.Series(column) if isinstance(column, list) else column)
    assert dict(sf.svy_total(design, f"~{term}", na_rm=True)["level", "estimate"].rows()) == want


LONG = 123456789012345678


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([Decimal(LONG), Decimal(LONG + 1)], [LONG]),
        ([2**60, 2**60 + 1], [float(2**60)]),
        (pl.Series([LONG, LONG + 1], dtype=pl.UInt64), [Decimal(f"{LONG}.00")]),
        ([Decimal(LONG), Decimal(f"{LONG}.5")], [LONG]),
        (pl.Series([0.1, math.nan], dtype=pl.Float32), [0.1]),
        ([Decimal("0.50"), Decimal("1.00")], [0.5]),
        ([1.0, 1.5], [1]),
    ],
)
def test_a_join_matches_equal_keys_only(left, right):
    joined = simple(id=left).join(pl.DataFrame({"id": right, "found": [1]}), on="id", how="left")
    assert joined.data["found"].to_list() == [1, NA]


@pytest.mark.parametrize("name", ["^g$", "*"])
@pytest.mark.parametrize("column", [["u", "v"], SEX, [1.0, 2.5], [1, 2], [False, True]], ids=str)
def test_a_name_is_never_a_pattern(name, column):
    frame = pl.DataFrame({"y": [1, 2], "g": column}).rename({"g": name})
    for design in (SurveyDesign(frame), SurveyDesign(frame.lazy())):
        assert sf.svy_total(design, "y", by=name)["estimate"].to_list() == [1, 2]
        assert sorted(sf.svy_total(design, "y", by=name, overall=True)["estimate"]) == [1, 2, 3]
        assert design.select("y").join(frame, on="y").data.equals(frame)
        assert total(design.filter(**{name: column[1]}), "y") == 2
        assert total(design, f"~is.na(`{name}`)") == 0
        assert sf.svy_total(design, f"~factor(`{name}`)")["estimate"].to_list() == [1, 1]

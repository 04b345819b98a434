"""A formula means what it means in R, or is refused."""

import contextlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surveyframe as sf
from surveyframe import FormulaError, LimitError, SurveyDesign, SurveyError
from surveyframe.formula.terms import resolve_one
from surveys import assert_clean

NA = None
DATA = pl.DataFrame(
    {
        "x": [-7.0, 2.5, float("nan"), 10.0],
        "k": [3, 1, 10, None],
        "g": ["b", "a", None, "10"],
        "e": pl.Series(["hi", "lo", "hi", None], dtype=pl.Enum(["lo", "hi"])),
        "b": [True, False, None, True],
        "a.b c": [1, 2, 3, 4],
    }
)

# What R 4 prints for each expression on the same columns.
AS_IN_R = {
    "I(-k^2)": [-9, -1, -100, NA],
    "I(2^k^2 / 2^99)": [2.0**-90, 2.0**-98, 2, NA],
    "I(2^-k)": [0.125, 0.5, 2**-10, NA],
    "I(k - 1 - 1)": [1, -1, 8, NA],
    "I(x %% 3)": [2, 2.5, NA, 1],
    "I(x %/% 3)": [-3, 0, NA, 3],
    "I(k / 2 * 4)": [6, 2, 20, NA],
    "I(b + b)": [2, 0, NA, 2],
    "I(`a.b c` ** 2)": [1, 4, 9, 16],
    "I(x > 0 & k > 0)": [False, True, NA, NA],
    "I(x > 0 | k > 5)": [False, True, True, True],
    "I(!x > 0)": [True, False, NA, False],
    "I(log(x) > 0)": [NA, True, NA, True],
    "I(b == TRUE)": [True, False, NA, True],
    "I(b == T)": [True, False, NA, True],
    "I(k %in% c(1, 10))": [False, True, True, False],
    "I(k %in% 2:4)": [True, False, False, False],
    "I(x %in% c(-7, NA))": [True, False, True, False],
    "I(!g %in% c('a', 10))": [True, False, True, False],
    "I(g == 10)": [False, False, NA, True],
    'I(k == "10")': [False, False, True, NA],
    'I(e >= "hi")': [True, False, True, NA],
    'I(as.character(e) == "absent")': [False, False, False, NA],
    "is.na(x)": [False, False, True, False],
    "ifelse(x > 0, k, -1)": [-1, 1, NA, NA],
    "ifelse(b, 'yes', NA)": ["yes", NA, NA, "yes"],
    "as.numeric(e)": [2, 1, 2, NA],
    "as.numeric(factor(k))": [2, 1, 3, NA],
    "round(x)": [-7, 2, NA, 10],
    "round(k * 5, -1)": [20, 0, 50, NA],
    "as.integer(x)": [-7, 2, NA, 10],
    "as.character(x)": ["-7", "2.5", NA, "10"],
    "log(k, base = 10)": [np.log10(3), 0, 1, NA],
    "pmin(x, k)": [-7, 1, NA, NA],
    "cut(x, c(-Inf, 2.5, Inf))": ["(-Inf,2.5]", "(-Inf,2.5]", NA, "(2.5,Inf]"],
    "cut(k, c(1, 3, 1000))": ["(1,3]", NA, "(3,1e+03]", NA],
    "cut(k, c(1, 3, 10), include.lowest = TRUE)": ["[1,3]", "[1,3]", "(3,10]", NA],
    "cut(k, breaks = c(1, 3, 10), right = FALSE, labels = c('s', 'l'))": ["l", "s", NA, NA],
    "factor(k, levels = c(10, 1), labels = c('ten', 'one'))": [NA, "one", "ten", NA],
    "interaction(e, g)": ["hi.b", "lo.a", NA, NA],
}


@pytest.mark.parametrize("text", AS_IN_R)
def test_an_expression_has_its_meaning_in_r(text):
    series = resolve_one(f"~{text}", DATA, "the formula").series(DATA)
    found = (series.fill_nan(None) if series.dtype.is_float() else series).to_list()
    assert found == pytest.approx(AS_IN_R[text])


@pytest.mark.parametrize(
    ("formula", "levels"),
    [
        ("~factor(k)", ["1", "3", "10"]),
        ("~g", ["10", "a", "b"]),
        ("~relevel(factor(k), ref = '10')", ["10", "1", "3"]),
        ("~interaction(e, b, sep = '/')", ["lo/false", "hi/false", "lo/true", "hi/true"]),
    ],
)
def test_levels_are_in_order(formula, levels):
    assert sf.svy_total(SurveyDesign(DATA), formula, na_rm=True)["level"].to_list() == levels


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("~x - k", r"I\(x - k\)"),
        ("~x:k", "interaction"),
        ("~x^2", r"I\(x\^2\)"),
        ("x ~ k", "one-sided"),
        ("x + k", "starts with ~"),
        ("~kk", "Did you mean 'k'"),
        ("~I(g + 1)", "not a number"),
        ("~I(g < 'b')", "orders text"),
        ("~I(1 < x < 3)", "chained"),
        ("~I(x > 1 && k > 1)", "Cannot read"),
        ("~ifelse(b, e, 'z')", "codes"),
        ("~cut(x, 3)", "breaks"),
        ("~relevel(e, 2)", "quotes"),
        ("~log(x, 2, 3)", "wrong arguments"),
        ("~mean(x)", "cannot be used"),
        ("~Surv(x, x)", "svy_cox"),
        ("~cbind(x, x)", "trials"),
        ("~ordered(x)", "ordinal"),
        ("~__import__('os')", "cannot be used"),
        ("~I(1 / (k - 1))", "infinite"),
        ("~1", "names no column"),
        (np.ones(4), "with_columns"),
        ([pl.col("x"), pl.col("x") * 2], "alias"),
        (pl.col("x").head(2), "one a row"),
        (pl.col("g") * 2.5, "Cannot compute"),
    ],
)
def test_what_cannot_be_read_is_refused(formula, words):
    with pytest.raises(SurveyError, match=words):
        sf.svy_mean(SurveyDesign(DATA), formula, na_rm=True)


def test_a_local_variable_is_no_column():
    z = [1, 2, 3, 4]  # noqa: F841
    with pytest.raises(FormulaError, match="no column 'z'"):
        sf.svy_glm(SurveyDesign(DATA), "x ~ k * z")


def test_names_and_values_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    design = SurveyDesign(pl.DataFrame({code: [code, "b"] * 3, "x": [1, 2, 4, 3, 9, 5], "y": [1, 3, 2, 5, 4, 6]}))
    assert f"{code}[T.{code}]:x" in sf.svy_glm(design, f"y ~ `{code}` * x")["term"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "right",
    [
        "+".join(["x"] * 11_000),
        "I(" * 70 + "x" + ")" * 70,
        "I(" + "+".join(["x"] * 1_001) + ")",
        "*".join(f"I(x + {i})" for i in range(30)),
        "(" + "+".join(f"I(x + {i})" for i in range(40)) + ")^6",
        "I(x %in% 1:99999999)",
    ],
    ids=["length", "nesting", "operands", "products", "powers", "range"],
)
def test_limits_are_enforced_at_once(right):
    with pytest.raises(LimitError):
        sf.svy_glm(SurveyDesign(DATA), f"k ~ {right}")


def test_long_formulas_within_the_limits_work():
    design = SurveyDesign(DATA)
    assert sf.svy_total(design, "~I(" + "+".join(["k"] * 1_000) + ")", na_rm=True)["estimate"].item() == 14_000
    recode = "".join(f"ifelse(k == {value}, {2 * value}, " for value in range(50)) + "0" + ")" * 50
    assert sf.svy_total(design, f"~{recode}", na_rm=True)["estimate"].item() == 28


_ATOMS = st.sampled_from(
    ["x", "k", "g", "e", "b", "`a.b c`", "0", "1", "2", "1e308", "Inf", "NA", "TRUE", "'a'", "'hi'"]
)
_OPERATORS = st.sampled_from(["+", "-", "*", "/", "^", ":", "%in%", "%%", "==", "<", "&", "|"])
_FUNCTIONS = st.sampled_from(
    ["I", "", "!", "-", "c", "log", "factor", "cut", "ifelse", "is.na", "as.numeric", "as.character", "interaction",
     "relevel", "poly", "bs", "offset", "pmin", "seq", "C"]
)  # fmt: skip
_GRAMMATICAL = st.recursive(
    _ATOMS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, _OPERATORS, inner)
        | st.builds(
            lambda name, arguments: f"{name}({', '.join(arguments)})",
            _FUNCTIONS,
            st.lists(inner, min_size=1, max_size=3),
        )
    ),
    max_leaves=6,
)


@given(st.text() | st.text("xk~+-*:^()`'\"\\,=!&%in1. ") | _GRAMMATICAL)
def test_any_text_gives_a_result_or_a_survey_error(text):
    design = SurveyDesign(pl.concat([DATA] * 3))
    for call in (
        lambda: sf.svy_mean(design, text, na_rm=True),
        lambda: sf.svy_mean(design, f"~{text}", na_rm=True),
        lambda: sf.svy_mean(design, f"~I({text})", na_rm=True),
        lambda: sf.svy_total(design, "~b", by=f"~{text}", na_rm=True),
        lambda: sf.svy_glm(design, f"`a.b c` ~ {text}"),
    ):
        with contextlib.suppress(SurveyError):
            assert_clean(call())


def test_expressions_may_give_several_columns():
    both = pl.col("k", "a.b c")
    for data in (DATA, DATA.lazy()):
        design = SurveyDesign(data).with_columns(both * 2).filter(pl.all_horizontal(both.is_not_null()))
        assert sf.svy_total(design, both + 1)["estimate"].to_list() == [31, 15]


def test_a_computed_nan_is_missing_in_a_comparison():
    a, b = pl.col("a"), pl.col("b")
    design = SurveyDesign(pl.DataFrame({"a": [0.0, 1, 4, np.nan, 6], "b": [0.0, 2, 2, 1, np.nan]}))
    high = a / b > 1
    added = design.with_columns(
        high, either=high | (a == 0), coded=pl.when(~high).then(1).when(high).then(2), number=high.cast(int)
    )
    assert added.data.drop("b").rows()[:3] == [(None, True, None, None), (False, False, 1, 0), (True, True, 2, 1)]
    assert design.filter(a > b.fill_nan(0)).data["a"].to_list() == [4, 6]
    assert design.filter("~a / b > 1 | a %in% c(1)").data["a"].to_list() == [1, 4]


def test_integers_do_not_wrap_around():
    design = SurveyDesign(pl.DataFrame({"u": pl.Series([4_000_000_000] * 2, dtype=pl.UInt64)}))
    u = pl.col("u")
    assert sf.svy_mean(design, [(u * u * u).alias("cube"), u - 2 * u])["estimate"].to_list() == [6.4e28, -4e9]


def test_factor_drops_unused_levels():
    design = SurveyDesign(DATA).filter(e="hi")
    assert sf.svy_mean(design, "~factor(e) + as.numeric(factor(e))").select("level", "estimate").rows() == [
        ("hi", 1),
        (None, 1),
    ]

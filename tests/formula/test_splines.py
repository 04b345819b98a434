"""Polynomials, splines and `scale` have R's columns, for the rows of the fit and beyond them."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import FormulaError, SurveyDesign
from surveyframe.formula.bases import basis_of
from surveyframe.formula.syntax import parse_expression

FROM_R = json.loads(Path(__file__).with_name("splines.json").read_text())
DATA = pl.DataFrame(FROM_R["data"], strict=False).with_columns(y=(pl.col("x") / 9).sin())
NEW = np.array(FROM_R["new"], dtype=float)


def columns(term, at):
    basis = basis_of(parse_expression(term))
    return basis.learn(DATA[basis.inner.name].cast(float).to_numpy())(at)


@pytest.mark.parametrize("term", FROM_R["columns"])
def test_columns_are_those_of_r(term):
    want = np.array(FROM_R["columns"][term], float)
    known = np.less_equal(
        NEW, 5 if "capped" in term else np.inf
    )  # R gives NaN past a boundary on which every knot lies
    np.testing.assert_allclose(columns(term, NEW)[:, known], want[:, known], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("count", "outer"), [(3, 0.1), (4, 0.05), (6, 0.05), (7, 0.025)])
def test_rcs_is_the_natural_spline_on_harrells_knots(count, outer):
    low, *inner, high = np.quantile(DATA["x"], np.linspace(outer, 1 - outer, count)).tolist()
    natural = f"ns(x, knots = c({str(inner)[1:-1]}), Boundary.knots = c({low}, {high}))"
    got, want = (
        sf.fit_glm(SurveyDesign(DATA), f"y ~ {term}").predict(pl.DataFrame({"x": NEW}))["estimate", "std_error"]
        for term in (f"rcs(x, {count})", natural)
    )
    np.testing.assert_allclose(got, want, rtol=1e-7)


def test_rcs_has_harrells_scale():
    # Below the second knot only the first cube is active, over the squared span of the knots.
    np.testing.assert_allclose(columns("rcs(x, c(0, 5, 10))", np.array([-1.0, 4])), [[-1, 4], [0, 0.64]])


def test_scale_is_one_column_named_as_written():
    fit = sf.svy_glm(SurveyDesign(DATA), "y ~ scale(x)")
    assert fit["term"].to_list() == ["Intercept", "scale(x)"]
    assert fit["estimate"].to_list() == pytest.approx(
        [DATA["y"].mean(), DATA.select(pl.corr("x", "y")).item() * DATA["y"].std()]
    )


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("ns(rare, df = 3)", "knots"),
        ("ns(x, knots = 200)", "between"),
        ("ns(x, df = 3, Boundary.knots = c(200, 300))", "Widen"),
        ("bs(x, Boundary.knots = 1)", "two Boundary"),
        ("rcs(zeros, 5)", "coincide"),
        ("rcs(x, 2)", "at least 3"),
        ("scale(x, scale = 0)", "other than 0"),
        ("scale(0 * x)", "distinct"),
    ],
)
def test_a_basis_that_cannot_be_made_is_refused(term, words):
    with pytest.raises(FormulaError, match=words):
        sf.svy_glm(SurveyDesign(DATA), f"y ~ {term}")

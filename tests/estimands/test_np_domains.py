"""The kernel verbs' rows: unsampled domains, overall rows, imputations, and the share that is extrapolated."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from surveyframe import (
    SurveyDesign,
    SurveyError,
    Warner,
    datasets,
    draw,
    np_curve,
    np_mean,
    np_total,
    np_weights,
    svy_contrast,
)

SCHOOLS = datasets.schools()
DESIGN = draw(SCHOOLS, 200, seed=1)
FORMULA = "score ~ meals"
FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "df", "bandwidth"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pl.Int64, pl.Int64),
        (pl.Int8, pl.Float64),
        (pl.Int64, pl.String),
        (pl.String, pl.Int64),
        (pl.Categorical, pl.String),
        (pl.Enum(["0", "1", "2", "3"]), pl.String),
        (pl.Enum(["0", "2"]), pl.String),
    ],
)
def test_domains_without_a_sampled_row_are_listed_with_nulls(ours, theirs):
    row = pl.int_range(pl.len())
    frame = SCHOOLS.head(400).with_columns(g=pl.when(row < 60).then(row % 2 * 2).otherwise(row % 4).cast(pl.String))
    design = SurveyDesign(frame.head(60).cast({"g": ours}), population=frame.cast({"g": theirs}))
    result = np_mean(design, FORMULA, by="~g", vcov=True)
    assert result["g"].cast(pl.String).to_list() == ["0", "1", "2", "3"]
    assert result["g"].dtype == ours or ours == pl.Enum(["0", "2"])
    assert result["n"].to_list() == [30, 0, 30, 0]
    assert result["estimate"].is_null().to_list() == result["note"].is_not_null().to_list() == [False, True] * 2
    assert result["vcov"][2]["2:score"] == pytest.approx(result["std_error"][2] ** 2)
    assert result["vcov"][2]["1:score"] is None


def test_unsampled_domains_among_overall_rows():
    result = np_total(draw(SCHOOLS, 12, seed=1), FORMULA, by="~kind + region", overall=True)
    assert result.height == 4 * (SCHOOLS["region"].n_unique() + 1)
    assert result["n"].sum() == 4 * 12
    assert (result["estimate"].is_null() == (result["n"] == 0)).all()


@pytest.mark.parametrize("verb", [np_total, np_mean, np_curve])
def test_overall_rows_are_those_of_fewer_by_terms(verb):
    result = verb(DESIGN, FORMULA, by="~kind + award", overall=True)
    for by, rows in (
        (None, result.filter(kind="Overall", award="Overall")),
        ("~kind", result.filter(pl.col("kind") != "Overall", award="Overall")),
        ("~kind + award", result.filter(pl.col("kind") != "Overall", pl.col("award") != "Overall")),
    ):
        assert_frame_equal(rows.select(FIGURES), verb(DESIGN, FORMULA, by=by).select(FIGURES))


def test_a_by_term_in_the_formula_splits_the_overall_fit():
    formula, design = "z ~ meals + kind", DESIGN.with_columns(z=Warner(0.8).scramble(DESIGN.data["award"], seed=1))
    result = np_total(design, formula, by="~kind", overall=True, bandwidth=20, device=Warner(0.8), vcov=True)
    gap = svy_contrast(result, {"gap": "`Overall:z` - `elementary:z` - `middle:z` - `high:z`"})
    assert gap["estimate"].item() == pytest.approx(0, abs=1e-6)
    assert (gap["std_error"].item() or 0) == pytest.approx(0, abs=1e-3)
    with pytest.raises(SurveyError, match="Leave it out of the formula"):
        np_curve(DESIGN, "score ~ meals + kind", by="~kind", overall=True)


def test_overall_weights_give_the_overall_rows():
    rows = np_weights(DESIGN, FORMULA, by="~kind", overall="All")
    sums = rows.group_by("kind").agg(estimate=pl.col("weight").dot("score")).sort("kind")
    assert_frame_equal(sums, np_total(DESIGN, FORMULA, by="~kind", overall="All").select("kind", "estimate"))


def completed():
    rng = np.random.default_rng(2)
    return [DESIGN.data.with_columns(score=pl.col("score") + rng.normal(0, 30, 200)) for _ in range(3)]


@pytest.mark.parametrize("verb", [np_total, np_mean, np_curve])
def test_imputations_pool_by_rubin_s_rules(verb):
    pooled = verb(DESIGN.with_imputations(completed()), FORMULA, by="~kind")
    each = [verb(DESIGN.with_columns(score=data["score"]), FORMULA, by="~kind") for data in completed()]
    estimates, errors = (np.array([one[name] for one in each]) for name in ("estimate", "std_error"))
    variance = (errors**2).mean(axis=0) + 4 / 3 * estimates.var(axis=0, ddof=1)
    np.testing.assert_allclose(
        pooled.select("estimate", "std_error").transpose(), [estimates.mean(axis=0), variance**0.5]
    )
    assert (pooled["conf_high"] - pooled["conf_low"] > 3.92 * pooled["std_error"]).all()
    assert pooled["fmi"].is_between(0, 1).all()


def test_an_imputed_auxiliary_or_domain_does_not_move_the_curve_s_grid():
    first = DESIGN.data.select("meals", "score", "kind")
    second = first.with_columns(pl.col("meals") * 0.9, kind=pl.col("kind").replace("middle", "high"))
    curve = np_curve(SurveyDesign(first).with_imputations([first, second]), FORMULA, by="~kind")
    assert_frame_equal(curve[:, :2], np_curve(SurveyDesign(first), FORMULA, by="~kind")[:, :2])
    assert (curve["estimate"].is_null() == (curve["kind"] == "middle")).all()


def test_each_imputation_has_its_own_weights():
    design = DESIGN.with_imputations(completed())
    rows = np_weights(design, FORMULA)
    assert rows["imputation"].n_unique() == 3
    assert rows["weight"].dot(rows["score"]) / 3 == pytest.approx(np_total(design, FORMULA)["estimate"].item())


def test_the_share_of_the_total_that_is_extrapolated():
    x = np.random.default_rng(3).lognormal(0, 1.5, 500)
    frame = pl.DataFrame({"x": x, "y": 2 + 3 * x})
    design, beyond = SurveyDesign(frame.head(30), population=frame), (x < x[:30].min()) | (x > x[:30].max())
    for verb in (np_total, np_mean):
        assert verb(design, "y ~ x")["share_extrapolated"].item() == pytest.approx(
            frame["y"].filter(beyond).sum() / frame["y"].sum()
        )


def test_a_unit_of_an_unsampled_cell_is_extrapolated_once():
    x = np.arange(100.0)
    frame = pl.DataFrame({"x": x, "y": x + 1, "g": np.where(x % 10 == 9, "b", "a")})
    design = SurveyDesign(frame.filter(pl.col("x") % 2 == 0, pl.col("x") < 80), population=frame)
    beyond = frame.filter((pl.col("x") > 78) | (pl.col("g") == "b"))
    assert np_total(design, "y ~ x + g")["share_extrapolated"].item() == pytest.approx(beyond["y"].sum() / 5050)

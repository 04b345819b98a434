"""Tests of contrasts, pairwise comparisons, and results that were changed before they came back."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveyframe.statistics.multiplicity import adjusted
from surveys import assert_same, clustered

GAP = {"gap": "`m:income` - `f:income`"}


def means(formula="~income", by="~sex", design=None):
    return sf.svy_mean(design or clustered(), formula, by=by, vcov=True)


def test_a_difference_is_the_t_test():
    test = sf.svy_ttest(clustered(), "income ~ sex")
    contrast = sf.svy_contrast(means(), GAP, df=test["df"].item())
    assert_same(contrast, test, ["estimate", "std_error", "statistic", "p_value"])


def test_a_ratio_is_exponentiated_from_the_log_scale():
    logged = {"ratio": "log(`m:income` / `f:income`)"}
    plain, ratio = (sf.svy_contrast(means(), logged, exponentiate=flag) for flag in (False, True))
    assert_same(ratio, plain.with_columns(pl.col("estimate", "conf_low", "conf_high").exp()), plain.drop("cv").columns)
    assert ratio["measure"].item() == "ratio"


def test_pairwise_is_each_later_domain_less_each_earlier():
    result = means("~income + sex", "~edu")
    pairs = [
        (f"{later}:{rest}", f"{earlier}:{rest}")
        for rest in ("income", "sex:f", "sex:m")
        for earlier, later in combinations(["school", "college", "degree"], 2)
    ]
    want = sf.svy_contrast(result, {f"{a} - {b}": f"`{a}` - `{b}`" for a, b in pairs}, adjust="holm", vcov=True)
    got = sf.svy_contrast(result, "pairwise", adjust="holm", vcov=True)
    assert_same(got.unnest("vcov"), want.unnest("vcov"), tolerance=1e-7)


def test_adjustments():
    p_values = np.array([0.01, 0.04, np.nan, 0.03, 0.3])
    known = ~np.isnan(p_values)
    assert adjusted(p_values, "holm")[known] == pytest.approx([0.04, 0.09, 0.09, 0.3])  # R: p.adjust
    assert adjusted(p_values, "bonferroni")[known] == pytest.approx([0.04, 0.16, 0.12, 1])
    assert adjusted(p_values, "bh")[known] == pytest.approx(stats.false_discovery_control(p_values[known]))


@pytest.mark.parametrize("replicates", [False, True])
def test_equal_constants_are_not_tested(replicates):
    design = (clustered().as_replicates() if replicates else clustered()).with_columns(income=pl.lit(7.3))
    for contrasts in ("pairwise", {"gap": "`r1:income` - `r0:income`"}):
        result = sf.svy_contrast(means(by="~region", design=design), contrasts)
        assert result["p_value"].null_count() == result.height
        assert result["note"].str.contains("no test").all()


@pytest.mark.parametrize("contrasts", [GAP, "pairwise"])
@pytest.mark.parametrize(
    "change",
    [
        pl.col("estimate") * 100,
        pl.col("estimate", "std_error") * 100,
        pl.col(pl.Float64) * 100,
        pl.col("estimate").round(0),
    ],
)
def test_changed_figures_are_refused(change, contrasts):
    with pytest.raises(sf.SurveyError, match="rescaled or rounded"):
        sf.svy_contrast(means().with_columns(change), contrasts)


@pytest.mark.parametrize("contrasts", [GAP, "pairwise"])
def test_rows_of_two_calls_are_refused(contrasts):
    apart = [means(design=clustered().filter(sex=sex)) for sex in "fm"]
    other = means(design=clustered().filter("~age > 30"))
    for stacked in (pl.concat(apart, how="vertical_relaxed"), pl.concat([means().head(1), other.tail(1)])):
        with pytest.raises(sf.SurveyError, match="not from one call"):
            sf.svy_contrast(stacked, contrasts)


def test_a_sorted_and_filtered_result_is_fine():
    result = means("~age + income")
    assert_same(sf.svy_contrast(result.reverse().filter(term="income"), GAP), sf.svy_contrast(result, GAP))


@pytest.mark.parametrize("rows", [30_000, 100_000])
def test_shares_that_sum_to_one_have_no_error_however_many_rows(rows):
    i = np.arange(rows)
    design = sf.SurveyDesign(pl.DataFrame({"g": i**2 % 7, "w": 1.1 + i % 3}).cast({"g": pl.String}), weights="w")
    total = sf.svy_contrast(means("~g", None, design), {"all": "`g:0` + `g:1` + `g:2` + `g:4`"})
    assert total.select("estimate", "std_error").row(0) == (pytest.approx(1), 0)


def test_pairwise_compares_like_with_like():
    book = sf.svy_crosstab(clustered(), "~edu", banner="~sex", vcov=True)
    assert sf.svy_contrast(book, "pairwise")["estimate"].to_list() == pytest.approx(
        sf.svy_contrast(means("~edu", "~sex"), "pairwise")["estimate"].to_list()
    )
    design = clustered().with_columns(listed=pl.col("visits").clip(0, 3), treat=pl.col("age") % 2)
    types = sf.list_test(design, "~listed", treat="~treat", items=3, by="~sex", vcov=True)
    assert sf.svy_contrast(types, "pairwise").height == types.height // 2


def test_a_rescaled_result_without_its_cv_is_refused():
    rescaled = means("~age + income").drop("cv").with_columns(pl.col("estimate") * 100)
    with pytest.raises(sf.SurveyError, match="all its columns"):
        sf.svy_contrast(rescaled, GAP)

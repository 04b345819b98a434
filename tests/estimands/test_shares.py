"""The limits of shares stay between 0 and 1 and have width, and rounding noise is never tested."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveys import assert_same, clustered, households

LIMITS = ["conf_low", "conf_high"]


def clopper_pearson(yes, n):
    return tuple(stats.binomtest(yes, n).proportion_ci())


@pytest.mark.parametrize("term", ["rare", "~I(age > 72)", "~factor(rare)", pl.col("age") > 72], ids=str)
def test_a_share_from_svy_mean_leaves_t_only_where_it_must(term):
    design = clustered().with_columns(rare=pl.col("age") > 72)
    result, exact = sf.svy_mean(design, term, by="edu"), sf.svy_prop(design, term, by="edu", method="korn-graubard")
    odd = result["note"].str.contains("Korn-Graubard").fill_null(False)
    assert odd.any()
    assert_same(result.filter(odd), exact.filter(odd), LIMITS)
    usual = sf.svy_mean(design, "~I(age > 40)").row(0, named=True)
    assert (usual["conf_low"], usual["conf_high"]) == pytest.approx(
        stats.t.interval(0.95, usual["df"], usual["estimate"], usual["std_error"])
    )


def test_a_number_keeps_its_t_interval():
    assert sf.svy_mean(sf.SurveyDesign(pl.DataFrame({"y": [0] * 9 + [1]})), "y")["conf_low"].item() < 0


def test_a_distribution_function_has_width_at_its_ends():
    result = sf.svy_cdf(sf.SurveyDesign(pl.DataFrame({"y": range(20)})), "y", at=[-1, 99])
    assert result.select(LIMITS).rows() == [pytest.approx(clopper_pearson(yes, 20)) for yes in (0, 20)]


@pytest.mark.parametrize("method", ["logit", "wilson", "beta", "korn-graubard"])
def test_with_no_variance_the_size_is_n(method):
    frame = pl.DataFrame({"psu": np.repeat([1, 2, 3, 4], 10), "y": np.tile([1] * 3 + [0] * 7, 4), "w": 0.7})
    result = sf.svy_prop(sf.SurveyDesign(frame, ids="psu", weights="w"), "y", method=method)
    assert result.select(LIMITS).row(0) == pytest.approx(clopper_pearson(12, 40))


def test_korn_graubard_at_0_needs_no_degrees_of_freedom():
    one_each = clustered().filter(psu=1)
    result = sf.svy_prop(one_each, "~I(age > 99)", method="korn-graubard")
    assert result["df"].item() == 0
    assert result.select(LIMITS).row(0) == pytest.approx(clopper_pearson(0, result["n"].item()))


@pytest.mark.parametrize(
    ("yes", "n", "df", "verdict"),
    [
        (14, 29, None, "suppress"),  # too few
        (20, 40, None, "suppress"),  # wider than 0.3
        (3, 100, None, "suppress"),  # wide beside the share
        (3, 1000, None, "present"),  # relatively wide, but within 0.05
        (0, 200, None, "review"),
        (400, 1000, 7, "review"),
        (40, 100, None, "present"),
    ],
)
def test_nchs_standards(yes, n, df, verdict):
    design = sf.SurveyDesign(pl.DataFrame({"y": np.arange(n) < yes}))
    result = sf.svy_prop(design, "y", reliability="nchs", conf_level=0.5, df=df)
    assert result.select("reliability", "n_effective").row(0) == (verdict, pytest.approx(n - 1 if yes else n))


@pytest.mark.parametrize("replicates", [False, True])
@pytest.mark.parametrize("outcome", [pl.lit(7.3), pl.when(sex="f").then(0.1).otherwise(0.7)], ids=["one", "each"])
def test_constant_groups_are_not_tested(outcome, replicates):
    design = (clustered().as_replicates() if replicates else clustered()).with_columns(y=outcome)
    for result in (sf.svy_ttest(design, "y ~ sex", by="region"), sf.svy_ttest(design, "y ~ 1", by=["region", "sex"])):
        assert result["p_value"].null_count() == result.height
        assert result["note"].null_count() == 0


def test_a_large_offset_does_not_hide_a_real_difference():
    shifted = sf.svy_ttest(clustered().with_columns(pl.col("income") + 1e9), "income ~ sex")
    assert_same(shifted, sf.svy_ttest(clustered(), "income ~ sex"), ["p_value"], tolerance=1e-4)


def test_results_stack_whether_or_not_they_have_notes():
    design = clustered().with_columns(unasked=pl.lit(None, pl.Float64))
    stacked = pl.concat(sf.svy_mean(design, name, na_rm=True) for name in ("income", "unasked"))
    assert stacked["note"].is_null().to_list() == [True, False]


def test_the_design_effect_of_a_ratio_is_1_in_a_simple_random_sample():
    design = sf.SurveyDesign(households(), population=5000)
    assert sf.svy_ratio(design, "~spend + hours", "income", deff=True, na_rm=True)["deff"][0] == pytest.approx(1)


@pytest.mark.parametrize("statistic", ["F", "Chisq", "Wald", "adjWald"])
def test_domains_with_other_levels_are_each_tested_on_their_own(statistic):
    design = sf.SurveyDesign(households(), weights="w").filter((pl.col("region") != "r0") | (pl.col("edu") != "school"))
    each = [sf.svy_chisq(design.filter(region=f"r{k}"), "~edu + sex", statistic=statistic) for k in range(6)]
    assert_same(sf.svy_chisq(design, "~edu + sex", by="region", statistic=statistic).drop("region"), pl.concat(each))

"""Faults that survey packages are prone to, and files as they really arrive."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import STAGES, assert_clean, assert_same, clustered, households, totals


def design_of(columns, **keywords):
    return SurveyDesign(pl.DataFrame(columns), **keywords)


def test_probs_or_fpc_alone_give_weights():
    assert sf.svy_total(design_of({"y": [1, 3], "p": [0.5, 0.1]}, probs="~p"), "~y")["estimate"].item() == 32
    assert sf.svy_total(design_of({"y": [1, 3], "N": [10, 10]}, fpc="~N"), "~y")["estimate"].item() == 20


def test_a_domain_keeps_the_psus_outside_it():
    design = design_of({"psu": [1, 2, 3], "y": [1, 3, None]}, ids="~psu")
    expected = np.sqrt(3 * np.var([1, 3, 0], ddof=1))
    assert sf.svy_total(design, "~y", na_rm=True)["std_error"].item() == pytest.approx(expected)
    assert sf.svy_total(design.filter(pl.col("psu") < 3), "~y")["std_error"].item() == pytest.approx(expected)


def test_calibration_is_remembered():
    design = sf.calibrate(clustered(), "~edu + age", totals=totals("edu", "age"))
    unadjusted = sf.svy_total(clustered(), "~age")["std_error"].item()
    for later in (design.filter(pl.col("age") > 18), sf.trim_weights(design, upper=47), design.as_replicates()):
        assert sf.svy_total(later, "~age")["std_error"].item() < unadjusted / 5


def test_models_and_tests_use_every_stage():
    design = SurveyDesign(households(), **STAGES)
    expected = sf.svy_mean(design, "~income")["std_error"].item()
    assert sf.svy_glm(design, "income ~ 1")["std_error"].item() == pytest.approx(expected)
    assert sf.svy_ttest(design, "income ~ 1")["std_error"].item() == pytest.approx(expected)


def test_a_result_does_not_overwrite_a_column():
    result = sf.svy_mean(design_of({"n": [7, 7, 9, 9], "by_n": 0, "y": [1, 2, 3, 4]}), "~y", by="~n")
    assert result.select("by_n", "n").rows() == [(7, 2), (9, 2)]


@pytest.mark.parametrize("weight", [1, 0.7, 1e6 / 3])
def test_a_quantile_ignores_the_scale_of_the_weights(weight):
    design = design_of({"y": range(1, 11), "w": weight}, weights="~w")
    assert sf.svy_quantile(design, "~y", q=0.3)["estimate"].item() == 3
    assert sf.svy_quantile(design, "~y", q=0.3, rule="school")["estimate"].item() == 3.5


@pytest.mark.parametrize("verb", [sf.svy_mean, sf.svy_total, sf.svy_quantile, sf.svy_var])
def test_an_all_missing_group_is_null(verb):
    result = verb(design_of({"g": list("aaabb"), "y": [1, 2, 4, None, None]}), "~y", by="~g", na_rm=True)
    assert result.select("estimate", "std_error", "n", "note").row(1) == (None, None, 0, "no rows with a value")


@pytest.mark.parametrize("method", ["logit", "xlogit", "beta", "wilson", "asin", "likelihood", "mean", "korn-graubard"])
def test_a_share_of_none_or_all_has_a_wide_interval(method):
    result = sf.svy_prop(design_of({"none": [False] * 40, "all": True}), "~none + all", method=method)
    exact = 0.025 ** (1 / 40)
    np.testing.assert_allclose(result.select("conf_low", "conf_high"), [[0, 1 - exact], [exact, 1]])


def test_a_domain_in_one_psu_has_no_interval():
    design = clustered().filter(region="r0", psu=1)
    for result in (
        sf.svy_mean(design, "~income"),
        sf.svy_quantile(design, "~income"),
        sf.svy_glm(design, "income ~ 1"),
    ):
        assert result.select("std_error", "conf_low", "df").row(0) == (None, None, 0)
        assert_clean(result)
    assert sf.svy_total(design, "~income")["std_error"].item() > 0


def test_misspelt_arguments_are_refused():
    with pytest.raises(TypeError, match="narm"):
        sf.svy_mean(clustered(), "~hours", narm=True)
    with pytest.raises(SurveyError, match="'bta'"):
        sf.svy_prop(clustered(), "~employed", method="bta")
    with pytest.raises(SurveyError, match="na_rm"):
        sf.svy_mean(clustered(), "~hours", na_rm="FALSE")


def test_zero_weights_count_for_nothing():
    design = design_of({"y": [1, 9, 999, None], "w": [1, 1, 0, 0]}, weights="~w")
    assert sf.svy_quantile(design, "~y", q=1).select("estimate", "n").row(0) == (9, 2)


def test_a_certainty_unit_is_not_lonely():
    columns = {"h": [1, 2, 2], "y": [1000, 1, 3], "N": [1, 4, 4]}
    result = sf.svy_total(design_of(columns, strata="~h", fpc="~N"), "~y")
    assert result.select("estimate", "std_error").row(0) == pytest.approx((1008, np.sqrt(16 * 0.5 * 2 / 2)))


def test_an_empty_replicate_is_not_zero():
    columns = {"y": [10, 14, 5, 7], "g": list("aabb"), "w": 1}
    halves = {"r1": [2, 2, 0, 0], "r2": [0, 0, 2, 2], "r3": [2, 0, 2, 0], "r4": [0, 2, 0, 2]}
    design = SurveyDesign.from_replicates(pl.DataFrame(columns | halves), weights="w", replicates="^r.$", method="brr")
    result = sf.svy_mean(design, "~y", by="~g")
    assert result["std_error"][0] == pytest.approx(np.sqrt((0 + 4 + 4) / 4))
    assert "left out" in result["note"][0]
    assert sf.svy_mean(design.filter(y=10), "~y")["std_error"].item() is None


def test_the_main_weight_is_no_replicate():
    data = pl.DataFrame({"PWGTP": [1, 1], "PWGTP1": [2, 0], "PWGTP2": [0, 2]})
    with pytest.raises(SurveyError, match="main weight 'PWGTP'"):
        SurveyDesign.from_replicates(data, weights="PWGTP", replicates="^PWGTP.*$", method="acs")


def test_extra_strata_are_refused():
    with pytest.raises(SurveyError, match=r"interaction\(region, sex\)"):
        SurveyDesign(households(), strata="~region + sex", weights="~w")
    assert SurveyDesign(households(), strata="~interaction(region, sex)").summary()["strata"].item() == 12


def test_deff_needs_population_weights():
    design = clustered(households().with_columns(pl.col("w") / pl.col("w").mean()))
    result = sf.svy_mean(design, "~income", deff=True)
    assert result["deff"].item() is None
    assert "'replace'" in result["note"].item()
    assert_same(*(sf.svy_mean(each, "~income", deff="replace") for each in (design, clustered())))


def test_a_model_without_degrees_of_freedom_keeps_its_errors():
    formula = "income ~ cut(age, seq(15, 75, 3))"
    result, given = sf.svy_glm(clustered(), formula), sf.svy_glm(clustered(), formula, df=18)
    assert result["p_value"].null_count() == result.height == 20
    assert result["note"].str.contains("df=").all()
    assert_same(result, given, ["estimate", "std_error"])
    assert given["p_value"].null_count() == 0


def test_a_binomial_response_has_two_levels():
    with pytest.raises(SurveyError, match="'edu' has the levels"):
        sf.svy_glm(clustered(), "edu ~ age", family="binomial")


def test_an_absent_level_is_dropped():
    design = clustered().filter(pl.col("edu") != "school")
    fit = sf.fit_glm(design, "income ~ edu")
    assert fit.tidy()["term"].to_list() == ["Intercept", "edu[T.degree]"]
    predicted = fit.predict(pl.DataFrame({"edu": ["college", "degree"]}))
    assert_same(predicted, sf.svy_mean(design, "~income", by="~edu"), ["estimate", "std_error"])


def test_targets_are_matched_by_name_and_must_agree():
    design = sf.rake(clustered(), "~sex", totals={"sex": {"m": 40, "f": 60}})
    assert sf.svy_total(design, "~sex")["estimate"].to_list() == pytest.approx([60, 40])
    totals = {"sex": {"m": 40, "f": 60}, "edu": dict.fromkeys(["school", "college", "degree"], 30)}
    with pytest.raises(SurveyError, match="sex to 100, edu to 90"):
        sf.rake(clustered(), "~sex + edu", totals=totals)


def test_an_unknown_response_status_is_refused():
    with pytest.raises(SurveyError, match=r"'responded'.*missing"):
        sf.adjust_nonresponse(design_of({"responded": [1, 0, None]}), "responded ~ 1")


def test_one_terms_nulls_leave_another_alone():
    alone = sf.svy_mean(clustered(), "~income")
    assert_same(sf.svy_mean(clustered(), "~income + hours", na_rm=True).head(1), alone)
    assert_same(sf.svy_summary(clustered(), "~income + hours").head(1), alone, alone.columns)


def test_a_miscoded_answer_is_refused():
    with pytest.raises(SurveyError, match="1, 2"):
        sf.rr_mean(design_of({"z": [1, 2, 1]}), "~z", device=sf.Warner(0.7))


def test_a_scrambled_census_has_an_error():
    result = sf.rr_total(design_of({"z": [1, 0, 1, 1]}, population=4), "~z", device=sf.Warner(0.75))
    assert result["std_error"].item() == pytest.approx(np.sqrt(4 * 0.75))


def test_whole_floats_are_ids_keys_and_levels():
    design = design_of({"psu": [1.0, 2.0, 3.0, 4.0], "code": [1.0, 1.0, 2.0, 10.0]}, ids="~psu")
    weighted = sf.post_stratify(design, "~code", totals={1: 8, "2": 5, 10.0: 3})
    assert sf.svy_total(weighted, "~factor(code)").select("level", "estimate").rows() == [("1", 8), ("2", 5), ("10", 3)]


def test_ids_that_look_alike_stay_distinct():
    large = 123456789012345678
    for ids in (["01", "1", "1.0"], [large, large + 1, large + 2]):
        assert design_of({"psu": ids}, ids="~psu").df == 2
    pairs = design_of({"h": [1, 1, 11, 11], "psu": [11, 2, 1, 2]}, ids="~psu", strata="~h")
    assert pairs.summary()["psus"].item() == 4
    assert sf.svy_total(design_of({"id": [large, large + 1]}), f"~I(id == {large})")["estimate"].item() == 1


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.Table.from_pandas], ids=["pandas", "arrow"])
def test_value_labels_keep_their_order(convert):
    labels = pd.Categorical(["low", "high", "low", "high"], categories=["low", "mid", "high"], ordered=True)
    data = pd.DataFrame({"g": labels, "y": [1, 2, 3, np.nan]})
    design = SurveyDesign(convert(data), strata="~g")
    assert design.summary().select("strata", "df").row(0) == (2, 2)
    assert sf.svy_total(design, "~g").select("level", "estimate").rows() == [("low", 2), ("mid", 0), ("high", 2)]
    assert sf.svy_mean(design, "~y", na_rm=True)["estimate"].item() == 2
    assert data["g"].dtype == "category"


def test_codes_for_missing_are_data():
    assert sf.svy_mean(design_of({"y": [-9, 99, 0]}), "~y")["estimate"].item() == 30


def test_nan_is_missing_everywhere():
    design = design_of({"x": [10.0, 40.0, np.nan, None]})
    above = pl.col("x") > 30
    for term in ("~I(x > 30)", above):
        assert sf.svy_mean(design, term, na_rm=True).select("estimate", "n").row(0) == (0.5, 2)
    assert design.filter(above).data.height == 1
    assert design.with_columns(high=above).data["high"].to_list() == [False, True, None, None]
    assert design.with_columns(pl.col("x").fill_nan(0)).data["x"].to_list() == [10, 40, 0, None]
    assert sf.svy_total(design, "~I(1)", by="~x").select("x", "estimate").rows() == [(10, 1), (40, 1), (None, 2)]


def test_narrow_types_are_widened():
    data = pl.DataFrame({"age": pl.Series([100, 100], dtype=pl.Int8), "w": pl.Series([2**31 - 1] * 2, dtype=pl.Int32)})
    design = SurveyDesign(data.with_columns(cash=pl.Series([Decimal("1.25")] * 2)), weights="~w")
    result = sf.svy_mean(design, ["~I(age^2) + I(age * age) + cash", (pl.col("age") * pl.col("age")).alias("square")])
    assert result["estimate"].to_list() == [10_000, 10_000, 1.25, 10_000]


def test_float32_fractions_pass():
    data = pl.DataFrame(
        {"y": [1, 2, 4], "f": pl.Series([0.3] * 3, dtype=pl.Float32), "N": pl.Series([3.0000002] * 3, dtype=pl.Float32)}
    )
    assert sf.svy_total(SurveyDesign(data, fpc="~f"), "~y")["estimate"].item() == pytest.approx(7 / 0.3)
    assert sf.svy_total(SurveyDesign(data, fpc="~N"), "~y")["std_error"].item() == 0


def test_weights_as_text_are_refused():
    with pytest.raises(SurveyError, match=r"'w'.*cast\(pl.Float64"):
        design_of({"w": ["12", "7"]}, weights="~w")


def test_negative_replicate_weights_are_used_as_they_are():
    data = pl.DataFrame({"y": [1, 2], "w": [5, 5], "r1": [-1, 11], "r2": [0, 10]})
    design = SurveyDesign.from_replicates(data, weights="w", replicates="^r.$", method="acs")
    assert sf.svy_total(design, "~y")["std_error"].item() == pytest.approx(np.sqrt(4 / 2 * (6**2 + 5**2)))


@pytest.mark.parametrize("hole", [None, np.nan])
@pytest.mark.parametrize("rows", [2, 200_000])
def test_missing_replicate_weights_are_named(hole, rows):
    data = pl.DataFrame(
        {"y": np.ones(rows), "w": 1.0, "r1": 1.0, "r2": pl.Series(np.ones(rows)).scatter(rows - 1, hole)}
    )
    with pytest.raises(SurveyError, match="'r2' has 1 missing"):
        sf.svy_mean(SurveyDesign.from_replicates(data, weights="w", replicates="^r.$", method="brr", df=1), "~y")


def test_null_weights_suggest_zero():
    with pytest.raises(SurveyError, match=r"'w' has 2 missing.*fill_null\(0\)"):
        design_of({"w": [1, None, None]}, weights="~w")


def test_psus_are_nested_in_strata():
    assert design_of({"h": [1, 1, 2, 2], "psu": [1, 2, 1, 2]}, ids="~psu", strata="~h").df == 2


def test_answers_that_the_device_cannot_explain_are_noted():
    device = sf.ForcedResponse(1 / 6, 1 / 12)
    assert "contradict" in sf.rr_mean(design_of({"z": [1] * 80 + [0] * 9920}), "~z", device=device)["note"].item()
    assert sf.rr_mean(design_of({"z": [1] * 14 + [0] * 86}), "~z", device=device)["note"].item() is None

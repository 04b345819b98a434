import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from follow_ups import FROM_R, TIMES, followed
from surveyframe.numerics.runs import Runs
from surveys import DESIGNS, assert_clean, assert_same, clustered

PLAIN, LATE = "Surv(time, employed)", "Surv(entry, time, employed)"
FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "at", "n_risk", "n_events"]


def of(**columns):
    return sf.SurveyDesign(pl.DataFrame(columns))


def test_curves_and_the_log_rank_test_are_those_of_r():
    design = clustered(followed())
    for formula, name in ((PLAIN, "km"), (LATE, "km_late")):
        assert sf.svy_km(design, f"{formula} ~ sex", at=TIMES)["estimate"].to_list() == pytest.approx(FROM_R[name])
    test = sf.svy_logrank(design, f"{PLAIN} ~ edu")
    assert test.select("statistic", "df", "df_denom").row(0) == pytest.approx((FROM_R["logrank"] / 2, 2, design.df - 1))


def test_a_simple_random_sample_has_greenwoods_error():
    result = sf.svy_km(of(t=[1, 2, 2, 3, 4, 5], e=[1, 1, 0, 1, 0, 0]), "Surv(t, e)")
    assert result.select("at", "n_risk", "n_events").rows() == [(1, 6, 1), (2, 5, 2), (3, 3, 3)]
    greenwood = np.cumsum([1 / 30, 1 / 20, 1 / 6]) * np.square([5 / 6, 2 / 3, 4 / 9])
    assert result["std_error"].to_list() == pytest.approx(np.sqrt(greenwood * 6 / 5))


@pytest.mark.parametrize("formula", [PLAIN, LATE])
def test_each_event_time_has_the_figures_that_asking_for_it_gives(formula):
    design = DESIGNS["calibrated"](followed())
    whole = sf.svy_km(design, formula, by="~sex").filter(sex="m")
    assert_same(whole, sf.svy_km(design.filter(pl.col("sex") == "m"), formula, at=whole["at"].reverse()), FIGURES)


def test_the_ends_of_a_curve_claim_no_more_than_is_known():
    design = of(t=[2, 3, 4, 5] * 2, e=[1, 1, 1, 0, 1, 1, 1, 1], g=list("aaaabbbb"))
    result = sf.svy_km(design, "Surv(t, e) ~ g", at=[0, 1, 9])
    assert_clean(result)
    assert result["estimate"].to_list() == [1, 1, None, 1, 1, 0]
    assert result["conf_low"].to_list()[:2] == pytest.approx([1, 0.025**0.25])
    assert "followed this long" in result["note"][2]


def test_times_that_differ_by_rounding_error_are_tied():
    design = of(t=[0.1 + 0.2, 0.3, 0.7, 1.0], e=[1, 0, 1, 0])
    assert sf.svy_km(design, "Surv(t, e)", at=0.3).select("estimate", "n_risk").row(0) == (0.75, 4)
    narrow = design.with_columns(pl.col("t").cast(pl.Float32))
    assert sf.svy_km(narrow, "Surv(t, e)", at=[0.3, 0.7])["estimate"].to_list() == pytest.approx([0.75, 0.375])


def test_imputations_with_other_event_times_are_pooled_at_all_of_them():
    frames = [followed().select(pl.col("time") + shift) for shift in (0, 0.5)]
    design = clustered(followed())
    pooled = sf.svy_km(design.with_imputations(frames), f"{PLAIN} ~ sex").filter(sex="f").head(6)
    each = [sf.svy_km(design.with_columns(time=f["time"]), f"{PLAIN} ~ sex", at=pooled["at"]).head(6) for f in frames]
    assert pooled["at"].diff().max() <= 1
    assert pooled["estimate"].to_list() == pytest.approx((each[0]["estimate"] + each[1]["estimate"]) / 2)
    same = design.with_imputations([frames[0]] * 2)
    assert_same(sf.svy_km(same, f"{PLAIN} ~ sex"), sf.svy_km(design, f"{PLAIN} ~ sex"), FIGURES)


def test_a_stratified_test_compares_groups_only_within_strata():
    """Moving one stratum's follow-up past the other's leaves the same risk sets."""
    design = clustered(followed()).with_columns(shift=100 * (pl.col("sex") == "m"))
    moved = sf.svy_logrank(design, "Surv(entry + shift, time + shift, employed) ~ edu")
    assert_same(sf.svy_logrank(design, f"{LATE} ~ edu + strata(sex)"), moved)
    assert sf.svy_logrank(design, f"{PLAIN} ~ edu + sex")["df"].item() == 5


def test_incomplete_rows_are_left_out():
    design = clustered(followed())
    for verb, formula in ((sf.svy_km, "Surv(hours, employed)"), (sf.svy_logrank, f"{PLAIN} ~ I(hours > 35)")):
        assert_same(verb(design, formula, na_rm=True), verb(design.drop_nulls("hours"), formula))


@pytest.mark.parametrize("kind", ["clustered", "jackknife"])
@pytest.mark.parametrize("rows", ["~age < 0", "~!employed"])
@pytest.mark.parametrize("by", [None, "~sex"])
def test_no_rows_or_no_events_give_nulls_with_notes(kind, rows, by):
    design = DESIGNS[kind](followed()).filter(rows)
    assert (sf.svy_km(design, LATE, by=by, vcov=True)["estimate"] == 1).all()
    assert_clean(sf.svy_km(design, LATE, at=TIMES, by=by))
    for verb in (sf.svy_logrank, sf.svy_cox):
        assert_clean(result := verb(design, f"{LATE} ~ I(age > 60) + strata(edu)", by=by))
        assert result["p_value"].is_null().all()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("Surv(t - 2, e)", "negative in 1 rows"),
        ("Surv(t, 2, e)", "not after 't' in 2 rows"),
        ("Surv(t, e + 1)", "must be 0 or 1"),
        ("Surv(t, said)", r"Surv\(time, said == 'y'\)"),
        ("t", "Write 'Surv"),
        ("Surv(t, e, type='left')", "wrong arguments"),
    ],
)
def test_refusals(formula, words):
    for verb in (sf.svy_km, sf.svy_logrank, sf.svy_cox):
        with pytest.raises(sf.SurveyError, match=words):
            verb(of(t=[1, 2, 3], e=[1, 0, 1], said=list("yny")), f"{formula} ~ said")


@pytest.mark.parametrize("count", [3, 200])
def test_running_sums_start_again_in_each_run(count):
    rng = np.random.default_rng(0)
    sizes = rng.integers(0, 20, count)
    values = rng.lognormal(0, 20, (2, sizes.sum()))
    runs = np.split(values, np.cumsum(sizes)[:-1], axis=1)
    np.testing.assert_array_equal(Runs(sizes).forward(values), np.hstack([run.cumsum(axis=1) for run in runs]))
    backward = np.hstack([run[:, ::-1].cumsum(axis=1)[:, ::-1] for run in runs])
    np.testing.assert_array_equal(Runs(sizes).backward(values), backward)


def test_negative_weights_take_no_curve_above_one():
    frame = pl.DataFrame({"t": range(1, 13), "e": [1, 1, 0] * 4, "x": [9, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0]})
    design = sf.calibrate(sf.SurveyDesign(frame), "~x", totals={"Intercept": 12, "x": 1})
    assert design.weights[0] < 0
    fit = sf.fit_cox(design, "Surv(t, e) ~ I(t %% 2)")
    for result in (sf.svy_km(design, "Surv(t, e)", at=[1]), fit.survival(frame.head(1), at=[1])):
        estimate, low, high, note = result.select("estimate", "conf_low", "conf_high", "note").row(0)
        assert 0 <= low < estimate == high == 1
        assert "negative weights" in note


def test_groups_that_all_fail_at_once_have_no_log_rank_test():
    i = np.arange(480)
    frame = pl.DataFrame({"t": 5, "e": 1, "g": i % 7 < 3, "w": 2 + np.sin(i), "psu": i % 24})
    assert sf.svy_logrank(sf.SurveyDesign(frame, ids="psu", weights="w"), "Surv(t, e) ~ g")["p_value"].item() is None


@pytest.mark.parametrize("imputed", [False, True])
def test_curves_run_to_the_last_follow_up_and_a_group_without_events_has_one(imputed):
    frame = pl.DataFrame({"t": [1, 2, 3, 7, 2, 5], "e": [1, 0, 1, 0, 0, 0], "g": list("aaaabb")})
    design = sf.SurveyDesign(frame.with_columns(u="t"))
    curves = sf.svy_km(design.with_imputations({"t": ["t", "u"]}) if imputed else design, "Surv(t, e) ~ g")
    assert curves.select("g", "estimate", "until").rows() == [("a", 0.75, 3), ("a", 0.375, 7), ("b", 1, 5)]
    assert "no events" in curves["note"][-1]

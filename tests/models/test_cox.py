import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from follow_ups import FROM_R, NEW_ROWS, TIMES, followed
from surveys import DESIGNS, assert_clean, assert_same, clustered

PLAIN = "Surv(time, employed)"
FIGURES = ["estimate", "std_error"]


@pytest.fixture(scope="module")
def design():
    return clustered(followed())


@pytest.mark.parametrize("case", FROM_R["cox"], ids=lambda case: f"{case['formula']}, {case['ties']}")
def test_a_fit_is_that_of_r(design, case):
    fit = sf.fit_cox(design, case["formula"], ties=case["ties"])
    for name in FIGURES:
        assert fit.tidy()[name].to_list() == pytest.approx(case[name], rel=1e-6)
    assert fit.survival(NEW_ROWS, at=TIMES)["estimate"].to_list() == pytest.approx(case["survival"], rel=1e-6)
    assert fit.augment()["residual"].to_list()[:10] == pytest.approx(case["martingale"], rel=1e-6)


def test_units_and_origins_change_nothing(design):
    plain = sf.svy_cox(design, f"{PLAIN} ~ age + I(age^2)")
    scaled = sf.SurveyDesign(followed().with_columns(pl.col("w") * 1e9), ids="~psu", strata="~region", weights="~w")
    far = sf.svy_cox(scaled, "Surv(time * 86400, employed) ~ I(age + 2000) + I((age + 2000)^2) - 1")
    assert_same(plain.tail(1), far.tail(1), FIGURES, tolerance=1e-6)


def test_many_strata_are_as_many_stretches_of_time(design):
    design = design.with_columns(pair=pl.int_range(pl.len()) // 4)
    moved = sf.svy_cox(design, "Surv(100 * pair, 100 * pair + time, employed) ~ age + sex")
    assert_same(sf.svy_cox(design, f"{PLAIN} ~ strata(pair) + age + sex"), moved, FIGURES, tolerance=1e-7)


@pytest.mark.parametrize("kind", ["clustered", "jackknife"])
def test_a_level_with_no_events_is_null_and_leaves_the_rest_at_its_limit(kind):
    design = DESIGNS[kind](followed())
    result = sf.svy_cox(design, "Surv(time, employed & edu != 'degree') ~ age + edu", exponentiate=True)
    assert result["estimate"][2] is None
    assert "no events" in result["note"][2]
    without = sf.svy_cox(design.filter("~edu != 'degree'"), f"{PLAIN} ~ age + edu", exponentiate=True)
    assert_same(result.head(2), without, [*FIGURES, "measure"], tolerance=1e-5)


def test_a_term_that_orders_the_events_perfectly_is_null(design):
    for term in ("spend", "I(spend > 30)"):
        assert_clean(result := sf.svy_cox(design, f"Surv(spend, employed) ~ {term}"))
        assert result["estimate"].item() is None


def test_a_term_that_the_strata_fix_is_aliased(design):
    result = sf.svy_cox(design, f"{PLAIN} ~ sex + age + I(age + (sex == 'm')) + strata(sex)")
    assert result["note"].str.starts_with("aliased").to_list() == [True, None, True]
    assert_same(result[1], sf.svy_cox(design, f"{PLAIN} ~ age + strata(sex)"), [*FIGURES, "df"])


def test_a_wide_factor_predicts_as_its_coefficients_say(design):
    fit = sf.fit_cox(design.with_columns(cell=pl.int_range(pl.len()) % 20), f"{PLAIN} ~ factor(cell) + age", df=30)
    logs = fit.predict(pl.DataFrame({"cell": [0, 5, 5], "age": [40, 40, 41]}), scale="link")["estimate"]
    assert logs.diff().to_list()[1:] == pytest.approx(fit.tidy()["estimate"][[4, 19]].to_list())
    assert np.average(fit.predict(fit.augment(), scale="link")["estimate"], weights=design.weights) == pytest.approx(0)


def test_the_methods_of_a_fit(design):
    fit = sf.fit_cox(design, f"{PLAIN} ~ age + edu + strata(sex)")
    slope = fit.tidy(exponentiate=True).row(0, named=True)
    assert fit.curve("~age", at=41, reference=40, exponentiate=True)["conf_low"][0] == pytest.approx(slope["conf_low"])
    assert fit.anova()["p_value"][0] == pytest.approx(slope["p_value"])
    assert fit.anova(method="lrt")["p_value"].log().to_list() == pytest.approx(fit.anova()["p_value"].log(), rel=0.5)
    assert fit.glance().select("family", "response", "coefficients").row(0) == ("cox", PLAIN, 3)
    groups = fit.subgroups("~age", by="~sex")
    assert_same(groups, sf.svy_cox(design, f"{PLAIN} ~ age + edu", by="~sex").filter(term="age"), FIGURES)
    both = sf.svy_cox(design, f"{PLAIN} ~ age + edu + age:sex + strata(sex)")
    assert groups["p_interaction"][0] == pytest.approx(both["p_value"][-1])
    for method in (fit.margins, fit.effects):
        with pytest.raises(sf.SurveyError, match=r"survival\(frame"):
            method("~edu")


def test_predicted_curves_say_what_they_cannot_give(design):
    fit = sf.fit_cox(design, f"{PLAIN} ~ age + strata(sex)")
    result = fit.survival(pl.DataFrame({"age": [30, None, 30], "sex": ["f", "f", None]}), at=[8, 500])
    assert result["note"].str.head(6).to_list() == [None, "nobody", *["a pred"] * 4]
    assert fit.survival(NEW_ROWS.clear(), at=5).is_empty()
    with pytest.raises(sf.SurveyError, match="no stratum 'x'"):
        fit.survival(pl.DataFrame({"age": [30], "sex": ["x"]}))


def test_the_check_of_proportional_hazards_is_the_score_test_on_split_follow_up(design):
    """Split at each time, the interaction is an ordinary term; at a coefficient near 0, Wald's test is the score's."""
    steps = followed().with_columns(stop=pl.int_ranges(1, pl.col("time") + 1)).explode("stop")
    steps = clustered(steps.with_columns(event=pl.col("employed") & (pl.col("stop") == pl.col("time"))))
    base = "Surv(stop - 1, stop, event) ~ age + sex + I((sex == 'm') * log(stop))"
    wald = sf.svy_cox(steps, base).row(-1, named=True)
    nearly = f"offset({0.999 * wald['estimate']} * (sex == 'm') * log(stop))"
    score = sf.fit_cox(steps, f"Surv(stop - 1, stop, event) ~ age + sex + {nearly}").test_proportional(transform="log")
    assert score["statistic"][1] == pytest.approx((0.001 * wald["statistic"]) ** 2, rel=0.01)
    whole, split = sf.fit_cox(design, f"{PLAIN} ~ age + sex"), sf.fit_cox(steps, base.rpartition(" + ")[0])
    assert_same(whole.test_proportional(), split.test_proportional(), ["statistic", "p_value"], tolerance=1e-6)


def test_imputations_pool_in_every_method(design):
    frames = [followed().select(pl.col("age") + shift * pl.col("visits")) for shift in (-2, 0, 2)]
    formula = f"{PLAIN} ~ age + edu + strata(sex)"
    fit = sf.fit_cox(design.with_imputations(frames), formula)
    each = [sf.fit_cox(design.with_columns(age=frame["age"]), formula) for frame in frames]
    for method in (lambda own: own.tidy(), lambda own: own.survival(NEW_ROWS, at=TIMES)):
        assert method(fit)["estimate"].to_list() == pytest.approx(sum(method(own)["estimate"] for own in each) / 3)
        assert (method(fit)["fmi"] > 0).all()
    assert fit.test_proportional()["p_value"].is_between(0, 1).all()


@pytest.mark.parametrize("right", ["1", "strata(sex)", "age:strata(sex)", "age + cluster(psu)"])
def test_refusals(design, right):
    with pytest.raises(sf.FormulaError, match=r"needs a term|cannot stand here"):
        sf.svy_cox(design, f"{PLAIN} ~ {right}")


def test_a_level_that_some_replicates_lack_is_noted():
    design = DESIGNS["jackknife"](followed().with_columns(rare=(pl.col("region") == "r0") & (pl.col("psu") == 1)))
    assert_clean(result := sf.svy_cox(design, f"{PLAIN} ~ age + rare"))
    assert result["std_error"][0] > 0
    assert "replicates" in result["note"][1]


@pytest.mark.parametrize("kind", ["calibrated", "jackknife"])
@pytest.mark.parametrize("left", ["Surv(time, employed)", "Surv(entry, time, employed)"])
def test_many_domains_at_once_are_each_fitted_as_if_alone(kind, left):
    """Among them are one with no events, one with a constant term and one with separation."""
    data = pl.concat([followed().with_columns(pl.col("age") + copy * pl.col("visits")) for copy in range(3)])
    part = pl.int_range(pl.len()) % 11
    data = data.with_columns(
        part=part,
        employed=pl.col("employed") & (part != 0) & ((part != 2) | (pl.col("sex") == "m")),
        age=pl.when(part == 1).then(40).otherwise("age"),
    )
    design, formula = DESIGNS[kind](data), f"{left} ~ age + sex + offset(visits / 9) + strata(responded)"
    together = sf.svy_cox(design, formula, by="~part")
    alone = pl.concat(sf.svy_cox(design.filter(pl.col("part") == each), formula) for each in range(11))
    assert together["std_error"].count() > 10
    assert_same(together, alone, [*FIGURES, "df", "note"], tolerance=1e-5)


def test_separation_behind_separation_is_found():
    """Among the level with the only event, x too orders it first."""
    data = pl.DataFrame({"e": [1, 0, 0, 0, 0], "x": [-0.02, 0.6, -0.15, -0.6, -0.37], "g": list("aaccb")})
    data = data.with_columns(w=pl.Series([0.3, 0.4, 3, 25, 0.2]), t=pl.Series([9, 12, 12, 15, 17]))
    result = sf.svy_cox(sf.SurveyDesign(data, weights="~w"), "Surv(t, e) ~ x + g")
    assert result["estimate"].is_null().all()


def test_a_stratum_s_baseline_absorbs_its_own_main_effect():
    new = pl.DataFrame({"visits": 2, "sex": ["f", "m"]})
    fits = [
        sf.fit_cox(clustered(), f"Surv(age, employed) ~ {terms} + strata(sex)")
        for terms in ("visits * sex", "visits + visits:sex")
    ]
    assert_same(*(fit.survival(new, at=50) for fit in fits), ["estimate", "std_error"], 1e-7)

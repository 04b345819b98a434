"""Margins, effects, curves and subgroups."""

import pickle

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyError
from surveys import DESIGNS, assert_clean, assert_same, clustered, households

NUMBERS = ["estimate", "std_error"]
LIMITS = ["estimate", "conf_low", "conf_high"]


@pytest.mark.parametrize("kind", ["three stages", "calibrated", "jackknife"])
def test_a_linear_models_effects_and_curve_are_its_coefficients(kind):
    fit = sf.fit_glm(DESIGNS[kind](households()), "income ~ hours + edu + employed")
    assert_same(fit.effects("~hours + edu + employed"), fit.tidy().tail(4), [*NUMBERS, "p_value", "df", "n"], 1e-7)
    assert fit.effects("~hours + edu + employed")["level"].to_list() == [None, "college", "degree", "true"]
    assert_same(fit.curve("~hours", at=31, reference=30), fit.tidy()[1], [*LIMITS, "p_value"])


def test_an_effect_is_a_contrast_of_margins_in_each_domain_and_overall():
    fit = sf.fit_glm(clustered(), "employed ~ hours * sex", family="binomial")
    margins = fit.margins("~sex", by="~edu", overall=True, vcov=True)
    gaps = {name: f"`{name}:sex:m` - `{name}:sex:f`" for name in ("Overall", "school", "college", "degree")}
    assert_same(sf.svy_contrast(margins, gaps), fit.effects("~sex", by="~edu", overall=True), NUMBERS)
    assert_same(margins.head(2), fit.margins("~sex"), [*NUMBERS, "n"])


def test_a_variable_is_set_in_every_term_that_reads_it():
    data = households()
    fit = sf.fit_glm(
        clustered(), "visits ~ I(age / spend) + relevel(edu, 'degree') + offset(log(age))", family="poisson"
    )
    margins = fit.margins("~edu + age", at={"age": [30], "edu": ["college", "school"]})
    rows = [data.with_columns(age=30, edu=pl.lit(level)) for level in ("college", "school")]
    assert margins["estimate"].to_list() == pytest.approx(
        [np.average(fit.predict(own)["estimate"], weights=data["w"]) for own in rows]
    )
    assert fit.effects("~edu")["level"].to_list() == ["school", "college"]


@pytest.mark.parametrize("term", ["person", "factor(person)"])
def test_numbers_that_the_model_takes_as_levels_have_effects_by_level(term):
    fit = sf.fit_glm(clustered(), "income ~ factor(person)")
    assert_same(fit.effects(f"~{term}"), fit.tidy().tail(3), NUMBERS)


@pytest.mark.parametrize("step", ["I(age > 40)", "as.numeric(age >= 40)", "floor(age / 10)", "cut(age, c(0, 40, 99))"])
def test_a_step_adds_no_slope_in_the_rows_on_its_edge(step):
    assert (households()["age"] == 40).any()
    fit = sf.fit_glm(clustered(), f"income ~ age + {step}")
    assert_same(fit.effects("~age"), fit.tidy()[1], NUMBERS, 1e-6)


def test_a_slope_through_a_logarithm_is_right_over_many_orders_of_magnitude():
    design = clustered().with_columns(x=(pl.col("age") / 4 - 10).exp())
    fit = sf.fit_glm(design, "income ~ log(x)")
    expected = fit.tidy()["estimate"][1] * sf.svy_mean(design, "~I(1 / x)")["estimate"].item()
    assert fit.effects("~x")["estimate"].item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("link", ["logit", "log", "identity", "cloglog"])
def test_probabilities_have_limits_between_0_and_1(link):
    first = pl.int_range(pl.len()).over("edu") == 0
    y = (
        pl.when(pl.col("edu") == "school")
        .then(first)
        .when(pl.col("edu") == "degree")
        .then(~first)
        .otherwise("employed")
    )
    fit = sf.fit_glm(clustered().with_columns(y=y), "y ~ edu", family="binomial", link=link)
    for result in (fit.margins("~edu"), fit.predict(households())):
        assert all(0 <= low < p < high <= 1 for p, low, high in result.select(LIMITS).rows())
    assert fit.margins("~edu")["note"].is_null().to_list() == [False, True, False]


def test_a_curve_is_a_difference_of_predictions():
    fit = sf.fit_glm(clustered(), "employed ~ ns(age, df = 3) + sex", family="binomial")
    curve = fit.curve("~age", reference=40, exponentiate=True)
    logits = fit.predict(pl.DataFrame({"age": [*curve["at"], 40.0], "sex": "f"}), "link")["estimate"].to_numpy()
    np.testing.assert_allclose(curve["estimate"], np.exp(logits[:-1] - logits[-1]))
    assert curve.filter(at=40).select(*LIMITS, "measure").row(0) == (1, 1, 1, "odds ratio")
    assert_clean(curve)


@pytest.mark.parametrize("by", ["sex", "male", "I(person > 2)"])
def test_subgroups_are_fits_by_domain_with_a_test_of_the_interaction(by):
    design = clustered().with_columns(male=pl.when(pl.col("hours").is_not_null()).then(pl.col("sex") == "m").cast(int))
    found = sf.fit_glm(design, f"income ~ edu + age + {by}", df=12).subgroups("~edu", by=f"~{by}")
    apart = sf.svy_glm(design, "income ~ edu + age", by=f"~{by}", df=12).drop_nulls(by)
    assert_same(found, apart.filter(pl.col("term").str.starts_with("edu")), ["term", *LIMITS, "n"])
    test = sf.fit_glm(design, f"income ~ edu * {by} + age", df=12).test(f"~edu:{by}")
    assert found["p_interaction"].to_list() == pytest.approx([test["p_value"].item()] * 4)


def test_subgroups_with_overall_start_with_the_whole_model():
    fit = sf.fit_glm(clustered(), "income ~ edu + age + sex")
    found = fit.subgroups("~edu", by="~sex", overall=True)
    assert found.head(2).select("subgroup", "group", "p_interaction").rows() == [("Overall", "Overall", None)] * 2
    assert_same(found.head(2), fit.tidy().slice(1, 2), ["term", *LIMITS, "n"])
    assert_same(found.slice(2), fit.subgroups("~edu", by="~sex"))
    assert "Overall" in sf.to_table(found).as_raw_html()


def test_a_fit_says_which_level_it_models_and_what_its_terms_stand_for():
    fit = sf.fit_glm(clustered(), "sex ~ edu * employed + age", family="binomial")
    assert "It models 'm' against 'f'" in repr(fit)
    assert "p_value" in repr(fit)
    assert "school < college < degree" in repr(sf.fit_glm(clustered(), "edu ~ age", family="ordinal"))
    assert fit.coding["term"].to_list() == fit.tidy()["term"].to_list()
    assert fit.coding.drop("term")[[1, 3, 6]].rows() == [
        ("edu", "college", "school"),
        ("employed", None, None),
        ("edu:employed", "degree", None),
    ]


def test_residuals_belong_to_the_rows_that_were_used():
    design = clustered().filter(pl.col("age") > 30)
    for each in (
        design,
        sf.SurveyDesign(households().lazy(), ids="psu", strata="region", weights="w").filter("~age > 30"),
    ):
        rows = sf.fit_glm(each, "income ~ hours").augment()
        assert_same(rows.drop("fitted", "residual"), design.data.drop_nulls("hours"))
        np.testing.assert_allclose(rows["fitted"] + rows["residual"], rows["income"])
        assert rows["residual"].dot(rows["w"]) == pytest.approx(0, abs=1e-6)


def test_a_model_without_terms_can_be_asked_what_applies():
    fit = sf.fit_glm(clustered(), "employed ~ 1", family="binomial")
    assert fit.anova().is_empty()
    assert fit.glance().select("pseudo_r2", pl.col("aic") - pl.col("deviance")).row(0) == (0, 0)
    assert fit.predict(households().clear()).is_empty()


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.margins("~sex + age", at=[30]), "whose values"),
        (lambda fit: fit.margins("~sex", at={"age": [30]}), "formula lacks"),
        (lambda fit: fit.margins("~sex", at=["M"]), "only in case"),
        (lambda fit: fit.margins("~log(spend)", at=[1]), "'~spend'"),
        (lambda fit: fit.effects("~edu"), "not in the model"),
        (lambda fit: fit.effects("~visits"), "only in steps"),
        (lambda fit: fit.curve("~age"), "depends on 'sex'"),
        (lambda fit: fit.curve("~sex"), "numeric"),
        (lambda fit: fit.subgroups("~sex", by="~sex"), "in the exposure"),
        (lambda fit: fit.subgroups("~edu", by="~sex"), "not a term"),
        (lambda fit: fit.tidy(exponentiate=True, vcov=True), "svy_contrast"),
    ],
)
def test_bad_questions_are_refused(ask, words):
    with pytest.raises(SurveyError, match=words):
        ask(sf.fit_glm(clustered(), "income ~ age * sex + log(spend) + I(visits > 1)"))


@pytest.mark.parametrize(("exposure", "instrument"), [("spend", "visits"), ("age", "age")])
def test_an_instrumented_models_interaction_has_instruments_of_its_own(exposure, instrument):
    found = sf.fit_ivreg(clustered(), "income ~ spend + age | visits + age").subgroups(exposure, by="sex")
    whole = f"income ~ spend + age + sex + {exposure}:sex | visits + age + sex + {instrument}:sex"
    assert found["p_interaction"][0] == pytest.approx(sf.svy_ivreg(clustered(), whole)["p_value"][-1])


def test_a_pickled_fit_keeps_its_knots():
    fit = sf.fit_glm(clustered(), "income ~ bs(age, df = 4) + poly(spend, 2) + scale(visits) + rcs(hours, 3)")
    assert_same(pickle.loads(pickle.dumps(fit)).predict(households().head(9)), fit.predict(households()).head(9))


@pytest.mark.parametrize("kind", ["three stages", "calibrated"])
def test_an_instrumented_margin_that_is_the_mean_response_has_its_error(kind):
    """With a slope of 0 for the variable that is set, the margin is the response's mean, whatever the other slope."""
    design = DESIGNS[kind](households())
    formula = "y ~ spend + sex | visits + sex"
    slope = sf.svy_ivreg(design.with_columns(y="income"), formula)["estimate"][-1]
    design = design.with_columns(y=pl.col("income") - slope * (pl.col("sex") == "m"))
    margins = sf.fit_ivreg(design, formula).margins("~sex", vcov=True)
    men = sf.svy_mean(design, '~I(sex == "m")')["estimate"].item()
    mixed = sf.svy_contrast(margins, {"mean": f"{1 - men!r} * `sex:f` + {men!r} * `sex:m`"})
    assert_same(mixed, sf.svy_mean(design, "y"), NUMBERS, 1e-7)


@pytest.mark.parametrize("unit", [1, 3_000, 1e6])
def test_the_effect_of_a_logarithm_at_zero(unit):
    data = households().with_columns(wealth=pl.col("income").abs() * unit * (pl.col("visits") > 0))
    fit = sf.fit_glm(clustered(data), "spend ~ log(wealth + 1)")
    slopes = fit.tidy()["estimate"][1] / (data["wealth"].to_numpy() + 1)
    assert fit.effects("~wealth")["estimate"].item() == pytest.approx(np.average(slopes, weights=data["w"]), rel=1e-6)


def test_a_curve_has_points_where_a_skewed_variable_has_its_rows():
    data = households().with_columns(dose=(pl.col("age") / 8).exp())
    grid = sf.fit_glm(clustered(data), "spend ~ rcs(log(dose), 4)").curve("~dose")["at"].to_numpy()
    assert np.histogram(data["dose"], grid, weights=data["w"])[0].max() < 0.1 * data["w"].sum()


def test_subgroups_share_the_exposure_s_scale():
    data = households().with_columns(x=pl.col("age") * (1 + 4 * (pl.col("sex") == "m")))
    design = clustered(data.with_columns(z=(pl.col("x") - pl.col("x").mean()) / pl.col("x").std()))
    found = [sf.fit_glm(design, f"income ~ {term}").subgroups(f"~{term}", by="~sex") for term in ("scale(x)", "z")]
    assert_same(*found, NUMBERS)


def test_a_group_that_lacks_the_reference_level_says_so():
    design = clustered().filter("~sex == 'm' | edu != 'school'")
    by_sex = sf.svy_glm(design, "income ~ edu + age", by="~sex")
    assert by_sex.filter(pl.col("note").str.contains("'college' takes"))["term"].to_list() == ["edu[T.degree]"]
    subgroups = sf.fit_glm(design, "income ~ edu + age").subgroups("~edu", by="~sex")
    assert subgroups.select("group", pl.col("estimate").is_null()).rows() == [("f", True), ("m", False), ("m", False)]


@pytest.mark.parametrize("step", ["ifelse(age > 50, 1, 0)", "round(age)"])
def test_a_numeric_step_has_margins_and_no_slope(step):
    fit = sf.fit_glm(clustered(), f"income ~ {step}")
    with pytest.raises(SurveyError, match="margins"):
        fit.effects("~age")
    assert fit.margins("~age", at=[50, 51])["estimate"].diff()[1] == pytest.approx(fit.tidy()["estimate"][1])

"""Ordinal, multinomial, negative binomial and instrumented models where the data give no ordinary fit."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import ConvergenceError, LimitError, SurveyDesign, SurveyError
from surveys import DESIGNS, assert_clean, assert_same, clustered, households

NUMBERS = ["estimate", "std_error"]
both_variances = pytest.mark.parametrize("kind", ["clustered", "jackknife"])
DEGREE, SCHOOL = pl.col("edu") == "degree", pl.col("edu") == "school"


@both_variances
@pytest.mark.parametrize(("family", "link"), [("ordinal", "logit"), ("ordinal", "probit"), ("multinomial", "logit")])
def test_two_outcomes_give_the_binomial_fit(kind, family, link):
    design = DESIGNS[kind](households())
    found = sf.svy_glm(design, "employed ~ age + sex", family=family, link=link)
    binomial = sf.svy_glm(design, "employed ~ age + sex", family="binomial", link=link)
    if family == "ordinal":
        assert found["term"][-1] == "false|true"
        binomial = pl.concat([binomial.tail(2), binomial.head(1).with_columns(-pl.col("estimate"))])
    # Off the canonical link the binomial family has the expected information, and the ordinal the observed.
    assert_same(found, binomial, ["estimate", "df", *(["std_error"] if link == "logit" else [])], 1e-7)


@both_variances
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_a_group_all_at_the_top_outcome_leaves_the_others_fit(kind, link):
    design = DESIGNS[kind](households()).with_columns(top=DEGREE & (pl.col("person") == 1))
    result = sf.svy_glm(design, "edu ~ age + top", family="ordinal", link=link)
    assert result.filter(term="top").select("estimate", pl.col("note").str.contains("separation")).row(0) == (
        None,
        True,
    )
    rest = sf.svy_glm(design.filter(top=False), "edu ~ age", family="ordinal", link=link)
    assert_same(result.drop_nulls("estimate"), rest, NUMBERS, 1e-5)


@both_variances
def test_an_empty_cell_takes_only_its_own_log_odds_away(kind):
    design = DESIGNS[kind](households()).with_columns(g=~DEGREE & (pl.col("person") == 1))
    result = sf.svy_glm(design, "edu ~ g", family="multinomial")
    assert result["estimate"].is_null().to_list() == [False, False, False, True]
    assert "separation" in result["note"][3]
    pair = sf.svy_glm(design.filter(~DEGREE), 'I(edu == "college") ~ g', family="binomial")
    assert_same(result.head(2), pair, NUMBERS, 1e-6)
    with pytest.raises(ConvergenceError, match="separation"):
        sf.fit_glm(design, "edu ~ g", family="multinomial").margins("~g")


def test_a_group_without_the_reference_outcome_takes_all_its_log_odds_away():
    result = sf.svy_glm(clustered().with_columns(g=~SCHOOL & (pl.col("person") == 1)), "edu ~ g", family="multinomial")
    assert result["estimate"].is_null().to_list() == [False, True, False, True]


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_complete_separation_leaves_nothing(family):
    result = sf.svy_glm(clustered(), "cut(age, c(0, 30, 50, 99)) ~ age", family=family)
    assert result["estimate"].is_null().all()
    assert result["note"].str.contains("separation").all()


@pytest.mark.parametrize(
    ("family", "empty", "null"),
    [
        ("ordinal", "school", [False, True, False]),
        ("ordinal", "college", [False, False, True]),
        ("ordinal", "degree", [False, False, True]),
        ("multinomial", "school", [True] * 4),
        ("multinomial", "college", [True, True, False, False]),
    ],
)
def test_an_outcome_that_a_domain_lacks_gives_nulls(family, empty, null):
    design = clustered().with_columns(few=(pl.col("edu") != empty) & (pl.col("person") < 3))
    result = sf.svy_glm(design, "edu ~ age", family=family, by="few").filter(few=True)
    assert result["estimate"].is_null().to_list() == null
    assert result.filter(null)["note"].str.contains(f"no rows have the outcome '{empty}'").all()
    if not all(null):
        alone = sf.svy_glm(design.filter(few=True), "edu ~ age", family=family)
        assert_same(result.drop_nulls("estimate"), alone, [*NUMBERS, "df"], 1e-7)


@both_variances
def test_counts_no_more_spread_than_poissons_have_an_infinite_theta(kind):
    design = DESIGNS[kind](households()).with_columns(y=pl.col("person") + pl.col("employed"))
    fit, poisson = (sf.fit_glm(design, "y ~ age", family=family, df=10) for family in ("negative-binomial", "poisson"))
    assert fit.tidy()["estimate"][-1] is None
    assert "theta is infinite" in fit.tidy()["note"][-1]
    assert_same(fit.tidy().head(2), poisson.tidy(), tolerance=1e-6)
    assert_same(fit.margins("~age", at=[40]), poisson.margins("~age", at=[40]), tolerance=1e-6)


def test_a_group_of_zero_counts_leaves_the_others_fit():
    design = clustered().with_columns(y=(pl.col("visits") ** 2) * ~DEGREE)
    result = sf.svy_glm(design, "y ~ edu", family="negative-binomial")
    assert result["estimate"].is_null().to_list() == [False, False, True, False]
    rest = sf.svy_glm(design.filter(~DEGREE), "y ~ edu", family="negative-binomial")
    assert_same(result.drop_nulls("estimate"), rest, NUMBERS, 1e-6)
    assert sf.svy_glm(design, "I(0 * y) ~ age", family="negative-binomial")["estimate"].is_null().all()


@pytest.mark.parametrize(("theta", "mean"), [(0.02, 3), (1, 1e6), (300, 100), (2, 0.05)])
def test_theta_is_the_likelihoods_maximum_over_a_wide_range(theta, mean):
    from scipy import optimize, stats

    counts = np.random.default_rng(1).negative_binomial(theta, theta / (theta + mean), 5000)
    best = optimize.minimize_scalar(
        lambda log: -stats.nbinom.logpmf(counts, np.exp(log), 1 / (1 + counts.mean() / np.exp(log))).sum(),
        bounds=(-8, 12),
        options={"xatol": 1e-8},
    )
    result = sf.svy_glm(SurveyDesign(pl.DataFrame({"y": counts})), "y ~ 1", family="negative-binomial")
    assert result["estimate"].to_list() == pytest.approx([np.log(counts.mean()), best.x], abs=1e-4)


def test_regressors_as_their_own_instruments_give_least_squares():
    design = DESIGNS["calibrated"](households())
    right = "hours + edu + log(spend)"
    assert_same(sf.svy_ivreg(design, f"income ~ {right} | {right}"), sf.svy_glm(design, f"income ~ {right}"))


def test_instruments_that_say_nothing_new_identify_nothing():
    result = sf.svy_ivreg(clustered(), "income ~ spend + age | I(2 * age) + age")
    assert result["estimate"].is_null().all()
    assert result["note"].str.contains("not identified").all()


@pytest.mark.parametrize("kind", ["clustered", "three stages", "calibrated", "jackknife", "supplied"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(7.3 + 0 * age) ~ age + edu", "gaussian"),
        ("I(0.1 + 0.3 * age) ~ age + edu", "gaussian"),
        ("I(3 + 0 * age) ~ edu", "poisson"),
    ],
)
def test_a_perfect_fit_has_no_test(kind, formula, family):
    design = DESIGNS[kind](households()).with_columns(part=pl.int_range(pl.len()) % 5)
    fit = sf.fit_glm(design, formula, family=family)
    for result in (
        fit.tidy(),
        fit.anova(),
        fit.anova(method="lrt"),
        fit.effects("~edu"),
        sf.svy_glm(design, formula, family=family, by="part"),
    ):
        assert result["p_value"].is_null().all()
        assert_clean(result)
    assert_clean(fit.glance())


@both_variances
def test_two_constant_groups_are_not_compared_beside_one_that_varies(kind):
    design = DESIGNS[kind](households()).with_columns(y=pl.when(DEGREE).then("income").otherwise(0.7))
    assert sf.svy_glm(design, "y ~ edu")["p_value"].is_null().to_list() == [True, True, False]


def test_small_residuals_beside_a_large_mean_are_no_perfect_fit():
    design = clustered()
    assert_same(*(sf.svy_glm(design, f"{y} ~ age").tail(1) for y in ("I(income + 1e9)", "income")), tolerance=1e-5)


def test_imputations_with_different_references_are_not_pooled():
    data = households().select("edu")
    design = clustered().with_imputations([data, data.select(pl.col("edu").replace("school", "college"))])
    result = sf.svy_glm(design, "income ~ edu")
    assert result["estimate"].is_null().all()
    assert "different reference" in result["note"][0]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: sf.svy_glm(d, "I(visits - 1) ~ age", family="negative-binomial"), SurveyError, "at least 0"),
        (lambda d: sf.svy_glm(d, "edu ~ age", family="negative-binomial"), SurveyError, "edu"),
        (lambda d: sf.svy_glm(d, "income ~ age", family="ordinal"), LimitError, r"cut\(\)"),
        (lambda d: sf.svy_glm(d, "I(0 * age) ~ sex", family="ordinal"), SurveyError, "two levels"),
        (lambda d: sf.svy_glm(d, "edu ~ offset(age)", family="multinomial"), SurveyError, "offset"),
        (lambda d: sf.svy_glm(d, "region ~ age", family="ordinal"), SurveyError, "no order.*Enum"),
        (lambda d: sf.svy_glm(d, "edu ~ age"), SurveyError, "multinomial"),
        (lambda d: sf.svy_ivreg(d, "income ~ age"), SurveyError, "instruments"),
        (lambda d: sf.svy_ivreg(d, "income ~ edu | age"), SurveyError, "3 coefficients and only 2 instruments"),
        (lambda d: sf.svy_ivreg(d, "income ~ age | hours", na_rm=False), SurveyError, "'hours' has 26 missing"),
        (lambda d: sf.fit_ivreg(d, "income ~ age | spend").test("~age", "lrt"), SurveyError, "wald"),
    ],
)
def test_bad_models_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(clustered())


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
def test_a_replicate_may_separate_one_level_where_the_sample_separates_another(family):
    """The reference level has its successes in one PSU, and another level has none."""
    one_psu = (pl.col("region") == "r0") & (pl.col("psu") == 1)
    y = pl.when(SCHOOL).then(one_psu).when(DEGREE).then(False).otherwise("employed")
    result = sf.svy_glm(clustered().with_columns(y=y).as_replicates(), "y ~ edu + age", family=family)
    assert "separation in some replicates" in result.filter(term="edu[T.college]")["note"].item()
    assert result.filter(term="age")["std_error"].item() > 0


def test_a_replicate_that_lacks_a_level_is_left_out_whatever_the_predictors_origin():
    design = clustered().with_columns(rare=(pl.col("region") == "r0") & (pl.col("psu") == 1)).as_replicates()
    near, far = (sf.svy_glm(design, f"visits ~ {x} + rare", family="poisson") for x in ("age", "I(age + 1e5)"))
    assert_same(near.tail(2), far.tail(2), [*NUMBERS, "note"], 1e-6)
    assert "left out" in far["note"][-1]


@pytest.mark.parametrize("term", ["poly(age, 2)", "ns(age, df = 2)", "scale(age)"])
def test_a_domain_too_small_for_knots_does_not_stop_the_others(term):
    design = clustered().with_columns(forty=pl.col("age") == 40)
    result = sf.svy_glm(design, f"income ~ {term}", by="forty")
    assert_clean(result)
    assert result.filter(forty=True)["estimate"][1:].is_null().all()
    assert_same(result.filter(forty=False).drop("forty"), sf.svy_glm(design.filter(forty=False), f"income ~ {term}"))


def test_small_factors_beside_a_large_one_cost_only_their_own_levels():
    i = np.arange(20_000)
    small = {f"g{levels}": (i % levels).astype(str) for levels in (19, 23, 29, 31, 37, 41, 43, 47)}
    design = sf.SurveyDesign(pl.DataFrame({"y": np.sin(i), "large": (i % 401).astype(str), **small}), ids="~large")
    tracemalloc.start()
    result = sf.svy_glm(design, f"y ~ large + {' + '.join(small)}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 8 * result.height**2

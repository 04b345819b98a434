"""Models on awkward data, and the size of the tests."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import ConvergenceError, SurveyDesign, SurveyError
from surveys import DESIGNS, assert_clean, assert_same, clustered, households

NUMBERS = ["estimate", "std_error"]


def test_default_tests_keep_their_level_under_the_null():
    rng, psus, size, runs = np.random.default_rng(2027), 60, 12, 1000
    psu = np.repeat(np.arange(psus), size)

    def clustered_normal():
        return rng.normal(size=psus)[psu] / 2 + rng.normal(size=psus * size)

    columns = {"psu": psu, "h": psu // 6, "w": rng.uniform(1, 3, psus * size)}
    repeated = [
        pl.DataFrame({**columns, "run": run, **{name: clustered_normal() for name in ("y", "a", "b")}})
        for run in range(runs)
    ]
    data = pl.concat(repeated).with_columns(
        two=pl.col("a") > 0, three=(pl.col("b") > -0.4).cast(int) + (pl.col("b") > 0.4)
    )
    ids = {"ids": "~psu", "strata": "~h", "weights": "~w"}
    design = SurveyDesign(data, **ids)
    results = {
        "chisq": sf.svy_chisq(design, "~two + three", by="~run"),
        "t": sf.svy_ttest(design, "y ~ two", by="~run"),
        "wilcoxon": sf.svy_ranktest(design, "y ~ two", by="~run"),
        "kruskal-wallis": sf.svy_ranktest(design, "y ~ three", by="~run"),
        "logistic": sf.svy_glm(design, "two ~ y", family="binomial", by="~run").filter(term="y"),
        "ordinal": sf.svy_glm(design, "three ~ y", family="ordinal", by="~run").filter(term="y"),
        "multinomial": sf.svy_glm(design, "three ~ y", family="multinomial", by="~run").filter(term="y"),
        "negative binomial": sf.svy_glm(design, "floor(exp(a)) ~ y", family="negative-binomial", by="~run").filter(
            term="y"
        ),
        "wald": pl.concat(
            sf.fit_glm(SurveyDesign(run, **ids), "y ~ factor(three)").test("~factor(three)")
            for run in data.partition_by("run")
        ),
    }
    rates = {name: (result["p_value"] < 0.05).mean() for name, result in results.items()}
    assert all(0.03 <= rate <= 0.07 for rate in rates.values()), rates


@pytest.mark.parametrize("kind", ["clustered", "jackknife"])
def test_an_aliased_column_is_null_and_the_rest_is_fitted(kind):
    design = DESIGNS[kind](households()).with_columns(born=2020 - pl.col("age"))
    result = sf.svy_glm(design, "income ~ age + born + sex")
    assert result.filter(term="born").select("estimate", "note").row(0) == (None, "aliased with earlier terms")
    assert_same(result.drop_nulls("estimate"), sf.svy_glm(design, "income ~ age + sex"))
    new = pl.DataFrame({"age": [30, 30, None], "born": [1990, 1950, 1990], "sex": "f"})
    predicted = sf.fit_glm(design, "income ~ age + born + sex").predict(new)
    assert predicted["estimate"].is_null().to_list() == [False, True, True]
    assert_clean(predicted)


@pytest.mark.parametrize("kind", ["clustered", "jackknife"])
@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog"), ("poisson", "log")]
)
def test_separation_nulls_only_the_coefficients_that_it_sends_away(kind, family, link):
    design = DESIGNS[kind](households()).with_columns(y=pl.col("employed") & (pl.col("edu") != "degree"))
    result = sf.svy_glm(design, "y ~ edu + age", family=family, link=link)
    assert result["estimate"].is_null().to_list() == [False, False, True, False]
    assert "separation" in result["note"][2]
    rest = sf.svy_glm(design.filter(pl.col("edu") != "degree"), "y ~ edu + age", family=family, link=link)
    assert_same(result.drop_nulls("estimate"), rest, NUMBERS, tolerance=1e-6)


@pytest.mark.parametrize(
    ("formula", "null"),
    [
        ("I(age > 40) ~ age", [True, True]),
        ('I(employed | edu == "school") ~ edu + age', [True, True, True, False]),
        ("I(age > 0) ~ 1", [True]),
    ],
)
def test_complete_separation_and_a_separated_reference_level_are_named(formula, null):
    result = sf.svy_glm(clustered(), formula, family="binomial")
    assert result["estimate"].is_null().to_list() == null
    assert result.filter(null)["note"].str.contains("separation").all()
    fit = sf.fit_glm(clustered(), formula, family="binomial")
    assert not fit.glance()["converged"].item()
    with pytest.raises(ConvergenceError, match="separation"):
        fit.predict(households())


def test_an_outlying_predictor_is_not_separation():
    data = households().with_columns(
        age=pl.when(pl.int_range(pl.len()) == 0).then(5000).otherwise("age"),
        employed=pl.col("employed") & (pl.int_range(pl.len()) > 0),
    )
    with_outlier, without = (
        sf.svy_glm(d, "employed ~ age", family="binomial")
        for d in (clustered(data), clustered(data).filter(pl.col("age") < 100))
    )
    assert_same(with_outlier, without, NUMBERS, tolerance=1e-7)


def test_a_fit_that_does_not_converge_gives_no_numbers():
    result = sf.svy_glm(clustered(), "I(age > 40) ~ age", family="binomial", link="log")
    assert result["estimate"].null_count() == 2
    assert result["note"].str.contains("did not converge").all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_badly_scaled_predictors_lose_no_accuracy(family):
    design = clustered().with_columns(year=1950 + pl.col("age"), cents=1e8 * pl.col("spend"))
    raw = sf.fit_glm(design, "visits ~ year + I(year^2) + I(year^3) + cents", family=family)
    orthogonal = sf.fit_glm(design, "visits ~ poly(age, 3) + spend", family=family)
    assert_same(raw.predict(design.data), orthogonal.predict(design.data), NUMBERS, tolerance=1e-7)
    assert_same(raw.tidy().tail(2), orthogonal.tidy().tail(2), ["statistic"], tolerance=1e-7)
    assert_same(
        raw.test("~year + I(year^2) + I(year^3)"), orthogonal.test("~poly(age, 3)"), ["statistic"], tolerance=1e-6
    )


def test_a_pilot_fit_changes_nothing():
    large = SurveyDesign(pl.concat([households()] * 400), ids="~psu", strata="~region", weights="~w")
    assert_same(
        *(sf.svy_glm(d, "employed ~ age + edu", family="binomial") for d in (large, clustered())), NUMBERS, 1e-7
    )


def test_predictions_use_the_fits_levels_and_knots():
    fit = sf.fit_glm(clustered(), 'income ~ bs(age, df = 5) + poly(spend, 2) + relevel(edu, "degree") + employed')
    rows = households().with_columns(pl.col("edu").cast(pl.String))
    assert_same(fit.predict(rows.head(1)), fit.predict(rows).head(1))
    with pytest.raises(SurveyError, match="'doctorate', which the fit never saw"):
        fit.predict(rows.with_columns(edu=pl.lit("doctorate")))
    with pytest.raises(SurveyError, match="no column 'spend'"):
        fit.predict(rows.drop("spend"))


def test_margins_are_mean_predictions():
    fit = sf.fit_glm(clustered(), "employed ~ poly(age, 2) * sex", family="binomial")
    weights = households()["w"]
    for margins, column, values in (
        (fit.margins("~age", at=[30, 60]), "age", [30, 60]),
        (fit.margins("~sex"), "sex", "fm"),
    ):
        predicted = (
            fit.predict(households().with_columns(pl.lit(value).alias(column)))["estimate"] for value in values
        )
        assert margins["estimate"].to_list() == pytest.approx([p.dot(weights) / weights.sum() for p in predicted])
    with pytest.raises(SurveyError, match="at="):
        fit.margins("~age")


@pytest.mark.parametrize("kind", ["three stages", "jackknife"])
def test_coefficients_can_be_compared_across_domains(kind):
    design = DESIGNS[kind](households())
    slopes = sf.svy_glm(design, "income ~ age", by="~sex", vcov=True)
    assert_same(
        sf.svy_contrast(slopes, {"gap": "`m:age` - `f:age`"}), sf.svy_glm(design, "income ~ age * sex").tail(1), NUMBERS
    )


def test_the_fit_object_agrees_with_its_table():
    fit = sf.fit_glm(clustered(), "income ~ age + sex")
    table, glance = fit.tidy(), fit.glance().row(0, named=True)
    np.testing.assert_allclose(np.sqrt(fit.vcov.diagonal()), table["std_error"])
    assert fit.test("~sex")["statistic"].item() == pytest.approx(table["statistic"][2] ** 2)
    weights, residuals = (
        households()["w"] / households()["w"].mean(),
        households()["income"] - fit.predict(households())["estimate"],
    )
    assert glance["deviance"] == pytest.approx(weights.dot(residuals**2))
    assert glance["null_deviance"] == pytest.approx(213 * sf.svy_var(clustered(), "~income")["estimate"].item())
    np.testing.assert_allclose(fit.tidy(exponentiate=True)["conf_low"], table["conf_low"].exp())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: sf.svy_glm(d, "~age"), "two sides"),
        (lambda d: sf.svy_glm(d, "income ~ age^2"), r"I\(age\^2\)"),
        (lambda d: sf.svy_glm(d, "income ~ (age - 1) * sex"), "parentheses"),
        (lambda d: sf.svy_glm(d, "income ~ income + age"), "both sides"),
        (lambda d: sf.svy_glm(d, "income ~ ."), "Name the terms"),
        (lambda d: sf.svy_glm(d, "income ~ age", link="probit"), "link"),
        (lambda d: sf.svy_glm(d, "visits ~ age", family="binomial"), "0 to 1"),
        (lambda d: sf.svy_glm(d, "visits ~ age", family="gamma"), "positive"),
        (lambda d: sf.svy_glm(d, "income ~ hours", na_rm=False), "'hours' has 26 missing"),
        (lambda d: sf.fit_glm(d, "income ~ age").test("~sex"), "not a term"),
        (lambda d: sf.svy_ttest(d, "income ~ edu"), "'edu' has 3"),
        (lambda d: sf.svy_chisq(d, "~edu"), "two terms"),
        (lambda d: sf.svy_ranktest(d, "income ~ 1"), "groups"),
    ],
)
def test_bad_models_are_refused(call, words):
    with pytest.raises(SurveyError, match=words):
        call(clustered())


@pytest.mark.parametrize(
    "right", ["cut(age, c(0, 40, 99))", 'I(sex %in% c("f"))', 'factor(sex, levels = c("m", "f"))', "as.numeric(edu)"]
)
def test_recoded_predictors_can_be_predicted(right):
    fit, rows = sf.fit_glm(clustered(), f"income ~ {right}"), households().filter(edu="degree")
    alone = fit.predict(rows.with_columns(pl.col("edu").cast(pl.String).cast(pl.Enum(["degree"]))).head(1))
    assert_same(alone, fit.predict(rows).head(1), NUMBERS)


def test_terms_may_be_named_in_any_way():
    fit = sf.fit_glm(clustered(), "income ~ age + edu + sex")
    assert_same(fit.test(["edu", pl.col("sex")]), fit.test("~edu + sex"))
    assert_same(fit.margins(pl.col("edu")), fit.margins("~edu"))


def test_a_replicate_that_separates_takes_only_that_error_away():
    rare = (pl.col("region") == "r0") & (pl.col("psu") <= 2) & (pl.col("ssu") == 1)
    design = clustered().with_columns(rare=rare, y=pl.when(rare).then(pl.col("psu") == 1).otherwise("employed"))
    linearized, jackknife = (
        sf.svy_glm(d, "y ~ age + rare", family="binomial") for d in (design, design.as_replicates())
    )
    assert jackknife["std_error"][2] is None
    assert "separation in some replicates" in jackknife["note"][2]
    np.testing.assert_allclose(jackknife["std_error"][:2], linearized["std_error"][:2], rtol=0.15)


def test_the_scale_of_counts_moves_only_the_intercept():
    small, plain = (sf.svy_glm(clustered(), f"{y} ~ age", family="poisson") for y in ("I(visits * 1e-9)", "visits"))
    assert_same(small.tail(1), plain.tail(1), tolerance=1e-7)

"""What must hold of every family: on every design, by domain, with imputations, and under its derivatives."""

import pickle

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign
from surveyframe.models import domains
from surveys import CLUSTERS, DESIGNS, assert_clean, assert_same, clustered, households

NUMBERS = ["estimate", "std_error"]
DEVICE = sf.ForcedResponse(0.1, 0.1)
#: The formula's left side, its other arguments, and any instruments.
MODELS = {
    "linear": ("income", {}, ""),
    "logistic": ("employed", {"family": "binomial"}, ""),
    "poisson": ("visits", {"family": "poisson"}, ""),
    **{
        f"ordinal {link}": ("grade", {"family": "ordinal", "link": link}, "")
        for link in ("logit", "probit", "cloglog", "loglog", "cauchit")
    },
    "multinomial": ("edu", {"family": "multinomial"}, ""),
    "negative binomial": ("claims", {"family": "negative-binomial"}, ""),
    "instrumented": ("income", {}, " | proxy + sex"),
    "hidden trait": ("said", {"family": "binomial", "device": DEVICE}, ""),
}
MAIN = [name for name in MODELS if not name.startswith("ordinal") or name == "ordinal logit"]
every_model = pytest.mark.parametrize("model", MAIN)


def rows():
    return households().with_columns(
        grade=(pl.col("income").rank("ordinal") * 4 - 1) // pl.len(),
        claims=(pl.col("visits") * pl.col("spend") / 12).floor(),
        proxy=pl.col("age") + pl.col("spend") / 5,
        said=DEVICE.scramble(households()["employed"], seed=3),
    )


def table(design, model, **options):
    left, arguments, instruments = MODELS[model]
    verb = sf.svy_ivreg if instruments else sf.rr_glm if "device" in arguments else sf.svy_glm
    return verb(design, f"{left} ~ age + sex{instruments}", **arguments, **options)


def fitted(design, model, **options):
    left, arguments, instruments = MODELS[model]
    return (sf.fit_ivreg if instruments else sf.fit_glm)(
        design, f"{left} ~ age + sex{instruments}", **arguments, **options
    )


@pytest.mark.parametrize("model", MODELS)
def test_influence_values_are_derivatives_in_the_weights(model):
    """With seven PSUs and no strata, the covariance is that of their totals of the influence values."""
    data, step = rows().with_columns(unit=pl.int_range(pl.len()) % 7), 1e-4

    def estimates(unit, factor):
        weights = pl.col("w") * pl.when(pl.col("unit") == unit).then(factor).otherwise(1)
        return table(SurveyDesign(data.with_columns(w=weights), weights="w"), model)["estimate"].to_numpy()

    totals = np.array([(estimates(unit, 1 + step) - estimates(unit, 1 - step)) / (2 * step) for unit in range(7)])
    expected, found = 7 * np.cov(totals.T), fitted(SurveyDesign(data, ids="unit", weights="w"), model).vcov
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(found / scales, expected / scales, atol=1e-5)


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize("model", ["ordinal logit", "multinomial", "negative binomial", "instrumented"])
def test_a_domain_is_a_filter_on_every_design(model, kind):
    design = DESIGNS[kind](rows()).with_columns(half=pl.col("person") % 2)
    result = table(design, model, by="half")
    assert_clean(result)
    assert result["std_error"].null_count() == 0
    assert_same(result.filter(half=1).drop("half"), table(design.filter(half=1), model), tolerance=1e-6)


@every_model
@pytest.mark.parametrize("kind", ["clustered", "three stages", "calibrated", "jackknife"])
@pytest.mark.parametrize("vcov", [False, True])
def test_domains_fitted_together_are_as_those_fitted_apart(model, kind, vcov, monkeypatch):
    design = DESIGNS[kind](rows()).with_columns(part=pl.int_range(pl.len()) % 4)
    together = table(design, model, by="part", vcov=vcov)
    monkeypatch.setattr(domains, "LONGEST", 0)
    assert_same(together, table(design, model, by="part", vcov=vcov), tolerance=1e-5)


@every_model
@pytest.mark.parametrize("kind", ["clustered", "jackknife"])
def test_overall_rows_covary_with_their_domains(model, kind):
    """A domain that is everyone does not differ from the overall rows, and has no error in that."""
    design = DESIGNS[kind](rows()).with_columns(everyone=pl.lit("all"))
    result = table(design, model, by="everyone", overall=True, vcov=True)
    assert_same(result.filter(everyone="Overall"), table(design, model), NUMBERS, 1e-7)
    covariance, half = result["vcov"].struct.unnest().to_numpy(), result.height // 2
    np.testing.assert_allclose(covariance, np.tile(covariance[:half, :half], (2, 2)), rtol=1e-6, atol=1e-12)


def test_overall_rows_share_a_devices_noise_in_a_census():
    design = SurveyDesign(rows().with_columns(half=pl.col("person") % 2), population=214)
    slopes = sf.rr_glm(design, "said ~ 1", device=DEVICE, by="half", overall=True, vcov=True)
    means = sf.rr_mean(design, "said", device=DEVICE, by="half", overall=True, vcov=True)
    np.testing.assert_allclose(*(each["vcov"].struct.unnest().to_numpy() for each in (slopes, means)), atol=1e-12)


@every_model
def test_imputations_pool_every_method_by_rubins_rules(model):
    rng, data = np.random.default_rng(1), rows()
    ages = [pl.DataFrame({"age": data["age"] + rng.normal(0, 4, 214)}) for _ in range(3)]
    pooled = fitted(SurveyDesign(data, **CLUSTERS).with_imputations(ages), model)
    each = [fitted(clustered(data.with_columns(age)), model) for age in ages]
    new = pl.DataFrame({"age": [30, 50], "sex": ["f", "m"]})
    for ask in (
        lambda fit: fit.tidy(),
        lambda fit: fit.predict(new, "link"),
        lambda fit: fit.margins("~sex", by="~responded"),
        lambda fit: fit.effects("~age + sex"),
        lambda fit: fit.curve("~age", at=[30, 60], reference=40),
        lambda fit: fit.subgroups("~age", by="~responded"),
    ):
        estimates, errors = np.array([ask(fit).select(NUMBERS).to_numpy() for fit in each]).T
        variance = (errors**2).mean(axis=1) + 4 / 3 * estimates.var(axis=1, ddof=1)
        np.testing.assert_allclose(ask(pooled).select(NUMBERS).to_numpy().T, [estimates.mean(axis=1), variance**0.5])
    assert pooled.augment().height == sum(fit.augment().height for fit in each)
    assert pooled.glance()["n"].item() == 214
    assert pooled.anova()["p_value"].null_count() == 0
    if model != "multinomial":
        assert pooled.test("~sex")["p_value"].item() == pytest.approx(
            pooled.tidy().filter(term="sex[T.m]")["p_value"].item()
        )


@every_model
def test_margins_and_effects_average_predictions(model):
    data = rows()
    fit = fitted(clustered(data), model)

    def average(**columns):
        predicted = fit.predict(data.with_columns(**columns))["estimate"].to_numpy().reshape(214, -1)
        return np.average(predicted, axis=0, weights=data["w"])

    women, men = average(sex=pl.lit("f")), average(sex=pl.lit("m"))
    slope = (average(age=pl.col("age") + 1e-3) - average(age=pl.col("age") - 1e-3)) / 2e-3
    np.testing.assert_allclose(fit.margins("~sex")["estimate"], [*women, *men])
    np.testing.assert_allclose(fit.effects("~age + sex")["estimate"], [*slope, *(men - women)], rtol=1e-6)
    np.testing.assert_allclose(fit.augment()["fitted"], fit.predict(data)["estimate"])


@every_model
def test_a_predictions_error_is_the_delta_methods(model):
    """On replicates that hardly move the weights, the spread of the predictions themselves is the same."""
    data, new = rows(), pl.DataFrame({"age": [25, 70], "sex": ["f", "m"]})
    factors = 1 + 1e-4 * np.random.default_rng(0).normal(size=(3, 214))
    replicates = {f"r{index}": data["w"] * pl.Series(own) for index, own in enumerate(factors)}
    data = data.with_columns(**replicates)
    design = SurveyDesign.from_replicates(data, weights="w", replicates=list(replicates), method="bootstrap")
    each = [fitted(SurveyDesign(data, weights=name), model).predict(new)["estimate"] for name in replicates]
    np.testing.assert_allclose(fitted(design, model).predict(new)["std_error"], np.std(each, axis=0, ddof=1), rtol=1e-3)


@pytest.mark.parametrize("model", [name for name in MAIN if name != "instrumented"])
def test_the_likelihood_ratio_compares_two_fits(model):
    design = clustered(rows())
    left, arguments, _ = MODELS[model]
    whole, smaller, null = (sf.fit_glm(design, f"{left} ~ {right}", **arguments) for right in ("age + sex", "age", "1"))
    deviance, without, least = (fit.glance()["deviance"].item() for fit in (whole, smaller, null))
    assert whole.glance()["null_deviance"].item() == pytest.approx(least)
    ratio, wald = whole.test("~sex", method="lrt"), whole.test("~sex")
    assert without > deviance
    assert ratio["statistic"].item() == pytest.approx(wald["statistic"].item() * wald["df"].item(), rel=0.5)


@every_model
def test_domains_too_small_to_fit_get_notes(model):
    data = rows().with_columns(
        part=pl.when(pl.int_range(pl.len()) < 40).then(pl.int_range(pl.len()).sqrt().floor()).otherwise(9),
        age=pl.when(pl.int_range(pl.len()) > 0).then("age"),
    )
    for design in (clustered(data), clustered(data).as_replicates()):
        result = table(design, model, by="part")
        assert_clean(result)
        assert set(result.filter(part=0)["note"]) == {"no complete rows"}
        assert_same(result.filter(part=9).drop("part"), table(design.filter(part=9), model), tolerance=1e-6)
    assert table(clustered(data).filter(part=-1), model, by="part").is_empty()


@pytest.mark.parametrize(
    "model", ["linear", "logistic", "ordinal logit", "multinomial", "negative binomial", "instrumented"]
)
@pytest.mark.parametrize("kind", ["weights only", "calibrated", "jackknife"])
def test_fixed_effects_kept_as_codes_give_the_dense_fit(model, kind, monkeypatch):
    data = pl.concat([rows()] * 3).with_columns(g=pl.int_range(pl.len()) % 17, year=pl.col("age") + 1950)
    design = DESIGNS[kind](data.with_columns(by_g=pl.col("g") ** 2, half=pl.int_range(pl.len()) // 321))
    left, arguments, instruments = MODELS[model]
    right = "factor(g) + by_g + year + I(year^2) + sex"
    formula = f"{left} ~ {right}" + (f" | {right} + proxy" if instruments else "")
    verb, fit = (sf.svy_ivreg, sf.fit_ivreg) if instruments else (sf.svy_glm, sf.fit_glm)

    def results():
        found = fit(design, formula, df=50, **arguments)
        by_half = [verb(design, formula, by="half", **arguments)] if kind != "jackknife" else []
        return [found.tidy(), found.predict(design.data.head(5)), found.effects("~year"), *by_half]

    compact = results()
    assert set(compact[0].filter(term="by_g")["note"]) == {"aliased with earlier terms"}
    monkeypatch.setattr("surveyframe.formula.model_matrix._WIDE_TERM", 1000)
    for coded, dense in zip(compact, results(), strict=True):
        assert_same(coded, dense, tolerance=1e-5)


@every_model
def test_a_fit_can_be_sent_to_another_process(model):
    fit = fitted(DESIGNS["jackknife"](rows()), model)
    assert_same(pickle.loads(pickle.dumps(fit)).effects("~age"), fit.effects("~age"))


def test_blocks_in_threads_give_the_same_fit(monkeypatch):
    whole = sf.svy_glm(clustered(), "edu ~ age + sex", family="multinomial")
    for name in ("_BLOCK_ROWS", "_THREADED_ROWS", "_THREADED_BLOCK_ROWS"):
        monkeypatch.setattr(f"surveyframe.models.rowwise.{name}", 40)
    assert_same(sf.svy_glm(clustered(), "edu ~ age + sex", family="multinomial"), whole)

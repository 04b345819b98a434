"""Regressions of a list's sensitive item, and with a hidden response or predictor."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.special import expit

import surveyframe as sf
from sensitive_surveys import FORCED, SPLIT, design_of, surveys
from surveys import assert_clean, assert_same

DATA = surveys(1, 1500, seed=7)
DESIGN, CENSUS = design_of(DATA, "clustered"), design_of(DATA, "census")
X, W, FIGURES = DATA["x"].to_numpy(), DATA["w"].to_numpy(), ["estimate", "std_error"]
OPEN = sf.ForcedResponse(0, 0)


def sandwich(log_likelihoods, size):
    """The maximum and its standard errors, from the rows' log-likelihoods by numerical derivatives alone."""
    steps = 1e-4 * np.eye(size)

    def scores(point):
        return np.array([log_likelihoods(point + step) - log_likelihoods(point - step) for step in steps]) / 2e-4 * W

    point = optimize.minimize(lambda point: -W @ log_likelihoods(point), np.zeros(size)).x
    point = optimize.root(lambda point: scores(point).sum(axis=1), point).x
    hessian = np.array([(scores(point + step) - scores(point - step)).sum(axis=1) for step in steps]) / 2e-4
    totals = np.array([np.bincount(DATA["psu"], own) for own in np.linalg.solve(hessian, scores(point))])
    return np.column_stack([point, np.sqrt(40 * totals.var(axis=1, ddof=1))])


def test_imais_likelihood():
    count, treat = DATA["count"].to_numpy(), DATA["treat"].to_numpy()

    def log_likelihoods(b):
        trait, control = treat * expit(b[0] + b[1] * X), stats.binom(3, expit(b[2] + b[3] * X))
        return np.log(trait * control.pmf(count - 1) + (1 - trait) * control.pmf(count))

    found = sf.list_glm(DESIGN, "count ~ x", treat="~treat", items=3)
    assert found["part"].to_list() == ["sensitive"] * 2 + ["control"] * 2
    assert found.select(FIGURES).to_numpy() == pytest.approx(sandwich(log_likelihoods, 4), rel=1e-4)


def test_the_linear_list_model_is_the_regression_with_interactions():
    found = sf.list_glm(DESIGN, "count ~ x", treat="~treat", method="linear")
    assert_same(found[[2, 3, 0, 1]], sf.svy_glm(DESIGN, "count ~ x * treat"), [*FIGURES, "df", "p_value"])


@pytest.mark.parametrize("method", ["ml", "linear"])
@pytest.mark.parametrize("arm", [0, 1])
def test_a_level_in_one_arm_only_leaves_the_other_coefficients(method, arm):
    design = DESIGN.with_columns(odd=(pl.col("treat") == arm) & (pl.col("p_yes") < 0.1))
    found = sf.list_glm(design, "count ~ odd", treat="~treat", items=3, method=method).filter(part="sensitive")
    rest = sf.list_glm(design.filter("~!odd"), "count ~ 1", treat="~treat", items=3, method=method)
    assert_same(found[0], rest[0], FIGURES, tolerance=1e-3)
    assert found["estimate"][1] is None
    assert "arm" in found["note"][1]


def test_the_joint_likelihood_of_a_hidden_predictor():
    said, voted = stats.bernoulli, DATA["voted"].to_numpy()
    without, having = (said(rate).pmf(DATA["said"].to_numpy()) for rate in FORCED.yes_rates)

    def log_likelihoods(b):
        plain, raised = (stats.bernoulli(expit(b[0] + b[2] * X + z * (b[1] + b[3] * X))).pmf(voted) for z in (0, 1))
        trait = expit(b[4] + b[5] * X)
        return np.log(trait * having * raised + (1 - trait) * without * plain)

    found = sf.rr_glm(DESIGN, "voted ~ hidden(said) * x", device=FORCED, family="binomial")
    assert found["term"].to_list() == ["Intercept", "hidden(said)", "x", "hidden(said):x"]
    assert found.select(FIGURES).to_numpy() == pytest.approx(sandwich(log_likelihoods, 6)[:4], rel=1e-4)


@pytest.mark.parametrize(("outcome", "family"), [("voted", "binomial"), ("score", "gaussian")])
def test_a_trait_that_was_asked_openly_is_an_ordinary_predictor(outcome, family):
    hidden = sf.fit_glm(DESIGN, f"{outcome} ~ x + group * hidden(trait)", device=sf.Direct(), family=family, df=30)
    plain = sf.fit_glm(DESIGN, f"{outcome} ~ x + group * trait", family=family, df=30)
    assert_same(hidden.tidy(), plain.tidy(), FIGURES, tolerance=1e-6)
    assert_same(hidden.test("~hidden(trait)"), plain.test("~trait"), ["statistic", "p_value"], tolerance=1e-6)
    assert_same(hidden.anova(), plain.anova(), ["statistic"], tolerance=1e-6)
    assert_clean(hidden.glance())
    with pytest.raises(sf.SurveyError, match="no row's trait is known"):
        hidden.margins("~group")


def test_a_fit_under_a_device_has_every_method():
    """With a device that hides nothing, each must give what the plain fit does."""
    hidden, plain = (sf.fit_glm(DESIGN, "trait ~ x + group", family="binomial", device=each) for each in (OPEN, None))
    for call in (
        lambda fit: fit.predict(DATA.head(3)),
        lambda fit: fit.margins("~group"),
        lambda fit: fit.effects("~x + group"),
        lambda fit: fit.anova(),
        lambda fit: fit.test("~x", method="lrt"),
        lambda fit: fit.curve("~x", reference=0),
        lambda fit: fit.subgroups("~x", by="~treat"),
        lambda fit: fit.augment(),
        lambda fit: fit.glance().drop("iterations"),
    ):
        assert_same(call(hidden), call(plain), tolerance=1e-6)


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_a_saturated_fit_gives_the_groups_shares(family):
    for design in (DESIGN, CENSUS):
        fit = sf.fit_glm(design, "said ~ group", device=FORCED, family=family)
        assert_same(fit.margins("~group"), sf.rr_mean(design, "~said", device=FORCED, by="~group"), FIGURES, 1e-6)
        assert_same(fit.effects("~group"), sf.svy_ttest(design, "said ~ group", device=FORCED), FIGURES, 1e-6)
        arms = {"device": SPLIT, "device_by": "~treat"}
        effect = sf.fit_glm(design, "split ~ factor(treat)", family=family, **arms).effects("~factor(treat)")
        assert_same(effect, sf.svy_ttest(design, "split ~ treat", **arms), FIGURES, 1e-6)


@pytest.mark.parametrize("design", [DESIGN, CENSUS, design_of(DATA, "replicates")], ids=["psus", "census", "jackknife"])
@pytest.mark.parametrize("rare", [pl.col("p_yes") < 0.08, pl.col("p_yes") > 0.08], ids=["below 0", "above 1"])
def test_a_prevalence_out_of_range_gives_nulls(design, rare):
    design = design.with_columns(z=rare, mixed=pl.when("group").then(rare).otherwise(pl.col("said") == 1))
    for found in (
        sf.rr_glm(design, "z ~ 1", device=FORCED, family="binomial"),
        sf.rr_glm(design, "z ~ x", device=FORCED, family="binomial"),
        sf.rr_glm(design, "mixed ~ group", device=FORCED, family="binomial")[1],
        sf.rr_glm(design, "voted ~ hidden(z)", device=FORCED, family="binomial")[1],
        sf.rr_glm(design, "score ~ hidden(z)", device=FORCED)[1],
    ):
        assert found["estimate"].is_null().all()
        assert found["note"].str.contains("prevalence").all()


def test_a_list_whose_difference_is_negative_gives_nulls():
    design = DESIGN.with_columns(count=(pl.col("control") - pl.col("treat") * pl.col("trait")).clip(0))
    found = sf.list_glm(design, "count ~ x", treat="~treat", items=3)
    assert found["estimate"].is_null().to_list() == [True, True, False, False]
    assert "beyond 0 or 1" in found["note"][0]


@pytest.mark.parametrize(
    ("formula", "device", "message"),
    [
        ("voted ~ hidden(said) + hidden(cross)", FORCED, "one hidden predictor"),
        ("voted ~ I(x * hidden(said))", FORCED, "outside any function"),
        ("voted ~ hidden(said) + said", FORCED, "'said' is the answer"),
        ("voted ~ hidden(amount)", sf.DeviceI([1, 2], [0, 1]), "yes/no trait"),
        ("voted ~ hidden(said)", None, "needs the device"),
        ("p_yes ~ hidden(said)", FORCED, "must be 0 or 1"),
    ],
)
def test_refusals(formula, device, message):
    with pytest.raises(sf.SurveyError, match=message):
        sf.fit_glm(DESIGN, formula, device=device, family="binomial")

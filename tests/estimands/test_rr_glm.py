"""rr_glm."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, special

from surveyframe import (
    DeviceI,
    Direct,
    ForcedResponse,
    Kuk,
    SurveyDesign,
    SurveyError,
    TwoBox,
    rr_glm,
    rr_mean,
    rr_transform,
    svy_glm,
)

DEVICES = {"gaussian": DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900]), "binomial": ForcedResponse(0.15, 0.1)}
COEFFICIENTS = {"gaussian": [1850, 300], "binomial": [-0.5, 1]}
every_family = pytest.mark.parametrize("family", DEVICES)


def population(family, seed, device=None):
    """40 clusters of 20. Both x and the errors are correlated within clusters; the errors are marginally logistic."""
    rng, cluster = np.random.default_rng(seed), np.arange(800) // 20
    x, error = (np.sqrt(0.3) * rng.normal(size=40)[cluster] + np.sqrt(0.7) * rng.normal(size=800) for _ in range(2))
    latent = -0.5 + x + special.logit(special.ndtr(error))
    y = latent > 0 if family == "binomial" else 300 * latent + 2000
    z = (device or DEVICES[family]).scramble(y, seed=rng)
    return pl.DataFrame({"cluster": cluster, "x": x, "y": y, "z": z, "w": rng.uniform(1, 3, 800)})


def clustered(data):
    return SurveyDesign(data, ids="cluster", weights="w")


@every_family
@pytest.mark.parametrize("census", [False, True], ids=["clusters", "census"])
def test_intervals_cover(family, census):
    hits = []
    for seed in range(300):
        data = population(family, seed)
        design = SurveyDesign(data, population=800) if census else clustered(data)
        truth = svy_glm(design, "y ~ x", family=family)["estimate"].to_numpy() if census else COEFFICIENTS[family]
        result = rr_glm(design, "z ~ x", device=DEVICES[family], family=family)
        hits.append((result["conf_low"].to_numpy() <= truth) & (truth <= result["conf_high"].to_numpy()))
    assert 0.92 <= np.mean(hits) <= 0.98


@every_family
def test_direct_answers_give_the_ordinary_model(family):
    design = SurveyDesign(population(family, 1), population=2000)
    assert_frame_equal(rr_glm(design, "y ~ x", device=Direct(), family=family), svy_glm(design, "y ~ x", family=family))


def test_a_linear_model_is_that_of_the_unbiased_values(snapshot):
    design, device = clustered(population("gaussian", 1)), DEVICES["gaussian"]
    result = rr_glm(design, "z ~ x", device=device)
    assert_frame_equal(result, svy_glm(clustered(rr_transform(design, "z", device=device)), "z_r ~ x"))
    assert snapshot == result


def test_a_logistic_model_maximizes_the_weighted_likelihood(snapshot):
    device = Kuk(0.7, 0.2, 3)
    data = population("binomial", 1, device)
    x, z, w = data.select("x", "z", "w").to_numpy().T

    def loss(beta):
        share = special.expit(beta[0] + beta[1] * x)
        return -np.mean(w * np.log(share * 0.7**z * 0.3 ** (3 - z) + (1 - share) * 0.2**z * 0.8 ** (3 - z)))

    result = rr_glm(clustered(data), "z ~ x", device=device, family="binomial")
    assert result["estimate"].to_numpy() == pytest.approx(optimize.minimize(loss, [0, 0], tol=1e-9).x, abs=1e-5)
    assert snapshot == result


@every_family
@pytest.mark.parametrize("size", [800, 2000], ids=["census", "fpc"])
@pytest.mark.parametrize("replicated", [False, True], ids=["linearized", "bootstrap"])
def test_an_intercept_is_the_mean(family, size, replicated):
    design, device = SurveyDesign(population(family, 2), population=size), DEVICES[family]
    design = design.as_replicates("bootstrap", replicates=40, seed=1) if replicated else design
    mean, error = rr_mean(design, "z", device=device).select("estimate", "std_error").row(0)
    expected = (special.logit(mean), error / (mean * (1 - mean))) if family == "binomial" else (mean, error)
    found = rr_glm(design, "z ~ 1", device=device, family=family).select("estimate", "std_error").row(0)
    assert found == pytest.approx(expected, rel=0.02 if replicated else 1e-6)


def test_a_logistic_model_needs_the_likelihood_of_a_trait():
    design = clustered(population("binomial", 1))
    with pytest.raises(SurveyError, match="gaussian"):
        rr_glm(design, "z ~ x", device=DEVICES["gaussian"], family="binomial")
    with pytest.raises(SurveyError, match="gaussian"):
        rr_glm(design, "z + y ~ x", device=TwoBox(0.8, 0.3), family="binomial")

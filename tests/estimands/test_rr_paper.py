"""Chaudhuri and Shaw's (2017) tables, over repeated Hartley-Rao samples of 37 of their 117 households."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from surveyframe import DeviceI, datasets, draw, rr_compare, rr_mean

FIRST_ROW = {"mu": 3948.90, "sigma2": 3085613.55, "gamma": 627.99, "psi2": 50846.93}
DEVICE = DeviceI.from_moments(**FIRST_ROW, harmonic_mean=3003.90)
HOUSEHOLDS = datasets.gambling()


def gamma(mean, variance):
    return stats.gamma(mean**2 / variance, scale=variance / mean)


@pytest.fixture(scope="module")
def samples():
    rng, (mu, sigma2, mean_b, psi2) = np.random.default_rng(1), FIRST_ROW.values()
    boxes = DeviceI(gamma(mu, sigma2), gamma(mean_b, psi2))
    designs = (draw(HOUSEHOLDS, 37, method="hartley-rao", size="~x", seed=rng) for _ in range(1000))
    return [design.with_columns(z=boxes.scramble(design.data["y"], seed=rng)) for design in designs]


def test_table_1_1(samples):
    cvs = np.array([rr_compare(design, "~z", device=DEVICE)["cv"] for design in samples])
    assert 100 * np.median(cvs[:, 0]) == pytest.approx(14.39, abs=1)
    assert np.median(cvs[:, 1] / cvs[:, 0]) == pytest.approx(14.78 / 14.39, abs=0.005)


@pytest.mark.parametrize("denominator", ["population", "weights"])
def test_the_default_interval_covers(samples, denominator):
    results = pl.concat(rr_mean(design, "~z", device=DEVICE, denominator=denominator) for design in samples)
    truth = HOUSEHOLDS["y"].mean()
    assert 0.92 <= ((results["conf_low"] <= truth) & (truth <= results["conf_high"])).mean() <= 0.97
    assert results["estimate"].mean() == pytest.approx(truth, rel=0.025)


def test_the_bayes_estimate_is_too_large_by_the_bias_factor(samples):
    unbiased, bayes = (rr_mean(samples[0], "~z", device=DEVICE, method=method) for method in ("unbiased", "bayes"))
    assert bayes["bias_factor"].item() == pytest.approx(3948.90 / 3003.90)
    assert bayes["estimate"].item() == pytest.approx(unbiased["estimate"].item() * 3948.90 / 3003.90)


def test_efficiency_follows_the_formula_and_not_table_1_2(samples, snapshot):
    """The table's own variances for this device give 54.9, where it prints 81.13."""
    result = rr_compare(samples[0], "~z", device=DEVICE)
    assert result["efficiency"].to_list() == pytest.approx([100, 100 * result["variance"][0] / result["variance"][1]])
    assert result["efficiency"][1] == pytest.approx(100 * 114983.05 / 209543.66, abs=2)
    assert snapshot == result

"""rr_sample_size."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from surveyframe import (
    DeviceI,
    DeviceII,
    Direct,
    Kuk,
    Misclassification,
    SurveyDesign,
    SurveyError,
    Triangular,
    TwoBox,
    Warner,
    rr_mean,
    rr_sample_size,
)

HABIT = Misclassification([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.1, 0.85]], ["a", "b", "c"])


def test_warners_variance():
    per_variance = 1.5 * (stats.norm.ppf(0.95) / 0.03) ** 2
    row = rr_sample_size(Warner(0.7), mean=0.1, margin=0.03, deff=1.5, conf_level=0.9).row(0, named=True)
    assert row["n"] == math.ceil(per_variance * (0.1 * 0.9 + 0.7 * 0.3 / (2 * 0.7 - 1) ** 2))
    assert row["n_direct"] == math.ceil(per_variance * 0.1 * 0.9)


def test_a_direct_question_costs_nothing_more():
    for options in ({"mean": 0.5}, {"mean": 40, "sd": 0.5}):
        assert rr_sample_size(Direct(), margin=0.05, **options).row(0) == (385, 385, 1, 0)


@pytest.mark.parametrize(
    ("device", "values", "margin"),
    [
        (DeviceI([1, 2, 3, 4], [100, 500, 900]), [500, 2500], 10),
        (DeviceII(0.6, [500, 4000]), [500, 2500], 15),
        (Triangular(0.3), [0, 0, 0, 1], 0.005),
        (Kuk(0.7, 0.2, 4), [0, 0, 0, 1], 0.005),
        (TwoBox(0.8, 0.3), [0, 0, 0, 1], 0.005),
        (HABIT, ["a", "a", "b", "c"], 0.005),
    ],
    ids=["one", "two", "triangular", "kuk", "two-box", "category"],
)
def test_a_survey_of_that_size_has_that_margin(device, values, margin):
    mean = {"b": 0.25, "a": 0.5, "c": 0.25} if device.levels else np.mean(values)
    plan = rr_sample_size(device, mean=mean, sd=None if device.levels else np.std(values), margin=margin)
    worst = {"alpha": 1} if isinstance(device, TwoBox) else {}
    answers = pl.DataFrame(device.scramble(np.resize(values, plan["n"][0]), seed=1, **worst))
    result = rr_mean(SurveyDesign(answers), answers.columns, device=device)
    assert 1.96 * result["std_error"][0] == pytest.approx(margin, rel=0.015)
    assert result["rr_share"].to_numpy() == pytest.approx(plan["rr_share"].to_numpy(), abs=0.01)


def test_the_result_frame(snapshot):
    assert snapshot == rr_sample_size(HABIT, mean=[0.5, 0.3, 0.2], margin=0.05)


@pytest.mark.parametrize(
    ("device", "options", "words"),
    [
        (DeviceI([1, 2], [0]), {"mean": 10}, "sd="),
        (Warner(0.7), {"mean": 20}, "share"),
        (Warner(0.7), {"mean": 0.2, "sd": 3}, "Leave sd out"),
        (Warner(0.7), {"mean": 0.2, "margin": 0}, "margin"),
        (Warner(0.7), {"mean": 0.2, "margin": 1e-12}, "wider"),
        (Warner(0.7), {"mean": 0.2, "conf_level": 95}, "conf_level"),
        (HABIT, {"mean": 0.2}, "each of the levels"),
        (HABIT, {"mean": {"a": 0.5, "b": 0.5}}, "each of the levels"),
        ({"a": Warner(0.7)}, {"mean": 0.2}, "one device"),
    ],
)
def test_refusals(device, options, words):
    with pytest.raises(SurveyError, match=words):
        rr_sample_size(device, **{"margin": 0.05, **options})

import numpy as np
import polars as pl
import pytest

from surveyframe import datasets
from surveyframe.errors import SurveyError


def test_gambling_is_the_printed_table():
    households = datasets.gambling()
    assert households["unit"].to_list() == list(range(1, 118))
    assert households.row(0) == (1, 2891.31, 9)
    assert households.row(-1) == (117, 789.0, 6)


@pytest.mark.parametrize(
    ("model", "mean"),
    [
        ("linear", 0.5),
        ("quadratic", 1 + 2 * (0.25**3 + 0.75**3) / 3),
        ("exponential", (1 - np.exp(-4)) / 4),
        ("jump", 0.5 + 0.25 * 0.35),
        ("sine", 1.0),
    ],
)
def test_a_model_has_the_mean_of_its_integral(model, mean):
    assert datasets.superpopulation(model, 200_000, sd=0, seed=1)["y"].mean() == pytest.approx(mean, abs=0.005)


def test_the_seed_fixes_x_and_the_noise():
    exact, noisy = (datasets.superpopulation("sine", 20_000, sd=sd, seed=2) for sd in (0, 0.2))
    assert exact["x"].equals(noisy["x"])
    assert (noisy["y"] - exact["y"]).std() == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (("cubic", 10), "model"),
        (("sine", 0), "size"),
        (("sine", 10**12), "limit"),
        (("sine", 10, -1), "sd"),
        (("sine", 10, 1, "one"), "seed"),
    ],
)
def test_superpopulation_refuses(arguments, word):
    with pytest.raises(SurveyError, match=word):
        datasets.superpopulation(*arguments)


def test_schools_nest_in_districts_and_regions():
    schools = datasets.schools()
    districts = schools.group_by("district").agg(pl.len(), pl.col("region").n_unique())
    assert districts["region"].max() == 1
    assert districts["len"].min() >= 4
    assert schools["school"].is_unique().all()
    assert schools["enrollment"].min() > 0
    assert schools["enrollment"].skew() > 1
    assert sum(schools.null_count().row(0)) == 0


def test_schools_never_change(snapshot):
    sums = pl.exclude("region", "kind").sum().cast(pl.Int64)
    assert snapshot == datasets.schools().group_by("region", "kind").agg(sums).sort("region", "kind")

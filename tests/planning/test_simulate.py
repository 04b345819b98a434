from functools import partial

import numpy as np
import polars as pl
import pytest

from surveyframe import SurveyError, datasets, draw, np_total, simulate, svy_mean, svy_total

POPULATION = datasets.superpopulation("sine", 500, sd=0.2, seed=1)
SAMPLER = partial(draw, n=60)
MEAN = {"mean": lambda design: svy_mean(design, "~y")}


def replay(values, estimator, truth=2):
    """A simulation whose samples are these values."""
    remaining = iter(values)
    return simulate(None, lambda *_: next(remaining), {"it": estimator}, truth=truth, reps=len(values), seed=1)


def with_interval(value):
    if value is None:
        raise SurveyError("too few rows")
    return pl.DataFrame({"estimate": value, "std_error": value / 2, "conf_low": value - 1, "conf_high": value + 1})


def test_each_measure_by_hand():
    row = replay([1.0, 2.0, 3.0, 6.0], with_interval).row(0, named=True)
    assert row == pytest.approx(
        {
            "estimator": "it",
            "truth": 2,
            "bias": 1,
            "bias_mcse": (14 / 3 / 4) ** 0.5,
            "rmse": 4.5**0.5,
            "rmse_mcse": np.std([1, 0, 1, 16], ddof=1) / 2 / (2 * 4.5**0.5),
            "mean_std_error": 1.5,
            "mean_std_error_mcse": (14 / 3 / 4) ** 0.5 / 2,
            "coverage": 0.75,
            "coverage_mcse": 0.25,
            "reps": 4,
        }
    )


def test_refused_samples_and_bare_numbers_are_noted():
    row = replay([1.0, None, 3.0], with_interval).row(0, named=True)
    assert (row["reps"], row["bias"], row["note"]) == (2, 0, "1 of 3 samples gave no estimate: too few rows")
    row = replay([2, 2], float).row(0, named=True)
    assert (row["rmse"], row["coverage"], row["note"]) == (0, None, "2 estimates had no interval.")
    with pytest.raises(SurveyError, match="in any sample: too few rows"):
        replay([None, None], with_interval)


def test_the_kernel_total_beats_the_plain_one_whose_error_is_known():
    estimators = {"plain": lambda d: svy_total(d, "~y"), "kernel": lambda d: np_total(d, "y ~ x")}
    plain, kernel = simulate(POPULATION, SAMPLER, estimators, truth=POPULATION["y"].sum(), reps=200, seed=2).to_dicts()
    exact = 500 * POPULATION["y"].std() * (1 / 60 - 1 / 500) ** 0.5
    assert abs(plain["rmse"] - exact) < 3 * plain["rmse_mcse"]
    assert kernel["rmse"] < 0.4 * plain["rmse"]
    assert abs(kernel["coverage"] - 0.95) < 0.04


def test_the_seed_fixes_the_result_however_the_sampler_takes_it():
    first = simulate(POPULATION, SAMPLER, MEAN, truth=1, reps=5, seed=3)
    again = simulate(POPULATION.lazy(), lambda p, rng: draw(p, 60, seed=rng), MEAN, truth={"mean": 1}, reps=5, seed=3)
    assert first.equals(again)
    assert not first.equals(simulate(POPULATION, SAMPLER, MEAN, truth=1, reps=5, seed=4))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sampler": lambda population: draw(population, 5)}, "sampler"),
        ({"sampler": "srs"}, "sampler"),
        ({"estimators": {}}, "estimators"),
        ({"estimators": [svy_mean]}, "estimators"),
        ({"estimators": {"two": lambda d: svy_mean(d, "~x + y")}}, "2 rows"),
        ({"estimators": {"none": lambda d: None}}, "must return"),
        ({"truth": {"other": 1}}, "same names"),
        ({"truth": float("nan")}, "truth"),
        ({"reps": 1}, "reps"),
        ({"reps": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(SurveyError, match=words):
        simulate(POPULATION, **{"sampler": SAMPLER, "estimators": MEAN, "truth": 1, "reps": 3, **arguments})

"""Drawing samples, and their inclusion probabilities."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_same

SIZES = [1, 2, 3, 4, 30, 6, 5, 1, 2, 2, 4]
UNITS = pl.DataFrame({"unit": range(11), "size": SIZES, "h": list("aaaaaabbbbb")}).sample(
    fraction=1, shuffle=True, seed=1
)
DRAWS = 1500


def taken(method, **keywords):
    rng, drawn = np.random.default_rng(5), np.zeros((DRAWS, UNITS.height))
    for row in drawn:
        try:
            row[sf.draw(UNITS, method=method, seed=rng, **keywords).data["unit"]] = 1
        except SurveyError:
            assert method == "poisson"  # whose sample can be empty
    return drawn


def assert_frequencies(found, expected):
    assert (np.abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / DRAWS) + 1e-12).all()


@pytest.mark.parametrize("method", ["srs", "systematic", "hartley-rao", "sampford", "poisson"])
def test_inclusion_frequencies_match_the_probabilities(method):
    sizes = np.ones(11) if method == "srs" else SIZES
    probs = np.concatenate([sf.inclusion_probs(sizes[:6], 3), sf.inclusion_probs(sizes[6:], 2)])
    drawn = taken(method, n={"a": 3, "b": 2}, strata="~h", size=None if method == "srs" else "~size")
    assert_frequencies(drawn.mean(axis=0), probs)
    if method != "poisson":
        assert (drawn[:, :6].sum(axis=1) == 3).all()
    if method in ("srs", "sampford", "poisson"):
        assert_frequencies((drawn.T @ drawn / DRAWS)[:6, :6], sf.joint_probs(probs[:6], method=method))


def test_sampfords_matrix_is_that_of_enumeration():
    probs = sf.inclusion_probs([1, 2, 3, 4, 5, 5, 9, 1], 3).to_numpy()
    expected = np.zeros((8, 8))
    for sample in map(list, combinations(range(8), 3)):
        expected[np.ix_(sample, sample)] += (1 - probs[sample]).sum() * np.prod(probs[sample] / (1 - probs[sample]))
    np.testing.assert_allclose(sf.joint_probs(probs, method="sampford"), expected * 3 / np.trace(expected))


def test_sampfords_matrix_stays_accurate_when_large():
    probs = sf.inclusion_probs(np.random.default_rng(0).lognormal(size=400), 120).to_numpy()
    np.testing.assert_allclose(sf.joint_probs(probs, method="sampford").sum(axis=1), 120 * probs, rtol=1e-9)


def test_clusters_are_drawn_whole_and_the_design_knows_its_fpc():
    schools = sf.datasets.schools()
    design = sf.draw(schools, 3, strata="~region", cluster="~district", seed=1)
    assert design.data.height == schools.join(design.data, on=["region", "district"], how="semi").height
    counts = schools.group_by("region").agg(N=pl.col("district").n_unique())
    described = SurveyDesign(design.data.join(counts, on="region"), ids="~district", strata="~region", fpc="~N")
    assert_same(sf.svy_total(design, "~score"), sf.svy_total(described, "~score"))


def test_drawing_clusters_by_size_makes_that_total_exact():
    schools = sf.datasets.schools()
    design = sf.draw(schools, 12, method="systematic", size="~enrollment", cluster="~district", seed=2)
    assert sf.svy_total(design, "~enrollment")["estimate"].item() == pytest.approx(schools["enrollment"].sum())


def test_a_seed_repeats_the_draw():
    first, again, other = (sf.draw(sf.datasets.schools(), 50, seed=seed).data for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"n": 12}, "larger than"),
        ({"n": 2.5}, "whole number"),
        ({"n": 2, "size": "~size"}, "hartley-rao"),
        ({"n": {"a": 2}, "strata": "~h"}, "'b'"),
        ({"n": 2, "method": "sampford", "size": "~unit"}, "never be drawn"),
        ({"n": 2, "seed": -1}, "seed"),
    ],
)
def test_impossible_draws_are_refused(keywords, words):
    with pytest.raises(SurveyError, match=words):
        sf.draw(UNITS, **keywords)

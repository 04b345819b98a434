"""Second phases, drawn or by nonresponse: exact by enumeration, and against the sum over all pairs of rows."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import DesignError, SurveyDesign, SurveyError
from surveys import CLUSTERS, DESIGNS, STAGES, assert_same, clustered, households, simulate_households, supplied, totals

NUMBERS = ["estimate", "std_error"]
#: Nine units in two strata, with the second phase's strata and clusters cutting across them.
POPULATION = pl.DataFrame(
    {
        "h": [0, 0, 0, 0, 0, 1, 1, 1, 1],
        "N": [5, 5, 5, 5, 5, 4, 4, 4, 4],
        "g": list("aababbaab"),
        "place": [0, 1, 2, 3, 0, 1, 2, 3, 3],
        "y": [3.0, 8.0, 1.0, 12.0, 5.0, 20.0, 2.0, 9.0, 14.0],
    }
)


def first_phases():
    return [[*a, *b] for a in itertools.combinations(range(5), 4) for b in itertools.combinations(range(5, 9), 3)]


def stacked(samples):
    """Many samples as one design, in which each is a domain with strata of its own."""
    rows = [
        (copy, unit, unit in taken, chance) for copy, (drawn, taken, chance) in enumerate(samples) for unit in drawn
    ]
    frame = pl.DataFrame(rows, ["copy", "unit", "taken", "chance"], orient="row")
    return SurveyDesign(frame.hstack(POPULATION[frame["unit"]]), strata="~interaction(copy, h)", fpc="~N")


def assert_unbiased(found, chances):
    estimates, chances = found["estimate"].to_numpy(), np.array(chances) / sum(chances)
    assert chances @ estimates == pytest.approx(POPULATION["y"].sum())
    assert chances @ found["variance"].to_numpy() == pytest.approx(chances @ (estimates - chances @ estimates) ** 2)


def totals_by_copy(design):
    """From the variance itself, since a verb shows an estimate below 0 as null."""
    from surveyframe.design.access import sample_of
    from surveyframe.statistics.totals import Total
    from surveyframe.variance.rows import Groups

    sample = sample_of(design, None)
    frame = sample.counted_data()
    groups = Groups(sample.rows, frame["copy"].to_numpy().astype(np.intp), frame["copy"].max() + 1)
    found = sample.variance.estimate([Total(groups, [frame["y"].to_numpy()])])
    return pl.DataFrame({"estimate": found.estimate, "variance": found.variance})


def test_the_variance_of_stratified_rows_is_exactly_unbiased():
    samples = []
    for drawn in first_phases():
        strata = [[unit for unit in drawn if POPULATION["g"][unit] == g] for g in "ab"]
        seconds = list(itertools.product(*(itertools.combinations(units, 2) for units in strata)))
        samples += [(drawn, {*a, *b}, 1 / len(seconds)) for a, b in seconds]
    design = stacked(samples).two_phase("~taken", strata="~copy + g")
    assert_unbiased(totals_by_copy(design), [chance for *_, chance in samples])


def test_the_variance_of_clusters_is_exactly_unbiased():
    samples = []
    for drawn in first_phases():
        seconds = list(itertools.combinations(set(POPULATION["place"][drawn]), 2))
        samples += [(drawn, {u for u in drawn if POPULATION["place"][u] in pair}, 1 / len(seconds)) for pair in seconds]
    design = stacked(samples).two_phase("~taken", ids="~place", strata="~copy")
    assert_unbiased(totals_by_copy(design), [chance for *_, chance in samples])


def test_the_variance_of_three_phases_is_exactly_unbiased():
    samples, seconds = [], []
    for drawn in first_phases():
        for second in itertools.combinations(drawn, 6):
            thirds = list(itertools.combinations(second, 5))
            samples += [(drawn, set(third), 1.0) for third in thirds]
            seconds += [unit in second for _ in thirds for unit in drawn]
    design = stacked(samples).with_columns(second=pl.Series(seconds))
    design = design.two_phase("~second", strata="~copy").two_phase("~taken", strata="~copy")
    assert_unbiased(totals_by_copy(design), [1.0] * len(samples))


def screened(data=None):
    data = households() if data is None else data
    return data.with_columns(taken=(pl.int_range(pl.len()) * 7 % 5 < 2) | (pl.col("edu") == "degree"), one=1)


def covariances(result):
    return result["vcov"].struct.unnest().to_numpy()


def first_phase_matrix(make, data):
    """The design's quadratic form, read off the covariances of each row's own total."""
    design = make(data.with_row_index("row"))
    found = sf.svy_total(design, "~one", by="~row", vcov=True)
    return covariances(found) / np.outer(design.weights, design.weights), design.weights.to_numpy()


@pytest.mark.parametrize("name", ["stratified", "clustered", "three stages", "hartley-rao", "poisson", "matrix"])
def test_the_variance_is_the_sum_over_all_pairs(name):
    data = screened()
    form, weights = first_phase_matrix(DESIGNS[name], data)
    counts = data.select(m=pl.col("taken").sum().over("edu"), n=pl.len().over("edu"))
    chance, edu = (counts["m"] / counts["n"]).to_numpy(), data["edu"].to_physical().to_numpy()
    both = np.where(edu[:, None] == edu, chance * ((counts["m"] - 1) / (counts["n"] - 1)).to_numpy(), 0)
    both = np.where(both > 0, both, np.outer(chance, chance))
    np.fill_diagonal(both, chance)
    z = (weights / chance * data["taken"].to_numpy()) * (data["income"] * (data["sex"] == "f")).to_numpy()
    ratio = np.outer(chance, chance) / both
    found = sf.svy_total(DESIGNS[name](data).two_phase("~taken", strata="~edu"), "~income", by="~sex")
    assert found["std_error"][0] ** 2 == pytest.approx(z @ (form * ratio + 1 - ratio) @ z)


def test_taking_everyone_changes_nothing():
    design = SurveyDesign(households(), **STAGES)
    for ids in (None, "~edu"):
        assert_same(sf.svy_mean(design.two_phase("~age > 0", ids=ids), "~income"), sf.svy_mean(design, "~income"))


@pytest.mark.parametrize("replicates", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        lambda design: sf.post_stratify(design, "~sex", totals="phase1"),
        lambda design: sf.rake(design, "~sex + region", totals="phase1"),
        lambda design: sf.calibrate(design, "~sex + age", totals="phase1", variance="~age"),
        lambda design: sf.calibrate(sf.adjust_nonresponse(design, "responded ~ edu"), "~sex + age", totals="phase1"),
    ],
)
def test_a_calibration_variable_has_the_first_phases_error(step, replicates):
    first = sf.calibrate(SurveyDesign(screened(), **CLUSTERS, fpc="~N1"), "~edu", totals=totals("edu"))
    designs = [step(first.two_phase("~taken", strata="~edu")), first]
    if replicates:
        designs = [design.as_replicates("jkn", mse=True) for design in designs]
    assert_same(*(sf.svy_total(design, "~sex") for design in designs), NUMBERS, 1e-7)


def test_sparse_routes_agree_with_one_domain_at_a_time():
    data = screened(simulate_households(1, psus=[8] * 60)).with_columns(area=pl.int_range(pl.len()) % 601)
    design = SurveyDesign(data, **STAGES).two_phase("~taken", strata="~edu", probs=None)
    for weighted in (design, sf.calibrate(design, "~sex + age", totals="phase1")):
        together = sf.svy_mean(weighted, "~income + sex", by="~area", vcov=True)
        apart = sf.svy_mean(weighted.filter(pl.col("area").is_in([5, 9])), "~income + sex", by="~area", vcov=True)
        picked = together["area"].is_in([5, 9]).to_numpy()
        np.testing.assert_allclose(covariances(together)[np.ix_(picked, picked)], covariances(apart), atol=1e-7)


def elements(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    place, g = rng.integers(0, 300, rows), rng.integers(0, 3, rows)
    x = rng.normal(size=rows)
    return pl.DataFrame(
        {
            "place": place,
            "g": g,
            "x": x,
            "y": 5 + 2 * g + x + rng.normal(size=300)[place] + rng.normal(size=rows),
            "taken": rng.random(rows) < 0.3 + 0.15 * g,
            "visited": place % 5 < 2,
            "psu": np.arange(rows) // 10,
            "N": 300,
            "M": 20,
        }
    ).with_columns(returned=pl.col("psu") % 3 > 0)


PHASES = {
    "rows": lambda d: d.two_phase("~taken", strata="~g"),
    "to the first phase": lambda d: sf.calibrate(d.two_phase("~taken", strata="~g"), "~x", totals="phase1"),
    "unequal": lambda d: d.with_columns(p=0.3 + 0.15 * pl.col("g")).two_phase("~taken", probs="~p"),
    "PSUs": lambda d: d.two_phase("~returned", ids="~psu"),
    "cells": lambda d: sf.adjust_nonresponse(d, "taken ~ g"),
    "propensity": lambda d: sf.adjust_nonresponse(d, "taken ~ g + x", method="propensity"),
    "PSUs respond": lambda d: sf.adjust_nonresponse(d, "returned ~ 1"),
    "both": lambda d: sf.adjust_nonresponse(d, "returned ~ 1").two_phase("~taken", strata="~g"),
}


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(("method", "fpc"), [("jk1", 300), ("jk1", 160), ("bootstrap", 150)])
def test_replicates_agree_with_linearization(phase, method, fpc):
    design = PHASES[phase](SurveyDesign(elements().with_columns(N=fpc), ids="~psu", fpc="~N"))
    replicated = design.as_replicates(method, replicates=400, seed=1)
    errors = [sf.svy_mean(each, "~y")["std_error"].item() for each in (design, replicated)]
    assert errors[1] == pytest.approx(errors[0], rel=0.12)
    assert method != "bootstrap" or replicated.summary()["replicates"].item() == 400


def test_replicates_of_clusters_that_split_psus_err_on_the_wide_side():
    for ids, most in ((None, 1.2), ("~psu", 1.45)):
        design = SurveyDesign(elements(), ids=ids).two_phase("~visited", ids="~place")
        errors = [sf.svy_mean(d, "~y")["std_error"].item() for d in (design, design.as_replicates(seed=1))]
        assert 0.9 < errors[1] / errors[0] < most


def test_the_order_of_phase_and_replicates_does_not_matter():
    design = SurveyDesign(screened(), **CLUSTERS, fpc="~N1")

    def second(design):
        return sf.rake(design.two_phase("~taken", strata="~edu"), "~sex", totals="phase1")

    made = second(design).as_replicates("jkn")
    assert_same(made.to_frame(), second(design.as_replicates("jkn")).to_frame())
    assert_same(*(sf.svy_mean(each, "~income") for each in (made, supplied(made))), NUMBERS)
    errors = [sf.svy_mean(d, "~income")["std_error"].item() for d in (made, second(supplied(design.as_replicates())))]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


def test_a_census_has_the_variance_of_responding():
    """That of a stratified simple random sample of the respondents, be they rows or whole PSUs."""
    data = elements().with_columns(size=pl.len().over("g"), N=150)
    census = sf.adjust_nonresponse(SurveyDesign(data, population=data.height), "taken ~ g")
    drawn = SurveyDesign(data.filter("taken"), strata="~g", fpc="~size")
    assert_same(*(sf.svy_total(design, "~y") for design in (census, drawn)), NUMBERS)
    census = sf.adjust_nonresponse(SurveyDesign(data, ids="~psu", fpc="~N"), "returned ~ 1")
    drawn = SurveyDesign(data.filter("returned"), ids="~psu", fpc="~N")
    assert_same(*(sf.svy_mean(design, "~y") for design in (census, drawn)), NUMBERS)


def test_many_waves_of_nonresponse_add_a_term_each():
    design = SurveyDesign(elements().with_columns(N=150), ids="~psu", fpc="~N")
    for wave in range(20):
        design = sf.adjust_nonresponse(design, f"I(psu %% 50 != {wave}) ~ 1")
    drawn = SurveyDesign(elements().with_columns(N=150).filter(pl.col("psu") % 50 >= 20), ids="~psu", fpc="~N")
    errors = [sf.svy_mean(each, "~y")["std_error"].item() for each in (design, drawn)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


@pytest.mark.parametrize("phase", ["rows", "cells"])
def test_a_devices_noise_is_counted_once(phase):
    """Where the hidden value is constant, a census has only the noise of those who answered."""
    device, data = sf.Warner(0.7), elements(6000)
    data = data.with_columns(z=device.scramble(pl.repeat(False, data.height, eager=True), seed=1))
    design = PHASES[phase](SurveyDesign(data, population=data.height))
    weights = design.weights.to_numpy()
    noise = np.sqrt(0.21 / 0.16 * (weights @ weights))
    assert sf.rr_total(design, "~z", device=device)["std_error"].item() == pytest.approx(noise, rel=0.03)


def test_few_clusters_in_the_second_phase_limit_the_df():
    design = SurveyDesign(elements()).two_phase("~psu %% 25 == 0", ids="~psu")
    assert (design.df, design.as_replicates(replicates=2, seed=1).df) == (5, 5)
    assert sf.svy_mean(design, "~y", by="~psu")["std_error"].null_count() == 6


def test_probabilities_that_did_not_fix_the_size_give_poissons_variance():
    data = elements().with_columns(p=pl.when("taken").then(0.4))
    design = SurveyDesign(data, population=data.height).two_phase("~taken", probs="~p")
    poisson = SurveyDesign(data.filter("taken"), probs="~p", joint="poisson")
    assert_same(*(sf.svy_total(each, "~y") for each in (design, poisson)), NUMBERS)


def test_a_lazy_design_gives_the_same_and_pickles():
    lazy, eager = (
        PHASES["to the first phase"](SurveyDesign(d, population=3000)) for d in (elements().lazy(), elements())
    )
    for design in (lazy, eager):
        assert_same(sf.svy_mean(pickle.loads(pickle.dumps(design)), "~y", by="~g"), sf.svy_mean(eager, "~y", by="~g"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: d.two_phase("~hours > 30"), "hours.*26 are 'missing'"),
        (lambda d: d.two_phase("~age"), "'age' must be true or false"),
        (lambda d: d.two_phase("~sex"), "a condition is needed"),
        (lambda d: d.two_phase("~age < 0"), "true in no row"),
        (lambda d: d.two_phase('~sex == "f"', strata="~sex"), "nobody in 'sex = m'"),
        (lambda d: d.two_phase("~taken", strata="~hours"), "'hours' has 26 missing"),
        (lambda d: d.two_phase("~taken", ids="~psu"), "'taken' differs between the rows of one 'psu'"),
        (lambda d: d.two_phase("~taken", ids="~psu + ssu"), "one term"),
        (lambda d: d.two_phase("~taken", probs="~w"), "at most 1"),
        (lambda d: sf.rake(d, "~sex", totals="phase1"), "two phases"),
        (lambda d: sf.rake(d.two_phase("~taken"), "~sex", totals="phase 1"), "not an option"),
        (lambda d: sf.rake(d.two_phase('~sex == "f"'), "~sex", totals="phase1"), "second phase has 'sex = m'"),
        (lambda d: sf.calibrate(d.two_phase("~!is.na(hours)"), "~hours", totals="phase1"), "in the first phase"),
    ],
)
def test_what_cannot_be_a_second_phase_is_named(call, words):
    with pytest.raises(SurveyError, match=words):
        call(clustered(screened()))


def test_one_unit_in_a_stratum_follows_the_rule_for_lonely_psus():
    def error(rule):
        design = SurveyDesign(elements(), population=1500, lonely_psu=rule)
        return sf.svy_total(design.two_phase("~psu == 3", ids="~psu"), "~y")["std_error"].item()

    with pytest.raises(DesignError, match="only one unit"):
        error("fail")
    assert error("adjust") > 0 == error("remove")


def half_tested():
    schools = sf.datasets.schools().gather_every(8)
    tested = (pl.col("kind") == "high") | (pl.int_range(pl.len()) % 5 == 0)
    data = schools.with_columns(tested=tested, score=pl.when(tested).then("score"))
    return SurveyDesign(data, population=6000).two_phase("~tested", strata="~kind")


@pytest.mark.parametrize("condition", ["~tested", "~!is.na(score)", "~score > 700", "~is.na(score) | score > 680"])
def test_the_first_phase_has_no_totals_for_a_domain_that_it_cannot_tell(condition):
    with pytest.raises(DesignError, match="first, and filter"):
        sf.calibrate(half_tested().filter(condition), "~score_before", totals="phase1")
    mended = sf.calibrate(half_tested(), "~score_before", totals="phase1").filter(condition)
    assert mended.weights.sum() == pytest.approx(half_tested().filter(condition).weights.sum(), rel=0.3)


@pytest.mark.parametrize("condition", ["~meals > 50", "~kind == 'high'", "~score_before > 700"])
def test_it_has_them_for_a_domain_that_it_can(condition):
    design = half_tested().filter(condition)
    assert sf.calibrate(design, "~meals", totals="phase1").weights.sum() == pytest.approx(8 * design.data.height)

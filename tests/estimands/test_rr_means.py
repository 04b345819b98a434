"""rr_mean, rr_total, rr_var and rr_transform."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, stats

from surveyframe import (
    Christofides,
    Crosswise,
    DeviceI,
    DeviceII,
    Direct,
    ForcedResponse,
    Kuk,
    Misclassification,
    Saha,
    SurveyDesign,
    SurveyError,
    TwoBox,
    Warner,
    calibrate,
    rr_mean,
    rr_total,
    rr_transform,
    rr_var,
    svy_mean,
    svy_total,
    svy_var,
)

DEVICE, WARNER = DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900]), Warner(0.75)
HABIT = Misclassification([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.1, 0.85]], ["never", "sometimes", "often"])


@pytest.fixture(scope="module")
def data():
    rng, person = np.random.default_rng(1), np.arange(360)
    y, trait = rng.lognormal(7, 0.7, 360), rng.random(360) < 0.3
    return pl.DataFrame(
        {
            "person": person,
            "psu": person // 10,
            "stratum": person // 120,
            "psus": 20,
            "people": 15 + person // 10,
            "group": rng.choice(["a", "b"], 360),
            "y": y,
            "trait": trait,
            "z": DEVICE.scramble(y, seed=rng),
            "yes": WARNER.scramble(trait, seed=rng),
            "habit": HABIT.scramble(rng.choice(HABIT.levels, 360), seed=rng),
        }
    )


def two_stage(data):
    return SurveyDesign(data, ids="~psu + person", strata="stratum", fpc="~psus + people")


DESIGNS = {
    "two-stage": two_stage,
    "filtered": lambda data: two_stage(data).filter(pl.col("y") > 800),
    "poisson": lambda data: SurveyDesign(data, probs=1 / pl.col("people"), joint="poisson"),
    "bootstrap": lambda data: two_stage(data).as_replicates("bootstrap", replicates=30, seed=1),
    "calibrated": lambda data: calibrate(two_stage(data), "~group", totals={"group": {"a": 900, "b": 1000}}),
    "lazy": lambda data: two_stage(data.lazy()),
}


@pytest.mark.parametrize("make", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(("ours", "plain"), [(rr_total, svy_total), (rr_mean, svy_mean), (rr_var, svy_var)])
def test_direct_answers_give_the_ordinary_estimates(data, make, ours, plain):
    expected = plain(make(data), "~y + trait", by="group")
    found = ours(make(data), "~y + trait", device=Direct(), by="group", interval="t")
    assert_frame_equal(found.select(expected.columns), expected)


@pytest.mark.parametrize(
    ("verb", "column", "device"),
    [
        (rr_mean, "z", DEVICE),
        (rr_total, "z", DEVICE),
        (rr_var, "z", DEVICE),
        (rr_mean, "yes", WARNER),
        (rr_mean, "habit", HABIT),
    ],
    ids=["mean", "total", "variance", "trait", "category"],
)
def test_result_frames(data, verb, column, device, snapshot):
    design = two_stage(data)
    result = verb(design, column, device=device, by="group")
    assert snapshot == result
    inside = pl.col("group") == "b"
    assert_frame_equal(result.filter(inside).drop("group"), verb(design.filter(inside), column, device=device))
    assert_frame_equal(result, verb(two_stage(data.lazy()), column, device=device, by="group"))


def test_only_what_the_corrections_removed_is_added_back(data):
    design = two_stage(data)
    rows, weights = rr_transform(design, "z", device=DEVICE), design.weights.to_numpy()
    sampling = svy_total(design.with_columns(rows["z_r"]), "z_r")["std_error"].item() ** 2
    result, noise = rr_total(design, "z", device=DEVICE), rows["z_vr"].to_numpy()
    assert result["std_error"].item() ** 2 == pytest.approx(sampling + weights @ noise)
    assert result["rr_share"].item() == pytest.approx(weights**2 @ noise / result["std_error"].item() ** 2)
    replaced = SurveyDesign(rows.with_columns(w=weights), ids="psu", strata="stratum", weights="w")
    assert rr_total(replaced, "z", device=DEVICE)["std_error"].item() == pytest.approx(
        svy_total(replaced, "z_r")["std_error"].item()
    )


def test_a_bootstrap_of_a_census_keeps_the_noise(data):
    census = SurveyDesign(data, population=360)
    result = rr_mean(census, "z", device=DEVICE)
    assert result["rr_share"].item() == pytest.approx(1)
    replicated = rr_mean(census.as_replicates("bootstrap", replicates=20, seed=1), "z", device=DEVICE)
    assert replicated["std_error"].item() == pytest.approx(result["std_error"].item())


def test_the_covariances_of_levels_are_unbiased_in_a_census():
    truths, expected, errors = [0, 2], np.zeros((3, 3)), np.zeros((3, 3))
    for said in product(range(3), repeat=2):
        chance = np.prod([HABIT.matrix[true][answer] for true, answer in zip(truths, said, strict=True)])
        design = SurveyDesign(pl.DataFrame({"z": [HABIT.levels[answer] for answer in said]}), population=2)
        result = rr_total(design, "z", device=HABIT, vcov=True)
        expected += chance * result["vcov"].struct.unnest().to_numpy()
        errors += chance * np.outer(*[result["estimate"].to_numpy() - [1, 0, 1]] * 2)
    assert expected == pytest.approx(errors)


@pytest.mark.parametrize(
    ("device", "least"), [(WARNER, 0), (Crosswise(0.2), 0), (Christofides([0.7, 0.3]), 1)], ids=repr
)
def test_wilsons_bounds_solve_the_score_equation(device, least):
    design = SurveyDesign(pl.DataFrame({"z": np.repeat([1, 0], [45, 55]) + least}))
    t, (without, having) = stats.t.ppf(0.975, 99), device.yes_rates
    rates = [
        optimize.brentq(lambda p: (0.45 - p) ** 2 - t**2 * p * (1 - p) / 99, *span) for span in ((0, 0.45), (0.45, 1))
    ]
    expected = sorted((np.array(rates) - without) / (having - without))
    assert rr_mean(design, "z", device=device).select("conf_low", "conf_high").row(0) == pytest.approx(expected)


def test_a_share_is_not_clipped_but_its_interval_is():
    row = rr_mean(SurveyDesign(pl.DataFrame({"z": [1] * 10 + [0] * 90})), "z", device=WARNER).row(0, named=True)
    assert row["estimate"] == pytest.approx(-0.3)
    assert row["conf_low"] == 0 < row["conf_high"] < 1


@pytest.mark.parametrize(
    ("verb", "device", "law", "size"),
    [
        (rr_mean, DEVICE, stats.lognorm(1, scale=np.exp(7)), 100),
        (rr_mean, DeviceII(0.6, [500, 1500, 2500, 4000]), stats.lognorm(1, scale=np.exp(7)), 100),
        (rr_mean, WARNER, stats.bernoulli(0.02), 300),
        (rr_mean, ForcedResponse(0.15, 0.1), stats.bernoulli(0.02), 300),
        (rr_mean, Kuk(0.7, 0.2, 5), stats.bernoulli(0.02), 300),
        (rr_var, DEVICE, stats.gamma(4, scale=400), 500),
    ],
    ids=["skewed", "skewed-device-two", "rare-warner", "rare-forced", "rare-kuk", "variance"],
)
@pytest.mark.parametrize("census", [False, True], ids=["sample", "census"])
def test_default_intervals_cover(verb, device, law, size, census):
    """Each stratum is one of 2,000 repetitions; the upper limit allows for their Monte Carlo error."""
    rng = np.random.default_rng(2)
    y = law.rvs((2000, size), random_state=rng)
    data = pl.DataFrame(
        {"rep": np.repeat(np.arange(2000), size), "z": device.scramble(y.ravel(), seed=rng), "all": size}
    )
    result = verb(SurveyDesign(data, strata="rep", fpc="all" if census else None), "z", device=device, by="rep")
    own, expected = (y.mean(axis=1), law.mean()) if verb is rr_mean else (y.var(axis=1, ddof=1), law.var())
    truth = own if census else expected
    assert (
        0.92 <= np.mean((result["conf_low"].to_numpy() <= truth) & (truth <= result["conf_high"].to_numpy())) <= 0.986
    )


def test_the_variance_is_unbiased_over_the_cards():
    y, device = np.array([3.0, 7.0, 12.0]), Saha([1, 3], [0, 10])
    answers = pl.DataFrame(np.array(list(product(*([v, v + 10, 3 * v, 3 * v + 30] for v in y)))).T)
    result = rr_var(SurveyDesign(answers, population=3), answers.columns, device=device)
    assert result["estimate"].mean() == pytest.approx(y.var(ddof=1))


@pytest.mark.parametrize(
    ("device", "y", "answers"),
    [
        (Saha([1, 3], [0, 10]), 7, [7, 17, 21, 51]),
        (DeviceII(0.5, [1e9]), 1e9 + 7, [1e9 + 7, 1e9]),
        (WARNER, 1, [1, 1, 1, 0]),
    ],
    ids=["scrambled", "large-mean", "trait"],
)
def test_fourth_powers_are_unbiased(device, y, answers):
    r = device.unbias([pl.Series(answers * 2)])[0]
    powers = device.fourth_powers(r, y - np.repeat([2.0, -3.0], len(answers)))
    assert powers.reshape(2, -1).mean(axis=1) == pytest.approx([16, 81])


def test_two_boxes_pipe_into_a_design(data):
    device = TwoBox(0.8, 0.3)
    design = two_stage(data).with_columns(device.scramble(data["trait"], seed=1))
    result = rr_mean(design, "~z1 + z2", device=device).row(0, named=True)
    assert result["conf_low"] < svy_mean(design, "trait")["estimate"].item() < result["conf_high"]
    with pytest.raises(SurveyError, match="z1 \\+ z2"):
        rr_mean(design, "~z1", device=device)


def test_a_split_sample_pools_its_arms(data):
    design = two_stage(data).with_columns(said=pl.when(group="a").then("trait").otherwise("yes"))
    arms = {"a": Direct(), "b": WARNER}
    parts = [rr_total(design.filter(pl.col("group") == arm), "said", device=device) for arm, device in arms.items()]
    pooled = rr_total(design, "said", device=arms, device_by="group")
    assert pooled["estimate"].item() == pytest.approx(pl.concat(parts)["estimate"].sum())


def test_booleans_are_yes_and_no(data):
    design = two_stage(data)
    assert_frame_equal(
        rr_mean(design.with_columns(pl.col("yes") == 1), "yes", device=WARNER), rr_mean(design, "yes", device=WARNER)
    )


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        (pl.col("yes") + 1, {"device": WARNER}, "found are 1, 2"),
        ("z", {"device": "warner"}, "device must be"),
        ("z", {"device": {"a": DEVICE}}, "device_by"),
        ("z", {"device": {"a": DEVICE}, "device_by": "group"}, "'b'"),
        ("z", {"device": DEVICE, "method": "eb"}, "method"),
        ("z", {"device": DeviceII(0.5, [1]), "method": "bayes"}, "rr_posterior"),
        ("z", {"device": DEVICE, "denominator": "population", "by": "group"}, "domain"),
        (pl.when(group="a").then("z"), {"device": DEVICE}, "na_rm"),
    ],
)
def test_refusals(data, column, options, words):
    with pytest.raises(SurveyError, match=words):
        rr_mean(two_stage(data), column, **options)

"""rr_posterior, rr_cdf and rr_quantile."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from surveyframe import (
    BarLev,
    DeviceI,
    DeviceII,
    DianaPerri1,
    DianaPerri2,
    Direct,
    EichhornHayre,
    Eriksson,
    Kuk,
    LimitError,
    Misclassification,
    Moments,
    Saha,
    Scrambled,
    SurveyDesign,
    SurveyError,
    TwoBox,
    Warner,
    datasets,
    post_stratify,
    rr_cdf,
    rr_mean,
    rr_posterior,
    rr_quantile,
    rr_transform,
    svy_cdf,
    svy_quantile,
)

DEVICE = DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900])
DEVICE_TWO = DeviceII(0.6, [500, 1500, 2500, 4000])
LOGNORMAL = stats.lognorm(1, scale=np.exp(7))
AT = [600, 1100, 2200]


def lognormal(rng, size=1000):
    return rng.lognormal(7, 1, size)


def answered(device, y, rng, **design):
    return SurveyDesign(pl.DataFrame({"y": y, "z": device.scramble(y, seed=rng)}), **design)


def rmse_ratio(device, amounts, reps):
    """The posterior mean's error for one person, over that of r."""
    rng, squares = np.random.default_rng(1), np.zeros(2)
    for _ in range(reps):
        y = amounts(rng)
        design = answered(device, y, rng)
        guesses = [
            rr_posterior(design, "z", device=device)["z_posterior"],
            rr_transform(design, "z", device=device)["z_r"],
        ]
        squares += [np.mean((guess.to_numpy() - y) ** 2) for guess in guesses]
    return np.sqrt(squares[0] / squares[1])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    y = lognormal(rng, 600)
    return pl.DataFrame(
        {
            "y": y,
            "z": DEVICE.scramble(y, seed=rng),
            "z2": DEVICE_TWO.scramble(y, seed=rng),
            "psu": np.arange(600) // 10,
            "stratum": np.arange(600) // 200,
            "group": rng.choice(["a", "b"], 600),
            "w": rng.uniform(1, 3, 600),
        }
    )


def clustered(data):
    return SurveyDesign(data, ids="psu", strata="stratum", weights="w")


def test_the_posterior_on_the_gambling_population():
    households = datasets.gambling()["y"].to_numpy()
    assert rmse_ratio(DEVICE, lambda _: households, 40) < 0.74
    # Without the mark that whole cents leave on the answers.
    assert rmse_ratio(DEVICE, lambda rng: households + rng.random(117) / 100, 40) < 0.745


@pytest.mark.parametrize(
    ("device", "amounts", "most"),
    [
        (DEVICE, lognormal, 0.915),
        (DeviceI([1, 2, 3], [0, 1, 2, 5]), lambda rng: rng.poisson(3, 1000), 0.75),
        (DEVICE, lambda rng: rng.poisson(3, 1000), 0.02),
        (DEVICE, lambda rng: lognormal(rng) * (rng.random(1000) > 0.4), 0.95),
        (DEVICE, lambda rng: rng.normal(200, 1000, 1000), 0.85),
        (DEVICE_TWO, lognormal, 0.7),
    ],
    ids=["lognormal", "counts", "counts-behind-large-cards", "zeros", "both-signs", "device-two"],
)
def test_the_posterior_beats_r(device, amounts, most):
    assert rmse_ratio(device, amounts, 60) < most


@pytest.mark.parametrize(
    "device",
    [
        DeviceI(stats.gamma(5, scale=0.5), stats.norm(500, 300)),
        DeviceI([-1, 0, 2, 5], range(0, 3000)),
        EichhornHayre(stats.uniform(0, 2)),
        BarLev(0.6, stats.expon()),
        Eriksson(0.5, stats.gamma(2, scale=900)),
        Saha([1, 2, 3], stats.uniform(0, 1000)),
        DianaPerri1(0.4, [1, 2, 3], [100, 900]),
        DianaPerri2(0.5, stats.uniform(1, 2), [0, 900]),
        Scrambled(0.2, 0.5, 0.3, [1, 2], [0, 100], stats.norm(1000, 500)),
    ],
    ids=lambda device: type(device).__name__,
)
def test_every_device_for_amounts_has_a_distribution(device):
    amounts = stats.gamma(3, scale=400)
    assert rmse_ratio(device, lambda rng: amounts.rvs(500, random_state=rng), 2) < 0.95
    rng = np.random.default_rng(3)
    result = rr_cdf(answered(device, amounts.rvs(1000, random_state=rng), rng), "z", at=AT, device=device)
    assert (np.abs(result["estimate"] - amounts.cdf(AT)) < 3 * result["std_error"]).all()


def test_the_cdf_has_much_less_error_than_the_cdf_of_r():
    rng, shares, squares = np.random.default_rng(5), np.array([0.1, 0.25, 0.5, 0.75, 0.9]), np.zeros(2)
    at = LOGNORMAL.ppf(shares)
    for _ in range(20):
        design = answered(DEVICE, lognormal(rng), rng)
        naive = svy_cdf(SurveyDesign(rr_transform(design, "z", device=DEVICE)), "z_r", at=at)
        squares += [((f["estimate"] - shares) ** 2).sum() for f in (rr_cdf(design, "z", at=at, device=DEVICE), naive)]
    assert np.sqrt(squares[0] / squares[1]) < 0.7


def test_the_cdf_of_device_two_and_its_covariances_are_exactly_unbiased():
    y, device, at = np.array([1, 5, 9]), DeviceII(1 / 3, [2, 8]), [2, 6, 8.5]
    truth, errors, covariances = (y[:, None] <= at).mean(axis=0), [], []
    for z in product(*([amount, 2, 8] for amount in y)):
        result = rr_cdf(SurveyDesign(pl.DataFrame({"z": z}), population=3), "z", at=at, device=device, vcov=True)
        errors.append(result["estimate"].to_numpy() - truth)
        covariances.append(result["vcov"].struct.unnest().to_numpy())
    assert np.mean(errors, axis=0) == pytest.approx(np.zeros(3), abs=1e-12)
    assert np.mean(covariances, axis=0) == pytest.approx(np.transpose(errors) @ errors / 27)


def test_direct_answers_give_the_ordinary_estimates(data):
    design = clustered(data)
    assert_frame_equal(
        rr_quantile(design, "y", q=[0.2, 0.5], device=Direct(), by="group"),
        svy_quantile(design, "y", q=[0.2, 0.5], by="group"),
    )
    assert_frame_equal(
        *(
            f.select("estimate", "std_error")
            for f in (rr_cdf(design, "y", at=AT, device=Direct()), svy_cdf(design, "y", at=AT))
        )
    )
    assert rr_posterior(design, "y", device=Direct())["y_posterior"].to_numpy() == pytest.approx(data["y"].to_numpy())


VERBS = {
    "cdf": lambda design, **options: rr_cdf(design, "z", at=AT, device=DEVICE, **options),
    "quantile": lambda design, **options: rr_quantile(design, "z", q=[0.3, 0.6], device=DEVICE, **options),
    "cdf-two": lambda design, **options: rr_cdf(design, "z2", at=AT, device=DEVICE_TWO, **options),
    "quantile-two": lambda design, **options: rr_quantile(design, "z2", q=[0.3, 0.6], device=DEVICE_TWO, **options),
}
every_verb = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)


@every_verb
def test_result_frames(data, verb, snapshot):
    assert snapshot == verb(clustered(data), by="group")


@every_verb
def test_a_filter_is_a_domain_and_a_missing_answer_a_filter(data, verb):
    design, inside = clustered(data), pl.col("group") == "b"
    filtered = verb(design.filter(inside))
    assert_frame_equal(verb(design, by="group").filter(inside).drop("group"), filtered)
    gaps = design.with_columns(z=pl.when(inside).then("z"), z2=pl.when(inside).then("z2"))
    assert_frame_equal(verb(gaps, na_rm=True), filtered)
    assert verb(gaps, na_rm=True, by="group").filter(~inside)["estimate"].is_null().all()
    with pytest.raises(SurveyError, match="na_rm"):
        verb(gaps)


@every_verb
def test_row_order_weight_scale_and_laziness_change_nothing(data, verb):
    other = data.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("w") * 1e6).lazy()
    assert_frame_equal(verb(clustered(other)), verb(clustered(data)))


@every_verb
def test_other_kinds_of_design(data, verb):
    design, census = clustered(data), SurveyDesign(data, population=600)
    errors = verb(design)["std_error"].to_numpy()
    assert verb(design.as_replicates("jkn"))["std_error"].to_numpy() == pytest.approx(errors, rel=0.05)
    calibrated = post_stratify(design, "group", totals={"a": 600, "b": 600})
    assert verb(calibrated)["std_error"].to_numpy() == pytest.approx(errors, rel=0.3)
    noise = verb(census)["std_error"]
    assert (noise > 0).all()
    assert verb(census.as_replicates("bootstrap", replicates=20, seed=1))["std_error"].to_list() == pytest.approx(noise)


def test_the_quantile_inverts_the_cdf(data):
    shares = np.array([0.1, 0.5, 0.9])
    found = rr_quantile(clustered(data), "z", q=shares, device=DEVICE)["estimate"]
    assert (rr_cdf(clustered(data), "z", at=found, device=DEVICE)["estimate"].to_numpy() >= shares).all()
    assert (rr_cdf(clustered(data), "z", at=found - 1e-6, device=DEVICE)["estimate"].to_numpy() < shares).all()


def test_the_ends_of_the_cdf_have_an_interval(data):
    result = rr_cdf(clustered(data), "z", at=[-np.inf, 0, 1e9], device=DEVICE)
    assert result["estimate"].to_list() == pytest.approx([0, 0, 1], abs=1e-3)
    assert (result["conf_high"] - result["conf_low"] > 0.005).all()


def test_pooling_neighbouring_answers_loses_little():
    rng = np.random.default_rng(7)
    y = lognormal(rng, 30_000).round()
    design = answered(DEVICE, y, rng)
    result = rr_cdf(design, "z", at=AT, device=DEVICE)
    assert (np.abs(result["estimate"] - (y[:, None] <= AT).mean(axis=0)) < 3 * result["std_error"]).all()
    exact = answered(DeviceI([2], [7]), y, rng)
    assert rr_posterior(exact, "z", device=DeviceI([2], [7]))["z_posterior"].to_numpy() == pytest.approx(y)


def test_a_split_sample_shares_one_prior(data):
    arms = {"a": DEVICE, "b": Direct()}
    design = clustered(data.with_columns(z=pl.when(group="a").then("z").otherwise("y")))
    direct = rr_posterior(design, "z", device=arms, device_by="group").filter(group="b")
    assert direct["z_posterior"].to_numpy() == pytest.approx(direct["y"].to_numpy())
    result = rr_cdf(design, "z", at=AT, device=arms, device_by="group")
    assert (np.abs(result["estimate"] - svy_cdf(design, "y", at=AT)["estimate"]) < 2 * result["std_error"]).all()


def test_a_traits_posterior_is_bayes_rule_at_the_estimated_share():
    design = SurveyDesign(pl.DataFrame({"z": [1, 0, 0, None, 1], "w": [2, 1, 2, 5, 0]}), weights="w")
    share = rr_mean(design, "z", device=Warner(0.75), na_rm=True)["estimate"].item()
    yes, no = (p * share / (p * share + (1 - p) * (1 - share)) for p in (0.75, 0.25))
    assert rr_posterior(design, "z", device=Warner(0.75))["z_posterior"].to_list() == pytest.approx(
        [yes, no, no, None, None]
    )


def test_a_share_estimated_below_zero_gives_posteriors_of_zero():
    design = SurveyDesign(pl.DataFrame({"z": [1] + [0] * 9}))
    assert rr_posterior(design, "z", device=Warner(0.55))["z_posterior"].max() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("device", [Kuk(0.7, 0.2, 4), TwoBox(0.8, 0.3)], ids=repr)
def test_posterior_probabilities_are_calibrated(device):
    rng = np.random.default_rng(8)
    y = rng.random(100_000) < 0.3
    answers = pl.DataFrame(device.scramble(y, seed=rng))
    rows = rr_posterior(SurveyDesign(answers), answers.columns, device=device)
    groups = rows.with_columns(y=y).group_by(rows.columns[-1]).agg(pl.col("y").mean()).to_numpy()
    assert groups[:, 0] == pytest.approx(groups[:, 1], abs=0.02)


def test_a_categorys_posteriors_average_to_its_estimated_shares():
    device = Misclassification([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.1, 0.85]], ["a", "b", "c"])
    design = SurveyDesign(pl.DataFrame({"z": ["a"] * 40 + ["b"] * 35 + ["c"] * 25}))
    posteriors = rr_posterior(design, "z", device=device).select("z_a_posterior", "z_b_posterior", "z_c_posterior")
    assert posteriors.mean().row(0) == pytest.approx(tuple(rr_mean(design, "z", device=device)["estimate"]))


@pytest.mark.parametrize(
    "device", [DEVICE, DEVICE_TWO, EichhornHayre(stats.expon()), Direct()], ids=["one", "two", "times", "direct"]
)
@pytest.mark.parametrize("z", [[500.0], [0.0, 0.0], [500.0] * 5, [None, None], [None, -3.3], [1e-30, 1e30, 7]], ids=str)
def test_degenerate_answers_give_numbers_or_nulls(device, z):
    design = SurveyDesign(pl.DataFrame({"z": z}, schema={"z": pl.Float64}))
    posteriors = rr_posterior(design, "z", device=device)["z_posterior"]
    assert posteriors.is_finite().to_list() == [None if value is None else True for value in z]
    for rows in (design, design.filter(pl.lit(False))) if len(z) > 1 else ():
        for by in (None, "z"):
            results = (
                rr_cdf(rows, "z", at=9, device=device, na_rm=True, by=by),
                rr_quantile(rows, "z", device=device, na_rm=True, by=by),
            )
            assert all(
                result.select(pl.all_horizontal(pl.col(pl.Float64).is_finite()).all()).item() for result in results
            )


def test_refusals(data):
    design = clustered(data).with_columns(yes=pl.col("y") > 1000)
    with pytest.raises(SurveyError, match="moments"):
        rr_posterior(design, "z", device=DeviceI(Moments(2, 1), [0]))
    with pytest.raises(SurveyError, match="rr_mean"):
        rr_cdf(design, "yes", at=0, device=Warner(0.7))
    with pytest.raises(SurveyError, match="every arm"):
        rr_posterior(design, "yes", device={"a": DEVICE, "b": Warner(0.7)}, device_by="group")
    with pytest.raises(SurveyError, match="q must be"):
        rr_quantile(design, "z", q=1, device=DEVICE)
    large = SurveyDesign(pl.DataFrame({"z": np.arange(200_000)}))
    with pytest.raises(LimitError, match="fewer points"):
        rr_cdf(large, "z", at=range(1000), device=DEVICE)
    with pytest.raises(LimitError, match="a domain counts as"):
        rr_cdf(large, "z", at=range(100), device=DEVICE, by=pl.col("z") % 10_000)
    with pytest.raises(LimitError, match="by="):
        rr_quantile(large, "z", device=DEVICE, by="z")

"""The kernel verbs on each kind of design, against brute force and invariants."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import kernel_brute_force as brute
from surveyframe import (
    DeviceI,
    Direct,
    SurveyDesign,
    TwoBox,
    Warner,
    datasets,
    draw,
    np_curve,
    np_mean,
    np_total,
    np_weights,
    rr_transform,
    simulate,
    svy_contrast,
    svy_total,
)

SCHOOLS = datasets.schools()
SIMPLE = draw(SCHOOLS, 150, seed=1)
CLUSTERED = draw(SCHOOLS, 3, strata="~region", cluster="~district", seed=2)
DESIGNS = {
    "simple": SIMPLE,
    "stratified": draw(SCHOOLS, 25, strata="~region", seed=3),
    "proportional": draw(SCHOOLS, 120, method="hartley-rao", size="~enrollment", seed=4),
    "poisson": draw(SCHOOLS, 120, method="poisson", size="~enrollment", seed=5),
    "clustered": CLUSTERED,
    "jackknife": CLUSTERED.as_replicates("jkn"),
    "bootstrap": CLUSTERED.as_replicates("bootstrap", replicates=50, seed=6),
}
FORMULA = "score ~ meals"
BOUNDS = ("conf_low", "conf_high")


def arrays(frame):
    return frame.select("meals").to_numpy() * 1.0, frame["score"].to_numpy() * 1.0


@pytest.mark.parametrize("name", DESIGNS)
def test_the_error_is_the_design_s_for_the_weighted_left_out_residuals(name):
    design, options = DESIGNS[name], {"boost": 1, "bandwidth": 8}
    result = np_total(design, FORMULA, **options).row(0, named=True)
    (x, y), w = arrays(design.data), design.weights.to_numpy()
    d = np.ones(len(y)) if name == "simple" else w
    psu = design.data["district" if design.data.height == CLUSTERED.data.height else "school"].to_numpy()
    u = d if name == "simple" else d * (d - 1)
    residuals = brute.left_out_residuals(x, y, u, psu, 8, adaboost_steps=1)
    weights = np_weights(design, FORMULA, **options)["weight"].to_numpy()
    scores = pl.Series(weights * residuals / w)
    expected = svy_total(design.with_columns(u=scores), "~u", interval="skew").row(0, named=True)
    units = arrays(SCHOOLS)[0]
    bend, doubt = brute.bend(units, x, y, u), brute.doubt(units, x, y, u, residuals)

    assert result["approach"] == ("model" if name == "simple" else "assisted")
    assert result["estimate"] == pytest.approx(brute.total(units, x, y, d, 8, adaboost_steps=1, fit_weights=u))
    assert (result["std_error"], result["df"]) == pytest.approx((expected["std_error"], expected["df"]))
    ours, plain = (np.abs([each[bound] - each["estimate"] for bound in BOUNDS]) for each in (result, expected))
    assert ours == pytest.approx(np.hypot(plain + np.maximum([-bend, bend], 0), doubt))


def test_without_a_trend_the_omitted_correction_counts_as_error():
    x, y = arrays(SIMPLE.data)
    flat, sloped = (np_total(SIMPLE, FORMULA, bandwidth=20, trend=trend) for trend in (False, True))
    weights = np_weights(SIMPLE, FORMULA, bandwidth=20, trend=False)["weight"].to_numpy()
    scores = weights * brute.left_out_residuals(x, y, np.ones(150), np.arange(150), 20, trend=False)
    variance = (1 - 150 / 6000) * 150 * scores.var(ddof=1) + (sloped["estimate"] - flat["estimate"]).item() ** 2
    assert flat["std_error"].item() == pytest.approx(variance**0.5)


def test_the_weights_give_the_estimate_and_the_population_s_totals():
    formula, design = (
        "score ~ meals + log(enrollment) + kind",
        draw(SCHOOLS, 400, method="hartley-rao", size="~enrollment", seed=4),
    )
    rows = np_weights(design, formula, boost=1, booster="l2")
    total = np_total(design, formula, boost=1, booster="l2")
    assert rows["weight"].dot(rows["score"]) == pytest.approx(total["estimate"].item())
    assert rows["weight"].dot(rows["meals"]) == pytest.approx(SCHOOLS["meals"].sum())
    assert rows["weight"].dot(rows["enrollment"]) == pytest.approx(SCHOOLS["enrollment"].sum())
    assert rows.filter(kind="high")["weight"].sum() == pytest.approx(SCHOOLS.filter(kind="high").height)
    assert len(total["bandwidth"].item()) == 2


def test_a_very_wide_kernel_gives_the_regression_estimator():
    x, y = arrays(SIMPLE.data)
    expected = np.polyval(np.polyfit(x[:, 0], y, 1), SCHOOLS["meals"].to_numpy()).sum()
    for options in ({}, {"degree": 1, "trend": False}, {"kernel": "biweight", "boost": 1}):
        assert np_total(SIMPLE, FORMULA, bandwidth=1e300, **options)["estimate"].item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["simple", "clustered", "jackknife"])
def test_by_equals_filter(name):
    design = DESIGNS[name]
    by = np_mean(design, FORMULA, by="~kind", boost=1)
    filtered = pl.concat(np_mean(design.filter(kind=kind), FORMULA, boost=1) for kind in by["kind"])
    assert_frame_equal(by.drop("kind"), filtered, rel_tol=1e-9)


def test_domains_add_up_to_the_total_of_their_cells():
    options = {"bandwidth": 10, "trend": False}
    parts = np_total(CLUSTERED, FORMULA, by="~award", vcov=True, **options)
    summed = svy_contrast(parts, {"all": "`false:score` + `true:score`"})
    whole = np_total(CLUSTERED, "score ~ meals + factor(award)", **options)
    assert_frame_equal(summed.select("estimate", "std_error"), whole.select("estimate", "std_error"))


def test_the_mean_is_the_total_over_the_domain_s_size():
    total, mean = (verb(SIMPLE, FORMULA, by="~kind") for verb in (np_total, np_mean))
    sizes = SCHOOLS["kind"].value_counts().sort("kind")["count"]
    assert_frame_equal(total.select(pl.col("estimate", "std_error", "conf_low") / sizes), mean[:, 2:5])


def test_units_order_and_laziness_change_nothing():
    expected = np_total(SIMPLE, "score ~ meals + kind", boost=1, booster="l2")
    moved = {"meals": pl.col("meals") * 1e-7 + 3, "kind": pl.col("kind").cast(pl.String)}
    sample = SIMPLE.data.reverse().with_columns(**moved, score=pl.col("score") + 1e9).lazy()
    design = SurveyDesign(sample, population=SCHOOLS.lazy().with_columns(**moved))
    result = np_total(design, "score ~ meals + kind", boost=1, booster="l2")
    assert result["estimate"].item() - 6000e9 == pytest.approx(expected["estimate"].item(), abs=1)
    assert result["std_error"].item() == pytest.approx(expected["std_error"].item())


def test_supplied_replicates_take_their_clusters_by_name():
    made = DESIGNS["jackknife"]
    supplied = SurveyDesign.from_replicates(made.to_frame(), **made.replicate_spec)
    result = np_total(supplied, FORMULA, cluster="~district", population=SCHOOLS)
    assert_frame_equal(*(each.select("estimate", "std_error") for each in (result, np_total(made, FORMULA))))


def test_rows_without_a_value_or_a_weight_count_as_not_sampled():
    data = SIMPLE.data.with_columns(w=40.0, score=pl.when(pl.int_range(150) >= 10).then("score"))
    expected = np_total(SurveyDesign(data.tail(140), population=SCHOOLS), FORMULA)["estimate"].item()
    missing = SurveyDesign(data, population=SCHOOLS)
    weightless = SurveyDesign(data.with_columns(w=pl.col("score").is_not_null() * 6000 / 140), weights="w")
    for design, options in ((missing, {"na_rm": True}), (weightless, {"population": SCHOOLS})):
        assert np_total(design, FORMULA, **options).select("estimate", "n").row(0) == pytest.approx((expected, 140))
        assert (np_weights(design, FORMULA, **options)["weight"][:10] == 0).all()


def test_a_scrambled_census_has_only_the_device_s_variance():
    households, device = datasets.gambling(), DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900])
    census = SurveyDesign(households.with_columns(z=device.scramble(households["y"], seed=1)), population=households)
    hidden = rr_transform(census, "~z", device=device)
    result = np_total(census, "z ~ x", device=device, boost=2).select("estimate", "std_error").row(0)
    assert result == pytest.approx((hidden["z_r"].sum(), hidden["z_vr"].sum() ** 0.5))
    assert np_total(census, "y ~ x").select("estimate", "std_error").row(0) == pytest.approx((households["y"].sum(), 0))


def test_other_devices():
    assert_frame_equal(np_total(SIMPLE, FORMULA, device=Direct()), np_total(SIMPLE, FORMULA))
    award = SIMPLE.data["award"]
    design = SIMPLE.with_columns(z1=Warner(0.8).scramble(award, seed=1), z2=Warner(0.3).scramble(award, seed=2))
    split = {"device": {True: Warner(0.8), False: Warner(0.3)}, "device_by": "~award"}
    for answers, options in (("z1 + z2", {"device": TwoBox(0.8, 0.3)}), ("z1", split)):
        hidden = rr_transform(design, f"~{answers}", **options)[:, -2]
        plain = np_total(design.with_columns(r=hidden), "r ~ meals")
        assert np_total(design, f"{answers} ~ meals", **options)["estimate"].item() == pytest.approx(
            plain["estimate"][0]
        )


def test_the_rule_is_silverman_s():
    result = np_total(SIMPLE, FORMULA, bandwidth="rule")
    assert result["bandwidth"].item() == pytest.approx(1.06 * SCHOOLS["meals"].std() * 150**-0.2, rel=1e-3)


def test_the_curve_sums_to_the_total():
    formula, options = "score ~ sqrt(meals) + kind", {"boost": 1, "bandwidth": 1}
    there, here = (np_curve(CLUSTERED, formula, at=at, **options)["estimate"] for at in (SCHOOLS, CLUSTERED.data))
    total = there.sum() + CLUSTERED.weights.dot(CLUSTERED.data["score"] - here)
    assert np_total(CLUSTERED, formula, **options)["estimate"].item() == pytest.approx(total)


def test_the_curve_s_points():
    grid = np_curve(SIMPLE, "score ~ meals + kind")
    high = grid.filter(kind="high")
    assert (grid.height, high["meals"].max()) == (303, SIMPLE.data.filter(kind="high")["meals"].max())
    assert ((grid["conf_low"] < grid["estimate"]) & (grid["estimate"] < grid["conf_high"])).all()
    for at in (high["meals"], high["meals"].to_list(), {"meals": high["meals"]}, high.lazy().select("meals", "kind")):
        assert_frame_equal(np_curve(SIMPLE, "score ~ meals + kind", at=at).filter(kind="high"), high)
    assert np_curve(SurveyDesign(SIMPLE.data), "score ~ meals + enrollment").height == 21**2


def test_the_curve_s_interval_allows_for_the_bias_at_a_boundary():
    rng, covered = np.random.default_rng(1), 0
    for _ in range(150):
        sample = datasets.superpopulation("exponential", 100, sd=0.2, seed=rng)
        point = np_curve(SurveyDesign(sample), "y ~ x", at=0.01).row(0, named=True)
        covered += point["conf_low"] <= np.exp(-0.04) <= point["conf_high"]
    assert covered / 150 >= 0.88


def test_the_interval_allows_for_a_curved_tail_that_the_sample_misses():
    rng = np.random.default_rng(5)
    size = rng.lognormal(3, 1, 1000)
    population = pl.DataFrame({"x": size, "y": size**0.5 * rng.normal(5, 0.3, 1000)})
    estimators = {"kernel": lambda design: np_total(design, "y ~ x")}
    result = simulate(population, partial(draw, n=100), estimators, truth=population["y"].sum(), reps=150, seed=1)
    assert result["coverage"].item() >= 0.92


def test_results(snapshot):
    assert snapshot == np_total(CLUSTERED, FORMULA, by="~award", boost=2)
    assert snapshot == np_curve(SIMPLE, FORMULA, at=[10, 50, 90])

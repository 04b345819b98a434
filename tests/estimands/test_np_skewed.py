"""On skewed populations the default total covers, is not padded, and is about as precise as the best simple one."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import kernel_brute_force as brute
from surveyframe import (
    EichhornHayre,
    SurveyDesign,
    SurveyError,
    calibrate,
    draw,
    np_curve,
    np_total,
    np_weights,
    svy_ratio,
    svy_total,
)

REPS = 150
BY_SIZE = {"method": "hartley-rao", "size": "~x"}


def towns(scatter=0.15, power=0.0, cities=1.0, size=400):
    """Lognormal sizes x, and y in proportion to x^(1 + power). The four largest have `cities` times that rate."""
    rng = np.random.default_rng(1)
    x = np.exp(stats.norm.ppf((np.arange(size) + 0.5) / size) * 1.2 + 3)
    y = x ** (1 + power) * rng.lognormal(0, scatter, size) * np.where(np.arange(size) >= size - 4, cities, 1)
    frame = pl.DataFrame({"x": x, "y": y, "log_x": np.log(x), "band": np.digitize(x, [30, 100])})
    return frame.sample(fraction=1, shuffle=True, seed=2).with_columns(psu=pl.int_range(size) // 4)


def samples(population, n, strata="~copy", **options):
    """Many at once: each copy of the population is a stratum and a domain."""
    copies = pl.DataFrame({"copy": np.arange(REPS)}).join(population, how="cross")
    return draw(copies, n, strata=strata, seed=3, **options)


def judged(design, population, formula="y ~ x", **options):
    """Coverage, the mean width over an ideal interval's, and the RMSE over that of the plain or the ratio total."""
    truth, response = population["y"].sum(), f"~{formula.split()[0]}"
    result = np_total(design, formula, by="~copy", **options)
    plain = svy_total(design, response, by="~copy")["estimate"]
    ratio = svy_ratio(design, response, "~x", by="~copy")["estimate"] * population["x"].sum()
    ours, *theirs = (((each - truth) ** 2).mean() ** 0.5 for each in (result["estimate"], plain, ratio))
    covered = (result["conf_low"] <= truth) & (truth <= result["conf_high"])
    return covered.sum() / REPS, (result["conf_high"] - result["conf_low"]).mean() / (3.92 * ours), ours / min(theirs)


def check(design, population, formula="y ~ x", **options):
    coverage, width, error = judged(design, population, formula, **options)
    assert coverage >= 0.88
    assert width <= 2.2
    assert error <= 1.3


@pytest.mark.parametrize("boost", [0, 2])
@pytest.mark.parametrize("how", [{}, BY_SIZE], ids=["simple", "by size"])
@pytest.mark.parametrize("shape", [{"cities": 1.4}, {"power": -0.2}], ids=["cities differ", "concave"])
def test_a_skewed_size(shape, how, boost):
    population = towns(**shape)
    check(samples(population, 50, **how), population, boost=boost)


def test_strata_clusters_and_a_device():
    population, device = towns(cities=1.4), EichhornHayre(stats.uniform(0.5, 1))
    check(samples(population, 15, strata="~interaction(copy, band)"), population)
    check(samples(population, 15, cluster="~psu"), population)
    design = samples(population, 50, **BY_SIZE)
    check(design.with_columns(z=device.scramble(design.data["y"], seed=4)), population, "z ~ x", device=device)


def test_calibration_does_not_bring_the_certain_units_back_into_the_line():
    population = towns(cities=3).with_columns(half=pl.col("psu") < 50)
    design = calibrate(draw(population, 100, seed=1, **BY_SIZE), "~half")
    city = pl.col("x") == population["x"].max()
    assert design.data.filter(city).height == 1
    weight = np_weights(design, "y ~ x", bandwidth=1e9).filter(city)["weight"].item()
    assert weight == pytest.approx(design.weights.filter(design.data.select(city).to_series()).item(), abs=0.01)


def test_negative_calibrated_weights():
    population = towns()
    design = calibrate(SurveyDesign(population.sort("x")[np.r_[0:400:20, 396:400]], population=population), "~x")
    (x, y), d = design.data.select("x", "y").to_numpy().T, design.weights.to_numpy()
    assert d.min() < 0
    expected = brute.total(population.select("x").to_numpy(), x[:, None], y, d, 50, fit_weights=d**2)
    assert np_total(design, "y ~ x", bandwidth=50)["estimate"].item() == pytest.approx(expected)
    assert (np_curve(design, "y ~ x")["std_error"] > 0).all()
    with pytest.raises(SurveyError, match="negative weights"):
        np_total(design, "y ~ x", trend=False)


def test_a_near_identity_is_not_padded():
    population = towns(scatter=0.015)
    check(samples(population, 50), population)


@pytest.mark.parametrize("auxiliary", ["log(x)", "log_x", "sqrt(x)"])
def test_a_transformed_size(auxiliary):
    population = towns()
    coverage, _, error = judged(samples(population, 60), population, f"y ~ {auxiliary}")
    assert coverage >= 0.88
    assert error <= 1.5  # a line in log(x) alone has 5 times the ratio total's error


@pytest.mark.parametrize(
    "term", ["log(x)", "log10(x)", "log2(x)", "log1p(x)", "log(x, 3)", "log(x + 5)", "sqrt(x)", "log_x"]
)
def test_proportion_to_the_size_behind_a_transformation_is_exact(term):
    population = towns(scatter=0)
    design = draw(population, 40, seed=1)
    assert np_total(design, f"y ~ {term}")["estimate"].item() == pytest.approx(population["y"].sum())
    curve = np_curve(design, f"y ~ {term}", at=population)
    assert curve["estimate"].to_list() == pytest.approx(population["y"].to_list())


def test_the_scale_of_normalised_weights_does_not_move_the_curve():
    data = draw(towns(), 60, seed=1, **BY_SIZE).to_frame().select("x", "y", w=1 / pl.col("x"))
    share = pl.col("w") / pl.sum("w")
    curves = (np_curve(SurveyDesign(data.with_columns(w=share * n), weights="w"), "y ~ x") for n in (1, 60))
    np.testing.assert_allclose(*(curve["estimate"] for curve in curves))


def regions():
    """Two large regions and 30 small ones, each with its own rate."""
    rng = np.random.default_rng(5)
    region = np.concatenate([np.arange(200) % 2, 2 + rng.integers(0, 30, 200)])
    return towns().with_columns(region=region, y=pl.col("y") * rng.lognormal(0, 0.2, 32)[region])


@pytest.mark.parametrize("how", [{}, BY_SIZE], ids=["simple", "by size"])
def test_cells_with_few_or_no_sampled_rows(how):
    population = regions()
    design = samples(population, 90, **how)
    assert (design.data.group_by("copy").agg(pl.n_unique("region"))["region"] < 32).mean() > 0.9
    check(design, population, "y ~ x + factor(region)")
    rows = np_weights(design, "y ~ x + factor(region)", by="~copy")
    sums = rows.group_by("copy").agg(pl.sum("weight"), pl.col("x", "y").dot("weight")).sort("copy")
    np.testing.assert_allclose(sums["y"], np_total(design, "y ~ x + factor(region)", by="~copy")["estimate"])
    np.testing.assert_allclose(sums.select("weight", "x"), [[400, population["x"].sum()]] * REPS)


def test_thin_and_unsampled_cells_against_brute_force():
    cell = np.repeat([0, 1, 2, 0, 1, 2, 3], [30, 4, 1, 200, 100, 45, 20])
    population, h = towns().with_columns(cell=cell), 40
    design = SurveyDesign(population.head(35), population=population)
    result = np_total(design, "y ~ x + factor(cell)", bandwidth=h, interval="t")

    units, (x, y), ones = (
        population.select("x").to_numpy(),
        (design.data[name].to_numpy() for name in "xy"),
        np.ones(35),
    )
    own = brute.total(units[cell == 0], x[:30, None], y[:30], ones[:30], h)
    fitted = brute.predict(units, x[:, None], y, ones, ones, h)
    levels = 104 * (y - fitted[:35])[30:34].mean() + 46 * (y - fitted[:35])[34]
    assert result["estimate"].item() == pytest.approx(own + fitted[cell > 0].sum() + levels)


def test_an_unsampled_cell_s_unknown_level_is_in_the_standard_error():
    population = towns().with_columns(far=pl.int_range(400) >= 300)
    design = SurveyDesign(population.head(60), population=population)
    pooled, split = (np_total(design, formula).row(0, named=True) for formula in ("y ~ x", "y ~ x + factor(far)"))
    assert split["estimate"] == pytest.approx(pooled["estimate"], rel=0.01)
    assert split["std_error"] > 1.5 * pooled["std_error"]


def test_certain_cities_show_how_far_the_unsampled_ones_may_be_from_the_line():
    population = towns(cities=2.5).with_columns(largest=pl.col("x").rank(descending=True) <= 2)
    copies = pl.DataFrame({"copy": np.arange(REPS)}).join(population, how="cross")
    copies = copies.with_columns(stratum=2 * pl.col("copy") + pl.col("largest"))
    design = draw(copies, {stratum: 2 if stratum % 2 else 50 for stratum in range(2 * REPS)}, strata="~stratum", seed=3)
    assert judged(design, population)[0] >= 0.88

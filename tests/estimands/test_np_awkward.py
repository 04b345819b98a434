"""Awkward input gets a right answer, or a refusal that names the cause."""

import numpy as np
import polars as pl
import pytest

import kernel_brute_force as brute
from surveyframe import (
    Direct,
    Misclassification,
    SurveyDesign,
    SurveyError,
    datasets,
    draw,
    np_curve,
    np_total,
    np_weights,
)

FRAME = datasets.superpopulation("sine", 400, sd=0.2, seed=1).with_columns(
    g=pl.Series(["a", "b"] * 200), tied=pl.int_range(400) % 5, psu=pl.int_range(400) // 4
)
SAMPLE = FRAME.head(40)
DESIGN = SurveyDesign(SAMPLE, population=FRAME)
ROW = pl.int_range(pl.len())


def changed(**columns):
    frame = FRAME.with_columns(**columns)
    return SurveyDesign(frame.head(40), population=frame)


def relabelled(rows):
    return changed(g=pl.when(ROW.is_in(rows)).then(pl.lit("rare")).otherwise("g"))


def estimate(design=DESIGN, formula="y ~ x", **options):
    return np_total(design, formula, **options)["estimate"].item()


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("kernel", brute.KERNEL_NAMES)
def test_degenerate_auxiliaries(kernel, degree):
    options = {"kernel": kernel, "degree": degree, "trend": False}
    assert estimate(changed(x=0.1), boost=1, **options) == pytest.approx(400 * SAMPLE["y"].mean())
    assert estimate(changed(x=0.1), kernel=kernel) == pytest.approx(400 * SAMPLE["y"].mean())
    # The five tied values are equally common in the sample and in the population.
    assert estimate(formula="y ~ tied", bandwidth=0.01, **options) == pytest.approx(10 * SAMPLE["y"].sum())
    nearest = np.abs(FRAME["x"].to_numpy()[:, None] - SAMPLE["x"].to_numpy()).argmin(axis=1)
    assert estimate(bandwidth=1e-9, **options) == pytest.approx(SAMPLE["y"][nearest].sum())


def test_a_repeated_auxiliary_only_narrows_the_kernel():
    twice = estimate(changed(copy=pl.col("x")), "y ~ x + copy", bandwidth=0.1 * 2**0.5, degree=1)
    assert twice == pytest.approx(estimate(bandwidth=0.1, degree=1))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_far_outlier_takes_the_nearest_sampled_value(kernel):
    near, far = (
        np_total(
            changed(x=pl.when(ROW == 399).then(x).otherwise("x")), "y ~ x", bandwidth=0.2, kernel=kernel, trend=False
        )
        for x in (SAMPLE["x"][0], 2000.0)
    )
    replaced = np_curve(DESIGN, "y ~ x", at=SAMPLE["x"][0], bandwidth=0.2, kernel=kernel, trend=False)["estimate"]
    assert (far["estimate"] - near["estimate"] + replaced).item() == pytest.approx(SAMPLE.sort("x")["y"][-1])
    assert (near["n_extrapolated"].item(), far["n_extrapolated"].item()) == (0, 1)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ log(x)", "y ~ x + tied + factor(psu > 4)"])
def test_single_precision_on_one_side(formula):
    narrow = FRAME.cast({"x": pl.Float32, "psu": pl.Float32})
    expected = pytest.approx(estimate(formula=formula), rel=1e-5)
    assert estimate(formula=formula, population=narrow) == expected
    assert estimate(SurveyDesign(narrow.head(40), population=FRAME), formula) == expected


def test_a_cell_of_one_sampled_unit_has_an_estimate_and_no_error():
    design = relabelled([0, 100, 200])
    result = np_total(design, "y ~ x", by="~g")
    assert result.row(2)[:4] == ("rare", "y", pytest.approx(3 * SAMPLE["y"][0]), None)
    assert result["std_error"].count() == 2
    for booster in ("adaboost", "l2"):
        assert "one sampled PSU" in np_total(design, "y ~ x + g", boost=1, booster=booster, trend=False)["note"].item()
        assert np_total(design, "y ~ x + g", boost=1, booster=booster)["std_error"].item() > 0  # it is pooled
    assert np_curve(design, "y ~ x + g").filter(g="rare")["std_error"].to_list() == [None]
    assert np_total(relabelled([0]), "y ~ x + g")["std_error"].item() > 0  # that cell is a census


def test_a_domain_that_is_one_sampled_cluster_is_known_exactly():
    design = draw(FRAME, 10, cluster="~psu", seed=1)
    result = np_total(design, "y ~ x", by="~psu").filter(pl.col("n") > 0)
    sums = design.data.group_by("psu").agg(pl.sum("y")).sort("psu")
    assert result["estimate"].to_list() == pytest.approx(sums["y"].to_list())
    assert result["std_error"].max() == 0
    assert np_total(design, "y ~ x", by="~psu", device=Direct())["std_error"].count() == 0


def test_cells_from_a_formula():
    grouped = estimate(changed(high=pl.col("tied") > 2), "y ~ x + factor(high)")
    assert estimate(formula="y ~ x + cut(tied, c(-1, 2, Inf))") == pytest.approx(grouped)
    assert estimate(formula="y ~ x + relevel(g, 'b')") == pytest.approx(estimate(formula="y ~ x + g"))


def test_domains_with_nothing_to_fit():
    result = np_total(changed(y=pl.when(g="b").then("y")), "y ~ x + tied", by="~g", na_rm=True, vcov=True)
    assert result.select("estimate", "n", "bandwidth").row(0) == (None, 0, None)
    assert result["estimate"][1] == pytest.approx(estimate(DESIGN.filter(g="b"), "y ~ x + tied"))


def test_a_missing_level_is_a_cell():
    assert estimate(changed(g=pl.when(g="b").then("g")), "y ~ x + g") == pytest.approx(estimate(formula="y ~ x + g"))


def test_clashing_names_survive():
    design = changed(weight=pl.col("y"), estimate=pl.col("x"), n=pl.col("g"))
    assert np_weights(design, "weight ~ x")["by_weight"].equals(SAMPLE["y"])
    assert np_curve(design, "y ~ estimate").columns[:2] == ["by_estimate", "estimate"]
    assert np_total(design, "y ~ x", by="n").columns[0] == "by_n"


@pytest.mark.parametrize("approach", ["model", "assisted"])
def test_a_design_without_weights_takes_its_size_from_the_frame(approach):
    result = estimate(SurveyDesign(SAMPLE), population=FRAME, approach=approach)
    assert result == pytest.approx(estimate(approach=approach))


def test_rounded_weights_and_random_sizes_still_match_the_frame():
    for given in ({"weights": pl.lit(10.8)}, {"weights": pl.lit(11.0)}, {"probs": pl.lit(0.093)}):
        assert estimate(SurveyDesign(FRAME.head(37), **given), population=FRAME) > 0
    skewed = FRAME.with_columns(size=pl.Series(np.random.default_rng(2).lognormal(0, 1.2, 400)))
    for seed in range(40):
        assert estimate(draw(skewed, 30, method="hartley-rao", size="~size", seed=seed), bandwidth=0.1) > 0


WEIGHTED = SurveyDesign(SAMPLE, weights=8 + pl.col("tied") * 1.0)
REPLICATES = DESIGN.as_replicates()
SUPPLIED = SurveyDesign.from_replicates(REPLICATES.to_frame(), **REPLICATES.replicate_spec)


@pytest.mark.parametrize(
    ("design", "formula", "options", "words"),
    [
        (SurveyDesign(SAMPLE), "y ~ x", {}, "population"),
        (DESIGN, "y ~ x", {"population": 400}, "population frame"),
        (DESIGN, "y ~ x", {"population": FRAME.tail(360)}, "leaves out sampled units"),
        (DESIGN, "y ~ tied + x", {"population": FRAME.tail(360)}, "leaves out sampled units"),
        (DESIGN, "y ~ tied", {"population": FRAME.tail(360)}, "360 units"),
        (DESIGN, "y ~ x", {"population": FRAME.head(399)}, "399 units"),
        (DESIGN, "y ~ x", {"population": FRAME.clear()}, "fewer units"),
        (WEIGHTED, "y ~ x", {"population": FRAME.head(300)}, "300 units"),
        (WEIGHTED, "y ~ x", {"population": pl.concat([FRAME, FRAME])}, "800 units"),
        (DESIGN, "y ~ x", {"population": FRAME.drop("x")}, "'x'"),
        (DESIGN, "y ~ x", {"population": FRAME.cast({"x": pl.String})}, "numeric in only one"),
        (DESIGN, "y ~ x", {"population": FRAME.with_columns(x=None)}, "400 missing"),
        (DESIGN, "y ~ x", {"population": FRAME.with_columns(x=pl.when(ROW < 399).then("x"))}, "1 missing"),
        (DESIGN.filter(pl.col("y") > 1), "y ~ x", {"population": FRAME.drop("y")}, "filtered"),
        (DESIGN.filter(g="c"), "y ~ x", {}, "nothing to fit"),
        (changed(y=pl.when(ROW > 0).then("y")), "y ~ x", {}, "na_rm"),
        (changed(y=None), "y ~ x", {"na_rm": True}, "nothing to fit"),
        (changed(x=pl.col("x") * 1e200), "y ~ x", {}, "beyond"),
        (changed(x=pl.when(ROW < 399).then("x").otherwise(1e200)), "y ~ x", {}, "beyond"),
        (changed(x=pl.date(2020, 1, 1)), "y ~ x", {}, "Date"),
        (DESIGN, "~x", {}, "two sides"),
        (DESIGN, "y ~ g", {}, "no numeric auxiliary"),
        (DESIGN, "g ~ x", {}, "categorical"),
        (DESIGN, "y ~ scale(x)", {}, "other rows"),
        (DESIGN, "y ~ x + tied + psu + I(x^2)", {}, "limit is 3"),
        (DESIGN, "y ~ x", {"by": pl.col("x") > pl.col("x").median()}, "other rows"),
        (DESIGN, "y ~ x", {"bandwidth": 1e-320}, "bandwidths"),
        (DESIGN, "y ~ x", {"bandwidth": 0}, "bandwidth"),
        (DESIGN, "y ~ x", {"bandwidth": "silverman"}, "bandwidth"),
        (DESIGN, "y ~ x", {"bandwidth": [1, 2]}, "one for each"),
        (DESIGN, "y ~ x", {"boost": -1}, "boost"),
        (DESIGN, "y ~ x", {"boost": 10**6}, "limit"),
        (DESIGN, "y ~ x", {"booster": "xgboost"}, "booster"),
        (DESIGN, "y ~ x", {"kernel": "cosine"}, "kernel"),
        (DESIGN, "y ~ x", {"degree": 2}, "degree"),
        (DESIGN, "y ~ x", {"trend": "no"}, "trend"),
        (DESIGN, "y ~ x", {"approach": "design"}, "approach"),
        (DESIGN, "y ~ x", {"device": "warner"}, "device"),
        (DESIGN, "g ~ x", {"device": Misclassification([[0.8, 0.2], [0.2, 0.8]], ["a", "b"])}, "one hidden"),
        (SUPPLIED, "y ~ x", {"population": FRAME}, "cluster="),
        (SurveyDesign(SAMPLE, ids="psu"), "y ~ x", {"population": FRAME, "cluster": "~1"}, "splits"),
        (SAMPLE, "y ~ x", {}, "SurveyDesign"),
    ],
)
def test_refusals(design, formula, options, words):
    with pytest.raises(SurveyError, match=words):
        np_total(design, formula, **options)


@pytest.mark.parametrize(
    ("formula", "at", "words"),
    [
        ("y ~ x", [], "no points"),
        ("y ~ x", [0.5, None], "missing"),
        ("y ~ x", "middle", "at must be"),
        ("y ~ x", {"z": [1]}, "lacks 'x'"),
        ("y ~ x + tied", [0.1, 0.2], "at must be"),
        ("y ~ x + g", {"x": [0.5], "g": ["c"]}, "g = c"),
        ("y ~ x", np.zeros(1_000_001), "limit"),
    ],
)
def test_the_curve_refuses_points(formula, at, words):
    with pytest.raises(SurveyError, match=words):
        np_curve(DESIGN, formula, at=at)


def test_points_of_a_logarithm_in_the_column_s_units_are_refused():
    design = changed(size=(pl.col("x") * 5).exp())
    with pytest.raises(SurveyError, match=r"at=\{'size'"):
        np_curve(design, "y ~ log(size)", at=[20, 100])
    by_column, by_term = (np_curve(design, "y ~ log(size)", at=at) for at in ({"size": [20.0]}, [np.log(20)]))
    assert by_column["estimate"].item() == pytest.approx(by_term["estimate"].item())

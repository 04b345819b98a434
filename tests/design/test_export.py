"""Designs written out with `to_frame` and `replicate_spec`, and rows that have a weight only in replicates."""

import json

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from reference.stored.make import HERE, figures
from surveyframe import DesignError, SurveyDesign, SurveyError
from surveys import CLUSTERS, assert_same, clustered, households, supplied

NUMBERS = ["estimate", "std_error"]
STORED = json.loads((HERE / "designs.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("read", [pl.read_csv, pl.scan_csv])
@pytest.mark.parametrize("name", STORED)
def test_a_design_stored_by_the_first_release_gives_the_same_figures(name, read):
    design = SurveyDesign.from_replicates(read(HERE / f"{name}.csv"), **STORED[name]["spec"])
    assert_same(design.data, pl.read_csv(HERE / f"{name}.csv"))
    for verb, rows in figures(design).items():
        np.testing.assert_allclose(rows, STORED[name]["figures"][verb], rtol=1e-9)


def with_negative_weights():
    totals = {"Intercept": 6000, "age": 6000 * 30}
    design = sf.calibrate(clustered(), "~age", totals=totals)
    assert design.weights.min() < 0
    return design


def test_negative_weights_of_a_calibration_are_read_back():
    design = with_negative_weights().as_replicates()
    assert_same(sf.svy_mean(supplied(design), "~income"), sf.svy_mean(design, "~income"))


@pytest.mark.parametrize("columns", ["^weight$", "^(weight|replicate_.*)$"])
def test_a_negative_code_for_missing_is_still_refused(columns):
    design = clustered().as_replicates()
    frame = design.to_frame().with_columns(pl.when(pl.col("age") > 20).then(pl.col(columns)).otherwise(-9))
    with pytest.raises(DesignError, match="such as -9"):
        SurveyDesign.from_replicates(frame, **design.replicate_spec)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("structure", [{"population": 300}, {**CLUSTERS, "fpc": "~N1"}])
def test_an_fpc_is_stored_so_that_noise_and_later_phases_are_restored(structure, lazy):
    device = sf.Warner(0.8)
    design = SurveyDesign(households(), **structure).as_replicates().filter("~age > 20")
    frame, spec = design.to_frame(), json.loads(json.dumps(design.replicate_spec))
    assert ("sampling_fraction" in frame) == ("fpc" in structure)
    again = SurveyDesign.from_replicates(frame.lazy() if lazy else frame, **spec)
    assert_same(*(sf.rr_mean(each, "~employed", device=device, by="~sex") for each in (again, design)), NUMBERS)
    adjusted = (sf.adjust_nonresponse(each, "responded ~ sex") for each in (again, design))
    errors = [sf.svy_mean(each, "~income")["std_error"].item() for each in adjusted]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


def with_reserve(lazy=False, **columns):
    """Every tenth row has a weight in the replicates alone."""
    i = np.arange(1, 41)
    frame = pl.DataFrame({"y": 3 * np.sin(i) + 9 * (i % 10 == 0), "w": np.where(i % 10 == 0, 0, 1 + i % 3)})
    frame = frame.hstack(pl.DataFrame(1.0 + np.outer(i, np.arange(1, 9)) % 4)).with_columns(**columns)
    return SurveyDesign.from_replicates(
        frame.lazy() if lazy else frame, weights="w", replicates="^column_.*$", method="bootstrap"
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_a_row_of_weight_zero_counts_in_its_replicates_and_not_in_n(lazy):
    # R: svymean(~y, svrepdesign(type = "bootstrap", combined.weights = TRUE, ...))
    design = with_reserve(lazy)
    for result in (sf.svy_mean(design, "~y"), sf.svy_glm(design, "y ~ 1")):
        assert result.select("std_error", "n").row(0) == pytest.approx((0.173997987345, 36))
    assert design.summary()["n"].item() == 36


@pytest.mark.parametrize("lazy", [False, True])
def test_such_a_row_may_lack_a_value(lazy):
    design = with_reserve(lazy, y=pl.when(pl.col("w") > 0).then("y"), other=pl.when(pl.col("w") != 1).then("y"))
    for verb, formula in ((sf.svy_mean, "~y"), (sf.svy_quantile, "~y"), (sf.svy_glm, "y ~ 1")):
        assert_same(verb(design, formula), verb(design.filter("~w > 0"), formula))
    with pytest.raises(SurveyError, match="12 missing"):
        sf.svy_mean(design, "~other")


def test_such_a_row_moves_no_estimate():
    design = with_reserve(g=pl.col("y") > 0, high=pl.col("y") > 1)
    for call in (
        lambda d: sf.svy_quantile(d, "~y", q=[0, 0.5, 1]),
        lambda d: sf.svy_var(d, "~y", by="~g"),
        lambda d: sf.svy_prop(d, "~high"),
        lambda d: sf.svy_ttest(d, "y ~ g"),
    ):
        assert_same(call(design), call(design.filter("~w > 0")), ["estimate", "n"])


def test_a_weight_trimmed_to_zero_takes_part_in_later_steps_of_its_replicates():
    def weigh(lower):
        design = sf.trim_weights(with_negative_weights(), lower=lower)
        return sf.post_stratify(design, "~sex", totals={"f": 3000, "m": 3000}).as_replicates("jkn")

    assert_same(*(sf.svy_total(weigh(lower), "~income + sex") for lower in (0, 1e-9)), NUMBERS, 1e-6)


def test_such_a_row_shapes_no_hidden_distribution_and_counts_in_its_replicates():
    design, device = with_reserve(z=(pl.col("y") + 4) ** 2), sf.DeviceI(a=[1, 2], b=[1, 5])
    for verb, points in ((sf.rr_quantile, {"q": [0.4]}), (sf.rr_cdf, {"at": [8]})):
        kept, dropped = (verb(each, "~z", device=device, **points) for each in (design, design.filter("~w > 0")))
        assert_same(kept, dropped, ["estimate", "n"])
    assert kept["std_error"].item() != pytest.approx(dropped["std_error"].item())


def test_such_a_row_is_in_no_histogram():
    design = with_reserve()
    for chart in (sf.plot_weights, lambda each: sf.plot_histogram(each, "~y")):
        assert chart(design).to_dict(validate=False) == chart(design.filter("~w > 0")).to_dict(validate=False)


def test_such_a_row_is_in_no_kernel_fit_and_its_residual_counts():
    design = with_reserve(x=pl.int_range(40) * 1.0)
    frame = {"population": pl.DataFrame({"x": np.arange(design.weights.sum()) % 40, "w": 1}), "cluster": "~1"}
    both = design, design.filter("~w > 0")
    assert_same(*(sf.np_curve(each, "y ~ x", at=[9, 20], cluster="~1") for each in both), ["estimate"])
    kept, dropped = (sf.np_total(each, "y ~ x", **frame) for each in both)
    assert_same(kept, dropped, ["estimate", "n"])
    assert kept["std_error"].item() != pytest.approx(dropped["std_error"].item())
    assert np.isfinite(kept["std_error"].item())


def test_a_stratum_taken_whole_keeps_its_device_s_error():
    device = sf.Warner(0.9)
    data = households().with_columns(N=pl.len().over("sex") * (1 + 9 * (pl.col("sex") == "m")))
    design = SurveyDesign(data, strata="~sex", fpc="~N").as_replicates()
    design = design.with_columns(z=device.scramble(data["employed"], seed=1))
    reread = SurveyDesign.from_replicates(design.to_frame(), **design.replicate_spec)
    fits = [sf.rr_glm(each, "z ~ age", device=device, by="~sex") for each in (design, reread)]
    assert fits[1]["std_error"].min() > 0
    assert_same(*fits, NUMBERS)

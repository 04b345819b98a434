"""The default intervals of a trait in a split sample, and of a hidden variance."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveys import assert_same

ARMS = {"open": sf.Direct(), "hidden": sf.Crosswise(0.25)}
SPLIT = {"device": ARMS, "device_by": "arm"}


def split_samples(share, copies, n=100):
    rng, size = np.random.default_rng(0), copies * n
    z = [device.scramble(rng.random(size) < share, seed=rng).cast(pl.Float64) for device in ARMS.values()]
    return pl.DataFrame({"z": pl.concat(z), "arm": np.repeat(list(ARMS), size), "copy": np.arange(2 * size) % copies})


def coverage(result, truth):
    return result.select((pl.col("conf_low") <= truth) & (pl.col("conf_high").fill_null(np.inf) >= truth)).mean().item()


def test_each_arm_has_the_interval_of_its_own_device():
    design = sf.SurveyDesign(split_samples(0.05, 1))
    by_arm = sf.rr_mean(design, "z", by="arm", **SPLIT)
    for arm, device in ARMS.items():
        assert_same(by_arm.filter(arm=arm).drop("arm"), sf.rr_mean(design.filter(arm=arm), "z", device=device))
    lazily = sf.rr_mean(sf.SurveyDesign(design.data.lazy()), "z", by="arm", overall=True, **SPLIT)
    assert_same(lazily, sf.rr_mean(design, "z", by="arm", overall=True, **SPLIT))


def test_an_open_question_has_wilson_s_interval():
    result = sf.rr_mean(sf.SurveyDesign(pl.DataFrame({"z": [0] * 96})), "z", device=sf.Direct(), df=np.inf)
    assert result.select("conf_low", "conf_high").row(0) == pytest.approx(
        stats.binomtest(0, 96).proportion_ci(method="wilson")
    )


def test_an_open_count_is_no_trait_even_where_it_is_0_or_1():
    design = sf.SurveyDesign(pl.DataFrame({"z": [0, 1, 1, 0, 5, 2], "g": list("aaabbb")}))
    got = sf.rr_mean(design, "z", device=sf.Direct(), by="g")
    assert_same(got, sf.svy_mean(design, "z", by="g", interval="skew"), ["conf_low", "conf_high"])


@pytest.mark.parametrize("by", [["arm", "copy"], ["copy"]])
def test_a_rare_trait_is_covered_in_a_split_sample(by):
    result = sf.rr_mean(sf.SurveyDesign(split_samples(0.01, 500), strata="copy"), "z", by=by, **SPLIT)
    assert coverage(result, 0.01) > 0.92
    assert 0 <= result["conf_low"].min() < result["conf_high"].max() <= 1


def test_an_arm_that_contradicts_its_device_is_noted():
    frame = split_samples(0.3, 1, 2000).with_columns(z=pl.when(arm="hidden").then(0).otherwise("z"))
    notes = sf.rr_mean(sf.SurveyDesign(frame), "z", by="arm", **SPLIT)["note"]
    assert notes.str.contains("contradict").to_list() == [True, None]


def test_the_variance_of_a_long_tailed_amount_is_covered():
    rng, device = np.random.default_rng(1), sf.DeviceI(a=[1, 2, 3, 4], b=[1, 3, 5])
    z = device.scramble(rng.lognormal(0, 0.8, 400 * 500), seed=rng)
    design = sf.SurveyDesign(pl.DataFrame({"z": z, "copy": np.arange(len(z)) % 400}), strata="copy")
    result = sf.rr_var(design, "z", device=device, by="copy")
    assert coverage(result, stats.lognorm.var(0.8)) > 0.92
    assert result["conf_low"].min() >= 0
    open_ended = result.filter(pl.col("conf_high").is_null())
    assert open_ended.height < 300
    assert open_ended["note"].str.contains("no upper limit").all()

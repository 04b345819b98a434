"""The hidden distribution of amounts as people have them: rounded, counted, spiked and skewed."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from surveyframe import (
    Device,
    DeviceI,
    DeviceII,
    EichhornHayre,
    Scrambled,
    SurveyDesign,
    SurveyError,
    Warner,
    rr_cdf,
    rr_posterior,
    rr_quantile,
    rr_transform,
)

CARDS = DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900])
SMALL_CARDS = DeviceI(a=[1, 2, 3, 4], b=[0, 1, 2, 5])
MULTIPLIER = EichhornHayre(stats.uniform(0.5, 1))
NOISE = Scrambled(plus=stats.norm(0, 500))
SHARES = [0.25, 0.5, 0.9]

_rng, _size = np.random.default_rng(0), 50_000
_step = _rng.choice([1, 10, 40, 100, 500], _size)
HOURS = np.round(_rng.gamma(14, 160, _size) / _step) * _step
SKEWED = _rng.lognormal(7, 1, _size)
WITH_ZEROS = SKEWED * (_rng.random(_size) > 0.4)
COUNTS = _rng.negative_binomial(1, 0.2, _size)
SPIKED = np.where(_rng.random(_size) < 0.6, _rng.normal(1700, 40, _size), _rng.uniform(0, 2500, _size))

#: The amounts, the device, thresholds, and the most that the CDF's intervals may be wide on average.
CASES = {
    "rounded": (HOURS, CARDS, [1500, 1999, 2000, 2500], 0.2),
    "rounded-device-two": (HOURS, DeviceII(0.6, [1500, 2000, 3000]), [1500, 1999, 2000, 2500], 0.15),
    "spiked": (SPIKED, CARDS, [1000, 1650, 1700, 1800], 0.2),
    "skewed": (SKEWED, CARDS, [400, 1100, 4000], 0.15),
    "zeros": (WITH_ZEROS, MULTIPLIER, [0, 500, 2000], 0.15),
    "counts": (COUNTS, SMALL_CARDS, [0, 1, 4, 10], 0.12),
    "counts-multiplied": (COUNTS, MULTIPLIER, [0, 1, 4, 10], 0.15),
    "counts-and-a-die": (COUNTS, Scrambled(plus=[1, 2, 3, 4, 5, 6]), [0, 1, 4, 10], 0.17),
}


def samples(amounts, device, n, count, seed=1):
    """Many samples at once, each a stratum."""
    rng = np.random.default_rng(seed)
    y = rng.choice(amounts, n * count)
    rows = pl.DataFrame({"y": y, "z": device.scramble(y, seed=rng), "copy": np.arange(n * count) // n})
    return SurveyDesign(rows, strata="copy")


def covered(result, truth):
    low, high = (result[name].to_numpy().reshape(-1, np.shape(truth)[-1]) for name in ("conf_low", "conf_high"))
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize(("population", "device", "at", "widest"), CASES.values(), ids=CASES)
def test_intervals_cover_and_the_posterior_beats_r(population, device, at, widest):
    design = samples(population, device, 600, 30)
    shares = rr_cdf(design, "z", at=at, device=device, by="copy")
    hits = covered(shares, (population[:, None] <= at).mean(axis=0))
    assert hits.mean() >= 0.9
    assert hits.mean(axis=0).min() >= 0.8
    assert (shares["conf_high"] - shares["conf_low"]).mean() < widest
    quantiles = rr_quantile(design, "z", q=SHARES, device=device, by="copy")
    assert covered(quantiles, np.quantile(population, SHARES, method="inverted_cdf")).mean() >= 0.9
    few = design.filter(pl.col("copy") < 10)
    posterior, unbiased = rr_posterior(few, "z", device=device, by="copy"), rr_transform(few, "z", device=device)
    assert ((posterior["z_posterior"] - posterior["y"]) ** 2).mean() < ((unbiased["z_r"] - unbiased["y"]) ** 2).mean()


def test_round_amounts_are_not_read_as_smaller_ones_in_a_large_sample():
    at = np.array([1000, 1500, 1999, 2000])
    result = rr_cdf(samples(HOURS, CARDS, 50_000, 1), "z", at=at, device=CARDS)
    assert result["estimate"].to_numpy() == pytest.approx((HOURS[:, None] <= at).mean(axis=0), abs=0.012)


def test_a_census_has_the_error_of_the_device_alone():
    design, at = samples(COUNTS, SMALL_CARDS, 400, 80), [0, 4]
    census = SurveyDesign(design.data.with_columns(size=400), strata="copy", fpc="size")
    truth = (design.data["y"].to_numpy().reshape(80, 400, 1) <= at).mean(axis=1)
    result = rr_cdf(census, "z", at=at, device=SMALL_CARDS, by="copy")
    errors = result["estimate"].to_numpy() - truth.ravel()
    assert np.mean((errors / result["std_error"].to_numpy()) ** 2) == pytest.approx(1, abs=0.3)


def test_clusters_and_weights_that_follow_the_amounts():
    """Clusters with large amounts are drawn three times as often."""
    rng, count, clusters = np.random.default_rng(2), 60, 60
    large = rng.random(count * clusters) < 0.75
    y = rng.poisson(np.where(large, 6, 2).repeat(10))
    rows = pl.DataFrame({"z": SMALL_CARDS.scramble(y, seed=rng), "w": np.where(large, 1, 3).repeat(10)})
    rows = rows.with_columns(psu=np.arange(len(y)) // 10, copy=np.arange(len(y)) // (10 * clusters))
    result = rr_cdf(
        SurveyDesign(rows, ids="psu", strata="copy", weights="w"), "z", at=[1, 4], device=SMALL_CARDS, by="copy"
    )
    assert 0.88 <= covered(result, (stats.poisson.cdf([1, 4], 2) + stats.poisson.cdf([1, 4], 6)) / 2).mean() < 1


def test_zeros_under_added_continuous_noise_are_null_with_the_reason():
    design = samples(WITH_ZEROS, NOISE, 1000, 10)
    result = rr_cdf(design, "z", at=[0, 1000], device=NOISE, by="copy")
    zeros = result.filter(at=0)
    assert zeros.select("estimate", "std_error", "conf_low", "conf_high").null_count().row(0) == (10,) * 4
    assert zeros["note"].str.contains("zeros answer just as small amounts").all()
    assert covered(result.filter(at=1000), [np.mean(WITH_ZEROS <= 1000)]).all()
    assert (rr_quantile(design, "z", q=0.25, device=NOISE, by="copy")["conf_low"] == 0).all()


def test_zeros_that_noise_cannot_hide_get_an_estimate():
    assert rr_cdf(samples(HOURS + 3000, NOISE, 1000, 1), "z", at=0, device=NOISE)["conf_high"].item() < 0.01


def test_whole_numbers_are_taken_only_where_the_answers_show_them():
    counted, measured = (samples(y, MULTIPLIER, 1000, 5) for y in (COUNTS, SKEWED / 400))
    assert (rr_quantile(counted, "z", device=MULTIPLIER, by="copy")["estimate"] % 1 == 0).all()
    assert (rr_quantile(measured, "z", device=MULTIPLIER, by="copy")["estimate"] % 1 > 0).all()


def test_the_interval_allows_for_whole_numbers_that_noise_hides():
    device, kids = Scrambled(plus=stats.norm(0, 1)), np.random.default_rng(3).poisson(3, 50_000)
    result = rr_cdf(samples(kids, device, 1000, 20), "z", at=[2, 3], device=device, by="copy")
    assert covered(result, stats.poisson.cdf([2, 3], 3)).mean() >= 0.9


def test_the_interval_allows_that_a_multiplied_peak_is_one_whole_number():
    rng = np.random.default_rng(4)
    hours = np.where(rng.random(50_000) < 0.45, 40, rng.normal(38, 12, 50_000).clip(1, 90).round())
    result = rr_cdf(samples(hours, MULTIPLIER, 1000, 25), "z", at=[39, 40], device=MULTIPLIER, by="copy")
    assert covered(result, (hours[:, None] <= [39, 40]).mean(axis=0)).mean(axis=0).min() >= 0.8


def test_the_cdf_rises_from_0_to_1():
    shares = rr_cdf(samples(HOURS, CARDS, 200, 1), "z", at=range(-100, 20_000, 50), device=CARDS)["estimate"].to_numpy()
    assert np.diff(shares).min() > -1e-12
    assert shares[[0, -1]] == pytest.approx([0, 1], abs=1e-12)


@pytest.mark.parametrize("population", [SKEWED, 1e4 + SPIKED / 100], ids=["long-tail", "far-from-zero"])
def test_the_posterior_keeps_the_extremes_of_a_small_sample_in_bounds(population):
    device = CARDS if population is SKEWED else Scrambled(plus=stats.uniform(0, 20))
    design = samples(population, device, 60, 40)
    posterior, unbiased = rr_posterior(design, "z", device=device, by="copy"), rr_transform(design, "z", device=device)
    assert ((posterior["z_posterior"] - posterior["y"]) ** 2).mean() < ((unbiased["z_r"] - unbiased["y"]) ** 2).mean()


VERBS = {
    "cdf": lambda design, **options: rr_cdf(design, "z", at=[1500, 2000], device=CARDS, **options),
    "quantile": lambda design, **options: rr_quantile(design, "z", q=[0.3, 0.6], device=CARDS, **options),
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_overall_rows_are_those_without_domains(verb):
    design = SurveyDesign(samples(HOURS, CARDS, 200, 2).data, population=400)
    result = verb(design, by="copy", overall=True, vcov=True)
    assert_frame_equal(result.filter(copy="Overall").select(verb(design).columns), verb(design))
    covariance = result["vcov"].struct.unnest().to_numpy()
    assert covariance == pytest.approx(covariance.T)
    assert np.sqrt(covariance.diagonal()) == pytest.approx(result["std_error"].to_numpy())


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_imputations_pool_by_rubins_rules(verb):
    frames = [samples(HOURS, CARDS, 200, 1, seed).data for seed in range(3)]
    each = np.array([verb(SurveyDesign(frame)).select("estimate", "std_error").to_numpy() for frame in frames])
    pooled = verb(SurveyDesign(frames[0]).with_imputations(frames))
    variance = (each[..., 1] ** 2).mean(axis=0) + (1 + 1 / 3) * each[..., 0].var(axis=0, ddof=1)
    assert pooled["estimate"].to_numpy() == pytest.approx(each[..., 0].mean(axis=0))
    assert pooled["std_error"].to_numpy() == pytest.approx(np.sqrt(variance))


def test_each_imputation_has_its_own_posteriors():
    frames = [samples(HOURS, CARDS, 50, 1, seed).data for seed in range(2)]
    rows = rr_posterior(SurveyDesign(frames[0]).with_imputations(frames), "z", device=CARDS)
    each = pl.concat([rr_posterior(SurveyDesign(frame), "z", device=CARDS) for frame in frames])
    assert_frame_equal(rows.select(each.columns), each)
    assert rows["imputation"].to_list() == [1] * 50 + [2] * 50


@dataclass(frozen=True, repr=False)
class Borrowed(Device):
    """A user's own device, which has only the methods of the base class that it fills in."""

    original: Device

    def unbias(self, answers):
        return self.original.unbias(answers)


class BorrowedTrait(Borrowed):
    hides_trait = True

    def trait_likelihoods(self, answers):
        return self.original.trait_likelihoods(answers)


def test_an_own_device_is_right_or_refused_for_what_it_lacks():
    said = SurveyDesign(pl.DataFrame({"z": [1] * 40 + [0] * 60 + [None]}))
    assert_frame_equal(*(rr_posterior(said, "z", device=own) for own in (BorrowedTrait(Warner(0.75)), Warner(0.75))))
    for verb in (rr_posterior, rr_quantile):
        with pytest.raises(SurveyError, match="instructions"):
            verb(samples(HOURS, CARDS, 50, 1), "z", device=Borrowed(CARDS))


def test_a_heap_on_the_threshold_under_added_noise_is_covered():
    rng = np.random.default_rng(2)
    hours = np.where(rng.random(20_000) < 0.25, 2000, rng.normal(2000, 700, 20_000))
    device = Scrambled(plus=stats.norm(0, 300))
    shares = rr_cdf(samples(hours, device, 1000, 30), "z", at=[2000], device=device, by="copy")
    assert covered(shares, [np.mean(hours <= 2000)]).mean() >= 0.85

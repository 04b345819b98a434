"""Results' columns, and the estimators and intervals that have no exact counterpart in R."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_same, clustered, households

COMMON = ["estimate", "std_error", "conf_low", "conf_high", "cv", "df", "n"]


def test_columns_come_in_order():
    design = clustered()
    assert sf.svy_mean(design, "~income").columns == ["term", *COMMON, "note"]
    result = sf.svy_mean(design, "~income + sex", by="~edu", deff=True, vcov=True)
    assert result.columns == ["edu", "term", "level", *COMMON, "deff", "label", "vcov", "note"]
    assert result["edu"].dtype == households()["edu"].dtype
    assert result["label"].to_list()[:4] == ["school:income", "school:sex:f", "school:sex:m", "college:income"]
    assert sf.svy_quantile(design, "~income").columns == ["term", *COMMON, "quantile", "note"]
    assert sf.svy_table(design, "~sex + edu").columns == ["sex", "edu", *COMMON, "note"]


def test_a_table_normalized_by_a_term_is_a_proportion_by_it():
    table = sf.svy_table(clustered(), "~edu + sex", normalize="sex").sort("sex", "edu")
    assert_same(table, sf.svy_prop(clustered(), "~edu", by="~sex"), COMMON)


def test_correlation_is_the_contrast_of_its_moments():
    moments = sf.svy_mean(clustered(), "~age + income + I(age^2) + I(income^2) + I(age*income)", vcov=True)
    formula = "(`I(age*income)` - age * income) / sqrt((`I(age^2)` - age^2) * (`I(income^2)` - income^2))"
    assert_same(sf.svy_corr(clustered(), "~age + income"), sf.svy_contrast(moments, {"r": formula}), COMMON, 1e-8)


def test_korn_graubard_caps_the_effective_size():
    """Parker et al. (2017): the size is adjusted for degrees of freedom, and is at most the number of rows."""
    result = sf.svy_prop(clustered(), "~employed + responded + I(person == 1)", method="korn-graubard")
    p, error = result["estimate"].to_numpy(), result["std_error"].to_numpy()
    size = p * (1 - p) / error**2 * (stats.t.ppf(0.975, 213) / stats.t.ppf(0.975, 18)) ** 2
    assert size.min() < 214 < size.max()
    size = np.minimum(size, 214)
    np.testing.assert_allclose(result["conf_low"], stats.beta.ppf(0.025, size * p, size * (1 - p) + 1))
    np.testing.assert_allclose(result["conf_high"], stats.beta.ppf(0.975, size * p + 1, size * (1 - p)))


def test_the_likelihood_interval_ends_where_the_deviance_is_t_squared():
    p, error, *bounds = sf.svy_prop(clustered(), "~employed", method="likelihood").select(COMMON[:4]).row(0)
    for bound in bounds:
        deviance = 2 * p * (1 - p) / error**2 * stats.entropy([p, 1 - p], [bound, 1 - bound])
        assert deviance == pytest.approx(stats.t.ppf(0.975, 18) ** 2)


def test_the_skew_interval_moves_one_bound():
    y = np.array([1.0, 2, 2, 3, 4, 5, 30])
    design = SurveyDesign(pl.DataFrame({"y": y}))
    plain, skewed = (sf.svy_mean(design, "~y", interval=interval).row(0, named=True) for interval in ("t", "skew"))
    skewness = ((y - y.mean()) ** 3).sum() / ((y - y.mean()) ** 2).sum() ** 1.5
    shift = skewness * (2 * stats.t.ppf(0.975, 6) ** 2 + 1) / 3 * plain["std_error"]
    assert (skewed["conf_low"], skewed["conf_high"]) == pytest.approx((plain["conf_low"], plain["conf_high"] + shift))


@pytest.mark.parametrize(
    ("rule", "method"),
    [
        *[("hf1", "inverted_cdf"), ("hf2", "averaged_inverted_cdf"), ("hf4", "interpolated_inverted_cdf")],
        *[
            ("hf5", "hazen"),
            ("hf6", "weibull"),
            ("hf7", "linear"),
            ("hf8", "median_unbiased"),
            ("hf9", "normal_unbiased"),
        ],
    ],
)
def test_equal_weights_give_numpys_quantiles_in_every_domain(rule, method):
    shares = [0, 0.125, 0.25, 0.5, 0.875, 1]
    result = sf.svy_quantile(SurveyDesign(households()), "~visits + age", q=shares, rule=rule, by="~psu")
    groups = households().sort("psu").partition_by("psu")
    expected = [np.quantile(group[name], shares, method=method) for group in groups for name in ("visits", "age")]
    np.testing.assert_allclose(result["estimate"], np.ravel(expected))


def test_quantiles_allow_the_negative_weights_of_calibration():
    design = sf.calibrate(clustered(), "~age", totals={"Intercept": 6000, "age": 6000 * 62})
    assert design.weights.min() < 0
    for sex, found in sf.svy_quantile(design, "~income", by="~sex", q=0.3).select("sex", "estimate").rows():
        rows = design.filter(sex=sex).to_frame().sort("income")
        last_below = np.flatnonzero(rows["weight"].cum_sum() <= 0.3 * rows["weight"].sum())[-1]
        assert found == rows["income"][int(last_below) + 1]


def test_a_quantiles_interval_may_run_off_the_sample():
    row = sf.svy_quantile(SurveyDesign(pl.DataFrame({"y": range(20)})), "~y", q=0.95).row(0, named=True)
    assert (row["estimate"], row["conf_high"], row["std_error"]) == (18, None, None)
    assert "past the end" in row["note"]


def test_a_contrast_survives_sorting_and_spreads_nulls():
    means = sf.svy_mean(clustered(), "~income", by="~edu", vcov=True)
    gap = {"gap": pl.col("degree:income") - pl.col("school:income")}
    assert_same(sf.svy_contrast(means.filter(pl.col("edu") != "college").reverse(), gap), sf.svy_contrast(means, gap))
    one_psu = sf.svy_mean(
        clustered().with_columns(few=(pl.col("region") == "r0") & (pl.col("psu") == 1)), "~age", by="~few", vcov=True
    )
    result = sf.svy_contrast(one_psu, {"gap": "`true:age` - `false:age`", "double": "2 * `false:age`"})
    assert result["std_error"].to_list() == [None, pytest.approx(2 * one_psu["std_error"][0])]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: sf.svy_mean(d, "~hours"), "'hours' has 26 missing values. Pass na_rm=True"),
        (lambda d: sf.svy_mean(d, "~age", conf_level=95), "conf_level"),
        (lambda d: sf.svy_mean(d, "~age", df=0), "df"),
        (lambda d: sf.svy_prop(d, "~visits"), "0 or 1"),
        (lambda d: sf.svy_var(d, "~sex"), "numbers are needed"),
        (lambda d: sf.svy_quantile(d, "~age", q=50), "q must"),
        (lambda d: sf.svy_table(d, "~sex + edu", normalize="region"), "normalize"),
        (lambda d: sf.svy_contrast(sf.svy_mean(d, "~age"), {"a": "age"}), "vcov=True"),
        (lambda d: sf.svy_contrast(sf.svy_mean(d, "~age", vcov=True), {"a": "ago"}), "'ago'"),
    ],
)
def test_bad_requests_are_refused(call, words):
    with pytest.raises(SurveyError, match=words):
        call(clustered())


def test_a_contrast_is_right_for_an_estimate_near_zero():
    design = SurveyDesign(pl.DataFrame({"a": [0.1, 0.2, -0.3, 0], "b": [1.0, 2, -3, 8], "c": [-1.0, 1, 3, -3 + 4e-6]}))
    means = sf.svy_mean(design, "~a + b + c", vcov=True)
    assert_same(sf.svy_contrast(means, {"sum": "a + b"}), sf.svy_mean(design, "~I(a + b)"), COMMON)
    assert_same(sf.svy_contrast(means, {"ratio": "b / c"}), sf.svy_ratio(design, "~b", "~c"), COMMON, 1e-7)

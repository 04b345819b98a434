"""The forms of `totals=` and `shares=`, calibration within units and with a variance, and standardizing."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveyframe import ConvergenceError, SurveyDesign, SurveyError
from surveys import TOTALS, assert_same, clustered, households, totals

NUMBERS = ["estimate", "std_error"]
POLL = {"edu": {"school": 41.9, "college": 33.8, "degree": 24.2}, "sex": {"f": 51.6, "m": 48.5}}


def cells():
    return households().group_by("edu", "sex", maintain_order=True).agg(total=pl.col("age").sum())


@pytest.mark.parametrize("step", [sf.rake, sf.calibrate])
def test_a_frame_of_cells_gives_its_margins(step):
    margins = {name: dict(cells().group_by(name).agg(pl.col("total").sum()).rows()) for name in ("edu", "sex")}
    np.testing.assert_allclose(*(step(clustered(), "~edu + sex", totals=each).weights for each in (cells(), margins)))


def test_a_frame_of_cells_gives_the_total_of_a_number():
    ages = households().group_by("age").agg(total=30 * pl.len())
    found = sf.svy_total(sf.calibrate(clustered(), "~age", totals=ages), "~age")
    assert found["estimate"].item() == pytest.approx(30 * households()["age"].sum())


@pytest.mark.parametrize("step", [sf.rake, sf.calibrate, sf.post_stratify])
def test_counts_under_another_name_are_not_read_as_a_population(step):
    few = SurveyDesign(cells().head(6))
    with pytest.raises(SurveyError, match="'Freq': 'total'"):
        step(few, "~edu + sex", totals=cells().rename({"total": "Freq"}))


def test_the_population_size_has_either_spelling():
    for key in ("Intercept", "(Intercept)"):
        design = sf.calibrate(SurveyDesign(households(), population=900), "~age", totals={key: 1000, "age": 45_000})
        assert design.weights.sum() == pytest.approx(1000)
        assert sf.rake(clustered(), "~sex", totals={key: 6200, **totals("sex")}).weights.sum() == pytest.approx(6200)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: sf.rake(d, "~edu + sex", totals=TOTALS), "'age', which the formula does not use"),
        (lambda d: sf.post_stratify(d, "~sex", totals=totals("edu", "sex")), "'edu', which the formula does not"),
        (lambda d: sf.calibrate(d, "~age - 1", totals={"age": 1e5, "Intercept": 9}), "'Intercept', which the formula"),
        (lambda d: sf.rake(d, "~sex", totals={"Intercept": 7000, **totals("sex")}), "Intercept to 7000"),
        (lambda d: sf.calibrate(d, "~income", totals=households().with_columns(total=2)), "ambiguous"),
        (lambda d: sf.rake(d, "~sex", totals=totals("sex"), shares=totals("sex")), "not both"),
        (lambda d: sf.rake(d, "~sex", totals=totals("sex"), within="~hours"), "'hours' has 26 missing"),
        (lambda d: sf.calibrate(d, "~sex", totals=totals("sex"), variance="~visits"), "'visits' is .* not above 0"),
    ],
)
def test_totals_that_do_not_fit_are_named(call, words):
    with pytest.raises(SurveyError, match=words):
        call(clustered())


@pytest.mark.parametrize(
    ("keywords", "size"),
    [
        ({"totals": POLL}, 100),
        ({"totals": {name: {k: v / 100 for k, v in margin.items()} for name, margin in POLL.items()}}, 1),
        ({"totals": POLL, "bounds": (0.7, 1.4)}, households().height),
        ({"shares": POLL}, households().height),
    ],
)
def test_published_percentages_need_no_arithmetic(keywords, size):
    design = sf.rake(SurveyDesign(households()), "~edu + sex", **keywords)
    wanted = [41.9 / 99.9, 33.8 / 99.9, 24.2 / 99.9, 51.6 / 100.1, 48.5 / 100.1]
    np.testing.assert_allclose(sf.svy_mean(design, "~edu + sex")["estimate"], wanted)
    assert design.weights.sum() == pytest.approx(size)


@pytest.mark.parametrize(
    ("edu", "sex", "size"),
    [
        ((42, 34, 25), (51.6, 48.4), 100),
        ((260_400, 210_100, 150_300), (320_500, 300_400), 620_800),
        ((41.9, 33.8, 23.2), (51.6, 48.4), None),
        ((2600, 2100, 1494), (3200, 3000), None),
        ((3000, 2000, 1000), (3000, 4000), None),
    ],
)
def test_margins_may_differ_by_rounding_and_no_more(edu, sex, size):
    given = {"edu": dict(zip(TOTALS["edu"], edu, strict=True)), "sex": dict(zip("fm", sex, strict=True))}
    if size is None:
        with pytest.raises(ConvergenceError, match="more than rounding"):
            sf.rake(clustered(), "~edu + sex", totals=given)
    else:
        assert sf.rake(clustered(), "~edu + sex", totals=given).weights.sum() == pytest.approx(size)


@pytest.mark.parametrize("method", ["linear", "raking"])
def test_a_household_gets_one_factor_and_every_replicate_meets_the_totals(method):
    design = sf.adjust_nonresponse(
        clustered().with_columns(home=pl.struct("region", "psu", "ssu").rle_id()), "responded ~ edu"
    )
    weighted = sf.calibrate(design, "~sex + age", totals=totals("sex", "age"), method=method, within="~home")
    factors = design.data.with_columns(g=weighted.weights / design.weights).filter("responded")
    assert factors.group_by("home").agg(pl.col("g").max() - pl.col("g").min())["g"].max() < 1e-12
    for each in (weighted, weighted.as_replicates()):
        assert sf.svy_total(each, "~age").select(NUMBERS).row(0) == pytest.approx((TOTALS["age"], 0), abs=1e-3)


def test_a_variance_proportional_to_x_gives_the_ratio_estimator():
    for design in (clustered(), clustered().as_replicates()):
        found = sf.svy_total(sf.calibrate(design, "~age - 1", totals=totals("age"), variance="~age"), "~income")
        ratio = sf.svy_ratio(design, "~income", "~age").with_columns(pl.col(NUMBERS) * TOTALS["age"])
        assert_same(found, ratio, NUMBERS)


STEPS = {
    "post_stratify": lambda d: sf.post_stratify(d, "~factor(psu > 2)", totals=pl.concat([households()] * 30)),
    "rake": lambda d: sf.rake(d, "~edu + sex", shares=POLL, within="~interaction(region, psu)"),
    "calibrate": lambda d: sf.calibrate(d, "~age", totals={"Intercept": 6200, "age": 285_000}, variance="~log(age)"),
    "trim": lambda d: sf.trim_weights(d, upper=40),
    "standardize": lambda d: sf.standardize(d, "~edu", over="~sex", shares=TOTALS["edu"]),
    "cells": lambda d: sf.adjust_nonresponse(d, "responded ~ I(age > 40)"),
    "propensity": lambda d: sf.adjust_nonresponse(d, "responded ~ poly(age, 2) + edu", method="propensity"),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_weighted_design_can_be_pickled(step):
    for data in (households(), households().lazy()):
        design = STEPS[step](clustered(data))
        for each in (design, design.as_replicates("bootstrap", replicates=3, seed=1)):
            wanted = sf.svy_mean(each, "~income", by="~sex")
            assert_same(sf.svy_mean(pickle.loads(pickle.dumps(each)), "~income", by="~sex"), wanted)


def test_a_lazy_design_keeps_the_totals_that_it_was_given():
    given = {"sex": dict(TOTALS["sex"])}
    design = sf.rake(clustered(households().lazy()), "~sex", totals=given)
    given["sex"]["f"] = 1
    assert design.weights.sum() == pytest.approx(6200)


def standardized(design):
    return sf.standardize(design, "~edu", over="~sex", shares=TOTALS["edu"])


@pytest.mark.parametrize(
    "make", [clustered, lambda: clustered(households().lazy()), lambda: clustered().as_replicates()]
)
@pytest.mark.parametrize(
    "call",
    [
        lambda d, **keywords: sf.svy_mean(d, "~hours", **keywords),
        lambda d, **keywords: sf.svy_total(d, "~hours", by="~sex", **keywords),
        lambda d, **keywords: sf.svy_prop(d, "~I(hours > 35)", by="~sex", method="korn-graubard", **keywords),
        lambda d, **keywords: sf.svy_quantile(d, "~hours", **keywords),
        lambda d, **keywords: sf.svy_ttest(d, "hours ~ sex", **keywords),
        lambda d, **keywords: sf.fit_glm(d, "income ~ hours + sex", **keywords).margins("~sex"),
        lambda d, **keywords: sf.svy_cox(d, "Surv(hours, employed) ~ age", **keywords),
        lambda d, **keywords: sf.svy_ranktest(d, "hours ~ sex", **keywords),
    ],
)
def test_leaving_out_missing_values_after_standardizing_is_as_if_done_first(make, call):
    assert_same(call(standardized(make()), na_rm=True), call(standardized(make().filter("~!is.na(hours)"))))


def test_each_term_is_standardized_over_its_own_rows():
    design = standardized(clustered())
    apart = pl.concat([sf.svy_mean(design, term, na_rm=True) for term in ("~income", "~hours")])
    assert_same(sf.svy_mean(design, "~income + hours", na_rm=True), apart)


def test_terms_with_different_weights_have_no_covariance():
    with pytest.raises(SurveyError, match="drop_nulls"):
        sf.svy_mean(standardized(clustered()), "~income + hours", na_rm=True, vcov=True)


def test_korn_graubard_limits_of_an_adjusted_share_are_those_of_nchs():
    """Parker et al. (2017): the effective size compares the variance with that of a stratified simple random sample."""
    design = clustered().with_columns(high=pl.col("income") > 36)
    found = sf.svy_prop(standardized(design), "~high", by="~sex", method="korn-graubard").row(1, named=True)
    crude = sf.svy_prop(design.filter(sex="m"), "~high", by="~edu")
    shares = np.array(list(TOTALS["edu"].values())) / 6200
    n, p = found["n"], found["estimate"]
    size = (
        n * shares**2 @ (crude["estimate"] * (1 - crude["estimate"]) / crude["n"]).to_numpy() / found["std_error"] ** 2
    )
    size = min(size * (stats.t.ppf(0.975, n - 1) / stats.t.ppf(0.975, found["df"])) ** 2, n)
    limits = stats.beta.ppf([0.025, 0.975], [size * p, size * p + 1], [size * (1 - p) + 1, size * (1 - p)])
    assert (found["conf_low"], found["conf_high"]) == pytest.approx(limits)


@pytest.mark.parametrize(
    ("verb", "term"),
    [(sf.calibrate, "~scale(age)"), (sf.post_stratify, pl.col("age") > pl.col("age").median())],
    ids=["scale", "median"],
)
def test_a_term_that_depends_on_other_rows_has_no_total_in_a_frame(verb, term):
    design = SurveyDesign(households().head(60), population=households())
    with pytest.raises(SurveyError, match="depends on other rows"):
        verb(design, term)
    for usable in ("~cut(age, c(0, 45, Inf))", "~relevel(sex, 'm')"):
        assert verb(design, usable).weights.sum() == pytest.approx(households().height)

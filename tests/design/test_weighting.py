"""Weighting steps: what they reach, what they refuse, and their standard errors."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import ConvergenceError, SurveyDesign, SurveyError
from surveys import TOTALS, assert_same, clustered, households, simulate_households, totals

NUMBERS = ["estimate", "std_error"]


def test_the_published_file_gives_the_makers_errors(tmp_path):
    design = sf.adjust_nonresponse(clustered(), "responded ~ sex")
    design = sf.trim_weights(sf.rake(design, "~edu + sex", totals=totals("edu", "sex")), upper=60)
    design = design.as_replicates("bootstrap", replicates=100, seed=1)
    design.to_frame().write_parquet(tmp_path / "public.parquet")
    for data in (pl.read_parquet(tmp_path / "public.parquet"), pl.scan_parquet(tmp_path / "public.parquet")):
        public = SurveyDesign.from_replicates(data, **design.replicate_spec)
        assert_same(sf.svy_mean(public, "~income + edu"), sf.svy_mean(design, "~income + edu"))
        assert_same(*(sf.svy_quantile(d, "~income", by="~sex", df=18) for d in (public, design)), NUMBERS)


def test_steps_are_redone_whenever_the_replicates_are_made():
    def weigh(design):
        design = sf.adjust_nonresponse(design, "responded ~ age", method="propensity")
        return sf.trim_weights(
            sf.post_stratify(design, "~edu", totals=totals("edu")).filter(pl.col("age") > 25), upper=60
        )

    assert_same(weigh(clustered()).as_replicates().to_frame(), weigh(clustered().as_replicates()).to_frame())


def chain(design):
    design = sf.adjust_nonresponse(design, "responded ~ age + sex", method="propensity")
    design = sf.adjust_nonresponse(design, "I(visits != 1) ~ edu")
    design = sf.post_stratify(design, "~sex", totals=totals("sex"))
    return sf.standardize(design.filter(pl.col("age") > 22), "~edu", shares=TOTALS["edu"])


def test_a_chain_is_linearized_as_its_numerical_derivative():
    """A PSU's influence is the derivative of the whole pipeline by a factor on that PSU's weights."""

    def estimate(data):
        return sf.svy_mean(chain(clustered(data)), "~income")

    psus = households().select("region", "psu").unique(maintain_order=True)
    influence = []
    for region, psu in psus.rows():
        inside = (pl.col("region") == region) & (pl.col("psu") == psu)
        up, down = (estimate(households().with_columns(pl.col("w") * (1 + step * inside))) for step in (1e-4, -1e-4))
        influence.append((up["estimate"].item() - down["estimate"].item()) / 2e-4)
    variance = (
        psus.with_columns(z=np.array(influence)).group_by("region").agg(pl.len() * pl.col("z").var())["len"].sum()
    )
    assert estimate(households())["std_error"].item() == pytest.approx(np.sqrt(variance), rel=1e-6)


def test_many_margins_take_the_sparse_route():
    data = simulate_households(3, psus=[6] * 40).with_columns(band=pl.col("age") // 2)
    population = pl.concat([data, data.sample(fraction=3, with_replacement=True, seed=1)])
    design = sf.calibrate(clustered(data), "~factor(band) + region + sex:income", totals=population, method="raking")
    found = sf.svy_total(design, "~income", by="~sex")
    assert_same(found, population.group_by("sex").agg(estimate=pl.col("income").sum()).sort("sex"), ["sex", "estimate"])
    assert found["std_error"].max() < 1e-6


def test_every_form_of_totals_gives_the_same_weights():
    population = pl.concat([households().sample(fraction=5, with_replacement=True, seed=1), households()])
    cells = population.group_by("edu", "sex").len("total")
    mapping = {(edu, sex): count for edu, sex, count in cells.rows()}
    forms = [population, population.lazy(), cells, cells.to_pandas(), mapping, None]
    design = SurveyDesign(households(), weights="~w", population=population)
    first, *others = (sf.post_stratify(design, "~edu + sex", totals=totals).weights for totals in forms)
    for weights in (*others, sf.rake(design, "~edu:sex").weights, sf.calibrate(design, "~edu * sex").weights):
        np.testing.assert_allclose(weights, first)


def test_the_designs_own_population_is_filtered_with_it():
    schools = sf.datasets.schools()
    design = sf.draw(schools, 300, seed=1)
    weighted = sf.calibrate(design.filter(pl.col("meals") > 50), "~enrollment")
    assert weighted.weights.sum() == pytest.approx(schools.filter(pl.col("meals") > 50).height)
    with pytest.raises(SurveyError, match="cannot be filtered"):
        sf.calibrate(design.with_columns(meals=100 - pl.col("meals")).filter(pl.col("meals") > 50), "~enrollment")


@pytest.mark.parametrize("method", ["linear", "raking", "logit"])
def test_bounds_hold(method):
    design = sf.calibrate(
        clustered(), "~edu + sex + age", totals=totals("edu", "sex", "age"), method=method, bounds=(0.8, 1.3)
    )
    ratios = design.weights / households()["w"]
    assert ratios.is_between(0.8 - 1e-12, 1.3 + 1e-12).all()
    assert sf.svy_total(design, "~age")["estimate"].item() == pytest.approx(TOTALS["age"], rel=1e-10)


def test_trimming_keeps_the_total_within_narrow_bounds():
    weights = sf.trim_weights(clustered(), lower=28, upper=28.6).weights
    assert weights.is_between(28, 28.6).all()
    assert weights.sum() == pytest.approx(households()["w"].sum())


def test_a_group_that_all_responded_is_no_obstacle():
    data = households().with_columns(responded=pl.col("responded") | (pl.col("edu") == "school"))
    designs = (sf.adjust_nonresponse(clustered(data), "responded ~ edu", method=m) for m in ("cells", "propensity"))
    assert_same(*(sf.svy_mean(design, "~income") for design in designs), tolerance=1e-6)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda d: sf.rake(d, "~edu + sex", totals={"sex": TOTALS["sex"]}), "nothing for 'edu'"),
        (lambda d: sf.rake(d, "~sex", totals={"sex": {"f": 1, "M": 1}}), "nothing for 'sex = m'"),
        (lambda d: sf.rake(d, "~sex", totals={"sex": {"f": 1, "m": 1, "x": 1}}), "No sampled row has 'sex = x'"),
        (lambda d: sf.rake(d, "~sex", totals={"sex": {"f": 1, "m": 0}}), "not positive for 'sex = m'"),
        (lambda d: sf.rake(d, "~sex"), "no totals"),
        (lambda d: sf.rake(d, "~I(hours > 30)", totals=households()), "26 missing"),
        (
            lambda d: sf.rake(
                d.with_columns(twin="sex"), "~sex + twin", totals={**totals("sex"), "twin": {"f": 200, "m": 6000}}
            ),
            "twin = ",
        ),
        (lambda d: sf.calibrate(d, "~age", totals={"age": 1e5}), "'Intercept'"),
        (
            lambda d: sf.calibrate(d, "~age", totals={"age": 1e6, "Intercept": 6000}, method="raking"),
            "No raking weights",
        ),
        (lambda d: sf.calibrate(d, "~edu", totals=totals("edu"), bounds=(0.99, 1.02)), r"edu = .*bounds"),
        (lambda d: sf.rake(d, "~sex", totals={"sex": {"f": 5, "m": 5}}, bounds=(0.3, 3)), "add up to 10 "),
        (lambda d: sf.calibrate(d, "~edu", totals=totals("edu"), method="logit"), "bounds="),
        (lambda d: sf.post_stratify(d, "~sex", totals=pl.DataFrame({"sex": ["f", "m"], "Freq": [9, 8]})), "'total'"),
        (lambda d: sf.post_stratify(d, "~sex", totals=households().with_columns(total=1)), "ambiguous"),
        (lambda d: sf.trim_weights(d, upper=20), "upper=20"),
        (lambda d: sf.trim_weights(d, lower=40), "lower=40"),
        (lambda d: sf.standardize(d, "~edu", over="~region + psu", shares=TOTALS["edu"]), "region = r.*edu = "),
        (lambda d: sf.adjust_nonresponse(d, 'I(sex == "f") ~ sex'), "Nobody responded in 'sex = m'"),
        (lambda d: sf.adjust_nonresponse(d, 'I(sex == "f") ~ sex', method="propensity"), "no chance"),
    ],
)
def test_targets_that_cannot_be_met_are_named(step, words):
    for data in (households(), households().lazy()):
        with pytest.raises(SurveyError, match=words):
            step(clustered(data))


def test_a_replicate_that_loses_a_cell_is_named():
    rare = (pl.col("region") == "r0") & (pl.col("psu") == 2)
    design = sf.post_stratify(clustered().with_columns(rare=rare), "~rare", totals={True: 100, False: 6000})
    with pytest.raises(ConvergenceError, match=r"replicate 2.*rare = true"):
        design.as_replicates()


@pytest.mark.parametrize("method", ["linear", "raking"])
def test_huge_weights_reach_shares_exactly(method):
    shares = {"edu": {"school": 0.2, "college": 0.3, "degree": 0.5}, "sex": {"f": 0.4, "m": 0.6}}
    design = sf.calibrate(
        clustered(households().with_columns(pl.col("w") * 1e9)), "~edu + sex", totals=shares, method=method
    )
    np.testing.assert_allclose(sf.svy_total(design, "~edu + sex")["estimate"], [0.2, 0.3, 0.5, 0.4, 0.6], rtol=1e-10)


def test_a_replaced_column_is_not_calibrated_to_the_old_one():
    design = sf.draw(sf.datasets.schools(), 100, seed=1).with_columns(pl.col("meals") / 100)
    with pytest.raises(SurveyError, match="replaced 'meals'"):
        sf.calibrate(design, "~meals")


def test_totals_may_be_pandas_counts_under_the_columns_name():
    counts = households().to_pandas()["psu"].value_counts() * 10
    for design in (
        sf.calibrate(SurveyDesign(households()), "~factor(psu)", totals={"psu": counts}),
        sf.post_stratify(SurveyDesign(households()), "~psu", totals=counts),
    ):
        np.testing.assert_allclose(design.weights, 10)

"""Quantiles and models of a lazy design, which take several passes, give the eager results."""

import polars as pl
import pytest

import surveyframe as sf
from batches import in_small_batches
from surveyframe import SurveyDesign, SurveyError
from surveyframe.models import passes
from surveyframe.statistics import pieces
from surveyframe.statistics.quantiles import RULES
from surveys import assert_same, clustered, totals

HALVES = clustered().as_replicates("bootstrap", replicates=4, seed=3)
DESIGNS = {
    "clustered": clustered,
    "no clusters": lambda data: SurveyDesign(data, strata="~region", weights="~w"),
    "supplied": lambda data: SurveyDesign.from_replicates(data, **HALVES.replicate_spec),
    "raked": lambda data: sf.rake(SurveyDesign(data, weights="~w"), "~edu + sex", totals=totals("edu", "sex")),
}


@pytest.fixture
def data(monkeypatch):
    in_small_batches(monkeypatch, rows=120, parts=2)
    monkeypatch.setattr(pieces, "NEW_PIECES", 8)
    monkeypatch.setattr(pieces, "_FEWEST_PARTS", 6)
    monkeypatch.setattr(passes, "_PILOT_ROWS", 1)
    monkeypatch.setattr(passes, "_DOMAIN_PILOT_ROWS", 5)
    rare = (pl.int_range(pl.len()) == 77) * 1.5
    frame = HALVES.to_frame().sort("edu", "sex", descending=True)
    return frame.with_columns(rare=rare, twice=2 * pl.col("age"), block=pl.format("b{}", pl.col("age") // 3))


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "hf3"])
def test_every_quantile_rule_is_exact(data, rule):
    """With ties, and with equal weights, under which a share can lie on a step."""
    designs = [SurveyDesign(frame, ids="~psu", strata="~region") for frame in (data, data.lazy())]
    found = [sf.svy_quantile(d, "~hours + visits", q=[0, 0.25, 0.5, 1], rule=rule, na_rm=True) for d in designs]
    assert_same(*found, tolerance=1e-12)


@pytest.mark.parametrize("kind", DESIGNS)
def test_quantiles_in_domains_and_in_agg(data, kind):
    designs = [DESIGNS[kind](frame).filter(pl.col("age") > 20) for frame in (data, data.lazy())]
    for call in (
        lambda d: sf.svy_quantile(d, "~hours", q=[0.3, 0.9], by="~edu", overall=True, na_rm=True, rule="hf7"),
        lambda d: d.group_by("sex").agg(skew=sf.mean("income") / sf.median("income")),
    ):
        assert_same(*map(call, designs))


def test_quantiles_of_nothing_and_of_far_outliers(data):
    data = data.with_columns(none=pl.lit(None, pl.Float64), far=10.0 ** (pl.col("age") % 40) * pl.col("spend"))
    designs = [clustered(frame) for frame in (data, data.lazy())]
    assert_same(*(sf.svy_quantile(design, "~none + far", q=[0.1, 0.6], na_rm=True) for design in designs))
    assert_same(*(sf.svy_quantile(design.filter(pl.col("age") > 99), "~far", by="~sex") for design in designs))


@pytest.mark.parametrize("kind", DESIGNS)
def test_glms(data, kind):
    designs = [DESIGNS[kind](frame) for frame in (data, data.lazy())]
    for call in (
        lambda d: sf.svy_glm(d, "employed ~ hours + edu", family="binomial", na_rm=True),
        lambda d: sf.svy_glm(d, "income ~ age + twice + edu", by="~sex", overall=True, vcov=True),
        lambda d: sf.svy_glm(d, "visits ~ age + offset(log(spend))", family="poisson", by="~sex"),
    ):
        assert_same(*map(call, designs), tolerance=1e-7)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("income ~ rare + age + twice", "gaussian"),  # one row alone keeps `rare` from being aliased
        ("income ~ block + hours", "gamma"),  # many levels, which are kept as codes
        ("I(visits > 0 | edu == 'degree') ~ edu + age", "binomial"),  # separation
        ("sex ~ age", "binomial"),
        ("edu ~ income + sex", "ordinal"),
        ("edu ~ income + sex", "multinomial"),
        ("I(visits^2) ~ age", "negative-binomial"),
    ],
)
def test_awkward_models_and_other_families(data, formula, family):
    found = [sf.svy_glm(clustered(frame), formula, family=family, na_rm=True) for frame in (data, data.lazy())]
    assert found[0]["estimate"].is_not_null().any()
    assert_same(*found, tolerance=1e-6)


def test_a_model_with_plausible_values_an_empty_domain_and_missing_values(data):
    data = data.with_columns(hours=pl.when(pl.col("edu") != "degree").then("hours"))
    designs = [clustered(frame).with_imputations({"y": ["income", "spend"]}) for frame in (data, data.lazy())]
    assert_same(*(sf.svy_glm(design, "y ~ hours + sex", by="~edu", na_rm=True) for design in designs), tolerance=1e-7)
    with pytest.raises(SurveyError, match=f"'hours' has {data['hours'].null_count()} missing"):
        sf.svy_glm(designs[1], "y ~ hours", na_rm=False)


@pytest.mark.parametrize("kind", ["clustered", "supplied"])
@pytest.mark.parametrize("link", ["log", "logit", "cloglog"])
def test_a_group_of_all_ones_leaves_the_other_coefficients_as_in_memory(data, kind, link):
    data = data.with_columns(y=(pl.col("visits") > 2) | (pl.col("edu") == "degree"))
    found = [sf.svy_glm(DESIGNS[kind](frame), "y ~ edu", family="binomial", link=link) for frame in (data, data.lazy())]
    assert found[0]["std_error"][1] > 0
    assert_same(*found, tolerance=1e-6)

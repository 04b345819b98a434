"""Weighting leaves a lazy design streaming, with the eager results."""

import polars as pl
import pytest

import surveyframe as sf
from batches import in_small_batches
from surveyframe import ConvergenceError, SurveyDesign, SurveyError
from surveys import STAGES, TOTALS, assert_same, clustered, households, totals

HALVES = clustered().as_replicates("bootstrap", replicates=6, seed=3)
DESIGNS = {
    "clustered": clustered,
    "weights from fpc": lambda data: SurveyDesign(data, **{**STAGES, "weights": None}),
    "no clusters": lambda data: SurveyDesign(data, strata="~region", weights="~w"),
    "supplied": lambda data: SurveyDesign.from_replicates(data, **HALVES.replicate_spec),
}
YEARS = {f"{sex}.{age}": 50 + age for sex, age in households().select("sex", "age").unique().rows()}
STEPS = {
    "post-stratified": lambda d: sf.post_stratify(d, "~edu", totals=TOTALS["edu"]),
    "raked within a filter": lambda d: sf.rake(
        d.filter(pl.col("age") > 25), "~edu + sex", shares=totals("edu", "sex"), bounds=(0.2, 4)
    ).filter(pl.col("visits") < 4),
    "calibrated": lambda d: sf.calibrate(d, "~edu + age", totals=totals("edu", "age")),
    "two steps": lambda d: sf.post_stratify(
        sf.calibrate(d, "~age", totals={"Intercept": 6200, "age": 285_000}, method="raking"),
        "~sex",
        totals=TOTALS["sex"],
    ),
}


@pytest.fixture
def data():
    return HALVES.to_frame().sort("edu", "sex", descending=True)


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize("step", STEPS)
def test_weighted_sums_are_streamed(data, monkeypatch, kind, step):
    in_small_batches(monkeypatch, rows=70, parts=2)
    designs = [STEPS[step](DESIGNS[kind](frame)) for frame in (data, data.lazy())]
    for call in (
        lambda d: sf.svy_mean(d, "~hours + edu", by="~sex", na_rm=True, vcov=True, interval="skew"),
        lambda d: d.group_by("employed").agg(sf.count(), gap=sf.total("income") - sf.total("spend")),
    ):
        assert_same(*map(call, designs), tolerance=1e-8)


@pytest.mark.parametrize("kind", ["clustered", "no clusters"])
def test_many_post_strata_and_plausible_values(data, monkeypatch, kind):
    in_small_batches(monkeypatch, rows=70, parts=2)
    designs = [DESIGNS[kind](frame).with_imputations({"y": ["income", "spend"]}) for frame in (data, data.lazy())]
    weighted = [sf.post_stratify(design, "~interaction(sex, age)", totals=YEARS) for design in designs]
    assert_same(*(sf.svy_mean(design, "~y", by="~edu", overall=True) for design in weighted))


def test_targets_are_refused_at_once_and_by_name(data, monkeypatch):
    in_small_batches(monkeypatch, rows=70)
    design = clustered(data.lazy())
    with pytest.raises(SurveyError, match="nothing for 'sex = m'"):
        sf.rake(design, "~sex", totals={"sex": {"f": 10}})
    with pytest.raises(ConvergenceError, match="No raking weights reach"):
        sf.calibrate(design, "~age", totals={"Intercept": 6200, "age": 1}, method="raking")
    with pytest.raises(SurveyError, match=f"100 rows, too few for a population of the {data.height} sampled"):
        sf.post_stratify(design, "~sex", totals=households().head(100))
    with pytest.raises(ConvergenceError, match="fails in replicate"):
        sf.post_stratify(DESIGNS["supplied"](data.lazy()), "~interaction(sex, age)", totals=YEARS)

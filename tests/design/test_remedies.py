"""Each remedy that a message quotes is followed, and must give a design or a result with a standard error."""

import math
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import CLUSTERS, STAGES, TOTALS, households

DATA = households().with_columns(
    gap=pl.when(pl.col("person") > 1).then("w"), code=pl.col("edu").to_physical(), N=1e4, small=pl.col("p") / 2
)
REPLICATED = DATA.with_columns(
    (pl.col("w") * (1 + (pl.int_range(pl.len()) + i) % 3) / 2).alias(f"w{i}") for i in range(18)
)
POPULATION = pl.concat([DATA] * 28)
PEOPLE = pl.DataFrame({"person": [1, 2], "age": [1, 2]})
COUNTS = DATA.group_by("edu", "sex").agg(total=pl.len() * 9)


def design(data=DATA, **options):
    return SurveyDesign(data, **options)


def replicates(data=REPLICATED, **options):
    return SurveyDesign.from_replicates(data, **{"weights": "w", "replicates": r"^w\d+$", "method": "brr", **options})


def mending(make, bad, **mended):
    """A call with options that are refused, and the same with the remedy's. None leaves an option out."""
    good = {name: value for name, value in {**bad, **mended}.items() if value is not None}
    return lambda: make(**bad), lambda: make(**good)


def draw(**options):
    return sf.draw(DATA, **{"n": 20, "seed": 1, **options})


def resampled(method, **options):
    return design(**options).as_replicates(method, replicates=20, seed=1)


def joint(method):
    probs = sf.inclusion_probs(DATA["w"].head(6), 3)
    return design(DATA.head(3), joint=np.asarray(sf.joint_probs(probs, method=method))[:3, :3])


def calibrated(formula, totals=None, **options):
    return sf.calibrate(design(weights="w", **options), formula, totals=totals)


def post_stratified(totals):
    return sf.post_stratify(design(weights="w"), "~edu", totals=totals)


def halved(totals=None):
    return sf.calibrate(design(population=POPULATION).with_columns(pl.col("age") / 2), "~age", totals=totals)


def imputed(rows, **options):
    return design(NUMBERED, weights="w").with_imputations(rows, **options)


def second_phase(subset, lonely_psu="fail", **options):
    return design(NUMBERED, weights="w", lonely_psu=lonely_psu).two_phase(subset, **options)


def raked(**options):
    return sf.rake(design(weights="w"), "~edu + sex", **options)


NUMBERED = DATA.with_row_index()
STACKED = pl.concat(NUMBERED.select("index", pl.col("income") + copy, copy=copy) for copy in range(3))
DISAGREEING = {"edu": TOTALS["edu"], "sex": {"f": 51, "m": 49}}
CELLS = COUNTS.group_by("edu").agg(people=pl.sum("total"))
MULTIPLIERS = REPLICATED.with_columns(pl.col(r"^w\d+$") / pl.col("w"))
HOLES = REPLICATED.with_columns(w1="gap", w2=pl.col("gap").fill_null(math.nan))
PSUS = {"ids": "psu", "strata": "region"}
#: Words of the message; the call that is refused, and the one that follows the advice.
REMEDIES = {
    "weights= or probs=, not both": mending(design, {"weights": "w", "probs": "p"}, probs=None),
    "strata='~interaction(region, sex)'": mending(
        design, {"strata": "~region + sex"}, strata="~interaction(region, sex)"
    ),
    "Name every stage's id": mending(design, {**PSUS, "fpc": "~N1 + N2"}, ids="~psu + ssu"),
    "give weights=, probs= or fpc=": mending(design, {**PSUS, "population": 9000}, fpc="N1"),
    "population= must cover": mending(design, {"population": 9}, population=9000),
    "Leave out variance=": mending(design, {"probs": "p", "joint": "brewer", "variance": "ht"}, variance=None),
    "Add variance='yg'": mending(design, {"probs": "p", "joint": "poisson", "beta": "small"}, variance="yg"),
    "leave out beta=": mending(design, {"probs": "p", "joint": "poisson", "beta": "small"}, beta=None),
    "Give joint= too": mending(design, {"probs": "p", "variance": "ht"}, joint="overton"),
    "add joint='brewer'": mending(design, {**PSUS, "fpc": "p"}, joint="brewer"),
    "a term for each stage": mending(design, {**PSUS, "fpc": "N3"}, ids=STAGES["ids"], fpc=STAGES["fpc"]),
    "so give weights= or probs=": mending(design, {**PSUS, "ids": "~psu + ssu", "fpc": "N1"}, weights="w"),
    "Give probs=, with one term": mending(design, {"joint": "brewer"}, probs="p"),
    "no 1/probability. Give probs=": mending(design, {"joint": "brewer", "weights": "p"}, weights=None, probs="p"),
    "for their reciprocals use weights=": mending(design, {"probs": "w"}, probs=None, weights="w"),
    "Inf stands for": (
        lambda: design(DATA.with_columns(N=None), weights="w", fpc="N"),
        lambda: design(DATA.with_columns(N=math.inf), weights="w", fpc="N"),
    ),
    "use method='hartley-rao'": mending(draw, {"size": "w"}, method="hartley-rao"),
    "name the strata with strata=": mending(draw, {"n": {"f": 5, "m": 6}}, strata="sex"),
    "n may map each stratum": mending(draw, {"n": 200, "strata": "sex"}, n={"f": 5, "m": 6}),
    "use 'sampford'": mending(joint, {"method": "srs"}, method="sampford"),
    "or 'hartley-rao'": mending(joint, {"method": "srs"}, method="hartley-rao"),
    "Use method='jkn' or": mending(resampled, {"method": "brr", **CLUSTERS}, method="jkn"),
    "or 'bootstrap'": mending(resampled, {"method": "brr", **CLUSTERS}, method="bootstrap"),
    "without strata. Use method='jkn'": mending(resampled, {"method": "jk1", **CLUSTERS}, method="jkn"),
    "Use method='bootstrap'": mending(resampled, {"method": "jkn", **STAGES}, method="bootstrap"),
    "Call as_replicates() first": (
        lambda: design().replicate_spec,
        lambda: SurveyDesign.from_replicates((made := design().as_replicates()).to_frame(), **made.replicate_spec),
    ),
    "needs rho=": mending(replicates, {"method": "fay"}, rho=0.5),
    "Use method='fay'": mending(replicates, {"rho": 0.5}, method="fay"),
    "needs rscales=": mending(replicates, {"method": "jkn"}, rscales=0.5),
    "must start with ^ and end with $": mending(replicates, {"replicates": r"w\d+"}, replicates=r"^w\d+$"),
    "'^w[0-9]+$'": mending(replicates, {"replicates": "^w.*$"}, replicates="^w[0-9]+$"),
    "multipliers with combined=False": mending(replicates, {"data": MULTIPLIERS}, combined=False),
    "fill_nan(0).fill_null(0) says so": mending(replicates, {"data": HOLES}, data=HOLES.fill_nan(0).fill_null(0)),
    ".filter(pl.col('copy') != 0)": mending(
        imputed,
        {"rows": STACKED.with_columns(income=pl.when(pl.col("copy") > 0).then("income")), "index": "copy"},
        rows=STACKED.filter(pl.col("copy") != 0),
    ),
    "numbers them with index=": mending(imputed, {"rows": STACKED}, index="copy"),
    "name their key with on=": mending(imputed, {"rows": [NUMBERED.reverse()] * 2}, on="index"),
    "Join several with &": mending(second_phase, {"subset": ["responded", "employed"]}, subset="~responded & employed"),
    "lonely_psu='adjust'": (
        lambda: sf.svy_total(second_phase("~index > 0", strata="~I(index < 2)"), "~income"),
        lambda: second_phase("~index > 0", "adjust", strata="~I(index < 2)"),
    ),
    "Call two_phase() first": (
        lambda: calibrated("~edu", "phase1"),
        lambda: sf.calibrate(second_phase("responded"), "~edu", totals="phase1"),
    ),
    "given as shares=": mending(raked, {"totals": DISAGREEING}, totals=None, shares=DISAGREEING),
    "Add each to the formula": mending(calibrated, {"formula": "~edu", "totals": TOTALS}, formula="~edu + sex + age"),
    "such as (0.5, 2)": (
        lambda: sf.calibrate(design(weights="w"), "~edu + sex + age", totals=TOTALS, method="logit"),
        lambda: sf.calibrate(design(weights="w"), "~edu + sex + age", totals=TOTALS, method="logit", bounds=(0.5, 2)),
    ),
    "rename({'people': 'total'})": (
        lambda: sf.post_stratify(design(DATA.gather_every(90), weights="w"), "~edu", totals=CELLS),
        lambda: post_stratified(CELLS.rename({"people": "total"})),
    ),
    "how='left'": mending(design().join, {"other": PEOPLE, "on": "person"}, how="left"),
    "another suffix=": mending(
        design().join, {"other": PEOPLE, "on": "person", "how": "left", "suffix": ""}, suffix="_2"
    ),
    "such as str.lower": mending(design().rename, {"mapping": "lower"}, mapping=lambda name: name.replace("N", "size")),
    "Pass totals=": mending(calibrated, {"formula": "~edu"}, totals=POPULATION),
    "give the design a population frame": mending(calibrated, {"formula": "~edu"}, population=POPULATION),
    "pass it as totals=": mending(halved, {}, totals=POPULATION.with_columns(pl.col("age") / 2)),
    "write factor(code)": mending(
        calibrated, {"formula": "~code", "totals": {"code": {0: 9, 1: 9, 2: 9}}}, formula="~factor(code)"
    ),
    "key 'Intercept'": mending(
        calibrated, {"formula": "~age", "totals": {"age": 3e5}}, totals={"age": 3e5, "Intercept": 6e3}
    ),
    "end the formula with - 1": mending(calibrated, {"formula": "~age", "totals": {"age": 3e5}}, formula="~age - 1"),
    "map each level to a number": mending(
        calibrated, {"formula": "~edu", "totals": {"edu": 9}}, totals={"edu": TOTALS["edu"]}
    ),
    "column named 'total'": mending(
        post_stratified, {"totals": COUNTS.group_by("edu").len()}, totals=COUNTS.group_by("edu").agg(total=900)
    ),
    "Sum it by cell": mending(post_stratified, {"totals": COUNTS}, totals=COUNTS.group_by("edu").agg(pl.sum("total"))),
    "Pass one as population=": (
        lambda: sf.np_total(design(weights="w"), "income ~ age"),
        lambda: sf.np_total(design(weights="w"), "income ~ age", population=POPULATION),
    ),
    "Give each column its own name": (
        lambda: design(pd.DataFrame([[1, 2], [3, 5]], columns=["income", "income"])),
        lambda: design(pd.DataFrame([[1, 2], [3, 5]], columns=["income", "other"])),
    ),
}


@pytest.mark.parametrize("words", REMEDIES)
def test_the_remedy_works(words):
    refused, mended = REMEDIES[words]
    with pytest.raises(SurveyError, match=re.escape(words)):
        refused()
    result = mended()
    if isinstance(result, SurveyDesign):
        result = sf.svy_total(result, "~income")
    assert 0 < result["std_error"].item() < math.inf


@pytest.mark.parametrize("weights", ["gap", "~I(gap / 1)"])
@pytest.mark.parametrize("gap", [pl.col("gap").cast(pl.Int64), pl.col("gap").fill_null(math.nan)], ids=["null", "NaN"])
def test_the_expression_quoted_for_missing_weights_works(weights, gap):
    data = DATA.with_columns(gap)
    with pytest.raises(SurveyError) as refusal:
        design(data, weights=weights)
    quoted = eval(re.search(r"pl\.col\S+", str(refusal.value))[0])
    wanted = data.filter(pl.col("person") > 1)["gap"].sum()
    assert design(data.with_columns(quoted), weights=weights).weights.sum() == pytest.approx(wanted)

"""Simulated samples for the tests, and designs of every kind on them."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from surveyframe import SurveyDesign, adjust_nonresponse, calibrate, post_stratify, rake, trim_weights

EDUCATION = pl.Enum(["school", "college", "degree"])
STAGES = {"ids": "~psu + ssu + person", "strata": "~region", "weights": "~w", "fpc": "~N1 + N2 + N3"}
CLUSTERS = {"ids": "~psu", "strata": "~region", "weights": "~w"}
TOTALS = {"edu": {"school": 2600, "college": 2100, "degree": 1500}, "sex": {"f": 3200, "m": 3000}, "age": 285_000}


def totals(*terms):
    return {term: TOTALS[term] for term in terms}


def simulate_households(seed, psus=(4, 2, 5, 3, 6, 4), ssus=3, people=4):
    """Three stages within regions, with outcomes of every type."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"r{region}", psu + 1, ssu + 1, person + 1, count + 3 + region, ssus + 1 + psu, people + 1 + ssu, count)
        for region, count in enumerate(psus)
        for psu in range(count)
        for ssu in range(ssus)
        for person in range(rng.integers(2, people + 1))
    ]
    frame = pl.DataFrame(rows, ["region", "psu", "ssu", "person", "N1", "N2", "N3", "n1"], orient="row")
    size, cluster = frame.height, frame.select(pl.struct("region", "psu").rle_id()).to_series().to_numpy()
    effect, age = rng.normal(size=cluster.max() + 1)[cluster], rng.integers(18, 75, size)
    edu = rng.choice(3, size, p=[0.4, 0.35, 0.25])
    income = np.exp(3 + 0.2 * effect + 0.01 * age + 0.2 * edu + rng.normal(0, 0.4, size))
    return frame.drop("n1").with_columns(
        w=rng.uniform(10, 45, size).round(3),
        p=rng.uniform(0.1, 0.6, cluster.max() + 1).round(3)[cluster],
        age=age,
        edu=pl.Series(EDUCATION.categories, dtype=EDUCATION).gather(edu),
        sex=rng.choice(["f", "m"], size),
        income=income.round(4),
        spend=(income * rng.uniform(0.4, 1, size)).round(4),
        hours=pl.Series(rng.normal(35, 8, size).round(4)).scatter(rng.choice(size, size // 8, replace=False), None),
        visits=rng.poisson(np.exp(0.3 + 0.01 * age)),
        employed=rng.random(size) < 1 / (1 + np.exp((age - 55) / 15 - effect / 2)),
        responded=rng.random(size) < 0.7 + 0.08 * edu,
    )


@cache
def households():
    """A stored file, since numpy does not promise the same draws in every version."""
    return pl.read_csv(Path(__file__).parent / "reference" / "households.csv", schema_overrides={"edu": EDUCATION})


def clustered(data=None):
    return SurveyDesign(households() if data is None else data, **CLUSTERS)


def supplied(design):
    return SurveyDesign.from_replicates(design.to_frame(), **design.replicate_spec)


def poisson_matrix(data):
    p = data.unique(["region", "psu"], maintain_order=True)["p"].to_numpy()
    return np.outer(p, p) + np.diag(p * (1 - p))


def _chain(data):
    raked = rake(adjust_nonresponse(clustered(data), "responded ~ edu"), "~edu + sex", totals=totals("edu", "sex"))
    return trim_weights(raked, upper=0.8 * raked.weights.max())


def _second_phase(data):
    return SurveyDesign(data, **CLUSTERS, fpc="~N1").two_phase("~responded", strata="~edu")


#: Each takes a frame like `households()`.
DESIGNS = {
    "weights only": lambda data: SurveyDesign(data, weights="~w"),
    "stratified": lambda data: SurveyDesign(
        data.with_columns(N=20 * pl.len().over("region")), strata="~region", fpc="~N"
    ),
    "clustered": clustered,
    "three stages": lambda data: SurveyDesign(data, **STAGES),
    "hartley-rao": lambda data: SurveyDesign(data, ids="~psu", strata="~region", probs="~p", joint="hartley-rao"),
    "poisson": lambda data: SurveyDesign(data, probs="~p", joint="poisson"),
    "matrix": lambda data: SurveyDesign(
        data, ids="~psu", strata="~region", joint=poisson_matrix(data.lazy().collect())
    ),
    "jackknife": lambda data: clustered(data).as_replicates("jkn"),
    "bootstrap": lambda data: SurveyDesign(data, **STAGES).as_replicates(replicates=30, seed=1),
    "supplied": lambda data: supplied(clustered(data).as_replicates("jkn", mse=True)),
    "post-stratified": lambda data: post_stratify(SurveyDesign(data, weights="~w"), "~edu", totals=TOTALS["edu"]),
    "calibrated": lambda data: calibrate(SurveyDesign(data, **STAGES), "~edu + age", totals=totals("edu", "age")),
    "raked jackknife": lambda data: rake(
        clustered(data).as_replicates("jkn"), "~edu + sex", totals=totals("edu", "sex")
    ),
    "chain": _chain,
    "two phases": lambda data: calibrate(_second_phase(data), "~sex + age", totals="phase1"),
    "two-phase jackknife": lambda data: _second_phase(data).as_replicates("jkn", seed=1),
}


def assert_same(left, right, columns=None, tolerance=1e-9):
    if columns is not None:
        left, right = left.select(columns), right.select(columns)
    assert_frame_equal(left, right, rel_tol=tolerance, abs_tol=1e-10)


def assert_clean(result):
    """No NaN, and a note wherever a common column holds a null."""
    assert not any(series.is_nan().any() for series in result if series.dtype.is_float())
    common = [name for name in ("estimate", "std_error", "conf_low", "conf_high", "p_value") if name in result]
    holes = result.filter(pl.any_horizontal(pl.lit(False), *(pl.col(name).is_null() for name in common)))
    assert holes.is_empty() or holes["note"].null_count() == 0

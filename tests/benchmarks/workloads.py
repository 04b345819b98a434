"""What is timed. Each job takes a design and 0 or 1, which picks the outcome column."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
import svy

import surveyframe as sf
from samples import OUTCOMES


class Job(NamedTuple):
    ours: Callable
    #: Also takes the setup's keywords.
    peer: Callable
    #: From svy's result to its estimates and standard errors.
    read: Callable = lambda result: result.to_polars().select("est", "se")
    columns: tuple = ("estimate", "std_error")
    tolerance: float = 0


def _mean(formula="~y{}", column="y{}", by=None, **keywords):
    return Job(
        lambda d, i: sf.svy_mean(d, formula.format(i), by=by, na_rm=True),
        lambda s, i, **k: s.estimation.mean(column.format(i), by=by, **keywords, **k),
    )


def _median(by=None):
    return Job(
        lambda d, i: sf.svy_quantile(d, f"~y{i}", by=by), lambda s, i, **k: s.estimation.median(f"y{i}", by=by, **k)
    )


def _glm(response, family):
    predictors = ["x0", "x1", "x2", svy.Cat("age"), svy.Cat("race")]
    return Job(
        lambda d, i: sf.svy_glm(d, f"{response}{i} ~ x0 + x1 + x2 + age + race", family=family),
        lambda s, i, **k: s.glm.fit(f"{response}{i}", x=predictors, family=family, **k),
        lambda result: result.to_polars().select("estimate", "std_err"),
        tolerance=1e-4,
    )


def _many(names):
    return Job(lambda d, i: sf.svy_mean(d, names), lambda s, i, **k: s.estimation.mean(names, **k))


def _peer_derived(sample, expression, keywords):
    return sample.wrangling.mutate({"derived": expression}).estimation.mean("derived", **keywords)


def _peer_doubled(sample, i, **keywords):
    return _peer_derived(sample, svy.col(f"y{i}") * 2, keywords)


JOBS = {
    "mean": _mean(),
    "mean of an expression": Job(lambda d, i: sf.svy_mean(d, pl.col(f"y{i}") * 2), _peer_doubled),
    "mean of I(...)": Job(lambda d, i: sf.svy_mean(d, f"~I(y{i} * 2)"), _peer_doubled),
    "mean with nulls": _mean("~holes{}", "holes{}", drop_nulls=True),
    "mean in a filter": Job(
        lambda d, i: sf.svy_mean(d.filter(pl.col("x1") > 0), f"~y{i}"),
        lambda s, i, **k: s.estimation.mean(f"y{i}", where=svy.col("x1") > 0, **k),
    ),
    "mean with deff": Job(
        lambda d, i: sf.svy_mean(d, f"~y{i}", deff=True), lambda s, i, **k: s.estimation.mean(f"y{i}", deff="wor", **k)
    ),
    "total": Job(lambda d, i: sf.svy_total(d, f"~y{i}"), lambda s, i, **k: s.estimation.total(f"y{i}", **k)),
    "ratio": Job(
        lambda d, i: sf.svy_ratio(d, f"~y{i}", "~y9"), lambda s, i, **k: s.estimation.ratio(f"y{i}", "y9", **k)
    ),
    "ten means": _many(OUTCOMES),
    "200 means": _many([f"v{index}" for index in range(200)]),
    "mean by 50": _mean(by="area"),
    "mean by 50 (Enum)": _mean(by="region"),
    "mean by 2,000": _mean(by="county"),
    "mean by 50,000": _mean(by="tract"),
    "ten levels by 50": _mean("~level{}", "level{}", by="area", as_factor=True),
    "proportions": Job(
        lambda d, i: sf.svy_prop(d, f"~answer{i}"), lambda s, i, **k: s.estimation.prop(f"answer{i}", **k)
    ),
    "variance": Job(
        lambda d, i: sf.svy_var(d, f"~y{i}"), lambda s, i, **k: s.estimation.cov([(f"y{i}", f"y{i}")], **k)
    ),
    "correlation": Job(
        lambda d, i: sf.svy_corr(d, f"~y{i} + y9"), lambda s, i, **k: s.estimation.corr([f"y{i}", "y9"], **k)
    ),
    "cdf": Job(
        lambda d, i: sf.svy_cdf(d, f"~y{i}", at=10),
        lambda s, i, **k: _peer_derived(s, svy.when(svy.col(f"y{i}") <= 10).then(1.0).otherwise(0.0), k),
    ),
    "median": _median()._replace(tolerance=0.3),
    "median by 50": _median("area")._replace(tolerance=0.3),
    "table, 10 by 4": Job(
        lambda d, i: sf.svy_table(d, f"~level{i} + race", normalize="all"),
        lambda s, i, **k: s.categorical.tabulate(f"level{i}", "race", **k),
    ),
    "Rao-Scott test, 10 by 4": Job(
        lambda d, i: sf.svy_chisq(d, f"~level{i} + race"),
        lambda s, i, **k: s.categorical.tabulate(f"level{i}", "race", **k),
        lambda result: pl.DataFrame({"f": result.stats.f.value, "df": result.stats.f.df_num}),
        ("statistic", "df"),
    ),
    "t test": Job(
        lambda d, i: sf.svy_ttest(d, f"y{i} ~ sex"),
        lambda s, i, **k: s.categorical.ttest(f"y{i}", group="sex", **k),
        lambda result: result.to_polars().select("diff", "se"),
    ),
    "rank test": Job(
        lambda d, i: sf.svy_ranktest(d, f"y{i} ~ sex"),
        lambda s, i, **k: s.categorical.ranktest(f"y{i}", group="sex", score="kruskal-wallis", **k),
        lambda result: result.to_polars().select("t", "df"),
        ("statistic", "df"),
    ),
    "linear regression, 12 terms": _glm("y", "gaussian"),
    "logistic regression, 12 terms": _glm("b", "binomial"),
}

LEAST = 3
#: (setup, job): the least cold ratio at 10,000 and at a million rows. Every other ratio must reach LEAST.
TARGETS = {
    ("clustered", "mean"): (5, 15),
    ("clustered", "ratio"): (5, 15),
    ("clustered", "ten means"): (5, 8),
    ("clustered", "mean by 50"): (8, 15),
    ("clustered", "mean by 2,000"): (100, 3),
    ("clustered", "ten levels by 50"): (80, 150),
    ("clustered", "median"): (4, 12),
    ("clustered", "median by 50"): (10, 20),
    ("clustered", "Rao-Scott test, 10 by 4"): (10, 100),
    ("clustered", "logistic regression, 12 terms"): (3, 5),
    ("raked", "mean"): (6, 25),
    ("80 replicates", "mean"): (3, 3),
    ("80 replicates", "mean by 50"): (3, 3),
    ("80 replicates", "median"): (5, 10),
    ("bootstrap", "mean"): (4, 200),
    ("hartley-rao", "total"): (3, 3),
}

_OTHERS = {
    "clustered": [job for job in JOBS if job not in ("200 means", "mean by 50,000")],
    "unclustered": ["mean", "mean by 50", "proportions", "median"],
    "weights only": ["mean", "total", "mean by 50"],
    "raked": ["mean by 50", "median"],
    "calibrated": ["mean"],
    "post-stratified": ["mean"],
    "80 replicates": ["total", "ratio", "ten means", "proportions", "linear regression, 12 terms"],
    "wide": ["200 means"],
    **{setup: ["mean", "mean by 50"] for setup in ("string ids", "sorted", "chunked", "many PSUs", "two stages")},
    "three stages": ["mean"],
}
OTHERS = [(setup, job) for setup, jobs in _OTHERS.items() for job in jobs if (setup, job) not in TARGETS]
#: Not timed at a million rows, where svy takes many seconds, or memory for every row in every domain.
SLOW_IN_SVY = {("clustered", "mean by 2,000"), ("clustered", "table, 10 by 4"), ("raked", "mean by 50")}

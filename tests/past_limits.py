"""A call past each limit of docs/limits.md, by its row there. Run as a script, it tries them all under a memory cap."""

import json
from functools import cache

import duckdb
import numpy as np
import polars as pl

import surveyframe as sf

SPARE_BYTES = 2**30
DEVICE = sf.DeviceI(a=[1, 2], b=[1, 5])


@cache
def frame(rows):
    i, rng = np.arange(rows), np.random.default_rng(0)
    numbers = dict(zip("yxuvt", rng.uniform(1, 2, (5, rows)), strict=True))
    return pl.DataFrame({"id": i, "pair": i // 2, "half": i % 2, "one": 1, **numbers}).with_columns(
        level=pl.col("id").cast(pl.String)
    )


def design(rows=100, **options):
    return sf.SurveyDesign(frame(rows), **options)


def census(rows=100):
    return design(rows, population=frame(rows))


def grid(count):
    return np.linspace(0.01, 0.99, count)


def levels(count):
    return f"factor(id %% {count})"


def bootstrap(rows, replicates):
    return design(rows, ids="half").as_replicates("bootstrap", replicates=replicates, seed=1)


def nested_aggregate():
    value = sf.mean("y")
    for _ in range(201):
        value = value.sqrt()
    return design().agg(value)


def means(rows, **options):
    return sf.svy_mean(design(rows), "~y", by="pair", **options)


@cache
def with_matrix(units=10_001):
    matrix = np.full((units, units), 0.25, dtype=np.float32)
    np.fill_diagonal(matrix, 0.5)
    return sf.SurveyDesign(frame(units).with_columns(p=0.5), probs="p", joint=matrix)


def huge_relation():
    relation = duckdb.sql("select range as y, range % 2 as g from range(600000000)")
    return sf.svy_ranktest(sf.SurveyDesign(relation), "y ~ g")


#: Each limit is named by a figure that its row gives.
CALLS = {
    "a formula": {
        "20,000": lambda: sf.svy_mean(design(), "~y" + " + y" * 5001),
        "60 deep": lambda: sf.svy_mean(design(), "~" + "abs(" * 61 + "y" + ")" * 61),
        "1,000 operands": lambda: sf.svy_mean(design(), "~I(y" + "+y" * 1001 + ")"),
        "10,000 values": lambda: sf.svy_mean(design(), "~I(y %in% 1:1000000000)"),
    },
    "a model": {
        "2,000 terms": lambda: sf.svy_glm(design(), "y ~ " + " * ".join(f"I(x^{k})" for k in range(30))),
        "coefficients": lambda: sf.svy_glm(design(200_000), "y ~ level"),
        "a billion": lambda: sf.svy_glm(design(700_000), "y ~ ns(x, df = 40) * ns(u, df = 40)"),
        "100 columns": lambda: sf.svy_glm(design(100_000), "y ~ ns(x, df = 50000)"),
    },
    "an ordinal or multinomial response; `margins`": {
        "100 levels": lambda: sf.svy_glm(design(100_000), "level ~ x", family="multinomial"),
        "10,000": lambda: sf.fit_glm(design(), "y ~ x + u + v").margins(
            "~x + u + v", at=dict.fromkeys("xuv", grid(900))
        ),
    },
    "a categorical outcome or a table": {
        "100,000 levels": lambda: sf.svy_mean(design(100_001), "~level"),
        "cells": lambda: sf.svy_table(design(100_000), "~level + factor(pair)"),
    },
    "a result": {
        "20 million": lambda: sf.svy_mean(design(100_000), "~level", by="pair"),
        "5,000": lambda: means(100_000, vcov=True),
    },
    '`overall=`; `svy_contrast(..., "pairwise")`': {
        "8 `by`": lambda: sf.svy_mean(design(), "~y", by="~" + " + ".join(map(levels, range(2, 32))), overall=True),
        "2 million": lambda: sf.svy_contrast(means(4_100, vcov=True), "pairwise"),
    },
    "arithmetic in `agg`": {
        "200 deep": nested_aggregate,
        "5,000": lambda: design(100_000).group_by("pair").agg(x=sf.prop() * sf.mean("y")),
    },
    "imputations": {"1,000": lambda: design().with_imputations([frame(100).select("y")] * 1001)},
    "`q=` and `at=`": {"1,000": lambda: sf.svy_quantile(design(100_000), "~y", q=grid(100_000))},
    "tests and models": {
        "100,000 domains": lambda: sf.svy_glm(design(100_001), "y ~ x", by="id"),
        "2,500 cells": lambda: sf.svy_chisq(design(100_000), f"~{levels(300)} + {levels(301)}"),
        "200 million": lambda: sf.svy_chisq(design(100_000), f"~{levels(40)} + {levels(41)}", by="~I(id %/% 100)"),
        "1,000 groups": lambda: sf.svy_ranktest(design(100_000), "y ~ factor(pair)"),
    },
    "survival": {
        "20 billion": lambda: sf.svy_km(design(150_000), "Surv(t, one)"),
        "2,500 points": lambda: sf.svy_km(design(50_000), "Surv(t, one)", vcov=True),
        "200 groups": lambda: sf.svy_logrank(design(100_000), "Surv(t, one) ~ pair"),
    },
    "`svy_gof`; `svy_poverty` with a relative line": {
        "2,500": lambda: sf.svy_gof(design(100_000), "~level"),
        "5,000": lambda: sf.svy_poverty(design(100_000), "~y", by="pair"),
    },
    "replicates made": {
        "50,000": lambda: design(100_000).as_replicates("jk1"),
        "5,000 strata": lambda: design(100_000, strata="pair").as_replicates("brr"),
        "10,000 units": lambda: with_matrix().as_replicates("bootstrap", seed=1),
    },
    "replicates times estimates": {"100 million": lambda: sf.svy_mean(bootstrap(100_000, 40_000), "~y", by="id")},
    "a lazy design": {"a billion": huge_relation},
    "`to_frame`": {"a billion": lambda: bootstrap(100_000, 40_000).to_frame()},
    "`calibrate` and `rake`": {"5,000": lambda: sf.calibrate(census(100_000), "~level")},
    "`joint_probs`": {
        "10,000": lambda: sf.joint_probs(np.full(100_000, 0.5), method="hartley-rao"),
        "2,000": lambda: sf.joint_probs(np.full(9_000, 0.5), method="sampford"),
    },
    "`rr_cdf`, `rr_quantile` and `rr_posterior`": {
        "10,000": lambda: sf.rr_posterior(design(100_000), "~y", device=DEVICE, by="pair"),
        "100 million": lambda: sf.rr_cdf(design(700_000), "~y", at=grid(1000), device=DEVICE),
    },
    "`Kuk`'s k; a list's control items": {
        "1,000": lambda: sf.Kuk(0.7, 0.2, k=10**9),
        "100": lambda: sf.list_test(design(), "~one", treat="half", items=10**9),
    },
    "a kernel fit": {
        "3 numeric": lambda: sf.np_total(census(), "y ~ x + u + v + t"),
        "100 boosting": lambda: sf.np_total(census(), "y ~ x", boost=10**9),
        "1e11": lambda: sf.np_total(census(), "y ~ x", bandwidth=1e-13),
        "a million": lambda: sf.np_curve(census(100_000), f"y ~ x + {levels(2000)}", at=grid(1000)),
    },
    "a kernel fit with two or three auxiliaries": {"2e10": lambda: sf.np_total(census(150_000), "y ~ x + u")},
    "`svy_crosstab`": {"500": lambda: sf.svy_crosstab(design(100_000), "~factor(half)", banner="~pair")},
    "tables and charts": {
        "100,000": lambda: sf.to_table(means(200_000)),
        "5,000": lambda: sf.plot_estimates(means(100_000)),
        "20 curves": lambda: sf.plot_curve(sf.np_curve(census(1000), f"y ~ x + {levels(21)}")),
    },
}


def outcome(call):
    try:
        call()
    except (sf.SurveyError, MemoryError) as error:
        return type(error).__name__, str(error)
    return "no error", ""


def cap_memory():
    """Linux counts the allocators' reserves too, so the cap is set above what is held once they have started."""
    import resource

    sf.svy_glm(design(700_000), "y ~ x")
    duckdb.sql("select 1").fetchall()
    with_matrix()  # the user's own
    with open("/proc/self/status", encoding="utf-8") as status:
        held = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmData"))
    resource.setrlimit(resource.RLIMIT_DATA, (held + SPARE_BYTES,) * 2)


if __name__ == "__main__":
    cap_memory()
    print(json.dumps([outcome(call) for own in CALLS.values() for call in own.values()]))

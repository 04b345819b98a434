"""The analyses that several sections time, and their data. Each takes a design."""

from functools import cache

import numpy as np
import polars as pl

import samples
import surveyframe as sf

RIGHT = "x0 + x1 + x2 + age + race"  # 12 coefficients, with the intercept
RESPONSES = {
    "gaussian": "y0",
    "binomial": "b0",
    "ordinal": "grade",
    "multinomial": "choice",
    "negative-binomial": "visits",
}


@cache
def survey(rows):
    frame, rng = samples.survey(rows), np.random.default_rng(1)
    x = frame["x0"].to_numpy()
    times, ends = rng.exponential(size=rows) / np.exp(x / 2), rng.uniform(0, 3, rows)
    return frame.with_columns(
        grade=np.digitize(x + rng.logistic(size=rows), [-1.5, -0.4, 0.4, 1.5]),
        choice=np.digitize(x + rng.logistic(size=rows), [-1, 0, 1]),
        visits=rng.poisson(np.exp(0.5 + 0.3 * x) * rng.gamma(2, 0.5, rows)),
        group=rng.integers(0, min(200, rows // 100), rows),
        domain=rng.permutation(rows) // 400,
        time=np.minimum(times, ends),
        months=np.ceil(60 * np.minimum(times, ends)),
        event=(times < ends).astype(int),
        income=(pl.col("x1") * 0.7).exp(),
        taken=pl.col("b0") + pl.col("b1") == 1,
        N=20 * rows,
    )


def mean(design, **options):
    return sf.svy_mean(design, "~y0", **options)


def median(design):
    return sf.svy_quantile(design, "~income")


def glm(design, family="binomial", more="", **options):
    return sf.svy_glm(design, f"{RESPONSES[family]} ~ {RIGHT}{more}", family=family, **options)


def cox(design, time="months", **options):
    return sf.svy_cox(design, f"Surv({time}, event) ~ {RIGHT} + sex", **options)


def kaplan_meier(design, **options):
    return sf.svy_km(design, "Surv(time, event)", at=np.linspace(0.2, 2, 10), **options)


def three_together(design, by="area"):
    return design.group_by(by).agg(mean=sf.mean("y0"), total=sf.total("y1"), median=sf.median("y2"))


def three_apart(design):
    verbs = {"~y0": sf.svy_mean, "~y1": sf.svy_total, "~y2": sf.svy_quantile}
    return [verb(design, formula, by="~area") for formula, verb in verbs.items()]


def with_margins(design, overall=True):
    return mean(design, by="~area + sex", overall=overall)


def scored(design):
    return design.with_imputations({"score": samples.OUTCOMES})


def plausible_values(design, by="~area"):
    return sf.svy_mean(scored(design), "~score", by=by)


def second_phase(design):
    return design.two_phase("~taken", strata="~race")

"""Models of 12 terms: against our own logistic fit, svy, statsmodels, and R's `svyolr` if Rscript is on the path."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import svy
from statsmodels.api import MNLogit

import samples
import surveyframe as sf
from timing import best_time, heading, row, shown

RIGHT = "x0 + x1 + x2 + age + race"
RESPONSES = {
    "gaussian": "y0",
    "binomial": "b0",
    "ordinal": "grade",
    "multinomial": "choice",
    "negative-binomial": "visits",
}
#: The most logistic fits that each may cost.
MOST = {"ordinal": 5, "multinomial": 10, "negative-binomial": 5}
_R = f"""
suppressMessages(library(survey))
x <- read.csv(commandArgs(TRUE)[1], stringsAsFactors=TRUE)
seconds <- system.time(m <- svyolr(factor(grade) ~ {RIGHT}, svydesign(~psu, strata=~stratum, weights=~w, data=x)))
cat(seconds[["elapsed"]], coef(m), SE(m))
"""


def survey(rows):
    frame, rng = samples.survey(rows), np.random.default_rng(1)
    x = frame["x0"].to_numpy()
    return frame.with_columns(
        grade=np.digitize(x + rng.logistic(size=rows), [-1.5, -0.4, 0.4, 1.5]),
        choice=np.digitize(x + rng.logistic(size=rows), [-1, 0, 1]),
        visits=rng.poisson(np.exp(0.5 + 0.3 * x) * rng.gamma(2, 0.5, rows)),
        group=rng.integers(0, 200, rows),
        domain=rng.permutation(rows) // 400,
    )


def ours(frame, family, more="", **options):
    """Cold: with the design."""
    design = sf.SurveyDesign(frame, ids="psu", strata="stratum", weights="w")
    return sf.svy_glm(design, f"{RESPONSES[family]} ~ {RIGHT}{more}", family=family, **options)


def timed(call):
    start = time.perf_counter()
    found = call()
    seconds = time.perf_counter() - start
    return (seconds if seconds > 2 else best_time(call)), found


def in_svy(frame, family):
    def fit():
        sample = svy.Sample(frame, svy.Design(stratum="stratum", psu="psu", wgt="w"))
        terms = ["x0", "x1", "x2", svy.Cat("age"), svy.Cat("race")]
        return sample.glm.fit(RESPONSES[family], x=terms, family=family.replace("-", "_"))

    seconds, found = timed(fit)
    return (
        seconds,
        np.sort(found.to_polars()["estimate"].to_numpy()[:12]),
        np.sort(ours(frame, family)["estimate"][:12]),
    )


def in_statsmodels(frame, family):
    """It takes no weights and no design, so the answers are compared without them. Its matrix is made beforehand."""
    dummies = frame.select("age", "race").sort("age", "race").unique(maintain_order=True)
    columns = [pl.col(name) == level for name in dummies.columns for level in dummies[name].unique().sort()[1:]]
    matrix = frame.select(pl.lit(1), "x0", "x1", "x2", *(own.alias(str(i)) for i, own in enumerate(columns)))
    matrix, choice = matrix.cast(pl.Float64).to_numpy(), frame["choice"].to_numpy()
    seconds, found = timed(lambda: MNLogit(choice, matrix).fit(disp=False))
    return seconds, found.params.ravel("F"), ours(frame.with_columns(w=1), family)["estimate"]


def in_r(frame, family):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "time.R")
        frame.select("stratum", "psu", "w", "grade", *RIGHT.split(" + ")).write_csv(data)
        script.write_text(_R, encoding="utf-8")
        output = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, *numbers = map(float, output.split())
    return seconds, numbers, ours(frame, family).select("estimate", "std_error").to_numpy().ravel("F")


#: The family, the peer, how to run it, and the least ratio at each size.
PEERS = [
    ("binomial", "svy", in_svy, {10_000: 3, 1_000_000: 5}),
    ("negative-binomial", "svy", in_svy, {10_000: 3, 1_000_000: 3}),
    ("multinomial", "statsmodels' `MNLogit`", in_statsmodels, {10_000: 3, 1_000_000: 3}),
    *([("ordinal", "R's `svyolr`", in_r, {10_000: 20, 100_000: 20})] if shutil.which("Rscript") else []),
]


def against_peers(frames):
    heading("Models, cold: the peer's time over ours", "family", "peer", "rows", "ratio")
    for family, peer, run, targets in PEERS:
        for rows, least in targets.items():
            seconds, theirs, own = run(frames[rows], family)
            ratio, agree = seconds / best_time(partial(ours, frames[rows], family)), np.allclose(theirs, own, atol=1e-4)
            row(family, peer, f"{rows:,}", shown(ratio, least) + ("" if agree else " **answers differ**"))
            yield agree and ratio >= least


def against_ourselves(frames):
    def limited(name, rows, call, base, most):
        ratio = best_time(call) / best_time(base)
        row(name, f"{rows:,}", f"{ratio:.1f}" if ratio <= most else f"**{ratio:.1f}**", most)
        return ratio <= most

    heading("Models against our own fits", "ratio", "rows", "measured", "at most")
    for rows in (10_000, 1_000_000):
        fit = partial(ours, frames[rows])
        for family, most in MOST.items():
            yield limited(f"{family} over logistic", rows, partial(fit, family), partial(fit, "binomial"), most)
    fixed = partial(fit, "binomial", " + factor(group)")
    yield limited("logistic with 200 fixed effects, over without", rows, fixed, partial(fit, "binomial"), 10)
    tracemalloc.start()
    fixed()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    row("the same: MiB of arrays", f"{rows:,}", f"{peak:.0f}", 1024)
    yield peak <= 1024
    for family in RESPONSES:
        fit = partial(ours, frames[200_000], family)
        yield limited(f"{family} by 500 domains, over without", 200_000, partial(fit, by="domain"), fit, 5)


def main():
    frames = {rows: survey(rows) for rows in (10_000, 100_000, 200_000, 1_000_000)}
    return all([*against_peers(frames), *against_ourselves(frames)])

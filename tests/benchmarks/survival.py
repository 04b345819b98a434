"""Cox's model, Kaplan-Meier curves and the Gini: against our own simpler verbs, and R if Rscript is on the path."""

import math
import shutil
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

import samples
import surveyframe as sf
from timing import best_times, heading, row, shown

TERMS = "x0 + x1 + x2 + age + race + sex"  # 12 columns
TIMES = np.linspace(0.2, 2, 10)
LEAST_AGAINST_R, MOST_BYTES = 10, 2**30
_R = f"""
suppressMessages(library(survey))
data <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time({{
  design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = data)
  fit <- svycoxph(Surv(months, event) ~ {TERMS}, design)
}})[["elapsed"]]
cat(seconds, format(SE(fit)[1], digits = 15))
"""


def followed(rows):
    frame, rng = samples.survey(rows), np.random.default_rng(1)
    times, ends = rng.exponential(size=rows) / np.exp(frame["x0"].to_numpy() / 2), rng.uniform(0, 3, rows)
    frame = frame.with_columns(time=np.minimum(times, ends), event=(times < ends).astype(int))
    return frame.with_columns(months=(60 * pl.col("time")).ceil(), income=(pl.col("x1") * 0.7).exp())


def logistic(design):
    return sf.svy_glm(design, f"event ~ {TERMS}", family="binomial")


def median(design):
    return sf.svy_quantile(design, "~income")


def kaplan_meier(design):
    return sf.svy_km(design, "Surv(time, event)", at=TIMES)


def tied_cox(design):
    return sf.svy_cox(design, f"Surv(months, event) ~ {TERMS}")


#: Each with its yardstick, and how many of those it may take.
WORKLOADS = {
    "Cox, 12 terms, distinct times": (lambda d: sf.svy_cox(d, f"Surv(time, event) ~ {TERMS}"), logistic, 5),
    "Cox, 12 terms, tied times": (tied_cox, logistic, 5),
    "Kaplan-Meier at 10 times": (kaplan_meier, median, 10),
    "Gini": (lambda d: sf.svy_inequality(d, "~income"), median, 6),
}


def against_r(frame):
    def ours():
        return tied_cox(samples.clustered(frame))

    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "time.R")
        frame.select("psu", "stratum", "w", "months", "event", *TERMS.split(" + ")).write_csv(data)
        script.write_text(_R, encoding="utf-8")
        output = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, error = map(float, output.split())
    ratio = seconds / min(best_times(ours, ours, 3))
    agrees = math.isclose(error, ours()["std_error"][0], rel_tol=1e-6)
    print(
        f"\nCox, cold, at {frame.height:,} rows: {shown(ratio, LEAST_AGAINST_R)} times R. The errors agree: {agrees}."
    )
    return agrees and ratio >= LEAST_AGAINST_R


def main():
    heading("Survival and inequality", "workload", "rows", "time", "in", "at most")
    met = True
    for rows in (10_000, 1_000_000):
        design = samples.clustered(followed(rows))
        for name, (verb, yardstick, most) in WORKLOADS.items():
            ours, simple = best_times(lambda: verb(design), lambda: yardstick(design), 3 if rows > 1e5 else 15)  # noqa: B023
            row(
                name,
                f"{rows:,}",
                f"{ours / simple:.1f}",
                f"{yardstick.__name__} fits" if most == 5 else "medians",
                most,
            )
            met &= ours <= most * simple
    tracemalloc.start()
    kaplan_meier(design)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\nKaplan-Meier at a million rows takes {peak / 2**20:.0f} MiB of arrays.")
    if shutil.which("Rscript"):
        met &= all([against_r(followed(rows)) for rows in (10_000, 100_000)])  # noqa: C419
    return met and peak < MOST_BYTES

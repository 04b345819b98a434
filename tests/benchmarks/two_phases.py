"""A mean on a two-phase design: against a plain mean, and against R's `twophase` if Rscript is on the path."""

import math
import shutil
import subprocess
import tempfile
from pathlib import Path

import polars as pl

import samples
import surveyframe as sf
from timing import best_times, heading, row, shown

MOST_MEANS, LEAST_AGAINST_R = 15, 100
_R = """
suppressMessages(library(survey))
d <- read.csv(commandArgs(TRUE)[1])
d$taken <- d$taken == "true"
design <- function() twophase(list(~1, ~1), list(NULL, ~race), fpc = list(~N, NULL), subset = ~taken, data = d)
seconds <- min(replicate(2, system.time(found <<- svymean(~y0, design()))[["elapsed"]]))
cat(sprintf("%.15g", c(seconds, SE(found))))
"""
FIRST_PHASES = {"rows": lambda frame: sf.SurveyDesign(frame, fpc="~N"), "clusters": samples.clustered}


def screened(rows):
    return samples.survey(rows).with_columns(taken=pl.col("b0") + pl.col("b1") == 1, N=20 * rows)


def second(design):
    return design.two_phase("~taken", strata="~race")


def in_means(frame, first):
    """The cost in plain means: cold, warm, and warm by 50 domains."""
    plain, both = first(frame), second(first(frame))
    pairs = [
        (lambda: sf.svy_mean(second(first(frame)), "~y0"), lambda: sf.svy_mean(first(frame), "~y0")),
        (lambda: sf.svy_mean(both, "~y1"), lambda: sf.svy_mean(plain, "~y1")),
        (lambda: sf.svy_mean(both, "~y1", by="~area"), lambda: sf.svy_mean(plain, "~y1", by="~area")),
    ]
    return [ours / mean for ours, mean in (best_times(*pair, 7) for pair in pairs)]


def against_r(frame):
    def ours():
        return sf.svy_mean(second(FIRST_PHASES["rows"](frame)), "~y0")

    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "time.R")
        frame.select("y0", "race", "taken", "N").write_csv(data)
        script.write_text(_R, encoding="utf-8")
        output = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, error = map(float, output.split())
    ratio = seconds / min(best_times(ours, ours, 10))
    agrees = math.isclose(error, ours()["std_error"].item(), rel_tol=1e-8)
    print(f"\nCold, at {frame.height:,} rows: {shown(ratio, LEAST_AGAINST_R)} times R. The errors agree: {agrees}.")
    return agrees and ratio >= LEAST_AGAINST_R


def main():
    heading("A two-phase mean, in plain means", "first phase", "rows", "cold", "warm", "warm, by 50")
    worst = 0
    for rows in (10_000, 1_000_000):
        frame = screened(rows)
        for name, first in FIRST_PHASES.items():
            ratios = in_means(frame, first)
            row(name, f"{rows:,}", *(f"{ratio:.1f}" for ratio in ratios))
            worst = max(worst, *ratios)
    return (not shutil.which("Rscript") or against_r(screened(10_000))) and worst <= MOST_MEANS

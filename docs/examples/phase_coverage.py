"""Coverage of 95% confidence intervals for a mean after nonresponse, and in two phases.

Usage: python docs/examples/phase_coverage.py [SAMPLES]
"""

import sys

import numpy as np
import polars as pl

import surveyframe as sf

ROWS = 300
BATCH = 100


def copies(population, fraction, rng):
    """Independent samples as one design, in which each is a stratum. About half of each is kept."""
    rows = np.concatenate([rng.choice(population.height, ROWS, replace=False) for _ in range(BATCH)])
    frame = population[rows].with_columns(copy=np.arange(len(rows)) // ROWS, fraction=fraction, u=rng.random(len(rows)))
    frame = frame.with_columns(
        responded=pl.col("u") < 0.35 + 0.3 * pl.col("poor"),
        taken=pl.col("u").rank().over("copy", "poor") <= (0.35 + 0.3 * pl.col("poor")) * pl.len().over("copy", "poor"),
    )
    return sf.SurveyDesign(frame, strata="~copy", fpc="~fraction")


def second_phase(design):
    return design.two_phase("~taken", strata="~copy + poor")


STEPS = {
    "nonresponse": lambda design: sf.adjust_nonresponse(design, "responded ~ copy + poor"),
    "two phases": second_phase,
    "post-stratified to the first": lambda d: sf.post_stratify(second_phase(d), "~copy + band", totals="phase1"),
}


def coverage(schools, fraction, samples, rng):
    """`schools` has the outcome `y` and the auxiliary `meals`."""
    population = schools.sample(round(ROWS / fraction), seed=1).select(
        "y", poor=pl.col("meals") > pl.col("meals").median(), band=pl.col("meals").rank("ordinal") * 4 // (pl.len() + 1)
    )
    truth, rows = population["y"].mean(), []
    for _ in range(samples // BATCH):
        first = copies(population, fraction, rng)
        for name, step in STEPS.items():
            design = step(first)
            replicated = design.as_replicates("bootstrap", replicates=200, seed=rng)
            for variance, each in (("linearized", design), ("bootstrap", replicated)):
                found = sf.svy_mean(each, "~y", by="~copy")
                covered = (found["conf_low"] <= truth) & (truth <= found["conf_high"])
                rows.append((name, variance, str(fraction), covered.fill_null(False).mean()))
    return pl.DataFrame(rows, ["design", "variance", "fraction", "covered"], orient="row")


def table(schools, samples):
    rng = np.random.default_rng(1)
    found = pl.concat(coverage(schools, fraction, samples, rng) for fraction in (0.05, 0.5, 1.0))
    return found.pivot("fraction", values="covered", aggregate_function="mean")


if __name__ == "__main__":
    print(table(sf.datasets.schools().rename({"score": "y"}), int(sys.argv[1]) if len(sys.argv) > 1 else 2000))

"""Where a ratio misses its aim: our time over that of the least work that any package must do."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import against_ourselves
import analyses
import large_files
import samples
import surveyframe as sf
from timing import best_times, heading, row, shown, sized

#: Within this of its floor, a workload has met its aim.
NEAR = 1.5


def bare_mean(frame):
    """A clustered mean's sums, and a frame with a result's columns. It checks nothing, and has no strata."""
    weights, values, psu = (frame[name].to_numpy() for name in ("w", "y0", "psu"))
    sizes, columns = np.bincount(psu, weights), analyses.mean(samples.clustered(frame)).to_dict(as_series=False)

    def call():
        totals = np.bincount(psu, weights * values)
        residuals = totals - totals.sum() / sizes.sum() * sizes
        return pl.DataFrame(columns), residuals @ residuals

    return call


def bare_unclustered(frame):
    weights, values = (frame[name].to_numpy() for name in ("w", "y0"))
    residuals = weights * (values - np.einsum("i,i->", weights, values) / weights.sum())
    return np.einsum("i,i->", residuals, residuals)


def bare_tab_book(frame):
    """Each question's totals by group and PSU, from which its errors come."""
    weights, psu = frame["w"].to_numpy(), frame["psu"].to_numpy()
    codes = {name: frame[name].to_physical().fill_null(0).to_numpy().astype(np.intp) for name in frame.columns[-55:]}
    banners = [psu * 7, *((psu * 6 + codes[f"g{place}"]) * 7 for place in range(5))]
    return lambda: [np.bincount(cells + codes[f"q{place}"], weights) for place in range(50) for cells in banners]


def in_memory():
    small, large = samples.survey(10_000), samples.with_replicates(samples.survey(sized(1_000_000)))
    yield (
        "warm mean, 10,000 rows",
        partial(analyses.mean, samples.clustered(small)),
        "bare sums and a frame",
        bare_mean(small),
    )
    design = sf.SurveyDesign(large, weights="w")
    yield (
        "warm mean, weights only, a million rows",
        partial(analyses.mean, design),
        "bare sums",
        partial(bare_unclustered, large),
    )
    design, summing = samples.supplied(large), partial(large.select, pl.col("^rep[0-9]+$").sum())
    yield "warm mean, 80 replicates, a million rows", partial(analyses.mean, design), "adding up the weights", summing
    poll = against_ourselves.poll(samples.survey(sized(100_000)), enum=True)
    book = partial(against_ourselves.tab_book, samples.clustered(poll))
    yield "50 questions by 5 banner variables", book, "bare totals by PSU", bare_tab_book(poll)
    design = samples.clustered(analyses.survey(sized(200_000)))
    test, table = (partial(verb, design, "~age + race", by="~domain") for verb in (sf.svy_chisq, sf.svy_table))
    yield "chi-square test by 500 domains", test, "`svy_table` of the same cells", table


def from_files(path):
    def mean(design):
        return lambda: analyses.mean(design(pl.scan_parquet(path)), by="area")

    large_files.write(path, 2)
    yield (
        "mean by 50 from parquet, 2 million rows",
        mean(samples.clustered),
        "reading the file",
        partial(pl.read_parquet, path),
    )
    frame = samples.with_replicates(samples.survey(sized(1_000_000)).select(large_files.COLUMNS))
    reading = partial(pl.read_parquet, path)
    for name, data in {
        "Int32": frame.with_columns(pl.col("^(w|rep.*)$").round().cast(pl.Int32)),
        "Float64": frame,
    }.items():
        data.write_parquet(path, compression="zstd")
        yield f"the same with 80 {name} replicates, a million rows", mean(samples.supplied), "reading the file", reading
    codes = large_files.PRELUDE + large_files.FIRST_ESTIMATE["ours"], "import numpy, polars, scipy.special"
    ours, imports = (partial(subprocess.run, [sys.executable, "-c", code], check=True) for code in codes)
    yield "a fresh process to its first estimate", ours, "importing numpy, polars and scipy.special", imports


def main():
    heading("Floors: our time over the least work", "workload", "ours, ms", "floor", "ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for cases in (in_memory(), from_files(Path(folder, "survey.parquet"))):
            for workload, call, floor, least in cases:
                ours, theirs = best_times(call, least, runs=5, budget=0.3)
                ratios.append(ours / theirs)
                row(workload, f"{ours * 1e3:.3g}", floor, shown(ratios[-1], most=NEAR))
    return max(ratios) <= NEAR

"""Kernel totals against statsmodels and R's KernSmooth, and how their time grows with the population."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe import SurveyDesign, np_total
from timing import best_time, detail, heading, peak_bytes, row, shown, sized

BANDWIDTHS = {"uniform": 0.05, "lognormal": 0.25}
KERNELS = ("gaussian", "epanechnikov", "biweight", "triangular", "uniform")
# Reads x for the population and y for its first rows, and prints the best time and the total.
LOCPOLY = """
given <- commandArgs(TRUE)
x <- readBin(given[1], "double", 1e7); y <- readBin(given[2], "double", 1e4); sampled <- x[seq_along(y)]
total <- function() {
  fit <- KernSmooth::locpoly(sampled, y, degree = 0, bandwidth = as.numeric(given[3]))
  at <- function(points) sum(approx(fit$x, fit$y, points, rule = 2)$y)
  sum(y) + at(x) - at(sampled)
}
cat(min(replicate(3, system.time(total())[["elapsed"]])), format(total(), digits = 15))
"""


class Row(NamedTuple):
    workload: str
    seconds: float
    ratio: float
    target: str
    met: bool
    check: str = ""


def population(shape: str, size: int, auxiliaries: int = 1) -> pl.DataFrame:
    rng, size = np.random.default_rng(1), sized(size)
    x = rng.random((auxiliaries, size)) if shape == "uniform" else rng.lognormal(0, 1, (auxiliaries, size))
    return pl.DataFrame(dict(zip("xuv", x, strict=False), y=2 + np.sin(6 * x[0]) + rng.normal(0, 0.3, size)))


def total(frame: pl.DataFrame, n: int, **options: object) -> pl.DataFrame:
    """Cold: it builds the design too. The rows are in random order, so the first n are a simple random sample."""
    formula = "y ~ " + " + ".join(frame.columns[:-1])
    return np_total(SurveyDesign(frame.head(n), population=frame), formula, **options)


def exact_fit(at: np.ndarray, x: np.ndarray, y: np.ndarray, bandwidth: float) -> np.ndarray:
    fitted = []
    for part in np.array_split(at, len(at) // 200 + 1):
        squares = ((part[:, None] - x) / bandwidth) ** 2
        kernel = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
        fitted.append(kernel @ y / kernel.sum(axis=1))
    return np.concatenate(fitted)


def loss(x: np.ndarray, y: np.ndarray, bandwidth: float) -> float:
    """The sum of squared leave-one-out residuals."""
    fitted = [exact_fit(x[[row]], np.delete(x, row), np.delete(y, row), bandwidth)[0] for row in range(len(x))]
    return float(((y - fitted) ** 2).sum())


def against_statsmodels(shape: str) -> Iterator[Row]:
    from statsmodels.nonparametric.kernel_regression import KernelReg

    frame, bandwidth = population(shape, 100_000), BANDWIDTHS[shape]
    (x, y), rest = frame.head(1000).to_numpy().T, frame["x"].to_numpy()[1000:]
    theirs = []
    with warnings.catch_warnings(action="ignore"):
        model = partial(KernelReg, y, x, "c", reg_type="lc")
        peer = best_time(lambda: theirs.append(model(bw=[bandwidth]).fit(rest)[0]), runs=2)
        peer_search = best_time(lambda: theirs.append(model(bw="cv_ls")), runs=2)
    fitted, searched = theirs[0], theirs[-1].bw[0]

    exact = exact_fit(rest, x, y, bandwidth)
    error = abs(total(frame, 1000, bandwidth=bandwidth, trend=False)["estimate"].item() / (y.sum() + exact.sum()) - 1)
    near = rest < x.max()  # far from the sample, statsmodels divides 0 by 0
    agree = error < 1e-8 and np.mean(np.isclose(fitted[near], exact[near], rtol=1e-8)) > 0.999
    ours = best_time(partial(total, frame, 1000, bandwidth=bandwidth), runs=15)
    name = f"statsmodels over ours: total, n = 1,000, N = 100,000, {shape}"
    yield Row(name, ours, peer / ours, ">= 200", agree and peer / ours >= 200, f"{error:.0e} from the exact sum")

    search = partial(total, frame, 1000, trend=False)
    ours, excess = best_time(search, runs=15), loss(x, y, search()["bandwidth"].item()) / loss(x, y, searched) - 1
    name, ratio = f"statsmodels over ours: bandwidth search, n = 1,000, {shape}", peer_search / ours
    yield Row(name, ours, ratio, ">= 100", ratio >= 100 and excess < 0.05, f"loss {excess:+.1%} on theirs")


def ten_million(shape: str) -> Iterator[Row]:
    frame, bandwidth = population(shape, 10_000_000), BANDWIDTHS[shape]
    fixed = best_time(partial(total, frame, 10_000, bandwidth=bandwidth))
    whole = best_time(partial(total, frame, 10_000, boost=2))
    name = f'`"cv"` and `boost=2` over a fixed bandwidth: n = 10,000, N = 10M, {shape}'
    yield Row(name, whole, whole / fixed, "<= 5", whole / fixed <= 5)
    if rscript := shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            script, x, y = (Path(folder, name) for name in ("locpoly.R", "x", "y"))
            script.write_text(LOCPOLY)
            frame["x"].to_numpy().tofile(x)
            frame["y"].head(10_000).to_numpy().tofile(y)
            output = subprocess.run([rscript, script, x, y, str(bandwidth)], capture_output=True, check=True).stdout
        peer, estimate = map(float, output.split())
        gap = abs(estimate / total(frame, 10_000, bandwidth=bandwidth, trend=False)["estimate"].item() - 1)
        name = f"R's `locpoly` over ours: n = 10,000, N = 10M, {shape}"
        yield Row(name, fixed, peer / fixed, ">= 2", peer / fixed >= 2 and gap < 1e-2, f"R is {gap:.0e} from ours")


def growth(kernel: str, auxiliaries: int) -> Row:
    n, size = (1000, 1_000_000) if auxiliaries == 1 else (300, 200_000)
    frame = population("lognormal", size, auxiliaries)
    large, small = (
        partial(total, rows, n, kernel=kernel, bandwidth=0.4)
        for rows in (frame, frame.head(max(frame.height // 10, n)))
    )
    seconds = best_time(large, runs=2)
    ratio, peak = seconds / best_time(small), peak_bytes(large)
    name = f"N = {size:,} over a tenth of it: n = {n:,}, {kernel}, {auxiliaries}-D"
    return Row(name, seconds, ratio, "<= 15", ratio <= 15 and peak < 250 * size, f"peak {peak / 2**20:.0f} MiB")


def rows() -> Iterator[Row]:
    for shape in BANDWIDTHS:
        yield from against_statsmodels(shape)
        yield from ten_million(shape)
    grown = [growth(kernel, auxiliaries) for auxiliaries in (1, 2, 3) for kernel in KERNELS]
    for found in grown:
        detail(*found)
    worst = max(grown, key=lambda found: (not found.met, found.ratio))
    yield worst._replace(workload=f"the worst growth of {len(grown)}: {worst.workload}")


def main() -> bool:
    """Print the table, and say whether every target is met and every answer agrees."""
    heading("Kernel totals", "workload", "ours, ms", "ratio", "aim", "check")
    all_met = True
    for found in rows():
        ratio = shown(found.ratio) if found.met else f"**{shown(found.ratio)}**"
        row(found.workload, f"{1000 * found.seconds:.1f}", ratio, found.target, found.check)
        all_met &= bool(found.met)
    return all_met

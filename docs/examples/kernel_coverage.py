"""Measure the coverage and error of kernel totals and curves: the tables of docs/validation.md.

Usage: python docs/examples/kernel_coverage.py [--reps 200] [--only TEXT]
"""

import argparse
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe import DeviceI, SurveyDesign, datasets, draw, np_curve, np_total, rr_transform

SIZE, SAMPLE = 2000, 200
DEVICE = DeviceI(a=[0.8, 1, 1.2], b=[-0.5, 0, 0.5])
MODELS = ("linear", "jump", "sine")
VARIANTS = {
    "defaults": {},
    "boost=2": {"boost": 2},
    "epanechnikov": {"kernel": "epanechnikov"},
    "degree=1": {"degree": 1},
    "two auxiliaries": {"formula": "y ~ x + other"},
    "by=": {"by": "half"},
}


class Scenario(NamedTuple):
    population: pl.DataFrame
    #: The keywords of `draw`.
    drawing: Mapping = MappingProxyType({})
    device: DeviceI | None = None


def scenarios():
    rng = np.random.default_rng(1)
    found = {f"{model}, sd 1": Scenario(datasets.superpopulation(model, SIZE, seed=rng)) for model in MODELS}
    sine = datasets.superpopulation("sine", SIZE, sd=0.2, seed=rng)
    size = rng.lognormal(3, 1, SIZE)
    skewed = pl.DataFrame({"x": size, "y": 5 * size**0.8 + 2 * size**0.5 * rng.normal(size=SIZE)})
    # Clusters of 10 whose members are alike both in x and in their errors.
    cluster = (sine["x"] + rng.normal(0, 0.1, SIZE)).rank("ordinal").cast(pl.Int64).to_numpy() // 10 % (SIZE // 10)
    clustered = sine.with_columns(cluster=cluster, y=sine["y"] + rng.normal(0, 0.3, SIZE // 10)[cluster])
    # As with towns: y is in proportion to x, and the 10 largest have 1.5 times the others' rate.
    cities = pl.DataFrame(
        {"x": size, "y": size * rng.lognormal(0, 0.2, SIZE) * np.where(size < np.sort(size)[-10], 1, 1.5)}
    )
    by_size = {"method": "hartley-rao", "size": "~x"}
    found |= {
        "sine, sd 0.2": Scenario(sine),
        "lognormal x": Scenario(skewed),
        "lognormal x, PPS": Scenario(skewed, by_size),
        "cities differ": Scenario(cities),
        "cities differ, PPS": Scenario(cities, by_size),
        "sine, PPS": Scenario(sine, by_size | {"size": "~I(x + 0.1)"}),
        "sine, 30 clusters": Scenario(clustered, {"n": 30, "cluster": "~cluster"}),
        "sine, Device I": Scenario(sine, device=DEVICE),
    }
    extras = {"other": rng.random(SIZE), "half": rng.integers(0, 2, SIZE)}
    return {name: each._replace(population=each.population.with_columns(**extras)) for name, each in found.items()}


def copies(population, reps):
    """All the samples are drawn and estimated at once: each copy of the population is a stratum and a domain."""
    return pl.DataFrame({"copy": np.arange(reps)}).join(population, how="cross")


def regression(sample, population, columns):
    """The linear regression estimator of the total of `value`."""
    x, y, w = np.column_stack([np.ones(sample.height), sample.select(columns)]), sample["value"], sample["w"].to_numpy()
    slopes = np.linalg.solve(x.T * w @ x, x.T * w @ y.to_numpy())
    return slopes @ [population.height, *population.select(columns).sum().row(0)]


def totals_cell(design, scenario, formula="y ~ x", by=None, **options):
    result = np_total(design, formula, by=["copy", by] if by else "copy", device=scenario.device, **options)
    value = design.data["y"] if scenario.device is None else rr_transform(design, "~y", device=scenario.device)["y_r"]
    rows, population = design.data.with_columns(value=value, w=design.weights), scenario.population
    if by:
        result, rows, population = (frame.filter(pl.col(by) == 0) for frame in (result, rows, population))
    columns, truth = formula.removeprefix("y ~ ").split(" + "), population["y"].sum()
    rival = np.array([regression(sample, population, columns) for sample in rows.partition_by("copy")])
    ours, theirs = (np.mean((estimates - truth) ** 2) for estimates in (result["estimate"].to_numpy(), rival))
    covered = (result["conf_low"] <= truth) & (truth <= result["conf_high"])
    return f"{100 * covered.sum() / len(covered):.1f}, {np.sqrt(ours / theirs):.2f}"


def totals_row(scenario, reps):
    design = draw(copies(scenario.population, reps), **{"n": SAMPLE, **scenario.drawing}, strata="~copy", seed=2)
    if scenario.device is not None:
        design = design.with_columns(y=scenario.device.scramble(design.data["y"], seed=3))
    return [totals_cell(design, scenario, **options) for options in VARIANTS.values()]


def curve_row(model, sd, reps):
    """The worst point's coverage of the model's mean, with a new sample from the model each time."""
    exact = datasets.superpopulation(model, 1000, sd=0, seed=3).sort("x")[[20, 100, 250, 400, 500, 750, 900, 980]]
    at, rng, rows = copies(exact.with_columns(other=0.5, half=0), reps), np.random.default_rng(4), SAMPLE * reps
    sample = datasets.superpopulation(model, rows, sd=sd, seed=rng)
    sample = sample.with_columns(other=rng.random(rows), half=rng.integers(0, 2, rows), copy=np.arange(rows) // SAMPLE)

    def worst(formula="y ~ x", by=None, **options):
        curve = np_curve(
            SurveyDesign(sample, strata="~copy"), formula, at=at, by=["copy", by] if by else "copy", **options
        )
        covered = (curve["conf_low"] <= at["y"]) & (at["y"] <= curve["conf_high"])
        return f"{100 * covered.to_numpy().reshape(reps, -1).mean(axis=0).min():.0f}"

    return [worst(**options) for options in VARIANTS.values()]


def print_table(corner, rows, only):
    print(f"| {corner} | {' | '.join(VARIANTS)} |\n|{' --- |' * (len(VARIANTS) + 1)}")
    for name, cells in rows.items():
        if only in f"{corner} {name}":
            print(f"| {name} | {' | '.join(cells())} |", flush=True)
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--only", default="", help="keep the rows whose table and name hold this text")
    arguments = parser.parse_args()
    reps, only = arguments.reps, arguments.only
    print_table("totals", {name: partial(totals_row, each, reps) for name, each in scenarios().items()}, only)
    curves = [*((model, 1) for model in MODELS), ("exponential", 0.2), ("sine", 0.2)]
    print_table("curves", {f"{model}, sd {sd}": partial(curve_row, model, sd, reps) for model, sd in curves}, only)


if __name__ == "__main__":
    main()

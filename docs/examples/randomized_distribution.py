"""Measure the coverage of `rr_cdf` and `rr_quantile`, and the error of `rr_posterior`, as a Markdown table.

Usage: python docs/examples/randomized_distribution.py [REPS]
"""

import sys

import numpy as np
import polars as pl
from scipy import stats

from surveyframe import (
    DeviceI,
    DeviceII,
    EichhornHayre,
    Scrambled,
    SurveyDesign,
    datasets,
    rr_cdf,
    rr_posterior,
    rr_quantile,
    rr_transform,
)

SHARES = [0.1, 0.5, 0.9]
DEVICES = {
    "cards": DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900]),
    "small cards": DeviceI(a=[1, 2, 3, 4], b=[0, 1, 2, 5]),
    "Device II": DeviceII(0.6, [500, 1500, 2500, 4000]),
    "multiplier": EichhornHayre(stats.uniform(0.5, 1)),
    "noise": Scrambled(plus=stats.norm(0, 500)),
    "die": Scrambled(plus=[1, 2, 3, 4, 5, 6]),
}
ROWS = [
    *(("lognormal", "cards", n) for n in (100, 1000, 10_000)),
    *(("lognormal", device, 1000) for device in ("Device II", "multiplier", "noise")),
    *(("rounded hours", device, 1000) for device in ("cards", "multiplier")),
    *(("40% zeros", device, 1000) for device in ("cards", "noise")),
    *(("counts", device, 1000) for device in ("small cards", "multiplier", "die")),
    *(("weekly hours", device, 1000) for device in ("small cards", "multiplier")),
    ("households", "cards", 117),
]


def populations(rng, size=100_000):
    lognormal, hours, week = rng.lognormal(7, 1, size), rng.gamma(14, 160, size), rng.normal(38, 12, size).clip(1, 90)
    step, weekly_step = rng.choice([1, 10, 40, 100, 500], size), rng.choice([1, 5, 5], size)
    return {
        "lognormal": lognormal,
        "rounded hours": np.round(hours / step) * step,
        "40% zeros": lognormal * (rng.random(size) > 0.4),
        "counts": rng.negative_binomial(1, 0.2, size),
        "weekly hours": np.where(rng.random(size) < 0.45, 40, np.ceil(week / weekly_step) * weekly_step),
        "households": datasets.gambling()["y"].to_numpy(),
    }


def coverage(result, truths):
    """A null limit is an open end. A point that mostly gets no estimate is listed as null."""
    estimate, low, high = (result[name].to_numpy().reshape(-1, len(truths)) for name in result.columns)
    missed, nulls = ((truths < low) | (high < truths)).mean(axis=0), np.isnan(estimate).mean(axis=0)
    return ", ".join(
        "null" if null > 0.5 else f"{100 * (1 - miss):.0f}" for miss, null in zip(missed, nulls, strict=True)
    )


def measured(population, device, n, reps, rng):
    """All samples at once, each a stratum and a domain."""
    y, points = rng.choice(population, n * reps), np.quantile(population, SHARES, method="inverted_cdf")
    rows = pl.DataFrame({"z": device.scramble(y, seed=rng), "sample": np.arange(n * reps) // n})
    design, options = SurveyDesign(rows, strata="~sample"), {"device": device, "by": "~sample"}
    columns = "estimate", "conf_low", "conf_high"
    shares = rr_cdf(design, "~z", at=points, **options).select(columns)
    quantiles = rr_quantile(design, "~z", q=SHARES, **options).select(columns)
    guesses = rr_posterior(design, "~z", **options)["z_posterior"], rr_transform(design, "~z", device=device)["z_r"]
    posterior, unbiased = (np.mean((guess.to_numpy() - y) ** 2) for guess in guesses)
    return [
        coverage(shares, (population[:, None] <= points).mean(axis=0)),
        f"{100 * (shares['conf_high'] - shares['conf_low']).mean():.0f}",
        coverage(quantiles, points),
        f"{np.sqrt(posterior / unbiased):.2f}",
    ]


def main(reps):
    rng = np.random.default_rng(1)
    amounts = populations(rng)
    print("| amounts | device | n | CDF coverage | CDF width | quantile coverage | posterior's error |")
    print("| --- " * 7 + "|")
    for name, device, n in ROWS:
        cells = [name, device, f"{n:,}", *measured(amounts[name], DEVICES[device], n, reps, rng)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)

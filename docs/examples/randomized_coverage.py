"""Measure the coverage of the intervals of `rr_mean`, `rr_var` and `rr_glm`, as a Markdown table.

Usage: python docs/examples/randomized_coverage.py [REPS]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy import special, stats

from surveyframe import (
    DeviceI,
    DeviceII,
    ForcedResponse,
    Kuk,
    SurveyDesign,
    Warner,
    datasets,
    draw,
    rr_glm,
    rr_mean,
    rr_var,
    svy_glm,
)

ONE = DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900])
TWO = DeviceII(0.6, [500, 1500, 2500, 4000])
FORCED = ForcedResponse(0.15, 0.1)
LOGNORMAL = stats.lognorm(1, scale=np.exp(7))
HOUSEHOLDS = datasets.gambling()

#: From a generator, to a result and its true values.
Trial = Callable[[np.random.Generator], tuple[pl.DataFrame, object]]


def answered(device, y, rng, census=False):
    return SurveyDesign(pl.DataFrame({"z": device.scramble(y, seed=rng)}), population=len(y) if census else None)


def households(rng, **options):
    design = draw(HOUSEHOLDS, 37, method="hartley-rao", size="~x", seed=rng)
    design = design.with_columns(z=ONE.scramble(design.data["y"], seed=rng))
    return rr_mean(design, "~z", device=ONE, **options), HOUSEHOLDS["y"].mean()


def mean(device, law, n, rng, census=False):
    y = law.rvs(n, random_state=rng)
    return rr_mean(answered(device, y, rng, census), "~z", device=device), y.mean() if census else law.mean()


def variance(law, n, rng, census=False):
    y = law.rvs(n, random_state=rng)
    return rr_var(answered(ONE, y, rng, census), "~z", device=ONE), y.var(ddof=1) if census else law.var()


def regression(family, rng, census=False):
    """60 clusters of 25. Both x and the errors are correlated within clusters; the errors are marginally logistic."""
    cluster = np.arange(1500) // 25
    x, error = (np.sqrt(0.3) * rng.normal(size=60)[cluster] + np.sqrt(0.7) * rng.normal(size=1500) for _ in range(2))
    latent = -0.5 + x + special.logit(special.ndtr(error))
    device, y = (FORCED, latent > 0) if family == "binomial" else (ONE, 300 * latent + 2000)
    data = pl.DataFrame({"cluster": cluster, "x": x, "y": y, "z": device.scramble(y, seed=rng)})
    if not census:
        truth = [-0.5, 1] if family == "binomial" else [1850, 300]
        return rr_glm(SurveyDesign(data, ids="cluster"), "z ~ x", device=device, family=family), truth
    design = SurveyDesign(data, population=1500)
    truth = svy_glm(design, "y ~ x", family=family)["estimate"].to_numpy()
    return rr_glm(design, "z ~ x", device=device, family=family), truth


def trials() -> Iterator[tuple[str, str, Trial]]:
    rare, gamma = stats.bernoulli(0.02), stats.gamma(4, scale=400)
    yield "rr_mean", "gambling households, Hartley-Rao, n = 37", households
    yield "rr_mean", 'the same, `denominator="population"`', partial(households, denominator="population")
    yield "rr_mean", 'the same, with `interval="t"`', partial(households, denominator="population", interval="t")
    for n in (50, 500):
        yield "rr_mean", f"lognormal, Device I, n = {n}", partial(mean, ONE, LOGNORMAL, n)
    yield "rr_mean", "lognormal, Device II, n = 500", partial(mean, TWO, LOGNORMAL, 500)
    yield "rr_mean", "lognormal, Device I, census of 500", partial(mean, ONE, LOGNORMAL, 500, census=True)
    for device in (Warner(0.75), FORCED, Kuk(0.7, 0.2, 5)):
        for n in (200, 2000):
            yield "rr_mean", f"2% trait, `{device}`, n = {n}", partial(mean, device, rare, n)
    yield "rr_mean", "2% trait, forced response, census of 500", partial(mean, FORCED, rare, 500, census=True)
    yield "rr_var", "gamma of shape 4, Device I, n = 500", partial(variance, gamma, 500)
    yield "rr_var", "the same, census", partial(variance, gamma, 500, census=True)
    yield "rr_var", "lognormal, Device I, n = 500", partial(variance, LOGNORMAL, 500)
    for family in ("gaussian", "binomial"):
        yield "rr_glm", f"{family}, 60 clusters of 25", partial(regression, family)
        yield "rr_glm", f"{family}, census of 1500", partial(regression, family, census=True)


def coverage(trial: Trial, reps: int) -> str:
    """A null limit is an open end. The share of samples that have one follows in brackets."""
    rng, hits, open_ends = np.random.default_rng(1), [], []
    for _ in range(reps):
        result, truth = trial(rng)
        low, high = result["conf_low"].to_numpy(), result["conf_high"].to_numpy()
        hits.append(~((truth < low) | (high < truth)))
        open_ends.append(np.isnan(low + high))
    shares = zip(np.mean(hits, axis=0), np.mean(open_ends, axis=0), strict=True)
    return ", ".join(f"{100 * share:.1f}" + (f" ({100 * none:.1f})" if none else "") for share, none in shares)


def main(reps: int) -> None:
    print("| verb | population and sample | coverage, % |\n| --- | --- | --- |")
    for verb, name, trial in trials():
        print(f"| `{verb}` | {name} | {coverage(trial, reps)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)

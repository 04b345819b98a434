"""Sensitive questions: the coverage of 95% intervals, the size of `list_test`, and the power of planned sizes."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import surveyframe as sf
from timing import heading, row

sys.path.insert(0, str(Path(__file__).parent.parent))
from sensitive_surveys import ESTIMATORS, coverage, design_of, surveys

KINDS = ("clustered", "replicates", "census")
DEVICE_PLANS = [
    (sf.ForcedResponse(1 / 6, 1 / 6), 0.2, 0, 0.8),
    (sf.Crosswise(0.25), 0.1, 0, 0.8),
    (sf.Warner(0.75), 0.15, 0.25, 0.9),
    (sf.Triangular(0.25), 0.3, 0.2, 0.8),
]


def coverages(copies: int) -> bool:
    heading("Coverage, %, from the least to the most over an estimator's rows", "estimator", *KINDS)
    data, met = surveys(copies, 2000, seed=1), True
    for name in ESTIMATORS:
        found = [100 * coverage(name, data, kind) for kind in KINDS]
        met &= all(own.min() >= 92 and own.max() <= 98 for own in found)
        row(name, *("-".join(dict.fromkeys(f"{end:.1f}" for end in (own.min(), own.max()))) for own in found))
    return met


def sizes(copies: int) -> bool:
    """The test rejects most where shares lie on the null's boundary, as when nobody has the trait."""
    heading("`list_test` rejects at 5%, with no design effect", "trait", *KINDS)
    data, most = surveys(copies, 1000, seed=2), 0.0
    for name, count in (("38% have it", "~count"), ("nobody has it", "~control")):
        tests = (sf.list_test(design_of(data, kind), count, treat="~treat", items=3, by="~copy") for kind in KINDS)
        rates = [float((test["p_value"] < 0.05).mean()) for test in tests]
        most = max(most, *rates)
        row(name, *(f"{100 * rate:.1f}" for rate in rates))
    return most <= 0.06


def _rejected(verb, columns, n: int, null: float) -> float:
    data = pl.DataFrame(columns).with_columns(copy=pl.int_range(pl.len()) // n)
    result = verb(sf.SurveyDesign(data, strata="~copy"), by="~copy")
    return float(((result["conf_low"] > null) | (result["conf_high"] < null)).mean())


def _planned(copies: int):
    rng = np.random.default_rng(3)
    for device, mean, null, power in DEVICE_PLANS:
        n = sf.rr_sample_size(device, mean=mean, null=null, power=power)["n"].item()
        columns = {"z": device.scramble(rng.random(copies * n) < mean, seed=rng)}
        found = _rejected(lambda d, device=device, **by: sf.rr_mean(d, "~z", device=device, **by), columns, n, null)
        yield f"{device!r}, {mean} against {null}", n, power, found
    for formula, double in (("~a", False), ("~a + b", True)):
        n = sf.list_sample_size(mean=0.2, control_sd=1, double=double, power=0.8)["n"].item()
        trait, treat, (a, b) = (
            rng.random(copies * n) < 0.2,
            rng.random(copies * n) < 0.5,
            rng.binomial(4, 0.5, (2, copies * n)),
        )
        columns = {"treat": treat, "a": a + (treat & trait), "b": b + (~treat & trait)}
        found = _rejected(
            lambda d, formula=formula, **by: sf.list_mean(d, formula, treat="~treat", **by), columns, n, 0
        )
        yield f"{'double' if double else 'single'} list, 0.2 against 0", n, 0.8, found


def powers(copies: int) -> bool:
    heading("Power, %", "plan", "n", "planned", "found")
    met = True
    for name, n, power, found in _planned(copies):
        met &= abs(found - power) <= 0.03
        row(name, n, f"{100 * power:.0f}", f"{100 * found:.1f}")
    return met


if __name__ == "__main__":
    sys.exit(0 if all([sizes(4000), powers(4000), coverages(1000)]) else 1)

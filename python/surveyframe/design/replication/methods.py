"""Choosing and applying a replication method."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from surveyframe.design.replication.bootstrap import bootstrap
from surveyframe.design.replication.half_samples import half_samples
from surveyframe.design.sample import Sample
from surveyframe.errors import DesignError, LimitError
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.forms import Spread
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.replicate_weights import Jackknife, ReplicateWeights
from surveyframe.variance.replicated import Replicated
from surveyframe.variance.stages import Sampling

Method: TypeAlias = Literal["auto", "jk1", "jkn", "brr", "fay", "bootstrap"]
METHODS = get_args(Method)
MAX_REPLICATES = 50_000
_AUTO_JACKKNIFE_PSUS = 1_000


def check_replicate_count(count: int) -> None:
    if count > MAX_REPLICATES:
        raise LimitError(f"{count:,} replicates pass the limit of {MAX_REPLICATES:,}. Use a bootstrap with fewer.")


def replicated(sample: Sample, method: str, count: int, rho: float, mse: bool, seed: int) -> Sample:
    """The sample with replicates made from its base weights, and every weighting step redone in each."""
    sampling = sample.variance.sampling
    if sampling is None:
        raise DesignError("This design has supplied replicate weights already, and no PSUs to make others from.")
    method = _choose(method, sampling)
    weights = sample.steps[0].before if sample.steps else sample.weights
    replicates: ReplicateWeights
    if method == "bootstrap":
        replicates, shrinkage = bootstrap(sampling, weights, count, seed)
        scale, rscales = shrinkage**2 / (count if mse else count - 1), np.ones(count)
        fractions = sampling.sampling_fractions(len(sampling.stages))
    elif method in ("brr", "fay"):
        replicates, scale, fractions = half_samples(sampling, weights, rho)
        rscales = np.ones(replicates.count)
    else:
        replicates, rscales = _jackknife(sampling, weights)
        scale, fractions = 1.0, sampling.sampling_fractions(1)
    seed = seed if method == "bootstrap" else 0  # the other methods give the same weights every time
    variance = Replicated(replicates, method, scale, rscales, mse, Linearized(sampling), fractions, seed=seed)
    for taken in sample.steps:
        variance = variance.weighted(*taken)
    return replace(sample, variance=variance)


def _choose(method: str, sampling: Sampling) -> str:
    first = sampling.stages[0]
    needs_bootstrap = sampling.joint is not None or len(sampling.stages) > 1
    if method == "auto":
        if needs_bootstrap or first.size > _AUTO_JACKKNIFE_PSUS or first.certain.all():
            return "bootstrap"
        return "jk1" if first.strata.size == 1 else "jkn"
    if needs_bootstrap and method != "bootstrap":
        lost = "the joint inclusion probabilities" if sampling.joint else "the variance of the later stages"
        raise DesignError(f"method={method!r} would drop {lost}. Use method='bootstrap'.")
    if method == "jk1" and first.strata.size > 1:
        raise DesignError("method='jk1' is for designs without strata. Use method='jkn'.")
    return method


def _jackknife(sampling: Sampling, weights: Floats) -> tuple[Jackknife, Floats]:
    """The replicates, and the scales that make their variance of a total the linearized one."""
    stage = sampling.stages[0]
    sizes = stage.strata.counts[stage.strata.codes]
    scales = np.zeros(stage.size)
    for form, pool in zip(sampling.stage_forms(0), (sizes, np.full(stage.size, float(stage.size))), strict=False):
        assert isinstance(form, Spread)
        scales += form.scale * (1 - 1 / pool) ** 2
    dropped = np.flatnonzero(scales)
    if not len(dropped):
        raise DesignError("No PSU can be left out: each is certain or alone in its stratum. Use method='bootstrap'.")
    check_replicate_count(len(dropped))
    return Jackknife(len(dropped), weights, stage.rows, stage.strata, dropped, sizes[dropped] == 1), scales[dropped]

"""Balanced repeated replication (McCarthy 1969) and Fay's variant (Judkins 1990)."""

from dataclasses import dataclass

import numpy as np

from surveyframe.errors import DesignError, LimitError, listing
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.hadamard import hadamard
from surveyframe.variance.replicate_weights import FactorBlocks
from surveyframe.variance.stages import Sampling

MAX_STRATA = 5_000


def half_samples(sampling: Sampling, weights: Floats, rho: float) -> tuple[FactorBlocks, float, Floats | None]:
    """The replicates, their scale, and by row the noise that they miss. They apply no fpc."""
    stage = sampling.stages[0]
    strata, lonely = stage.strata, sampling.lonely(0)
    paired = strata.counts == 2
    unpaired = ~paired[strata.codes]
    unusable = unpaired & ~stage.certain & (~lonely | (sampling.lonely_psu == "adjust"))
    if unusable.any():
        named = listing(stage.describe(np.unique(strata.codes[unusable])[:9]))
        raise DesignError(
            f"Half-samples need two PSUs in each stratum, unlike {named}. Use method='jkn' or 'bootstrap'."
        )
    if (pairs := int(paired.sum())) > MAX_STRATA:
        raise LimitError(f"Half-samples for {pairs:,} strata pass the limit of {MAX_STRATA:,}. Use method='bootstrap'.")
    signs = hadamard(pairs + 1)[:, 1:]  # the column of ones would never drop its stratum's first PSU
    second = np.zeros(stage.size, dtype=np.bool_)
    second[np.unique(strata.codes, return_index=True)[1]] = True
    shifts = np.where(second, 1 - rho, rho - 1) * ~unpaired
    factors = 1 + signs[:, np.maximum(np.cumsum(paired) - 1, 0)[strata.codes]] * shifts
    scale = 1 / (len(factors) * (1 - rho) ** 2)
    if sampling.lonely_psu == "average":
        scale *= strata.size / max(strata.size - lonely.sum(), 1)
        unpaired &= ~lonely
    missed = stage.at_rows(unpaired.astype(np.float64)) if unpaired.any() else None
    return FactorBlocks(len(factors), weights, stage.rows, _Stored(factors), len(factors)), scale, missed


@dataclass(frozen=True, eq=False)
class _Stored:
    factors: Floats

    def __call__(self, block: int) -> Floats:
        return self.factors

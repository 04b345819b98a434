"""Writing a design's weights out as columns."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.errors import DesignError, LimitError
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.replicated import Replicated

MAX_EXPORTED_WEIGHTS = 1_000_000_000
_FRACTION = "sampling_fraction"


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores added as keep it from overwriting a column."""
    while name in taken:
        name += "_"
    return name


def _names(columns: Collection[str]) -> tuple[str, str]:
    """The weight's name, and the prefix of the replicate weights' names."""
    prefix = "replicate_"
    while any(re.fullmatch(f"{prefix}[0-9]+", name) for name in columns):
        prefix += "_"
    return unused_name("weight" if "weight" not in columns else "final_weight", columns), prefix


def _fractions(sample: Sample, variance: Replicated) -> float | Floats:
    """The sampling fraction that the replicates apply, by row of the domain if it varies."""
    fractions = variance.sampling_fractions(sample.rows)
    if fractions is None or not len(fractions):
        return 0.0
    if fractions.max() - fractions.min() < 1e-12:
        return float(fractions[0])
    whole = sample.rows.padded(fractions, 0)
    return whole if sample.domain is None else whole[sample.domain]


def with_weights(sample: Sample) -> pl.DataFrame:
    frame, variance = sample.data(), sample.variance
    weight, prefix = _names(frame.columns)
    columns = [pl.Series(weight, sample.domain_weights.copy())]
    if isinstance(variance, Replicated):
        count = variance.replicates.count
        if count * frame.height > MAX_EXPORTED_WEIGHTS:
            raise LimitError(
                f"{count:,} replicates of {frame.height:,} rows pass the limit of {MAX_EXPORTED_WEIGHTS:,} weights. "
                "Make fewer replicates."
            )
        if not isinstance(fractions := _fractions(sample, variance), float):
            columns.append(pl.Series(unused_name(_FRACTION, frame.columns), fractions))
        for replicate in range(count):
            values = variance.replicates.column(replicate)
            columns.append(
                pl.Series(f"{prefix}{replicate + 1}", values if sample.domain is None else values[sample.domain])
            )
    return frame.hstack(columns)


def replicate_spec(imputations: Sequence[Sample], columns: Collection[str]) -> dict[str, Any]:
    spec, *others = (_spec(sample, columns) for sample in imputations)
    if not others:
        return spec
    if any(own | {"df": None} != spec | {"df": None} for own in others):
        raise DesignError(
            "The imputations' replicates have different scales or sampling fractions, which one spec cannot hold. "
            "Export the design before the filter or the weighting that reads an imputed column."
        )
    return spec | {"imputation": unused_name("imputation", columns)}


def _spec(sample: Sample, columns: Collection[str]) -> dict[str, Any]:
    variance = sample.variance
    if not isinstance(variance, Replicated):
        raise DesignError("This design has no replicate weights to describe. Call as_replicates() first.")
    weight, prefix = _names(columns)
    equal = bool((variance.rscales == variance.rscales[0]).all())
    spec = {
        "weights": weight,
        "replicates": f"^{prefix}[0-9]+$",
        "method": variance.method,
        "scale": float(variance.scale),
        "rscales": float(variance.rscales[0]) if equal else variance.rscales.tolist(),
        "mse": variance.mse,
        "df": sample.df or None,
    }
    if not isinstance(fractions := _fractions(sample, variance), float):
        spec[_FRACTION] = unused_name(_FRACTION, columns)
    elif fractions:
        spec[_FRACTION] = fractions
    return spec

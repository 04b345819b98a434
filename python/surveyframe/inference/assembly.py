"""Joining the estimates of several quantities, with their labels and covariances, into one `Estimates`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates, Keys, stacked
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.variance.base import Estimated
from surveyframe.variance.within import blocks_of

_LABEL_TYPES: dict[type, Any] = {str: pl.String, float: pl.Float64}


class Piece(NamedTuple):
    """One quantity's estimates. It keeps none of the rows, so that a batch's memory is freed."""

    labels: Mapping[str, Any]
    #: How many estimates it has in each domain.
    width: int
    found: Estimates


def listed_covariances(
    raw: Estimated,
    quantities: Sequence[Quantity],
    pieces: Sequence[Piece],
    runs: Sequence[slice],
    whole: bool,
    within: bool,
) -> tuple[Floats | None, Floats | None]:
    """The covariances of the listed estimates, rescaled where a quantity's `finish` changed its standard errors."""
    flat = np.arange(len(raw.estimate))
    listed = [
        flat[run] if each.order is None else flat[run][each.order] for each, run in zip(quantities, runs, strict=True)
    ]
    scales = np.concatenate(
        [
            np.ones(len(rows)) if each.finish is None else _rescaling(raw.variance[rows], piece.found.variance)
            for each, piece, rows in zip(quantities, pieces, listed, strict=True)
        ]
    )
    rows, variance = np.concatenate(listed), np.concatenate([piece.found.variance for piece in pieces])
    covariance = None if raw.covariance is None else raw.covariance[np.ix_(rows, rows)] * np.outer(scales, scales)
    if covariance is not None:
        np.fill_diagonal(covariance, np.where(np.isnan(variance), covariance.diagonal(), variance))
    if not within:
        return covariance, None
    ends = np.cumsum([len(piece.found) for piece in pieces])
    own = np.split(np.arange(ends[-1]), ends[:-1])
    places = np.hstack([run.reshape(-1, piece.width) for run, piece in zip(own, pieces, strict=True)])
    if covariance is not None:
        return covariance if whole else None, blocks_of(covariance, places)
    assert raw.within is not None
    blocks = raw.within.reshape(*places.shape, places.shape[1])
    return None, blocks * scales[places][:, :, None] * scales[places][:, None, :]


def _rescaling(before: Floats, after: Floats) -> Floats:
    return np.where(before == after, 1, np.sqrt(np.abs(divide_or_zero(after, before))))


def assembled(pieces: Sequence[Piece], covariance: Floats | None, blocks: Sequence[tuple[Ints, Floats]]) -> Estimates:
    keys = [piece.found.keys for piece in pieces]
    if len(pieces) == 1:
        domain, label = keys[0].domain, keys[0].label
    else:
        starts = accumulate((piece.width for piece in pieces), initial=0)
        domain = np.concatenate([own.domain for own in keys])
        label = np.concatenate([own.label + start for own, start in zip(keys, starts, strict=False)])
    found = stacked([piece.found for piece in pieces], Keys(keys[0].domains, domain, _label_table(pieces), label))
    found = (found if covariance is None else replace(found, covariance=covariance)).in_order()
    if not blocks:
        return found
    order = np.argsort(np.concatenate([places for places, _ in blocks]))
    return replace(found, within=np.concatenate([block for _, block in blocks])[order])


def label_count(labels: Mapping[str, Any]) -> int:
    return max((len(value) for value in labels.values() if isinstance(value, pl.Series)), default=1)


def _label_table(pieces: Sequence[Piece]) -> dict[str, pl.Series]:
    columns = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece.labels):
        given = [piece.labels.get(name) for piece in pieces]
        if all(isinstance(value, pl.Series) for value in given):
            columns[name] = (given[0] if len(given) == 1 else pl.concat(given)).alias(name)  # type: ignore[union-attr, type-var]
            continue
        values: list[Any] = []
        for value, piece in zip(given, pieces, strict=True):
            values += value.to_list() if isinstance(value, pl.Series) else [value] * piece.width
        example = next((value for value in values if value is not None), "")
        columns[name] = pl.Series(name, values, dtype=_LABEL_TYPES.get(type(example)))
    return columns

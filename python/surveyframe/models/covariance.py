"""The design's covariance of fitted parameters: a sandwich on the totals of the scores, or the spread of refits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surveyframe.models.blocks import Block
from surveyframe.models.domains import Reading
from surveyframe.models.noise import restored_noise, shared_noise
from surveyframe.models.slots import Slots, on_all_rows, refit_slots, score_slots
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.totals import Total
from surveyframe.variance.base import Estimated
from surveyframe.variance.statistic import Statistic

#: Where the rows are not at hand: from some readings, and whether jointly, to the estimates of their `score_slots`.
OfScores: TypeAlias = Callable[[Sequence[Reading], bool], Estimated]

# A variance is rounding error if it is this small beside the terms that were added up to give it ...
CANCELLED = 1e-13
# ... or beside what it would be if the residuals were as large as the response.
EXACT_FIT = 1e-24


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Of one block, with its domains on the first axis. NaN is unknown."""

    #: Of the reported parameters.
    variances: Floats
    #: Of the working parameters; None if only variances were computed.
    covariances: Floats | None
    dropped_replicates: Bools


def uncertainties(
    fitted: Sequence[tuple[Reading, Sequence[Block]]], *, joint: bool, of_scores: OfScores | None = None
) -> tuple[list[Uncertainty], Floats | None]:
    """Each block's, and if `joint` the covariance of all reported parameters, block by block and domain by domain."""
    if not joint and len(fitted) > 1:
        return [each for own in fitted for each in uncertainties([own], joint=False, of_scores=of_scores)[0]], None
    if not any(block.converged and block.points.size for _, blocks in fitted for block in blocks):
        unknown = [_unknown(block) for _, blocks in fitted for block in blocks]
        size = sum(each.variances.size for each in unknown)
        return unknown, np.full((size, size), np.nan) if joint else None
    variance, groups = fitted[0][0].view.sample.variance, fitted[0][0].groups
    at_hand = of_scores is None and not variance.has_replicates
    if at_hand and not joint and groups.size > 1 and (found := _from_influence(*fitted[0])):
        return found, None
    statistics: list[Statistic] = []
    slots = [(refit_slots if variance.has_replicates else score_slots)(*own, statistics) for own in fitted]
    whole = joint or groups.size == 1
    if of_scores is None:
        raw = variance.estimate(statistics, covariance=whole, within=None if whole else groups)
    else:
        raw = of_scores([reading for reading, _ in fitted], joint)
    results = []
    for (reading, blocks), (places, loadings) in zip(fitted, slots, strict=True):
        for block, own in zip(blocks, loadings, strict=True):
            at = places[block.domains]
            inner = raw.within[block.domains] if raw.covariance is None else raw.covariance[at[:, :, None], at[:, None]]  # type: ignore[index]
            inner[np.isnan(raw.variance[at]).any(axis=1)] = np.nan
            dropped = np.zeros(len(at), np.bool_) if raw.dropped is None else np.asarray(raw.dropped[at].any(axis=1))
            results.append(_sandwich(reading, block, own, inner, dropped))
    return results, _joint(fitted, slots, results, np.asarray(raw.covariance)) if joint else None


def _unknown(block: Block) -> Uncertainty:
    count, size = block.points.shape
    variances = np.full((count, len(block.setup.parameters)), np.nan)
    return Uncertainty(variances, np.full((count, size, size), np.nan), np.zeros(count, dtype=np.bool_))


def _diagonal(transform: Floats, covariances: Floats) -> Floats:
    return np.asarray(((transform @ covariances) * transform).sum(axis=-1))


def _sandwich(reading: Reading, block: Block, loadings: Floats, inner: Floats, dropped: Bools) -> Uncertainty:
    transform, covariances = block.setup.parameters.transform, loadings @ inner @ loadings.mT
    if (noise := restored_noise(reading, block)) is not None:
        covariances += noise
    variances = _diagonal(transform, covariances)
    terms = (np.abs(transform @ loadings) @ np.sqrt(np.abs(np.einsum("dkk->dk", inner)))[:, :, None])[:, :, 0]
    variances[np.abs(variances) <= CANCELLED * terms**2] = 0
    return _finished(reading, block, Uncertainty(variances, covariances, dropped))


def _from_influence(reading: Reading, blocks: Sequence[Block]) -> list[Uncertainty] | None:
    """Variances alone, which in many domains cost far less than covariances."""
    scores = [block.scores() for block in blocks]
    if any(part.matrix.indicators for own in scores for part in own):
        return None  # the influence values would fill the matrix
    influences = [block.influence(own) for block, own in zip(blocks, scores, strict=True)]
    groups, results = reading.groups, []
    totals = [Total(groups, [column]) for column in on_all_rows(groups, blocks, influences)]  # type: ignore[arg-type]
    table = reading.view.sample.variance.estimate(totals).variance.reshape(-1, groups.size).T
    for block, own in zip(blocks, influences, strict=True):
        found = _unknown(block)
        found.variances[:, : len(own)] = table[block.domains, : len(own)]
        if (noise := restored_noise(reading, block)) is not None:
            found.variances[:] += _diagonal(block.setup.parameters.transform, noise)
        results.append(_finished(reading, block, Uncertainty(found.variances, None, found.dropped_replicates)))
    return results


def _finished(reading: Reading, block: Block, found: Uncertainty) -> Uncertainty:
    """With 0 for a variance that is only rounding error, and NaN for what is unknown."""
    if not block.converged:
        return _unknown(block)
    scale = _diagonal(block.setup.parameters.transform, block.breads) * block.magnitudes()[:, None]
    found.variances[np.abs(found.variances) <= EXACT_FIT * scale] = 0
    found.variances[block.unstable] = np.nan
    single_psu = reading.support.single_psu[block.domains]
    found.variances[single_psu] = np.nan
    if found.covariances is not None:
        found.covariances[single_psu] = np.nan
    return found


def _joint(
    fitted: Sequence[tuple[Reading, Sequence[Block]]],
    slots: Sequence[Slots],
    results: Sequence[Uncertainty],
    inner: Floats,
) -> Floats:
    from scipy.sparse import csr_array

    pieces, own_blocks, end = [], [], 0
    found = iter(results)
    for (_, blocks), (places, loadings) in zip(fitted, slots, strict=True):
        for block, own in zip(blocks, loadings, strict=True):
            transform, covariances = block.setup.parameters.transform, np.asarray(next(found).covariances)
            rows = end + np.arange(len(block.domains) * len(transform)).reshape(len(block.domains), -1)
            pieces.append(np.broadcast_arrays(transform @ own, rows[:, :, None], places[block.domains][:, None]))
            own_blocks.append((rows, transform @ covariances @ transform.T))
            end += rows.size
    values, rows, columns = (np.concatenate([piece[index].ravel() for piece in pieces]) for index in range(3))
    mapping = csr_array((values, (rows, columns)), shape=(end, len(inner)))
    joint: Floats = mapping @ (mapping @ zero_for_nan(inner)).T
    if len(fitted) > 1:
        joint += shared_noise(fitted)
    for rows, covariances in own_blocks:  # with a device's noise
        joint[rows[:, :, None], rows[:, None]] = covariances
    variances = np.concatenate([each.variances.ravel() for each in results])
    joint[variances == 0] = joint[:, variances == 0] = 0
    return joint

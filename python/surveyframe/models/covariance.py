"""The design's covariance of fitted parameters: a sandwich on the totals of the scores, or the spread of refits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from surveyframe.models.blocks import Block
from surveyframe.models.domains import Reading
from surveyframe.models.equations import Score
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.totals import Total
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced, Statistic
from surveyframe.variance.within import places_within

# A variance is rounding error if it is this small beside the terms that were added up to give it ...
_CANCELLED = 1e-13
# ... or beside what it would be if the residuals were as large as the response.
_EXACT_FIT = 1e-24


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Of one block, with its domains on the first axis. NaN is unknown."""

    #: Of the reported parameters.
    variances: Floats
    #: Of the working parameters; None if only variances were computed.
    covariances: Floats | None
    dropped_replicates: Bools


class _Slots(NamedTuple):
    """What a variance is asked about one view: so many figures in each domain, which blocks use in their own ways."""

    #: The places (domain, slot) of the figures among those of all views.
    places: Ints
    #: For each block, from the slots to its working parameters (domain, parameter, slot).
    loadings: list[Floats]


def uncertainties(
    fitted: Sequence[tuple[Reading, Sequence[Block]]], *, joint: bool
) -> tuple[list[Uncertainty], Floats | None]:
    """Each block's, and if `joint` the covariance of all reported parameters, block by block and domain by domain."""
    if not joint and len(fitted) > 1:
        return [each for own in fitted for each in uncertainties([own], joint=False)[0]], None
    if not any(block.converged and block.points.size for _, blocks in fitted for block in blocks):
        unknown = [_unknown(block) for _, blocks in fitted for block in blocks]
        size = sum(each.variances.size for each in unknown)
        return unknown, np.full((size, size), np.nan) if joint else None
    variance, groups = fitted[0][0].view.sample.variance, fitted[0][0].groups
    if not joint and groups.size > 1 and not variance.has_replicates and (found := _from_influence(*fitted[0])):
        return found, None
    statistics: list[Statistic] = []
    slots = [(_refit_slots if variance.has_replicates else _score_slots)(*own, statistics) for own in fitted]
    whole = joint or groups.size == 1
    raw = variance.estimate(statistics, covariance=whole, within=None if whole else groups)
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


def _of_rows(values: Floats, block: Block) -> Floats:
    return values if block.rows is None else values[block.rows]


def _by_domain(groups: Groups, blocks: Sequence[Block], points: Sequence[Floats]) -> Floats:
    """The blocks' parameters (parameter, domain), with 0 where a block has fewer."""
    table = np.zeros((max((own.shape[1] for own in points), default=0), groups.size))
    for block, own in zip(blocks, points, strict=True):
        table[: own.shape[1], block.domains] = own.T
    return table


def _listed(groups: Groups, added: Sequence[Statistic], statistics: list[Statistic]) -> Ints:
    """Add these to `statistics`, and give their places (domain, slot) among all."""
    start = sum(each.groups.size for each in statistics)
    statistics += added
    if groups.size == 1:
        return start + np.arange(sum(each.groups.size for each in added))[None]
    return start + (places_within(added, groups) if added else np.zeros((groups.size, 0), dtype=np.intp))


def _refit_slots(reading: Reading, blocks: Sequence[Block], statistics: list[Statistic]) -> _Slots:
    """For replicates, the slots are the parameters themselves."""
    groups = reading.groups

    def refit(weights: Floats) -> Floats:
        points = [block.refit(_of_rows(weights, block)) if block.converged else block.points for block in blocks]
        return _by_domain(groups, blocks, points)

    table = _by_domain(groups, blocks, [block.points for block in blocks])
    added = [Influenced(groups, [None], values, refit, place) for place, values in enumerate(table)]
    loadings = [np.eye(block.points.shape[1], len(table))[None] for block in blocks]
    return _Slots(_listed(groups, added, statistics), loadings)


def _gathered(groups: Groups, blocks: Sequence[Block], columns: Sequence[Sequence[Floats]]) -> Sequence[Floats]:
    """The blocks' columns on all the rows, with 0 where a block has fewer."""
    if len(blocks) == 1 and blocks[0].rows is None:
        return columns[0]
    table = np.zeros((max(map(len, columns), default=0), len(groups.rows)))
    for block, own in zip(blocks, columns, strict=True):
        if len(own):
            table[: len(own), slice(None) if block.rows is None else block.rows] = own
    return list(table)


@dataclass(eq=False)
class _ProductTotal(Total):
    """The total of a column times residuals. Forming each product only when it is summed spares a second matrix."""

    weighted_residuals: Floats = field(kw_only=True)

    def weighted(self, column: int) -> Floats:
        return self.weighted_residuals * np.asarray(self.columns[column])


def _dense_totals(groups: Groups, blocks: Sequence[Block], scores: Sequence[Sequence[Score]]) -> list[Statistic]:
    if len(blocks) > 1 or blocks[0].rows is not None:
        columns = [[column for part in own for column in part.dense()] for own in scores]
        return [Total(groups, [column]) for column in _gathered(groups, blocks, columns)]
    parts = [(part.matrix.dense, groups.rows.weights * part.by_row()) for part in scores[0]]
    return [_ProductTotal(groups, [column], weighted_residuals=own) for dense, own in parts for column in dense]


def _score_slots(reading: Reading, blocks: Sequence[Block], statistics: list[Statistic]) -> _Slots:
    """The slots are the totals of the scores. A set of indicators is one total in as many groups."""
    groups = reading.groups
    scores = [block.scores() if block.converged and block.points.size else [] for block in blocks]
    added = _dense_totals(groups, blocks, scores)
    dense = len(added)
    sparse = [[(part, each) for part in own for each in part.matrix.indicators] for own in scores]
    levels = 1 + max((each.size for own in sparse for _, each in own), default=0)
    values = _gathered(groups, blocks, [[each.scaled(part.by_row()) for part, each in own] for own in sparse])
    codes = _gathered(groups, blocks, [[each.codes for _, each in own] for own in sparse])  # type: ignore[misc]
    for column, code in zip(values, codes, strict=True):
        added.append(Total(groups.within(code.astype(np.intp), levels), [column]))
    places = _listed(groups, added, statistics)
    loadings = [
        _loadings(block, own, dense, levels, places.shape[1]) for block, own in zip(blocks, scores, strict=True)
    ]
    return _Slots(places, loadings)


def _loadings(block: Block, scores: Sequence[Score], first_sparse: int, levels: int, width: int) -> Floats:
    loadings, dense, sparse = np.zeros((*block.points.shape, width)), 0, first_sparse
    for part in scores:
        own, count = part.mapped(block.breads), len(part.matrix.dense)
        loadings[:, :, dense : (dense := dense + count)] = own[:, :, :count]
        for span, each in part.matrix.spans():
            loadings[:, :, sparse : sparse + each.size] = own[:, :, span]
            sparse += levels
    return loadings


def _restored_noise(reading: Reading, block: Block) -> Floats | None:
    """The covariance from a device's noise that finite-population corrections took out."""
    rows = reading.groups.rows
    if not reading.model.family.noisy or not block.converged:
        return None
    fractions = reading.view.sample.variance.sampling_fractions(rows)
    lost = None if fractions is None else block.noise(_of_rows(fractions, block) * _of_rows(rows.weights, block) ** 2)
    return None if lost is None else block.breads @ lost @ block.breads


def _diagonal(transform: Floats, covariances: Floats) -> Floats:
    return np.asarray(((transform @ covariances) * transform).sum(axis=-1))


def _sandwich(reading: Reading, block: Block, loadings: Floats, inner: Floats, dropped: Bools) -> Uncertainty:
    transform, covariances = block.setup.parameters.transform, loadings @ inner @ loadings.mT
    if (noise := _restored_noise(reading, block)) is not None:
        covariances += noise
    variances = _diagonal(transform, covariances)
    terms = (np.abs(transform @ loadings) @ np.sqrt(np.abs(np.einsum("dkk->dk", inner)))[:, :, None])[:, :, 0]
    variances[np.abs(variances) <= _CANCELLED * terms**2] = 0
    return _finished(reading, block, Uncertainty(variances, covariances, dropped))


def _from_influence(reading: Reading, blocks: Sequence[Block]) -> list[Uncertainty] | None:
    """Variances alone, which in many domains cost far less than covariances."""
    influences = []
    for block in blocks:
        if (own := block.influence() if block.converged else np.zeros((0, 0))) is None:
            return None
        influences.append(own)
    groups, results = reading.groups, []
    totals = [Total(groups, [column]) for column in _gathered(groups, blocks, influences)]  # type: ignore[arg-type]
    table = reading.view.sample.variance.estimate(totals).variance.reshape(-1, groups.size).T
    for block, own in zip(blocks, influences, strict=True):
        found = _unknown(block)
        found.variances[:, : len(own)] = table[block.domains, : len(own)]
        if (noise := _restored_noise(reading, block)) is not None:
            found.variances[:] += _diagonal(block.setup.parameters.transform, noise)
        results.append(_finished(reading, block, Uncertainty(found.variances, None, found.dropped_replicates)))
    return results


def _finished(reading: Reading, block: Block, found: Uncertainty) -> Uncertainty:
    """With 0 for a variance that is only rounding error, and NaN for what is unknown."""
    if not block.converged:
        return _unknown(block)
    scale = _diagonal(block.setup.parameters.transform, block.breads) * block.magnitudes()[:, None]
    found.variances[np.abs(found.variances) <= _EXACT_FIT * scale] = 0
    found.variances[block.unstable] = np.nan
    single_psu = reading.support.single_psu[block.domains]
    found.variances[single_psu] = np.nan
    if found.covariances is not None:
        found.covariances[single_psu] = np.nan
    return found


def _joint(
    fitted: Sequence[tuple[Reading, Sequence[Block]]],
    slots: Sequence[_Slots],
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
    for rows, covariances in own_blocks:  # these have a device's noise too
        joint[rows[:, :, None], rows[:, None]] = covariances
    variances = np.concatenate([each.variances.ravel() for each in results])
    joint[variances == 0] = joint[:, variances == 0] = 0
    return joint

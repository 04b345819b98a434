"""What a variance is asked about the fits in a view's domains, so that one call serves them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from surveyframe.models.blocks import Block
from surveyframe.models.domains import Reading
from surveyframe.models.equations import Score
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.statistics.totals import Total
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced, Statistic
from surveyframe.variance.within import places_within


class Slots(NamedTuple):
    """So many figures in each domain, which blocks use in their own ways."""

    #: The places (domain, slot) of the figures among those of all views.
    places: Ints
    #: For each block, from the slots to its working parameters (domain, parameter, slot).
    loadings: list[Floats]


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


def refit_slots(reading: Reading, blocks: Sequence[Block], statistics: list[Statistic]) -> Slots:
    """For replicates, the slots are the parameters themselves."""
    groups = reading.groups

    def refit(weights: Floats) -> Floats:
        points = [
            block.refit(block.pick(weights)) if block.converged and block.points.size else block.points
            for block in blocks
        ]
        return _by_domain(groups, blocks, points)

    table = _by_domain(groups, blocks, [block.points for block in blocks])
    added = [Influenced(groups, [None], values, refit, place) for place, values in enumerate(table)]
    loadings = [np.eye(block.points.shape[1], len(table))[None] for block in blocks]
    return Slots(_listed(groups, added, statistics), loadings)


def on_all_rows(groups: Groups, blocks: Sequence[Block], columns: Sequence[Sequence[Floats]]) -> Sequence[Floats]:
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
        return [Total(groups, [column]) for column in on_all_rows(groups, blocks, columns)]
    parts = [(part.matrix.dense, groups.rows.weights * part.by_row()) for part in scores[0]]
    return [_ProductTotal(groups, [column], weighted_residuals=own) for dense, own in parts for column in dense]


def score_slots(reading: Reading, blocks: Sequence[Block], statistics: list[Statistic]) -> Slots:
    """The slots are the totals of the scores. A set of indicators is one total in as many groups."""
    groups = reading.groups
    scores = [block.scores() for block in blocks]
    added = _dense_totals(groups, blocks, scores)
    dense = len(added)
    sparse = [[(part, each) for part in own for each in part.matrix.indicators] for own in scores]
    sizes = zip_longest(*([each.size for _, each in own] for own in sparse), fillvalue=0)
    levels = [1 + max(each) for each in sizes]
    values = on_all_rows(groups, blocks, [[each.scaled(part.by_row()) for part, each in own] for own in sparse])
    codes = on_all_rows(groups, blocks, [[each.codes for _, each in own] for own in sparse])  # type: ignore[misc]
    for column, code, count in zip(values, codes, levels, strict=True):
        added.append(Total(groups.within(code.astype(np.intp), count), [column]))
    places = _listed(groups, added, statistics)
    loadings = [
        _loadings(block, own, dense, levels, places.shape[1]) for block, own in zip(blocks, scores, strict=True)
    ]
    return Slots(places, loadings)


def _loadings(block: Block, scores: Sequence[Score], first_sparse: int, levels: Sequence[int], width: int) -> Floats:
    loadings, dense, sparse = np.zeros((*block.points.shape, width)), 0, first_sparse
    counts = iter(levels)
    for part in scores:
        own, count = part.mapped(block.breads), len(part.matrix.dense)
        loadings[:, :, dense : (dense := dense + count)] = own[:, :, :count]
        for span, each in part.matrix.spans():
            loadings[:, :, sparse : sparse + each.size] = own[:, :, span]
            sparse += next(counts)
    return loadings

"""Finding exact quantiles in a few passes, each of which splits the pieces of the distribution that they lie in."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surveyframe.inference.folds.earlier import Asked, Sorted
from surveyframe.inference.folds.scan import Batch, NotByRow, Scan
from surveyframe.inference.folds.sheets import Work
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.pieces import InPieces, Pieces, Splitting


class Search:
    def __init__(self, scan: Scan, work: Work) -> None:
        self.scan, self.work = scan, work
        #: By the distribution's number.
        self.pieces: dict[int, Pieces] = {}

    def answer(self, distributions: Sequence[Sorted], questions: Sequence[Asked]) -> None:
        """Put the answers in `work.quantiles`. `distributions` are those of the carried rows."""
        splittings = {n: _whole(distributions[n]) for n in {each.number for each in questions} - self.pieces.keys()}
        while True:
            self._split(splittings)
            known = {number: InPieces(own, distributions[number].groups.size) for number, own in self.pieces.items()}
            for each in questions:
                self.work.quantiles[each.key] = known[each.number].quantiles(each.shares, each.rule)
            splittings = {}
            for number, distribution in known.items():
                if (split := distribution.to_split()).any():
                    splittings[number] = Splitting(self.pieces[number].take(split))
                    self.pieces[number] = self.pieces[number].take(~split)
            if not splittings:
                return

    def _split(self, splittings: dict[int, Splitting]) -> None:
        if splittings:
            for number, parts in zip(splittings, self.scan.total(partial(_parts, self.work, splittings)), strict=True):
                self.pieces[number] = self.pieces[number].joined(parts).in_order() if number in self.pieces else parts


def _whole(carried: Sorted) -> Splitting:
    values = carried.values if carried.present is None else carried.values[carried.present]
    return Splitting.of_groups(carried.counts, values.min(), values.max())


def _parts(work: Work, splittings: dict[int, Splitting], batch: Batch) -> list[Pieces]:
    distributions, found = work.entries(batch)[1].distributions, []
    for number, splitting in splittings.items():
        own = distributions[number]
        rows, start = own.groups.rows, batch.start(own.groups.rows)
        fresh = slice(start, None) if own.present is None else start + np.flatnonzero(own.present[start:])
        weights: Floats = rows.weights[fresh]
        if weights.min(initial=0) < 0:  # the distribution function could then cross a share inside any piece
            raise NotByRow
        codes = np.zeros(len(weights), dtype=np.intp) if own.groups.codes is None else own.groups.codes[fresh]
        found.append(splitting.parts(codes, own.values[fresh], weights))
    return found

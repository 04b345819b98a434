"""Many small domains fitted at once, where one at a time would be mostly overhead.

Domains with the same levels share a set-up. Their rows are padded to one length, so that each step of Newton's method
is a few array operations. Only plain cases are finished here: any other domain is handed back, to be fitted by itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.formula.model_matrix import Encoder
from surveyframe.models.basis import WELL_CONDITIONED
from surveyframe.models.blocks import Block
from surveyframe.models.equations import TOLERANCE, Equations, Score
from surveyframe.models.family import Setup
from surveyframe.models.fitting import EXACT, SUSPICIOUS_ITERATIONS, Fit
from surveyframe.models.rowwise import Pairs, Rowwise
from surveyframe.numerics.arrays import Bools, Floats, Ints

#: Domains of up to this many rows are stacked.
LONGEST = 4096
# So that a stack stays in the cache, and little of it is padding.
_STACK_ROWS = 1 << 14
_MOST_PADDING = 1.25


def piles(sizes: Ints) -> Iterator[Ints]:
    """The positions of domains of nearly one size, a stack's worth at a time."""
    order = np.argsort(sizes, kind="stable")
    ordered, start = sizes[order], 0
    while start < len(order):
        alike = np.searchsorted(ordered, ordered[start] * _MOST_PADDING, side="right")
        yield order[start : (start := min(int(alike), start + _STACK_ROWS // int(ordered[start])))]


class Stacked(ABC):
    """The equations of several domains, each with parameters of its own."""

    count: int

    @abstractmethod
    def derivatives(self, points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Each domain's score, its information, and the scale of its convergence."""

    def solve(self, points: Floats, weights: Floats, tolerance: float) -> tuple[Floats, Floats, Floats, Bools]:
        """The points, their last steps, their inverse information, and which converged in the ordinary way."""
        damping = np.ones(self.count)
        with np.errstate(all="ignore"):
            current = self.derivatives(points, weights)
            for _ in range(SUSPICIOUS_ITERATIONS):
                scores, information, scales = current
                inverses, regular = _inverses(information)
                steps = (inverses @ scores[:, :, None])[:, :, 0]
                rises, sizes = (steps * scores).sum(axis=1), np.einsum("dj,djk,dk->d", points, information, points)
                done = regular & (rises <= np.maximum(tolerance * scales, EXACT * sizes))
                if not (moving := regular & ~done).any():
                    break
                trials = points + np.where(moving[:, None], steps * damping[:, None], 0)
                tried = self.derivatives(trials, weights)
                taken = moving & ((steps * tried[0]).sum(axis=1) >= -rises / 2)  # as in `newton.solve`
                damping = np.where(taken, 1, damping / 2)
                points = np.where(taken[:, None], trials, points)
                for kept, new in zip(current, tried, strict=True):
                    kept[taken] = new[taken]
        return points, steps, inverses, done


@dataclass(frozen=True, eq=False)
class _Stacked(Stacked):
    """Rowwise equations whose rows are runs of one length, each with parameters of its own."""

    equations: Rowwise
    count: int

    @cached_property
    def matrices(self) -> list[Floats]:
        """For each predictor, (domain, column, row)."""
        dense = (predictor.matrix.dense for predictor in self.equations.predictors)
        return [own.reshape(len(own), self.count, self.length).transpose(1, 0, 2) for own in dense]

    @property
    def length(self) -> int:
        return len(self.equations.weights) // self.count

    def runs(self, values: Floats) -> Floats:
        return values.reshape(*values.shape[:-1], self.count, self.length)

    def at(self, points: Floats) -> list[Floats]:
        found = []
        for (_, parameters, offset), matrix in zip(self.equations.predictors, self.matrices, strict=True):
            values = (points[:, None, parameters] @ matrix).ravel()
            found.append(values if offset is None else values + offset)
        return found

    def gram(self, pairs: Pairs, weights: Floats) -> Floats:
        total = np.zeros((self.count, self.equations.size, self.equations.size))
        parts = list(zip((each.parameters for each in self.equations.predictors), self.matrices, strict=True))
        for (rows, first), entries in zip(parts, pairs, strict=True):
            for (columns, second), entry in zip(parts, entries, strict=False):
                if entry is not None:
                    block = first @ (second * self.runs(weights * entry)[:, None]).mT
                    total[:, rows, columns] += block
                    if second is not first:
                        total[:, columns, rows] += block.mT
        return total

    def derivatives(self, points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        residuals, pairs = self.equations.likelihood.working(self.at(points), self.equations.response)
        scores = np.zeros_like(points)
        for predictor, matrix, own in zip(self.equations.predictors, self.matrices, residuals, strict=True):
            scores[:, predictor.parameters] += (matrix @ self.runs(weights * own)[:, :, None])[:, :, 0]
        squares, mass, weight = (self.runs(weights * own).sum(axis=1) for own in (residuals[0] ** 2, pairs[0][0], 1))
        return scores, self.gram(pairs, weights), np.abs(squares / mass * weight)


def _inverses(matrices: Floats) -> tuple[Floats, Bools]:
    """By Gauss-Jordan elimination, which unlike LAPACK goes on past a singular one; and which are well conditioned."""
    swept, regular = matrices.transpose(1, 2, 0).copy(), np.ones(len(matrices), dtype=np.bool_)
    for place in range(len(swept)):
        pivot, column = swept[place, place].copy(), swept[:, place].copy()
        regular &= pivot > WELL_CONDITIONED / 10 * np.abs(matrices[:, place, place])
        row = column / pivot
        swept -= column[:, None] * row
        swept[place] = swept[:, place] = row
        swept[place, place] = -1 / pivot
    return -swept.transpose(2, 0, 1), regular & np.isfinite(swept).all(axis=(0, 1))


class StackedBlock(Block):
    """`rows` pads each domain by repeating its last row, with a weight of 0, and `real` marks the others."""

    rows: Ints
    real: Bools
    stacked: Stacked

    @abstractmethod
    def alone(self, rows: Ints) -> Equations:
        """The equations of one domain, from its run of the rows."""

    def refit(self, weights: Floats) -> Floats:
        weights = weights * self.real
        points, steps, _, done = self.stacked.solve(self.points, weights, self.setup.equations.last_step)
        points, length = np.where(done[:, None], points + steps, np.nan), len(weights) // len(points)
        for domain in np.flatnonzero(~done).tolist():
            rows, information = np.arange(domain * length, (domain + 1) * length), np.linalg.inv(self.breads[domain])
            fit = Fit(self.alone(rows), self.points[domain], information, True, 0, np.zeros(0))
            points[domain] = self.refit_one(fit, domain, weights[rows])
        return points


class Stack(StackedBlock):
    """Of `Rowwise` equations."""

    stacked: _Stacked

    def __init__(
        self, encoder: Encoder, setup: Setup, domains: Ints, rows: Ints, real: Bools, points: Floats, breads: Floats
    ) -> None:
        assert isinstance(setup.equations, Rowwise)
        self.encoder, self.setup, self.domains, self.rows, self.real = encoder, setup, domains, rows, real
        self.points, self.breads, self.stacked = points, breads, _Stacked(setup.equations, len(domains))
        self.infinite = np.zeros(len(setup.parameters), dtype=np.bool_)
        self.unstable = np.zeros((len(domains), len(setup.parameters)), dtype=np.bool_)

    @classmethod
    def fitted(
        cls, encoder: Encoder, setup: Setup, domains: Ints, rows: Ints, real: Bools, start: Floats
    ) -> "Stack | None":
        """Of those domains that converge in the ordinary way, if any do."""
        equations = setup.equations
        assert isinstance(equations, Rowwise)
        stacked = _Stacked(equations, len(domains))
        points, _, breads, done = stacked.solve(np.tile(start, (len(domains), 1)), equations.weights, TOLERANCE)
        if not done.all():
            kept = np.flatnonzero(done.repeat(stacked.length))
            setup, rows, real = setup._replace(equations=equations.part(kept)), rows[kept], real[kept]
        return cls(encoder, setup, domains[done], rows, real, points[done], breads[done]) if done.any() else None

    def scores(self) -> Sequence[Score]:
        equations = self.stacked.equations
        with np.errstate(all="ignore"):
            residuals = equations.likelihood.working(self.predictors(), equations.response)[0]
        return [
            Score(own.parameters, own.matrix, each) for own, each in zip(equations.predictors, residuals, strict=True)
        ]

    def predictors(self) -> Sequence[Floats]:
        return self.stacked.at(self.points)

    def influence(self, scores: Sequence[Score]) -> Floats:
        reported, stacked = self.setup.parameters.transform @ self.breads, self.stacked
        total = np.zeros((reported.shape[1], stacked.count, stacked.length))
        for score, matrix in zip(scores, stacked.matrices, strict=True):
            total += (score.mapped(reported) @ matrix).transpose(1, 0, 2) * stacked.runs(score.by_row())
        return total.reshape(len(total), len(self.rows))

    def alone(self, rows: Ints) -> Rowwise:
        return self.stacked.equations.part(rows)

    def noise(self, factors: Floats) -> Floats | None:
        equations = self.stacked.equations
        with np.errstate(all="ignore"):
            pairs = equations.likelihood.noise(self.predictors(), equations.response)
        return None if pairs is None else self.stacked.gram(pairs, factors * self.real)

    def magnitudes(self) -> Floats:
        equations, runs = self.stacked.equations, self.stacked.runs
        return equations.likelihood.magnitude(runs(equations.response), runs(np.abs(equations.weights)))

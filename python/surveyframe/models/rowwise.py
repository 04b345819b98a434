"""Equations of a likelihood in which each row's term depends on a few linear predictors: most models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from surveyframe.models.basis import dependencies
from surveyframe.models.equations import EDGE, TOLERANCE, Equations, Score
from surveyframe.models.fitting import SUSPICIOUS_ITERATIONS, solve
from surveyframe.numerics import newton
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.linalg import independent_columns
from surveyframe.numerics.matrix import Matrix
from surveyframe.numerics.threads import in_threads

#: A symmetric matrix for each row: `pairs[j][k]`, for k <= j, is an array over the rows, a number, or None for 0.
Pairs: TypeAlias = Sequence[Sequence[Any]]

_BLOCK_ROWS = 1 << 13
# From so many rows on, blocks go to threads, and are longer so that those seldom wait for each other.
_THREADED_ROWS, _THREADED_BLOCK_ROWS = 1 << 17, 1 << 15
_PILOT_ROWS = 20_000


class Likelihood(ABC):
    """One row's log-likelihood as a function of its linear predictors. A response has its rows on the last axis."""

    #: Whether the information is positive definite wherever it is evaluated.
    concave = True

    @property
    def last_step(self) -> float:
        return TOLERANCE

    @abstractmethod
    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        """Each row's score for each predictor, and its information. NaN marks a point outside the range."""

    @abstractmethod
    def starts(self, equations: "Rowwise") -> Iterator[Floats]:
        """Starting values, best first. `equations.least_squares` helps."""

    @abstractmethod
    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        """-2 times each row's log-likelihood, plus any constant."""

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        """Like the information, with 0 for a predictor that has run off to infinity; None if none has.

        This default suits predictors that are logits.
        """
        return flags([np.abs(predictor) < -np.log(EDGE) for predictor in predictors])

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        """An unbiased estimate of the covariance of each row's scores over a device's draws; None without one."""
        return None

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        """As `Equations.magnitude`."""
        return np.asarray(weights.sum(axis=-1))


def flags(finite: Sequence[Any]) -> Pairs | None:
    """`Likelihood.informative` from the rows in which each predictor is finite."""
    return None if all(each.all() for each in finite) else diagonal(finite)


def diagonal(entries: Sequence[Any]) -> Pairs:
    return [[*[None] * place, entry] for place, entry in enumerate(entries)]


def products(scores: Sequence[Floats]) -> Pairs:
    return [[score * other for other in scores[: place + 1]] for place, score in enumerate(scores)]


class Predictor(NamedTuple):
    """A linear predictor. Two may share a matrix, or parameters."""

    matrix: Matrix
    parameters: slice
    offset: Floats | None = None

    def at(self, point: Floats) -> Floats:
        values = self.matrix.times(point[self.parameters])
        return values if self.offset is None else values + self.offset


def in_turn(*matrices: Matrix, offset: Floats | None = None) -> list[Predictor]:
    """A predictor for each matrix, each with the next parameters. The offset is the first one's."""
    ends = np.cumsum([matrix.width for matrix in matrices]).tolist()
    return [
        Predictor(matrix, slice(end - matrix.width, end), None if place else offset)
        for place, (matrix, end) in enumerate(zip(matrices, ends, strict=True))
    ]


@dataclass(frozen=True)
class Sums:
    """What a Newton step needs of some rows. Those of several batches add up."""

    score: Floats
    information: Floats
    #: The weighted sums of the first predictor's squared score, of its information, and of 1.
    scales: Floats

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.score + other.score, self.information + other.information, self.scales + other.scales)

    def derivatives(self) -> newton.Derivatives | None:
        squares, mass, weight = self.scales.tolist()
        if not np.isfinite(np.add.reduce(self.information, None) + squares):
            return None
        # A step's squared length is judged against the weighted sum of squared Pearson residuals, roughly.
        return newton.Derivatives(self.score, self.information, abs(squares / mass * weight) if mass else 0.0)


@dataclass(frozen=True, eq=False)
class Rowwise(Equations):
    likelihood: Likelihood
    predictors: Sequence[Predictor]
    response: Floats
    weights: Floats
    #: The rows that separation predicts perfectly, whose score and information are 0; None if there are none.
    separated: Bools | None = field(default=None, kw_only=True)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return max((int(predictor.parameters.stop) for predictor in self.predictors), default=0)

    @property
    def last_step(self) -> float:
        return self.likelihood.last_step

    def part(self, rows: Any) -> "Rowwise":
        taken = {matrix: matrix.take(rows) for matrix in {predictor.matrix for predictor in self.predictors}}
        predictors = [
            Predictor(taken[matrix], parameters, None if offset is None else offset[rows])
            for matrix, parameters, offset in self.predictors
        ]
        separated = None if self.separated is None else self.separated[rows]
        return Rowwise(self.likelihood, predictors, self.response[..., rows], self.weights[rows], separated=separated)

    def reweighted(self, weights: Floats) -> "Rowwise":
        equations = replace(self, weights=weights)
        return equations if np.count_nonzero(weights) == len(weights) else equations.part(np.flatnonzero(weights))

    def at(self, point: Floats) -> list[Floats]:
        return [predictor.at(point) for predictor in self.predictors]

    def _working(self, point: Floats) -> tuple[Sequence[Floats], Pairs]:
        residuals, information = self.likelihood.working(self.at(point), self.response)
        return (
            (residuals, information)
            if self.separated is None
            else (self._rest([residuals])[0], self._rest(information))
        )

    def _rest(self, pairs: Pairs) -> Pairs:
        """With 0 in the separated rows."""
        if self.separated is None:
            return pairs
        return [[None if entry is None else np.where(self.separated, 0, entry) for entry in row] for row in pairs]

    def gram(self, pairs: Pairs, weights: Floats) -> Floats:
        """The weighted sum over the rows of a matrix over the predictors, as a matrix over the parameters."""
        total = np.zeros((self.size, self.size))
        for first, row in zip(self.predictors, pairs, strict=True):
            for second, entry in zip(self.predictors, row, strict=False):
                if entry is not None:
                    block = first.matrix.cross(second.matrix, weights * entry)
                    total[first.parameters, second.parameters] += block
                    if second is not first:
                        total[second.parameters, first.parameters] += block.T
        return total

    def sums(self, point: Floats, *, cautious: bool = False) -> Sums:
        """If `cautious`, the scores' products stand in for the information."""
        # Blocks stay in the cache. Those of a wide model must be long enough to be worth their table of products.
        height = len(self.weights)
        if height <= 1.5 * max(_BLOCK_ROWS, self.size**2):
            return self._sums(point, cautious)
        threaded = height >= _THREADED_ROWS
        step = max(_THREADED_BLOCK_ROWS if threaded else _BLOCK_ROWS, self.size**2)

        def of_blocks(starts: Sequence[int]) -> Sums:
            return reduce(add, (self.part(slice(start, start + step))._sums(point, cautious) for start in starts))

        starts = range(0, height, step)
        return reduce(add, in_threads(of_blocks, starts)) if threaded else of_blocks(starts)

    def _sums(self, point: Floats, cautious: bool) -> Sums:
        residuals, information = self._working(point)
        information = products(residuals) if cautious else information
        score, weighted = np.zeros(self.size), [self.weights * own for own in residuals]
        for predictor, own in zip(self.predictors, weighted, strict=True):
            score[predictor.parameters] += predictor.matrix.totals(own)
        squares, mass = np.einsum("i,i->", weighted[0], residuals[0]), (self.weights * information[0][0]).sum()
        return Sums(score, self.gram(information, self.weights), np.array([squares, mass, self.weights.sum()]))

    def derivatives(self, point: Floats) -> newton.Derivatives | None:
        found = self.sums(point).derivatives()
        if found is None or self.likelihood.concave or _positive_definite(found.information):
            return found
        return self.sums(point, cautious=True).derivatives()

    def information(self, point: Floats, derivatives: newton.Derivatives) -> Floats:
        return derivatives.information if self.likelihood.concave else self.sums(point).information

    def starts(self) -> Iterator[Floats]:
        if len(self.weights) > 4 * (rows := max(_PILOT_ROWS, 100 * self.size)):
            # Evenly spaced rows could fall in step with the data's order, and miss some levels altogether.
            places = (np.arange(rows) + np.arange(rows) * (5**0.5 - 1) / 2 % 1) * (len(self.weights) / rows)
            pilot = solve(self.part(places.astype(np.intp)), tolerance=1e-7, iterations=SUSPICIOUS_ITERATIONS)
            if pilot is not None and pilot.converged:
                yield pilot.point + pilot.step
        yield from self.likelihood.starts(self)

    def least_squares(self, target: Floats | float, predictor: int = 0) -> Floats:
        """The parameters at which one predictor is nearest to `target`, and the others' are 0."""
        matrix, parameters, offset = self.predictors[predictor]
        weights, point = np.abs(self.weights), np.zeros(self.size)
        totals = matrix.totals(weights * (target if offset is None else target - offset))
        point[parameters] = newton.direction(newton.Derivatives(totals, matrix.gram(weights)))[0]
        return point

    def scores(self, point: Floats) -> list[Score]:
        residuals = self._working(point)[0]
        return [Score(each.parameters, each.matrix, own) for each, own in zip(self.predictors, residuals, strict=True)]

    def deviance(self, point: Floats) -> float:
        deviances = self._rest([[self.likelihood.deviances(self.at(point), self.response)]])[0][0]
        return float(np.einsum("i,i->", self.weights, deviances))

    def noise(self, point: Floats, factors: Floats) -> Floats | None:
        pairs = self.likelihood.noise(self.at(point), self.response)
        return None if pairs is None else self.gram(self._rest(pairs), factors)

    def magnitude(self) -> float:
        return float(self.likelihood.magnitude(self.response, np.abs(self.weights)))

    @cached_property
    def usual_information(self) -> Floats:
        return self.gram(diagonal([1.0] * len(self.predictors)), np.abs(self.weights))

    def at_limit(self, point: Floats) -> "Rowwise":
        pairs = self.informative(point)
        left = sum(row[-1] for row in pairs or ())
        return self if pairs is None or np.all(left) else replace(self, separated=np.asarray(left) == 0)

    def informative(self, point: Floats) -> Pairs | None:
        pairs = self.likelihood.informative(self.at(point), self.response)
        return pairs if self.separated is None else self._rest(pairs or diagonal([1.0] * len(self.predictors)))

    def runaways(self, point: Floats) -> Floats:
        """The directions that rest only on predictors that have run off. An outlier alone leaves none."""
        gram = self.informative_gram(point)
        return np.zeros((0, self.size)) if gram is None else dependencies(gram, independent_columns(gram, 1e-11))

    def informative_gram(self, point: Floats) -> Floats | None:
        """The `usual_information` of the predictors that have not run off; None if none has."""
        pairs = self.informative(point)
        return None if pairs is None else self.gram(pairs, np.abs(self.weights))


def _positive_definite(information: Floats) -> bool:
    return bool((information.diagonal() > 0).all() and independent_columns(information, 0).all())

"""Dividing respondents' weights by their chance of responding. To the variance, responding is a second phase."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.design.weighting.cells import CellStep
from surveyframe.design.weighting.plans import Plan, over_sample, reached, read_status
from surveyframe.design.weighting.targets import Margin
from surveyframe.errors import ConvergenceError, SurveyError, check_choice
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import of_node, two_sided
from surveyframe.numerics import newton
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.cells import Nesting, dense
from surveyframe.numerics.groups import cross, sum_by
from surveyframe.numerics.linalg import independent_columns, left_product, scaled_inverse, weighted_gram
from surveyframe.variance.phases import Phase
from surveyframe.variance.residuals import Regression
from surveyframe.variance.rows import Rows
from surveyframe.variance.steps import Replicate, Step

_NAME = "adjust_nonresponse"
_LEAST_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class AdjustNonresponse(Plan):
    """The first of the `terms` says who responded."""

    formula: str
    method: str

    @classmethod
    def of(cls, schema: pl.DataFrame, formula: str, method: str) -> "AdjustNonresponse":
        check_choice("method", method, ("cells", "propensity"))
        left, right = two_sided(formula)
        model = Model.of(left, right, schema)
        return cls([of_node(left, schema), *model.terms], formula, method)

    def step(self, sample: Sample) -> Step:
        found = reached(sample, self.columns)
        remedy = "Decide whether those responded, or filter out the ineligible."
        rows, responded = found.rows, read_status(self.terms[0], found.frame, remedy)
        units = _responding_units(sample, rows, responded)
        if self.method == "propensity":
            return Propensity(self.formula, rows, *_predictors(self.formula, found.frame), responded, units)
        margin = Margin.read(self.terms[1:], found.frame, found.where, all_categorical=True)
        cells = over_sample(rows, margin.codes, len(margin.cells))
        return ResponseCells(_NAME, cells, margin.describe_codes, rows.padded(responded, True), units)


def _responding_units(sample: Sample, rows: Rows, responded: Bools) -> Nesting | None:
    """The largest sampling units that each responded whole or not at all, as schools or households may."""
    sampling = sample.variance.sampling
    for stage in () if sampling is None or sample.variance.sampling_fractions(rows) is None else sampling.stages:
        if stage.rows is not None:
            codes = rows.units(stage.rows)
            if not (sum_by(codes, responded, stage.size) * sum_by(codes, ~responded, stage.size)).any():
                return over_sample(rows, codes, stage.size)
    return None


def _phase(units: Nesting | None, chance: Floats, inflation: Floats | float = 1.0) -> Phase:
    chance = np.where(chance > 1 - _LEAST_CHANCE, 1, np.maximum(chance, 0))
    scale = (1 - chance) * inflation
    if units is not None:
        chance, scale = (divide_or_zero(units.sum(values), units.counts)[units.codes] for values in (chance, scale))
    return Phase(units, chance, scale)


@dataclass(frozen=True, eq=False)
class ResponseCells(CellStep):
    #: True also for the rows that the step leaves alone.
    responded: Bools
    units: Nesting | None

    @property
    def kept(self) -> Bools:
        return self.responded

    def _responding(self, weights: Floats, replicate: Replicate | None) -> Floats:
        responding = weights * self.responded
        if replicate is not None:
            responding *= replicate.second_phase()
        return responding

    def solve(self, weights: Floats, replicate: Replicate | None) -> Floats:
        responding = self.cells.sum(self._responding(weights, replicate))
        return self._factors(self.cells.sum(weights)[:-1], responding[:-1], "Nobody responded in")

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Floats) -> Floats:
        return self._responding(weights, replicate) * solution.take(self.cells.codes)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        return self._regression(after, self.cells.sum(before)[:-1], before)

    def phase(self, solution: Floats) -> Phase:
        cells = self.cells.codes[self.responded]
        if self.units is not None:
            _, cells, _ = cross(cells, self.cells.size, self.units.codes[self.responded], self.units.size)
        counts = sum_by(cells, None, self.cells.size)
        chance, inflation = divide_or_zero(1.0, solution), counts / np.maximum(counts - 1, 1)
        return _phase(self.units, chance.take(self.cells.codes), inflation.take(self.cells.codes))


def _predictors(formula: str, frame: pl.DataFrame) -> tuple[Floats, Floats | float]:
    """Orthonormal columns (column, row) that span the model's, and the offset."""
    model = Model.of(*two_sided(formula), frame)
    data = model.read(frame)
    for name, absent in data.missing.items():
        raise SurveyError(f"{name!r} has {absent.sum()} missing values. Use terms known for nonrespondents too.")
    matrix = dense(model.learn(data, None).matrix(data))
    if (constant := (matrix == 1).all(axis=1)).any():  # a year or a date would otherwise pass for the intercept
        matrix = matrix - np.where(constant, 0, matrix.mean(axis=1))[:, None]
    gram = weighted_gram(matrix, np.ones(matrix.shape[1]))
    kept = independent_columns(gram)
    inverse_root = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)]))
    return left_product(inverse_root, matrix[kept]), 0.0 if data.offset is None else data.offset


class _Fit(NamedTuple):
    coefficients: Floats
    #: How far they would move, to first order, for the replicate's redrawing of the respondents.
    drift: Floats | None


@dataclass(frozen=True, eq=False)
class Propensity(Step):
    """A weighted logistic regression of responding, on `rows`."""

    formula: str
    rows: Rows
    #: (column, row)
    matrix: Floats
    offset: Floats | float
    responded: Bools
    units: Nesting | None
    name = _NAME

    @cached_property
    def kept(self) -> Bools:
        return self.rows.padded(self.responded, True)

    def _chances(self, coefficients: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-left_product(coefficients[None], self.matrix)[0] - self.offset))

    def _information(self, weights: Floats, chances: Floats) -> Floats:
        return weighted_gram(self.matrix, weights * chances * (1 - chances))

    def solve(self, weights: Floats, replicate: Replicate | None) -> _Fit:
        """A group in which everyone responds has the chance 1, which is harmless. A chance of 0 is not."""
        weights = self.rows.pick(weights)
        enough = 1e-13 * np.abs(weights).mean()

        def evaluate(point: Floats) -> newton.Derivatives:
            chances = self._chances(point)
            score = np.einsum("pn,n->p", self.matrix, weights * (self.responded - chances))
            return newton.Derivatives(score, self._information(weights, chances))

        found = newton.solve(evaluate, np.zeros(len(self.matrix)), lambda _, at, step, __: step @ at.score <= enough)
        if found is None or not found.converged or self._chances(found.point)[weights != 0].min() < _LEAST_CHANCE:
            raise ConvergenceError(
                f"{self.formula!r} gives some rows no chance of responding, so nobody can stand for them. "
                "Merge levels, or drop terms."
            )
        copies = 1.0 if replicate is None else replicate.second_phase()
        if isinstance(copies, float):
            return _Fit(found.point + found.step, None)
        # A refit could fail, since the copies of a group's respondents may outnumber the group.
        score = np.einsum("pn,n->p", self.matrix, weights * self.responded * (self.rows.pick(copies) - 1))
        return _Fit(found.point + found.step, scaled_inverse(found.derivatives.information) @ score)

    def apply(self, weights: Floats, replicate: Replicate | None, solution: _Fit) -> Floats:
        chances = self._chances(solution.coefficients)
        factors = self.responded / np.maximum(chances, _LEAST_CHANCE)
        if replicate is not None and solution.drift is not None:
            factors *= np.exp((chances - 1) * left_product(solution.drift[None], self.matrix)[0])
            weights = weights * replicate.second_phase()
        return weights * self.rows.padded(factors, 1)

    def regression(self, before: Floats, after: Floats, solution: _Fit) -> Regression:
        chances, weights = self._chances(solution.coefficients), self.rows.pick(before)
        return Regression(
            over_sample(self.rows, np.arange(len(chances)), len(chances)),
            np.pad(self.matrix, ((0, 0), (0, 1))).T,
            before * self.kept,
            self.rows.padded(1 - chances, 0),
            scaled_inverse(self._information(weights, chances)),
            before * self.rows.padded(chances, 1),
        )

    def phase(self, solution: _Fit) -> Phase:
        return _phase(self.units, self.rows.padded(self._chances(solution.coefficients), 1))

"""Steps that scale the weights cell by cell: post-stratification and standardization."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.design.weighting.plans import Plan, Reached, ToTotals, over_sample, reached
from surveyframe.design.weighting.targets import Margin
from surveyframe.design.weighting.totals import Totals
from surveyframe.errors import ConvergenceError, listing
from surveyframe.formula.columns import combine, level_names
from surveyframe.formula.terms import Term
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.sources.frames import as_mapping
from surveyframe.variance.residuals import Regression
from surveyframe.variance.steps import Replicate, Step

_DENSE_CELLS = 64


@dataclass(frozen=True, eq=False)
class CellStep(Step):
    name: str
    #: The last cell holds the rows that the step leaves alone.
    cells: Nesting
    #: Names some cells, for a message.
    describe: Callable[[Ints], list[Any]]

    def _factors(self, wanted: Floats, reached: Floats, problem: str) -> Floats:
        if len(empty := np.flatnonzero((wanted != 0) & (reached <= 0))):
            raise ConvergenceError(
                f"{problem} {listing(self.describe(empty[:9]))}. Merge such cells with their neighbours."
            )
        return np.append(divide_or_zero(wanted, reached), 1.0)

    def _regression(self, after: Floats, sizes: Floats, restored: Floats | None) -> Regression:
        count, inverse, slope = len(sizes), divide_or_zero(1.0, sizes), np.ones(len(after))
        if count <= _DENSE_CELLS:
            return Regression(self.cells, np.eye(count + 1, count), after, slope, np.diag(inverse), restored)
        from scipy.sparse import diags_array, eye_array

        patterns = eye_array(count + 1, count, format="csr")
        return Regression(self.cells, patterns, after, slope, diags_array(inverse), restored)


@dataclass(frozen=True, eq=False)
class PostStrata(CellStep):
    totals: Floats
    #: The first phase's weights, if the totals are theirs.
    first_phase: Floats | None = None

    def solve(self, weights: Floats, replicate: Replicate | None) -> Floats:
        totals = self.totals
        if self.first_phase is not None and replicate is not None:
            totals = self.cells.sum(replicate.first_phase())[:-1]
        return self._factors(totals, self.cells.sum(weights)[:-1], "No sampled weight can stand for")

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Floats) -> Floats:
        return weights * solution.take(self.cells.codes)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        regression = self._regression(after, self.totals, self.first_phase)
        return replace(regression, to_first_phase=self.first_phase is not None)


@dataclass(frozen=True, eq=False)
class PostStratify(ToTotals):
    totals: Totals

    @property
    def streams(self) -> bool:
        return not self.totals.of_first_phase

    def step(self, sample: Sample) -> Step:
        return self.step_of(reached(sample, self.columns, first_phase=self.totals.of_first_phase))

    def on_rows(self, step: PostStrata, sample: Sample) -> Step:
        found = reached(sample, self.columns)
        margin = Margin.read(self.terms, found.frame, found.where, all_categorical=True)
        return replace(step, cells=over_sample(found.rows, margin.codes, len(step.totals)))

    def step_of(self, found: Reached) -> Step:
        margin = Margin.read(self.terms, found.frame, found.where, all_categorical=True)
        (totals,) = self.totals.targets([margin], found)
        assert totals is not None
        cells = over_sample(found.rows, margin.codes, len(margin.cells))
        return PostStrata("post_stratify", cells, margin.describe_codes, totals, found.first_phase)


@dataclass(frozen=True, eq=False, kw_only=True)
class Standard(PostStrata):
    """Its cells are the levels within each group."""

    shares: Floats

    @classmethod
    def of(cls, cells: Nesting, describe: Callable[[Ints], list[Any]], shares: Floats, weights: Floats) -> "Standard":
        sizes = cells.sum(weights)[:-1].reshape(-1, len(shares)).sum(axis=1)
        return cls("standardize", cells, describe, np.outer(sizes, shares).ravel(), shares=shares)

    @property
    def standard_cells(self) -> Nesting:
        return self.cells

    def without(self, rows: Ints, before: Floats) -> Step:
        codes = self.cells.codes.copy()
        codes[rows] = self.cells.size - 1
        return self.of(Nesting(codes, self.cells.size), self.describe, self.shares, before)


@dataclass(frozen=True, eq=False)
class Standardize(Plan):
    """The `terms` are the standardized ones, then `over`."""

    over: int
    shares: Any

    @classmethod
    def of(cls, terms: Sequence[Term], over: Sequence[Term], shares: Any) -> "Standardize":
        shares = as_mapping(shares)
        return cls([*terms, *over], len(over), dict(shares) if isinstance(shares, Mapping) else shares)

    def step(self, sample: Sample) -> Step:
        found, count = reached(sample, self.columns), len(self.terms) - self.over
        margin = Margin.read(self.terms[:count], found.frame, found.where, all_categorical=True)
        mix = margin.match(margin.given(self.shares, "shares"), "shares")
        codes, labels = _groups(self.terms[count:], found)
        size = len(mix) * (len(labels[0]) if labels else 1)
        if size > 2 * len(found.rows):
            raise ConvergenceError(f"Most groups of over= lack some level of {margin.name!r}. Merge groups or levels.")
        cells = over_sample(found.rows, codes * len(mix) + margin.codes, size)
        return Standard.of(cells, partial(_describe, labels, margin), mix / mix.sum(), sample.weights)


def _groups(terms: Sequence[Term], found: Reached) -> tuple[Ints, list[pl.Series]]:
    if not terms:
        return np.zeros(len(found.rows), dtype=np.intp), []
    return combine([term.coded(found.frame) for term in terms])


def _describe(labels: Sequence[pl.Series], margin: Margin, cells: Ints) -> list[str]:
    group, level = np.divmod(cells, len(margin.cells))
    parts = [[f"{series.name} = {name}" for name in level_names(series[group])] for series in labels]
    return [", ".join(names) for names in zip(*parts, margin.describe_codes(level), strict=True)]

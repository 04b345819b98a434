"""From the arguments of `rake` and `calibrate` to the matrix that calibration solves with."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design import variables
from surveyframe.design.sample import Sample
from surveyframe.design.weighting.calibration import Calibration
from surveyframe.design.weighting.plans import Reached, ToTotals, over_sample, reached
from surveyframe.design.weighting.rounding import are_shares, reconcile
from surveyframe.design.weighting.targets import Margin
from surveyframe.design.weighting.totals import Totals, margin_terms
from surveyframe.design.weighting.within import UnitCalibration
from surveyframe.errors import ConvergenceError, LimitError, SurveyError, check_number
from surveyframe.formula.terms import Term, Terms, resolve_one
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import compact, cross
from surveyframe.variance.steps import Step

MAX_TARGETS = 5_000
_DENSE_COLUMNS, _DENSE_ENTRIES = 24, 100_000


@dataclass(frozen=True, eq=False)
class Calibrate(ToTotals):
    verb: str
    #: The terms that each margin crosses.
    crossed: Sequence[Sequence[Term]]
    totals: Totals
    method: str
    bounds: tuple[float, float]
    within: Term | None
    variance: Term | None

    @classmethod
    def of(
        cls,
        verb: str,
        schema: pl.DataFrame,
        formula: Terms,
        totals: Totals,
        *,
        method: str,
        bounds: Any,
        within: Terms | None,
        variance: Terms | None = None,
    ) -> "Calibrate":
        crossed = margin_terms(formula, schema, verb)
        unit = None if within is None else resolve_one(within, schema, "within")
        divisor = None if variance is None else resolve_one(variance, schema, "variance")
        terms = [*(term for terms in crossed for term in terms), *filter(None, (unit, divisor))]
        return cls(terms, verb, crossed, totals, method, _bounds(bounds, method), unit, divisor)

    @property
    def streams(self) -> bool:
        return self.within is None and self.variance is None and not self.totals.of_first_phase

    @property
    def factors(self) -> Sequence[Term]:
        return [term for term in self.terms if self.verb == "rake" or term.categorical]

    def step(self, sample: Sample) -> Step:
        return self.step_of(reached(sample, self.columns, first_phase=self.totals.of_first_phase))

    def on_rows(self, step: Calibration, sample: Sample) -> Step:
        found = reached(sample, self.columns)
        margins = self._margins(found)
        if sum(len(margin.cells) for margin in margins) > len(step.targets):  # the others imply the population size
            margins = margins[:-1]
        codes, patterns = _patterns(margins, by_row=False)
        return replace(step, cells=over_sample(found.rows, codes, patterns.shape[0] - 1), patterns=patterns)

    def solve_over(self, step: Calibration, weights: Floats, total: Callable[[Any], Any]) -> Floats:
        if len(self.factors) == len(self.terms):
            return step.solve(weights, None)
        return step.reach_by(step.targets, lambda sums: total(lambda own, rows: sums(own, own.by_pattern(rows))))

    def _margins(self, found: Reached) -> list[Margin]:
        raking = self.verb == "rake"
        return [Margin.read(terms, found.frame, found.where, all_categorical=raking) for terms in self.crossed]

    def step_of(self, found: Reached) -> Step:
        margins = self._margins(found)
        pairs = [pair for pair in zip(margins, self.totals.targets(margins, found), strict=True) if pair[1] is not None]
        margins = [margin for margin, _ in pairs]
        targets = reconcile(margins, [target for _, target in pairs if target is not None])
        if self.verb == "rake" and margins[-1].is_intercept:  # it has been checked, and adds nothing
            margins, targets = margins[:-1], targets[:-1]
        step = self._calibration(found, margins, targets)
        if self.within is None:
            return step
        codes, used = compact(*variables.read_ids(self.within, found.frame, "within"))
        return UnitCalibration(self.verb, step, over_sample(found.rows, codes, len(used)))

    def _calibration(self, found: Reached, margins: Sequence[Margin], targets: Sequence[Floats]) -> Calibration:
        variances = None if self.variance is None else np.append(_variances(self.variance, found.frame), 1)
        codes, patterns = _patterns(margins, by_row=variances is not None)
        cells = over_sample(found.rows, codes, patterns.shape[0] - 1)
        names = [margin.describe(cell) for margin in margins for cell in margin.cells]
        totals = np.concatenate(targets)
        step = Calibration(
            self.verb, cells, patterns, totals, names, self.method, self.bounds, variances, found.first_phase
        )
        counted = [(m.name, target.sum()) for m, target in zip(margins, targets, strict=True) if m.values is None]
        if not counted:
            return step
        (name, size), weight = counted[0], np.abs(found.rows.weights).sum()
        if self.bounds[0] <= size / weight <= self.bounds[1]:
            return replace(step, level=size / weight) if np.isinf(self.bounds).all() and variances is None else step
        if len(counted) == len(margins) and are_shares(size):
            return replace(step, targets=totals * (weight / size))
        raise ConvergenceError(
            f"The totals for {name} add up to {size:g} and the weights to {weight:g}, a ratio outside "
            f"bounds={self.bounds}. Widen the bounds, or to keep the weights' own total use rake with shares=."
        )


def _bounds(bounds: Any, method: str) -> tuple[float, float]:
    if bounds is None and method != "logit":
        return -math.inf, math.inf
    if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
        raise SurveyError(
            f"method={method!r} needs bounds=(low, high) on final over starting weight, such as (0.5, 2)."
        )
    lower, upper = "The lower of the bounds", "The upper of the bounds"
    if method == "logit":
        return check_number(lower, bounds[0], high=1), check_number(upper, bounds[1], 1)
    low = check_number(lower, bounds[0], closed=True)
    return low, check_number(upper, bounds[1], low, closed=True)


def _variances(term: Term, frame: pl.DataFrame) -> Floats:
    values = term.numbers(frame)
    if count := np.count_nonzero(~(np.isfinite(values) & (values > 0))):
        raise SurveyError(
            f"variance={term.name!r} is missing, infinite or not above 0 in {count} rows. The regression divides by "
            "it, so give those rows a small positive value."
        )
    return values / values.mean()


def _patterns(margins: Sequence[Margin], *, by_row: bool) -> tuple[Ints, Any]:
    """Each row's pattern, and the matrix (pattern, column) with a last row of zeros."""
    starts = np.cumsum([0, *(len(margin.cells) for margin in margins)])
    if starts[-1] > MAX_TARGETS:
        raise LimitError(
            f"{starts[-1]:,} totals pass the limit of {MAX_TARGETS:,}. Merge levels, or use post_stratify."
        )
    if by_row or any(margin.values is not None for margin in margins):
        codes, levels = np.arange(len(margins[0].codes)), [margin.codes for margin in margins]
    else:
        codes, levels = _crossed(margins)
    size = len(levels[0])
    values = [np.ones(size) if margin.values is None else margin.values for margin in margins]
    columns = [start + level for start, level in zip(starts, levels, strict=False)]
    if starts[-1] <= _DENSE_COLUMNS or size * starts[-1] <= _DENSE_ENTRIES:
        patterns = np.zeros((starts[-1], size + 1)).T
        for column, value in zip(columns, values, strict=True):
            patterns[np.arange(size), column] = value
        return codes, patterns
    from scipy.sparse import csr_array

    pointers = np.minimum(np.arange(size + 2), size) * len(margins)
    return codes, csr_array((np.ravel(values, "F"), np.ravel(columns, "F"), pointers), shape=(size + 1, starts[-1]))


def _crossed(margins: Sequence[Margin]) -> tuple[Ints, list[Ints]]:
    """Each row's cell in the table of all the margins, and each such cell's own in each margin."""
    codes, levels = margins[0].codes, [np.arange(len(margins[0].cells))]
    for margin in margins[1:]:
        codes, outer, inner = cross(codes, len(levels[0]), margin.codes, len(margin.cells))
        levels = [*(level[outer] for level in levels), inner]
    return codes, levels

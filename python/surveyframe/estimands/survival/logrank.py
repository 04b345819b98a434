"""The log-rank test: Cox's score test that groups have the same hazard."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula.syntax import Constant, summands
from surveyframe.formula.terms import resolve
from surveyframe.inference.estimation import estimate_quantities
from surveyframe.inference.follow_up import read_strata, survival_sides
from surveyframe.inference.hypotheses import Hypothesis, as_estimates, by_shape, used_levels
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import cross
from surveyframe.statistics.survival.partial_likelihood import Cohort, PartialLikelihood
from surveyframe.statistics.survival.risk_sets import FollowUp, RiskSets
from surveyframe.statistics.wald import Tests, wald_tests
from surveyframe.variance.statistic import Influenced

MAX_GROUPS = 200
# A score is a difference of shares, less a running sum of such. Rounding error in all of them would be tested as real.
_ROUNDING = 1e-8


class LogRank(Hypothesis):
    method = "log-rank"

    def __init__(self, formula: str, schema: pl.DataFrame) -> None:
        self.response, right, self.strata = survival_sides(formula, schema)
        groups = resolve(f"~{right.text}", schema)
        if len(groups) > 1:
            parts = ", ".join(part.text for part in summands(right) if not isinstance(part, Constant))
            groups = resolve(f"~interaction({parts})", schema)
        if not groups:
            raise FormulaError("svy_logrank needs groups to compare, as in 'Surv(time, event) ~ g'.")
        self.group = groups[0]
        self.terms = [*self.response.terms, self.group, *self.strata]

    def test(self, view: View, options: Options) -> Estimates:
        follow_up, present = view.once(self, lambda: self.response.read(view))
        (coded, has_group), (strata, _, has_stratum) = view.levels(self.group), read_strata(view, self.strata)
        present = both(both(present, has_group), has_stratum)
        ranks, counts = used_levels(view.domains, coded, present)
        if (most := int(counts.max(initial=0))) > MAX_GROUPS:
            raise LimitError(
                f"{self.group.name!r} has {most:,} levels; svy_logrank allows {MAX_GROUPS}. cut() it, or use svy_cox."
            )
        scores = _scores(view, follow_up, strata, ranks == np.arange(1, max(most, 2))[:, None], present)
        totals = [Influenced(view.domains, [own], view.domains.weighted_total(own)) for own in scores]
        found = estimate_quantities(view, [Quantity({}, total, present) for total in totals], options, within=True)
        score, n, df = (values.reshape(-1, len(scores)) for values in (found.estimate, found.n, found.df))
        score = np.where(np.isnan(found.variance).reshape(score.shape), np.nan, score)

        def test(domains: Ints, shape: Sequence[int]) -> Tests:
            assert found.within is not None
            size = shape[0] - 1
            left = options.chosen_df(df[domains, 0] + (1 - size))
            return wald_tests(score[domains, :size], found.within[domains, :size, :size], left)

        tests = as_estimates(view.keys(term=self.group.name), by_shape([counts], test), n[:, 0])
        no_events = view.domains.total(both(follow_up.event, present)) == 0
        return tests.noting(counts < 2, "fewer than two groups in these rows").noting(no_events, "no events")


def _scores(view: View, follow_up: FollowUp, strata: Ints | None, indicators: Bools, present: Bools | None) -> Floats:
    """Each row's score (group, row) at hazard ratios of 1. An incomplete row takes part with a weight of 0."""
    codes, size = view.domains.codes, view.domains.size
    if strata is not None:
        codes, outer, _ = cross(0 * strata if codes is None else codes, size, strata, int(strata.max(initial=0)) + 1)
        size = len(outer)
    risk, weights = RiskSets.of(follow_up, codes, size), only(view.rows.weights, present)
    scores = PartialLikelihood(
        Cohort(risk, indicators.astype(np.float64), weights, efron=True), np.ones(len(weights))
    ).scores()
    scores[np.abs(scores) < _ROUNDING] = 0
    return only(scores, present)

"""The test of independence in a two-way table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from surveyframe.errors import FormulaError, LimitError, check_choice
from surveyframe.formula.terms import Term
from surveyframe.inference.estimation import estimate_within
from surveyframe.inference.hypotheses import Levels, OfLevels, as_estimates, by_shape, used_levels
from surveyframe.inference.options import Options
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View, both
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.statistics.independence import rao_scott, wald_independence
from surveyframe.statistics.totals import Shares, Total
from surveyframe.statistics.wald import Tests

MAX_CELLS = 2_500
ChiSquare: TypeAlias = Literal["F", "Chisq", "Wald", "adjWald"]
_METHODS = {"F": "Rao-Scott F", "Chisq": "Rao-Scott chi-square", "Wald": "Wald F", "adjWald": "adjusted Wald F"}


@dataclass(eq=False)
class Independence(OfLevels):
    terms: Sequence[Term]
    statistic: ChiSquare = "F"

    def __post_init__(self) -> None:
        check_choice("statistic", self.statistic, _METHODS)
        if len(self.terms) != 2:
            raise FormulaError(f"svy_chisq needs two terms, as in '~a + b', and got {len(self.terms)}.")
        self.method = _METHODS[self.statistic]

    def levels(self, view: View) -> Levels:
        (first, has_first), (second, has_second) = map(view.levels, self.terms)
        present = both(has_first, has_second)
        (rows, heights), (columns, widths) = (used_levels(view.domains, coded, present) for coded in (first, second))
        height, width = int(heights.max(initial=1)), int(widths.max(initial=1))
        if (cells := height * width) > MAX_CELLS:
            raise LimitError(
                f"The table has {cells:,} cells; svy_chisq allows {MAX_CELLS:,}. Merge levels, or cut() numbers."
            )
        groups, pearson = view.domains.within(rows * width + columns, cells), self.statistic in ("F", "Chisq")
        statistic = Shares(groups, [present], cells) if pearson else Total(groups, [present])
        statistic.relative = True  # one PSU gives no test
        return Levels({}, statistic, present, counts=[heights, widths])

    def conclude(self, view: View, levels: Levels, options: Options) -> Estimates:
        found, (heights, widths) = estimate_within(view, levels, options), levels.counts
        width = int(widths.max(initial=1))

        def test(domains: Ints, shape: Sequence[int]) -> Tests:
            kept = (np.arange(shape[0])[:, None] * width + np.arange(shape[1])).ravel()
            table, covariance = found.select(domains, kept)
            return self._test(table.reshape(-1, *shape), covariance, found.df[domains])

        tests = by_shape([heights, widths], test)
        keys = view.keys(term=":".join(term.name for term in self.terms))
        small = (heights < 2) | (widths < 2)
        return as_estimates(keys, tests, found.n).noting(small, "a term has fewer than two levels in these rows")

    def _test(self, table: Floats, covariance: Floats, df: Floats) -> Tests:
        if self.statistic in ("F", "Chisq"):
            return rao_scott(table, covariance, df, second_order=self.statistic == "F")
        return wald_independence(table, covariance, df, adjusted=self.statistic == "adjWald")

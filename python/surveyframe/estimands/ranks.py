"""Rank tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError, check_choice
from surveyframe.estimands.comparisons import EqualMeans, as_t_test, complete_groups, t_table
from surveyframe.formula.columns import Coded, numbers
from surveyframe.inference.estimation import estimate_quantities
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import rubin
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, only
from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.distributions import normal_quantile
from surveyframe.statistics.quantiles import Distribution
from surveyframe.statistics.whole import AT_HAND
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced

RankTest: TypeAlias = Literal["wilcoxon", "KruskalWallis", "median", "vanderWaerden"]
#: From mid-ranks, as shares of the population, to scores.
_SCORES: dict[str, Callable[[Floats], Floats]] = {
    "wilcoxon": lambda ranks: ranks,
    "KruskalWallis": lambda ranks: ranks,
    "median": lambda ranks: (ranks > 0.5 + 1e-10).astype(np.float64),
    "vanderWaerden": lambda ranks: normal_quantile(np.clip(ranks, 1e-15, 1 - 1e-15)),
}


@dataclass(eq=False)
class Ranks(EqualMeans):
    """The test that all groups have the same mean rank score (Lumley and Scott 2013). Two groups give a t test."""

    name: RankTest = "wilcoxon"

    def __post_init__(self) -> None:
        check_choice("test", self.name, _SCORES)
        if len(self.terms) < 2:
            raise FormulaError("svy_ranktest needs groups to compare, as in 'y ~ g'.")
        self.method = "KruskalWallis" if self.name == "wilcoxon" else self.name

    def streams(self, options: Options) -> bool:
        return False

    def groups(self, view: View) -> tuple[Floats, Coded, Bools | None]:
        return view.once(self, lambda: self._read(view))

    def _read(self, view: View) -> tuple[Floats, Coded, Bools | None]:
        response, group = self.terms
        series = response.series(view.frame)
        ordered = isinstance(series.dtype, pl.Enum)
        values, present = view.filled(response.name, numbers(series.to_physical() if ordered else series))
        return values, *complete_groups(view, group, present)

    def scores(self, view: View, values: Floats, present: Bools | None) -> Floats:
        return _SCORES[self.name](Distribution(view.domains, values, present).midranks(len(values)))

    def means(self, groups: Groups, scores: Floats, present: Bools | None) -> Influenced:
        """Ranks stay fixed, on replicates too."""
        sizes = groups.weighted_total(present)
        influence = AT_HAND.centred(groups, scores, present) * groups.at_rows(divide_or_zero(1.0, sizes))
        return Influenced(groups, [influence], divide(groups.weighted_total(only(scores, present)), sizes))

    def test(self, view: View, options: Options) -> Estimates:
        values, coded, present = self.groups(view)
        if coded.size < 2:
            raise SurveyError(
                f"svy_ranktest needs two or more groups, and {self.terms[1].name!r} has {coded.size}. Widen the filter."
            )
        if coded.size > 2:
            return super().test(view, options)
        means = self.means(view.domains.within(coded.codes, 2), self.scores(view, values, present), present)
        influence = np.asarray(means.columns[0]) * (2 * coded.codes - 1)
        difference = Influenced(view.domains, [influence], means.value[1::2] - means.value[::2])
        finish = partial(as_t_test, options, 1.0)
        return estimate_quantities(
            view, [Quantity({"term": self.terms[0].name}, difference, present, finish=finish)], options
        )

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        if len(kinds := {_is_difference(found) for found in each}) > 1:
            raise SurveyError(
                f"{self.terms[1].name!r} has two groups in some imputations and more in others, so their tests cannot "
                "be pooled. Merge its rare groups."
            )
        return rubin(each) if kinds.pop() else super().pool(each)

    def report(self, found: Estimates, options: Options) -> Table:
        return t_table(found, self.name, None) if _is_difference(found) else super().report(found, options)


def _is_difference(found: Estimates) -> bool:
    return "p_value" not in found.extras

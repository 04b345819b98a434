"""The t test of a hidden value's mean, or of two groups' means."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.estimands.comparisons import TTest, as_t_test, difference_in_means, sides, two_groups
from surveyframe.estimands.randomized.means import hidden_quantity
from surveyframe.formula import syntax
from surveyframe.formula.terms import Term, Terms, of_node, two_sided
from surveyframe.inference.answers import Answers, Hidden
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Noise, Quantity
from surveyframe.inference.split_noise import SplitNoise, loses_noise, row_influence
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import zero_for_nan


def t_test_of(formula: str, schema: pl.DataFrame, device: Any, device_by: Terms | None) -> TTest:
    if device is None and device_by is None:
        return TTest(sides(formula, schema))
    left, right = two_sided(formula)
    answers = [of_node(node, schema) for node in syntax.summands(left)]
    groups = sides(f"I(0) ~ {right.text}", schema)[1:]
    return HiddenTTest(Answers.resolved(schema, answers, device, device_by), groups)


class HiddenTTest(TTest):
    def __init__(self, answers: Answers, groups: Sequence[Term]) -> None:
        self.answers, self.groups, self.terms = answers, groups, [*answers.terms, *groups]

    @property
    def method(self) -> str:
        return "two-sample t" if self.groups else "one-sample t"

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        hidden = self.answers.one(view, "svy_ttest")
        if not self.groups:
            yield replace(hidden_quantity(view, hidden, None), finish=partial(as_t_test, options, 0.0))
            return
        coded, present = two_groups(view, self.groups[0], hidden.present)
        quantity = difference_in_means(view, hidden.labels["term"], hidden.values, coded, present, options)
        yield replace(quantity, noise=self._noise(view, hidden, quantity)) if loses_noise(view) else quantity

    def _noise(self, view: View, hidden: Hidden, quantity: Quantity) -> Noise:
        statistic, name = quantity.statistic, hidden.labels["term"]
        totals = statistic.totals()
        if self.answers.compares_arms(self.groups):  # then the groups themselves were drawn by chance
            return SplitNoise.of(
                view, name, row_influence(statistic, totals), quantity.present, np.zeros(view.domains.size)
            )
        slopes, members = zero_for_nan(statistic.gradient(totals))[::2], statistic.columns[1::2]
        second, first = (view.domains.at_rows(slope) * rows for slope, rows in zip(slopes, members, strict=True))
        return Noise(hidden.noise, name, factor=second + first, on_estimate=True)

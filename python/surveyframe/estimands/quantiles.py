"""Quantiles, with Woodruff's interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from surveyframe.errors import check_choice
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.inversion import inverted, quantile_limits
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.statistics.quantiles import RULES, Rule
from surveyframe.statistics.totals import NegativeRatio


@dataclass(eq=False)
class Quantiles(Descriptive):
    terms: Sequence[Term]
    shares: Sequence[float]
    rule: Rule = "math"
    sorts = True

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)

    def streams(self, options: Options) -> bool:
        return self.rule != "hf3"  # which counts the distinct values below

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("q", len(self.terms) * len(self.shares), view.all_domains.size)
        for term in self.terms:
            values, present = view.values(term)
            weighted = present if view.rows.reserve is None else both(present, ~view.rows.reserve)
            at_shares = view.whole.quantiles(view.domains, values, weighted, self.rule)
            for share, quantiles in zip(self.shares, at_shares(np.array(self.shares)[:, None]), strict=True):
                below = both(values <= view.domains.at_rows(quantiles), present)
                yield Quantity(
                    {"term": term.name, "quantile": share},
                    NegativeRatio(view.domains, [below, present]),
                    present,
                    finish=partial(inverted, quantiles, at_shares, options.conf_level),
                )

    def report(self, found: Estimates, options: Options) -> Table:
        return estimate_table(found, options, quantile_limits(found, options.conf_level))

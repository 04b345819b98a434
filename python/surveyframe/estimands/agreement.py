"""Agreement between ratings, and the reliability of a scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from surveyframe.errors import FormulaError, SurveyError, listing
from surveyframe.formula.columns import Coded
from surveyframe.formula.levels import positions
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.numerics.arrays import Ints
from surveyframe.statistics.agreement import Alpha, kappa


@dataclass(eq=False)
class _Agreement(Descriptive):
    terms: Sequence[Term]

    def __post_init__(self) -> None:
        if len(self.terms) < 2:
            raise FormulaError("The formula needs two or more terms, as in '~a + b'.")

    def report(self, found: Estimates, options: Options) -> Table:
        low, high = t_limits(found, options.conf_level)
        return estimate_table(found, options, (low, np.minimum(high, np.maximum(found.estimate, 1))))


class Kappas(_Agreement):
    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("the pairs", len(self.terms) * (len(self.terms) - 1) // 2, view.all_domains.size)
        ratings = [(term.name, *view.levels(term)) for term in self.terms]
        for (name, first, has_first), (other, second, has_second) in combinations(ratings, 2):
            present, codes = both(has_first, has_second), _on_levels_of(first, second, name, other)
            statistic = kappa(view.domains, first.codes, codes, first.size + 1, present)
            yield Quantity({"term": f"{name}:{other}"}, statistic, present)


def _on_levels_of(first: Coded, second: Coded, name: str, other: str) -> Ints:
    """The second rating in the codes of the first. Levels that the first lacks share one code more."""
    places = positions(second.labels, first.labels.drop_nulls().to_list(), other)
    if (places < 0).all() and min(first.levels, second.levels) > 1:
        raise SurveyError(
            f"{name!r} has the levels {listing(first.labels)}, and {other!r} has {listing(second.labels)}. Kappa "
            "matches levels by name: recode one of them."
        )
    return np.where(places < 0, first.size, places)[second.codes]


class Reliability(_Agreement):
    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        items, has_item = zip(*map(view.values, self.terms), strict=True)
        present = reduce(both, has_item)
        name = " + ".join(term.name for term in self.terms)
        yield Quantity({"term": name}, Alpha.of(view.domains, items, present), present)

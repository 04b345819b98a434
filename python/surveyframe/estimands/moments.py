"""Population variances and correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from surveyframe.errors import FormulaError
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.view import View, both, check_size
from surveyframe.statistics.moments import Correlation, PopulationVariance


@dataclass(eq=False)
class Variances(Descriptive):
    terms: Sequence[Term]

    def streams(self, options: Options) -> bool:
        return True

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for term in self.terms:
            values, present = view.values(term)
            statistic = PopulationVariance.of(view.domains, values, present, whole=view.whole)
            yield Quantity({"term": term.name}, statistic, present)


@dataclass(eq=False)
class Correlations(Descriptive):
    terms: Sequence[Term]

    def __post_init__(self) -> None:
        if len(self.terms) < 2:
            raise FormulaError("svy_corr needs two or more terms, as in '~a + b'.")

    def streams(self, options: Options) -> bool:
        return True

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("the pairs", len(self.terms) * (len(self.terms) - 1) // 2, view.all_domains.size)
        columns = [(term.name, *view.values(term)) for term in self.terms]
        for (first, x, has_x), (second, y, has_y) in combinations(columns, 2):
            present = both(has_x, has_y)
            statistic = Correlation.of(view.domains, x, y, present, view.whole)
            yield Quantity({"term": f"{first}:{second}"}, statistic, present)

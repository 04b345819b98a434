"""The share with a trait, or the mean of an amount, from a list experiment (Miller 1984; Droitcour et al. 1991)."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from surveyframe.errors import FormulaError
from surveyframe.estimands.two_arms import ONE_ARM, has_lone_arm, without_error
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.lists import check_counts, check_items, read_treated
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.split_noise import SplitNoise, loses_noise, row_influence
from surveyframe.inference.view import View, both
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.totals import MeanDifference


class ListMean(Descriptive):
    def __init__(self, counts: Sequence[Term], treat: Term, items: int | None) -> None:
        if len(counts) > 2:
            raise FormulaError(
                f"list_mean takes one count, or the two of a double list, not {len(counts)}. Give each list by itself."
            )
        self.counts, self.treat, self.items = counts, treat, None if items is None else check_items(items)
        self.terms, self.name = [*counts, treat], " + ".join(term.name for term in counts)

    def _read(self, view: View) -> tuple[list[Floats], Bools, Bools | None]:
        treated, present = read_treated(view, self.treat)
        counts = []
        for term, has_item in zip(self.counts, (treated, ~treated), strict=False):
            values, known = view.values(term)
            present = both(present, known)
            if self.items is not None:
                check_counts(term.name, values, has_item, present, self.items)
            counts.append(values)
        return counts, treated, present

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        counts, treated, present = self._read(view)
        values = counts[0] if len(counts) == 1 else (counts[0] - counts[1]) / 2
        treated, control = (arm if present is None else arm & present for arm in (treated, ~treated))
        statistic = MeanDifference(view.domains, [values * treated, treated, values * control, control])
        noise = None
        if loses_noise(view):
            totals = statistic.totals()
            among = _least_variance(statistic, totals, counts, present)
            noise = SplitNoise.of(view, self.name, row_influence(statistic, totals), present, among)
        finish = partial(_noted, has_lone_arm(view, treated, present))
        yield Quantity({"term": self.name}, statistic, present, noise, finish=finish)


def _noted(lone: Bools, found: Estimates) -> Estimates:
    return without_error(found, lone).noting(np.isnan(found.estimate) & (found.n > 0), ONE_ARM)


def _least_variance(
    statistic: MeanDifference, totals: Floats, counts: Sequence[Floats], present: Bools | None
) -> Floats:
    """The least variance of the sensitive item that the arms' spreads allow (Neyman 1923), or that whole numbers do.

    For an item that is 0 or 1, the second is its variance.
    """
    domains, columns, deviations = statistic.groups, statistic.columns, []
    for values, arm, total, weight in zip(columns[::2], columns[1::2], totals[::2], totals[1::2], strict=True):
        squares = arm * (values - domains.at_rows(np.nan_to_num(divide(total, weight)))) ** 2
        deviations.append(np.sqrt(np.abs(divide(domains.weighted_total(squares), weight))))
    fractional = np.any([values != np.rint(values) for values in counts], axis=0)
    whole = domains.total(fractional if present is None else fractional & present) == 0
    fraction = statistic.finish(totals) % 1
    return np.maximum((deviations[0] - deviations[1]) ** 2, whole * fraction * (1 - fraction))

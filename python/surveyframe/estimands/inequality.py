"""Indices of inequality, and the Lorenz curve."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from surveyframe.errors import SurveyError, check_choice, check_number
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.inequality import Atkinson, Incomes, LogShortfall, Theil, relative_incomes
from surveyframe.variance.statistic import Influenced, Statistic

Measure: TypeAlias = Literal["gini", "theil", "mld", "atkinson", "s80/s20", "palma"]
MAX_EPSILON = 10
#: The two points of the Lorenz curve that each ratio compares.
_SHARE_RATIOS = {"s80/s20": (0.2, 0.8), "palma": (0.4, 0.9)}
_NO_MEAN = "undefined: the mean is not above 0"
_NO_SHARE = "undefined: the mean, or the share of the poorest, is not above 0"


def measures(given: Measure | Iterable[Measure]) -> list[Measure]:
    listed: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for measure in listed or [given]:
        check_choice("measure", measure, get_args(Measure))
    return list(dict.fromkeys(listed))


@dataclass(eq=False)
class Inequality(Descriptive):
    terms: Sequence[Term]
    measures: Sequence[Measure]
    epsilon: float = 1.0
    #: Whether Theil's index has the skew interval, whatever the options.
    skewed_theil: bool = True

    def __post_init__(self) -> None:
        self.epsilon = check_number("epsilon", self.epsilon, 0, MAX_EPSILON, closed=True)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        ranked = [measure for measure in self.measures if measure == "gini" or measure in _SHARE_RATIOS]
        for term in self.terms:
            values, present = view.values(term)
            by_rank = _by_rank(Incomes(view.domains, values, present), ranked) if ranked else {}
            for measure in self.measures:
                statistic = by_rank.get(measure) or self._entropy(view, term.name, values, present, measure)
                labels, skewed = {"term": term.name, "measure": measure}, measure == "theil" and self.skewed_theil
                yield Quantity(labels, statistic, present, finish=partial(_finished, measure), skewed=skewed)

    def _entropy(self, view: View, name: str, values: Floats, present: Bools | None, measure: Measure) -> Statistic:
        if count := np.count_nonzero(both(values <= 0, present)):  # type: ignore[arg-type]
            raise SurveyError(
                f"{name!r} has {count} values of 0 or less, for which measure={measure!r} is undefined. Filter the "
                "design to the values above 0, or use measure='gini'."
            )
        relative = relative_incomes(view.domains, values, present)
        if measure == "atkinson":
            return Atkinson.of(view.domains, relative, present, 1 - self.epsilon)
        return (Theil if measure == "theil" else LogShortfall).of(view.domains, relative, present)

    def report(self, found: Estimates, options: Options) -> Table:
        low, high = t_limits(found, options.conf_level)
        least = np.minimum(found.extras["equality"], found.estimate)
        return estimate_table(found, options, (np.maximum(low, least), high))


def _by_rank(incomes: Incomes, measures: Sequence[Measure]) -> dict[str, Statistic]:
    def indices(incomes: Incomes) -> Floats:
        return np.array([incomes.share_ratio(*_SHARE_RATIOS[m]) if m != "gini" else incomes.gini() for m in measures])

    found: dict[str, Statistic] = {}
    refit = _refit(incomes, indices)
    for place, (measure, value) in enumerate(zip(measures, indices(incomes), strict=True)):
        ratio = _SHARE_RATIOS.get(measure)
        influence = incomes.gini_influence(value) if ratio is None else incomes.share_ratio_influence(*ratio, value)
        found[measure] = Influenced(incomes.groups, [influence], value, refit, place)
    return found


def _refit(incomes: Incomes, function: Callable[[Incomes], Floats]) -> Callable[[Floats], Floats]:
    return lambda weights: function(incomes.reweighted(weights))


def _finished(measure: Measure, found: Estimates) -> Estimates:
    """With the index's value when all incomes are equal, below which no limit may lie."""
    poorest, below_richest = _SHARE_RATIOS.get(measure, (1, 1))
    found = found.with_extras(equality=(1 - below_richest) / poorest)
    return _explained(found, _NO_SHARE if measure in _SHARE_RATIOS else _NO_MEAN)


def _explained(found: Estimates, note: str = _NO_MEAN) -> Estimates:
    return found.noting(np.isnan(found.estimate) & (found.n > 0), note)


@dataclass(eq=False)
class Lorenz(Descriptive):
    terms: Sequence[Term]
    at: Sequence[float]

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("at", len(self.terms) * len(self.at), view.all_domains.size)
        curve = partial(Incomes.lorenz, at=np.array(self.at))
        for term in self.terms:
            values, present = view.values(term)
            incomes = Incomes(view.domains, values, present)
            refit, finish = _refit(incomes, curve), partial(_bounded, bool(values.min(initial=0) < 0))
            for place, (at, share) in enumerate(zip(self.at, curve(incomes), strict=True)):
                statistic = Influenced(view.domains, [incomes.lorenz_influence(at, share)], share, refit, place)
                yield Quantity({"term": term.name, "at": at}, statistic, present, finish=finish)

    def report(self, found: Estimates, options: Options) -> Table:
        """The curve never passes the diagonal, nor 0 unless someone is in debt."""
        low, high = t_limits(found, options.conf_level)
        low = np.where(found.extras["debts"] > 0, low, np.maximum(low, np.minimum(found.estimate, 0)))
        diagonal = found.keys.label_columns()["at"].to_numpy()
        return estimate_table(found, options, (low, np.minimum(high, np.maximum(diagonal, found.estimate))))


def _bounded(debts: bool, found: Estimates) -> Estimates:
    return _explained(found.with_extras(debts=float(debts)))

"""Means and totals of a hidden value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from surveyframe.design.population import Population
from surveyframe.errors import SurveyError, check_choice
from surveyframe.estimands.randomized.trait_limits import CONTRADICTION, contradicted, equivalent_rates, trait_limits
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers, Hidden
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Interval, Options, check_interval
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import Limits, estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, only
from surveyframe.numerics.arithmetic import divide, zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.totals import Ratio, Total

Method: TypeAlias = Literal["unbiased", "bayes"]


class HiddenTotals(Descriptive):
    def __init__(self, answers: Answers, method: Method = "unbiased", interval: Interval | None = None) -> None:
        check_choice("method", method, ("unbiased", "bayes"))
        check_interval(interval)
        self.bias_factor: float | None
        self.answers, self.bias_factor = answers.bayes() if method == "bayes" else (answers, None)
        self.terms, self.interval = answers.terms, interval

    def streams(self, options: Options) -> bool:
        return not (options.vcov and self.answers.has_levels)  # the products of two levels are not summed

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for question in self.answers.questions:
            for hidden in self.answers.hidden(view, question):
                yield self.quantity(view, question, hidden)

    def quantity(self, view: View, question: Sequence[Term], hidden: Hidden) -> Quantity:
        return replace(hidden_quantity(view, hidden, 1.0), skewed=self.interval != "t")

    def report(self, found: Estimates, options: Options) -> Table:
        return self.table(found, options, None)

    def table(self, found: Estimates, options: Options, limits: Limits | None) -> Table:
        variance = found.std_error**2
        extras: dict[str, Any] = {} if self.bias_factor is None else {"bias_factor": self.bias_factor}
        extras["rr_share"] = np.where(variance == 0, 0, divide(found.extras["noise"], variance))
        return estimate_table(found, options, limits, extras)


class HiddenMeans(HiddenTotals):
    """With `size`, the total over that N; without, over the sum of the weights."""

    def __init__(
        self, answers: Answers, method: Method = "unbiased", interval: Interval | None = None, size: int | None = None
    ) -> None:
        super().__init__(answers, method, interval)
        self.size = size

    def quantity(self, view: View, question: Sequence[Term], hidden: Hidden) -> Quantity:
        if self.size is not None and hidden.present is not None:
            raise SurveyError(
                f"{hidden.labels['term']!r} has missing answers, which denominator='population' would count as 0. "
                "Use denominator='weights' with na_rm=True."
            )
        quantity = hidden_quantity(view, hidden, None if self.size is None else 1 / self.size)
        variances = self.answers.trait_variances(view, question) if self.interval is None else None
        wilson = variances is not None and all(device.hides_trait for device in self.answers.devices.values())
        quantity.skewed = self.interval != "t" and not wilson
        if variances is not None and np.ndim(variances[0]) == 0:
            quantity.finish = partial(_with_rates, *variances)
        elif variances is not None:
            _average_variances(quantity, *variances)
        return quantity

    def report(self, found: Estimates, options: Options) -> Table:
        without, having = (found.extras.get(name, np.full(len(found), np.nan)) for name in ("without", "having"))
        if self.answers.has_levels and self.interval is None:  # a level that was asked about openly is a plain share
            without = having = np.where(found.extras["noise"] == 0, 0, np.nan)
        if not np.count_nonzero(trait := ~np.isnan(without)):
            return self.table(found, options, None)
        rates = equivalent_rates(without, having)
        low, high = np.where(
            trait, trait_limits(found, *rates, options.conf_level), t_limits(found, options.conf_level)
        )
        return self.table(found.noting(contradicted(found, *rates), CONTRADICTION), options, (low, high))


def hidden_quantity(view: View, hidden: Hidden, scale: float | None) -> Quantity:
    """The total of the unbiased values times `scale`, or without one their mean."""
    columns = [hidden.values, hidden.present]
    statistic = Ratio(view.domains, columns) if scale is None else Total(view.domains, columns[:1], scale)
    return Quantity(hidden.labels, statistic, hidden.present, hidden.as_noise())


def _with_rates(without: Floats | float, having: Floats | float, found: Estimates) -> Estimates:
    return found.with_extras(without=without, having=having)


def _average_variances(quantity: Quantity, without: Any, having: Any) -> None:
    """Carry the rows' variances as further columns, so that each domain's means of them stream with the rest."""
    statistic, present = quantity.statistic, quantity.present
    no_trait = only(~np.isfinite(without), present)
    if present is not None or no_trait.any():
        without, having = only(zero_for_nan(without), present), only(zero_for_nan(having), present)
    statistic.columns, statistic.carried = [*statistic.columns, without, having, no_trait, present], 4

    def finish(found: Estimates) -> Estimates:
        sum_without, sum_having, others, weight = statistic.totals()[-4:]
        weight = np.full(len(weight), np.nan) if others.any() else weight
        return _with_rates(divide(sum_without, weight), divide(sum_having, weight), found)

    quantity.finish = finish


def population_size(population: Population, denominator: str, options: Options) -> int | None:
    """N, if the mean is to divide by it."""
    check_choice("denominator", denominator, ("weights", "population"))
    if denominator == "weights":
        return None
    if options.by is not None or population.filters:
        raise SurveyError(
            "denominator='population' divides by N, which is not a domain's size. Use denominator='weights'."
        )
    if population.size is None:
        raise SurveyError(
            "denominator='population' needs N. Give the design population=, or use denominator='weights'."
        )
    return population.size


@dataclass(eq=False)
class MethodsCompared(Descriptive):
    """The unbiased and the "bayes" mean. They divide by `size` where it is known and no answer is missing."""

    answers: Answers
    size: int | None

    def __post_init__(self) -> None:
        self.terms = self.answers.terms
        self.methods = {"unbiased": self.answers, "bayes": self.answers.bayes()[0]}

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for question in self.answers.questions:
            for method, answers in self.methods.items():
                (hidden,) = answers.hidden(view, question)
                scale = 1 / self.size if self.size and hidden.present is None else None
                quantity = hidden_quantity(view, hidden, scale)
                yield replace(quantity, labels={**hidden.labels, "method": method}, skewed=True)

    def report(self, found: Estimates, options: Options) -> Table:
        variance = found.std_error**2
        efficiency = 100 * divide(np.repeat(variance[::2], 2), variance)
        found = found.noting(np.isnan(efficiency) & ~np.isnan(variance), "no efficiency without a positive variance")
        return estimate_table(found, options, extras={"variance": variance, "efficiency": efficiency})

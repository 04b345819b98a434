"""Means, totals and ratios."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import check_choice
from surveyframe.estimands.share_limits import within_range
from surveyframe.formula.columns import level_names
from surveyframe.formula.terms import Term
from surveyframe.inference.design_effects import design_effect
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import Limits, estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arrays import Bools
from surveyframe.statistics.totals import Ratio, Shares, Total

Deff: TypeAlias = bool | Literal["replace"]


@dataclass(eq=False)
class Sums(Descriptive):
    """What is made of plain totals, and so may have a design effect."""

    terms: Sequence[Term]
    deff: Deff

    def __post_init__(self) -> None:
        check_choice("deff", self.deff, (False, True, "replace"))

    def streams(self, options: Options) -> bool:
        return True

    def quantity(self, view: View, term: Term) -> Quantity:
        raise NotImplementedError

    def plain_quantities(self, view: View) -> Iterator[Quantity]:
        return (self.quantity(view, term) for term in self.terms)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for quantity in self.plain_quantities(view):
            if self.deff:
                quantity.finish = design_effect(view, quantity.statistic, quantity.present, self.deff == "replace")
            yield quantity

    def report(self, found: Estimates, options: Options) -> Table:
        return self.table(found, options, None)

    def table(self, found: Estimates, options: Options, limits: Limits | None, **extras: object) -> Table:
        return estimate_table(found, options, limits, {"deff": found.extras["deff"], **extras} if self.deff else extras)


class Totals(Sums):
    def quantity(self, view: View, term: Term) -> Quantity:
        if term.categorical:
            return levels_of(view, term, shares=False)
        values, present = view.values(term)
        return Quantity({"term": term.name}, Total(view.domains, [values]), present)


@dataclass(eq=False)
class Means(Sums):
    #: A frame with the design's columns, which tells a condition from a number.
    schema: pl.DataFrame

    def quantity(self, view: View, term: Term) -> Quantity:
        return mean_of(view, term)

    def report(self, found: Estimates, options: Options) -> Table:
        if not any(term.categorical or not term.is_column or self._is_condition(term) for term in self.terms):
            return self.table(found, options, None)
        limits = t_limits(found, options.conf_level)
        found, limits = within_range(found, limits, options.conf_level, partial(self._shares, found))
        return self.table(found, options, limits)

    def _shares(self, found: Estimates) -> Bools:
        """The rows that are the share of a level or of a condition."""
        names = [term.name for term in self.terms if term.categorical or self._is_condition(term)]
        return np.isin(found.keys.labels["term"].to_list(), names)[found.keys.label]

    def _is_condition(self, term: Term) -> bool:
        return isinstance(term.series(self.schema if term.is_column else self.schema.clear()).dtype, pl.Boolean)


@dataclass(eq=False)
class Ratios(Sums):
    """The first `numerators` terms, each over each of the others."""

    numerators: int

    def plain_quantities(self, view: View) -> Iterator[Quantity]:
        values = {term: view.values(term) for term in self.terms}
        for below in self.terms[self.numerators :]:
            for above in self.terms[: self.numerators]:
                (y, has_y), (x, has_x) = values[above], values[below]
                statistic = Ratio(view.domains, [only(y, has_x), only(x, has_y)])
                yield Quantity({"term": f"{above.name}/{below.name}"}, statistic, both(has_y, has_x))


def mean_of(view: View, term: Term) -> Quantity:
    """A number's mean, or the shares of a categorical's levels."""
    if term.categorical:
        return levels_of(view, term, shares=True)
    values, present = view.values(term)
    return Quantity({"term": term.name}, Ratio(view.domains, [values, present]), present)


def levels_of(view: View, term: Term, *, shares: bool) -> Quantity:
    coded, present = view.levels(term)
    groups = view.domains.within(coded.codes, coded.size)
    statistic = Shares(groups, [present], coded.size) if shares else Total(groups, [present])
    return Quantity({"term": term.name, "level": level_names(coded.labels)}, statistic, present)

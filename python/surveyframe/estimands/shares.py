"""Proportions, distribution functions and contingency tables."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_choice, listing
from surveyframe.estimands.means import Sums, mean_of
from surveyframe.estimands.share_limits import nchs_reliability, share_limits, within_range
from surveyframe.formula.columns import at_precision
from surveyframe.formula.terms import Term, resolve_some
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics import proportions
from surveyframe.statistics.totals import Ratio, Shares, Total


@dataclass(eq=False)
class Proportions(Sums):
    method: proportions.Method = "logit"
    reliability: Literal["nchs"] | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, get_args(proportions.Method))
        check_choice("reliability", self.reliability, (None, "nchs"))
        super().__post_init__()

    def quantity(self, view: View, term: Term) -> Quantity:
        quantity = mean_of(view, term)
        values = quantity.statistic.columns[0]
        if not term.categorical and values is not None and (other := (values != 0) & (values != 1)).any():
            raise SurveyError(
                f"A proportion needs 0 or 1, and {term.name!r} has {listing(np.unique(values[other]).tolist())}. "
                f"Write a condition such as I({term.name} == 1), or factor({term.name}) for every level."
            )
        quantity.transform = self.transform
        return quantity

    @property
    def transform(self) -> Callable[[Floats], Floats] | None:
        return proportions.logit if self.method == "logit" else None

    def report(self, found: Estimates, options: Options) -> Table:
        flags = nchs_reliability(found) if self.reliability else {}
        return self.table(found, options, share_limits(found, self.method, options.conf_level), **flags)


@dataclass(eq=False)
class SharesBelow(Descriptive):
    """The distribution function."""

    terms: Sequence[Term]
    at: Sequence[float]

    def streams(self, options: Options) -> bool:
        return True

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("at", len(self.terms) * len(self.at), view.all_domains.size)
        for term in self.terms:
            values, present = view.values(term)
            stored = at_precision(self.at, term.series(view.frame).dtype)
            for limit, threshold in zip(self.at, stored, strict=True):
                below = both(values <= threshold, present)
                yield Quantity({"term": term.name, "at": limit}, Ratio(view.domains, [below, present]), present)

    def report(self, found: Estimates, options: Options) -> Table:
        found, limits = within_range(found, t_limits(found, options.conf_level), options.conf_level)
        return estimate_table(found, options, limits)


@dataclass(eq=False)
class Cells(Descriptive):
    """The cells of a cross-classification: counts, or shares within the terms named in `given`."""

    terms: Sequence[Term]
    given: Sequence[str] | None

    def streams(self, options: Options) -> bool:
        return True

    @classmethod
    def of(cls, terms: Sequence[Term], normalize: Any, schema: pl.DataFrame) -> "Cells":
        names = [term.name for term in terms]
        if normalize is None or (isinstance(normalize, str) and normalize == "all"):
            return cls(terms, None if normalize is None else [])
        if isinstance(normalize, int):
            raise SurveyError(f"normalize takes 'all', or the names of the terms to condition on: {listing(names)}.")
        given = [term.name for term in resolve_some(normalize, schema, "normalize")]
        if not set(given) <= set(names):
            raise SurveyError(
                f"normalize must be 'all' or some of the table's terms, {listing(names)}; not {listing(given)}."
            )
        return cls(terms, given)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        names, given = [term.name for term in self.terms], self.given or []
        columns = [view.levels(term) for term in self.terms]
        shape = [coded.size for coded, _ in columns]
        check_size(" by ".join(names), math.prod(shape), view.all_domains.size)
        axes = sorted(range(len(names)), key=lambda axis: names[axis] not in given)  # a share's cells lie side by side
        groups = base = view.domains
        present = None
        for depth, axis in enumerate(axes, start=1):
            groups, present = groups.within(columns[axis][0].codes, shape[axis]), both(present, columns[axis][1])
            base = groups if depth == len(given) else base
        picks = np.unravel_index(np.arange(math.prod(shape)), shape)
        labels = {name: coded.labels[pick] for name, (coded, _), pick in zip(names, columns, picks, strict=True)}
        if self.given is None:
            yield Quantity(labels, Total(groups, [present]), present)
            return
        shares = Shares(groups, [present], math.prod(shape[axis] for axis in axes[len(given) :]))
        listed = np.ravel_multi_index([picks[axis] for axis in axes], [shape[axis] for axis in axes])
        order = (np.arange(view.domains.size)[:, None] * math.prod(shape) + listed).ravel()
        yield Quantity(labels, shares, present, base=base, order=order, transform=proportions.logit)

    def report(self, found: Estimates, options: Options) -> Table:
        limits = None if self.given is None else share_limits(found, "logit", options.conf_level)
        return estimate_table(found, options, limits, own_labels=False)

"""Poverty rates and gaps, below a fixed line or a share of the median."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from numbers import Real

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, check_number
from surveyframe.estimands.share_limits import within_range
from surveyframe.formula.columns import at_precision
from surveyframe.formula.terms import Term, Terms, resolve_one
from surveyframe.inference.estimand import Descriptive, Estimand
from surveyframe.inference.estimation import MAX_COVARIANCES, Reading, estimate_readings
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.poverty import RelativeLine, shortfalls
from surveyframe.statistics.totals import Ratio, Total
from surveyframe.variance.base import Variance
from surveyframe.variance.replicated import Replicated
from surveyframe.variance.statistic import Influenced, Statistic

MAX_ALPHA = 10
_NO_LINE = "no poverty line: the median is not above 0"


def poverty(
    incomes: Sequence[Term], line: float | Terms | None, relative: float, alphas: Sequence[float], schema: pl.DataFrame
) -> "Poverty | RelativePoverty":
    relative = check_number("relative", relative, 0, 10)
    if line is None:
        return RelativePoverty(incomes, alphas, relative)
    fixed = check_number("line", line, 0) if isinstance(line, Real) else resolve_one(line, schema, "line")
    return Poverty(incomes, alphas, fixed)


def _table(found: Estimates, options: Options) -> Table:
    # Only the rate is a share: a debt takes a row's gap past 1. With nobody poor, the rate's limit bounds the gap.
    shares = (found.keys.label_columns()["alpha"].to_numpy() == 0) | (found.estimate == 0)
    found, (low, high) = within_range(found, t_limits(found, options.conf_level), options.conf_level, lambda: shares)
    limits = np.where(found.estimate >= 0, np.maximum(low, 0), low), high
    return estimate_table(found, options, limits, {name: found.extras[name] for name in found.extras.keys() & {"line"}})


class Poverty(Descriptive):
    def __init__(self, incomes: Sequence[Term], alphas: Sequence[float], line: Term | float) -> None:
        self.incomes, self.alphas, self.line = incomes, alphas, line
        self.terms = [*incomes, line] if isinstance(line, Term) else incomes

    def streams(self, options: Options) -> bool:
        return not isinstance(self.line, Term)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        check_size("alpha", len(self.incomes) * len(self.alphas), view.all_domains.size)
        line, has_line = self._lines(view)
        for term in self.incomes:
            values, present = view.values(term)
            present, own_line = both(present, has_line), at_precision(line, term.series(view.frame).dtype)
            for alpha in self.alphas:
                statistic = Ratio(view.domains, [shortfalls(values, own_line, alpha, present), present])
                yield Quantity({"term": term.name, "alpha": alpha}, statistic, present)

    def _lines(self, view: View) -> tuple[Floats | float, Bools | None]:
        if not isinstance(self.line, Term):
            return self.line, None
        lines, present = view.values(self.line)
        lines = lines if present is None else np.where(present, lines, 1)
        if count := np.count_nonzero(lines <= 0):
            raise SurveyError(
                f"The line {self.line.name!r} is 0 or less in {count} rows. Recode them, or filter the design."
            )
        return lines, present

    def report(self, found: Estimates, options: Options) -> Table:
        return _table(found, options)


@dataclass(eq=False)
class RelativePoverty(Estimand):
    """The line comes from all rows, so every row has an influence on every domain."""

    terms: Sequence[Term]
    alphas: Sequence[float]
    share: float

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        first, refits = views[0], _refits_medians(views[0].sample.variance)
        size = len(self.terms) * len(self.alphas) * first.all_domains.size
        if size > MAX_COVARIANCES:
            raise LimitError(
                f"A relative line is limited to {MAX_COVARIANCES:,} estimates, not {size:,}. Use fewer domains, or "
                "give the line as a number."
            )
        lines = [RelativeLine(first.rows.together, *first.values(term), self.share) for term in self.terms]
        parts = [(view, list(self._quantities(view, lines, refits))) for view in views]
        found = estimate_readings([Reading(parts)], replace(options, vcov=options.vcov and refits))[0]
        if refits:
            return found
        covariance = self._with_error_of_line(parts, lines)
        variance = covariance.diagonal() + 0 * found.variance
        return replace(found, variance=variance, covariance=covariance if options.vcov else None)

    def _quantities(self, view: View, lines: Sequence[RelativeLine], refits: bool) -> Iterator[Quantity]:
        """Unless they are refitted, their variances hold the line fixed."""
        for term, line in zip(self.terms, lines, strict=True):
            refit = partial(line.measures, view.domains, self.alphas)
            for place, alpha in enumerate(self.alphas):
                poor = shortfalls(line.values, line.line, alpha, line.present)
                mean: Statistic = Ratio(view.domains, [poor, line.present])
                if refits:
                    mean = Influenced(view.domains, [poor], mean.finish(mean.totals()), refit, place)
                finish = partial(_with_line, line.line)
                yield Quantity({"term": term.name, "alpha": alpha}, mean, line.present, finish=finish)

    def _with_error_of_line(
        self, parts: Sequence[tuple[View, Sequence[Quantity]]], lines: Sequence[RelativeLine]
    ) -> Floats:
        """The estimates' covariance, domain after domain, by the delta method from their covariance with the lines."""
        statistics = [quantity.statistic for _, quantities in parts for quantity in quantities]
        slopes, domain = [], []
        for (view, _), (number, line), alpha in product(parts, enumerate(lines), self.alphas):
            slope = np.zeros(view.domains.size) if np.isnan(line.line) else line.slope(view.domains, alpha)
            slopes.append(np.outer(slope, np.arange(len(lines)) == number))
            domain.append(view.places)
        statistics += [Total(line.everyone, [line.influence]) for line in lines]
        joint = parts[0][0].sample.variance.estimate(statistics, covariance=True).covariance
        assert joint is not None
        slope, size, order = np.vstack(slopes), len(joint) - len(lines), np.argsort(np.hstack(domain), kind="stable")
        rows = zero_for_nan(joint[:size]) + slope @ zero_for_nan(joint[size:])
        return (rows[:, :size] + rows[:, size:] @ slope.T)[np.ix_(order, order)]

    def report(self, found: Estimates, options: Options) -> Table:
        return _table(found, options)


def _refits_medians(variance: Variance) -> bool:
    """A jackknife of a median is inconsistent (Shao and Wu 1989), so there the replicates take influence values."""
    return isinstance(variance, Replicated) and variance.method not in ("jk1", "jkn", "jk2")


def _with_line(line: float, found: Estimates) -> Estimates:
    found = replace(found, estimate=found.estimate + 0 * line).with_extras(line=line)
    return found.noting(np.full(len(found), np.isnan(line)), _NO_LINE)

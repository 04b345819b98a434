"""Tests that compare groups: t tests, and the test of several means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError, SurveyError, listing
from surveyframe.formula.columns import Coded
from surveyframe.formula.terms import Term, resolve_sides
from surveyframe.inference import hypotheses
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.estimation import estimate_within
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import sample_columns, t_limits, t_tests
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.totals import MeanDifference, Ratio
from surveyframe.statistics.wald import Tests, wald_tests
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced

MAX_GROUPS = 1_000
# A standard error this small beside the values is rounding error, and no variance to test against.
_ROUNDING = 1e-13


def sides(formula: str, schema: pl.DataFrame) -> list[Term]:
    """The response, and the grouping term if there is one."""
    response, groups = resolve_sides(formula, schema)
    if len(groups) > 1:
        raise FormulaError(f"{formula!r} has more than one grouping term. Cross them with interaction(), or use by=.")
    return [response, *groups]


@dataclass(eq=False)
class TTest(Descriptive):
    """One mean against 0, or the second group's less the first's."""

    terms: Sequence[Term]

    @property
    def method(self) -> str:
        return "one-sample t" if len(self.terms) == 1 else "two-sample t"

    def streams(self, options: Options) -> bool:
        return True

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        response = self.terms[0]
        values, present = view.values(response)
        if len(self.terms) == 1:
            finish = partial(as_t_test, options, 0.0)
            yield Quantity({"term": response.name}, Ratio(view.domains, [values, present]), present, finish=finish)
            return
        coded, present = two_groups(view, self.terms[1], present)
        yield difference_in_means(view, response.name, values, coded, present, options)

    def report(self, found: Estimates, options: Options) -> Table:
        return t_table(found, self.method, options.conf_level)


def two_groups(view: View, term: Term, present: Bools | None) -> tuple[Coded, Bools | None]:
    coded, present = complete_groups(view, term, present)
    if view.whole.has_all(view.rows.together.within(coded.codes, max(coded.size, 1)), present) and coded.size != 2:
        raise SurveyError(
            f"svy_ttest compares two groups, and {term.name!r} has {coded.size}: {listing(coded.labels)}. "
            "Filter the design to two, or test them all with fit_glm(...).test()."
        )
    return coded, present


def difference_in_means(
    view: View, name: str, values: Floats, coded: Coded, present: Bools | None, options: Options
) -> Quantity:
    second, first = (only(coded.codes == level, present) for level in (1, 0))
    statistic = MeanDifference(view.domains, [values * second, second, values * first, first])

    def finish(found: Estimates) -> Estimates:
        totals = statistic.totals()
        return as_t_test(options, np.abs(divide(totals[::2], totals[1::2])).sum(axis=0), found)

    return Quantity({"term": name}, statistic, present, finish=finish)


def as_t_test(options: Options, size: Floats | float, found: Estimates) -> Estimates:
    """With a t test's degrees of freedom. `size` is that of the means whose difference is estimated."""
    rounding = _ROUNDING * (size + np.abs(found.estimate))
    return replace(
        found,
        estimate=np.where(np.abs(found.estimate) <= rounding, 0, found.estimate),
        variance=np.where(np.abs(found.variance) <= rounding**2, 0, found.variance),
        df=options.chosen_df(np.maximum(found.df - 1, 0)),
    )


def t_table(found: Estimates, method: str, conf_level: float | None) -> Table:
    """Without a `conf_level`, the difference itself is not shown."""
    test, shown = t_tests(found), {}
    if conf_level is not None:
        low, high = t_limits(found, conf_level)
        shown = {"estimate": found.estimate, "std_error": found.std_error, "conf_low": low, "conf_high": high}
    notes = (
        found.notes.plus(np.isnan(found.estimate), "a group has no rows")
        .plus(np.isnan(test["statistic"]), "no variance to test against: one PSU, or constant values", fallback=True)
        .plus(np.isnan(test["p_value"]), hypotheses.NO_DF, fallback=True)
    )
    tested: dict[str, Any] = {"statistic": test["statistic"], "df": found.df, "df_denom": np.full(len(found), np.nan)}
    tested |= {"p_value": test["p_value"], "method": method}
    return Table(found.keys, {**found.keys.label_columns(), **shown, **tested, **sample_columns(found)}, notes)


@dataclass(eq=False)
class EqualMeans(hypotheses.OfLevels):
    """The Wald test that all groups have the same mean."""

    terms: Sequence[Term]
    method = "Wald F"

    def groups(self, view: View) -> tuple[Floats, Coded, Bools | None]:
        """The values, the groups, and the rows that have both."""
        values, present = view.values(self.terms[0])
        return values, *complete_groups(view, self.terms[1], present)

    def scores(self, view: View, values: Floats, present: Bools | None) -> Floats:
        return values

    def means(self, groups: Groups, scores: Floats, present: Bools | None) -> Ratio | Influenced:
        return Ratio(groups, [only(scores, present), present])

    def levels(self, view: View) -> hypotheses.Levels:
        values, coded, present = self.groups(view)
        scores = self.scores(view, values, present)
        codes, counts = hypotheses.used_levels(view.domains, coded, present)
        groups = view.domains.within(codes, int(counts.max(initial=1)))
        return hypotheses.Levels({}, self.means(groups, scores, present), present, counts=[counts])

    def conclude(self, view: View, levels: hypotheses.Levels, options: Options) -> Estimates:
        found, (counts,) = estimate_within(view, levels, options), levels.counts

        def test(domains: Ints, shape: Sequence[int]) -> Tests:
            means, covariance = found.select(domains, np.arange(shape[0]))
            steps = np.diff(np.diff(covariance, axis=1), axis=2)
            rounding = (_ROUNDING * np.abs(means).max(axis=1, keepdims=True)) ** 2
            steps[(np.einsum("dkk->dk", steps) <= rounding).any(axis=1)] = np.nan
            df = options.chosen_df(found.df[domains] - (shape[0] - 1))
            return wald_tests(np.diff(means, axis=1), steps, df)

        tests = hypotheses.as_estimates(
            view.keys(term=self.terms[0].name), hypotheses.by_shape([counts], test), found.n
        )
        return tests.noting(counts < 2, "fewer than two groups in these rows")


def complete_groups(view: View, term: Term, present: Bools | None) -> tuple[Coded, Bools | None]:
    """The levels that complete rows have. Other rows are coded 0."""
    coded, known = view.levels(term)
    present = both(present, known)
    if present is None:
        used = coded.used()
    else:
        inner, codes = coded.take(present).used(), np.zeros_like(coded.codes)
        codes[present] = inner.codes
        used = Coded(codes, inner.labels)
    if used.size > MAX_GROUPS:
        raise LimitError(
            f"{term.name!r} has {used.size:,} groups; the limit is {MAX_GROUPS:,}. Merge them, or cut() it."
        )
    return used, present

"""Tests that compare groups: t tests and rank tests."""

from collections.abc import Callable

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import FormulaError, LimitError, SurveyError, check_choice, listing
from surveyframe.formula.columns import Coded, numbers
from surveyframe.formula.terms import Term, Terms, resolve_sides
from surveyframe.inference import tests, tidy
from surveyframe.inference.engine import estimate
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.view import Quantity, View, both, only, view_of
from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.distributions import normal_quantile, t_p_value
from surveyframe.statistics.independence import NO_DF, NO_VARIANCE, Test, wald
from surveyframe.statistics.moments import centred
from surveyframe.statistics.quantiles import Distribution
from surveyframe.statistics.totals import MeanDifference, Ratio, Total
from surveyframe.variance.base import Variance
from surveyframe.variance.rows import Groups, Rows

MAX_GROUPS = 1_000
#: From mid-ranks, as shares of the population, to scores.
_SCORES: dict[str, Callable[[Floats], Floats]] = {
    "wilcoxon": lambda ranks: ranks,
    "KruskalWallis": lambda ranks: ranks,
    "median": lambda ranks: (ranks > 0.5 + 1e-10).astype(np.float64),
    "vanderWaerden": lambda ranks: normal_quantile(np.clip(ranks, 1e-15, 1 - 1e-15)),
}


def svy_ttest(
    design: SurveyDesign,
    formula: str,
    *,
    by: Terms | None = None,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> pl.DataFrame:
    """Compare two groups' means with `"y ~ g"`, or a mean with 0 with `"y ~ 1"`. R: `svyttest`.

    The estimate is the second level's mean less the first's. Incomplete rows are left out unless `na_rm=False`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_ttest
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> svy_ttest(design, "y ~ g").select("estimate", "df").row(0)
        (5.0, 2.0)
    """
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df)
    response, group, view = _read(design, formula, by)
    values, present = view.values(response)
    if group is None:
        outcome = Quantity({"term": response.name}, Ratio(view.domains, [values, present]), present)
        return _t_frame(estimate(view, [outcome], options), "one-sample t", estimates=True)
    coded, present = _groups(view, group, present)
    if coded.size != 2:
        raise SurveyError(
            f"svy_ttest compares two groups, and {group.name!r} has {coded.size}: {listing(coded.labels)}. "
            "Filter the design to two, or test them all with fit_glm(...).test()."
        )
    second, first = (only(coded.codes == level, present) for level in (1, 0))
    statistic = MeanDifference(view.domains, [values * second, second, values * first, first])
    result = estimate(view, [Quantity({"term": response.name}, statistic, present)], options)
    return _t_frame(result, "two-sample t", estimates=True)


def svy_ranktest(
    design: SurveyDesign,
    formula: str,
    *,
    test: str = "wilcoxon",
    by: Terms | None = None,
    na_rm: bool = True,
    df: float | None = None,
) -> pl.DataFrame:
    """Compare the groups of `"y ~ g"` by their estimated population ranks (Lumley and Scott 2013). R: `svyranktest`.

    `test` is "wilcoxon", "median", "vanderWaerden" or "KruskalWallis". Two groups give a t statistic, the second less
    the first, and more give an F. The response may be an Enum, whose order ranks it.

    Examples:
        >>> from surveyframe import datasets, draw, svy_ranktest
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> svy_ranktest(design, "enrollment ~ kind", test="KruskalWallis").select("df", "df_denom").row(0)
        (2.0, 297.0)
    """
    check_choice("test", test, _SCORES)
    options = Options(by=by, na_rm=na_rm, df=df)
    response, group, view = _read(design, formula, by)
    if group is None:
        raise FormulaError("svy_ranktest needs groups to compare, as in 'y ~ g'.")
    series = response.series(view.frame)
    ordered = isinstance(series.dtype, pl.Enum)
    values, present = view.filled(response.name, numbers(series.to_physical() if ordered else series))
    coded, present = _groups(view, group, present)
    if coded.size < 2:
        raise SurveyError(
            f"svy_ranktest needs two or more groups, and {group.name!r} has {coded.size}. Widen the filter."
        )
    scores = _SCORES[test](Distribution(view.domains, values, present).midranks(len(values)))
    if coded.size == 2:
        return _t_frame(_two_groups(view, response, scores, coded, present, options), test, estimates=False)
    found, sizes = [], []
    for positions, rows in tests.complete_domains(view, present, options):
        used = Coded(coded.codes[positions], coded.labels).used()
        found.append(_many_groups(view.sample.variance, rows, scores[positions], used, df))
        sizes.append(len(rows))
    return tests.frame(view.labels, response.name, found, "KruskalWallis" if test == "wilcoxon" else test, sizes)


def _read(design: SurveyDesign, formula: str, by: Terms | None) -> tuple[Term, Term | None, View]:
    response, groups = resolve_sides(formula, schema_of(design))
    if len(groups) > 1:
        raise FormulaError(f"{formula!r} has more than one grouping term. Cross them with interaction(), or use by=.")
    return response, groups[0] if groups else None, view_of(design, [response, *groups], by)


def _groups(view: View, term: Term, present: Bools | None) -> tuple[Coded, Bools | None]:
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


def _mean_influence(groups: Groups, scores: Floats, present: Bools | None) -> tuple[Floats, Floats]:
    """The groups' mean scores, and each row's influence on its own. Ranks stay fixed, on replicates too."""
    sizes = groups.weighted_total(present)
    influence = centred(groups, scores, present) * groups.at_rows(divide_or_zero(1.0, sizes))
    return divide(groups.weighted_total(only(scores, present)), sizes), influence


def _two_groups(
    view: View, response: Term, scores: Floats, coded: Coded, present: Bools | None, options: Options
) -> Estimates:
    means, influence = _mean_influence(view.domains.within(coded.codes, 2), scores, present)
    statistic = Total(view.domains, [influence * (2 * coded.codes - 1)])
    statistic.relative = True
    result = estimate(view, [Quantity({"term": response.name}, statistic, present)], options)
    result.estimate = means[1::2] - means[::2]
    return result


def _many_groups(variance: Variance, rows: Rows, scores: Floats, coded: Coded, df: float | None) -> Test:
    if coded.size < 2:
        return Test(note="fewer than two groups in these rows")
    groups, support = rows.together.within(coded.codes, coded.size), support_of(variance, rows.together)
    if support.single_psu[0]:
        return Test(note=NO_VARIANCE)
    means, influence = _mean_influence(groups, scores, None)
    covariance = variance.estimate([Total(groups, [influence])], covariance=True).covariance
    assert covariance is not None
    contrasts = np.diff(np.eye(coded.size), axis=0)
    return wald(
        contrasts @ means, contrasts @ covariance @ contrasts.T, support.df[0] - coded.size + 1 if df is None else df
    )


def _t_frame(result: Estimates, method: str, *, estimates: bool) -> pl.DataFrame:
    if result.options.df is None:
        result.df = np.maximum(result.df - 1, 0)
    error, length = result.std_error, len(result.n)
    statistic = divide(result.estimate, np.where(error > 1e-14 * np.abs(result.estimate), error, 0))
    p_value = t_p_value(statistic, np.where(result.df > 0, result.df, np.nan))
    result.notes.add(np.isnan(result.estimate), "a group has no rows")
    result.notes.add(np.isnan(statistic), "no variance to test against: one PSU, or constant values", fallback=True)
    result.notes.add(np.isnan(p_value), NO_DF, fallback=True)
    low, high = result.default_interval()
    shown = {"estimate": result.estimate, "std_error": error, "conf_low": low, "conf_high": high} if estimates else {}
    columns = {
        "term": result.labels["term"][0],
        **shown,
        **{"statistic": statistic, "df": result.df, "df_denom": np.full(length, np.nan), "p_value": p_value},
        **{"method": method, "n": result.n.astype(np.int64)},
    }
    return tidy.frame(result.domains, tidy.columns(columns, length), result.notes)

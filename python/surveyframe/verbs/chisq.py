"""The test of independence."""

import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import FormulaError, LimitError, check_choice
from surveyframe.formula.columns import Coded
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference import tests
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.view import both, view_of
from surveyframe.statistics.independence import NO_VARIANCE, Test, rao_scott, wald_independence
from surveyframe.statistics.totals import Shares, Total
from surveyframe.variance.base import Variance
from surveyframe.variance.rows import Rows

MAX_CELLS = 2_500
_METHODS = {"F": "Rao-Scott F", "Chisq": "Rao-Scott chi-square", "Wald": "Wald F", "adjWald": "adjusted Wald F"}


def svy_chisq(
    design: SurveyDesign,
    formula: Terms,
    *,
    statistic: str = "F",
    by: Terms | None = None,
    na_rm: bool = True,
    df: float | None = None,
) -> pl.DataFrame:
    """Test that two categoricals are independent. R: `svychisq`.

    `statistic` is "F" (the second-order correction of Rao and Scott), "Chisq" (their first-order one), "Wald" or
    "adjWald". Incomplete rows are left out unless `na_rm=False`, and `df` replaces the design's degrees of freedom.

    Examples:
        >>> from surveyframe import datasets, draw, svy_chisq
        >>> design = draw(datasets.schools(), 500, seed=1)
        >>> svy_chisq(design, "~kind + award").select("method", "n").row(0)
        ('Rao-Scott F', 500)
    """
    check_choice("statistic", statistic, _METHODS)
    options = Options(by=by, na_rm=na_rm, df=df)
    terms = resolve_some(formula, schema_of(design))
    if len(terms) != 2:
        raise FormulaError(f"svy_chisq needs two terms, as in '~a + b', and got {len(terms)}.")
    view = view_of(design, terms, by)
    (first, has_first), (second, has_second) = map(view.levels, terms)
    found, sizes = [], []
    for positions, rows in tests.complete_domains(view, both(has_first, has_second), options):
        used = [Coded(coded.codes[positions], coded.labels).used() for coded in (first, second)]
        found.append(_test(view.sample.variance, rows, used[0], used[1], statistic, df))
        sizes.append(len(rows))
    return tests.frame(view.labels, f"{terms[0].name}:{terms[1].name}", found, _METHODS[statistic], sizes)


def _test(variance: Variance, rows: Rows, first: Coded, second: Coded, statistic: str, df: float | None) -> Test:
    shape, cells = (first.size, second.size), first.size * second.size
    if min(shape) < 2:
        return Test(note="a term has fewer than two levels in these rows")
    if cells > MAX_CELLS:
        raise LimitError(
            f"The table has {cells:,} cells; svy_chisq allows {MAX_CELLS:,}. Merge levels, or cut() numbers."
        )
    support = support_of(variance, rows.together)
    if support.single_psu[0]:
        return Test(note=NO_VARIANCE)
    df = support.df[0] if df is None else df
    groups = rows.together.within(first.codes, first.size).within(second.codes, second.size)
    pearson = statistic in ("F", "Chisq")
    spread = variance.estimate([Shares(groups, [None], cells) if pearson else Total(groups, [None])], covariance=True)
    assert spread.covariance is not None
    if pearson:
        return rao_scott(spread.estimate.reshape(shape), spread.covariance, df, second_order=statistic == "F")
    return wald_independence(spread.estimate.reshape(shape), spread.covariance, df, adjusted=statistic == "adjWald")

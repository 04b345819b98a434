"""Quantiles and distribution functions."""

from collections.abc import Iterable

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.quantiles import Quantiles
from surveyframe.estimands.shares import SharesBelow
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Options
from surveyframe.inference.points import points
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.statistics.quantiles import Rule


@public
def svy_quantile(
    design: SurveyDesign,
    formula: Terms,
    *,
    q: float | Iterable[float] = 0.5,
    rule: Rule = "math",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Medians and other quantiles (percentiles), with Woodruff's (1952) confidence interval. R: `svyquantile`.

    Args:
        q: The share at or below the quantile, from 0 to 1, or a list of them.

    Returns:
        A row for each domain, term and `quantile`. `std_error` is the interval's width over 2t.
        {estimates}

    See Also:
        `svy_cdf`, `svy_mean`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_quantile
        >>> design = SurveyDesign(pl.DataFrame({"y": range(1, 101)}))
        >>> svy_quantile(design, "~y").select("estimate", "conf_low", "conf_high", "quantile").row(0)
        (50.0, 41.0, 60.0, 0.5)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Quantiles(resolve_some(formula, schema_of(design)), points("q", q, 0, 1), rule), options)


@public
def svy_cdf(
    design: SurveyDesign,
    formula: Terms,
    *,
    at: float | Iterable[float],
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The distribution function: the share of the population at or below each value. R: `svycdf`.

    Args:
        at: A value, or a list of them.

    Returns:
        A row for each domain, term and value, which is in the column `at`.
        {estimates}

    See Also:
        `svy_quantile`, `svy_prop`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_cdf
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 3, 4]}))
        >>> svy_cdf(design, "~y", at=[1, 3]).select("at", "estimate").rows()
        [(1.0, 0.25), (3.0, 0.75)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, SharesBelow(resolve_some(formula, schema_of(design)), points("at", at)), options)

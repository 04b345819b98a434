"""Means, totals, ratios and proportions."""

from typing import Literal

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.means import Deff, Means, Ratios, Totals
from surveyframe.estimands.shares import Proportions
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Interval, Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.statistics.proportions import Method


@public
def svy_mean(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "t",
    deff: Deff = False,
) -> pl.DataFrame:
    """Means of numeric terms, and shares of the levels of categorical ones. R: `svymean`, `svyby`.

    Where the t interval of a level's or a condition's share would leave 0 to 1, or have no width, the limits are Korn
    and Graubard's.

    Returns:
        A row for each domain and term, or level of one, which is in the column `level`.
        {estimates}

    See Also:
        `svy_total`, `svy_prop`, `svy_contrast`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_mean
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 4, 8], "w": [3, 3, 1, 1]}), weights="~w")
        >>> svy_mean(design, "~y").select("term", "estimate", "df", "n").row(0)
        ('y', 2.625, 3.0, 4)
    """
    schema = schema_of(design)
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return run(design, Means(resolve_some(formula, schema), deff, schema), options)


@public
def svy_total(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "t",
    deff: Deff = False,
) -> pl.DataFrame:
    """Population totals of numeric terms, and counts of the levels of categorical ones. R: `svytotal`, `svyby`.

    Returns:
        A row for each domain and term, or level of one, which is in the column `level`.
        {estimates}

    See Also:
        `svy_mean`, `svy_table`, `np_total`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_total
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 3], "p": [0.5, 0.1]}), probs="~p")
        >>> svy_total(design, "~y")["estimate"].item()
        32.0
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return run(design, Totals(resolve_some(formula, schema_of(design)), deff), options)


@public
def svy_prop(
    design: SurveyDesign,
    formula: Terms,
    *,
    method: Method = "logit",
    reliability: Literal["nchs"] | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    deff: Deff = False,
) -> pl.DataFrame:
    """Proportions, with confidence intervals that stay between 0 and 1. R: `svyciprop`.

    Args:
        formula: Conditions, 0/1 columns, or categoricals, which give a row for each level.
        method: "logit", "xlogit", "beta", "wilson", "asin", "likelihood", "mean", or "korn-graubard" as the US National
            Center for Health Statistics computes it. At a proportion of 0 or 1, or a standard error of 0, every method
            gives the Korn-Graubard limits.
        reliability: "nchs" adds `n_effective`, and `reliability` by that agency's 2017 standards: "present",
            "review" or "suppress".

    Returns:
        A row for each domain and term, or level of one, which is in the column `level`.
        {estimates}

    See Also:
        `svy_mean`, `svy_table`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_prop
        >>> design = SurveyDesign(pl.DataFrame({"x": range(40)}))
        >>> svy_prop(design, "~I(x > 99)").select("estimate", pl.col("conf_high").round(3)).row(0)
        (0.0, 0.088)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Proportions(resolve_some(formula, schema_of(design)), deff, method, reliability), options)


@public
def svy_ratio(
    design: SurveyDesign,
    numerator: Terms,
    denominator: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "t",
    deff: Deff = False,
) -> pl.DataFrame:
    """The ratio of each numerator's total to each denominator's. R: `svyratio`.

    Args:
        numerator: The terms above the line: a formula, a column name, a polars expression, or a list of those.
        denominator: The terms below it. With `na_rm=True`, a ratio uses the rows that have both its terms.

    Returns:
        A row for each domain and pair of terms.
        {estimates}

    See Also:
        `svy_total`, `svy_contrast`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_ratio
        >>> design = SurveyDesign(pl.DataFrame({"rent": [6, 9, 15], "rooms": [1, 2, 3]}))
        >>> svy_ratio(design, "~rent", "~rooms").select("term", "estimate").row(0)
        ('rent/rooms', 5.0)
    """
    schema = schema_of(design)
    above, below = (
        resolve_some(numerator, schema, "the numerator"),
        resolve_some(denominator, schema, "the denominator"),
    )
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return run(design, Ratios([*above, *below], deff, len(above)), options)

"""Inequality and poverty."""

from collections.abc import Iterable

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.inequality import Inequality, Lorenz, Measure, measures
from surveyframe.estimands.pipeline.aggregate import Aggregate
from surveyframe.estimands.poverty import MAX_ALPHA, poverty
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Interval, Options
from surveyframe.inference.points import points
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_inequality(
    design: SurveyDesign,
    formula: Terms,
    *,
    measure: Measure | Iterable[Measure] = "gini",
    epsilon: float = 1,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval | None = None,
) -> pl.DataFrame:
    """The Gini coefficient and other indices of inequality. R: convey's `svygini`, `svygei`, `svyatk`, `svyqsr`.

    Args:
        measure: One of these, or a list: "gini"; "theil", "mld" (the mean log deviation) and "atkinson", which need
            values above 0; "s80/s20" (the richest fifth's share over the poorest fifth's) and "palma" (the richest
            tenth's over the poorest 40%'s).
        epsilon: The aversion to inequality in Atkinson's index, from 0 to 10.
        interval: "t", or "skew", which moves out the limit on the side to which the estimate is skewed. By default,
            "skew" for Theil's index, which the richest few dominate, and "t" for the others.

    Returns:
        A row for each domain, term and `measure`.
        {estimates}

    See Also:
        `svy_lorenz`, `svy_poverty`, `gini`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_inequality
        >>> design = SurveyDesign(pl.DataFrame({"income": [10, 20, 30, 40, 100]}))
        >>> result = svy_inequality(design, "~income", measure=["gini", "s80/s20"])
        >>> result.select("measure", pl.col("estimate").round(6)).rows()
        [('gini', 0.4), ('s80/s20', 10.0)]
    """
    chosen = "t" if interval is None else interval
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=chosen)
    terms = resolve_some(formula, schema_of(design))
    return run(design, Inequality(terms, measures(measure), epsilon, skewed_theil=interval is None), options)


@public
def svy_lorenz(
    design: SurveyDesign,
    formula: Terms,
    *,
    at: float | Iterable[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The Lorenz curve: the share of all income that the poorest hold. R: convey's `svylorenz`.

    Args:
        at: The share of the population, from 0 to 1, or a list of them. A row that straddles one is split.

    Returns:
        A row for each domain, term and share, which is in the column `at`.
        {estimates}

    See Also:
        `svy_inequality`, `svy_quantile`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_lorenz
        >>> design = SurveyDesign(pl.DataFrame({"income": [10, 20, 30, 40, 100]}))
        >>> svy_lorenz(design, "~income", at=[0.2, 0.5]).select("at", pl.col("estimate").round(6)).rows()
        [(0.2, 0.05), (0.5, 0.225)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Lorenz(resolve_some(formula, schema_of(design)), points("at", at, 0, 1)), options)


@public
def svy_poverty(
    design: SurveyDesign,
    formula: Terms,
    *,
    line: float | Terms | None = None,
    relative: float = 0.6,
    alpha: float | Iterable[float] = 0,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Poverty rates and gaps (Foster, Greer and Thorbecke 1984). R: convey's `svyfgt`, `svyarpr`.

    The poor are those strictly below the line.

    Args:
        line: The poverty line: a number, or a term that gives each row's own.
        relative: Without `line`, the line is this share of the median of the design as passed. It is common to all
            `by` domains, and its sampling error counts.
        alpha: 0 gives the poverty rate (headcount ratio), 1 the poverty gap and 2 the squared gap; or a list.

    Returns:
        A row for each domain, term and `alpha`. A relative line is in the column `line`.
        {estimates}

    See Also:
        `svy_inequality`, `svy_cdf`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_poverty
        >>> design = SurveyDesign(pl.DataFrame({"income": [10, 20, 30, 40, 100]}))
        >>> svy_poverty(design, "~income", line=25, alpha=[0, 1]).select("alpha", pl.col("estimate").round(6)).rows()
        [(0.0, 0.4), (1.0, 0.16)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    schema, alphas = schema_of(design), points("alpha", alpha, 0, MAX_ALPHA)
    return run(design, poverty(resolve_some(formula, schema), line, relative, alphas, schema), options)


@public
def gini(x: Terms, *, na_rm: bool = False) -> Aggregate:
    """The Gini coefficient, for `agg`.

    Returns:
        An aggregate with the figures of `svy_inequality`.

    See Also:
        `inequality`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"market": [0, 0, 0, 80], "net": [10, 10, 10, 50]}))
        >>> design.agg(redistribution=sf.gini("market") - sf.gini("net"), vartype=None).item()
        0.375
    """
    return Aggregate.of("gini", x, lambda term, schema: Inequality([term], ["gini"]), na_rm=na_rm)


@public
def inequality(x: Terms, measure: Measure, *, epsilon: float = 1, na_rm: bool = False) -> Aggregate:
    """An index of inequality, for `agg`.

    Args:
        measure: "gini", "theil", "mld", "atkinson", "s80/s20" or "palma".
        epsilon: The aversion to inequality in Atkinson's index, from 0 to 10.

    Returns:
        An aggregate with the figures of `svy_inequality`.

    See Also:
        `gini`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"income": [10, 20, 30, 40, 100]}))
        >>> round(design.agg(sf.inequality("income", "s80/s20"), vartype=None).item(), 6)
        10.0
    """
    one = measures([measure])
    return Aggregate.of("inequality", x, lambda term, schema: Inequality([term], one, epsilon), one, na_rm=na_rm)

"""Population variances and correlations."""

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.moments import Correlations, Variances
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_var(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Each term's variance in the population. R: the diagonal of `svyvar`.

    Returns:
        A row for each domain and term.
        {estimates}

    See Also:
        `svy_corr`, `sd`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_var
        >>> svy_var(SurveyDesign(pl.DataFrame({"y": [2, 4, 6]})), "~y")["estimate"].item()
        4.0
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Variances(resolve_some(formula, schema_of(design))), options)


@public
def svy_corr(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Pearson's correlation for each pair of terms. R: `svycontrast` on `svyvar`.

    With `na_rm=True`, a pair uses the rows that have both its terms.

    Returns:
        A row for each domain and pair of terms.
        {estimates}

    See Also:
        `svy_var`, `svy_glm`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_corr
        >>> design = SurveyDesign(pl.DataFrame({"a": [1, 2, 3], "b": [1, 3, 2]}))
        >>> svy_corr(design, "~a + b").select("term", pl.col("estimate").round(6)).row(0)
        ('a:b', 0.5)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Correlations(resolve_some(formula, schema_of(design))), options)

"""Agreement between ratings, the reliability of a scale, and goodness of fit."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.agreement import Kappas, Reliability
from surveyframe.estimands.goodness_of_fit import GoodnessOfFit
from surveyframe.formula.terms import Terms, resolve_one, resolve_some
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_gof(
    design: SurveyDesign,
    formula: Terms,
    *,
    p: Mapping[Any, float] | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    df: float | None = None,
) -> pl.DataFrame:
    """The chi-square test of goodness of fit, with Rao and Scott's second-order correction. R: `svygofchisq`.

    Args:
        formula: One categorical term, as in `"~region"`.
        p: Each level's share under the hypothesis, or its count in the population. By default all are equal.

    Returns:
        {tests}

    See Also:
        `svy_chisq`, `svy_prop`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_gof
        >>> design = SurveyDesign(pl.DataFrame({"said": ["yes"] * 30 + ["no"] * 70}))
        >>> svy_gof(design, "~said", p={"yes": 0.4, "no": 0.6})["p_value"].round(3).item()
        0.032
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, df=df)
    return run(design, GoodnessOfFit(resolve_one(formula, schema_of(design), "svy_gof's formula"), p), options)


@public
def svy_kappa(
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
    """Cohen's kappa for each pair of ratings: their agreement beyond chance. Levels match by name. R: `svykappa`.

    Returns:
        A row for each domain and pair of terms.
        {estimates}

    See Also:
        `svy_alpha`, `svy_table`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_kappa
        >>> design = SurveyDesign(pl.DataFrame({"self": list("yynn"), "record": list("ynnn")}))
        >>> svy_kappa(design, "~self + record").select("term", "estimate").row(0)
        ('self:record', 0.5)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Kappas(resolve_some(formula, schema_of(design))), options)


@public
def svy_alpha(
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
    """Cronbach's alpha: the internal consistency (reliability) of the sum of some items. R: `svycralpha`.

    With `na_rm=True`, it uses the rows that have every item.

    Returns:
        A row for each domain.
        {estimates}

    See Also:
        `svy_kappa`, `svy_corr`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_alpha
        >>> design = SurveyDesign(pl.DataFrame({"q1": [1, 2, 3, 4], "q2": [1, 3, 2, 4], "q3": [2, 2, 3, 4]}))
        >>> svy_alpha(design, "~q1 + q2 + q3")["estimate"].round(3).item()
        0.916
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Reliability(resolve_some(formula, schema_of(design))), options)

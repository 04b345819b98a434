"""Contingency tables."""

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.shares import Cells
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_table(
    design: SurveyDesign,
    formula: Terms,
    *,
    normalize: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """A contingency table, in long form: the terms' cross-classification. R: `svytable`, `prop.table`.

    Args:
        normalize: None gives counts, and "all" shares of the whole. Naming some of the terms gives shares within them.
            Shares have the confidence interval of `svy_prop`.

    Returns:
        A row for each domain and cell, with a column for each term in place of `term`. `n` and `df` are those of the
        rows that a cell is a share of.
        {estimates}

    See Also:
        `svy_chisq`, `svy_prop`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_table
        >>> design = SurveyDesign(pl.DataFrame({"a": list("xxxxyy"), "b": list("uuuvuv")}))
        >>> svy_table(design, "~a + b", normalize="a").select("a", "b", "estimate").rows()
        [('x', 'u', 0.75), ('x', 'v', 0.25), ('y', 'u', 0.5), ('y', 'v', 0.5)]
    """
    schema = schema_of(design)
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Cells.of(resolve_some(formula, schema), normalize, schema), options)

"""Population variances and correlations."""

from itertools import combinations

import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import FormulaError
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.engine import infer
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View, both
from surveyframe.statistics.moments import Correlation, PopulationVariance


def svy_var(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Each term's variance in the population. R: the diagonal of `svyvar`.

    The arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_var
        >>> svy_var(SurveyDesign(pl.DataFrame({"y": [2, 4, 6]})), "~y")["estimate"].item()
        4.0
    """
    terms = resolve_some(formula, schema_of(design))

    def read(view: View) -> list[Quantity]:
        columns = {term.name: view.values(term) for term in terms}
        return [
            Quantity({"term": name}, PopulationVariance.of(view.domains, values, present), present)
            for name, (values, present) in columns.items()
        ]

    return infer(design, terms, read, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)).frame()


def svy_corr(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Pearson's correlation for each pair of terms. R: `svycontrast` on `svyvar`.

    With `na_rm=True`, a pair uses the rows that have both its terms. The arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_corr
        >>> design = SurveyDesign(pl.DataFrame({"a": [1, 2, 3], "b": [1, 3, 2]}))
        >>> svy_corr(design, "~a + b").select("term", pl.col("estimate").round(6)).row(0)
        ('a:b', 0.5)
    """
    terms = resolve_some(formula, schema_of(design))
    if len(terms) < 2:
        raise FormulaError("svy_corr needs two or more terms, as in '~a + b'.")

    def read(view: View) -> list[Quantity]:
        outcomes = []
        for (first, (x, has_x)), (second, (y, has_y)) in combinations([(t.name, view.values(t)) for t in terms], 2):
            present = both(has_x, has_y)
            outcomes.append(
                Quantity({"term": f"{first}:{second}"}, Correlation.of(view.domains, x, y, present), present)
            )
        return outcomes

    return infer(design, terms, read, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)).frame()

"""A paper's "Table 1"."""

from typing import Literal

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.summary import Statistics, Summary
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_summary(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    overall: bool | str | None = None,
    test: bool | Literal["rank"] = False,
    smd: bool = False,
    statistics: Statistics = None,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Describe several terms, overall and by group, as a paper's Table 1 does. R: `gtsummary::tbl_svysummary`.

    Args:
        overall: By default the rows for everyone come first, with nulls for the `by` terms. False leaves them out.
            True or a label gives the overall rows of the other verbs.
        test: Add `p_value` and `method`: a Wald test of equal means, or the Rao-Scott test for shares. With "rank",
            numbers get a rank test. Rows whose group is missing are left out.
        smd: Add `smd`, the absolute standardized difference, averaged over the pairs of groups. R: `tableone`.
        statistics: What `to_table` shows: a name, a list of names, or a mapping from terms to those. For numbers,
            "mean_sd", "mean_se", "mean_ci", "median_iqr" and "range"; for shares, one of "n_percent", "percent",
            "percent_se" and "percent_ci". By default "mean_sd", "median_iqr" and "n_percent". A 0/1 term is a share,
            unless the mapping gives it a number's statistic.
        na_rm: Each term loses only its own missing rows, which `n_missing` counts. If False, they are refused.

    Returns:
        `estimate` is a number's mean, beside `sd`, `median`, `q1` and `q3`; or the share of a level, a Boolean or a
        0/1 term, beside its unweighted `count`. With `by`, the column `overall` marks the rows for everyone.
        {estimates}

    See Also:
        `to_table`, `svy_crosstab`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_summary
        >>> design = SurveyDesign(pl.DataFrame({"age": [30, 40, 50, None], "sex": list("ffmm")}))
        >>> svy_summary(design, "~age + sex").select("term", "level", "estimate", "sd", "n_missing").rows()
        [('age', None, 40.0, 10.0, 1), ('sex', 'f', 0.5, None, 0), ('sex', 'm', 0.5, None, 0)]
    """
    summary = Summary(resolve_some(formula, schema_of(design)), test, smd, statistics, null_overall=overall is None)
    overall = True if overall is None else overall
    return run(design, summary, Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov))

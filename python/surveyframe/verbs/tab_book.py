"""Tab books."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.crosstab.estimand import Crosstab, resolved
from surveyframe.formula.terms import Terms, resolve
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_crosstab(
    design: SurveyDesign,
    formula: Terms | None = None,
    *,
    banner: Terms | None = None,
    percent: Literal["column", "row", "cell"] = "column",
    letters: float | None = 0.05,
    sets: Mapping[str, Terms] | None = None,
    reliability: Literal["nchs"] | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """A tab book: each question against the total and each banner variable in turn. R: `expss::cross_cpct`.

    Args:
        formula: The questions. A categorical or a condition gives shares, and a number its mean.
        banner: The variables across the top. They are not crossed. A row with no value of one still counts in the
            total.
        percent: "column" is the level's share of the group, "row" the group's share of the level, and "cell" the share
            of everyone in both.
        letters: The significance level of the two-sided t tests between the groups of a banner variable, which are
            not adjusted for their number. None makes no tests.
        sets: Multiple-response sets, each a name with its Boolean or 0/1 items. The base is everyone with a value for
            any item, and for them a missing item is not chosen.
        reliability: "nchs" adds `n_effective` and `reliability` to the shares, as in `svy_prop`.

    Returns:
        A row for each `term`, `level`, `banner` and `group`; the total's are "Overall". `measure` says what the
        estimate is, and `n` and `n_weighted` are its base. `letter` is the group's own, and `letters` are those of the
        groups that it exceeds at the level `alpha`. `multiple` marks the rows of a set.
        {estimates}

    See Also:
        `to_table`, `to_excel`, `svy_table`

    Examples:
        >>> from surveyframe import datasets, draw, svy_crosstab
        >>> tabs = svy_crosstab(draw(datasets.schools(), 300, seed=1), "~score", banner="~kind")
        >>> tabs.select("group", "letter").rows()
        [('Overall', None), ('elementary', 'A'), ('middle', 'B'), ('high', 'C')]
    """
    schema = schema_of(design)
    tabs = Crosstab(*resolved(formula, sets, schema), resolve(banner, schema, "banner"), percent, letters, reliability)
    return run(design, tabs, Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov))

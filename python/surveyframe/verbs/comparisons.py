"""Tests of independence, and tests that compare groups."""

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.comparisons import sides
from surveyframe.estimands.independence import ChiSquare, Independence
from surveyframe.estimands.randomized.t_test import t_test_of
from surveyframe.estimands.ranks import Ranks, RankTest
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.answers import Devices
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def svy_chisq(
    design: SurveyDesign,
    formula: Terms,
    *,
    statistic: ChiSquare = "F",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    df: float | None = None,
) -> pl.DataFrame:
    """The chi-square test that two categoricals are independent. R: `svychisq`.

    Args:
        formula: The two terms, as in `"~a + b"`.
        statistic: "F" (the second-order correction of Rao and Scott), "Chisq" (their first-order one), "Wald" or
            "adjWald".

    Returns:
        A row for each domain.
        {tests}

    See Also:
        `svy_table`, `svy_ttest`

    Examples:
        >>> from surveyframe import datasets, draw, svy_chisq
        >>> design = draw(datasets.schools(), 500, seed=1)
        >>> svy_chisq(design, "~kind + award").select("method", "n").row(0)
        ('Rao-Scott F', 500)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, df=df)
    return run(design, Independence(resolve_some(formula, schema_of(design)), statistic), options)


@public
def svy_ttest(
    design: SurveyDesign,
    formula: str,
    *,
    device: Devices | None = None,
    device_by: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> pl.DataFrame:
    """The t test of two groups' means, or of one mean against 0. R: `svyttest`.

    Args:
        formula: `"y ~ g"`, or `"y ~ 1"` for one mean.
        device: The randomizing device that hid `y`, if any, or a mapping from the values of `device_by` to devices.
            The test is of the hidden value's means, and the groups may be the arms.

    Returns:
        A row for each domain. `estimate`, with `std_error`, `conf_low` and `conf_high`, is the second level's mean less
        the first's.
        {tests}

    See Also:
        `svy_ranktest`, `svy_contrast`, `svy_glm`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_ttest
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> svy_ttest(design, "y ~ g").select("estimate", "df").row(0)
        (5.0, 2.0)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df)
    return run(design, t_test_of(formula, schema_of(design), device, device_by), options)


@public
def svy_ranktest(
    design: SurveyDesign,
    formula: str,
    *,
    test: RankTest = "wilcoxon",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    df: float | None = None,
) -> pl.DataFrame:
    """Compare groups by their estimated population ranks (Lumley and Scott 2013). R: `svyranktest`.

    Args:
        formula: `"y ~ g"`. The response may be an Enum, whose order ranks it.
        test: "wilcoxon", "median", "vanderWaerden" or "KruskalWallis".

    Returns:
        A row for each domain. Two groups give a t statistic, the second less the first, and more give an F.
        {tests}

    See Also:
        `svy_ttest`, `svy_quantile`

    Examples:
        >>> from surveyframe import datasets, draw, svy_ranktest
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> svy_ranktest(design, "enrollment ~ kind", test="KruskalWallis").select("df", "df_denom").row(0)
        (2.0, 297.0)
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, df=df)
    return run(design, Ranks(sides(formula, schema_of(design)), test), options)

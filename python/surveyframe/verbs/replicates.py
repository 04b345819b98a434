"""The user's own statistic, on replicate weights."""

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.user_statistic import UserFunction, UserStatistic, replicated
from surveyframe.formula.terms import Terms
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Seed


@public
def with_replicates(
    design: SurveyDesign,
    statistic: UserFunction,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    seed: Seed = 0,
) -> pl.DataFrame:
    """Any statistic, with its standard error from replicate weights. R: `withReplicates`.

    Args:
        statistic: A function that gets the domain's rows and a Series of their weights, and gives a number or a mapping
            of names to numbers.
        seed: For `as_replicates`, which is applied to a design that has none.

    Returns:
        A row for each domain and name.
        {estimates}

    See Also:
        `SurveyDesign.as_replicates`, `svy_contrast`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, with_replicates
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 4]}))
        >>> geometric = lambda frame, weights: 2 ** (frame["y"].log(2).dot(weights) / weights.sum())
        >>> with_replicates(design, geometric)["estimate"].item()
        2.0
    """
    options = Options(by=by, overall=overall, conf_level=conf_level, df=df, vcov=vcov)
    return run(replicated(design, seed), UserStatistic.of(statistic, schema_of(design)), options)

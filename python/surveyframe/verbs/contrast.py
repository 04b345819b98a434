"""Functions of estimates, by the delta method."""

import polars as pl

from surveyframe.estimands.contrasts import Contrasts, contrast
from surveyframe.inference.options import Options
from surveyframe.interface.public import public
from surveyframe.statistics.multiplicity import Adjustment


@public
def svy_contrast(
    result: pl.DataFrame,
    contrasts: Contrasts,
    *,
    adjust: Adjustment | None = None,
    exponentiate: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Differences, ratios and other functions of the estimates in a result, with their tests. R: `svycontrast`.

    Args:
        result: What a verb gave with `vcov=True`, filtered or sorted as you like, with its figures unchanged.
        contrasts: Named R expressions or polars expressions over the result's labels; or "pairwise", for each later
            domain less each earlier one, within each term and level.
        adjust: "holm", "bonferroni" or "bh" (Benjamini-Hochberg) adds `p_adjusted`, over all the comparisons.
        exponentiate: For a contrast on the log scale, give exp of the estimate and its limits, as for a risk ratio.
        df: Degrees of freedom. The default is the least among the estimates that a contrast uses.

    Returns:
        A row for each contrast, with `statistic` and `p_value`, a two-sided t test against 0. `n` is the greatest among
        the estimates that it uses.
        {estimates}

    See Also:
        `svy_mean`, `svy_ttest`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_contrast, svy_mean
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> means = svy_mean(design, "~y", by="~g", vcov=True)
        >>> svy_contrast(means, {"gap": "`b:y` - `a:y`"}).select("term", "estimate").row(0)
        ('gap', 5.0)
    """
    return contrast(result, contrasts, adjust, exponentiate, Options(conf_level=conf_level, df=df, vcov=vcov))

"""The distribution of a hidden value, and each person's posterior mean."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from surveyframe.design.access import rows_by_imputation
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.hidden.cdf import HiddenCdf
from surveyframe.estimands.hidden.posterior import with_posterior_means
from surveyframe.estimands.hidden.quantiles import HiddenQuantiles
from surveyframe.formula.terms import Terms
from surveyframe.inference.answers import Answers, Devices
from surveyframe.inference.options import Options
from surveyframe.inference.points import points
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def rr_cdf(
    design: SurveyDesign,
    formula: Terms,
    *,
    at: float | Iterable[float],
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The share of the population whose hidden amount is at or below each threshold.

    Where every answer is the truth or a forced number, as with `DeviceII`, the estimate is exactly unbiased and is not
    clipped to 0 and 1. For other devices the standard error also allows for the detail that the device blurs, such as
    a heap at the threshold. Under added continuous noise the share of zeros is null, since the answers cannot tell it.

    Args:
        formula: The answers. The device's cards or distributions must be known, not just their moments.
        at: A threshold, or a list of them.

    Returns:
        A row for each domain, question and threshold, which is in the column `at`.
        {estimates}

    See Also:
        `rr_quantile`, `svy_cdf`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceII, SurveyDesign, rr_cdf
        >>> design = SurveyDesign(pl.DataFrame({"z": [10, 20, 50, 50, 50, 50, 70, 90]}))
        >>> rr_cdf(design, "~z", at=[20, 70], device=DeviceII(0.5, x=[50])).select("at", "estimate").rows()
        [(20.0, 0.5), (70.0, 0.75)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, HiddenCdf(Answers.of(design, formula, device, device_by), points("at", at)), options)


@public
def rr_quantile(
    design: SurveyDesign,
    formula: Terms,
    *,
    q: float | Iterable[float] = 0.5,
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Quantiles of a hidden amount, such as its median, read from the distribution that `rr_cdf` estimates.

    The confidence interval holds the amounts at which the share below could be `q`, and `std_error` is its width over
    2t. Where the answers show that the amounts are whole numbers, so are the quantiles.

    Args:
        formula: The answers. The device's cards or distributions must be known, not just their moments.
        q: A share above 0 and below 1, or a list of them.

    Returns:
        A row for each domain, question and share, which is in the column `quantile`.
        {estimates}

    See Also:
        `rr_cdf`, `svy_quantile`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_quantile
        >>> device = DeviceI(a=[1, 2, 3], b=[0, 1, 5])
        >>> design = SurveyDesign(pl.DataFrame({"z": device.scramble([0, 0, 2, 3, 12] * 400, seed=1)}))
        >>> rr_quantile(design, "~z", q=[0.5, 0.9], device=device).select("quantile", "estimate").rows()
        [(0.5, 2.0), (0.9, 12.0)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, HiddenQuantiles(Answers.of(design, formula, device, device_by), points("q", q, 0, 1)), options)


@public
def rr_posterior(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
) -> pl.DataFrame:
    """Each person's posterior mean (for a trait, their chance of having it), under a prior estimated from the sample.

    The values are shrunk towards each other, so they predict one person better than `rr_transform` does, but are no
    basis for group comparisons or regressions.

    Args:
        formula: The answers. The device's cards or distributions must be known, not just their moments.
        by: Gives each domain a prior of its own.

    Returns:
        The design's rows, with a column named after the answer's: for `z`, `z_posterior`. A categorical device gives
        `z_<level>_posterior` for each level. It is null for a row without an answer or with a weight of zero. With
        imputations, each one's rows come with its number.

    See Also:
        `rr_transform`, `rr_cdf`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_posterior
        >>> design = SurveyDesign(pl.DataFrame({"z": [1] * 40 + [0] * 60}))
        >>> rr_posterior(design, "~z", device=Warner(0.75))["z_posterior"].round(4).unique().sort().to_list()
        [0.125, 0.5625]
    """
    answers = Answers.of(design, formula, device, device_by)
    return rows_by_imputation(design, partial(with_posterior_means, answers, by))

"""Means, totals and variances of a value hidden by a randomizing device."""

from functools import partial
from typing import Literal

import polars as pl

from surveyframe.design.access import population_of, rows_by_imputation, schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.devices import DeviceI
from surveyframe.estimands.randomized.anchor import AnchoredMeans
from surveyframe.estimands.randomized.means import HiddenMeans, HiddenTotals, Method, MethodsCompared, population_size
from surveyframe.estimands.randomized.transform import with_unbiased_values
from surveyframe.estimands.randomized.variances import HiddenVariances
from surveyframe.formula.terms import Terms, resolve_one
from surveyframe.inference.answers import Answers, Devices
from surveyframe.inference.options import Interval, Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public


@public
def rr_mean(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    anchor: Terms | None = None,
    method: Method = "unbiased",
    denominator: Literal["weights", "population"] = "weights",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval | None = None,
) -> pl.DataFrame:
    """The mean of a hidden value, or the share with a hidden trait, from randomized answers. R: the RRTCS package.

    A share is not clipped to 0 and 1, but its confidence interval is.

    Args:
        formula: The answers.
        anchor: The answer to a question whose true share is 0, asked with the same `Crosswise` device. It corrects
            for random answers (Atsusaka and Stevenson 2023; R: `cWise::bc.est`), and adds the share `attentive`. The
            default interval is then the t interval, clipped.
        method: "unbiased", or "bayes": the estimator of Chaudhuri and Shaw (2017) for Device I, which is too large by
            the result's `bias_factor`.
        denominator: "weights" divides by their sum, as `svy_mean` does; "population" by N, as in the paper.
        interval: "t" or "skew". The default is Wilson's interval for yes/no answers and for a trait in a split sample,
            and otherwise "skew".

    Returns:
        A row for each domain and question. `rr_share` is the device's part of the variance; as a ratio of estimates it
        can pass 1.
        {estimates}

    See Also:
        `rr_total`, `rr_glm`, `rr_compliance`, `rr_sample_size`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_mean
        >>> design = SurveyDesign(pl.DataFrame({"z": [1] * 40 + [0] * 60}))
        >>> rr_mean(design, "~z", device=Warner(0.75)).select(pl.col("estimate").round(6)).item()
        0.3
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    answers = Answers.of(design, formula, device, device_by)
    if anchor is not None:
        plain = method == "unbiased" and denominator == "weights"
        term = resolve_one(anchor, schema_of(design), "anchor")
        return run(design, AnchoredMeans(answers, term, interval, plain=plain), options)
    size = population_size(population_of(design), denominator, options)
    return run(design, HiddenMeans(answers, method, interval, size), options)


@public
def rr_total(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    method: Method = "unbiased",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "skew",
) -> pl.DataFrame:
    """The total of a hidden value, from randomized answers. R: the RRTCS package.

    Args:
        formula: The answers.
        method: "unbiased", or "bayes": the estimator of Chaudhuri and Shaw (2017) for Device I, which is too large by
            the result's `bias_factor`.

    Returns:
        A row for each domain and question. `rr_share` is the device's part of the variance; as a ratio of estimates it
        can pass 1.
        {estimates}

    See Also:
        `rr_mean`, `np_total`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_total
        >>> design = SurveyDesign(pl.DataFrame({"z": [25, 45, 105]}), population=30)
        >>> rr_total(design, "~z", device=DeviceI(a=[1, 3], b=[0, 10]))["estimate"].item()
        800.0
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    answers = Answers.of(design, formula, device, device_by)
    return run(design, HiddenTotals(answers, method, interval), options)


@public
def rr_compare(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: DeviceI,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The unbiased and the "bayes" mean side by side, as in the tables of Chaudhuri and Shaw (2017).

    As in the paper, the means divide by N where the design knows it and the whole population is estimated.

    Args:
        formula: The answers.
        device: The `DeviceI` that was used.

    Returns:
        A row for each domain, question and `method`, with its `variance`. `efficiency` is the unbiased method's
        variance as a percentage of the row's.
        {estimates}

    See Also:
        `rr_mean`, `rr_posterior`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_compare
        >>> design = SurveyDesign(pl.DataFrame({"z": [25, 45, 105]}))
        >>> result = rr_compare(design, "~z", device=DeviceI(a=[1, 3], b=[0, 10]))
        >>> result.select("method", pl.col("efficiency").round(2)).rows()
        [('unbiased', 100.0), ('bayes', 56.25)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    population = population_of(design)
    size = None if by is not None or population.filters else population.size
    return run(design, MethodsCompared(Answers.of(design, formula, device, None), size), options)


@public
def rr_transform(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
) -> pl.DataFrame:
    """Each person's unbiased value, and its estimated variance.

    Args:
        formula: The answers.

    Returns:
        The design's rows, with columns named after the answer's: for `z`, the value `z_r` and its variance `z_vr`. A
        categorical device gives `z_<level>_r` and `z_<level>_vr`.

    See Also:
        `rr_posterior`, `rr_mean`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_transform
        >>> rr_transform(SurveyDesign(pl.DataFrame({"z": [1, 0]})), "~z", device=Warner(0.75)).rows()
        [(1, 1.5, 0.75), (0, -0.5, 0.75)]
    """
    answers = Answers.of(design, formula, device, device_by)
    return rows_by_imputation(design, partial(with_unbiased_values, answers))


@public
def rr_var(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval | None = None,
) -> pl.DataFrame:
    """The population variance of a hidden value: that of the unbiased values, less the device's noise.

    Args:
        formula: The answers.
        interval: "t" or "skew". The default is "skew", cut at 0, with an upper limit that allows for a long tail which
            the sample missed. That limit is null where the answers set none.

    Returns:
        A row for each domain and question.
        {estimates}

    See Also:
        `rr_mean`, `rr_quantile`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import Moments, Scrambled, SurveyDesign, rr_var
        >>> design = SurveyDesign(pl.DataFrame({"z": [2, 6, 10]}))
        >>> rr_var(design, "~z", device=Scrambled(plus=Moments(0, 2))).select(pl.col("estimate").round(6)).item()
        12.0
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    answers = Answers.of(design, formula, device, device_by)
    return run(design, HiddenVariances(answers, interval), options)

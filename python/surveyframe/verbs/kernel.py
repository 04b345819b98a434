"""Totals, means, weights and curves from a kernel regression on auxiliaries that are known for the population."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any, Literal, TypeVar

import polars as pl

from surveyframe.design.access import rows_by_imputation
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.kernel.curve import KernelCurve
from surveyframe.estimands.kernel.model import KernelModel
from surveyframe.estimands.kernel.options import Approach, BandwidthOption, Booster, KernelName, KernelOptions
from surveyframe.estimands.kernel.totals import KernelTotals
from surveyframe.estimands.kernel.weights import weighted_rows
from surveyframe.formula.terms import Terms
from surveyframe.inference.answers import Devices
from surveyframe.inference.options import Interval, Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public

Verb = TypeVar("Verb", bound=Callable[..., pl.DataFrame])

_ARGUMENTS = """\
formula: `"y ~ x"`, with up to three numeric auxiliaries. Categorical ones split the fit into cells.
boost: The number of boosting steps.
booster: "adaboost" gives more weight to units where the sample is sparse; "l2" smooths the residuals again.
bandwidth: "cv" (cross-validation, leaving out whole PSUs), "rule" (the normal reference rule), a number, or
    one for each numeric auxiliary. It is the Gaussian's standard deviation and another kernel's half-width.
kernel: "gaussian", "epanechnikov", "biweight", "triangular" or "uniform".
degree: 0 for a local mean, 1 for a local line.
trend: Smooth the residuals of a straight line, so that the fit does not go flat beyond the sample. False
    gives the published estimator.
approach: "model" ignores the design weights, and "assisted" uses them. "auto" is "model" for an
    equal-probability sample without clusters.
device: The randomizing device, if y is a randomized answer.
population: A frame, lazy or not, with the auxiliaries of every unit, the sampled ones included. The default
    is the design's own.
cluster: The PSUs of a design with supplied replicates; "~1" if it has none.
by: Fit and estimate in each domain (subpopulation) of these terms, which the population frame must have too.
na_rm: Treat rows that lack y or x as not sampled. A total is still that of the whole population.
interval: "t", or "skew", which moves the confidence limits out for skewed residuals, and for a trend that
    may change beyond the sampled range of x."""


def _with_kernel_help(verb: Verb) -> Verb:
    """Put the help for the arguments that these verbs share in place of `{kernel arguments}`."""
    if verb.__doc__:
        verb.__doc__ = cleandoc(verb.__doc__).replace("{kernel arguments}", _ARGUMENTS.replace("\n", "\n    "))
    return verb


@public
@_with_kernel_help
def np_total(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: Booster = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: KernelName = "gaussian",
    degree: Literal[0, 1] = 0,
    trend: bool = True,
    approach: Approach = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "skew",
) -> pl.DataFrame:
    """A total that predicts y for every population unit by kernel regression. R's survey package has no equivalent.

    With `trend=False` this is the estimator of Dorfman (1992), boosted as by Adhiambo, Otieno, Mageto and Alila. A cell
    with few or no sampled rows is predicted from the pooled fit. A `by` domain with none is listed, with nulls.

    Args:
        {kernel arguments}

    Returns:
        {estimates}
        There are also `approach`, `boost`, `trend`, `bandwidth` (a list for several auxiliaries), `share_extrapolated`
        (the part of the estimate that lies beyond the sampled range of x, or in cells with no sampled row) and
        `n_extrapolated` (the units with no sampled unit in the kernel's window, or within 4 Gaussian bandwidths).

    See Also:
        `np_mean`, `np_weights`, `np_curve`, `calibrate`

    Examples:
        >>> from surveyframe import datasets, draw, np_total
        >>> schools = datasets.schools()
        >>> result = np_total(draw(schools, 300, seed=1), "score ~ meals + kind", boost=1)
        >>> round(result["estimate"].item() / schools["score"].sum(), 2)
        1.0
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return run(design, KernelTotals(KernelModel(design, formula, fitting, by), mean=False), options)


@public
@_with_kernel_help
def np_mean(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: Booster = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: KernelName = "gaussian",
    degree: Literal[0, 1] = 0,
    trend: bool = True,
    approach: Approach = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: Interval = "skew",
) -> pl.DataFrame:
    """`np_total` over the number of population units in the domain. R's survey package has no equivalent.

    Args:
        {kernel arguments}

    Returns:
        {estimates}
        The further columns are those of `np_total`.

    See Also:
        `np_total`, `svy_mean`

    Examples:
        >>> from surveyframe import datasets, draw, np_mean
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> np_mean(design, "score ~ meals", by="~kind", overall=True)["kind"].to_list()
        ['Overall', 'elementary', 'middle', 'high']
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return run(design, KernelTotals(KernelModel(design, formula, fitting, by), mean=True), options)


@public
@_with_kernel_help
def np_weights(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: Booster = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: KernelName = "gaussian",
    degree: Literal[0, 1] = 0,
    trend: bool = True,
    approach: Approach = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
) -> pl.DataFrame:
    """The design's rows with `weight`, such that the sum of `weight` times y is the estimate of `np_total`.

    The weights depend on y only through `bandwidth="cv"`, and some may be negative. With a device they apply to the
    unbiased values of `rr_transform`.

    Args:
        {kernel arguments}
        overall: Repeat the rows for everyone, and for each subset of the `by` terms, with the weights of that fit. The
            terms that it pools read "Overall", or the given label.

    Returns:
        The data and `weight`, which is 0 for a row that was not fitted. A column of the data that is named `weight`
        becomes `by_weight`. With imputations, each one's rows come with its number.

    See Also:
        `np_total`, `calibrate`

    Examples:
        >>> from surveyframe import datasets, draw, np_weights
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> round(np_weights(design, "score ~ meals")["weight"].sum())
        6000
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    options = Options(by=by, overall=overall, na_rm=na_rm)
    return rows_by_imputation(design, lambda single: weighted_rows(single, formula, fitting, options))


@public
@_with_kernel_help
def np_curve(
    design: SurveyDesign,
    formula: str,
    *,
    at: Any = None,
    boost: int = 0,
    booster: Booster = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: KernelName = "gaussian",
    degree: Literal[0, 1] = 0,
    trend: bool = True,
    approach: Approach = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
) -> pl.DataFrame:
    """The kernel regression of y on x, with pointwise confidence intervals. R: `svysmooth`, which has none.

    At a given bandwidth it is the curve that `np_total` sums, but "cv" picks the one that is best for the curve, and
    every cell is fitted alone. `std_error` leaves out the bias of smoothing. The interval allows for it by also
    spanning that of a local line at half the bandwidth or less, so it is not symmetric. A population frame is optional.

    Args:
        at: A frame or mapping of columns, or a list of values of the one numeric term: for `log(x)`, of the logarithm.
            If it has no categorical or `by` columns, every cell gets every point. The default is a grid over each
            cell's sampled range.
        {kernel arguments}

    Returns:
        The `by` columns, the categorical and the numeric auxiliaries, `estimate`, `std_error`, `conf_low`, `conf_high`,
        `df` (fewer where few PSUs carry the fit), `bandwidth` and `note`. Imputations add `fmi`.

    See Also:
        `np_total`

    Examples:
        >>> from surveyframe import datasets, draw, np_curve
        >>> design = draw(datasets.superpopulation("sine", 2000, sd=0.2, seed=1), 400, seed=2)
        >>> np_curve(design, "y ~ x", at=[0.25, 0.5])["estimate"].round().to_list()
        [2.0, 1.0]
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df)
    return run(design, KernelCurve(KernelModel(design, formula, fitting, by), at), options)

"""Totals, means and weights from a kernel regression on auxiliaries that are known for the whole population."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, population_of
from surveyframe.formula.terms import Terms
from surveyframe.inference.engine import estimate
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.smoother.total import KernelTotal, kernel_total
from surveyframe.statistics.totals import Total
from surveyframe.verbs.answers import Devices
from surveyframe.verbs.kernel_options import BandwidthOption, KernelOptions
from surveyframe.verbs.kernel_population import read_population
from surveyframe.verbs.kernel_rows import KernelRows, read_rows, unweighted

LONE_CELL = "no standard error: a cell has only one sampled PSU, so merge it with another"


def np_total(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: str = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: str = "gaussian",
    degree: int = 0,
    trend: bool = True,
    approach: str = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "skew",
) -> pl.DataFrame:
    """A total that predicts y for every population unit by kernel regression. R's survey package has no equivalent.

    With `trend=False` this is the estimator of Dorfman (1992), boosted as by Adhiambo, Otieno, Mageto and Alila.

    Args:
        design: The sample.
        formula: `"y ~ x"`, with up to three numeric auxiliaries. Categorical ones split the fit into cells.
        boost: The number of boosting steps.
        booster: "adaboost" gives more weight to units where the sample is sparse; "l2" smooths the residuals again.
        bandwidth: "cv" (cross-validation, leaving out whole PSUs), "rule" (the normal reference rule), a number, or
            one for each numeric auxiliary. It is the Gaussian's standard deviation and another kernel's half-width.
        kernel: "gaussian", "epanechnikov", "biweight", "triangular" or "uniform".
        degree: 0 for a local mean, 1 for a local line.
        trend: Smooth the residuals of a straight line, so that the fit does not go flat beyond the sample.
        approach: "model" ignores the design weights, and "assisted" uses them. "auto" is "model" for an
            equal-probability sample without clusters.
        device: The randomizing device, if y is a randomized answer. It and `device_by` are as in `rr_mean`.
        population: A frame, lazy or not, with the auxiliaries of every unit, the sampled ones included. The default is
            the design's own.
        cluster: The PSUs of a design with supplied replicates; "~1" if it has none.
        by: Fit and estimate in each domain of these terms, which the population frame must have too.
        na_rm: Treat rows that lack y or x as not sampled. The total is still that of the whole population.
        conf_level: As in `svy_mean`, and so are `df` and `vcov`.
        interval: "t", or "skew", which moves the bounds out for skewed residuals and for a trend that bends.

    Returns:
        The usual columns, then `approach`, `boost`, `trend`, `bandwidth` (a list for several auxiliaries) and
        `n_extrapolated`: the units with no sampled unit in the kernel's window, or within 4 Gaussian bandwidths.

    Examples:
        >>> from surveyframe import datasets, draw, np_total
        >>> schools = datasets.schools()
        >>> result = np_total(draw(schools, 300, seed=1), "score ~ meals + kind", boost=1)
        >>> abs(result["estimate"].item() / schools["score"].sum() - 1) < 0.01
        True
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    return _estimate(
        design,
        formula,
        fitting,
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval),
        mean=False,
    )


def np_mean(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: str = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: str = "gaussian",
    degree: int = 0,
    trend: bool = True,
    approach: str = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "skew",
) -> pl.DataFrame:
    """`np_total` over the number of population units in the domain. The arguments are those of `np_total`.

    Examples:
        >>> from surveyframe import datasets, draw, np_mean
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> np_mean(design, "score ~ meals", by="~kind")["kind"].to_list()
        ['elementary', 'middle', 'high']
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    return _estimate(
        design,
        formula,
        fitting,
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval),
        mean=True,
    )


def np_weights(
    design: SurveyDesign,
    formula: str,
    *,
    boost: int = 0,
    booster: str = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: str = "gaussian",
    degree: int = 0,
    trend: bool = True,
    approach: str = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
) -> pl.DataFrame:
    """The design's rows with `weight`, such that the sum of `weight` times y is the estimate of `np_total`.

    The arguments are those of `np_total`. The weights depend on y only through `bandwidth="cv"`, and some may be
    negative. With a device they apply to the unbiased values of `rr_transform`. A row that was not fitted gets 0, and
    a column of the data that is named `weight` becomes `by_weight`.

    Examples:
        >>> from surveyframe import datasets, draw, np_weights
        >>> design = draw(datasets.schools(), 300, seed=1)
        >>> round(np_weights(design, "score ~ meals")["weight"].sum())
        6000
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    rows = read_rows(design, formula, fitting, Options(by=by, na_rm=na_rm), all_columns=True)
    sample = rows.view.sample
    data, weights = sample.data(), np.zeros(len(sample.domain_weights))
    weights[slice(None) if sample.counted is None else sample.counted] = rows.by_row(
        _fit(design, rows, fitting).weights
    )
    spare = "weight"
    while spare in data:
        spare = f"by_{spare}"
    return data.rename({"weight": spare}, strict=False).with_columns(weight=pl.Series(weights))


def bandwidth_column(bandwidth: Floats) -> pl.Series:
    """From a row for each auxiliary: numbers for one auxiliary, lists for several, and null for NaN."""
    columns = pl.DataFrame(list(bandwidth), orient="col").fill_nan(None)
    if len(bandwidth) == 1:
        return columns.to_series()
    return columns.select(pl.when(pl.first().is_not_null()).then(pl.concat_list(pl.all()))).to_series()


def _fit(design: SurveyDesign, rows: KernelRows, fitting: KernelOptions) -> KernelTotal:
    bandwidth = fitting.bandwidth_for(len(rows.predictors.numeric))
    population = population_of(design).of(fitting.population)
    frame, sample = read_population(population, rows), rows.sample
    if rows.approach == "assisted" and unweighted(rows.view) and population.size:
        sample = replace(sample, weights=sample.weights * population.size / len(rows.view.sample.weights))
    return kernel_total(sample, frame.units, fitting.settings(rows.predictors.to_size), bandwidth, frame.unsampled)


def _estimate(
    design: SurveyDesign, formula: str, fitting: KernelOptions, options: Options, *, mean: bool
) -> pl.DataFrame:
    """The design's total of W e gives the variance, and W y takes the place of its estimate."""
    rows = read_rows(design, formula, fitting, options)
    fit, view = _fit(design, rows, fitting), rows.view
    scale = np.nan_to_num(rows.by_domain(1 / fit.population_size if mean else np.ones(len(rows.domains))))
    weights = rows.by_row(fit.weights)
    factors = weights / view.rows.weights
    statistic = Total(view.domains, [rows.by_row(fit.scores) / view.rows.weights], scale)
    noise = None if rows.noise is None else factors**2 * rows.noise
    result = estimate(view, [Quantity({"term": rows.term}, statistic, rows.present, noise)], options)

    result.estimate = np.where(result.n > 0, scale * view.domains.total(weights * rows.y), np.nan)
    bias = scale * rows.by_domain(fit.omitted_correction)
    lone = rows.by_domain(fit.lone_in_part if rows.noise is None else fit.lone) == 1
    result.variance = np.where(
        lone, np.nan, result.variance + bias**2 + scale**2 * rows.by_domain(fit.unsampled_variance)
    )
    if result.covariance is not None:
        result.covariance = result.covariance + np.outer(bias, bias)
    if options.interval == "skew":
        (low, high), bend = result.default_interval(), scale * rows.by_domain(fit.bend)
        down, up = scale * rows.by_domain(fit.doubt)
        result.interval = (
            result.estimate - np.hypot(result.estimate - low - np.minimum(bend, 0), down),
            result.estimate + np.hypot(high - result.estimate + np.maximum(bend, 0), up),
        )
    result.notes.add(lone, LONE_CELL)
    result.extras |= {
        "approach": rows.approach,
        "boost": int(fitting.boost),
        "trend": fitting.trend,
        "bandwidth": bandwidth_column(rows.by_domain(fit.bandwidth)),
        "n_extrapolated": pl.Series(rows.by_domain(fit.out_of_reach), nan_to_null=True).cast(pl.Int64),
    }
    return result.frame()

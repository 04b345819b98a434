"""Means, totals and variances of a value hidden by a randomizing device."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from surveyframe.design.export import unused_name
from surveyframe.design.survey_design import SurveyDesign, population_of, sample_of
from surveyframe.devices import DeviceI
from surveyframe.devices.powers import fourth_powers
from surveyframe.errors import SurveyError, check_choice
from surveyframe.formula.terms import Terms
from surveyframe.inference.engine import infer
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.moments import PopulationVariance
from surveyframe.statistics.proportions import wilson
from surveyframe.statistics.totals import Ratio, Total
from surveyframe.verbs.answers import Answers, Devices, Hidden


def rr_mean(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    method: str = "unbiased",
    denominator: str = "weights",
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str | None = None,
) -> pl.DataFrame:
    """The mean of a hidden value, or the share with a hidden trait, from randomized answers. R: the RRTCS package.

    The result's `rr_share` is the device's part of the variance; as a ratio of estimates it can pass 1. A share is
    not clipped to 0 and 1, but its interval is.

    Args:
        design: The sample.
        formula: The answers.
        device: The device that was used, or a mapping from the values of `device_by` to devices.
        device_by: In a split sample, the column that says which device a person used.
        method: "unbiased", or "bayes": the estimator of Chaudhuri and Shaw (2017) for Device I, which is too large by
            the result's `bias_factor`.
        denominator: "weights" divides by their sum, as `svy_mean` does; "population" by N, as in the paper.
        by: As in `svy_mean`, and so are `na_rm`, `conf_level`, `df` and `vcov`.
        interval: "t" or "skew". The default is "skew", or Wilson's interval where there are two possible answers.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_mean
        >>> design = SurveyDesign(pl.DataFrame({"z": [1] * 40 + [0] * 60}))
        >>> rr_mean(design, "~z", device=Warner(0.75)).select(pl.col("estimate").round(6)).item()
        0.3
    """
    check_choice("denominator", denominator, ("weights", "population"))
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval or "skew")
    answers = Answers.of(design, formula, device, device_by)
    size = _population_size(design, by) if denominator == "population" else None
    result = _estimate(design, answers, method, options, None if size is None else 1 / size, complete=size is not None)
    if interval is None and (rates := answers.yes_rates) is not None:
        result.interval = trait_interval(result, *rates)
        _note_contradiction(result, *rates)
    return result.frame()


def rr_total(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    method: str = "unbiased",
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "skew",
) -> pl.DataFrame:
    """The total of a hidden value, from randomized answers. R: the RRTCS package.

    The arguments are those of `rr_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_total
        >>> design = SurveyDesign(pl.DataFrame({"z": [25, 45, 105]}), population=30)
        >>> rr_total(design, "~z", device=DeviceI(a=[1, 3], b=[0, 10]))["estimate"].item()
        800.0
    """
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return _estimate(design, Answers.of(design, formula, device, device_by), method, options, 1.0).frame()


def rr_compare(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: DeviceI,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The unbiased and the "bayes" mean side by side, as in the tables of Chaudhuri and Shaw (2017).

    `efficiency` is the unbiased method's variance as a percentage of the row's. As in the paper, the means divide by N
    where the design knows it and the whole population is estimated. The keywords are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_compare
        >>> design = SurveyDesign(pl.DataFrame({"z": [25, 45, 105]}))
        >>> result = rr_compare(design, "~z", device=DeviceI(a=[1, 3], b=[0, 10]))
        >>> result.select("method", pl.col("efficiency").round(2)).rows()
        [('unbiased', 100.0), ('bayes', 56.25)]
    """
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval="skew")
    answers = Answers.of(design, formula, device, None)
    methods = {"unbiased": answers, "bayes": _bayes(answers)[0]}
    population = population_of(design)
    size = None if by is not None or population.filters else population.size

    def read(view: View) -> list[Quantity]:
        outcomes = []
        for question in answers.questions:
            for method, source in methods.items():
                (hidden,) = source.hidden(view, question)
                scale = 1 / size if size and hidden.present is None else None
                outcomes.append(_outcome(view, hidden, scale, {"method": method}))
        return outcomes

    result = infer(design, answers.terms, read, options)
    variance = result.std_error**2
    efficiency = 100 * divide(np.repeat(variance[::2], 2), variance)
    result.notes.add(np.isnan(efficiency) & ~np.isnan(variance), "no efficiency without a positive variance")
    result.extras.update(variance=variance, efficiency=efficiency)
    return result.frame()


def rr_transform(
    design: SurveyDesign, formula: Terms, *, device: Devices, device_by: Terms | None = None
) -> pl.DataFrame:
    """The design's rows, with each person's unbiased value `z_r` and its estimated variance `z_vr`.

    The new columns are named after the answer's. A categorical device gives `z_<level>_r` and `z_<level>_vr`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_transform
        >>> rr_transform(SurveyDesign(pl.DataFrame({"z": [1, 0]})), "~z", device=Warner(0.75)).rows()
        [(1, 1.5, 0.75), (0, -0.5, 0.75)]
    """
    answers = Answers.of(design, formula, device, device_by)
    frame = sample_of(design, None).data()
    used = answers.device_for(frame)
    for question in answers.questions:
        values, noises = map(np.atleast_2d, used.unbias([term.series(frame) for term in question]))
        stem = "_".join(term.name for term in question)
        for level, r, v in zip(used.levels or [None], values, noises, strict=True):
            for suffix, column in (("r", r), ("vr", v)):
                name = unused_name("_".join(filter(None, (stem, level, suffix))), frame.columns)
                frame = frame.with_columns(pl.Series(name, column, nan_to_null=True))
    return frame


def rr_var(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "skew",
) -> pl.DataFrame:
    """The population variance of a hidden value: that of the unbiased values, less the device's noise.

    The arguments are those of `rr_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import Moments, Scrambled, SurveyDesign, rr_var
        >>> design = SurveyDesign(pl.DataFrame({"z": [2, 6, 10]}))
        >>> rr_var(design, "~z", device=Scrambled(plus=Moments(0, 2))).select(pl.col("estimate").round(6)).item()
        12.0
    """
    answers = Answers.of(design, formula, device, device_by)

    def read(view: View) -> list[Quantity]:
        outcomes, device = [], answers.device_for(view.frame)
        for hidden in answers.all_hidden(view):
            statistic = PopulationVariance.of(view.domains, hidden.values, hidden.present, hidden.noise)
            deviations = np.asarray(statistic.columns[1])
            # The corrected square has the mean (y - centre)^2, so its own square less that one's is its noise.
            fourth = fourth_powers(device, hidden.values, hidden.values - deviations)
            noise = ((deviations**2 - hidden.noise) ** 2 - fourth) * (hidden.noise != 0)
            outcomes.append(Quantity(hidden.labels, statistic, hidden.present, noise))
        return outcomes

    return infer(
        design,
        answers.terms,
        read,
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval),
    ).frame()


def _population_size(design: SurveyDesign, by: Terms | None) -> int:
    population = population_of(design)
    if by is not None or population.filters:
        raise SurveyError(
            "denominator='population' divides by N, which is not a domain's size. Use denominator='weights'."
        )
    if population.size is None:
        raise SurveyError(
            "denominator='population' needs N. Give the design population=, or use denominator='weights'."
        )
    return population.size


def _bayes(answers: Answers) -> tuple[Answers, float]:
    device = answers.device
    if not isinstance(device, DeviceI):
        raise SurveyError(
            "The 'bayes' estimator exists only for a single DeviceI. For posterior means, use rr_posterior."
        )
    return replace(answers, device=device.bayes()), device.bias_factor


def _outcome(view: View, hidden: Hidden, scale: float | None, labels: Mapping[str, str]) -> Quantity:
    """The total of the unbiased values times `scale`, or without one their mean."""
    columns = [hidden.values, hidden.present]
    statistic = Ratio(view.domains, columns) if scale is None else Total(view.domains, columns[:1], scale)
    return Quantity({**hidden.labels, **labels}, statistic, hidden.present, hidden.noise)


def _estimate(
    design: SurveyDesign,
    answers: Answers,
    method: str,
    options: Options,
    scale: float | None,
    *,
    complete: bool = False,
) -> Estimates:
    check_choice("method", method, ("unbiased", "bayes"))
    answers, bias = _bayes(answers) if method == "bayes" else (answers, None)
    found: list[Hidden] = []

    def read(view: View) -> list[Quantity]:
        found[:] = answers.all_hidden(view)
        if complete and view.missing:
            raise SurveyError(
                f"{next(iter(view.missing))!r} has missing answers, which denominator='population' would count as 0. "
                "Use denominator='weights' with na_rm=True."
            )
        return [_outcome(view, hidden, scale, {}) for hidden in found]

    def shared_noise(first: int, second: int) -> Floats | None:
        """A person has one level only, so the product of two levels' r estimates their covariance."""
        same_question = found[first].labels["term"] == found[second].labels["term"]
        return found[first].values * found[second].values if same_question else None

    result = infer(design, answers.terms, read, options, additive=True, shared_noise=shared_noise)
    assert result.noise is not None
    variance = result.std_error**2
    if bias is not None:
        result.extras["bias_factor"] = bias
    result.extras["rr_share"] = np.where(variance == 0, 0, divide(result.noise, variance))
    return result


def _note_contradiction(result: Estimates, without: float, with_trait: float) -> None:
    """The interval is cut to 0 and 1, which would hide answers that no share of the trait can explain."""
    nearest = np.clip(result.estimate, 0, 1)
    rate = without + (with_trait - without) * nearest
    least_error = np.sqrt(divide(rate * (1 - rate), result.n)) / abs(with_trait - without)
    beyond = np.abs(result.estimate - nearest) > 4 * np.maximum(result.std_error, least_error) + 1e-12
    result.notes.add(beyond, "the answers contradict the device: check its settings, their coding and compliance")


def trait_interval(result: Estimates, without: Floats | float, with_trait: Floats | float) -> tuple[Floats, Floats]:
    """Wilson's interval for the rate of the higher answer, mapped back to the trait's share."""
    slope, error = with_trait - without, result.std_error
    rate = without + slope * result.estimate
    size = divide(rate * (1 - rate), (slope * error) ** 2)
    size = np.where((size > 0) & (rate * (1 - rate) > 1e-12), size, np.maximum(result.n, 1)) + 0 * error
    centre = np.clip(rate, np.minimum(without, with_trait), np.maximum(without, with_trait))
    bounds = (np.array(wilson(centre, size, result.t)) - without) / slope
    return np.clip(bounds.min(axis=0), 0, 1), np.clip(bounds.max(axis=0), 0, 1)

"""The distribution of a hidden value, and each person's posterior mean."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from surveyframe.design.export import unused_name
from surveyframe.design.survey_design import SurveyDesign, sample_of, with_sample
from surveyframe.errors import SurveyError
from surveyframe.formula.terms import Terms
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.view import view_of
from surveyframe.inference.woodruff import invert
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.posterior.questions import read_question
from surveyframe.statistics.proportions import wilson
from surveyframe.verbs.answers import Answers, Devices
from surveyframe.verbs.distribution import points
from surveyframe.verbs.hidden_shares import Curves, domain_rows, estimate_shares, read_amounts
from surveyframe.verbs.randomized import trait_interval


def rr_posterior(
    design: SurveyDesign, formula: Terms, *, device: Devices, device_by: Terms | None = None, by: Terms | None = None
) -> pl.DataFrame:
    """The design's rows, with `z_posterior`: each person's posterior mean under a prior estimated from the sample.

    For a trait it is the probability of having it, and a categorical device gives `z_<level>_posterior` for each level.
    It is null for a row without an answer or with a weight of zero. The values are shrunk towards each other, so they
    predict one person better than `rr_transform` does, but are no basis for group comparisons or regressions.

    Args:
        design: The sample.
        formula: The answers.
        device: As in `rr_mean`, and so is `device_by`. Its cards or distributions must be known, not just moments.
        by: Gives each domain a prior of its own.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_posterior
        >>> design = SurveyDesign(pl.DataFrame({"z": [1] * 40 + [0] * 60}))
        >>> rr_posterior(design, "~z", device=Warner(0.75))["z_posterior"].round(4).unique().sort().to_list()
        [0.125, 0.5625]
    """
    answers = Answers.of(design, formula, device, device_by)
    sample = sample_of(design, None)  # read once, since a lazy frame need not give its rows in the same order twice
    view = view_of(with_sample(design, sample), answers.terms, by)
    frame, used, counted = sample.data(), answers.device_for(view.frame), sample.counted
    for terms in answers.questions:
        question, levels = read_question(used, [term.series(view.frame) for term in terms]), used.levels or [None]
        means = np.full((len(levels), frame.height), np.nan)
        for _, rows in domain_rows(view, question.answered):
            means[:, rows if counted is None else counted[rows]] = question.means(rows, view.rows.weights[rows])
        for level, column in zip(levels, means, strict=True):
            name = "_".join(filter(None, (*(term.name for term in terms), level, "posterior")))
            frame = frame.with_columns(pl.Series(unused_name(name, frame.columns), column, nan_to_null=True))
    return frame


def rr_cdf(
    design: SurveyDesign,
    formula: Terms,
    *,
    at: float | Iterable[float],
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The share of the population whose hidden amount is at or below each value of `at`, with Wilson's interval.

    Where every answer is the truth or a forced number, as with `DeviceII`, the estimate is exactly unbiased and is not
    clipped to 0 and 1. Otherwise it is the mean of the posterior probabilities, and its standard error includes the
    fitting of the prior. The other arguments are those of `rr_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceII, SurveyDesign, rr_cdf
        >>> design = SurveyDesign(pl.DataFrame({"z": [10, 20, 50, 50, 50, 50, 70, 90]}))
        >>> rr_cdf(design, "~z", at=[20, 70], device=DeviceII(0.5, x=[50])).select("at", "estimate").rows()
        [(20.0, 0.5), (70.0, 0.75)]
    """
    options, at = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov), np.array(points("at", at))
    view, questions = read_amounts(design, Answers.of(design, formula, device, device_by), options, len(at))
    parts = [question.below(view, at) for question in questions]
    result = estimate_shares(view, questions, parts, "at", at, options)
    rates = np.tile(np.hstack([question.amounts.answer_rates(at) for question in questions]), view.domains.size)
    result.interval = _widened_at_the_ends(result, trait_interval(result, *rates))
    return result.frame()


def rr_quantile(
    design: SurveyDesign,
    formula: Terms,
    *,
    q: float | Iterable[float] = 0.5,
    device: Devices,
    device_by: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Quantiles of a hidden amount, read from the distribution that `rr_cdf` estimates, with Woodruff's interval.

    `q` is a share above 0 and below 1, or a list of them. `std_error` is the interval's width over 2t. The other
    arguments are those of `rr_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import DeviceI, SurveyDesign, rr_quantile
        >>> device = DeviceI(a=[1, 2, 3], b=[100, 500])
        >>> design = SurveyDesign(pl.DataFrame({"z": device.scramble(range(1, 2001), seed=1)}))
        >>> median = rr_quantile(design, "~z", device=device).row(0, named=True)
        >>> median["conf_low"] < 1000 < median["conf_high"]
        True
    """
    options, shares = (
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov),
        np.array(points("q", q, 0, 1)),
    )
    if shares.min() == 0 or shares.max() == 1:
        raise SurveyError("q must be above 0 and below 1: a device hides the least and the greatest amount.")
    view, questions = read_amounts(design, Answers.of(design, formula, device, device_by), options, len(shares))
    curves = Curves(view, questions, shares)
    wanted = np.tile(shares, view.domains.size * len(questions))
    found = curves.quantiles(wanted)
    result = curves.shares_below(found, options)
    noisy = np.asarray(result.noise) != 0
    # Noise can carry the CDF far past q at a step, and an interval centred there would miss the quantile below.
    result.estimate = np.where(noisy, wanted, result.estimate)

    # The unbiased CDF's standard error jumps at a forced card, which may lie just outside the first interval.
    reach = 1 if questions[0].amounts.needs_prior else 1.5

    def bound(share: Floats, side: int) -> Floats:
        """The standard error changes along the distribution, so each side takes the larger of those at its ends."""
        end = curves.quantiles(wanted + reach * (share - wanted), side)
        error = curves.shares_below(np.where(np.isnan(end), found, end), replace(options, vcov=False)).std_error
        margin = np.fmax(np.abs(share - wanted), result.t * error)
        amounts = curves.quantiles(np.where(noisy, wanted + side * margin, share), side)
        return np.minimum(amounts, found) if side < 0 else np.maximum(amounts, found)

    invert(result, found, lambda bounds: np.array([bound(bounds[0], -1), bound(bounds[1], 1)]))
    return result.frame()


def _widened_at_the_ends(result: Estimates, interval: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """With less than half a person beyond a threshold, the effective size means nothing: n and the error stand in."""
    share, margin = result.estimate.clip(0, 1), result.t * result.std_error
    low, high = wilson(share, np.maximum(result.n, 1), result.t)
    low, high = np.minimum(low, share - margin).clip(0, 1), np.maximum(high, share + margin).clip(0, 1)
    empty = result.n * share * (1 - share) < 0.5
    return np.minimum(interval[0], np.where(empty, low, 1)), np.maximum(interval[1], np.where(empty, high, 0))

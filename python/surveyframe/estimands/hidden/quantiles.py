"""Quantiles of a hidden amount. An interval holds the amounts at which the CDF's interval holds the share."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from surveyframe.errors import SurveyError
from surveyframe.estimands.hidden.fits import Shares, fits, read_questions
from surveyframe.inference.answers import Answers
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.inversion import inverted, quantile_limits
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.statistics.posterior.base import Curve
from surveyframe.statistics.totals import NegativeRatio


class HiddenQuantiles(Descriptive):
    def __init__(self, answers: Answers, shares: Sequence[float]) -> None:
        if min(shares) == 0 or max(shares) == 1:
            raise SurveyError("q must be above 0 and below 1: a device hides the least and the greatest amount.")
        self.answers, self.terms, self.shares = answers, answers.terms, shares

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for name, amounts in read_questions(self.answers, view, options, len(self.shares)):
            curves, parts, quantiles = {}, [], np.full((view.domains.size, len(self.shares)), np.nan)
            for domain, rows, fit in fits(view, amounts):
                curves[domain], quantiles[domain] = fit.curve, fit.curve.quantiles(np.array(self.shares))
                parts.append((rows, fit.below(quantiles[domain])))
            below = Shares(view, parts)
            for point, share in enumerate(self.shares):
                quantity = below.quantity({"term": name, "quantile": share}, point, NegativeRatio)
                quantity.finish = partial(_inverted, curves, share, quantiles[:, point], options.conf_level)
                yield quantity

    def report(self, found: Estimates, options: Options) -> Table:
        return estimate_table(found, options, quantile_limits(found, options.conf_level))


def _inverted(
    curves: Mapping[int, Curve], share: float, quantiles: Floats, conf_level: float, below: Estimates
) -> Estimates:
    """`below` estimates minus the share at or below each domain's quantile."""
    reached, t = -below.estimate, t_multiplier(below.df, conf_level)
    # A heap can carry the CDF far past the share, to where sampling moves it less than it does at the share.
    at_share = divide(np.maximum(share * (1 - share) - np.maximum(reached * (1 - reached), 0), 0), below.n)
    sampling = np.maximum(below.variance - below.extras["noise"], 0) + at_share
    limits = np.full((2, len(below)), np.nan)
    for domain, curve in curves.items():
        if np.isnan(t[domain] * below.std_error[domain]):
            continue
        if curve.error.any():
            error = _device_error(curve, share, quantiles[domain])
            limits[:, domain] = curve.limits(share, t[domain] * np.sqrt(sampling[domain] + error))
        else:  # open answers get Woodruff's interval, as in svy_quantile
            limits[:, domain] = curve.limits(reached[domain], curve.error + t[domain] * below.std_error[domain])
    limits = np.array([np.minimum(limits[0], quantiles), np.maximum(limits[1], quantiles)])
    return inverted(quantiles, lambda _: limits, conf_level, below)


def _device_error(curve: Curve, share: float, quantile: float) -> Floats:
    """At least the quantile's own, except in the far tails: where a sample has few amounts it shows too little."""
    inside = np.minimum(4 * curve.shares * (1 - curve.shares) / (share * (1 - share)), 1)
    return np.maximum(curve.error, inside * np.interp(quantile, curve.amounts, curve.error))

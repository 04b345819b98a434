"""The population variance of a hidden value."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from surveyframe.inference.answers import Answers, Hidden
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Interval, Options, check_interval
from surveyframe.inference.quantity import Noise, Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.split_noise import loses_noise
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.moments import PopulationVariance


class HiddenVariances(Descriptive):
    def __init__(self, answers: Answers, interval: Interval | None) -> None:
        check_interval(interval)
        self.answers, self.terms, self.interval = answers, answers.terms, interval

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for hidden in self.answers.all_hidden(view):
            statistic = PopulationVariance.of(view.domains, hidden.values, hidden.present, hidden.noise)
            yield Quantity(
                hidden.labels,
                statistic,
                hidden.present,
                self._noise(view, hidden, np.asarray(statistic.columns[1])),
                finish=partial(_with_mean_noise, view, hidden),
                skewed=self.interval != "t",
            )

    def _noise(self, view: View, hidden: Hidden, deviations: Floats) -> Noise | None:
        """The corrected square has the mean (y - centre)^2, so its own square less that one's is its noise."""
        if not loses_noise(view):
            return None
        fourth = self.answers.device_for(view.frame).fourth_powers(hidden.values, hidden.values - deviations)
        return Noise(
            ((deviations**2 - hidden.noise) ** 2 - fourth) * (hidden.noise != 0), tuple(hidden.labels.values())
        )

    def report(self, found: Estimates, options: Options) -> Table:
        low, high = t_limits(found, options.conf_level)
        if self.interval is not None:
            return estimate_table(found, options, (low, high))
        # The standard error of a variance grows faster than it does, so a sample that misses the long tail understates
        # both. The margin is stretched by the square of the factor by which it could be too small.
        scale = np.where(found.estimate > 0, found.estimate, found.estimate + found.extras["mean_noise"])
        rise = high - found.estimate
        high = np.where(rise == 0, high, found.estimate + divide(rise, np.maximum(1 - divide(rise, scale), 0) ** 2))
        high = np.where(high < 0, np.nan, high)
        found = found.noting(np.isnan(high) & ~np.isnan(low), "the answers set no upper limit on the variance")
        return estimate_table(found, options, (np.maximum(low, 0), high))


def _with_mean_noise(view: View, hidden: Hidden, found: Estimates) -> Estimates:
    total = view.domains.weighted_total
    return found.with_extras(mean_noise=divide(total(hidden.noise), total(hidden.present)))

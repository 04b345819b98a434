"""A share corrected for inattention by an anchor question (Atsusaka and Stevenson 2023)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from surveyframe.errors import SurveyError
from surveyframe.estimands.randomized.means import hidden_quantity
from surveyframe.estimands.randomized.trait_limits import CONTRADICTION
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers, Hidden
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Interval, Options, check_interval
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.split_noise import SplitNoise, loses_noise, row_influence
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arithmetic import divide
from surveyframe.statistics.totals import Ratio

# The share of attentive people must lie this many standard errors above 0, or dividing by it means nothing.
_LEAST_ERRORS = 2
_NEAR_HALF = "the anchor's estimate is near one half or above, as if everyone answered at random"


class AnchoredMeans(Descriptive):
    """Each question gives two quantities: its corrected share, and the anchor's plain estimate in the same rows."""

    def __init__(self, answers: Answers, anchor: Term, interval: Interval | None, *, plain: bool) -> None:
        check_interval(interval)
        if not plain:
            raise SurveyError("anchor= corrects the plain estimate. Leave out method= and denominator=.")
        if any(term.name == anchor.name for question in answers.questions for term in question):
            raise SurveyError(f"{anchor.name!r} is both a question and the anchor. Give anchor= the other answer.")
        self.answers, self.anchor, self.interval, self.terms = answers, anchor, interval, [*answers.terms, anchor]

    def streams(self, options: Options) -> bool:
        return True

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        if not (device := self.answers.device_for(view.frame)).symmetric:
            raise SurveyError(
                f"anchor= needs a device under which random answers give an estimate of one half, such as Crosswise "
                f"or Warner, and not {device!r}. For disobedience under other devices, use rr_compliance."
            )
        (whole,) = self.answers.hidden(view, [self.anchor])
        for hidden in self.answers.all_hidden(view):
            present, name = both(hidden.present, whole.present), hidden.labels["term"]
            labels = {"term": f"anchor of {name}"}
            anchor = Hidden(labels, only(whole.values, present), only(whole.noise, present), present)
            columns = [only(hidden.values - anchor.values, present), only(1 - 2 * anchor.values, present)]
            statistic, noise = Ratio(view.domains, columns), None
            if loses_noise(view):  # who is attentive is as much a matter of chance as the device's draw
                share = statistic.finish(totals := statistic.totals())
                noise = SplitNoise.of(view, name, row_influence(statistic, totals), present, share * (1 - share))
            yield Quantity(hidden.labels, statistic, present, noise, skewed=self.interval == "skew")
            yield hidden_quantity(view, anchor, None)

    def report(self, found: Estimates, options: Options) -> Table:
        found, anchor = (found.take(np.arange(first, len(found), 2)) for first in (0, 1))
        attentive = 1 - 2 * anchor.estimate
        hopeless = attentive <= _LEAST_ERRORS * 2 * np.nan_to_num(anchor.std_error) + 1e-12
        if hopeless.any() and (hopeless | np.isnan(attentive)).all():
            raise SurveyError(
                f"The anchor {self.anchor.name!r} has an estimate of {anchor.estimate[hopeless][0]:.3f}, near one half "
                "or above, as if everyone answered at random, so nothing can be corrected. Check its coding and that "
                "its true share is 0, or leave out anchor=."
            )
        found = replace(found, estimate=np.where(hopeless, np.nan, found.estimate)).noting(hopeless, _NEAR_HALF)
        limits = t_limits(found, options.conf_level)
        if self.interval is None:
            found = found.noting(np.abs(found.estimate - 0.5) > 0.5 + 4 * found.std_error + 1e-12, CONTRADICTION)
            limits = np.clip(limits[0], 0, 1), np.clip(limits[1], 0, 1)
        # The two answers have independent draws of one variance.
        noise = divide(anchor.extras["noise"] * (1 + (1 - 2 * found.estimate) ** 2), attentive**2)
        extras = {"rr_share": np.where(found.variance == 0, 0, divide(noise, found.variance)), "attentive": attentive}
        return estimate_table(found, options, limits, extras)

"""The share of the population whose hidden amount is at or below each threshold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from surveyframe.estimands.hidden.fits import Shares, fits, read_questions
from surveyframe.estimands.randomized.trait_limits import trait_limits
from surveyframe.inference.answers import Answers
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import Limits, estimate_table, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.statistics.posterior.questions import Amounts
from surveyframe.statistics.proportions import wilson

BLURRED_ZEROS = "under added continuous noise, zeros answer just as small amounts do: ask about them separately"


class HiddenCdf(Descriptive):
    def __init__(self, answers: Answers, at: Sequence[float]) -> None:
        self.answers, self.terms, self.at = answers, answers.terms, np.array(at)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for name, amounts in read_questions(self.answers, view, options, len(self.at)):
            shares, doubt = self._shares(view, amounts)
            rates = amounts.answer_rates(self.at)
            for point, threshold in enumerate(self.at.tolist()):
                quantity = shares.quantity({"term": name, "at": threshold}, point)
                quantity.finish = partial(_finished, doubt[..., point], rates[:, point], amounts.needs_prior)
                yield quantity

    def _shares(self, view: View, amounts: Amounts) -> tuple[Shares, Floats]:
        """With their doubt and that from a heap on the threshold (2, domain, point)."""
        parts, doubt = [], np.zeros((2, view.domains.size, len(self.at)))
        if not amounts.needs_prior:  # a row's value then does not depend on its domain
            rows = np.flatnonzero(amounts.answered)
            return Shares(view, [(rows, amounts.distribution(rows, view.rows.weights[rows]).below(self.at))]), doubt
        for domain, rows, fit in fits(view, amounts):
            parts.append((rows, below := fit.below(self.at)))
            doubt[0, domain], doubt[1, domain] = below.doubt, below.heap
        return Shares(view, parts), doubt

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        return [_with_doubt(found) for found in super().estimate_each(imputations, options)]

    def report(self, found: Estimates, options: Options) -> Table:
        return estimate_table(found, options, _limits(found, options.conf_level))


def _finished(doubts: Floats, rates: Floats, fitted: bool, found: Estimates) -> Estimates:
    doubt, heap = doubts
    untold = np.isinf(doubt)
    found = replace(found, estimate=np.where(untold, np.nan, found.estimate)).noting(untold, BLURRED_ZEROS)
    return found.with_extras(
        doubt=np.where(untold, 0, doubt), heap=heap, above=rates[0], below=rates[1], fitted=float(fitted)
    )


def _with_doubt(found: Estimates) -> Estimates:
    """It joins no covariance: a heap between two close thresholds puts their errors on opposite sides."""
    doubt = found.extras["doubt"]
    covariance = None if found.covariance is None else found.covariance + np.diag(doubt)
    return replace(found, variance=found.variance + doubt, covariance=covariance)


def _limits(found: Estimates, conf_level: float) -> Limits:
    """Wilson's limits, and the t limits too where the error does not shrink with the share as Wilson's assume."""
    low, high = trait_limits(found, found.extras["above"], found.extras["below"], conf_level)
    share = found.estimate.clip(0, 1)
    # With less than half a person beyond a threshold, the effective size means nothing, and n stands in.
    empty = found.n * share * (1 - share) < 0.5
    by_rows = wilson(share, np.maximum(found.n, 1), t_multiplier(found.df, conf_level))
    plain = t_limits(replace(found, estimate=share), conf_level)
    for rows, (other_low, other_high) in ((empty, by_rows), (empty | (found.extras["fitted"] > 0), plain)):
        low, high = np.where(rows, [np.minimum(low, other_low), np.maximum(high, other_high)], [low, high])
    high = share + np.hypot(high - share, t_multiplier(found.df, conf_level) * np.sqrt(found.extras["heap"]))
    return low.clip(0, 1), high.clip(0, 1)

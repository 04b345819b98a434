"""A fit of the hidden distribution in each domain, handed to the runner as weighted means."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from surveyframe.errors import LimitError, SurveyError
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Noise, Quantity
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import members
from surveyframe.numerics.progress import progress
from surveyframe.statistics.posterior.base import HiddenDistribution, SharesBelow
from surveyframe.statistics.posterior.questions import Amounts, read_amounts
from surveyframe.statistics.totals import Ratio

#: Rows times the values of `at` or `q`: each pair holds two numbers.
MAX_ROW_POINTS = 100_000_000
#: What a domain's fit keeps for each point, in rows.
ROWS_PER_FIT = 200
MAX_DOMAINS = 10_000


def domain_rows(view: View, answered: Bools) -> Iterator[tuple[int, Ints]]:
    """The rows that answered in each domain, if their weights have a positive sum."""
    domains, rows = view.domains, np.flatnonzero(answered)
    if domains.size > MAX_DOMAINS:
        raise LimitError(
            f"A distribution is fitted in each domain, and the limit is {MAX_DOMAINS:,}, not {domains.size:,}. "
            "Group the values of by=."
        )
    groups = [np.arange(len(rows))] if domains.codes is None else members(domains.codes[rows], domains.size)
    for domain, own in progress(enumerate(groups), len(groups), "Domains"):
        if view.rows.weights[rows[own]].sum() > 0:
            yield domain, rows[own]


def fits(view: View, amounts: Amounts) -> Iterator[tuple[int, Ints, HiddenDistribution]]:
    for domain, rows in domain_rows(view, amounts.answered):
        yield domain, rows, amounts.distribution(rows, view.rows.weights[rows])


def read_questions(answers: Answers, view: View, options: Options, points: int) -> list[tuple[str, Amounts]]:
    """Each question's name and answers. Refuses what it can before anything is fitted."""
    questions = [
        (terms[0].name, view.once((answers, *terms), partial(_read, answers, view, terms)))
        for terms in answers.questions
    ]
    view.check_complete(options)
    fitted = view.domains.size * questions[0][1].needs_prior
    if (len(view.rows) + ROWS_PER_FIT * fitted) * points * len(questions) > MAX_ROW_POINTS:
        raise LimitError(
            f"{len(view.rows):,} rows at {points * len(questions):,} points are past the limit of {MAX_ROW_POINTS:,} "
            f"for their product, in which a domain counts as {ROWS_PER_FIT} rows. Ask for fewer points at a time."
        )
    return questions


def _read(answers: Answers, view: View, terms: Sequence[Term]) -> Amounts:
    device = answers.device_for(view.frame)
    if device.hides_trait or device.levels:
        raise SurveyError(f"{device!r} hides a trait or a category, not an amount. For its shares, use rr_mean.")
    amounts = read_amounts(device, [term.series(view.frame) for term in terms])
    view.filled(terms[0].name, amounts.z)
    return amounts


@dataclass(frozen=True, eq=False)
class Shares:
    """One question's shares below some points, in sets of rows that each have a fit of their own."""

    view: View
    parts: Sequence[tuple[Ints, SharesBelow]]

    def quantity(self, labels: Mapping[str, Any], point: int, ratio: type[Ratio] = Ratio) -> Quantity:
        used = self._by_row(lambda shares: 1.0) > 0
        present = None if used.all() else used
        statistic = ratio(self.view.domains, [self._by_row(lambda shares: shares.values(point)), present])
        return Quantity(
            labels, statistic, present, _ShareNoise(self.noise(point, point), labels["term"], shares=self, point=point)
        )

    def noise(self, first: int, second: int) -> Floats:
        return self._by_row(lambda shares: shares.noise(first, second))

    def _by_row(self, read: Callable[[SharesBelow], Floats | float]) -> Floats:
        values = np.zeros(len(self.view.rows))
        for rows, shares in self.parts:
            values[rows] = read(shares)
        return values


@dataclass(frozen=True, eq=False)
class _ShareNoise(Noise):
    """One answer gives a row its values at all points, and in its domain and the overall one alike."""

    shares: Shares = field(kw_only=True)
    point: int = field(kw_only=True)

    def covariance(self, other: Noise) -> Floats | None:
        if other is self:
            return self.variance
        if other.source != self.source:
            return None
        assert isinstance(other, _ShareNoise)
        # Between two fits: the geometric mean of what each gives for these points.
        own, theirs = (noise.shares.noise(self.point, other.point) for noise in (self, other))
        return np.sign(own) * np.sqrt(np.maximum(own * theirs, 0))

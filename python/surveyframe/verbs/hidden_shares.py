"""The shares of a hidden distribution below thresholds, handed to the inference routine as weighted means."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import LimitError, SurveyError
from surveyframe.inference.engine import estimate
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View, refuse_missing, view_of
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import members
from surveyframe.numerics.progress import progress
from surveyframe.statistics.posterior.base import HiddenDistribution, SharesBelow, quantiles
from surveyframe.statistics.posterior.questions import Amounts, read_question
from surveyframe.statistics.totals import Ratio
from surveyframe.verbs.answers import Answers

#: Rows times the values of `at` or `q`: each pair holds two numbers.
MAX_ROW_POINTS = 100_000_000
MAX_DOMAINS = 10_000
#: Every domain's fit is kept until the variances are known, at some 70 bytes for each candidate amount.
MAX_CANDIDATES = 30_000_000

#: One question's sets of rows, each with the shares from its own fit.
Parts: TypeAlias = Sequence[tuple[Ints, SharesBelow]]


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


@dataclass(frozen=True)
class Question:
    name: str
    amounts: Amounts

    def fits(self, view: View) -> Iterator[tuple[int, Ints, HiddenDistribution]]:
        for domain, rows in domain_rows(view, self.amounts.answered):
            yield domain, rows, self.amounts.distribution(rows, view.rows.weights[rows])

    def below(self, view: View, at: Floats) -> Parts:
        if self.amounts.needs_prior:
            return [(rows, fit.below(at)) for _, rows, fit in self.fits(view)]
        # Without a prior, a row's value does not depend on its domain.
        rows = np.flatnonzero(self.amounts.answered)
        return [(rows, self.amounts.distribution(rows, view.rows.weights[rows]).below(at))]


def read_amounts(design: SurveyDesign, answers: Answers, options: Options, points: int) -> tuple[View, list[Question]]:
    """Refuses what it can before any prior is fitted."""
    view = view_of(design, answers.terms, options.by)
    device, questions = answers.device_for(view.frame), []
    if device.hides_trait or device.levels:
        raise SurveyError(f"{device!r} hides a trait or a category, not an amount. For its shares, use rr_mean.")
    if len(view.rows) * points * len(answers.questions) > MAX_ROW_POINTS:
        raise LimitError(
            f"{len(view.rows):,} rows at {points * len(answers.questions):,} points are past the limit of "
            f"{MAX_ROW_POINTS:,} for their product. Ask for fewer points at a time."
        )
    for terms in answers.questions:
        amounts = read_question(device, [term.series(view.frame) for term in terms])
        assert isinstance(amounts, Amounts)
        if not options.na_rm:
            refuse_missing({terms[0].name: int(np.count_nonzero(~amounts.answered))})
        held = amounts.candidates(view.domains.total(None)) * len(answers.questions)
        if amounts.needs_prior and held > MAX_CANDIDATES:
            raise LimitError(
                f"With this device, {view.domains.size:,} domains have about {held:,.0f} candidate amounts, and the "
                f"limit is {MAX_CANDIDATES:,}. Filter the design to some of the domains at a time."
            )
        questions.append(Question(terms[0].name, amounts))
    return view, questions


def estimate_shares(
    view: View, questions: Sequence[Question], parts: Sequence[Parts], label: str, points: Floats, options: Options
) -> Estimates:
    """A result row for each domain, question and point, the points being listed in the column `label`."""

    def column(question: int, read: Callable[[SharesBelow], Floats]) -> Floats:
        values = np.zeros(len(view.rows))
        for rows, shares in parts[question]:
            values[rows] = read(shares)
        return values

    def noise(first: int, second: int) -> Floats | None:
        (question, left), (other, right) = divmod(first, len(points)), divmod(second, len(points))
        return column(question, lambda shares: shares.noise(left, right)) if question == other else None

    def outcome(flat: int) -> Quantity:
        question, position = divmod(flat, len(points))
        statistic = Ratio(view.domains, [column(question, lambda shares: shares.values(position)), present[question]])
        labels = {"term": questions[question].name, label: float(points[position])}
        return Quantity(labels, statistic, present[question], noise(flat, flat))

    present = [_present(own, len(view.rows)) for own in parts]
    result = estimate(view, [outcome(flat) for flat in range(len(questions) * len(points))], options, noise)
    doubt = np.zeros((view.domains.size, len(questions), len(points)))
    for question, own in enumerate(parts):
        for rows, shares in own:
            doubt[0 if view.domains.codes is None else view.domains.codes[rows[:1]], question] = shares.doubt
    result.variance = result.variance + doubt.ravel()
    if result.covariance is not None:
        result.covariance += np.diag(doubt.ravel())
    return result


class Curves:
    """Every domain's distribution of every question. Arrays have an entry for each domain, question and share."""

    def __init__(self, view: View, questions: Sequence[Question], shares: Floats) -> None:
        self.view, self.questions, self.shares = view, questions, shares
        self.fits = [list(question.fits(view)) for question in questions]
        self.shape = view.domains.size, len(questions), len(shares)

    def quantiles(self, shares: Floats, side: int = 0) -> Floats:
        wanted, found = shares.reshape(self.shape), np.full(self.shape, np.nan)
        for question, fits in enumerate(self.fits):
            for domain, _, fit in fits:
                found[domain, question] = quantiles(fit, wanted[domain, question], side)
        return found.ravel()

    def shares_below(self, amounts: Floats, options: Options) -> Estimates:
        at = amounts.reshape(self.shape)
        parts = [
            [(rows, fit.below(at[domain, question])) for domain, rows, fit in fits]
            for question, fits in enumerate(self.fits)
        ]
        return estimate_shares(self.view, self.questions, parts, "quantile", self.shares, options)


def _present(parts: Parts, size: int) -> Bools | None:
    present = np.zeros(size, dtype=np.bool_)
    for rows, _ in parts:
        present[rows] = True
    return None if present.all() else present

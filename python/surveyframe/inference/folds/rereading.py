"""The variances that the sums by unit do not give, which read the rows again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from surveyframe.design.sample import Sample
from surveyframe.inference.estimation import Request
from surveyframe.inference.folds.scan import Batch, Scan
from surveyframe.inference.folds.sheets import Entry, Work
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.base import Estimated
from surveyframe.variance.elements import Elements, InPart, finished
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


class _Question(NamedTuple):
    """A `Request`, by the quantities' numbers, which are the same in every batch."""

    numbers: tuple[int, ...]
    covariance: bool
    skewness: bool
    within: bool


class Rereading:
    def __init__(self, scan: Scan, work: Work) -> None:
        self.scan, self.work = scan, work
        self.answers: dict[_Question, Any] = {}

    def install(self, entries: Sequence[Entry]) -> None:
        """Give the views of the carried rows a variance that sees all the rows."""
        if not self.scan.reader.batching.rereads:
            return
        numbers = {entry.quantity.statistic: number for number, entry in enumerate(entries)}
        variances: dict[Any, Linearized] = {}
        for view in dict.fromkeys(entry.view for entry in entries):
            own = _linearized(view.sample)
            variances.setdefault(own, _Reread(own.stages, rereading=self, numbers=numbers))
            view.sample = replace(view.sample, variance=variances[own])

    def answer(self, entries: Sequence[Entry], requests: Iterable[Request]) -> None:
        """In one pass, all that is about to be asked."""
        if self.scan.reader.batching.rereads:
            numbers = {entry.quantity.statistic: number for number, entry in enumerate(entries)}
            self.find([_question(request, numbers) for request in requests])

    def find(self, questions: Sequence[_Question]) -> None:
        if new := [question for question in questions if question not in self.answers]:
            self.answers.update(zip(new, self.scan.total(partial(_parts, self.work, new)), strict=True))


def _linearized(sample: Sample) -> Linearized:
    assert isinstance(sample.variance, Linearized)
    return sample.variance


def _question(request: Request, numbers: dict[Statistic, int]) -> _Question:
    own = tuple(numbers[statistic] for statistic in request.statistics)
    return _Question(own, request.covariance, request.skewness, request.within is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Reread(Linearized):
    rereading: Rereading
    numbers: dict[Statistic, int]

    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        question = _question(Request(statistics, covariance, skewness, within), self.numbers)
        self.rereading.find([question])
        return finished(statistics, self.rereading.answers[question])


def _parts(work: Work, questions: Sequence[_Question], batch: Batch) -> list[list[Floats | None]]:
    """A batch's part in each answer."""
    entries, _ = work.entries(batch)
    assert work.tables is not None
    assert batch.reader.sizes is not None
    variance = Elements.of(_linearized(batch.base), batch.carried)
    found = []
    for numbers, covariance, skewness, within in questions:
        statistics = []
        for number in numbers:
            own = entries[number].quantity.statistic
            carried = work.tables["sums", number].placed(own.groups.rows, batch.start(own.groups.rows))[1:]
            statistics.append(InPart.of(own, carried))
        domains = entries[numbers[0]].view.domains if within else None
        found.append(variance.part(statistics, covariance=covariance, skewness=skewness, within=domains))
    return found

"""What the sums by unit do not give, and a variance reads the rows again for.

After weighting, that is each estimate's regression on the steps. Without clusters, it is the rows' own squares.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from surveyframe.design.sample import Sample
from surveyframe.inference.estimation import Request
from surveyframe.inference.folds.scan import Batch, NotByRow, Scan
from surveyframe.inference.folds.sheets import Entry, Work
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.base import Estimated
from surveyframe.variance.elements import Elements, InPart, finished, in_batch
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.summarized import StepSums, Summarized

_ROUNDING = 1e-10


class _Question(NamedTuple):
    """A `Request`, by the quantities' numbers, which are the same in every batch."""

    numbers: tuple[int, ...]
    covariance: bool
    skewness: bool
    within: bool


class _Regressions(NamedTuple):
    #: By imputation.
    sums: Sequence[StepSums]
    #: By quantity and step.
    coefficients: Sequence[list[Floats]]

    def on(self, batch: Batch, imputation: int, statistics: Mapping[Statistic, int]) -> dict[str, Any]:
        """The keywords of `Summarized`."""
        steps, units = _linearized(batch.samples[imputation]).regressions, batch.reader.batching.units(batch.base)
        if not steps:
            return {}
        assert units is not None
        coefficients = {statistic: self.coefficients[number] for statistic, number in statistics.items()}
        return {
            "regressions": self.sums[imputation].standing_in(steps, units, batch.carried),
            "coefficients": coefficients,
        }


class Rereading:
    def __init__(self, scan: Scan, work: Work) -> None:
        self.scan, self.work = scan, work
        self.answers: dict[_Question, Any] = {}

    def install(self, batch: Batch, entries: Sequence[Entry]) -> None:
        """Give the views of the carried rows a variance that sees all the rows."""
        if batch.base.variance.has_replicates or not (batch.reader.batching.rereads or self.scan.is_weighted):
            return
        numbers = {entry.quantity.statistic: number for number, entry in enumerate(entries)}
        stages, variances = _linearized(batch.base).stages, list[Linearized]()
        for imputation in range(len(batch.samples)):
            if batch.reader.batching.rereads:
                variances.append(_Reread(stages, rereading=self, numbers=numbers))
            else:
                variances.append(Summarized(stages, **self.regressions.on(batch, imputation, numbers)))
        for imputation, view in dict.fromkeys((entry.imputation, entry.view) for entry in entries):
            view.sample = replace(view.sample, variance=variances[imputation])

    @cached_property
    def regressions(self) -> _Regressions:
        if not self.scan.is_weighted:
            return _Regressions([], [])
        totals, projections = self._reread(partial(_projections, self.work))
        found = _Regressions([StepSums(*own) for own in totals], coefficients := [])
        for sample, sums, own in zip(self.scan.reader.batch().samples, found.sums, projections, strict=True):
            coefficients += sums.coefficients(_linearized(sample).regressions, own)
        return found

    def _reread(self, task: Callable[[Batch, Sequence[Entry]], Any]) -> Any:
        """The task's sum over the batches, whose columns must have the totals that they had before."""
        found, checks = self.scan.total(partial(_with_totals, self.work, task))
        assert self.work.tables is not None
        for number, (totals, squares, rows) in enumerate(checks):
            before = self.work.tables["sums", number].sums[1:].sum(axis=1)
            if (np.abs(totals - before) > _ROUNDING * np.sqrt(squares * rows)).any():
                raise NotByRow
        return found

    def answer(self, entries: Sequence[Entry], requests: Iterable[Request]) -> None:
        """In one pass, all that is about to be asked."""
        if self.scan.reader.batching.rereads:
            numbers = {entry.quantity.statistic: number for number, entry in enumerate(entries)}
            self.find([_question(request, numbers) for request in requests])

    def find(self, questions: Sequence[_Question]) -> None:
        if new := [question for question in questions if question not in self.answers]:
            found = self._reread(partial(_squares, self.work, self.regressions, new))
            self.answers.update(zip(new, found, strict=True))


def _linearized(sample: Sample) -> Linearized:
    assert isinstance(sample.variance, Linearized)
    return sample.variance


def _question(request: Request, numbers: Mapping[Statistic, int]) -> _Question:
    own = tuple(numbers[statistic] for statistic in request.statistics)
    return _Question(own, request.covariance, request.skewness, request.within is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Reread(Linearized):
    rereading: Rereading
    numbers: Mapping[Statistic, int]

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


def _with_totals(work: Work, task: Callable[[Batch, Sequence[Entry]], Any], batch: Batch) -> tuple[Any, list[Floats]]:
    entries, _ = work.entries(batch)
    checks = []
    for statistic in (entry.quantity.statistic for entry in entries):
        start = batch.start(statistic.groups.rows)
        columns = (statistic.weighted(column)[start:] for column in range(len(statistic.columns)))
        checks.append(np.array([(own.sum(), np.einsum("i,i->", own, own), len(own)) for own in columns]).T)
    return task(batch, entries), checks


def _in_part(work: Work, batch: Batch, entries: Sequence[Entry], number: int) -> InPart:
    assert work.tables is not None
    statistic = entries[number].quantity.statistic
    rows = statistic.groups.rows
    return InPart.of(statistic, work.tables["sums", number].placed(rows, batch.start(rows))[1:])


def _projections(work: Work, batch: Batch, entries: Sequence[Entry]) -> tuple[list[StepSums], list[list[list[Floats]]]]:
    """By imputation: the steps' own sums, and each quantity's projection on each step."""
    steps, units = (
        [_linearized(sample).regressions for sample in batch.samples],
        batch.reader.batching.units(batch.base),
    )
    projections: list[list[list[Floats]]] = [[] for _ in steps]
    for number, entry in enumerate(entries):
        statistic = _in_part(work, batch, entries, number)
        for sums in statistic.presummed or ():
            sums[: batch.start(statistic.groups.rows)] = 0
        projections[entry.imputation].append([step.project(statistic, np.zeros(0)) for step in steps[entry.imputation]])
    return [StepSums.of(own, units, batch.carried) for own in steps], projections


def _squares(
    work: Work, regressions: _Regressions, questions: Sequence[_Question], batch: Batch, entries: Sequence[Entry]
) -> list[Any]:
    """A batch's part in each answer."""
    stages, found = in_batch(_linearized(batch.base).stages, batch.carried), []
    for numbers, covariance, skewness, within in questions:
        statistics, first = [_in_part(work, batch, entries, number) for number in numbers], entries[numbers[0]]
        variance = Elements(
            stages, **regressions.on(batch, first.imputation, dict(zip(statistics, numbers, strict=True)))
        )
        domains = first.view.domains if within else None
        found.append(variance.part(statistics, covariance=covariance, skewness=skewness, within=domains))
    return found

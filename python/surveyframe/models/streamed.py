"""A model's coefficients from a lazy design. Each Newton step is a pass, which serves every domain and replicate.

The carried rows have every level in each domain, so the ordinary code finds the model's columns from them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surveyframe.formula.terms import Term
from surveyframe.inference.estimation import Request
from surveyframe.inference.folds.scan import Batch, NotByRow, Scan
from surveyframe.inference.folds.sheets import Entry, Place, Work
from surveyframe.inference.folds.sums import Sums
from surveyframe.inference.folds.weighting import with_weights
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.models.coefficients import Coefficients, as_estimates, measure_of, with_uncertainty
from surveyframe.models.domains import Reading
from surveyframe.models.family import Specification
from surveyframe.models.glm import Glm
from surveyframe.models.multinomial import Multinomial
from surveyframe.models.negative_binomial import NegativeBinomial
from surveyframe.models.ordinal import Ordinal
from surveyframe.models.passes import Problem, fitted, read, surveyed
from surveyframe.models.slots import score_slots
from surveyframe.statistics.totals import Total
from surveyframe.variance.base import Estimated, Support
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic

#: Their equations are `Rowwise`, and take nothing from the rows as a whole but the levels and the basis.
_FAMILIES = (Glm, Multinomial, NegativeBinomial, Ordinal)


class StreamedCoefficients(Coefficients):
    def streams(self, options: Options) -> bool:
        """Knots, and the centre of a polynomial, come from all the rows at once."""
        return type(self.model.family) in _FAMILIES and not self.model.right.has_knots

    def estimate_scan(self, scan: Scan, by: Sequence[Term], options: Options) -> list[Estimates]:
        measure_of(self.model.family, self.exponentiate, options)
        if scan.reader.last or (not scan.source.remote and scan.fits(roomy=True)):
            raise NotByRow
        scan, problem = surveyed(with_weights(scan), self.model, by, options)
        blocks = fitted(scan, problem)
        sums = Sums.of(scan, _Scores(self.terms, by, options.overall_label, _nothing, problem=problem.at(blocks)))
        entries, _ = sums.entries()
        sums.rereading.answer(entries, _requests(entries, options))
        each = []
        for imputation, views in enumerate(problem.work.views(scan.reader.batch())):
            own = [_summed(self.model, view, entries, (imputation, number)) for number, view in enumerate(views)]
            pairs = [(reading, blocks[imputation, number]) for number, reading in enumerate(own)]
            solved, joint = with_uncertainty(pairs, options, None if _has_replicates(views[0]) else _of_scores)
            each.append(as_estimates(self.model.family, solved, views[0].all_domains, joint))
        return each


def _nothing(view: View) -> list[Quantity]:
    return []


def _has_replicates(view: View) -> bool:
    return view.sample.variance.has_replicates


@dataclass(frozen=True, kw_only=True)
class _Scores(Work):
    """In each view: the count of complete rows, then the totals of the scores."""

    problem: Problem

    def views(self, batch: Batch) -> list[list[View]]:
        batch.afford(batch.frame.height * self.problem.width * 3)  # the matrix, its working form and the scores
        return super().views(batch)

    def quantities(self, place: Place, view: View) -> Iterable[Quantity]:
        reading = read(self.problem.model, view)
        present = None if reading.complete is None else _padded(reading, np.ones(len(reading.complete), np.bool_))
        yield Quantity({}, Total(view.domains, [present]), present)
        statistics: list[Statistic] = []
        if not _has_replicates(view) and (blocks := self.problem.blocks(place, reading)):
            score_slots(reading, blocks, statistics)
        for each in statistics:
            groups = view.domains
            if each.groups is not reading.groups:
                groups = Groups(view.rows, _padded(reading, each.groups.codes), each.groups.size)
            yield Quantity({}, Total(groups, [_padded(reading, each.weighted(0) / each.groups.rows.weights)]), present)


def _padded(reading: Reading, values: Any) -> Any:
    """From the complete rows to all of the view's."""
    if reading.complete is None:
        return values
    whole = np.zeros(len(reading.view.rows), dtype=values.dtype)
    whole[reading.complete] = values
    return whole


@dataclass(frozen=True, eq=False)
class _Summed(Reading):
    """The reading of the carried rows, with the sums of all."""

    entries: Sequence[Entry] = field(default=())

    @cached_property
    def support(self) -> Support:
        _, view, counted, *_ = self.entries[0]
        variance = view.sample.variance
        support = variance.support(view.domains, counted.present)
        assert counted.single_psu is not None
        return support if variance.knows_psus else support._replace(single_psu=counted.single_psu())


def _summed(model: Specification, view: View, entries: Sequence[Entry], place: Place) -> _Summed:
    reading = read(model, view)
    return _Summed(model, view, reading.data, reading.response, [each for each in entries if each.place == place])


def _request(views: Sequence[Sequence[Entry]], joint: bool) -> Request:
    statistics = [entry.quantity.statistic for entries in views for entry in entries[1:]]
    domains = views[0][0].view.domains
    whole = joint or domains.size == 1
    return Request(statistics, whole, False, None if whole else domains)


def _requests(entries: Sequence[Entry], options: Options) -> list[Request]:
    calls: dict[Any, dict[Place, list[Entry]]] = {}
    for entry in entries:
        calls.setdefault(entry.imputation if options.vcov else entry.place, {}).setdefault(entry.place, []).append(
            entry
        )
    return [request for views in calls.values() if (request := _request(list(views.values()), options.vcov)).statistics]


def _of_scores(readings: Sequence[Any], joint: bool) -> Estimated:
    views = [reading.entries for reading in readings]
    return views[0][0].view.sample.variance.estimate(**_request(views, joint)._asdict())

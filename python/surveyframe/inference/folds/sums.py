"""From a lazy design to the estimates of some quantities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from surveyframe.inference.estimation import Reading, requests
from surveyframe.inference.folds.earlier import Earlier
from surveyframe.inference.folds.rereading import Rereading
from surveyframe.inference.folds.scan import NotByRow, Scan
from surveyframe.inference.folds.search import Search
from surveyframe.inference.folds.sheets import Entry, Place, Work, probes, stand_for_all
from surveyframe.inference.folds.tallies import Summed, check_testimony, tallied
from surveyframe.inference.folds.weighting import with_weights
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.single_psu import arbitrary_mean, never_varies
from surveyframe.inference.view import View, refuse_missing
from surveyframe.numerics.arrays import Bools
from surveyframe.statistics.totals import Ratio, Shares, Total

Conclude: TypeAlias = Callable[[Sequence[Reading]], list[Estimates]]


def estimate_sums(scan: Scan, work: Work, options: Options, conclude: Conclude, *, within: bool) -> list[Estimates]:
    """Each imputation's estimates. `conclude` makes them from the quantities, as it would of a sample in memory."""
    if (scan.reader.batching.rereads or scan.is_weighted) and scan.is_small:
        raise NotByRow
    sums = Sums.of(with_weights(scan), work, na_rm=options.na_rm)

    def concluded(*, repeated: bool) -> tuple[list[Estimates], list[Entry]]:
        """A quantile's limits are asked for only once its share has a variance, and then it is done again."""
        while True:
            entries, earlier = sums.entries(repeated=repeated)
            sums.rereading.answer(entries, requests(readings_of(entries), options, within=within))
            found = conclude(readings_of(entries))
            if not earlier.unanswered:
                return found, entries
            sums.search.answer(earlier.distributions, earlier.unanswered)

    found, entries = concluded(repeated=False)
    if not all(_is_plain(entry.quantity) for entry in entries):
        _check_same(found, concluded(repeated=True)[0])
    return found


@dataclass(frozen=True)
class Sums:
    """All the rows' sums, and the carried rows that stand for them."""

    scan: Scan
    work: Work
    summed: Summed
    rereading: Rereading
    search: Search
    single_psus: Callable[[], list[Bools]]

    @classmethod
    def of(cls, scan: Scan, work: Work, *, na_rm: bool = True) -> "Sums":
        scan, summed = tallied(scan, work.sheet, again=scan.reader.batching.rereads)
        for (_, name), count in () if na_rm else summed.missing.items():
            refuse_missing({name: count})
        work = replace(work, tables=summed.tables)
        search = Search(scan, work)
        if summed.provisional:
            _, earlier = work.entries(scan.reader.batch())
            search.answer(earlier.distributions, earlier.unanswered)
            scan, summed = tallied(scan, work.sheet)
            work = replace(work, tables=summed.tables)
        return cls(scan, work, summed, Rereading(scan, work), search, cache(partial(_single_psus, scan, work)))

    def entries(self, *, repeated: bool = False) -> tuple[list[Entry], Earlier]:
        """`repeated` carries some rows twice, which must change nothing."""
        reader = self.scan.reader
        reader = replace(reader, operations=[[*own, *reader.last] for own in reader.operations])
        batch = reader.batch([reader.front[::2]] * 2 * repeated)
        entries, earlier = self.work.entries(batch)
        check_testimony(probes(entries), self.summed.testimony)
        stand_for_all(entries, self.summed.tables)
        for number, entry in enumerate(entries):
            entry.quantity.single_psu = partial(_nth, self.single_psus, number)
        self.rereading.install(batch, entries)
        return entries, earlier


def readings_of(entries: Sequence[Entry]) -> list[Reading]:
    each: dict[int, dict[View, list[Quantity]]] = {}
    for entry in entries:
        each.setdefault(entry.imputation, {}).setdefault(entry.view, []).append(entry.quantity)
    return [Reading(list(views.items())) for views in each.values()]


def _nth(found: Callable[[], list[Bools]], number: int) -> Bools:
    return found()[number]


def _single_psus(scan: Scan, work: Work) -> list[Bools]:
    """Supplied replicates tell that only by a mean of arbitrary numbers, which takes a pass of its own."""
    probing = _Probing(work.terms, work.by, work.overall_label, work.read, work.tables, work.quantiles, inner=work)
    scan, summed = tallied(scan, lambda batch: replace(probing.sheet(batch), probes=[]))
    entries, _ = probing.entries(scan.reader.batch())
    stand_for_all(entries, summed.tables)
    return [never_varies(entry.view.sample.variance, entry.quantity.statistic) for entry in entries]


@dataclass(frozen=True, kw_only=True)
class _Probing(Work):
    inner: Work

    def quantities(self, place: Place, view: View) -> Iterator[Quantity]:
        for each in self.inner.quantities(place, view):
            yield Quantity({}, arbitrary_mean(each.base or view.domains, each.present), each.present)


def _is_plain(quantity: Quantity) -> bool:
    """Whether its columns are all that it can have taken from the rows."""
    statistic = quantity.statistic
    unscaled = type(statistic) is Total and np.ndim(statistic.scale) == 0 and statistic.scale == 1
    return quantity.finish is None and (unscaled or type(statistic) in (Ratio, Shares))


def _check_same(found: Sequence[Estimates], again: Sequence[Estimates]) -> None:
    for first, second in zip(found, again, strict=True):
        own, other = (np.array([each.estimate, each.variance, *each.extras.values()]) for each in (first, second))
        if own.shape != other.shape or not np.allclose(own, other, rtol=1e-10, atol=0, equal_nan=True):
            raise NotByRow

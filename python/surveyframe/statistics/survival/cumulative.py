"""The variance of a cumulative hazard at many times, without a column of influence values for each.

A row's influence at a time is what it added by failing, less its risk times the sum of some rates over the slots in
which it has been at risk. Once it has left, that no longer changes. Until then, it is the row's risk times a number
that depends on the time alone. So two totals for each span between the times give the influence totals at all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.statistics.totals import Total
from surveyframe.variance.base import Variance
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.within import blocks_of, places_within

# A pass over the rows serves this many times in each domain, or fewer if there are many domains.
_TIMES = 48
_COVARIANCES = 1 << 20
# Up to this many, one product for all domains is quicker than a pass for each span.
_FEW_DOMAINS = 8


@dataclass(frozen=True, eq=False)
class CumulativeHazard:
    """Slots are numbered in order of time, domain after domain."""

    domains: Groups
    #: By row: the slot after which it is at risk (None if from the beginning), and the last in which it is.
    first: Ints | None
    last: Ints
    #: By row.
    failing: Floats
    risk: Floats | None
    #: By slot, the running sum of the rates.
    rates: Floats

    def parts(self, slots: Ints) -> tuple[list[Statistic], Floats]:
        """Totals, and the loadings (domain, time, total) that make of them the influence at `slots` (domain, time)."""
        count, times = slots.shape
        spans = np.searchsorted(slots.ravel(), np.arange(len(self.rates)))
        passed = np.tri(times, times + 1)
        loadings = np.concatenate(
            [np.broadcast_to(passed, (count, *passed.shape)), self.rates[slots, None] * (passed - 1)], axis=2
        )
        statistics = self._totals(spans, times, self.last, self.failing)
        if self.first is None:
            return statistics, loadings
        statistics += self._totals(spans, times, self.first, 0.0)
        return statistics, np.concatenate([loadings, -loadings], axis=2)

    def _totals(self, spans: Ints, times: int, slots: Ints, failing: Floats | float) -> list[Statistic]:
        domains, cells = self.domains, spans.take(slots)
        if domains.codes is not None:
            cells += domains.codes  # each domain has one span more than times
        groups, exposure = Groups(domains.rows, cells, domains.size * (times + 1)), self.rates.take(slots)
        settled = failing - (exposure if self.risk is None else exposure * self.risk)
        return [Total(groups, [settled]), Total(groups, [self.risk])]

    def covariances(
        self, variance: Variance, slots: Ints, others: Sequence[Statistic] = ()
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some times, their variances (domain, time), and their covariances (domain, time, other) with `others`."""
        step = int(np.clip(np.sqrt(_COVARIANCES / max(len(slots), 1)) // 2, 4, _TIMES))
        for start in range(0, slots.shape[1], step):
            times = slice(start, start + step)
            statistics, loadings = self.parts(slots[:, times])
            inner, own = self._within(variance, [*statistics, *others]), loadings.shape[2]
            rows = loadings @ inner[:, :own]
            variances = np.einsum("dtk,dtk->dt", rows[:, :, :own], loadings)
            sizes = np.abs(loadings) @ np.sqrt(np.abs(np.einsum("dkk->dk", inner)))[:, :own, None]
            variances[np.abs(variances) <= 1e-14 * sizes[:, :, 0] ** 2] = 0  # only rounding error is left
            yield times, variances, rows[:, :, own:]

    def _within(self, variance: Variance, statistics: Sequence[Statistic]) -> Floats:
        if self.domains.size > _FEW_DOMAINS:
            return np.asarray(variance.estimate(statistics, within=self.domains).within)
        whole = np.asarray(variance.estimate(statistics, covariance=True).covariance)
        return blocks_of(whole, places_within(statistics, self.domains))

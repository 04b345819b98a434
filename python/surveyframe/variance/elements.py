"""The variance of a sample without clusters, a batch of its rows at a time.

The first rows of each batch carry the whole sample's totals by stratum and group. They set each stratum's centre and
add no squares, and the other rows do the reverse, so the batches' sums of squares add up to the sample's. Raw squares
would spare a second reading of the rows, but lose every digit when the mean is large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import CountedNesting, Nesting
from surveyframe.numerics.groups import any_by
from surveyframe.variance.base import Estimated
from surveyframe.variance.forms import Form, Spread
from surveyframe.variance.influence import Influence
from surveyframe.variance.linearized import standardized
from surveyframe.variance.rows import Groups
from surveyframe.variance.stages import Sampling
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.summarized import Summarized


@dataclass(eq=False)
class InPart(Statistic):
    """A statistic on a batch. It is linearized at the whole sample's totals, whatever those of the batch."""

    inner: Statistic
    whole: Floats

    @classmethod
    def of(cls, inner: Statistic, carried: Floats) -> "InPart":
        """`carried` has the sums (column, row) of the first rows."""
        groups, start = inner.groups, carried.shape[1]
        first = Groups(groups.rows, None if groups.codes is None else groups.codes[:start], groups.size)
        sums = [groups.rows.weights * (1.0 if values is None else values) for values in inner.columns]
        for own, known in zip(sums, carried, strict=True):
            own[:start] = known
        found = cls(groups, inner.columns, inner, np.array([first.total(known) for known in carried]), presummed=sums)
        found.block, found.relative = inner.block, inner.relative
        return found

    def finish(self, totals: Floats) -> Floats:
        return self.inner.finish(self.whole)

    def gradient(self, totals: Floats) -> Floats:
        return self.inner.gradient(self.whole)


@dataclass(frozen=True, eq=False, kw_only=True)
class _InBatch(Sampling):
    carried: int

    @cached_property
    def _by_stratum(self) -> Sampling:
        """The same design, with one unit for each stratum."""
        stage = self.stages[0]
        strata, size = stage.strata, stage.strata.size
        examples = any_by(strata.codes[: self.carried], np.arange(self.carried), size)
        fraction = None if stage.fraction is None else stage.fraction[examples]
        counted = CountedNesting(np.arange(size), size, strata.counts)
        return Sampling((replace(stage, strata=counted, fraction=fraction),), self.lonely_psu)

    def _on_rows(self, form: Form) -> Spread:
        assert isinstance(form, Spread)
        strata, around = self.stages[0].strata, form.strata
        # A form centres on each stratum's mean, or for lonely ones on that of the whole sample.
        codes = strata.codes if around.size == strata.size else around.codes[strata.codes]
        scale, share = form.scale.take(strata.codes), np.zeros(len(codes))
        scale[: self.carried] = 0
        share[: self.carried] = 1 / around.sum(strata.counts)[codes[: self.carried]]
        return Spread(None, scale, Nesting(codes, around.size), share)

    @cached_property
    def forms(self) -> list[Form]:
        return [self._on_rows(form) for form in self._by_stratum.forms]

    @cached_property
    def psu_spread(self) -> Spread:
        return self._on_rows(self._by_stratum.psu_spread)


def in_batch(sampling: Sampling, carried: int) -> Sampling:
    """The sampling whose formulas add up over the batches. Its strata must know their sizes in the whole sample."""
    return _InBatch(sampling.stages, sampling.lonely_psu, carried=carried)


class Elements(Summarized):
    def _shape(self, influence: Influence) -> Floats:
        """In place of each estimate's skewness, its sums of cubes and of squares."""
        return np.ravel(self._moments(influence), "F")

    def part(
        self, statistics: Sequence[InPart], *, covariance: bool, skewness: bool, within: Groups | None
    ) -> list[Floats | None]:
        """What `finished` needs the sum of."""
        found = self.estimate(statistics, covariance=covariance, skewness=skewness, within=within)
        return [found.variance, found.covariance, found.skewness, found.within]


def finished(statistics: Sequence[Statistic], sums: Sequence[Floats | None]) -> Estimated:
    """From the carried rows' statistics, and the sums of the batches' parts."""
    variance, covariance, moments, within = (None if own is None else own.copy() for own in sums)
    assert variance is not None
    np.maximum(variance, 0, out=variance)  # a sum of squares, but for rounding
    totals = [statistic.totals() for statistic in statistics]
    estimate = np.concatenate([each.estimate(total) for each, total in zip(statistics, totals, strict=True)])
    skewness = None if moments is None else standardized(moments[::2], moments[1::2])
    return Estimated(totals, estimate, variance, covariance, skewness, within=within)

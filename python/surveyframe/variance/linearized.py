"""Taylor linearization: a quadratic form in the unit totals of the influence values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.cells import Grid
from surveyframe.variance.base import Estimated, Support, Variance
from surveyframe.variance.component import Component, Linear, flat
from surveyframe.variance.influence import Influence, cancelled, linearize
from surveyframe.variance.phases import Phase, pair_forms, phase_forms
from surveyframe.variance.residuals import Chain, Regression, Residuals
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.stages import Sampling
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.steps import Step
from surveyframe.variance.within import places_within


class _Later(NamedTuple):
    phase: Phase
    #: The rows that have a weight after it.
    taken: Bools
    #: Its step's place among the steps.
    place: int


@dataclass(frozen=True, eq=False)
class Linearized(Variance):
    stages: Sampling
    regressions: tuple[Regression, ...] = ()
    phases: tuple[_Later, ...] = ()
    steps: int = 0

    @property
    def sampling(self) -> Sampling:
        return self.stages

    def support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        support = self.sampling.support(groups, counts)
        for later in self.phases:
            support = later.phase.limit(support, groups, counts)
        return support

    def sampling_fractions(self, rows: Rows) -> Floats | None:
        fractions = self.sampling.row_fractions(rows)
        if fractions is None:
            return None
        return math.prod((rows.pick(later.phase.chance) for later in self.phases), start=fractions)

    def weighted(self, step: Step, before: Floats, after: Floats, solution: Any) -> "Linearized":
        regressions, phases, place = self.regressions, self.phases, self.steps
        if (regression := step.regression(before, after, solution)) is not None:
            source = place
            if regression.to_first_phase:
                source = next(later.place for later in phases if later.phase.drawn is not None)
            regressions += (replace(regression, place=place, source=source),)
        # Without an fpc the design's own formula has all the variance of responding.
        if (step.subsamples or self.sampling.has_fpc) and (phase := step.phase(solution)) is not None:
            phases += (_Later(phase, after != 0, place),)
        return replace(self, regressions=regressions, phases=phases, steps=place + 1)

    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        totals: list[Floats] = []
        components, variances, skews = self._components, [], []
        kept: list[list[Linear]] = [[] for _ in components]
        for batch in self._linearized(statistics, totals):
            pairs = zip(components, batch, strict=True)
            variances.append(cancelled([each.factor * each.variances(parts) for each, parts in pairs]))
            if skewness:
                skews += [self._skewness(part) for part in batch[0]]
            if covariance or within is not None:
                kept = [earlier + parts for earlier, parts in zip(kept, batch, strict=True)]
        estimates = [statistic.estimate(total) for statistic, total in zip(statistics, totals, strict=True)]
        result = Estimated(totals, flat(estimates), flat(variances), skewness=flat(skews) if skewness else None)
        terms = list(zip(components, kept, strict=True))
        if covariance:
            result.covariance = _added([each.factor * each.covariance(parts) for each, parts in terms])
            np.fill_diagonal(result.covariance, result.variance)
        if within is not None:
            places = places_within(statistics, within)
            result.within = _added([each.factor * each.within(parts, within, places) for each, parts in terms])
            np.einsum("dkk->dk", result.within)[:] = result.variance[places]
        return result

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.regressions)

    @cached_property
    def _components(self) -> list[Component]:
        """The design's own, then one for each phase, which sees the steps from its own onwards."""
        sampling = self.sampling
        found = [Component(sampling.forms, Residuals(self._steps_from(-1), sampling.units))]
        added = phase_forms(sampling, [(later.phase, later.taken) for later in self.phases])
        for later, forms in zip(self.phases, added, strict=True):
            if forms:
                found.append(Component(forms, Residuals(self._steps_from(later.place), None)))
        return [*found, *self._paired_covariance()]

    def _paired_covariance(self) -> Iterator[Component]:
        """After calibration to the first phase, only the fitted part's own variance comes from all that phase's rows.

        Its covariance with the residuals r comes from the second phase's pairs, as in Särndal, Swensson and Wretman
        (1992, 9.7). These terms exchange the one estimate of it for the other, by 2 r'Qx = (Q(r + x) - Q(r - x)) / 2.
        """
        later = next((later for later in self.phases if later.phase.drawn is not None), None)
        steps = [] if later is None else self._steps_from(later.place)
        if later is None or not any(step.spans(later.taken) for step in steps):
            return
        on_pairs = pair_forms(self.sampling, later.phase, later.taken)
        for sign in (1, -1):
            less_first = [step.moved(sign, first_phase=True) if step.spans(later.taken) else step for step in steps]
            yield Component(self.sampling.forms, Residuals(less_first, self.sampling.units), sign / 2)
            if on_pairs:
                moved = [step.moved(sign, first_phase=False) if step.spans(later.taken) else step for step in steps]
                yield Component(on_pairs, Residuals(moved, None), sign / 2)

    def _steps_from(self, place: int) -> list[Regression]:
        return [regression.seen_from(place) for regression in self.regressions if regression.place >= place]

    def _linearized(self, statistics: Sequence[Statistic], totals: list[Floats]) -> Iterator[list[list[Linear]]]:
        """The influences (component, statistic), in batches of bounded size. Their totals are added to `totals`."""
        components = self._components
        batch: list[list[Linear]] = [[] for _ in components]
        entries = 0
        for statistic in statistics:
            influences = self._influences(statistic, totals)
            coefficients = self._coefficients(statistic, totals[-1])
            for component, parts in zip(components, batch, strict=True):
                earlier = len(coefficients) - len(component.residuals.steps)
                parts.append(Linear(influences[component.units], coefficients[earlier:]))
                entries += parts[-1].influence.values.size
            if entries > 1 << 16:
                yield batch
                batch, entries = [[] for _ in components], 0
        if batch[0]:
            yield batch

    def _coefficients(self, statistic: Statistic, totals: Floats) -> list[Floats]:
        return self._chain.coefficients(statistic, totals) if self.regressions else []

    def _influences(self, statistic: Statistic, totals: list[Floats]) -> dict[Any, Influence]:
        """On each kind of unit that a component has."""
        found: dict[Any, Influence] = {}
        for units in dict.fromkeys(component.units for component in self._components):
            cells, sums = statistic.groups.binning(units).cells, statistic.unit_totals(units)
            if not found:
                totals.append(np.array([cells.sum_by_key(column) for column in sums]))
            found[units] = linearize(statistic, totals[-1], cells, sums)
        return found

    def _skewness(self, part: Linear) -> Floats:
        influence = part.influence
        if influence.pooled is None and not part.coefficients:
            return self._shape(influence)
        blocks = self._components[0].blocks(part)
        return flat([self._shape(Influence(Grid(*block.shape), block)) for block in blocks])

    def _shape(self, influence: Influence) -> Floats:
        return standardized(*self._moments(influence))

    def _moments(self, influence: Influence) -> tuple[Floats, Floats]:
        """The PSUs' sums of cubes and of squares."""
        form = self.sampling.psu_spread
        cells, values = form.merged(influence.cells, influence.values)
        return form.moment(cells, values, 3), form.moment(cells, values, 2)


def standardized(cubes: Floats, squares: Floats) -> Floats:
    return np.divide(cubes, squares**1.5, out=np.zeros_like(cubes), where=squares > 0)


def _added(terms: Sequence[Floats]) -> Floats:
    return sum(terms[1:], terms[0])

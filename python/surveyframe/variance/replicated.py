"""The variance as the spread of estimates over replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.errors import ConvergenceError, LimitError
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.linalg import cross_product
from surveyframe.numerics.progress import progress
from surveyframe.variance.base import Estimated, Refit, Support, Variance
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.phase_replicates import Extended, Redraw, in_added, in_bootstrap, missed
from surveyframe.variance.phases import Phase
from surveyframe.variance.replicate_weights import ReplicateWeights
from surveyframe.variance.reweighted import BeforeStep, Reweighted
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.stages import Sampling
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.steps import Step
from surveyframe.variance.within import places_within

MAX_REPLICATE_ESTIMATES = 100_000_000


@dataclass(frozen=True, eq=False)
class Replicated(Variance):
    """scale * sum(rscales * (replicate estimate - centre)^2)."""

    replicates: ReplicateWeights
    method: str
    scale: float
    rscales: Floats
    #: Centre on the full-sample estimate, and not on the replicates' mean.
    mse: bool
    #: The design that the replicates were made from, which still knows the PSUs; or else gives the degrees of freedom.
    origin: Linearized | Callable[[], float]
    #: By row, the sampling fraction that the scales apply.
    row_fractions: Floats | None = None
    #: Called when totals are not finite, to name the weights at fault.
    check: Callable[[], None] | None = None
    seed: int = 0
    phases: tuple[Phase, ...] = ()
    has_replicates = True

    @property
    def sampling(self) -> Sampling | None:
        return self.origin.sampling if isinstance(self.origin, Linearized) else None

    def support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        if (reserve := groups.rows.reserve) is not None:
            counts = ~reserve if counts is None else counts * ~reserve
        if isinstance(self.origin, Linearized):
            return self.origin.support(groups, counts)
        rows = groups.remember("rows", lambda: groups.total(None)) if counts is None else groups.total(counts)
        support = Support(rows, np.full(groups.size, self.origin()), np.zeros(groups.size, dtype=np.bool_))
        for phase in self.phases:
            support = phase.limit(support, groups, counts)
        return support

    def sampling_fractions(self, rows: Rows) -> Floats | None:
        return None if self.row_fractions is None else rows.pick(self.row_fractions)

    def weighted(self, step: Step, before: Floats, after: Floats, solution: Any) -> "Replicated":
        self.check_weights()
        phase = step.phase(solution) if step.subsamples or self.row_fractions is not None else None
        variance, redraw = (self, None) if phase is None else self._with_phase(phase, after)
        earlier, solutions = variance.replicates, []
        for replicate in progress(range(earlier.count), earlier.count, step.name):
            try:
                solutions.append(step.solve(earlier.column(replicate), BeforeStep(earlier, replicate, redraw)))
            except ConvergenceError as error:
                raise ConvergenceError(
                    f"{step.name} fails in replicate {replicate + 1}, which leaves out part of the sample. {error} "
                ) from error
        origin = self.origin.weighted(step, before, after, solution) if isinstance(self.origin, Linearized) else None
        replicates = Reweighted(earlier.count, after, earlier, step, solutions, redraw)
        return replace(variance, replicates=replicates, origin=origin or self.origin, check=None)

    def _with_phase(self, phase: Phase, after: Floats) -> tuple["Replicated", Redraw | None]:
        """This variance with any replicates that the phase needs added, and how they redraw its units."""
        replicates, seed = self.replicates, (self.seed, len(self.phases))
        gap = missed(phase, replicates, self.sampling, self.row_fractions)
        fractions = None if self.row_fractions is None else self.row_fractions * phase.chance
        variance = replace(self, row_fractions=fractions, phases=(*self.phases, phase))
        if gap.share is None:
            return variance, None
        if self.method == "bootstrap" and gap.whole and (self.rscales == self.rscales[0]).all():
            total_scale = self.scale * self.rscales[0] * (replicates.count - (not self.mse))
            return variance, in_bootstrap(phase, gap, after, total_scale, seed)
        if (added := in_added(phase, gap, after, replicates.count, seed)) is None:
            return variance, None
        redraw, factor = added
        assert redraw.signs is not None
        rscales = np.append(self.rscales, np.full(len(redraw.signs), factor / self.scale))
        extended = Extended(len(rscales), replicates.weights, replicates)
        return replace(variance, replicates=extended, rscales=rscales), redraw

    def check_weights(self) -> None:
        if self.check is not None:
            self.check()

    def totals(self, statistics: Sequence[Statistic]) -> list[Floats]:
        if (size := sum(s.groups.size for s in statistics)) * self.replicates.count > MAX_REPLICATE_ESTIMATES:
            raise LimitError(
                f"{size:,} estimates in each of {self.replicates.count:,} replicates pass the limit of "
                f"{MAX_REPLICATE_ESTIMATES:,}. Ask for fewer domains at a time, or use fewer replicates."
            )
        presummed = [statistic.replicated for statistic in statistics if statistic.replicated is not None]
        totals = presummed or self.replicates.totals(statistics)
        if not all(np.isfinite(total).all() for total in totals):
            self.check_weights()
        return totals

    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        replicated = self._replicated(statistics)
        totals = [statistic.totals() for statistic in statistics]
        estimate = np.concatenate([each.estimate(total) for each, total in zip(statistics, totals, strict=True)])
        places = None if within is None else places_within(statistics, within)
        result = self._from_deviations(estimate, replicated, covariance=covariance, within=places)
        result.totals = totals
        result.variance_of = partial(self._variance_of, estimate, replicated)
        if skewness and isinstance(self.origin, Linearized):
            result.skewness = self.origin.estimate(statistics, skewness=True).skewness
        return result

    def _replicated(self, statistics: Sequence[Statistic]) -> Floats:
        """The estimates (replicate, estimate). Totals share one pass over the replicates, and refits another."""
        summed, fitted = ([each for each in statistics if each.refits == wanted] for wanted in (False, True))
        totals = self.totals(summed) if summed else []
        found = {each: each.finish(total) for each, total in zip(summed, totals, strict=True)}
        if fitted:

            def refit(weights: Floats) -> Floats:
                done: dict[Any, Floats] = {}
                return np.concatenate([each.refitted(weights, done) for each in fitted])

            ends = np.cumsum([each.groups.size for each in fitted])
            found.update(zip(fitted, np.split(self.refits(refit), ends[:-1], axis=1), strict=True))
        return np.concatenate([found[each] for each in statistics], axis=1)

    def _variance_of(
        self, estimate: Floats, replicated: Floats, function: Callable[[Floats], Floats], run: slice
    ) -> Floats:
        """NaN where the function is infinite in some replicate."""
        centre, values = function(estimate[run]), function(replicated[:, run])
        unusable = np.isinf(values).any(axis=0) | np.isinf(centre)
        return np.where(
            unusable, np.nan, self._from_deviations(np.where(unusable, 0, centre), values, covariance=False).variance
        )

    def refits(self, refit: Refit) -> Floats:
        """The estimates (replicate, estimate) that `refit` gives for each replicate's weights."""
        self.check_weights()
        count = self.replicates.count
        columns = map(self.replicates.column, range(count))
        return np.array([refit(weights) for weights in progress(columns, count, "Replicates")])

    def _from_deviations(
        self, estimate: Floats, replicated: Floats, *, covariance: bool, within: Ints | None = None
    ) -> Estimated:
        """A replicate that gives no estimate is left out, as in R, and never read as 0."""
        factors = self.scale * self.rscales
        undefined = ~np.isfinite(replicated)
        counted = ~undefined & (factors > 0)[:, None]
        deviations = np.where(counted, replicated - estimate, 0)
        if not self.mse:
            deviations -= counted * (deviations.sum(axis=0) / np.maximum(counted.sum(axis=0), 1))
        scaled = deviations * factors[:, None]
        result = Estimated([], estimate, np.einsum("re,re->e", scaled, deviations))
        if undefined.any():
            result.dropped = undefined.sum(axis=0) * np.isfinite(estimate)
            result.variance[~counted.any(axis=0)] = np.nan
        if covariance:
            result.covariance = cross_product(scaled.T, deviations.T)
        if within is not None:
            result.within = scaled.T[within] @ deviations.T[within].mT
        return result

"""The residuals of weighting, where the rows at hand are a batch and its first rows stand for the whole sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting, dense
from surveyframe.numerics.groups import any_by
from surveyframe.numerics.linalg import scaled_inverse
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.residuals import Chain, Regression, undone
from surveyframe.variance.statistic import Statistic


class StepSums(NamedTuple):
    """What the regressions of a design's steps need of the rows. Those of the batches add up."""

    #: For each step, X' diag(slope) diag(fitted) X; None where its inverse is known without it.
    grams: Sequence[Any]
    #: As `Chain.overlaps`, in their order.
    overlaps: Sequence[Any]
    #: For each step, as `Regression.unit_totals`.
    unit_totals: Sequence[Any]

    @classmethod
    def of(cls, steps: Sequence[Regression], units: Nesting | None, carried: int) -> "StepSums":
        """Of the rows after the `carried` ones."""
        steps = [replace(step, fitted=np.concatenate([np.zeros(carried), step.fitted[carried:]])) for step in steps]
        overlaps = list(Chain(steps).overlaps.values())
        return cls([_gram(step) for step in steps], overlaps, [step.unit_totals(units) for step in steps])

    def coefficients(self, steps: Sequence[Regression], projections: Sequence[Sequence[Floats]]) -> list[list[Floats]]:
        """For each of some statistics, from its projection on each step."""
        inverses = [s.inverse if g is None else scaled_inverse(g) for s, g in zip(steps, self.grams, strict=True)]
        overlaps = dict(zip(Chain(steps).overlaps, self.overlaps, strict=True))
        return [undone(own, overlaps, inverses) for own in projections]

    def standing_in(self, steps: Sequence[Regression], units: Nesting, carried: int) -> tuple[Regression, ...]:
        """The steps in which one carried row of each unit has the whole unit's regressors, and the others none."""
        examples = any_by(units.codes[:carried], np.arange(carried), units.size)
        found = []
        for step, totals in zip(steps, self.unit_totals, strict=True):
            codes, fitted = step.cells.codes.copy(), step.fitted.copy()
            fitted[:carried] = 0
            codes[examples], fitted[examples] = step.cells.size + np.arange(units.size), 1
            cells = Nesting(codes, step.cells.size + units.size)
            found.append(replace(step, cells=cells, patterns=_stacked(step.patterns, totals.T), fitted=fitted))
        return tuple(found)


def _gram(step: Regression) -> Floats | None:
    if not isinstance(step.inverse, np.ndarray):  # that of many post-strata, which their totals give
        return None
    return dense(step.patterns.T @ (step.patterns * step.cells.sum(step.slope * step.fitted)[:, None]))


def _stacked(upper: Any, lower: Any) -> Any:
    if isinstance(upper, np.ndarray):
        return np.vstack([upper, dense(lower)])
    from scipy import sparse

    return sparse.vstack([upper, sparse.csr_array(lower)], format="csr")


@dataclass(frozen=True, eq=False, kw_only=True)
class Summarized(Linearized):
    #: Each statistic's on each step, from the whole sample.
    coefficients: Mapping[Statistic, list[Floats]] = field(default_factory=dict)

    def _coefficients(self, statistic: Statistic, totals: Floats) -> list[Floats]:
        return self.coefficients[statistic] if self.regressions else []

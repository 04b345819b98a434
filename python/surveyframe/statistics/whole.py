"""Figures of the whole sample, for a statistic whose rows' values depend on them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arithmetic import divide, divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.quantiles import Distribution
from surveyframe.variance.rows import Groups


class Whole:
    """Computes them from rows that are all at hand. A lazy design's answers from its earlier passes."""

    def has_all(self, groups: Groups, present: Bools | None) -> bool:
        """Whether the `present` rows at hand have every group that any has."""
        return True

    def total(self, groups: Groups, values: NDArray[np.generic] | None) -> Floats:
        """Weighted."""
        return groups.weighted_total(values)

    def count(self, groups: Groups, present: Bools | None) -> Floats:
        return groups.total(groups.rows.in_full_sample(present))

    def centred(self, groups: Groups, values: Floats, present: Bools | None) -> Floats:
        """Deviations from each group's weighted mean, or from a value very near it; 0 where the value is missing."""
        deviations = values - groups.at_rows(own_values(groups, values, present))
        if present is not None:
            deviations *= present
        deviations -= groups.at_rows(divide_or_zero(groups.weighted_total(deviations), groups.weighted_total(present)))
        return deviations if present is None else deviations * present

    def mean_square(self, groups: Groups, values: Floats, present: Bools | None) -> Floats:
        """Of those deviations."""
        deviations = self.centred(groups, values, present)
        return divide(self.total(groups, np.square(deviations, out=deviations)), self.total(groups, present))

    def quantiles(self, groups: Groups, values: Floats, present: Bools | None, rule: str) -> Callable[[Floats], Floats]:
        """As `Distribution.quantiles`, from shares (share, group or 1)."""
        return partial(Distribution(groups, values, present).quantiles, rule=rule)


AT_HAND = Whole()


def own_values(groups: Groups, values: Floats, present: Bools | None) -> Floats:
    """Each group's first value. Measuring from it makes a constant's deviations exactly 0."""
    found = np.zeros(groups.size)
    if groups.codes is not None:
        rows = slice(None, None, -1) if present is None else np.flatnonzero(present)[::-1]
        found[groups.codes[rows]] = values[rows]
    elif len(values):
        found[0] = values[0 if present is None else present.argmax()]
    return found

"""Cohen's kappa and Cronbach's alpha."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.whole import AT_HAND
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced, Statistic

# Less than this, beside 1, is rounding error.
_NOTHING = 1e-12


def kappa(groups: Groups, first: Ints, second: Ints, levels: int, present: Bools | None) -> Influenced:
    """From two ratings that are coded alike."""
    sides, agree = [groups.within(codes, levels) for codes in (first, second)], first == second

    def parts(weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each group's weight, its two margins, its share that agrees, and the share that would differ by chance."""
        weights = weights if present is None else weights * present
        total = groups.total(weights)
        margins = divide(np.array([side.total(weights).reshape(-1, levels) for side in sides]), total[:, None])
        by_chance = 1 - (margins[0] * margins[1]).sum(axis=1)
        return total, margins, divide(groups.total(weights * agree), total), by_chance * (by_chance > _NOTHING)

    def refit(weights: Floats) -> Floats:
        _, _, observed, by_chance = parts(weights)
        return 1 - divide(1 - observed, by_chance)

    total, margins, observed, by_chance = parts(groups.rows.weights)
    value, at_rows = 1 - divide(1 - observed, by_chance), groups.at_rows
    chance = sides[0].at_rows(margins[1].ravel()) + sides[1].at_rows(margins[0].ravel()) - at_rows(2 - 2 * by_chance)
    influence = (agree - at_rows(observed) - at_rows(1 - value) * chance) * at_rows(divide(1.0, total * by_chance))
    return Influenced(groups, [zero_for_nan(influence if present is None else influence * present)], value, refit)


@dataclass(eq=False)
class Alpha(Statistic):
    """Columns, for the items' deviations: the sum of their squares, the square of their sum, ones, and each of them."""

    @classmethod
    def of(cls, groups: Groups, items: Sequence[Floats], present: Bools | None) -> "Alpha":
        deviations = [AT_HAND.centred(groups, item, present) for item in items]
        squares, score = np.zeros(len(items[0])), np.zeros(len(items[0]))
        for deviation in deviations:
            squares += deviation * deviation
            score += deviation
        return cls(groups, [squares, score * score, present, *deviations])

    @property
    def _factor(self) -> float:
        items = len(self.columns) - 3
        return items / (items - 1)

    def finish(self, totals: Floats) -> Floats:
        means = divide(totals, totals[2])
        items, score = means[0] - np.square(means[3:]).sum(axis=0), means[1] - np.square(means[3:].sum(axis=0))
        return self._factor * (1 - divide(items, score * (score > _NOTHING * means[0])))

    def gradient(self, totals: Floats) -> Floats:
        # At the full-sample weights the deviations sum to 0, so only the squares matter.
        gradient, inverse = np.zeros(totals.shape), divide_or_zero(1.0, totals[1])
        gradient[:2] = -self._factor * inverse, self._factor * totals[0] * inverse * inverse
        return gradient

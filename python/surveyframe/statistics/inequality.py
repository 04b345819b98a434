"""Measures of inequality and their influence values, for all groups at once. Each is NaN unless the mean is above 0."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from surveyframe.numerics.arithmetic import divide, divide_or_zero, positive, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.quantiles import Distribution
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


class _Holdings(NamedTuple):
    #: By group; NaN unless it is above 0.
    mean: Floats
    #: By sorted row, its share of its group's income, and the running sum of those through all groups.
    shares: Floats
    cumulative: Floats
    #: That sum before each group.
    bases: Floats


class Incomes(Distribution):
    """The measures that depend on ranks. Influence values are for the groups' own weights."""

    def __init__(self, groups: Groups, values: Floats, present: Bools | None) -> None:
        super().__init__(groups, values, present)
        self.groups, self.values, self.present = groups, values, present
        self.sorted = values.take(self.sorted_rows)

    def reweighted(self, weights: Floats) -> Self:
        other = super().reweighted(weights)
        vars(other).pop("held", None)
        return other

    @cached_property
    def held(self) -> _Holdings:
        shares = self.shares * self.sorted
        mean = self._sums(shares)
        mean[(mean <= 0) | (self.totals <= 0)] = np.nan
        shares *= self._at_rows(zero_for_nan(1 / mean))
        cumulative = np.cumsum(shares)
        bases = np.where(self.starts > 0, cumulative[self.starts - 1], 0) if len(shares) else mean
        return _Holdings(mean, shares, cumulative, bases)

    def _centred_ranks(self) -> Floats:
        """The share of the weight before each sorted row, less the share after it."""
        return 2 * self.cumulative - self.shares - self._at_rows(2 * self.bases + 1) if len(self.order) else self.shares

    def gini(self) -> Floats:
        gini = self._sums(self.held.shares * self._centred_ranks()) + 0 * self.held.mean
        return np.where(self._constant, 0 * self.held.mean, gini)

    @cached_property
    def _constant(self) -> Bools:
        """Where rounding error must not pass for inequality."""
        return self._value(self.starts) == self._value(self.ends - 1) if len(self.order) else self.counts > 0

    def gini_influence(self, gini: Floats) -> Floats:
        held, influence = self.held, np.zeros(len(self.values))
        gini, relative = zero_for_nan(gini), self.sorted * self._at_rows(zero_for_nan(1 / held.mean))
        # The mean distance to all other incomes, less G (1 + y/mean), in units of the mean.
        own = relative * (self._centred_ranks() - self._at_rows(gini))
        own += held.shares - 2 * held.cumulative + self._at_rows(2 * held.bases + 1 - gini)
        influence[self.sorted_rows] = own * self._at_rows(divide_or_zero(~self._constant, self.totals))
        return influence

    def lorenz(self, at: Floats) -> Floats:
        """The shares (point, group) of income held by the poorest `at`."""
        held, at = self.held, at[:, None]
        if not len(self.order):
            return at * held.mean
        below = self._last_at_or_below(self.cumulative, self.bases + at)
        last, any_below = self._inside(below), below >= self.starts
        people = np.where(any_below, self.cumulative[last] - self.bases, 0)
        income = np.where(any_below, held.cumulative[last] - held.bases, 0)
        shares = income + (at - people) * self._value(below + 1) / held.mean
        return np.where((at == 0) | (at == 1) | self._constant, at + 0 * held.mean, shares)

    def lorenz_influence(self, at: float, share: Floats) -> Floats:
        if at in (0, 1):
            return np.zeros(len(self.values))
        at_rows, quantile = self.groups.at_rows, zero_for_nan(self.quantiles(np.array([at]), "math"))
        influence = np.minimum(self.values - at_rows(quantile), 0)
        influence += at_rows(at * quantile) - at_rows(zero_for_nan(share)) * self.values
        influence *= at_rows(divide_or_zero(~self._constant, self.held.mean * self.totals))
        return influence if self.present is None else influence * self.present

    def share_ratio(self, poorest: float, below_richest: float) -> Floats:
        """The share held above one point of the Lorenz curve, over that held below another."""
        low, high = self.lorenz(np.array([poorest, below_richest]))
        return divide(1 - high, np.where(low > 1e-12, low, 0))

    def share_ratio_influence(self, poorest: float, below_richest: float, ratio: Floats) -> Floats:
        at_rows, (low, high) = self.groups.at_rows, self.lorenz(np.array([poorest, below_richest]))
        influence = self.lorenz_influence(poorest, low) * at_rows(zero_for_nan(ratio))
        influence += self.lorenz_influence(below_richest, high)
        return influence * at_rows(divide_or_zero(-1.0, low + 0 * ratio))


def relative_incomes(groups: Groups, values: Floats, present: Bools | None) -> Floats:
    """Values above 0, over their group's unweighted mean, which makes a constant 1 in any units; 0 if missing."""
    relative = values * groups.at_rows(divide_or_zero(groups.total(present), groups.total(values)))
    return np.where(np.abs(relative - 1) < 1e-13, 1, relative)


def _log(values: Floats) -> Floats:
    return np.log(positive(values))


class Theil(Statistic):
    """Columns, for relative incomes r: r log r, r, ones."""

    @classmethod
    def of(cls, groups: Groups, relative: Floats, present: Bools | None) -> "Theil":
        return cls(groups, [relative * zero_for_nan(_log(relative)), relative, present])

    def finish(self, totals: Floats) -> Floats:
        return divide(totals[0], totals[1]) - _log(divide(totals[1], totals[2]))

    def gradient(self, totals: Floats) -> Floats:
        inverse = divide(1.0, totals[1])
        return np.array([inverse, -inverse * (totals[0] * inverse + 1), divide(1.0, totals[2])])


@dataclass(eq=False)
class LogShortfall(Statistic):
    """The log of the mean over the mean of order `power`. At the power 0 it is the mean log deviation.

    Columns, for relative incomes r: (r^power - 1)/power or log r, r, ones.
    """

    power: float

    @classmethod
    def of(cls, groups: Groups, relative: Floats, present: Bools | None, power: float = 0.0) -> Self:
        logs = zero_for_nan(_log(relative))
        return cls(groups, [np.expm1(power * logs) / power if power else logs, relative, present], power)

    def finish(self, totals: Floats) -> Floats:
        transformed, mean = divide(totals[:2], totals[2])
        if self.power:
            transformed = (
                np.log1p(np.where(self.power * transformed > -1, self.power * transformed, np.nan)) / self.power
            )
        return _log(mean) - transformed

    def gradient(self, totals: Floats) -> Floats:
        inverse = divide(1.0, totals[2] + self.power * totals[0])
        return np.array([-inverse, divide(1.0, totals[1]), divide(totals[0] * inverse - 1, totals[2])])


class Atkinson(LogShortfall):
    """The power is 1 less the aversion to inequality."""

    def finish(self, totals: Floats) -> Floats:
        return -np.expm1(-super().finish(totals))

    def gradient(self, totals: Floats) -> Floats:
        return super().gradient(totals) * (1 - self.finish(totals))

"""What a variance is given: a smooth function of weighted totals in groups."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting
from surveyframe.variance.rows import Groups


@dataclass(eq=False)
class Statistic(ABC):
    """Row scores, and how their weighted totals in each group become that group's estimate."""

    groups: Groups
    #: Unweighted values by row; None stands for a column of ones. Rows left out hold 0.
    columns: Sequence[NDArray[Any] | None]
    #: Where each row stands for many (see `inference.folds`): the sums of weight times value, for each column.
    presummed: Sequence[Floats] | None = field(default=None, kw_only=True)
    #: Likewise the totals under supplied replicate weights: (column, replicate, group).
    replicated: Floats | None = field(default=None, kw_only=True)
    #: So many last columns are wanted only for their `totals`, and `finish` ignores them.
    carried: int = field(default=0, kw_only=True)

    #: Estimates are shares within each run of this many groups; 0 if they are not.
    block = 0
    #: Whether the estimate is relative to the weights, and so has no variance within one PSU.
    relative = True

    @abstractmethod
    def finish(self, totals: Floats) -> Floats:
        """Estimates (..., group) from totals (column, ..., group). NaN where there is none."""

    @abstractmethod
    def gradient(self, totals: Floats) -> Floats:
        """The derivatives (column, group) of the estimates by their own totals, a share's denominator held fixed."""

    def estimate(self, totals: Floats) -> Floats:
        """The estimates from the full sample's totals."""
        return self.finish(totals)

    def refitted(self, weights: Floats, done: dict[Any, Floats]) -> Floats:
        """The estimates under other weights for the whole sample. `done` holds what other statistics have refitted."""
        raise NotImplementedError

    @property
    def refits(self) -> bool:
        """Whether replicates use `refitted`, and not `finish`."""
        return False

    def weighted(self, column: int) -> Floats:
        if self.presummed is not None:
            return self.presummed[column]
        values, weights = self.columns[column], self.groups.rows.weights
        return weights if values is None else weights * values

    def unit_totals(self, units: Nesting | None) -> list[Floats]:
        """Each column's weighted totals, laid out as `groups.binning(units).cells`."""
        groups = self.groups
        binning = groups.binning(units)
        sums = [
            groups.remember(("weights", units), lambda: binning.sum(groups.rows.weights))
            if values is None and self.presummed is None
            else binning.sum(self.weighted(column))
            for column, values in enumerate(self.columns[: len(self.columns) - self.carried])
        ]
        return sums + [np.zeros(sums[0].shape)] * self.carried if self.carried else sums

    def totals(self) -> Floats:
        if self.presummed is not None:
            return np.array([self.groups.total(sums) for sums in self.presummed])
        return np.array([self.groups.weighted_total(values) for values in self.columns])


@dataclass(eq=False)
class Influenced(Statistic):
    """An estimate that is no function of totals. Its column is each row's influence: the derivative in its weight."""

    #: By group.
    value: Floats
    #: From other weights for the rows to the estimates; NaN where there are none. Without it, replicates take the
    #: totals of the influence values.
    refit: Callable[[Floats], Floats] | None = None
    #: Where several statistics share a `refit` that gives (statistic, group), this one's place among them.
    place: int = 0
    relative: bool = True

    def estimate(self, totals: Floats) -> Floats:
        return self.value.copy()

    def finish(self, totals: Floats) -> Floats:
        return self.value + (totals[0] - self.totals()[0])

    def gradient(self, totals: Floats) -> Floats:
        return np.ones(totals.shape)

    @property
    def refits(self) -> bool:
        return self.refit is not None

    def refitted(self, weights: Floats, done: dict[Any, Floats]) -> Floats:
        assert self.refit is not None
        if self.refit not in done:
            done[self.refit] = np.atleast_2d(self.refit(self.groups.rows.pick(weights)))
        return done[self.refit][self.place]

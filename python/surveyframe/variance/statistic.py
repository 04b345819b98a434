"""What a variance is given: a smooth function of weighted totals in groups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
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
    #: Where each row stands for many (see `inference.streaming`): the sums of weight times value, for each column.
    presummed: Sequence[Floats] | None = field(default=None, kw_only=True)
    #: Likewise the totals under supplied replicate weights: (column, replicate, group).
    replicated: Floats | None = field(default=None, kw_only=True)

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

    def weighted(self, column: int) -> Floats:
        if self.presummed is not None:
            return self.presummed[column]
        values, weights = self.columns[column], self.groups.rows.weights
        return weights if values is None else weights * values

    def unit_totals(self, units: Nesting | None) -> list[Floats]:
        """Each column's weighted totals, laid out as `groups.binning(units).cells`."""
        groups = self.groups
        binning = groups.binning(units)
        return [
            groups.remember(("weights", units), lambda: binning.sum(groups.rows.weights))
            if values is None and self.presummed is None
            else binning.sum(self.weighted(column))
            for column, values in enumerate(self.columns)
        ]

    def totals(self) -> Floats:
        if self.presummed is not None:
            return np.array([self.groups.total(sums) for sums in self.presummed])
        return np.array([self.groups.weighted_total(values) for values in self.columns])

"""What each kind of design needs when its rows come a batch at a time.

A batch is read as one sample, with some rows carried in front of it. Those stand for the rows seen so far.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.formula.terms import Term
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting
from surveyframe.numerics.linalg import independent_columns
from surveyframe.variance.replicate_weights import Columns, ReplicateWeights
from surveyframe.variance.replicated import Replicated
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.statistic import Statistic

if TYPE_CHECKING:
    from surveyframe.design.structure import Structure
    from surveyframe.design.supplied import Supplied


class Batching(ABC):
    #: The rows are the sampling units. So each stratum's are counted, and a variance reads them again.
    rereads = False
    #: The weights follow from counts of units, which take a pass of their own.
    counts_first = False
    #: All the rows of one of `units` have the same sampling fraction.
    fractions_by_unit = True
    #: How many replicates come with the rows.
    replicates = 0

    @abstractmethod
    def build(self, frame: pl.DataFrame, carried: int, sizes: Floats | None, learnt: Floats | None) -> Sample:
        """If it `rereads`, `sizes` says for how many sampled rows each row stands, once that is known."""

    @abstractmethod
    def units(self, sample: Sample) -> Nesting | None:
        """The rows whose sums must be kept apart."""

    def replicate_totals(self, sample: Sample, statistics: Sequence[Statistic]) -> list[Floats] | None:
        """The fresh rows' totals (column, replicate, group), unless the sums by unit will give them."""
        return None

    def replicate_weights(self, sample: Sample, replicate: int) -> Floats:
        """With 0 for the carried rows."""
        return _replicated(sample).replicates.column(replicate)

    def learn(self, learnt: Floats | None, fresh: pl.DataFrame) -> Floats | None:
        """What else the design must know of all the rows. That of two parts adds up."""
        return None


@dataclass(frozen=True, eq=False)
class OfStages(Batching):
    recipe: "Structure"
    rereads: bool
    counts_first: bool

    @classmethod
    def of(cls, recipe: "Structure") -> Batching | None:
        joint = recipe.joint
        if joint is not None and not (recipe.ids and recipe.probs and joint.rule != "matrix"):
            return None  # each row would keep its own probability, or its place in the matrix
        counted = bool(recipe.fpc) or recipe.population_size is not None
        return cls(recipe, not recipe.ids, counted and not recipe.weights_by_row)

    def build(self, frame: pl.DataFrame, carried: int, sizes: Floats | None, learnt: Floats | None) -> Sample:
        return self.recipe.build(frame, sizes)

    def units(self, sample: Sample) -> Nesting | None:
        sampling = sample.variance.sampling
        assert sampling is not None
        return sampling.units or sampling.stages[0].strata


@dataclass(frozen=True, eq=False)
class OfReplicates(Batching):
    """It learns the cross-products of enough replicate weights to give their rank."""

    recipe: "Supplied"
    fractions_by_unit: bool
    replicates: int

    @classmethod
    def of(cls, recipe: "Supplied") -> Batching | None:
        by_position = isinstance(recipe.replicates, np.ndarray)
        return None if by_position else cls(recipe, not isinstance(recipe.sampling_fraction, Term), len(recipe.rscales))

    def build(self, frame: pl.DataFrame, carried: int, sizes: Floats | None, learnt: Floats | None) -> Sample:
        recipe = self.recipe
        if learnt is not None:
            recipe = replace(recipe, df=independent_columns(learnt).sum() - 1.0)
        sample = recipe.build(frame, trusted=True)
        variance, table = _replicated(sample), recipe.table(frame.slice(carried))
        count, weights = len(recipe.rscales), sample.weights
        fresh = Columns(count, weights[carried:], table.read, table.read_all, recipe.combined)
        return replace(sample, variance=replace(variance, replicates=_Fresh(count, weights, fresh)))

    def units(self, sample: Sample) -> Nesting | None:
        return None if sample.reserve is None else Nesting(sample.reserve.astype(np.intp), 2)

    def replicate_totals(self, sample: Sample, statistics: Sequence[Statistic]) -> list[Floats] | None:
        return _replicated(sample).totals(statistics)

    def learn(self, learnt: Floats | None, fresh: pl.DataFrame) -> Floats | None:
        if learnt is None:
            self.recipe.build(fresh.head(2 * len(self.recipe.rscales)))  # checks the replicates' scale
        if self.recipe.df is not None:
            return None
        if learnt is not None and independent_columns(learnt).all():
            return learnt
        return self.recipe.table(fresh).span(0.0 if learnt is None else learnt)[0]


def _replicated(sample: Sample) -> Replicated:
    assert isinstance(sample.variance, Replicated)
    return sample.variance


@dataclass(frozen=True, eq=False)
class _Fresh(ReplicateWeights):
    """The weights of a batch's own rows. The carried rows, which were summed before, have 0."""

    fresh: Columns

    @property
    def _carried(self) -> int:
        return len(self.weights) - len(self.fresh.weights)

    def column(self, replicate: int) -> Floats:
        return np.concatenate([np.zeros(self._carried), self.fresh.column(replicate)])

    def matrix(self, order: Literal["c", "fortran"]) -> Floats:
        return np.vstack([np.zeros((self._carried, self.count)), self.fresh.matrix(order)])

    def totals(self, statistics: Sequence[Statistic]) -> list[Floats]:
        """From the columns in place, which putting the carried rows in front would copy."""
        rows, carried = statistics[0].groups.rows, self._carried
        start = carried if rows.index is None else int(np.searchsorted(rows.index, carried))
        if start == len(rows):
            return [np.zeros((len(each.columns), self.count, each.groups.size)) for each in statistics]
        index = None if rows.index is None else rows.index[start:] - carried
        own = Rows(index, rows.weights[start:], len(self.fresh.weights))
        groups = {
            each.groups: Groups(own, None if (codes := each.groups.codes) is None else codes[start:], each.groups.size)
            for each in statistics
        }
        columns = {id(values): values[start:] for each in statistics for values in each.columns if values is not None}
        return self.fresh.totals(
            [
                replace(each, groups=groups[each.groups], columns=[columns.get(id(values)) for values in each.columns])
                for each in statistics
            ]
        )

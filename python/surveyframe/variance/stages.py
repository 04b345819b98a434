"""The structure of a sample drawn in stages, and the variance formula that follows from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from surveyframe.errors import DesignError, listing
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.variance.base import Support
from surveyframe.variance.forms import Form, Spread
from surveyframe.variance.joint import Joint
from surveyframe.variance.rows import Groups, Rows

LonelyRule: TypeAlias = Literal["fail", "remove", "certainty", "adjust", "average"]
LONELY_RULES = get_args(LonelyRule)


@dataclass(frozen=True, eq=False)
class Stage:
    """Units drawn within strata, which lie within the units of the stage before."""

    #: Each row's unit; None if the rows are the units.
    rows: Nesting | None
    #: Each unit's stratum.
    strata: Nesting
    #: Each stratum's unit at the stage before; all 0 at the first.
    parents: Nesting
    #: Each unit's sampling fraction or inclusion probability; None if drawn with replacement.
    fraction: Floats | None
    #: Names some strata, for a message.
    describe: Callable[[Ints], list[Any]]

    @property
    def size(self) -> int:
        return len(self.strata.codes)

    def at_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.rows is None else values[self.rows.codes]

    @cached_property
    def certain(self) -> Bools:
        return np.zeros(self.size, dtype=np.bool_) if self.fraction is None else self.fraction >= 1

    @cached_property
    def lonely(self) -> Bools:
        """By unit: it is alone in its stratum, and others could have been drawn."""
        alone = self.strata.counts == 1
        return alone[self.strata.codes] & ~self.certain if alone.any() else np.zeros(self.size, dtype=np.bool_)

    @cached_property
    def unit_parents(self) -> Nesting:
        return Nesting(self.parents.codes[self.strata.codes], self.parents.size)


@dataclass(frozen=True, eq=False)
class Sampling:
    """The stages that bear on the variance: the first, and each whose stage before has a sampling fraction."""

    stages: tuple[Stage, ...]
    lonely_psu: str = "fail"
    joint: Joint | None = None

    @property
    def units(self) -> Nesting | None:
        """Each row's finest unit."""
        return self.stages[-1].rows

    @cached_property
    def nestings(self) -> list[Nesting | None]:
        """For each stage, how the finest units lie in its units."""
        found: list[Nesting | None] = [None]
        for stage in reversed(self.stages[1:]):
            finer, parents = found[0], stage.unit_parents
            found.insert(0, parents if finer is None else Nesting(parents.codes[finer.codes], parents.size))
        return found

    @cached_property
    def reaches(self) -> list[Floats | float]:
        """For each stage's units, the product of the sampling fractions of the stages before."""
        found: list[Floats | float] = [1.0]
        for earlier, stage in zip(self.stages, self.stages[1:], strict=False):
            assert earlier.fraction is not None
            found.append((found[-1] * earlier.fraction)[stage.unit_parents.codes])
        return found

    @cached_property
    def forms(self) -> list[Form]:
        return [form for index in range(len(self.stages)) for form in self.stage_forms(index)]

    @cached_property
    def row_diagonal(self) -> Floats:
        """By row, the coefficient of its own square in the variance."""
        diagonal = np.zeros(self.stages[-1].size)
        for form in self.forms:
            diagonal += form.diagonal() if form.units is None else form.diagonal()[form.units.codes]
        return self.stages[-1].at_rows(diagonal)

    def stage_forms(self, index: int) -> Iterator[Form]:
        stage, units = self.stages[index], self.nestings[index]
        lonely = self.lonely(index)
        inflation: Floats | float = self.reaches[index]
        if lonely.any() and self.lonely_psu == "average":
            inflation = inflation * self._average_inflation(stage, lonely)
        if index == 0 and self.joint is not None:
            assert stage.fraction is not None
            yield from self.joint.forms(units, stage.strata, stage.fraction, inflation)
        else:
            counts = stage.strata.counts
            scale = (counts / np.maximum(counts - 1, 1))[stage.strata.codes]
            if stage.fraction is not None:
                scale *= 1 - stage.fraction
            yield Spread(units, scale if isinstance(inflation, float) else scale * inflation, stage.strata)
        if lonely.any() and self.lonely_psu == "adjust":
            unsampled = 1.0 if stage.fraction is None else 1 - stage.fraction
            yield Spread(units, lonely * unsampled * inflation, stage.unit_parents)

    def lonely(self, index: int) -> Bools:
        """The stage's lonely units, unless the rule is to refuse them."""
        stage = self.stages[index]
        lonely = self.joint.lonely(stage.strata, stage.certain) if index == 0 and self.joint else stage.lonely
        if index:
            lonely = lonely & (self.reaches[index] > np.float64(0))
        if self.lonely_psu == "fail" and lonely.any():
            strata = stage.strata.codes[lonely]
            raise DesignError(
                f"{len(strata)} of the strata at stage {index + 1} have only one sampled unit, so their variance is "
                f"unknown: {listing(stage.describe(strata[:9]))}. Merge each with a neighbour, or set lonely_psu= to "
                "'adjust', 'average', 'remove' or 'certainty'. For a subpopulation, filter the design and not the data."
            )
        return lonely

    def _average_inflation(self, stage: Stage, lonely: Bools) -> Floats:
        """Lonely strata get the average variance of the others within the same parent."""
        strata = stage.parents.counts
        others = strata - stage.unit_parents.sum(lonely)
        if not others.all():
            raise DesignError("lonely_psu='average' has no stratum with two units to average over. Use 'adjust'.")
        return (strata / others)[stage.unit_parents.codes]

    @cached_property
    def psu_spread(self) -> Spread:
        return Spread(self.nestings[0], np.ones(self.stages[0].size), self.stages[0].strata)

    def sampling_fractions(self, stages: int) -> Floats | None:
        """By row, the share of its own noise that the first so many stages' formulas leave out."""
        ignored = self.lonely_psu in ("remove", "certainty") and self.lonely(0).any()
        if self.stages[0].fraction is None and not ignored:
            return None
        missed: Any = 1.0
        for index, stage in enumerate(self.stages[:stages]):
            caught = self.reaches[index] * (np.ones(stage.size) if stage.fraction is None else 1 - stage.fraction)
            if self.lonely_psu in ("remove", "certainty"):
                caught[self.lonely(index)] = 0
            missed = missed - stage.at_rows(caught)
        return np.maximum(missed, 0)

    @cached_property
    def _all_fractions(self) -> Floats | None:
        return self.sampling_fractions(len(self.stages))

    @property
    def has_fpc(self) -> bool:
        """Whether the formula leaves out part of any row's own noise."""
        return self._all_fractions is not None

    def row_fractions(self, rows: Rows) -> Floats | None:
        return None if self._all_fractions is None else rows.pick(self._all_fractions)

    def support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        if counts is None:
            return groups.remember(self, lambda: self._support(groups, None))
        return self._support(groups, counts)

    def _support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        first = self.stages[0]
        binning = groups.binning(first.strata if first.rows is None else first.rows)
        cells, sizes = binning.cells, binning.sum(counts)
        rows, held = cells.sum_by_key(sizes), sizes > 0
        if first.rows is None:
            psus, strata = rows, cells.sum_by_key(held)
        else:
            merged = cells.merge_units(first.strata)
            psus, strata = cells.sum_by_key(held), merged.cells.sum_by_key(merged.sum(held) > 0)
        single = psus == 1
        if first.fraction is not None and single.any():
            sampled = groups.rows.pick(first.at_rows(~first.certain))
            single &= groups.total(sampled if counts is None else sampled * counts) > 0
        return Support(rows, psus - strata, single)

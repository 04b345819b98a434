"""Replicating a later phase.

Replicates of the first phase that redo the step catch the phase's variance, except for the share that an fpc takes
out (Kim, Navarro and Fuller 2006). For that share, each unit that the phase took is moved up or down by a sign: at
random within a bootstrap's own replicates, and otherwise in further replicates that are balanced like Fay's.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.numerics.groups import any_by
from surveyframe.numerics.hadamard import hadamard
from surveyframe.variance.phases import Phase
from surveyframe.variance.replicate_weights import ReplicateWeights
from surveyframe.variance.stages import Sampling

# Further replicates where the phase has all of a row's variance, and in proportion where it has less.
_MOST_ADDED = 499
_LARGEST_SHIFT = 0.5


@dataclass(frozen=True, eq=False)
class Redraw:
    """The factors by which replicates move a phase's units."""

    units: Nesting | None
    size: int
    #: The units that move, and how far.
    moved: Ints
    shifts: Floats
    #: "within", "around" or "across": how the units lie to the PSUs.
    overlap: str
    seed: tuple[int, int]
    #: Balanced signs (added replicate, column), which units share in turn; None for random signs.
    signs: NDArray[np.int8] | None = None
    #: The first replicate in which units move.
    start: int = 0

    def factors(self, replicate: int) -> Floats | float:
        if replicate < self.start:
            return 1.0
        if self.signs is None:
            signs = _random_signs([*self.seed, replicate], len(self.moved))
        else:
            signs = np.resize(self.signs[replicate - self.start], len(self.moved))
        factors = np.ones(self.size)
        factors[self.moved] += signs * self.shifts
        return factors if self.units is None else factors.take(self.units.codes)


@dataclass(frozen=True, eq=False)
class Extended(ReplicateWeights):
    """Replicates, followed by some that equal the full sample."""

    earlier: ReplicateWeights

    def column(self, replicate: int) -> Floats:
        return self.earlier.column(replicate) if replicate < self.earlier.count else self.weights

    def copies(self, replicate: int) -> Floats:
        return self.earlier.copies(replicate) if replicate < self.earlier.count else np.ones(len(self.weights))

    def first_phase(self, replicate: int | None) -> Floats | None:
        return self.earlier.first_phase(None if replicate is None or replicate >= self.earlier.count else replicate)


class Missed(NamedTuple):
    """By row, the share of its unit's variance in a phase that replicates of the earlier ones leave out."""

    share: Floats | None
    overlap: str
    #: Each replicate takes all the rows of a unit equally often.
    whole: bool


def missed(phase: Phase, replicates: ReplicateWeights, sampling: Sampling | None, fractions: Floats | None) -> Missed:
    """`fractions` is that share for single rows. For a unit that replicates split, it errs on the large side."""
    units, everything = phase.units, np.ones(len(phase.chance))
    if units is None:
        return Missed(fractions, "within", True)
    rows = np.flatnonzero(phase.chance < 1)
    if sampling is None:
        whole = all(_constant(replicates.copies(number), units, rows) for number in range(replicates.count))
        return Missed(fractions, "within", True) if whole else Missed(everything, "across", False)
    numbers = [stage.at_rows(np.arange(stage.size)) for stage in sampling.stages]
    depth = sum(_constant(number, units, rows) for number in numbers)
    if depth == len(numbers):
        return Missed(fractions, "within", True)
    if depth:
        return Missed(sampling.sampling_fractions(depth), "within", False)
    psus = sampling.stages[0].rows
    return Missed(everything, "around" if psus is None or _constant(units.codes, psus, rows) else "across", False)


def _constant(values: NDArray[np.intp] | Floats, units: Nesting, rows: Ints) -> bool:
    codes, values = units.codes[rows], values[rows]
    return bool(np.abs(any_by(codes, values, units.size)[codes] - values).max(initial=0) < 1e-3)


def in_bootstrap(phase: Phase, gap: Missed, after: Floats, spread: float, seed: tuple[int, int]) -> Redraw | None:
    """`spread` is the variance's factor on a replicate's mean square, which is 1 unless the factors were shrunk."""
    assert gap.share is not None
    # The factors multiply, so the earlier ones inflate this variance by their second moment.
    variances = gap.share * (1 - phase.chance) / np.maximum(spread + 1 - gap.share, 1)
    size, moved, variances = _by_unit(phase, variances * (phase.scale > 0), after)
    return Redraw(phase.units, size, moved, np.sqrt(variances), gap.overlap, seed) if len(moved) else None


def in_added(
    phase: Phase, gap: Missed, after: Floats, start: int, seed: tuple[int, int]
) -> tuple[Redraw, float] | None:
    """The moves, and the factor on the squares of the added replicates."""
    assert gap.share is not None
    by_row = gap.share * phase.scale
    size, moved, variances = _by_unit(phase, by_row, after)
    if not len(moved):
        return None
    part = divide_or_zero(by_row, 1 - gap.share + by_row)[after != 0].max()
    signs = hadamard(min(len(moved), math.ceil(_MOST_ADDED * part)) + 1)[:, 1:]
    shrinkage = min(_LARGEST_SHIFT / math.sqrt(variances.max()), 1)
    # Units that share a column have random signs, so that their products cancel on average.
    shifts = shrinkage * np.sqrt(variances) * _random_signs(list(seed), len(moved))
    return Redraw(phase.units, size, moved, shifts, gap.overlap, seed, signs, start), 1 / (len(signs) * shrinkage**2)


def _by_unit(phase: Phase, variances: Floats, after: Floats) -> tuple[int, Ints, Floats]:
    """The number of units, those that were taken and have some variance, and that variance."""
    variances = np.where((after != 0) & (variances > 1e-12), variances, 0)
    if phase.units is not None:
        variances = divide_or_zero(phase.units.sum(variances), phase.units.sum(variances > 0))
    moved = np.flatnonzero(variances)
    return len(variances), moved, variances[moved]


def _random_signs(seed: list[int], count: int) -> NDArray[np.int8]:
    return np.random.default_rng([len(seed), *seed]).integers(0, 2, count, dtype=np.int8) * np.int8(2) - np.int8(1)

"""The variance that a later phase adds: a subsample drawn from the sample, or those who responded.

Let Q be the first phase's formula, D the later phase's, and z the weighted values of the rows that it took. The
unbiased variance (Särndal, Swensson and Wretman 1992, 9.3) is z'Qz + z'((1 - Q) * D)z, with the product taken entry
by entry: Q already catches part of the later phase's noise, and the second term is the rest. D is a sum of blocks of
rank one, so that term needs only totals by block.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.numerics.groups import any_by, compact, cross
from surveyframe.variance.base import Support
from surveyframe.variance.forms import Diagonal, Form, Scaled
from surveyframe.variance.rows import Groups
from surveyframe.variance.stages import Sampling


@dataclass(frozen=True, eq=False)
class Blocks:
    """The matrix with scale * factor_i * factor_j for rows i and j of one group, and 0 elsewhere."""

    #: None if each row is a group.
    groups: Nesting | None
    #: By row, and the same throughout a group.
    scale: Floats
    factor: Floats | None = None

    def diagonal(self) -> Floats:
        return self.scale if self.factor is None else self.scale * self.factor**2

    def times(self, other: "Blocks") -> "Blocks":
        """The product, entry by entry."""
        if self.groups is None or other.groups is None:
            return Blocks(None, self.diagonal() * other.diagonal())
        codes, outer, _ = cross(self.groups.codes, self.groups.size, other.groups.codes, other.groups.size)
        factors = [factor for factor in (self.factor, other.factor) if factor is not None]
        return Blocks(Nesting(codes, len(outer)), self.scale * other.scale, np.prod(factors, 0) if factors else None)

    def missed_by(self, sampling: Sampling, rows: Ints, whole: float = 1.0) -> Iterator[Form]:
        """Forms on the rows, whose sum is this matrix times `whole` - Q. Only `rows` may have values other than 0."""
        if self.groups is None:
            yield Diagonal(None, self.scale * (whole - sampling.row_diagonal))
            return
        scale = any_by(self.groups.codes[rows], self.scale[rows], self.groups.size)
        forms: list[Form] = [Diagonal(self.groups, whole * scale)] if whole else []
        for form in sampling.forms:
            forms += form.within(sampling.units, self.groups, -scale)
        yield from forms if self.factor is None else (Scaled(None, form, self.factor) for form in forms)


@dataclass(frozen=True, eq=False)
class Phase:
    """A selection from the sample. Its arrays span the whole sample, where rows that it leaves alone are certain."""

    #: The units that were taken or left whole; None if they are the rows.
    units: Nesting | None
    #: By row, the chance of being taken.
    chance: Floats
    #: By row: 1 - chance, times m / (m - 1) where a mean of m units is taken out.
    scale: Floats
    #: The rest of D, where the number taken in each stratum was fixed.
    centring: Blocks | None = None
    #: The strata and units of a subsample, which limit the degrees of freedom. None for nonresponse.
    drawn: Sampling | None = None

    @property
    def blocks(self) -> list[Blocks]:
        return [Blocks(self.units, self.scale), *filter(None, [self.centring])]

    def limit(self, support: Support, groups: Groups, counts: NDArray[Any] | None) -> Support:
        """An estimate rests on no more units than this phase drew."""
        if self.drawn is None:
            return support
        own = self.drawn.support(groups, counts)
        if not ((own.df < support.df) | own.single_psu).any():
            return support
        uncertain = groups.rows.pick(self.chance) < 1
        affected = groups.total(uncertain if counts is None else uncertain * counts) > 0
        df = np.where(affected, np.minimum(support.df, own.df), support.df)
        return Support(support.rows, df, support.single_psu | own.single_psu)


def phase_forms(sampling: Sampling, phases: Sequence[tuple[Phase, Bools]]) -> Iterator[list[Form]]:
    """For each phase, given with the rows that it took, the forms of what the earlier formulas miss of it."""
    caught: list[Blocks] = []  # 1 less the product of the earlier phases' 1 - D
    for phase, taken in phases:
        rows = np.flatnonzero(taken)
        overlaps = [_negated(earlier.times(own)) for earlier in caught for own in phase.blocks]
        missed = _merged([*phase.blocks, *overlaps], rows)
        yield _joined(form for blocks in missed for form in blocks.missed_by(sampling, rows))
        caught = _merged([*caught, *missed], rows) if caught else missed


def pair_forms(sampling: Sampling, phase: Phase, taken: Bools) -> list[Form]:
    """-Q * D. Added to Q, it estimates the first phase's formula from the pairs of rows that the phase took."""
    rows = np.flatnonzero(taken)
    return _joined(form for blocks in _merged(phase.blocks, rows) for form in blocks.missed_by(sampling, rows, 0))


def _negated(blocks: Blocks) -> Blocks:
    return Blocks(blocks.groups, -blocks.scale, blocks.factor)


def _merged(terms: Iterable[Blocks], rows: Ints) -> list[Blocks]:
    """Terms that group these rows alike are added up, or each wave of nonresponse would double their number."""
    found: list[Blocks] = []
    for term in terms:
        if not term.scale[rows].any():
            continue
        for index, other in enumerate(found):
            if term.factor is None and other.factor is None and _alike(term.groups, other.groups, rows):
                found[index] = Blocks(other.groups, other.scale + term.scale)
                break
        else:
            found.append(term)
    return found


def _alike(first: Nesting | None, second: Nesting | None, rows: Ints) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(compact(first.codes[rows], first.size)[0], compact(second.codes[rows], second.size)[0])


def _joined(forms: Iterable[Form]) -> list[Form]:
    """The same sum, with one pass for all the forms on single rows."""
    scales, others = [], []
    for form in forms:
        if isinstance(form, Diagonal) and form.units is None:
            scales.append(form.scale)
        else:
            others.append(form)
    return [Diagonal(None, sum(scales[1:], scales[0])), *others] if scales else others

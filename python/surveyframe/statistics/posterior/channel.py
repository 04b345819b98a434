"""The chance of each answer given an amount, for a device z = S y + T whose distributions are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surveyframe.devices.draws import ONE, box
from surveyframe.devices.linear import Branch, Pairs
from surveyframe.numerics.arrays import Floats

#: A branch with more combinations of cards than this is treated as continuous.
_MOST_PAIRS = 2_048
#: Fibonacci numbers: the points that stand for a branch with one random number, with two, and in a first guess.
_POINTS = {1: 610, 2: 1_597}
_FEW_POINTS = 34
_GOLDEN = (math.sqrt(5) - 1) / 2
#: The relative error that arithmetic may leave in an answer.
ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Channel:
    #: The branches where S is not 0: those whose cards can all be listed, and the others.
    listed: Sequence[Branch]
    blurred: Sequence[Branch]
    #: The branches where S is 0, whose answers say nothing of the amount.
    forced: Sequence[Branch]

    @classmethod
    def of(cls, branches: Sequence[Branch]) -> "Channel":
        informative, forced = _by_multiplier(branches)
        listed = [branch for branch in informative if branch.size <= _MOST_PAIRS]
        return cls(listed, [branch for branch in informative if branch.size > _MOST_PAIRS], forced)

    @cached_property
    def cards(self) -> Pairs:
        """The listed pairs (S, T). Through these, people with one amount give tied answers."""
        return _joined([branch.pairs() for branch in self.listed])

    @cached_property
    def blur(self) -> Pairs:
        """Pairs that stand for the other branches."""
        varying = [sum(draw.size > 1 for draw in branch.draws) for branch in self.blurred]
        return _joined([_lattice(branch, _POINTS[count]) for branch, count in zip(self.blurred, varying, strict=True)])

    @cached_property
    def typical(self) -> Pairs:
        """The cards and a few pairs of the blur, none far out in a tail."""
        return _joined([self.cards, *(_lattice(branch, _FEW_POINTS, tails=False) for branch in self.blurred)])

    @cached_property
    def at_zero(self) -> Pairs:
        """The pairs through which amounts of 0 give tied answers, as they do if only S is continuous."""
        scaled = [replace(branch, times=ONE) for branch in self.blurred if branch.shift.is_zero]
        return _joined([self.cards, *(branch.pairs() for branch in scaled if branch.size <= _MOST_PAIRS)])

    @cached_property
    def marked_answers(self) -> Floats:
        """The answers that have a positive probability even if the amounts other than 0 are continuous."""
        forced = [branch.plus.points()[0] for branch in self.forced if branch.size <= _MOST_PAIRS]
        return np.unique(np.concatenate([self.at_zero.plus, *forced]))

    def forced_below(self, z: Floats) -> Floats:
        """The chance of a forced answer at or below each z."""
        return sum((branch.chance * branch.plus.cdf(z) for branch in self.forced), np.zeros(len(z)))


def candidates(pairs: Pairs, z: Floats) -> Floats:
    """The amount that would give each answer (row) with each pair (column)."""
    rest = z[:, None] - pairs.plus
    rest[np.abs(rest) <= ROUNDING * np.abs(pairs.plus)] = 0
    return rest / pairs.times


def _joined(parts: Sequence[Pairs]) -> Pairs:
    pairs = Pairs.joined([Pairs(*np.zeros((3, 0))), *parts])
    return Pairs(*(column[pairs.times != 0] for column in pairs))


def _by_multiplier(branches: Sequence[Branch]) -> tuple[list[Branch], list[Branch]]:
    """The branches, split into the part where S is not 0 and the part where it is."""
    informative, forced = [], []
    for branch in branches:
        cards, chances = branch.times.cards, branch.times.chances
        if cards is None or chances is None or cards.all():
            informative.append(branch)
            continue
        blank = float(chances[cards == 0].sum())
        forced.append(Branch(branch.chance * blank, box(np.zeros(1)), branch.plus))
        if cards.any():
            others = box(cards[cards != 0], chances[cards != 0])
            informative.append(replace(branch, chance=branch.chance * (1 - blank), times=others))
    return informative, forced


def _lattice(branch: Branch, count: int, tails: bool = True) -> Pairs:
    """Quantiles paired by a Fibonacci lattice, so that each random number still takes `count` values.

    With `tails` they crowd towards the ends, or one unlucky draw would look like proof of a negative amount.
    """
    ranks, chances, values = np.arange(count), np.ones(count), []
    for draw in branch.draws:
        shares = (ranks + 0.5) / count
        if tails and draw.size > 1:
            shares, chances = shares**2 * (3 - 2 * shares), chances * shares * (1 - shares)
        values.append(draw.quantiles(shares))
        if draw.size > 1:
            ranks = ranks * round(count * _GOLDEN) % count
    times, plus, shift = values
    return Pairs(times, times * shift + plus, branch.chance * chances / chances.sum())

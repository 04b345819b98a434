"""Answers counted in narrow classes, so that the work of a fit hardly grows with the sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.devices.linear import Pairs
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.statistics.posterior.bins import Bins, even_steps, every_multiple, typical_size, weighted_quantiles
from surveyframe.statistics.posterior.channel import ROUNDING, Channel
from surveyframe.statistics.posterior.heaps import spacing

#: Classes are cut evenly between a few quantiles. Cut at every few answers, they would follow the sample's noise.
_BETWEEN_QUANTILES = 8
_NEGLIGIBLE = 1e-14


@dataclass(frozen=True, eq=False)
class Arm:
    """The rows that answered through one device."""

    channel: Channel
    rows: Ints
    #: The distinct answers in rising order, each row's position among them, and their shares of all arms' weight.
    answers: Floats
    codes: Ints
    weights: Floats

    @classmethod
    def of(cls, channel: Channel, rows: Ints, z: Floats, weights: Floats) -> "Arm":
        answers, codes = np.unique(z, return_inverse=True)
        return cls(channel, rows, answers, codes, sum_by(codes, weights, len(answers)))

    @cached_property
    def resolution(self) -> float | None:
        """The spacing of the answers and cards."""
        return spacing(np.concatenate([self.answers, self.channel.marked_answers]))

    @cached_property
    def scale(self) -> float:
        every = len(self.answers) // 2_000 + 1
        return typical_size(self.answers[::every], np.ones(len(self.answers[::every])))

    @property
    def tied(self) -> Floats:
        """Each answer's share of this arm, less that of one of its rows."""
        return self.weights * (1 - 1 / np.bincount(self.codes)) / self.weights.sum()


@dataclass(frozen=True, eq=False)
class Tally:
    """Class j of an arm's answers ends at cuts[j], and the last has no end. No answer lies on a cut."""

    arm: Arm
    cuts: Floats

    @classmethod
    def of(cls, arm: Arm, atoms: Floats, count: int) -> "Tally":
        """About `count` classes, and one for each answer that an atom or a forced card makes common."""
        answers, step, cards = arm.answers, arm.resolution, arm.channel.cards
        quantiles = weighted_quantiles(answers, arm.weights, max(count // _BETWEEN_QUANTILES, 3))
        by_weight = np.linspace(quantiles[:-1], quantiles[1:], _BETWEEN_QUANTILES, endpoint=False).ravel()
        cuts = _merged(by_weight, even_steps(answers[0], answers[-1], arm.scale, count // 4))
        # The open-ended classes stay empty, or the least answer would fit amounts far below all others.
        cuts = np.append(cuts[cuts > answers[0]], [answers[0] - _first_gap(cuts, arm.scale), answers[-1]])
        marked = np.append(arm.channel.marked_answers[: 2 * count], np.outer(atoms, cards.times) + cards.plus)
        marked = marked[: 3 * count]
        if step is None:
            slack, nudge = (ROUNDING * (np.abs(values) + arm.scale) for values in (marked, cuts))
            return cls(arm, np.unique(np.concatenate([cuts + 3 * nudge, marked - slack, marked + slack])))
        cuts, steps = np.append(cuts, every_multiple(quantiles, step, 1.5 * count)), np.rint(marked / step)
        ends = np.concatenate([np.floor(cuts / step), steps - 1, steps])
        return cls(arm, (np.unique(ends) + 0.5) * step)

    @property
    def size(self) -> int:
        return len(self.cuts) + 1

    @cached_property
    def classes(self) -> Ints:
        """Each distinct answer's."""
        counts = np.diff(np.searchsorted(self.arm.answers, self.cuts), prepend=0, append=len(self.arm.answers))
        return np.repeat(np.arange(self.size), counts)

    @cached_property
    def weights(self) -> Floats:
        return sum_by(self.classes, self.arm.weights, self.size)

    @cached_property
    def means(self) -> Floats:
        """The mean answer of each class that has any."""
        held = self.weights > 0
        return sum_by(self.classes, self.arm.weights * self.arm.answers, self.size)[held] / self.weights[held]

    @property
    def ties(self) -> Floats:
        """By class: the chance that two rows give the same answer, beyond what the answers' resolution brings."""
        arm = self.arm
        alone = arm.weights**2 / np.bincount(arm.codes)
        same = sum_by(self.classes, arm.weights**2 - alone, self.size)
        if arm.resolution is None:
            return same
        possible = np.diff(self.cuts, prepend=-np.inf, append=np.inf) / arm.resolution
        return same - (self.weights**2 - sum_by(self.classes, alone, self.size)) / possible

    def chances(self, bins: Bins, pairs: Pairs) -> Floats:
        """The chance (class, bin) that a person draws one of the pairs and answers in the class."""
        if not len(pairs.times):
            return np.zeros((self.size, bins.size))
        chances = np.diff(bins.answers_below(pairs, self.cuts), axis=0, prepend=0, append=pairs.chances.sum())
        return np.where(chances > _NEGLIGIBLE, chances, 0)

    @cached_property
    def forced(self) -> Floats:
        """The chance of a forced answer in each class."""
        channel = self.arm.channel
        return np.diff(channel.forced_below(self.cuts), prepend=0, append=sum(each.chance for each in channel.forced))


def _merged(cuts: Floats, steps: Floats) -> Floats:
    """The cuts, and the steps that lie well between them. A sliver of a class could miss every point of a lattice."""
    gaps = np.abs(steps[:, None] - cuts).min(axis=1)
    return np.append(cuts, steps[gaps > np.gradient(steps) / 3])


def _first_gap(cuts: Floats, scale: float) -> float:
    """Half the distance between the lowest two cuts."""
    distinct = np.unique(cuts)
    return float(max(np.ptp(distinct[:2]) / 2, 10 * ROUNDING * (abs(distinct[0]) + scale)))

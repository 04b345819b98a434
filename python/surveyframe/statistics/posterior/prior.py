"""A smooth first estimate of the hidden distribution, with atoms where the answers show heaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.groups import sum_by
from surveyframe.statistics.posterior.bins import Bins, even_steps, every_multiple, typical_size, weighted_quantiles
from surveyframe.statistics.posterior.channel import candidates
from surveyframe.statistics.posterior.heaps import amount_unit, heaped_amounts, spacing
from surveyframe.statistics.posterior.tally import Arm, Tally

_MOST_ATOMS = 64
#: The least share of an atom, in standard errors of a share.
_LEAST_ATOM = 0.8
#: The answers of an atom with this share get classes of their own. Small ones would claim other heaps' answers.
_LARGE_ATOM = 0.05
#: Spread over the bins before EM, which could never leave a mass of 0.
_SEED_MASS = 1e-3
#: The chance given to an answer that the bins cannot explain.
_IMPOSSIBLE = 1e-30
#: The log-likelihood by which whole numbers must win to be taken, or lose to be ruled out.
_DECISIVE = 4.0
#: EM steps before that comparison, so that neither side wins by a better start.
_TEST_STEPS = 50
#: Whole numbers are tried if one of them would hold this many standard errors of a share.
_NOTICEABLE = 0.5


@dataclass(frozen=True, eq=False)
class Prior:
    """Masses in bins, and what they predict for the classes of answers, the arms' one after the other."""

    tallies: Sequence[Tally]
    bins: Bins
    masses: Floats
    #: The chance of each class, (class, bin) by the answers that depend on the amount and (class) by forced ones.
    told: Floats
    forced: Floats
    #: Kish's effective number of rows.
    rows: float
    #: The amounts are taken as continuous, but whole numbers would explain the answers as well.
    maybe_whole: bool = False

    @classmethod
    def start(cls, tallies: Sequence[Tally], bins: Bins, masses: Floats, rows: float) -> "Prior":
        told, forced = [], []
        for tally in tallies:
            channel, share = tally.arm.channel, tally.weights.sum()
            told.append(share * (tally.chances(bins, channel.cards) + tally.chances(bins, channel.blur)))
            forced.append(share * tally.forced)
        masses = masses + _SEED_MASS / bins.size
        return cls(tallies, bins, masses / masses.sum(), np.vstack(told), np.concatenate(forced), rows)

    @cached_property
    def observed(self) -> Floats:
        return np.concatenate([tally.weights for tally in self.tallies])

    @cached_property
    def expected(self) -> Floats:
        return self.told @ self.masses + self.forced + _IMPOSSIBLE

    @property
    def scores(self) -> Floats:
        """The chances (bin, class) over the variance of each class's share."""
        return self.told.T * (self.rows / (self.expected + 1e-3 / self.rows))

    @property
    def log_likelihood(self) -> float:
        return self.rows * float(self.observed @ np.log(self.expected))

    @property
    def shows_zeros(self) -> bool:
        """Whether amounts of 0 give answers of their own."""
        return any(len(tally.arm.channel.at_zero.plus) for tally in self.tallies)

    def improved(self, steps: int) -> "Prior":
        """EM. A forced answer says nothing, so each step leaves it out rather than handing it back the prior."""
        seen, masses = self.observed > 0, self.masses
        told, other, observed = self.told[seen], self.forced[seen] + _IMPOSSIBLE, self.observed[seen]
        for _ in range(steps):
            shares = masses * ((observed / (told @ masses + other)) @ told)
            if not (total := shares.sum()) > 0:
                break
            masses = shares / total
        return replace(self, masses=masses)

    def without_negatives(self) -> "Prior":
        """The mass below 0 moved to 0."""
        zero = int(self.bins.holding(np.zeros(1))[0])
        masses = self.masses[zero:].copy()
        masses[0] += self.masses[:zero].sum()
        return replace(
            self, bins=replace(self.bins, edges=self.bins.edges[zero:]), masses=masses, told=self.told[:, zero:]
        )


def fit_prior(arms: Sequence[Arm], rows: float) -> Prior:
    """The arms' weights are positive and sum to 1."""
    sharp = any(arm.channel.listed for arm in arms)
    count = int(np.clip(4 * math.sqrt(rows), 64, 192) * (1 if sharp else 0.5))
    unit = _unit(arms)
    atoms, shares = _atoms(arms, rows)
    tallies = [
        Tally.of(arm, atoms[1:][shares[1:] > _LARGE_ATOM], (3 if arm.channel.listed else 1) * count) for arm in arms
    ]
    signed = Prior.start(tallies, *_first_guess(tallies, atoms, shares, unit, count), rows)
    signed, first = signed.improved(2 * _steps(rows)), signed.without_negatives().improved(2 * _steps(rows))
    if signed.log_likelihood > first.log_likelihood + math.log(rows) + 1:
        first = signed
    prior = _refitted(first, atoms, unit, count)
    if (unit or 0) >= 1 or _largest_whole_share(prior) < _NOTICEABLE / math.sqrt(4 * rows):
        return prior
    return _whole_if_shown(prior, _refitted(first, np.unique(np.rint(atoms)), 1.0, count))


def _steps(rows: float) -> int:
    """Stopping EM early is what keeps the masses smooth."""
    return min(max(round(math.sqrt(rows) / 4), 1), 20)


def _whole_if_shown(continuous: Prior, whole: Prior) -> Prior:
    """Whole numbers must fit about as well as any continuous amounts, and better than themselves spread out.

    The continuous fit alone is no test for them, since it can mimic them with its many more bins.
    """
    gain = whole.log_likelihood - continuous.log_likelihood
    # The second term allows for the error of the lattice that stands for continuous draws.
    if gain < -_DECISIVE - 2e-4 * whole.rows:
        return continuous
    edges = np.where(whole.shows_zeros & (np.abs(whole.bins.edges) == 0.5), 0, whole.bins.edges)
    spread = Prior.start(whole.tallies, Bins(edges, None), whole.masses, whole.rows)
    if whole.improved(_TEST_STEPS).log_likelihood > spread.improved(_TEST_STEPS).log_likelihood + _DECISIVE:
        return whole
    return replace(continuous, maybe_whole=True)


def _unit(arms: Sequence[Arm]) -> float | None:
    """An arm whose answers are blurred has no say."""
    units = [amount_unit(arm.channel, arm.answers, arm.resolution) for arm in arms if not arm.channel.blurred]
    known = [unit for unit in units if unit is not None]
    if not known or len(known) < len(units):
        return None
    return spacing(np.array(known)) if len(known) > 1 else known[0]


def _atoms(arms: Sequence[Arm], rows: float) -> tuple[Floats, Floats]:
    """0 and the heaps that are large beside a standard error, with first guesses of their shares."""
    arm = max(arms, key=lambda arm: arm.weights.sum() * arm.channel.cards.chances.sum())
    amounts, shares = heaped_amounts(arm.channel.cards, arm.answers, arm.tied, _LEAST_ATOM / (2 * math.sqrt(rows)))
    return np.append(0, amounts[:_MOST_ATOMS]), np.append(0.01, shares[:_MOST_ATOMS])


def _first_guess(
    tallies: Sequence[Tally], atoms: Floats, shares: Floats, unit: float | None, count: int
) -> tuple[Bins, Floats]:
    """Every amount that could lie behind an answer, weighted by the chance of the pair that it takes."""
    guesses, chances, ends = [], [], []
    for tally in tallies:
        pairs = tally.arm.channel.typical
        guesses.append(candidates(pairs, tally.means).ravel())
        chances.append(np.outer(tally.weights[tally.weights > 0], pairs.chances).ravel())
        ends.append(candidates(pairs, tally.arm.answers[[0, -1]]).ravel())
    order = np.argsort(np.concatenate(guesses))
    amounts, weights = np.concatenate(guesses)[order], np.concatenate(chances)[order]
    low, high = min(map(np.min, ends)), max(map(np.max, ends))
    margin = 1e-6 * (max(abs(low), abs(high)) or 1)
    quantiles = weighted_quantiles(amounts, weights, count // 2)
    steps = even_steps(low - margin, high + margin, typical_size(amounts, weights) / 2, count // 2)
    bins = Bins.around(np.concatenate([quantiles, steps, every_multiple(quantiles, unit, count)]), atoms, unit)
    masses = sum_by(bins.holding(amounts), weights / weights.sum(), bins.size)
    return bins, _smoothed(bins, masses) + sum_by(bins.holding(atoms), shares, bins.size)


def _smoothed(bins: Bins, masses: Floats) -> Floats:
    """Each bin at the density that it has together with its neighbours; atoms are left alone."""
    wide, masses = ~bins.single, masses.copy()
    if np.count_nonzero(wide) >= 5:
        window, widths = np.array([1, 2, 3, 2, 1]), bins.widths[wide]
        masses[wide] = widths * np.convolve(masses[wide], window, "same") / np.convolve(widths, window, "same")
    return masses


def _refitted(first: Prior, atoms: Floats, unit: float | None, count: int) -> Prior:
    """Fitted again on bins that are narrow where the first fit found the amounts to be."""
    old, masses = first.bins, first.masses
    spread = np.append(0, np.cumsum(np.where(old.widths > 0, masses, 0) + 1e-12))
    quantiles = np.interp(np.linspace(0, spread[-1], 3 * count // 4), spread, old.edges)
    # The other edges widen with the distance from the middle, so that neither tail lies in one wide bin.
    lower, middle, upper = quantiles[np.array([1, 2, 3]) * len(quantiles) // 4]
    scale = upper - lower or 1.0
    steps = middle + even_steps(old.edges[0] - middle, old.edges[-1] - middle, scale, count // 2)
    steps[0] = old.edges[0]
    edges = np.concatenate([quantiles[1:-1], steps, every_multiple(quantiles, unit, 2 * count)])
    bins = Bins.around(edges, atoms[atoms >= old.edges[0]], unit)
    prior = Prior.start(first.tallies, bins, _smoothed(bins, old.moved(masses, bins)), first.rows)
    signed = old.centres[0] < 0
    return (prior if signed else prior.without_negatives()).improved(_steps(first.rows))


def _largest_whole_share(prior: Prior) -> float:
    """About the largest share that one whole number other than 0 would have."""
    bins = prior.bins
    below = np.append(0, np.cumsum(np.where((bins.centres == 0) & bins.single, 0, prior.masses)))
    whole = np.rint(bins.centres)
    return float(np.max(np.interp(whole + 0.5, bins.edges, below) - np.interp(whole - 0.5, bins.edges, below)))

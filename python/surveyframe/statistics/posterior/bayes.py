"""Bayes' rule for each person's amount."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.statistics.posterior.bins import typical_size
from surveyframe.statistics.posterior.channel import ROUNDING, candidates
from surveyframe.statistics.posterior.heaps import is_multiple, nearest
from surveyframe.statistics.posterior.prior import Prior
from surveyframe.statistics.posterior.tally import Tally

#: A multiple of the unit is as round as its greatest common divisor with this.
_PERIOD = 1_200
_, _ROUNDNESS, _NATURAL = np.unique(np.gcd(np.arange(_PERIOD), _PERIOD), return_inverse=True, return_counts=True)
_ROUNDNESS_STEPS = 10
#: Candidate amounts held at once; as many are enough to learn how round the amounts are.
_BLOCK = 60_000
#: A heap in a tail keeps its mass if it holds this many people.
_FEW_PEOPLE = 5
#: One over the Pareto index of the heaviest tail that is fitted.
_HEAVIEST_TAIL = 0.5


class _Ways(NamedTuple):
    """The ways in which listed cards could have given some answers."""

    answer: Ints
    amount: Floats
    #: Under the prior, which spreads a bin's mass evenly.
    chance: Floats
    #: Its class of roundness; one past the last if the amount has a bin to itself, or no unit.
    roundness: Ints


def posterior_means(prior: Prior) -> list[Floats]:
    """By arm, for each of its distinct answers."""
    prior = replace(prior, masses=_smooth_tails(prior))
    favour = _favour(prior)
    return [_means(prior, tally, favour) for tally in prior.tallies]


def _smooth_tails(prior: Prior) -> Floats:
    """The masses, with Pareto tails for the outermost sqrt(n) people.

    Far out, the prior rests on the very answers that it is to judge, and a few large errors outweigh all the others.
    """
    bins, masses = prior.bins, prior.masses.copy()
    edges = np.arcsinh(bins.edges / (typical_size(bins.centres, masses) / 2))
    free = ~(bins.single & (masses * prior.rows >= _FEW_PEOPLE))
    for side in (1, -1) if bins.centres[0] < 0 else (1,):
        outward, ends = masses[::side], side * edges[::side]
        tail = np.flatnonzero((np.cumsum(outward[::-1])[::-1] < prior.rows**-0.5) & free[::side])
        if len(tail) > 1 and (total := outward[tail].sum()) > 0:
            low, high = ends[tail] - ends[tail[0]], ends[tail + 1] - ends[tail[0]]
            excess = max(outward[tail] @ (low + high) / (2 * total), high[-1] / 200, 1e-12)
            excess = min(excess, _HEAVIEST_TAIL)
            shape = np.exp(-low / excess) - np.exp(-high / excess) + 1e-100
            outward[tail] = shape * (total / shape.sum())
    return masses


def _means(prior: Prior, tally: Tally, favour: Floats) -> Floats:
    answers = tally.arm.answers
    chances, totals = _unlisted(prior, tally)
    for block in _blocks(tally):
        ways, size = _ways(prior, tally, answers[block]), len(answers[block])
        chance = ways.chance * favour[ways.roundness]
        chances[block] += sum_by(ways.answer, chance, size)
        totals[block] += sum_by(ways.answer, chance * ways.amount, size)
    return np.divide(totals, chances, out=np.full(len(answers), np.nan), where=chances > 0)


def _blocks(tally: Tally) -> Iterator[slice]:
    if pairs := len(tally.arm.channel.cards.times):
        step = _BLOCK // pairs + 1
        yield from (slice(start, start + step) for start in range(0, len(tally.arm.answers), step))


def _resolution(tally: Tally) -> float:
    """The stretch of answers that one answer stands for."""
    return tally.arm.resolution or ROUNDING * tally.arm.scale


def _ways(prior: Prior, tally: Tally, answers: Floats) -> _Ways:
    bins, cards, unit = prior.bins, tally.arm.channel.cards, prior.bins.unit
    amounts = candidates(cards, answers)
    possible = (amounts >= bins.edges[0]) & (amounts <= bins.edges[-1])
    answer, pair = np.nonzero(possible if unit is None else possible & is_multiple(amounts, unit))
    amount = amounts[answer, pair]
    if unit is None and len(atoms := bins.centres[bins.single]):
        positions, at_atom = nearest(atoms, amount)
        amount = np.where(at_atom, atoms[positions], amount)
    held, widths = bins.holding(amount), np.where(bins.single, 1, bins.widths)
    stretch = unit or _resolution(tally) / np.abs(cards.times[pair])
    chance = cards.chances[pair] * (prior.masses / widths)[held] * np.where(bins.single[held], 1, stretch)
    roundness = np.full(len(amount), len(_NATURAL))
    if unit is not None:
        remainders = (np.rint(amount / unit) % _PERIOD).astype(np.intp)
        roundness = np.where(bins.single[held], roundness, _ROUNDNESS[remainders])
    return _Ways(answer, amount, chance, roundness)


def _unlisted(prior: Prior, tally: Tally) -> tuple[Floats, Floats]:
    """Each answer's chance of being forced or blurred, and that chance times the mean amount if it is."""
    bins, arm = prior.bins, tally.arm
    if not arm.channel.blurred and not arm.channel.forced:
        return np.zeros(len(arm.answers)), np.zeros(len(arm.answers))
    blurred = tally.chances(bins, arm.channel.blur) * prior.masses
    chances = blurred.sum(axis=1) + tally.forced
    totals = blurred @ bins.centres + tally.forced * (prior.masses @ bins.centres)
    means = np.divide(totals, chances, out=np.zeros(tally.size), where=chances > 0)
    widths = np.maximum(np.diff(tally.cuts, prepend=tally.cuts[0], append=tally.cuts[-1]), _resolution(tally))
    each = (chances * _resolution(tally) / widths)[tally.classes]
    # Within a class the amount moves with the answer, as far as the neighbouring classes show that it does.
    held = tally.weights > 0
    smooth = held & (widths > 10 * _resolution(tally)) & (chances > 0)
    found = means[tally.classes]
    if np.count_nonzero(smooth) > 1:
        between = np.interp(arm.answers, tally.means[smooth[held]], means[smooth])
        found = np.where(smooth[tally.classes], between, found)
    return each, each * found


def _favour(prior: Prior) -> Floats:
    """How many times likelier each class of roundness is than if people did not round, by EM."""
    favour = np.ones(len(_NATURAL) + 1)
    tally = max(prior.tallies, key=lambda tally: tally.weights.sum() * tally.arm.channel.cards.chances.sum())
    arm, pairs = tally.arm, len(tally.arm.channel.cards.times)
    if prior.bins.unit is None or not pairs:
        return favour
    # Every so many rows, not distinct answers, since the round answers are the common ones.
    count = min(_BLOCK // pairs + 1, len(arm.rows))
    picks = np.searchsorted(np.cumsum(arm.weights), (np.arange(count) + 0.5) * (arm.weights.sum() / count))
    ways, other = _ways(prior, tally, arm.answers[picks]), _unlisted(prior, tally)[0][picks]
    for _ in range(_ROUNDNESS_STEPS):
        chance = ways.chance * favour[ways.roundness]
        shares = chance / (sum_by(ways.answer, chance, count) + other)[ways.answer]
        people = sum_by(ways.roundness, shares, len(favour))[:-1]
        favour[:-1] = (people + 1) / (people.sum() * _NATURAL / _PERIOD + 1)
    return favour

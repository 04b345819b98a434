"""What tied and round answers show of the amounts: their unit, and the values at which they heap."""

import numpy as np

from surveyframe.devices.linear import Pairs
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.posterior.channel import ROUNDING, Channel, candidates

_MOST_DECIMALS = 4
_MOST_TIES_TRIED = 96
#: Each tie is tried with every pair, and each amount so found is checked with every pair.
_MOST_LOOKUPS = 500_000


def spacing(values: Floats) -> float | None:
    """The largest number with a few decimals of which every value is a multiple."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        whole = np.rint(scaled)
        largest = np.abs(whole).max(initial=0)
        if largest > 1e12:
            break
        if np.abs(scaled - whole).max(initial=0) <= 1e-14 * largest:
            divisor = int(np.gcd.reduce(whole.astype(np.int64)))
            return divisor / 10**decimals if divisor else None
    return None


def is_multiple(amounts: Floats, unit: float) -> Bools:
    steps = amounts / unit
    return np.abs(steps - np.rint(steps)) < 1e-3


def amount_unit(channel: Channel, answers: Floats, resolution: float | None) -> float | None:
    """The unit of the amounts, if cards alone turn them into answers that are all multiples of `resolution`."""
    step = spacing(channel.cards.times)
    if channel.blurred or resolution is None or step is None:
        return None
    unit = float(f"{resolution / step:.12g}")
    # Answers that were rounded after the arithmetic also have a resolution, but no amount on the grid gives them.
    told = np.setdiff1d(answers[:: len(answers) // 1_000 + 1], channel.marked_answers, assume_unique=True)
    return unit if is_multiple(candidates(channel.cards, told), unit).any(axis=1).all() else None


def nearest(rising: Floats, values: Floats) -> tuple[Ints, Bools]:
    """The position of each value among the rising ones, and whether it is there but for rounding."""
    positions = np.searchsorted((rising[1:] + rising[:-1]) / 2, values)
    return positions, np.abs(rising[positions] - values) <= ROUNDING * np.abs(values)


def heaped_amounts(cards: Pairs, answers: Floats, tied: Floats, least: float) -> tuple[Floats, Floats]:
    """The amounts other than 0 that seem to have a share above `least`, and those shares, the largest first.

    `tied` is each distinct answer's share of the weight, less one row's. A heap shows as ties at the answers of every
    pair. Its halves and doubles explain some of those too, so the ties are averaged as square roots, which marks
    down an amount that has only some.
    """
    tries = min(_MOST_TIES_TRIED, _MOST_LOOKUPS // max(len(cards.times), 1) ** 2, np.count_nonzero(tied))
    if not tries or not len(cards.times):
        return np.zeros(0), np.zeros(0)
    amounts = np.unique(candidates(cards, answers[np.argsort(-tied, kind="stable")[:tries]]))
    amounts = amounts[(amounts != 0) & (np.diff(amounts, prepend=-np.inf) > ROUNDING * np.abs(amounts))]
    positions, given = nearest(answers, amounts[:, None] * cards.times + cards.plus)
    shares = (np.sqrt(tied[positions] * given) @ np.sqrt(cards.chances) / cards.chances.sum()) ** 2
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > least)]
    return amounts[order], shares[order]

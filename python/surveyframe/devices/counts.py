"""Devices for a yes/no trait whose answer is a count or a card's number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surveyframe.devices.draws import read_chances
from surveyframe.devices.trait import Probability, TraitDevice, logarithms
from surveyframe.errors import LimitError, SurveyError, check_count
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Ints

MOST_KUK_CARDS = 1_000


@public
@dataclass(frozen=True, repr=False)
class Kuk(TraitDevice):
    """Counts the red cards among k drawn with replacement; their share is p1 with the trait and p2 without it.

    R: `RRTCS::Kuk`.

    {by_row}

    Args:
        p1: The share of red cards in the deck for those with the trait.
        p2: Their share in the deck for the others.
        k: The number of cards drawn, at most 1,000. Probabilities by row need k=1.

    See Also:
        `Christofides`, `rr_mean`

    Examples:
        >>> from surveyframe import Kuk
        >>> Kuk(p1=1, p2=0, k=5).scramble([1, 0]).to_list()
        [5, 0]
    """

    p1: Probability
    p2: Probability
    k: int = 1

    def _probabilities(self) -> Sequence[str]:
        return "p1", "p2"

    def _rates(self) -> tuple[Any, Any]:
        if self.k != 1:
            raise SurveyError(
                "Probabilities by row need a yes/no answer, with k=1. Give device= a mapping, with device_by=."
            )
        return self.p2, self.p1

    def _chances(self) -> Floats:
        self._set(k=check_count("k", self.k))
        if self.k > MOST_KUK_CARDS:
            raise LimitError(f"k is {self.k}, and the limit is {MOST_KUK_CARDS:,}. Draw fewer cards.")
        chances = np.exp(self._log_chances())
        return chances / chances.sum(axis=1, keepdims=True)

    def _log_chances(self) -> Floats:
        reds, shares = np.arange(self.k + 1), np.array([[self.p2], [self.p1]])
        ways = np.array([math.log(math.comb(self.k, count)) for count in range(self.k + 1)])
        return ways + _log_power(shares, reds) + _log_power(1 - shares, self.k - reds)


def _log_power(base: Floats, exponent: Ints) -> Floats:
    return exponent * logarithms(np.where(exponent == 0, 1, base))


@public
@dataclass(frozen=True, repr=False)
class Christofides(TraitDevice):
    """Draws j from 1..m with probability `probs[j - 1]`, and says m + 1 - j with the trait and j without it.

    R: `RRTCS::Christofides`.

    Args:
        probs: The chance of each number from 1 to m. They sum to 1, and may not read the same backwards.

    See Also:
        `Kuk`, `rr_mean`

    Examples:
        >>> from surveyframe import Christofides
        >>> Christofides([1, 0, 0]).scramble([1, 0]).to_list()
        [3, 1]
    """

    probs: Sequence[float]
    least = 1

    def _chances(self) -> Floats:
        probs = read_chances("probs", self.probs)
        self._set(probs=tuple(probs.tolist()))
        return np.stack([probs, probs[::-1]]) / probs.sum()

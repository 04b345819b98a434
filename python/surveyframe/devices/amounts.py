"""The named devices for amounts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.devices import draws
from surveyframe.devices.base import Device, Planned, Rule
from surveyframe.devices.draws import ONE, ZERO, Draw, Moments, RandomNumber, box, read_chances, read_numbers
from surveyframe.devices.linear import AmountDevice, Branch, read_amounts
from surveyframe.devices.yes_no import OPEN_QUESTION
from surveyframe.errors import SurveyError, check_number
from surveyframe.formula.columns import LARGEST
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats


@public
@dataclass(frozen=True, repr=False)
class Direct(AmountDevice):
    """The open question: the answer is the truth. It serves as the control arm of a split sample.

    See Also:
        `rr_mean`, `rr_sample_size`

    Examples:
        >>> from surveyframe import Direct
        >>> Direct().scramble([3, 5]).to_list()
        [3.0, 5.0]
    """

    def _branches(self) -> list[Branch]:
        return [Branch(1)]

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        return OPEN_QUESTION.planned(mean, sd, argument) if sd is None else super().planned(mean, sd, argument)

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        return OPEN_QUESTION.trait_likelihoods(self._columns(answers))

    def trait_variances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        z = read_amounts(answers[0])
        variances = np.where((z == 0) | (z == 1), 0.0, np.nan)
        return variances, variances


@public
@dataclass(frozen=True, repr=False)
class DeviceI(AmountDevice):
    """Chaudhuri and Shaw's (2017) first device: the answer is a y + b, with a card from each of two boxes.

    {random_number}

    Args:
        a: The random multiplier.
        b: The random number added.
        harmonic_mean: That of `a`, which `method="bayes"` needs if `a` is given by its moments.

    See Also:
        `DeviceI.from_moments`, `DeviceII`, `rr_mean`, `rr_compare`

    Examples:
        >>> from surveyframe import DeviceI
        >>> round(DeviceI(a=[1, 2, 3, 4], b=[100, 500, 900]).bias_factor, 3)
        1.302
    """

    a: RandomNumber
    b: RandomNumber
    harmonic_mean: float | None = field(default=None, kw_only=True)

    @classmethod
    @public
    def from_moments(
        cls, *, mu: float, sigma2: float, gamma: float, psi2: float, harmonic_mean: float | None = None
    ) -> "DeviceI":
        """The device whose boxes have means `mu` and `gamma` and variances `sigma2` and `psi2`.

        Args:
            mu: The mean of the multipliers.
            sigma2: Their variance.
            gamma: The mean of the numbers added.
            psi2: Their variance.
            harmonic_mean: That of the multipliers, which `method="bayes"` needs.

        Returns:
            A `DeviceI`, in the notation of Chaudhuri and Shaw (2017).

        See Also:
            `Moments`

        Examples:
            >>> from surveyframe import DeviceI
            >>> DeviceI.from_moments(mu=3, sigma2=4, gamma=100, psi2=25)
            DeviceI(a=Moments(mean=3.0, sd=2.0), b=Moments(mean=100.0, sd=5.0))
        """
        mu, gamma = check_number("mu", mu, -LARGEST, LARGEST), check_number("gamma", gamma, -LARGEST, LARGEST)
        sigma = math.sqrt(check_number("sigma2", sigma2, 0, LARGEST, closed=True))
        psi = math.sqrt(check_number("psi2", psi2, 0, LARGEST, closed=True))
        return cls(Moments(mu, sigma), Moments(gamma, psi), harmonic_mean=harmonic_mean)

    def _branches(self) -> list[Branch]:
        times = self._draw("a")
        if self.harmonic_mean is not None:
            given = check_number("harmonic_mean", self.harmonic_mean)
            if not isinstance(self.a, Moments):
                raise SurveyError("harmonic_mean is computed from a's cards or distribution. Leave it out.")
            if given * times.mean <= 0 or not 1 / LARGEST < abs(given) <= abs(times.mean):
                raise SurveyError(f"harmonic_mean must lie between 0 and the mean of a, {times.mean:g}, not {given:g}.")
        return [Branch(1, times, self._draw("b"))]

    def _harmonic_mean(self) -> float:
        times = self.branches[0].times
        if self.harmonic_mean is not None:
            return float(self.harmonic_mean)
        if not times.known:
            raise SurveyError('method="bayes" needs the harmonic mean of a. Give harmonic_mean= with the moments.')
        if (mean := draws.harmonic_mean(times)) is None:
            raise SurveyError(
                'method="bayes" needs the harmonic mean of a, which exists only if every card has the same sign and '
                'none is zero. Use method="unbiased", or rr_posterior.'
            )
        return mean

    @property
    def bias_factor(self) -> float:  # type: ignore[override]
        """The factor by which the paper's "empirical Bayes" value overstates y: a's mean over its harmonic mean."""
        return self.rule.slope / self._harmonic_mean()

    def bayes(self) -> Device:
        """The device read as in the paper's equations 4 to 6, with the harmonic mean in place of the mean."""
        return _HarmonicReading(self, replace(self.rule, slope=self._harmonic_mean()))


@dataclass(frozen=True, repr=False)
class _HarmonicReading(Device):
    device: DeviceI
    rule: Rule

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        (column,) = self.device._columns(answers)
        return self.rule.unbias(read_amounts(column), column.name)

    def __repr__(self) -> str:
        return f"{self.device!r}.bayes()"


@public
@dataclass(frozen=True, repr=False)
class DeviceII(AmountDevice):
    """Chaudhuri and Shaw's (2017) second device: the truth with probability `c`, else the number on a card.

    Args:
        c: The share of cards marked "true".
        x: The numbers on the other cards.
        q: Their shares, which sum to 1 - c; equal by default.

    See Also:
        `DeviceI`, `Eriksson`, `rr_mean`, `rr_cdf`

    Examples:
        >>> from surveyframe import DeviceII
        >>> DeviceII(0.6, x=[500, 1500], q=[0.1, 0.3])
        DeviceII(c=0.6, x=[500, 1500], q=[0.1, 0.3])
    """

    c: float
    x: Sequence[float]
    q: Sequence[float] | None = None

    def _branches(self) -> list[Branch]:
        c, cards = self._chance("c"), read_numbers("x", self.x)
        chances = np.full(len(cards), (1 - c) / len(cards)) if self.q is None else read_chances("q", self.q, 1 - c)
        if len(chances) != len(cards):
            raise SurveyError(f"q has {len(chances)} probabilities for {len(cards)} cards in x. Give one for each.")
        self._set(x=tuple(cards.tolist()), q=None if self.q is None else tuple(chances.tolist()))
        return [Branch(c), Branch(1 - c, ZERO, box(cards, chances))] if chances.any() else [Branch(1)]


@public
@dataclass(frozen=True, repr=False)
class Scrambled(AmountDevice):
    """The truth, `times * y + plus`, or `forced`, with three probabilities that sum to 1.

    {random_number}

    Args:
        p_true: The chance of being told to answer truthfully.
        p_scramble: The chance of answering `times * y + plus`.
        p_forced: The chance of answering `forced`.
        times: The random multiplier. The default is 1.
        plus: The random number added. The default is 0.
        forced: The random number that is said in place of the truth.

    See Also:
        `Moments`, `rr_mean`, `rr_quantile`

    Examples:
        >>> from surveyframe import Scrambled
        >>> Scrambled(plus=[-50, 50]).scramble([1000], seed=1).is_in([950.0, 1050.0]).all()
        True
    """

    p_true: float = 0
    p_scramble: float = 1
    p_forced: float = 0
    times: "RandomNumber | None" = None
    plus: "RandomNumber | None" = None
    forced: "RandomNumber | None" = None

    def _branches(self) -> list[Branch]:
        chances = [self._chance(name) for name in ("p_true", "p_scramble", "p_forced")]
        true, scramble, forced = read_chances("(p_true, p_scramble, p_forced)", chances).tolist()
        if forced and self.forced is None:
            raise SurveyError(f"p_forced is {forced:g}, but there is no answer to force. Give forced=.")
        if not forced and self.forced is not None:
            raise SurveyError("forced= would never be used, since p_forced is 0. Give p_forced=, or leave forced out.")
        return [
            Branch(true),
            Branch(scramble, self._optional("times", ONE), self._optional("plus", ZERO)),
            Branch(forced, ZERO, self._optional("forced", ZERO)),
        ]

    def _optional(self, argument: str, default: Draw) -> Draw:
        return default if getattr(self, argument) is None else self._draw(argument)

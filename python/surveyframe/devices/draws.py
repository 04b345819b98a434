"""The random numbers of a device: a box of cards, a scipy distribution, or two moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from surveyframe.errors import SurveyError, check_number
from surveyframe.formula.columns import LARGEST
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats

SUM_TOLERANCE = 1e-6
_MOST_LISTED_VALUES = 10_000
_NEGLIGIBLE_TAIL = 1e-12


@public
@dataclass(frozen=True)
class Moments:
    """A random number of which only the mean and the standard deviation are known.

    That is enough for means, totals, variances and linear models, but not for the hidden distribution. `scramble`
    draws it from a gamma distribution with these moments (mirrored if the mean is negative, normal if it is 0).

    Args:
        mean: Its mean.
        sd: Its standard deviation, not its variance.

    See Also:
        `Scrambled`, `DeviceI.from_moments`

    Examples:
        >>> from surveyframe import EichhornHayre, Moments
        >>> EichhornHayre(Moments(1, 0.5))
        EichhornHayre(s=Moments(mean=1.0, sd=0.5))
    """

    mean: float
    sd: float

    def __post_init__(self) -> None:
        vars(self)["mean"] = check_number("mean", self.mean, -LARGEST, LARGEST)
        vars(self)["sd"] = check_number("sd", self.sd, 0, LARGEST, closed=True)


class Distribution(Protocol):
    """A frozen scipy distribution."""

    def ppf(self, q: Any) -> Any: ...


RandomNumber: TypeAlias = "Sequence[float] | np.ndarray[Any, Any] | float | Moments | Distribution"


@dataclass(frozen=True, eq=False)
class Draw:
    """A random number. `cards` lists its distinct values if it is discrete; `law` times `scale` gives it otherwise."""

    mean: float
    variance: float
    cards: Floats | None = None
    chances: Floats | None = None
    law: Any = None
    scale: float = 1.0

    @property
    def known(self) -> bool:
        return self.cards is not None or self.law is not None

    @property
    def size(self) -> float:
        """The number of distinct cards."""
        return math.inf if self.cards is None else len(self.cards)

    @property
    def is_zero(self) -> bool:
        return self.mean == 0 and self.variance == 0

    @property
    def square(self) -> float:
        """The mean square."""
        return self.variance + self.mean**2

    def scaled(self, factor: float) -> "Draw":
        """The number times a factor that is not negative."""
        if factor == 0:
            return ZERO
        cards = None if self.cards is None else self.cards * factor
        return replace(
            self, mean=self.mean * factor, variance=self.variance * factor**2, cards=cards, scale=self.scale * factor
        )

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        if self.cards is not None:
            return rng.choice(self.cards, size, p=self.chances)
        if self.law is not None:
            return self.scale * np.asarray(self.law.rvs(size=size, random_state=rng), dtype=np.float64)
        if abs(self.mean) < 1e-6 * math.sqrt(self.variance):
            return rng.normal(self.mean, math.sqrt(self.variance), size)
        return rng.gamma(self.mean**2 / self.variance, 1.0, size) * (self.variance / self.mean)

    def points(self) -> tuple[Floats, Floats]:
        """The cards and their chances."""
        assert self.cards is not None
        assert self.chances is not None
        return self.cards, self.chances

    def cdf(self, at: Floats) -> Floats:
        if self.cards is None:
            return self.law.cdf(at / self.scale)
        cards, chances = self.points()
        return np.append(0, np.cumsum(chances)).take(np.searchsorted(cards, at, side="right"))

    def as_cards(self, count: int, tails: int = 0) -> "Draw":
        """Itself if it has at most `count` cards; else that many equally likely slices, thinner in the tails."""
        if self.size <= count:
            return self
        thin = 0.1 ** np.arange(1, tails + 1) / count
        edges = np.sort(np.concatenate([np.linspace(0, 1, count + 1), thin, 1 - thin]))
        return box(self.quantiles((edges[1:] + edges[:-1]) / 2), np.diff(edges))

    def quantiles(self, shares: Floats) -> Floats:
        if self.cards is None:
            return self.scale * self.law.ppf(shares)
        cards, chances = self.points()
        return cards.take(np.searchsorted(np.cumsum(chances), shares), mode="clip")


def box(cards: Floats, chances: Floats | None = None) -> Draw:
    """Cards, equally likely unless their chances are given. The variance divides by their number, not by one less."""
    values, codes = np.unique(cards, return_inverse=True)
    shares = np.bincount(codes, chances).astype(np.float64)
    values, shares = values[shares > 0], shares[shares > 0] / shares.sum()
    mean = math.fsum(values * shares)
    return Draw(mean, math.fsum((values - mean) ** 2 * shares), values, shares)


ZERO = box(np.zeros(1))
ONE = box(np.ones(1))


def read_numbers(argument: str, given: Any, kind: str = "a list of numbers", dimensions: int = 1) -> Floats:
    """A non-empty array of finite numbers."""
    try:
        values = np.atleast_1d(np.asarray(given))
        usable = values.dtype.kind in "iufO" and values.ndim == dimensions and values.size > 0
        values = values.astype(np.float64) if usable else values
    except (TypeError, ValueError, OverflowError):
        usable = False
    if not usable or not (np.abs(values) < LARGEST).all():
        raise SurveyError(f"{argument} must be {kind}, finite and none missing, not {given!r:.80}.")
    return values


def read_chances(argument: str, given: Any, total: float = 1.0, dimensions: int = 1) -> Floats:
    """Probabilities whose sum (each row's, for a matrix) is `total`."""
    kind = "a list of probabilities" if dimensions == 1 else "a square table of probabilities"
    chances = read_numbers(argument, given, kind, dimensions)
    sums = chances.sum(axis=-1)
    if (chances < 0).any() or (np.abs(sums - total) > SUM_TOLERANCE).any():
        subject = argument if dimensions == 1 else f"Each row of {argument}"
        raise SurveyError(
            f"{subject} must hold probabilities that sum to {total:g}, none negative. "
            f"The sum is {np.round(sums, 8).tolist()} and the least is {chances.min():g}."
        )
    return chances


def read_draw(argument: str, given: Any) -> Draw:
    """The random number that a device's argument describes."""
    if isinstance(given, Moments):
        return Draw(given.mean, given.sd**2) if given.sd**2 else box(np.array([given.mean]))
    if hasattr(given, "ppf"):
        return _read_distribution(argument, given)
    return box(read_numbers(argument, given, "a list of cards, a frozen scipy distribution or Moments(mean, sd)"))


def _read_distribution(argument: str, law: Any) -> Draw:
    try:
        mean, variance = float(law.mean()), float(law.var())
    except (TypeError, ValueError, AttributeError) as error:
        raise SurveyError(f"{argument} must be one frozen distribution, such as scipy.stats.gamma(4).") from error
    if not (abs(mean) < LARGEST and variance < LARGEST**2):
        raise SurveyError(f"{argument} has no finite mean and variance. Use a distribution that has both.")
    if not hasattr(law, "pmf"):
        return Draw(mean, variance, law=law)
    if hasattr(law, "xk"):
        return box(np.asarray(law.xk, dtype=np.float64), law.pk)
    low, high = law.ppf([_NEGLIGIBLE_TAIL, 1 - _NEGLIGIBLE_TAIL])
    if high - low >= _MOST_LISTED_VALUES:
        return Draw(mean, variance, law=law)
    values = np.arange(low, high + 0.5)
    return replace(box(values, law.pmf(values)), mean=mean, variance=variance)


def harmonic_mean(draw: Draw) -> float | None:
    """1/E(1/x), or None unless x keeps one sign and stays far enough from 0 for that to exist."""
    if draw.cards is not None and draw.chances is not None:
        one_sign = (draw.cards > 0).all() or (draw.cards < 0).all()
        return 1 / math.fsum(draw.chances / draw.cards) if one_sign else None
    low, high = draw.law.support()
    if low < 0 < high or (hasattr(draw.law, "pmf") and draw.law.pmf(0) > 0):
        return None
    from scipy.integrate import quad

    with np.errstate(divide="ignore", over="ignore"):
        area, _, _, *failure = quad(lambda q: draw.mean / draw.law.ppf(q), 0, 1, epsrel=1e-9, full_output=True)
    return None if failure or not 0 < area < math.inf else draw.mean / area

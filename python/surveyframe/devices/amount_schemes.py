"""The schemes for amounts that go by their authors' names."""

from dataclasses import dataclass

from surveyframe.devices.draws import ZERO, RandomNumber
from surveyframe.devices.linear import AmountDevice, Branch
from surveyframe.interface.public import public


@public
@dataclass(frozen=True, repr=False)
class EichhornHayre(AmountDevice):
    """The answer is s y.

    R: `RRTCS::EichhornHayre`.

    {random_number}

    Args:
        s: The random multiplier.

    See Also:
        `BarLev`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import EichhornHayre
        >>> EichhornHayre(s=[2]).scramble([10, 0]).to_list()
        [20.0, 0.0]
    """

    s: RandomNumber

    def _branches(self) -> list[Branch]:
        return [Branch(1, self._draw("s"))]


@public
@dataclass(frozen=True, repr=False)
class BarLev(AmountDevice):
    """The truth with probability p, else s y.

    R: `RRTCS::BarLev`.

    {random_number}

    Args:
        p: The chance of being told to answer truthfully.
        s: The random multiplier.

    See Also:
        `EichhornHayre`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import BarLev
        >>> sorted(set(BarLev(p=0.6, s=[2, 3]).scramble([10] * 100, seed=1)))
        [10.0, 20.0, 30.0]
    """

    p: float
    s: RandomNumber

    def _branches(self) -> list[Branch]:
        p = self._chance("p")
        return [Branch(p), Branch(1 - p, self._draw("s"))]


@public
@dataclass(frozen=True, repr=False)
class Eriksson(AmountDevice):
    """The truth with probability p, else s.

    R: `RRTCS::Eriksson`.

    {random_number}

    Args:
        p: The chance of being told to answer truthfully.
        s: The random number that is said in place of the truth.

    See Also:
        `DeviceII`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import Eriksson
        >>> sorted(set(Eriksson(p=0.6, s=[2, 3]).scramble([10] * 100, seed=1)))
        [2.0, 3.0, 10.0]
    """

    p: float
    s: RandomNumber

    def _branches(self) -> list[Branch]:
        p = self._chance("p")
        return [Branch(p), Branch(1 - p, ZERO, self._draw("s"))]


@public
@dataclass(frozen=True, repr=False)
class Saha(AmountDevice):
    """The answer is w (y + u).

    R: `RRTCS::Saha`.

    {random_number}

    Args:
        w: The random multiplier.
        u: The random number added.

    See Also:
        `DianaPerri1`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import Saha
        >>> Saha(w=[2], u=[5]).scramble([10]).to_list()
        [30.0]
    """

    w: RandomNumber
    u: RandomNumber

    def _branches(self) -> list[Branch]:
        return [Branch(1, self._draw("w"), shift=self._draw("u"))]


@public
@dataclass(frozen=True, repr=False)
class DianaPerri1(AmountDevice):
    """The truth with probability p, else w (y + u).

    R: `RRTCS::DianaPerri1`.

    {random_number}

    Args:
        p: The chance of being told to answer truthfully.
        w: The random multiplier.
        u: The random number added.

    See Also:
        `Saha`, `DianaPerri2`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import DianaPerri1
        >>> sorted(set(DianaPerri1(p=0.6, w=[2], u=[5]).scramble([10] * 100, seed=1)))
        [10.0, 30.0]
    """

    p: float
    w: RandomNumber
    u: RandomNumber

    def _branches(self) -> list[Branch]:
        p = self._chance("p")
        return [Branch(p), Branch(1 - p, self._draw("w"), shift=self._draw("u"))]


@public
@dataclass(frozen=True, repr=False)
class DianaPerri2(AmountDevice):
    """The answer is w (beta u + (1 - beta) y).

    R: `RRTCS::DianaPerri2`.

    {random_number}

    Args:
        beta: The weight of `u`, from 0 to below 1.
        w: The random multiplier.
        u: The random number that is mixed with the truth.

    See Also:
        `DianaPerri1`, `Scrambled`, `rr_mean`

    Examples:
        >>> from surveyframe import DianaPerri2
        >>> DianaPerri2(beta=0.5, w=[2], u=[6]).scramble([10]).to_list()
        [16.0]
    """

    beta: float
    w: RandomNumber
    u: RandomNumber

    def _branches(self) -> list[Branch]:
        beta, w, u = self._chance("beta"), self._draw("w"), self._draw("u")
        return [Branch(1, w.scaled(1 - beta), shift=u.scaled(beta / (1 - beta) if beta < 1 else 0))]

"""What an estimate of the hidden distribution offers."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from surveyframe.numerics.arrays import Floats


class SharesBelow(NamedTuple):
    """The CDF at some thresholds, each as a weighted mean that any design can give the variance of."""

    #: For a threshold's position, the value of each row.
    values: Callable[[int], Floats]
    #: For two thresholds' positions, each row's estimate of the covariance that the device gives their values.
    noise: Callable[[int, int], Floats]
    #: By threshold: the mean squared error from detail that the device blurs, which no design's variance holds.
    #: It is infinite where the answers cannot tell the share at all.
    doubt: Floats
    #: By threshold: the further error, upwards only, from a heap that may lie exactly on it.
    heap: Floats | float = 0.0


class Curve(NamedTuple):
    """The CDF at rising amounts."""

    amounts: Floats
    shares: Floats
    #: The shares as estimated, before they were made to rise. Noise can make them dip and cross a share twice.
    raw: Floats
    #: The device's part of each share's mean squared error: the variance from its noise, and the doubt.
    error: Floats
    #: Whether the CDF rises evenly between the amounts, or in a step at each.
    even: bool = False
    #: The spacing of the amounts that people can have.
    unit: float | None = None
    #: The amounts are taken as continuous, but may be whole numbers.
    maybe_whole: bool = False

    def quantiles(self, shares: Floats) -> Floats:
        return np.array([self._crossing(self.shares, min(share, self.shares[-1])) for share in shares])

    def limits(self, share: float, margins: Floats) -> tuple[float, float]:
        """The first and the last amount whose share is within its margin of `share`; NaN past either end."""
        upper = np.maximum.accumulate(self.raw + margins)
        lower = np.minimum.accumulate((self.raw - margins)[::-1])[::-1]
        low = self._crossing(upper, share) if margins[0] <= share + 1e-10 else np.nan
        high = self._crossing(lower, share)
        return (min(low, np.rint(low)), max(high, np.rint(high))) if self.maybe_whole else (low, high)

    def _crossing(self, rising: Floats, share: float) -> float:
        """The least amount at which `rising` reaches the share; NaN if it never does."""
        after = int(np.searchsorted(rising, share - 1e-10))
        if after == len(rising):
            return np.nan
        amount = float(self.amounts[after])
        if self.even and after:
            short = max(rising[after] - share, 0) / (rising[after] - rising[after - 1])
            amount -= short * (amount - self.amounts[after - 1])
        if self.unit is None:
            return amount
        steps = max(math.ceil(amount / self.unit - 0.5 - 1e-7), round(self.amounts[0] / self.unit + 0.5))
        return float(f"{steps * self.unit:.15g}")


class HiddenDistribution(Protocol):
    def below(self, at: Floats) -> SharesBelow: ...

    @property
    def curve(self) -> Curve: ...

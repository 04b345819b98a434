"""The exactly unbiased CDF, for devices whose answer is either the truth or a forced number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.devices.base import indicator_noise
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import members, sum_by
from surveyframe.statistics.posterior.base import Curve, SharesBelow
from surveyframe.statistics.posterior.channel import Channel


def tells_truth_or_card(channel: Channel) -> bool:
    return not channel.blurred and bool((channel.cards.times == 1).all() and (channel.cards.plus == 0).all())


def answer_rates(channel: Channel, at: Floats) -> tuple[Floats, Floats]:
    """P(z <= t) for a person whose amount is above t, and for one whose amount is not."""
    forced = channel.forced_below(at)
    return forced, forced + channel.cards.chances.sum()


@dataclass(frozen=True, eq=False)
class Unbiased:
    """Whether z <= t is a forced-response answer to whether y <= t, so the yes/no rule applies at each t."""

    channels: Sequence[Channel]
    #: By row.
    arms: Ints
    z: Floats
    weights: Floats

    def below(self, at: Floats) -> SharesBelow:
        above, below = np.array([answer_rates(channel, at) for channel in self.channels]).transpose(1, 2, 0)

        def values(position: int) -> Floats:
            return ((self.z <= at[position]) - above[position][self.arms]) / (below - above)[position][self.arms]

        def noise(first: int, second: int) -> Floats:
            # The product of two true indicators is the one with the lower threshold.
            lower, upper = sorted((first, second), key=lambda position: at[position])
            return values(lower) * (values(upper) - 1)

        return SharesBelow(values, noise, np.zeros(len(at)))

    @cached_property
    def curve(self) -> Curve:
        amounts, codes = np.unique(self.z, return_inverse=True)
        weights = self.weights / self.weights.sum()
        shares, noise = np.zeros((2, len(amounts)))
        for channel, rows in zip(self.channels, members(self.arms, len(self.channels)), strict=True):
            above, below = answer_rates(channel, amounts)
            yes, no = (1 - above) / (below - above), -above / (below - above)
            said, squares = (np.cumsum(sum_by(codes[rows], weights[rows] ** power, len(amounts))) for power in (1, 2))
            shares += yes * said + no * (said[-1] - said)
            noise += indicator_noise(yes) * squares + indicator_noise(no) * (squares[-1] - squares)
        return Curve(amounts, np.sort(shares), shares, np.maximum(noise, 0))

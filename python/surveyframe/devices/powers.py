"""Unbiased estimates of (y - centre)^4, from which the device's noise in a squared deviation follows."""

import math
from dataclasses import replace

import numpy as np

from surveyframe.devices.draws import Draw, box
from surveyframe.devices.linear import AmountDevice, Branch, Pairs
from surveyframe.errors import SurveyError
from surveyframe.formula.columns import LARGEST
from surveyframe.numerics.arrays import Floats

_POWERS = range(5)
_SLICES = 200


def fourth_powers(device: AmountDevice, r: Floats, centres: Floats) -> Floats:
    """By row, a function of the unbiased value r whose mean is (y - centre)^4."""
    if np.abs(r).max(initial=0) > LARGEST:
        raise SurveyError(f"The variance of amounts beyond {LARGEST:g} would overflow. Give them in a larger unit.")
    if not len(r):
        return r
    # Powers are taken about an origin among the data, so that a large mean costs no accuracy.
    origin = float(centres.mean())
    moments, unbiased = _moments(device, origin), list[Floats]()
    for k in _POWERS:
        unbiased.append(((r - origin) ** k - sum(moments[k][j] * unbiased[j] for j in range(k))) / moments[k][k])
    return sum((math.comb(4, k) * unbiased[k] * (origin - centres) ** (4 - k) for k in _POWERS), np.zeros(len(r)))


def _moments(device: AmountDevice, origin: float) -> list[list[float]]:
    """The coefficient of (y - origin)^j in E((r - origin)^k), for each k and each j up to k."""
    branches = (Branch(branch.chance, *map(_stand_in, branch.draws)) for branch in device.branches)
    times, plus, chances = Pairs.joined([branch.pairs() for branch in branches])
    slope = times / device.rule.slope
    rest = (slope - 1) * origin + (plus - device.rule.offset) / device.rule.slope
    return [[math.comb(k, j) * np.sum(chances * slope**j * rest ** (k - j)) for j in range(k + 1)] for k in _POWERS]


def _stand_in(draw: Draw) -> Draw:
    """Few cards with the draw's mean and variance, and about its shape; that of a normal curve if it is unknown."""
    shape = draw.as_cards(_SLICES, tails=3) if draw.known else box(np.array([-1.0, 0, 0, 0, 0, 1]))
    if shape is draw or not shape.variance:
        return shape
    cards = draw.mean + (shape.points()[0] - shape.mean) * math.sqrt(draw.variance / shape.variance)
    return replace(shape, cards=cards)

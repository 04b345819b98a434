"""Planning a randomized-response survey."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from surveyframe.devices import Device, Direct, Misclassification, TwoBox
from surveyframe.devices.categories import name_levels
from surveyframe.devices.draws import read_chances
from surveyframe.devices.linear import AmountDevice
from surveyframe.devices.trait import TraitDevice
from surveyframe.errors import LimitError, SurveyError, check_number, listing
from surveyframe.formula.columns import LARGEST
from surveyframe.numerics.arrays import Floats

_MOST_PEOPLE = 1e15


def rr_sample_size(
    device: Device,
    *,
    mean: float | Sequence[float] | Mapping[Any, float],
    sd: float | None = None,
    margin: float,
    deff: float = 1,
    conf_level: float = 0.95,
) -> pl.DataFrame:
    """The number of answers that estimate a mean or share to within a margin, beside that of a direct question.

    Args:
        device: The device to be used. For `TwoBox`, the innocuous trait is given its least favourable share.
        mean: The expected mean of the amounts, or the trait's share. For `Misclassification`, each level's share.
        sd: The expected standard deviation of the amounts. A share has its own.
        margin: Half the width of the interval, in the unit of the mean.
        deff: The design effect, which multiplies both sizes.
        conf_level: The interval's level.

    Returns:
        `n`, `n_direct`, `inflation` (their ratio before rounding up) and `rr_share` (the device's part of the
        variance); for `Misclassification`, a row for each `level`.

    Examples:
        >>> from surveyframe import Warner, rr_sample_size
        >>> rr_sample_size(Warner(0.75), mean=0.2, margin=0.05).select("n", "n_direct").row(0)
        (1399, 246)
    """
    margin, deff = check_number("margin", margin, 1 / LARGEST, LARGEST), check_number("deff", deff, 0, LARGEST)
    z = -NormalDist().inv_cdf((1 - check_number("conf_level", conf_level, 0, 1)) / 2)
    spread, noise = _variances(device, mean, sd)
    if sd is None and margin >= 1:
        raise SurveyError(f"margin={margin:g} is no share. For three percentage points, give 0.03.")
    total, per_variance = spread + noise, deff * (z / margin) ** 2
    if per_variance * float(total.max()) > _MOST_PEOPLE:
        raise LimitError(f"A margin of {margin:g} would need over {_MOST_PEOPLE:g} answers. Allow a wider one.")
    result = pl.DataFrame(
        {
            "n": np.ceil(per_variance * total).clip(1).astype(np.int64),
            "n_direct": np.ceil(per_variance * spread).clip(1).astype(np.int64),
            "inflation": total / spread,
            "rr_share": noise / total,
        }
    )
    return result if device.levels is None else result.insert_column(0, pl.Series("level", device.levels))


def _variances(device: Device, mean: Any, sd: float | None) -> tuple[Floats, Floats]:
    """One person's variance among people, and the variance that the device adds to it."""
    if isinstance(device, AmountDevice) and not (isinstance(device, Direct) and sd is None):
        if sd is None:
            raise SurveyError(f"{type(device).__name__} hides an amount, so its spread is needed. Give sd=.")
        mean, sd = check_number("mean", mean, -LARGEST, LARGEST), check_number("sd", sd, 1 / LARGEST, LARGEST)
        return np.array([sd**2]), np.array([device.rule.expected_noise(mean, sd**2)])
    if isinstance(device, Misclassification):
        if sd is not None:
            raise SurveyError("The levels' shares fix their spread. Leave sd out.")
        shares = _level_shares(device.levels, mean)
        return shares * (1 - shares), device.expected_noise(shares)
    if not isinstance(device, (TraitDevice, TwoBox, Direct)):
        raise SurveyError(f"device must be one device, such as Warner(0.7), not {device!r:.80}.")
    share = check_number("mean (a share, unless sd= is given with a device for amounts)", mean, 0, 1)
    spread = share * (1 - share)
    if sd is not None and not math.isclose(check_number("sd", sd), math.sqrt(spread), rel_tol=0.05):
        raise SurveyError(f"A trait with a share of {share:g} has an sd of {math.sqrt(spread):.3g}. Leave sd out.")
    noise = device.expected_noise(share) if isinstance(device, TwoBox) else device.rule.expected_noise(share, spread)
    return np.array([spread]), np.array([noise])


def _level_shares(levels: Sequence[str], mean: Any) -> Floats:
    if isinstance(mean, Mapping):
        named = dict(zip(name_levels("The levels in mean=", mean), mean.values(), strict=True))
        mean = [named[level] for level in levels] if named.keys() == set(levels) else []
    if not hasattr(mean, "__len__") or len(mean) != len(levels):
        raise SurveyError(f"mean must give a share for each of the levels {listing(levels)}, and for no other.")
    shares = read_chances("mean", mean)
    if not ((shares > 0) & (shares < 1)).all():
        raise SurveyError("mean must give every level a share above 0 and below 1.")
    return shares

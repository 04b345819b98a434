"""How many people a sensitive question needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.devices import Device, Direct
from surveyframe.devices.base import Planned
from surveyframe.errors import LimitError, SurveyError, check_flag, check_number
from surveyframe.formula.columns import LARGEST
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats

Mean: TypeAlias = float | Sequence[float] | Mapping[Any, float]

_MOST_PEOPLE = 1e15


@public
def rr_sample_size(
    device: Device,
    *,
    mean: Mean,
    sd: float | None = None,
    margin: float | None = None,
    null: Mean | None = None,
    power: float | None = None,
    deff: float = 1,
    conf_level: float = 0.95,
) -> pl.DataFrame:
    """The sample size for a margin of error, or for the power of a test, under a device. R: `rr::power.rr.test`.

    Args:
        device: The device to be used. For `TwoBox`, the innocuous trait is given its least favourable share.
        mean: The expected mean of the amounts, or the trait's share. For `Misclassification`, each level's share.
        sd: The expected standard deviation of the amounts. A share has its own.
        margin: Half the width of the confidence interval, in the unit of the mean.
        null: In place of `margin`, the mean that a two-sided z test should reject; 0 if only `power` is given.
        power: The chance that it does; 0.8 if only `null` is given.
        deff: The design effect, which multiplies both sizes.
        conf_level: The interval's level, or 1 less the test's.

    Returns:
        `n`, `n_direct` (for a direct question), `inflation` (their ratio before rounding up) and `rr_share` (the
        device's part of the variance); for `Misclassification`, a row for each `level`.

    See Also:
        `list_sample_size`, `simulate`, `rr_mean`

    Examples:
        >>> from surveyframe import Warner, rr_sample_size
        >>> rr_sample_size(Warner(0.75), mean=0.2, margin=0.05).select("n", "n_direct").row(0)
        (1399, 246)
        >>> rr_sample_size(Warner(0.75), mean=0.2, null=0.1, power=0.9)["n"].item()
        912
    """
    if not isinstance(device, Device):
        raise SurveyError(f"device must be one device, such as Warner(0.7), not {device!r:.80}.")
    goal = _Goal.of(margin, null, power, deff, conf_level, is_share=sd is None)
    expected = device.planned(mean, sd)
    result = goal.sizes(expected, expected if goal.null is None else device.planned(goal.null, sd, "null"))
    return result if device.levels is None else result.insert_column(0, pl.Series("level", device.levels))


@public
def list_sample_size(
    *,
    mean: float,
    control_sd: float,
    sd: float | None = None,
    double: bool = False,
    correlation: float = 0,
    treated: float = 0.5,
    margin: float | None = None,
    null: float | None = None,
    power: float | None = None,
    deff: float = 1,
    conf_level: float = 0.95,
) -> pl.DataFrame:
    """The sample size of a list experiment, for a margin of error or for the power of `list_mean`'s test.

    The sensitive item is taken to be uncorrelated with the control items.

    Args:
        mean: The expected share with the sensitive trait, or for an item sum the amount's mean.
        control_sd: The standard deviation of the control list's count. Four independent items that each hold for half
            of the people give 1.
        sd: For an item sum, the standard deviation of the sensitive amount.
        double: Plan a double list, in which everyone answers two lists with that `control_sd`.
        correlation: That of a double list's two control counts.
        treated: The share of people who get the sensitive item (in the first list).
        margin: Half the width of the confidence interval, in the unit of the mean.
        null: In place of `margin`, the mean that a two-sided test should reject; 0 if only `power` is given.
        power: The chance that it does; 0.8 if only `null` is given.
        deff: The design effect, which multiplies both sizes.
        conf_level: The interval's level, or 1 less the test's.

    Returns:
        `n` (both arms together), `n_direct` (for a direct question), `inflation` (their ratio before rounding up) and
        `rr_share` (the list's part of the variance).

    See Also:
        `rr_sample_size`, `list_mean`

    Examples:
        >>> from surveyframe import list_sample_size
        >>> list_sample_size(mean=0.2, control_sd=1, margin=0.05).select("n", "n_direct").row(0)
        (6639, 246)
    """
    goal = _Goal.of(margin, null, power, deff, conf_level, is_share=sd is None)
    check_flag("double", double)
    control = check_number("control_sd", control_sd, 0, LARGEST) ** 2
    correlation, treated = check_number("correlation", correlation, -1, 1), check_number("treated", treated, 0, 1)
    if correlation and not double:
        raise SurveyError("correlation is that of a double list's two counts. Give double=True, or leave it out.")
    expected = Direct().planned(mean, sd)
    if double:
        total = (2 * control * (1 - correlation) + expected.variance) / (4 * treated * (1 - treated))
    else:
        total = (control + expected.variance) / treated + control / (1 - treated)
    at_null = expected if goal.null is None else Direct().planned(goal.null, sd, "null")
    # The test divides by the sample's standard error, so the null's variance plays no part.
    return goal.sizes(*(each._replace(noise=total - each.variance) for each in (expected, at_null)))


@dataclass(frozen=True)
class _Goal:
    """A margin, or a null and the normal quantile of the power to reject it."""

    margin: float | None
    null: Any
    z: float
    z_power: float
    deff: float

    @classmethod
    def of(cls, margin: Any, null: Any, power: Any, deff: float, conf_level: float, *, is_share: bool) -> "_Goal":
        if (margin is None) == (null is None and power is None):
            raise SurveyError("Give either margin=, for a confidence interval, or null= and power=, for a test.")
        quantile, deff = NormalDist().inv_cdf, check_number("deff", deff, 0, LARGEST)
        z = -quantile((1 - check_number("conf_level", conf_level, 0, 1)) / 2)
        if margin is None:
            power = 0.8 if power is None else check_number("power", power, 0, 1)
            return cls(None, 0 if null is None else null, z, quantile(power), deff)
        margin = check_number("margin", margin, 1 / LARGEST, LARGEST)
        if is_share and margin >= 1:
            raise SurveyError(f"margin={margin:g} is no share. For three percentage points, give 0.03, or give sd=.")
        return cls(margin, None, z, 0, deff)

    def sizes(self, expected: Planned, at_null: Planned) -> pl.DataFrame:
        if not expected.variance.all():
            raise SurveyError("mean must give every share a value above 0 and below 1.")
        distance = np.abs(expected.mean - at_null.mean) if self.margin is None else np.array([self.margin])
        if (distance < 1 / LARGEST).any():
            raise SurveyError("mean and null are the same, so no sample could tell them apart. Make them differ.")
        total = expected.variance + expected.noise
        n = self._size(total, at_null.variance + at_null.noise, distance)
        n_direct = self._size(expected.variance, at_null.variance, distance)
        if n.max() > _MOST_PEOPLE:
            goal = "A difference" if self.margin is None else "A margin"
            raise LimitError(
                f"{goal} of {distance.min():g} would need over {_MOST_PEOPLE:g} answers. Allow a wider one."
            )
        whole, whole_direct = np.ceil([n, n_direct]).clip(1).astype(np.int64)
        inflation = np.divide(n, n_direct, out=whole / whole_direct, where=n_direct > 0)
        return pl.DataFrame(
            {"n": whole, "n_direct": whole_direct, "inflation": inflation, "rr_share": expected.noise / total}
        )

    def _size(self, variance: Floats, null_variance: Floats, distance: Floats) -> Floats:
        reach = self.z * np.sqrt(np.maximum(null_variance, 0)) + self.z_power * np.sqrt(variance)
        return self.deff * (np.maximum(reach, 0) / distance) ** 2

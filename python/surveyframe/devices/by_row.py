"""A yes/no device whose probabilities differ from row to row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from surveyframe.devices.base import Device, indicator_noise
from surveyframe.devices.trait import ROUNDING, YES_OR_NO, TraitDevice, read_whole
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import as_decimals, numbers
from surveyframe.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class RatesByRow(Device):
    """Each row's chance of a yes without the trait and with it; NaN where a probability is missing."""

    device: TraitDevice
    without: Floats
    having: Floats
    #: The columns that the probabilities came from.
    sources: Sequence[str]
    hides_trait = True

    @classmethod
    def of(cls, device: TraitDevice, columns: Mapping[str, pl.Series]) -> "RatesByRow":
        rates = device.rates_at({name: _probabilities(name, column) for name, column in columns.items()})
        without, having = np.broadcast_arrays(*(np.asarray(rate, dtype=np.float64) for rate in rates))
        return cls(device, without, having, [column.name for column in columns.values()])

    @property
    def symmetric(self) -> bool:
        return not (np.abs(self.without + self.having - 1) > ROUNDING).any()

    @cached_property
    def _slope(self) -> Floats:
        return self.having - self.without

    def _read(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        """The answers, and the trait's effect on the chance of a yes. A row without an answer needs no device."""
        (column,) = self.device._columns(answers)
        z, slope = read_whole(column, YES_OR_NO), self._slope
        if (usable := np.abs(slope) > ROUNDING).all():
            return z, slope
        wrong = slope[~usable & ~np.isnan(z)]
        if missing := np.count_nonzero(np.isnan(wrong)):
            raise SurveyError(
                f"{missing} rows with an answer have a missing value in {listing(self.sources)}, and so no device. "
                "Fill them in, or filter the design to leave them out."
            )
        if len(wrong):
            raise SurveyError(
                f"In {len(wrong)} rows, {self!r} has the same chance of a yes with the trait as without it, so their "
                f"answers say nothing. Check {listing(self.sources)}, or filter the design to leave them out."
            )
        return z, np.where(usable, slope, np.nan)

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        z, slope = self._read(answers)
        r = z - self.without
        r /= slope
        return r, indicator_noise(r)

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        z = self._read(answers)[0]
        no, sign = 1 - z, 2 * z - 1
        return no + sign * self.without, no + sign * self.having

    def trait_variances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        square, variances = np.square(self._slope), np.empty((2, len(self._slope)))
        with np.errstate(all="ignore"):  # in rows without an answer
            for rate, variance in zip((self.without, self.having), variances, strict=True):
                np.subtract(1, rate, out=variance)
                variance *= rate
                variance /= square
        return variances[0], variances[1]

    def answer_chances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        yes = np.array([self.without, self.having])
        return np.array([1 - yes, yes]), np.arange(len(self.without))

    def __repr__(self) -> str:
        return repr(self.device)


def _probabilities(argument: str, column: pl.Series) -> Floats:
    values = numbers(as_decimals(column))
    if np.fmin.reduce(values, initial=0) < 0 or np.fmax.reduce(values, initial=0) > 1:
        raise SurveyError(
            f"{argument} must be a probability from 0 to 1 in every row, and {column.name!r} holds "
            f"{values[(values < 0) | (values > 1)][0]:g}. Divide percentages by 100."
        )
    return values

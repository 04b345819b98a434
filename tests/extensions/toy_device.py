"""A device that adds a fixed amount on heads, added by following the architecture page."""

from dataclasses import dataclass

import polars as pl

import surveyframe as sf


@dataclass(frozen=True, repr=False)
class CoinBonus(sf.Device):
    bonus: float

    def unbias(self, answers):
        r = answers[0].cast(pl.Float64).to_numpy() - self.bonus / 2
        return r, 0 * r + self.bonus**2 / 4

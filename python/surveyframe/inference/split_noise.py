"""The noise of a random split into arms, which no finite-population correction may remove.

A row's influence on an estimate varies with its arm and its device's draws, about a mean that depends only on the
person. Sampling accounts for the variance of that mean among people, and all the rest of its square is noise.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from surveyframe.inference.quantity import Noise
from surveyframe.inference.view import View, only
from surveyframe.numerics.arithmetic import divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.variance.statistic import Statistic


def loses_noise(view: View) -> bool:
    """Whether the design's variance leaves out part of the rows' own noise, as it does with an fpc."""
    return view.sample.variance.sampling_fractions(view.rows) is not None


def row_influence(statistic: Statistic, totals: Floats) -> Floats:
    """Each row's influence: the derivative of its group's estimate in its weight."""
    pairs = zip(zero_for_nan(statistic.gradient(totals)), statistic.columns, strict=True)
    return sum(statistic.groups.at_rows(slope) * (1 if column is None else column) for slope, column in pairs)  # type: ignore[return-value]


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitNoise(Noise):
    """`variance` holds the square of `influence`, and `factor` one over the weight of the row's domain."""

    influence: Floats
    #: By row, the variance of the hidden value among the people of its domain, or a lower bound for it.
    among: Floats

    @classmethod
    def of(cls, view: View, source: Hashable, influence: Floats, present: Bools | None, among: Floats) -> "SplitNoise":
        """`among` is by domain."""
        domains = view.domains
        factor = only(domains.at_rows(divide_or_zero(1.0, domains.weighted_total(present))), present)
        return cls(
            influence**2,
            source,
            factor=factor,
            on_estimate=True,
            influence=influence,
            among=domains.at_rows(zero_for_nan(among)),
        )

    def covariance(self, other: Noise) -> Floats | None:
        if not isinstance(other, SplitNoise) or other.source != self.source:
            return None
        among = (self.among + other.among) / 2
        return self.influence * other.influence - among * self.factor * other.factor  # type: ignore[operator]

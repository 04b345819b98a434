"""A statistic, with what the runner must know to label it and to finish it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from surveyframe.inference.results import Estimates
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic


@dataclass(frozen=True, eq=False)
class Noise:
    """Each row's own variance in a statistic's first column, as from a randomizing device; 0 for a row not used."""

    variance: Floats
    #: The answers that it comes from. The noise of two quantities is correlated only if they have the same source.
    source: Hashable = None
    #: For one level of a hidden category: its name and the unbiased values of its indicator.
    level: tuple[str, Floats] | None = None
    #: What the noisy value is multiplied by in each row, if `variance` does not count that already.
    factor: Floats | None = None
    #: Whether `factor` leads to the estimate itself, and not to the first column, as where several columns are noisy.
    on_estimate: bool = False

    def covariance(self, other: "Noise") -> Floats | None:
        """By row; None if it is 0."""
        if other is not self and (self.source is None or self.source != other.source):
            return None
        if self.level and other.level and self.level[0] != other.level[0]:
            shared = self.level[1] * other.level[1]  # a person has one level only, so the true product is 0
        else:
            shared = self.variance if other.variance is self.variance else (self.variance + other.variance) / 2
        for factor in (self.factor, other.factor):
            shared = shared if factor is None else shared * factor
        return shared


@dataclass(eq=False)
class Quantity:
    """The statistic's groups are the view's domains, or as many levels in each."""

    #: The columns that name its estimates within a domain, such as `term` and `level`: one value, or a Series.
    labels: Mapping[str, Any]
    statistic: Statistic
    #: Which rows it uses; None if all.
    present: NDArray[Any] | None = None
    #: No finite-population correction may remove this. Its whole variance becomes the extra "noise".
    noise: Noise | None = None
    #: The groups whose rows and degrees of freedom are reported, if they are not the domains.
    base: Groups | None = None
    #: Which of the statistic's estimates to list, domain after domain, if not all in their own order.
    order: Ints | None = None
    #: Has the last word on this quantity's estimates, before they are pooled. If it changes a standard error, the
    #: covariances are rescaled to match.
    finish: Callable[[Estimates], Estimates] | None = None
    #: Asks for the extra "skewness", whatever the options.
    skewed: bool = False
    #: On replicates, asks for the extra "transformed_variance": that of this function of the estimate.
    transform: Callable[[Floats], Floats] | None = None
    #: Says whether each of its bases lies in one PSU, where the rows at hand cannot show that.
    single_psu: Callable[[], Bools] | None = None

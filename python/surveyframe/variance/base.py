"""The interface of a variance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.statistic import Statistic
from surveyframe.variance.steps import Step

if TYPE_CHECKING:
    from surveyframe.variance.stages import Sampling

#: The estimates again, from other weights for the whole sample; NaN where there are none.
Refit: TypeAlias = Callable[[Floats], Floats]


@dataclass
class Estimated:
    """Estimates and their variances, flat: statistic after statistic, and within one, group after group."""

    totals: list[Floats]
    estimate: Floats
    variance: Floats
    covariance: Floats | None = None
    skewness: Floats | None = None
    #: How many replicates gave no estimate.
    dropped: Floats | None = None
    #: With replicates: from a function and a run of the estimates to the variances of that function of each.
    variance_of: Callable[[Callable[[Floats], Floats], slice], Floats] | None = None
    #: The covariances (domain, estimate, estimate) within each domain, statistic after statistic.
    within: Floats | None = None


class Support(NamedTuple):
    """What each group's estimate rests on."""

    rows: Floats
    df: Floats
    #: All its rows lie in one PSU that was not certain to be drawn.
    single_psu: Bools


class Variance(ABC):
    #: It reads other weights than the full sample's, in which rows of weight 0 may count.
    has_replicates = False

    @property
    @abstractmethod
    def sampling(self) -> "Sampling | None":
        """The stages behind this variance; None for supplied replicates, which hide them."""

    @abstractmethod
    def estimate(
        self,
        statistics: Sequence[Statistic],
        *,
        covariance: bool = False,
        skewness: bool = False,
        within: Groups | None = None,
    ) -> Estimated:
        """Estimate the statistics, with their variances and whatever else is asked for.

        `within` asks for the covariances inside each of those domains. Every statistic's groups must then be the
        domains, or as many levels in each.
        """

    @property
    def knows_psus(self) -> bool:
        """Whether `support` can tell that a group lies in one PSU."""
        return self.sampling is not None

    @abstractmethod
    def support(self, groups: Groups, counts: NDArray[Any] | None) -> Support:
        """`counts` is how many rows each row stands for: 0 if it is missing, and None if all stand for one."""

    @abstractmethod
    def sampling_fractions(self, rows: Rows) -> Floats | None:
        """The share of each row's own measurement noise that this variance leaves out; None if it leaves none."""

    @abstractmethod
    def weighted(self, step: Step, before: Floats, after: Floats, solution: Any) -> "Variance":
        """The variance once a weighting step has turned the weights `before` into those `after`."""

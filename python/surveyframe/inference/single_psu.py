"""Finding the domains that lie in one PSU, when supplied replicates hide the PSUs.

Every replicate scales all of one PSU's weights alike, so there no mean of anything varies. A mean of arbitrary numbers
tells such a domain from one whose outcome merely happens to be constant.
"""

from collections.abc import Sequence

import numpy as np

from surveyframe.inference.view import Quantity, View
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.totals import Ratio
from surveyframe.variance.base import Support, Variance
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic

# Replicate weights are often stored as Float32, or rounded.
_ROUNDING = 1e-6


def no_variance(estimate: Floats, variance: Floats) -> Bools:
    return variance <= (_ROUNDING * estimate) ** 2


def _probe(groups: Groups, present: Bools | None) -> Ratio:
    arbitrary = 1 + np.sin(np.arange(len(groups.rows)) ** 1.5) / 2
    return Ratio(groups, [arbitrary if present is None else arbitrary * present, present])


def probes(view: View, outcomes: Sequence[Quantity]) -> list[Quantity]:
    """For each outcome, such a mean over the same rows."""
    return [Quantity({}, _probe(o.basis or view.domains, o.present), o.present, basis=o.basis) for o in outcomes]


def never_varies(variance: Variance, probe: Statistic) -> Bools:
    spread = variance.estimate([probe])
    return no_variance(spread.estimate, spread.variance)


def support_of(variance: Variance, groups: Groups) -> Support:
    """`Variance.support`, with `single_psu` right for supplied replicates too."""
    support = variance.support(groups, None)
    return (
        support._replace(single_psu=never_varies(variance, _probe(groups, None)))
        if variance.sampling is None
        else support
    )

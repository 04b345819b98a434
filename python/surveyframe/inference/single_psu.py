"""Finding the domains that lie in one PSU, when supplied replicates hide the PSUs.

Every replicate scales all of one PSU's weights alike, so there no mean of anything varies. A mean of arbitrary numbers
tells such a domain from one whose outcome merely happens to be constant.
"""

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.totals import Ratio
from surveyframe.variance.base import Support, Variance
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic

# Replicate weights are often stored as Float32, or rounded.
_ROUNDING = 1e-6


def no_variance(estimate: Floats, variance: Floats) -> Bools:
    return variance <= (_ROUNDING * estimate) ** 2


def arbitrary_mean(groups: Groups, present: Bools | None) -> Ratio:
    arbitrary = 1 + np.sin(np.arange(len(groups.rows)) ** 1.5) / 2
    return Ratio(groups, [arbitrary if present is None else arbitrary * present, present])


def never_varies(variance: Variance, mean: Statistic) -> Bools:
    found = variance.estimate([mean])
    flat, groups = no_variance(found.estimate, found.variance), mean.groups
    if (fractions := variance.sampling_fractions(groups.rows)) is None:
        return flat
    return flat & (groups.total(fractions < 1 - _ROUNDING) > 0)  # what was taken whole never varies either


def lies_in_one_psu(variance: Variance, groups: Groups, present: Bools | None) -> Bools:
    return never_varies(variance, arbitrary_mean(groups, present))


def support_of(variance: Variance, groups: Groups, present: Bools | None = None) -> Support:
    """`Variance.support`, with `single_psu` right for supplied replicates too."""
    support = variance.support(groups, present)
    return support if variance.knows_psus else support._replace(single_psu=lies_in_one_psu(variance, groups, present))

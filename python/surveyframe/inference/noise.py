"""Adding back the rows' own noise, which finite-population corrections take out of a design variance."""

from collections.abc import Sequence

import numpy as np

from surveyframe.inference.quantity import Quantity
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.base import Estimated, Variance
from surveyframe.variance.within import places_within


def restore_noise(variance: Variance, quantities: Sequence[Quantity], found: Estimated) -> dict[Quantity, Floats]:
    """Add what was lost to the variances and covariances in `found`. Gives each noisy quantity's whole noise."""
    noisy = [index for index, quantity in enumerate(quantities) if quantity.noise is not None]
    if not noisy:
        return {}
    statistics = [quantity.statistic for quantity in quantities]
    starts = np.cumsum([0, *(statistic.groups.size for statistic in statistics)])
    fractions = variance.sampling_fractions(statistics[0].groups.rows)
    slopes = {index: _slopes(quantities[index], found, index) for index in noisy}
    whole = {}
    for first in noisy:
        groups, own = statistics[first].groups, slice(starts[first], starts[first + 1])
        weighted = _weighted_covariance(quantities[first], quantities[first])
        assert weighted is not None
        whole[quantities[first]] = slopes[first] ** 2 * groups.total(weighted)
        if fractions is None:
            continue
        found.variance[own] += slopes[first] ** 2 * groups.total(fractions * weighted)
        for second in noisy if found.covariance is not None or found.within is not None else ():
            if (weighted := _weighted_covariance(quantities[first], quantities[second])) is None:
                continue
            other = statistics[second].groups
            if found.covariance is not None:
                pairs = groups if other.codes is None else groups.within(other.codes, other.size)
                lost = pairs.total(fractions * weighted).reshape(groups.size, other.size)
                found.covariance[own, starts[second] : starts[second + 1]] += (
                    np.outer(slopes[first], slopes[second]) * lost
                )
            if found.within is not None and groups.size:
                row, column = np.searchsorted(places_within(statistics, groups)[0], starts[[first, second]])
                found.within[:, row, column] += slopes[first] * slopes[second] * groups.total(fractions * weighted)
    return whole


def _slopes(quantity: Quantity, found: Estimated, index: int) -> Floats:
    """By group, the derivative of the estimate in the noisy total."""
    if quantity.noise is not None and quantity.noise.on_estimate:
        return np.ones(quantity.statistic.groups.size)
    return zero_for_nan(quantity.statistic.gradient(found.totals[index])[0])


def _weighted_covariance(first: Quantity, second: Quantity) -> Floats | None:
    assert first.noise is not None
    assert second.noise is not None
    shared, statistic = first.noise.covariance(second.noise), first.statistic
    if shared is None or statistic.presummed is not None:
        return shared
    weights = statistic.groups.rows.weights
    return weights * weights * shared

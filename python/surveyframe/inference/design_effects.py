"""Design effects (Kish 1965): a variance over that of a simple random sample of as many rows."""

import numpy as np

from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.moments import centred
from surveyframe.variance.statistic import Statistic


def with_design_effect(
    view: View, statistic: Statistic, present: Bools | None, replacement: bool, found: Estimates
) -> Estimates:
    """The statistic's estimates, with the extra "deff"."""
    one_draw, population = _one_draw(view, statistic, present, found.estimate)
    unsampled = 1.0 if replacement else 1 - divide(found.n, population)
    simple = divide(one_draw * unsampled, found.n - 1)
    deff = found.std_error**2 / np.where(simple > 0, simple, np.nan)
    note = "no deff: a simple random sample would have no variance"
    sample = view.sample
    if not replacement and sample.variance.sampling_fractions(view.rows) is None and _looks_relative(sample.weights):
        deff[:] = np.nan
        note = "deff=True needs weights that sum to the population; use deff='replace'"
    return found.with_extras(deff=deff).noting(np.isnan(deff) & ~np.isnan(found.std_error), note)


def _looks_relative(weights: Floats) -> bool:
    """Whether the weights other than 0 average under 2. The first test spares counting them."""
    total = np.einsum("i->", weights)
    return bool(total < 2 * len(weights) and total < 2 * np.count_nonzero(weights))


def _one_draw(view: View, statistic: Statistic, present: Bools | None, estimate: Floats) -> tuple[Floats, Floats]:
    """By estimate: the variance of one draw, on the estimate's scale, and the population's size."""
    domains = view.domains
    population, values = domains.weighted_total(present), statistic.columns[0]
    if statistic.groups is not domains or values is None:
        population = np.repeat(population, statistic.groups.size // max(domains.size, 1))
        shares = estimate if statistic.relative else divide(estimate, population)
        return shares * (1 - shares) * (1 if statistic.relative else population**2), population
    scale = 1.0 if statistic.relative else population
    if statistic.relative and (below := statistic.columns[1]) is not present:  # a ratio, whose residuals vary
        assert below is not None
        values = values - domains.at_rows(zero_for_nan(estimate)) * below
        scale = divide(population, domains.weighted_total(below))
    deviations = centred(domains, values, present)
    return divide(domains.weighted_total(np.square(deviations, out=deviations)), population) * scale**2, population

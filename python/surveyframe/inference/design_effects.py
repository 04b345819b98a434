"""Design effects (Kish 1965): a variance over that of a simple random sample of as many rows."""

from collections.abc import Callable

import numpy as np

from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide, positive, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.variance.rows import Rows
from surveyframe.variance.statistic import Statistic


def design_effect(
    view: View, statistic: Statistic, present: Bools | None, replacement: bool
) -> Callable[[Estimates], Estimates]:
    """A function that gives the statistic's estimates the extra "deff"."""
    population, of_values = _one_draw(view, statistic, present)
    unknown_size = (
        not replacement and _looks_relative(view) and view.sample.variance.sampling_fractions(view.rows) is None
    )

    def finish(found: Estimates) -> Estimates:
        one_draw = _of_shares(found.estimate, population, statistic.relative) if of_values is None else of_values
        unsampled = 1.0 if replacement else 1 - divide(found.n, population)
        simple = divide(one_draw * unsampled, found.n - 1)
        deff = found.std_error**2 / positive(simple)
        note = "no deff: a simple random sample would have no variance"
        if unknown_size:
            deff[:] = np.nan
            note = "deff=True needs weights that sum to the population; use deff='replace'"
        return found.with_extras(deff=deff).noting(np.isnan(deff) & ~np.isnan(found.std_error), note)

    return finish


def _looks_relative(view: View) -> bool:
    """Whether the weights other than 0 average under 2."""
    weights = view.sample.weights
    everyone = Rows(None, weights, len(weights)).together
    return bool(view.whole.total(everyone, None)[0] < 2 * view.whole.count(everyone, weights != 0)[0])


def _one_draw(view: View, statistic: Statistic, present: Bools | None) -> tuple[Floats, Floats | None]:
    """By estimate: the population's size, and the variance of one draw on the estimate's scale; None for levels."""
    domains, whole = view.domains, view.whole
    population, values = whole.total(domains, present), statistic.columns[0]
    if statistic.groups is not domains or values is None:
        return np.repeat(population, statistic.groups.size // max(domains.size, 1)), None
    scale = 1.0 if statistic.relative else population
    if statistic.relative and (below := statistic.columns[1]) is not present:  # a ratio, whose residuals vary
        assert below is not None
        denominator = whole.total(domains, below)
        values = values - domains.at_rows(zero_for_nan(divide(whole.total(domains, values), denominator))) * below
        scale = divide(population, denominator)
    return population, whole.mean_square(domains, values, present) * scale**2


def _of_shares(estimate: Floats, population: Floats, relative: bool) -> Floats:
    shares = estimate if relative else divide(estimate, population)
    return shares * (1 - shares) * (1 if relative else population**2)

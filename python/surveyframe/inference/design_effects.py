"""Design effects (Kish 1965): a variance over that of a simple random sample of as many rows."""

from collections.abc import Sequence

import numpy as np

from surveyframe.inference.estimates import Estimates
from surveyframe.inference.view import Quantity, View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.moments import centred


def add_design_effects(result: Estimates, view: View, outcomes: Sequence[Quantity], *, replacement: bool) -> None:
    pairs = zip(outcomes, result.spread.totals, strict=True)
    spread, population = (result.arranged(part) for part in np.hstack([_spread(view, *pair) for pair in pairs]))
    unsampled = 1.0 if replacement else 1 - divide(result.n, population)
    simple = divide(spread * unsampled, result.n - 1)
    deff = result.std_error**2 / np.where(simple > 0, simple, np.nan)
    if (
        not replacement
        and view.sample.variance.sampling_fractions(view.rows) is None
        and _looks_relative(view.sample.weights)
    ):
        deff[:] = np.nan
        note = "deff=True needs weights that sum to the population; use deff='replace'"
    else:
        note = "no deff: a simple random sample would have no variance"
    result.notes.add(np.isnan(deff) & ~np.isnan(result.std_error), note)
    result.extras["deff"] = deff


def _looks_relative(weights: Floats) -> bool:
    """Whether the weights other than 0 average under 2. The first test spares counting them."""
    total = np.einsum("i->", weights)
    return bool(total < 2 * len(weights) and total < 2 * np.count_nonzero(weights))


def _spread(view: View, outcome: Quantity, totals: Floats) -> Floats:
    """By estimate: the variance of one draw, on the estimate's scale, and the population's size."""
    domains, statistic = view.domains, outcome.statistic
    population = domains.weighted_total(outcome.present)
    values = statistic.columns[0]
    if statistic.groups is domains and values is not None:
        deviations = centred(domains, values, outcome.present)
        spread = divide(domains.weighted_total(np.square(deviations, out=deviations)), population)
    else:
        population = np.repeat(population, statistic.groups.size // max(domains.size, 1))
        shares = divide(totals[0], population)
        spread = shares * (1 - shares)
    return np.array([spread if statistic.relative else spread * population**2, population])

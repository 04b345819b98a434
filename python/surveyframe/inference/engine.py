"""The one routine behind the estimating verbs: statistics, times a variance, times domains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import LimitError
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import arbitrary_mean, never_varies, no_variance
from surveyframe.inference.view import Quantity, View, check_size
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.variance.base import Estimated

MAX_COVARIANCES = 5_000

Read = Callable[[View], Sequence[Quantity]]
#: From the positions of two outcomes, to the covariance of their noise in each row; None if it is 0.
SharedNoise = Callable[[int, int], Floats | None]


def estimate(
    view: View,
    outcomes: Sequence[Quantity],
    options: Options,
    shared_noise: SharedNoise | None = None,
) -> Estimates:
    """The second half of `infer`, for a verb that has its view already."""
    view.check_complete(options)
    domains, variance = view.domains.size, view.sample.variance
    sizes = [outcome.statistic.groups.size for outcome in outcomes]
    _check_size(sum(sizes), domains, options.vcov)
    statistics = [outcome.statistic for outcome in outcomes]
    spread = variance.estimate(statistics, covariance=options.vcov, skewness=options.interval == "skew")
    noise = _add_noise(view, outcomes, spread, shared_noise)
    rows, df, single = _support(view, outcomes)
    if variance.sampling is None and (flat := no_variance(spread.estimate, spread.variance)).any():
        relative = np.repeat([statistic.relative for statistic in statistics], sizes)
        if (flat & relative).any():
            found = [never_varies(variance, arbitrary_mean(o.basis or view.domains, o.present)) for o in outcomes]
            single = relative & np.concatenate(
                [np.repeat(each, size // len(each)) for each, size in zip(found, sizes, strict=True)]
            )
    order = _order(outcomes, sizes, domains)
    result = Estimates(options, view.labels, _labels(outcomes, sizes, domains), spread, order, rows, df, noise)
    result.blank(result.arranged(single))
    return result


def _check_size(estimates: int, domains: int, covariance: bool) -> None:
    check_size("the result", estimates // max(domains, 1), domains)
    if covariance and estimates > MAX_COVARIANCES:
        raise LimitError(
            f"vcov=True is limited to {MAX_COVARIANCES:,} estimates, and there are {estimates:,}. "
            "Filter the design to the domains that you will compare."
        )


def _support(view: View, outcomes: Sequence[Quantity]) -> list[Any]:
    pieces = []
    for outcome in outcomes:
        basis, statistic = outcome.basis or view.domains, outcome.statistic
        rows, df, single = view.sample.variance.support(basis, outcome.present)
        piece = [rows, df, single & statistic.relative]
        levels = statistic.groups.size // max(basis.size, 1)
        pieces.append(piece if levels == 1 else [values.repeat(levels) for values in piece])
    return pieces[0] if len(pieces) == 1 else [np.concatenate(column) for column in zip(*pieces, strict=True)]


def _add_noise(
    view: View, outcomes: Sequence[Quantity], spread: Estimated, shared: SharedNoise | None
) -> Floats | None:
    """Add back the noise that finite-population corrections took out. Returns the noise's whole variance."""
    if all(outcome.noise is None for outcome in outcomes):
        return None
    fractions, weights = view.sample.variance.sampling_fractions(view.rows), view.rows.weights
    slopes = [zero_for_nan(o.statistic.gradient(total)[0]) for o, total in zip(outcomes, spread.totals, strict=True)]
    starts = np.cumsum([0, *map(len, slopes)])
    whole = np.zeros(starts[-1])
    for first, outcome in enumerate(outcomes):
        for second in range(first + 1) if shared and spread.covariance is not None else (first,):
            noise = outcome.noise if second == first or shared is None else shared(first, second)
            if noise is None:
                continue
            groups, scale = outcome.statistic.groups, slopes[first] * slopes[second]
            own, other = (np.arange(starts[index], starts[index + 1]) for index in (first, second))
            weighted = noise if outcome.statistic.presummed is not None else weights * weights * noise
            lost = 0.0 if fractions is None else scale * groups.total(fractions * weighted)
            if second == first:
                whole[own] = scale * groups.total(weighted)
                spread.variance[own] += lost
            if spread.covariance is not None:
                spread.covariance[own, other] = spread.covariance[other, own] = spread.covariance[own, other] + lost
    return whole


def _order(outcomes: Sequence[Quantity], sizes: Sequence[int], domains: int) -> Ints | None:
    """Where each result row is among the flat estimates, if that is not its own place."""
    if not domains or ((len(outcomes) == 1 or domains == 1) and all(outcome.order is None for outcome in outcomes)):
        return None
    starts = np.cumsum([0, *sizes])
    blocks = [np.arange(start, start + size).reshape(domains, -1) for start, size in zip(starts, sizes, strict=False)]
    return np.hstack([b if o.order is None else b[:, o.order] for b, o in zip(blocks, outcomes, strict=True)]).ravel()


def _labels(outcomes: Sequence[Quantity], sizes: Sequence[int], domains: int) -> dict[str, pl.Series]:
    """The label columns for one domain."""
    columns = {}
    for name in dict.fromkeys(name for outcome in outcomes for name in outcome.labels):
        given = [outcome.labels.get(name) for outcome in outcomes]
        if len(given) == 1 and isinstance(given[0], pl.Series):
            columns[name] = given[0].alias(name)
            continue
        values: list[Any] = []
        for value, size in zip(given, sizes, strict=True):
            values += value.to_list() if isinstance(value, pl.Series) else [value] * (size // domains if domains else 1)
        columns[name] = pl.Series(name, values, dtype=pl.Float64 if isinstance(values[0], float) else pl.String)
    return columns

"""From quantities to estimates: one variance call for as many of them as can share it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surveyframe.errors import LimitError
from surveyframe.inference.assembly import Piece, assembled, label_count, listed_covariances
from surveyframe.inference.noise import restore_noise
from surveyframe.inference.notes import DROPPED_REPLICATES
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Absent, Estimates, Keys
from surveyframe.inference.single_psu import lies_in_one_psu, no_variance
from surveyframe.inference.view import View, check_size
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.variance.base import Estimated
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Statistic

MAX_COVARIANCES = 5_000
MAX_COVARIANCES_WITHIN = 200_000_000
# Quantities wait for a shared pass until their columns pass both of these.
_BATCH_VALUES = 1 << 22
_BATCH_COLUMNS = 32


@dataclass(frozen=True)
class Reading:
    """One imputation's quantities, view by view."""

    views: Iterable[tuple[View, Iterable[Quantity]]]


class Request(NamedTuple):
    """The arguments of a call of `Variance.estimate`."""

    statistics: Sequence[Statistic]
    covariance: bool
    skewness: bool
    within: Groups | None


class _Entry(NamedTuple):
    reading: int
    view: View
    quantity: Quantity


def estimate_readings(readings: Sequence[Reading], options: Options, *, within: bool = False) -> list[Estimates]:
    """Each reading's estimates, in order. `within` asks for the covariances inside each domain."""
    pieces: list[list[Piece]] = [[] for _ in readings]
    covariances: list[Floats | None] = [None] * len(readings)
    blocks: list[list[tuple[Ints, Floats]]] = [[] for _ in readings]
    for batch in _batches(readings, options, within):
        index = batch[0].reading
        found, covariances[index], block = _estimate_batch(batch, options, within)
        for entry, piece in zip(batch, found, strict=True):
            pieces[entry.reading].append(piece)
        if block is not None:
            blocks[index].append((batch[0].view.places, block))
    return [assembled(*parts) for parts in zip(pieces, covariances, blocks, strict=True)]


def estimate_quantities(
    view: View, quantities: Iterable[Quantity], options: Options, *, within: bool = False
) -> Estimates:
    """For an estimand that works on with the estimates of one view."""
    return estimate_readings([Reading([(view, quantities)])], options, within=within)[0]


class Within(NamedTuple):
    """A quantity's levels in each domain."""

    #: (domain, level)
    estimate: Floats
    #: (domain, level, level); NaN for a domain in one PSU.
    covariance: Floats
    df: Floats
    n: Floats

    def select(self, domains: Ints, levels: Ints) -> tuple[Floats, Floats]:
        return self.estimate[np.ix_(domains, levels)], self.covariance[np.ix_(domains, levels, levels)]


def estimate_within(view: View, quantity: Quantity, options: Options) -> Within:
    """What a test of the quantity's levels needs, for all of the view's domains at once."""
    found = estimate_quantities(view, [quantity], options, within=True)
    assert found.within is not None
    width = found.within.shape[1]
    estimate, unknown = found.estimate.reshape(-1, width), np.isnan(found.variance[::width])
    return Within(estimate, np.where(unknown[:, None, None], np.nan, found.within), found.df[::width], found.n[::width])


def _entries(readings: Sequence[Reading], options: Options) -> Iterator[_Entry]:
    for index, reading in enumerate(readings):
        estimates = 0
        for view, quantities in reading.views:
            for quantity in quantities:
                estimates += quantity.statistic.groups.size
                _check_size(estimates, view.all_domains.size, options.vcov)
                yield _Entry(index, view, quantity)


def _check_size(estimates: int, domains: int, covariance: bool) -> None:
    check_size("the result", estimates // max(domains, 1), domains)
    if covariance and estimates > MAX_COVARIANCES:
        raise LimitError(
            f"Covariances between domains, as for vcov=True, are limited to {MAX_COVARIANCES:,} estimates, and "
            f"there are at least {estimates:,}. Filter the design to the domains that you will compare."
        )


def _batches(readings: Sequence[Reading], options: Options, within: bool) -> Iterator[list[_Entry]]:
    batch: list[_Entry] = []
    columns = 0
    for entry in _entries(readings, options):
        if batch and not _joins(batch[0], entry, columns, options.vcov, within):
            yield batch
            batch, columns = [], 0
        batch.append(entry)
        columns += sum(column is not None for column in entry.quantity.statistic.columns)
    if batch:
        yield batch


def _joins(first: _Entry, entry: _Entry, columns: int, covariance: bool, within: bool) -> bool:
    if covariance or within:
        return entry.reading == first.reading and (covariance or entry.view is first.view)
    view = entry.view
    alike = view.rows is first.view.rows and view.sample.variance is first.view.sample.variance
    return alike and (columns < _BATCH_COLUMNS or columns * len(view.rows) < _BATCH_VALUES)


def _estimate_batch(
    batch: Sequence[_Entry], options: Options, within: bool
) -> tuple[list[Piece], Floats | None, Floats | None]:
    """The pieces, the covariance of all their rows, and the covariances within the domains."""
    for entry in batch:
        entry.view.check_complete(options)
    view, quantities = batch[0].view, [entry.quantity for entry in batch]
    raw = view.sample.variance.estimate(**_request(batch, options, within)._asdict())
    noise = restore_noise(view.sample.variance, quantities, raw)
    pieces, runs, start = [], [], 0
    for entry in batch:
        run = slice(start, start := start + entry.quantity.statistic.groups.size)
        pieces.append(_piece(entry, raw, run, noise.get(entry.quantity), options))
        runs.append(run)
    if raw.covariance is None and raw.within is None:
        return pieces, None, None
    return pieces, *listed_covariances(raw, quantities, pieces, runs, options.vcov, within)


def requests(readings: Sequence[Reading], options: Options, *, within: bool) -> Iterator[Request]:
    """What `estimate_readings` will ask of the variances."""
    return (_request(batch, options, within) for batch in _batches(readings, options, within))


def _request(batch: Sequence[_Entry], options: Options, within: bool) -> Request:
    domains, quantities = batch[0].view.domains, [entry.quantity for entry in batch]
    statistics = [quantity.statistic for quantity in quantities]
    nested = within and all(quantity.order is None for quantity in quantities)
    if within:
        _check_within(sum(statistic.groups.size for statistic in statistics), domains.size, nested)
    skewness = options.interval == "skew" or any(quantity.skewed for quantity in quantities)
    return Request(statistics, options.vcov or (within and not nested), skewness, domains if nested else None)


def _check_within(estimates: int, domains: int, nested: bool) -> None:
    _check_size(estimates, domains, covariance=not nested)
    if estimates**2 > MAX_COVARIANCES_WITHIN * max(domains, 1):
        raise LimitError(
            f"{estimates // domains:,} estimates in each of {domains:,} domains pass the limit of "
            f"{MAX_COVARIANCES_WITHIN:,} covariances. Merge levels, or take fewer domains at a time."
        )


def _piece(entry: _Entry, raw: Estimated, run: slice, noise: Floats | None, options: Options) -> Piece:
    view, quantity = entry.view, entry.quantity
    statistic, estimate, variance = quantity.statistic, raw.estimate[run], raw.variance[run]
    n, df, single_psu = _support(entry, estimate, variance)
    if np.count_nonzero(n) < len(n):
        estimate = np.where(n == 0, np.nan, estimate)
    if statistic.relative and np.count_nonzero(single_psu):
        variance = np.where(single_psu, np.nan, variance)
    extras = {} if noise is None else {"noise": noise}
    if raw.skewness is not None and (quantity.skewed or options.interval == "skew"):
        extras["skewness"] = raw.skewness[run]
    if raw.variance_of is not None and quantity.transform is not None:
        extras["transformed_variance"] = raw.variance_of(quantity.transform, run)
    listed = len(estimate if quantity.order is None else quantity.order)
    width = listed // view.domains.size if view.domains.size else label_count(quantity.labels)
    if width == 1:
        keys = Keys(view.all_domains, view.places, {}, np.zeros(listed, dtype=np.intp))
    else:
        keys = Keys(view.all_domains, view.places.repeat(width), {}, np.arange(listed) % max(width, 1))
    found = Estimates(keys, estimate, variance, options.chosen_df(df), n, extras=extras, absent=_if_absent(statistic))
    if raw.dropped is not None:
        found = found.noting(raw.dropped[run] > 0, DROPPED_REPLICATES)
    if quantity.order is not None:
        unkeyed = np.zeros(len(estimate), dtype=np.intp)
        unlisted = replace(found, keys=Keys(view.all_domains, unkeyed, {}, unkeyed))
        found = replace(unlisted.take(quantity.order), keys=keys)
    return Piece(quantity.labels, width, found if quantity.finish is None else quantity.finish(found))


def _if_absent(statistic: Statistic) -> Absent:
    if statistic.block:
        return Absent.ZERO_IN_DOMAIN
    return Absent.UNKNOWN if statistic.relative else Absent.ZERO


def _support(entry: _Entry, estimate: Floats, variance: Floats) -> tuple[Floats, Floats, Bools]:
    """For each of the statistic's groups: its rows, its degrees of freedom, and whether it lies in one PSU."""
    quantity, design = entry.quantity, entry.view.sample.variance
    base = quantity.base or entry.view.domains
    n, df, single_psu = design.support(base, quantity.present)
    if not design.knows_psus and quantity.statistic.relative and no_variance(estimate, variance).any():
        probe = quantity.single_psu
        single_psu = lies_in_one_psu(design, base, quantity.present) if probe is None else probe()
    levels = len(estimate) // max(base.size, 1)
    return (n, df, single_psu) if levels == 1 else (n.repeat(levels), df.repeat(levels), single_psu.repeat(levels))

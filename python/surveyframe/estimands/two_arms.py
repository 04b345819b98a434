"""Estimates that follow from the shares of each answer in two random arms."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.noise import restore_noise
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.split_noise import SplitNoise, loses_noise
from surveyframe.inference.view import View, check_size, only
from surveyframe.numerics.arithmetic import divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.totals import Shares, Total
from surveyframe.variance.base import Estimated
from surveyframe.variance.within import blocks_of

ONE_ARM = "one arm has no rows"
# An estimate or a variance this small beside the shares' own is what rounding leaves of 0.
_ROUNDING = 1e-13


def has_lone_arm(view: View, second: Bools, present: Bools | None) -> Bools:
    """The domains in which an arm is one row or lies in one PSU, so that its variance would count as 0."""
    support = view.sample.variance.support(view.domains.within(second.astype(np.intp), 2), present)
    return np.asarray((support.single_psu | (support.rows == 1)).reshape(-1, 2).any(axis=1))


def without_error(found: Estimates, lone: Bools) -> Estimates:
    lone = lone & ~np.isnan(found.estimate)
    found = found.noting(lone, "no standard error: an arm lies in one PSU")
    return replace(found, variance=np.where(lone, np.nan, found.variance))


class Derived(NamedTuple):
    #: (domain, estimate)
    values: Floats
    #: Their derivatives (domain, estimate, cell) in the shares.
    slopes: Floats
    #: The variance among people of the hidden value behind each; None if all are shares of exclusive types.
    among: Floats | None = None


class OfTwoArms(Estimand):
    """A cell is an answer in an arm, numbered `answers` times the arm plus the answer. All share one pass."""

    answers: int
    #: The columns that name the estimates of a domain.
    labels: Mapping[str, pl.Series]

    @abstractmethod
    def cells(self, view: View) -> tuple[Ints, Bools | None]:
        """Each row's cell, which may be any if it has none, and which rows have one."""

    @abstractmethod
    def derive(self, shares: Floats) -> Derived:
        """From each cell's share (domain, cell) of its arm."""

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        width, domains = 2 * self.answers, views[0].all_domains
        check_size(self.terms[0].name, width, domains.size)
        cells, present = self.cells(views[0])
        own = [Shares(view.domains.within(cells, width), [present], self.answers) for view in views]
        labels = {"cell": pl.Series(np.arange(width))}
        reading = Reading([(view, [Quantity(labels, each, present)]) for view, each in zip(views, own, strict=True)])
        (shares,) = estimate_readings([reading], options, within=not options.vcov)
        derived = self.derive(shares.estimate.reshape(-1, width))
        found = self._by_delta_method(shares, derived)
        if loses_noise(views[0]):
            found = _with_noise(found, views, own, present, derived)
        lone = np.zeros(domains.size, dtype=np.bool_)
        for view in views:
            lone[view.places] = has_lone_arm(view, cells >= self.answers, present)
        return without_error(found, lone[found.keys.domain])

    def _by_delta_method(self, shares: Estimates, derived: Derived) -> Estimates:
        (count, terms, width), slopes = derived.slopes.shape, zero_for_nan(derived.slopes)
        places = np.arange(count * width).reshape(count, width)
        within = shares.within if shares.covariance is None else blocks_of(shares.covariance, places)
        within = np.asarray(within).reshape(count, width, width)
        variance = np.einsum("dtc,dtc->dt", slopes @ within, slopes)
        variance[np.abs(variance) <= _ROUNDING * np.einsum("dtc,dcc->dt", slopes**2, within)] = 0
        variance[np.isnan(shares.variance).reshape(count, width).any(axis=1)] = np.nan
        covariance = shares.covariance
        if covariance is not None:
            blocks = zero_for_nan(covariance).reshape(count, width, count, width)
            covariance = np.einsum("dsc,dcef,etf->dset", slopes, blocks, slopes, optimize=True)
            covariance = covariance.reshape(count * terms, count * terms)
            np.fill_diagonal(covariance, variance.ravel())
        first = shares.take(np.arange(count).repeat(terms) * width)
        keys = Keys(first.keys.domains, first.keys.domain, self.labels, np.tile(np.arange(terms), count))
        estimate = np.where(np.abs(derived.values) <= _ROUNDING, 0, derived.values).ravel()
        found = Estimates(keys, estimate, variance.ravel(), first.df, first.n, covariance, notes=first.notes)
        one_arm = np.isnan(shares.estimate).reshape(count, width).any(axis=1).repeat(terms)
        return found.noting(one_arm & (found.n > 0), ONE_ARM)


def _with_noise(
    found: Estimates,
    views: Sequence[View],
    shares: Sequence[Shares],
    present: Bools | None,
    derived: Derived,
) -> Estimates:
    quantities, rows, terms = [], [], derived.values.shape[1]
    exclusive = derived.among is None
    among = derived.values * (1 - derived.values) if derived.among is None else derived.among
    for view, own in zip(views, shares, strict=True):
        influences = _cell_influences(own, zero_for_nan(derived.slopes[view.places]))
        for term in range(terms):
            influence = only(influences[:, term].ravel().take(np.asarray(own.groups.codes)), present)
            share = derived.values[view.places, term] if exclusive else None
            noise = SplitNoise.of(view, "arms", influence, present, among[view.places, term], term, share)
            quantities.append(Quantity({}, Total(view.domains, [None]), present, noise))
            rows.append(view.places * terms + term)
    order = np.concatenate(rows)
    listed = found.take(order)
    raw = Estimated([], listed.estimate, listed.variance, listed.covariance)
    restore_noise(views[0].sample.variance, quantities, raw)
    return replace(listed, variance=raw.variance, covariance=raw.covariance).take(np.argsort(order))


def _cell_influences(shares: Shares, slopes: Floats) -> Floats:
    """The influence (domain, estimate, cell) of a row in each cell."""
    weights = shares.totals()[0].reshape(len(slopes), 1, 2, shares.block)
    by_arm = slopes.reshape(*slopes.shape[:2], 2, shares.block)
    inverse = divide_or_zero(1.0, weights.sum(axis=3, keepdims=True))
    means = (by_arm * weights).sum(axis=3, keepdims=True) * inverse
    return ((by_arm - means) * inverse).reshape(slopes.shape)

"""Estimates that follow from the shares of each answer in two random arms."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.split_noise import loses_noise
from surveyframe.inference.view import View, check_size
from surveyframe.numerics.arithmetic import divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.totals import Shares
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
            found = _with_noise(found, views, own, derived)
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


def _with_noise(found: Estimates, views: Sequence[View], shares: Sequence[Shares], derived: Derived) -> Estimates:
    """As `SplitNoise`, but by cell of the first view's domains, since all rows of one have the same influence."""
    finest, rows, (count, terms) = shares[0], views[0].rows, derived.values.shape
    fractions = views[0].sample.variance.sampling_fractions(rows)
    assert fractions is not None
    lost = finest.groups.total(fractions * rows.weights * finest.weighted(0)).reshape(-1, 2 * finest.block)
    parts = [_Influences.of(view, own, views[0], derived) for view, own in zip(views, shares, strict=True)]
    variance = found.variance.reshape(count, terms).copy()
    for part in parts:
        np.add.at(variance, part.places, np.einsum("dtt->dt", part.noise(part, lost)))
    if found.covariance is None:
        return replace(found, variance=variance.ravel())
    covariance = found.covariance.reshape(count, terms, count, terms).swapaxes(1, 2).copy()
    for first, second in product(parts, parts):
        np.add.at(covariance, (first.places, second.places), first.noise(second, lost))
    return replace(
        found, variance=variance.ravel(), covariance=covariance.swapaxes(1, 2).reshape(found.covariance.shape)
    )


class _Influences(NamedTuple):
    """Of one view's estimates. The first axis has the finest domains, each of which lies in one of the view's."""

    #: That domain's place in the result.
    places: Ints
    #: (domain, estimate, cell)
    by_cell: Floats
    #: The covariances (domain, estimate, estimate) of the hidden values among its people, and one over their weight.
    among: Floats
    inverse: Floats

    @classmethod
    def of(cls, view: View, shares: Shares, finest: View, derived: Derived) -> "_Influences":
        own = np.zeros(finest.domains.size, dtype=np.intp)
        if view.domains.codes is not None:
            own[finest.domains.codes] = view.domains.codes
        places, weights = view.places[own], shares.totals()[0].reshape(-1, 1, 2, shares.block)[own]
        slopes, values = zero_for_nan(derived.slopes[places]), zero_for_nan(derived.values[places])
        by_arm = slopes.reshape(*values.shape, 2, shares.block)
        inverse = divide_or_zero(1.0, weights.sum(axis=3, keepdims=True))
        means = (by_arm * weights).sum(axis=3, keepdims=True) * inverse
        if derived.among is None:
            among = values[:, :, None] * (np.eye(values.shape[1]) - values[:, None])
        else:
            among = zero_for_nan(derived.among[places])[:, :, None] * np.eye(values.shape[1])
        by_cell = ((by_arm - means) * inverse).reshape(slopes.shape)
        return cls(places, by_cell, among, divide_or_zero(1.0, weights.sum(axis=(1, 2, 3))))

    def noise(self, other: "_Influences", lost: Floats) -> Floats:
        """(domain, estimate, the other's estimate), from each cell's sum of f w^2."""
        sampled = (self.among + other.among) / 2 * (lost.sum(axis=1) * self.inverse * other.inverse)[:, None, None]
        return (self.by_cell * lost[:, None]) @ other.by_cell.mT - sampled

"""The hidden CDF as a mean of values given to the answers, with the least error around a first estimate.

The true masses are taken to scatter around the prior's, in stretches and in heaps. The best linear correction is then
a ridge regression of the classes' residuals. It is all but unbiased for the detail that the device lets through, and
what the device blurs is left as the doubt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.statistics.posterior.base import Curve, SharesBelow
from surveyframe.statistics.posterior.doubt import blur_error, heap_error, tie_error
from surveyframe.statistics.posterior.prior import Prior

#: A mass's relative variance around the prior's, and the share of the population over which such errors persist.
_STRETCH_VARIANCE, _STRETCH = 3.0, 0.05
#: The share of the population in a large heap that the prior has missed.
_LARGE_HEAP = 0.05
#: The error, in units of the change in the share if amounts are whole numbers after all.
_IF_WHOLE = 0.65
#: Zeros that the device blurs get no estimate unless their share is surely below this.
_FEW_ZEROS = 0.05


@dataclass(frozen=True, eq=False)
class Deconvolution:
    prior: Prior
    #: By row; the weights sum to 1 and may be negative.
    classes: Ints
    weights: Floats

    @cached_property
    def _values(self) -> Floats:
        """The value (edge, class) whose mean over the answers estimates the CDF at that edge."""
        prior, scatter = self.prior, _scatter(self.prior)
        scores = prior.scores
        gains = np.linalg.solve(np.eye(len(scatter)) + scatter @ (scores @ prior.told), scatter)
        values = _running(gains.astype(np.float64, copy=False)) @ scores
        return values + (_running(prior.masses) - values @ prior.expected)[:, None]

    @cached_property
    def _raw_shares(self) -> Floats:
        return self._values @ sum_by(self.classes, self.weights, len(self.prior.observed))

    @cached_property
    def _chances(self) -> Floats:
        return self.prior.told + self.prior.forced[:, None]

    @cached_property
    def _shares(self) -> Floats:
        """The raw shares, made to rise from 0 to 1."""
        raw = self._raw_shares.clip(0, 1)
        shares = (np.maximum.accumulate(raw) + np.minimum.accumulate(raw[::-1])[::-1]) / 2
        shares[0], shares[-1] = 0, 1
        return shares

    @cached_property
    def _errors(self) -> tuple[Floats, Floats, Floats]:
        """At each edge: the variance from the device's noise, the doubt, and the further doubt upwards."""
        prior, responses = self.prior, self._values @ self._chances
        noise = np.maximum(self._values**2 @ prior.expected - responses**2 @ prior.masses, 0)
        doubt = blur_error(prior, responses, self._shares) + tie_error(prior, noise)
        return noise * np.sum(self.weights**2), doubt, heap_error(prior, responses)

    @cached_property
    def curve(self) -> Curve:
        """A quantile may be a heap, with the share anywhere in its step, so here a heap's error counts both ways."""
        bins, error = self.prior.bins, np.sum(self._errors, axis=0)
        return Curve(bins.edges, self._shares, self._raw_shares, error, True, bins.unit, self.prior.maybe_whole)

    def below(self, at: Floats) -> SharesBelow:
        position = self._position(at)
        values = _between(self._values, position) + _between(self._shares - self._raw_shares, position)[:, None]
        shares, doubt = _between(self._shares, position), _between(self._errors[1], position)
        if self.prior.maybe_whole:
            doubt += (_IF_WHOLE * (_between(self._shares, self._position(np.floor(at) + 0.5)) - shares)) ** 2
        doubt[self._blurred_zeros(at) & (shares + 2 * np.sqrt(doubt) > _FEW_ZEROS)] = np.inf
        classes = self.classes  # What is returned must not keep this fit's matrices alive.
        heap = _between(self._errors[2], position)
        return SharesBelow(lambda point: values[point][classes], self._noise(values), doubt, heap)

    def _position(self, at: Floats) -> Floats:
        """Moved past the rounding error of an amount that was recovered by division."""
        return self.prior.bins.position(at * (1 + 1e-12 * np.sign(at)))

    def _noise(self, values: Floats) -> Callable[[int, int], Floats]:
        """A row has the variance of the bins that its answer points to, and all rows share their correlations."""
        masses, expected, classes = self.prior.masses, self.prior.expected, self.classes
        responses = values @ self._chances
        in_bins = np.maximum(values**2 @ self._chances - responses**2, 0) * masses
        scales = in_bins @ self._chances.T / expected / (in_bins.sum(axis=1, keepdims=True) + 1e-30)

        def noise(first: int, second: int) -> Floats:
            mean = (values[first] * values[second]) @ expected - (responses[first] * responses[second]) @ masses
            return ((max(mean, 0) if first == second else mean) * np.sqrt(scales[first] * scales[second]))[classes]

        return noise

    def _blurred_zeros(self, at: Floats) -> Bools:
        """Where amounts end at 0 and continuous noise is added, a zero answers just as a small amount does."""
        prior = self.prior
        return (at == 0) & (not prior.shows_zeros and prior.bins.unit is None and prior.bins.edges[0] == 0)


def _scatter(prior: Prior) -> Floats:
    """The covariance of the true masses around these, given that both sum to 1."""
    masses = prior.masses
    ranks = np.cumsum(masses) - masses / 2
    stretches = _STRETCH_VARIANCE * np.outer(masses, masses) * np.exp(-np.abs(ranks[:, None] - ranks) / _STRETCH)
    # Any one count may be a heap, however little the prior gives it.
    covariance = stretches + np.diag(_LARGE_HEAP * (masses + prior.bins.single / len(masses)))
    totals = covariance.sum(axis=0)
    return covariance - np.outer(totals, totals) / totals.sum()


def _running(values: Floats) -> Floats:
    """Sums over the bins below each edge."""
    return np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])


def _between(by_edge: Floats, position: Floats) -> Floats:
    """Rows of `by_edge` at positions that need not be whole."""
    before = np.minimum(position.astype(np.intp), len(by_edge) - 2)
    part = position - before
    return ((1 - part) * by_edge[before].T + part * by_edge[before + 1].T).T

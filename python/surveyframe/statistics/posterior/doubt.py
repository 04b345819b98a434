"""The errors of the hidden CDF that recur in every sample, and so are in no design's variance.

No answers can show them, so their sizes were set by simulation on real hours, wages and counts.
"""

import numpy as np

from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.posterior.bins import Bins
from surveyframe.statistics.posterior.prior import Prior

#: The share of the population in a typical heap that the prior has missed.
_HEAP = 0.02
#: What a lone peak multiplies the error by, since it may be a single amount.
_PEAK = 6.0
#: The half-width of a peak, in units of the distance over which the device blurs.
_PEAK_REACH = 5.0
#: EM steps that let a peak grow as sharp as the answers allow.
_SHARPENING = 300
#: Cards show a peak without that, unless they are as few and as close together as the amounts.
_FEW_CHANCES = 2_000


def blur_error(prior: Prior, responses: Floats, shares: Floats) -> Floats:
    """The mean squared error at each edge from amounts that may lie on its other side.

    `responses` (edge, bin) are what a person in the bin adds to the estimate on average: ideally 1 below the edge and
    0 above it. `shares` are the estimates.
    """
    bins, masses = prior.bins, prior.masses
    misses = (responses - np.tri(bins.size + 1, bins.size, -1)) ** 2
    blurred = in_peak = misses @ masses
    if prior.told.size <= _FEW_CHANCES or not any(tally.arm.channel.listed for tally in prior.tallies):
        in_peak = np.maximum(blurred, misses @ prior.improved(_SHARPENING).masses)
    peak = _peakedness(bins, misses * masses, shares)
    within_bins = np.convolve(np.where(bins.single, 0, masses), [1 / 12, 1 / 12])
    return _HEAP * (blurred + within_bins) + (blurred + _PEAK * peak**4 * in_peak) ** 2


def _peakedness(bins: Bins, misses: Floats, shares: Floats) -> Floats:
    """At each edge: 0 if the stretches to either side hold as many people as the one around it, and 1 if none."""
    distances = np.abs(bins.edges[:, None] - bins.centres)
    misses = np.where(distances > 0, misses, 0)
    logs = np.log(distances, out=np.zeros_like(distances), where=distances > 0)
    reach = _PEAK_REACH * np.exp((misses * logs).sum(axis=1) / (misses.sum(axis=1) + 1e-300))
    ends = bins.edges + np.outer([-3, -1, 1, 3], reach)
    left, middle, right = np.diff(np.interp(ends, bins.edges, shares), axis=0)
    return (1 - (left + right) / (2 * middle + 1e-9)).clip(0, 1)


def tie_error(prior: Prior, noise: Floats) -> Floats:
    """A heap inside a wider bin gives its few answers again and again, so their noise does not average out.

    `noise` is one person's variance at each edge.
    """
    inside = prior.told @ np.where(prior.bins.single, 0, prior.masses) / prior.expected
    ties = np.concatenate([tally.ties for tally in prior.tallies]) @ inside**2
    return max(float(ties), 0) * noise

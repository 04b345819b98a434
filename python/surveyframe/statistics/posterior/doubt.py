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
#: A peak that may be one whole number: its half-width in peaks' and at most, and the excess share of any other.
_WHOLE_PEAK_REACH, _FEW_WHOLE_NUMBERS, _ORDINARY_PEAK = 1.8, 14, 0.2
#: EM steps that let a peak grow as sharp as the answers allow.
_SHARPENING = 300
#: Cards show a peak without that, unless they are as few and as close together as the amounts.
_FEW_CHANCES = 2_000
#: Around a heap the other amounts are smooth: a mass's relative variance, and the share over which its error persists.
_SMOOTH_VARIANCE, _SMOOTH_STRETCH = 0.3, 0.2
#: The largest heap that the answers allow lies this many standard errors above its estimate.
_HEAP_REACH = 2.3
#: That error where the answers say nothing: few heaps are larger than a third of the population.
_UNSEEN_HEAP = 0.15


def blur_error(prior: Prior, responses: Floats, shares: Floats) -> Floats:
    """The mean squared error at each edge from amounts that may lie on its other side.

    `responses` (edge, bin) are what a person in the bin adds to the estimate on average: ideally 1 below the edge and
    0 above it. `shares` are the estimates.
    """
    bins, masses = prior.bins, prior.masses
    misses = _squared_misses(responses)
    blurred = in_peak = misses @ masses
    if prior.told.size <= _FEW_CHANCES or not _has_cards(prior):
        in_peak = np.maximum(blurred, misses @ prior.improved(_SHARPENING).masses)
    reach = _PEAK_REACH * _blur_distance(bins, misses * masses)
    around, beside = _stretches(bins, shares, reach)
    spike = _PEAK * (1 - beside / (around + 1e-9)).clip(0, 1) ** 4 * in_peak
    if _multiplies_whole_numbers(prior):
        around, beside = _stretches(bins, shares, _WHOLE_PEAK_REACH * reach)
        one_number = np.minimum(around - beside - _ORDINARY_PEAK, _PEAK * blurred)
        spike = np.maximum(spike, one_number * (_WHOLE_PEAK_REACH * reach <= _FEW_WHOLE_NUMBERS))
    within_bins = np.convolve(np.where(bins.single, 0, masses), [1 / 12, 1 / 12])
    return _HEAP * (blurred + within_bins) + (blurred + spike) ** 2


def heap_error(prior: Prior, responses: Floats) -> Floats:
    """The further mean squared error at each edge, upwards only, from a heap that lies exactly on it.

    All of such a heap is at or below the edge, but a continuous device lets only half of it be counted there. Cards
    would show it by their ties.
    """
    if _has_cards(prior):
        return np.zeros(len(responses))
    uncounted = _largest_heaps(prior) * (1 - responses[1:].diagonal()).clip(0, 1)
    allowed_for = _HEAP * (_squared_misses(responses) @ prior.masses)
    return np.maximum(np.append(0, uncounted / 1.96) ** 2 - allowed_for, 0)


def _largest_heaps(prior: Prior) -> Floats:
    """For each bin, the largest heap in it that the answers allow, by generalized least squares on their classes."""
    masses, expected = prior.masses, prior.expected
    ranks = np.cumsum(masses) - masses / 2
    relative = _SMOOTH_VARIANCE * np.exp(-np.abs(ranks[:, None] - ranks) / _SMOOTH_STRETCH)
    # The 100 leaves the common level free, since a heap takes its people from all other amounts.
    smooth, scores = np.outer(masses, masses) * (100 + relative), prior.scores
    information = scores @ prior.told
    right = np.column_stack([information, scores @ (prior.observed - expected)])
    net = np.linalg.solve(np.eye(len(masses)) + information @ smooth, right)
    precision = np.maximum(net.diagonal(), 1e-12)
    return (net[:, -1] / precision + _HEAP_REACH / np.sqrt(precision + _UNSEEN_HEAP**-2)).clip(0, 1)


def _squared_misses(responses: Floats) -> Floats:
    return (responses - np.tri(len(responses), responses.shape[1], -1)) ** 2


def _multiplies_whole_numbers(prior: Prior) -> bool:
    """A peak may then be one number, as 40 hours a week is, which the answers place only roughly."""
    return not _has_cards(prior) and prior.shows_zeros and (prior.maybe_whole or prior.bins.unit == 1)


def _has_cards(prior: Prior) -> bool:
    return any(tally.arm.channel.listed for tally in prior.tallies)


def _blur_distance(bins: Bins, misses: Floats) -> Floats:
    """From each edge to the people who may be counted on its wrong side: the geometric mean."""
    distances = np.abs(bins.edges[:, None] - bins.centres)
    misses = np.where(distances > 0, misses, 0)
    logs = np.log(distances, out=np.zeros_like(distances), where=distances > 0)
    return np.exp((misses * logs).sum(axis=1) / (misses.sum(axis=1) + 1e-300))


def _stretches(bins: Bins, shares: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """The share within `reach` of each edge, and the mean share of the two stretches as long on either side."""
    ends = bins.edges + np.outer([-3, -1, 1, 3], reach)
    left, middle, right = np.diff(np.interp(ends, bins.edges, shares), axis=0)
    return middle, (left + right) / 2


def tie_error(prior: Prior, noise: Floats) -> Floats:
    """A heap inside a wider bin gives its few answers again and again, so their noise does not average out.

    `noise` is one person's variance at each edge.
    """
    inside = prior.told @ np.where(prior.bins.single, 0, prior.masses) / prior.expected
    ties = np.concatenate([tally.ties for tally in prior.tallies]) @ inside**2
    return max(float(ties), 0) * noise

"""Whether y grows exponentially in x, as it does when a column holds the log of a size."""

import numpy as np

from surveyframe.numerics.arithmetic import divide, zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.sample import Sample

# In the sample's standard deviations of x. The log of a size has no longer a tail, and log y rises no faster in it.
_LONGEST_TAIL, _STEEPEST = 8.0, 4.0
_FEWEST_ROWS = 20


def growth_rates(sample: Sample, population: Points) -> Floats:
    """For each cell, the slope of log y on the one auxiliary, or 0.

    It is 0 unless y is positive in nearly every row, and that line leaves under half as much of its variance
    unexplained as the line of y itself does.
    """
    cells, positive = sample.x, sample.y > 0
    rows = cells.sum(positive.astype(np.float64))
    columns = np.array([cells.coords[0], sample.y, np.log(np.where(positive, sample.y, 1))]) * positive
    mean = cells.sum(columns) / np.maximum(rows, 1)
    centred = (columns - cells.each(mean)) * positive
    deviation = np.sqrt(cells.sum(centred**2) / np.maximum(rows, 1))
    scores = zero_for_nan(divide(centred, cells.each(deviation)))
    straight, logged = cells.sum(scores[0] * scores[1:]) / np.maximum(rows, 1)
    largest = population.coords[0, population.starts[1:] - 1]
    exponential = (rows >= np.maximum(0.9 * cells.sizes, _FEWEST_ROWS)) & (1 - logged**2 < (1 - straight**2) / 2)
    exponential &= (logged > 0) & (deviation[2] < _STEEPEST) & (largest - mean[0] < _LONGEST_TAIL * deviation[0])
    return np.where(exponential, divide(logged * deviation[2], deviation[0]), 0)

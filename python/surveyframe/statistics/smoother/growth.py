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
    unexplained as the line of y itself does, and not much more than a power of x does.
    """
    cells, x, positive = sample.x, sample.x.coords[0], sample.y > 0
    counted = cells.sum(positive.astype(np.float64))
    rows = np.maximum(counted, 1)
    log_x = np.log(np.where(cells.each(x[cells.starts[:-1]] > 0), x, 1))  # constant where no power is defined
    columns = np.array([x, sample.y, log_x, np.log(np.where(positive, sample.y, 1))]) * positive
    mean = cells.sum(columns) / rows
    centred = (columns - cells.each(mean)) * positive
    deviation = np.sqrt(cells.sum(centred**2) / rows)
    scores = zero_for_nan(divide(centred, cells.each(deviation)))
    straight, exponential, power = cells.sum(scores[[0, 0, 2]] * scores[[1, 3, 3]]) / rows  # correlations
    fits = (exponential > 0) & (1 - exponential**2 < np.minimum((1 - straight**2) / 2, 1.3 * (1 - power**2)))
    tail = population.coords[0, population.starts[1:] - 1] - mean[0]
    like_a_log = (deviation[3] < _STEEPEST) & (tail < _LONGEST_TAIL * deviation[0])
    enough = counted >= np.maximum(0.9 * cells.sizes, _FEWEST_ROWS)
    return np.where(fits & like_a_log & enough, divide(exponential * deviation[3], deviation[0]), 0)

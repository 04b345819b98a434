"""From margins to the matrix that calibration solves with."""

from collections.abc import Sequence

import numpy as np

from surveyframe.design.weighting.calibration import Calibration
from surveyframe.design.weighting.cells import over_sample
from surveyframe.design.weighting.targets import Margin, reconcile
from surveyframe.errors import ConvergenceError, LimitError
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import cross
from surveyframe.variance.rows import Rows

MAX_TARGETS = 5_000
_DENSE_COLUMNS, _DENSE_ENTRIES = 24, 100_000


def calibration(
    name: str,
    rows: Rows,
    margins: Sequence[Margin],
    targets: Sequence[Floats],
    method: str,
    bounds: tuple[float, float],
) -> Calibration:
    starts = np.cumsum([0, *map(len, targets)])
    if starts[-1] > MAX_TARGETS:
        raise LimitError(
            f"{starts[-1]:,} totals pass the limit of {MAX_TARGETS:,}. Merge levels, or use post_stratify."
        )
    codes, levels = _patterns(margins)
    size = len(levels[0])
    values = [np.ones(size) if margin.values is None else margin.values for margin in margins]
    columns = [start + level for start, level in zip(starts, levels, strict=False)]
    if starts[-1] <= _DENSE_COLUMNS or size * starts[-1] <= _DENSE_ENTRIES:
        patterns = np.zeros((starts[-1], size + 1)).T
        for column, value in zip(columns, values, strict=True):
            patterns[np.arange(size), column] = value
    else:
        from scipy.sparse import csr_array

        pointers = np.minimum(np.arange(size + 2), size) * len(margins)
        patterns = csr_array((np.ravel(values, "F"), np.ravel(columns, "F"), pointers), shape=(size + 1, starts[-1]))
    names = [margin.describe(cell) for margin in margins for cell in margin.cells]
    totals = np.concatenate(reconcile(margins, targets))
    counted = [target.sum() for margin, target in zip(margins, targets, strict=True) if margin.values is None]
    level = counted[0] / np.abs(rows.weights).sum() if counted else 1.0
    if not bounds[0] <= level <= bounds[1]:
        raise ConvergenceError(
            f"The totals for {margins[0].name} add up to {counted[0]:g} and the weights to {counted[0] / level:g}, a "
            f"ratio outside bounds={bounds}. Widen the bounds, or put the totals on the weights' scale."
        )
    level = level if np.isinf(bounds).all() else 1.0
    return Calibration(name, over_sample(rows, codes, size), patterns, totals, names, method, bounds, level)


def _patterns(margins: Sequence[Margin]) -> tuple[Ints, list[Ints]]:
    """Each row's pattern, and each pattern's cell in each margin. With a numeric term every row is its own."""
    if any(margin.values is not None for margin in margins):
        return np.arange(len(margins[0].codes)), [margin.codes for margin in margins]
    codes, levels = margins[0].codes, [np.arange(len(margins[0].cells))]
    for margin in margins[1:]:
        codes, outer, inner = cross(codes, len(levels[0]), margin.codes, len(margin.cells))
        levels = [*(level[outer] for level in levels), inner]
    return codes, levels

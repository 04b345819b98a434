"""P-values adjusted for multiple comparisons."""

from typing import Literal, TypeAlias

import numpy as np

from surveyframe.numerics.arrays import Floats

Adjustment: TypeAlias = Literal["holm", "bonferroni", "bh"]


def adjusted(p_values: Floats, method: Adjustment) -> Floats:
    """Holm (1979), Bonferroni, or Benjamini and Hochberg (1995). A test that could not be made does not count."""
    count = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:count]
    rising, ranks = p_values[order], np.arange(1, count + 1)
    if method == "holm":
        rising = np.maximum.accumulate(rising * ranks[::-1])
    elif method == "bh":
        rising = np.minimum.accumulate((rising * count / ranks)[::-1])[::-1]
    else:
        rising = rising * count
    found = np.full(len(p_values), np.nan)
    found[order] = np.minimum(rising, 1)
    return found

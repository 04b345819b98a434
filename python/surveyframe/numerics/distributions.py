"""The distribution functions that inference needs, from scipy.special, which is imported when first used."""

from typing import Any

import numpy as np

from surveyframe.numerics.arrays import Floats


def t_multiplier(df: Floats, conf_level: float) -> Floats:
    """The two-sided t quantile; NaN where there are no degrees of freedom."""
    from scipy.special import stdtrit

    tail = (1 - conf_level) / 2
    if len(df) < 2 or not np.count_nonzero(df != df[0]):
        return -stdtrit(df[:1], tail).repeat(len(df))
    distinct, codes = np.unique(df, return_inverse=True)
    return -stdtrit(distinct, tail)[codes]


def t_p_value(statistic: Any, df: Any) -> Floats:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(statistic))


def normal_quantile(shares: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(shares)

"""What the results of kernel totals and curves share."""

from collections.abc import Mapping

import polars as pl

from surveyframe.numerics.arrays import Floats

LONE_CELL = "no standard error: a cell has only one sampled PSU, so merge it with another"


def bandwidth_extras(bandwidth: Floats) -> dict[str, Floats]:
    """A figure for each auxiliary, so that imputations average them."""
    return {f"bandwidth {axis}": values for axis, values in enumerate(bandwidth)}


def bandwidth_column(extras: Mapping[str, Floats]) -> pl.Series:
    """Numbers for one auxiliary, and lists for several."""
    each = [
        pl.Series(name, values, nan_to_null=True) for name, values in extras.items() if name.startswith("bandwidth")
    ]
    if len(each) == 1:
        return each[0]
    return pl.DataFrame(each).select(pl.when(pl.first().is_not_null()).then(pl.concat_list(pl.all()))).to_series()

"""What Kaplan-Meier curves and those that a Cox model predicts have in common."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surveyframe.errors import LimitError
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import MAX_ESTIMATES
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.statistic import Influenced

#: The most event times, times rows, for which whole curves are given.
MAX_WORK = 20_000_000_000
BEYOND = "nobody was followed this long"
_NO_EVENTS = "no events yet: the lower limit is the exact binomial one, for the rows at risk"
_ABOVE_1 = "negative weights take the curve above 1, so it is held at 1"
_ENDED = "no interval where the curve has fallen to 0"


def check_work(times: int, curves: int, rows: int) -> None:
    if times * rows > MAX_WORK or times * curves > MAX_ESTIMATES:
        raise LimitError(
            f"{times:,} event times, in {rows:,} rows and for {curves:,} curves, are too many to list. Choose times "
            "with at=, such as 200 evenly spaced ones for a chart."
        )


def refitted_points(rows: Rows, survival: Floats, refit: Callable[[Floats], Floats]) -> Influenced:
    """Points of curves, for replicates alone: it has no influence values."""
    groups = Groups(rows, np.zeros(len(rows), dtype=np.intp), len(survival))
    return Influenced(groups, [np.zeros(len(rows))], survival, refit)


def survival_table(
    found: Estimates, options: Options, at_risk: Floats | None = None, extras: Mapping[str, Any] | None = None
) -> Table:
    """With limits from the t interval of log(-log S). `at_risk` gives those of a curve that is still at 1."""
    above, t = found.estimate > 1, t_multiplier(found.df, options.conf_level)
    found = replace(found, estimate=np.minimum(found.estimate, 1)).noting(above, _ABOVE_1)
    survival, error = found.estimate, found.std_error
    inner = np.where((survival > 0) & (survival < 1), survival, np.nan)
    margin = np.minimum(t * error / (inner * -np.log(inner)), 700)
    low, high = inner ** np.exp(margin), inner ** np.exp(-margin)
    at_start = (survival == 1) & (found.keys.label_columns()["at"].to_numpy() == 0)
    no_events = (survival == 1) & ~at_start & ~above
    low, high = np.where(at_start, 1, low), np.where(survival == 1, 1, high)
    low = np.where(above, np.maximum(1 - t * error, 0), low)
    if at_risk is None:
        found = found.noting(no_events, "no events yet, so no lower limit")
    else:
        exact = ((1 - options.conf_level) / 2) ** (1 / np.maximum(at_risk, 1e-9))
        found, low = found.noting(no_events, _NO_EVENTS), np.where(no_events, exact, low)
    return estimate_table(found.noting(survival == 0, _ENDED), options, (low, high), extras)

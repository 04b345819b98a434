"""Arguments such as `q=` and `at=`, which take a number or several."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from surveyframe.errors import LimitError, SurveyError, check_number

MAX_POINTS = 1_000


def points(argument: str, values: Any, low: float = -math.inf, high: float = math.inf) -> list[float]:
    """Checked, and in the order given."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, (str, Real)) else [values]
    if not listed:
        raise SurveyError(f"{argument} is empty. Give a number or a list of them.")
    if len(listed) > MAX_POINTS:
        raise LimitError(f"{argument} has {len(listed):,} values; the limit is {MAX_POINTS:,}. Use a coarser grid.")
    return list(dict.fromkeys(check_number(argument, value, low, high, closed=True) for value in listed))

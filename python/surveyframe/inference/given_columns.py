"""Telling the user's own columns of a result from the verb's, once it is only a frame."""

from itertools import takewhile

import polars as pl


def domain_names(result: pl.DataFrame) -> list[str]:
    """The columns of a result that are the user's: its domains, and the terms of a contingency table."""
    names = result.columns
    # A `by` term keeps such a name in results that do not use it themselves.
    has_estimate = "estimate" in names and result["estimate"].dtype.is_float()
    own = ["estimate"] * has_estimate + ["term"] * ("term" in names and (has_estimate or "p_value" in names))
    first = min(map(names.index, own), default=None)
    if first is None:
        return _before_aggregates(result)
    marks_overall = names[first - 1 : first] == ["overall"] and "n_missing" in names[first:]
    return names[: first - marks_overall]  # a summary has a column of its own before `term`


def _before_aggregates(result: pl.DataFrame) -> list[str]:
    """Those of `agg`. The first aggregate has an error or limits beside it, or failing that is the first float."""
    names = result.columns
    starts = [name for name in names if any(f"{name}_{part}" in names for part in ("se", "low", "cv", "var"))]
    if not starts and result.height > 1:
        starts = [name for name, dtype in result.schema.items() if dtype.is_float()]
    return list(takewhile(lambda name: name not in ("n", starts[0]), names)) if starts else []

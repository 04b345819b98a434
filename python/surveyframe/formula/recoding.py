"""R's functions that make categories of values, and numbers of categories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, listing
from surveyframe.formula import levels
from surveyframe.formula.arguments import constant, constants, flag
from surveyframe.formula.columns import encode, numbers
from surveyframe.formula.syntax import Node
from surveyframe.formula.values import Value, constant_text, number, thresholds
from surveyframe.numerics.arrays import Floats, Ints


def factor(value: Value, given: Mapping[str, Node], text: str) -> Value:
    if "levels" not in given:
        if "labels" in given:
            raise FormulaError(f"In {text!r}, give levels= too, so that each label has its value.")
        return replace(value, factor=True, text=text)
    listed = [level for level in constants(given["levels"]) if level is not None]
    names = [constant_text(level) for level in listed]
    if len(set(names)) < len(names):
        raise FormulaError(f"{text!r} lists a level twice. List each once.")
    return _labelled(levels.positions(value.series, listed, value.text), names, given, text)


def cut(value: Value, given: Mapping[str, Node], text: str) -> Value:
    listed = constants(given["breaks"])
    if len(set(listed)) != len(listed) or len(listed) < 2 or not _are_numbers(listed):
        raise FormulaError(f"In {text!r}, list two or more distinct breaks, as in breaks = c(0, 18, Inf).")
    breaks = sorted(map(float, listed))
    right, both_ends = flag(given, "right", default=True), flag(given, "include.lowest", default=False)
    x, edges = thresholds(value, breaks)
    bins = _breaks_passed(x, edges, left_open=right, close_end=both_ends) - 1
    bins[(bins == len(breaks) - 1) | np.isnan(x)] = -1
    if "labels" in given and (labels := constants(given["labels"])) == [False] and labels[0] is False:
        return Value(np.where(bins < 0, np.nan, bins + 1), "number", text)
    digits = constant(given["dig.lab"], int) if "dig.lab" in given else 3
    return _labelled(bins, _interval_names(breaks, right, both_ends, digits), given, text)


def find_interval(value: Value, given: Mapping[str, Node], text: str) -> Value:
    breaks = constants(given["vec"])
    if not breaks or not _are_numbers(breaks) or breaks != sorted(breaks):
        raise FormulaError(f"In {text!r}, list the breaks in rising order, as in c(18, 45, 65).")
    x, edges = thresholds(value, breaks)
    left_open, close_end = flag(given, "left.open", default=False), flag(given, "rightmost.closed", default=False)
    passed = _breaks_passed(x, edges, left_open=left_open, close_end=close_end)
    if flag(given, "all.inside", default=False):
        passed = passed.clip(1, len(breaks) - 1)
    return Value(np.where(np.isnan(x), np.nan, passed), "number", text)


def _are_numbers(listed: Sequence[Any]) -> bool:
    return all(isinstance(value, (int, float)) for value in listed)


def _breaks_passed(x: Floats, edges: Floats, *, left_open: bool, close_end: bool) -> Ints:
    passed = np.searchsorted(edges, x, side="left" if left_open else "right")
    if close_end:
        passed[x == edges[0 if left_open else -1]] = 1 if left_open else len(edges) - 1
    return passed


def _labelled(places: Ints, names: Sequence[str], given: Mapping[str, Node], text: str) -> Value:
    """The categorical whose rows are at these places among the levels; -1 is missing."""
    labels = constants(given["labels"]) if "labels" in given else list(names)
    if len(labels) != len(names) or None in labels:
        raise FormulaError(f"{text!r} has {len(names)} levels. Give a label for each.")
    labels = [constant_text(label) for label in labels]
    choices = pl.Series([*labels, None], dtype=pl.Enum(list(dict.fromkeys(labels))))
    return Value(choices.gather(np.where(places < 0, len(labels), places)), "text", text)


def _interval_names(breaks: Sequence[float], right: bool, both_ends: bool, least_digits: int) -> list[str]:
    """R's labels: the fewest significant digits that tell the breaks apart."""
    for digits in range(min(max(least_digits, 1), 17), 18):
        ends = [f"{edge + 0:.{digits}g}".replace("inf", "Inf") for edge in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if both_ends:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return names


def as_numeric(value: Value, *, is_column: bool) -> Floats:
    """A factor's codes, or the numbers that text spells."""
    if not value.categorical:
        return number(value)
    declared = levels.declared_levels(value.dtype)
    if value.factor or declared is not None:
        if declared is not None and is_column:
            _check_codes(declared, value.text)
        coded = encode(value.series).used() if value.factor else encode(value.series)
        return np.where(coded.codes < coded.levels, coded.codes + 1, np.nan)
    spelled = levels.read_numbers(value.series)
    if isinstance(value.dtype, pl.Categorical) and spelled.null_count() > value.series.null_count():
        raise FormulaError(
            f"{value.text!r} has levels that are not numbers. as.numeric(as.character({value.text})) makes those "
            f"missing, and as.numeric(factor({value.text})) gives each level's rank."
        )
    return numbers(spelled)


def _check_codes(names: Sequence[str], what: str) -> None:
    """A number with value labels arrives as categories, and its codes 1, 2, 3 would pass for its values."""
    spelled = levels.read_numbers(pl.Series(names, dtype=pl.String))
    if any(value is not None and value != code for code, value in enumerate(spelled, 1)):
        raise FormulaError(
            f"as.numeric would give the ranks of the levels of {what!r}, and not the numbers {listing(names, 4)}. "
            f"For those use as.numeric(as.character({what})), in which a level that is no number is missing."
        )

"""The package's errors, and the argument checks that several layers share."""

import math
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Any


class SurveyError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""


class FormulaError(SurveyError):
    """A formula or expression that cannot be read, or that names something the data lack."""


class DesignError(SurveyError):
    """Design variables, replicate weights or a population that contradict each other."""


class ConvergenceError(SurveyError):
    """A weighting target that cannot be met, or a model that cannot be fitted."""


class LimitError(SurveyError):
    """A request past one of the stated limits of size."""


class KeywordError(SurveyError, TypeError):
    """A keyword that a function does not take, such as one of R's."""


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, quoted for a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def check_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse an option that is not one of `choices`."""
    if type(value) is str and value in choices:
        return
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise SurveyError(f"{argument}={value!r} is not an option. Use one of {listing(choices, 20)}.")


def check_method(value: Any, choices: Collection[str]) -> str:
    """A `method=` that R spells with capitals, in lower case."""
    lowered = value.lower() if isinstance(value, str) and value.lower() in choices else value
    check_choice("method", lowered, choices)
    return lowered


def check_flag(argument: str, value: Any) -> None:
    """Refuse anything but True or False, since a string such as "FALSE" would count as true."""
    if value is not True and value is not False:
        raise SurveyError(f"{argument} must be True or False, not {value!r}.")


def check_count(argument: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise SurveyError(f"{argument} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(
    argument: str, value: Any, low: float = -math.inf, high: float = math.inf, *, closed: bool = False
) -> float:
    """`value` as a float, if it lies between `low` and `high`; `closed` admits the ends."""
    try:
        number = float(value) if isinstance(value, (float, Real)) and not isinstance(value, bool) else math.nan
    except OverflowError:
        number = math.nan
    if not (low <= number <= high if closed else low < number < high):
        span = f"from {low:g} to {high:g}" if closed else f"above {low:g} and below {high:g}"
        raise SurveyError(f"{argument} must be a number {span}, not {value!r}.")
    return number

"""The decorator of public functions and methods."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from surveyframe.errors import KeywordError
from surveyframe.interface.help import completed
from surveyframe.interface.r_spellings import keyword_hint

P = ParamSpec("P")
T = TypeVar("T")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Complete the function's help with the shared text, and answer an unknown keyword with its spelling here."""
    parameters = inspect.signature(function).parameters
    names = [name for name in parameters if name not in ("self", "cls")]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    title = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        for keyword in () if takes_any else keywords:
            if keyword not in parameters:
                raise KeywordError(f"{title} has no argument {keyword}=. {keyword_hint(keyword, names)}")
        return function(*arguments, **keywords)

    checked.__doc__ = function.__doc__ and completed(function.__doc__, names)
    return checked

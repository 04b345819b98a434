"""The decorator of public functions, methods and classes."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from surveyframe.errors import KeywordError
from surveyframe.interface.help import completed
from surveyframe.interface.r_spellings import keyword_hint

P = ParamSpec("P")
T = TypeVar("T")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Complete the help with the shared text, and answer an unknown keyword with its spelling here."""
    if isinstance(function, type):
        return _public_class(function)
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


def _public_class(made: Any) -> Any:
    """A class's docstring describes the arguments of its constructor."""
    made.__init__ = public(made.__init__)
    made.__doc__ = made.__doc__ and completed(made.__doc__, inspect.signature(made.__init__).parameters)
    return made

"""The arguments of a function call in a formula: matching them as R does, and reading constants."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from surveyframe.errors import FormulaError, LimitError, listing
from surveyframe.formula.syntax import Call, Chain, Constant, Name, Node

T = TypeVar("T")

MAX_CONSTANTS = 10_000


def bind(
    call: Call, *required: str, optional: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> dict[str, Node]:
    """Arguments by name: keywords first, then the rest by position."""
    known = [*required, *optional]
    given = {(aliases or {}).get(name, name): value for name, value in call.keywords}
    free = [name for name in known if name not in given]
    fits = len(given) == len(call.keywords) and len(call.arguments) <= len(free) and given.keys() <= set(known)
    given.update(zip(free, call.arguments, strict=False))
    if not fits or not given.keys() >= set(required):
        raise FormulaError(f"{call.text!r} has the wrong arguments: {call.function}() takes {listing(known)}.")
    return given


def constants(node: Node) -> list[Any]:
    """A constant, or a vector of them written with c(), seq() or a colon."""
    if isinstance(node, Constant):
        return [node.value]
    if isinstance(node, Name) and node.name in ("T", "F"):
        return [node.name == "T"]
    if isinstance(node, Chain) and node.operators == (":",):
        first, last = (constant(end, float) for end in node.operands)
        return _sequence(first, last, 1 if last >= first else -1, node)
    if isinstance(node, Call) and node.function == "seq":
        given = bind(node, "from", "to", optional=["by"])
        first, last = constant(given["from"], float), constant(given["to"], float)
        step = constant(given["by"], float) if "by" in given else 1 if last >= first else -1
        return _sequence(first, last, step, node)
    if isinstance(node, Call) and node.function == "-":
        values = constants(node.arguments[0])
        if all(isinstance(value, (int, float)) for value in values):
            return [-value for value in values]
    elif isinstance(node, Call) and node.function in ("c", "(") and not node.keywords:
        values = []
        for argument in node.arguments:
            values += constants(argument)
            _check_length(len(values), node)
        return values
    raise FormulaError(f"{node.text!r} must be written out as constants, as in c(1, 2) or c('a', 'b').")


def constant(node: Node, kind: type[T]) -> T:
    values = constants(node)
    value = values[0] if len(values) == 1 else None
    if kind is float and isinstance(value, int):
        value = float(value)
    if not isinstance(value, kind):
        raise FormulaError(f"{node.text!r} must be a single {kind.__name__}.")
    return value


def flag(given: Mapping[str, Node], name: str, *, default: bool) -> bool:
    return constant(given[name], bool) if name in given else default


def scaling(call: Call) -> tuple[Node, float | None, float | None]:
    """The argument of `scale`, its centre and its divisor. None stands for one that the data give."""
    given = bind(call, "x", optional=["center", "scale"])

    def setting(name: str, neutral: float) -> float | None:
        if name not in given or (value := constant(given[name], object)) is True:
            return None
        return neutral if value is False else constant(given[name], float)

    center, scale = setting("center", 0.0), setting("scale", 1.0)
    if scale == 0 or not math.isfinite((center or 0) + (scale or 0)):
        raise FormulaError(f"In {call.text!r}, give a finite center, and a finite scale other than 0.")
    return given["x"], center, scale


def _sequence(first: float, last: float, step: float, node: Node) -> list[float]:
    steps = (last - first) / step if step else math.nan
    if not steps >= 0:
        raise FormulaError(f"{node.text!r} never reaches its end. Check the step.")
    _check_length(steps, node)
    not_past = min if step > 0 else max
    return [not_past(first + step * index, last) for index in range(int(steps + 1e-10) + 1)]


def _check_length(length: float, node: Node) -> None:
    if length > MAX_CONSTANTS:
        raise LimitError(f"{node.text[:60]!r} lists over {MAX_CONSTANTS:,} values. Use a polars expression.")

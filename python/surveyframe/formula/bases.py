"""Terms whose columns are learned from the rows of a fit: polynomials, splines and `scale`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula import splines
from surveyframe.formula.arguments import bind, constant, constants, flag, scaling
from surveyframe.formula.arithmetic import center_and_scale
from surveyframe.formula.syntax import Call, Node
from surveyframe.numerics.arrays import Floats

#: From a variable's values to its columns (column, row).
Expansion: TypeAlias = Callable[[Floats], Floats]

MAX_BASIS_COLUMNS = 100


@dataclass(frozen=True)
class Basis:
    """A call such as `ns(age, df = 4)`."""

    call: Call
    inner: Node
    #: Fixes the knots or coefficients, from the values that are not missing.
    learn: Callable[[Floats], Expansion]
    #: Whether the columns are named `[1]`, `[2]` and so on.
    numbered: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a fit can be pickled, which `learn` cannot."""
        return basis_of, (self.call,)


def basis_of(node: Node) -> Basis | None:
    return _BASES[node.function](node) if isinstance(node, Call) and node.function in _BASES else None


def _poly(call: Call) -> Basis:
    given = bind(call, "x", optional=["degree", "raw"])
    degree, raw = _size(given, "degree", 1), flag(given, "raw", default=False)

    def learn(x: Floats) -> Expansion:
        if len(np.unique(x)) <= degree:
            raise FormulaError(f"{call.text!r} needs more distinct values than the rows have. Lower its degree.")
        expansion = partial(_polynomials, degree=degree, raw=raw, _state={})
        expansion(x)  # which fills the state
        return expansion

    return Basis(call, given["x"], learn)


def _polynomials(values: Floats, **keywords: Any) -> Floats:
    from formulaic.transforms import poly

    return np.asarray(poly(values, **keywords)).T


def _spline(call: Call) -> Basis:
    natural = call.function == "ns"
    given = bind(call, "x", optional=["df", "knots", *([] if natural else ["degree"]), "intercept", "Boundary.knots"])
    degree, intercept = _size(given, "degree", 3), flag(given, "intercept", default=False)
    count = max(_size(given, "df", 1) - (1 if natural else degree) - intercept, 0)
    listed, limits = _knots(given, "knots", call), _knots(given, "Boundary.knots", call)
    if limits is not None and len(limits) != 2:
        raise FormulaError(f"In {call.text!r}, give two Boundary.knots.")

    def learn(x: Floats) -> Expansion:
        _check_varies(x, call)
        low, high = (x.min(), x.max()) if limits is None else limits
        knots = _quantile_knots(x, count, low, high, call) if listed is None else listed
        if not low < high or (len(knots) and not low < knots[0] <= knots[-1] < high and natural):
            raise FormulaError(f"The knots of {call.text!r} must lie between {low:g} and {high:g}. Give other knots=.")
        if natural:
            return partial(splines.natural, knots=knots, low=low, high=high, intercept=intercept)
        return partial(splines.b_splines, knots=knots, low=low, high=high, degree=degree, intercept=intercept)

    return Basis(call, given["x"], learn)


def _quantile_knots(x: Floats, count: int, low: float, high: float, call: Call) -> Floats:
    """Evenly spaced quantiles. As in R, one on a boundary moves an eighth of the way to the next knot."""
    inside = x[(low <= x) & (x <= high)]
    if not len(inside):
        raise FormulaError(f"No value lies within the Boundary.knots of {call.text!r}. Widen them.")
    knots = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    if (knots > low).any():
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if (knots < high).any():
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def _rcs(call: Call) -> Basis:
    given = bind(call, "x", optional=["parms"], aliases={"k": "parms"})
    parms = _knots(given, "parms", call)
    listed = parms if parms is not None and len(parms) > 1 else None
    count = _size(given, "parms", 5) if listed is None else len(listed)
    if count < 3:
        raise FormulaError(f"{call.text!r} needs at least 3 knots.")

    def learn(x: Floats) -> Expansion:
        _check_varies(x, call)
        outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025  # Harrell (2015), section 2.4.6
        knots = np.quantile(x, np.linspace(outer, 1 - outer, count)) if listed is None else listed
        if not np.diff(knots).all():
            raise FormulaError(
                f"Some knots of {call.text!r} coincide. Use fewer, or list distinct ones, as in rcs(x, c(1, 5, 20))."
            )
        return partial(splines.restricted_cubic, knots=knots)

    return Basis(call, given["x"], learn)


def _scale(call: Call) -> Basis:
    inner, center, scale = scaling(call)

    def learn(x: Floats) -> Expansion:
        _check_varies(x, call)
        middle, unit = center_and_scale(x, center, scale)
        return partial(_scaled, middle, unit)

    return Basis(call, inner, learn, numbered=False)


def _scaled(middle: float, unit: float, values: Floats) -> Floats:
    return ((values - middle) / unit)[None]


def _check_varies(x: Floats, call: Call) -> None:
    if not len(x) or x.min() == x.max():
        raise FormulaError(f"{call.text!r} needs more distinct values than the rows have. Leave the term out.")


def _size(given: Mapping[str, Node], name: str, default: int) -> int:
    size = constant(given[name], int) if name in given else default
    if not 1 <= size <= MAX_BASIS_COLUMNS:
        error = FormulaError if size < 1 else LimitError
        raise error(f"A degree or df must be from 1 to {MAX_BASIS_COLUMNS}, not {given[name].text}.")
    return size


def _knots(given: Mapping[str, Node], name: str, call: Call) -> Floats | None:
    if name not in given:
        return None
    knots: Sequence[Any] = constants(given[name])
    if len(knots) > MAX_BASIS_COLUMNS or not all(isinstance(k, (int, float)) and abs(k) < np.inf for k in knots):
        raise FormulaError(f"In {call.text!r}, give up to {MAX_BASIS_COLUMNS} finite knots.")
    return np.sort(np.array(knots, dtype=np.float64))


_BASES: dict[str, Callable[[Call], Basis]] = {"poly": _poly, "bs": _spline, "ns": _spline, "rcs": _rcs, "scale": _scale}

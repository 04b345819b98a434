"""A polars expression as a tree, whose nodes can be built again with other inputs.

polars shows a node's inputs but not its kind. A node is recognized by applying an operation to its inputs and asking
polars whether the result is the same expression.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import TypeAlias

import polars as pl

Builder: TypeAlias = Callable[..., pl.Expr]


class Role(Enum):
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()
    #: A function whose result is a float.
    REAL = auto()
    #: A sum or a mean over rows or columns, which skips missing values.
    TOTAL = auto()
    SUMMARY = auto()
    EQUALITY = auto()
    ORDER = auto()
    #: It hands on one of its inputs unchanged.
    CHOICE = auto()
    ASKS_ABOUT_NAN = auto()
    OTHER = auto()


def _each(role: Role, *builders: Builder) -> list[tuple[Role, Builder]]:
    return [(role, builder) for builder in builders]


_E = pl.Expr
_CASTS = [partial(_E.cast, dtype=dtype) for dtype in (pl.Int8, pl.UInt8, pl.Int32, pl.Int64, pl.Float64, pl.String)]
_BY_INPUTS: dict[int, list[tuple[Role, Builder]]] = {
    1: [
        *_each(Role.SUM, operator.neg, abs),
        *_each(Role.REAL, _E.exp, _E.sqrt, _E.log1p),
        *_each(Role.SUMMARY, _E.sum, _E.mean, _E.std, _E.var, _E.cum_sum),
        *_each(Role.ASKS_ABOUT_NAN, _E.is_nan, _E.is_not_nan, _E.is_finite, _E.is_infinite, _E.drop_nans),
        *_each(Role.OTHER, operator.invert, _E.is_null, _E.is_not_null, *_CASTS),
    ],
    2: [
        *_each(Role.ORDER, operator.gt, operator.ge, operator.lt, operator.le),
        *_each(Role.EQUALITY, operator.eq, operator.ne),
        *_each(Role.SUM, operator.add, operator.sub),
        (Role.PRODUCT, operator.mul),
        (Role.POWER, operator.pow),
        *_each(Role.REAL, operator.truediv, _E.log),
        *_each(Role.OTHER, operator.and_, operator.or_, operator.xor, _E.fill_null),
        *_each(Role.EQUALITY, _E.eq_missing, _E.ne_missing, _E.is_in, partial(_E.is_in, nulls_equal=True)),
    ],
    3: [
        (Role.CHOICE, lambda yes, no, test: pl.when(test).then(yes).otherwise(no)),
        *_each(Role.ORDER, *(partial(_E.is_between, closed=side) for side in ("both", "left", "right", "none"))),
    ],
}
_ANY_INPUTS: list[tuple[Role, Builder]] = [
    (Role.TOTAL, pl.sum_horizontal),
    (Role.SUMMARY, pl.mean_horizontal),
    *_each(Role.OTHER, pl.any_horizontal, pl.all_horizontal),
]


@dataclass(eq=False)
class Part:
    """A node of an expression."""

    expr: pl.Expr
    role: Role = Role.OTHER
    build: Builder | None = None
    inputs: list["Part"] = field(default_factory=list)
    #: Whether a test for NaN, or a comparison, takes its value with no other of the two in between.
    tested_for_nan: bool = False
    compared: bool = False
    #: The number of nodes above it.
    depth: int = 0

    def with_inputs(self, inputs: Sequence[pl.Expr]) -> pl.Expr | None:
        """The same operation on other inputs; None if polars does not allow it."""
        if self.build is not None:
            return self.build(*inputs)
        return _spliced(self.expr, [part.expr for part in self.inputs], inputs)


def parts_of(expr: pl.Expr) -> list[Part]:
    """Every node, each after its inputs. There is no recursion, since a long sum nests deeply."""
    parts = [Part(expr)]
    for part in parts:
        part.role, part.build, inputs = _recognized(part.expr)
        compares, asks = part.role in (Role.EQUALITY, Role.ORDER), part.role is Role.ASKS_ABOUT_NAN
        tested, compared = asks or (part.tested_for_nan and not compares), compares or part.compared
        part.inputs = [Part(inner, tested_for_nan=tested, compared=compared, depth=part.depth + 1) for inner in inputs]
        parts += part.inputs
    return parts[::-1]


def is_elementwise(expr: pl.Expr) -> bool:
    """Whether the outermost operation is known to treat each row by itself."""
    return _recognized(expr)[0] not in (Role.SUMMARY, Role.OTHER)


def _recognized(expr: pl.Expr) -> tuple[Role, Builder | None, list[pl.Expr]]:
    inputs: list[pl.Expr] = expr.meta.pop()[::-1]
    for role, build, operands in _candidates(expr, inputs):
        if build(*operands).meta.eq(expr):
            return role, build, operands
    return Role.OTHER, None, inputs


def _candidates(expr: pl.Expr, inputs: list[pl.Expr]) -> Iterator[tuple[Role, Builder, list[pl.Expr]]]:
    if not inputs:
        return
    if len(inputs) == 1 and (name := expr.meta.output_name(raise_if_undetermined=False)) is not None:
        yield Role.CHOICE, partial(_E.alias, name=name), inputs
    if len(inputs) == 3:  # fill_nan is a `when` that mentions its column three times
        yield Role.ASKS_ABOUT_NAN, _E.fill_nan, inputs[:2]
    for role, build in _BY_INPUTS.get(len(inputs), []) + _ANY_INPUTS:
        yield role, build, inputs


def _spliced(expr: pl.Expr, old: Sequence[pl.Expr], new: Sequence[pl.Expr]) -> pl.Expr | None:
    """A node's serialized form holds those of its inputs, so they can be exchanged there.

    polars does not promise that, and cannot serialize a Python function. So the result is checked.
    """
    try:
        swaps = {before.meta.serialize(): after.meta.serialize() for before, after in zip(old, new, strict=True)}
        pieces = [expr.meta.serialize()]  # those at odd positions are inputs that have been found
        for form in sorted(swaps, key=len, reverse=True):  # one input may be a part of another
            split = ([piece] if at % 2 else _around(piece, form, swaps[form]) for at, piece in enumerate(pieces))
            pieces = [piece for group in split for piece in group]
        result = pl.Expr.deserialize(b"".join(pieces))
    except pl.exceptions.PolarsError:
        return None
    found = result.meta.pop()[::-1]
    return result if len(found) == len(new) and all(a.meta.eq(b) for a, b in zip(found, new, strict=True)) else None


def _around(text: bytes, old: bytes, new: bytes) -> list[bytes]:
    return [piece for between in text.split(old) for piece in (new, between)][1:]

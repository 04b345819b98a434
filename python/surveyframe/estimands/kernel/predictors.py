"""The auxiliaries of a kernel fit, and the terms that split it into cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError, listing
from surveyframe.formula.syntax import Call, Constant, parse_expression
from surveyframe.formula.terms import Term, Terms, resolve, two_sided
from surveyframe.numerics.arrays import Floats

_MOST_AUXILIARIES = 3
_BASES: dict[str, Any] = {"log": np.e, "log1p": np.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class Predictors:
    """The right side of the formula and the `by` terms, resolved against one frame's column types."""

    formula: str
    by_spec: Terms | None
    #: The positions of the `by` terms that are left out, as for overall rows.
    pooled: frozenset[int]
    numeric: list[Term]
    by: list[Term]
    #: The terms that define a cell: those of `by`, then the categorical auxiliaries.
    splits: list[Term]

    @classmethod
    def of(
        cls, formula: str, by_spec: Terms | None, frame: pl.DataFrame, pooled: frozenset[int] = frozenset()
    ) -> "Predictors":
        terms, by = resolve(f"~{two_sided(formula)[1].text}", frame), resolve(by_spec, frame, "by")
        by = [term for position, term in enumerate(by) if position not in pooled]
        named = {term.name for term in by}
        cells = [term for term in terms if term.categorical and term.name not in named]
        return cls(formula, by_spec, pooled, [term for term in terms if not term.categorical], by, [*by, *cells])

    @property
    def terms(self) -> list[Term]:
        return [*self.numeric, *self.splits]

    @property
    def to_size(self) -> dict[int, Callable[[Floats], Floats]]:
        """For each numeric auxiliary that is a log or a root, by its position, the inverse function."""
        inverses = (_inverse(term) for term in self.numeric)
        return {axis: inverse for axis, inverse in enumerate(inverses) if inverse is not None}

    def check(self) -> None:
        if not self.numeric:
            raise FormulaError(
                f"{self.formula!r} has no numeric auxiliary to smooth over. For categories alone, use post_stratify."
            )
        if moving := [term.name for term in self.numeric if not term.by_row]:
            raise FormulaError(
                f"{listing(moving)} depends on other rows, so it would mean one thing in the sample and another in the "
                "population frame. Use the plain column, or add this one to both."
            )
        if len(self.numeric) > _MOST_AUXILIARIES:
            raise LimitError(
                f"{self.formula!r} has {len(self.numeric)} numeric auxiliaries, and the limit is {_MOST_AUXILIARIES}. "
                "Drop some, group them with cut(), or use calibrate."
            )


def _inverse(term: Term) -> Callable[[Floats], Floats] | None:
    call = None if term.is_column else parse_expression(term.name)
    if not isinstance(call, Call):
        return None
    if call.function == "sqrt":
        return np.square
    base = _BASES.get(call.function)
    for given in (*call.arguments[1:], *(value for name, value in call.keywords if name == "base")):
        base = given.value if base and isinstance(given, Constant) else None
    return partial(np.power, float(base)) if base else None

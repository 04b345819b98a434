"""The variables of a model: reading them, and learning how to turn them into columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError, listing
from surveyframe.formula import syntax
from surveyframe.formula.arguments import bind
from surveyframe.formula.bases import Basis, Expansion, basis_of
from surveyframe.formula.columns import Coded, encode, gaps, level_names, numbers
from surveyframe.formula.syntax import Call, Node
from surveyframe.formula.terms import Term, of_node
from surveyframe.numerics.arrays import Bools, Floats, Ints

Values: TypeAlias = Coded | Floats


@dataclass(frozen=True)
class Variable:
    name: str
    term: Term
    #: For a polynomial, a spline or `scale`, of which `term` is the argument.
    basis: Basis | None = None

    @classmethod
    def of(cls, node: Node, frame: pl.DataFrame) -> "Variable":
        if (basis := basis_of(node)) is not None:
            return cls(node.text, of_node(basis.inner, frame), basis)
        return cls(syntax.label(node), of_node(node, frame))

    @classmethod
    def for_prediction(cls, node: Node, frame: pl.DataFrame) -> "Variable":
        """New rows take their levels from the fit, so they need not hold the reference level."""
        while isinstance(node, Call) and node.function == "relevel":
            node = Call("factor", (bind(node, "x", "ref")["x"],), (), node.text)
        variable = cls.of(node, frame)
        if not variable.term.by_row:
            raise FormulaError(f"{variable.name!r} depends on which rows it is given. Make it a column before fitting.")
        return variable

    def read(self, frame: pl.DataFrame) -> Values:
        if self.basis is not None:
            return self.term.numbers(frame)
        if self.term.categorical:
            return self.term.coded(frame)
        series = self.term.series(frame)
        return encode(series) if isinstance(series.dtype, pl.Boolean) else numbers(series)

    def learn(self, values: Values, complete: Ints | None) -> "Coding":
        """Levels come from the complete rows. As in R, knots come from every row that has this variable."""
        if isinstance(values, Coded):
            labels = (values if complete is None else values.take(complete)).used().labels
            boolean = isinstance(labels.dtype, pl.Boolean) and not self.term.categorical
            return Coding(self, ["false", "true"] if boolean else level_names(labels).to_list(), boolean)
        if self.basis is None:
            return Coding(self)
        known = values[~np.isnan(values)]
        expansion = self.basis.learn(known)
        return Coding(self, expansion=expansion, width=len(expansion(known[:1])))


def missing_rows(values: Values, name: str) -> Bools | None:
    return values.missing() if isinstance(values, Coded) else gaps(values, name)


def take(values: Values, rows: Ints | None) -> Values:
    return values if rows is None else values.take(rows)


@dataclass(frozen=True)
class Coding:
    """What a fit has learned of one variable."""

    variable: Variable
    levels: Sequence[str] | None = None
    boolean: bool = False
    expansion: Expansion | None = None
    #: The number of columns of a numeric variable.
    width: int = 1

    def names(self, *, reduced: bool) -> list[str]:
        name = self.variable.name
        if self.levels is None:
            numbered = self.variable.basis is not None and self.variable.basis.numbered
            return [f"{name}[{column + 1}]" for column in range(self.width)] if numbered else [name]
        if reduced:
            return [name] if self.boolean else [f"{name}[T.{level}]" for level in self.levels[1:]]
        return [f"{name}[{level}]" for level in self.levels]

    def columns(self, values: Values, *, reduced: bool) -> Sequence[Any]:
        if self.levels is not None:
            codes = self.level_codes(values)
            return [codes == level for level in range(reduced, len(self.levels))]
        if isinstance(values, Coded):
            raise SurveyError(f"{self.variable.name!r} was numeric in the fit. Give it as numbers here too.")
        return [values] if self.variable.basis is None else list(self.expand(values))

    def level_codes(self, values: Values) -> Any:
        assert self.levels is not None
        coded = values if isinstance(values, Coded) else encode(pl.Series(values))
        known = {level: code for code, level in enumerate(self.levels)} | ({"0": 0, "1": 1} if self.boolean else {})
        names = level_names(coded.labels).to_list()
        codes = np.array([known.get(name, -1) for name in names], dtype=np.int16).take(coded.codes)
        if len(codes) and codes.min() < 0:
            unseen = [names[code] for code in np.unique(coded.codes[codes < 0])]
            raise SurveyError(
                f"{self.variable.name!r} has {listing(unseen)}, which the fit never saw. Use {listing(self.levels)}."
            )
        return codes

    def expand(self, values: Floats) -> Floats:
        """The columns (column, row) of a polynomial, a spline or `scale`."""
        assert self.expansion is not None
        return self.expansion(values) if len(values) else np.zeros((self.width, 0))

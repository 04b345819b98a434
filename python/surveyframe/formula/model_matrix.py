"""Model matrices, with R's treatment contrasts. They are stored (column, row)."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, product

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula.algebra import Algebra, expand
from surveyframe.formula.predictors import Coding, Values, Variable, missing_rows, take
from surveyframe.formula.syntax import Node
from surveyframe.formula.terms import Term, of_node
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.matrix import Indicators, Matrix

MAX_COLUMNS = 2_000
MAX_ENTRIES = 1_000_000_000
# From this many columns, a factor is quicker as codes than as columns of 0 and 1.
_WIDE_TERM = 16


@dataclass(frozen=True)
class ModelData:
    """The values of a model's variables, and the sum of its offsets."""

    values: Mapping[Node, Values]
    offset: Floats | None
    missing: Mapping[str, Bools]
    height: int

    def take(self, rows: Ints | None) -> "ModelData":
        if rows is None:
            return self
        values = {node: take(column, rows) for node, column in self.values.items()}
        missing = {name: absent[rows] for name, absent in self.missing.items()}
        return ModelData(values, None if self.offset is None else self.offset[rows], missing, len(rows))

    def complete(self, present: Bools | None = None) -> Ints | None:
        """The rows that have every variable, and are `present`; None if all do."""
        absent = [*self.missing.values(), *([] if present is None else [~present])]
        return np.flatnonzero(~np.any(absent, axis=0)) if absent else None


@dataclass(frozen=True)
class Model:
    """The right side of a model formula, checked against a frame's columns."""

    right: Node
    algebra: Algebra
    variables: Mapping[Node, Variable]
    offsets: Sequence[Term]
    #: The variables whose knots or scale come from all the rows, so that domains' coefficients can be compared.
    common: Collection[Node] = ()

    @classmethod
    def of(cls, left: Node | None, right: Node, frame: pl.DataFrame) -> "Model":
        """`left=None` is for new rows to predict."""
        algebra = expand(right)
        if left is not None and left in algebra.variables:
            raise FormulaError(f"{left.text!r} is on both sides of the formula. Take it off the right.")
        make = Variable.for_prediction if left is None else Variable.of
        variables = {node: make(node, frame) for node in algebra.variables}
        return cls(right, algebra, variables, [of_node(node, frame) for node in algebra.offsets])

    @property
    def terms(self) -> list[Term]:
        return [*(variable.term for variable in self.variables.values()), *self.offsets]

    @property
    def has_knots(self) -> bool:
        """Whether some columns depend on all the rows, as a spline's and a polynomial's do."""
        return any(variable.basis for variable in self.variables.values())

    def read(self, frame: pl.DataFrame) -> ModelData:
        values = {node: variable.read(frame) for node, variable in self.variables.items()}
        offsets = {term.name: term.numbers(frame) for term in self.offsets}
        named = {**{self.variables[node].name: column for node, column in values.items()}, **offsets}
        missing = {name: rows for name, column in named.items() if (rows := missing_rows(column, name)) is not None}
        return ModelData(values, np.sum(list(offsets.values()), axis=0) if offsets else None, missing, frame.height)

    def learn(self, data: ModelData, complete: Ints | None) -> "Encoder":
        codings = {node: variable.learn(data.values[node], complete) for node, variable in self.variables.items()}
        return Encoder(self.algebra, codings)

    def learn_from(self, complete: ModelData, data: ModelData, rows: Ints | None) -> "Encoder":
        """Levels come from the `complete` rows, and knots from these `rows` of `data`, complete or not."""
        codings = {}
        for node, variable in self.variables.items():
            own = None if node in self.common else rows
            values = complete.values[node] if variable.basis is None else take(data.values[node], own)
            codings[node] = variable.learn(values, None)
        return Encoder(self.algebra, codings)

    def with_terms(self, terms: Iterable[tuple[Node, ...]], frame: pl.DataFrame) -> "Model":
        """The same intercept and offsets, with other terms."""
        distinct: dict[frozenset[Node], tuple[Node, ...]] = {}
        for term in filter(None, terms):
            distinct.setdefault(frozenset(term), term)
        ordered = tuple(sorted(distinct.values(), key=len))
        nodes = tuple(dict.fromkeys(node for term in ordered for node in term))
        variables = {node: self.variables.get(node) or Variable.of(node, frame) for node in nodes}
        return replace(self, algebra=replace(self.algebra, terms=ordered, variables=nodes), variables=variables)


@dataclass(frozen=True)
class Encoder:
    """Makes the model matrix of any rows, with the levels and knots of the fit."""

    algebra: Algebra
    codings: Mapping[Node, Coding]

    @cached_property
    def _reduced(self) -> list[list[bool]]:
        """A factor loses its first level if the term without it is in the model (Chambers and Hastie 1992)."""
        earlier: list[set[Node]] = []
        spanned = self.algebra.intercept
        found = []
        for term in self.algebra.terms:
            flags = [len(term) == 1 or any(set(term) - {node} <= other for other in earlier) for node in term]
            factors = [self.codings[node].levels is not None for node in term]
            if not spanned and any(factors):  # the first factor stands in for the intercept
                flags[factors.index(True)], spanned = False, True
            found.append(flags)
            earlier.append(set(term))
        return found

    @cached_property
    def term_names(self) -> list[list[str]]:
        """Each term's columns. In an interaction, the first variable's vary fastest."""
        parts = [
            [self.codings[node].names(reduced=flag) for node, flag in zip(term, flags, strict=True)]
            for term, flags in zip(self.algebra.terms, self._reduced, strict=True)
        ]
        if (count := sum(math.prod(map(len, names)) for names in parts)) > MAX_COLUMNS:
            raise LimitError(f"The model has {count:,} coefficients; the limit is {MAX_COLUMNS:,}. Merge some levels.")
        return [[":".join(reversed(names)) for names in product(*reversed(term))] for term in parts]

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.algebra.intercept + [name for names in self.term_names for name in names]

    def columns_of(self, term: Sequence[Node]) -> range:
        start = int(self.algebra.intercept)
        for own, names in zip(self.algebra.terms, self.term_names, strict=True):
            if set(own) == set(term):
                return range(start, start + len(names))
            start += len(names)
        wanted = ":".join(node.text for node in term)
        raise FormulaError(f"{wanted!r} is not a term of the model. Write it as it stands in the model's formula.")

    def matrix(self, data: ModelData) -> Floats:
        """Every column, dense."""
        return self._dense(data, [False] * len(self.algebra.terms))

    def compact(self, data: ModelData) -> Matrix:
        """The matrix with its wide terms last, as codes. `order` gives its columns' positions among `names`."""
        terms = zip(self.algebra.terms, self._reduced, self._wide, strict=True)
        indicators = tuple(self._indicators(data, term, flags) for term, flags, wide in terms if wide)
        return Matrix(self._dense(data, self._wide), indicators)

    @cached_property
    def order(self) -> Ints:
        widths = [int(self.algebra.intercept), *map(len, self.term_names)]
        return np.argsort(np.repeat([False, *self._wide], widths), kind="stable")

    @cached_property
    def _wide(self) -> list[bool]:
        """Which terms have many columns, of which each row uses one."""

        def one_column(coding: Coding) -> bool:
            return coding.levels is not None or len(coding.names(reduced=False)) == 1

        return [
            len(names) >= _WIDE_TERM and all(one_column(self.codings[node]) for node in term)
            for term, names in zip(self.algebra.terms, self.term_names, strict=True)
        ]

    def _dense(self, data: ModelData, skipped: Sequence[bool]) -> Floats:
        width = len(self.names) - sum(len(names) for names in compress(self.term_names, skipped))
        if width * data.height > MAX_ENTRIES:
            raise LimitError(
                f"{width:,} coefficients by {data.height:,} rows pass the limit of {MAX_ENTRIES:,} entries. "
                "Use fewer terms or levels."
            )
        matrix = np.empty((width, data.height))
        rows = iter(matrix)
        if self.algebra.intercept:
            next(rows)[:] = 1
        for term, flags, skip in zip(self.algebra.terms, self._reduced, skipped, strict=True):
            if skip:
                continue
            parts = [self.codings[n].columns(data.values[n], reduced=flag) for n, flag in zip(term, flags, strict=True)]
            for first, *others in product(*reversed(parts)):
                row = next(rows)
                row[:] = first
                for other in others:
                    row *= other
        return matrix

    def _indicators(self, data: ModelData, term: Sequence[Node], flags: Sequence[bool]) -> Indicators:
        codes, size, values = np.zeros(data.height, dtype=np.intp), 1, None
        at_reference = np.zeros(data.height, dtype=np.bool_)
        for node, reduced in zip(term, flags, strict=True):
            coding = self.codings[node]
            if coding.levels is None:
                (column,) = coding.columns(data.values[node], reduced=reduced)
                values = column if values is None else values * column
                continue
            own = coding.level_codes(data.values[node]).astype(np.intp) - reduced
            at_reference |= own < 0
            codes += own * size
            size *= len(coding.levels) - reduced
        codes[at_reference] = size
        return Indicators(codes, size, values)

    def describe(self) -> list[tuple[str, str | None, str | None]]:
        """For each column, its term's name, its level, and a main effect's reference level."""
        found: list[tuple[str, str | None, str | None]] = [("Intercept", None, None)] * self.algebra.intercept
        for term, flags in zip(self.algebra.terms, self._reduced, strict=True):
            codings = [self.codings[node] for node in term]
            name = ":".join(coding.variable.name for coding in codings)
            shown = [_shown_levels(coding, reduced=flag) for coding, flag in zip(codings, flags, strict=True)]
            first = codings[0]
            reference = first.levels[0] if flags == [True] and first.levels and not first.boolean else None
            for levels in product(*reversed(shown)):
                named = [level for level in reversed(levels) if level is not None]
                found.append((name, ":".join(named) if named else None, reference))
        return found


def _shown_levels(coding: Coding, *, reduced: bool) -> Sequence[str | None]:
    if coding.levels is None or (coding.boolean and reduced):
        return [None] * len(coding.names(reduced=reduced))
    return coding.levels[reduced:]

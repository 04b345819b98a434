"""Margins of the sample, and the totals that they are to reach, matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import ConvergenceError, SurveyError, check_number, listing
from surveyframe.formula.columns import combine, gaps, level_name, level_names
from surveyframe.formula.levels import spellings
from surveyframe.formula.terms import Term
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.sources.frames import as_mapping

Cell = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Margin:
    """The cells that some categoricals make in a frame, and the product of some numeric terms, to total in each."""

    factors: Sequence[str]
    codes: Ints
    labels: Sequence[pl.Series]
    values: Floats | None
    name: str

    @classmethod
    def read(cls, terms: Sequence[Term], frame: pl.DataFrame, where: str, *, all_categorical: bool) -> "Margin":
        factors = [term for term in terms if all_categorical or term.categorical]
        coded = [term.coded(frame) for term in factors]
        amounts = {term.name: term.numbers(frame) for term in terms if term not in factors}
        missing = {term.name: column.missing() for term, column in zip(factors, coded, strict=True)}
        for name, rows in {**missing, **{name: gaps(values, name) for name, values in amounts.items()}}.items():
            if rows is not None:
                raise SurveyError(
                    f"{name!r} has {rows.sum()} missing values in {where}, and weighting needs them all. "
                    "Impute them, give them a level of their own, or filter them out."
                )
        codes, labels = combine(coded) if coded else (np.zeros(frame.height, dtype=np.intp), [])
        values = np.prod(list(amounts.values()), axis=0) if amounts else None
        return cls([term.name for term in factors], codes, labels, values, cls.name_of(terms))

    @cached_property
    def cells(self) -> list[Cell]:
        return (
            list(zip(*(level_names(labels).to_list() for labels in self.labels), strict=True)) if self.labels else [()]
        )

    @staticmethod
    def name_of(terms: Sequence[Term]) -> str:
        return ":".join(term.name for term in terms) or "Intercept"

    @property
    def is_intercept(self) -> bool:
        return not self.factors and self.values is None

    def sums(self, weights: Floats | None) -> Floats:
        """The total in each cell, where each row stands for `weights` units (None: one)."""
        values = weights if self.values is None else self.values if weights is None else self.values * weights
        return sum_by(self.codes, values, len(self.cells))

    def describe(self, cell: Cell) -> str:
        levels = ", ".join(f"{factor} = {level}" for factor, level in zip(self.factors, cell, strict=True))
        return levels if self.values is None and levels else f"{self.name} where {levels}" if levels else self.name

    def describe_codes(self, codes: Ints) -> list[str]:
        return [self.describe(self.cells[code]) for code in codes]

    def given(self, totals: Any, argument: str = "totals") -> dict[Cell, float]:
        """The user's number, or mapping from levels (tuples of them, for several factors) to numbers."""
        totals = as_mapping(totals)
        if not self.factors:
            if isinstance(totals, Mapping):
                raise SurveyError(
                    f"{self.name!r} is numeric, so it has one total. For its levels, write factor({self.name})."
                )
            return {(): check_number(f"{argument}[{self.name!r}]", totals)}
        if not isinstance(totals, Mapping):
            raise SurveyError(
                f"{argument} for {self.name!r} must map each level to a number, as in {{'a': 10, 'b': 20}}."
            )
        found = {}
        for key, total in totals.items():
            values = key if isinstance(key, tuple) else (key,)
            if len(values) != len(self.factors) or (cell := self._cell(values)) in found:
                raise SurveyError(
                    f"In {argument}, {key!r} must name one cell of {listing(self.factors)}, and only once."
                )
            found[cell] = check_number(f"{argument} for {self.describe(cell)}", total)
        return found

    @cached_property
    def _levels(self) -> list[set[str]]:
        return [set(names) for names in zip(*self.cells, strict=True)]

    def _cell(self, values: Sequence[Any]) -> Cell:
        """The values' levels, spelled as in these rows where they occur."""
        names = []
        for value, labels, levels in zip(values, self.labels, self._levels, strict=True):
            own = level_name(value)
            names.append(next((name for name in (own, *spellings(value, labels.dtype)) if name in levels), own))
        return tuple(names)

    def _respelled(self, totals: Mapping[Cell, float]) -> Mapping[Cell, float]:
        respelled = {self._cell(cell): total for cell, total in totals.items()}
        return respelled if len(respelled) == len(totals) else totals

    def match(self, totals: Mapping[Cell, float], argument: str = "totals") -> Floats:
        """The totals in the order of the sample's cells."""
        if any(cell not in totals for cell in self.cells):
            totals = self._respelled(totals)
        if absent := [cell for cell in self.cells if cell not in totals]:
            known = listing(cell[0] if len(cell) == 1 else cell for cell in totals)
            raise SurveyError(
                f"{argument} has nothing for {listing(map(self.describe, absent))}. It has {known}; add the rest."
            )
        sampled = set(self.cells)
        if unsampled := [cell for cell, total in totals.items() if total and cell not in sampled]:
            raise ConvergenceError(
                f"No sampled row has {listing(map(self.describe, unsampled))}. Merge it with another level."
            )
        if self.values is None and (empty := [cell for cell in self.cells if not totals[cell] > 0]):
            raise ConvergenceError(
                f"{argument} is not positive for {listing(map(self.describe, empty))}, which was sampled. "
                "Merge the level with another, or filter it out."
            )
        return np.array([totals[cell] for cell in self.cells])

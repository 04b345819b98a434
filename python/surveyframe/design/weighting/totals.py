"""The `totals=` argument: a mapping, a frame of cells, a population frame, or the first phase."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from surveyframe.design.population import Population
from surveyframe.design.weighting.plans import Reached
from surveyframe.design.weighting.targets import Cell, Margin
from surveyframe.errors import ConvergenceError, FormulaError, SurveyError, listing
from surveyframe.formula import syntax
from surveyframe.formula.algebra import expand
from surveyframe.formula.columns import combine, encode, gaps, is_number, level_names, numbers
from surveyframe.formula.terms import Term, Terms, columns_of, of_node, resolve_some
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.groups import sum_by
from surveyframe.sources.frames import as_frame, as_mapping, schema_frame

_INTERCEPTS = ("Intercept", "(Intercept)")


def margin_terms(formula: Terms, frame: pl.DataFrame, verb: str) -> list[list[Term]]:
    """The terms that each margin crosses. The population size is the margin of none, and comes last."""
    if verb == "post_stratify":
        return [resolve_some(formula, frame)]
    if not (isinstance(formula, str) and "~" in formula and formula not in frame):
        return [[term] for term in resolve_some(formula, frame)] + [[]]
    left, right = syntax.parse_formula(formula)
    algebra = expand(right)
    crossed = [[of_node(node, frame) for node in term] for term in algebra.terms]
    if left is not None or algebra.offsets or not (crossed or (algebra.intercept and verb == "calibrate")):
        raise FormulaError(f"Name the margins in a one-sided formula, as in '~sex + age', not {formula!r}.")
    return crossed + [[]] * algebra.intercept


class Totals(ABC):
    of_first_phase = False

    @abstractmethod
    def targets(self, margins: Sequence[Margin], sample: Reached) -> list[Floats | None]:
        """Each margin's totals, in the order of its cells; None for a population size that the others imply."""


def read_totals(formula: Terms, schema: pl.DataFrame, totals: Any, own: Population, verb: str) -> Totals:
    """A frame that the user passes is taken as it is. The design's own is filtered as the design was."""
    crossed, totals = margin_terms(formula, schema, verb), as_mapping(totals)
    if isinstance(totals, str):
        if totals != "phase1":
            raise SurveyError(f"totals={totals!r} is not an option. Give a mapping, a frame or 'phase1'.")
        return _FirstPhase()
    if isinstance(totals, Mapping):
        name = Margin.name_of(crossed[0])
        nested = any(isinstance(as_mapping(value), Mapping) for value in totals.values())
        given = {name: totals} if verb == "post_stratify" and not nested else totals
        return _Named(_copied(given), "totals", None if own.filters else own)
    if totals is None and not own.has_frame:
        raise SurveyError("There are no totals to weight to. Pass totals=, or give the design a population frame.")
    columns = columns_of(term for terms in crossed for term in terms)
    if totals is None:
        return _counted(formula, own.frame(columns), verb, None, [])
    source = as_frame(totals, "totals, if not a mapping,")
    others = {name: dtype for name, dtype in schema_frame(source).schema.items() if name not in columns}
    frame = Population(source).frame([*columns, *["total"] * ("total" in others)])
    counts = numbers(frame["total"]) if "total" in others else None
    return _counted(formula, frame, verb, counts, [name for name, dtype in others.items() if is_number(dtype)])


def read_shares(shares: Any) -> Totals:
    if not isinstance(shares, Mapping):
        raise SurveyError("shares must map each term to its levels' shares, as in {'sex': {'f': 51, 'm': 49}}.")
    return _Shares(_copied(shares), "shares", None)


def _copied(totals: Mapping[Any, Any]) -> dict[Any, Any]:
    """A lazy design reads the totals again, and must not see the user's later edits."""
    values = map(as_mapping, totals.values())
    return {
        key: dict(value) if isinstance(value, Mapping) else value for key, value in zip(totals, values, strict=True)
    }


@dataclass(frozen=True, eq=False)
class _Named(Totals):
    given: Mapping[Any, Any]
    argument: str
    #: Gives the population size, if the mapping does not.
    population: Population | None

    def targets(self, margins: Sequence[Margin], sample: Reached) -> list[Floats | None]:
        keys = [self._key(margin) for margin in margins]
        if unused := [key for key in self.given if key not in keys]:
            wanted = listing(margin.name for margin in margins)
            raise SurveyError(
                f"{self.argument} has {listing(unused)}, which the formula does not use: its terms are {wanted}. "
                f"Add each to the formula, or take it out of {self.argument}."
            )
        implied = any(margin.factors and margin.values is None for margin in margins)
        found: list[Floats | None] = []
        for margin, key in zip(margins, keys, strict=True):
            if key is not None:
                found.append(margin.match(margin.given(self.given[key], self.argument), self.argument))
            else:
                found.append(None if implied else margin.match({(): self._size()}))
        return found

    def _key(self, margin: Margin) -> str | None:
        """None for a population size that is not given."""
        if margin.is_intercept:
            return next((key for key in _INTERCEPTS if key in self.given), None)
        for key in (margin.name, re.sub(r"^(?:factor|as\.factor|C)\(`?([^(),`]+)`?\)$", r"\1", margin.name)):
            if key in self.given:
                return key
        raise SurveyError(
            f"{self.argument} has nothing for {margin.name!r}. It has {listing(self.given)}; add that key."
        )

    def _size(self) -> float:
        if self.population is None or self.population.size is None:
            raise SurveyError(
                "totals needs the population size as its key 'Intercept'. To do without, end the formula with - 1."
            )
        return float(self.population.size)


class _Shares(_Named):
    """Each margin is scaled to the weights' own total."""

    def targets(self, margins: Sequence[Margin], sample: Reached) -> list[Floats | None]:
        size, found = sample.rows.weights.sum(), super().targets(margins, sample)
        return [None if shares is None else shares * (size / shares.sum()) for shares in found]


class _FirstPhase(Totals):
    of_first_phase = True

    def targets(self, margins: Sequence[Margin], sample: Reached) -> list[Floats | None]:
        assert sample.first_phase is not None
        weights = sample.rows.pick(sample.first_phase)
        for margin in margins:
            taken = sum_by(margin.codes, sample.rows.weights != 0, len(margin.cells))
            if not taken.all():
                named = listing(margin.describe_codes((taken == 0).nonzero()[0][:9]))
                raise ConvergenceError(f"No row of the second phase has {named}. Merge it with another level.")
        return [margin.sums(weights) for margin in margins]


@dataclass(frozen=True, eq=False)
class _Counted(Totals):
    found: Sequence[Mapping[Cell, float]]
    #: The rows of the frame, which was read as cells or else as a population.
    height: int
    of_cells: bool

    def targets(self, margins: Sequence[Margin], sample: Reached) -> list[Floats | None]:
        if not self.of_cells and self.height < sample.size:
            raise SurveyError(
                f"The frame of totals has {self.height} rows, too few for a population of the {sample.size} "
                "sampled. If its rows are cells, give their counts in a column named 'total'."
            )
        numeric = [margin.name for margin in margins if margin.values is not None]
        if self.of_cells and numeric and self.height >= sample.size:
            raise SurveyError(
                f"totals has a column 'total' and a row for each value of {numeric[0]!r}, so it is ambiguous. If it is "
                "a population frame, drop that column; if its rows are cells, give their totals as a mapping."
            )
        return [margin.match(found) for margin, found in zip(margins, self.found, strict=True)]


def _counted(formula: Terms, frame: pl.DataFrame, verb: str, counts: Floats | None, numeric: Sequence[str]) -> Totals:
    """`numeric` names the frame's other numeric columns, one of which may have been meant as the counts."""
    crossed, categorical = margin_terms(formula, frame, verb), verb != "calibrate"
    where = "the population" if counts is None else "totals"
    margins = [Margin.read(terms, frame, where, all_categorical=categorical) for terms in crossed]
    terms = list({term.name: term for terms in crossed for term in terms}.values())
    _check_by_row(terms, frame)
    if counts is not None:
        _check_cells(counts, terms, frame)
    elif numeric and all(margin.values is None for margin in margins) and _are_distinct(terms, frame):
        raise SurveyError(
            f"totals has one row for each cell, so it is no population frame. Its counts must be in a column named "
            f"'total', as after rename({{{numeric[-1]!r}: 'total'}})."
        )
    found = [dict(zip(margin.cells, margin.sums(counts).tolist(), strict=True)) for margin in margins]
    return _Counted(found, frame.height, counts is not None)


def _check_by_row(terms: Sequence[Term], frame: pl.DataFrame) -> None:
    """A term that may look across rows is tried on the frame's lower half, where it must keep its values."""
    for term in (term for term in terms if not term.by_row and term.columns):
        lower = encode(frame.get_column(term.columns[0])).codes.argsort(kind="stable")[: frame.height // 2 + 1]
        try:
            alone = term.series(frame[lower])
        except SurveyError:  # as when that half lacks a reference level
            continue
        if not level_names(alone).equals(level_names(term.series(frame)[lower])):
            raise FormulaError(
                f"{term.name!r} depends on other rows, so it would mean one thing in the sample and another in the "
                "frame of totals. Use the plain column, or cut() it at fixed values."
            )


def _are_distinct(terms: Sequence[Term], frame: pl.DataFrame) -> bool:
    return (len(combine([term.coded(frame) for term in terms])[1][0]) if terms else 1) == frame.height


def _check_cells(counts: Floats, terms: Sequence[Term], frame: pl.DataFrame) -> None:
    if gaps(counts, "total") is not None or (counts < 0).any():
        raise SurveyError("The column 'total' has missing or negative counts. Give each cell its population count.")
    if not _are_distinct(terms, frame):
        raise SurveyError(
            f"totals repeats cells of {Margin.name_of(terms)!r}, so its column 'total' is ambiguous. Sum it by cell "
            "first; or, if this is a population frame, drop that column."
        )

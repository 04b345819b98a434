"""`Surv(...)` and `strata(...)` in a formula, and reading them from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError, listing
from surveyframe.formula import syntax
from surveyframe.formula.arguments import bind
from surveyframe.formula.columns import combine, level_names
from surveyframe.formula.syntax import Call, Chain, Constant, Node
from surveyframe.formula.terms import Term, of_node
from surveyframe.inference.view import View, both
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.survival.risk_sets import TIED, FollowUp


@dataclass(frozen=True, eq=False)
class Surv:
    node: Node
    start: Term | None
    stop: Term
    #: None if every row has the event.
    event: Term | None
    #: That of `stop`.
    dtype: pl.DataType

    @classmethod
    def of(cls, node: Node, schema: pl.DataFrame) -> "Surv":
        if not isinstance(node, Call) or node.function != "Surv":
            raise FormulaError(f"Write 'Surv(time, event)' or 'Surv(start, stop, event)' in place of {node.text!r}.")
        given = {name: of_node(part, schema) for name, part in bind(node, "time", optional=["time2", "event"]).items()}
        start = given.pop("time") if len(given) == 3 else None
        stop = given.pop("time" if start is None else "time2")
        return cls(node, start, stop, next(iter(given.values()), None), stop.series(schema.clear()).dtype)

    @property
    def name(self) -> str:
        return self.node.text

    @property
    def terms(self) -> list[Term]:
        return [term for term in (self.stop, self.start, self.event) if term is not None]

    def read(self, view: View) -> tuple[FollowUp, Bools | None]:
        """With which rows are complete (None if all)."""
        stop, present = _times(view, self.stop)
        start, event = None, np.ones(len(stop), dtype=np.bool_)
        if self.event is not None:
            event, has_event = _events(view, self.event)
            present = both(present, has_event)
        if self.start is not None:
            start, has_start = _times(view, self.start)
            present = both(present, has_start)
            if count := np.count_nonzero(both(stop * (1 - TIED) <= start, present)):  # type: ignore[arg-type]
                raise SurveyError(
                    f"{self.stop.name!r} is not after {self.start.name!r} in {count} rows. Correct them, or filter the "
                    "design to leave them out. If the two are equal only by rounding, add half a unit to the stop."
                )
        return FollowUp(start, stop, event), present


def _times(view: View, term: Term) -> tuple[Floats, Bools | None]:
    times, present = view.values(term)
    if times.min(initial=0) < 0:
        raise SurveyError(
            f"{term.name!r} is negative in {np.count_nonzero(times < 0)} rows, and a time cannot be. If that is a code "
            "for a missing value, recode it; or filter the design to leave those rows out."
        )
    return times, present


def _events(view: View, term: Term) -> tuple[Bools, Bools | None]:
    if term.categorical:
        levels = level_names(term.coded(view.frame).labels).drop_nulls()
        example = f"{term.name} == {levels[-1] if len(levels) else 'dead'!r}"
        raise SurveyError(
            f"The event {term.name!r} has the levels {listing(levels)}. Say which is the event, as in "
            f"Surv(time, {example})."
        )
    values, present = view.values(term)
    event = values == 1
    if np.count_nonzero(event) != np.count_nonzero(values):
        odd = [f"{value:g}" for value in np.unique(values[~event & (values != 0)])[:8]]
        raise SurveyError(
            f"The event {term.name!r} must be 0 or 1, or a condition, and it has {', '.join(odd)}. Say which value "
            f"is the event, as in Surv(time, {term.name} == {odd[0]})."
        )
    return event, present


def survival_sides(formula: Any, schema: pl.DataFrame) -> tuple[Surv, Node, list[Term]]:
    """The response, the right side without its `strata()` (1 if nothing is left), and the terms of those."""
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text such as 'Surv(time, event) ~ x', not {type(formula).__name__}.")
    left, right = syntax.parse_formula(formula if "~" in formula else f"~{formula}")
    if left is None:
        left, right = right, _NOTHING
    right, strata = _without_strata(right)
    for call in syntax.calls(right):
        if call.function in _NOT_HERE:
            raise FormulaError(f"{call.text!r} cannot stand here. {_NOT_HERE[call.function]}")
    return Surv.of(left, schema), right, [of_node(node, schema) for node in strata]


_NOTHING = Constant(1, "1")
_NOT_HERE = {
    "strata": "Add strata() as a term of its own; for an effect that differs by stratum, write x + x:s + strata(s).",
    "cluster": "Leave it out: the design's ids= give the clusters.",
    "tt": "For an effect that changes with time, split each row's follow-up and use Surv(start, stop, event).",
}


def _is_strata(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "strata" and bool(node.arguments) and not node.keywords


def _without_strata(right: Node) -> tuple[Node, list[Node]]:
    is_sum = isinstance(right, Chain) and right.operators[0] in ("+", "-")
    signed = list(zip(("+", *right.operators), right.operands, strict=True)) if is_sum else [("+", right)]  # type: ignore[union-attr]
    kept = [(sign, node) for sign, node in signed if sign == "-" or not _is_strata(node)]
    if len(kept) == len(signed):
        return right, []
    strata = [part for pair in signed if pair not in kept for part in syntax.children(pair[1])]
    return syntax.parse_expression(" ".join(["1", *(f"{sign} {node.text}" for sign, node in kept)])), strata


def read_strata(view: View, terms: Sequence[Term]) -> tuple[Ints | None, list[pl.Series], Bools | None]:
    """Each row's stratum (None without terms), each term's value in each stratum, and which rows have one."""
    if not terms:
        return None, [], None
    coded = [term.coded(view.frame) for term in terms]
    missing = {term.name: rows for term, own in zip(terms, coded, strict=True) if (rows := own.missing()) is not None}
    view.missing.update(missing)
    return *combine(coded), reduce(both, (~rows for rows in missing.values()), None)

"""The estimands behind the aggregates whose arguments depend on the design or on its groups."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from surveyframe.errors import FormulaError, SurveyError, listing
from surveyframe.estimands.means import Means, Totals
from surveyframe.estimands.pipeline.aggregate import Aggregate, Leaf, Tree
from surveyframe.estimands.pipeline.domain_shares import DomainShares, DomainSizes
from surveyframe.estimands.randomized.means import HiddenMeans, HiddenTotals
from surveyframe.formula.terms import Term, Terms, resolve, resolve_some
from surveyframe.inference.answers import Answers, Devices
from surveyframe.inference.estimand import Descriptive
from surveyframe.statistics import proportions


def sum_of(function: str, x: Terms, na_rm: bool, device: Devices | None, device_by: Terms | None) -> Aggregate:
    """`function` is "mean" or "total"."""
    if device is None and device_by is None:

        def plain(term: Term, schema: pl.DataFrame) -> Descriptive:
            return Means([term], False, schema) if function == "mean" else Totals([term], False)

        return Aggregate.of(function, x, plain, na_rm=na_rm)

    def bind(schema: pl.DataFrame, by: Sequence[Term]) -> list[tuple[str, Tree]]:
        answers = Answers.resolved(schema, resolve_some(x, schema), device, device_by)  # type: ignore[arg-type]
        estimand = HiddenMeans if function == "mean" else HiddenTotals
        return [(one.terms[0].name, Leaf(estimand(one), one, na_rm)) for one in answers.one_by_one()]

    return Aggregate(bind, f"{function}({x!r}, device=...)")


def size_of_domain(*, counts_rows: bool) -> Aggregate:
    name = "n" if counts_rows else "count"
    return Aggregate(lambda schema, by: [(name, Leaf(DomainSizes(), name, counts_rows=counts_rows))], f"{name}()")


def share_of_domain(within: Any, method: proportions.Method) -> Aggregate:
    def bind(schema: pl.DataFrame, by: Sequence[Term]) -> list[tuple[str, Tree]]:
        names = [term.name for term in by]
        if not names:
            raise SurveyError("prop() is a group's share. Call group_by first, or give it a condition.")
        given = names[:-1] if within is None else [term.name for term in resolve(within, schema, "within")]
        if outside := [name for name in given if name not in names]:
            raise FormulaError(
                f"within names {listing(outside)}, and the groups are {listing(names)}. Use some of those."
            )
        places = tuple(names.index(name) for name in given)
        return [("prop", Leaf(DomainShares(places, method), ("prop", places, method)))]

    return Aggregate(bind, "prop()")

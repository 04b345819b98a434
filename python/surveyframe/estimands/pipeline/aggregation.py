"""The estimand of `agg`: several aggregates, side by side in one row for each domain."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError, check_choice, listing
from surveyframe.estimands.pipeline.aggregate import Aggregate, Leaf, Tree
from surveyframe.estimands.pipeline.arithmetic import evaluate, leaves
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.notes import Notes
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, sample_columns
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.delta import without_rounding

VarType: TypeAlias = Literal["se", "ci", "cv", "var", "df", "note"]
VarTypes: TypeAlias = VarType | Sequence[VarType] | None
_SUFFIXES = {"se": ["_se"], "ci": ["_low", "_upp"], "cv": ["_cv"], "var": ["_var"], "df": ["_df"], "note": ["_note"]}


class Aggregation(Descriptive):
    def __init__(
        self,
        aggregates: Sequence[Any],
        named: Mapping[str, Any],
        vartype: VarTypes,
        schema: pl.DataFrame,
        by: Sequence[Term],
    ) -> None:
        vartypes = [] if vartype is None else list(vartype) if isinstance(vartype, (list, tuple)) else [vartype]
        for each in vartypes:
            check_choice("vartype", each, get_args(VarType))
        self.suffixes = [suffix for each in dict.fromkeys(vartypes) for suffix in _SUFFIXES[str(each)]]
        self.outputs = [output for each in _listed(aggregates, named) for output in each.bind(schema, by)]
        self.leaves = {leaf.key: leaf for _, tree in self.outputs for leaf in leaves(tree)}
        self.terms = [term for leaf in self.leaves.values() for term in leaf.estimand.terms]
        self.sorts = any(leaf.estimand.sorts for leaf in self.leaves.values())
        self.within = any(len(_random_leaves(tree)) > 1 for _, tree in self.outputs)
        columns = pl.Series([name + suffix for name, tree in self.outputs for suffix in self._suffixes(tree)])
        if columns.is_duplicated().any():
            raise FormulaError(
                f"Two aggregates would give the column {listing(columns.filter(columns.is_duplicated()).unique())}. "
                "Name them, as in agg(average=mean('y'), everyone=total('y'))."
            )

    def _suffixes(self, tree: Tree) -> list[str]:
        return ["", *(self.suffixes if _random_leaves(tree) else [])]

    def streams(self, options: Options) -> bool:
        return all(leaf.estimand.streams(options) for leaf in self.leaves.values())

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        for place, leaf in enumerate(self.leaves.values()):
            # Each has its own rule for missing values.
            quantity, *others = leaf.estimand.quantities(replace(view, missing={}), options)
            name = " + ".join(term.name for term in leaf.estimand.terms)
            if others or any(isinstance(label, pl.Series) for label in quantity.labels.values()):
                remedy = "Add it to group_by and use prop() or count(), or write a condition on it."
                remedy = remedy if quantity.noise is None else "Use rr_mean or rr_total, with the groups in by=."
                raise SurveyError(f"{name!r} is categorical, and an aggregate is one number for each group. {remedy}")
            if not leaf.na_rm and quantity.present is not None:
                view.missing[name] = ~quantity.present
            yield replace(quantity, labels={"term": name, "aggregate": float(place)})

    def report(self, found: Estimates, options: Options) -> Table:
        count = len(self.leaves)
        parts = {key: found.take(np.arange(place, len(found), count)) for place, key in enumerate(self.leaves)}
        keys = Keys.of({}, found.keys.domains, found.keys.domain[::count])
        columns: dict[str, Any] = {}
        for name, tree in self.outputs:
            if isinstance(tree, Leaf) and tree.counts_rows:
                columns[name] = sample_columns(parts[tree.key])["n"]
                continue
            if isinstance(tree, Leaf):
                table = tree.estimand.report(parts[tree.key], options)
            else:
                table = estimate_table(self._combined(tree, keys, parts, found.within), options)
            columns |= {name + suffix: _figure(table, suffix) for suffix in self._suffixes(tree)}
        return Table(keys, columns, notes=None)

    def _combined(
        self, tree: Tree, keys: Keys, parts: Mapping[Hashable, Estimates], within: Floats | None
    ) -> Estimates:
        values = {key: part.n if self.leaves[key].counts_rows else part.estimate for key, part in parts.items()}
        value, derivatives = evaluate(tree, values)
        used = [parts[key] for key in derivatives] or [parts[next(leaves(tree)).key]]
        gradient = np.array(list(derivatives.values()) or [np.zeros(len(keys))]).T
        variances = np.array([part.variance for part in used]).T
        gradient[variances == 0] = 0  # as for the sd of a constant, whose derivative is infinite
        gradient[~np.isfinite(gradient)] = np.nan
        variance = separate = (gradient**2 * variances).sum(axis=1)
        if len(used) > 1:
            assert within is not None
            places = [list(parts).index(key) for key in derivatives]
            covariance = within[:, places][:, :, places]
            variance = np.einsum("dj,djk,dk->d", gradient, zero_for_nan(covariance), gradient) + 0 * separate
        size = np.abs(gradient * np.array([part.estimate for part in used]).T).sum(axis=1)
        df, n = np.min([part.df for part in used], axis=0), np.max([part.n for part in used], axis=0)
        notes = Notes.merged(((part.notes, slice(None)) for part in used), len(keys))
        value = np.where(np.isfinite(value), value, np.nan)
        variance = without_rounding(variance, separate, size, np.minimum(df, n))
        return Estimates(keys, value, variance, df, n, notes=notes)


def _listed(aggregates: Sequence[Any], named: Mapping[str, Any]) -> list[Aggregate]:
    unnamed = [
        one
        for each in aggregates
        for one in (each if isinstance(each, Iterable) and not isinstance(each, str) else [each])
    ]
    for name, each in (*(("An argument", each) for each in unnamed), *named.items()):
        if not isinstance(each, Aggregate):
            hint = (
                "na_rm= goes inside each, as in mean('y', na_rm=True)."
                if name == "na_rm"
                else "Columns go inside them."
            )
            raise SurveyError(
                f"{name} of agg is {type(each).__name__}, and agg takes surveyframe's own aggregates, such as "
                f"sf.mean('y'), which know the design. {hint}"
            )
    if not unnamed and not named:
        raise SurveyError("agg needs an aggregate, such as sf.mean('y') or sf.count().")
    return [*unnamed, *(each.alias(name) for name, each in named.items())]


def _random_leaves(tree: Tree) -> set[Hashable]:
    return {leaf.key for leaf in leaves(tree) if not leaf.counts_rows}


def _figure(table: Table, suffix: str) -> Any:
    if suffix == "_var":
        return table.columns["std_error"] ** 2
    if suffix == "_note":
        return (table.notes or Notes()).series(len(table.keys))
    names = {"": "estimate", "_se": "std_error", "_low": "conf_low", "_upp": "conf_high", "_cv": "cv", "_df": "df"}
    return table.columns[names[suffix]]

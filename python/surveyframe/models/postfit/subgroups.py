"""An exposure's coefficients in each level of other variables, with a test of whether they differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.errors import FormulaError
from surveyframe.formula import syntax
from surveyframe.formula.algebra import expand
from surveyframe.formula.columns import level_names
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.syntax import Call, Name, Node
from surveyframe.formula.terms import Terms, of_node
from surveyframe.inference.domains import EVERYONE
from surveyframe.inference.hypotheses import table_of_tests
from surveyframe.inference.options import Options
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.run import estimates
from surveyframe.inference.view import View
from surveyframe.models.coefficients import Coefficients, as_estimates, coefficient_table, measure_of, solve_views
from surveyframe.models.family import Specification
from surveyframe.models.postfit.fitted import Fits, right_side, variables_of
from surveyframe.models.postfit.term_tests import term_name, term_test

_Term = tuple[Node, ...]


def subgroups(fits: Fits, formula: Terms, by: Terms, overall: bool | str, exponentiate: bool) -> pl.DataFrame:
    measure = measure_of(fits.model.family, exponentiate, fits.options)
    exposure = [own for term in expand(right_side(formula)).terms for own in _matching(fits.model.right, term)]
    frames = [_one_variable(fits, exposure, node, measure) for node in variables_of(by)]
    label = Options(overall=overall).overall_label
    return pl.concat(frames if label is None else [_everyone(fits, exposure, label, measure), *frames])


def _matching(right: Model, wanted: _Term) -> list[_Term]:
    """The model's term; or, for a column, the terms that are functions of it alone."""
    terms = right.algebra.terms
    found = [term for term in terms if set(term) == set(wanted)]
    if len(wanted) == 1 and isinstance(wanted[0], Name):
        found = [term for term in terms if all(_is_fixed_by(right, node, wanted[0]) for node in term)]
    if not found:
        raise FormulaError(f"{term_name(wanted)!r} is not a term of the model. Write it as it stands in the formula.")
    return found


def _is_fixed_by(right: Model, variable: Node, by: Node) -> bool:
    return variable == by or (isinstance(by, Name) and right.variables[variable].term.columns == (by.name,))


class _Exposure(Coefficients):
    """Only some terms' coefficients."""

    def __init__(self, model: Specification, exposure: Sequence[_Term]) -> None:
        super().__init__(model)
        self.exposure = exposure

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        solved, _ = solve_views(self.model, views, options)
        wanted = []
        for block in (each.block for each in solved):
            columns = {column for term in self.exposure for column in block.encoder.columns_of(term)}
            wanted += [row.column in columns for row in block.setup.parameters.rows]
        found = as_estimates(self.model.family, solved, views[0].all_domains, None)
        found = replace(found, estimate=np.where(found.extras["other_reference"] > 0, np.nan, found.estimate))
        return found.take(np.flatnonzero(np.array(wanted, dtype=np.bool_)[found.keys.label]))


def _named(found: Estimates, subgroup: str, group: str | pl.Series) -> Estimates:
    labels = {"subgroup": subgroup, "group": group, **found.keys.label_columns()}
    return replace(found, keys=Keys.of(labels, EVERYONE, np.zeros(len(found), np.intp)))


def _everyone(fits: Fits, exposure: Sequence[_Term], label: str, measure: str | None) -> pl.DataFrame:
    found = estimates(fits.design, _Exposure(fits.model, exposure), fits.options)
    table = coefficient_table(_named(found, label, label), fits.options, measure)
    return replace(table, columns={**table.columns, "p_interaction": np.full(len(found), np.nan)}).frame()


def _one_variable(fits: Fits, exposure: Sequence[_Term], by: Node, measure: str | None) -> pl.DataFrame:
    schema, right, name = schema_of(fits.design), fits.model.right, syntax.label(by)
    fixed = [node for node in right.variables if _is_fixed_by(right, node, by)]
    if any(node in fixed for term in exposure for node in term):
        raise FormulaError(f"{name!r} is in the exposure, so it cannot also define the subgroups. Take it out of by=.")
    inner = right.with_terms(
        (tuple(node for node in term if node not in fixed) for term in right.algebra.terms), schema
    )
    inner = replace(inner, common={node for term in exposure for node in term})
    options = replace(fits.options, by=name if isinstance(by, Name) else f"~{by.text}")
    found = estimates(fits.design, _Exposure(replace(fits.model, right=inner), exposure), options)
    groups = found.keys.domain_columns()[0].alias("")
    found, groups = found.take(np.flatnonzero(groups.is_not_null())), groups.drop_nulls()
    test = table_of_tests(_interaction(fits, exposure, by, fixed), "")
    table = coefficient_table(_named(found, name, level_names(groups)), options, measure)
    notes = table.notes
    for text, _ in test.notes.entries if test.notes else ():
        notes = notes and notes.plus(np.ones(len(found), dtype=np.bool_), f"no test of the interaction: {text}")
    columns = {**table.columns, "p_interaction": np.repeat(test.columns["p_value"], len(found))}
    return replace(table, columns=columns, notes=notes).frame()


def _interaction(fits: Fits, exposure: Sequence[_Term], by: Node, fixed: Sequence[Node]) -> Estimates:
    schema, right = schema_of(fits.design), fits.model.right
    group = by if of_node(by, schema).categorical else Call("factor", (by,), (), f"factor({by.text})")
    # The levels span whatever else the model makes of the variable.
    terms = [tuple(dict.fromkeys(group if node in fixed else node for node in term)) for term in right.algebra.terms]
    added = [(*term, group) for term in exposure]
    family = fits.model.family.for_interaction(exposure, group, schema)
    model = replace(fits.model, family=family, right=right.with_terms([*terms, (group,), *added], schema))
    return term_test(Fits.of(fits.design, model, fits.options), added, "", "wald")

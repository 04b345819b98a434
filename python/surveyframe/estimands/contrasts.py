"""Functions of the estimates in a result, by the delta method, and their tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError, SurveyError, check_choice, check_flag, listing
from surveyframe.estimands.given_result import GivenResult
from surveyframe.formula import expressions, syntax
from surveyframe.formula.terms import Term, of_node, resolve_one
from surveyframe.inference.estimation import MAX_COVARIANCES
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import estimate_table, t_tests
from surveyframe.inference.results import Estimates, Keys
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.statistics.delta import without_rounding
from surveyframe.statistics.multiplicity import Adjustment, adjusted

Contrasts: TypeAlias = Mapping[str, str | pl.Expr] | Literal["pairwise"]

MAX_PAIRS = 2_000_000
# A five-point difference, in steps this much smaller than the scale of a function, is good to about 12 digits.
_STEP = 2.0**-10
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


def contrast(
    result: Any, contrasts: Contrasts, adjust: Adjustment | None, exponentiate: bool, options: Options
) -> pl.DataFrame:
    check_choice("adjust", adjust, (None, *get_args(Adjustment)))
    check_flag("exponentiate", exponentiate)
    if exponentiate and options.vcov:
        raise SurveyError("vcov is on the log scale, so leave out vcov=True or exponentiate=True.")
    given = GivenResult.of(result)
    if isinstance(contrasts, str) and contrasts == "pairwise":
        found = differences(given, *given.pairs(MAX_PAIRS), covariance=options.vcov)
    elif isinstance(contrasts, Mapping) and contrasts:
        found = _functions(given, contrasts)
    else:
        raise SurveyError("contrasts must be 'pairwise', or map names to expressions, as in {'gap': '`b:y` - `a:y`'}.")
    found = replace(found, df=options.chosen_df(found.df))
    found = found.noting(
        np.isnan(found.estimate + found.variance), "the contrast is undefined at these estimates, or uses a null"
    ).noting(found.std_error == 0, "no test for a standard error of 0")
    tests = t_tests(found)
    table = estimate_table(
        found, options, extras=tests | ({"p_adjusted": adjusted(tests["p_value"], adjust)} if adjust else {})
    )
    if exponentiate:
        with np.errstate(over="ignore"):
            ratios = {name: np.exp(table.columns[name]) for name in ("estimate", "conf_low", "conf_high")}
        # The standard error of a logarithm is the cv of what it is the logarithm of.
        table = replace(table, columns={**table.columns, **ratios, "cv": found.std_error, "measure": "ratio"})
    return table.frame()


def differences(given: GivenResult, later: Ints, earlier: Ints, *, covariance: bool) -> Estimates:
    if covariance and len(later) > MAX_COVARIANCES:
        raise LimitError(f"vcov=True is limited to {MAX_COVARIANCES:,} pairs, not {len(later):,}. Filter the result.")
    rows = np.arange(len(given.labels))
    given.check_together(later, earlier)
    values, matrix = given.estimates(rows), given.covariance(rows)
    separate = matrix[later, later] + matrix[earlier, earlier]
    size = np.abs(values[later]) + np.abs(values[earlier])
    names = given.labels.gather(later) + " - " + given.labels.gather(earlier)
    df, n = np.minimum(given.df[later], given.df[earlier]), np.maximum(given.n[later], given.n[earlier])
    variance = without_rounding(separate - 2 * matrix[later, earlier], separate, size, np.minimum(df, n))
    found = Estimates(Keys.of({"term": names}), values[later] - values[earlier], variance, df, n)
    if not covariance:
        return found
    half = matrix[later] - matrix[earlier]
    return replace(found, covariance=half[:, later] - half[:, earlier])


def _functions(given: GivenResult, contrasts: Mapping[str, str | pl.Expr]) -> Estimates:
    places = {label: row for row, label in enumerate(given.labels)}
    schema = pl.DataFrame(schema=dict.fromkeys(places, pl.Float64))
    terms = [_term(spec, schema) for spec in contrasts.values()]
    labels = list(dict.fromkeys(label for term in terms for label in term.columns))
    rows = np.array([places[label] for label in labels])
    uses = np.array([[label in term.columns for label in labels] for term in terms])
    given.check_together(*(rows[side] for side in np.nonzero(uses.T @ uses)))
    values, covariance = given.estimates(rows), given.covariance(rows)
    errors = np.sqrt(np.abs(zero_for_nan(covariance.diagonal())))
    estimates, gradients = np.empty(len(terms)), np.zeros(uses.shape)
    for index, (term, own) in enumerate(zip(terms, uses, strict=True)):
        names = np.array(labels)[own].tolist()
        estimates[index], gradients[index, own] = _linearize(term, names, values[own], errors[own])
    unknown = ((uses & np.isnan(covariance.diagonal())) | np.isnan(gradients)).any(axis=1)
    gradients = zero_for_nan(gradients)
    combined = gradients @ zero_for_nan(covariance) @ gradients.T
    df, n = np.where(uses, given.df[rows], np.inf).min(axis=1), np.where(uses, given.n[rows], 1).max(axis=1)
    size = np.abs(gradients) @ zero_for_nan(np.abs(values))
    variance = without_rounding(combined.diagonal(), gradients**2 @ errors**2, size, np.minimum(df, n))
    keys = Keys.of({"term": list(map(str, contrasts))})
    return Estimates(keys, estimates, np.where(unknown, np.nan, variance), df, n, combined)


def _term(spec: str | pl.Expr, schema: pl.DataFrame) -> Term:
    if isinstance(spec, str):
        node = syntax.Name(spec, spec) if spec in schema else syntax.parse_expression(spec)
        names = list(syntax.names(node))
    elif isinstance(spec, pl.Expr):
        names = spec.meta.root_names()
    else:
        raise FormulaError(f"A contrast is a string or a polars expression, not {type(spec).__name__}.")
    for name in names:
        expressions.column(schema, name, "the result's labels, which go in backticks")
    term = of_node(node, schema) if isinstance(spec, str) else resolve_one(spec, schema, "a contrast")
    if not term.columns or not term.by_row:
        raise FormulaError(
            f"The contrast {term.name!r} must be arithmetic on the labels, such as {listing(schema.columns, 3)}."
        )
    return term


def _linearize(term: Term, labels: list[str], values: Floats, errors: Floats) -> tuple[float, Floats]:
    """The contrast's value and gradient.

    Steps in proportion to the errors suit an estimate near 0, unless the contrast has a pole there. Steps within the
    estimates' own size avoid the pole, but may drown in rounding. The first are used unless the second contradict them.
    """
    sizes = np.abs(zero_for_nan(values))
    long = np.where(errors > 0, np.maximum(errors, 1e-5 * sizes), 1)
    steps = 2.0 ** np.floor(np.log2(_STEP * np.array([long, np.where(sizes > 0, np.minimum(long, sizes), long)])))
    moves = (steps[..., None, None] * np.eye(len(values))[:, None] * _OFFSETS[:, None]).reshape(-1, len(values))
    found = term.numbers(pl.from_numpy(np.vstack([values, values + moves]), schema=labels, orient="row"))
    found = np.where(np.isfinite(found), found, np.nan)
    coarse, fine = found[1:].reshape(2, -1, 4) @ _WEIGHTS / steps
    rounding = 1e-15 * max(abs(found[0]), zero_for_nan(np.abs(coarse)) @ sizes) / steps[1]
    return found[0], np.where(errors > 0, np.where(np.abs(coarse - fine) <= rounding, coarse, fine), 0)

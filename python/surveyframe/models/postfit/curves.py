"""The linear predictor along one numeric variable, as a difference from its value at a reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, check_number
from surveyframe.formula import syntax
from surveyframe.formula.columns import numbers
from surveyframe.formula.terms import Terms
from surveyframe.inference.options import Options
from surveyframe.inference.points import points
from surveyframe.inference.pooling import pooled
from surveyframe.inference.results import Estimates, Keys
from surveyframe.models.coefficients import coefficient_table, measure_of
from surveyframe.models.postfit.fitted import NOT_ESTIMABLE, Fits, Fitted, variables_of
from surveyframe.models.postfit.margins import scenarios_of
from surveyframe.models.postfit.scenarios import Scenarios
from surveyframe.numerics.arrays import Floats

_POINTS = 50
_SHARES = (0.01, *np.arange(1, 20) / 20, 0.99)


def curve(
    fits: Fits, formula: Terms, at: Any, reference: float | None, exponentiate: bool, options: Options
) -> pl.DataFrame:
    measure, each = measure_of(fits.model.family, exponentiate, options), fits.usable("curve")
    reading = each[0].solved.reading
    rows = scenarios_of(each[0], reading)
    name = _lone_number(rows, variables_of(formula))
    values, weights = numbers(rows.frame.get_column(name)), np.abs(reading.groups.rows.weights)
    median, *ranked = np.quantile(values, [0.5, *_SHARES], weights=weights, method="inverted_cdf")
    centre = float(median) if reference is None else check_number("reference", reference)
    # Even steps alone would put most of a skewed variable in the first one.
    usual = [*np.linspace(ranked[0], ranked[-1], _POINTS), *ranked, centre]
    grid = np.unique(usual) if at is None else np.array(points("at", at))
    first = np.zeros(len(grid) + 1, dtype=np.intp)  # the other variables cancel, so any row serves
    copies = replace(rows, frame=rows.frame[first], data=rows.data.take(first))
    parts = [_differences(own, copies, name, grid, centre, options.vcov) for own in each]
    found = pooled(parts)
    found = found.noting(found.extras["reference"] > 0, "the reference").noting(np.isnan(found.estimate), NOT_ESTIMABLE)
    return coefficient_table(found, options, measure).frame()


def _lone_number(rows: Scenarios, nodes: Sequence[syntax.Node]) -> str:
    name = syntax.label(nodes[0])
    if len(nodes) > 1 or rows.is_categorical(nodes[0]):
        raise FormulaError("A curve takes one numeric column of the model, as in '~bmi'. For levels, use effects().")
    readers = set(rows.readers(nodes[0]))
    beside = [node for term in rows.right.algebra.terms if readers & set(term) for node in term]
    if others := [own for node in beside for own in rows.right.variables[node].term.columns if own != name]:
        raise FormulaError(
            f"The curve of {name!r} depends on {others[0]!r}, with which it interacts. Use margins() at values of "
            f"both, or fit the model without {others[0]!r} in each of its groups."
        )
    return name


def _differences(fitted: Fitted, rows: Scenarios, name: str, grid: Floats, centre: float, vcov: bool) -> Estimates:
    data = rows.with_columns({name: pl.Series(np.append(grid, centre))})
    linear, blocks = fitted.linear(data), fitted.mean.blocks
    estimates, gradients = [], []
    for predictor, slopes in zip(linear.predictors[:blocks], np.eye(blocks), strict=True):
        own = fitted.row_gradients(linear.matrix, slopes[:, None] * np.ones(data.height))
        estimates.append(np.where(linear.estimable[:-1] & linear.estimable[-1], predictor[:-1] - predictor[-1], np.nan))
        gradients.append(own[:-1] - own[-1])
    at = np.tile(grid, blocks)
    estimate, gradient = np.concatenate(estimates), np.concatenate(gradients)
    estimate[at == centre], gradient[at == centre] = 0, 0
    estimate[~np.isfinite(estimate)] = np.nan
    labels: dict[str, Any] = {"term": name, "at": at}
    if fitted.model.family.key == "outcome":
        labels["outcome"] = np.repeat(list(fitted.mean.outcomes or ())[1:], len(grid))
    ones = np.ones(len(at))
    return Estimates(
        Keys.of(labels),
        estimate,
        fitted.variances(gradient),
        fitted.df * ones,
        fitted.n * ones,
        gradient @ fitted.covariance @ gradient.T if vcov else None,
        {"ratio": ones, "reference": 1.0 * (at == centre)},
    )

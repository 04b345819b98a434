"""Tests that some terms' coefficients are all 0."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from surveyframe.formula import syntax
from surveyframe.formula.syntax import Node
from surveyframe.inference.hypotheses import as_estimates, joint_test, pool_statistics
from surveyframe.inference.results import Estimates, Keys
from surveyframe.models.fitting import solve
from surveyframe.models.postfit.fitted import Fits, Fitted
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.saddlepoint import f_sum_p_value
from surveyframe.statistics.wald import Tests, wald_tests

METHODS = {"wald": "Wald F", "lrt": "Rao-Scott likelihood ratio"}
_NO_TEST = Tests(*np.full(4, np.nan))


def term_name(term: Sequence[Node]) -> str:
    return ":".join(map(syntax.label, term))


def term_test(fits: Fits, terms: Sequence[Sequence[Node]], name: str, method: str) -> Estimates:
    """Imputations are pooled by D1 for Wald's test, and by D2 for the likelihood ratio."""
    keys = Keys.of({"term": name})
    if fits.fault:
        return _result(keys, _NO_TEST, fits.each[0].n, f"the model has no ordinary fit: {fits.fault}")
    each = [_one_test(own, rows_of(own, terms), keys, method) for own in fits.each]
    if len(each) == 1:
        return each[0]
    pooled = pool_statistics(each)
    if method == "lrt" or np.isnan([own.estimate for own in each]).any():
        return pooled
    tested = {
        label for own in fits.each for label in _labels(own.coefficients.take(np.flatnonzero(rows_of(own, terms))))
    }
    rows = np.flatnonzero([label in tested for label in _labels(fits.coefficients)])
    found = fits.coefficients.take(rows)
    note = next((text for text, about in found.notes.entries if (about & np.isnan(found.estimate)).any()), None)
    return _result(keys, joint_test(found), pooled.n[0], note)


def _labels(found: Estimates) -> list[tuple[str, ...]]:
    return list(zip(*found.keys.label_columns().values(), strict=True))


def _result(keys: Keys, tests: Tests, n: float, note: str | None = None) -> Estimates:
    found = as_estimates(keys, tests, np.array([n]))
    return found if note is None else found.noting(np.array([True]), note)


def rows_of(fitted: Fitted, terms: Sequence[Sequence[Node]]) -> Bools:
    """The terms' estimated coefficients, among the reported parameters."""
    columns = [column for term in terms for column in fitted.encoder.columns_of(term)]
    return np.isin(fitted.columns, columns) & fitted.block.setup.parameters.estimated


def contrasts_of(fitted: Fitted, rows: Bools) -> Floats:
    """Any basis of the tested directions gives the same test, and an orthonormal one is accurate."""
    return np.asarray(np.linalg.qr(fitted.block.setup.parameters.transform[rows].T)[0].T)


def _one_test(fitted: Fitted, rows: Bools, keys: Keys, method: str) -> Estimates:
    if not rows.any():
        return _result(keys, _NO_TEST, fitted.n, "every column of these terms is aliased")
    contrasts = contrasts_of(fitted, rows)
    varies = bool((fitted.coefficients.variance[rows] > 0).all())
    tests = wald_tests(contrasts @ fitted.point, contrasts @ fitted.covariance @ contrasts.T * varies, fitted.df)
    if method == "wald" or np.isnan(tests.p_value):
        return _result(keys, tests, fitted.n)
    own = deviance(fitted)
    assert own is not None  # a family without a likelihood refuses the test
    smaller, effects = deviance_without(fitted, rows), design_effects(fitted, rows)
    if np.isnan(smaller):
        return _result(keys, _NO_TEST, fitted.n, "the model without these terms did not converge")
    difference = max(smaller - own, 0)
    tests = Tests(
        *np.array([difference / effects.mean(), len(effects), fitted.df, f_sum_p_value(difference, effects, fitted.df)])
    )
    return _result(keys, tests, fitted.n)


def design_effects(fitted: Fitted, rows: Bools) -> Floats:
    """The eigenvalues of these coefficients' covariance over their inverse information, with weights of mean 1."""
    contrasts, fit = contrasts_of(fitted, rows), fitted.block.fit
    naive = contrasts @ fit.bread @ contrasts.T * fit.equations.weights.sum() / fitted.n
    return np.asarray(np.linalg.eigvals(np.linalg.solve(naive, contrasts @ fitted.covariance @ contrasts.T)).real)


def deviance(fitted: Fitted, point: Floats | None = None) -> float | None:
    """With weights scaled to a mean of 1, as in R."""
    equations = fitted.block.fit.equations
    with np.errstate(all="ignore"):
        total = equations.deviance(fitted.point if point is None else point)
    return None if total is None else total * fitted.n / float(equations.weights.sum())


def deviance_without(fitted: Fitted, rows: Bools) -> float:
    """That of the best fit in which these coefficients are 0; NaN if none is found."""
    fit, contrasts = fitted.block.fit, contrasts_of(fitted, rows)
    free = np.linalg.qr(contrasts.T, mode="complete")[0][:, len(contrasts) :]
    # From the model's own starts, the other coefficients make up for these as far as they can.
    pull = np.linalg.solve(fit.equations.usual_information, contrasts.T)
    projection = np.eye(len(fit.point)) - pull @ np.linalg.solve(contrasts @ pull, contrasts)
    starts = chain([fit.point], fit.equations.starts())
    for _ in range(4):
        found = solve(fit.equations, (projection @ start for start in starts), within=free)
        if found is not None and found.converged and np.isfinite(value := deviance(fitted, found.point) or 0.0):
            return value
    return np.nan


def each_term(fits: Fits, method: str) -> list[Estimates]:
    """A test of each term of the formula. A model without terms gives no rows."""
    terms = fits.model.right.algebra.terms
    if terms:
        return [term_test(fits, [term], term_name(term), method) for term in terms]
    return [_result(Keys.of({"term": ""}), _NO_TEST, 0.0).take(np.zeros(0, dtype=np.intp))]

"""A fitted model, and what can be asked of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.inputs import collected
from surveyframe.errors import ConvergenceError, FormulaError, SurveyError, check_choice, check_flag, check_method
from surveyframe.formula import syntax
from surveyframe.formula.algebra import expand
from surveyframe.formula.columns import Coded
from surveyframe.formula.expressions import column, explained
from surveyframe.formula.model_matrix import Model, ModelData
from surveyframe.formula.predictors import Values, Variable
from surveyframe.formula.terms import Terms, columns_of
from surveyframe.inference import tests, tidy
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.models import DomainFit, coefficient_frame
from surveyframe.inference.options import Options
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.numerics.saddlepoint import f_sum_p_value
from surveyframe.statistics.glm.families import Family
from surveyframe.statistics.glm.fitting import Problem, fit
from surveyframe.statistics.independence import Test, wald
from surveyframe.statistics.totals import Ratio
from surveyframe.variance.base import Estimated, Variance
from surveyframe.verbs.distribution import points

_NOT_ESTIMABLE = "not estimable: it depends on an aliased coefficient"


class GlmFit:
    """A fitted model, as `fit_glm` gives it.

    Examples:
        >>> from surveyframe import datasets, draw, fit_glm
        >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "score ~ meals + kind")
        >>> fit.margins("~kind")["level"].to_list()
        ['elementary', 'middle', 'high']
    """

    def __init__(
        self,
        formula: str,
        family: Family,
        model: Model,
        found: DomainFit,
        variance: Variance,
        conf_level: float,
        schema: pl.DataFrame,
    ) -> None:
        self._formula, self._family, self._model = formula, family, model
        self._found, self._variance, self._conf_level, self._schema = found, variance, conf_level, schema

    def __repr__(self) -> str:
        return f"GlmFit: {self._formula} ({self._family.name}, {self._family.link_name} link)\n{self.tidy()}"

    def tidy(self, *, exponentiate: bool = False, conf_level: float | None = None) -> pl.DataFrame:
        """The coefficients, as `svy_glm` gives them. R: `summary`, `confint`."""
        check_flag("exponentiate", exponentiate)
        level = Options(conf_level=self._conf_level if conf_level is None else conf_level).conf_level
        return coefficient_frame([], [self._found], None, level, exponentiate)

    @property
    def vcov(self) -> Floats:
        """The coefficients' covariance matrix, in the order of `tidy()`; NaN for a null coefficient. R: `vcov`."""
        return self._found.coefficient_covariance()

    def glance(self) -> pl.DataFrame:
        """One row about the fit. Deviances use weights scaled to a mean of 1, as in R."""
        found = self._found.fit
        deviances = [np.nan, np.nan]
        notes = tidy.Notes()
        if fault := self._fault():
            notes.add(np.array([True]), fault)
        else:
            constant = np.ones((int(self._model.algebra.intercept), len(self._found.rows)))
            deviances = [self._deviance(found.problem, found.coefficients), self._refitted_deviance(constant)]
        facts = {
            **{"family": self._family.name, "link": self._family.link_name, "n": len(self._found.rows)},
            **{"coefficients": int(found.known.sum()), "df": self._found.df},
            **{"deviance": np.array(deviances[:1]), "null_deviance": np.array(deviances[1:])},
            **{"converged": found.converged and not found.infinite.any(), "iterations": found.iterations},
        }
        return tidy.frame([], tidy.columns(facts, 1), notes)

    def predict(self, frame: Any, scale: str = "response") -> pl.DataFrame:
        """The rows with `estimate`, `std_error` and an interval, on the "response" or "link" scale. R: `predict`."""
        check_choice("scale", scale, ("response", "link"))
        self._require_fit()
        rows = collected(frame, "frame")
        typed = self._with_fitted_enums(rows)
        data = Model.of(None, self._model.right, typed).read(typed)
        complete = data.complete()
        matrix, eta, estimable = self._linear(data.take(complete))
        error = np.sqrt(np.maximum(np.einsum("pn,pn->n", self._found.covariance @ matrix, matrix), 0))
        margin = t_multiplier(np.array([self._found.df]), self._conf_level) * error
        values = np.array([eta, error, eta - margin, eta + margin])
        if scale == "response":
            link = self._family.link
            with np.errstate(all="ignore"):
                mean, bounds = link.mean(eta), np.sort(link.mean(values[2:]), axis=0)
                values = np.array([mean, error * np.abs(link.slope(eta, mean)), *bounds])
        shown = np.full((4, rows.height), np.nan)
        shown[:, slice(None) if complete is None else complete] = np.where(
            estimable & np.isfinite(values), values, np.nan
        )
        notes = tidy.Notes()
        notes.add(
            np.any([np.zeros(rows.height, dtype=np.bool_), *data.missing.values()], axis=0), "a predictor is missing"
        )
        notes.add(np.isnan(shown[0]), _NOT_ESTIMABLE + ", or lies outside the link's range", fallback=True)
        notes.add(np.isnan(shown).any(axis=0), "no interval: too few PSUs or degrees of freedom", fallback=True)
        names = ("estimate", "std_error", "conf_low", "conf_high")
        return tidy.frame(
            rows.get_columns(), [tidy.column(*pair, rows.height) for pair in zip(names, shown, strict=True)], notes
        )

    def margins(self, formula: Terms, *, at: Any = None, vcov: bool = False) -> pl.DataFrame:
        """The mean prediction if everyone had each level of a term (Graubard and Korn 1999). R: `svypredmeans`.

        For a numeric term, `at` lists the values to set it to.
        """
        self._require_fit()
        found, link = self._found, self._family.link
        name, labels, settings = self._settings(formula, at)
        means, slopes, estimable = [], [], []
        for setting in settings:
            matrix, eta, usable = self._linear(replace(found.data, values={**found.data.values, **setting}))
            with np.errstate(all="ignore"):
                mean = link.mean(eta)
            estimable.append(bool(usable.all() and np.isfinite(mean).all()))
            means.append(Ratio(found.rows.together, [mean if estimable[-1] else np.zeros(len(mean)), None]))
            weighted = found.rows.weights * link.slope(eta, mean) if estimable[-1] else np.zeros(len(mean))
            slopes.append(np.einsum("pn,n->p", matrix, weighted) / found.rows.weights.sum())
        spread = self._variance.estimate(means, covariance=True)
        covariance = spread.covariance + np.array(slopes) @ found.covariance @ np.array(slopes).T
        margins = Estimated(
            [], np.where(estimable, spread.estimate, np.nan), covariance.diagonal(), covariance if vcov else None
        )
        columns = {"term": pl.Series("term", [name] * len(labels)), labels.name: labels}
        n, df = np.full(len(labels), float(len(found.rows))), np.full(len(labels), found.df)
        result = Estimates(Options(conf_level=self._conf_level, vcov=vcov), [], columns, margins, None, n, df)
        result.notes.add(~np.array(estimable), _NOT_ESTIMABLE)
        return result.frame()

    def test(self, formula: Terms, method: str = "wald") -> pl.DataFrame:
        """Test that the coefficients of some terms are all 0. R: `regTermTest`.

        "wald" is an F test. "lrt" is the working likelihood-ratio test of Rao and Scott (1984): the difference in
        deviance over the mean design effect, with a saddlepoint p-value.
        """
        method = check_method(method, ("wald", "lrt"))
        self._require_fit()
        found, basis = self._found, self._found.fit.basis
        tested = np.zeros(len(basis.kept), dtype=np.bool_)
        for term in expand(_right_side(formula)).terms:
            tested[found.encoder.columns_of(term)] = True
        # Any basis of the tested directions gives the same test, and an orthonormal one is accurate.
        contrasts = np.linalg.qr(basis.original(np.eye(len(found.covariance)))[tested & basis.kept].T)[0].T
        covariance = contrasts @ found.covariance @ contrasts.T
        result = (
            wald(contrasts @ found.fit.coefficients, covariance, found.df)
            if len(contrasts)
            else Test(note="every column of these terms is aliased")
        )
        if method == "lrt" and result.note is None:
            result = self._likelihood_ratio(tested, contrasts, covariance)
        name = {"wald": "Wald F", "lrt": "Rao-Scott likelihood ratio"}[method]
        return tests.frame([], _right_side(formula).text, [result], name, [len(found.rows)])

    def _likelihood_ratio(self, tested: Bools, contrasts: Floats, covariance: Floats) -> Test:
        found = self._found
        naive = contrasts @ found.fit.bread @ contrasts.T * found.rows.weights.mean()
        effects = np.linalg.eigvals(np.linalg.solve(naive, covariance)).real
        smaller = self._refitted_deviance(found.encoder.matrix(found.data)[~tested & found.fit.basis.kept])
        if np.isnan(smaller):
            return Test(note="the model without these terms did not converge")
        difference = max(smaller - self._deviance(found.fit.problem, found.fit.coefficients), 0)
        return Test(difference / effects.mean(), len(effects), found.df, f_sum_p_value(difference, effects, found.df))

    def _deviance(self, problem: Problem, coefficients: Floats) -> float:
        with np.errstate(all="ignore"):
            return self._family.deviance(
                problem.predictor(coefficients), problem.response, problem.weights / problem.weights.mean()
            )

    def _refitted_deviance(self, matrix: Floats) -> float:
        smaller = fit(replace(self._found.fit.problem, matrix=matrix))
        deviance = self._deviance(smaller.problem, smaller.coefficients)
        return deviance if smaller.converged and np.isfinite(deviance) else np.nan

    def _with_fitted_enums(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A term such as as.numeric(grade) must see the fit's order of levels."""
        names = columns_of(term for term in self._model.terms if not term.categorical)
        enums = {name: dtype for name in names if isinstance(dtype := self._schema[name].dtype, pl.Enum)}
        with explained("the fit's levels for these rows"):
            return rows.with_columns(column(rows, name).cast(pl.String).cast(dtype) for name, dtype in enums.items())

    def _linear(self, data: ModelData) -> tuple[Floats, Floats, Bools]:
        """The working model matrix, the linear predictor, and where that is estimable."""
        original, found = self._found.encoder.matrix(data), self._found.fit
        matrix = found.basis.working(original)
        eta = replace(found.problem, matrix=matrix, offset=data.offset).predictor(found.coefficients)
        return matrix, eta, found.basis.estimable(original)

    def _settings(self, formula: Terms, at: Any) -> tuple[str, pl.Series, list[dict[syntax.Node, Values]]]:
        """The term's name, its levels or values, and the model's variables with everyone set to each."""
        nodes, height = list(expand(_right_side(formula)).variables), self._found.data.height
        if len(nodes) != 1:
            raise FormulaError(f"margins takes one variable of the model, as in '~group', not {formula!r}.")
        name, coding = syntax.label(nodes[0]), self._found.encoder.codings.get(nodes[0])
        reads = set(syntax.names(nodes[0]))
        affected = [node for node, variable in self._model.variables.items() if reads & set(variable.term.columns)]
        if at is None and coding is not None and coding.levels is not None and affected == nodes:
            levels = pl.Series("level", coding.levels)
            return (
                name,
                levels,
                [{nodes[0]: Coded(np.broadcast_to(code, height), levels)} for code in range(len(levels))],
            )
        others = [
            term for node in affected for term in [self._model.variables[node].term] if set(term.columns) != {name}
        ]
        if not affected:
            raise FormulaError(f"{name!r} is not in the model. Add it to the formula, and fit again.")
        if others or any(name in term.columns for term in self._model.offsets):
            raise SurveyError(
                f"{name!r} is in an offset, or in a function of several columns, so it cannot be set alone."
            )
        if at is None:
            raise SurveyError(f"Give the values to set {name!r} to, as in at=[10, 20], or name a categorical term.")
        values = pl.Series("at", points("at", at))
        grid = values.alias(name).to_frame()
        read = {node: Variable.of(node, grid).read(grid) for node in affected}
        return (
            name,
            values,
            [{node: each.take(np.full(height, row)) for node, each in read.items()} for row in range(len(values))],
        )

    def _fault(self) -> str | None:
        found = self._found.fit
        if not len(self._found.rows):
            return "no complete rows"
        if self._found.unstable.any():
            return "separation in some replicates"
        return "separation" if found.infinite.any() else None if found.converged else "the fit did not converge"

    def _require_fit(self) -> None:
        if fault := self._fault():
            raise ConvergenceError(
                f"The model has no ordinary fit: {fault}. See the notes in tidy(), and merge levels or drop terms."
            )


def _right_side(spec: Terms) -> syntax.Node:
    """A formula's right side. Names, column expressions and lists of them stand for a sum."""
    if isinstance(spec, (list, tuple)) and spec:
        parts = tuple(map(_right_side, spec))
        return (
            syntax.Chain(("+",) * (len(parts) - 1), parts, " + ".join(p.text for p in parts)) if parts[1:] else parts[0]
        )
    if isinstance(spec, pl.Expr) and spec.meta.is_column():
        spec = spec.meta.output_name()
    if isinstance(spec, str):
        left, right = syntax.parse_formula(spec) if "~" in spec else (None, syntax.Name(spec, spec))
        if left is None and expand(right).terms:
            return right
    raise FormulaError(f"Name the model's terms in a one-sided formula, as in '~group', not {spec!r}.")

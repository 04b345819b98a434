"""A fitted model of any family, and what can be asked of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import check_method
from surveyframe.formula.algebra import expand
from surveyframe.formula.terms import Terms
from surveyframe.inference.hypotheses import table_of_tests
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import shown_covariance
from surveyframe.inference.results import stacked
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.models.coefficients import coefficient_table, measure_of
from surveyframe.models.family import Specification
from surveyframe.models.postfit import curves, description, predictions, subgroups, term_tests
from surveyframe.models.postfit.fitted import Fits, right_side
from surveyframe.models.postfit.margins import Effects, Margins
from surveyframe.numerics.arrays import Floats


class GlmFit:
    """A fitted model of any family, as `fit_glm` and `fit_ivreg` give it. Imputations are pooled by every method.

    Where the response has several levels, predictions, margins and effects have a row for each `outcome`. A method's
    `conf_level` is by default that of the fit.

    See Also:
        `fit_glm`, `fit_ivreg`, `svy_glm`, `CoxFit`

    Examples:
        >>> from surveyframe import datasets, draw, fit_glm
        >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "score ~ meals + kind")
        >>> fit.margins("~kind")["level"].to_list()
        ['elementary', 'middle', 'high']
    """

    def __init__(self, design: SurveyDesign, model: Specification, options: Options) -> None:
        self._fits = Fits.of(design, model, options)

    def __repr__(self) -> str:
        """polars prints eight columns, so those that say least are left out, and never the p-value."""
        table = self.tidy().drop("statistic", "n", "fmi", strict=False)
        table = table if table["note"].is_not_null().any() else table.drop("note")
        return f"{type(self).__name__}: {description.heading(self._fits)}\n{table}"

    def _options(self, conf_level: float | None = None, **given: Any) -> Options:
        options = replace(self._fits.options, na_rm=True, **given)
        return options if conf_level is None else replace(options, conf_level=conf_level)

    @public
    def tidy(self, *, exponentiate: bool = False, conf_level: float | None = None, vcov: bool = False) -> pl.DataFrame:
        """The coefficients, as `svy_glm` gives them. R: `summary`, `confint`.

        Returns:
            {coefficients}

        See Also:
            `GlmFit.glance`, `GlmFit.coding`.

        Examples:
            >>> from surveyframe import datasets, draw, fit_glm
            >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "award ~ meals", family="binomial")
            >>> fit.tidy(exponentiate=True).select("term", "measure").rows()
            [('Intercept', 'odds ratio'), ('meals', 'odds ratio')]
        """
        options = self._options(conf_level, vcov=vcov)
        measure = measure_of(self._fits.model.family, exponentiate, options)
        return coefficient_table(self._fits.coefficients, options, measure).frame()

    @property
    def vcov(self) -> Floats:
        """The coefficients' covariance matrix, in the order of `tidy()`; NaN for a null coefficient. R: `vcov`."""
        return np.asarray(shown_covariance(self._fits.coefficients, Options(vcov=True)))

    @property
    def coding(self) -> pl.DataFrame:
        """What each `term` of `tidy()` stands for: the formula's `variable`, its `level`, and the `reference` level."""
        return description.coding(self._fits)

    @public
    def glance(self) -> pl.DataFrame:
        """One row about the fit. R: `AIC`, `psrsq`, `deviance`.

        Returns:
            `family`, `link`, `n`, the number of `coefficients`, the residual `df`, `deviance` and `null_deviance`
            (with weights scaled to a mean of 1), Lumley and Scott's `aic`, `pseudo_r2` (Cox and Snell's, or R squared
            for the gaussian family), `converged`, `iterations`, and the `response`. Of a categorical response,
            `outcome` is the level whose chance is modelled, and `reference` the one that it is set against.

        See Also:
            `GlmFit.anova`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_glm
            >>> design = SurveyDesign(pl.DataFrame({"x": [1, 2, 3, 4], "said": ["no", "yes", "no", "yes"]}))
            >>> fit_glm(design, "said ~ x", family="binomial").glance().select("outcome", "reference").row(0)
            ('yes', 'no')
        """
        return description.glance(self._fits)

    @public
    def predict(self, frame: Any, scale: Literal["response", "link"] = "response") -> pl.DataFrame:
        """The expected response of new rows, with the fit's own levels and knots. R: `predict`.

        Args:
            frame: The rows, with the columns that the model's terms read.
            scale: "response", or "link" for the linear predictor. For an ordinal model that is each cut less it.

        Returns:
            The rows with `estimate`, `std_error`, `conf_low`, `conf_high` and `note`.

        See Also:
            `GlmFit.augment`, `GlmFit.margins`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_glm
            >>> fit = fit_glm(SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 6, 7]})), "y ~ x")
            >>> fit.predict(pl.DataFrame({"x": [10]}))["estimate"].round(6).item()
            22.7
        """
        return predictions.predict(self._fits, frame, scale)

    @public
    def augment(self) -> pl.DataFrame:
        """The rows that the fit used, with `fitted` and `residual` on the response's scale. R: `fitted`, `residuals`.

        Returns:
            The design's columns, `fitted`, and `residual`, the response less `fitted`.

        See Also:
            `GlmFit.predict`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_glm
            >>> fit = fit_glm(SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 6, 7]})), "y ~ x")
            >>> fit.augment()["residual"].round(6).to_list()
            [0.3, -0.9, 0.9, -0.3]
        """
        return predictions.augment(self._fits)

    @public
    def margins(
        self,
        formula: Terms,
        *,
        at: float | Sequence[Any] | Mapping[str, Any] | None = None,
        by: Terms | None = None,
        overall: bool | str = False,
        conf_level: float | None = None,
        vcov: bool = False,
    ) -> pl.DataFrame:
        """Predictive margins: the mean prediction if everyone had each value of some variables. R: `svypredmeans`.

        A probability whose t interval would leave 0 to 1 has limits from the logit scale, and a note.

        Args:
            formula: The variables to set, as in `"~sex + age"`. Every term that reads one changes with it.
            at: The values for a numeric variable, or some of a categorical's levels. For several variables, a mapping
                from their names.
            by: Average over each domain of these terms. The model is not fitted again.

        Returns:
            {estimates}
            One variable's values are in `level` or `at`. Several have a column each, in place of `term`.

        See Also:
            `GlmFit.effects`, `svy_contrast`.

        Examples:
            >>> from surveyframe import datasets, draw, fit_glm
            >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "award ~ meals + kind", family="binomial")
            >>> fit.margins("~kind + meals", at={"meals": [10, 90]}).select("kind", "meals").rows()[:3]
            [('elementary', 10.0), ('elementary', 90.0), ('middle', 10.0)]
        """
        options = self._options(conf_level, by=by, overall=overall, vcov=vcov)
        return run(self._fits.design, Margins(self._fits, formula, at), options)

    @public
    def effects(
        self,
        formula: Terms,
        *,
        by: Terms | None = None,
        overall: bool | str = False,
        conf_level: float | None = None,
        vcov: bool = False,
    ) -> pl.DataFrame:
        """Average marginal effects, on the response's scale. R: `marginaleffects::avg_slopes`; Stata: `margins, dydx`.

        A number's is the mean derivative, through every term that holds it. A level's is its margin less the first's.

        Args:
            formula: The variables, as in `"~age + sex"`.
            by: Average over each domain of these terms. The model is not fitted again.

        Returns:
            {estimates}
            `level` follows `term`, and `statistic` and `p_value` test each effect against 0.

        See Also:
            `GlmFit.margins`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_glm
            >>> design = SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3, 4], "y": [0, 1, 5, 8, 17]}))
            >>> fit_glm(design, "y ~ x + I(x^2)").effects("~x")["estimate"].round(6).item()
            4.1
        """
        options = self._options(conf_level, by=by, overall=overall, vcov=vcov)
        return run(self._fits.design, Effects(self._fits, formula), options)

    @public
    def curve(
        self,
        formula: Terms,
        *,
        at: float | Sequence[float] | None = None,
        reference: float | None = None,
        exponentiate: bool = False,
        conf_level: float | None = None,
        vcov: bool = False,
    ) -> pl.DataFrame:
        """A dose-response curve: the linear predictor less its value at a reference, through any splines.

        Args:
            formula: One numeric column, as in `"~bmi"`, which interacts with no other.
            at: Its values. By default, 50 from its 1st to its 99th percentile, and the reference.
            reference: The value to compare with. By default, the median.

        Returns:
            {coefficients}
            `at` follows `term`. At the reference, the limits equal the estimate.

        See Also:
            `GlmFit.margins`, `plot_estimates`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_glm
            >>> fit = fit_glm(SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 6, 7]})), "y ~ x")
            >>> fit.curve("~x", at=[1, 3], reference=1)["estimate"].round(6).to_list()
            [0.0, 4.4]
        """
        return curves.curve(self._fits, formula, at, reference, exponentiate, self._options(conf_level, vcov=vcov))

    @public
    def test(self, formula: Terms, method: Literal["wald", "lrt"] = "wald") -> pl.DataFrame:
        """Test that the coefficients of some terms are all 0, for every outcome. R: `regTermTest`.

        Args:
            formula: Terms as they stand in the model's formula, as in `"~race + age:race"`.
            method: "wald" is an F test. "lrt" is the working likelihood-ratio test of Rao and Scott (1984): the
                difference in deviance over the mean design effect, with a saddlepoint p-value.

        Returns:
            {tests}

        See Also:
            `GlmFit.anova`.

        Examples:
            >>> from surveyframe import datasets, draw, fit_glm
            >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "score ~ meals + kind")
            >>> fit.test("~kind").select("df", "df_denom").row(0)
            (2.0, 296.0)
        """
        chosen, right = check_method(method, term_tests.METHODS), right_side(formula)
        self._fits.usable(chosen)
        found = term_tests.term_test(self._fits, expand(right).terms, right.text, chosen)
        return table_of_tests(found, term_tests.METHODS[chosen]).frame()

    @public
    def anova(self, *, method: Literal["wald", "lrt"] = "wald") -> pl.DataFrame:
        """`test` of each term of the formula, given all the others. R's `anova` is sequential, and this is not.

        Args:
            method: As for `test`.

        Returns:
            {tests}

        See Also:
            `GlmFit.test`.

        Examples:
            >>> from surveyframe import datasets, draw, fit_glm
            >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "score ~ meals * kind")
            >>> fit.anova().select("term", "df").rows()
            [('meals', 1.0), ('kind', 2.0), ('meals:kind', 2.0)]
        """
        chosen = check_method(method, term_tests.METHODS)
        self._fits.usable(chosen)
        return table_of_tests(stacked(term_tests.each_term(self._fits, chosen)), term_tests.METHODS[chosen]).frame()

    @public
    def subgroups(
        self, formula: Terms, *, by: Terms, overall: bool | str = False, exponentiate: bool = False
    ) -> pl.DataFrame:
        """A subgroup analysis: the model fitted again in each level of each `by` variable in turn, without it.

        Args:
            formula: The exposure: the terms whose coefficients to show, as in `"~smoker"`.
            by: The variables whose levels are the subgroups, as in `"~sex + race"`. They are not crossed.
            overall: Put the whole model's rows first. True labels them "Overall"; a string gives another label.

        Returns:
            `subgroup` (the variable's name), `group` (its level), the exposure's rows as `tidy()` gives them, and
            `p_interaction`: Wald's test of the exposure's interaction with the variable, added to the whole model.

        See Also:
            `svy_glm` with `by=`, `plot_forest`.

        Examples:
            >>> from surveyframe import datasets, draw, fit_glm
            >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "score ~ meals + kind")
            >>> fit.subgroups("~meals", by="~kind").select("group", "term").rows()
            [('elementary', 'meals'), ('middle', 'meals'), ('high', 'meals')]
        """
        return subgroups.subgroups(self._fits, formula, by, overall, exponentiate)

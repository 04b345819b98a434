"""Regression models."""

from typing import Literal

import polars as pl

from surveyframe.design.survey_design import SurveyDesign
from surveyframe.formula.terms import Terms
from surveyframe.inference.answers import Devices
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.models.choices import FamilyName, LinkName, glm_model, hidden_model, instrumented_model
from surveyframe.models.coefficients import Coefficients
from surveyframe.models.fit import GlmFit
from surveyframe.models.streamed import StreamedCoefficients


@public
def svy_glm(
    design: SurveyDesign,
    formula: str,
    *,
    family: FamilyName = "gaussian",
    link: LinkName | None = None,
    exponentiate: bool = False,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """A regression's coefficients, with design-based standard errors. R: `svyglm`, `svyolr`, `svy_vglm`, `svyglm.nb`.

    A coefficient is null, with a note, if it is aliased or infinite through separation, or the fit did not converge.

    Args:
        formula: A model formula in R's syntax. For "binomial", a categorical response's second level is modelled.
        family: "gaussian", "binomial", "poisson", "gamma" or "inverse-gaussian", where a "quasi" prefix changes
            nothing. "ordinal" models P(y <= k) = F(cut k - xb), and lists the cuts last, as in `low|mid`.
            "multinomial" sets each `outcome` against the first. "negative-binomial" has the variance
            mu + mu^2 / theta, and lists `log(theta)` last.
        link: One of R's links for the family; by default the first. "ordinal" takes "logit", "probit", "cloglog",
            "loglog" and "cauchit".
        exponentiate: Give exp of the coefficients and their confidence limits, with their name in `measure`, such as
            "odds ratio". `std_error` stays on the link's scale, and cuts and `log(theta)` stay as they are.
        by: Fit the model in each domain (subpopulation) of these terms.
        df: The residual degrees of freedom, in place of the design's plus one less the number of parameters.

    Returns:
        {coefficients}

    See Also:
        `fit_glm` for predictions, marginal effects and tests of terms; `svy_ivreg`; `rr_glm`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_glm
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> svy_glm(design, "y ~ g").select("term", pl.col("estimate").round(6)).rows()
        [('Intercept', 2.0), ('g[T.b]', 5.0)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, StreamedCoefficients(glm_model(design, formula, family, link), exponentiate), options)


@public
def fit_glm(
    design: SurveyDesign,
    formula: str,
    *,
    family: FamilyName = "gaussian",
    link: LinkName | None = None,
    device: Devices | None = None,
    device_by: Terms | None = None,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> GlmFit:
    """The model of `svy_glm` as an object, for predictions, margins, marginal effects and tests of terms. R: `svyglm`.

    Args:
        formula: A model formula in R's syntax.
        family: As for `svy_glm`.
        link: As for `svy_glm`.
        device: The randomizing device that hid the response, if any, as for `rr_glm`. The fit is of the hidden value.
        df: The residual degrees of freedom, in place of the design's plus one less the number of parameters.

    Returns:
        A `GlmFit`.

    See Also:
        `svy_glm` for the coefficients alone, or by domain.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, fit_glm
        >>> fit = fit_glm(SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 6, 7]})), "y ~ x")
        >>> fit.predict(pl.DataFrame({"x": [10]}))["estimate"].round(6).item()
        22.7
    """
    options = Options(na_rm=na_rm, conf_level=conf_level, df=df)
    return GlmFit(design, glm_model(design, formula, family, link, device, device_by), options)


@public
def svy_ivreg(
    design: SurveyDesign,
    formula: str,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Instrumental-variable regression by two-stage least squares. R: `svyivreg`.

    Args:
        formula: The regressors, a `|`, and the instruments, as in `"y ~ x + w | z + w"`. An exogenous term stands on
            both sides. Fewer instruments than coefficients are refused.
        by: Fit the model in each domain (subpopulation) of these terms.
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        {coefficients}

    See Also:
        `fit_ivreg`, `svy_glm`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_ivreg
        >>> design = SurveyDesign(pl.DataFrame({"z": [0, 0, 1, 1], "x": [0, 2, 2, 4], "y": [1, 3, 9, 7]}))
        >>> svy_ivreg(design, "y ~ x | z")["estimate"].round(6).to_list()
        [-1.0, 3.0]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Coefficients(instrumented_model(design, formula)), options)


@public
def fit_ivreg(
    design: SurveyDesign, formula: str, *, na_rm: bool = True, conf_level: float = 0.95, df: float | None = None
) -> GlmFit:
    """The model of `svy_ivreg` as an object, for predictions, margins and tests of terms. R: `svyivreg`.

    Args:
        formula: As for `svy_ivreg`.
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        A `GlmFit`.

    See Also:
        `svy_ivreg`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, fit_ivreg
        >>> design = SurveyDesign(pl.DataFrame({"z": [0, 0, 1, 1], "x": [0, 2, 2, 4], "y": [1, 3, 9, 7]}))
        >>> fit_ivreg(design, "y ~ x | z").predict(pl.DataFrame({"x": [5]}))["estimate"].round(6).item()
        14.0
    """
    return GlmFit(design, instrumented_model(design, formula), Options(na_rm=na_rm, conf_level=conf_level, df=df))


@public
def rr_glm(
    design: SurveyDesign,
    formula: str,
    *,
    device: Devices,
    device_by: Terms | None = None,
    family: Literal["gaussian", "binomial", "quasibinomial"] = "gaussian",
    exponentiate: bool = False,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Regression with a hidden response or predictor. R: `rr::rrreg`, `rrreg.predictor`, `RRreg::RRlog`, `RRlin`.

    Standard errors include the device's noise, which no finite-population correction removes.

    Args:
        formula: A model formula with the answer on its left, or with a trait's answer on its right, as in
            `"y ~ x + hidden(z)"`.
        family: "gaussian" is a linear regression of the unbiased values, for any device of amounts or of a trait.
            "binomial" is a logistic regression of a trait, by weighted maximum likelihood on the answers. With
            `hidden(z)` it is the family of `y`, and "binomial" fits a logistic model of the trait on the other terms
            along with it (Blair, Imai and Zhou 2015).
        by: Fit the model in each domain (subpopulation) of these terms.
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        {coefficients}

    See Also:
        `fit_glm` with `device=`, for predictions and margins; `rr_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, Warner, rr_glm
        >>> design = SurveyDesign(pl.DataFrame({"z": [1] * 35 + [0] * 65}))
        >>> odds = rr_glm(design, "z ~ 1", device=Warner(0.75), family="binomial", exponentiate=True)
        >>> odds["estimate"].round(6).item()
        0.25
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(
        design, Coefficients(hidden_model(design, formula, family, None, device, device_by), exponentiate), options
    )

"""Generalized linear models."""

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import SurveyError, check_flag, listing
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import Term, Terms, of_node, two_sided
from surveyframe.inference.models import Response, coefficient_frame, fit_domains
from surveyframe.inference.options import Options
from surveyframe.inference.view import View, view_of
from surveyframe.statistics.glm.families import Family
from surveyframe.verbs.glm_fit import GlmFit


def svy_glm(
    design: SurveyDesign,
    formula: str,
    *,
    family: str = "gaussian",
    link: str | None = None,
    exponentiate: bool = False,
    by: Terms | None = None,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """A regression's coefficients, with design-based standard errors. R: `svyglm`.

    A coefficient is null, with a note, if it is aliased or infinite through separation, or the fit did not converge.

    Args:
        design: The sample.
        formula: A model formula in R's syntax. A categorical response with two levels models the second.
        family: "gaussian", "binomial", "poisson", "gamma" or "inverse-gaussian". A "quasi" prefix changes nothing.
        link: One of R's links for the family; by default the first.
        exponentiate: Give exp of the estimates and limits, as odds ratios. `std_error` stays on the link's scale.
        by: Fit once in each domain of these terms.
        na_rm: Leave out incomplete rows. False refuses them.
        conf_level: The intervals' level.
        df: The residual degrees of freedom, in place of the design's plus one less the coefficients.
        vcov: Add `label` and `vcov`, across domains too, for `svy_contrast`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_glm
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> svy_glm(design, "y ~ g").select("term", pl.col("estimate").round(6)).rows()
        [('Intercept', 2.0), ('g[T.b]', 5.0)]
    """
    options = model_options(by, na_rm, conf_level, df, vcov, exponentiate)
    view, model, response = _prepare(design, formula, Family.of(family, link), by)
    return coefficient_frame(view.labels, *fit_domains(view, model, response, options), conf_level, exponentiate)


def fit_glm(
    design: SurveyDesign,
    formula: str,
    *,
    family: str = "gaussian",
    link: str | None = None,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> GlmFit:
    """The model of `svy_glm` as an object, for predictions, tests of terms and predictive margins. R: `svyglm`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, fit_glm
        >>> fit = fit_glm(SurveyDesign(pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 2, 6, 7]})), "y ~ x")
        >>> fit.predict(pl.DataFrame({"x": [10]}))["estimate"].round(6).item()
        22.7
    """
    chosen = Family.of(family, link)
    view, model, response = _prepare(design, formula, chosen, None)
    (found,), _ = fit_domains(view, model, response, Options(na_rm=na_rm, conf_level=conf_level, df=df))
    return GlmFit(formula, chosen, model, found, view.sample.variance, conf_level, view.frame.clear())


def model_options(
    by: Terms | None, na_rm: bool, conf_level: float, df: float | None, vcov: bool, exponentiate: bool
) -> Options:
    check_flag("exponentiate", exponentiate)
    if exponentiate and vcov:
        raise SurveyError("vcov is on the link's scale, so leave out exponentiate=True, and use exp() in svy_contrast.")
    return Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)


def _prepare(design: SurveyDesign, formula: str, family: Family, by: Terms | None) -> tuple[View, Model, Response]:
    schema = schema_of(design)
    left, right = two_sided(formula)
    term, model = of_node(left, schema), Model.of(left, right, schema)
    view = view_of(design, [term, *model.terms], by)
    if term.categorical:
        return view, model, _second_level(view, term, family)
    values, present = view.values(term)
    family.check(values if present is None else values[present], term.name)
    return view, model, Response(family, values, present)


def _second_level(view: View, term: Term, family: Family) -> Response:
    coded, present = view.levels(term)
    levels = np.arange(2) if coded.size == 2 else np.unique(coded.codes if present is None else coded.codes[present])
    if len(levels) != 2 or family.name != "binomial":
        raise SurveyError(
            f"{term.name!r} has the levels {listing(coded.labels[levels])}. A categorical response needs two "
            f'levels and family="binomial"; otherwise write a condition, such as I({term.name} == "...").'
        )
    return Response(family, (coded.codes == levels[1]).astype(np.float64), present)

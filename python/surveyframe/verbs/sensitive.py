"""List experiments, and the detection of disobedient respondents."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.devices import Device
from surveyframe.estimands.lists.design_test import RespondentTypes
from surveyframe.estimands.lists.means import ListMean
from surveyframe.estimands.randomized.compliance import Compliance, ComplianceModel
from surveyframe.formula.terms import Terms, resolve_one, resolve_some
from surveyframe.inference.answers import Answers
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.models.choices import list_model
from surveyframe.models.coefficients import Coefficients
from surveyframe.models.list_experiment import ListMethod


@public
def list_mean(
    design: SurveyDesign,
    formula: Terms,
    *,
    treat: Terms,
    items: int | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The share with a trait, from a list experiment: the treated less the control mean. R: `list::ictreg(y ~ 1)`.

    For an item sum it is the sensitive amount's mean. Neither the estimate nor its confidence interval is clipped.

    Args:
        formula: The count, or the sum. Two, as in `"~first + second"`, are a double list, whose two differences are
            averaged.
        treat: 1 or true for those whose list (or first list) had the sensitive item, and 0 or false for the others.
        items: The number of control items. If it is given, a count that the list cannot give is refused.

    Returns:
        A row for each domain.
        {estimates}

    See Also:
        `list_test`, `list_glm`, `list_sample_size`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, list_mean
        >>> design = SurveyDesign(pl.DataFrame({"count": [1, 2, 3, 2, 1, 2, 2, 2], "treat": [1] * 4 + [0] * 4}))
        >>> list_mean(design, "~count", treat="~treat")["estimate"].item()
        0.25
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    schema = schema_of(design)
    return run(design, ListMean(resolve_some(formula, schema), resolve_one(treat, schema, "treat"), items), options)


@public
def list_glm(
    design: SurveyDesign,
    formula: str,
    *,
    treat: Terms,
    items: int | None = None,
    method: ListMethod = "ml",
    exponentiate: bool = False,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Regress the sensitive item of a list experiment on observed variables (Imai 2011). R: `list::ictreg`.

    A coefficient is null, with a note, if it is infinite because a share is estimated at or beyond 0 or 1.

    Args:
        formula: A model formula with the count on its left.
        treat: 1 or true for those whose list had the sensitive item, and 0 or false for the others.
        items: The number of control items. Only an item sum, with `method="linear"`, does without it.
        method: "ml" is a logistic model of the trait and a binomial one of the control items, by weighted maximum
            likelihood (R's `constrained = TRUE`). "linear" is least squares, with each term's product with `treat`.
        by: Fit the model in each domain (subpopulation) of these terms.
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        A row for each term and `part`, which is "sensitive" or "control".
        {coefficients}

    See Also:
        `list_mean`, `list_test`, `rr_glm`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, list_glm
        >>> design = SurveyDesign(pl.DataFrame({"count": [1, 2, 3, 2, 1, 2, 2, 2], "treat": [1] * 4 + [0] * 4}))
        >>> fit = list_glm(design, "count ~ 1", treat="~treat", items=3, method="linear")
        >>> fit.select("part", pl.col("estimate").round(6)).rows()
        [('sensitive', 0.25), ('control', 1.75)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Coefficients(list_model(design, formula, treat, items, method), exponentiate), options)


@public
def list_test(
    design: SurveyDesign,
    formula: Terms,
    *,
    treat: Terms,
    items: int,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Test a list experiment for a design effect (Blair and Imai 2012). R: `list::ict.test`.

    If the sensitive item changes the answers to the control items, some type of respondent gets a negative share.

    Args:
        formula: The count.
        treat: 1 or true for those whose list had the sensitive item, and 0 or false for the others.
        items: The number of control items.

    Returns:
        A row for each domain and type, with its share: `trait` is 1 or 0, and `count` is that of the control items.
        `p_value`, the same on all of a domain's rows, is Bonferroni's bound over the one-sided t tests of the shares.
        {estimates}

    See Also:
        `list_mean`, `list_glm`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, list_test
        >>> design = SurveyDesign(pl.DataFrame({"count": [0, 1, 1, 2, 0, 0, 1, 1], "treat": [1] * 4 + [0] * 4}))
        >>> list_test(design, "~count", treat="~treat", items=1).select("trait", "count", "estimate", "p_value").rows()
        [(1, 0, 0.25, 1.0), (1, 1, 0.25, 1.0), (0, 0, 0.25, 1.0), (0, 1, 0.25, 1.0)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    schema = schema_of(design)
    types = RespondentTypes(resolve_one(formula, schema, "list_test"), resolve_one(treat, schema, "treat"), items)
    return run(design, types, options)


@public
def rr_compliance(
    design: SurveyDesign,
    formula: Terms,
    *,
    device: Mapping[Any, Device],
    device_by: Terms,
    model: ComplianceModel = "cheaters",
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Tell a trait from disobedience, with two random arms whose devices differ. R: `RRreg::RRuni`, "CDM" and "SLD".

    No estimate is clipped to 0 and 1. One that lies well outside says that the model does not hold.

    Args:
        formula: The answer.
        device: A mapping from the two values of `device_by` to yes/no devices.
        device_by: The column of arms.
        model: "cheaters" (Clark and Desharnais 1998) gives the shares `honest_yes`, `honest_no` and `cheaters`, who
            say no whatever the device tells them. "lie-detector" (Moshagen et al. 2012), for `Mangat` devices, gives
            the share with the `trait`, and the share of those who are `truthful`.

    Returns:
        A row for each domain and each of the model's shares, which `term` names.
        {estimates}

    See Also:
        `rr_mean` with `anchor=`, for inattention; `svy_ttest` with `device=`, to compare arms.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import ForcedResponse, SurveyDesign, rr_compliance
        >>> data = pl.DataFrame({"arm": [1] * 100 + [2] * 100, "z": [1] * 35 + [0] * 65 + [1] * 65 + [0] * 35})
        >>> devices = {1: ForcedResponse(0.25, 0), 2: ForcedResponse(0.75, 0)}
        >>> result = rr_compliance(SurveyDesign(data), "~z", device=devices, device_by="~arm")
        >>> result.select("term", pl.col("estimate").round(6)).rows()
        [('honest_yes', 0.2), ('honest_no', 0.6), ('cheaters', 0.2)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Compliance(Answers.of(design, formula, device, device_by), model), options)

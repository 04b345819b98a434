"""Time to an event: survival curves, tests between them, and Cox's regression."""

from collections.abc import Iterable

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.survival.curves import kaplan_meier
from surveyframe.estimands.survival.logrank import LogRank
from surveyframe.formula.terms import Terms
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.models.coefficients import Coefficients
from surveyframe.models.cox.fit import CoxFit
from surveyframe.models.cox.model import Ties, cox_model


@public
def svy_km(
    design: SurveyDesign,
    formula: str,
    *,
    at: float | Iterable[float] | None = None,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The Kaplan-Meier survival curve, with log-log confidence limits. R: `svykm`.

    Args:
        formula: `"Surv(time, event)"`, or with late entry `"Surv(start, stop, event)"`. The event is a condition or
            0/1. `"Surv(time, event) ~ g"` is the same as `by="~g"`.
        at: A time, or a list of them. By default, each time at which the domain has an event, or if it has none
            its last follow-up.

    Returns:
        A row for each domain and time, which is in the column `at`. `estimate` is the share with no event by then.
        `n_risk` counts the rows at risk then, and `n_events` those with an event so far. Without `at`, `until` is the
        time up to which the estimate holds: the next event, or the last follow-up.
        {estimates}

    See Also:
        `svy_logrank`, `svy_cox`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_km
        >>> design = SurveyDesign(pl.DataFrame({"years": [1, 2, 3, 4, 5], "died": [1, 0, 1, 0, 0]}))
        >>> svy_km(design, "Surv(years, died)").select("at", pl.col("estimate").round(3), "n_risk").rows()
        [(1.0, 0.8, 5), (3.0, 0.533, 3)]
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, *kaplan_meier(formula, at, schema_of(design), options))


@public
def svy_logrank(
    design: SurveyDesign,
    formula: str,
    *,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    df: float | None = None,
) -> pl.DataFrame:
    """The log-rank test that groups have the same survival curve. R: `svylogrank(method="score")`.

    Args:
        formula: As in `"Surv(time, event) ~ g"`. Several terms are crossed. With `+ strata(s)`, the groups are
            compared within each level of `s`.

    Returns:
        {tests}

    See Also:
        `svy_km`, `svy_cox`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_logrank
        >>> data = pl.DataFrame({"years": range(1, 13), "died": [True] * 12, "arm": list("aaabaababbbb")})
        >>> svy_logrank(SurveyDesign(data), "Surv(years, died) ~ arm")["p_value"].round(3).item()
        0.0
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, df=df)
    return run(design, LogRank(formula, schema_of(design)), options)


@public
def svy_cox(
    design: SurveyDesign,
    formula: str,
    *,
    ties: Ties = "efron",
    exponentiate: bool = False,
    by: Terms | None = None,
    overall: bool | str = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Cox's proportional hazards regression, with design-based standard errors. R: `svycoxph`.

    A coefficient is null, with a note, if it is aliased or infinite, as that of a level with no events is.

    Args:
        formula: As in `"Surv(time, event) ~ x + strata(s)"`. The event is a condition or 0/1, and `strata()` gives
            each level its own baseline hazard. `Surv(start, stop, event)` is for late entry and for terms that change.
        ties: The rule for tied event times: "efron", as in R, or "breslow", as in Stata and SAS.
        exponentiate: Give hazard ratios and their confidence limits. `std_error` stays on the log scale.
        by: Fit the model in each domain (subpopulation) of these terms.
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        {coefficients}

    See Also:
        `fit_cox` for predicted curves, tests of terms and the check of proportional hazards; `svy_km`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_cox
        >>> data = pl.DataFrame({"years": range(1, 9), "died": [True] * 8, "dose": [3, 1, 4, 2, 0, 2, 0, 1]})
        >>> result = svy_cox(SurveyDesign(data), "Surv(years, died) ~ dose", exponentiate=True)
        >>> result.select("term", pl.col("estimate").round(2), "measure").row(0)
        ('dose', 1.66, 'hazard ratio')
    """
    options = Options(by=by, overall=overall, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov)
    return run(design, Coefficients(cox_model(formula, schema_of(design), ties), exponentiate), options)


@public
def fit_cox(
    design: SurveyDesign,
    formula: str,
    *,
    ties: Ties = "efron",
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> CoxFit:
    """A Cox model, kept for predicted survival curves, tests, dose-response curves and subgroups. R: `svycoxph`.

    Args:
        formula: As for `svy_cox`.
        ties: The rule for tied event times: "efron" or "breslow".
        df: The residual degrees of freedom, in place of the design's plus one less the number of coefficients.

    Returns:
        A `CoxFit`.

    See Also:
        `svy_cox`, `CoxFit.survival`, `CoxFit.test_proportional`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, fit_cox
        >>> data = pl.DataFrame({"years": range(1, 9), "died": [True] * 8, "dose": [3, 1, 4, 2, 0, 2, 0, 1]})
        >>> fit_cox(SurveyDesign(data), "Surv(years, died) ~ dose").test("~dose").select("df", "df_denom").row(0)
        (1.0, 7.0)
    """
    options = Options(na_rm=na_rm, conf_level=conf_level, df=df)
    return CoxFit(design, cox_model(formula, schema_of(design), ties), options)

"""Means, totals, ratios and proportions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import SurveyError, check_choice, listing
from surveyframe.formula.columns import level_names
from surveyframe.formula.terms import Term, Terms, resolve_some
from surveyframe.inference.design_effects import add_design_effects
from surveyframe.inference.engine import estimate, infer
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View, both, only, view_of
from surveyframe.statistics import proportions
from surveyframe.statistics.totals import Ratio, Shares, Total

Deff = bool | Literal["replace"]
Reader = Callable[[View, Term], Quantity]


def svy_mean(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "t",
    deff: Deff = False,
) -> pl.DataFrame:
    """Means of numeric terms, and shares of the levels of categorical ones. R: `svymean`, `svyby`.

    Args:
        design: The sample.
        formula: The terms: a formula such as `"~a + b"`, a column name, a polars expression, or a list of those.
        by: Estimate in each domain of these terms.
        na_rm: Leave a term's missing rows out of that term. Otherwise they are refused.
        conf_level: The intervals' level.
        df: Degrees of freedom, in place of the domain's. `float("inf")` gives normal intervals.
        vcov: Add the columns `label` and `vcov`, which `svy_contrast` needs.
        interval: "t", or "skew", which moves out the bound on the side to which the estimate is skewed.
        deff: Add `deff`, against simple random sampling without replacement (True) or with it ("replace").

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_mean
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 4, 8], "w": [3, 3, 1, 1]}), weights="~w")
        >>> svy_mean(design, "~y").select("term", "estimate", "df", "n").row(0)
        ('y', 2.625, 3.0, 4)
    """
    return _summarize(
        design,
        formula,
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval),
        deff,
        _mean,
    ).frame()


def svy_total(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "t",
    deff: Deff = False,
) -> pl.DataFrame:
    """Totals of numeric terms, and counts of the levels of categorical ones. R: `svytotal`, `svyby`.

    The arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_total
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 3], "p": [0.5, 0.1]}), probs="~p")
        >>> svy_total(design, "~y")["estimate"].item()
        32.0
    """
    return _summarize(
        design,
        formula,
        Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval),
        deff,
        _total,
    ).frame()


def svy_prop(
    design: SurveyDesign,
    formula: Terms,
    *,
    method: str = "logit",
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    deff: Deff = False,
) -> pl.DataFrame:
    """Proportions, with intervals that suit them. R: `svyciprop`.

    A term is a condition, a 0/1 column, or a categorical, which gives a row for each level. `method` is "logit",
    "xlogit", "beta", "wilson", "asin", "likelihood", "mean" or "korn-graubard" (as the US National Center for Health
    Statistics computes it). At a proportion of 0 or 1 every method gives the Korn-Graubard limits. The other arguments
    are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_prop
        >>> design = SurveyDesign(pl.DataFrame({"x": range(40)}))
        >>> svy_prop(design, "~I(x > 99)").select("estimate", pl.col("conf_high").round(3)).row(0)
        (0.0, 0.088)
    """
    check_choice("method", method, proportions.METHODS)
    result = _summarize(
        design, formula, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov), deff, _proportion
    )
    variance_of = result.spread.variance_of if method == "logit" else None
    of_logits = None if variance_of is None else result.arranged(variance_of(proportions.logit))
    result.interval = proportions.interval(
        method, result.estimate, result.variance, of_logits, result.n, result.df, conf_level
    )
    return result.frame()


def svy_ratio(
    design: SurveyDesign,
    numerator: Terms,
    denominator: Terms,
    *,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    interval: str = "t",
) -> pl.DataFrame:
    """The ratio of each numerator's total to each denominator's. R: `svyratio`.

    With `na_rm=True`, a ratio uses the rows that have both its terms. The keywords are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_ratio
        >>> design = SurveyDesign(pl.DataFrame({"rent": [6, 9, 15], "rooms": [1, 2, 3]}))
        >>> svy_ratio(design, "~rent", "~rooms").select("term", "estimate").row(0)
        ('rent/rooms', 5.0)
    """
    schema = schema_of(design)
    above, below = (
        resolve_some(numerator, schema, "the numerator"),
        resolve_some(denominator, schema, "the denominator"),
    )

    def read(view: View) -> list[Quantity]:
        values = {term: view.values(term) for term in (*above, *below)}
        outcomes = []
        for first, second in ((first, second) for second in below for first in above):
            (y, has_y), (x, has_x) = values[first], values[second]
            statistic = Ratio(view.domains, [only(y, has_x), only(x, has_y)])
            outcomes.append(Quantity({"term": f"{first.name}/{second.name}"}, statistic, both(has_y, has_x)))
        return outcomes

    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov, interval=interval)
    return infer(design, [*above, *below], read, options, additive=True).frame()


def _summarize(design: SurveyDesign, formula: Terms, options: Options, deff: Deff, outcome: Reader) -> Estimates:
    check_choice("deff", deff, (False, True, "replace"))
    terms = resolve_some(formula, schema_of(design))
    read = partial(_each, outcome, terms)
    if not deff:
        skewed_shares = options.interval == "skew" and any(term.categorical for term in terms)  # need every cell
        return infer(design, terms, read, options, additive=not skewed_shares)
    view = view_of(design, terms, options.by)
    outcomes = read(view)
    result = estimate(view, outcomes, options)
    add_design_effects(result, view, outcomes, replacement=deff == "replace")
    return result


def _each(outcome: Reader, terms: Sequence[Term], view: View) -> list[Quantity]:
    return [outcome(view, term) for term in terms]


def _levels(view: View, term: Term, *, shares: bool) -> Quantity:
    coded, present = view.levels(term)
    groups = view.domains.within(coded.codes, coded.size)
    statistic = Shares(groups, [present], coded.size) if shares else Total(groups, [present])
    return Quantity({"term": term.name, "level": level_names(coded.labels)}, statistic, present)


def _mean(view: View, term: Term) -> Quantity:
    if term.categorical:
        return _levels(view, term, shares=True)
    values, present = view.values(term)
    return Quantity({"term": term.name}, Ratio(view.domains, [values, present]), present)


def _total(view: View, term: Term) -> Quantity:
    if term.categorical:
        return _levels(view, term, shares=False)
    values, present = view.values(term)
    return Quantity({"term": term.name}, Total(view.domains, [values]), present)


def _proportion(view: View, term: Term) -> Quantity:
    outcome = _mean(view, term)
    values = outcome.statistic.columns[0]
    if not term.categorical and values is not None and (other := (values != 0) & (values != 1)).any():
        raise SurveyError(
            f"svy_prop needs 0 or 1, and {term.name!r} has {listing(np.unique(values[other]).tolist())}. "
            f"Write a condition such as I({term.name} == 1), or factor({term.name}) for every level."
        )
    return outcome

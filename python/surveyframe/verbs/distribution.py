"""Quantiles and distribution functions."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import LimitError, SurveyError, check_choice, check_number
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.engine import infer
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View
from surveyframe.inference.woodruff import invert
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics.quantiles import RULES, Distribution
from surveyframe.statistics.totals import Ratio

MAX_POINTS = 1_000


def points(argument: str, values: Any, low: float = -np.inf, high: float = np.inf) -> list[float]:
    """A number or several, checked and in the order given."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, (str, Real)) else [values]
    if not listed:
        raise SurveyError(f"{argument} is empty. Give a number or a list of them.")
    if len(listed) > MAX_POINTS:
        raise LimitError(f"{argument} has {len(listed):,} values; the limit is {MAX_POINTS:,}. Use a coarser grid.")
    return list(dict.fromkeys(check_number(argument, value, low, high, closed=True) for value in listed))


def _share_below(view: View, values: Floats, present: Bools | None, limit: Floats | float) -> Ratio:
    below = values <= limit
    return Ratio(view.domains, [below if present is None else below & present, present])


def svy_quantile(
    design: SurveyDesign,
    formula: Terms,
    *,
    q: float | Iterable[float] = 0.5,
    rule: str = "math",
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Quantiles, with Woodruff's (1952) interval. R: `svyquantile`.

    `q` is a share or a list of them. `rule` is R's `qrule`: "math", "school", "shahvaish", or "hf1" to "hf9".
    `std_error` is the interval's width over 2t. The other arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_quantile
        >>> design = SurveyDesign(pl.DataFrame({"y": range(1, 101)}))
        >>> svy_quantile(design, "~y").select("estimate", "conf_low", "conf_high", "quantile").row(0)
        (50.0, 41.0, 60.0, 0.5)
    """
    check_choice("rule", rule, RULES)
    shares, terms = points("q", q, 0, 1), resolve_some(formula, schema_of(design))
    distributions: list[Distribution] = []
    quantiles: list[Floats] = []

    def read(view: View) -> list[Quantity]:
        outcomes = []
        for term in terms:
            values, present = view.values(term)
            distributions.append(Distribution(view.domains, values, present))
            quantiles.append(distributions[-1].quantiles(np.array(shares)[:, None], rule))
            for share, found in zip(shares, quantiles[-1], strict=True):
                statistic = _share_below(view, values, present, view.domains.at_rows(found))
                outcomes.append(Quantity({"term": term.name, "quantile": share}, statistic, present))
        return outcomes

    result = infer(design, terms, read, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov))

    def at_shares(bounds: Floats) -> Floats:
        by_term = bounds.reshape(2, -1, len(terms), len(shares)).transpose(2, 0, 3, 1)
        found = [d.quantiles(wanted, rule) for d, wanted in zip(distributions, by_term, strict=True)]
        return np.array(found).transpose(1, 3, 0, 2).reshape(2, -1)

    invert(result, result.arranged(np.ravel(quantiles)), at_shares)
    return result.frame()


def svy_cdf(
    design: SurveyDesign,
    formula: Terms,
    *,
    at: float | Iterable[float],
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """The share of the population at or below each value of `at`. R: `svycdf`.

    The other arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_cdf
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 3, 4]}))
        >>> svy_cdf(design, "~y", at=[1, 3]).select("at", "estimate").rows()
        [(1.0, 0.25), (3.0, 0.75)]
    """
    limits, terms = points("at", at), resolve_some(formula, schema_of(design))

    def read(view: View) -> list[Quantity]:
        columns = {term.name: view.values(term) for term in terms}
        return [
            Quantity({"term": name, "at": limit}, _share_below(view, values, present, limit), present)
            for name, (values, present) in columns.items()
            for limit in limits
        ]

    return infer(
        design, terms, read, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov), additive=True
    ).frame()

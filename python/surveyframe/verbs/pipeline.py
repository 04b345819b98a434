"""The aggregates of `agg`, and the grouped design that takes them."""

from dataclasses import dataclass

import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import SurveyError, check_number
from surveyframe.estimands.means import Ratios
from surveyframe.estimands.moments import Variances
from surveyframe.estimands.pipeline.aggregate import Aggregate
from surveyframe.estimands.pipeline.aggregation import Aggregation, VarTypes
from surveyframe.estimands.pipeline.leaves import share_of_domain, size_of_domain, sum_of
from surveyframe.estimands.quantiles import Quantiles
from surveyframe.estimands.shares import Proportions
from surveyframe.formula.terms import Term, Terms, resolve, resolve_one
from surveyframe.inference.answers import Devices
from surveyframe.inference.options import Options
from surveyframe.inference.run import run
from surveyframe.interface.public import public
from surveyframe.statistics.proportions import Method
from surveyframe.statistics.quantiles import Rule


@dataclass(frozen=True, eq=False)
class GroupedDesign:
    """A design with its groups, as `SurveyDesign.group_by` gives it. Its `agg` is that of the design, by group.

    See Also:
        `SurveyDesign.group_by`, `GroupedDesign.agg`

    Examples:
        >>> import surveyframe as sf
        >>> sf.draw(sf.datasets.schools(), 100, seed=1).group_by("kind")
        GroupedDesign by kind; call agg() on it
    """

    design: SurveyDesign
    by: Terms
    overall: bool | str = False

    @public
    def agg(
        self,
        *aggregates: Aggregate,
        vartype: VarTypes = "se",
        conf_level: float = 0.95,
        df: float | None = None,
        **named: Aggregate,
    ) -> pl.DataFrame:
        """Several statistics at once, in one row for each group. R: `srvyr::summarise`.

        Returns:
            The groups' columns, and then each aggregate's.

        See Also:
            `mean`, `total`, `quantile`, `prop`, `count`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> design = sf.SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
            >>> design.group_by("g", overall=True).agg(y=sf.mean("y"), n=sf.n(), vartype=None).rows()
            [('Overall', 4.5, 4), ('a', 2.0, 2), ('b', 7.0, 2)]
        """
        schema = schema_of(self.design)
        estimand = Aggregation(aggregates, named, vartype, schema, resolve(self.by, schema, "by"))
        return run(self.design, estimand, Options(by=self.by, overall=self.overall, conf_level=conf_level, df=df))

    def __repr__(self) -> str:
        names = (term.name for term in resolve(self.by, schema_of(self.design), "by"))
        return f"GroupedDesign by {', '.join(names)}; call agg() on it"


@public
def mean(x: Terms, *, na_rm: bool = False, device: Devices | None = None, device_by: Terms | None = None) -> Aggregate:
    """The mean, for `agg`. R: `srvyr::survey_mean`.

    Returns:
        An aggregate with the figures of `svy_mean`, or with a device those of `rr_mean`.

    See Also:
        `total`, `prop`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"y": [1, 3]})).agg(sf.mean("y")).to_dicts()
        [{'y': 2.0, 'y_se': 1.0}]
    """
    return sum_of("mean", x, na_rm, device, device_by)


@public
def total(x: Terms, *, na_rm: bool = False, device: Devices | None = None, device_by: Terms | None = None) -> Aggregate:
    """The population total, for `agg`. R: `srvyr::survey_total`.

    Returns:
        An aggregate with the figures of `svy_total`, or with a device those of `rr_total`.

    See Also:
        `mean`, `count`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"rent": [6, 9], "income": [20, 40]}))
        >>> design.agg(share=sf.total("rent") / sf.total("income"), vartype=None).item()
        0.25
    """
    return sum_of("total", x, na_rm, device, device_by)


@public
def ratio(x: Terms, denominator: Terms, *, na_rm: bool = False) -> Aggregate:
    """The ratio of two totals, on the rows that have both, for `agg`. R: `srvyr::survey_ratio`.

    Replicates compute it anew, where `total(x) / total(denominator)` has the delta method's error.

    Args:
        denominator: One term, given as `x` is.

    Returns:
        An aggregate with the figures of `svy_ratio`.

    See Also:
        `total`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"rent": [6, 9], "income": [20, 40]}))
        >>> design.agg(share=sf.ratio("rent", "income"), vartype=None).item()
        0.25
    """

    def estimand(term: Term, schema: pl.DataFrame) -> Ratios:
        return Ratios([term, resolve_one(denominator, schema, "denominator")], False, 1)

    return Aggregate.of("ratio", x, estimand, denominator, na_rm=na_rm)


@public
def quantile(x: Terms, q: float, *, rule: Rule = "math", na_rm: bool = False) -> Aggregate:
    """A quantile, for `agg`. R: `srvyr::survey_quantile`.

    Args:
        q: The share at or below it, from 0 to 1.

    Returns:
        An aggregate with the figures of `svy_quantile`.

    See Also:
        `median`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"y": range(1, 101)}))
        >>> design.agg(p90_p10=sf.quantile("y", 0.9) / sf.quantile("y", 0.1), vartype=None).item()
        9.0
    """
    share = check_number("q", q, 0, 1, closed=True)
    return Aggregate.of("quantile", x, lambda term, _: Quantiles([term], [share], rule), share, rule, na_rm=na_rm)


@public
def median(x: Terms, *, rule: Rule = "math", na_rm: bool = False) -> Aggregate:
    """The median, for `agg`. R: `srvyr::survey_median`.

    Returns:
        An aggregate with the figures of `svy_quantile`.

    See Also:
        `quantile`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"y": range(1, 101)})).agg(sf.median("y"), vartype="ci").row(0)
        (50.0, 41.0, 60.0)
    """
    return quantile(x, 0.5, rule=rule, na_rm=na_rm)


@public
def var(x: Terms, *, na_rm: bool = False) -> Aggregate:
    """The variance in the population, for `agg`. R: `srvyr::survey_var`.

    Returns:
        An aggregate with the figures of `svy_var`.

    See Also:
        `sd`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"y": [2, 4, 6]})).agg(sf.var("y"), vartype=None).item()
        4.0
    """
    return Aggregate.of("var", x, lambda term, _: Variances([term]), na_rm=na_rm)


@public
def sd(x: Terms, *, na_rm: bool = False) -> Aggregate:
    """The standard deviation in the population, for `agg`. R: `srvyr::survey_sd`, which has no standard error.

    Returns:
        The square root of `var`.

    See Also:
        `var`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"y": [2, 4, 6]})).agg(sf.sd("y"), vartype=None).item()
        2.0
    """
    return var(x, na_rm=na_rm).sqrt()


@public
def count() -> Aggregate:
    """The group's estimated population, for `agg`. R: `srvyr::survey_total()`, `survey_count`.

    Returns:
        An aggregate: the sum of the weights, with its standard error.

    See Also:
        `n`, `prop`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"w": [10, 30]}), weights="w").agg(sf.count()).to_dicts()
        [{'count': 40.0, 'count_se': 20.0}]
    """
    return size_of_domain(counts_rows=False)


@public
def n() -> Aggregate:
    """The group's sample size, for `agg`. R: `srvyr::unweighted(n())`.

    Returns:
        An aggregate with no standard error: the number of rows whose weight is not 0.

    See Also:
        `count`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> sf.SurveyDesign(pl.DataFrame({"w": [10, 30]}), weights="w").agg(sf.n()).to_dicts()
        [{'n': 2}]
    """
    return size_of_domain(counts_rows=True)


@public
def prop(
    condition: Terms | None = None, *, within: Terms | None = None, method: Method = "logit", na_rm: bool = False
) -> Aggregate:
    """The share for which a condition holds, or the group's own share, for `agg`. R: `srvyr::survey_prop`.

    Args:
        condition: A Boolean or 0/1 column, a one-sided formula or a polars expression.
        within: Without a condition, the `group_by` terms within which the groups' shares add up to 1. The default is
            all but the last; `[]` gives shares of the whole population.
        method: The confidence interval, as in `svy_prop`.

    Returns:
        An aggregate with the figures of `svy_prop`.

    See Also:
        `count`, `svy_prop`, `SurveyDesign.agg`

    Examples:
        >>> import polars as pl
        >>> import surveyframe as sf
        >>> design = sf.SurveyDesign(pl.DataFrame({"vote": list("abbb")}))
        >>> design.group_by("vote").agg(share=sf.prop(), vartype=None).rows()
        [('a', 0.25), ('b', 0.75)]
    """
    if condition is None:
        return share_of_domain(within, method)
    if within is not None:
        raise SurveyError("prop takes a condition or within=, not both: a condition's share is within each group.")
    return Aggregate.of("prop", condition, lambda term, _: Proportions([term], False, method), method, na_rm=na_rm)

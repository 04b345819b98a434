"""A paper's "Table 1"."""

from typing import Any, Literal

import numpy as np
import polars as pl

from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign, sample_of, schema_of, with_sample
from surveyframe.errors import SurveyError, check_choice
from surveyframe.formula.columns import Coded, combine, gaps, level_names
from surveyframe.formula.terms import Term, Terms, columns_of, resolve, resolve_some
from surveyframe.inference import tidy
from surveyframe.inference.options import Options
from surveyframe.inference.view import refuse_missing
from surveyframe.numerics.arrays import Ints
from surveyframe.verbs.comparisons import svy_chisq, svy_ranktest
from surveyframe.verbs.distribution import svy_quantile
from surveyframe.verbs.glm import fit_glm
from surveyframe.verbs.means import svy_mean, svy_prop
from surveyframe.verbs.spread import svy_var

_SCHEMA = {
    **{"group": pl.Int64, "term": pl.String, "level": pl.String},
    **dict.fromkeys(("estimate", "std_error", "conf_low", "conf_high", "cv", "df"), pl.Float64),
    **dict.fromkeys(("n", "n_missing", "count"), pl.Int64),
    **dict.fromkeys(("sd", "median", "q1", "q3"), pl.Float64),
    "note": pl.String,
}


def svy_summary(
    design: SurveyDesign,
    formula: Terms,
    *,
    by: Terms | None = None,
    test: bool | Literal["rank"] = False,
    na_rm: bool = True,
    conf_level: float = 0.95,
    df: float | None = None,
) -> pl.DataFrame:
    """Describe several terms, overall and by group. `to_table` lays the result out. R: `gtsummary::tbl_svysummary`.

    `estimate` is a number's mean, beside `sd`, `median`, `q1` and `q3`; or the share of a level or a Boolean, beside
    its unweighted `count`. Each term loses only its own missing rows, which `n_missing` counts. With `by`, the rows
    for everyone come first, marked `overall`.

    `test=True` adds `p_value` and `method`: a Wald test of equal means, or the Rao-Scott test for shares. With "rank",
    numbers get a rank test. Tests leave out the rows whose group is missing.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_summary
        >>> design = SurveyDesign(pl.DataFrame({"age": [30, 40, 50, None], "sex": list("ffmm")}))
        >>> svy_summary(design, "~age + sex").select("term", "level", "estimate", "sd", "n_missing").rows()
        [('age', None, 40.0, 10.0, 1), ('sex', 'f', 0.5, None, 0), ('sex', 'm', 0.5, None, 0)]
    """
    check_choice("test", test, (False, True, "rank"))
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df)
    terms, groups = resolve_some(formula, schema_of(design)), resolve(by, schema_of(design), "by")
    if test and not groups:
        raise SurveyError("test= compares groups, so name them with by=.")
    sample = sample_of(design, columns_of([*terms, *groups]))
    sample = sample if sample.counted is None else sample.where(sample.domain_weights != 0)
    frame = sample.data(columns_of([*terms, *groups]))
    codes, labels = combine([term.coded(frame) for term in groups]) if groups else (None, [])
    pieces = []
    for term in terms:
        single = _alone(design, sample, frame, term, codes)
        if not na_rm:
            refuse_missing({term.name: schema_of(single)["value"].null_count()})
        piece = pl.concat([_describe(single, options, domains) for domains in ([None, "group"] if groups else [None])])
        piece = piece.with_columns(term=pl.lit(term.name))
        pieces.append(_with_test(piece, single, labels, test, df) if test else piece)
    return _arranged(pl.concat(pieces), labels)


def _alone(design: SurveyDesign, sample: Sample, frame: pl.DataFrame, term: Term, groups: Ints | None) -> SurveyDesign:
    """The design with just the columns `value` and `group`, so that users' names never have to go in a formula."""
    series = _as_enum(term.coded(frame)) if term.categorical else term.series(frame)
    if not term.categorical and not isinstance(series.dtype, pl.Boolean):
        series = pl.Series(term.numbers(frame), nan_to_null=True)
        gaps(series.to_numpy(), term.name)
    columns = {"value": series} if groups is None else {"value": series, "group": pl.Series(groups)}
    return with_sample(design, sample.with_data(pl.DataFrame(columns)))


def _as_enum(coded: Coded) -> pl.Series:
    names = level_names(coded.labels)
    return names.cast(pl.Enum(names.drop_nulls().unique(maintain_order=True))).gather(coded.codes)


def _describe(design: SurveyDesign, options: Options, by: str | None) -> pl.DataFrame:
    data = schema_of(design)
    data = data if by else data.with_columns(group=pl.lit(-1, pl.Int64))
    shared: dict[str, Any] = {"by": by, "na_rm": True, "conf_level": options.conf_level, "df": options.df}
    value = pl.col("value")
    if data["value"].dtype.is_float():
        result = svy_mean(design, "value", **shared)
        quartiles = svy_quantile(design, "value", q=[0.5, 0.25, 0.75], **shared)["estimate"].to_numpy().reshape(-1, 3)
        spread = svy_var(design, "value", **shared)["estimate"].sqrt().fill_nan(None).alias("sd")
        named = zip(("median", "q1", "q3"), quartiles.T, strict=True)
        result = result.with_columns(spread, *(pl.Series(name, column, nan_to_null=True) for name, column in named))
    else:
        result = svy_prop(design, "value", **shared)
    result = result if by else result.with_columns(group=pl.lit(-1, pl.Int64))
    tallies = [data.group_by("group").agg(n_missing=value.null_count())]
    if isinstance(data["value"].dtype, pl.Boolean):
        tallies.append(data.group_by("group").agg(count=value.sum()))
    elif "level" in result:
        tallies.append(data.group_by("group", level=value.cast(pl.String)).agg(count=pl.len()))
    for tally in tallies:
        result = result.join(tally, on=tally.columns[:-1], how="left", maintain_order="left")
        result = result.with_columns(pl.col(tally.columns[-1]).fill_null(0))
    return result.select(
        (pl.col(name) if name in result else pl.lit(None)).cast(dtype).alias(name) for name, dtype in _SCHEMA.items()
    )


def _with_test(
    piece: pl.DataFrame, design: SurveyDesign, labels: list[pl.Series], test: bool | str, df: float | None
) -> pl.DataFrame:
    known = np.flatnonzero(np.all([label.is_not_null().to_numpy() for label in labels], axis=0))
    design = design.filter(pl.col("group").is_in(known.tolist()), pl.col("value").is_not_null())
    data = design.data
    if data["group"].n_unique() < 2:
        found = pl.DataFrame(
            {"p_value": [None], "method": [None], "note": ["no test: fewer than two groups have values"]}
        )
    elif not data["value"].dtype.is_float():
        found = svy_chisq(design, "~value + group", df=df)
    elif test == "rank":
        found = svy_ranktest(design, "value ~ group", df=df)
    else:
        found = fit_glm(design, "value ~ factor(group)", df=df).test("~factor(group)")
    note = (
        pl.concat_str("note", pl.lit(found["note"][0]), separator="; ", ignore_nulls=True)
        if "note" in found
        else pl.col("note")
    )
    return piece.with_columns(
        p_value=pl.lit(found["p_value"][0], pl.Float64), method=pl.lit(found["method"][0], pl.String), note=note
    )


def _arranged(rows: pl.DataFrame, labels: list[pl.Series]) -> pl.DataFrame:
    rows = rows.sort("group", maintain_order=True)
    group = rows["group"].replace(-1, None)
    dropped = ["group", "note", *(["level"] if rows["level"].null_count() == rows.height else [])]
    overall = [group.is_null().alias("overall")] if labels else []
    notes = [rows["note"]]
    return tidy.frame([label.gather(group) for label in labels], [*overall, *rows.drop(dropped), *notes], tidy.Notes())

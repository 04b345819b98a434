"""The user's own statistic, on replicate weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, sample_of, schema_of, with_sample
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.terms import Term, Terms, resolve
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import no_variance, support_of
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Floats, Seed
from surveyframe.numerics.groups import members
from surveyframe.variance.replicated import Replicated


def with_replicates(
    design: SurveyDesign,
    statistic: Callable[[pl.DataFrame, pl.Series], Any],
    *,
    by: Terms | None = None,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
    seed: Seed = 0,
) -> pl.DataFrame:
    """Any statistic, with its standard error from replicate weights. R: `withReplicates`.

    `statistic(frame, weights)` gets the domain's rows and a Series of their weights, and gives a number or a mapping of
    names to numbers. A design without replicates gets `as_replicates(seed=seed)`. The other keywords are those of
    `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, with_replicates
        >>> design = SurveyDesign(pl.DataFrame({"y": [1, 2, 4]}))
        >>> geometric = lambda frame, weights: 2 ** (frame["y"].log(2).dot(weights) / weights.sum())
        >>> with_replicates(design, geometric)["estimate"].item()
        2.0
    """
    options = Options(by=by, conf_level=conf_level, df=df, vcov=vcov)
    by_terms = resolve(by, schema_of(design), "by")
    if not callable(statistic):
        raise SurveyError("statistic must be a function of a frame and its weights.")
    sample = sample_of(design, None)
    if not isinstance(sample.variance, Replicated):
        sample = sample_of(with_sample(design, sample).as_replicates(seed=seed), None)
    variance = sample.variance
    assert isinstance(variance, Replicated)
    view = View.of(sample, [Term(name, (name,), False) for name in sample.frame.columns], by_terms)
    if not len(view.rows):
        raise SurveyError("The design has no rows with a weight to compute the statistic on. Widen its filter.")
    codes = view.domains.codes
    parts: list[Any] = [slice(None)] if codes is None else members(codes, view.domains.size)
    frames = [view.frame[part] for part in parts]
    names = list(_named(statistic(frames[0], pl.Series("weight", view.rows.weights[parts[0]].copy()))))

    def compute(weights: Floats) -> Floats:
        weights = view.rows.pick(weights)
        return np.concatenate(
            [_values(statistic, frame, weights[part], names) for frame, part in zip(frames, parts, strict=True)]
        )

    spread = variance.spread(compute(sample.weights), variance.refits(compute), covariance=vcov)
    support = support_of(variance, view.domains)
    rows, design_df = np.repeat(support.rows, len(names)), np.repeat(support.df, len(names))
    result = Estimates(options, view.labels, {"term": pl.Series("term", names)}, spread, None, rows, design_df)
    result.blank(np.repeat(support.single_psu, len(names)) & no_variance(spread.estimate, spread.variance))
    return result.frame()


def _named(value: Any) -> dict[str, Any]:
    return {str(name): item for name, item in value.items()} if isinstance(value, Mapping) else {"statistic": value}


def _values(statistic: Callable[..., Any], frame: pl.DataFrame, weights: Floats, names: list[str]) -> Floats:
    if not weights.any():
        try:  # a total is 0 in an empty replicate, and a mean undefined
            with np.errstate(all="ignore"):
                named = _named(statistic(frame, pl.Series("weight", weights)))
        except ZeroDivisionError:
            return np.full(len(names), np.nan)
    else:
        named = _named(statistic(frame, pl.Series("weight", weights.copy())))
    try:
        values = np.array([named[name] for name in names], dtype=np.float64).reshape(len(named))
    except (KeyError, TypeError, ValueError) as error:
        raise SurveyError(
            f"statistic must give a number, or a mapping with a number for each of {listing(names)}."
        ) from error
    return np.where(np.isfinite(values), values, np.nan)

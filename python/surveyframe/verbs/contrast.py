"""Functions of estimates, by the delta method."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError, listing
from surveyframe.formula import expressions, syntax
from surveyframe.formula.terms import Term, of_node, resolve_one
from surveyframe.inference.estimates import Estimates
from surveyframe.inference.options import Options
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.base import Estimated

# A five-point difference, in steps this much smaller than the scale of a function, is good to about 12 digits.
_STEP = 2.0**-10
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


def svy_contrast(
    result: pl.DataFrame,
    contrasts: Mapping[str, str | pl.Expr],
    *,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """Differences, ratios and other functions of the estimates in a result. R: `svycontrast`.

    Args:
        result: What a verb gave with `vcov=True`, filtered or sorted as you like.
        contrasts: Named R expressions or polars expressions over the result's labels.
        conf_level: The intervals' level.
        df: Degrees of freedom. The default is the least among the estimates that a contrast uses, and `n` is the
            greatest of their `n`.
        vcov: Add the contrasts' own `label` and `vcov`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_contrast, svy_mean
        >>> design = SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
        >>> means = svy_mean(design, "~y", by="~g", vcov=True)
        >>> svy_contrast(means, {"gap": "`b:y` - `a:y`"}).select("term", "estimate").row(0)
        ('gap', 5.0)
    """
    options = Options(conf_level=conf_level, df=df, vcov=vcov)
    if not isinstance(result, pl.DataFrame) or not {"label", "vcov", "estimate", "df", "n"} <= set(result.columns):
        raise SurveyError("svy_contrast needs the polars frame of a verb called with vcov=True, with all its columns.")
    if not isinstance(contrasts, Mapping) or not contrasts:
        raise SurveyError("contrasts must map names to expressions, as in {'gap': '`b:y` - `a:y`'}.")
    rows = {label: row for row, label in enumerate(result["label"])}
    if len(rows) < result.height or not rows.keys() <= set(result["vcov"].struct.fields):
        raise SurveyError("These rows are not from one call, so their covariances are unknown. Estimate them together.")
    schema = pl.DataFrame(schema=dict.fromkeys(rows, pl.Float64))
    terms = [_term(spec, schema) for spec in contrasts.values()]
    labels = list(dict.fromkeys(label for term in terms for label in term.columns))
    used = result[[rows[label] for label in labels]]
    covariance = used["vcov"].struct.unnest()[labels].to_numpy()
    values, errors = used["estimate"].to_numpy(), np.sqrt(np.abs(zero_for_nan(covariance.diagonal())))
    estimates, gradients = np.empty(len(terms)), np.zeros((len(terms), len(labels)))
    uses = np.array([[label in term.columns for label in labels] for term in terms])
    for index, term in enumerate(terms):
        own = uses[index]
        estimates[index], gradients[index, own] = _linearize(
            term, np.array(labels)[own].tolist(), values[own], errors[own]
        )
    combined = zero_for_nan(gradients) @ zero_for_nan(covariance) @ zero_for_nan(gradients).T
    variance = np.where(
        ((uses & np.isnan(covariance.diagonal())) | np.isnan(gradients)).any(axis=1), np.nan, combined.diagonal()
    )
    variance[np.abs(variance) <= 1e-13 * (zero_for_nan(gradients * errors) ** 2).sum(axis=1)] = 0
    n = np.where(uses, used["n"].to_numpy(), 1).max(axis=1)
    least_df = np.where(uses, used["df"].to_numpy(), np.inf).min(axis=1)
    spread = Estimated([], estimates, variance, combined if vcov else None)
    contrasted = Estimates(
        options, [], {"term": pl.Series("term", list(map(str, contrasts)))}, spread, None, n, least_df
    )
    contrasted.notes.add(np.isnan(estimates + variance), "the contrast is undefined at these estimates, or uses a null")
    return contrasted.frame()


def _term(spec: str | pl.Expr, schema: pl.DataFrame) -> Term:
    if isinstance(spec, str):
        node = syntax.Name(spec, spec) if spec in schema else syntax.parse_expression(spec)
        names = list(syntax.names(node))
    elif isinstance(spec, pl.Expr):
        names = spec.meta.root_names()
    else:
        raise FormulaError(f"A contrast is a string or a polars expression, not {type(spec).__name__}.")
    for name in names:
        expressions.column(schema, name, "the result's labels, which go in backticks")
    term = of_node(node, schema) if isinstance(spec, str) else resolve_one(spec, schema, "a contrast")
    if not term.columns or not term.by_row:
        raise FormulaError(
            f"The contrast {term.name!r} must be arithmetic on the labels, such as {listing(schema.columns, 3)}."
        )
    return term


def _linearize(term: Term, labels: list[str], values: Floats, errors: Floats) -> tuple[float, Floats]:
    """The contrast's value and gradient.

    Steps in proportion to the errors suit an estimate near 0, unless the contrast has a pole there. Steps within the
    estimates' own size avoid the pole, but may drown in rounding. The first are used unless the second contradict them.
    """
    sizes = np.abs(zero_for_nan(values))
    long = np.where(errors > 0, np.maximum(errors, 1e-5 * sizes), 1)
    steps = 2.0 ** np.floor(np.log2(_STEP * np.array([long, np.where(sizes > 0, np.minimum(long, sizes), long)])))
    moves = (steps[..., None, None] * np.eye(len(values))[:, None] * _OFFSETS[:, None]).reshape(-1, len(values))
    found = term.numbers(pl.from_numpy(np.vstack([values, values + moves]), schema=labels, orient="row"))
    found = np.where(np.isfinite(found), found, np.nan)
    coarse, fine = found[1:].reshape(2, -1, 4) @ _WEIGHTS / steps
    rounding = 1e-15 * max(abs(found[0]), zero_for_nan(np.abs(coarse)) @ sizes) / steps[1]
    return found[0], np.where(errors > 0, np.where(np.abs(coarse - fine) <= rounding, coarse, fine), 0)

"""Predictions for new rows, and the fitted values of the sample's."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.access import rows_by_imputation, sample_of, schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import SurveyError, check_choice
from surveyframe.formula.expressions import column, explained
from surveyframe.formula.model_matrix import Model, ModelData
from surveyframe.formula.terms import columns_of
from surveyframe.formula.unordered import with_enums
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import pooled
from surveyframe.inference.reporting import Limits, t_limits
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.models.domains import Reading
from surveyframe.models.family import Cases
from surveyframe.models.links import LINKS, Link
from surveyframe.models.postfit.fitted import NOT_ESTIMABLE, Fits, Fitted, row_blocks
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.sources.frames import collected


def predict(fits: Fits, frame: Any, scale: str) -> pl.DataFrame:
    check_choice("scale", scale, ("response", "link"))
    each, rows = fits.usable("predict"), collected(frame, "frame")
    mean, level = each[0].mean, fits.options.conf_level
    data = read_new(fits, rows)
    parts = [_predicted(own, data, on_link_scale=scale == "link" or mean.link is not None) for own in each]
    if len({len(part) for part in parts}) > 1:
        raise SurveyError("Some imputations lack a level of the response. Merge it with another, and fit again.")
    found = pooled(parts)
    values = np.array([found.estimate, found.std_error, *t_limits(found, level)])
    if scale == "response" and mean.link is not None:
        values = _through(mean.link, values, bounded=mean.bounded)
    elif scale == "response" and mean.bounded:
        values[2:] = logit_limits(found, level)
    values[~np.isfinite(values)] = np.nan
    source = np.arange(rows.height).repeat(len(found) // max(rows.height, 1))
    missing = np.asarray(np.any([np.zeros(rows.height, dtype=np.bool_), *data.missing.values()], axis=0))
    notes = (
        found.notes.plus(missing[source], "a predictor is missing")
        .plus(np.isnan(values[0]), NOT_ESTIMABLE, fallback=True)
        .plus(np.isnan(values.sum(axis=0)), "no interval: too few PSUs or degrees of freedom", fallback=True)
    )
    numbers = dict(zip(("estimate", "std_error", "conf_low", "conf_high"), values, strict=True))
    shown = with_enums(rows if len(source) == rows.height else rows[source])
    return Table(found.keys, {**found.keys.label_columns(), **numbers}, notes, user_columns=shown.get_columns()).frame()


def read_new(fits: Fits, rows: pl.DataFrame) -> ModelData:
    """The model's variables in new rows. A term such as as.numeric(grade) must see the fit's order of levels."""
    right, schema = fits.model.right, schema_of(fits.design)
    names = columns_of(term for term in right.terms if not term.categorical)
    enums = {name: dtype for name in names if isinstance(dtype := schema.get_column(name).dtype, pl.Enum)}
    with explained("the fit's levels for these rows"):
        typed = rows.with_columns(column(rows, name).cast(pl.String).cast(dtype) for name, dtype in enums.items())
    return Model.of(None, right.right, typed).read(typed)


def _predicted(fitted: Fitted, data: ModelData, *, on_link_scale: bool) -> Estimates:
    """Row after row, and within a row outcome after outcome."""
    complete = data.complete()
    linear = fitted.linear(data.take(complete))
    if on_link_scale:
        outcomes, combinations = fitted.mean.on_link_scale()
        values = np.where(linear.estimable, combinations @ np.array(linear.predictors[: combinations.shape[1]]), np.nan)
        slopes = np.broadcast_to(combinations[:, :, None], (*combinations.shape, linear.matrix.height))
    else:
        outcomes, (values, slopes) = fitted.mean.outcomes, fitted.means(linear)
    variances = np.empty_like(values)
    for rows in row_blocks(linear.matrix.height, len(fitted.point)):
        matrix = linear.matrix.take(rows)
        for variance, own in zip(variances, slopes, strict=True):
            variance[rows] = fitted.variances(fitted.row_gradients(matrix, own[:, rows]))
    table = np.full((2, data.height, len(values)), np.nan)
    table[:, slice(None) if complete is None else complete] = values.T, variances.T
    size = data.height * len(values)
    labels = (
        {}
        if outcomes is None
        else {"outcome": pl.Series(outcomes, dtype=pl.String).gather(np.arange(size) % len(values))}
    )
    keys = Keys.of(labels, domain=np.zeros(size, dtype=np.intp))
    return Estimates(keys, table[0].ravel(), table[1].ravel(), np.full(size, fitted.df), np.full(size, fitted.n))


def _through(link: Link, values: Floats, *, bounded: bool) -> Floats:
    """An estimate, its error and its limits, from the link's scale to the response's."""
    with np.errstate(all="ignore"):
        mean, limits = link.mean(values[0]), np.sort(link.mean(values[2:]), axis=0)
        shown = np.array([mean, values[1] * np.abs(link.slope(values[0], mean)), *limits])
    if bounded:  # as under the log and identity links
        shown[2:] = np.clip(limits, 0, 1)
        shown[:, (mean < 0) | (mean > 1)] = np.nan
    return shown


def logit_limits(found: Estimates, conf_level: float) -> Limits:
    """A probability's limits, from the t interval of its log odds."""
    share, logit = np.clip(found.estimate, 0, 1), LINKS["logit"]
    margin = t_multiplier(found.df, conf_level) * found.std_error * divide_or_zero(1.0, share * (1 - share))
    with np.errstate(all="ignore"):
        return logit.mean(logit.of_mean(share) - margin), logit.mean(logit.of_mean(share) + margin)


def augment(fits: Fits) -> pl.DataFrame:
    each = iter(fits.usable("augment"))
    return rows_by_imputation(fits.design, lambda design: _augmented(design, next(each)))


def _augmented(design: SurveyDesign, fitted: Fitted) -> pl.DataFrame:
    # One reading gives the rows and their values, since a lazy design may not keep its order between two.
    sample = sample_of(design, None, fixed_order=True)
    view = replace(View.of(sample, fitted.model.terms, []), frame=sample.counted_data())
    reading = Reading.of(fitted.model, view, Options(na_rm=True))
    complete, outcomes = reading.complete, fitted.mean.outcomes
    if view.rows.reserve is not None:  # rows that only replicates use
        complete = np.setdiff1d(
            np.arange(len(view.rows)) if complete is None else complete, np.flatnonzero(view.rows.reserve)
        )
    family, data, response = fitted.model.family, reading.data.take(complete), reading.response.take(complete)
    weights = view.rows.weights if complete is None else view.rows.weights[complete]
    means = family.expected(Cases(fitted.encoder, data, response, weights), fitted.point)
    means = fitted.means(fitted.linear(data))[0] if means is None else means
    observed = family.observed(response, fitted.mean)
    source = (np.arange(view.frame.height) if complete is None else complete).repeat(len(means))
    columns: dict[str, Any] = {}
    if outcomes is not None:
        columns["outcome"] = pl.Series(outcomes, dtype=pl.String).gather(np.arange(len(source)) % len(means))
    columns.update(fitted=means.T.ravel(), residual=(observed - means).T.ravel())
    keys = Keys.of({}, domain=np.zeros(len(source), dtype=np.intp))
    return Table(keys, columns, None, user_columns=with_enums(view.frame)[source].get_columns()).frame()

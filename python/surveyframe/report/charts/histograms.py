"""Histograms of a term and of the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.access import imputations_of, schema_of
from surveyframe.design.description import kish_size
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import LimitError, SurveyError, check_count
from surveyframe.formula.terms import Term, Terms, resolve_one
from surveyframe.inference.matching import matched
from surveyframe.inference.options import Options
from surveyframe.inference.results import Keys
from surveyframe.inference.view import View, only, view_of
from surveyframe.interface.public import public
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.report.charts.drawing import (
    INK,
    MAX_MARKS,
    WIDTH,
    altair,
    as_listed,
    chart_of,
    check_marks,
    kept_apart,
    safe,
)
from surveyframe.report.labels import Labels, LabelSources
from surveyframe.variance.rows import Groups


@public
def plot_histogram(
    design: SurveyDesign,
    formula: Terms,
    *,
    bins: int = 30,
    by: Terms | None = None,
    overall: bool | str = False,
    labels: LabelSources = None,
) -> Any:
    """The estimated share of the population in each bin of a term, leaving out missing values. R: `svyhist`.

    With imputations, each share is the mean of theirs. Needs the extra `plot`.

    Args:
        bins: About how many there are. Their edges are round numbers.

    Returns:
        An altair chart, with a panel for each domain.

    See Also:
        `svy_cdf`, `plot_weights`

    Examples:
        >>> from surveyframe import datasets, draw, plot_histogram
        >>> plot_histogram(draw(datasets.schools(), 300, seed=1), "~enrollment").to_dict()["mark"]["type"]
        'bar'
    """
    alt, named = altair(), Labels.of(labels)
    term = resolve_one(formula, schema_of(design), "the formula")
    label = Options(by=by, overall=overall).overall_label
    imputations = [view_of(one, [term], by).with_overall(label) for one in imputations_of(design)]
    edges = _edges(np.concatenate([_counted(own[0], *own[0].values(term)) for own in imputations]), bins, term.name)
    domains, shares = _shares(imputations, term, edges)
    texts = [", ".join(own) for own in zip(*map(named.column, domains), strict=True)] or [""]
    names, title = kept_apart(range(len(texts)), texts), named.name(term.name)
    chart = _bars(alt, edges, shares, names, title, alt.Y("height:Q", title="Share", axis=alt.Axis(format="%")))
    if by is None:
        return chart
    title = safe(", ".join(named.name(label.name) for label in domains))
    return chart.properties(height=110).facet(row=alt.Row("name:N", sort=as_listed(), title=title))


@public
def plot_weights(design: SurveyDesign, *, bins: int = 30) -> Any:
    """How many rows have each size of weight, to judge whether to trim. Needs the extra `plot`.

    Args:
        bins: About how many there are. Their edges are round numbers.

    Returns:
        An altair chart.

    See Also:
        `trim_weights`, `plot_histogram`

    Examples:
        >>> from surveyframe import datasets, draw, plot_weights
        >>> design = draw(datasets.schools(), 300, method="hartley-rao", size="~enrollment", seed=1)
        >>> plot_weights(design).to_dict()["mark"]["type"]
        'bar'
    """
    alt = altair()
    views = [view_of(one, []) for one in imputations_of(design)]
    each = [_counted(view, view.rows.weights, None) for view in views]
    edges = _edges(np.concatenate(each), bins, "weight")
    counts = [_binned(view.domains, view.rows.weights, edges, view.rows.in_full_sample(None)) for view in views]
    chart = _bars(alt, edges, np.mean(counts, axis=0), [""], "Weight", alt.Y("height:Q", title="Rows"))
    rows, size = np.mean([(len(own), kish_size(own)) for own in each if len(own)], axis=0)
    return chart.properties(title=f"{rows:,.0f} rows; Kish effective size {size:,.0f}")


def _counted(view: View, values: Floats, present: Bools | None) -> Floats:
    """The values that are present, in rows that have a weight in the full sample."""
    present = view.rows.in_full_sample(present)
    return values if present is None else values[present]


def _shares(imputations: Sequence[Sequence[View]], term: Term, edges: Floats) -> tuple[list[pl.Series], Floats]:
    """The `by` terms' values in each domain, and its shares (domain, bin): the mean over the imputations with it."""
    every = [own[0].all_domains for own in imputations]
    keys, places = matched([Keys.of({}, domains, np.arange(domains.size)) for domains in every])
    shares = np.zeros((len(keys), len(edges) - 1))
    for own, place in zip(imputations, places, strict=True):
        for view in own:
            values, present = view.values(term)
            totals = _binned(view.domains, values, edges, only(view.rows.weights, present))
            shares[place[view.places]] += divide_or_zero(totals, totals.sum(axis=1, keepdims=True))
    return keys.domains.columns(keys.domain), divide_or_zero(shares, shares.sum(axis=1, keepdims=True))


def _edges(values: Floats, bins: int, name: str) -> Floats:
    if check_count("bins", bins) > MAX_MARKS:
        raise LimitError(f"bins is limited to {MAX_MARKS:,}. Ask for fewer.")
    if not len(values):
        raise SurveyError(f"{name!r} has no values to draw. Widen the design's filter.")
    low, high = values.min(), values.max()
    rough = max((high - low) / bins, 1e-9 * abs(high)) if high > low else abs(high) / 10 or 1
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[np.abs(np.log(steps / rough)).argmin()]
    if (values == np.round(values)).all():
        step = max(step, 1)
    return step * np.arange(np.floor(low / step), np.floor(high / step) + 2)


def _binned(domains: Groups, values: Floats, edges: Floats, weights: Floats | Bools | None) -> Floats:
    count = len(edges) - 1
    check_marks(domains.size * count)
    codes = np.clip(np.searchsorted(edges, values, side="right") - 1, 0, count - 1)
    return domains.within(codes, count).total(weights).reshape(-1, count)


def _bars(alt: Any, edges: Floats, heights: Floats, names: Sequence[str], title: str, y: Any) -> Any:
    fields = {
        "from": np.tile(edges[:-1], len(names)).tolist(),
        "to": np.tile(edges[1:], len(names)).tolist(),
        "height": heights.ravel().tolist(),
        "name": [name for name in names for _ in edges[1:]],
    }
    x = alt.X("from:Q", bin="binned", title=safe(title))
    return chart_of(fields).mark_bar(color=INK).encode(x=x, x2="to:Q", y=y).properties(width=WIDTH, height=240)

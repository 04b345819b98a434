"""Charts, as altair objects that can be changed further and saved."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of, with_sample
from surveyframe.errors import LimitError, SurveyError, check_count
from surveyframe.formula.terms import Terms, resolve_one
from surveyframe.inference.view import only, view_of
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.report.extras import checked_result, domain_columns, joined_text, optional
from surveyframe.variance.rows import Groups
from surveyframe.verbs.kernel import np_curve

MAX_MARKS = 5_000
_WIDTH = 420
_INTERVAL = ("estimate", "conf_low", "conf_high")


def plot_estimates(result: pl.DataFrame) -> Any:
    """A result's estimates with their intervals. Terms, whose units may differ, get a panel each if there are domains.

    Needs the extra `plot`.

    Examples:
        >>> from surveyframe import datasets, draw, plot_estimates, svy_mean
        >>> chart = plot_estimates(svy_mean(draw(datasets.schools(), 300, seed=1), "~score", by="~kind"))
        >>> len(chart.to_dict()["layer"])
        2
    """
    alt = optional("altair", "plot")
    result = checked_result(result, *_INTERVAL)
    domains = domain_columns(result)
    details = [name for name in ("level", "quantile", "at", "method") if name in result and name not in domains]
    terms = result["term"].to_list() if "term" in result else ["estimate"] * result.height
    inner = joined_text(result, details, None) if domains else [""] * result.height
    names = (
        joined_text(result, domains) if domains else joined_text(result, ["term"] * ("term" in result) + details, None)
    )
    fields = {"name": names, "detail": inner, "term": terms, **{name: result[name].to_list() for name in _INTERVAL}}
    panels = len(set(terms)) > 1 and bool(domains)
    title = _text(terms[0]) if len(set(terms)) == 1 else None if panels else "estimate"
    base = alt.Chart(_data(alt, fields)).encode(
        y=alt.Y("name:N", sort=_order(names), title=_text(", ".join(domains)) or None)
    )
    if any(inner):
        colour = alt.Color("detail:N", sort=_order(inner), title=", ".join(details))
        base = base.encode(color=colour, yOffset=alt.YOffset("detail:N", sort=_order(inner)))
    axis = {"title": title, "scale": alt.Scale(zero=False)}
    rules = base.mark_rule(strokeWidth=1.5, color="#4c78a8").encode(x=alt.X("conf_low:Q", **axis), x2="conf_high:Q")
    dots = base.mark_point(filled=True, size=55, opacity=1).encode(
        x=alt.X("estimate:Q", **axis),
        tooltip=["name:N", *(alt.Tooltip(f"{name}:Q", format=",.4~r") for name in _INTERVAL)],
    )
    chart = alt.layer(rules, dots).properties(width=_WIDTH, height=alt.Step(12 if any(inner) else 22))
    if not panels:
        return chart
    return chart.facet(row=alt.Row("term:N", sort=_order(terms), title=None)).resolve_scale(
        x="independent", color="independent", yOffset="independent"
    )


def plot_curve(source: SurveyDesign | pl.DataFrame, formula: str | None = None, **keywords: Any) -> Any:
    """A kernel-regression curve with its band: the result of `np_curve`, or a design with the arguments for it.

    Needs the extra `plot`.

    Examples:
        >>> from surveyframe import datasets, draw, plot_curve
        >>> design = draw(datasets.superpopulation("sine", 1000, sd=0.2, seed=1), 200, seed=2)
        >>> len(plot_curve(design, "y ~ x").to_dict()["layer"])
        2
    """
    alt = optional("altair", "plot")
    if isinstance(source, SurveyDesign) == (formula is None) or (keywords and formula is None):
        raise SurveyError("Pass the result of np_curve alone, or a design with a formula such as 'y ~ x'.")
    curve = checked_result(source if formula is None else np_curve(source, formula, **keywords), *_INTERVAL)  # type: ignore[arg-type]
    *cells, along = domain_columns(curve) or [""]
    if not along or not curve[along].dtype.is_numeric() or any(curve[name].n_unique() > 20 for name in cells):
        raise SurveyError(
            "plot_curve draws up to 20 curves along one numeric auxiliary. Filter the curve, or fit fewer."
        )
    names = joined_text(curve, cells)
    fields = {
        "x": curve[along].cast(pl.Float64).to_list(),
        "cell": names,
        **{name: curve[name].to_list() for name in _INTERVAL},
    }
    base = alt.Chart(_data(alt, fields)).encode(x=alt.X("x:Q", title=_text(along), scale=alt.Scale(zero=False)))
    if cells:
        base = base.encode(
            color=alt.Color(
                "cell:N", sort=_order(names), title=_text(", ".join(cells)), legend=alt.Legend(symbolOpacity=1)
            )
        )
    axis = {
        "title": "estimate" if formula is None else _text(formula.partition("~")[0].strip()),
        "scale": alt.Scale(zero=False),
    }
    band = base.mark_area(opacity=0.25).encode(y=alt.Y("conf_low:Q", **axis), y2="conf_high:Q")
    return alt.layer(band, base.mark_line().encode(y=alt.Y("estimate:Q", **axis))).properties(width=_WIDTH, height=260)


def plot_histogram(design: SurveyDesign, formula: Terms, *, bins: int = 30, by: Terms | None = None) -> Any:
    """The estimated share of the population in each bin of a term, leaving out missing values. R: `svyhist`.

    `bins` is about how many there are; their edges are round numbers. Needs the extra `plot`.

    Examples:
        >>> from surveyframe import datasets, draw, plot_histogram
        >>> plot_histogram(draw(datasets.schools(), 300, seed=1), "~enrollment").to_dict()["mark"]["type"]
        'bar'
    """
    alt = optional("altair", "plot")
    term = resolve_one(formula, schema_of(design), "the formula")
    view = view_of(design, [term], by)
    values, present = view.values(term)
    edges = _edges(values if present is None else values[present], bins, term.name)
    totals = _binned(view.domains, values, edges, only(view.rows.weights, present))
    shares = divide_or_zero(totals, totals.sum(axis=1, keepdims=True))
    names = joined_text(pl.DataFrame(view.labels), [label.name for label in view.labels]) or [""]
    chart = _bars(alt, edges, shares, names, term.name, alt.Y("height:Q", title="share", axis=alt.Axis(format="%")))
    if by is None:
        return chart
    title = _text(", ".join(label.name for label in view.labels))
    return chart.properties(height=110).facet(row=alt.Row("name:N", sort=_order(names), title=title))


def plot_weights(design: SurveyDesign, *, bins: int = 30) -> Any:
    """How many rows have each size of weight, to judge whether to trim. Needs the extra `plot`.

    Examples:
        >>> from surveyframe import datasets, draw, plot_weights
        >>> design = draw(datasets.schools(), 300, method="hartley-rao", size="~enrollment", seed=1)
        >>> plot_weights(design).to_dict()["mark"]["type"]
        'bar'
    """
    alt = optional("altair", "plot")
    view = view_of(design, [])
    weights = view.rows.weights
    edges = _edges(weights, bins, "weight")
    chart = _bars(
        alt, edges, _binned(view.domains, weights, edges, None), [""], "weight", alt.Y("height:Q", title="rows")
    )
    size = with_sample(design, view.sample).summary()["effective_size"].item()
    return chart.properties(title=f"{len(weights):,} rows; Kish effective size {size:,.0f}")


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


def _binned(domains: Groups, values: Floats, edges: Floats, weights: Floats | None) -> Floats:
    count = len(edges) - 1
    _check_marks(domains.size * count)
    codes = np.clip(np.searchsorted(edges, values, side="right") - 1, 0, count - 1)
    return domains.within(codes, count).total(weights).reshape(-1, count)


def _bars(alt: Any, edges: Floats, heights: Floats, names: Sequence[str], title: str, y: Any) -> Any:
    fields = {
        "from": np.tile(edges[:-1], len(names)).tolist(),
        "to": np.tile(edges[1:], len(names)).tolist(),
        "height": heights.ravel().tolist(),
        "name": [name for name in names for _ in edges[1:]],
    }
    x = alt.X("from:Q", bin="binned", title=_text(title))
    return alt.Chart(_data(alt, fields)).mark_bar().encode(x=x, x2="to:Q", y=y).properties(width=_WIDTH, height=240)


def _text(text: str) -> str:
    """altair puts its JSON in a script element unescaped. An invisible joiner after "<" stops text ending that."""
    return re.sub(r"<(?=[/!A-Za-z])", "<\N{WORD JOINER}", text)


def _order(names: Sequence[str]) -> list[str]:
    return [_text(name) for name in dict.fromkeys(names)]


def _check_marks(count: int) -> None:
    if count > MAX_MARKS:
        raise LimitError(
            f"A chart is limited to {MAX_MARKS:,} marks, and this has {count:,}. Use fewer rows or domains."
        )


def _data(alt: Any, fields: Mapping[str, Sequence[Any]]) -> Any:
    """Our own field names, since Vega-Lite would read dots and brackets in users' as paths."""
    _check_marks(len(next(iter(fields.values()))))
    rows = zip(*fields.values(), strict=True)
    return alt.Data(
        values=[
            {name: _text(v) if isinstance(v, str) else v for name, v in zip(fields, row, strict=True)} for row in rows
        ]
    )

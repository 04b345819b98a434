"""Any estimates with their intervals: as points, or as lines over a number or a date."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import LimitError, SurveyError, listing
from surveyframe.formula.columns import level_names
from surveyframe.interface.public import public
from surveyframe.report.charts import drawing
from surveyframe.report.charts.drawing import INK, MAX_CURVES, altair, as_listed, kept_apart, safe
from surveyframe.report.charts.forest import plot_forest
from surveyframe.report.charts.survival import plot_km
from surveyframe.report.labels import Labels, LabelSources
from surveyframe.report.layout import Figure, Footnotes
from surveyframe.report.layouts import figures, models
from surveyframe.report.result import INTERVAL, Result, Style, Unreliable, capitalized
from surveyframe.verbs.kernel import np_curve

_MOST_COLOURS = 8
_MOST_POINTS = 25


@dataclass(frozen=True)
class _Variable:
    """What tells rows apart: a domain, or a column such as `level`."""

    title: str
    keys: Sequence[Hashable]
    texts: Sequence[str]

    @classmethod
    def crossed(cls, parts: Sequence["_Variable"], length: int) -> "_Variable":
        keys = list(zip(*(part.keys for part in parts), strict=True)) or [()] * length
        texts = [", ".join(filter(None, own)) for own in zip(*(part.texts for part in parts), strict=True)]
        return cls(
            ", ".join(filter(None, (part.title for part in parts))), keys, kept_apart(keys, texts or [""] * length)
        )

    @property
    def size(self) -> int:
        return len(set(self.keys))


@public
def plot_estimates(
    result: pl.DataFrame,
    *,
    labels: LabelSources = None,
    along: str | Literal[False] | None = None,
    percent: bool | None = None,
    unreliable: Unreliable = "suppress",
) -> Any:
    """A result's estimates with their confidence intervals, as points, trends or curves. Needs the extra `plot`.

    A second domain gets a colour. Terms, whose units may differ, get a panel each if there are domains. Ratios have a
    log axis with a line at 1.

    Args:
        result: A verb's result.
        along: The column to draw lines along. By default `at`, or a domain of dates or of three or more numbers.
            False draws points.
        percent: Whether the axis is in percent. By default it is for what are known to be shares.
        unreliable: Whether an estimate whose `reliability` is "suppress" is left out, or marked by an asterisk.

    Returns:
        An altair chart.

    See Also:
        `plot_forest`, `plot_km`

    Examples:
        >>> from surveyframe import datasets, draw, plot_estimates, svy_mean
        >>> chart = plot_estimates(svy_mean(draw(datasets.schools(), 300, seed=1), "~score", by="~kind"))
        >>> [layer["mark"]["type"] for layer in chart.to_dict()["layer"]]
        ['rule', 'point']
    """
    altair()
    found = Result.of(result, Style(labels=Labels.of(labels), percent=percent, unreliable=unreliable), INTERVAL)
    drawing.check_marks(0 if found.has("n_risk") and along is None else result.height)
    if along is None and found.has("n_risk", "at"):
        return plot_km(result, labels=labels)
    if along is None and found.ratio and not found.domains and models.is_model(found):
        return plot_forest(result, labels=labels)
    x = _along(found, along)
    return _points(found) if x is None else _lines(found, x, None)


@public
def plot_curve(
    source: SurveyDesign | pl.DataFrame, formula: str | None = None, *, labels: LabelSources = None, **keywords: Any
) -> Any:
    """A curve with its confidence band. R: `plot(svysmooth(...))`. Needs the extra `plot`.

    Args:
        source: The result of `np_curve` or of a fit's `curve`; or a design, for `np_curve`.
        formula: With a design, the curve to fit, as in `"y ~ x"`.
        **keywords: With a design, those of `np_curve`.

    Returns:
        An altair chart.

    See Also:
        `plot_estimates`

    Examples:
        >>> from surveyframe import datasets, draw, plot_curve
        >>> design = draw(datasets.superpopulation("sine", 1000, sd=0.2, seed=1), 200, seed=2)
        >>> [layer["mark"]["type"] for layer in plot_curve(design, "y ~ x").to_dict()["layer"]]
        ['area', 'line']
    """
    altair()
    if isinstance(source, SurveyDesign) == (formula is None) or (keywords and formula is None):
        raise SurveyError("Pass the result of np_curve alone, or a design with a formula such as 'y ~ x'.")
    frame = source if formula is None else np_curve(source, formula, **keywords)  # type: ignore[arg-type]
    curve = Result.of(frame, Style(labels=Labels.of(labels)), INTERVAL)
    x = curve.own["at"] if curve.has("at") else curve.domains[-1] if curve.domains else None
    if x is None or not x.dtype.is_numeric():
        raise SurveyError("plot_curve draws curves along one numeric auxiliary. Fit one, or use plot_estimates.")
    if _series(curve, x).size > MAX_CURVES:
        raise LimitError(f"plot_curve draws up to {MAX_CURVES} curves. Filter the curve, or fit fewer.")
    return _lines(curve, x, formula and curve.style.labels.name(formula.partition("~")[0].strip()))


def _along(result: Result, along: str | Literal[False] | None) -> pl.Series | None:
    points = [result.own[name] for name in ("at", "quantile") if result.has(name)]
    usable = {
        values.name: values
        for values in (*points, *result.domains)
        if (values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime)) and not values.null_count()
    }
    if along is False:
        return None
    if along is not None:
        if along not in usable:
            raise SurveyError(
                f"along={along!r} must be a column of numbers or dates with no nulls. This result has "
                f"{listing(usable) or 'none'}."
            )
        return usable[along]
    candidates = [
        values
        for name, values in usable.items()
        if name != "quantile"
        and name not in result.style.labels.values
        and values.n_unique() > (1 if name == "at" or values.dtype.is_temporal() else 2)
        and _series(result, values).size <= MAX_CURVES
    ]
    return max(candidates, key=lambda values: (values.name == "at", values.n_unique()), default=None)


def _domains(result: Result, but: pl.Series | None = None) -> list[_Variable]:
    labels = result.style.labels
    own = [values for values in result.domains if but is None or values.name != but.name]
    found = [
        _Variable(labels.name(values.name), level_names(values).to_list(), labels.column(values)) for values in own
    ]
    if result.has("banner", "group"):
        keys = [(row["banner"], row["group"]) for row in result.rows]
        texts = ["Total" if key == ("Overall",) * 2 else f"{labels.name(key[0])}: {labels.value(*key)}" for key in keys]
        found.append(_Variable("", keys, texts))
    return found


def _details(result: Result, but: pl.Series | None = None) -> list[_Variable]:
    details = []
    for name, keys in result.details.items():
        if but is None or name != but.name:
            pairs = zip(result.rows, keys, strict=True)
            texts = ["" if key is None else result.style.labels.value(row.get("term", ""), key) for row, key in pairs]
            details.append(_Variable("" if name == "level" else capitalized(name), keys, texts))
    return details


def _series(result: Result, x: pl.Series) -> _Variable:
    return _Variable.crossed([*_domains(result, x), *_details(result, x)], result.own.height)


def _terms(result: Result) -> _Variable:
    keys = [row.get("term", "") for row in result.rows]
    return _Variable("", keys, kept_apart(keys, list(map(result.style.labels.name, keys))))


def _measure(result: Result) -> str | None:
    """What the estimates are, where the term does not say so."""
    if result.ratio:
        return f"{capitalized(result.ratio)} ({result.ci})"
    if result.has("response") and result.rows:
        name = result.style.labels.name(result.rows[0]["response"])
        return f"Effect on {name}" if result.has("p_value") else f"Predicted {name}"
    return f"Difference ({result.ci})" if result.has("at", "p_value") else None


def _fields(result: Result, notes: Footnotes) -> dict[str, list[Any]]:
    """The figures, without those that are suppressed, and each one's flag."""
    style, rows = result.style, result.rows
    fields = {name: [None if figures.is_suppressed(row, style) else row[name] for row in rows] for name in INTERVAL}
    if result.has("reliability"):
        cells = (figures.estimate_cell({**row, "note": None}, Figure(None), None, style, notes) for row in rows)
        fields["flag"] = [cell.mark or cell.text.strip("\N{EM DASH}") for cell in cells]
    return fields


def _axis(result: Result, fields: dict[str, list[Any]], title: str | None) -> dict[str, Any]:
    ratios = [value for name in INTERVAL for value in fields[name]] if result.ratio else ()
    return drawing.value_axis(title, percent=all(result.shares), ratios=ratios)


def _in_panels(chart: Any, **independent: str) -> Any:
    alt = altair()
    header = alt.Header(labelAngle=0, labelOrient="top", labelFontWeight="bold", labelFontSize=12, labelAnchor="start")
    return chart.facet(row=alt.Row("term:N", sort=as_listed(), title=None, header=header)).resolve_scale(**independent)


def _points(result: Result) -> Any:
    alt, notes, length = altair(), Footnotes(), result.own.height
    domains, details, terms = _domains(result), _details(result), _terms(result)
    panels = terms.size > 1 and bool(domains)
    if not domains:
        domains, details = [terms] * (terms.size > 1 or not details) + details, []
    elif len(domains) > 1 and not details and domains[-1].size <= _MOST_COLOURS:
        details = [domains.pop()]
    names, inner = _Variable.crossed(domains, length), _Variable.crossed(details, length)
    fields = {"name": names.texts, "detail": inner.texts, "term": terms.texts, **_fields(result, notes)}
    whole = drawing.chart_of(fields)
    gaps = alt.Scale(paddingInner=0.35, paddingOuter=0.2) if details else alt.Undefined
    y_axis = alt.Axis(labelLimit=320, ticks=False, labelPadding=6)
    base = whole.encode(y=alt.Y("name:N", sort=as_listed(), title=safe(names.title) or None, axis=y_axis, scale=gaps))
    if details:
        offset = alt.YOffset("detail:N", sort=as_listed())
        base = base.encode(color=drawing.colour("detail", inner.title, inner.texts), yOffset=offset)
    title = _measure(result) or (None if panels else terms.texts[0] if terms.size == 1 else None)
    axis = _axis(result, fields, title or (None if panels else "Estimate"))  # type: ignore[arg-type]
    tooltip = ["name:N", *(alt.Tooltip(f"{name}:Q", format=",.4~r") for name in INTERVAL)]
    layers = [
        base.mark_rule(strokeWidth=1.5, color=INK).encode(x=alt.X("conf_low:Q", **axis), x2="conf_high:Q"),
        base.mark_point(filled=True, size=55, opacity=1, color=INK).encode(
            alt.X("estimate:Q", **axis), tooltip=tooltip
        ),
    ]
    if "flag" in fields:
        layers.append(base.mark_text(fontSize=14).encode(x=alt.value(drawing.WIDTH + 8), text="flag:N"))
    layers += [drawing.null_line(whole, "x", 1)] if result.ratio else []
    chart = alt.layer(*layers).properties(width=drawing.WIDTH, height=alt.Step(12 if details else 22))
    if panels:
        chart = _in_panels(chart, **dict.fromkeys(("x", "color", "yOffset"), "independent"))
    return drawing.with_notes(chart, notes.lines)


def _lines(result: Result, x: pl.Series, title: str | None) -> Any:
    alt, notes, series, terms = altair(), Footnotes(), _series(result, x), _terms(result)
    is_date, is_domain = x.dtype.is_temporal(), x.name not in result.own.columns
    name, x = x.name, x.alias("")  # polars reads some names as patterns
    # Dates are drawn in UTC, or the reader's time zone would move them by a day.
    places = x.cast(pl.Datetime("ms")).dt.epoch("ms") if is_date else x.cast(pl.Float64)
    fields = {"x": places.to_list(), "cell": series.texts, "term": terms.texts, **_fields(result, notes)}
    whole, term = drawing.chart_of(fields), terms.texts[0] if terms.size == 1 else None
    x_title = result.style.labels.name(name) if is_domain else term if name == "at" else capitalized(name)
    few = x.n_unique() <= _MOST_POINTS
    axis: dict[str, Any] = {"title": x_title and safe(x_title), "grid": False, "labelOverlap": True}
    if not is_date:
        axis |= {"format": "d", "tickMinStep": 1} if x.dtype.is_integer() and places.abs().max() < 10_000 else {}  # type: ignore[operator]
        axis |= {"values": places.unique().sort().to_list()} if x.n_unique() <= 12 else {}
    scale = alt.Scale(type="utc") if is_date else alt.Scale(zero=False, nice=False, padding=12 * few)
    base = whole.encode(x=alt.X("x:T" if is_date else "x:Q", scale=scale, axis=alt.Axis(**axis)))
    if any(series.texts):
        base = base.encode(color=drawing.colour("cell", series.title, series.texts))
    title = title or _measure(result) or (term if name != "at" else None) or (None if terms.size > 1 else "Estimate")
    y_axis = _axis(result, fields, title)  # type: ignore[arg-type]
    layers = drawing.lines_with_bands(base, y_axis, points=few)
    if "flag" in fields:
        layers.append(base.mark_text(fontSize=14, dx=8, dy=-6).encode(alt.Y("estimate:Q", **y_axis), text="flag:N"))
    if result.ratio or result.has("at", "p_value"):
        layers.append(drawing.null_line(whole, "y", 1 if result.ratio else 0))
    chart = alt.layer(*layers).properties(width=drawing.WIDTH, height=drawing.HEIGHT if terms.size < 2 else 170)
    if terms.size > 1:
        chart = _in_panels(chart, **dict.fromkeys(("y", "color") if is_domain else ("x", "y"), "independent"))
    return drawing.with_notes(chart, notes.lines)

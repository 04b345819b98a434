"""A line for each row of a result: the layout of estimates, tests and `agg`."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import polars as pl

from surveyframe.formula.columns import level_names
from surveyframe.report.layout import Cell, Entry, Figure, Footnotes, Layout, Line
from surveyframe.report.layouts import figures
from surveyframe.report.layouts.terms import name_of
from surveyframe.report.result import Result, capitalized

Column: TypeAlias = tuple[Entry, Sequence[Cell]]

_HEADINGS = {
    **{"std_error": "SE", "cv": "CV", "p_value": "p", "p_adjusted": "Adjusted p", "df_denom": "Denominator df"},
    **{"deff": "Design effect", "n_effective": "Effective n", "n_risk": "At risk", "n_events": "Events", "fmi": "FMI"},
    **{name: capitalized(name) for name in ("term", "level", "estimate", "statistic", "method", "quantile", "at")},
    **{name: capitalized(name) for name in ("measure", "outcome", "response", "banner", "group", "letters")},
}
_NAMING = ("term", "level", "banner", "group", "outcome", "part", "measure", "quantile", "at", "alpha")
_AS_GIVEN = ("quantile", "at", "alpha")
_OF_THE_ESTIMATE = ("std_error", "conf_low", "cv", "statistic", "p_value", "deff")
_SUFFIXES = {"se": "std_error", "low": "conf_low", "upp": "conf_high", "cv": "cv", "var": "var", "df": "df"}


def long_layout(result: Result) -> Layout:
    notes, labels = Footnotes(), result.style.labels
    columns: list[Column] = [
        (Entry(place, labels.name(values.name), role="text"), [Cell(text) for text in labels.column(values)])
        for place, values in enumerate(result.domains)
    ]
    from_verb = (result.has("estimate") or result.has("term")) and not any(_parts(result, "estimate"))
    columns += _columns(result, notes) if from_verb else _aggregates(result, notes)
    lines = [Line(cells) for cells in zip(*(cells for _, cells in columns), strict=True)]
    return Layout([entry for entry, _ in columns], lines, notes.lines)


def _columns(result: Result, notes: Footnotes) -> Iterator[Column]:
    rows, style = result.rows, result.style
    forms = figures.figures_by_term(result, result.shares)
    hidden = {"note", "reliability", "overall", "conf_high" if result.has("conf_low") else ""}
    hidden |= {"measure", "std_error", "cv"} if result.ratio else set()  # those errors are of logarithms
    for series in sorted(result.own, key=lambda own: own.name not in _NAMING):
        name, heading = series.name, _HEADINGS.get(series.name, style.labels.name(series.name))
        if name in hidden or (name in ("df_denom", "level") and series.null_count() == len(series)):
            continue
        pairs = list(zip(rows, forms, strict=True))
        if name == "estimate":
            heading = capitalized(result.ratio or heading)
            cells = [figures.estimate_cell(row, form, None, style, notes) for row, form in pairs]
        elif name == "conf_low" and result.has("conf_high"):
            heading = result.ci
            cells = [Cell.between(*figures.filled(form, row, ("conf_low", "conf_high"))) for row, form in pairs]
        elif name in ("std_error", "conf_low", "conf_high"):
            cells = [Cell.of(form._replace(value=row[name])) for row, form in pairs]
        else:
            cells = _other(result, series)
        if name == "p_value" and not result.has("estimate"):
            cells = [cell._replace(mark=figures.note_mark(row, notes)) for cell, row in zip(cells, rows, strict=True)]
        if name in _OF_THE_ESTIMATE:
            cells = [
                Cell() if figures.is_suppressed(row, style) else cell for cell, row in zip(cells, rows, strict=True)
            ]
        yield Entry(name, heading, role="plain" if series.dtype.is_numeric() else "text"), cells
    if result.has("note") and not result.has("estimate") and not result.has("p_value"):
        yield Entry("note", "Note", role="text"), _other(result, result.own["note"])


def _other(result: Result, series: pl.Series) -> list[Cell]:
    name, labels, digits = series.name, result.style.labels, result.style.digits
    if name in ("term", "response"):
        return [
            Cell(name_of(text or "", labels) if result.has("df_denom") else labels.name(text or ""))
            for text in level_names(series)
        ]
    if name == "level":
        pairs = zip(result.rows, level_names(series), strict=True)
        return [Cell("" if text is None else labels.value(str(row.get("term")), text)) for row, text in pairs]
    if isinstance(series.dtype, pl.List) and series.dtype.inner.is_float():  # the bandwidths of several auxiliaries
        return [Cell(", ".join(f"{own:.3g}" for own in values or () if own is not None)) for values in series.to_list()]
    if not series.dtype.is_numeric():
        return [Cell(text or "") for text in level_names(series)]
    values = series.cast(pl.Float64).to_list()
    if name in ("p_value", "p_adjusted", "p_interaction"):
        return list(map(figures.p_value, values))
    if name in _AS_GIVEN:
        return [Cell() if value is None else Cell(f"{value:.10g}") for value in values]
    if name == "df" and float("inf") in values:
        return [Cell("Inf") if value == float("inf") else Cell.of(Figure(value)) for value in values]
    if name == "cv":
        form = Figure(None, 1, "percent")
    elif name == "statistic":
        form = Figure(None, 2 if digits is None else digits)
    elif all(value is None or value.is_integer() for value in values) or name == "n_effective":
        form = Figure(None)
    else:
        form = Figure(None, figures.steady_decimals([{"estimate": value} for value in values], result.style))
        if name in ("df", "df_denom", "deff", "fmi"):
            form = form._replace(decimals=min(form.decimals, 2))
        elif digits is None:
            return [Cell.of(_not_as_zero(form._replace(value=value))) for value in values]
    return [Cell.of(form._replace(value=value)) for value in values]


def _not_as_zero(figure: Figure) -> Figure:
    """A column may hold a share beside a total."""
    size = abs(figure.value or 0)
    return figure._replace(decimals=figures.decimals_for(size)) if 1e-9 < size < 10.0**-figure.decimals else figure


def _parts(result: Result, name: str) -> dict[str, str]:
    """The columns that `vartype` gave an aggregate, by what a verb calls them."""
    suffixes = {**_SUFFIXES, "note": "note"}
    return {own: f"{name}_{suffix}" for suffix, own in suffixes.items() if f"{name}_{suffix}" in result.own}


def _aggregates(result: Result, notes: Footnotes) -> Iterator[Column]:
    """Each aggregate heads its own errors and limits."""
    parts = {name: _parts(result, name) for name in result.own.columns}
    attached = {column for own in parts.values() for column in own.values()}
    for series in result.own:
        if series.name in attached:
            continue
        heading = result.style.labels.name(series.name)
        if not parts[series.name] or not series.dtype.is_numeric():
            role = "plain" if series.dtype.is_numeric() else "text"
            yield Entry(series.name, heading, role=role), _other(result, series)  # type: ignore[arg-type]
            continue
        own = [series.alias("estimate"), *(result.own[name].alias(part) for part, name in parts[series.name].items())]
        for entry, cells in _columns(Result([], pl.DataFrame(own), result.style), notes):
            yield entry._replace(key=(series.name, entry.key), parent=Entry(series.name, heading)), cells

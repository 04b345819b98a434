"""Survival curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_flag
from surveyframe.interface.public import public
from surveyframe.report.charts import drawing
from surveyframe.report.charts.drawing import MAX_CURVES, MAX_MARKS, altair, as_listed, kept_apart, safe
from surveyframe.report.labels import Labels, LabelSources
from surveyframe.report.result import INTERVAL, Result, Row, Style

_NEEDS = ("at", *INTERVAL)
_START = {"at": 0.0, **dict.fromkeys(INTERVAL, 1.0)}


@public
def plot_km(
    result: pl.DataFrame,
    *,
    labels: LabelSources = None,
    cumulative: bool = False,
    bands: bool = True,
    at_risk: pl.DataFrame | None = None,
) -> Any:
    """Kaplan-Meier curves, as steps with confidence bands. R: `plot(svykm(...))`. Needs the extra `plot`.

    Args:
        result: The result of `svy_km`, or of a Cox fit's `survival`.
        cumulative: Draw the share who have had the event, in place of the share who have not.
        bands: Whether to draw the confidence bands.
        at_risk: The result of the same call with `at=`, whose unweighted numbers at risk go beneath the axis.

    Returns:
        An altair chart.

    See Also:
        `svy_km`, `plot_forest`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, plot_km, svy_km
        >>> design = SurveyDesign(pl.DataFrame({"years": [1, 2, 3, 4, 5], "died": [1, 0, 1, 0, 0]}))
        >>> [row["x"] for row in plot_km(svy_km(design, "Surv(years, died)")).to_dict()["data"]["values"]]
        [0.0, 1.0, 3.0, 5.0]
    """
    alt, style = altair(), Style(labels=Labels.of(labels))
    check_flag("cumulative", cumulative)
    check_flag("bands", bands)
    found = Result.of(result, style, _NEEDS)
    curves = _curves(found)
    if not 0 < len(curves) <= MAX_CURVES:
        raise SurveyError(f"plot_km draws 1 to {MAX_CURVES} curves, and there are {len(curves)}. Change the domains.")
    steps = [(name, row) for name, rows in curves.items() for row in _steps(rows, MAX_MARKS // len(curves))]
    fields: dict[str, list[Any]] = {"cell": [name for name, _ in steps], "x": [row["at"] for _, row in steps]}
    for name, source in zip(INTERVAL, ("estimate", "conf_high", "conf_low") if cumulative else INTERVAL, strict=True):
        fields[name] = [row[source] if row[source] is None or not cumulative else 1 - row[source] for _, row in steps]
    risk = None if at_risk is None else Result.of(at_risk, style, ("at", "n_risk"))
    times = [] if risk is None else risk.own["at"].unique().sort().to_list()
    scale = alt.Scale(domain=[min(0, *fields["x"]), max([*fields["x"], *times])], nice=False)
    axis = alt.Axis(title=safe(_time(found)), grid=False, **({"values": times} if times else {}))
    base = drawing.chart_of(fields).encode(x=alt.X("x:Q", scale=scale, axis=axis))
    if found.domains:
        base = base.encode(color=drawing.colour("cell", found.domain_title(), list(curves)))
    y_axis = drawing.value_axis("Cumulative incidence" if cumulative else "Survival", percent=True)
    layers = drawing.lines_with_bands(base, y_axis, interpolate="step-after")[not bands :]
    chart = alt.layer(*layers).properties(width=drawing.WIDTH, height=drawing.HEIGHT)
    return chart if risk is None else alt.vconcat(chart, _risk_table(risk, scale), spacing=8)


def _names(result: Result) -> list[str]:
    return kept_apart(result.domain_keys(), result.domain_texts())


def _curves(result: Result) -> dict[str, list[Row]]:
    curves: dict[str, list[Row]] = {}
    for name, row in zip(_names(result), result.rows, strict=True):
        curves.setdefault(name, []).append(row)
    return curves


def _steps(rows: Sequence[Row], most: int) -> list[Row]:
    """From everyone at time 0. Of more steps than can be drawn, the last in each short stretch of time stays."""
    steps = sorted((row for row in rows if row["estimate"] is not None), key=lambda row: row["at"])
    if steps and "until" in steps[-1] and not steps[-1].get("n_events", 1):
        return [_START, {**_START, "at": steps[-1]["at"]}]  # its one limit is for the last few people only
    if len(steps) >= most - 1:
        times = np.array([row["at"] for row in steps])
        last = np.searchsorted(times, np.linspace(times[0], times[-1], most - 2), side="right") - 1
        steps = [steps[place] for place in np.unique(last)]
    ends = [{**last, "at": last["until"]} for last in steps[-1:] if (last.get("until") or 0) > last["at"]]
    return [_START, *steps, *ends]


def _time(result: Result) -> str:
    """The label of the time in `Surv(time, event)`, if it is a column."""
    term, labels = result.rows[0].get("term", ""), result.style.labels
    parts = term.removeprefix("Surv(").split(",")
    return labels.name(parts[0].strip()) if len(parts) == 2 else "Time"


def _risk_table(risk: Result, scale: Any) -> Any:
    alt = altair()
    fields = {"cell": _names(risk), "x": risk.own["at"].to_list(), "text": [f"{row['n_risk']:,}" for row in risk.rows]}
    y = alt.Y("cell:N", sort=as_listed(), title=None, axis=alt.Axis(domain=False, ticks=False, labelPadding=22))
    numbers = (
        drawing.chart_of(fields).mark_text(fontSize=10).encode(alt.X("x:Q", scale=scale, axis=None), y, text="text:N")
    )
    title = alt.Title("Number at risk (unweighted)", anchor="start", fontSize=11)
    return numbers.properties(
        width=drawing.WIDTH, height=alt.Step(15), title=title, view=alt.ViewBackground(stroke=None)
    )

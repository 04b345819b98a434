"""A forest plot: a table's layout, with each interval drawn beside its figures."""

from collections.abc import Sequence
from typing import Any

from surveyframe.errors import SurveyError
from surveyframe.interface.public import public
from surveyframe.report.charts import drawing
from surveyframe.report.charts.drawing import INK, altair, safe
from surveyframe.report.labels import Labels, LabelSources
from surveyframe.report.layout import Cell, Layout, Line
from surveyframe.report.layouts import models
from surveyframe.report.layouts.choice import are_fits
from surveyframe.report.layouts.wide import intervals_layout
from surveyframe.report.result import INTERVAL, Result, Style, capitalized

# In pixels.
_LINE, _CHARACTER, _GAP, _INDENT, _WIDTH = 20, 6.4, 18, 12, 260


@public
def plot_forest(
    result: Any,
    *,
    labels: LabelSources = None,
    digits: int | None = None,
    exponentiate: bool | None = None,
    intercept: bool = False,
) -> Any:
    """A forest plot, with the figures beside it. Ratios have a log axis and a line at 1. Needs the extra `plot`.

    Args:
        result: Models, as for `to_table`; the result of a fit's `subgroups`; or any estimates with limits.
        digits: The number of decimals.
        exponentiate: Whether fits are shown as ratios. By default, those with a logit or log link are.
        intercept: Whether a model's intercept is shown.

    Returns:
        An altair chart, with a panel for each model.

    See Also:
        `to_table`, `plot_estimates`

    Examples:
        >>> from surveyframe import datasets, draw, fit_glm, plot_forest
        >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "award ~ meals + kind", family="binomial")
        >>> '"type": "log"' in plot_forest(fit).to_json()
        True
    """
    alt = altair()
    style = Style(labels=Labels.of(labels), digits=digits, exponentiate=exponentiate, intercept=intercept)
    layout, results = _layout(result, style)
    if len({bool(own.ratio) for own in results}) > 1:
        raise SurveyError("Ratios and differences cannot share an axis. Draw them apart, or pass exponentiate=False.")
    lines = [line for line in layout.lines if line.role != "base"]
    drawn = [place for place, column in enumerate(layout.columns) if column.key == ("estimate", column.parent)]
    if not drawn:
        raise SurveyError("There is nothing to draw. For a model with only an intercept, pass intercept=True.")
    drawing.check_marks(len(lines) * len(drawn))
    values = [figure.value for line in lines for place in drawn for figure in line.cells[place].figures]
    ratios = {own.ratio for own in results}
    title = capitalized((ratios.pop() if len(ratios) == 1 else "ratio") or "estimate")
    axis = drawing.value_axis(title, percent=all(results[0].shares), ratios=[1, *values] if results[0].ratio else ())
    null = 1 if results[0].ratio else 0 if results[0].has("p_value") else None
    panels = [
        _panel(layout, lines, range(place) if place == drawn[0] else (), range(place, end), axis, null)
        for place, end in zip(drawn, [*drawn[1:], len(layout.columns)], strict=True)
    ]
    chart = panels[0] if len(panels) == 1 else alt.hconcat(*panels).resolve_scale(x="shared")
    return drawing.with_notes(chart, layout.notes)


def _layout(source: Any, style: Style) -> tuple[Layout, list[Result]]:
    if not are_fits(source):
        result = Result.of(source, style, INTERVAL)
        result.check_scale()
        drawing.check_marks(source.height)
        if models.is_subgroups(result):
            return models.subgroups_layout(result), [result]
        if not models.is_model(result):
            return intervals_layout(result), [result]
    found = models.models_of(source, style)
    return models.models_layout(found, style), [model.result for model in found]


def _panel(
    layout: Layout, lines: Sequence[Line], left: Sequence[int], right: Sequence[int], axis: Any, null: int | None
) -> Any:
    """The first of the columns on the right is the one that is drawn."""
    alt, column = altair(), layout.columns[right[0]]
    cells = [line.cells[right[0]] for line in lines]
    fields: dict[str, list[Any]] = {
        name: [_value(cell, place, null) for cell in cells] for place, name in enumerate(INTERVAL)
    }
    fields["reference"] = [cell == models.REFERENCE for cell in cells]
    y = alt.Y("order:Q", axis=None, scale=alt.Scale(domain=[len(lines) - 0.4, -0.6], nice=False))
    whole = drawing.chart_of(fields)
    base = whole.encode(y=y)
    fill = alt.when("datum.reference").then(alt.value("white")).otherwise(alt.value(INK))
    layers = [] if null is None else [drawing.null_line(whole, "x", null)]
    layers += [
        base.mark_rule(strokeWidth=1.5, color=INK).encode(x=alt.X("conf_low:Q", **axis), x2="conf_high:Q"),
        base.mark_point(shape="square", size=45, opacity=1, stroke=INK).encode(
            x=alt.X("estimate:Q", **axis), fill=fill
        ),
    ]
    x = -sum(_width(layout, lines, place) for place in left)
    for place in (*left, *right):
        x = _WIDTH + _GAP if place == right[0] else x
        layers += _texts(layout, lines, place, x, y)
        x += _width(layout, lines, place)
    if column.parent is not None:
        heading = drawing.chart_of({"text": [column.parent.label]}).mark_text(fontWeight="bold", fontSize=12)
        layers.append(heading.encode(x=alt.value(_WIDTH / 2), y=alt.value(-0.5 * _LINE), text="text:N"))
    return alt.layer(*layers).properties(width=_WIDTH, height=_LINE * len(lines), view=alt.ViewBackground(stroke=None))


def _value(cell: Cell, place: int, null: int | None) -> float | None:
    if cell == models.REFERENCE:
        return null if place == 0 else None
    return cell.figures[place].value if place < len(cell.figures) else None


def _text(cell: Cell) -> str:
    return f"{cell.printed} ({cell.mark})" if cell.mark.isalpha() else cell.printed + cell.mark


def _width(layout: Layout, lines: Sequence[Line], place: int) -> float:
    widths = (len(_text(line.cells[place])) * _CHARACTER + _INDENT * line.indent * (place == 0) for line in lines)
    return max(len(layout.columns[place].label) * _CHARACTER, *widths) + _GAP


def _texts(layout: Layout, lines: Sequence[Line], place: int, x: float, y: Any) -> list[Any]:
    """A column of the table, under its heading. Bold is no channel, so it takes a layer of its own."""
    alt, first = altair(), place == 0
    fields: dict[str, list[Any]] = {
        "text": [safe(layout.columns[place].label), *(_text(line.cells[place]) for line in lines)],
        "x": [x, *(x + _INDENT * line.indent * first for line in lines)],
        "bold": [True, *(first and line.role == "variable" for line in lines)],
    }
    base = drawing.chart_of(fields).transform_calculate(order="datum.order - 1")
    base = base.encode(y=y, text="text:N")
    return [
        base.transform_filter(test).mark_text(align="left", x=alt.expr("datum.x"), fontWeight=weight)
        for test, weight in (("datum.bold", "bold"), ("!datum.bold", "normal"))
    ]

"""The last of the user's columns across the top, or all estimates in one column."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from surveyframe.errors import SurveyError
from surveyframe.report.layout import Cells, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.result import Result, capitalized

_LAST, _OTHERS = slice(-1, None), slice(-1)


def wide_layout(result: Result) -> Layout:
    """Any estimates, with a column for each value of the last `by` term."""
    if not result.domains or not result.has("estimate"):
        raise SurveyError("wide=True puts the last by= term across the top. Pass estimates that were made with by=.")
    notes, down, across = Footnotes(), _down(result, _OTHERS), across_the_top(result)
    cells = estimate_cells(result, down, across, figures.figures_by_term(result, result.shares), notes)
    return grid(result.domain_title(_OTHERS), down, across, cells, [*figures.in_brackets(result), *notes.lines])


def intervals_layout(result: Result) -> Layout:
    """Any estimates in one column, each with its interval."""
    result = replace(result, style=replace(result.style, show="ci"))
    notes, down = Footnotes(), _down(result, slice(None))
    across = [Entry(("estimate", None), f"{capitalized(result.ratio or 'estimate')} ({result.ci})")] * len(down)
    cells = estimate_cells(result, down, across, figures.figures_by_term(result, result.shares), notes)
    return grid(result.domain_title(), down, across, cells, notes.lines)


def _down(result: Result, domains: slice) -> list[Entry]:
    """Each row's line: its level beneath its term, beneath its domain."""
    labels, down = result.style.labels, []
    of_banners = [result.own[name] for name in ("banner", "group") if result.has(name)]
    varied = [*result.details.values(), *(own.to_list() for own in of_banners if own.n_unique() > 1)]
    one_term = not result.has("term") or result.own["term"].n_unique() == 1
    each = zip(result.domain_keys(domains), result.domain_texts(domains), result.rows, *varied, strict=True)
    for key, text, row, *values in each:
        term = row.get("term") or ""
        path: list[tuple[Hashable, str]] = [(term, labels.name(term) or "Estimate")]
        if key:  # a single term heads all its domains
            path = [*path[: bool(term)], (key, text)] if one_term else [(key, text), *path]
        if details := [value for value in values if value is not None]:
            path.append((tuple(details), ", ".join(labels.value(term, own) for own in details)))
        entry = Entry(path[0][:1], path[0][1], role="variable")
        for part, label in path[1:]:
            entry = Entry((entry.key, part), label, entry)
        down.append(entry)
    return down


def across_the_top(result: Result) -> list[Entry]:
    parent = Entry("across", result.domain_title(_LAST))
    return [Entry(*own, parent) for own in zip(result.domain_keys(_LAST), result.domain_texts(_LAST), strict=True)]


def estimate_cells(
    result: Result, down: Sequence[Entry], across: Sequence[Entry], forms: Sequence[Figure], notes: Footnotes
) -> Cells:
    style = result.style
    cells = {
        (line.key, column.key): figures.estimate_cell(row, form, style.show, style, notes)
        for line, column, row, form in zip(down, across, result.rows, forms, strict=True)
    }
    if len(cells) < len(down):
        raise SurveyError("Several rows of this result belong in one cell. Filter it, or use to_table(wide=False).")
    return cells

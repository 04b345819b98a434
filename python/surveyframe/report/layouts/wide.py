"""The last of the user's columns across the top: the layout of contingency tables, with totals."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from surveyframe.errors import SurveyError
from surveyframe.formula.columns import level_name
from surveyframe.report.layout import Cell, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.result import DETAILS, Result, Row, capitalized

_TOTAL = "Total"
_LAST, _OTHERS, _OUTER = slice(-1, None), slice(None, -1), slice(None, -2)
_TABLE_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "cv", "df", "n"]


def is_contingency_table(result: Result) -> bool:
    return (
        bool(result.domains) and [name for name in result.own.columns if name not in ("fmi", "note")] == _TABLE_COLUMNS
    )


def wide_layout(result: Result) -> Layout:
    """Any estimates, with a column for each value of the last `by` term."""
    if not result.domains or not result.has("estimate"):
        raise SurveyError("wide=True puts the last by= term across the top. Pass estimates that were made with by=.")
    notes, down, across = Footnotes(), _down(result, _OTHERS), _across(result)
    cells = _cells(result, down, across, figures.figures_by_term(result, result.shares), notes)
    return grid(result.domain_title(_OTHERS), down, across, cells, [*figures.in_brackets(result), *notes.lines])


def intervals_layout(result: Result) -> Layout:
    """Any estimates in one column, each with its interval."""
    result = replace(result, style=replace(result.style, show="ci"))
    notes, down = Footnotes(), _down(result, slice(None))
    across = [Entry(("estimate", None), f"{capitalized(result.ratio or 'estimate')} ({result.ci})")] * len(down)
    cells = _cells(result, down, across, figures.figures_by_term(result, result.shares), notes)
    return grid(result.domain_title(), down, across, cells, notes.lines)


def _down(result: Result, domains: slice) -> list[Entry]:
    """Each row's line: its level beneath its term, beneath its domain."""
    labels, down = result.style.labels, []
    varied = [name for name in DETAILS if result.has(name) and (name == "level" or result.own[name].n_unique() > 1)]
    one_term = not result.has("term") or result.own["term"].n_unique() == 1
    for key, text, row in zip(result.domain_keys(domains), result.domain_texts(domains), result.rows, strict=True):
        term = row.get("term") or ""
        path: list[tuple[Hashable, str]] = [(term, labels.name(term) or "Estimate")]
        if key:  # a single term heads all its domains
            path = [*path[: bool(term)], (key, text)] if one_term else [(key, text), *path]
        if details := [level_name(row[name]) for name in varied if row[name] is not None]:
            path.append((tuple(details), ", ".join(labels.value(term, own) for own in details)))
        entry = Entry(path[0][:1], path[0][1], role="variable")
        for part, label in path[1:]:
            entry = Entry((entry.key, part), label, entry)
        down.append(entry)
    return down


def contingency_layout(result: Result) -> Layout:
    """Totals are shown where they mean something: for counts, and along the way that shares add up."""
    outer, inner = result.domain_keys(_OUTER), result.domain_texts(slice(-2, -1))
    parents = [
        Entry(key, text, role="variable") if key else None
        for key, text in zip(outer, result.domain_texts(_OUTER), strict=True)
    ]
    down = [Entry(*own) for own in zip(result.domain_keys(_OTHERS), inner, parents, strict=True)]
    across, corner = _across(result), result.domain_title(_OTHERS)
    if len(result.domains) == 1:
        down, across = [entry._replace(parent=None) for entry in across], [Entry(0, "Estimate")] * len(down)
        corner = result.domain_title()
    lines, columns = [entry.key for entry in down], [entry.key for entry in across]
    by_line, by_column = _sums(result.rows, lines), _sums(result.rows, list(zip(outer, columns, strict=True)))
    are_shares = all(0 <= (row["estimate"] or 0) <= 1 + 1e-9 for row in result.rows)
    ways = {"Row percentages.": by_line, "Column percentages.": by_column}
    way = next((name for name, sums in ways.items() if are_shares and _are_whole(sums)), None)
    percent = are_shares if result.style.percent is None else result.style.percent
    notes, forms = Footnotes(), figures.figures_by_term(result, [percent] * len(down))
    if not are_shares and result.style.digits is None and max(row["estimate"] or 0 for row in result.rows) >= 100:
        forms = [Figure(None)] * len(down)
    cells = _cells(result, down, across, forms, notes)
    by_block = _sums(result.rows, outer)
    jointly = way is None and (not are_shares or _are_whole(by_block))
    with_column = (
        len(set(columns)) > 1 and (way == "Row percentages." or jointly) and not _has_total(result, columns, lines)
    )
    with_line = (way == "Column percentages." or jointly) and not _has_total(
        result, lines, list(zip(outer, columns, strict=True))
    )

    def total(value: float) -> Cell:
        return Cell.of(forms[0]._replace(value=value))

    if with_column:
        across.append(Entry(_TOTAL, _TOTAL, role="total"))
        cells |= {(line, _TOTAL): total(value) for line, value in by_line.items()}
        cells |= {((_TOTAL, key), _TOTAL): total(value) for key, value in by_block.items()}
    if with_line:
        down += [Entry((_TOTAL, key), _TOTAL, parent, "total") for key, parent in zip(outer, parents, strict=True)]
        cells |= {((_TOTAL, key), column): total(value) for (key, column), value in by_column.items()}  # type: ignore[has-type, misc]
    sizes = [Cell.of(Figure(row["n"])) for row in result.rows]
    if way == "Row percentages.":
        across.append(Entry("n", "n", role="base"))
        cells |= {(line, "n"): size for line, size in zip(lines, sizes, strict=True)}
    elif way is not None:
        down += [Entry(("n", key), "n", parent, "base") for key, parent in zip(outer, parents, strict=True)]
        cells |= {(("n", key), column): size for key, column, size in zip(outer, columns, sizes, strict=True)}
    first = (
        f"{way} They are weighted; n is not." if way else "Weighted percentages." if percent else "Estimated counts."
    )
    return grid(corner, down, across, cells, [first, *figures.in_brackets(result), *notes.lines])


def _across(result: Result) -> list[Entry]:
    parent = Entry("across", result.domain_title(_LAST))
    return [Entry(*own, parent) for own in zip(result.domain_keys(_LAST), result.domain_texts(_LAST), strict=True)]


def _cells(
    result: Result, down: Sequence[Entry], across: Sequence[Entry], forms: Sequence[Figure], notes: Footnotes
) -> dict[tuple[Hashable, Hashable], Cell]:
    style = result.style
    cells = {
        (line.key, column.key): figures.estimate_cell(row, form, style.show, style, notes)
        for line, column, row, form in zip(down, across, result.rows, forms, strict=True)
    }
    if len(cells) < len(down):
        raise SurveyError("Several rows of this result belong in one cell. Pass wide=False, or filter it.")
    return cells


def _sums(rows: Sequence[Row], keys: Sequence[Hashable]) -> dict[Hashable, float]:
    """NaN where a part is unknown."""
    sums: dict[Hashable, float] = {}
    for key, row in zip(keys, rows, strict=True):
        sums[key] = sums.get(key, 0) + (float("nan") if row["estimate"] is None else row["estimate"])
    return sums


def _are_whole(sums: dict[Hashable, float]) -> bool:
    known = [total for total in sums.values() if total == total]
    return bool(known) and all(abs(total - 1) < 1e-9 for total in known)


def _has_total(result: Result, parts: Sequence[Hashable], wholes: Sequence[Hashable]) -> bool:
    """Whether the first of each whole's parts is the sum of the others, as with `overall=`."""
    firsts: dict[Hashable, float] = {}
    for whole, row in zip(wholes, result.rows, strict=True):
        firsts.setdefault(whole, row["estimate"] or 0)
    sums = _sums(result.rows, wholes)
    return len(set(parts)) > 1 and not any(abs(sums[key] - 2 * own) > 1e-9 * abs(own) for key, own in firsts.items())

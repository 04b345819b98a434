"""The result of `svy_table`, with totals where they mean something: for counts, and the way that shares add up."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property

from surveyframe.report.layout import Cell, Cells, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.layouts.wide import across_the_top, estimate_cells
from surveyframe.report.result import INTERVAL, Result

_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "cv", "df", "n"]
_INNER, _OUTER = slice(-2, -1), slice(-2)
_NOTES = {
    "row": "Row percentages. They are weighted; n is not.",
    "column": "Column percentages. They are weighted; n is not.",
    "all": "Weighted percentages of the whole.",
    "other": "Weighted percentages.",
    "counts": "Estimated counts.",
}


def is_contingency_table(result: Result) -> bool:
    if not result.domains or [name for name in result.own.columns if name not in ("fmi", "note")] != _COLUMNS:
        return False
    # Means by domain look the same without their `term`, but a line of counts has one n.
    lines = result.domain_keys(slice(-1))
    return _Table(result).are_shares or len(set(zip(lines, result.own["n"], strict=True))) == len(set(lines))


def contingency_layout(result: Result) -> Layout:
    table, notes, style = _Table(result), Footnotes(), result.style
    percent = table.are_shares if style.percent is None else style.percent
    forms = figures.figures_by_term(result, [percent] * len(table.down))
    if not percent and style.digits is None and max(row["estimate"] or 0 for row in result.rows) >= 100:
        forms = [Figure(None)] * len(forms)
    cells = estimate_cells(result, table.down, table.across, forms, notes)
    down, across = table.totals(cells, forms[0])
    kind = [_NOTES[table.kind]] if percent == table.are_shares else []
    lines = [*kind, *figures.in_brackets(result), *notes.lines]
    return grid(table.corner, [*table.down, *down], [*table.across, *across], cells, lines)


class _Table:
    """The last two of the user's columns are the lines and the columns. Any others make blocks of lines."""

    def __init__(self, result: Result) -> None:
        self.result, self.blocks, title = result, result.domain_keys(_OUTER), result.domain_title(_OUTER)
        texts = zip(self.blocks, result.domain_texts(_OUTER), strict=True)
        self.parents = [Entry(key, f"{title}: {text}", role="variable") if key else None for key, text in texts]
        inner = _INNER if len(result.domains) > 1 else slice(None)
        keys, self.corner = result.domain_keys(slice(inner.stop)), result.domain_title(inner)
        self.down = [Entry(*own) for own in zip(keys, result.domain_texts(inner), self.parents, strict=True)]
        self.across = across_the_top(result) if len(result.domains) > 1 else [Entry(0, "Estimate")] * len(keys)
        self.lines = keys
        self.columns = [(block, entry.key) for block, entry in zip(self.blocks, self.across, strict=True)]
        self.are_shares = all(0 <= (row[name] or 0) <= 1 + 1e-9 for row in result.rows for name in INTERVAL)

    def sums(self, keys: Sequence[Hashable]) -> dict[Hashable, float]:
        """NaN where a part is unknown."""
        sums: dict[Hashable, float] = {}
        for key, row in zip(keys, self.result.rows, strict=True):
            sums[key] = sums.get(key, 0) + (math.nan if row["estimate"] is None else row["estimate"])
        return sums

    @cached_property
    def kind(self) -> str:
        if not self.are_shares:
            return "counts"
        for kind, keys in (("row", self.lines), ("column", self.columns), ("all", self.blocks)):
            known = [total for total in self.sums(keys).values() if not math.isnan(total)]
            if known and all(abs(total - 1) < 1e-9 for total in known):
                return kind
        return "other"

    def _has_overall_line(self) -> bool:
        """Whether the first line is the sum of the others, and has all their rows, as with `overall=`."""
        firsts: dict[Hashable, float] = {}
        for column, row in zip(self.columns, self.result.rows, strict=True):
            firsts.setdefault(column, row["estimate"] or 0)
        sums = self.sums(self.columns)
        doubled = not any(abs(sums[key] - 2 * first) > 1e-9 * abs(first) for key, first in firsts.items())
        return doubled and (self.result.own["n"].n_unique() > 1 or self.down[0].label == "Overall")

    def totals(self, cells: Cells, form: Figure) -> tuple[list[Entry], list[Entry]]:
        """The further lines and columns. Their figures are added to `cells`."""
        kind, down, across = self.kind, [], []
        by_line, by_column, by_block = self.sums(self.lines), self.sums(self.columns), self.sums(self.blocks)
        if kind in ("row", "all", "counts") and len(self.result.domains) > 1:
            across.append(Entry("total", "Total", role="total"))
            for line, block in zip(self.lines, self.blocks, strict=True):
                cells[line, "total"] = Cell.of(form._replace(value=by_line[line]))
                cells[("total", block), "total"] = Cell.of(form._replace(value=by_block[block]))
        if kind in ("column", "all") or (kind == "counts" and not self._has_overall_line()):
            for (block, column), parent in zip(self.columns, self.parents, strict=True):
                down.append(Entry(("total", block), "Total", parent, "total"))
                cells[("total", block), column] = Cell.of(form._replace(value=by_column[block, column]))
        sizes = [Cell.of(Figure(row["n"])) for row in self.result.rows]
        if kind == "row":
            across.append(Entry("n", "n", role="base"))
            cells |= {(line, "n"): size for line, size in zip(self.lines, sizes, strict=True)}
        elif kind == "column":
            for (block, column), parent, size in zip(self.columns, self.parents, sizes, strict=True):
                down.append(Entry(("n", block), "n", parent, "base"))
                cells[("n", block), column] = size
        return down, across

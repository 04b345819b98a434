"""What the layouts share: decimals, an estimate's cell, and the marks for flags and notes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from statistics import median_high

from surveyframe.report.layout import Cell, Figure, Footnotes
from surveyframe.report.result import INTERVAL, Result, Row, Style, capitalized, is_ratio

_STANDARDS = "NCHS standards of reliability"
SUPPRESSED = f"Not shown: the estimate does not meet {_STANDARDS}."
UNRELIABLE = f"The estimate does not meet {_STANDARDS}."
REVIEW = f"Needs review under {_STANDARDS}: it is 0% or 100%, or has fewer than 8 degrees of freedom."
# The cells themselves show these.
_EVIDENT = ("no cv for an estimate of 0", "the reference")


def decimals_for(size: float) -> int:
    """Enough for two significant digits of `size`."""
    return min(max(1 - math.floor(math.log10(size)), 0), 12) if 0 < size < math.inf else 0


def _error(row: Row) -> float:
    """On the estimate's own scale, which an odds ratio's standard error is not; 0 if it is only rounding."""
    low, high = row.get("conf_low"), row.get("conf_high")
    error = row.get("std_error") if low is None or high is None else (high - low) / 4
    return error if error and error > 1e-9 * abs(row.get("estimate") or 0) else 0


def steady_decimals(rows: Sequence[Row], style: Style, *, percent: bool = False, ratio: bool = False) -> int:
    """One number of decimals for all these rows: two digits of a usual error, and enough to tell any limits apart."""
    if style.digits is not None:
        return style.digits
    errors = [error * (100 if percent else 1) for error in map(_error, rows) if error]
    if not errors:
        sizes = [abs(row.get("estimate") or 0) for row in rows]
        whole = all(abs(size - round(size)) <= 1e-9 * size for size in sizes if math.isfinite(size))
        return 1 if percent else 2 if ratio else 0 if whole else decimals_for(max(sizes) / 100)
    usual = decimals_for(median_high(errors))
    if percent:
        return max(1, usual - 1)
    return 2 if ratio else max(usual, min(decimals_for(4 * min(errors)) - 1, usual + 3))


def _for_ratio(row: Row, decimals: int) -> int:
    """More, in a row that would read 1.09 (1.09, 1.09). The ratio for one unit of a number often does."""
    figures = [row.get(name) for name in INTERVAL]
    if None in figures or not _error(row):
        return decimals
    tried = range(decimals, decimals + 4)
    return next((count for count in tried if len({round(own, count) for own in figures}) == 3), tried[-1])  # type: ignore[arg-type]


def figures_by_term(result: Result, shares: Sequence[bool]) -> list[Figure]:
    """By row, how to print its figures, which is the same throughout a term."""
    measures = [None if result.ratio else row.get("measure") for row in result.rows]
    keys = [(row.get("term"), *key) for row, *key in zip(result.rows, measures, shares, strict=True)]
    terms: dict[tuple[Hashable, ...], list[Row]] = {}
    for key, row in zip(keys, result.rows, strict=True):
        terms.setdefault(key, []).append(row)
    forms = {
        key: Figure(
            None,
            steady_decimals(rows, result.style, percent=bool(key[-1]), ratio=bool(result.ratio)),
            "percent" if key[-1] else "number",
        )
        for key, rows in terms.items()
    }
    return [forms[key] for key in keys]


def filled(form: Figure, row: Row, names: Iterable[str]) -> list[Figure]:
    return [form._replace(value=row.get(name)) for name in names]


def p_value(value: float | None) -> Cell:
    return Cell.of(Figure(value, 3, "p"))


def is_suppressed(row: Row, style: Style) -> bool:
    return row.get("reliability") == "suppress" and style.unreliable == "suppress"


def note_mark(row: Row, notes: Footnotes) -> str:
    text = "; ".join(part for part in (row.get("note") or "").split("; ") if part not in _EVIDENT)
    return notes.mark(f"{capitalized(text)}.") if text else ""


def estimate_cell(row: Row, form: Figure, show: str | None, style: Style, notes: Footnotes, letters: str = "") -> Cell:
    """The estimate, with its "ci" or "se" in brackets, as its flag allows."""
    if is_suppressed(row, style):
        return Cell(notes.mark(SUPPRESSED, "*"))
    flag = {"suppress": (UNRELIABLE, "*"), "review": (REVIEW, "\N{DAGGER}")}.get(row.get("reliability") or "")
    marks = [letters, notes.mark(*flag) if flag else "", note_mark(row, notes)]
    if style.digits is None and is_ratio(row.get("measure")):
        form = form._replace(decimals=_for_ratio(row, form.decimals))
    beside = {None: (), "se": ("std_error",), "ci": ("conf_low", "conf_high")}[show]
    return Cell.of(*filled(form, row, ("estimate", *beside)), mark=" ".join(filter(None, marks)))


def in_brackets(result: Result) -> list[str]:
    """The note that says what `show` added."""
    show = result.style.show
    return [] if show is None else [f"In brackets: {result.ci if show == 'ci' else 'standard error'}."]

"""Layouts as the sheets of an Excel workbook. Each figure has a cell of its own, formatted to read as in print."""

import io
import math
import os
import re
import shutil
import tempfile
import textwrap
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from surveyframe.errors import LimitError, SurveyError
from surveyframe.interface.extras import optional
from surveyframe.report.layout import LARGEST_PLAIN, SMALLEST_P, Cell, Figure, Layout, Line

# Excel's own limits.
_NAME_LENGTH = 31
_MOST_COLUMNS = 16_384
_MOST_CHARACTERS = 32_767
# In characters and points.
_WIDEST_TEXT = 55
_WIDEST_HEADING = 16
_LINE_HEIGHT = 15
_ROLES: dict[str, dict[str, Any]] = {"variable": {"bold": True}, "total": {"bold": True}, "base": {"italic": True}}
_RULE = {"left": 1, "left_color": "#BFBFBF"}
_HEADER = {"bold": True, "text_wrap": True, "align": "center", "valign": "bottom", "bg_color": "#F2F2F2"}


def write_workbook(sheets: Mapping[Any, Layout], path: Path) -> None:
    content = io.BytesIO()
    with optional("xlsxwriter", "tables").Workbook(content, {"in_memory": True}) as book:
        formats = _Formats(book)
        for name, layout in zip(_sheet_names(sheets), sheets.values(), strict=True):
            _Sheet(book.add_worksheet(name), layout, formats).write()
    try:
        _replace(path.resolve(), content.getvalue())
    except OSError as error:
        raise SurveyError(
            f"Cannot write {str(path)!r}: {error.strerror}. Close it if it is open, or choose another path."
        ) from error


def _replace(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(13, "Permission denied")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _sheet_names(names: Iterable[Any]) -> list[str]:
    """As near as Excel allows: short, distinct in any letter case, and without its reserved characters."""
    taken, allowed = {"history"}, []
    for name in names:
        stem = own = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", str(name))[:_NAME_LENGTH].strip("' ") or "Table"
        number = 1
        while own.lower() in taken:
            number += 1
            own = f"{stem[: _NAME_LENGTH - len(str(number)) - 3]} ({number})"
        taken.add(own.lower())
        allowed.append(own)
    return allowed


def number_format(figure: Figure) -> str:
    value, decimals = figure.value or 0, "." + "0" * figure.decimals if figure.decimals else ""
    if figure.kind == "p":
        return f'[<{SMALLEST_P}]"<{SMALLEST_P}";0{decimals}'
    digits = "0.00E+00" if abs(value) >= LARGEST_PLAIN else f"#,##0{decimals}" + "%" * (figure.kind == "percent")
    before, after = (f'"{text}"' if text else "" for text in (figure.before, figure.after))
    sign = "-" if figure.digits.strip("0.,%") and value < 0 else ""
    return f"{before}{digits}{after};{before}{sign}{digits}{after}" if value < 0 else f"{before}{digits}{after}"


class _Formats:
    def __init__(self, book: Any) -> None:
        self.book = book
        self.made: dict[tuple[Any, ...], Any] = {}

    def __call__(self, **properties: Any) -> Any:
        key = tuple(properties.items())
        if key not in self.made:
            self.made[key] = self.book.add_format(properties)
        return self.made[key]


class _Sheet:
    """A column of the layout takes a column of the sheet for each of its figures, and one for its marks."""

    def __init__(self, sheet: Any, layout: Layout, formats: _Formats) -> None:
        self.sheet, self.layout, self.formats = sheet, layout, formats
        columns = [[line.cells[place] for line in layout.lines] for place in range(len(layout.columns))]
        self.figures = [max([1, *(len(cell.figures) for cell in cells)]) for cells in columns]
        widths = [_widths(cells, count) for cells, count in zip(columns, self.figures, strict=True)]
        self.starts = list(accumulate(map(len, widths), initial=0))
        if self.starts[-1] > _MOST_COLUMNS:
            raise LimitError(f"A sheet holds {_MOST_COLUMNS:,} columns. Pass wide=False, or use fewer groups.")
        self.widths = [width for own in widths for width in own]
        for place, column in enumerate(layout.columns):
            self._widen(place, place, column.label)
        for label, first, last in layout.spans():
            self._widen(first, last, label)
        #: The sheet's columns that have a rule on their left.
        self.ruled = {self.starts[place] for _, first, last in layout.spans() for place in (first, last + 1)} - {0}

    def _width(self, first: int, last: int) -> float:
        return sum(self.widths[self.starts[first] : self.starts[last + 1]])

    def _widen(self, first: int, last: int, heading: str) -> None:
        """So that it wraps between words, and seldom."""
        longest = max(map(len, heading.split()), default=0)
        needed = min(max(longest, min(len(heading.split("\n")[0]), _WIDEST_HEADING)), _WIDEST_TEXT) + 2.5
        for place in range(first, last + 1) if (lack := needed - self._width(first, last)) > 0 else ():
            self.widths[self.starts[place]] += lack / (last - first + 1)

    def write(self) -> None:
        layout, sheet, row = self.layout, self.sheet, 0
        last = len(layout.columns) - 1
        for place, width in enumerate(self.widths):
            sheet.set_column(place, place, width)
        if layout.title is not None:
            self._text(0, 0, layout.title, bold=True, font_size=13)
            row = 2
        top = row
        if spans := layout.spans():
            for place in range(self.starts[-1]):
                self._text(row, place, "", **_HEADER, top=1)
            self._headings(row, spans, top=1, bottom=1)
            row += 1
        headings = [(column.label, place, place) for place, column in enumerate(layout.columns)]
        self._headings(row, headings, top=int(not spans), bottom=1)
        sheet.freeze_panes(row + 1, 1)
        sheet.repeat_rows(top, row)
        for number, line in enumerate(layout.lines, start=1):
            self._line(row + number, line, bottom=int(number == len(layout.lines)))
        for number, note in enumerate(layout.notes, start=row + len(layout.lines) + 2):
            self._merged(number, 0, last, note, text_wrap=True, valign="top", font_size=9)
            sheet.set_row(number, 13 * math.ceil(len(note) / self._width(0, last) / 1.15))
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        if self._width(0, last) > 100:
            sheet.set_landscape()

    def _headings(self, row: int, headings: Iterable[tuple[str, int, int]], **borders: int) -> None:
        most = 1
        for label, first, last in headings:
            align = "left" if self.layout.columns[first].role == "text" else "center"
            align = "right" if self.starts[last + 1] - self.starts[first] == 1 and align == "center" else align
            self._merged(row, first, last, label, **{**_HEADER, "align": align}, **borders)
            most = max(most, _lines(label, self._width(first, last)))
        self.sheet.set_row(row, _LINE_HEIGHT * most + 3)

    def _line(self, row: int, line: Line, **borders: int) -> None:
        for place, cell in enumerate(line.cells):
            start, is_text = self.starts[place], self.layout.columns[place].role == "text"
            role = line.role if place == 0 or line.role != "variable" else "plain"
            looks = {**_ROLES.get(role, {}), **borders, "valign": "top"}
            for column in range(start, self.starts[place + 1]):
                self._text(row, column, "", **looks)
            if is_text:
                self._text(
                    row, start, cell.printed, **looks, align="left", indent=line.indent * (place == 0), text_wrap=True
                )
            elif cell.text:
                self._text(row, start, cell.text, **looks, align="right")
            for column, figure in enumerate(cell.figures, start=start):
                self._figure(
                    row, column, figure, **looks, align="left" if column > start and figure.after != "," else "right"
                )
            if cell.mark:
                self._text(row, start + self.figures[place], cell.mark, **looks, font_size=9, font_color="#1F4E79")
        if (count := _lines(line.cells[0].printed, self.widths[0] - 2 * line.indent)) > 1:
            self.sheet.set_row(row, _LINE_HEIGHT * count)

    def _figure(self, row: int, column: int, figure: Figure, **looks: Any) -> None:
        if figure.known:
            self.sheet.write_number(
                row, column, figure.value, self._format(column, **looks, num_format=number_format(figure))
            )
        else:
            self._text(row, column, figure.before + figure.digits + figure.after, **looks)

    def _format(self, column: int | None, **looks: Any) -> Any:
        return self.formats(**looks, **(_RULE if column in self.ruled else {}))

    def _merged(self, row: int, first: int, last: int, text: str, **looks: Any) -> None:
        start, end = self.starts[first], self.starts[last + 1] - 1
        if end > start:
            self.sheet.merge_range(row, start, row, end, "", self._format(None, **looks))
        self._text(row, start, text, **looks)

    def _text(self, row: int, column: int, text: str, **looks: Any) -> None:
        """Never `write`, which makes formulas and links of what looks like them."""
        if len(text) > _MOST_CHARACTERS:
            raise LimitError(f"A cell holds {_MOST_CHARACTERS:,} characters. Shorten {text[:30]!r}... with labels=.")
        if not text:
            self.sheet.write_blank(row, column, None, self._format(column, **looks))
        elif text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take that for its own XML
            self.sheet.write_string(row, column, f"{text} ", self._format(column, **looks))
        else:
            self.sheet.write_string(row, column, text, self._format(column, **looks))


def _widths(cells: Iterable[Cell], figures: int) -> list[float]:
    widths = [0.0] * (figures + 1)
    for cell in cells:
        texts = [figure.before + figure.digits + figure.after for figure in cell.figures] or [cell.text + "  "]
        for place, text in (*enumerate(texts), *[(figures, cell.mark)] * bool(cell.mark)):
            widths[place] = max(widths[place], min(len(text), _WIDEST_TEXT) + (1 if place < figures and place else 2))
    return widths if widths[-1] else widths[:-1]


def _lines(text: str, width: float) -> int:
    return sum(max(len(textwrap.wrap(part, max(int(width - 1), 1))), 1) for part in text.split("\n"))

"""A layout as a great_tables table, which gives HTML and LaTeX. Importing this needs the extra `tables`."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl
from great_tables import GT
from great_tables._gt_data import FormatFns
from great_tables._text import BaseText

from surveyframe.report.layout import Cell, Layout, Line

_BOLD, _ITALIC = ("variable", "total"), ("base",)
_UNBROKEN = 35
_MACROS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"},
    **{"\N{DAGGER}": "dagger", "\N{EURO SIGN}": "euro", "\N{HORIZONTAL ELLIPSIS}": "ellipsis", "\N{BULLET}": "bullet"},
}
_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon", "theta", "kappa", "mu", "pi", "rho", "sigma", "tau", "chi")
# pdfTeX stops at these.
_MATH = {
    **{"\N{MINUS SIGN}": "-", "\N{GREATER-THAN OR EQUAL TO}": r"\geq", "\N{LESS-THAN OR EQUAL TO}": r"\leq"},
    **{"\N{NOT EQUAL TO}": r"\neq", "\N{ALMOST EQUAL TO}": r"\approx", "\N{INFINITY}": r"\infty"},
    **{unicodedata.lookup(f"GREEK SMALL LETTER {name}"): f"\\{name}" for name in _GREEK},
}
_LATEX = str.maketrans(
    {character: macro if macro[0] == "\\" else f"\\text{macro}{{}}" for character, macro in _MACROS.items()}
    | {character: f"\\ensuremath{{{macro}}}" for character, macro in _MATH.items()}
    | {chr(code): " " for code in (*range(32), 127, *range(0x2000, 0x200C), 0x202F)}
)


def _latex(text: str) -> str:
    """At the start of a line, `[` and `*` would be read as part of the line break before it."""
    return re.sub(r"^(?=\s*[\[*])|(?<=-)(?=-)", "{}", text.translate(_LATEX))


@dataclass
class _Text(BaseText):
    """Text that stays text. In a heading, it may have several lines."""

    text: str
    stacked: bool = False

    def to_html(self) -> str:
        return html.escape(self.text).replace("\n", "<br>")

    def to_latex(self) -> str:
        if self.stacked and "\n" in self.text:
            return "\\shortstack{" + "\\\\".join(map(_latex, self.text.split("\n"))) + "}"
        return _latex(self.text)


def _as_html(cell: Cell, line: Line, place: int) -> str:
    text = html.escape(cell.printed)
    if text and (line.role in _ITALIC or (line.role in _BOLD and place == 0)):
        text = f"<em>{text}</em>" if line.role in _ITALIC else f"<strong>{text}</strong>"
    if place == 0 and (line.indent or line.role != "plain"):
        wrap = "nowrap" if len(cell.text) <= _UNBROKEN else "normal"
        return f'<span style="display:block;white-space:{wrap};padding-left:{line.indent}em">{text}</span>'
    text += f"<sup>&nbsp;{html.escape(cell.mark)}</sup>" if cell.mark else ""
    return f'<span style="white-space:nowrap">{text}</span>' if len(cell.figures) > 1 else text


def _as_latex(cell: Cell, line: Line, place: int) -> str:
    text = _latex(cell.printed)
    if text and (line.role in _ITALIC or (line.role in _BOLD and place == 0)):
        text = f"\\textit{{{text}}}" if line.role in _ITALIC else f"\\textbf{{{text}}}"
    if place == 0 and line.indent:
        return f"\\hspace*{{{line.indent}em}}{text}"
    return f"{text}\\textsuperscript{{\\,{_latex(cell.mark)}}}" if cell.mark else text


class Table(GT):
    """It keeps its layout for `to_excel`."""

    layout: Layout


def _drawn(layout: Layout, place: int, draw: Callable[[Cell, Line, int], str]) -> dict[str, str]:
    return {_plain(line, place): draw(line.cells[place], line, place) for line in layout.lines}


def _plain(line: Line, place: int) -> str:
    """The cell as the table's data holds it. Cells that are drawn differently differ here too."""
    cell = line.cells[place]
    emphasis = "\N{WORD JOINER}" * (2 if line.role in _ITALIC else line.role in _BOLD and place == 0)
    return "\N{EM SPACE}" * (line.indent if place == 0 else 0) + f"{cell.printed} {cell.mark}".rstrip() + emphasis


def printed(layout: Layout) -> Table:
    # Users' names could not all serve as column ids.
    ids = [f"c{place}" for place in range(len(layout.columns))]
    data = {name: [_plain(line, place) for line in layout.lines] for place, name in enumerate(ids)}
    table = Table(pl.DataFrame(data, schema=dict.fromkeys(ids, pl.String)))
    object.__setattr__(table, "layout", layout)
    for place, name in enumerate(ids):
        formats = {"default": _drawn(layout, place, _as_html), "latex": _drawn(layout, place, _as_latex)}
        formats["html"] = formats["default"]
        table = table.fmt(FormatFns(**{kind: texts.__getitem__ for kind, texts in formats.items()}), name)  # type: ignore[arg-type]
    columns = dict(zip(ids, layout.columns, strict=True))
    table = table.cols_label({name: _Text(column.label, stacked=True) for name, column in columns.items()})
    for label, first, last in layout.spans():
        table = table.tab_spanner(_Text(label), ids[first : last + 1], id=f"s{first}")
    table = table.cols_align("right").cols_align("center", _centred(layout, ids))
    table = table.cols_align("left", [name for name, column in columns.items() if column.role == "text"])
    for note in layout.notes:
        table = table.tab_source_note(_Text(note))  # type: ignore[arg-type]
    table = table.opt_horizontal_padding(2).tab_options(
        table_font_size="14px",
        data_row_padding="4px",
        column_labels_font_weight="bold",
        source_notes_font_size="12px",
        table_body_hlines_style="none",
    )
    return table if layout.title is None else table.tab_header(_Text(layout.title))  # type: ignore[arg-type]


def _centred(layout: Layout, ids: Sequence[str]) -> list[str]:
    """The columns with brackets or marks, whose digits cannot line up on the right."""
    uneven = {
        place for line in layout.lines for place, cell in enumerate(line.cells) if len(cell.figures) > 1 or cell.mark
    }
    for _, first, last in layout.spans():
        uneven |= set(range(first, last + 1)) if uneven & set(range(first, last + 1)) else set()
    return [ids[place] for place in sorted(uneven)]

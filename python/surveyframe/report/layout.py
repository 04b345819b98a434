"""A table laid out, with its numbers still numbers. HTML, LaTeX, Excel and the forest plot all draw this."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from surveyframe.errors import LimitError

MAX_CELLS = 100_000
NOTHING = "\N{EM DASH}"
MINUS = "\N{MINUS SIGN}"
SMALLEST_P = 0.001
#: Beyond this a float has no more digits to print.
LARGEST_PLAIN = 1e15


class Figure(NamedTuple):
    value: float | None
    decimals: int = 0
    kind: Literal["number", "percent", "p"] = "number"
    before: str = ""
    after: str = ""

    @property
    def known(self) -> bool:
        return self.value is not None and math.isfinite(self.value)

    @property
    def digits(self) -> str:
        if self.value is None or not self.known:
            return NOTHING
        if self.kind == "p" and self.value < SMALLEST_P:
            return f"<{SMALLEST_P}"
        if abs(self.value) >= LARGEST_PLAIN:
            return f"{self.value:.2e}"
        return f"{self.value:z,.{self.decimals}{'%' if self.kind == 'percent' else 'f'}}".replace("-", MINUS)


class Cell(NamedTuple):
    """Text, or figures. `mark` follows as a superscript: significance letters and references to notes."""

    text: str = ""
    figures: Sequence[Figure] = ()
    mark: str = ""

    @classmethod
    def of(cls, first: Figure, *bracketed: Figure, mark: str = "") -> "Cell":
        """As in "1.2", "1.2 (0.3)" and "1.2 (0.9, 1.6)"."""
        if not first.known:
            return cls(NOTHING, mark=mark)
        if not any(figure.known for figure in bracketed):
            return cls(figures=[first], mark=mark)
        last = len(bracketed) - 1
        others = [
            figure._replace(before="(" * (place == 0), after=")" if place == last else ",")
            for place, figure in enumerate(bracketed)
        ]
        return cls(figures=[first, *others], mark=mark)

    @classmethod
    def between(cls, low: Figure, high: Figure) -> "Cell":
        return cls(figures=[low._replace(after=" to"), high]) if low.known or high.known else cls(NOTHING)

    @property
    def printed(self) -> str:
        return self.text + " ".join(figure.before + figure.digits + figure.after for figure in self.figures)


#: By the keys of their line and their column.
Cells: TypeAlias = dict[tuple[Hashable, Hashable], Cell]


class Entry(NamedTuple):
    """A line or a column. Its parent is the heading that it stands beneath."""

    key: Hashable
    label: str
    parent: "Entry | None" = None
    role: Literal["plain", "variable", "total", "base", "text"] = "plain"

    @property
    def lineage(self) -> "list[Entry]":
        return [self] if self.parent is None else [*self.parent.lineage, self]


class Line(NamedTuple):
    cells: Sequence[Cell]
    indent: int = 0
    role: str = "plain"


@dataclass
class Layout:
    columns: Sequence[Entry]
    lines: Sequence[Line]
    notes: Sequence[str] = ()
    title: str | None = None

    def spans(self) -> list[tuple[str, int, int]]:
        """Each heading over several columns, with its first and last."""
        spans: list[tuple[str, int, int]] = []
        for place, column in enumerate(self.columns):
            if column.parent is None:
                continue
            if place and self.columns[place - 1].parent == column.parent:
                spans[-1] = (*spans[-1][:2], place)
            else:
                spans.append((": ".join(entry.label for entry in column.parent.lineage), place, place))
        return spans


def grid(
    corner: str,
    down: Iterable[Entry],
    across: Iterable[Entry],
    cells: Cells,
    notes: Sequence[str],
) -> Layout:
    """Entries may repeat; a parent gets a line above its children."""
    columns, lines = list({entry.key: entry for entry in across}.values()), []
    children: dict[Hashable, dict[Hashable, Entry]] = {}
    for entry in (own for last in down for own in last.lineage):
        children.setdefault(entry.parent and (entry.parent.key,), {}).setdefault(entry.key, entry)
    check_cells(sum(map(len, children.values())) * len(columns))

    def add(entries: Mapping[Hashable, Entry], indent: int) -> None:
        for entry in entries.values():
            own = [cells.get((entry.key, column.key), Cell()) for column in columns]
            lines.append(Line([Cell(entry.label), *own], indent, entry.role))
            add(children.get((entry.key,), {}), indent + 1)

    add(children.get(None, {}), 0)
    return Layout([Entry(None, corner, role="text"), *columns], lines, notes)


def check_cells(count: int, most: int = MAX_CELLS) -> None:
    if count > most:
        raise LimitError(f"A table is limited to {most:,} cells. Filter the result, or write it with write_csv.")


@dataclass
class Footnotes:
    """Gives each note a mark when it is first used."""

    marks: dict[str, str] = field(default_factory=dict)

    def mark(self, text: str, symbol: str | None = None) -> str:
        if text not in self.marks:
            rounds, place = divmod(sum(mark.isalpha() for mark in self.marks.values()), 26)
            self.marks[text] = symbol or chr(ord("a") + place) * (rounds + 1)
        return self.marks[text]

    @property
    def lines(self) -> list[str]:
        return [f"{mark} {text}" if mark in "*\N{DAGGER}" else f"({mark}) {text}" for text, mark in self.marks.items()]

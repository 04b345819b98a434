"""A tab book: the banner across the top with its letters, and each question with its total and bases."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from surveyframe.report.layout import Cell, Cells, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.result import Result, Row

_BASES = {"n": "Unweighted base", "n_weighted": "Weighted base"}
_ALIKE = 0.02
_SMALLEST = f"Where a base serves several questions, it is their smallest; they differ by at most {_ALIKE:.0%}."
_KINDS = {
    "column share": "Percentages are weighted, and within each group.",
    "row share": "Percentages are weighted, and within each answer.",
    "cell share": "Percentages are weighted, and of everyone.",
}


def is_tab_book(result: Result) -> bool:
    return result.has("term", "level", "banner", "group", "estimate", "measure", "n")


@dataclass
class _Question:
    heading: Entry
    lines: dict[Hashable, Entry] = field(default_factory=dict)
    #: By column: the sum of its levels' shares, and its bases.
    sums: dict[Hashable, float] = field(default_factory=dict)
    bases: dict[Hashable, dict[str, float]] = field(default_factory=dict)

    @property
    def is_one_line(self) -> bool:
        return self.heading.key in self.lines

    @property
    def sizes(self) -> list[float]:
        return [size for bases in self.bases.values() for size in bases.values()]


def tab_book_layout(result: Result) -> Layout:
    style, notes = result.style, Footnotes()
    forms = figures.figures_by_term(result, [row["measure"] != "mean" for row in result.rows])
    if style.digits is None:  # no error stands beside a mean, so it gets one digit of that, and not two
        forms = [form._replace(decimals=max(form.decimals - (form.kind == "number"), 0)) for form in forms]
    questions: dict[Hashable, _Question] = {}
    across: dict[Hashable, Entry] = {}
    cells: Cells = {}
    for (heading, line), row, form, letters in zip(_lines(result), result.rows, forms, _letters(result), strict=True):
        column = across.setdefault((row["banner"], row["group"]), _column(result, row))
        cells[line.key, column.key] = figures.estimate_cell(row, form, style.show, style, notes, letters)
        question = questions.setdefault(heading.key, _Question(heading))
        question.lines[line.key] = line
        bases = {name: row[name] for name in _BASES if name in row}
        if row["measure"] == "row share":
            for name, size in bases.items():
                cells.setdefault((line.key, name), Cell.of(Figure(size)))
            continue
        question.bases[column.key] = bases
        if row["level"] is not None and not row.get("multiple") and row["estimate"] is not None:
            question.sums[column.key] = question.sums.get(column.key, 0) + row["estimate"]
    down, runs = [], _on_one_base(questions.values())
    for run in runs:
        down += [
            line for question in run for line in (*question.lines.values(), *_total(question, cells, style.digits))
        ]
        down += _bases(run, cells)
    columns = list(across.values())
    if any(row["measure"] == "row share" for row in result.rows):
        columns += [Entry(name, label, role="base") for name, label in _BASES.items() if result.has(name)]
    lines = [
        *_general_notes(result),
        *[_SMALLEST] * any(map(_has_several_bases, runs)),
        *figures.in_brackets(result),
        *notes.lines,
    ]
    if not style.transpose:
        return grid("", down, columns, cells, lines)
    columns.sort(key=lambda entry: entry.role != "plain")  # a total row comes last
    flipped = {(column, line): cell for (line, column), cell in cells.items()}
    return grid("", [entry._replace(label=entry.label.replace("\n", " ")) for entry in columns], down, flipped, lines)


def _lines(result: Result) -> Iterator[tuple[Entry, Entry]]:
    """By row: its question, and its own line, which for a mean or a condition is the question's."""
    labels, title = result.style.labels, result.domain_title()
    for key, text, row in zip(result.domain_keys(), result.domain_texts(), result.rows, strict=True):
        term, level = row["term"], row["level"]
        domain = Entry(key, f"{title}: {text}", role="variable") if key else None
        heading = Entry((key, term), labels.name(term) + ", mean" * (row["measure"] == "mean"), domain, "variable")
        if level is None:
            yield heading, heading
        else:
            label = labels.name(level) if row.get("multiple") else labels.value(term, level)
            yield heading, Entry((key, term, level), label, heading)


def _column(result: Result, row: Row) -> Entry:
    key, labels = (row["banner"], row["group"]), result.style.labels
    if key == ("Overall", "Overall"):
        return Entry(key, "Total", role="total")
    letter = f"\n({row['letter']})" if row.get("letter") else ""
    return Entry(key, labels.value(*key) + letter, Entry(key[:1], labels.name(key[0]), role="variable"))


def _letters(result: Result) -> list[str]:
    """A comparison with a suppressed cell would tell of that cell, so it is left out."""
    lines = [
        (key, row["term"], row["level"], row["banner"])
        for key, row in zip(result.domain_keys(), result.rows, strict=True)
    ]
    pairs = list(zip(lines, result.rows, strict=True))
    hidden = {(line, row.get("letter")) for line, row in pairs if figures.is_suppressed(row, result.style)}
    separator = " " if any(len(row.get("letter") or "") > 1 for row in result.rows) else ""
    return [
        separator.join(letter for letter in (row.get("letters") or "").split() if (line, letter) not in hidden)
        for line, row in pairs
    ]


def _on_one_base(questions: Iterable[_Question]) -> list[list[_Question]]:
    """Runs of one-line questions whose bases are alike, as in a table of indicators."""
    runs: list[list[_Question]] = []
    for question in questions:
        if runs and _are_alike([*runs[-1], question]):
            runs[-1].append(question)
        else:
            runs.append([question])
    return runs


def _are_alike(run: Sequence[_Question]) -> bool:
    first, last = run[0], run[-1]
    if not (first.is_one_line and last.is_one_line) or first.heading.parent != last.heading.parent:
        return False
    by_column = zip(*(question.sizes for question in run), strict=False)
    return first.bases.keys() == last.bases.keys() and all(max(own) <= (1 + _ALIKE) * min(own) for own in by_column)


def _has_several_bases(run: Sequence[_Question]) -> bool:
    return len({tuple(map(round, question.sizes)) for question in run}) > 1


def _total(question: _Question, cells: Cells, digits: int | None) -> list[Entry]:
    """Its line, if the shares add up to 1. The figures are added to `cells`."""
    if not any(abs(total - 1) < 1e-9 for total in question.sums.values()):
        return []
    key, decimals = (question.heading.key, "total"), 1 if digits is None else digits
    cells |= {(key, column): Cell.of(Figure(total, decimals, "percent")) for column, total in question.sums.items()}
    return [Entry(key, "Total", question.heading, "total")]


def _bases(run: Sequence[_Question], cells: Cells) -> Iterator[Entry]:
    """Their lines. The figures are added to `cells`."""
    last = run[-1]
    for name in next(iter(last.bases.values()), ()):
        key = (last.heading.key, name)
        cells |= {(key, column): Cell.of(Figure(min(own.bases[column][name] for own in run))) for column in last.bases}
        yield Entry(key, _BASES[name], last.heading.parent if last.is_one_line else last.heading, "base")


def _general_notes(result: Result) -> list[str]:
    notes = [text for kind, text in _KINDS.items() if any(row["measure"] == kind for row in result.rows)]
    if any(row.get("multiple") for row in result.rows):
        notes.append("Where more than one answer was allowed, percentages may add up to more than 100.")
    if result.has("letters", "alpha") and any(row.get("letter") for row in result.rows):
        notes.append(
            "A capital letter marks an estimate that is significantly higher than that of the group with this letter "
            f"(p < {result.rows[0]['alpha']:g}, two-sided design-based t test, not adjusted for multiple comparisons)."
        )
    return notes

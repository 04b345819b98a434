"""A tab book: the banner across the top with its letters, and each question with its total and bases."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from surveyframe.report.layout import Cell, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.result import Result, Row

_BASES = {"n": "Unweighted base", "n_weighted": "Weighted base"}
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


def tab_book_layout(result: Result) -> Layout:
    style, notes = result.style, Footnotes()
    forms = figures.figures_by_term(result, [row["measure"] != "mean" for row in result.rows])
    questions: dict[Hashable, _Question] = {}
    across: dict[Hashable, Entry] = {}
    cells: dict[tuple[Hashable, Hashable], Cell] = {}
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
    down = list(_with_totals(list(questions.values()), cells, style.digits))
    columns = list(across.values())
    if any(row["measure"] == "row share" for row in result.rows):
        columns += [Entry(name, label, role="base") for name, label in _BASES.items() if result.has(name)]
    lines = [*_general_notes(result), *figures.in_brackets(result), *notes.lines]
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


def _with_totals(
    questions: Sequence[_Question], cells: dict[tuple[Hashable, Hashable], Cell], digits: int | None
) -> Iterator[Entry]:
    """The lines, with totals and bases, which are added to `cells`. Single lines on one base share it."""
    for question, following in zip(questions, [*questions[1:], None], strict=True):
        yield from question.lines.values()
        heading = question.heading
        single = heading.key in question.lines
        if any(abs(total - 1) < 1e-9 for total in question.sums.values()):
            form = Figure(None, 1 if digits is None else digits, "percent")
            key = (heading.key, "total")
            cells |= {(key, column): Cell.of(form._replace(value=total)) for column, total in question.sums.items()}
            yield Entry(key, "Total", heading, "total")
        if single and following is not None and _shares_base(question, following):
            continue
        for name in next(iter(question.bases.values()), ()):
            key = (heading.key, name)
            cells |= {(key, column): Cell.of(Figure(bases[name])) for column, bases in question.bases.items()}
            yield Entry(key, _BASES[name], heading.parent if single else heading, "base")


def _shares_base(question: _Question, following: _Question) -> bool:
    def rounded(own: _Question) -> list[list[int]]:
        return [[round(size) for size in bases.values()] for bases in own.bases.values()]

    alike = following.heading.key in following.lines and following.heading.parent == question.heading.parent
    return alike and rounded(question) == rounded(following)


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

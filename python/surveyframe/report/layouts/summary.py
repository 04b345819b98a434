"""A paper's Table 1: a column for each group, and each variable with its levels or statistics beneath."""

from collections.abc import Iterator

from surveyframe.estimands.summary import DEFAULT_STATISTICS
from surveyframe.report.layout import Cell, Cells, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.result import Result, Row, capitalized

#: Each statistic's name, and the columns that it shows.
_STATISTICS = {
    "mean_sd": ("Mean (SD)", "estimate", "sd"),
    "mean_se": ("Mean (SE)", "estimate", "std_error"),
    "mean_ci": ("Mean ({ci})", "estimate", "conf_low", "conf_high"),
    "median_iqr": ("Median (Q1, Q3)", "median", "q1", "q3"),
    "range": ("Range", "min", "max"),
    "n_percent": ("n (%)", "count", "estimate"),
    "percent": ("%", "estimate"),
    "percent_se": ("% (SE)", "estimate", "std_error"),
    "percent_ci": ("% ({ci})", "estimate", "conf_low", "conf_high"),
}


def is_summary(result: Result) -> bool:
    return result.has("term", "estimate", "n", "n_missing", "count", "sd", "median")


def summary_layout(result: Result) -> Layout:
    notes, forms = Footnotes(), _forms(result)
    cells: Cells = {}
    variables: dict[str, Entry] = {}
    down, across = [], []
    for row, column in zip(result.rows, _groups(result), strict=True):
        term = row["term"]
        variable = variables.setdefault(term, _variable(result, row))
        across.append(column)
        for line, cell in _lines(result, row, variable, forms[term]):
            down.append(line)
            cells[line.key, column.key] = cell
        cells[(term, "missing"), column.key] = Cell.of(Figure(row["n_missing"]))
        if result.has("p_value"):
            mark = (
                notes.mark(f"{capitalized(row['method'])} test.")
                if row["p_value"] is not None and row.get("method")
                else ""
            )
            cells.setdefault((term, "p"), figures.p_value(row["p_value"])._replace(mark=mark or _why(row, notes)))
        if result.has("smd"):
            cells[term, "smd"] = Cell.of(Figure(row["smd"], 3))
    incomplete = dict.fromkeys(row["term"] for row in result.rows if row["n_missing"])
    down += [Entry((term, "missing"), "Missing", variables[term]) for term in incomplete]
    across += [
        Entry(key, label) for key, label, name in (("p", "p", "p_value"), ("smd", "SMD", "smd")) if result.has(name)
    ]
    general = ["Percentages, means and quantiles are weighted; counts are not."]
    general += ["SMD: absolute standardized difference, averaged over the pairs of groups."] * result.has("smd")
    return grid("Characteristic", down, across, cells, [*general, *notes.lines])


def _why(row: Row, notes: Footnotes) -> str:
    return figures.note_mark({"note": "".join((row.get("note") or "").partition("no test")[1:])}, notes)


def _groups(result: Result) -> Iterator[Entry]:
    parent = Entry("by", result.domain_title())
    for key, text, row in zip(result.domain_keys(), result.domain_texts(), result.rows, strict=True):
        size = f"(n = {row['n'] + row['n_missing']:,})"
        if row.get("overall", not key):
            yield Entry("overall", f"{key[0] if key else 'Overall'} {size}")
        else:
            yield Entry(key, f"{text} {size}", parent)


def _statistics(row: Row) -> list[str]:
    return list(row["statistics"].split() if row.get("statistics") else DEFAULT_STATISTICS[row["count"] is not None])


def _name(result: Result, statistic: str) -> str:
    name = _STATISTICS[statistic][0]
    return name.format(ci=result.ci) if "{" in name else name


def _variable(result: Result, row: Row) -> Entry:
    """With one statistic, the variable's own line names it."""
    label, (first, *others) = result.style.labels.name(row["term"]), _statistics(row)
    name = _name(result, first)
    return Entry(row["term"], label if others else f"{label}, {name[0].lower()}{name[1:]}", role="variable")


def _forms(result: Result) -> dict[str, Figure]:
    """A number's decimals go by its spread, and are the same in every group."""
    forms: dict[str, Figure] = {}
    digits = result.style.digits
    for row in result.rows:
        if row["count"] is not None:
            forms.setdefault(row["term"], Figure(None, 1 if digits is None else digits, "percent"))
        elif row["sd"]:
            precise = {"mean_se", "mean_ci"} & set(_statistics(row))
            size = min(row["sd"] / 5, 2 * (row["std_error"] or row["sd"])) if precise else row["sd"] / 5
            forms.setdefault(row["term"], Figure(None, figures.decimals_for(size) if digits is None else digits))
    for row in result.rows:
        forms.setdefault(row["term"], Figure(None, figures.steady_decimals([row], result.style)))
    return forms


def _lines(result: Result, row: Row, variable: Entry, form: Figure) -> Iterator[tuple[Entry, Cell]]:
    statistics = _statistics(row)
    for statistic in statistics:
        shown = figures.filled(form, row, _STATISTICS[statistic][1:])
        if statistic == "n_percent":
            shown[0] = Figure(row["count"])
        cell = Cell.between(*shown) if statistic == "range" else Cell.of(*shown)
        if row.get("level") is not None:
            label = result.style.labels.value(row["term"], row["level"])
            yield Entry((row["term"], "level", row["level"]), label, variable), cell
        elif len(statistics) > 1:
            yield Entry((row["term"], statistic), _name(result, statistic), variable), cell
        else:
            yield variable, cell

"""Models as journals print them: side by side, with each variable's levels beneath it and a reference row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.models.fit import GlmFit
from surveyframe.report.layout import Cell, Cells, Entry, Figure, Footnotes, Layout, grid
from surveyframe.report.layouts import figures
from surveyframe.report.layouts.terms import line_of, reference_line
from surveyframe.report.result import INTERVAL, Result, Row, Style, capitalized

REFERENCE = Cell("Ref.")
_SHORT = {
    "odds ratio": "OR",
    "hazard ratio": "HR",
    "risk ratio": "RR",
    "rate ratio": "IRR",
    "relative risk ratio": "RRR",
}
_SIZE = Entry(0, "n", role="base")
_EVENTS = Entry(1, "Events", role="base")
_PARTS = ("outcome", "part")
_OF_OTHER_RESULTS = ("cv", "at", "method", "level", "p_adjusted", "p_interaction")


def is_model(result: Result) -> bool:
    return result.has("term", *INTERVAL, "p_value") and not any(map(result.has, _OF_OTHER_RESULTS))


def is_subgroups(result: Result) -> bool:
    return result.has("term", *INTERVAL, "p_value", "p_interaction") and len(result.domains) >= 2


@dataclass
class Model:
    name: str
    result: Result
    #: By coefficient of a categorical's main effect: its variable and level, and the reference level.
    coding: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)
    facts: Row = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, source: Any, style: Style) -> "Model":
        if not isinstance(source, GlmFit):
            if not isinstance(source, pl.DataFrame) or not is_model(result := Result.of(source, style)):
                raise SurveyError(
                    "Only models go side by side: fits, or results of svy_glm. Pass other results singly."
                )
            result.check_scale()
            return cls(name, result)
        result = Result.of(
            source.tidy(exponentiate=style.exponentiate is not False, conf_level=style.conf_level), style
        )
        if style.exponentiate is None and "ratio" not in (result.ratio or ""):
            result = Result.of(source.tidy(conf_level=style.conf_level), style)
        main = source.coding.drop_nulls("reference").rows(named=True)
        coding = {row["term"]: (row["variable"], row["level"]) for row in main}
        references = {row["term"]: row["reference"] for row in main}
        return cls(name, result, coding, references, source.glance().row(0, named=True))

    @property
    def rows(self) -> Iterator[tuple[Entry | None, Row]]:
        """The rows to show, each with the heading of its columns: the model's name, the domain and the outcome."""
        result, intercept = self.result, self.result.style.intercept
        for key, text, row in zip(result.domain_keys(), result.domain_texts(), result.rows, strict=True):
            incidental = row["term"] == "Intercept" or (result.ratio and row["measure"] is None)
            if incidental and not (not result.ratio if intercept is None else intercept):
                continue
            parts = [row[name] for name in _PARTS if row.get(name) is not None]
            texts = [
                self.name,
                text,
                *(result.style.labels.value(self.facts.get("response", ""), own) for own in parts),
            ]
            label = ": ".join(filter(None, texts))
            yield Entry((self.name, key, *parts), label) if label else None, row

    @property
    def outcome(self) -> str | None:
        facts, labels = self.facts, self.result.style.labels
        if not facts or "n_events" in facts:
            return None
        name, (outcome, reference) = labels.name(facts["response"]), (facts[key] for key in ("outcome", "reference"))
        if reference is None:
            return name
        level = "each level" if outcome is None else labels.value(facts["response"], outcome)
        return f"{name} ({level} against {labels.value(facts['response'], reference)})"


def models_of(source: Any, style: Style) -> list[Model]:
    if isinstance(source, (list, tuple)):
        source = {f"Model {place}" if len(source) > 1 else "": own for place, own in enumerate(source, start=1)}
    elif not isinstance(source, Mapping):
        source = {"": source}
    if not source:
        raise SurveyError("There are no models to show. Pass at least one.")
    return [Model.of(str(name), own, style) for name, own in source.items()]


def _heading(result: Result) -> str:
    measure = _SHORT.get(result.ratio or "") or capitalized(result.ratio or "coefficient")
    return f"{measure} ({'SE' if _shown(result) == 'se' else result.ci})"


def _shown(result: Result) -> str:
    """A ratio's standard error is that of its logarithm, and would mislead."""
    return "se" if result.style.show == "se" and not result.ratio and result.has("std_error") else "ci"


def _abbreviations(results: Sequence[Result]) -> list[str]:
    meanings = {_SHORT[own.ratio]: own.ratio for own in results if own.ratio in _SHORT}
    for result in results:
        meanings |= {"SE": "standard error"} if _shown(result) == "se" else {"CI": "confidence interval"}
    return ["; ".join(f"{short} = {meaning}" for short, meaning in meanings.items()) + "."]


def _form(rows: Sequence[tuple[Result, Row]], ratio: bool, style: Style) -> Figure:
    own = [row for result, row in rows if bool(result.ratio) == ratio and row["term"] != "Intercept"]
    return Figure(None, figures.steady_decimals(own or [row for _, row in rows], style, ratio=ratio))


def models_layout(models: Sequence[Model], style: Style) -> Layout:
    notes, labels = Footnotes(), style.labels
    rows = [(model.result, row) for model in models for _, row in model.rows]
    forms = {ratio: _form(rows, ratio, style) for ratio in (False, True)}
    cells: Cells = {}
    down, across = [], []
    for model in models:
        result = model.result
        for parent, row in model.rows:
            term = row["term"]
            across += [Entry(("estimate", parent), _heading(result), parent), Entry(("p", parent), "p", parent)]
            if term in model.references:
                down.append(reference_line(model.coding[term][0], model.references[term], labels))
                cells[down[-1].key, ("estimate", parent)] = REFERENCE
            down.append(line_of(term, labels, model.coding))
            if result.ratio and row["measure"] is None:
                row = {**row, "note": "not exponentiated"}
            if (down[-1].key, ("p", parent)) in cells:
                raise SurveyError(f"{term!r} is twice in this result. Pass the models as a list, and not stacked.")
            form = forms[bool(result.ratio)]
            cells[down[-1].key, ("estimate", parent)] = figures.estimate_cell(row, form, _shown(result), style, notes)
            cells[down[-1].key, ("p", parent)] = figures.p_value(row["p_value"])
            cells[_SIZE.key, ("estimate", parent)] = Cell.of(Figure(row.get("n")))
            cells[_EVENTS.key, ("estimate", parent)] = Cell.of(Figure(model.facts.get("n_events")))
    down.sort(key=lambda line: line.key == "Intercept")
    down += [_SIZE] * any(model.result.has("n") for model in models)
    down += [_EVENTS] * any("n_events" in model.facts for model in models)
    general = [*_outcomes(models), *_abbreviations([model.result for model in models])]
    return grid("Characteristic", down, across, cells, [*general, *notes.lines])


def _outcomes(models: Sequence[Model]) -> list[str]:
    if len({model.outcome for model in models}) == 1:
        return [f"Outcome: {models[0].outcome}."] if models[0].outcome else []
    return [f"Outcome of {model.name}: {model.outcome}." for model in models if model.outcome]


def subgroups_layout(result: Result) -> Layout:
    notes, style, labels = Footnotes(), result.style, result.style.labels
    form = _form([(result, row) for row in result.rows], bool(result.ratio), style)
    exposures = {(row["term"], row.get("outcome")): _exposure(result, row) for row in result.rows}
    cells: Cells = {}
    down, across = [], [Entry("n", "n")] * result.has("n")
    outer = zip(result.domain_keys(slice(-2)), result.domain_texts(slice(-2)), strict=True)
    for (key, text), (variable, level), row in zip(
        outer, result.domain_keys(slice(-2, None)), result.rows, strict=True
    ):
        parent = Entry(key, text, role="variable") if key else None
        heading = Entry((key, variable), labels.name(str(variable)), parent, "variable")
        line = Entry((key, variable, level), labels.value(str(variable), str(level)), heading)
        down.append(line := heading if variable == level and row["p_interaction"] is None else line)
        exposure = exposures[row["term"], row.get("outcome")]
        across += [Entry(("estimate", exposure), _heading(result), exposure), Entry(("p", exposure), "p", exposure)]
        cells[line.key, "n"] = Cell.of(Figure(row.get("n")))
        cells[line.key, ("estimate", exposure)] = figures.estimate_cell(row, form, _shown(result), style, notes)
        cells[line.key, ("p", exposure)] = figures.p_value(row["p_value"])
        cells[heading.key, "interaction"] = figures.p_value(row["p_interaction"])
    across.append(Entry("interaction", "p for interaction"))
    return grid("Subgroup", down, across, cells, [*_abbreviations([result]), *notes.lines])


def _exposure(result: Result, row: Row) -> Entry:
    texts = [entry.label for entry in line_of(row["term"], result.style.labels, {}).lineage]
    return Entry((row["term"], row.get("outcome")), ": ".join(filter(None, [row.get("outcome"), *texts])))

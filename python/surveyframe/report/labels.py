"""What to call variables and their values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.formula.columns import level_name, level_names

LabelSource: TypeAlias = pl.DataFrame | Mapping[Any, str]
LabelSources: TypeAlias = LabelSource | Sequence[LabelSource] | None

MISSING = "(missing)"
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
# These change a variable's coding, and not what it measures.
_RECODED = re.compile(rf"(?:factor|as\.factor|C|relevel|ordered)\(\s*((?:{_NAME})(?:\([^()]*\))?)\s*(?:,.*)?\)")
_CURVED = re.compile(rf"(bs|ns|rcs|poly)\(\s*({_NAME})\s*(?:,.*)?\)")
_AS_IS = re.compile(r"I\(((?:[^()]|\([^()]*\))*)\)")
_COMPARED = re.compile(rf"({_NAME})\s*([=!<>]=|[<>])\s*('[^']*'|\"[^\"]*\"|-?[\d.]+)")
_SAME = {"==": "", "!=": "not "}
_WORD = re.compile(rf"'[^']*'|\"[^\"]*\"|(?:{_NAME})\(?")


def unwrapped(term: str) -> str:
    """The variable inside `factor` and its kin."""
    found = _RECODED.fullmatch(term)
    return unwrapped(found[1]) if found else term.strip("`")


@dataclass
class Labels:
    names: dict[str, str] = field(default_factory=dict)
    #: By variable, from a value's text to its label.
    values: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, sources: LabelSources) -> "Labels":
        labels = cls()
        for source in sources if isinstance(sources, (list, tuple)) else [] if sources is None else [sources]:
            if isinstance(source, pl.DataFrame) and {"variable", "label"} <= set(source.columns):
                labels._add_codebook(source)
            elif isinstance(source, Mapping) and all(isinstance(text, str) for text in source.values()):
                labels._add_mapping(source)
            else:
                raise SurveyError(
                    "labels= takes a codebook from read_codebook, a mapping such as {'edu': 'Education', "
                    "('edu', 1): 'Primary'}, or a list of those."
                )
        return labels

    def _add_codebook(self, book: pl.DataFrame) -> None:
        self.names |= {name: label for name, label in book.select("variable", "label").iter_rows() if label}
        if {"code", "value_label"} <= set(book.columns):
            coded = book.select("variable", "code", "value_label").drop_nulls()
            # A column that holds its labels already must not be labelled again, where one reads like another's code.
            taken = set(coded.select("variable", "value_label").iter_rows())
            for name, code, label in coded.iter_rows():
                if (name, level_name(code)) not in taken:
                    self.values.setdefault(name, {})[level_name(code)] = label

    def _add_mapping(self, mapping: Mapping[Any, str]) -> None:
        for key, label in mapping.items():
            if isinstance(key, tuple) and len(key) == 2:
                self.values.setdefault(key[0], {})[level_name(key[1])] = label
            else:
                self.names[key] = label

    def name(self, term: str) -> str:
        """A term's own label; failing that, the term with the labels of its variables."""
        if term in self.names:
            return self.names[term]
        if (parts := term.partition(": "))[0] in self.names:  # a crosstab's condition
            return f"{self.names[parts[0]]}: {self.value(parts[0], parts[2])}"
        if found := _RECODED.fullmatch(term):
            return self.name(found[1])
        if found := _CURVED.fullmatch(term):
            return f"{self.name(found[2])} ({'polynomial' if found[1] == 'poly' else 'spline'})"
        if found := _AS_IS.fullmatch(term):
            term = found[1]
            if compared := _COMPARED.fullmatch(term):
                name, sign, value = compared[1].strip("`"), compared[2], compared[3].strip("'\"")
                if sign in _SAME:
                    return f"{self.name(name)}: {_SAME[sign]}{self.value(name, value)}"
                return f"{self.name(name)} {sign} {value}"
        elif "(" not in term and "`" not in term:
            return term
        return _WORD.sub(lambda word: self.names.get(word[0].strip("`"), word[0].strip("`")), term)

    def value(self, term: str, text: str | None) -> str:
        if text is None:
            return MISSING
        return (self.values.get(term) or self.values.get(unwrapped(term), {})).get(text, text)

    def column(self, values: pl.Series) -> list[str]:
        return [self.value(values.name, text) for text in level_names(values)]

"""A file's variable as a polars column, by its value labels."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, listing

# Looking up this many values one by one costs little, and soon shows a column that is only partly labelled.
_FEW_ROWS = 100
_LARGEST_CODE_IN_TABLE = 100_000


@dataclass(frozen=True)
class Variable:
    name: str
    label: str | None
    #: Text, integers or floats, as it is stored.
    dtype: type[pl.DataType]
    #: By code. In a numeric variable, a letter is the tag of a missing value.
    value_labels: Mapping[Any, str]
    #: SPSS's declared missing values, as ranges from "lo" to "hi".
    missing_ranges: Sequence[Mapping[str, Any]]

    def column(self, values: list[Any], missing: Collection[str], *, keep_codes: bool) -> pl.Series:
        """An Enum if every value has a label, and otherwise the values. Those with a `missing` label are null."""
        absent = {code for code, label in self.value_labels.items() if label in missing}
        codes = sorted(code for code in self.value_labels if code not in absent and not self._is_missing(code))
        first = next((value for value in values if value is not None), 0)
        is_date = not isinstance(first, (str, int, float))
        if codes and not keep_codes and not is_date:
            with suppress(KeyError):  # a value without a label
                return self._labelled(values, codes, absent)
        if absent:
            values = [None if value in absent else value for value in values]
        return pl.Series(self.name, values, dtype=None if is_date else self.dtype)

    def _is_missing(self, code: Any) -> bool:
        if isinstance(code, str) != (self.dtype is pl.String) or code != code:
            return True
        return any(span["lo"] <= code <= span["hi"] for span in self.missing_ranges)

    def _labelled(self, values: list[Any], codes: Sequence[Any], absent: Collection[Any]) -> pl.Series:
        levels = list(dict.fromkeys(self.value_labels[code] for code in codes))
        position = {level: index for index, level in enumerate(levels)}
        lookup = {code: position[self.value_labels[code]] for code in codes}
        lookup |= dict.fromkeys([None, *absent], len(levels))
        return pl.Series(self.name, [*levels, None], dtype=pl.String).cast(pl.Enum(levels))[_looked_up(values, lookup)]


def _looked_up(values: list[Any], lookup: Mapping[Any, int]) -> pl.Series:
    """`lookup[value]` for each value. Small whole codes go through a table, which is twice as quick."""
    first = [lookup[value] for value in values[:_FEW_ROWS]]
    codes = [code for code in lookup if isinstance(code, (int, float))]
    small = (code % 1 == 0 and abs(code) <= _LARGEST_CODE_IN_TABLE for code in codes)
    if len(values) <= _FEW_ROWS or not codes or not all(small):
        return pl.Series(first + [lookup[value] for value in values[_FEW_ROWS:]], dtype=pl.UInt32)
    least, missing_slot = min(codes), int(max(codes) - min(codes)) + 1
    table = np.full(missing_slot + 1, -1, dtype=np.int32)
    table[[*(int(code - least) for code in codes), missing_slot]] = [lookup[code] for code in (*codes, None)]
    offsets = pl.Series(values, dtype=pl.Float64).to_numpy() - least
    if np.fmin.reduce(offsets) < 0 or np.fmax.reduce(offsets) >= missing_slot:
        raise KeyError
    np.fmin(offsets, missing_slot, out=offsets)  # NaN alone is changed
    slots = offsets.astype(np.intp)
    positions = table.take(slots)
    if positions.min() < 0 or (slots != offsets).any():
        raise KeyError
    return pl.Series(positions.view(np.uint32))


def variables(header: Any) -> dict[str, Variable]:
    """The variables in pyreadstat's metadata."""
    found = {}
    for name, label in zip(header.column_names, header.column_labels, strict=True):
        stored = header.readstat_variable_types[name]
        dtype = pl.String if stored == "string" else pl.Int64 if stored.startswith("int") else pl.Float64
        value_labels = header.variable_value_labels.get(name, {})
        found[name] = Variable(name, label or None, dtype, value_labels, header.missing_ranges.get(name, ()))
    return found


def check_spelling(missing: Collection[str], read: Collection[Variable]) -> None:
    """One list may serve many files, so a label need not occur. But one that nearly does would leave codes as data."""
    labels = {label for variable in read for label in variable.value_labels.values()} if missing else set()
    unused = {_plain(label) for label in missing if label not in labels}
    if unused and (near := sorted(label for label in labels if _plain(label) in unused and label not in missing)):
        raise SurveyError(f"The file spells a label of missing= as {listing(near)}. Put that spelling in missing=.")


def _plain(label: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", label).casefold()))

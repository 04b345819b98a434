"""Why some rows of a result hold nulls, or need care."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from surveyframe.numerics.arrays import Bools, Ints
from surveyframe.numerics.groups import compact

DROPPED_REPLICATES = "replicates that give no estimate were left out"
NO_ROWS = "no rows with a value"
NO_DF = "no degrees of freedom for an interval; df= sets them"
ONE_PSU = "no standard error: all rows lie in one PSU"
NEGATIVE_VARIANCE = "the variance estimate is negative"


@dataclass(frozen=True)
class Notes:
    """Each text, with the rows that it is about."""

    entries: tuple[tuple[str, Bools], ...] = ()

    def plus(self, rows: Bools, text: str, *, fallback: bool = False) -> "Notes":
        """With one more note. A fallback is for rows that no earlier note explains."""
        if not np.count_nonzero(rows):
            return self
        for earlier, explained in self.entries if fallback else ():
            rows = rows if earlier == DROPPED_REPLICATES else rows & ~explained
        entries = dict(self.entries)
        entries[text] = entries.get(text, False) | rows
        return Notes(tuple(entries.items())) if rows.any() else self

    def take(self, rows: Ints) -> "Notes":
        return Notes(tuple((text, about[rows]) for text, about in self.entries)) if self.entries else self

    @staticmethod
    def merged(parts: "Iterable[tuple[Notes, Ints | slice]]", length: int) -> "Notes":
        """The notes of several parts, each given with the places of its rows among `length`."""
        entries: dict[str, Bools] = {}
        for notes, places in parts:
            for text, about in notes.entries:
                entries.setdefault(text, np.zeros(length, dtype=np.bool_))[places] |= about
        return Notes(tuple(entries.items()))

    def series(self, length: int) -> pl.Series:
        if not self.entries:
            return _NO_NOTE.clone() if length == 1 else _NO_NOTE.new_from_index(0, length)
        codes, texts = np.zeros(length, dtype=np.intp), [""]
        for text, about in self.entries:
            codes, used = compact(2 * codes + about, 2 * len(texts))
            texts = [f"{texts[code // 2]}; {text}" if code % 2 else texts[code // 2] for code in used]
        return pl.Series("note", [text.removeprefix("; ") or None for text in texts], dtype=pl.String)[codes]


_NO_NOTE = pl.Series("note", [None], dtype=pl.String)

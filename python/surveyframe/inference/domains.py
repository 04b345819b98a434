"""The domains of `by=`, and the overall ones that `overall=` adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError
from surveyframe.formula.columns import Coded, level_names
from surveyframe.numerics.arrays import Ints
from surveyframe.numerics.groups import cross

#: The code of a term in a domain that is not split by it.
OVERALL = -1
MAX_OVERALL_TERMS = 8


@dataclass(frozen=True, eq=False)
class Domains:
    """Combinations of the `by` terms' values, in the order of a result."""

    #: Each term's values, in order.
    levels: Sequence[pl.Series]
    #: By term and domain, a position in `levels`, or OVERALL.
    codes: Ints
    overall_label: str | None = None

    @classmethod
    def of(cls, terms: Sequence[Coded]) -> "tuple[Domains, Ints]":
        """The combinations that occur, and each row's."""
        first = terms[0].used()
        rows, picks = first.codes, [np.arange(first.size)]
        for term in terms[1:]:
            rows, outer, inner = cross(rows, len(picks[0]), term.codes, term.size)
            picks = [*(pick[outer] for pick in picks), inner]
        return cls([first.labels, *(term.labels for term in terms[1:])], np.array(picks)), rows

    @property
    def size(self) -> int:
        return self.codes.shape[1]

    def columns(self, domains: Ints | None = None) -> list[pl.Series]:
        """Each term's value in these domains (None: all)."""
        if self.overall_label is None:
            codes = self.codes if domains is None or not self.levels else self.codes[:, domains]
            return [gathered(levels, own) for levels, own in zip(self.levels, codes, strict=True)]
        return [column if domains is None else gathered(column, domains) for column in self._labelled]

    @cached_property
    def _labelled(self) -> list[pl.Series]:
        return [self._with_label(levels, own - OVERALL) for levels, own in zip(self.levels, self.codes, strict=True)]

    def _with_label(self, levels: pl.Series, codes: Ints) -> pl.Series:
        names = pl.concat([pl.Series([self.overall_label]), level_names(levels.alias(""))])
        listed = names if isinstance(levels.dtype, pl.Enum) else names.gather(np.union1d(codes, 0))
        if (listed.slice(1) == self.overall_label).any():
            raise SurveyError(
                f"{levels.name!r} has the value {self.overall_label!r}, which is also the label of the overall rows. "
                "Choose another label, as in overall='Everyone'."
            )
        dtype = pl.Enum(listed.drop_nulls().unique(maintain_order=True))
        return names.gather(codes).cast(dtype).alias(levels.name)

    def with_overall(self, label: str) -> "tuple[Domains, list[tuple[Ints, Ints]]]":
        """These and the domains of each subset of the terms, the whole set first.

        With each subset come the domain of it that each of these lies in, and the places of its domains among all.
        """
        if len(self.levels) > MAX_OVERALL_TERMS:
            raise LimitError(
                f"overall= takes every subset of the by terms, so it allows {MAX_OVERALL_TERMS} terms, not "
                f"{len(self.levels)}. Cross some of them with interaction()."
            )
        subsets = []
        for kept in product((True, False), repeat=len(self.levels)):
            if any(kept):
                subsets.append(distinct(np.where(np.array(kept)[:, None], self.codes, OVERALL)))
            else:
                subsets.append((np.full((len(kept), 1), OVERALL), np.zeros(self.size, dtype=np.intp)))
        codes, places = distinct(np.hstack([codes for codes, _ in subsets]))
        ends = np.cumsum([codes.shape[1] for codes, _ in subsets])
        parents = [parent for _, parent in subsets]
        return Domains(self.levels, codes, label), list(zip(parents, np.split(places, ends[:-1]), strict=True))


def distinct(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct columns of a table of codes, in order, and which of them each column is."""
    places, size = np.zeros(codes.shape[1], dtype=np.intp), min(codes.shape[1], 1)
    for term in codes:
        places, outer, _ = cross(places, size, term - OVERALL, term.max(initial=0) + 1 - OVERALL)
        size = len(outer)
    found = np.empty((len(codes), size), dtype=np.intp)
    found[:, places] = codes
    return found, places


def gathered(values: pl.Series, places: Ints) -> pl.Series:
    """`values[places]`, by the ways that cost least in a small result."""
    if len(values) == 1:
        return values if len(places) == 1 else values.new_from_index(0, len(places))
    if len(places) == len(values) and not np.count_nonzero(places != np.arange(len(places))):
        return values
    return values[pl.Series(places.astype(np.uint32))]


#: Without `by=`, everyone is one domain.
EVERYONE = Domains([], np.zeros((0, 1), dtype=np.intp))

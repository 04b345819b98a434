"""What a verb reads from, and what it hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign, sample_of, schema_of
from surveyframe.errors import LimitError, SurveyError
from surveyframe.formula.columns import Coded, combine, gaps
from surveyframe.formula.terms import Term, Terms, columns_of, resolve
from surveyframe.inference.options import Options
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.variance.rows import Groups, Rows
from surveyframe.variance.statistic import Statistic

MAX_LEVELS = 100_000
MAX_ESTIMATES = 20_000_000


@dataclass(eq=False)
class Quantity:
    """A statistic, and what the result needs to know about it. Its groups are the domains, or levels within them."""

    #: The columns that name its estimates within a domain, such as `term` and `level`: one value, or a Series.
    labels: Mapping[str, Any]
    statistic: Statistic
    #: Which rows it uses; None if all.
    present: NDArray[Any] | None = None
    #: Each row's own variance in the statistic's first column, as from a randomizing device; 0 for a row not used.
    noise: Floats | None = None
    #: The groups whose rows and degrees of freedom are reported, if they are finer than the domains.
    basis: Groups | None = None
    #: The order in which to list its estimates within a domain, if not their own.
    order: Ints | None = None


@dataclass(eq=False)
class View:
    """The rows that count, coded by domain. `frame` has a row for each of `rows`."""

    sample: Sample
    frame: pl.DataFrame
    domains: Groups
    #: For each `by` term, its value in each domain.
    labels: list[pl.Series]
    #: The rows at which each term that has been read is missing.
    missing: dict[str, Bools] = field(default_factory=dict)
    #: The categorical terms that have been read.
    categoricals: list[Coded] = field(default_factory=list)

    @classmethod
    def of(cls, sample: Sample, terms: Sequence[Term], by: Sequence[Term]) -> "View":
        frame = sample.counted_data(columns_of([*terms, *by]))
        if not by:
            return cls(sample, frame, sample.rows.together, [])
        # Analysts estimate one outcome after another by the same columns, so the last such coding is kept.
        key = tuple(term.name for term in by) if all(term.is_column for term in by) else None
        last = sample.rows.memo.get("domains")
        if key is None or last is None or last[0] != key:
            codes, labels = combine([term.coded(frame) for term in by])
            last = sample.rows.memo["domains"] = key, codes, labels, {}
        _, codes, labels, memo = last
        return cls(sample, frame, Groups(sample.rows, codes, len(labels[0]), memo=memo), labels)

    @property
    def rows(self) -> Rows:
        return self.domains.rows

    def check_complete(self, options: Options) -> None:
        if self.missing and not options.na_rm:
            refuse_missing({name: int(np.count_nonzero(rows)) for name, rows in self.missing.items()})

    def values(self, term: Term) -> tuple[Floats, Bools | None]:
        return self.filled(term.name, term.numbers(self.frame))

    def filled(self, name: str, values: Floats) -> tuple[Floats, Bools | None]:
        """The values with 0 in place of missing ones, and which are present (None if all)."""
        missing = gaps(values, name)
        if missing is None:
            return values, None
        self.missing[name] = missing
        values = values.copy()
        values[np.flatnonzero(missing)] = 0
        return values, ~missing

    def levels(self, term: Term) -> tuple[Coded, Bools | None]:
        """A categorical's codes, with missing rows moved to the first level, and which are present."""
        coded = term.coded(self.frame)
        check_size(term.name, coded.levels, self.domains.size)
        self.categoricals.append(coded)
        missing = coded.missing()
        if missing is None:
            return coded if coded.size else Coded(coded.codes, coded.labels.extend_constant(None, 1)), None
        self.missing[term.name] = missing
        return Coded(np.where(missing, 0, coded.codes), coded.labels.head(max(coded.levels, 1))), ~missing


def view_of(design: SurveyDesign, terms: Sequence[Term], by: Terms | None = None) -> View:
    """The design's rows in memory, with the columns of `terms`."""
    domains = resolve(by, schema_of(design), "by")
    return View.of(sample_of(design, columns_of([*terms, *domains])), terms, domains)


def both(first: Bools | None, second: Bools | None) -> Bools | None:
    return second if first is None else first if second is None else first & second


def only(values: Floats, present: Bools | None) -> Floats:
    return values if present is None else values * present


def check_size(name: str, levels: int, domains: int) -> None:
    if levels > MAX_LEVELS or levels * domains > MAX_ESTIMATES:
        raise LimitError(
            f"{name!r} has {levels:,} levels in each of {domains:,} domains; the limits are {MAX_LEVELS:,} levels and "
            f"{MAX_ESTIMATES:,} estimates. Group its values, or if they are numbers stored as text, cast them."
        )


def refuse_missing(counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        if count:
            raise SurveyError(f"{name!r} has {count} missing values. Pass na_rm=True to leave those rows out of it.")

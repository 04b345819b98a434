"""What an estimand reads from."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from surveyframe.design.access import sample_of, schema_of
from surveyframe.design.imputations import alike
from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import LimitError, SurveyError
from surveyframe.formula.columns import Coded, gaps
from surveyframe.formula.terms import Term, Terms, columns_of, resolve
from surveyframe.inference.domains import EVERYONE, Domains
from surveyframe.inference.options import Options
from surveyframe.inference.results import Keys
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.whole import AT_HAND, Whole
from surveyframe.variance.rows import Groups, Rows

T = TypeVar("T")

MAX_LEVELS = 100_000
MAX_ESTIMATES = 20_000_000


@dataclass(eq=False)
class View:
    """The rows that count, coded by domain. `frame` has a row for each of `rows`."""

    sample: Sample
    frame: pl.DataFrame
    domains: Groups
    #: The domains of the whole result, which with `overall=` are those of several views.
    all_domains: Domains
    #: The places of this view's domains among them.
    places: Ints
    #: The rows at which each term that has been read is missing.
    missing: dict[str, Bools] = field(default_factory=dict)
    #: The categorical terms that have been read.
    categoricals: list[Coded] = field(default_factory=list)
    #: For what depends on all the rows, which a lazy design does not have at hand.
    whole: Whole = AT_HAND
    _read: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: Sample, terms: Sequence[Term], by: Sequence[Term]) -> "View":
        frame = sample.counted_data(columns_of([*terms, *by]))
        if not by:
            return cls(sample, frame, sample.rows.together, EVERYONE, np.zeros(1, dtype=np.intp))
        # Analysts estimate one outcome after another by the same columns, so the last such coding is kept.
        key = tuple(term.name for term in by) if all(term.is_column for term in by) else None
        last = sample.rows.memo.get("domains")
        if key is None or last is None or last[0] != key:
            last = sample.rows.memo["domains"] = key, *Domains.of([term.coded(frame) for term in by]), {}
        _, domains, codes, memo = last
        return cls(sample, frame, Groups(sample.rows, codes, domains.size, memo=memo), domains, np.arange(domains.size))

    def with_overall(self, label: str | None) -> list["View"]:
        """This view and, given a label, one for each smaller set of the `by` terms. They share what they read."""
        codes = self.domains.codes
        if label is None or codes is None:
            return [self]
        domains, subsets = self.domains.remember(("overall", label), lambda: self.all_domains.with_overall(label))
        groups = [self.domains]
        for index, (parents, places) in enumerate(subsets[1:-1]):
            own, memo = self.domains.remember(("subset", index), partial(_coarser, parents, codes))
            groups.append(Groups(self.rows, own, len(places), memo=memo))
        pairs = zip([*groups, self.rows.together], subsets, strict=True)
        return [replace(self, domains=each, all_domains=domains, places=places) for each, (_, places) in pairs]

    def on(self, sample: Sample, terms: Sequence[Term]) -> "View":
        """The same rows and domains in a sample that differs only in the values of `terms`."""
        return View(sample, sample.counted_data(columns_of(terms)), self.domains, self.all_domains, self.places)

    @property
    def rows(self) -> Rows:
        return self.domains.rows

    @property
    def labels(self) -> list[pl.Series]:
        """For each `by` term, its value in each of this view's domains."""
        return self.all_domains.columns(self.places)

    def keys(self, **labels: Any) -> Keys:
        """The keys of one row for each domain."""
        return Keys.of(labels, self.all_domains, self.places)

    def check_complete(self, options: Options) -> None:
        if self.missing and not options.na_rm:
            refuse_missing({name: self.rows.count(rows) for name, rows in self.missing.items()})

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """What `read` makes of the rows, whatever their domains. The views of one call read it only once."""
        if self.all_domains.overall_label is None:  # keeping it would only hold memory
            return read()
        if key not in self._read:
            self._read[key] = read()
        return self._read[key]

    def values(self, term: Term) -> tuple[Floats, Bools | None]:
        """A numeric term's values with 0 in place of missing ones, and which are present (None if all)."""
        return self.once((term, "values"), lambda: self.filled(term.name, term.numbers(self.frame)))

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
        return self.once((term, "levels"), lambda: self._levels(term))

    def _levels(self, term: Term) -> tuple[Coded, Bools | None]:
        coded = term.coded(self.frame)
        check_size(term.name, coded.levels, self.all_domains.size)
        self.categoricals.append(coded)
        missing = coded.missing()
        if missing is None:
            return coded if coded.size else Coded(coded.codes, coded.labels.extend_constant(None, 1)), None
        self.missing[term.name] = missing
        return Coded(np.where(missing, 0, coded.codes), coded.labels.head(max(coded.levels, 1))), ~missing


def views_of_each(
    samples: Iterable[Sample], terms: Sequence[Term], by: Sequence[Term], overall_label: str | None
) -> Iterator[list[View]]:
    """Each imputation's views."""
    first = None
    for sample in samples:
        if first is not None and alike(first.sample, sample, columns_of(by)):
            view = first.on(sample, [*terms, *by])  # so that their estimates share a pass over the weights
        else:
            view = View.of(sample, terms, by)
        first = first or view
        yield view.with_overall(overall_label)


def _coarser(parents: Ints, codes: Ints) -> tuple[Ints, dict[Hashable, Any]]:
    return parents.take(codes), {}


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

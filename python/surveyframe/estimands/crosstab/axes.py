"""A tab book's two axes: the questions down the side, and the banner's columns across the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError
from surveyframe.estimands.tested import is_yes_no
from surveyframe.formula.columns import Coded, level_names
from surveyframe.formula.terms import Term
from surveyframe.inference.domains import Domains
from surveyframe.inference.matching import union
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.variance.rows import Groups

OVERALL = "Overall"
MAX_GROUPS = 500


@dataclass(frozen=True, eq=False)
class Question:
    """A number, a categorical, or a condition."""

    term: str
    #: The level of each row of the table that it gives.
    levels: Sequence[str | None]
    present: Bools | None
    #: A number's values.
    values: Floats | None = None
    #: Otherwise each row's level. A condition is coded 0 and 1, and only its 1 is listed.
    codes: Ints | None = None
    size: int = 1

    @classmethod
    def of(cls, view: View, term: Term, *, zero_one_is_share: bool) -> "Question":
        if term.categorical:
            coded, present = view.levels(term)
            return cls(term.name, level_names(coded.labels).to_list(), present, codes=coded.codes, size=coded.size)
        values, present = view.values(term)
        is_condition = term.series(view.frame).dtype == pl.Boolean
        if is_condition or (zero_one_is_share and is_yes_no(values, present)):
            # Under its column's name alone, a condition such as smokes == "no" would read as its opposite.
            name = f"{term.name}: {term.condition}" if is_condition and term.condition else term.name
            return cls(name, [None], present, codes=values.astype(np.intp), size=2)
        return cls(term.name, [None], present, values)


def set_items(view: View, name: str, items: Sequence[Term]) -> Iterator[Question]:
    """A multiple-response set's items, all on the base of those who have a value for any of them."""
    columns = [None if item.categorical else item.numbers(view.frame) for item in items]
    ticked, blank = [], []
    for item, values in zip(items, columns, strict=True):
        if values is None or not (np.isnan(values) | (values == 0) | (values == 1)).all():
            raise SurveyError(
                f"The items of the set {name!r} must be Boolean or 0/1, and {item.name!r} is not. Say which value "
                f"counts, as in pl.col({item.name!r}) == 'Yes'."
            )
        ticked.append(values == 1)
        blank.append(np.isnan(values))
    _, present = view.filled(name, np.where(reduce(np.logical_and, blank), np.nan, 0))
    for item, own in zip(items, ticked, strict=True):
        yield Question(name, [item.name], present, codes=own.astype(np.intp), size=2)


@dataclass(frozen=True, eq=False)
class Banner:
    name: str
    groups: Sequence[str]
    #: Each row's group, which is 0 where it has none. None for the total.
    codes: Ints | None = None
    present: Bools | None = None
    #: Its groups within a view's domains.
    within: dict[Groups, Groups] = field(default_factory=dict)

    @classmethod
    def of(cls, term: Term, coded: Coded) -> "Banner":
        coded = coded.used()
        if not coded.levels:
            raise SurveyError(f"The banner variable {term.name!r} has no values. Leave it out.")
        if coded.levels > MAX_GROUPS:
            raise LimitError(
                f"The banner variable {term.name!r} has {coded.levels:,} groups; the limit is {MAX_GROUPS}. cut() it, "
                "or put it in by=."
            )
        groups, missing = level_names(coded.labels).to_list()[: coded.levels], coded.missing()
        if missing is None:
            return cls(term.name, groups, coded.codes)
        return cls(term.name, groups, np.where(missing, 0, coded.codes), ~missing)


def with_common_groups(each: Sequence[Banner]) -> Sequence[Banner]:
    """One banner in each imputation. A group that some lack is there with no rows, and so has a share of 0."""
    if all(banner.groups == each[0].groups for banner in each):
        return each
    tables = [pl.DataFrame({"group": banner.groups}) for banner in each]
    groups, places = union(tables, [range(table.height) for table in tables], np.arange(len(each)))
    names = groups.to_series().to_list()
    return [replace(one, groups=names, codes=own[one.codes]) for one, own in zip(each, places, strict=True)]


@dataclass(frozen=True, eq=False)
class Columns:
    """Each group of each banner, in each `by` domain, is a domain. So imputations pool them as they pool domains."""

    banners: Sequence[Banner]
    domains: Domains
    #: The place of each banner's first group among all the groups, and last their number.
    starts: Sequence[int]

    @classmethod
    def of(cls, view: View, own: Sequence[Banner]) -> "Columns":
        banners = [Banner(OVERALL, [OVERALL]), *own]
        # Two banners may have groups of one name, in different orders.
        names = [f"{place}:{group}" for place, banner in enumerate(banners) for group in banner.groups]
        by = view.all_domains
        codes = np.vstack([by.codes.repeat(len(names), axis=1), np.tile(np.arange(len(names)), by.size)])
        starts = list(accumulate((len(banner.groups) for banner in banners), initial=0))
        return cls(banners, Domains([*by.levels, pl.Series("column", names)], codes, by.overall_label), starts)

    def places(self, view: View, banner: int) -> Ints:
        """Among `domains`: (the view's domain, group)."""
        return view.places[:, None] * self.starts[-1] + np.arange(*self.starts[banner : banner + 2])


def split_columns(domains: Domains) -> tuple[Ints, list[str], list[str | None]]:
    """For each level of the last term of `Columns.domains`: its banner's place, its group and its letter."""
    parts = [name.split(":", 1) for name in domains.levels[-1]]
    banner = [int(place) for place, _ in parts]
    letters = [_letter(own - banner.index(place)) if place else None for own, place in enumerate(banner)]
    return np.array(banner), [group for _, group in parts], letters


def _letter(place: int) -> str:
    """A to Z, and then AA."""
    return ("" if place < 26 else _letter(place // 26 - 1)) + chr(ord("A") + place % 26)

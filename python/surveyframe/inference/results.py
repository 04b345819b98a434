"""Estimates with the keys of their rows: what an estimand gives, what imputations pool, and what a table shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from surveyframe.inference.domains import EVERYONE, Domains, gathered
from surveyframe.inference.notes import Notes
from surveyframe.numerics.arrays import Bools, Floats, Ints


class Absent(IntEnum):
    """What an estimate is in an imputation that lacks its level or its domain."""

    UNKNOWN = 0
    #: A share: 0 if its domain is there.
    ZERO_IN_DOMAIN = 1
    #: A total.
    ZERO = 2


@dataclass(frozen=True, eq=False)
class Keys:
    """Each row's domain, and its labels within the domain, such as `term` and `level`."""

    domains: Domains
    #: By row, a place among `domains`.
    domain: Ints
    #: A table of labels, as columns of one length.
    labels: Mapping[str, pl.Series]
    #: By row, a place in that table.
    label: Ints

    @classmethod
    def of(cls, labels: Mapping[str, Any], domains: Domains = EVERYONE, domain: Ints | None = None) -> "Keys":
        """From labels given by row: Series, lists, or one text for all. Without `domain`, all rows are in the first."""
        lengths = [len(values) for values in labels.values() if not isinstance(values, str)]
        length = len(domain) if domain is not None else max(lengths, default=1)
        table = {
            name: pl.Series(name, [values]).new_from_index(0, length)
            if isinstance(values, str)
            else pl.Series(name, values)
            for name, values in labels.items()
        }
        return cls(domains, np.zeros(length, dtype=np.intp) if domain is None else domain, table, np.arange(length))

    def __len__(self) -> int:
        return len(self.domain)

    def take(self, rows: Ints) -> "Keys":
        return Keys(self.domains, self.domain[rows], self.labels, self.label[rows])

    def domain_columns(self) -> list[pl.Series]:
        return self.domains.columns(self.domain)

    def label_columns(self) -> dict[str, pl.Series]:
        return {name: gathered(values, self.label) for name, values in self.labels.items()}


@dataclass(frozen=True, eq=False)
class Pooling:
    """What pooling over imputations adds."""

    imputations: int
    #: The fraction of missing information.
    fmi: Floats
    #: Whether the estimate or its variance differs between imputations.
    varies: Bools
    #: The mean of the imputations' own degrees of freedom.
    complete_df: Floats
    #: The part of `covariance` that lies between imputations.
    between: Floats | None = None

    def take(self, rows: Ints) -> "Pooling":
        between = None if self.between is None else self.between[np.ix_(rows, rows)]
        return Pooling(self.imputations, self.fmi[rows], self.varies[rows], self.complete_df[rows], between)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays with an entry for each row of `keys`, on a scale that can be pooled. NaN is what cannot be estimated."""

    keys: Keys
    estimate: Floats
    variance: Floats
    df: Floats
    n: Floats
    covariance: Floats | None = None
    #: Further figures by row, for the estimand's report. Pooling averages the arrays, and keeps the first Series.
    extras: Mapping[str, Any] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    #: An `Absent`, for all rows or for each.
    absent: Ints | int = Absent.UNKNOWN
    #: The covariances (domain, estimate, estimate) within domains, if all have the same labels and rows are in order.
    within: Floats | None = None
    pooling: Pooling | None = None

    def __len__(self) -> int:
        return len(self.estimate)

    @cached_property
    def std_error(self) -> Floats:
        return np.sqrt(np.where(self.variance >= 0, self.variance + 0 * self.estimate, np.nan))

    @property
    def varies(self) -> Bools:
        """The rows that differ between imputations, for which a figure made for one data set no longer holds."""
        return np.zeros(len(self), dtype=np.bool_) if self.pooling is None else self.pooling.varies

    def noting(self, rows: Bools, text: str, *, fallback: bool = False) -> "Estimates":
        notes = self.notes.plus(rows, text, fallback=fallback)
        return self if notes is self.notes else replace(self, notes=notes)

    def with_extras(self, **extras: Any) -> "Estimates":
        """With further figures. A number stands for every row."""
        filled = {
            name: np.full(len(self), value, float) if np.isscalar(value) else value for name, value in extras.items()
        }
        return replace(self, extras={**self.extras, **filled})

    def take(self, rows: Ints) -> "Estimates":
        """These rows, without `within`."""
        return Estimates(
            self.keys.take(rows),
            self.estimate[rows],
            self.variance[rows],
            self.df[rows],
            self.n[rows],
            None if self.covariance is None else self.covariance[np.ix_(rows, rows)],
            {name: values[rows] for name, values in self.extras.items()},
            self.notes.take(rows),
            self.absent if isinstance(self.absent, int) else self.absent[rows],
            pooling=self.pooling and self.pooling.take(rows),
        )

    def in_order(self) -> "Estimates":
        """Domain after domain, each with its rows in their present order."""
        domain = self.keys.domain
        mixed = self.keys.domains.size > 1 and np.count_nonzero(domain[1:] < domain[:-1])
        return self.take(domain.argsort(kind="stable")) if mixed else self


def stacked(parts: Sequence[Estimates], keys: Keys | None = None) -> Estimates:
    """The rows of several estimates on the same domains, one after another, without covariances."""
    keys = _stacked_keys([part.keys for part in parts]) if keys is None else keys
    if len(parts) == 1:
        (one,) = parts
        return Estimates(keys, one.estimate, one.variance, one.df, one.n, None, one.extras, one.notes, one.absent)
    lengths = [len(part) for part in parts]
    ends = list(accumulate(lengths))
    runs = [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    names = dict.fromkeys(name for part in parts for name in part.extras)
    estimate, variance, df, n = np.concatenate(
        [(part.estimate, part.variance, part.df, part.n) for part in parts], axis=1
    )
    return Estimates(
        keys,
        estimate,
        variance,
        df,
        n,
        extras={name: _joined([part.extras.get(name) for part in parts], lengths) for name in names},
        notes=Notes.merged(zip((part.notes for part in parts), runs, strict=True), ends[-1]),
        absent=_joined_absent(parts),
    )


def _joined_absent(parts: Sequence[Estimates]) -> Ints | int:
    if all(part.absent is parts[0].absent and isinstance(part.absent, int) for part in parts):
        return parts[0].absent
    return np.concatenate([np.full(len(part), part.absent, dtype=np.intp) for part in parts])


def _stacked_keys(parts: Sequence[Keys]) -> Keys:
    if len(parts) == 1:
        return parts[0]
    columns, lengths = [part.label_columns() for part in parts], [len(part) for part in parts]
    names = dict.fromkeys(name for part in columns for name in part)
    labels = {name: _joined([part.get(name) for part in columns], lengths) for name in names}
    return Keys.of(labels, parts[0].domains, np.concatenate([part.domain for part in parts]))


def _joined(parts: Sequence[Any], lengths: Sequence[int]) -> Any:
    """Arrays or Series end to end. A part that is None is missing throughout."""
    example = next(part for part in parts if part is not None)
    pairs = zip(parts, lengths, strict=True)
    if isinstance(example, pl.Series):
        return pl.concat([example.clear(length) if part is None else part for part, length in pairs])
    return np.concatenate([np.full(length, np.nan) if part is None else part for part, length in pairs])

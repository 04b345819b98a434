"""The one place that builds a result frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import level_names
from surveyframe.inference.notes import Notes
from surveyframe.inference.results import Keys
from surveyframe.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Table:
    """A result. Its frame has the domains, the user's other columns, `columns`, any covariances, and `note`."""

    keys: Keys
    #: Each a Series, an array (NaN is null) or one value for every row. The keys' labels show only if they are here.
    columns: Mapping[str, Any]
    #: None leaves the column out.
    notes: Notes | None = field(default_factory=Notes)
    #: Gives `label` and `vcov`.
    covariance: Floats | None = None
    #: Columns of the user's, such as the terms of a contingency table, which are named as domains are.
    user_columns: Sequence[pl.Series] = ()

    def frame(self) -> pl.DataFrame:
        length, domains = len(self.keys), self.keys.domain_columns()
        own = _series(self.columns, length)
        if self.covariance is not None:
            own += _covariance_columns(domains, self.keys.label_columns(), self.covariance)
        if self.notes is not None:
            own.append(self.notes.series(length))
        first, *others = *_named_apart([*domains, *self.user_columns], own), *own
        return first.to_frame().hstack(others)


def _named_apart(theirs: Sequence[pl.Series], own: Sequence[pl.Series]) -> list[pl.Series]:
    """A column of the user's whose name is taken gets the prefix `by_`."""
    if not theirs:
        return []
    taken, originals, named = {series.name for series in own}, {series.name for series in theirs}, []
    for series in theirs:
        name = series.name
        while name in taken or (name != series.name and name in originals):
            name = f"by_{name}"
        taken.add(name)
        named.append(series.alias(name))
    return named


def _series(values: Mapping[str, Any], length: int) -> list[pl.Series]:
    """Making a Series costs more than a small estimate, so the floats are slices of one."""
    floats = {name: each for name, each in values.items() if isinstance(each, np.ndarray) and each.dtype.kind == "f"}
    joined = pl.Series("", np.concatenate([np.zeros(0), *floats.values()]), nan_to_null=True)
    starts = {name: place * length for place, name in enumerate(floats)}
    return [
        joined.slice(starts[name], length).alias(name) if name in starts else _column(name, each, length)
        for name, each in values.items()
    ]


def _column(name: str, values: Any, length: int) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, np.ndarray):
        return pl.Series(name, values)
    single = pl.Series(name, [values], pl.String if isinstance(values, str) else None)
    return single if length == 1 else single.new_from_index(0, length)


def _covariance_columns(
    domains: Sequence[pl.Series], labels: Mapping[str, pl.Series], covariance: Floats
) -> list[pl.Series]:
    """`label`, and `vcov` with a field for each label."""
    parts = [*(level_names(series).fill_null("null") for series in domains), *map(level_names, labels.values())]
    names = pl.select(pl.concat_str([pl.lit(part) for part in parts], separator=":", ignore_nulls=True)).to_series()
    if names.is_duplicated().any():
        repeated = names.filter(names.is_duplicated()).unique(maintain_order=True)
        raise SurveyError(
            f"vcov=True needs distinct labels, and {listing(repeated)} repeat. Rename the levels or terms."
        )
    fields = [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, covariance, strict=True)]
    return [
        names.alias("label"),
        pl.DataFrame(fields).to_struct("vcov") if fields else pl.Series("vcov", [], pl.Struct([])),
    ]

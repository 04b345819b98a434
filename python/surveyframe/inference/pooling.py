"""Pooling estimates over imputations by Rubin's (1987) rules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.inference.matching import matched
from surveyframe.inference.notes import Notes
from surveyframe.inference.results import Absent, Estimates, Pooling
from surveyframe.numerics.arithmetic import divide, divide_or_zero, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints

LACKING = "some imputations give no estimate here"
# Sums of the same numbers in another order differ by this much.
_ROUNDING = 1e-13


class Aligned:
    """Several imputations' estimates on common rows. Tables are (imputation, row), with NaN for a lacking row."""

    def __init__(self, each: Sequence[Estimates]) -> None:
        self.each = each
        self.keys, self.places = matched([found.keys for found in each])

    def table(self, values: Sequence[Any], lacking: float = np.nan) -> Floats:
        table = np.full((len(self.each), len(self.keys)), lacking)
        for row, places, own in zip(table, self.places, values, strict=True):
            row[places] = own
        return table

    def field(self, name: str) -> Floats:
        return self.table([getattr(found, name) for found in self.each])

    def extra(self, name: str) -> Floats:
        return self.table([found.extras.get(name, np.nan) for found in self.each])

    def extras(self) -> dict[str, Any]:
        """The means of arrays, and the first of Series."""
        pooled: dict[str, Any] = {}
        for found, places in zip(self.each, self.places, strict=True):
            for name, values in found.extras.items():
                if name not in pooled:
                    is_series = isinstance(values, pl.Series)
                    pooled[name] = _placed(values, places, len(self.keys)) if is_series else mean(self.extra(name))
        return pooled

    def notes(self, unknown: Bools, rows: Bools | None = None) -> Notes:
        """Every imputation's notes, and one where only some are `unknown`. `rows` are those whose notes still hold."""
        parts = []
        for index, (found, places) in enumerate(zip(self.each, self.places, strict=True)):
            kept = np.arange(len(places)) if rows is None else np.flatnonzero(rows[index, places])
            parts.append((found.notes.take(kept), places[kept]))
        in_some = np.asarray(unknown.any(axis=0) & ~unknown.all(axis=0))
        return Notes.merged(parts, len(self.keys)).plus(in_some, LACKING)

    def of_domain(self, counts: Floats) -> Floats:
        """Counts filled in: a level that an imputation lacks has the others', unless it lacks the domain."""
        return np.where(np.isnan(counts), np.where(self.has_domain(), mean(counts), 0), counts)

    def has_domain(self) -> Bools:
        has = np.zeros((len(self.each), self.keys.domains.size), dtype=np.bool_)
        for own, found, places in zip(has, self.each, self.places, strict=True):
            own[self.keys.domain[places[found.n > 0]]] = True
        return has[:, self.keys.domain]


def mean(table: Floats) -> Floats:
    """Over the imputations that have a value. Equal values, infinite ones too, are their own mean to the last bit."""
    least = np.fmin.reduce(table, axis=0)
    above = np.subtract(table, least, out=np.zeros_like(table), where=table > least)
    return least + divide_or_zero(above.sum(axis=0), np.count_nonzero(~np.isnan(table), axis=0))


def rubin(each: Sequence[Estimates]) -> Estimates:
    """The mean estimate, with the variance within imputations and that between them."""
    aligned, count = Aligned(each), len(each)
    estimates, variances, n = (
        aligned.field("estimate"),
        aligned.field("variance"),
        aligned.of_domain(aligned.field("n")),
    )
    absent = aligned.table([found.absent for found in each], Absent.UNKNOWN).max(axis=0).astype(np.intp)
    empty = ~(aligned.field("n") > 0)
    zero = empty & n.any(axis=0) & ((absent == Absent.ZERO) | ((absent == Absent.ZERO_IN_DOMAIN) & (n > 0)))
    estimates[zero] = variances[zero] = 0
    unknown = np.isnan(estimates)
    estimate = np.where(unknown.any(axis=0), np.nan, mean(estimates))
    inside = np.where(np.isnan(variances).any(axis=0), np.nan, mean(variances))
    deviations = zero_for_nan(estimates - estimate)
    deviations *= (np.abs(deviations) > _ROUNDING * np.abs(estimate)).any(axis=0)
    deviations *= np.sqrt((1 + 1 / count) / (count - 1))
    between = np.einsum("mr,mr->r", deviations, deviations)
    complete_df = mean(np.where(empty & ~empty.all(axis=0), np.nan, aligned.field("df")))
    df, fmi = _barnard_rubin(inside + 0 * estimate, between, complete_df, count)
    varies = (between > 0) | (np.abs(variances - inside) > 1e3 * _ROUNDING * np.abs(inside)).any(axis=0)
    covariance, covariance_between = _covariance(aligned, deviations)
    extras = aligned.extras()
    if "skewness" in extras:  # the part between imputations is symmetric
        share_inside = np.where(between > 0, divide_or_zero(inside, inside + between), 1)
        extras["skewness"] = extras["skewness"] * share_inside**1.5
    return Estimates(
        aligned.keys,
        estimate,
        inside + between,
        df,
        n.mean(axis=0),
        covariance,
        extras,
        aligned.notes(unknown, ~zero),
        absent,
        _within(aligned, deviations),
        Pooling(count, fmi, varies, complete_df, covariance_between),
    )


def pooled(each: Sequence[Estimates], rule: Callable[[Sequence[Estimates]], Estimates] = rubin) -> Estimates:
    """The imputations' estimates joined by the rule; without imputations, the one data set's."""
    return each[0] if len(each) == 1 else rule(each)


def _barnard_rubin(inside: Floats, between: Floats, complete_df: Floats, count: int) -> tuple[Floats, Floats]:
    """Barnard and Rubin's (1999) degrees of freedom, and the fraction of missing information."""
    share = np.where(between > 0, np.minimum(divide(between, inside + between), 1), 0)
    observed = np.where(np.isinf(complete_df), np.inf, observed_df(complete_df) * (1 - share))
    # With no variance within imputations, as in a census, the design's degrees of freedom say nothing.
    inverse = share**2 / (count - 1) + np.where(share == 1, 0, divide(1.0, observed))
    df = np.where(share > 0, np.where(np.isnan(inverse), 0, divide(1.0, inverse)), complete_df)
    fmi = np.where(share > 0, share + (1 - share) * 2 / (df + 3), share)
    return df, np.where(np.isnan(inside), np.nan, fmi)


def observed_df(complete_df: Floats) -> Floats:
    """v (v + 1)/(v + 3), for a finite v; 0 otherwise."""
    finite = zero_for_nan(complete_df)
    return finite * (finite + 1) / (finite + 3)


def _covariance(aligned: Aligned, deviations: Floats) -> tuple[Floats | None, Floats | None]:
    if aligned.each[0].covariance is None:
        return None, None
    between = deviations.T @ deviations
    inside = np.zeros_like(between)
    for found, places in zip(aligned.each, aligned.places, strict=True):
        assert found.covariance is not None
        inside[np.ix_(places, places)] += zero_for_nan(found.covariance)
    return inside / len(deviations) + between, between


def _within(aligned: Aligned, deviations: Floats) -> Floats | None:
    if (first := aligned.each[0].within) is None:
        return None
    width = first.shape[1]
    by_domain = deviations.reshape(len(deviations), -1, width).transpose(1, 2, 0)
    inside = np.zeros((len(by_domain), width, width))
    for found, places in zip(aligned.each, aligned.places, strict=True):
        assert found.within is not None
        inside[places[::width] // width] += zero_for_nan(found.within)
    return inside / len(deviations) + by_domain @ by_domain.mT


def _placed(values: pl.Series, places: Ints, length: int) -> pl.Series:
    rows = np.full(length, len(values))
    rows[places] = np.arange(len(values))
    return pl.concat([values, values.clear(1)]).gather(rows)

"""Estimates on their way to the result frame: intervals, nulls and notes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from surveyframe.inference import tidy
from surveyframe.inference.options import Options
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.variance.base import Estimated

# Labels of these names are the verb's own columns, and come after the common ones.
_TRAILING_LABELS = ("quantile", "at", "method")
_COMMON = ("estimate", "std_error", "conf_low", "conf_high", "cv", "df", "n")


class Estimates:
    """Arrays with an entry for each result row. A verb may change them, or set `interval`, before `frame()`."""

    def __init__(
        self,
        options: Options,
        domains: Sequence[pl.Series],
        labels: Mapping[str, pl.Series],
        spread: Estimated,
        order: Ints | None,
        n: Floats,
        df: Floats,
        noise: Floats | None = None,
    ) -> None:
        self.options, self.domains, self.labels, self.spread, self.order = options, domains, labels, spread, order
        self.estimate, self.variance = self.arranged(spread.estimate), self.arranged(spread.variance)
        self.n = self.arranged(n)
        self.df = self.arranged(df) if options.df is None else np.full(len(df), float(options.df))
        #: The whole variance of the rows' own noise, where outcomes have any.
        self.noise = None if noise is None else self.arranged(noise)
        covariance = spread.covariance
        self.covariance = covariance if covariance is None or order is None else covariance[np.ix_(order, order)]
        self.interval: tuple[Floats, Floats] | None = None
        #: The verb's own columns.
        self.extras: dict[str, Any] = {}
        self.notes = tidy.Notes()
        #: The labels are the user's columns, as in a table.
        self.labels_are_data = False

    def arranged(self, flat: NDArray[Any]) -> NDArray[Any]:
        """From the order of the outcomes (each over its groups) to that of the result."""
        return flat if self.order is None else flat[self.order]

    def blank(self, single_psu: Bools) -> None:
        """Take away what cannot be estimated."""
        if np.count_nonzero(self.n) < len(self.n):
            self.estimate = np.where(self.n == 0, np.nan, self.estimate)
        if np.count_nonzero(single_psu):
            self.variance = np.where(single_psu, np.nan, self.variance)
        if self.spread.dropped is not None:
            self.notes.add(self.arranged(self.spread.dropped) > 0, tidy.DROPPED_REPLICATES)

    @cached_property
    def t(self) -> Floats:
        return t_multiplier(self.df, self.options.conf_level)

    @property
    def std_error(self) -> Floats:
        return np.sqrt(np.where(self.variance >= 0, self.variance + 0 * self.estimate, np.nan))

    def default_interval(self) -> tuple[Floats, Floats]:
        return self._interval(self.std_error)

    def _interval(self, error: Floats) -> tuple[Floats, Floats]:
        t = self.t
        if self.spread.skewness is None:
            return self.estimate - t * error, self.estimate + t * error
        # Twice the Cornish-Fisher term, on the long side only.
        shift = self.arranged(self.spread.skewness) * (2 * t * t + 1) / 3
        return self.estimate - (t - np.minimum(shift, 0)) * error, self.estimate + (t + np.maximum(shift, 0)) * error

    def frame(self) -> pl.DataFrame:
        error = self.std_error
        low, high = self.interval or self._interval(error)
        numbers = np.array([self.estimate, error, low, high, divide(error, np.abs(self.estimate))])
        if not np.isfinite(numbers).all():
            numbers[~np.isfinite(numbers)] = np.nan
            self._explain(numbers)
        domains, labels = tidy.expand(self.domains, list(self.labels.values()), len(error))
        trailing = [] if self.labels_are_data else [label for label in labels if label.name in _TRAILING_LABELS]
        leading = [] if self.labels_are_data else [label for label in labels if label.name not in _TRAILING_LABELS]
        common = dict(zip(_COMMON, (*numbers, self.df, self.n.astype(np.int64)), strict=True))
        columns = [*leading, *tidy.columns(common, len(error)), *trailing, *tidy.columns(self.extras, len(error))]
        if self.covariance is not None:
            unknown = np.isnan(self.variance + self.estimate)
            columns += tidy.covariance_columns([*domains, *labels], len(domains), self.covariance, unknown)
        return tidy.frame([*domains, *labels] if self.labels_are_data else domains, columns, self.notes)

    def _explain(self, numbers: Floats) -> None:
        estimate, error, low, high, cv = np.isnan(numbers)
        add, known = self.notes.add, ~estimate
        add(self.n == 0, "no rows with a value")
        add(estimate & (self.n > 0), "undefined on these rows: a denominator or a spread is 0", fallback=True)
        add(known & (self.variance < 0), "the variance estimate is negative")
        add(known & error & ~(self.variance < 0), "no standard error: all rows lie in one PSU", fallback=True)
        add(~error & (self.df <= 0), "no degrees of freedom for an interval; df= sets them")
        add(~error & (self.df > 0) & (low | high), "the interval is undefined", fallback=True)
        add(~error & cv, "no cv for an estimate of 0")

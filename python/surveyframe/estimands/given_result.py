"""A result that a user hands back, checked to be still what one call gave."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, listing
from surveyframe.formula.columns import combine, encode, numbers
from surveyframe.inference.given_columns import domain_names
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import ranges, sort_codes

# With the columns before `estimate`, these tell apart a domain's rows.
_WITHIN_DOMAIN = ("term", "level", "outcome", "part", "quantile", "at", "method", "measure", "alpha")
_NOT_TOGETHER = (
    "These rows are not from one call, so their covariances are unknown. Estimate them together: name all the terms in "
    "one formula, or all the groups in by=."
)


@dataclass(frozen=True, eq=False)
class GivenResult:
    frame: pl.DataFrame

    @classmethod
    def of(cls, result: Any) -> "GivenResult":
        if (
            not isinstance(result, pl.DataFrame)
            or not {"label", "vcov", "estimate", "df", "n"} <= set(result.columns)
            or not {"cv", "statistic"} & set(result.columns)  # they show whether the estimates were rescaled
            or not isinstance(result["vcov"].dtype, pl.Struct)
        ):
            raise SurveyError(
                "svy_contrast needs the polars frame of a verb called with vcov=True, with all its columns."
            )
        if result["label"].is_duplicated().any() or not set(result["label"]) <= set(result["vcov"].struct.fields):
            raise SurveyError(_NOT_TOGETHER)
        return cls(result)

    @property
    def labels(self) -> pl.Series:
        return self.frame["label"]

    @cached_property
    def df(self) -> Floats:
        return numbers(self.frame["df"])

    @cached_property
    def n(self) -> Floats:
        return numbers(self.frame["n"])

    def covariance(self, rows: Ints) -> Floats:
        return self._matrix[np.ix_(rows, rows)]

    @cached_property
    def _matrix(self) -> Floats:
        fields = self.frame["vcov"].struct.unnest()
        return (
            np.array([numbers(fields.get_column(label)) for label in self.labels]).reshape(len(fields), len(fields)).T
        )

    def estimates(self, rows: Ints) -> Floats:
        """Refused if they no longer go with their covariances, as after multiplying a column by 100."""
        estimate = numbers(self.frame["estimate"])[rows]
        with np.errstate(all="ignore"):
            error = np.sqrt(self._matrix.diagonal()[rows])
            implied = {"std_error": error, "cv": error / np.abs(estimate), "statistic": estimate / error}
        for name in implied.keys() & set(self.frame.columns):
            shown = numbers(self.frame[name])[rows]
            changed = np.isfinite(shown + implied[name]) & ~np.isclose(shown, implied[name], rtol=1e-5, atol=0)
            if (changed & (error > 1e-12 * np.abs(estimate))).any():
                raise SurveyError(
                    f"The figures of {listing(self.labels[rows].filter(changed), 3)} were rescaled or rounded, and no "
                    "longer go with vcov. Pass the result as the verb gave it, and put the arithmetic in the contrast, "
                    "as in '100 * (`b:y` - `a:y`)'."
                )
        return estimate

    def check_together(self, first: Ints, second: Ints) -> None:
        """Rows stacked from two calls lack each other's covariance, or disagree on it."""
        matrix = self._matrix
        known = ~np.isnan(matrix[first, first] + matrix[second, second])
        gap = np.abs(matrix[first, second] - matrix[second, first])
        sizes = np.abs(matrix[first, first] * matrix[second, second])
        if (known & (np.isnan(gap) | ((sizes > 0) & (gap > 1e-6 * np.sqrt(sizes) + 1e-20)))).any():
            raise SurveyError(_NOT_TOGETHER)

    def pairs(self, most: int) -> tuple[Ints, Ints]:
        """Each later domain and each earlier one, within each term and level. Without domains, the levels of a term."""
        domains = domain_names(self.frame)
        labels = self.frame.columns[len(domains) : self.frame.get_column_index("estimate")]
        alike = dict.fromkeys([*labels, *_WITHIN_DOMAIN] if domains else ["term", "outcome"])
        if not domains and "banner" in labels:  # a tab book compares the groups of each banner
            alike = dict.fromkeys(["term", "level", "banner"])
        columns = [encode(self.frame[name]) for name in alike if name in self.frame and name not in domains]
        groups = combine(columns)[0] if columns else np.zeros(self.frame.height, dtype=np.intp)
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        groups = first[groups]  # in the result's own order
        order = sort_codes(groups, self.frame.height)
        places = np.arange(len(order))
        followers = np.searchsorted(groups[order], groups[order], side="right") - places - 1
        if not 0 < followers.sum() <= most:
            if followers.any():
                raise LimitError(f"{followers.sum():,} pairs pass the limit of {most:,}. Filter the result first.")
            raise SurveyError("'pairwise' compares domains, and this result has only one. Estimate it with by=.")
        return order[ranges(places + 1, followers)], order.repeat(followers)

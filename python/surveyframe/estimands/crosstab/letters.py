"""Significance letters, from the differences between the groups of a banner."""

from dataclasses import replace

import numpy as np
import polars as pl

from surveyframe.estimands.crosstab.axes import split_columns
from surveyframe.inference.reporting import t_tests
from surveyframe.inference.results import Estimates, Keys
from surveyframe.numerics.arrays import Ints


def keyed_by_pair(differences: Estimates) -> Estimates:
    """With the earlier group among the labels, so that imputations match pair with pair."""
    keys = differences.keys
    versus = keys.domains.levels[-1].gather(keys.domains.codes[-1][differences.extras["versus"]])
    labels = {**keys.label_columns(), "versus": versus}
    return replace(differences, keys=Keys.of(labels, keys.domains, keys.domain), extras={})


def letters_of(cells: Estimates, differences: Estimates | None, alpha: float) -> pl.Series:
    """For each cell, the letters of the groups that it exceeds; null if none."""
    found = pl.Series([None], dtype=pl.String).new_from_index(0, len(cells))
    if differences is None:
        return found
    rows, pairs = _frame(cells.keys).with_row_index("row"), _frame(differences.keys)
    later, earlier = _rows(rows, pairs), _rows(rows, pairs.with_columns(column="versus"))
    p_value = t_tests(replace(differences, df=np.minimum(cells.df[later], cells.df[earlier])))["p_value"]
    known = ~np.isnan(cells.estimate[later] + cells.estimate[earlier])
    significant, rises = known & (p_value < alpha), differences.estimate > 0
    higher, lower = np.where(rises, later, earlier)[significant], np.where(rises, earlier, later)[significant]
    _, _, letters = split_columns(cells.keys.domains)
    column = cells.keys.domains.codes[-1][cells.keys.domain[lower]]
    beaten = pl.DataFrame({"row": higher, "column": column, "letter": pl.Series(letters, dtype=pl.String)[column]})
    joined = beaten.sort("column").group_by("row").agg(pl.col("letter").str.join(" "))
    return found.scatter(joined["row"], joined["letter"])


def _frame(keys: Keys) -> pl.DataFrame:
    """The keys by value, since after pooling those of cells and of differences are numbered apart."""
    *by, column = keys.domains.codes[:, keys.domain]
    named = {f"by{place}": codes for place, codes in enumerate(by)}
    return pl.DataFrame({**named, "column": keys.domains.levels[-1].gather(column), **keys.label_columns()})


def _rows(rows: pl.DataFrame, pairs: pl.DataFrame) -> Ints:
    on = rows.columns[1:]
    return pairs.join(rows, on=on, how="left", nulls_equal=True, maintain_order="left")["row"].to_numpy()

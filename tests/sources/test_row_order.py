"""Values that go by position, on lazy queries that keep their rows in order and on those that do not."""

import pickle

import numpy as np
import polars as pl
import pyarrow.dataset
import pytest

from surveyframe import SurveyDesign, SurveyError, post_stratify, svy_mean, svy_total

ROWS = pl.DataFrame({"key": [3, 0, 2, 1], "y": [1.0, 2, 4, 8], "w": [2.0, 2, 4, 4]})
KEYS = pl.LazyFrame({"key": range(4), "other": 1})
VALUES, MASK = ROWS["y"].alias("copy"), ROWS["y"] > 1
MATRIX = ROWS["w"].to_numpy()[:, None] * np.tile([[0.5, 1.5], [1.5, 0.5]], (2, 1))

UNORDERED = {
    "join": lambda rows: rows.join(KEYS, on="key", how="left"),
    "unique": lambda rows: rows.unique(),
    "group_by": lambda rows: rows.group_by("key").first(),
    "sort with ties": lambda rows: rows.sort("w"),
    "steps after a join": lambda rows: rows.join(KEYS, on="key").with_row_index().filter(pl.col("w") > 0),
}
ORDERED = {
    "frame": lambda rows: rows,
    "steps by row": lambda rows: rows.with_columns(z=pl.col("y") * 2).filter(pl.col("z") > 0).rename({"z": "x"}),
    "join": lambda rows: rows.join(KEYS, on="key", how="left", maintain_order="left"),
    "unique": lambda rows: rows.unique(maintain_order=True),
    "group_by": lambda rows: rows.group_by("key", maintain_order=True).first(),
    "sort": lambda rows: rows.sort("w", maintain_order=True),
    "concat": lambda rows: pl.concat([rows.head(1), rows.slice(1)]),
}
USES = {
    "a Series": lambda rows: svy_total(SurveyDesign(rows, weights="w").with_columns(VALUES), "copy"),
    "an array": lambda rows: svy_total(SurveyDesign(rows, weights="w").select(copy=VALUES.to_numpy()), "copy"),
    "within an expression": lambda rows: svy_total(SurveyDesign(rows).with_columns(pl.col("y") * VALUES), "y"),
    "a mask": lambda rows: svy_total(SurveyDesign(rows).rename({"y": "v"}).filter(MASK), "v"),
    "a list as a mask": lambda rows: svy_total(SurveyDesign(rows).filter(MASK.to_list()), "y"),
    "an outcome": lambda rows: svy_total(SurveyDesign(rows, weights="w"), pl.lit(VALUES)),
    "a domain": lambda rows: svy_total(SurveyDesign(rows), "y", by=pl.lit(MASK.alias("mask"))),
    "weights": lambda rows: svy_total(SurveyDesign(rows, weights=pl.lit(VALUES)), "w"),
    "cells": lambda rows: svy_total(post_stratify(SurveyDesign(rows), pl.lit(MASK), totals={True: 9, False: 2}), "w"),
    "imputations": lambda rows: svy_total(
        SurveyDesign(rows, weights="w").with_imputations([VALUES.to_frame(), (VALUES + 1).to_frame()]), "copy"
    ),
    "replicates": lambda rows: svy_total(
        SurveyDesign.from_replicates(rows, weights="w", replicates=MATRIX, method="fay", rho=0.5), "y"
    ),
    "joint": lambda rows: svy_total(
        SurveyDesign(rows, joint=np.full((4, 4), 0.05) + np.diag(1 / ROWS["w"] - 0.05)), "y"
    ),
}


@pytest.mark.parametrize("use", USES)
def test_they_land_on_their_rows_or_are_refused_with_a_remedy(use):
    wanted = USES[use](ROWS)
    for name, query in ORDERED.items():
        assert USES[use](query(ROWS.lazy())).equals(wanted), name
    for query in UNORDERED.values():
        with pytest.raises(SurveyError, match=r"by position.*\.collect\(\)"):
            USES[use](query(ROWS.lazy()))


@pytest.mark.parametrize("kind", ["parquet", "csv", "ipc", "ndjson", "dataset"])
def test_a_scan_keeps_its_order(kind, tmp_path):
    getattr(ROWS, "write_parquet" if kind == "dataset" else f"write_{kind}")(path := tmp_path / "rows")
    scan = (
        pl.scan_pyarrow_dataset(pyarrow.dataset.dataset(path))
        if kind == "dataset"
        else getattr(pl, f"scan_{kind}")(path)
    )
    assert USES["a Series"](scan).equals(USES["a Series"](ROWS))


def test_a_series_that_is_not_by_position_is_allowed():
    design = SurveyDesign(UNORDERED["join"](ROWS.lazy())).filter(pl.col("y").is_in(VALUES.head(2).implode()))
    design = design.with_columns(z=pl.lit(pl.Series([10, 20, 30, 40])).gather(pl.col("key")))
    assert svy_total(design, "z")["estimate"].item() == 50


def test_both_remedies_work():
    query = UNORDERED["join"](ROWS.lazy())
    rows = query.collect()
    by_key = SurveyDesign(query).join(rows.select("key", copy="y"), on="key")
    for design in (SurveyDesign(rows).with_columns(copy=rows["y"]), by_key):
        assert svy_mean(design, pl.col("y") == pl.col("copy"))["estimate"].item() == 1


def test_weights_line_up_with_data_in_whatever_order_rows_come():
    rng, size = np.random.default_rng(0), 300_000
    rows = pl.LazyFrame({"key": rng.permutation(size), "w": rng.uniform(1, 3, size)})
    design = SurveyDesign(rows.join(pl.LazyFrame({"key": np.arange(size), "x": 1}), on="key", how="left"), weights="w")
    weights = design.weights
    for each in (design, design.rename({"key": "id"}), pickle.loads(pickle.dumps(design))):
        assert each.data["w"].equals(weights)
        assert each.to_frame()["weight"].equals(weights)

"""read_survey against pyreadstat alone, which applies no labels. It may take 1.5 times as long."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

from surveyframe import read_survey
from timing import best_times, heading, row

MOST = 1.5


def main():
    rng, met = np.random.default_rng(0), True
    heading("Reading files: time over pyreadstat's", "file", "rows by columns", "ratio")
    for rows, columns in ((4_000, 500), (100_000, 20)):
        answers = pl.DataFrame({f"q{index}": rng.integers(1, 6, rows).astype(float) for index in range(columns)})
        labels = {name: {code: f"Answer {code}" for code in range(1, 6)} for name in answers.columns}
        for ending, kind in ((".dta", "dta"), (".sav", "sav"), (".xpt", "xport")):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"answers{ending}")
                options = {} if kind == "xport" else {"variable_value_labels": labels}
                getattr(pyreadstat, f"write_{kind}")(answers, path, **options)
                theirs = partial(getattr(pyreadstat, f"read_{kind}"), path)
                ours, alone = best_times(partial(read_survey, path), theirs, 3)
            met &= ours <= MOST * alone
            row(ending, f"{rows:,} by {columns}", f"{ours / alone:.2f}")
    return met

"""read_survey against pyreadstat alone, which applies no labels. It may take 1.5 times as long."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

from surveyframe import read_survey
from timing import best_times, heading, row, shown, sized

MOST = 1.5
KINDS = {".dta": "dta", ".sav": "sav", ".xpt": "xport"}


def main():
    rng, met = np.random.default_rng(0), True
    heading("`read_survey`: its time over pyreadstat's", "rows by columns", *KINDS, "at most")
    for rows, columns in ((sized(4_000), 500), (sized(100_000), 20)):
        answers = pl.DataFrame({f"q{index}": rng.integers(1, 6, rows).astype(float) for index in range(columns)})
        labels = {name: {code: f"Answer {code}" for code in range(1, 6)} for name in answers.columns}
        ratios = []
        for ending, kind in KINDS.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"answers{ending}")
                options = {} if kind == "xport" else {"variable_value_labels": labels}
                getattr(pyreadstat, f"write_{kind}")(answers, path, **options)
                theirs = partial(getattr(pyreadstat, f"read_{kind}"), path)
                ours, alone = best_times(partial(read_survey, path), theirs)
            ratios.append(ours / alone)
        met &= max(ratios) <= MOST
        row(f"{rows:,} by {columns}", *(shown(ratio, most=MOST) for ratio in ratios), MOST)
    return met

"""A tab book of 50 questions by 5 banner variables, with letters. It may take as long as 500 plain means, cold."""

from functools import partial

import numpy as np
import polars as pl

import surveyframe as sf
from samples import clustered, survey
from timing import best_time, heading, row

MOST = 500
ROWS = 100_000


def _answers(rng, levels, dtype, missing):
    names = [f"Answer {level}" for level in range(levels)]
    series = pl.Series(names, dtype=dtype(names)).gather(rng.integers(0, levels, ROWS))
    return series.scatter(np.flatnonzero(rng.random(ROWS) < missing), None)


def poll(dtype):
    """Questions of 2 to 7 answers, every other one with missing answers, and banners of 2 to 6 groups."""
    rng = np.random.default_rng(0)
    questions = {f"q{index}": _answers(rng, 2 + index % 6, dtype, index % 2 / 20) for index in range(50)}
    banner = {f"g{index}": _answers(rng, 2 + index, dtype, 0) for index in range(5)}
    return clustered(survey(ROWS).with_columns(**questions, **banner)), list(questions), list(banner)


def main():
    heading("A tab book of 50 questions by 5 banner variables: time in plain means", "answers", "cold", "warm")
    met = True
    for name, dtype in (("Enum", pl.Enum), ("String", lambda names: pl.String)):
        design, questions, banner = poll(dtype)
        tabs = partial(sf.svy_crosstab, formula=questions, banner=banner, na_rm=True)
        mean = partial(sf.svy_mean, formula="~y0")
        cold = [best_time(lambda call=call, data=design.data: call(clustered(data))) for call in (tabs, mean)]
        warm = [best_time(partial(call, design)) for call in (tabs, mean)]
        met &= cold[0] <= MOST * cold[1]
        row(name, f"{cold[0] / cold[1]:.0f}", f"{warm[0] / warm[1]:.0f}")
    return met

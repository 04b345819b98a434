"""Reading and checking design variables."""

import math

import numpy as np
import polars as pl

from surveyframe.errors import DesignError
from surveyframe.formula.columns import LARGEST, id_codes, missing_count
from surveyframe.formula.terms import Term
from surveyframe.numerics.arrays import Floats, Ints

#: Float32 columns agree with Float64 arithmetic only this far.
TOLERANCE = 1e-6


def read_ids(term: Term, frame: pl.DataFrame, argument: str) -> tuple[Ints, int]:
    series = term.series(frame)
    if count := missing_count(series):
        raise _missing(term, argument, count, "Every row needs one: fill them in, or drop those rows from the data.")
    return id_codes(series)


def read_weights(term: Term, frame: pl.DataFrame, *, negative: bool = False) -> Floats:
    filled = f"pl.col({term.columns[0]!r}).fill_null(0).fill_nan(0)" if len(term.columns) == 1 else "a weight of 0"
    remedy = f"If those rows are outside a subsample, {filled} keeps their PSUs in the design."
    return _read(term, frame, "weights", remedy, "finite and not negative", -LARGEST if negative else 0, LARGEST)


def read_probs(term: Term, frame: pl.DataFrame) -> Floats:
    rule = "above 0 and at most 1; for their reciprocals use weights="
    return np.minimum(_read(term, frame, "probs", "Fill them in.", rule, 1 / LARGEST, 1 + TOLERANCE), 1)


def read_fpc(term: Term, frame: pl.DataFrame) -> Floats:
    remedy = "Fill them in; Inf stands for sampling with replacement."
    return _read(term, frame, "fpc", remedy, "population sizes or sampling fractions", 0, math.inf)


def read_fractions(term: Term, frame: pl.DataFrame) -> Floats:
    return _read(term, frame, "sampling_fraction", "Fill them in.", "from 0 to 1", 0, 1)


def read_beta(term: Term, frame: pl.DataFrame) -> Floats:
    return _read(term, frame, "beta", "Fill them in.", "finite", -LARGEST, LARGEST)


def _read(term: Term, frame: pl.DataFrame, argument: str, remedy: str, rule: str, low: float, high: float) -> Floats:
    values = term.numbers(frame)
    if values.min() >= low and values.max() <= high:
        return values
    if count := int(np.count_nonzero(np.isnan(values))):
        raise _missing(term, argument, count, remedy)
    bad = values[(values < low) | (values > high)]
    raise DesignError(f"{argument} column {term.name!r} has {len(bad)} values such as {bad[0]:g}. They must be {rule}.")


def _missing(term: Term, argument: str, count: int, remedy: str) -> DesignError:
    return DesignError(f"{argument} column {term.name!r} has {count} missing values. {remedy}")

"""Where a kernel curve is evaluated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, listing
from surveyframe.estimands.kernel.population import auxiliaries, cells_of, describe, retyped
from surveyframe.estimands.kernel.rows import KernelRows
from surveyframe.formula.terms import Term, columns_of
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.sources.frames import collected

# The default grid's points along each axis, by the number of auxiliaries.
_GRID = {1: 101, 2: 21, 3: 9}
_MOST_POINTS = 1_000_000


def curve_points(rows: KernelRows, at: Any) -> tuple[Floats, Ints]:
    """A row of values for each auxiliary, and each point's cell."""
    if at is None:
        return _grid(rows)
    frame = _as_frame(at, rows.predictors.numeric)
    x, cells = _points(rows, frame)
    for term, points, sampled in zip(rows.predictors.numeric, x, rows.sample.x.coords, strict=True):
        low, high = sampled.min(), sampled.max()
        if term.name in frame and not term.is_column and (np.abs(points - points.clip(low, high)) > high - low).any():
            raise SurveyError(
                f"at lists values of {term.name}, which runs from {low:.3g} to {high:.3g}, and some are far from that. "
                f"For the column's own units, write at={{{term.columns[0]!r}: [...]}}."
            )
    return x, cells


def _grid(rows: KernelRows) -> tuple[Floats, Ints]:
    sampled = rows.sample.x
    axes = np.meshgrid(*[np.linspace(0, 1, _GRID[sampled.dimensions])] * sampled.dimensions, indexing="ij")
    steps, cell = _in_every_cell(np.array([axis.ravel() for axis in axes]), sampled.groups)
    low, high = (end.reduceat(sampled.coords, sampled.starts[:-1], axis=1)[:, cell] for end in (np.minimum, np.maximum))
    kept = ((high > low) | (steps == 0)).all(axis=0)  # a constant auxiliary has one point
    return (low + steps * (high - low))[:, kept], cell[kept]


def _in_every_cell(x: Floats, cells: int) -> tuple[Floats, Ints]:
    if x.shape[1] * cells > _MOST_POINTS:
        raise LimitError(
            f"{x.shape[1]:,} points in each of {cells:,} cells pass the limit of {_MOST_POINTS:,}. Give fewer with at=."
        )
    return np.tile(x, cells), np.repeat(np.arange(cells), x.shape[1])


def _as_frame(at: Any, numeric: list[Term]) -> pl.DataFrame:
    if isinstance(at, pl.LazyFrame) or hasattr(at, "columns"):
        return collected(at, "at")
    try:
        if isinstance(at, Mapping):
            return pl.DataFrame(dict(at), strict=False)
        values = np.atleast_1d(np.array(at, dtype=np.float64))
        columns = values.T if values.ndim == 2 else [values.reshape(len(values))]
        return pl.DataFrame(dict(zip((term.name for term in numeric), columns, strict=True)))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise SurveyError(
            f"at must be a frame or mapping with the columns {listing(columns_of(numeric))}, or for one auxiliary a "
            "list of numbers."
        ) from error


def _points(rows: KernelRows, at: pl.DataFrame) -> tuple[Floats, Ints]:
    """Each point's auxiliaries and cell."""
    predictors = rows.predictors
    if not at.height:
        raise SurveyError("at has no points. Give at least one, or leave it out for a grid.")
    if not any(name in at for name in columns_of(predictors.splits) if name not in columns_of(predictors.numeric)):
        # A column named like a term, such as "log(x)", holds its values.
        terms = [Term(term.name, (term.name,), False) if term.name in at else term for term in predictors.numeric]
        _check_columns(at, terms)
        return _in_every_cell(auxiliaries(terms, at, "at"), rows.sample.x.groups)
    _check_columns(at, predictors.terms)
    predictors = retyped(predictors, at, "at")
    cell = cells_of(rows, predictors, at)
    if (cell < 0).any():
        unknown = describe([term.series(at).filter(cell < 0) for term in predictors.splits])
        raise SurveyError(f"at names cells with no sampled row to fit: {unknown}. Leave them out.")
    return auxiliaries(predictors.numeric, at, "at"), cell


def _check_columns(at: pl.DataFrame, terms: list[Term]) -> None:
    if absent := [name for name in columns_of(terms) if name not in at]:
        raise SurveyError(f"at lacks {listing(absent)}. Give a value of each for every point.")

"""The fitted curve of a kernel regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.inputs import collected
from surveyframe.design.survey_design import SurveyDesign, population_of
from surveyframe.errors import LimitError, SurveyError, listing
from surveyframe.formula.terms import Term, Terms, columns_of
from surveyframe.inference import tidy
from surveyframe.inference.options import Options
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.curve import KernelCurve, kernel_curve
from surveyframe.verbs.answers import Devices
from surveyframe.verbs.kernel import LONE_CELL, bandwidth_column
from surveyframe.verbs.kernel_options import BandwidthOption, KernelOptions
from surveyframe.verbs.kernel_population import auxiliaries, cells_of, describe, read_population, retyped
from surveyframe.verbs.kernel_rows import KernelRows, read_rows

# The default grid's points along each axis, by the number of auxiliaries.
_GRID = {1: 101, 2: 21, 3: 9}
_MOST_POINTS = 1_000_000


def np_curve(
    design: SurveyDesign,
    formula: str,
    *,
    at: Any = None,
    boost: int = 0,
    booster: str = "adaboost",
    bandwidth: BandwidthOption = "cv",
    kernel: str = "gaussian",
    degree: int = 0,
    trend: bool = True,
    approach: str = "auto",
    device: Devices | None = None,
    device_by: Terms | None = None,
    population: Any = None,
    cluster: Terms | None = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
) -> pl.DataFrame:
    """The curve that `np_total` sums, with pointwise intervals for the mean of y. R: `svysmooth`, which has none.

    `std_error` leaves out the bias of smoothing. The interval allows for it by also spanning the interval of a local
    line at half the bandwidth or less, so it is not symmetric. A population frame is optional.

    Args:
        design: The sample. The other arguments, but for `at`, are those of `np_total`.
        formula: `"y ~ x"`.
        at: A list of values of the one numeric auxiliary, or a frame or mapping of columns. If it has no categorical
            or `by` columns, every cell gets every point. The default is a grid over each cell's sampled range.

    Returns:
        The `by` columns, the categorical and the numeric auxiliaries, `estimate`, `std_error`, `conf_low`, `conf_high`,
        `df` (fewer where few PSUs carry the fit) and `bandwidth`.

    Examples:
        >>> from surveyframe import datasets, draw, np_curve
        >>> design = draw(datasets.superpopulation("sine", 2000, sd=0.2, seed=1), 400, seed=2)
        >>> np_curve(design, "y ~ x", at=[0.25, 0.5])["estimate"].round().to_list()
        [2.0, 1.0]
    """
    fitting = KernelOptions(
        boost, booster, bandwidth, kernel, degree, trend, approach, device, device_by, population, cluster
    )
    options = Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df)
    rows = read_rows(design, formula, fitting, options)
    asked = fitting.bandwidth_for(len(rows.predictors.numeric))
    x, cell = _grid(rows) if at is None else _points(rows, _as_frame(at, rows.predictors.numeric))
    units = _units(design, rows, population) if isinstance(asked, str) or population is not None else None
    return _frame(
        rows,
        x,
        cell,
        kernel_curve(rows.sample, x, cell, units, fitting.settings(rows.predictors.to_size), asked),
        options,
    )


def _units(design: SurveyDesign, rows: KernelRows, population: Any) -> Points | None:
    """The population, which only sets the scale of the candidate bandwidths."""
    try:
        return read_population(population_of(design).of(population), rows).units
    except SurveyError:
        if population is not None:
            raise
        return None  # the design has no frame with these auxiliaries, so the weighted sample sets the scale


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


def _frame(rows: KernelRows, x: Floats, cell: Ints, fit: KernelCurve, options: Options) -> pl.DataFrame:
    view, sample, (curve, narrow) = rows.view, rows.sample, (fit.curve, fit.undersmoothed)
    design_df = view.sample.variance.support(view.domains, rows.present).df[rows.domains][sample.domain[cell]]
    df = np.minimum(curve.df, design_df)
    if options.df is not None:
        df = design_df = np.full(len(cell), float(options.df))
    lone = sample.lone_cells[cell]
    error = np.where(lone, np.nan, np.sqrt(curve.variance))
    margin = error * t_multiplier(df, options.conf_level)
    narrow_margin = np.sqrt(narrow.variance) * t_multiplier(design_df, options.conf_level)
    numbers = {
        "estimate": curve.estimate,
        "std_error": error,
        "conf_low": np.minimum(curve.estimate - margin, narrow.estimate - narrow_margin),
        "conf_high": np.maximum(curve.estimate + margin, narrow.estimate + narrow_margin),
        "df": df,
        "bandwidth": bandwidth_column(fit.bandwidth)[sample.domain[cell]],
    }
    notes = tidy.Notes()
    notes.add(lone, LONE_CELL)
    notes.add(~lone & (df <= 0), "no degrees of freedom for an interval; df= sets them")
    keys = [labels[cell] for labels in rows.cell_labels]
    keys += [pl.Series(term.name, values) for term, values in zip(rows.predictors.numeric, x, strict=True)]
    return tidy.frame(keys, [tidy.column(name, values, len(cell)) for name, values in numbers.items()], notes)

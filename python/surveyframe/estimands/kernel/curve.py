"""The fitted curve of a kernel regression."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, listing
from surveyframe.estimands.kernel.columns import LONE_CELL, bandwidth_column, bandwidth_extras
from surveyframe.estimands.kernel.model import KernelModel
from surveyframe.estimands.kernel.points import curve_points
from surveyframe.estimands.kernel.population import positions
from surveyframe.estimands.kernel.rows import KernelRows
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.notes import NO_DF
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import t_limits
from surveyframe.inference.results import Estimates, Keys, stacked
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.numerics.kernel_sums.points import Points
from surveyframe.statistics.smoother.curve import kernel_curve


class _Places(NamedTuple):
    """The points of one view."""

    x: Floats
    #: For each term that splits the fit, its value at each point.
    cells: pl.DataFrame
    #: The result's columns that name the points.
    shown: list[pl.Series]


class KernelCurve(Estimand):
    """Its rows keep the order of `at`, so they are keyed by their number and not by domain."""

    def __init__(self, model: KernelModel, at: Any) -> None:
        self.model, self.terms, self.at = model, model.terms, at
        # Those of the first imputation serve for all, since a grid must not move with imputed values.
        self._places: list[_Places] = []

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        each = [self.model.rows(view, options) for view in views]
        self._places = self._places or [self._place(rows) for rows in each]
        parts = [self._curve(rows, places, options) for rows, places in zip(each, self._places, strict=True)]
        count = sum(map(len, parts))
        return stacked(parts, Keys.of({"point": pl.Series(np.arange(count))}))

    def report(self, found: Estimates, options: Options) -> Table:
        """The interval also spans that of the undersmoothed fit."""
        (low, high), extras = t_limits(found, options.conf_level), found.extras
        narrow_df = np.where(found.varies, np.minimum(found.df, extras["design_df"]), extras["design_df"])
        narrow_variance = np.maximum(found.variance + extras["narrow_excess"], 0)
        margin = np.sqrt(narrow_variance) * t_multiplier(narrow_df, options.conf_level)
        columns = {
            "estimate": found.estimate,
            "std_error": found.std_error,
            "conf_low": np.minimum(low, extras["narrow"] - margin),
            "conf_high": np.maximum(high, extras["narrow"] + margin),
            "df": found.df,
            **({} if found.pooling is None else {"fmi": found.pooling.fmi}),
            "bandwidth": bandwidth_column(extras),
        }
        notes = found.notes.plus(~np.isnan(found.std_error) & (found.df <= 0), NO_DF)
        shown = [pl.concat(parts) for parts in zip(*(places.shown for places in self._places), strict=True)]
        return Table(found.keys, columns, notes, user_columns=shown)

    def _place(self, rows: KernelRows) -> _Places:
        predictors, view = rows.predictors, rows.view
        x, cell = curve_points(rows, self.at)
        cells = [labels[cell] for labels in rows.cell_labels]
        domains = view.all_domains.columns(view.places[rows.domains[rows.sample.domain[cell]]])
        categories = cells[len(predictors.by) :]
        if both := {series.name for series in domains} & {series.name for series in categories}:
            raise SurveyError(
                f"{listing(sorted(both))} is in by= and in the formula, so its overall rows would have no one curve. "
                "Leave it out of the formula."
            )
        numbers = [pl.Series(term.name, values) for term, values in zip(predictors.numeric, x, strict=True)]
        return _Places(x, pl.DataFrame(cells), [*domains, *categories, *numbers])

    def _curve(self, rows: KernelRows, places: _Places, options: Options) -> Estimates:
        view, sample, cell = rows.view, rows.sample, _cells(rows, places)
        absent, cell = cell < 0, np.maximum(cell, 0)
        fit = kernel_curve(sample, places.x, cell, self._units(rows), self.model.settings, self.model.bandwidth)
        curve, narrow, domain = fit.curve, fit.undersmoothed, sample.domain[cell]
        design_df = view.sample.variance.support(view.domains, rows.present).df[rows.domains][domain]
        df, design_df = options.chosen_df(np.minimum(curve.df, design_df)), options.chosen_df(design_df)
        lone = sample.lone_cells[cell] & ~absent
        extras = {"narrow": narrow.estimate, "narrow_excess": narrow.variance - curve.variance, "design_df": design_df}
        return Estimates(
            Keys.of({}, domain=np.zeros(len(cell), dtype=np.intp)),
            np.where(absent, np.nan, curve.estimate),
            np.where(absent | lone, np.nan, curve.variance),
            df,
            np.where(absent, 0.0, sample.x.sizes[cell]),
            extras=extras | bandwidth_extras(fit.bandwidth[:, domain]),
        ).noting(lone, LONE_CELL)

    def _units(self, rows: KernelRows) -> Points | None:
        """The population, which only sets the scale of the candidate bandwidths."""
        given = self.model.fitting.population is not None
        if not given and not isinstance(self.model.bandwidth, str):
            return None
        try:
            return self.model.population(rows).units
        except SurveyError:
            if given:
                raise
            return None  # the design has no frame with these auxiliaries, so the weighted sample sets the scale


def _cells(rows: KernelRows, places: _Places) -> Ints:
    """Each point's cell in these rows; -1 if an imputation has left it empty."""
    if not places.cells.width:
        return np.zeros(places.x.shape[1], dtype=np.intp)
    return positions(rows.cell_labels, [Term(name, (name,), True) for name in places.cells.columns], places.cells)

"""Survival curves that a Cox model predicts, with the errors of its coefficients and of its baseline (Lin 2000)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, listing
from surveyframe.formula.columns import at_precision, level_names
from surveyframe.formula.expressions import column
from surveyframe.formula.model_matrix import ModelData
from surveyframe.inference.notes import DROPPED_REPLICATES
from surveyframe.inference.options import Options
from surveyframe.inference.points import points
from surveyframe.inference.pooling import pooled
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.survival_limits import BEYOND, check_work, refitted_points, survival_table
from surveyframe.models.cox.equations import CoxEquations, Sampled
from surveyframe.models.cox.model import Cox
from surveyframe.models.postfit.fitted import NOT_ESTIMABLE, Fits, Fitted
from surveyframe.models.postfit.predictions import read_new
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import any_by, sum_by
from surveyframe.sources.frames import collected
from surveyframe.statistics.survival.cumulative import CumulativeHazard
from surveyframe.statistics.survival.risk_sets import TIED
from surveyframe.statistics.totals import Total


def equations_of(fitted: Fitted) -> CoxEquations:
    equations = fitted.block.fit.equations
    assert isinstance(equations, CoxEquations)
    return equations


def sampled_of(fitted: Fitted) -> Sampled:
    reading = fitted.solved.reading
    return Sampled(reading.response.take(reading.complete))


def survival(fits: Fits, frame: Any, at: Any, options: Options) -> pl.DataFrame:
    each, rows = fits.usable("survival"), collected(frame, "frame")
    if at is None:
        times = np.unique(np.concatenate([equations_of(own).cohort.risk.times for own in each]))
        times = times[np.isfinite(times)]
    else:
        times = np.sort(points("at", at, 0))
    check_work(len(times), rows.height, int(each[0].n))
    data = read_new(fits, rows)
    parts = [_predicted(own, rows, data, times) for own in each]
    found = pooled(parts)
    shown = rows[np.arange(rows.height).repeat(len(times))]
    return replace(survival_table(found, options), user_columns=shown.get_columns()).frame()


def _predicted(fitted: Fitted, rows: pl.DataFrame, data: ModelData, times: Floats) -> Estimates:
    """Row after row, and within a row time after time."""
    family, sampled = fitted.model.family, sampled_of(fitted)
    assert isinstance(family, Cox)
    strata = _strata(family, sampled, rows)
    complete = data.complete(strata >= 0)
    assert complete is not None
    linear, held = fitted.linear(data.take(complete)), at_precision(times, family.response.dtype)
    offset = linear.predictors[0] - linear.matrix.times(fitted.point)
    known = np.flatnonzero(linear.estimable | _absorbed(fitted, data.take(complete), strata[complete]))
    curves = _Curves(fitted, linear.matrix.dense[:, known], offset[known], strata[complete[known]], held)
    table = np.full((3, rows.height, len(times)), np.nan)
    table[:, complete[known]] = curves.estimate()
    beyond = held * (1 - TIED) > _longest(sampled)[strata, None]
    estimate, variance, dropped = np.where(beyond, np.nan, table).reshape(3, -1)
    missing, ones = ~np.isin(np.arange(rows.height), complete).repeat(len(times)), np.ones(len(estimate))
    found = Estimates(
        Keys.of({"at": np.tile(times, rows.height)}), estimate, variance, fitted.df * ones, fitted.n * ones
    )
    found = found.noting(missing, "a predictor is missing").noting(beyond.ravel(), BEYOND, fallback=True)
    return found.noting(np.isnan(estimate), NOT_ESTIMABLE, fallback=True).noting(dropped > 0, DROPPED_REPLICATES)


def _absorbed(fitted: Fitted, data: ModelData, strata: Ints) -> Bools:
    """The new rows in which each aliased combination has the one value of their stratum, whose baseline holds it."""
    reading, (codes, places) = fitted.solved.reading, sampled_of(fitted).strata
    null_space = fitted.block.setup.basis.null_space
    found = np.full(len(strata), codes is not None)
    if codes is None or not len(null_space):
        return found
    sampled, new = fitted.encoder.compact(reading.data.take(reading.complete)), fitted.encoder.compact(data)
    for combination in null_space:
        values = sampled.times(combination)
        usual, slack = any_by(codes, values, len(places)), 1e-7 * np.abs(values).max()
        constant = sum_by(codes, np.abs(values - usual[codes]) > slack, len(places)) == 0
        found &= constant[strata] & (np.abs(new.times(combination) - usual[strata]) <= slack)
    return found


def _longest(sampled: Sampled) -> Floats:
    """Each stratum's last time of follow-up."""
    (codes, places), stop = sampled.strata, sampled.follow_up.stop
    if codes is None:
        return stop.max(keepdims=True)
    longest = np.zeros(len(places))
    np.maximum.at(longest, codes, stop)
    return longest


def _strata(family: Cox, sampled: Sampled, rows: pl.DataFrame) -> Ints:
    """Each new row's stratum among those of the fit; -1 if it is missing."""
    if not family.strata:
        return np.zeros(rows.height, dtype=np.intp)
    labels = [level_names(own.gather(sampled.strata[1])) for own in sampled.response.shared]
    known = {names: place for place, names in enumerate(zip(*labels, strict=True))}
    for name in (name for term in family.strata for name in term.columns):
        column(rows, name)
    wanted = list(zip(*(level_names(term.series(rows)) for term in family.strata), strict=True))
    if absent := [names for names in dict.fromkeys(wanted) if names not in known and None not in names]:
        raise FormulaError(
            f"The fit has no stratum {listing(map(', '.join, absent))}, and so no baseline for it. Use one of "
            f"{listing(map(', '.join, known), 20)}."
        )
    return np.array([known.get(names, -1) for names in wanted], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class _Curves:
    """For complete new rows. Tables are (row, time)."""

    fitted: Fitted
    #: (working column, row)
    columns: Floats
    offset: Floats
    strata: Ints
    times: Floats

    @cached_property
    def slots(self) -> Ints:
        return equations_of(self.fitted).cohort.risk.slots_at(self.times)

    def _hazards(self, equations: CoxEquations, point: Floats) -> Floats:
        """The cumulative hazards."""
        baseline = equations.cohort.risk.strata.forward(equations.likelihood(point).hazard)
        with np.errstate(over="ignore"):
            risks = np.minimum(np.exp(point @ self.columns + self.offset - equations.mean_offset), 1e100)
        return baseline[self.slots[self.strata]] * risks[:, None]

    def estimate(self) -> Floats:
        """Three tables: the chances of survival, their variances, and how many replicates gave none."""
        fitted, reading = self.fitted, self.fitted.solved.reading
        hazards, variance = self._hazards(equations_of(fitted), fitted.point), reading.view.sample.variance
        chances, dropped = np.exp(-hazards), np.zeros(hazards.shape)
        if variance.has_replicates and chances.size:
            raw = variance.estimate([refitted_points(reading.groups.rows, chances.ravel(), self._refit)])
            variances = raw.variance.reshape(chances.shape)
            dropped = dropped if raw.dropped is None else raw.dropped.reshape(chances.shape)
        else:
            variances = np.square(chances * hazards) * self._variances_of_logs()
        return np.array([chances, variances + 0 * fitted.covariance.sum(), dropped])

    def _refit(self, weights: Floats) -> Floats:
        point, _ = self.fitted.block.fit.refit(weights)
        if point is None:
            return np.full(len(self.strata) * len(self.times), np.nan)
        return np.exp(-self._hazards(equations_of(self.fitted).reweighted(weights), point)).ravel()

    def _variances_of_logs(self) -> Floats:
        fitted, groups = self.fitted, self.fitted.solved.reading.groups
        risk, likelihood = equations_of(fitted).cohort.risk, equations_of(fitted).likelihood(fitted.point)
        coefficients = [Total(groups, [own]) for own in fitted.block.fit.bread @ likelihood.scores()]
        inverse = divide_or_zero(1.0, risk.strata.forward(likelihood.hazard))
        slopes, (failing, rates) = (
            risk.strata.forward(likelihood.hazard_slopes()) * inverse,
            likelihood.hazard_influence(),
        )
        table, variance = np.zeros((len(self.strata), len(self.times))), fitted.solved.reading.view.sample.variance
        for stratum in np.unique(self.strata):
            inside = (risk.last >= risk.strata.starts[stratum]) & (risk.last < risk.strata.ends[stratum])
            baseline = CumulativeHazard(
                groups, risk.first, risk.last, failing * inside, likelihood.risks * inside, risk.strata.forward(rates)
            )
            rows, slots = np.flatnonzero(self.strata == stratum), self.slots[stratum]
            for times, (own,), (shared,) in baseline.covariances(variance, slots[None], coefficients):
                scale, gradients = inverse[slots[times]], self.columns.T[rows, None] + slopes.T[slots[times]]
                cross = gradients @ fitted.covariance + 2 * shared * scale[:, None]
                table[rows, times] = own * scale**2 + np.einsum("rtp,rtp->rt", cross, gradients)
        return table

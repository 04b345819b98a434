"""Totals and means from a kernel fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from surveyframe.errors import LimitError
from surveyframe.estimands.kernel.columns import LONE_CELL, bandwidth_column, bandwidth_extras
from surveyframe.estimands.kernel.model import Fitted, KernelModel
from surveyframe.inference.domains import Domains
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import MAX_COVARIANCES, Reading, estimate_readings
from surveyframe.inference.matching import matched
from surveyframe.inference.notes import Notes
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Noise, Quantity
from surveyframe.inference.reporting import Limits, estimate_table, t_limits
from surveyframe.inference.results import Absent, Estimates, Keys
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide, zero_for_nan
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.statistics.totals import Total


class KernelTotals(Estimand):
    def __init__(self, model: KernelModel, *, mean: bool) -> None:
        self.model, self.terms, self.mean = model, model.terms, mean

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        """The design's total of the scores gives the variance, and the weighted sum of y takes its estimate's place."""
        fits = [self.model.total(view, options) for view in views]
        reading = Reading((fit.rows.view, [self._quantity(fit)]) for fit in fits)
        found = estimate_readings([reading], options)[0]
        order = np.argsort(np.concatenate([view.places for view in views]))
        each = [self._figures(fit) for fit in fits]
        figures = {name: np.concatenate([own[name] for own in each])[order] for name in each[0]}
        estimate, bias, unsampled, lone = (figures.pop(name) for name in ("estimate", "bias", "unsampled", "lone"))
        covariance = found.covariance
        if covariance is not None:
            covariance = covariance + zero_for_nan(np.outer(bias, bias) + np.diag(unsampled))
        variance = np.where(lone == 1, np.nan, found.variance + bias**2 + unsampled)
        found = replace(found, estimate=estimate, variance=variance, covariance=covariance, absent=Absent.UNKNOWN)
        found = found.with_extras(**figures).noting(lone == 1, LONE_CELL)
        if not fits[0].frame.has_other_domains:
            return found
        return _with_unsampled(found, self.model.population_domains(fits[0].rows, options))

    def report(self, found: Estimates, options: Options) -> Table:
        extras, fitting = found.extras, self.model.fitting
        columns = {
            "approach": "assisted" if (extras["assisted"] > 0).any() else "model",
            "boost": int(fitting.boost),
            "trend": fitting.trend,
            "bandwidth": bandwidth_column(extras),
            "n_extrapolated": pl.Series(np.round(extras["out_of_reach"]), nan_to_null=True).cast(pl.Int64),
            "share_extrapolated": np.abs(divide(extras["extrapolated"], found.estimate)),
        }
        limits = _limits(found, options.conf_level) if options.interval == "skew" else None
        return estimate_table(found, options, limits, columns)

    def _scale(self, fit: Fitted) -> Floats:
        sizes = fit.total.population_size
        return fit.rows.by_domain(1 / sizes if self.mean else np.ones_like(sizes))

    def _quantity(self, fit: Fitted) -> Quantity:
        rows, view = fit.rows, fit.rows.view
        scores = rows.per_weight(fit.total.scores) + rows.reserve_residuals
        statistic, noise = Total(view.domains, [scores], zero_for_nan(self._scale(fit))), None
        if rows.noise is not None:
            noise = Noise(rows.noise, rows.term, factor=rows.per_weight(fit.total.weights))
        return Quantity({"term": rows.term}, statistic, rows.present, noise)

    def _figures(self, fit: Fitted) -> dict[str, Floats]:
        """By the view's domains, with NaN for those that have nothing to fit."""
        rows, total, scale = fit.rows, fit.total, self._scale(fit)
        amounts = {
            "bias": total.omitted_correction,
            "extrapolated": total.extrapolated,
            "bend": total.bend,
            "doubt_below": total.doubt[0],
            "doubt_above": total.doubt[1],
        }
        return {
            "estimate": scale * rows.view.domains.total(rows.by_row(total.weights) * rows.y),
            **{name: scale * rows.by_domain(amount) for name, amount in amounts.items()},
            "unsampled": scale**2 * rows.by_domain(total.unsampled_variance),
            # A device's noise is unknown even in a cell that was sampled whole.
            "lone": rows.by_domain(total.lone_in_part if rows.noise is None else total.lone),
            "out_of_reach": rows.by_domain(total.out_of_reach),
            "assisted": np.full(len(scale), float(rows.approach == "assisted")),
            **bandwidth_extras(rows.by_domain(total.bandwidth)),
        }


def _limits(found: Estimates, conf_level: float) -> Limits:
    """The skew interval, moved out for a line that bends and for a slope that may change beyond the sample."""
    (low, high), estimate, bend = t_limits(found, conf_level), found.estimate, found.extras["bend"]
    normal = np.array([np.inf])
    level = t_multiplier(normal, conf_level) / t_multiplier(normal, 0.95)
    below = np.hypot(estimate - low + np.maximum(-bend, 0), level * found.extras["doubt_below"])
    above = np.hypot(high - estimate + np.maximum(bend, 0), level * found.extras["doubt_above"])
    return estimate - below, estimate + above


def _with_unsampled(found: Estimates, domains: Domains) -> Estimates:
    """With a null row for each of the population's domains that the sample lacks."""
    every = Keys(domains, np.arange(domains.size), found.keys.labels, np.zeros(domains.size, dtype=np.intp))
    keys, (places, _) = matched([found.keys, every])
    if found.covariance is not None and len(keys) > MAX_COVARIANCES:
        raise LimitError(
            f"vcov=True is limited to {MAX_COVARIANCES:,} estimates, and the population has {len(keys):,} domains. "
            "Filter the design to the domains that you will compare."
        )
    source = np.full(len(keys), -1)
    source[places] = np.arange(len(found))
    sampled, taken = source >= 0, found.take(source)

    def or_null(values: Floats) -> Floats:
        return np.where(sampled, values, np.nan)

    return Estimates(
        keys,
        or_null(taken.estimate),
        or_null(taken.variance),
        or_null(taken.df),
        taken.n * sampled,
        taken.covariance,
        {name: or_null(values) for name, values in taken.extras.items()},
        Notes.merged([(found.notes, places)], len(keys)),
    )

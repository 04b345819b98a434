"""Kaplan-Meier curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula.columns import at_precision
from surveyframe.formula.syntax import Constant
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import MAX_COVARIANCES
from surveyframe.inference.follow_up import Surv, survival_sides
from surveyframe.inference.notes import DROPPED_REPLICATES
from surveyframe.inference.options import Options
from surveyframe.inference.points import points
from surveyframe.inference.reporting import whole_counts
from surveyframe.inference.results import Estimates, Keys, stacked
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.standardized import complete_views
from surveyframe.inference.survival_limits import BEYOND, check_work, refitted_points, survival_table
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, check_size
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.survival.cumulative import CumulativeHazard
from surveyframe.statistics.survival.product_limit import ProductLimit
from surveyframe.statistics.survival.risk_sets import TIED, FollowUp, RiskSets
from surveyframe.variance.base import Estimated, Variance
from surveyframe.variance.rows import Groups
from surveyframe.variance.statistic import Influenced


@dataclass(frozen=True, eq=False)
class _Curves:
    """One view's curves. Tables are (domain, time), of which some cells are `listed`."""

    view: View
    #: The complete rows.
    domains: Groups
    follow_up: FollowUp
    #: The sorted times asked for, as the column of times would hold them; None for each domain's event times.
    at: Floats | None

    @cached_property
    def risk(self) -> RiskSets:
        return RiskSets.of(self.follow_up, self.domains.codes, self.domains.size)

    @cached_property
    def slots(self) -> Ints:
        if self.at is not None:
            check_size("at", len(self.at), self.view.all_domains.size)
            return self.risk.slots_at(self.at)
        strata = self.risk.strata
        most = int(strata.sizes.max(initial=2)) - 1
        check_work(most, self.domains.size, len(self.domains.rows))
        return np.minimum(strata.starts[:, None] + 1 + np.arange(most), strata.ends[:, None] - 1)

    @cached_property
    def ends(self) -> Floats:
        """Each domain's last follow-up."""
        ends, codes = np.full(self.domains.size, -np.inf), self.domains.codes
        np.maximum.at(ends, np.zeros(len(self.domains.rows), np.intp) if codes is None else codes, self.follow_up.stop)
        return ends

    @cached_property
    def listed(self) -> Bools:
        """A domain with no events gets one point, at its last follow-up."""
        events = np.maximum(self.risk.strata.sizes - 1, np.isfinite(self.ends))
        counts = events if self.at is None else np.full(self.domains.size, len(self.at))
        return np.arange(self.slots.shape[1]) < counts[:, None]

    @cached_property
    def fit(self) -> ProductLimit:
        return ProductLimit(self.risk, self.domains.rows.weights)

    @cached_property
    def survival(self) -> Floats:
        return self.fit.survival()[self.slots]

    @cached_property
    def hazard(self) -> CumulativeHazard:
        risk, (failing, rates) = self.risk, self.fit.influence()
        return CumulativeHazard(self.domains, risk.first, risk.last, failing, None, risk.strata.forward(rates))

    def variances(self, variance: Variance) -> Floats:
        table = np.zeros(self.slots.shape)
        for times, own, _ in self.hazard.covariances(variance, self.slots) if table.size else ():
            table[:, times] = own
        return (table * self.survival**2)[self.listed]

    def refitted(self) -> Influenced:
        slots, domains = self.slots[self.listed], self.domains

        def refit(weights: Floats) -> Floats:
            survival = ProductLimit(self.risk, weights).survival()[slots]
            return np.where(self._listed(domains.total(weights)) == 0, np.nan, survival)

        return refitted_points(domains.rows, self.survival[self.listed], refit)

    def _listed(self, by_domain: Any) -> Any:
        return by_domain.repeat(self.listed.sum(axis=1))

    @property
    def _counts(self) -> Floats | None:
        reserve = self.domains.rows.reserve
        return None if reserve is None else np.where(reserve, 0.0, 1.0)

    def _leaving_from(self, times: Floats, at: Floats) -> Floats:
        """How many of each domain's times are at or after each of `at`."""
        cells = self.domains.within(np.searchsorted(at * (1 - TIED), times, side="right"), len(at) + 1)
        return cells.total(self._counts).reshape(-1, len(at) + 1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    def estimates(self, name: str, at: Floats | None, variances: Floats, options: Options) -> Estimates:
        risk, slots, survival = self.risk, self.slots[self.listed], self.survival[self.listed]
        events = risk.failed(self._counts)
        if self.at is None or at is None:
            eventless, to_end = ~np.isfinite(risk.times[slots]), self.follow_up.stop == self.domains.at_rows(self.ends)
            times = np.where(eventless, self._listed(self.ends), risk.times[slots])
            at_risk = followed = np.where(
                eventless, self._listed(self.domains.total(to_end)), risk.at_risk(self._counts)[slots]
            )
        else:
            times, followed = np.tile(at, self.domains.size), self._leaving_from(self.follow_up.stop, self.at).ravel()
            start = self.follow_up.start
            at_risk = followed if start is None else followed - self._leaving_from(start, self.at).ravel()
        is_event_time = np.isclose(risk.times[slots], times, rtol=TIED, atol=0) * events[slots]
        n, df, single_psu = map(self._listed, support_of(self.view.sample.variance, self.domains))
        beyond = (followed == 0) & (survival > 0)
        extras = {"n_risk": at_risk, "n_events": risk.strata.forward(events)[slots], "is_event_time": is_event_time}
        extras["end"] = self._listed(self.ends)
        return Estimates(
            Keys.of({"term": name, "at": times}, self.view.all_domains, self._listed(self.view.places)),
            np.where(beyond, np.nan, survival),
            np.where(single_psu | beyond, np.nan, variances),
            options.chosen_df(df),
            n,
            extras=extras,
        ).noting(beyond & (n > 0), BEYOND)


class KaplanMeier(Estimand):
    def __init__(self, response: Surv, at: Sequence[float] | None) -> None:
        self.response, self.terms = response, response.terms
        self.at = None if at is None else np.sort(at)

    def _curves(self, view: View, options: Options, at: Floats | None) -> _Curves:
        follow_up, present = view.once(self, lambda: self.response.read(view))
        view.check_complete(options)
        rows = None if present is None else np.flatnonzero(present)
        times = None if at is None else at_precision(at, self.response.dtype)
        return _Curves(view, view.domains.subset(rows), follow_up.take(rows), times)

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        return self._estimate(views, options, self.at)

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        """Imputations may have different event times, and each must give its curve at all of them."""
        each, at = [complete_views(views, self.terms, options) for views in imputations], self.at
        if at is None and len(each) > 1:
            times = np.unique(np.concatenate([self._curves(views[0], options, None).risk.times for views in each]))
            at = times[np.isfinite(times)]
            check_work(len(at), each[0][0].all_domains.size, len(each[0][0].rows))
        return [self._estimate(views, options, at).in_order() for views in each]

    def _estimate(self, views: Sequence[View], options: Options, at: Floats | None) -> Estimates:
        curves = [self._curves(view, options, at) for view in views]
        raw = _uncertainty(curves, views[0].sample.variance, options.vcov)
        ends = np.cumsum([np.count_nonzero(each.listed) for each in curves])
        parts = zip(curves, np.split(raw.variance, ends[:-1]), strict=True)
        found = stacked([each.estimates(self.response.name, at, own, options) for each, own in parts])
        found = replace(found, covariance=raw.covariance)
        return found if raw.dropped is None else found.noting(raw.dropped > 0, DROPPED_REPLICATES)

    def report(self, found: Estimates, options: Options) -> Table:
        found = _at_steps(found) if self.at is None else found
        columns: dict[str, Any] = {name: whole_counts(found.extras[name]) for name in ("n_risk", "n_events")}
        if self.at is None:
            times, is_last = found.keys.label_columns()["at"].to_numpy(), _ends_run(found.keys.domain)
            columns["until"] = np.where(is_last, np.maximum(found.extras["end"], times), np.roll(times, -1))
        return survival_table(found, options, found.extras["n_risk"], columns)


def _ends_run(codes: Ints) -> Bools:
    return codes != np.append(codes[1:], -1)


def _at_steps(found: Estimates) -> Estimates:
    """The rows at each domain's event times; failing any, its last that has an estimate."""
    domain, kept = found.keys.domain, found.extras["is_event_time"] > 0
    others = np.flatnonzero(~np.isin(domain, domain[kept]) & ~np.isnan(found.estimate))
    kept[others[_ends_run(domain[others])]] = True
    return found.take(np.flatnonzero(kept))


def kaplan_meier(formula: str, at: Any, schema: pl.DataFrame, options: Options) -> tuple[KaplanMeier, Options]:
    """The estimand, and the options with the formula's right side among the `by` terms."""
    response, right, strata = survival_sides(formula, schema)
    if strata:
        raise FormulaError("svy_km gives a curve for each level of a term as it is. Leave out strata().")
    if not isinstance(right, Constant):
        by = [] if options.by is None else options.by if isinstance(options.by, (list, tuple)) else [options.by]
        options = replace(options, by=[*by, f"~{right.text}"])
    return KaplanMeier(response, None if at is None else points("at", at, 0)), options


def _uncertainty(curves: Sequence[_Curves], variance: Variance, joint: bool) -> Estimated:
    survival = np.concatenate([each.survival[each.listed] for each in curves])
    curves = [each for each in curves if each.slots.size]
    if joint and (size := sum(each.slots.size for each in curves)) > MAX_COVARIANCES // 2:
        raise LimitError(f"vcov=True is limited to {MAX_COVARIANCES // 2:,} points of curves, not {size:,}. Give at=.")
    if not curves:
        return Estimated([], survival, survival, np.zeros((0, 0)) if joint else None)
    if variance.has_replicates:
        return variance.estimate([each.refitted() for each in curves], covariance=joint)
    found = Estimated([], survival, np.concatenate([each.variances(variance) for each in curves]))
    if joint:
        found.covariance = _covariance(curves, variance) * np.outer(survival, survival)
        np.fill_diagonal(found.covariance, found.variance)
    return found


def _covariance(curves: Sequence[_Curves], variance: Variance) -> Floats:
    """Of the cumulative hazards, between all views and domains."""
    from scipy.sparse import block_diag, coo_array, hstack

    statistics, blocks = [], []
    for each in curves:
        own, loadings = each.hazard.parts(each.slots)
        statistics += own
        parts = np.split(loadings, len(own), axis=2)
        by_statistic = [block_diag(list(map(coo_array, part)), format="csr") for part in parts]
        blocks.append(hstack(by_statistic, format="csr")[each.listed.ravel()])
    loadings = block_diag(blocks, format="csr")
    return np.asarray(loadings @ (loadings @ variance.estimate(statistics, covariance=True).covariance).T)

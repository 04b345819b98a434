"""Predictive margins and average marginal effects (Graubard and Korn 1999).

Each is the mean of a value by row. Its variance is that of the mean at fixed coefficients, plus the coefficients'.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, listing
from surveyframe.formula import syntax
from surveyframe.formula.model_matrix import ModelData
from surveyframe.formula.terms import Terms, columns_of
from surveyframe.inference import estimation
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, t_limits, t_tests
from surveyframe.inference.results import Estimates
from surveyframe.inference.standardized import complete_views
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.models.coefficients import NO_TEST, pool_coefficients, reference_code
from surveyframe.models.domains import Reading
from surveyframe.models.postfit.fitted import NOT_ESTIMABLE, Fits, Fitted, variables_of
from surveyframe.models.postfit.predictions import logit_limits
from surveyframe.models.postfit.scenarios import Scenarios
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.matrix import Indicators, Matrix
from surveyframe.statistics.totals import Ratio, Total
from surveyframe.variance.rows import Groups

MAX_SETTINGS = 10_000
_RESULT_COLUMNS = (
    "outcome",
    "estimate",
    "std_error",
    "conf_low",
    "conf_high",
    "cv",
    "df",
    "n",
    "fmi",
    "response",
    "label",
    "vcov",
    "note",
)


class _Average(NamedTuple):
    """Each row's value is the sum of its means in some scenarios, each times a factor."""

    labels: Mapping[str, Any]
    scenarios: Sequence[tuple[ModelData, Floats | float]]
    #: The level from which it is a difference, if it is one.
    references: Sequence[str] = ()


def scenarios_of(fitted: Fitted, reading: Reading) -> Scenarios:
    right, complete, frame = fitted.model.right, reading.complete, reading.view.frame
    frame = pl.DataFrame([frame.get_column(name) for name in columns_of(right.terms)] or [frame.to_series()])
    return Scenarios(right, fitted.encoder, frame if complete is None else frame[complete], reading.data.take(complete))


class _Averages(Estimand):
    method: str

    def __init__(self, fits: Fits, formula: Terms) -> None:
        self.fits, self.terms, self.nodes = fits.usable(self.method), fits.model.terms, variables_of(formula)
        self.response = fits.model.family.terms[0].name

    @abstractmethod
    def averages(self, rows: Scenarios) -> Iterator[_Average]: ...

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        return self._estimate(self.fits[0], views, options)

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        each = (complete_views(views, self.terms, options) for views in imputations)
        return [self._estimate(fitted, views, options) for fitted, views in zip(self.fits, each, strict=True)]

    def _estimate(self, fitted: Fitted, views: Sequence[View], options: Options) -> Estimates:
        gradients: list[Floats] = []
        places, crosses = [], []

        def quantities(view: View) -> Iterator[Quantity]:
            reading = Reading.of(fitted.model, view, options)
            influences = _influence_totals(fitted, reading) if fitted.model.family.endogenous else []
            for quantity, gradient in self._quantities(fitted, reading):
                crosses.append(_covariance_with(view, quantity, influences) if influences else 0 * gradient)
                gradients.append(gradient)
                places.append(view.places)
                yield quantity

        (found,) = estimation.estimate_readings(
            [estimation.Reading((view, quantities(view)) for view in views)], options
        )
        order = np.argsort(np.concatenate(places), kind="stable")
        gradient, cross = np.concatenate(gradients)[order], np.nan_to_num(np.concatenate(crosses)[order])
        unknown, gradient = np.isnan(gradient).any(axis=1), np.nan_to_num(gradient)
        own, covariance = fitted.variances(gradient), found.covariance
        variance = found.variance + own + 2 * np.einsum("ep,ep->e", cross, gradient) * (own > 0)
        if covariance is not None:
            covariance = covariance + (gradient @ fitted.covariance + cross) @ gradient.T + gradient @ cross.T
        estimate, df = np.where(unknown, np.nan, found.estimate), np.full(len(found), fitted.df)
        found = replace(found, estimate=estimate, variance=variance, covariance=covariance, df=df)
        return found.noting(unknown & (found.n > 0), NOT_ESTIMABLE)

    def _quantities(self, fitted: Fitted, reading: Reading) -> Iterator[tuple[Quantity, Floats]]:
        """Each mean, with its derivatives (domain, parameter): NaN if it is not estimable."""
        groups, complete, domains = reading.groups, reading.complete, reading.view.domains
        sums, present = _domain_means(groups), None
        if complete is not None:
            present = np.zeros(len(domains.rows), dtype=np.bool_)
            present[complete] = True
        for labels, scenarios, references in self.averages(scenarios_of(fitted, reading)):
            values: Any = 0.0
            gradients: Any = 0.0
            size = 0.0
            for data, factor in scenarios:
                linear = fitted.linear(data)
                means, slopes = fitted.means(linear)
                values += (terms := means * factor)
                size += float(np.abs(np.nan_to_num(terms)).mean())
                gradients += np.array([fitted.gradient(linear.matrix, own * factor, sums) for own in slopes])
            unknown = np.isnan(values).any(axis=0)
            gradients[:, groups.total(unknown) > 0] = np.nan
            table = np.zeros((len(values), len(domains.rows)))
            table[:, slice(None) if complete is None else complete] = np.where(unknown, 0, values)
            for place, (column, gradient) in enumerate(zip(table, gradients, strict=True)):
                outcome = {} if fitted.mean.outcomes is None else {"outcome": fitted.mean.outcomes[place]}
                mean, finish = Ratio(domains, [column, present]), partial(_finished, size, reference_code(references))
                yield Quantity({**labels, **outcome}, mean, present, finish=finish), gradient


def _influence_totals(fitted: Fitted, reading: Reading) -> list[Total]:
    """Of the working parameters. The equations are set up again, since a lazy design's rows may come in a new order."""
    equations = fitted.model.family.set_up(reading.cases(None)).equations
    scores, bread = equations.scores(fitted.point), fitted.block.fit.bread
    influence = np.sum([(own.mapped(bread) @ own.matrix.filled()) * own.by_row() for own in scores], axis=0)
    return [Total(reading.groups.rows.together, [column]) for column in influence]


def _covariance_with(view: View, mean: Quantity, influences: Sequence[Total]) -> Floats:
    """(domain, parameter)"""
    if (domains := view.domains.size) > estimation.MAX_COVARIANCES:
        raise LimitError(
            f"This model's margins allow {estimation.MAX_COVARIANCES:,} domains, not {domains:,}. Merge some."
        )
    found = view.sample.variance.estimate([mean.statistic, *influences], covariance=True)
    return np.asarray(found.covariance)[:domains, domains:]


def _finished(size: float, references: int, found: Estimates) -> Estimates:
    """Values that are the same in every row, but for the rounding of terms of this size, have no variance."""
    variance = np.where(found.variance <= (1e-14 * size) ** 2, 0, found.variance)
    return replace(found, variance=variance).with_extras(references=references)


def _domain_means(groups: Groups) -> Matrix:
    """The matrix whose totals are the weighted means in each domain."""
    shares = divide(groups.rows.weights, groups.at_rows(groups.weighted_total(None)))
    if groups.codes is None:
        return Matrix(shares[None])
    return Matrix(np.zeros((0, len(shares))), (Indicators(groups.codes, groups.size, shares),))


class Margins(_Averages):
    method = "margins"

    def __init__(self, fits: Fits, formula: Terms, at: Any) -> None:
        super().__init__(fits, formula)
        names = [syntax.label(node) for node in self.nodes]
        if at is not None and not isinstance(at, Mapping) and len(names) > 1:
            raise SurveyError(
                f"With several variables, say whose values at= lists, as in at={{{names[-1]!r}: [10, 20]}}."
            )
        self.at = at if isinstance(at, Mapping) else {names[0]: at}
        if stray := [name for name in self.at if name not in names]:
            raise SurveyError(f"at= has {listing(stray)}, which the formula lacks. Add it to {listing(names)} there.")

    def averages(self, rows: Scenarios) -> Iterator[_Average]:
        settings = [rows.settings(node, self.at.get(syntax.label(node))) for node in self.nodes]
        if (count := math.prod(len(own.labels) for own in settings)) > MAX_SETTINGS:
            raise LimitError(f"These are {count:,} combinations; the limit is {MAX_SETTINGS:,}. List fewer in at=.")
        for places in product(*(range(len(own.labels)) for own in settings)):
            chosen = list(zip(settings, places, strict=True))
            labels = {_free_name(own.labels.name): own.labels[place] for own, place in chosen}
            if len(settings) == 1:
                (only,) = settings
                labels = {"term": only.labels.name, "level" if only.categorical else "at": only.labels[places[0]]}
            yield _Average(labels, [(rows.with_settings(chosen), 1.0)])

    def report(self, found: Estimates, options: Options) -> Table:
        low, high = t_limits(found, options.conf_level)
        if self.fits[0].mean.bounded and (outside := (low <= 0) | (high >= 1)).any():
            low, high = np.where(outside, logit_limits(found, options.conf_level), (low, high))
            found = found.noting(outside, "limits from the logit scale, since the t interval leaves 0 to 1")
        return estimate_table(found, options, (low, high), {"response": self.response})


def _free_name(name: str) -> str:
    return f"by_{name}" if name in _RESULT_COLUMNS else name


class Effects(_Averages):
    method = "effects"

    def averages(self, rows: Scenarios) -> Iterator[_Average]:
        for node in self.nodes:
            name = syntax.label(node)
            if not rows.is_categorical(node):
                low, high, distance = rows.nudged(node)
                yield _Average({"term": name, "level": None}, [(high, 1 / distance), (low, -1 / distance)])
                continue
            settings = rows.settings(node, None)
            if len(settings.labels) < 2:
                raise SurveyError(f"{name!r} has one level in the model's rows, so it has no effect. Leave it out.")
            first = rows.with_settings([(settings, 0)])
            for place in range(1, len(settings.labels)):
                scenarios = [(rows.with_settings([(settings, place)]), 1.0), (first, -1.0)]
                yield _Average({"term": name, "level": settings.labels[place]}, scenarios, [settings.labels[0]])

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        return pool_coefficients(each)

    def report(self, found: Estimates, options: Options) -> Table:
        found = found.noting(found.variance == 0, NO_TEST)
        return estimate_table(found, options, extras={**t_tests(found), "response": self.response})

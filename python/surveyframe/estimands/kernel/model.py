"""A kernel formula with its options, resolved against a design: what the verbs share."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.design.access import population_of, schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.kernel.options import KernelOptions
from surveyframe.estimands.kernel.population import PopulationCells, domains_of, read_population, refuse_aggregates
from surveyframe.estimands.kernel.predictors import Predictors
from surveyframe.estimands.kernel.rows import KernelRows, read_rows, unweighted
from surveyframe.formula.terms import Term, Terms, columns_of, resolve, resolve_sides, resolve_some, two_sided
from surveyframe.inference.answers import Answers
from surveyframe.inference.domains import OVERALL, Domains
from surveyframe.inference.options import Options
from surveyframe.inference.view import View
from surveyframe.statistics.smoother.total import KernelTotal, kernel_total


class Fitted(NamedTuple):
    rows: KernelRows
    frame: PopulationCells
    total: KernelTotal


class KernelModel:
    def __init__(self, design: SurveyDesign, formula: str, fitting: KernelOptions, by: Terms | None) -> None:
        self.fitting, self._schema = fitting, schema_of(design)
        self.predictors = Predictors.of(formula, by, self._schema)
        self.predictors.check()
        self.response = _response(self._schema, formula, fitting)
        self.clusters = resolve(fitting.cluster, self._schema, "cluster")
        self.bandwidth = fitting.bandwidth_for(len(self.predictors.numeric))
        self.settings = fitting.settings(self.predictors.to_size)
        self._population = population_of(design).of(fitting.population)

    @property
    def terms(self) -> list[Term]:
        response = self.response.terms if isinstance(self.response, Answers) else [self.response]
        return [*response, *self.predictors.terms, *self.clusters]

    def rows(self, view: View, options: Options) -> KernelRows:
        """An overall view is fitted as if the `by` terms that it pools had not been given."""
        predictors = self.predictors
        if pooled := np.flatnonzero(view.all_domains.codes[:, view.places[:1]] == OVERALL).tolist():
            predictors = Predictors.of(predictors.formula, predictors.by_spec, self._schema, frozenset(pooled))
        return read_rows(view, predictors, self.response, self.clusters, self.fitting, options)

    def population(self, rows: KernelRows) -> PopulationCells:
        return read_population(self._frame, rows)

    def population_domains(self, rows: KernelRows, options: Options) -> Domains:
        domains = domains_of(self._frame, rows)
        return domains if options.overall_label is None else domains.with_overall(options.overall_label)[0]

    def total(self, view: View, options: Options) -> Fitted:
        rows = self.rows(view, options)
        frame, sample = self.population(rows), rows.sample
        if rows.approach == "assisted" and unweighted(view) and (size := self._population.size):
            sample = replace(sample, weights=sample.weights * size / len(view.sample.weights))
        return Fitted(rows, frame, kernel_total(sample, frame.units, self.settings, self.bandwidth, frame.unsampled))

    @cached_property
    def _frame(self) -> pl.DataFrame:
        refuse_aggregates(self.predictors.by_spec)
        return self._population.frame(columns_of(self.predictors.terms))


def _response(schema: pl.DataFrame, formula: str, fitting: KernelOptions) -> Term | Answers:
    if fitting.device is None:
        return resolve_sides(formula, schema)[0]
    terms = resolve_some(f"~{two_sided(formula)[0].text}", schema)
    return Answers.resolved(schema, terms, fitting.device, fitting.device_by)

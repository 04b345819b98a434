"""The runner behind every verb. It owns the domains, the overall rows, the imputations and the result frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from surveyframe.design.access import imputations_of, sample_of, schema_of, states_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.formula.terms import Term, columns_of, resolve
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.folds.scan import NotByRow, Scan
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import pooled
from surveyframe.inference.results import Estimates
from surveyframe.inference.standardized import complete_views
from surveyframe.inference.view import View, views_of_each


def run(design: SurveyDesign, estimand: Estimand, options: Options) -> pl.DataFrame:
    return estimand.report(estimates(design, estimand, options), options).frame()


def estimates(design: SurveyDesign, estimand: Estimand, options: Options) -> Estimates:
    """The estimates, pooled if the design has imputations."""
    by = resolve(options.by, schema_of(design), "by")
    if estimand.streams(options) and (scan := Scan.of(states_of(design), [*estimand.terms, *by])):
        with suppress(NotByRow):
            return pooled(estimand.estimate_scan(scan, by, options), estimand.pool)
    return pooled(estimand.estimate_each(_views(design, estimand.terms, by, options), options), estimand.pool)


def views(design: SurveyDesign, terms: Sequence[Term], options: Options) -> Iterator[list[View]]:
    """Each imputation's views, for what must keep more than estimates, as a fitted model does."""
    each = _views(design, terms, resolve(options.by, schema_of(design), "by"), options)
    return (list(complete_views(own, terms, options)) for own in each)


def _views(design: SurveyDesign, terms: Sequence[Term], by: Sequence[Term], options: Options) -> Iterator[list[View]]:
    samples = (sample_of(imputation, columns_of([*terms, *by])) for imputation in imputations_of(design))
    return views_of_each(samples, terms, by, options.overall_label)

"""The check of proportional hazards: score tests of each term's interaction with time (Grambsch and Therneau 1994)."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_choice
from surveyframe.inference.hypotheses import as_estimates, pool_statistics, table_of_tests
from surveyframe.inference.pooling import pooled
from surveyframe.inference.results import Estimates, Keys
from surveyframe.models.cox.prediction import equations_of, sampled_of
from surveyframe.models.postfit.fitted import Fits, Fitted
from surveyframe.models.postfit.term_tests import rows_of, term_name
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.survival.product_limit import ProductLimit
from surveyframe.statistics.survival.risk_sets import TIED, RiskSets
from surveyframe.statistics.totals import Total
from surveyframe.statistics.wald import Tests, adjusted_wald_tests

Transform: TypeAlias = Literal["km", "identity", "log"]


def proportionality(fits: Fits, transform: Transform) -> pl.DataFrame:
    check_choice("transform", transform, get_args(Transform))
    each = [_tests(own, transform, fits.options.df) for own in fits.usable("test_proportional")]
    found = pooled(each, pool_statistics)
    return table_of_tests(found, "score F, interaction with time").frame()


def _scale_of_time(fitted: Fitted, transform: Transform) -> Floats:
    """By slot, with a mean of 0 over the events."""
    cohort = equations_of(fitted).cohort
    times = np.where(cohort.events > 0, cohort.risk.times, 1)
    if transform == "km":
        everyone = RiskSets.of(sampled_of(fitted).follow_up)
        before = np.maximum(np.searchsorted(everyone.times, times * (1 - TIED)) - 1, 0)
        times = 1 - ProductLimit(everyone, cohort.weights).survival()[before]
    elif transform == "log":
        if not times.all():
            raise SurveyError("Some events are at time 0, which has no log. Use transform='km'.")
        times = np.log(times)
    times -= times[cohort.events.argmax()]  # so that one time alone gives exactly 0
    return times - times @ cohort.events / cohort.events.sum()


def _adjusted_test(scores: Floats, covariance: Floats, df: float) -> Floats:
    """In Hotelling's form, since the global test has many terms for the PSUs."""
    if not len(scores):
        return np.full(len(Tests._fields), np.nan)
    return np.array(adjusted_wald_tests(scores, covariance, df))


def _tests(fitted: Fitted, transform: Transform, df: float | None) -> Estimates:
    reading, parameters = fitted.solved.reading, fitted.block.setup.parameters
    if not parameters.estimated.any():
        raise SurveyError("The fit has no coefficient to check. See the notes in tidy().")
    likelihood, factors = equations_of(fitted).likelihood(fitted.point), _scale_of_time(fitted, transform)
    # The coefficients were estimated, so the part of each new score that theirs explain is taken out.
    explained = likelihood.derivatives(factors)[1] @ fitted.block.fit.bread
    scores = likelihood.scores(factors) - explained @ likelihood.scores()
    raw = reading.view.sample.variance.estimate([Total(reading.groups, [own]) for own in scores], covariance=True)
    covariance = raw.covariance + 0 * fitted.covariance  # type: ignore[operator]
    by_column = np.linalg.inv(parameters.transform[parameters.estimated]).T
    df = float(reading.support.df[0]) if df is None else df
    terms, tests = fitted.encoder.algebra.terms, []
    for tested in (*([term] for term in terms), terms):
        rows = rows_of(fitted, tested)[parameters.estimated]
        contrasts = np.linalg.qr(by_column[rows].T)[0].T
        tests.append(_adjusted_test(contrasts @ raw.estimate, contrasts @ covariance @ contrasts.T, df))
    keys = Keys.of({"term": [*map(term_name, terms), "GLOBAL"]})
    found = as_estimates(keys, Tests(*np.transpose(tests)), np.full(len(keys), fitted.n))
    return found.noting(np.isnan(found.df), "every column of this term is aliased")

"""Each person's posterior mean."""

import numpy as np
import polars as pl

from surveyframe.design.access import sample_of, with_sample
from surveyframe.design.export import unused_name
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.hidden.fits import domain_rows
from surveyframe.formula.terms import Terms
from surveyframe.inference.answers import Answers
from surveyframe.inference.view import view_of
from surveyframe.statistics.posterior.questions import read_question


def with_posterior_means(answers: Answers, by: Terms | None, design: SurveyDesign) -> pl.DataFrame:
    # Read once, since a lazy frame need not give its rows in the same order twice.
    sample = sample_of(design, None, fixed_order=True)
    view = view_of(with_sample(design, sample), answers.terms, by)
    frame, device, counted = sample.data(), answers.device_for(view.frame), sample.counted
    for terms in answers.questions:
        question, levels = read_question(device, [term.series(view.frame) for term in terms]), device.levels or [None]
        means = np.full((len(levels), frame.height), np.nan)
        for _, rows in domain_rows(view, question.answered & (view.rows.weights != 0)):
            means[:, rows if counted is None else counted[rows]] = question.means(rows, view.rows.weights[rows])
        for level, column in zip(levels, means, strict=True):
            name = "_".join(filter(None, (*(term.name for term in terms), level, "posterior")))
            frame = frame.with_columns(pl.Series(unused_name(name, frame.columns), column, nan_to_null=True))
    return frame

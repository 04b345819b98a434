"""Each person's unbiased value, as columns."""

import numpy as np
import polars as pl

from surveyframe.design.export import unused_name
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.inference.answers import Answers


def with_unbiased_values(answers: Answers, design: SurveyDesign) -> pl.DataFrame:
    frame = design.data
    device = answers.device_for(frame)
    for question in answers.questions:
        values, noises = map(np.atleast_2d, device.unbias([term.series(frame) for term in question]))
        stem = "_".join(term.name for term in question)
        for level, r, v in zip(device.levels or [None], values, noises, strict=True):
            for suffix, column in (("r", r), ("vr", v)):
                name = unused_name("_".join(filter(None, (stem, level, suffix))), frame.columns)
                frame = frame.with_columns(pl.Series(name, column, nan_to_null=True))
    return frame

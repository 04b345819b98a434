"""The weights of a kernel total, beside the design's rows."""

import numpy as np
import polars as pl

from surveyframe.design.access import sample_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.estimands.kernel.model import KernelModel
from surveyframe.estimands.kernel.options import KernelOptions
from surveyframe.inference.options import Options
from surveyframe.inference.view import View
from surveyframe.numerics.groups import sum_by


def weighted_rows(design: SurveyDesign, formula: str, fitting: KernelOptions, options: Options) -> pl.DataFrame:
    """For one data set. With overall rows, the rows come once for each subset of the `by` terms."""
    model, sample = KernelModel(design, formula, fitting, options.by), sample_of(design, None)
    views = View.of(sample, model.terms, model.predictors.by).with_overall(options.overall_label)
    data = sample.data()
    if len(views) > 1 and sample.counted is not None:
        data = data[sample.counted]  # a row without a weight is in no domain
    spare = "weight"
    while spare in data:
        spare = f"by_{spare}"
    copies = []
    for view in views:
        fit = model.total(view, options)
        weights, copy = fit.rows.by_row(fit.total.weights), data
        if len(views) > 1:
            codes = view.domains.codes
            copy = data.with_columns(
                view.all_domains.columns(view.places[np.zeros(data.height, int) if codes is None else codes])
            )
        elif sample.counted is not None:
            weights = sum_by(sample.counted, weights, data.height)
        copies.append(copy.rename({"weight": spare}, strict=False).with_columns(weight=pl.Series(weights)))
    return pl.concat(copies)

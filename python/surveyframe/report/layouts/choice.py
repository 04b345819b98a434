"""Which layout suits a result, as its columns tell."""

from collections.abc import Mapping
from typing import Any

from surveyframe.errors import SurveyError
from surveyframe.models.fit import GlmFit
from surveyframe.report.layout import Layout, check_cells
from surveyframe.report.layouts import contingency, models, summary, tab_book, wide
from surveyframe.report.layouts.long import long_layout
from surveyframe.report.result import Result, Style

# More models or columns than these would not fit on a page.
_MOST_MODELS = 8
_MOST_COLUMNS = 30
# A wide layout keeps few of a frame's columns.
_MOST_READ = 5_000_000


def are_fits(source: Any) -> bool:
    return isinstance(source, (GlmFit, list, tuple, Mapping))


def lay_out(source: Any, style: Style) -> Layout:
    result = None if are_fits(source) else Result.of(source, style)
    if result is not None:
        result.check_scale()
    if result is not None and tab_book.is_tab_book(result) and style.wide is not False:
        check_cells(source.height * source.width, _MOST_READ)
        return tab_book.tab_book_layout(result)
    if style.transpose:
        raise SurveyError(
            "transpose=True is for the result of svy_crosstab. For others, change the order of the terms."
        )
    if result is None:
        return models.models_layout(models.models_of(source, style), style)
    check_cells(source.height)
    if style.wide is not False and source.height:
        if summary.is_summary(result):
            return summary.summary_layout(result)
        if models.is_subgroups(result):
            return models.subgroups_layout(result)
        if models.is_model(result) and (style.wide or len(set(result.domain_keys())) <= _MOST_MODELS):
            return models.models_layout(models.models_of(source, style), style)
        fits_page = len(result.domains) < 2 or len(set(result.domain_keys(slice(-1, None)))) <= _MOST_COLUMNS
        if contingency.is_contingency_table(result) and (style.wide or fits_page):
            return contingency.contingency_layout(result)
        if style.wide:
            return wide.wide_layout(result)
    check_cells(source.height * source.width)
    return long_layout(result)

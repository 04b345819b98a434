"""Results and models as publication tables and workbooks."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from surveyframe.errors import SurveyError
from surveyframe.interface.extras import optional
from surveyframe.interface.public import public
from surveyframe.report.labels import Labels, LabelSources
from surveyframe.report.layout import Layout
from surveyframe.report.layouts.choice import lay_out
from surveyframe.report.result import Style, Unreliable
from surveyframe.report.workbook import write_workbook

if TYPE_CHECKING:
    from great_tables import GT


@public
def to_table(
    result: Any,
    *,
    labels: LabelSources = None,
    title: str | None = None,
    digits: int | None = None,
    show: Literal["ci", "se"] | None = None,
    percent: bool | None = None,
    wide: bool | None = None,
    transpose: bool = False,
    unreliable: Unreliable = "suppress",
    exponentiate: bool | None = None,
    intercept: bool | None = None,
    conf_level: float | None = None,
) -> "GT":
    """A result, or models side by side, as a journal or a tab book prints it. R: `gtsummary::tbl_regression`.

    Needs the extra `tables`.

    Args:
        result: A verb's result; or a fit, a list of fits, or a mapping from column headings to fits. The results of
            `svy_glm` and its kin serve as fits, but have no reference rows.
        title: The table's title.
        digits: The number of decimals. By default it goes by the standard errors, and is steady within a term.
        show: Put the confidence interval or the standard error in brackets beside each estimate of a wide table.
            Models have the interval unless this is "se".
        percent: Whether estimates are shown in percent. By default, those known to be shares are.
        wide: True puts the last `by` term across the top. False gives a line for each row of any result.
        transpose: Put a crosstab's banner down the side, and its questions across the top.
        unreliable: Whether an estimate whose `reliability` is "suppress" is replaced by an asterisk, or marked by one.
        exponentiate: Whether fits are shown as ratios. By default, those with a logit or log link are.
        intercept: Whether a model's intercept and cut points are shown. By default, not beside ratios.
        conf_level: The level of a fit's intervals. A result's is worked out from its limits; where they do not tell,
            this names it.

    Returns:
        A great_tables table, with the columns `c0`, `c1` and so on. It can be styled further, and saved with
        `write_raw_html` or `as_latex`.

    See Also:
        `to_excel`, `plot_forest`

    Examples:
        >>> from surveyframe import datasets, draw, fit_glm, to_table
        >>> fit = fit_glm(draw(datasets.schools(), 300, seed=1), "award ~ meals + kind", family="binomial")
        >>> "OR (95% CI)" in to_table(fit, labels={"kind": "Kind of school"}).as_raw_html()
        True
    """
    optional("great_tables", "tables")
    from surveyframe.report.printed import printed

    style = Style(
        labels=Labels.of(labels),
        digits=digits,
        show=show,
        percent=percent,
        wide=wide,
        transpose=transpose,
        unreliable=unreliable,
        exponentiate=exponentiate,
        intercept=intercept,
        conf_level=conf_level,
    )
    return printed(replace(lay_out(result, style), title=None if title is None else str(title)))


@public
def to_excel(
    result: Any,
    path: str | os.PathLike[str],
    *,
    labels: LabelSources = None,
    title: str | None = None,
    digits: int | None = None,
    show: Literal["ci", "se"] | None = None,
    transpose: bool = False,
    unreliable: Unreliable = "suppress",
) -> Path:
    """Write the layouts of `to_table` to an Excel workbook, with numbers as numbers and text as text.

    A file that exists is replaced, but only once the whole workbook is written. Needs the extra `tables`.

    Args:
        result: What `to_table` takes or gives, or a mapping from the names of sheets to those. A table from `to_table`
            keeps its own options, but not what was styled afterwards. Names are shortened as Excel requires.
        path: A file that ends in `.xlsx`.
        title: The title of a sheet that has none. With several sheets, it is by default each one's name.
        digits: As for `to_table`. The cells hold all the digits.
        show: As for `to_table`.
        transpose: As for `to_table`.
        unreliable: As for `to_table`. A suppressed estimate is not in the file.

    Returns:
        The path.

    See Also:
        `to_table`, `svy_crosstab`

    Examples:
        >>> import tempfile
        >>> from surveyframe import datasets, draw, svy_crosstab, to_excel
        >>> tabs = svy_crosstab(draw(datasets.schools(), 300, seed=1), "~award + score", banner="~kind")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     to_excel({"Awards": tabs}, f"{folder}/tabs.xlsx").name
        'tabs.xlsx'
    """
    if not isinstance(path, (str, os.PathLike)) or Path(path).suffix.lower() != ".xlsx":
        raise SurveyError(f"path must name a file that ends in .xlsx, and {path!r} does not. Add that ending.")
    style = Style(labels=Labels.of(labels), digits=digits, show=show, transpose=transpose, unreliable=unreliable)
    named = isinstance(result, Mapping)
    if named and not result:
        raise SurveyError("There are no sheets to write. Pass at least one result.")
    sheets = {}
    for name, source in result.items() if named else [("Table", result)]:
        layout = getattr(source, "layout", None)
        layout = layout if isinstance(layout, Layout) else lay_out(source, style)
        heading = layout.title or title or (name if named else None)
        sheets[name] = replace(layout, title=None if heading is None else str(heading))
    write_workbook(sheets, Path(path).expanduser())
    return Path(path)

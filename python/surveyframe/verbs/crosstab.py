"""Contingency tables."""

import math
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.terms import Terms, resolve_some
from surveyframe.inference.engine import infer
from surveyframe.inference.options import Options
from surveyframe.inference.view import Quantity, View, both, check_size
from surveyframe.statistics.totals import Shares, Total


def svy_table(
    design: SurveyDesign,
    formula: Terms,
    *,
    normalize: Any = None,
    by: Terms | None = None,
    na_rm: bool = False,
    conf_level: float = 0.95,
    df: float | None = None,
    vcov: bool = False,
) -> pl.DataFrame:
    """A row for each cell of the terms' cross-classification. R: `svytable`, `prop.table`.

    `normalize=None` gives counts and "all" shares of the whole; naming some of the terms gives shares within them.
    `n` and `df` are those of the rows that a cell is a share of. The other arguments are those of `svy_mean`.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, svy_table
        >>> design = SurveyDesign(pl.DataFrame({"a": list("xxxxyy"), "b": list("uuuvuv")}))
        >>> svy_table(design, "~a + b", normalize="a").select("a", "b", "estimate").rows()
        [('x', 'u', 0.75), ('x', 'v', 0.25), ('y', 'u', 0.5), ('y', 'v', 0.5)]
    """
    schema = schema_of(design)
    terms = resolve_some(formula, schema)
    names = [term.name for term in terms]
    whole = normalize is None or (isinstance(normalize, str) and normalize == "all")
    if isinstance(normalize, int):
        raise SurveyError(f"normalize takes 'all', or the names of the terms to condition on: {listing(names)}.")
    given = [] if whole else [term.name for term in resolve_some(normalize, schema, "normalize")]
    if not set(given) <= set(names):
        raise SurveyError(
            f"normalize must be 'all' or some of the table's terms, {listing(names)}; not {listing(given)}."
        )
    axes = sorted(range(len(terms)), key=lambda axis: names[axis] not in given)  # shares need their cells side by side

    def read(view: View) -> list[Quantity]:
        columns = [view.levels(term) for term in terms]
        shape = [coded.size for coded, _ in columns]
        check_size(" by ".join(names), math.prod(shape), view.domains.size)
        groups = basis = view.domains
        present = None
        for depth, axis in enumerate(axes, start=1):
            groups, present = groups.within(columns[axis][0].codes, shape[axis]), both(present, columns[axis][1])
            basis = groups if depth == len(given) else basis
        block = math.prod(shape[axis] for axis in axes[len(given) :])
        statistic = Total(groups, [present]) if normalize is None else Shares(groups, [present], block)
        picks = np.unravel_index(np.arange(math.prod(shape)), shape)
        labels = {name: coded.labels[pick] for name, (coded, _), pick in zip(names, columns, picks, strict=True)}
        order = np.ravel_multi_index([picks[axis] for axis in axes], [shape[axis] for axis in axes])
        return [Quantity(labels, statistic, present, basis=basis, order=np.asarray(order))]

    result = infer(
        design, terms, read, Options(by=by, na_rm=na_rm, conf_level=conf_level, df=df, vcov=vcov), additive=True
    )
    result.labels_are_data = True
    return result.frame()

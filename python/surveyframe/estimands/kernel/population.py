"""The population frame of a kernel fit: its units by cell, and the checks that it is the sample's population."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import DesignError, FormulaError, listing
from surveyframe.estimands.kernel.predictors import Predictors
from surveyframe.estimands.kernel.rows import KernelRows, first_stage, unweighted
from surveyframe.formula.columns import Coded, combine, encode, gaps, level_names
from surveyframe.formula.expressions import by_row
from surveyframe.formula.terms import Term, Terms
from surveyframe.inference.domains import Domains
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.numerics.groups import any_by
from surveyframe.numerics.kernel_sums.points import Points, sort_points
from surveyframe.statistics.smoother.pooling import Unsampled
from surveyframe.statistics.totals import Total

# One side may have been stored as Float32.
_SINGLE_PRECISION = 2.5e-7
_FALSE_ALARMS = 1e-6
_WHOLE_FRAME = "The population frame needs one row for each unit, the sampled ones included."


class PopulationCells(NamedTuple):
    #: The units of the sample's cells.
    units: Points
    #: The other cells of the domains that are fitted.
    unsampled: Unsampled | None = None
    #: Whether some domains have units and nothing to fit.
    has_other_domains: bool = False


def read_population(frame: pl.DataFrame, rows: KernelRows) -> PopulationCells:
    predictors = retyped(rows.predictors, frame, "the population frame")
    x, cell = auxiliaries(predictors.numeric, frame, "the population frame"), cells_of(rows, predictors, frame)
    if predictors.splits and (rest := cell < 0).any():
        units = sort_points(x[:, ~rest], cell[~rest], rows.sample.x.groups)
        cells = PopulationCells(units, *_unsampled(rows, predictors, frame.filter(rest), x[:, rest]))
    else:
        cells = PopulationCells(sort_points(x, cell, rows.sample.x.groups))
    _check_holds_sample(cells.units, rows)
    _check_length(frame.height, rows.view)
    return cells


def _unsampled(
    rows: KernelRows, predictors: Predictors, frame: pl.DataFrame, x: Floats
) -> tuple[Unsampled | None, bool]:
    """From the units that are in none of the sample's cells: their cells in fitted domains, and if any are left."""
    by = predictors.by
    sibling = positions(rows.cell_labels[: len(by)], by, frame)
    fitted = sibling >= 0
    if not fitted.any():
        return None, True
    cell, labels = combine([term.coded(frame).take(fitted) for term in predictors.splits])
    domain = any_by(cell, rows.sample.domain[sibling[fitted]], len(labels[0]))
    return Unsampled(sort_points(x[:, fitted], cell, len(domain)), domain), not fitted.all()


def domains_of(frame: pl.DataFrame, rows: KernelRows) -> Domains:
    """All of the population's domains, with their values in the sample's types where those can hold them."""
    by = retyped(rows.predictors, frame, "the population frame").by
    domains = Domains.of([term.coded(frame) for term in by])[0]
    pairs = zip(domains.levels, rows.view.all_domains.levels, strict=True)
    return replace(domains, levels=[_cast_like(theirs, ours) for theirs, ours in pairs])


def _cast_like(levels: pl.Series, model: pl.Series) -> pl.Series:
    if levels.dtype == model.dtype:
        return levels
    names = level_names(levels)
    cast = (names == "true" if model.dtype == pl.Boolean else names.cast(model.dtype, strict=False)).alias(model.name)
    return cast if level_names(cast).equals(names) else levels


def retyped(predictors: Predictors, frame: pl.DataFrame, source: str) -> Predictors:
    """The same terms for another frame, whose columns may have other types."""
    theirs = Predictors.of(predictors.formula, predictors.by_spec, frame, predictors.pooled)
    if differing := {term.name for term in predictors.numeric} ^ {term.name for term in theirs.numeric}:
        raise DesignError(
            f"{listing(sorted(differing))} is numeric in only one of the sample and {source}. Cast one to match."
        )
    return theirs


def auxiliaries(terms: Sequence[Term], frame: pl.DataFrame, source: str) -> Floats:
    """A row of finite values for each term."""
    columns = []
    for term in terms:
        values = term.numbers(frame)
        if (missing := gaps(values, term.name)) is not None:
            raise DesignError(
                f"{term.name!r} has {missing.sum()} missing values in {source}, where no fit can be made. Fill them in."
            )
        columns.append(values)
    return columns[0][None] if len(columns) == 1 else np.array(columns)


def cells_of(rows: KernelRows, predictors: Predictors, frame: pl.DataFrame) -> Ints:
    """The sample's cell for each row of another frame; -1 if it has none."""
    return positions(rows.cell_labels, predictors.splits, frame)


def describe(columns: Sequence[pl.Series]) -> str:
    """The first few combinations of labels, for a message."""
    distinct = pl.DataFrame([level_names(column) for column in columns]).unique(maintain_order=True).head(9)
    return listing(", ".join(f"{name} = {value}" for name, value in row.items()) for row in distinct.to_dicts())


def positions(labels: Sequence[pl.Series], terms: Sequence[Term], frame: pl.DataFrame) -> Ints:
    """Where each row's values stand in a table of labels, or -1. They are matched by name, whatever their types."""
    if not terms:
        return np.zeros(frame.height, dtype=np.intp)
    known, columns = len(labels[0]), []
    for ours, term in zip(labels, terms, strict=True):
        theirs = term.coded(frame)
        names = encode(pl.concat([level_names(ours).alias(""), level_names(theirs.labels).alias("")]))
        columns.append(Coded(np.concatenate([names.codes[:known], names.codes[known:][theirs.codes]]), names.labels))
    codes, combinations = combine(columns)
    position = np.full(len(combinations[0]), -1)
    position[codes[:known]] = np.arange(known)
    return position[codes[known:]]


def refuse_aggregates(by: Terms | None) -> None:
    """A formula has no way to write one, but a polars expression has."""
    parts = by if isinstance(by, (list, tuple)) else [by]
    if not by_row([part for part in parts if isinstance(part, pl.Expr)]):
        raise FormulaError(
            "by= depends on other rows, so it would mean one thing in the sample and another in the population "
            "frame. Add it to both as a column."
        )


def _check_holds_sample(population: Points, rows: KernelRows) -> None:
    """Each sampled value must occur at least as often in its cell of the frame."""
    sampled = rows.sample.x
    if (short := population.sizes < sampled.sizes).any():
        where = f" in {describe([labels.filter(short) for labels in rows.cell_labels])}" if rows.cell_labels else ""
        raise DesignError(f"The population frame has fewer units than were sampled{where}. {_WHOLE_FRAME}")
    for axis, term in enumerate(rows.predictors.numeric):
        units = population.along(axis)
        values, counts = sampled.along(axis).distinct()
        line = values.coords[0]
        slack = _SINGLE_PRECISION * (np.abs(line) + min(np.ptp(line), 1))  # log(x) turns relative error to absolute
        found = units.locate(values.group, line + slack, "right") - units.locate(values.group, line - slack)
        if len(absent := line[found < counts]):
            raise DesignError(
                f"The population frame leaves out sampled units: {len(absent)} values of {term.name!r}, such as "
                f"{absent[0]:g}, occur more often in the sample than in it. {_WHOLE_FRAME}"
            )


def _check_length(length: int, view: View) -> None:
    """The frame's length must be the sum of the weights, up to their rounding and their sampling error."""
    implied = float(view.rows.weights.sum())
    gap = abs(length - implied) - 4 * _SINGLE_PRECISION * implied
    if gap <= 0 or unweighted(view):
        return
    gap -= _rounding(view)
    # Missing a few heavy units makes the sum and its standard error too small together.
    if gap > 0 and gap > _sampling_error(view, implied) * (2 if length > implied else 1):
        raise DesignError(
            f"The population frame has {length:,} units, but the design's weights add up to {implied:,.1f}. "
            f"{_WHOLE_FRAME} If it has, check the design's weights and fpc."
        )


def _rounding(view: View) -> float:
    """How far the sum of the weights can be off, if they or the probabilities were cut to the decimals they show."""
    weights, stage = view.rows.weights, first_stage(view)
    fractions = view.sample.variance.sampling_fractions(view.rows)
    if stage is not None and fractions is not None and np.allclose(fractions * weights, 1, rtol=1e-12, atol=0):
        whole = float(view.sample.weights.sum())
        if abs(whole - round(whole)) < 1e-9 * whole:
            return 0.0  # an fpc states N itself
    weights = weights[weights != 0]
    for decimals in range(7):
        half = 0.5 * 10.0**-decimals
        if _has_decimals(weights, decimals):
            return half * len(weights)
        if _has_decimals(1 / weights, decimals):
            return float((1 / (1 / weights - half) - weights).sum())
    return 0.0


def _has_decimals(values: Floats, decimals: int) -> bool:
    return bool(np.allclose(values, values.round(decimals), rtol=_SINGLE_PRECISION, atol=0))


def _sampling_error(view: View, implied: float) -> float:
    """The largest error of the weights' sum that chance explains."""
    variance, stage = view.sample.variance, first_stage(view)
    spread = float(variance.estimate([Total(view.rows.together, [None])]).variance[0])
    df = np.maximum(variance.support(view.rows.together, None).df, 1)
    if stage is not None and stage.size < len(view.sample.weights) and not stage.certain.all():
        spread = max(spread, (0.05 * implied) ** 2 / stage.size)  # a few clusters can be of one size by chance
    return float(np.sqrt(max(spread, 0)) * t_multiplier(df, 1 - 2 * _FALSE_ALARMS)[0])

"""A model's coefficients as an estimand, so that the runner gives them by domain and pools them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from surveyframe.errors import LimitError, SurveyError, check_flag
from surveyframe.inference.domains import Domains
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import MAX_COVARIANCES
from surveyframe.inference.notes import DROPPED_REPLICATES, NEGATIVE_VARIANCE, ONE_PSU, Notes
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import Aligned, rubin
from surveyframe.inference.reporting import sample_columns, shown_covariance, t_limits, t_tests
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.models.blocks import Block
from surveyframe.models.covariance import OfScores, Uncertainty, uncertainties
from surveyframe.models.domains import Reading, fit_blocks
from surveyframe.models.family import Family, Specification
from surveyframe.numerics.arrays import Floats, Ints

NO_ROWS = "no complete rows"
NOT_CONVERGED = "the fit did not converge; try another link or fewer terms"
NO_RESIDUAL_DF = "the coefficients use up the degrees of freedom; df= sets them"
_UNSTABLE = "separation in some replicates; merge levels, or linearize"
NO_TEST = "no test for a standard error of 0: the outcome is constant here, or fitted exactly"
_OTHER_REFERENCE = "the imputations have different reference levels here; choose a commoner one with relevel()"


@dataclass(frozen=True, eq=False)
class Solved:
    """A block of fitted domains, with all that the design says of them."""

    block: Block
    uncertainty: Uncertainty
    reading: Reading
    #: By domain, the residual degrees of freedom.
    df: Floats

    @property
    def n(self) -> Floats:
        return self.reading.support.rows[self.block.domains]

    @property
    def places(self) -> Ints:
        """Those of its domains in the result."""
        return self.reading.view.places[self.block.domains]

    def reasons(self, family: Family) -> list[str | None]:
        """For each reported parameter, why it has no estimate."""
        block, rows = self.block, self.block.setup.parameters.rows
        if not block.converged or not self.n.any():
            return [NOT_CONVERGED if self.n.any() else NO_ROWS] * len(rows)
        pairs = zip(rows, block.infinite.tolist(), strict=True)
        return [row.note or (family.runaway_note(row) if infinite else None) for row, infinite in pairs]


def solve_views(model: Specification, views: Sequence[View], options: Options) -> tuple[list[Solved], Floats | None]:
    """The fits, and with `options.vcov` the covariance of all their reported parameters."""
    readings = [Reading.of(model, view, options) for view in views]
    return with_uncertainty([(reading, fit_blocks(reading)) for reading in readings], options)


def with_uncertainty(
    fitted: Sequence[tuple[Reading, Sequence[Block]]], options: Options, of_scores: OfScores | None = None
) -> tuple[list[Solved], Floats | None]:
    pairs = [(reading, block) for reading, blocks in fitted for block in blocks]
    size = sum(len(block.domains) * len(block.setup.parameters) for _, block in pairs)
    if options.vcov and size > MAX_COVARIANCES:
        raise LimitError(f"vcov=True is limited to {MAX_COVARIANCES:,} coefficients, not {size:,}. Use fewer domains.")
    found, joint = uncertainties(fitted, joint=options.vcov, of_scores=of_scores)
    solved = []
    for (reading, block), uncertainty in zip(pairs, found, strict=True):
        df = np.maximum(reading.support.df[block.domains] + 1 - block.points.shape[1], 0)
        solved.append(Solved(block, uncertainty, reading, options.chosen_df(df)))
    return solved, joint


def as_estimates(family: Family, solved: Sequence[Solved], domains: Domains, joint: Floats | None) -> Estimates:
    """A row for each reported parameter of each domain."""
    rows = [row for each in solved for row in each.block.setup.parameters.rows]
    widths = [len(each.block.setup.parameters) for each in solved]
    starts = np.cumsum([0, *widths])
    label = _flat([np.tile(np.arange(*starts[i : i + 2]), len(each.n)) for i, each in enumerate(solved)], np.intp)

    def by_domain(values: Sequence[NDArray[Any]], dtype: type = np.float64) -> NDArray[Any]:
        return _flat([own.repeat(width) for own, width in zip(values, widths, strict=True)], dtype)

    labels = {"term": pl.Series("term", [row.term for row in rows], dtype=pl.String)}
    if family.key is not None:
        labels[family.key] = pl.Series(family.key, [row.key for row in rows], dtype=pl.String)
    reasons = [reason for each in solved for reason in each.reasons(family)]
    known = np.array([reason is None for reason in reasons], dtype=np.bool_)[label]
    notes = Notes()
    for text in dict.fromkeys(filter(None, reasons)):
        notes = notes.plus(np.array([reason == text for reason in reasons])[label], text)
    notes = notes.plus(_flat([each.block.unstable for each in solved], np.bool_) & known, _UNSTABLE)
    notes = notes.plus(by_domain([each.uncertainty.dropped_replicates for each in solved]) > 0, DROPPED_REPLICATES)
    others = _other_references(solved)
    for text in dict.fromkeys(filter(None, others)):
        notes = notes.plus(np.array([other == text for other in others])[label], text)
    extras = {
        "other_reference": np.array([other is not None for other in others], dtype=np.float64)[label],
        "ratio": np.array([row.ratio for row in rows], dtype=np.float64)[label],
        "references": np.repeat([_references(family, each.block) for each in solved], widths).astype(np.float64)[label],
    }
    return Estimates(
        Keys(domains, by_domain([each.places for each in solved], np.intp), labels, label),
        np.where(
            known, _flat([each.block.points @ each.block.setup.parameters.transform.T for each in solved]), np.nan
        ),
        np.where(known, _flat([each.uncertainty.variances for each in solved]), np.nan),
        by_domain([each.df for each in solved]),
        by_domain([each.n for each in solved]),
        joint,
        extras,
        notes,
    ).in_order()


def _flat(arrays: Sequence[NDArray[Any]], dtype: type = np.float64) -> NDArray[Any]:
    return np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)], dtype=dtype)


def _other_references(solved: Sequence[Solved]) -> list[str | None]:
    """For each reported parameter, a note if its domain lacks the level that the others' is a difference from."""
    found: list[str | None] = [None] * sum(len(each.block.setup.parameters) for each in solved)
    firsts = [
        {node: own.levels[0] for node, own in each.block.encoder.codings.items() if own.levels} for each in solved
    ]
    if all(own == firsts[0] for own in firsts):
        return found
    reading, start = solved[0].reading, 0
    usual = reading.cases(None).encoder.codings
    for each, own in zip(solved, firsts, strict=True):
        encoder, rows = each.block.encoder, each.block.setup.parameters.rows
        for node, level in own.items():
            if (first := (usual[node].levels or [level])[0]) != level:
                columns = {at for term in encoder.algebra.terms if node in term for at in encoder.columns_of(term)}
                for place in (place for place, row in enumerate(rows) if row.column in columns and "[T." in row.term):
                    found[start + place] = f"no row here has the reference {first!r}, so {level!r} takes its place"
        start += len(rows)
    return found


def _references(family: Family, block: Block) -> int:
    outcomes = block.setup.mean.outcomes if family.key == "outcome" else None  # ordered ones have no reference
    levels = [*(coding.levels for coding in block.encoder.codings.values()), outcomes]
    return reference_code([own[0] for own in levels if own])


def reference_code(levels: Sequence[str]) -> int:
    """The extra "references", which differs where estimates of one name are differences from different levels."""
    return zlib.crc32(repr(levels).encode())


def pool_coefficients(each: Sequence[Estimates]) -> Estimates:
    references = Aligned(each).extra("references")
    found, differ = rubin(each), np.fmax.reduce(references) > np.fmin.reduce(references)
    return replace(found, estimate=np.where(differ, np.nan, found.estimate)).noting(differ, _OTHER_REFERENCE)


def coefficient_table(found: Estimates, options: Options, measure: str | None) -> Table:
    """With a `measure`, estimates and limits are exponentiated, except in rows whose extra "ratio" is 0."""
    error, known = found.std_error, ~np.isnan(found.estimate)
    shown = np.array([found.estimate, *t_limits(found, options.conf_level)])
    named = {}
    if measure is not None:
        ratio = found.extras["ratio"] > 0
        with np.errstate(over="ignore"):
            shown = np.where(ratio, np.exp(shown), shown)
        named["measure"] = pl.Series("measure", [None, measure], dtype=pl.String).gather(ratio.astype(np.uint32))
    notes = (
        found.notes.plus(known & (found.variance < 0), NEGATIVE_VARIANCE)
        .plus(np.isnan(error), ONE_PSU, fallback=True)
        .plus(error == 0, NO_TEST, fallback=True)
        .plus(known & (found.df == 0), NO_RESIDUAL_DF)
    )
    columns = {
        **found.keys.label_columns(),
        **{"estimate": shown[0], "std_error": error, **t_tests(found), "conf_low": shown[1], "conf_high": shown[2]},
        **{"df": found.df, **sample_columns(found), **named},
    }
    return Table(found.keys, columns, notes, shown_covariance(found, options))


def measure_of(family: Family, exponentiate: bool, options: Options) -> str | None:
    check_flag("exponentiate", exponentiate)
    if exponentiate and options.vcov:
        raise SurveyError("vcov is on the link's scale, so pass exponentiate=True to svy_contrast instead.")
    return family.measure if exponentiate else None


class Coefficients(Estimand):
    def __init__(self, model: Specification, exponentiate: bool = False) -> None:
        self.model, self.terms, self.exponentiate = model, model.terms, exponentiate

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        measure_of(self.model.family, self.exponentiate, options)
        solved, joint = solve_views(self.model, views, options)
        return as_estimates(self.model.family, solved, views[0].all_domains, joint)

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        return pool_coefficients(each)

    def report(self, found: Estimates, options: Options) -> Table:
        return coefficient_table(found, options, measure_of(self.model.family, self.exponentiate, options))

"""From a design and a formula to the arrays that the smoother takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, sample_of, schema_of
from surveyframe.errors import DesignError, FormulaError, LimitError, SurveyError, listing
from surveyframe.formula.columns import combine
from surveyframe.formula.syntax import Call, Constant, parse_expression
from surveyframe.formula.terms import Term, Terms, columns_of, resolve, resolve_sides, resolve_some, two_sided
from surveyframe.inference.options import Options
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import any_by, compact
from surveyframe.statistics.smoother.sample import Sample
from surveyframe.variance.stages import Stage
from surveyframe.verbs.answers import Answers
from surveyframe.verbs.kernel_options import KernelOptions

_MOST_AUXILIARIES = 3
_BASES: dict[str, Any] = {"log": np.e, "log1p": np.e, "log2": 2, "log10": 10}
_SAME_WEIGHT = 1e-6
# Weights whose mean is under this were scaled to the sample's size or less, and say nothing of the sampling rate.
_RESCALED = 1.01
# Keeps a unit that was certain to be drawn in the fit, where it has no other neighbours.
_LEAST_UNSAMPLED = 1e-4


@dataclass(frozen=True)
class Predictors:
    """The right side of the formula and the `by` terms, resolved against one frame's column types."""

    formula: str
    by_spec: Terms | None
    numeric: list[Term]
    by: list[Term]
    #: The terms that define a cell: those of `by`, then the categorical auxiliaries.
    splits: list[Term]

    @classmethod
    def of(cls, formula: str, by_spec: Terms | None, frame: pl.DataFrame) -> "Predictors":
        terms, by = resolve(f"~{two_sided(formula)[1].text}", frame), resolve(by_spec, frame, "by")
        named = {term.name for term in by}
        cells = [term for term in terms if term.categorical and term.name not in named]
        return cls(formula, by_spec, [term for term in terms if not term.categorical], by, [*by, *cells])

    @property
    def terms(self) -> list[Term]:
        return [*self.numeric, *self.splits]

    @property
    def to_size(self) -> dict[int, Callable[[Floats], Floats]]:
        """For each numeric auxiliary that is a log or a root, by its position, the inverse function."""
        inverses = (_inverse(term) for term in self.numeric)
        return {axis: inverse for axis, inverse in enumerate(inverses) if inverse is not None}

    def check(self) -> None:
        if not self.numeric:
            raise FormulaError(
                f"{self.formula!r} has no numeric auxiliary to smooth over. For categories alone, use post_stratify."
            )
        if len(self.numeric) > _MOST_AUXILIARIES:
            raise LimitError(
                f"{self.formula!r} has {len(self.numeric)} numeric auxiliaries, and the limit is {_MOST_AUXILIARIES}. "
                "Drop some, group them with cut(), or use calibrate."
            )


@dataclass(frozen=True)
class KernelRows:
    """The rows that are fitted: those of the view that have every value."""

    view: View
    predictors: Predictors
    term: str
    approach: str
    present: Bools
    y: Floats  # for all of the view's rows, like `noise`
    noise: Floats | None
    sample: Sample
    #: For each of the predictors' `splits`, its value in each cell.
    cell_labels: list[pl.Series]
    #: The view's code for each of the sample's domains; a domain with nothing to fit is not among them.
    domains: Ints

    def by_row(self, values: Floats) -> Floats:
        """From the fitted rows to the view's, with 0 for the others."""
        spread = np.zeros(len(self.present))
        spread[self.present] = values
        return spread

    def by_domain(self, values: Floats | Ints | Bools) -> Floats:
        """From the sample's domains to the view's, along the last axis, with NaN for the others."""
        spread = np.full((*values.shape[:-1], self.view.domains.size), np.nan)
        spread[..., self.domains] = values
        return spread


def read_rows(
    design: SurveyDesign, formula: str, kernel: KernelOptions, options: Options, *, all_columns: bool = False
) -> KernelRows:
    schema = schema_of(design)
    predictors = Predictors.of(formula, options.by, schema)
    predictors.check()
    response = _response(design, formula, kernel)
    clusters = resolve(kernel.cluster, schema, "cluster")
    terms = [*(response.terms if isinstance(response, Answers) else [response]), *predictors.terms, *clusters]
    view = View.of(sample_of(design, None if all_columns else columns_of(terms)), terms, predictors.by)

    name, y, noise = _values(view, response)
    x = np.array([view.values(term)[0] for term in predictors.numeric])
    present = _present(view, options)
    psu = _psus(view, clusters, named=kernel.cluster is not None)
    approach = _approach(view, kernel.approach, psu)
    weights = _design_weights(view)[present] if approach == "assisted" else np.ones(np.count_nonzero(present))

    cell, labels = np.zeros(len(weights), dtype=np.intp), list[pl.Series]()
    if predictors.splits:
        cell, labels = combine([term.coded(view.frame).take(present) for term in predictors.splits])
    domain = np.zeros_like(cell) if view.domains.codes is None else view.domains.codes[present]
    cell_domain, domains = compact(any_by(cell, domain, int(cell.max()) + 1), view.domains.size)
    fractions = _sampling_fractions(view)[present] if approach == "assisted" else np.zeros(len(weights))
    fit_weights = weights**2 * np.maximum(1 - fractions, _LEAST_UNSAMPLED) if kernel.trend else weights
    certain = (fractions > 1 - _LEAST_UNSAMPLED) & kernel.trend
    sample = Sample.arrange(x[:, present], y[present], weights, psu[present], cell, cell_domain, fit_weights, certain)
    return KernelRows(view, predictors, name, approach, present, y, noise, sample, labels, domains)


def _inverse(term: Term) -> Callable[[Floats], Floats] | None:
    call = None if term.is_column else parse_expression(term.name)
    if not isinstance(call, Call):
        return None
    if call.function == "sqrt":
        return np.square
    base = _BASES.get(call.function)
    for given in (*call.arguments[1:], *(value for name, value in call.keywords if name == "base")):
        base = given.value if base and isinstance(given, Constant) else None
    return partial(np.power, float(base)) if base else None


def first_stage(view: View) -> Stage | None:
    """None for supplied replicates, which hide it."""
    sampling = view.sample.variance.sampling
    return None if sampling is None else sampling.stages[0]


def unweighted(view: View) -> bool:
    """Whether the design says nothing of the sampling rate: every weight is 1, and yet it is no census."""
    return bool((view.sample.weights == 1).all()) and view.sample.variance.sampling_fractions(view.rows) is None


def _response(design: SurveyDesign, formula: str, kernel: KernelOptions) -> Term | Answers:
    schema = schema_of(design)
    if kernel.device is None:
        return resolve_sides(formula, schema)[0]
    terms = resolve_some(f"~{two_sided(formula)[0].text}", schema)
    return Answers.of_terms(design, terms, kernel.device, kernel.device_by)


def _values(view: View, response: Term | Answers) -> tuple[str, Floats, Floats | None]:
    """The response's name, its values and a device's noise in them."""
    if isinstance(response, Term):
        if response.categorical:
            raise FormulaError(
                f"The response {response.name!r} is categorical. For one level, write I({response.name} == 'a') ~ x."
            )
        return response.name, view.values(response)[0], None
    hidden, *others = response.all_hidden(view)
    if others:
        raise SurveyError(
            "A kernel fit takes one hidden amount or trait. Name one question; for a level of a hidden category, "
            "use rr_total."
        )
    return hidden.labels["term"], hidden.values, hidden.noise


def _present(view: View, options: Options) -> Bools:
    view.check_complete(options)
    present = np.ones(len(view.rows), dtype=np.bool_)
    for missing in view.missing.values():
        present &= ~missing
    if not present.any():
        cause = f"every row lacks {listing(view.missing)}" if len(present) else "the design has no rows with a weight"
        raise SurveyError(f"There is nothing to fit: {cause}. Check the data and any filter.")
    return present


def _psus(view: View, clusters: Sequence[Term], *, named: bool) -> Ints:
    """What to leave out together."""
    stage, rows = first_stage(view), np.arange(len(view.rows))
    if stage is None and not named:
        raise DesignError(
            "Supplied replicates hide their PSUs, which a kernel fit must leave out whole. Name them with cluster=, "
            "as in cluster='~stratum + psu', or pass cluster='~1' if rows were sampled one by one."
        )
    own = rows if stage is None or stage.rows is None else view.rows.units(stage.rows)
    if not named:
        return own
    coded = [term.coded(view.frame) for term in clusters]
    if incomplete := [term.name for term, codes in zip(clusters, coded, strict=True) if codes.missing() is not None]:
        raise DesignError(f"cluster= has missing values in {listing(incomplete)}. Give every row its cluster.")
    given = combine(coded)[0] if coded else rows
    if (any_by(own, given, int(own.max()) + 1)[own] != given).any():
        raise DesignError("cluster= splits the design's own PSUs. Leave it out: only supplied replicates need it.")
    return given


def _approach(view: View, asked: str, psu: Ints) -> str:
    if asked != "auto":
        return asked
    stage, weights = first_stage(view), view.sample.weights
    counted = weights[weights != 0]
    clustered = stage is None or stage.size < len(weights) or np.bincount(psu).max() > 1
    return "assisted" if clustered or np.ptp(counted) > _SAME_WEIGHT * counted.max() else "model"


def _sampling_fractions(view: View) -> Floats:
    """Each row's chance of being drawn, by the design's corrections or else by its weight."""
    if (fractions := view.sample.variance.sampling_fractions(view.rows)) is not None:
        return fractions
    weights = view.sample.weights
    rescaled = weights[weights != 0].mean() < _RESCALED
    return np.zeros(len(view.rows)) if rescaled else 1 / view.rows.weights


def _design_weights(view: View) -> Floats:
    weights = view.rows.weights
    if negative := np.count_nonzero(weights < 0):
        raise DesignError(
            f"A kernel fit cannot use negative weights, and {negative} are. Calibrate with bounds= or method='raking'."
        )
    return weights

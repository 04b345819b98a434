"""From a view of a design to the arrays that the smoother takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from surveyframe.errors import DesignError, FormulaError, SurveyError, listing
from surveyframe.estimands.kernel.options import KernelOptions
from surveyframe.estimands.kernel.predictors import Predictors
from surveyframe.formula.columns import combine
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers
from surveyframe.inference.options import Options
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import any_by, compact
from surveyframe.statistics.smoother.sample import Sample
from surveyframe.variance.stages import Stage

_SAME_WEIGHT = 1e-6
# Weights whose mean is under this were scaled to the sample's size or less, and say nothing of the sampling rate.
_RESCALED = 1.01
# Keeps a unit that was certain to be drawn in the fit, where it has no other neighbours.
_LEAST_UNSAMPLED = 1e-4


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
    #: The residuals of rows that have a weight only in replicates, and so are not fitted; 0 for the others.
    reserve_residuals: Floats | float

    def by_row(self, values: Floats) -> Floats:
        """From the fitted rows to the view's, with 0 for the others."""
        spread = np.zeros(len(self.present))
        spread[self.present] = values
        return spread

    def per_weight(self, values: Floats) -> Floats:
        """As `by_row`, over each row's weight."""
        return divide_or_zero(self.by_row(values), self.view.rows.weights)

    def by_domain(self, values: Floats | Ints | Bools) -> Floats:
        """From the sample's domains to the view's, along the last axis, with NaN for the others."""
        spread = np.full((*values.shape[:-1], self.view.domains.size), np.nan)
        spread[..., self.domains] = values
        return spread


def read_rows(
    view: View,
    predictors: Predictors,
    response: Term | Answers,
    clusters: Sequence[Term],
    kernel: KernelOptions,
    options: Options,
) -> KernelRows:
    name, y, noise = _values(view, response)
    x = np.array([view.values(term)[0] for term in predictors.numeric])
    present = _present(view, options)
    psu = _psus(view, clusters, named=kernel.cluster is not None)
    approach = _approach(view, kernel.approach, psu)
    weights = _design_weights(view, kernel)[present] if approach == "assisted" else np.ones(np.count_nonzero(present))

    cell, labels = np.zeros(len(weights), dtype=np.intp), list[pl.Series]()
    if predictors.splits:
        cell, labels = combine([term.coded(view.frame).take(present) for term in predictors.splits])
    domain = np.zeros_like(cell) if view.domains.codes is None else view.domains.codes[present]
    cell_domain, domains = compact(any_by(cell, domain, int(cell.max()) + 1), view.domains.size)
    fractions = _sampling_fractions(view)[present] if approach == "assisted" else np.zeros(len(weights))
    fit_weights = weights**2 * np.maximum(1 - fractions, _LEAST_UNSAMPLED) if kernel.trend else weights
    certain = (fractions > 1 - _LEAST_UNSAMPLED) & kernel.trend
    sample = Sample.arrange(x[:, present], y[present], weights, psu[present], cell, cell_domain, fit_weights, certain)
    reserve = _reserve_residuals(view, x, y, present)
    return KernelRows(view, predictors, name, approach, present, y, noise, sample, labels, domains, reserve)


def first_stage(view: View) -> Stage | None:
    """None for supplied replicates, which hide it."""
    sampling = view.sample.variance.sampling
    return None if sampling is None else sampling.stages[0]


def unweighted(view: View) -> bool:
    """Whether the design says nothing of the sampling rate: every weight is 1, and yet it is no census."""
    return bool((view.sample.weights == 1).all()) and view.sample.variance.sampling_fractions(view.rows) is None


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


def _complete(view: View) -> Bools:
    complete = np.ones(len(view.rows), dtype=np.bool_)
    for missing in view.missing.values():
        complete &= ~missing
    return complete


def _reserve_residuals(view: View, x: Floats, y: Floats, present: Bools) -> Floats | float:
    """From parallel lines, one for each domain. The curve fits better, so the variance errs on the large side."""
    if view.rows.reserve is None:
        return 0.0
    domains, sizes = view.domains, view.domains.total(present)
    means = [divide_or_zero(domains.total(values * present), sizes) for values in (y, *x)]
    centred = np.column_stack([values - domains.at_rows(mean) for values, mean in zip((y, *x), means, strict=True)])
    slopes = np.linalg.lstsq(centred[present, 1:], centred[present, 0])[0]
    return np.where(view.rows.reserve & _complete(view), centred[:, 0] - centred[:, 1:] @ slopes, 0)


def _present(view: View, options: Options) -> Bools:
    view.check_complete(options)
    present = _complete(view) & (view.rows.weights != 0)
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
    return np.zeros(len(view.rows)) if rescaled else divide_or_zero(1.0, view.rows.weights)


def _design_weights(view: View, kernel: KernelOptions) -> Floats:
    weights = view.rows.weights
    if not kernel.trend and (negative := np.count_nonzero(weights < 0)):
        raise DesignError(
            f"trend=False cannot use negative weights, and {negative} are. Leave it out, or calibrate with bounds= or "
            "method='raking'."
        )
    return weights

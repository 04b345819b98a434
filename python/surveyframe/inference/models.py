"""Fitting a model in each domain, with the design's covariance of its coefficients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import LimitError
from surveyframe.formula.model_matrix import Encoder, Model, ModelData
from surveyframe.inference import tidy
from surveyframe.inference.engine import MAX_COVARIANCES
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.tests import domain_positions
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide, zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.distributions import t_multiplier, t_p_value
from surveyframe.numerics.linalg import weighted_gram
from surveyframe.statistics.glm.families import Likelihood
from surveyframe.statistics.glm.fitting import Fit, Problem, fit
from surveyframe.statistics.totals import Total
from surveyframe.variance.base import Variance
from surveyframe.variance.rows import Rows

# Domains share a pass over the replicates until they have this many coefficients.
_BATCH_COEFFICIENTS = 200


class Response(NamedTuple):
    likelihood: Likelihood
    #: With the view's rows on the last axis.
    values: Floats
    present: Bools | None
    #: From a fit and its rows' positions in the view, to the variance of a device's noise in each row's score.
    noise: Callable[[Fit, Ints | slice], Floats] | None = None


@dataclass(eq=False)
class DomainFit:
    encoder: Encoder
    data: ModelData
    rows: Rows
    fit: Fit
    noise: Floats | None
    df: float
    single_psu: bool
    #: In the fit's working coordinates; NaN if it is unknown.
    covariance: Floats
    #: The original coefficients that some replicate separates.
    unstable: Bools
    dropped_replicates: bool = False

    def refit(self, weights: Floats) -> Floats:
        coefficients, loose = self.fit.refit(self.rows.pick(weights))
        self.unstable |= loose
        return coefficients

    def coefficient_covariance(self) -> Floats:
        basis, known = self.fit.basis, self.fit.known & ~self.unstable
        return np.where(np.outer(known, known), basis.original(basis.original(self.covariance).T), np.nan)


def fit_domains(
    view: View, model: Model, response: Response, options: Options
) -> tuple[list[DomainFit], Floats | None]:
    """The fits, and with `options.vcov` the covariance of all their working coefficients."""
    data = model.read(view.frame)
    view.missing.update(data.missing)
    view.check_complete(options)
    fits = [_fit_domain(view, model, data, response, positions, options) for positions in domain_positions(view)]
    if options.vcov and (size := sum(len(found.encoder.names) for found in fits)) > MAX_COVARIANCES:
        raise LimitError(f"vcov=True is limited to {MAX_COVARIANCES:,} coefficients, not {size:,}. Use fewer domains.")
    joint = [_add_covariance(view.sample.variance, batch) for batch in ([fits] if options.vcov else _batches(fits))]
    return fits, joint[0] if options.vcov else None


def _fit_domain(
    view: View, model: Model, data: ModelData, response: Response, positions: Ints | None, options: Options
) -> DomainFit:
    data, present = data.take(positions), response.present
    complete = data.complete(present if present is None or positions is None else present[positions])
    encoder = model.learn(data, complete)
    data = data.take(complete)
    positions = complete if positions is None else positions if complete is None else positions[complete]
    rows = view.rows if positions is None else view.rows.subset(positions)
    where = slice(None) if positions is None else positions
    found = fit(
        Problem(response.likelihood, encoder.matrix(data), response.values[..., where], rows.weights, data.offset)
    )
    support, size = support_of(view.sample.variance, rows.together), len(found.coefficients)
    df = max(support.df[0] + 1 - found.basis.kept.sum() - (found.infinite & ~found.basis.kept).sum(), 0)
    noise = None if response.noise is None else response.noise(found, where)
    unknown = np.full((size, size), np.nan)
    return DomainFit(
        encoder,
        data,
        rows,
        found,
        noise,
        options.df or float(df),
        bool(support.single_psu[0]),
        unknown,
        np.zeros_like(found.infinite),
    )


def _batches(fits: Sequence[DomainFit]) -> Iterator[Sequence[DomainFit]]:
    step = max(_BATCH_COEFFICIENTS // max((len(found.covariance) + 1 for found in fits), default=1), 1)
    return (fits[start : start + step] for start in range(0, len(fits), step))


def _add_covariance(variance: Variance, fits: Sequence[DomainFit]) -> Floats:
    sizes = [len(found.covariance) for found in fits]
    usable = [
        found.fit.converged and not found.single_psu and bool(size) for found, size in zip(fits, sizes, strict=True)
    ]
    joint = np.full((sum(sizes), sum(sizes)), np.nan)
    chosen = [found for found, use in zip(fits, usable, strict=True) if use]
    if not chosen:
        return joint
    spread = variance.estimate_fit(
        lambda: [Total(found.rows.together, [values]) for found in chosen for values in found.fit.influence()],
        np.concatenate([found.fit.coefficients for found in chosen]),
        lambda weights: np.concatenate([found.refit(weights) for found in chosen]),
    )
    covariance, start = spread.covariance, 0
    assert covariance is not None
    for found in chosen:
        own = slice(start, start := start + len(found.covariance))
        if found.noise is not None and (fractions := variance.sampling_fractions(found.rows)) is not None:
            lost = weighted_gram(found.fit.problem.matrix, fractions * found.rows.weights**2 * found.noise)
            covariance[own, own] += found.fit.bread @ lost @ found.fit.bread
        if not np.isnan(spread.variance[own]).any():
            found.covariance = covariance[own, own]
        found.dropped_replicates = spread.dropped is not None and bool(spread.dropped[own].any())
    joint[np.ix_(*[np.repeat(usable, sizes)] * 2)] = covariance
    return joint


def coefficient_frame(
    domains: Sequence[pl.Series], fits: Sequence[DomainFit], joint: Floats | None, conf_level: float, exponentiate: bool
) -> pl.DataFrame:
    sizes = [len(found.encoder.names) for found in fits]

    def each(values: Sequence[Floats | Bools]) -> Floats:
        return np.concatenate([np.zeros(0), *values])

    def repeated(values: Sequence[float]) -> Floats:
        return np.repeat(np.array(values, dtype=np.float64), sizes)

    known = each([found.fit.known for found in fits]) > 0
    estimate = np.where(known, each([found.fit.basis.original(found.fit.coefficients) for found in fits]), np.nan)
    variance = each([found.coefficient_covariance().diagonal() for found in fits])
    error = np.sqrt(np.where(known & (variance >= 0), variance, np.nan))
    df, n = repeated([found.df for found in fits]), repeated([len(found.rows) for found in fits])
    statistic, margin = divide(estimate, error), t_multiplier(df, conf_level) * error
    with np.errstate(over="ignore"):
        shown = (np.exp if exponentiate else np.asarray)([estimate, estimate - margin, estimate + margin])
    notes = tidy.Notes()
    notes.add(n == 0, "no complete rows")
    notes.add(
        repeated([found.fit.converged for found in fits]) == 0,
        "the fit did not converge; try another link or fewer terms",
    )
    notes.add(
        each([found.fit.infinite for found in fits]) > 0,
        "separation: this term predicts some rows perfectly",
        fallback=True,
    )
    notes.add(~known, "aliased with earlier terms", fallback=True)
    notes.add(each([found.unstable for found in fits]) > 0, "separation in some replicates; merge levels, or linearize")
    notes.add(known & (variance < 0), "the variance estimate is negative")
    notes.add(np.isnan(error), "no standard error: all rows lie in one PSU", fallback=True)
    notes.add(error == 0, "no test for a standard error of 0")
    notes.add(known & (df == 0), "the coefficients use up the degrees of freedom; df= sets them")
    notes.add(repeated([found.dropped_replicates for found in fits]) > 0, tidy.DROPPED_REPLICATES)
    term = pl.Series("term", [name for found in fits for name in found.encoder.names], dtype=pl.String)
    values = {
        **{"estimate": shown[0], "std_error": error, "statistic": statistic},
        **{"p_value": t_p_value(statistic, np.where(df > 0, df, np.nan)), "conf_low": shown[1], "conf_high": shown[2]},
        **{"df": df, "n": n.astype(np.int64)},
    }
    columns = [term, *tidy.columns(values, len(term))]
    keys = [series[np.repeat(np.arange(len(fits)), sizes)] for series in domains]
    if joint is not None:
        columns += tidy.covariance_columns([*keys, term], len(keys), _joint_original(fits, joint), np.isnan(error))
    return tidy.frame(keys, columns, notes)


def _joint_original(fits: Sequence[DomainFit], joint: Floats) -> Floats:
    from scipy.linalg import block_diag

    transform = block_diag(
        np.zeros((0, 0)), *(found.fit.basis.original(np.eye(len(found.covariance))) for found in fits)
    )
    return transform @ zero_for_nan(joint) @ transform.T

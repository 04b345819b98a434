"""Repeated sampling from a known population."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, check_count, check_number, listing
from surveyframe.formula.columns import numbers
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Seed, generator
from surveyframe.numerics.progress import progress

Estimator: TypeAlias = Callable[[Any], "pl.DataFrame | float"]

_MOST_REPS = 1_000_000
_READ = ("estimate", "std_error", "conf_low", "conf_high")


@public
def simulate(
    population: Any,
    sampler: Callable[..., Any],
    estimators: Mapping[str, Estimator],
    *,
    truth: float | Mapping[str, float],
    reps: int = 1000,
    seed: Seed = None,
) -> pl.DataFrame:
    """Draw many samples, apply every estimator to each, and compare the results with the truth.

    A long run shows a progress bar at a terminal or in a notebook.

    Args:
        population: Passed to `sampler`. A LazyFrame is read once.
        sampler: Called as `sampler(population, seed)` with a numpy Generator, and returns a design. If it has a
            parameter named `seed`, as `functools.partial(draw, n=50)` does, the Generator goes there.
        estimators: Functions by name. Each takes the design and returns a verb's result of one row, or a number.
        truth: The population's true value, or one for each estimator by name.
        reps: The number of samples, from 2 to a million.

    Returns:
        A row for each estimator: `estimator`, `truth`, then `bias`, `rmse`, `mean_std_error` and `coverage` (a
        fraction), each followed by its Monte Carlo standard error (`bias_mcse` and so on), and `reps`, the samples
        that gave an estimate. A sample that an estimator refuses is left out of its row, and an estimate without an
        interval is left out of `coverage`; a `note` column then says so.

    See Also:
        `draw`, `rr_sample_size`, `list_sample_size`

    Examples:
        >>> from surveyframe import datasets, draw, np_total, simulate, svy_total
        >>> population = datasets.superpopulation("sine", 500, sd=0.2, seed=1)
        >>> result = simulate(
        ...     population,
        ...     lambda frame, seed: draw(frame, 50, seed=seed),
        ...     {"plain": lambda d: svy_total(d, "~y"), "kernel": lambda d: np_total(d, "y ~ x")},
        ...     truth=population["y"].sum(),
        ...     reps=20,
        ...     seed=2,
        ... )
        >>> result.sort("rmse")["estimator"].to_list()
        ['kernel', 'plain']
    """
    reps = check_count("reps", reps, 2)
    if reps > _MOST_REPS:
        raise LimitError(f"reps={reps} is past the limit of {_MOST_REPS:,}. Run several simulations with other seeds.")
    sample = _seeded(sampler)
    _check_estimators(estimators)
    truths = _truths(truth, estimators)
    rng = generator(seed)
    if isinstance(population, pl.LazyFrame):
        population = population.collect()

    results = {name: np.full((reps, len(_READ)), np.nan) for name in estimators}
    refusals: dict[str, str] = {}
    for rep in progress(range(reps), reps, "Samples"):
        design = sample(population, rng)
        for name, estimator in estimators.items():
            try:
                result = estimator(design)
            except SurveyError as refusal:
                refusals.setdefault(name, str(refusal))
            else:
                results[name][rep] = _read(name, result)
    rows = [_summary(name, results[name], truths[name], refusals.get(name)) for name in estimators]
    schema = dict.fromkeys(rows[0], pl.Float64) | {"estimator": pl.String, "reps": pl.Int64, "note": pl.String}
    table = pl.DataFrame(rows, schema=schema)
    return table if table["note"].count() else table.drop("note")


def _seeded(sampler: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """The sampler as a function of the population and a Generator."""
    try:
        signature = inspect.signature(sampler)
        if "seed" in signature.parameters and signature.parameters["seed"].kind != inspect.Parameter.POSITIONAL_ONLY:
            signature.bind(None, seed=None)
            return lambda population, rng: sampler(population, seed=rng)
        signature.bind(None, None)
    except (TypeError, ValueError) as error:
        raise SurveyError(
            "sampler must be a function of the population and a seed, "
            "such as lambda frame, seed: draw(frame, 50, seed=seed)."
        ) from error
    return sampler


def _check_estimators(estimators: Any) -> None:
    named = isinstance(estimators, Mapping) and all(isinstance(name, str) for name in estimators)
    if not (named and estimators and all(map(callable, estimators.values()))):
        raise SurveyError(
            "estimators must map names to functions of a design, such as {'total': lambda d: svy_total(d, '~y')}."
        )


def _truths(truth: float | Mapping[str, float], estimators: Mapping[str, Estimator]) -> dict[str, float]:
    if not isinstance(truth, Mapping):
        return dict.fromkeys(estimators, check_number("truth", truth))
    if unmatched := sorted(map(str, truth.keys() ^ estimators.keys())):
        raise SurveyError(f"truth and estimators must have the same names, and only one has {listing(unmatched)}.")
    return {name: check_number(f"truth[{name!r}]", value) for name, value in truth.items()}


def _read(name: str, result: Any) -> list[float]:
    if isinstance(result, Real):
        return [float(result), math.nan, math.nan, math.nan]
    if not isinstance(result, pl.DataFrame) or "estimate" not in result or result.height > 1:
        got = f"{result.height} rows of {listing(result.columns)}" if isinstance(result, pl.DataFrame) else type(result)
        raise SurveyError(
            f"Estimator {name!r} must return a number, or one row with an 'estimate' column, and returned {got}. "
            "Filter a longer result, and give each of its rows an estimator of its own."
        )
    return [numbers(result[column])[0] if result.height and column in result else math.nan for column in _READ]


def _summary(name: str, results: Floats, truth: float, refusal: str | None) -> dict[str, Any]:
    """An estimator's row. The error of the RMSE is that of the mean square, by the delta method."""
    estimate, std_error, low, high = results[np.isfinite(results[:, 0])].T
    if refusal and not len(estimate):
        raise SurveyError(f"Estimator {name!r} gave no estimate in any sample: {refusal}")
    covered = ((low <= truth) & (truth <= high))[~np.isnan(low) & ~np.isnan(high)]
    mse, mse_error = _mean((estimate - truth) ** 2)
    rmse = None if mse is None else math.sqrt(mse)
    measures = {
        "bias": _mean(estimate - truth),
        "rmse": (rmse, mse_error / (2 * rmse) if mse_error and rmse else mse_error),
        "mean_std_error": _mean(std_error[~np.isnan(std_error)]),
        "coverage": _mean(covered * 1.0),
    }
    row: dict[str, Any] = {"estimator": name, "truth": truth}
    for measure, (value, error) in measures.items():
        row |= {measure: value, f"{measure}_mcse": error}
    notes = []
    if failed := len(results) - len(estimate):
        notes.append(f"{failed} of {len(results)} samples gave no estimate" + (f": {refusal}" if refusal else "."))
    if bare := len(estimate) - len(covered):
        notes.append(f"{bare} estimates had no interval.")
    return row | {"reps": len(estimate), "note": " ".join(notes) or None}


def _mean(values: Floats) -> tuple[float | None, float | None]:
    """The mean and its Monte Carlo standard error, where there are enough values."""
    count = len(values)
    return float(values.mean()) if count else None, math.sqrt(values.var(ddof=1) / count) if count > 1 else None

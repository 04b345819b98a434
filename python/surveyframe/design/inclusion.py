"""First- and second-order inclusion probabilities of the sampling methods."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import DesignError, LimitError, check_choice, check_count
from surveyframe.formula.columns import numbers
from surveyframe.interface.public import public
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting
from surveyframe.sources.columns import as_column, is_column

JointMethod: TypeAlias = Literal["srs", "poisson", "hartley-rao", "sampford"]

MAX_JOINT_UNITS = 10_000
MAX_SAMPFORD_UNITS = 2_000


@public
def inclusion_probs(size: Any, n: int) -> pl.Series:
    """Probabilities proportional to size for a sample of `n`, capped at 1 with the rest rescaled.

    R: `sampling::inclusionprobabilities`.

    Args:
        size: Every unit's size, at least 0: a Series, a list or an array.
        n: The sample size.

    Returns:
        The Series `prob`, which sums to `n`.

    See Also:
        `draw`, `joint_probs`

    Examples:
        >>> from surveyframe import inclusion_probs
        >>> inclusion_probs([1, 1, 2, 16], 2).to_list()
        [0.25, 0.25, 0.5, 1.0]
    """
    sizes = _vector(size, "size")
    everyone = Nesting(np.zeros(len(sizes), dtype=np.intp), 1)
    return pl.Series("prob", proportional(sizes, everyone, np.array([float(check_count("n", n))])))


def proportional(sizes: Floats, strata: Nesting, wanted: Floats) -> Floats:
    """`inclusion_probs` within each stratum."""
    if not (np.isfinite(sizes).all() and (sizes >= 0).all()):
        raise DesignError("size has missing, negative or infinite values. Give every unit a size of at least 0.")
    if (strata.sum(sizes > 0) < wanted).any():
        raise DesignError("n is larger than the number of units with a positive size. Ask for fewer.")
    certain = np.zeros(len(sizes), dtype=np.bool_)
    while True:
        rate = divide_or_zero(wanted - strata.sum(certain), strata.sum(np.where(certain, 0, sizes)))
        probs = np.where(certain, 1, sizes * rate[strata.codes])
        capped = probs >= 1 - 1e-12
        if (capped == certain).all():
            return probs
        certain = capped


@public
def joint_probs(probs: Any, *, method: JointMethod) -> Floats:
    """The whole population's matrix of joint inclusion probabilities. R: `sampling::UPsampfordpi2` and its kin.

    Args:
        probs: Every unit's inclusion probability.
        method: "srs", "poisson", "sampford", or "hartley-rao" (the approximation behind `joint="hartley-rao"`).

    Returns:
        A square numpy array with `probs` on its diagonal. Its sampled rows and columns are a `SurveyDesign`'s `joint=`.

    See Also:
        `inclusion_probs`, `draw`

    Examples:
        >>> from surveyframe import joint_probs
        >>> joint_probs([0.5, 0.5, 0.5, 0.5], method="srs")[0].round(3).tolist()
        [0.5, 0.167, 0.167, 0.167]
    """
    check_choice("method", method, get_args(JointMethod))
    values = _vector(probs, "probs")
    if len(values) > (limit := MAX_SAMPFORD_UNITS if method == "sampford" else MAX_JOINT_UNITS):
        raise LimitError(
            f"A {method} matrix for {len(values):,} units passes the limit of {limit:,}. "
            "A named rule such as joint='hartley-rao' needs no matrix."
        )
    if not ((values >= 0) & (values <= 1)).all():
        raise DesignError("probs must lie from 0 to 1, with none missing. inclusion_probs() makes them from sizes.")
    matrix = np.outer(values, values)
    uncertain = (values > 0) & (values < 1)
    if method != "poisson" and uncertain.any():
        matrix[np.ix_(uncertain, uncertain)] = _fixed_size(values[uncertain], method)
    np.fill_diagonal(matrix, values)
    return matrix


def _fixed_size(probs: Floats, method: str) -> Floats | float:
    n = round(probs.sum())
    if abs(probs.sum() - n) > 1e-6 * n:
        raise DesignError(f"For method={method!r}, probs must add up to the sample size, a whole number.")
    if method == "srs" and not np.allclose(probs, probs[0]):
        raise DesignError("For method='srs', probs must be equal. For unequal ones use 'sampford' or 'hartley-rao'.")
    if n < 2:
        return 0.0
    if method == "srs":
        return n * (n - 1) / (len(probs) * (len(probs) - 1))
    if method == "hartley-rao":
        return (n - 1) * np.outer(probs, probs) / (n - probs[:, None] - probs + (probs**2).sum() / n)
    return _sampford(probs, n)


def _sampford(probs: Floats, n: int) -> Floats:
    """Sampford (1967): a Poisson sample of size n, weighted by the sum of its units' 1 - pi.

    A pair's probability is a coefficient of the generating function of the others. It is read off at roots of unity,
    where leaving a unit out is a division, which the usual recursion cannot do stably.
    """
    points = 2 * (len(probs) // 2) + 3  # odd, so that no root is -1, where a factor could vanish
    roots = np.exp(2j * np.pi * np.arange(points) / points)
    joining = probs[:, None] * roots / (1 - probs[:, None] + probs[:, None] * roots)
    whole = np.prod(1 - probs[:, None] + probs[:, None] * roots, axis=0) * roots ** (-n)
    slack = (1 - probs)[:, None] * joining
    total = slack.sum(axis=0)
    own = (joining * ((1 - probs)[:, None] - slack) * whole) @ joining.T
    return ((own + own.T + (joining * total * whole) @ joining.T).real) / (whole * total).sum().real


def _vector(values: Any, argument: str) -> Floats:
    if is_column(values):
        return numbers(as_column(values))
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        vector = np.zeros(())
    if vector.ndim != 1:
        raise DesignError(f"{argument} must be a Series, array or list of numbers.")
    return vector

"""Link functions (McCullagh and Nelder 1989)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import positive
from surveyframe.numerics.arrays import Floats


def special_function(name: str, *arguments: Any) -> Floats:
    """scipy is imported when first needed, since that takes longer than most fits."""
    from scipy import special

    return getattr(special, name)(*arguments)


class Link(NamedTuple):
    of_mean: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    #: The mean's derivative, from the linear predictor and the mean.
    slope: Callable[[Floats, Floats], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Lambdas cannot be pickled, so a fit's link goes by its name."""
        return _named, (next(name for name, link in LINKS.items() if link is self),)


def _named(name: str) -> Link:
    return LINKS[name]


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, lambda eta, mu: 1.0),
    "log": Link(np.log, np.exp, lambda eta, mu: mu),
    "logit": Link(lambda mu: np.log(mu / (1 - mu)), lambda eta: 1 / (1 + np.exp(-eta)), lambda eta, mu: mu * (1 - mu)),
    "probit": Link(
        lambda mu: special_function("ndtri", mu),
        lambda eta: special_function("ndtr", eta),
        lambda eta, mu: np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi),
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: np.arctan2(1, -eta) / np.pi,
        lambda eta, mu: 1 / (np.pi * (1 + eta * eta)),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta, mu: np.exp(eta - np.exp(eta)),
    ),
    "loglog": Link(
        lambda mu: -np.log(-np.log(mu)),
        lambda eta: np.exp(-np.exp(-eta)),
        lambda eta, mu: np.exp(-eta - np.exp(-eta)),
    ),
    "sqrt": Link(np.sqrt, lambda eta: positive(eta) ** 2, lambda eta, mu: 2 * eta),
    "inverse": Link(lambda mu: 1 / mu, lambda eta: 1 / eta, lambda eta, mu: -mu * mu),
    "1/mu^2": Link(lambda mu: mu**-2, lambda eta: positive(eta) ** -0.5, lambda eta, mu: -(mu**3) / 2),
}

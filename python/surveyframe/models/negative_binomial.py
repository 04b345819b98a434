"""Negative binomial regression: a log link and the variance mu + mu^2 / theta, with theta fitted (Lawless 1987).

Each row has two predictors: log(mu), and log(theta).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from surveyframe.formula.terms import Term
from surveyframe.inference.view import View
from surveyframe.models.equations import EDGE
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.fitting import SUSPICIOUS_ITERATIONS, solve
from surveyframe.models.glm import ExponentialFamily, checked_values, counts_inside
from surveyframe.models.links import LINKS, special_function
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, flags, in_turn
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.matrix import Matrix

# From here on, three more terms of the asymptotic series would change nothing.
_SERIES_FROM = 24


def _excess(x: Floats) -> Floats:
    """digamma(x) - log(x) and its derivative. Both vanish as x grows, so subtracting would lose every digit."""
    shifts = max(int(np.ceil(_SERIES_FROM - x.min())), 0) if np.isfinite(x).all() else 0
    inverse = 1 / (x + shifts)
    square = inverse * inverse
    value = -inverse / 2 - square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    slope = square * (1 / 2 + inverse * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30))))
    for shift in range(shifts):
        step = 1 / (x + shift)
        value -= step
        slope += step * step
    return np.array([value + np.log1p(shifts / x), slope - shifts * inverse / x])


def _gained_excess(counts: Floats, theta: Floats) -> Floats:
    """`_excess` at count + theta, less that at theta: from a table, as runs of rows share a theta and counts repeat."""
    starts = np.flatnonzero(np.diff(theta, prepend=np.nan))
    whole, most = counts.astype(np.intp), counts.max()
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(theta)))
    if (most + 1) * len(starts) > len(counts) or (whole != counts).any():
        return _excess(counts + theta) - _excess(theta[starts])[:, runs]
    table = _excess(theta[starts, None] + np.arange(most + 1))
    return (table - table[:, :, :1]).reshape(2, -1).take(runs * (int(most) + 1) + whole, axis=1)


class _NegativeBinomial(Likelihood):
    concave = False

    @property
    def last_step(self) -> float:
        return 1e-13

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        mean, theta = np.exp(predictors[0]), np.exp(predictors[1])
        inverse, total = 1 / (theta + mean), theta + response
        gap, share = (response - mean) * inverse, theta * inverse
        excess, slope = _gained_excess(response, theta)
        # log1p would lose the digits of a ratio near 0.
        logarithm = (
            np.log1p(gap) if gap.min() > -0.999 else np.where(gap > -0.5, np.log1p(gap), np.log(total * inverse))
        )
        score = theta * (excess + logarithm - gap)
        weight = mean * share
        information = [
            [weight * total * inverse],
            [-weight * gap, -score - theta * theta * (slope + gap * gap / total)],
        ]
        return [theta * gap, score], information

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        """The Poisson fit, with the theta whose variance matches its squared residuals."""
        counts, weights = equations.response, np.abs(equations.weights)
        poisson = Rowwise(ExponentialFamily("poisson", "log"), equations.predictors[:1], counts, weights)
        if (found := solve(poisson, tolerance=1e-4, iterations=SUSPICIOUS_ITERATIONS)) is not None:
            mean = np.exp(poisson.at(found.point)[0])
            surplus = weights @ ((counts - mean) ** 2 - mean) / (weights @ mean**2)
            yield np.append(found.point, -np.log(np.clip(np.nan_to_num(surplus), 0.05 / max(mean.mean(), 1), 20)))

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        mean, theta = np.exp(predictors[0]), np.exp(predictors[1])
        ways = -special_function("betaln", theta, response + 1) - np.log(theta + response)
        return -2 * (ways + response * (predictors[0] - predictors[1]) - (theta + response) * np.log1p(mean / theta))

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        mean = np.exp(predictors[0])
        inside = counts_inside(mean, response)
        return flags([inside, inside & (np.maximum(mean, 1) > 100 * EDGE * np.exp(predictors[1]))])


class NegativeBinomial(Family):
    name, link_name, measure = "negative-binomial", "log", "rate ratio"

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def terms(self) -> Sequence[Term]:
        return [self.term]

    def read(self, view: View) -> Response:
        return checked_values(view, self.term, self.name, like="poisson")

    def runaway_note(self, parameter: Parameter) -> str:
        if parameter.column is not None:
            return super().runaway_note(parameter)
        return "theta is infinite: the counts vary no more than Poisson's, whose fit the other rows give"

    def set_up(self, cases: Cases) -> Setup:
        basis, matrix = cases.conditioned()
        predictors = in_turn(matrix, Matrix(np.ones((1, matrix.height))), offset=cases.data.offset)
        equations = Rowwise(_NegativeBinomial(), predictors, cases.response.values, cases.weights)
        theta = Parameters.plain(Parameter("log(theta)", ratio=False))
        return Setup(equations, Parameters.of(basis, cases.encoder.names) + theta, basis, LinkMean(LINKS["log"]))

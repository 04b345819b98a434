"""Generalized linear models (McCullagh and Nelder 1989)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import level_names
from surveyframe.formula.terms import Term
from surveyframe.inference.view import View
from surveyframe.models.equations import ANY_STEP, EDGE, TOLERANCE
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.links import LINKS, Link, special_function
from surveyframe.models.parameters import Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, flags, in_turn
from surveyframe.numerics.arithmetic import positive
from surveyframe.numerics.arrays import Bools, Floats

_TINY = float(np.finfo(np.float64).eps)
_MEASURES = {
    ("binomial", "logit"): "odds ratio",
    ("binomial", "log"): "risk ratio",
    ("binomial", "cloglog"): "hazard ratio",
    ("poisson", "log"): "rate ratio",
}


class _Kind(NamedTuple):
    #: The first is the default.
    links: tuple[str, ...]
    variance: Callable[[Floats], Any]
    deviance: Callable[[Floats, Floats], Floats]
    allows: Callable[[Floats], Bools]
    needs: str


KINDS = {
    "gaussian": _Kind(
        ("identity", "log", "inverse", "sqrt"), lambda mu: 1.0, lambda y, mu: (y - mu) ** 2, np.isfinite, "numbers"
    ),
    "binomial": _Kind(
        ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
        lambda mu: mu * (1 - mu),
        lambda y, mu: 2 * (special_function("rel_entr", y, mu) + special_function("rel_entr", 1 - y, 1 - mu)),
        lambda y: (y >= 0) & (y <= 1),
        "values from 0 to 1; write a condition such as I(y == 1)",
    ),
    "poisson": _Kind(
        ("log", "identity", "sqrt", "inverse"),
        lambda mu: mu,
        lambda y, mu: 2 * special_function("kl_div", y, mu),
        lambda y: y >= 0,
        "values of at least 0",
    ),
    "gamma": _Kind(
        ("inverse", "identity", "log", "sqrt"),
        lambda mu: mu * mu,
        lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu)),
        lambda y: y > 0,
        "positive values",
    ),
    "inverse-gaussian": _Kind(
        ("1/mu^2", "inverse", "identity", "log", "sqrt"),
        lambda mu: mu**3,
        lambda y, mu: (y - mu) ** 2 / (y * mu * mu),
        lambda y: y > 0,
        "positive values",
    ),
}


@dataclass(frozen=True)
class ExponentialFamily(Likelihood):
    """The information is the expected one, as in R, so that Newton's method is Fisher scoring."""

    name: str
    link_name: str

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def _canonical(self) -> bool:
        return (self.name, self.link_name) in (("gaussian", "identity"), ("binomial", "logit"), ("poisson", "log"))

    @property
    def last_step(self) -> float:
        """With the canonical link a step squares the error, and for a linear model it is exact."""
        if not self._canonical:
            return TOLERANCE
        return ANY_STEP if self.name == "gaussian" else 1e-11

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        mean = self.link.mean(predictors[0])
        slope = self.link.slope(predictors[0], mean)
        if self._canonical:
            return [response - mean], [[slope]]  # with the canonical link, the slope is the variance
        if self.name == "binomial" and self.link_name not in ("log", "identity"):
            mean = np.clip(mean, _TINY, 1 - _TINY)
        variance = KINDS[self.name].variance(mean)
        ratio = slope / (variance if self.name == "gaussian" else positive(np.where(mean > 0, variance, 0)))
        return [(response - mean) * ratio], [[slope * ratio]]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        means = response = equations.response
        if self.name == "poisson":
            means = response + 0.1 * min(response.mean() or 1, 1)
        elif self.name == "binomial":
            means = (response + 0.5) / 2
        return nearest_starts(equations, self.link, means)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return KINDS[self.name].deviance(response, self.link.mean(predictors[0]))

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        if self.name not in ("binomial", "poisson") or self.link_name in ("identity", "sqrt", "inverse"):
            return None
        mean = self.link.mean(predictors[0])
        return flags(
            [(mean >= EDGE) & (mean <= 1 - EDGE) if self.name == "binomial" else counts_inside(mean, response)]
        )

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        power = {"gaussian": 2, "poisson": 1, "inverse-gaussian": -1}.get(self.name, 0)
        return np.asarray((weights * response**power).sum(axis=-1))


def nearest_starts(equations: Rowwise, link: Link, means: Floats) -> Iterator[Floats]:
    """The least-squares fits on the link's scale to these means, and to their mean, where those lie in its range."""
    if np.isfinite(target := link.of_mean(means)).all():
        yield equations.least_squares(target)
    if np.isfinite(target := link.of_mean(np.average(means, weights=np.abs(equations.weights), keepdims=True))):
        yield equations.least_squares(target)


def counts_inside(mean: Floats, counts: Floats) -> Bools:
    """The rows whose fitted count has not run to 0."""
    return (counts > 0) | ((mean > EDGE * min(counts.mean(), 1)) & counts.any())


def checked_values(view: View, term: Term, family: str, like: str) -> Response:
    """A numeric response, which must be in the range of the family `like`."""
    values, present = view.values(term)
    known = values if present is None else values[present]
    if not (allowed := KINDS[like].allows(known)).all():
        raise SurveyError(
            f"{term.name!r} has values such as {known[~allowed][0]:g}. The {family} family needs {KINDS[like].needs}."
        )
    return Response(values, present)


def one_predictor(likelihood: Likelihood, cases: Cases, mean: LinkMean) -> Setup:
    basis, matrix = cases.conditioned()
    equations = Rowwise(likelihood, in_turn(matrix, offset=cases.data.offset), cases.response.values, cases.weights)
    return Setup(equations, Parameters.of(basis, cases.encoder.names), basis, mean)


class Glm(Family):
    link_name: str

    def __init__(self, term: Term, name: str, link: str) -> None:
        self.term, self.name, self.link_name = term, name, link
        self.measure = _MEASURES.get((name, link), "ratio of means" if link == "log" else "exp(coefficient)")

    @property
    def terms(self) -> Sequence[Term]:
        return [self.term]

    def read(self, view: View) -> Response:
        if not self.term.categorical:
            return checked_values(view, self.term, self.name, self.name)
        coded, present = view.levels(self.term)
        known = coded.codes if present is None else coded.codes[present]
        levels = np.arange(2) if coded.size == 2 else np.unique(known)
        if len(levels) != 2 or self.name != "binomial":
            raise SurveyError(
                f"{self.term.name!r} has the levels {listing(coded.labels[levels])}. A categorical response needs two "
                'levels and family="binomial", or family="ordinal" or "multinomial". Otherwise write a condition, '
                f'such as I({self.term.name} == "...").'
            )
        names = level_names(coded.labels[levels]).to_list()
        return Response((coded.codes == levels[1]).astype(np.float64), present, names)

    def set_up(self, cases: Cases) -> Setup:
        mean = LinkMean(LINKS[self.link_name], bounded=self.name == "binomial")
        return one_predictor(ExponentialFamily(self.name, self.link_name), cases, mean)

"""Regression of a value seen only through randomized answers (Scheers and Dayton 1988)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surveyframe.errors import FormulaError
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers, Hidden
from surveyframe.inference.split_noise import loses_noise
from surveyframe.inference.view import View
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.glm import ExponentialFamily, nearest_starts, one_predictor
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, products
from surveyframe.numerics.arrays import Floats

_LOGIT = LINKS["logit"]
BEYOND_THE_RANGE = "no finite estimate, since the trait's estimated prevalence is at or beyond 0 or 1"


@dataclass(frozen=True)
class UnbiasedValues(Likelihood):
    """A linear model. The response holds each row's unbiased value, and its variance over the device's draws."""

    #: Whether all of a residual is noise.
    compares_arms: bool

    _linear = ExponentialFamily("gaussian", "identity")

    @property
    def last_step(self) -> float:
        return self._linear.last_step

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        return self._linear.working(predictors, response[0])

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        yield equations.least_squares(equations.response[0])

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return self._linear.deviances(predictors, response[0])

    def informative(self, predictors: Sequence[Floats], response: Floats) -> None:
        return None

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        return [[(response[0] - predictors[0]) ** 2 if self.compares_arms else response[1]]]

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        return self._linear.magnitude(response[0], weights)


@dataclass(frozen=True)
class HiddenTrait(Likelihood):
    """A logistic model. The response is what `read_trait` gives."""

    #: As `Device.answer_chances`.
    chances: Floats

    concave = False

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        prior = _LOGIT.mean(predictors[0])
        chance = posterior(prior, response[1], response[2])
        return [chance - prior], [[prior * (1 - prior) - chance * (1 - chance)]]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        return nearest_starts(equations, _LOGIT, (posterior(0.5, *equations.response[1:3]) + 0.5) / 2)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        prior = _LOGIT.mean(predictors[0])
        return -2 * np.log(prior * response[2] + (1 - prior) * response[1])

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        prior = _LOGIT.mean(predictors[0])
        return score_noise(lambda *answer: [posterior(prior, *answer) - prior], response, self.chances)


def read_trait(answers: Answers, view: View, hidden: Hidden) -> tuple[list[Floats], Floats]:
    """By row, the unbiased value, the answer's likelihood without the trait and with it, and the device's setting.

    Then the chances of every answer in each setting. Only the noise needs those.
    """
    device, columns = answers.device_for(view.frame), [term.series(view.frame) for term in answers.questions[0]]
    likelihoods = device.trait_likelihoods(columns)
    if not loses_noise(view):
        return [hidden.values, *likelihoods], np.zeros((0, 2, 1))
    chances, settings = device.answer_chances(columns)
    return [hidden.values, *likelihoods, settings.astype(np.float64)], chances


def score_noise(scores: Callable[[Floats, Floats], Sequence[Floats]], trait: Floats, chances: Floats) -> Pairs:
    """The products of the scores, less those of their means over the device's draws.

    `scores` takes an answer's two likelihoods. Without the chances the whole product counts, which is too wide.
    """
    unbiased, settings, own = trait[0], trait[3].astype(np.intp), scores(trait[1], trait[2])
    means = np.zeros((2, len(own), len(unbiased)))
    for answer in chances:
        likelihoods = answer.take(settings, axis=1)
        means += likelihoods[:, None] * np.array(scores(*likelihoods))
    rows = zip(products(own), products(list(means[0])), products(list(means[1])), strict=True)
    return [
        [whole - (1 - unbiased) * without - unbiased * having for whole, without, having in zip(*row, strict=True)]
        for row in rows
    ]


def posterior(prior: Floats | float, without: Floats | float, having: Floats | float) -> Floats:
    joint = np.asarray(prior * having)
    return joint / np.maximum(joint + (1 - prior) * without, np.finfo(float).tiny)


class HiddenResponse(Family):
    """A linear model of a hidden amount, or a logistic model of a hidden trait."""

    noisy = True

    def __init__(self, answers: Answers, name: str, compares_arms: bool) -> None:
        """`compares_arms` says that the arm is a predictor. It was drawn by chance, so no fpc applies."""
        if len(answers.questions) > 1:
            raise FormulaError(
                "The formula has several answers on its left, and the device takes one. Fit each by itself."
            )
        self.answers, self.name, self.compares_arms = answers, name, compares_arms
        self.link_name, self.measure = (
            ("logit", "odds ratio") if name == "binomial" else ("identity", "exp(coefficient)")
        )

    @property
    def terms(self) -> Sequence[Term]:
        return self.answers.terms

    def read(self, view: View) -> Response:
        hidden = self.answers.one(view, "A model")
        if self.name == "gaussian":
            return Response(np.array([hidden.values, hidden.noise]), hidden.present)
        trait, chances = read_trait(self.answers, view, hidden)
        return Response(np.array(trait), hidden.present, shared=0 * chances if self.compares_arms else chances)

    def runaway_note(self, parameter: Parameter) -> str:
        return f"{BEYOND_THE_RANGE} in some rows, as under separation; family='gaussian' has no such bound"

    def set_up(self, cases: Cases) -> Setup:
        if self.name == "gaussian":
            return one_predictor(UnbiasedValues(self.compares_arms), cases, LinkMean(LINKS["identity"]))
        return one_predictor(HiddenTrait(cases.response.shared), cases, LinkMean(_LOGIT, bounded=True))

"""Regression of a value seen only through randomized answers (Scheers and Dayton 1988)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surveyframe.errors import FormulaError, SurveyError
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers
from surveyframe.inference.view import View
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.glm import ExponentialFamily, nearest_starts, one_predictor
from surveyframe.models.links import LINKS
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise
from surveyframe.numerics.arrays import Floats

_LOGIT = LINKS["logit"]


class UnbiasedValues(Likelihood):
    """A linear model. The response holds each row's unbiased value, and its variance over the device's draws."""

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
        return [[response[1]]]

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        return self._linear.magnitude(response[0], weights)


@dataclass(frozen=True)
class HiddenTrait(Likelihood):
    """A logistic model.

    The response holds each row's unbiased value, its answer's likelihood without the trait and with it, and its arm.
    """

    #: For each arm, P(answer | trait) for the trait 0 and 1 and every answer; None if the device does not say.
    chances: Sequence[Floats | None]

    concave = False

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        prior = _LOGIT.mean(predictors[0])
        posterior = _posterior(prior, response[1], response[2])
        return [posterior - prior], [[prior * (1 - prior) - posterior * (1 - posterior)]]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        return nearest_starts(equations, _LOGIT, (_posterior(0.5, *equations.response[1:3]) + 0.5) / 2)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        prior = _LOGIT.mean(predictors[0])
        return -2 * np.log(prior * response[2] + (1 - prior) * response[1])

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        """A score's square, less its mean's. Without the chances the whole square counts, which is too wide."""
        unbiased, without, having, arms = response
        prior = _LOGIT.mean(predictors[0])
        means = np.zeros((2, len(prior)))
        for arm, chances in enumerate(self.chances):
            rows = np.flatnonzero(arms == arm)
            for likelihoods in () if chances is None else chances.T:
                means[:, rows] += likelihoods[:, None] * (_posterior(prior[rows], *likelihoods) - prior[rows])
        scores = _posterior(prior, without, having) - prior
        return [[scores * scores - (1 - unbiased) * means[0] ** 2 - unbiased * means[1] ** 2]]


def _posterior(prior: Floats | float, without: Floats | float, having: Floats | float) -> Floats:
    joint = np.asarray(prior * having)
    return joint / np.maximum(joint + (1 - prior) * without, np.finfo(float).tiny)


class HiddenResponse(Family):
    """A linear model of a hidden amount, or a logistic model of a hidden trait."""

    noisy = True

    def __init__(self, answers: Answers, name: str) -> None:
        if len(answers.questions) > 1:
            raise FormulaError(
                "The formula has several answers on its left, and the device takes one. Fit each by itself."
            )
        self.answers, self.name = answers, name
        self.link_name, self.measure = (
            ("logit", "odds ratio") if name == "binomial" else ("identity", "exp(coefficient)")
        )

    @property
    def terms(self) -> Sequence[Term]:
        return self.answers.terms

    def read(self, view: View) -> Response:
        (question,) = self.answers.questions
        hidden, *other_levels = self.answers.hidden(view, question)
        if other_levels:
            raise SurveyError("A hidden category cannot be modelled. Regress one level's column from rr_transform.")
        if self.name == "gaussian":
            return Response(np.array([hidden.values, hidden.noise]), hidden.present)
        device = self.answers.device_for(view.frame)
        columns = [term.series(view.frame) for term in question]
        likelihoods, arms, chances = device.trait_likelihoods(columns), np.zeros(len(view.rows)), []
        for arm, (own, rows, answers) in enumerate(device.arms(columns)):
            arms[rows] = arm
            table = own.answer_table(answers)[0]  # a user's own device shows only the answers that were given
            chances.append(table if np.allclose(table.sum(axis=1), 1) else None)
        return Response(np.array([hidden.values, *likelihoods, arms]), hidden.present, shared=chances)

    def set_up(self, cases: Cases) -> Setup:
        if self.name == "gaussian":
            return one_predictor(UnbiasedValues(), cases, LinkMean(LINKS["identity"]))
        return one_predictor(HiddenTrait(cases.response.shared), cases, LinkMean(_LOGIT, bounded=True))

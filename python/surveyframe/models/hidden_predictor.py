"""Regression on a trait that is seen only through randomized answers, written `hidden(z)` in a formula.

Each row's first two predictors are the outcome's without the trait, and what the trait adds to it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from surveyframe.devices.base import indicator_noise
from surveyframe.errors import FormulaError, SurveyError
from surveyframe.formula.algebra import expand
from surveyframe.formula.syntax import Call, Chain, Constant, Node, calls
from surveyframe.formula.terms import Term
from surveyframe.inference.answers import Answers
from surveyframe.inference.view import View, both
from surveyframe.models.basis import find_basis
from surveyframe.models.equations import ANY_STEP, EDGE
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.glm import Glm
from surveyframe.models.hidden_response import BEYOND_THE_RANGE, posterior, read_trait, score_noise
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, in_turn, products
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.matrix import Matrix

_LOGIT = LINKS["logit"]


class _Linear(Likelihood):
    """The normal equations, with the unbiased value r in place of the trait and of its square.

    The response holds the outcome, r, and its variance over the device's draws.
    """

    @property
    def last_step(self) -> float:
        return ANY_STEP

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        rest, r = response[0] - predictors[0], response[1]
        return [rest - r * predictors[1], r * (rest - predictors[1])], [[1.0], [r, r]]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        yield np.zeros(equations.size)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        rest, r = response[0] - predictors[0], response[1]
        return (1 - r) * rest**2 + r * (rest - predictors[1]) ** 2

    def informative(self, predictors: Sequence[Floats], response: Floats) -> None:
        return None

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        slopes = products([-predictors[1], response[0] - predictors[0] - predictors[1]])
        return [[entry * response[2] for entry in row] for row in slopes]

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        return np.asarray((weights * response[0] ** 2).sum(axis=-1))


@dataclass(frozen=True)
class _Joint(Likelihood):
    """Logistic models of the outcome and, as the third predictor, of the trait (Blair, Imai and Zhou 2015).

    The response holds the outcome, and then what `read_trait` gives.
    """

    #: As `Device.answer_chances`.
    chances: Floats

    concave = False

    @property
    def last_step(self) -> float:
        return 1e-13

    def _scores(self, means: Sequence[Floats], outcome: Floats, without: Floats, having: Floats) -> list[Floats]:
        """The three scores, and then the chance of the trait given the outcome and the answer."""
        plain, raised, prior = means
        failed = 1 - outcome
        chance = posterior(prior, without * np.abs(failed - plain), having * np.abs(failed - raised))
        of_trait = chance * (outcome - raised)
        return [of_trait + (1 - chance) * (outcome - plain), of_trait, chance - prior, chance]

    def _means(self, predictors: Sequence[Floats]) -> list[Floats]:
        return [_LOGIT.mean(each) for each in (predictors[0], predictors[0] + predictors[1], predictors[2])]

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        """The information is that of the complete data, less what the doubt about the trait takes (Louis 1982)."""
        plain, raised, prior = means = self._means(predictors)
        *scores, chance = self._scores(means, response[0], response[2], response[3])
        doubt, gap, residual = chance * (1 - chance), raised - plain, response[0] - raised
        with_trait, by_gap, by_residual = chance * raised * (1 - raised), doubt * gap, doubt * residual
        return scores, [
            [with_trait + (1 - chance) * plain * (1 - plain) - by_gap * gap],
            [with_trait + by_gap * residual, with_trait - by_residual * residual],
            [by_gap, -by_residual, prior * (1 - prior) - doubt],
        ]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        """The same chances for everyone."""
        outcome, trait = np.average(equations.response[:2], axis=1, weights=np.abs(equations.weights))
        outcome, trait = _LOGIT.of_mean(np.clip([outcome, trait], [0.01, 0.05], [0.99, 0.95]))
        yield equations.least_squares(outcome) + equations.least_squares(trait, 2)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        (plain, raised, prior), failed = self._means(predictors), 1 - response[0]
        return -2 * np.log(
            prior * response[3] * np.abs(failed - raised) + (1 - prior) * response[2] * np.abs(failed - plain)
        )

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        """A row tells of the outcome with the trait, or without it, only if it can be that kind of person."""
        edge = -np.log(EDGE)
        plain = (np.abs(predictors[0]) < edge) & (predictors[2] < edge)
        raised = (np.abs(predictors[0] + predictors[1]) < edge) & (predictors[2] > -edge)
        if plain.all() and raised.all():
            return None
        return [[1.0 * plain + raised], [raised, raised], [None, None, np.abs(predictors[2]) < edge]]

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        means = self._means(predictors)
        return score_noise(lambda *answer: self._scores(means, response[0], *answer)[:3], response[1:], self.chances)


def hidden_call(right: Node) -> Call | None:
    """The formula's `hidden(z)`, if it has one."""
    found = list(dict.fromkeys(call for call in calls(right) if call.function == "hidden"))
    variables = expand(right).variables
    if len(found) > 1 or any(call not in variables or len(call.arguments) != 1 or call.keywords for call in found):
        raise FormulaError(
            "A model takes one hidden predictor, outside any function, as in 'y ~ x + hidden(z)' or 'x * hidden(z)'."
        )
    return found[0] if found else None


def with_stand_in(node: Node) -> Node:
    """The terms with a column of ones, under the same name, in place of `hidden(z)`."""
    if isinstance(node, Chain):
        return replace(node, operands=tuple(map(with_stand_in, node.operands)))
    if isinstance(node, Call) and node.function == "(":
        return replace(node, arguments=tuple(map(with_stand_in, node.arguments)))
    if isinstance(node, Call) and node.function == "hidden":
        return Call("I", (Constant(1, "1"),), (), node.text)
    return node


class HiddenPredictor(Family):
    noisy = True
    refusals: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("margins", "effects", "curve", "predict", "augment", "lrt"),
        "With a hidden predictor no row's trait is known, so the fit gives only tidy(), glance() and Wald tests. "
        "For the outcome in some setting, combine the coefficients of rr_glm(vcov=True) with svy_contrast.",
    )

    def __init__(self, outcome: Term, answers: Answers, node: Node, name: str) -> None:
        """`node` is the stand-in for the trait."""
        self.outcome = Glm(outcome, name, "logit" if name == "binomial" else "identity")
        self.answers, self.node, self.name = answers, node, name
        self.link_name, self.measure = self.outcome.link_name, self.outcome.measure

    @property
    def terms(self) -> Sequence[Term]:
        return [*self.outcome.terms, *self.answers.terms]

    def read(self, view: View) -> Response:
        outcome, hidden = self.outcome.read(view), self.answers.one(view, "hidden()")
        present = both(outcome.present, hidden.present)
        if self.name == "gaussian":
            is_open = not hidden.noise.any() and not indicator_noise(hidden.values).any()
            if not (is_open or self.answers.device_for(view.frame).hides_trait):
                raise SurveyError("hidden() needs a device for a yes/no trait, such as Warner(0.7). Check device=.")
            return Response(np.array([outcome.values, hidden.values, hidden.noise]), present, alone=True)
        if (outcome.values != np.rint(outcome.values)).any():
            raise SurveyError(
                f"With hidden(), {self.terms[0].name!r} must be 0 or 1. For shares, use family='gaussian'."
            )
        trait, chances = read_trait(self.answers, view, hidden)
        return Response(np.array([outcome.values, *trait]), present, outcome.levels, shared=chances, alone=True)

    def runaway_note(self, parameter: Parameter) -> str:
        return f"{BEYOND_THE_RANGE}, or this term predicts some rows perfectly"

    def set_up(self, cases: Cases) -> Setup:
        encoder = cases.encoder
        columns, of_trait = encoder.matrix(cases.data), np.zeros(len(encoder.names), dtype=np.bool_)
        for term in encoder.algebra.terms:
            of_trait[encoder.columns_of(term)] = self.node in term
        places = [np.flatnonzero(~of_trait), np.flatnonzero(of_trait)]
        bases = [find_basis(Matrix(columns[own]), cases.weights) for own in places]
        plain, added = (basis.working(Matrix(columns[own])) for basis, own in zip(bases, places, strict=True))
        first, second = (
            Parameters.of(basis, [encoder.names[place] for place in own])
            for basis, own in zip(bases, places, strict=True)
        )
        likelihood: Likelihood = _Linear()
        matrices, parameters = [plain, added], first + second
        if self.name == "binomial":
            likelihood, matrices, parameters = _Joint(cases.response.shared), [*matrices, plain], parameters + first
        elif not _varies(cases):
            parameters = parameters.withheld(BEYOND_THE_RANGE)
        parameters = parameters.take(np.argsort(np.concatenate(places)).tolist())
        parameters = replace(parameters, rows=[row._replace(column=place) for place, row in enumerate(parameters.rows)])
        equations = Rowwise(
            likelihood, in_turn(*matrices, offset=cases.data.offset), cases.response.values, cases.weights
        )
        return Setup(equations, parameters, bases[0], LinkMean(LINKS[self.outcome.link_name]))


def _varies(cases: Cases) -> bool:
    """Whether the trait's estimated share is above 0 and below 1."""
    weight = cases.weights.sum()
    return bool(EDGE * weight < (cases.weights * cases.response.values[1]).sum() < (1 - EDGE) * weight)

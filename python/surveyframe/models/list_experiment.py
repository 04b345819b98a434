"""Regression of a list experiment's sensitive item (Imai 2011).

Each row has two predictors, the sensitive item's and the control items'. Its response is its count, and 1 if its list
had the sensitive item.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from surveyframe.errors import SurveyError, check_method
from surveyframe.formula.terms import Term
from surveyframe.inference.lists import check_counts, check_items, read_treated
from surveyframe.inference.split_noise import loses_noise
from surveyframe.inference.view import View, both
from surveyframe.models.equations import ANY_STEP, EDGE
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.links import LINKS, special_function
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, in_turn, products
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats

ListMethod: TypeAlias = Literal["ml", "linear"]

_LOGIT = LINKS["logit"]


def _informed(treated: Floats, sensitive: Floats | float, control: Floats | float) -> Pairs:
    """A treated row tells of the sum of those predictors that are finite, and only a control row tells them apart."""
    return [[treated * sensitive], [treated * sensitive * control, control]]


@dataclass(frozen=True)
class _Linear(Likelihood):
    """Least squares of the count on the terms, and on their products with the arm."""

    #: Whether the sensitive item is 0 or 1.
    binary: bool

    @property
    def last_step(self) -> float:
        return ANY_STEP

    def _residuals(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return response[0] - predictors[1] - response[1] * predictors[0]

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        residuals = self._residuals(predictors, response)
        return [response[1] * residuals, residuals], [[response[1]], [response[1], 1.0]]

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        yield np.zeros(equations.size)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return self._residuals(predictors, response) ** 2

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        return [[response[1]], [response[1], 1.0]]

    def magnitude(self, response: Floats, weights: Floats) -> Floats:
        return np.asarray((weights * response[0] ** 2).sum(axis=-1))

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        """p (1 - p) times the square of the difference between a row's scores in the two arms."""
        treated, squares = response[1], self._residuals(predictors, response) ** 2
        chance, share = treated.mean(), np.clip(predictors[0], 0, 1)
        with_item, without = (1 - chance) * treated * squares, chance * (1 - treated) * squares
        item = chance * (1 - chance) * share * (1 - share) * self.binary
        return [[with_item], [(with_item - without + item) / 2, item]]


@dataclass(frozen=True)
class _Binomial(Likelihood):
    """A logistic model of the trait, and an independent binomial one of the control items."""

    items: int

    concave = False

    @property
    def last_step(self) -> float:
        return 1e-13

    def _posterior(self, predictors: Sequence[Floats], count: Floats | int) -> Floats:
        """The chance of the trait, given a treated row's count."""
        odds = np.exp(np.clip(predictors[0] - predictors[1], -600, 600)) * count
        return odds / (odds + (self.items + 1 - count))

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        (count, treated), (trait, item) = response, map(_LOGIT.mean, predictors)
        posterior, expected = treated * self._posterior(predictors, count), self.items * item
        doubt, prior = posterior * (1 - posterior), treated * trait
        information = [[prior * (1 - trait) - doubt], [doubt, expected * (1 - item) - doubt]]
        return [posterior - prior, count - posterior - expected], information

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        """The same chances for everyone, from the arms' means."""
        (count, treated), weights = equations.response, np.abs(equations.weights)
        arms = weights * treated, weights * (1 - treated)
        with_item, without = (divide_or_zero((arm * count).sum(), arm.sum()) for arm in arms)
        trait, item = np.clip(with_item - without, 0.1, 0.9), np.clip(without / self.items, 0.02, 0.98)
        yield equations.least_squares(_LOGIT.of_mean(trait)) + equations.least_squares(_LOGIT.of_mean(item), 1)

    def _chance(self, item: Floats, count: Floats | int) -> Floats:
        """Of this count of control items."""
        possible = np.clip(count, 0, self.items)
        ways = special_function("binom", self.items, possible) * (possible == count)
        return ways * item**possible * (1 - item) ** (self.items - possible)

    def _likelihood(self, trait: Floats, item: Floats, count: Floats | int) -> Floats:
        return trait * self._chance(item, count - 1) + (1 - trait) * self._chance(item, count)

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        trait, item = map(_LOGIT.mean, predictors)
        return -2 * np.log(self._likelihood(response[1] * trait, item, response[0]))

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        return _informed(response[1], *(np.abs(predictor) < -np.log(EDGE) for predictor in predictors))

    def noise(self, predictors: Sequence[Floats], response: Floats) -> Pairs:
        """The scores' products, less the part that the trait and the control count would explain if both were seen.

        With I the row's expected information and C that of the complete data, this part is I C^-1 I.
        """
        (trait, item), chance = map(_LOGIT.mean, predictors), response[1].mean()
        doubt = np.zeros(len(trait))
        for count in range(1, self.items + 1):
            posterior = self._posterior(predictors, count)
            doubt += chance * self._likelihood(trait, item, count) * posterior * (1 - posterior)
        of_trait, of_items = trait * (1 - trait), self.items * item * (1 - item)
        explained = [
            products([chance * of_trait - doubt, doubt] / np.sqrt(np.maximum(of_trait, EDGE))),
            products([doubt, of_items - doubt] / np.sqrt(np.maximum(of_items, EDGE))),
        ]
        rows = zip(products(self.working(predictors, response)[0]), *explained, strict=True)
        return [[whole - first - second for whole, first, second in zip(*row, strict=True)] for row in rows]


class ListExperiment(Family):
    key, noisy = "part", True

    def __init__(self, count: Term, treat: Term, items: int | None, method: ListMethod) -> None:
        self.linear = check_method(method, get_args(ListMethod)) == "linear"
        if items is None and not self.linear:
            raise SurveyError("Give items=, the number of control items. For an item sum, use method='linear'.")
        self.count, self.treat, self.items = count, treat, None if items is None else check_items(items)
        self.name, self.link_name = "list experiment", "identity" if self.linear else "logit"
        self.measure = "exp(coefficient)" if self.linear else "odds ratio"

    @property
    def terms(self) -> Sequence[Term]:
        return [self.count, self.treat]

    def read(self, view: View) -> Response:
        (counts, answered), (treated, known) = view.values(self.count), read_treated(view, self.treat)
        present = both(answered, known)
        if self.items is not None:
            check_counts(self.count.name, counts, treated, present, self.items)
        # A stack would not see that a mixture lacks an arm, and the noise needs each domain's own share of treated.
        return Response(np.array([counts, treated]), present, alone=not self.linear or loses_noise(view))

    def runaway_note(self, parameter: Parameter) -> str:
        one_arm = "an arm has no rows that vary in this term"
        if self.linear:
            return f"not estimable: {one_arm}"
        return f"no finite estimate: a share is estimated at or beyond 0 or 1, or {one_arm}; try method='linear'"

    def set_up(self, cases: Cases) -> Setup:
        likelihood = _Linear(self.items is not None) if self.linear or self.items is None else _Binomial(self.items)
        (basis, matrix), names = cases.conditioned(), cases.encoder.names
        predictors = in_turn(matrix, matrix, offset=cases.data.offset)
        parameters = Parameters.of(basis, names, "sensitive") + Parameters.of(basis, names, "control")
        mean = LinkMean(LINKS[self.link_name or "logit"], bounded=not self.linear)
        return Setup(Rowwise(likelihood, predictors, cases.response.values, cases.weights), parameters, basis, mean)

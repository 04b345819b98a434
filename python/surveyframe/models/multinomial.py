"""The multinomial logit: each outcome's log odds against the first are linear in the predictors."""

from collections.abc import Iterator, Sequence

import numpy as np

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula.model_matrix import MAX_COLUMNS
from surveyframe.models.categorical import CategoricalResponse, no_rows_at, outcomes_in
from surveyframe.models.equations import EDGE
from surveyframe.models.family import Cases, Mean, Setup
from surveyframe.models.parameters import Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Rowwise, in_turn
from surveyframe.numerics.arrays import Floats


def _chances(predictors: Sequence[Floats]) -> Floats:
    """By outcome and row."""
    odds = np.array([np.zeros_like(predictors[0]), *predictors])
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


def _covariance(chances: Floats) -> Pairs:
    """That of the indicators of all outcomes but the first."""
    later = chances[1:]
    return [[*(-own * other for other in later[:place]), own * (1 - own)] for place, own in enumerate(later)]


class _Logit(Likelihood, Mean):
    bounded = True

    def __init__(self, outcomes: Sequence[str]) -> None:
        self.outcomes, self.blocks = outcomes, len(outcomes) - 1

    @property
    def last_step(self) -> float:
        return 1e-11

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        chances = _chances(predictors)
        return [(response == code) - chances[code] for code in range(1, len(chances))], _covariance(chances)

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        totals = np.bincount(equations.response.astype(np.intp), np.abs(equations.weights), self.blocks + 1)
        if totals.all():
            constant = equations.least_squares(1.0)[equations.predictors[0].parameters]
            yield np.outer(np.log(totals[1:] / totals[0]), constant).ravel()

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return -2 * np.log(np.take_along_axis(_chances(predictors), response.astype(np.intp)[None], axis=0)[0])

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        possible = _chances(predictors) > EDGE
        return None if possible.all() else _covariance(possible / possible.sum(axis=0))

    def at(self, predictors: Sequence[Floats]) -> tuple[Floats, Floats]:
        chances = _chances(predictors)
        return chances, chances[:, None] * (np.eye(len(chances))[:, 1:, None] - chances[1:])


class Multinomial(CategoricalResponse):
    name, link_name, key = "multinomial", "logit", "outcome"
    measure = "relative risk ratio"

    def set_up(self, cases: Cases) -> Setup:
        if cases.data.offset is not None:
            raise FormulaError("An offset has no one meaning for several outcomes. Make it an ordinary term.")
        codes, used, levels = outcomes_in(cases.response)
        basis, matrix = cases.conditioned()
        if (size := matrix.width * (len(levels) - 1)) > MAX_COLUMNS:
            raise LimitError(f"The model has {size:,} coefficients; the limit is {MAX_COLUMNS:,}. Merge some levels.")
        parameters = Parameters.plain()
        for code, level in enumerate(levels[1:], 1):
            own = Parameters.of(basis, cases.encoder.names, level)
            parameters += own if code in used[1:] else own.unfitted(no_rows_at(level))
        if 0 not in used and levels:
            parameters = parameters.withheld(no_rows_at(levels[0]) + ", which is the reference")
        logit = _Logit([levels[code] for code in used])
        equations = Rowwise(logit, in_turn(*[matrix] * logit.blocks), codes, cases.weights)
        return Setup(equations, parameters, basis, logit)

"""Two-stage least squares: the regressors are replaced by their weighted projection on the instruments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.syntax import Node
from surveyframe.formula.terms import Term
from surveyframe.inference.view import View, both
from surveyframe.models.equations import ANY_STEP, Equations, Score
from surveyframe.models.family import Cases, Family, LinkMean, Response, Setup
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.linalg import scaled_inverse
from surveyframe.numerics.matrix import Matrix
from surveyframe.numerics.newton import Derivatives


@dataclass(frozen=True, eq=False)
class _TwoStage(Equations):
    regressors: Matrix
    instruments: Matrix
    response: Floats
    weights: Floats

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.regressors.width

    @property
    def last_step(self) -> float:
        return ANY_STEP

    @cached_property
    def _first_stage(self) -> tuple[Floats, Floats]:
        """Its coefficients (regressor, instrument), and the cross-products of its fitted values."""
        cross = self.regressors.cross(self.instruments, self.weights)
        coefficients = cross @ scaled_inverse(self.instruments.gram(self.weights))
        return coefficients, coefficients @ cross.T

    def _residuals(self, point: Floats) -> Floats:
        return self.response - self.regressors.times(point)

    def starts(self) -> Iterator[Floats]:
        yield np.zeros(self.size)

    def derivatives(self, point: Floats) -> Derivatives:
        (coefficients, information), residuals = self._first_stage, self._residuals(point)
        weighted = self.weights * residuals
        squares = abs(float(weighted @ residuals))
        return Derivatives(coefficients @ self.instruments.totals(weighted), information, squares)

    def scores(self, point: Floats) -> list[Score]:
        return [Score(slice(0, self.size), self.instruments, self._residuals(point), self._first_stage[0])]

    def reweighted(self, weights: Floats) -> "_TwoStage":
        return replace(self, weights=weights)

    def magnitude(self) -> float:
        return float(np.abs(self.weights) @ self.response**2)

    @cached_property
    def usual_information(self) -> Floats:
        """That of ordinary least squares. A direction with none of it left is not identified."""
        return self.regressors.gram(np.abs(self.weights))


class Instrumented(Family):
    name, link_name, measure = "two-stage least squares", "identity", "exp(coefficient)"
    endogenous = True
    refusals: ClassVar = {"lrt": "Two-stage least squares has no likelihood. Use method='wald'."}

    def __init__(self, term: Term, regressors: Model, instruments: Model) -> None:
        if instruments.offsets:
            raise FormulaError("An offset is no instrument. Write it before the | only.")
        self.term, self.regressors, self.instruments = term, regressors, instruments

    @property
    def terms(self) -> Sequence[Term]:
        return [self.term, *self.instruments.terms]

    def read(self, view: View) -> Response:
        values, present = view.values(self.term)
        data, regressors = self.instruments.read(view.frame), self.regressors.read(view.frame)
        view.missing.update(data.missing)
        for absent in (*data.missing.values(), *regressors.missing.values()):
            present = both(present, ~absent)
        complete = data.complete(present)
        have, need = (
            len(side.learn(own, complete).names)
            for side, own in ((self.instruments, data), (self.regressors, regressors))
        )
        if have < need:
            raise FormulaError(
                f"The model has {need} coefficients and only {have} instruments. After the |, list every exogenous "
                "term again, and at least one instrument for each endogenous column."
            )
        return Response(values, present, others=data)

    def for_interaction(self, terms: Sequence[tuple[Node, ...]], group: Node, schema: pl.DataFrame) -> "Instrumented":
        """An exogenous term's interaction is its own instrument. An endogenous one's are the excluded instruments'."""
        listed = self.instruments.algebra.terms
        crossed = [term for term in terms if set(term) in map(set, listed)]
        if len(crossed) < len(terms):
            crossed += [term for term in listed if set(term) not in map(set, self.regressors.algebra.terms)]
        added = [(group,), *((*term, group) for term in crossed if group not in term)]
        return Instrumented(self.term, self.regressors, self.instruments.with_terms([*listed, *added], schema))

    def runaway_note(self, parameter: Parameter) -> str:
        return "not identified: the instruments do not predict the endogenous terms"

    def set_up(self, cases: Cases) -> Setup:
        others, offset = cases.response.others, cases.data.offset
        assert others is not None
        basis, matrix = cases.conditioned()
        _, instruments = replace(cases, encoder=self.instruments.learn(others, None), data=others).conditioned()
        response = cases.response.values if offset is None else cases.response.values - offset
        equations = _TwoStage(matrix, instruments, response, cases.weights)
        return Setup(equations, Parameters.of(basis, cases.encoder.names), basis, LinkMean(LINKS["identity"]))

"""Cox's regression as a family of models (Binder 1992)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, check_choice
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import Term
from surveyframe.inference.follow_up import Surv, read_strata, survival_sides
from surveyframe.inference.view import View, both
from surveyframe.models.basis import Basis, find_basis
from surveyframe.models.equations import Equations, Score
from surveyframe.models.family import Cases, Family, LinkMean, Mean, Response, Setup, Specification
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import compact
from surveyframe.numerics.linalg import independent_columns, left_product
from surveyframe.numerics.matrix import Matrix
from surveyframe.numerics.newton import Derivatives
from surveyframe.statistics.survival.partial_likelihood import Cohort, PartialLikelihood
from surveyframe.statistics.survival.risk_sets import FollowUp, RiskSets

Ties: TypeAlias = Literal["efron", "breslow"]
_CONSTANT = "aliased: among those at risk together, it is constant or follows from earlier terms"
_ON_TIME = "depend on the time in a Cox model. Use survival(frame, at=) for chances of survival, or curve()."
# A column with less than this share of its variance left within the risk sets has no coefficient.
_ALIASED = 1e-9
# Beyond this, the square of a risk set's inverse overflows.
_LARGEST_PREDICTOR = 150


@dataclass(frozen=True, eq=False)
class CoxEquations(Equations):
    cohort: Cohort
    offset: Floats | None
    _last: dict[bytes, tuple[PartialLikelihood, Derivatives]] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.cohort.columns)

    @property
    def weights(self) -> Floats:  # type: ignore[override]
        return self.cohort.weights

    @property
    def last_step(self) -> float:
        return 1e-11

    @cached_property
    def mean_offset(self) -> float:
        return 0.0 if self.offset is None or not len(self.offset) else float(self.offset.mean())

    def predictor(self, point: Floats) -> Floats:
        own = left_product(point[None], self.cohort.columns)[0]
        return own if self.offset is None else own + (self.offset - self.mean_offset)

    def likelihood(self, point: Floats) -> PartialLikelihood:
        known = self._last.get(point.tobytes())
        return known[0] if known else PartialLikelihood(self.cohort, np.exp(self.predictor(point)))

    def starts(self) -> Iterator[Floats]:
        yield np.zeros(self.size)

    def derivatives(self, point: Floats) -> Derivatives | None:
        if (key := point.tobytes()) not in self._last:  # the solution's are asked for again and again
            predictor = self.predictor(point)
            if not np.abs(predictor).max(initial=0) < _LARGEST_PREDICTOR:
                return None
            self._last.clear()
            likelihood = PartialLikelihood(self.cohort, np.exp(predictor))
            if likelihood.lost_to_rounding().any():
                return None
            self._last[key] = likelihood, Derivatives(*likelihood.derivatives(), np.abs(likelihood.failed).sum())
        return self._last[key][1]

    def scores(self, point: Floats) -> list[Score]:
        return [Score(slice(0, self.size), Matrix(self.likelihood(point).scores()))]

    def reweighted(self, weights: Floats) -> "CoxEquations":
        other = CoxEquations(replace(self.cohort, weights=weights), self.offset)
        vars(other)["usual_information"] = self.usual_information  # its own is singular if it lacks a level
        return other

    def deviance(self, point: Floats) -> float:
        """Risk sets are measured in rows, so that the weights' scale is only a factor."""
        own = self.predictor(point) @ (self.weights * self.cohort.risk.event)
        return 2 * (self.likelihood(point).log_sizes(self.weights.mean()) - float(own))


@dataclass(frozen=True)
class _Centred(Basis):
    """Without the intercept, with a mean of 0, and dense, since a risk set's means are."""

    def working(self, matrix: Matrix) -> Matrix:
        assert self.mixture is not None
        return Matrix(left_product(self.mixture, matrix.filled()))


@dataclass(frozen=True, eq=False)
class Sampled:
    """One domain's rows, as the model sees them."""

    response: Response

    @property
    def follow_up(self) -> FollowUp:
        stop, event, _, *start = self.response.values
        return FollowUp(start[0] if start else None, stop, event > 0)

    @cached_property
    def strata(self) -> tuple[Ints | None, Ints]:
        """Each row's stratum (None if there is one), and each stratum's place among the response's labels."""
        labels: Sequence[pl.Series] = self.response.shared
        if not labels or not self.response.values.size:
            return None, np.zeros(1, dtype=np.intp)
        return compact(self.response.values[2].astype(np.intp), len(labels[0]))

    @property
    def risk(self) -> RiskSets:
        return RiskSets.of(self.follow_up, self.strata[0], len(self.strata[1]))


class Cox(Family):
    name, link_name, measure, absorbs_intercept = "cox", "log", "hazard ratio", True
    refusals: ClassVar[Mapping[str, str]] = {"margins": f"Margins {_ON_TIME}", "effects": f"Effects {_ON_TIME}"}

    def __init__(self, response: Surv, strata: Sequence[Term], ties: Ties) -> None:
        check_choice("ties", ties, get_args(Ties))
        self.response, self.strata, self.efron = response, strata, ties == "efron"

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(self.response.name, (), False), *self.response.terms, *self.strata]

    def read(self, view: View) -> Response:
        (start, stop, event), present = self.response.read(view)
        strata, labels, has_stratum = read_strata(view, self.strata)
        values = [stop, event, np.zeros(len(stop)) if strata is None else strata, *([] if start is None else [start])]
        return Response(np.array(values), both(present, has_stratum), shared=labels)

    def runaway_note(self, parameter: Parameter) -> str:
        return "separation: a level has no events, or this term orders the events perfectly"

    def observed(self, response: Response, mean: Mean) -> Floats:
        return response.values[1:2]

    def expected(self, cases: Cases, point: Floats) -> Floats:
        """Each row's expected number of events, which makes the residuals martingale residuals."""
        equations = self.set_up(cases).equations
        assert isinstance(equations, CoxEquations)
        return equations.likelihood(point).expected()[None]

    def set_up(self, cases: Cases) -> Setup:
        risk, constant = Sampled(cases.response).risk, np.zeros(len(cases.encoder.names), dtype=np.bool_)
        while True:
            basis, columns = _centred(cases, constant)
            equations = CoxEquations(Cohort(risk, columns, cases.weights, self.efron), cases.data.offset)
            if (informative := _informative(equations)).all():
                break
            constant[np.flatnonzero(basis.kept)[1:][~informative]] = True
        parameters = Parameters.of(basis, cases.encoder.names)
        rows = [
            row._replace(note=_CONSTANT) if odd else row for row, odd in zip(parameters.rows, constant, strict=True)
        ]
        parameters = replace(parameters, rows=rows).take(range(1, len(rows)))
        if not equations.cohort.events.any():
            parameters = parameters.withheld("no events")
        return Setup(equations, parameters, basis, LinkMean(LINKS["log"]))


def _centred(cases: Cases, left_out: Bools) -> tuple[_Centred, Floats]:
    """The basis, and the working columns. The first of the formula's columns is the intercept."""
    matrix = cases.encoder.matrix(cases.data)
    matrix[left_out] = 0
    plain, order = find_basis(Matrix(matrix), cases.weights), cases.encoder.order
    mixture = plain.transform.T[1:].copy()
    mixture[:, 0] -= mixture @ divide_or_zero(matrix @ cases.weights, cases.weights.sum())
    if plain.mixture is None:
        columns = np.add(matrix[1:], mixture[:, :1], out=matrix[1:])
    else:
        columns = left_product(mixture, matrix)
    return _Centred(plain.kept, mixture.T, plain.null_space[:, order], mixture[:, order]), columns


def _informative(equations: CoxEquations) -> Bools:
    """Which columns vary within the risk sets. One that is fixed by the strata, or by the time, does not."""
    if not equations.size or not equations.cohort.events.any():
        return np.zeros(equations.size, dtype=np.bool_)
    derivatives = equations.derivatives(np.zeros(equations.size))
    if derivatives is None:
        raise FormulaError("The offset is too large for a log of a hazard ratio. Rescale it.")
    columns, weights = equations.cohort.columns, np.abs(equations.weights)
    variances = np.einsum("pn,pn,n->p", columns, columns, weights) / weights.sum()
    varies = np.abs(derivatives.information.diagonal()) > _ALIASED * variances * derivatives.scale
    return varies & independent_columns(equations.usual_information * np.outer(varies, varies), _ALIASED)


def cox_model(formula: str, schema: pl.DataFrame, ties: Ties) -> Specification:
    response, right, strata = survival_sides(formula, schema)
    model = Model.of(response.node, right, schema)
    if not model.algebra.terms:
        raise FormulaError("A Cox model needs a term, as in 'Surv(time, event) ~ x'. For a curve alone, use svy_km.")
    return Specification.of(formula, Cox(response, strata, ties), model)

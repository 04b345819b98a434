"""Cox's regression as a family of models (Binder 1992)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, check_choice
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import Term
from surveyframe.inference.follow_up import Surv, read_strata, survival_sides
from surveyframe.inference.view import View, both
from surveyframe.models.cox.equations import CoxEquations, Sampled, centred
from surveyframe.models.cox.stack import CoxStack
from surveyframe.models.family import Cases, Family, LinkMean, Mean, Response, Setup, Specification
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.linalg import independent_columns
from surveyframe.statistics.survival.partial_likelihood import Cohort

Ties: TypeAlias = Literal["efron", "breslow"]
_CONSTANT = "aliased: among those at risk together, it is constant or follows from earlier terms"
_ON_TIME = "depend on the time in a Cox model. Use survival(frame, at=) for chances of survival, or curve()."
# A column with less than this share of its variance left within the risk sets has no coefficient.
_ALIASED = 1e-9


class Cox(Family):
    name, link_name, measure, absorbs_intercept = "cox", "log", "hazard ratio", True
    stack = CoxStack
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
            basis, columns = centred(cases, constant)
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


def _informative(equations: CoxEquations) -> Bools:
    """Which columns vary within the risk sets. One that is fixed by the strata, or by the time, does not."""
    if not equations.size or not equations.cohort.events.any():
        return np.zeros(equations.size, dtype=np.bool_)
    derivatives = equations.derivatives(np.zeros(equations.size))
    if derivatives is None:
        raise FormulaError("The offset is too large for a log of a hazard ratio. Rescale it.")
    varies = np.abs(derivatives.information.diagonal()) > _ALIASED * equations.variances * derivatives.scale
    return varies & independent_columns(equations.usual_information * np.outer(varies, varies), _ALIASED, signed=True)


def cox_model(formula: str, schema: pl.DataFrame, ties: Ties) -> Specification:
    response, right, strata = survival_sides(formula, schema)
    model = Model.of(response.node, right, schema)
    if not model.algebra.terms:
        raise FormulaError("A Cox model needs a term, as in 'Surv(time, event) ~ x'. For a curve alone, use svy_km.")
    return Specification.of(formula, Cox(response, strata, ties), model)

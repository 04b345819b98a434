"""From the arguments of the regression verbs to a model."""

from typing import Any, Literal, TypeAlias

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import FormulaError, SurveyError, check_choice, listing
from surveyframe.formula import syntax
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import Term, Terms, columns_of, of_node, resolve_one, two_sided
from surveyframe.inference.answers import Answers, Devices
from surveyframe.models.family import Family, Specification
from surveyframe.models.glm import KINDS, Glm
from surveyframe.models.hidden_predictor import HiddenPredictor, hidden_call, with_stand_in
from surveyframe.models.hidden_response import HiddenResponse
from surveyframe.models.instruments import Instrumented
from surveyframe.models.list_experiment import ListExperiment, ListMethod
from surveyframe.models.multinomial import Multinomial
from surveyframe.models.negative_binomial import NegativeBinomial
from surveyframe.models.ordinal import DISTRIBUTIONS, Ordinal

FamilyName: TypeAlias = Literal[
    "gaussian", "binomial", "poisson", "gamma", "inverse-gaussian", "ordinal", "multinomial", "negative-binomial",
    "quasibinomial", "quasipoisson",
]  # fmt: skip
LinkName: TypeAlias = Literal[
    "identity", "log", "logit", "probit", "cloglog", "loglog", "cauchit", "sqrt", "inverse", "1/mu^2"
]

#: The first of each family is its default.
_LINKS = {
    **{name: kind.links for name, kind in KINDS.items()},
    "ordinal": tuple(DISTRIBUTIONS),
    "multinomial": ("logit",),
    "negative-binomial": ("log",),
}


def glm_model(
    design: SurveyDesign,
    formula: str,
    family: Any,
    link: str | None = None,
    device: Devices | None = None,
    device_by: Terms | None = None,
) -> Specification:
    name = _spelled(family)
    if device is not None or device_by is not None:
        return hidden_model(design, formula, family, link, device, device_by)
    check_choice("family", name, _LINKS)
    link = _LINKS[name][0] if link is None else link
    check_choice("link", link, _LINKS[name])
    schema, (left, right) = schema_of(design), two_sided(formula)
    if (predictor := hidden_call(right)) is not None:
        raise FormulaError(f"{predictor.text} needs the device that hid it. Use rr_glm, with device=.")
    return Specification.of(formula, _family(of_node(left, schema), name, link), Model.of(left, right, schema))


def hidden_model(
    design: SurveyDesign, formula: str, family: Any, link: str | None, device: Any, device_by: Terms | None
) -> Specification:
    check_choice("family", name := _spelled(family), ("gaussian", "binomial"))
    if link not in (None, _LINKS[name][0]):
        raise SurveyError(f"With a device, the {name} family has only the link {_LINKS[name][0]!r}. Leave out link=.")
    schema, (left, right) = schema_of(design), two_sided(formula)
    predictor = hidden_call(right)
    nodes = syntax.summands(left if predictor is None else predictor.arguments[0])
    answers = Answers.resolved(schema, [of_node(node, schema) for node in nodes], device, device_by)
    model = Model.of(left, with_stand_in(right), schema)
    if predictor is None:
        return Specification.of(formula, HiddenResponse(answers, name, answers.compares_arms(model.terms)), model)
    outcome = of_node(left, schema)
    if shared := set(columns_of(answers.questions[0])) & set(columns_of([outcome, *model.terms])):
        raise FormulaError(f"{listing(shared)} is the answer in {predictor.text}. Take it out of the other terms.")
    return Specification.of(formula, HiddenPredictor(outcome, answers, with_stand_in(predictor), name), model)


def list_model(
    design: SurveyDesign, formula: str, treat: Terms, items: int | None, method: ListMethod
) -> Specification:
    schema, (left, right) = schema_of(design), two_sided(formula)
    if len(list(syntax.summands(left))) > 1:
        raise FormulaError("list_glm takes one count, and would add these up. Fit each list by itself.")
    family = ListExperiment(of_node(left, schema), resolve_one(treat, schema, "treat"), items, method)
    return Specification.of(formula, family, Model.of(left, right, schema))


def instrumented_model(design: SurveyDesign, formula: str) -> Specification:
    schema, (left, right) = schema_of(design), two_sided(formula)
    if not isinstance(right, syntax.Chain) or right.operators != ("|",):
        raise FormulaError(f"Put the instruments after one |, as in 'y ~ x + w | z + w', and not as in {formula!r}.")
    regressors, instruments = (Model.of(left, side, schema) for side in right.operands)
    return Specification.of(formula, Instrumented(of_node(left, schema), regressors, instruments), regressors)


def _spelled(family: Any) -> Any:
    """A family's name here, from R's."""
    name = family.lower().removeprefix("quasi").lstrip("-").replace(".", "-") if isinstance(family, str) else None
    return name if name in _LINKS else family


def _family(response: Term, name: str, link: str) -> Family:
    if name == "ordinal":
        return Ordinal(response, link)
    if name == "multinomial":
        return Multinomial(response)
    return NegativeBinomial(response) if name == "negative-binomial" else Glm(response, name, link)

"""Two arms whose devices differ, which tell the trait from disobedience."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.devices.categories import name_levels
from surveyframe.devices.split import arm_codes, asking_alike
from surveyframe.devices.trait import ROUNDING, YES_OR_NO, read_whole
from surveyframe.errors import FormulaError, SurveyError, check_choice
from surveyframe.estimands.two_arms import Derived, OfTwoArms
from surveyframe.inference.answers import Answers
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints

ComplianceModel: TypeAlias = Literal["cheaters", "lie-detector"]

_TERMS = {"cheaters": ["honest_yes", "honest_no", "cheaters"], "lie-detector": ["trait", "truthful"]}


class Compliance(OfTwoArms):
    """Some people follow the device with the trait, some without it, and the rest say no whatever it tells them.

    Clark and Desharnais (1998) call the rest cheaters. Moshagen et al. (2012) take them all to have the trait.
    """

    answers = 2

    def __init__(self, answers: Answers, model: ComplianceModel) -> None:
        check_choice("model", model, get_args(ComplianceModel))
        if answers.arm is None or len(answers.devices) != 2:
            raise SurveyError(
                f"rr_compliance needs two arms, and device= has {len(answers.devices)}. Give "
                "device={1: ..., 2: ...} and device_by=, and filter the design to those arms."
            )
        self.terms, self.model, self.arm = answers.terms, model, answers.arm
        self.names = name_levels("The arms in device=", answers.devices)
        self.labels, self.inverse = {"term": pl.Series(_TERMS[model])}, np.linalg.inv(_yes_rates(answers, model))
        if len(answers.questions) > 1:
            raise FormulaError("rr_compliance takes one question, and the formula has several. Give each by itself.")

    def cells(self, view: View) -> tuple[Ints, Bools | None]:
        question = self.terms[0]
        said, present = view.filled(question.name, read_whole(question.series(view.frame), YES_OR_NO))
        return 2 * arm_codes(self.arm.series(view.frame), self.names) + (said == 1), present

    def derive(self, shares: Floats) -> Derived:
        slopes = np.zeros((2, 4))
        slopes[:, 1::2] = self.inverse
        (no, yes), (no_slope, yes_slope) = self.inverse @ shares[:, 1::2].T, slopes
        if self.model == "cheaters":
            every = np.broadcast_to([yes_slope, no_slope, -yes_slope - no_slope], (len(shares), 3, 4))
            return Derived(np.column_stack([yes, no, 1 - yes - no]), every)
        trait = 1 - no
        inverse = divide(1.0, np.where(np.abs(trait) <= ROUNDING, 0, trait))
        truthful = yes * inverse
        truthful_slope = (yes_slope + truthful[:, None] * no_slope) * inverse[:, None]
        among = [trait * (1 - trait), np.maximum(truthful * (1 - truthful), 0) * np.maximum(inverse, 0)]
        every = np.stack([np.broadcast_to(-no_slope, truthful_slope.shape), truthful_slope], axis=1)
        return Derived(np.column_stack([trait, truthful]), every, np.column_stack(among))


def _yes_rates(answers: Answers, model: str) -> Floats:
    """Each arm's chances of a yes without the trait and with it."""
    devices = asking_alike(list(answers.devices.values()))
    for device in devices:
        if device.yes_rates is None:
            raise SurveyError(
                f"rr_compliance needs a yes/no device with one setting in each arm, such as ForcedResponse(0.25, 0), "
                f"and not {device!r}."
            )
        if model == "lie-detector" and device.yes_rates[1] < 1 - ROUNDING:
            raise SurveyError(
                f"The lie detector needs devices that tell everyone with the trait to say yes, as Mangat does, and "
                f"{device!r} does not. Use model='cheaters'."
            )
    rates = np.array([device.yes_rates for device in devices], dtype=np.float64)
    if abs(np.linalg.det(rates)) < ROUNDING:
        raise SurveyError(
            f"The arms' devices, {devices[0]!r} and {devices[1]!r}, give the same chances of a yes (or the same in "
            "proportion), so they cannot tell the trait from disobedience. Check device=, or use rr_mean."
        )
    return rates

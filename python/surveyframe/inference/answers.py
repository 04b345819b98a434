"""The `formula`, `device=` and `device_by=` arguments of the randomized-response verbs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from surveyframe.design.access import schema_of
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.devices import Device
from surveyframe.devices.base import NO_BAYES
from surveyframe.devices.split import SplitSample
from surveyframe.errors import FormulaError, SurveyError
from surveyframe.formula.terms import Term, Terms, columns_of, resolve_one, resolve_some
from surveyframe.inference.quantity import Noise
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Floats

Devices: TypeAlias = Device | Mapping[Any, Device]


class Hidden(NamedTuple):
    """Unbiased values of one hidden quantity and their variances, both 0 where there is no answer."""

    labels: dict[str, str]
    values: Floats
    noise: Floats
    present: Bools | None

    def as_noise(self) -> Noise:
        level = self.labels.get("level")
        return Noise(self.noise, self.labels["term"], None if level is None else (level, self.values))


@dataclass(frozen=True, eq=False)
class Answers:
    #: The answer columns of each question.
    questions: Sequence[Sequence[Term]]
    #: By arm. Without `arm` there is one, under None.
    devices: Mapping[Any, Device]
    arm: Term | None
    #: For each device, the terms of the probabilities that differ by row.
    settings: Sequence[Mapping[str, Term]]

    @classmethod
    def of(cls, design: SurveyDesign, formula: Terms, device: Devices, device_by: Terms | None) -> "Answers":
        schema = schema_of(design)
        return cls.resolved(schema, resolve_some(formula, schema), device, device_by)

    @classmethod
    def resolved(
        cls, schema: pl.DataFrame, terms: Sequence[Term], device: Devices, device_by: Terms | None
    ) -> "Answers":
        devices = dict(device) if isinstance(device, Mapping) else {None: device}
        if not devices or not all(isinstance(each, Device) for each in devices.values()):
            raise SurveyError(f"device must be a device such as Warner(0.7), or a mapping of them, not {device!r}.")
        if isinstance(device, Mapping) != (device_by is not None):
            raise SurveyError(
                "A split sample needs both device={value: device, ...} and device_by=, the column of values."
            )
        arm = None if device_by is None else resolve_one(device_by, schema, "device_by")
        together = max(each.answers for each in devices.values()) > 1
        settings = [
            {name: resolve_one(given, schema, name) for name, given in each.row_settings.items()}
            for each in devices.values()
        ]
        return cls([terms] if together else [[term] for term in terms], devices, arm, settings)

    @property
    def terms(self) -> list[Term]:
        answers = [term for question in self.questions for term in question]
        return [*answers, *filter(None, [self.arm]), *(term for own in self.settings for term in own.values())]

    def compares_arms(self, terms: Sequence[Term]) -> bool:
        """Whether these terms tell the arms of a split sample apart."""
        return self.arm is not None and not set(self.arm.columns).isdisjoint(columns_of(terms))

    @property
    def has_levels(self) -> bool:
        return any(each.levels for each in self.devices.values())

    def one_by_one(self) -> list["Answers"]:
        return [replace(self, questions=[question]) for question in self.questions]

    def bayes(self) -> "tuple[Answers, float]":
        """The answers as Chaudhuri and Shaw's second estimator reads them, and the factor by which it is too large."""
        if self.arm is not None:
            raise SurveyError(NO_BAYES)
        device = self.devices[None]
        return replace(self, devices={None: device.bayes()}), device.bias_factor

    def trait_variances(self, view: View, question: Sequence[Term]) -> tuple[Floats | float, Floats | float] | None:
        """`Device.trait_variances`, where the answers are yes or no, or a split sample's arms all ask about a trait."""
        device = self.device_for(view.frame)
        if self.arm is None and not self.settings[0] and device.hides_trait and device.yes_rates is None:
            return None
        return device.trait_variances([term.series(view.frame) for term in question])

    def device_for(self, frame: pl.DataFrame) -> Device:
        settings = [{name: term.series(frame) for name, term in own.items()} for own in self.settings]
        if self.arm is None:
            return self.devices[None].for_rows(settings[0])
        return SplitSample(self.devices, self.arm.series(frame), settings)

    def hidden(self, view: View, question: Sequence[Term]) -> list[Hidden]:
        """One entry, or for a categorical device one for each level."""
        return view.once((self, *question), lambda: self._hidden(view, question))

    def _hidden(self, view: View, question: Sequence[Term]) -> list[Hidden]:
        device, name = self.device_for(view.frame), " + ".join(term.name for term in question)
        values, noises = map(np.atleast_2d, device.unbias([term.series(view.frame) for term in question]))
        found = []
        for level, r, v in zip(device.levels or [None], values, noises, strict=True):
            filled, present = view.filled(name, r)
            labels = {"term": name} if level is None else {"term": name, "level": level}
            found.append(Hidden(labels, filled, v if present is None else np.where(present, v, 0), present))
        return found

    def one(self, view: View, verb: str) -> Hidden:
        """The only question's value, where there can be no row for each level."""
        if len(self.questions) > 1:
            raise FormulaError(f"{verb} takes one question, and the formula has several answers. Give each by itself.")
        hidden, *other_levels = self.hidden(view, self.questions[0])
        if other_levels:
            raise SurveyError(f"{verb} cannot take a hidden category. Use one level's column from rr_transform.")
        return hidden

    def all_hidden(self, view: View) -> list[Hidden]:
        return [hidden for question in self.questions for hidden in self.hidden(view, question)]

"""The `formula`, `device=` and `device_by=` arguments of the randomized-response verbs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign, schema_of
from surveyframe.devices import Device, DeviceI
from surveyframe.devices.split import SplitSample
from surveyframe.errors import SurveyError
from surveyframe.formula.terms import Term, Terms, resolve_one, resolve_some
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
    device: Devices
    arm: Term | None

    @classmethod
    def of(cls, design: SurveyDesign, formula: Terms, device: Devices, device_by: Terms | None) -> "Answers":
        return cls.of_terms(design, resolve_some(formula, schema_of(design)), device, device_by)

    @classmethod
    def of_terms(
        cls, design: SurveyDesign, terms: Sequence[Term], device: Devices, device_by: Terms | None
    ) -> "Answers":
        return cls.resolved(schema_of(design), terms, device, device_by)

    @classmethod
    def resolved(
        cls, schema: pl.DataFrame, terms: Sequence[Term], device: Devices, device_by: Terms | None
    ) -> "Answers":
        devices = list(device.values()) if isinstance(device, Mapping) else [device]
        if not devices or not all(isinstance(each, Device) for each in devices):
            raise SurveyError(f"device must be a device such as Warner(0.7), or a mapping of them, not {device!r}.")
        if isinstance(device, Mapping) != (device_by is not None):
            raise SurveyError(
                "A split sample needs both device={value: device, ...} and device_by=, the column of values."
            )
        arm = None if device_by is None else resolve_one(device_by, schema, "device_by")
        together = max(each.answers for each in devices) > 1
        return cls([terms] if together else [[term] for term in terms], device, arm)

    @property
    def terms(self) -> list[Term]:
        return [*(term for question in self.questions for term in question), *filter(None, [self.arm])]

    @property
    def yes_rates(self) -> tuple[float, float] | None:
        """The chances of the higher answer without and with the trait, if all arms share two possible answers."""
        devices = self.device.values() if isinstance(self.device, Mapping) else [self.device]
        rates = {device.yes_rates for device in devices}
        return rates.pop() if len(rates) == 1 else None

    @property
    def has_levels(self) -> bool:
        return any(
            each.levels for each in (self.device.values() if isinstance(self.device, Mapping) else [self.device])
        )

    def one_by_one(self) -> list["Answers"]:
        return [replace(self, questions=[question]) for question in self.questions]

    def bayes(self) -> "tuple[Answers, float]":
        """The answers as Chaudhuri and Shaw's second estimator reads them, and the factor by which it is too large."""
        if not isinstance(self.device, DeviceI):
            raise SurveyError(
                "The 'bayes' estimator exists only for a single DeviceI. For posterior means, use rr_posterior."
            )
        return replace(self, device=self.device.bayes()), self.device.bias_factor

    def trait_variances(self, view: View, question: Sequence[Term]) -> tuple[Floats | float, Floats | float] | None:
        """`Device.trait_variances`, where the answers are yes or no, or a split sample's arms all ask about a trait."""
        device = self.device_for(view.frame)
        if self.arm is None and device.hides_trait and device.yes_rates is None:
            return None
        return device.trait_variances([term.series(view.frame) for term in question])

    def device_for(self, frame: pl.DataFrame) -> Device:
        if isinstance(self.device, Device):
            return self.device
        assert self.arm is not None
        return SplitSample(self.device, self.arm.series(frame))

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

    def all_hidden(self, view: View) -> list[Hidden]:
        return [hidden for question in self.questions for hidden in self.hidden(view, question)]

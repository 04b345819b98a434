"""The keywords that the kernel verbs share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, SurveyError, check_choice, check_count, check_flag, check_number
from surveyframe.formula.terms import Terms
from surveyframe.inference.answers import Devices
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.kernel_sums.kernels import KERNELS
from surveyframe.statistics.smoother.sample import Bandwidth, Settings

BandwidthOption: TypeAlias = Literal["cv", "rule"] | float | Sequence[float]
Booster: TypeAlias = Literal["adaboost", "l2"]
KernelName: TypeAlias = Literal["gaussian", "epanechnikov", "biweight", "triangular", "uniform"]
Approach: TypeAlias = Literal["auto", "model", "assisted"]

_MOST_STEPS = 100


@dataclass(frozen=True)
class KernelOptions:
    boost: int
    booster: str
    bandwidth: BandwidthOption
    kernel: str
    degree: int
    trend: bool
    approach: str
    device: Devices | None
    device_by: Terms | None
    population: Any
    cluster: Terms | None

    def __post_init__(self) -> None:
        if check_count("boost", self.boost, 0) > _MOST_STEPS:
            raise LimitError(f"boost={self.boost} is past the limit of {_MOST_STEPS} steps. One or two are usual.")
        check_choice("booster", self.booster, ("adaboost", "l2"))
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("degree", check_count("degree", self.degree, 0), (0, 1))
        check_flag("trend", self.trend)
        check_choice("approach", self.approach, ("auto", "model", "assisted"))
        if self.device is None and self.device_by is not None:
            raise SurveyError("device_by= needs device=, a mapping from its values to devices.")

    def settings(self, to_size: Mapping[int, Callable[[Floats], Floats]]) -> Settings:
        steps = (int(self.boost), 0) if self.booster == "adaboost" else (0, int(self.boost))
        return Settings(KERNELS[self.kernel], int(self.degree), *steps, self.trend, to_size if self.trend else {})

    def bandwidth_for(self, auxiliaries: int) -> Bandwidth:
        given: Any = self.bandwidth
        if isinstance(given, str):
            check_choice("bandwidth", given, ("cv", "rule"))
            return "cv" if given == "cv" else "rule"
        if isinstance(given, (np.ndarray, pl.Series)):
            given = np.asarray(given).tolist()
        values = given if isinstance(given, (list, tuple)) else [given] * auxiliaries
        if len(values) != auxiliaries:
            raise SurveyError(
                f"bandwidth has {len(values)} values for {auxiliaries} numeric auxiliaries. Give one for each."
            )
        return np.array([check_number("bandwidth", value, 0) for value in values])

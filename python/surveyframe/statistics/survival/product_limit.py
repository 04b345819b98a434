"""The weighted product-limit estimate (Kaplan and Meier 1958)."""

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.survival.risk_sets import RiskSets

# What is left of a risk set in which all fail, beside its size, after rounding error.
_NOBODY = 1e-9


class ProductLimit:
    """Arrays are by slot."""

    def __init__(self, risk: RiskSets, weights: Floats) -> None:
        self.risk, self.failed, self.at_risk = risk, risk.failed(weights), risk.at_risk(weights)
        left = self.at_risk - self.failed
        # Negative weights can leave less than nobody.
        self.ends = (self.failed != 0) & ((left <= _NOBODY * np.abs(self.at_risk)) | (self.at_risk <= 0))
        self.left = np.where(self.ends, 0, left)
        self.hazard = divide_or_zero(self.failed, self.at_risk) * ~self.ends

    def survival(self) -> Floats:
        survival = np.exp(self.risk.strata.forward(np.log1p(-self.hazard)))
        if self.ends.any():
            survival[self.risk.strata.forward(self.ends.astype(np.float64)) > 0] = 0
        return survival

    def influence(self) -> tuple[Floats, Floats]:
        """On -log S: what each row adds by failing, and by slot what it takes away by being at risk."""
        inverse = divide_or_zero(1.0, self.left)
        return inverse.take(self.risk.last) * self.risk.event, self.hazard * inverse

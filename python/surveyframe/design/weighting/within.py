"""Calibration that gives all the rows of a unit, such as a household, one factor (Lemaître and Dufour 1987)."""

from dataclasses import dataclass, replace
from typing import Any

from surveyframe.design.weighting.calibration import Calibration
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.cells import Nesting
from surveyframe.variance.residuals import Regression
from surveyframe.variance.steps import Replicate, Step


@dataclass(frozen=True, eq=False)
class UnitCalibration(Step):
    """Each auxiliary is replaced by its weighted mean in the unit, which has the same weighted total."""

    name: str
    by_row: Calibration
    #: The last holds the rows that the step leaves alone.
    units: Nesting

    def _by_unit(self, weights: Floats) -> Calibration:
        """From these weights, since a replicate need not scale the rows of a unit alike."""
        rows, units = self.by_row, self.units
        averaging: Any = units.matrix(divide_or_zero(weights, units.sum(weights)[units.codes])).T @ rows.cells.matrix()
        variances = None if rows.variances is None else averaging @ rows.variances
        if variances is not None:
            variances[variances <= 0] = 1
        return replace(rows, cells=units, patterns=averaging.tocsr() @ rows.patterns, variances=variances)

    def solve(self, weights: Floats, replicate: Replicate | None) -> Floats:
        return self._by_unit(weights).reach(weights, self.by_row.wanted(replicate))

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Floats) -> Floats:
        return self._by_unit(weights).apply(weights, replicate, solution)

    def regression(self, before: Floats, after: Floats, solution: Floats) -> Regression:
        """The coefficients come from the units' means, and each row's residual from its own values."""
        means = self._by_unit(before).regression(before, after, solution)
        instruments = (means.cells, means.patterns)
        return replace(means, cells=self.by_row.cells, patterns=self.by_row.patterns, instruments=instruments)

"""Cox's partial likelihood with weights, and Efron's or Breslow's rule for ties. It is made of running sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import ranges, sum_by
from surveyframe.numerics.linalg import cross_product, weighted_gram
from surveyframe.statistics.survival.risk_sets import RiskSets

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Cohort:
    """What does not depend on the coefficients."""

    risk: RiskSets
    #: (column, row)
    columns: Floats
    weights: Floats
    efron: bool

    @cached_property
    def events(self) -> Floats:
        """By slot. A row of weight 0 has none."""
        return self.risk.failed((self.weights != 0).astype(np.float64))

    @cached_property
    def mean_weights(self) -> Floats:
        return divide_or_zero(self.risk.failed(self.weights), self.events)

    @cached_property
    def tied(self) -> Ints:
        """The slots in which Efron's rule makes a difference."""
        return np.flatnonzero(self.events > 1) if self.efron else np.zeros(0, dtype=np.intp)

    @cached_property
    def tied_events(self) -> tuple[Ints, Floats]:
        """For each event in a tied slot, that slot's place among them; and for the k-th of its d events, k/d."""
        counts = self.events[self.tied].astype(np.intp)
        return np.repeat(np.arange(len(counts)), counts), ranges(0 * counts, counts) / np.repeat(counts, counts)

    @cached_property
    def exits(self) -> Ints:
        """Each row's last slot; for one that fails in a tied slot, that slot's place among them, after all slots."""
        risk, places = self.risk, np.arange(self.risk.size)
        places[self.tied] = risk.size + np.arange(len(self.tied))
        exits = risk.last.copy()
        exits[risk.failing] = places[risk.failing_slots]
        return exits


class Product(NamedTuple):
    """A weighted sum of outer products, over rows or slots."""

    left: Floats
    right: Floats
    weights: Floats
    #: The slot to which each of them belongs.
    slots: Ints | slice

    def total(self) -> Floats:
        if self.left is self.right:
            return weighted_gram(self.left, self.weights)
        return cross_product(self.left * self.weights, self.right)


class PartialLikelihood:
    """At given relative risks. `factors`, by slot, multiply the columns: they make an interaction with time."""

    def __init__(self, cohort: Cohort, risks: Floats) -> None:
        self.cohort, self.risks, self.weighted = cohort, risks, cohort.weights * risks
        risk, tied, (places, fractions) = cohort.risk, cohort.tied, cohort.tied_events
        self.failed = cohort.mean_weights * cohort.events
        #: The size of each slot's risk set; and for each tied event what is left of it, by Efron's rule.
        self.sizes = risk.at_risk(self.weighted)
        self.tied_sizes = self.sizes[tied][places]
        if len(tied):
            self.tied_sizes -= fractions * risk.failed(self.weighted)[tied][places]
        #: Over a slot's events, the means of 1/A and f/A, and those of 1/A^2, f/A^2 and f^2/A^2, where A is that size
        #: and f Efron's fraction.
        self.inverse, self.square = np.zeros((2, risk.size)), np.zeros((3, risk.size))
        np.divide(1, self.sizes, out=self.inverse[0], where=(cohort.events > 0) & (self.sizes != 0))
        np.square(self.inverse[0], out=self.square[0])
        inverse = divide_or_zero(1.0, self.tied_sizes)
        for means, values in ((self.inverse, inverse), (self.square, inverse * inverse)):
            for power, mean in enumerate(means):
                mean[tied] = sum_by(places, values * fractions**power, len(tied)) / cohort.events[tied]

    def lost_to_rounding(self) -> Bools:
        """The slots whose risk sets vanish beside those who enter later, from which they are found by subtraction."""
        risk = self.cohort.risk
        if risk.first is None:
            return np.zeros(risk.size, dtype=np.bool_)
        later = risk.strata.backward(sum_by(risk.first, np.abs(self.weighted), risk.size))
        return (self.cohort.events > 0) & (np.abs(self.sizes) < _ROUNDING * later)

    def log_sizes(self, unit: float) -> float:
        """The weighted sum, over events, of the log of the risk set's size in some unit."""
        cohort, alone = self.cohort, np.setdiff1d(np.flatnonzero(self.cohort.events), self.cohort.tied)
        tied = cohort.mean_weights[cohort.tied][cohort.tied_events[0]] @ np.log(self.tied_sizes / unit)
        return float(tied + self.failed[alone] @ np.log(self.sizes[alone] / unit))

    @property
    def hazard(self) -> Floats:
        """By slot, the baseline hazard."""
        return self.failed * self.inverse[0]

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """The columns' weighted sums (column, slot) over those at risk, and over those who fail in tied slots."""
        cohort, risk = self.cohort, self.cohort.risk
        at_risk, failing = (np.empty((len(cohort.columns), size)) for size in (risk.size, len(cohort.tied)))
        for place, column in enumerate(cohort.columns):
            sums = sum_by(cohort.exits, values := column * self.weighted, risk.size + len(cohort.tied))
            leaving, failing[place] = sums[: risk.size], sums[risk.size :]
            leaving[cohort.tied] += failing[place]
            at_risk[place] = risk.staying(leaving, values)
        return at_risk, failing

    def _mixed(self, column: int, of_all: Floats, of_failing: Floats) -> Floats:
        (at_risk, failing), tied = self._sums, self.cohort.tied
        mixed = at_risk[column] * of_all
        mixed[tied] -= failing[column] * of_failing[tied]
        return mixed

    def expected(self, factors: Any = 1.0) -> Floats:
        """By row, its expected number of events. In its last slot, Efron's rule spares a row that fails."""
        risk, (of_all, of_failing) = self.cohort.risk, self.inverse * (self.failed * factors)
        sums = risk.while_at_risk(of_all)
        if len(self.cohort.tied):
            sums[risk.failing] -= of_failing[risk.failing_slots]
        return sums * self.risks

    def _observed(self, factors: Any) -> Floats:
        risk = self.cohort.risk
        return np.asarray(risk.event * (factors[risk.last] if isinstance(factors, np.ndarray) else factors), np.float64)

    def products(self, factors: Any = 1.0) -> tuple[Floats, list[Product]]:
        """The weighted residuals, which times the columns give the score; and the parts of the information."""
        cohort, (at_risk, failing), tied = self.cohort, self._sums, self.cohort.tied
        expected, squares = self.expected(factors), self.square * (self.failed * factors)
        parts = [
            Product(cohort.columns, cohort.columns, cohort.weights * expected, cohort.risk.last),
            Product(at_risk, at_risk, -squares[0], slice(None)),
        ]
        if len(tied):
            shared = Product(at_risk[:, tied], failing, squares[1, tied], tied)
            mirrored = shared._replace(left=shared.right, right=shared.left)
            parts += [shared, mirrored, Product(failing, failing, -squares[2, tied], tied)]
        return cohort.weights * (self._observed(factors) - expected), parts

    def derivatives(self, factors: Any = 1.0) -> tuple[Floats, Floats]:
        """The score, and the information between the plain columns and those times `factors`."""
        residuals, parts = self.products(factors)
        return self.cohort.columns @ residuals, np.sum([part.total() for part in parts], axis=0)

    def scores(self, factors: Any = 1.0) -> Floats:
        """The derivatives (column, row) of the score in each row's weight (Binder 1992)."""
        cohort, risk, squares = self.cohort, self.cohort.risk, self.square * (self.failed * factors)
        residuals, scores = self._observed(factors) - self.expected(factors), np.empty(cohort.columns.shape)
        means, event_slots = self.inverse * factors, risk.last * risk.event  # the first slot holds only zeros
        for column, score in enumerate(scores):
            np.multiply(cohort.columns[column], residuals, out=score)
            exposure = risk.while_at_risk(self._mixed(column, *squares[:2]))
            if len(cohort.tied):
                exposure -= self._mixed(column, *squares[1:]).take(event_slots)
            exposure *= self.risks
            score += exposure
            score -= self._mixed(column, *means).take(event_slots)
        return scores

    def hazard_slopes(self) -> Floats:
        """The derivatives (column, slot) of `hazard` in the coefficients."""
        squares = self.square[:2] * self.failed
        slopes = [-self._mixed(column, *squares) for column in range(len(self.cohort.columns))]
        return np.reshape(slopes, (len(slopes), self.cohort.risk.size))

    def hazard_influence(self) -> tuple[Floats, Floats]:
        """On `hazard`: what each row adds by failing, and by slot what it takes away for each unit of its risk."""
        risk, squares = self.cohort.risk, self.square * self.failed
        return risk.event * (self.inverse[0, risk.last] + self.risks * squares[1, risk.last]), squares[0]

"""A model's equations and fit when the rows are not at hand, so that every sum over them is asked of a pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from surveyframe.inference.folds.lockstep import Ask
from surveyframe.models.blocks import Single
from surveyframe.models.equations import TOLERANCE
from surveyframe.models.fitting import SUSPICIOUS_ITERATIONS, Fit, fit, solve
from surveyframe.models.rowwise import Rowwise, Sums
from surveyframe.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Asking(Rowwise):
    """Its own rows are only the carried ones. A question is a function of a batch's equations."""

    ask: Ask
    known_starts: Sequence[Floats]
    #: As `Fit.limits`.
    limits: Sequence[Floats] = ()
    #: The magnitude and the usual information, which come with the first sums.
    constants: list[Any] = field(default_factory=list)
    #: By point: its sums, and in how many batches some predictor has run off.
    seen: dict[tuple[bytes, bool], tuple[Sums, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, carried: Rowwise, starts: Sequence[Floats], ask: Ask) -> "Asking":
        return cls(carried.likelihood, carried.predictors, carried.response, carried.weights, ask, starts)

    def starts(self) -> Iterator[Floats]:
        return iter(self.known_starts)

    def sums(self, point: Floats, *, cautious: bool = False) -> Sums:
        if (key := (point.tobytes(), cautious)) not in self.seen:
            sums, run_off, *constants = self._asked(partial(_sums, point, cautious, not self.constants))
            self.constants.extend(constants)
            self.seen[key] = sums, run_off
        return self.seen[key][0]

    def reweighted(self, weights: Floats) -> "Asking":
        """Whoever answers knows the replicate."""
        return self

    def magnitude(self) -> float:
        return float(self.constants[0]) if self.constants else 0.0  # nothing was fitted

    @property
    def usual_information(self) -> Floats:
        return self.constants[1]

    def at_limit(self, point: Floats) -> "Asking":
        """Each batch finds its own separated rows again."""
        return replace(self, limits=(*self.limits, point), seen={})

    def _asked(self, question: Callable[[Any], Any]) -> Any:
        return self.ask(partial(_at_limits, self.limits, question))

    def informative_gram(self, point: Floats) -> Floats | None:
        self.sums(point)
        return self._asked(partial(_informative_gram, point)) if self.seen[point.tobytes(), False][1] else None


def _at_limits(limits: Sequence[Floats], question: Callable[[Any], Any], equations: Rowwise) -> Any:
    return question(equations.at_limits(limits))


def _sums(point: Floats, cautious: bool, first: bool, equations: Rowwise) -> list[Any]:
    run_off = equations.informative(point) is not None
    constants = [equations.magnitude(), equations.usual_information] if first else []
    return [equations.sums(point, cautious=cautious), int(run_off), *constants]


def _informative_gram(point: Floats, equations: Rowwise) -> Floats:
    gram = equations.informative_gram(point)
    return equations.usual_information if gram is None else gram


def pilot_point(carried: Rowwise) -> Floats | None:
    """The carried rows' own fit, from which the whole sample's takes a pass or two fewer."""
    return _ordinary(carried, None, 1e-7) if carried.size and len(carried.weights) else None


def _ordinary(equations: Rowwise, starts: Sequence[Floats] | None, tolerance: float) -> Floats | None:
    found = solve(equations, starts, tolerance=tolerance, iterations=SUSPICIOUS_ITERATIONS)
    with np.errstate(all="ignore"):
        return found.point if found and found.converged and not len(equations.runaways(found.point)) else None


def fit_from(equations: Asking, pilot: Floats | None) -> Fit:
    """A start from a few rows may lead astray, so only an ordinary fit is taken from it without trying the next."""
    if pilot is not None and (point := _ordinary(equations, [pilot], TOLERANCE)) is not None:
        return fit(replace(equations, known_starts=[point]))
    found = fit(equations)
    if len(equations.known_starts) < 2 or (found.converged and not len(found.runaways)):
        return found
    again = fit(replace(equations, known_starts=equations.known_starts[1:]))
    return again if again.converged and (not found.converged or len(again.runaways) < len(found.runaways)) else found


class Refitted(Single):
    """A fit whose replicates are all solved beforehand, and then handed out in turn."""

    _solutions: Iterator[Floats]

    def solve_replicate(self, ask: Ask) -> Floats:
        equations = self.fit.equations
        assert isinstance(equations, Asking)
        return self.refit_one(replace(self.fit, equations=replace(equations, ask=ask, seen={})), 0, np.ones(1))

    def keep(self, solutions: Sequence[Floats]) -> None:
        self._solutions = cycle(solutions)

    def refit(self, weights: Floats) -> Floats:
        return next(self._solutions)[None]

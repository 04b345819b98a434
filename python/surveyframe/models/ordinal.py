"""Cumulative-link models of an ordered response (McCullagh 1980): P(y <= k) = F(cut k - xb).

The working model has an intercept and holds the first cut at 0, so that centring the predictors keeps it well
conditioned. Each row has three predictors: xb, the cut below its outcome, and the cut above.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.formula.terms import Term
from surveyframe.formula.unordered import unordered_levels
from surveyframe.inference.view import View
from surveyframe.models.categorical import CategoricalResponse, no_rows_at, outcomes_in
from surveyframe.models.equations import EDGE
from surveyframe.models.family import Cases, Mean, Response, Setup
from surveyframe.models.links import LINKS
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.models.rowwise import Likelihood, Pairs, Predictor, Rowwise
from surveyframe.numerics.arithmetic import positive
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.matrix import Indicators, Matrix

_DENSE_CUTS = 12


class _Distribution(NamedTuple):
    #: The links whose means are P(below q) at q, and P(above q) at -q.
    below: str
    above: str
    #: The density's logarithmic derivative, from q and P(below q).
    bend: Callable[[Floats, Floats], Floats]


DISTRIBUTIONS = {
    "logit": _Distribution("logit", "logit", lambda q, below: 1 - 2 * below),
    "probit": _Distribution("probit", "probit", lambda q, below: -q),
    "cloglog": _Distribution("cloglog", "loglog", lambda q, below: 1 - np.exp(np.minimum(q, 700))),
    "loglog": _Distribution("loglog", "cloglog", lambda q, below: np.exp(np.minimum(-q, 700)) - 1),
    "cauchit": _Distribution("cauchit", "cauchit", lambda q, below: -2 * q / (1 + q * q)),
}


class _Cumulative(Likelihood, Mean):
    bounded = True

    def __init__(self, link: str, outcomes: Sequence[str]) -> None:
        self.link_name, self.outcomes, self.last = link, outcomes, len(outcomes) - 1
        self.lower_tail, self.upper_tail = LINKS[self.distribution.below], LINKS[self.distribution.above]
        self.concave = link != "cauchit"

    @property
    def distribution(self) -> _Distribution:
        return DISTRIBUTIONS[self.link_name]

    @property
    def last_step(self) -> float:
        return 1e-12

    def _bounds(self, predictors: Sequence[Floats], response: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The quantiles of the cuts below and above each row, and their cumulative chances."""
        low, high = predictors[1] - predictors[0], predictors[2] - predictors[0]
        mean = self.lower_tail.mean
        return low, high, mean(low) * (response > 0), np.where(response < self.last, mean(high), 1)

    def _chance(self, low: Floats, high: Floats, under: Floats, through: Floats, response: Floats) -> Floats:
        chance = through - under
        if len(far := np.flatnonzero(under > 0.999)):  # there the difference of the upper tails keeps its digits
            beyond = self.upper_tail.mean(-high[far]) * (response[far] < self.last)
            chance[far] = self.upper_tail.mean(-low[far]) - beyond
        return positive(chance)

    def working(self, predictors: Sequence[Floats], response: Floats) -> tuple[Sequence[Floats], Pairs]:
        low, high, under, through = self._bounds(predictors, response)
        inverse = 1 / self._chance(low, high, under, through, response)
        lower = -self._density(low, under) * (response > 0) * inverse
        upper = self._density(high, through) * (response < self.last) * inverse
        at_lower = lower * (lower - self.distribution.bend(low, under))
        at_upper = upper * (upper - self.distribution.bend(high, through))
        both = lower * upper
        with_lower, with_upper = -(at_lower + both), -(at_upper + both)
        information = [[-(with_lower + with_upper)], [with_lower, at_lower], [with_upper, both, at_upper]]
        return [-(lower + upper), lower, upper], information

    def _density(self, quantile: Floats, below: Floats) -> Floats:
        density: Floats = self.lower_tail.slope(quantile, below)
        if self.link_name == "logit" and len(far := np.flatnonzero((below > 0.999) & (quantile > 6))):
            density[far] = self.lower_tail.slope(-quantile[far], self.lower_tail.mean(-quantile[far]))
        return density

    def starts(self, equations: Rowwise) -> Iterator[Floats]:
        totals = np.bincount(equations.response.astype(np.intp), np.abs(equations.weights), self.last + 1)
        if totals.all():
            cuts = self.lower_tail.of_mean(np.cumsum(totals)[:-1] / totals.sum())
            start = equations.least_squares(-cuts[0])
            start[equations.predictors[1].parameters] = cuts[1:] - cuts[0]
            yield start

    def deviances(self, predictors: Sequence[Floats], response: Floats) -> Floats:
        return -2 * np.log(self._chance(*self._bounds(predictors, response), response))

    def informative(self, predictors: Sequence[Floats], response: Floats) -> Pairs | None:
        _, _, under, through = self._bounds(predictors, response)
        lower, upper = 1.0 * (under > EDGE), 1.0 * (through < 1 - EDGE)
        if (lower + (response == 0)).all() and (upper + (response == self.last)).all():
            return None
        return [[lower + upper], [-lower, lower], [-upper, None, upper]]

    def at(self, predictors: Sequence[Floats]) -> tuple[Floats, Floats]:
        quantiles = np.array([0 * predictors[0], *predictors[1:]]) - predictors[0]
        below = self.lower_tail.mean(quantiles)
        densities = self.lower_tail.slope(quantiles, below)
        slopes = self.on_link_scale()[1][:, :, None] * densities[:, None]
        return np.diff(below, axis=0, prepend=0, append=1), np.diff(slopes, axis=0, prepend=0, append=0)

    def on_link_scale(self) -> tuple[Sequence[str], Floats]:
        """Each cut less xb."""
        assert self.outcomes is not None
        combinations = np.eye(self.last)
        combinations[:, 0] = -1
        return self.outcomes[:-1], combinations


def _cut_matrix(cuts: Ints, count: int) -> Matrix:
    """Picks each row's cut among the `count` free ones; a number outside them picks none."""
    codes = np.where((cuts >= 0) & (cuts < count), cuts, count)
    matrix = Matrix(np.zeros((0, len(codes))), (Indicators(codes, count),))
    return Matrix(matrix.filled()) if count <= _DENSE_CUTS else matrix


class Ordinal(CategoricalResponse):
    name, absorbs_intercept = "ordinal", True
    link_name: str

    def __init__(self, term: Term, link: str) -> None:
        super().__init__(term)
        self.link_name, self.measure = link, "odds ratio" if link == "logit" else "exp(coefficient)"

    def read(self, view: View) -> Response:
        response = super().read(view)
        dtype = self.term.series(view.frame).dtype if self.term.is_column else None
        alphabetical = isinstance(dtype, (pl.String, pl.Categorical)) and not unordered_levels(dtype)
        if alphabetical and len(levels := response.levels or ()) > 2:
            name, quoted = self.term.name, ", ".join(map(repr, levels))
            raise SurveyError(
                f"{name!r} is text, which has no order. List its levels from lowest to highest, as in "
                f"with_columns(pl.col({name!r}).cast(pl.Enum([{quoted}])))."
            )
        return response

    def runaway_note(self, parameter: Parameter) -> str:
        return super().runaway_note(parameter) if parameter.ratio else "separation sends this cut to infinity"

    def set_up(self, cases: Cases) -> Setup:
        codes, used, levels = outcomes_in(cases.response)
        basis, matrix = cases.conditioned()
        free, whole = max(len(used) - 2, 0), codes.astype(np.intp)
        cuts = slice(matrix.width, matrix.width + free)
        predictors = [
            Predictor(matrix, slice(0, matrix.width), cases.data.offset),
            Predictor(_cut_matrix(whole - 2, free), cuts),
            Predictor(_cut_matrix(whole - 1, free), cuts),
        ]
        parameters = _reported(Parameters.of(basis, cases.encoder.names), free, used.tolist(), levels)
        cumulative = _Cumulative(self.link_name, [levels[code] for code in used])
        if len(used) < 2:
            predictors, parameters = [], parameters.unfitted("the rows have only one outcome")
        return Setup(Rowwise(cumulative, predictors, codes, cases.weights), parameters, basis, cumulative)


def _reported(coefficients: Parameters, free: int, used: list[int], levels: Sequence[str]) -> Parameters:
    """The slopes, and then each cut: its distance from the first, less the intercept."""
    padded = np.pad(coefficients.transform, ((0, 0), (0, free)))
    distances = np.eye(free + 1, padded.shape[1], padded.shape[1] - free - 1)
    distances[0] = 0
    rows, cuts = list(coefficients.rows[1:]), []
    for code, (below, above) in enumerate(pairwise(levels)):
        note = None if code in used[:-1] else no_rows_at(above if code in used else below)
        rows.append(Parameter(f"{below}|{above}", note=note, ratio=False))
        cuts.append(0 * padded[0] if note else distances[used.index(code)] - padded[0])
    return Parameters(rows, np.vstack([padded[1:], *cuts]))

"""The test that a categorical has given shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surveyframe.errors import LimitError, SurveyError, check_number, listing
from surveyframe.estimands.independence import MAX_CELLS
from surveyframe.formula.columns import Coded, level_names
from surveyframe.formula.levels import positions
from surveyframe.formula.terms import Term
from surveyframe.inference.estimation import estimate_within
from surveyframe.inference.hypotheses import Hypothesis, as_estimates
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.statistics.totals import Shares
from surveyframe.statistics.wald import Tests, f_tests


class GoodnessOfFit(Hypothesis):
    method = "Rao-Scott F"

    def __init__(self, term: Term, expected: Mapping[Any, float] | None) -> None:
        self.terms: Sequence[Term] = [term]
        self.shares = None if expected is None else _normalized(expected)
        self.levels = list(expected or ())

    def test(self, view: View, options: Options) -> Estimates:
        term = self.terms[0]
        coded, present = view.levels(term)
        codes, expected = self._matched(coded, present)
        if len(expected) > MAX_CELLS:
            raise LimitError(f"{term.name!r} has {len(expected):,} levels; svy_gof allows {MAX_CELLS:,}. Merge some.")
        shares = Shares(view.domains.within(codes, len(expected)), [present], len(expected))
        found = estimate_within(view, Quantity({}, shares, present), options)
        tests = _rao_scott(found.estimate, found.covariance, expected, found.df)
        return as_estimates(view.keys(term=term.name), tests, found.n)

    def _matched(self, coded: Coded, present: Bools | None) -> tuple[Ints, Floats]:
        """Each row's place among the expected shares, and those."""
        if self.shares is None:
            return coded.codes, np.full(coded.size, 1 / coded.size)
        name = self.terms[0].name
        places = positions(coded.labels, self.levels, name)
        occurs = np.bincount(coded.codes, present, coded.size) > 0
        if len(lacking := np.flatnonzero(occurs & (places < 0))):
            raise SurveyError(
                f"p has no share for {listing(level_names(coded.labels)[lacking])} of {name!r}; it has "
                f"{listing(self.levels)}. Give every level a share, or filter the design to those that have one."
            )
        return np.maximum(places, 0)[coded.codes], self.shares


def _normalized(expected: Mapping[Any, float]) -> Floats:
    if not isinstance(expected, Mapping) or len(expected) < 2:
        raise SurveyError("p must map two or more levels to their shares, as in p={'a': 0.2, 'b': 0.8}.")
    shares = np.array([check_number(f"p[{level!r}]", share, 0) for level, share in expected.items()])
    return np.asarray(shares / shares.sum())


def _rao_scott(shares: Floats, covariance: Floats, expected: Floats, df: Floats) -> Tests:
    """Pearson's statistic as Satterthwaite's F (Rao and Scott 1984). `shares` is (domain, level)."""
    effects = covariance / np.sqrt(np.outer(expected, expected))
    trace = np.trace(effects, axis1=1, axis2=2)
    trace = np.where(trace > 1e-20, trace, np.nan)
    numerator = divide(trace**2, np.square(effects).sum(axis=(1, 2)))
    return f_tests((np.square(shares - expected) / expected).sum(axis=1) / trace, numerator, numerator * df)

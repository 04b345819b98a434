"""The test that the sensitive item does not change the answers to the control items (Blair and Imai 2012)."""

import numpy as np
import polars as pl

from surveyframe.estimands.two_arms import Derived, OfTwoArms
from surveyframe.formula.terms import Term
from surveyframe.inference.lists import check_counts, check_items, read_treated
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arithmetic import divide, positive
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.distributions import t_p_value


class RespondentTypes(OfTwoArms):
    """The shares with and without the trait that have each count of control items."""

    def __init__(self, count: Term, treat: Term, items: int) -> None:
        self.terms, self.items = [count, treat], check_items(items)
        self.answers, counts = self.items + 2, np.arange(self.items + 1)
        self.labels = {
            "term": pl.Series([count.name] * 2 * len(counts)),
            "trait": pl.Series(np.repeat([1, 0], len(counts))),
            "count": pl.Series(np.tile(counts, 2)),
        }

    def cells(self, view: View) -> tuple[Ints, Bools | None]:
        (counts, answered), (treated, known) = view.values(self.terms[0]), read_treated(view, self.terms[1])
        present = both(answered, known)
        check_counts(self.terms[0].name, counts, treated, present, self.items)
        return (only(counts, present) + treated * float(self.answers)).astype(np.intp), present

    def derive(self, shares: Floats) -> Derived:
        """F0(y) - F1(y) with the trait, and F1(y) - F0(y - 1) without it."""
        at_most, below = (np.tri(self.items + 1, self.answers, shift) for shift in (0, -1))
        slopes = np.block([[at_most, -at_most], [-below, at_most]])
        return Derived(shares @ slopes.T, np.broadcast_to(slopes, (len(shares), *slopes.shape)))

    def report(self, found: Estimates, options: Options) -> Table:
        certain = (found.std_error == 0) & (found.estimate >= 0)  # as for a count that nobody gave
        statistic = np.where(certain, np.inf, divide(found.estimate, found.std_error))
        half = t_p_value(statistic, positive(found.df)) / 2
        one_sided = np.where(statistic < 0, half, 1 - half).reshape(-1, 2 * self.items + 2)
        # Only a treated row shows the trait with every item, or neither; those two shares cannot be negative.
        least = np.delete(one_sided, [self.items, self.items + 1], axis=1).min(axis=1)
        p_value = np.minimum(2 * self.items * least, 1).repeat(one_sided.shape[1])
        untested = np.isnan(p_value) & (found.df > 0) & (found.std_error >= 0)
        found = found.noting(untested, "no test: a negative share has no variance, since the arms have too few rows")
        return estimate_table(found, options, extras={"p_value": p_value})

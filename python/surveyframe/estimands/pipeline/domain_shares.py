"""What `count()` and `prop()` estimate: the domains' own sizes and shares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from surveyframe.estimands.means import Sums
from surveyframe.estimands.shares import Proportions
from surveyframe.inference.domains import distinct
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Absent, Estimates
from surveyframe.inference.view import View, check_size
from surveyframe.numerics.groups import sort_codes
from surveyframe.statistics import proportions
from surveyframe.statistics.totals import Shares, Total
from surveyframe.variance.rows import Groups


class DomainSizes(Sums):
    def __init__(self) -> None:
        super().__init__([], False)

    def plain_quantities(self, view: View) -> Iterator[Quantity]:
        yield Quantity({}, Total(view.domains, [None]))


class DomainShares(Proportions):
    """Each domain's share of all those with its values of the `by` terms at the positions `within_terms`."""

    def __init__(self, within_terms: Sequence[int], method: proportions.Method) -> None:
        super().__init__([], False, method)
        self.within_terms = list(within_terms)

    def plain_quantities(self, view: View) -> Iterator[Quantity]:
        domains = view.domains
        parents, parent = distinct(view.all_domains.codes[self.within_terms][:, view.places])
        count, order = parents.shape[1], sort_codes(parent, parents.shape[1])
        rank = np.empty_like(parent)
        rank[order] = np.arange(len(order)) - np.searchsorted(parent[order], parent[order])
        width = int(rank.max(initial=0)) + 1
        check_size("prop()", width, count)
        cell = parent * width + rank
        whole = domains.codes is None
        base = domains if whole else Groups(view.rows, domains.at_rows(parent), count)
        cells = domains if whole else Groups(view.rows, domains.at_rows(cell), count * width)
        shares = Shares(cells, [None], width)
        yield Quantity({}, shares, base=base, order=cell, finish=_zero_if_absent, transform=self.transform)


def _zero_if_absent(found: Estimates) -> Estimates:
    return replace(found, absent=Absent.ZERO)

"""One question against one banner variable: its estimates, and the differences between its groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from surveyframe.estimands.crosstab.axes import Banner, Question
from surveyframe.inference.estimation import estimate_quantities
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates, Keys
from surveyframe.inference.standardized import own_views
from surveyframe.inference.view import View, both, only
from surveyframe.numerics.arrays import Ints
from surveyframe.statistics.delta import without_rounding
from surveyframe.statistics.proportions import logit
from surveyframe.statistics.totals import Ratio, Shares
from surveyframe.variance.rows import Groups

Percent: TypeAlias = Literal["column", "row", "cell"]


@dataclass(frozen=True, eq=False)
class Crossing:
    view: View
    question: Question
    banner: Banner
    percent: Percent
    #: The result's domain for each (domain of the view, group), and its label for each listed level.
    places: Ints
    labels: Ints

    @cached_property
    def listed(self) -> Ints:
        """Where each (domain, group, listed level) is among the statistic's estimates."""
        (domains, groups), levels = self.places.shape, self.question.size
        flat = np.arange(domains * groups * levels)
        by_level = self.percent == "row" and self.question.codes is not None
        table = flat.reshape(domains, levels, groups).mT if by_level else flat.reshape(domains, groups, levels)
        return table[:, :, levels - len(self.labels) :]

    def _by_group(self, domains: Groups) -> Groups:
        """The same for every question, so it is binned once."""
        banner = self.banner
        if banner.codes is None:
            return domains
        if domains not in banner.within:
            banner.within[domains] = domains.within(banner.codes, len(banner.groups))
        return banner.within[domains]

    def quantity(self, view: View) -> Quantity:
        question, banner, count = self.question, self.banner, len(self.banner.groups)
        present = both(question.present, banner.present)
        if question.codes is None:
            assert question.values is not None
            base = self._by_group(view.domains)
            return Quantity({}, Ratio(base, [only(question.values, banner.present), present]), present, base=base)
        if self.percent == "row":
            base = view.domains.within(question.codes, question.size)
            groups, block = base if banner.codes is None else base.within(banner.codes, count), count
        else:
            base = self._by_group(view.domains)
            groups, block = base.within(question.codes, question.size), question.size
            if self.percent == "cell":
                base, block = view.domains, block * count
        return Quantity({}, Shares(groups, [present], block), present, base=base, transform=logit)

    def estimate(self, keys: Keys, options: Options, *, tested: bool) -> tuple[Estimates, Estimates | None]:
        """The cells, and each later group less each earlier one. `keys` has the result's domains and labels."""
        ((view, (quantity,)),) = own_views([self.view], lambda own: [self.quantity(own)], options, jointly=False)
        assert quantity.base is not None
        tested = tested and len(self.banner.groups) > 1
        found = estimate_quantities(view, [quantity], options, within=tested)
        bases = quantity.base.weighted_total(quantity.present).repeat(len(found) // max(quantity.base.size, 1))
        cells = found.with_extras(n_weighted=bases).take(self.listed.ravel())
        own = replace(keys, domain=self.places.repeat(len(self.labels)), label=np.tile(self.labels, self.places.size))
        return replace(cells, keys=own), self._differences(found, keys) if tested else None

    def _differences(self, found: Estimates, keys: Keys) -> Estimates:
        """Their `domain` is the later group's, and the extra "versus" has the earlier one's."""
        assert found.within is not None
        width, (first, second) = found.within.shape[1], np.triu_indices(self.places.shape[1], 1)
        earlier, later = self.listed[:, first].ravel(), self.listed[:, second].ravel()
        separate = found.variance[earlier] + found.variance[later]
        covariance = found.within[later // width, later % width, earlier % width]
        size = np.abs(found.estimate[earlier]) + np.abs(found.estimate[later])
        domain, versus = (self.places[:, groups].repeat(len(self.labels)) for groups in (second, first))
        return Estimates(
            replace(keys, domain=domain, label=np.tile(self.labels, len(later) // len(self.labels))),
            found.estimate[later] - found.estimate[earlier],
            without_rounding(separate - 2 * covariance, separate, size, np.minimum(found.df, found.n)[later]),
            np.minimum(found.df[later], found.df[earlier]),
            np.minimum(found.n[later], found.n[earlier]),
            extras={"versus": versus},
            absent=found.absent,
        )

"""What to estimate. A verb builds one of these, and the runner does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial

from surveyframe.formula.terms import Term
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.folds.scan import NotByRow, Scan
from surveyframe.inference.folds.sheets import Work
from surveyframe.inference.folds.sums import estimate_sums
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import rubin
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates
from surveyframe.inference.standardized import complete_views, own_views
from surveyframe.inference.table import Table
from surveyframe.inference.view import View


class Estimand(ABC):
    #: What it reads of the design.
    terms: Sequence[Term]

    @abstractmethod
    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        """The estimates from one data set. There is one view, or with `overall=` several of the same rows."""

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        each = (complete_views(views, self.terms, options) for views in imputations)
        return [self.estimate(views, options).in_order() for views in each]

    def streams(self, options: Options) -> bool:
        """Whether to try `estimate_scan` on a lazy design, before reading its columns into memory."""
        return False

    def estimate_scan(self, scan: Scan, by: Sequence[Term], options: Options) -> list[Estimates]:
        """Each imputation's estimates, a batch at a time."""
        raise NotByRow

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        return rubin(each)

    def report(self, found: Estimates, options: Options) -> Table:
        """Intervals, p-values and changes of scale, which come after pooling."""
        return estimate_table(found, options)


class Descriptive(Estimand):
    """An estimand that is a list of statistics. They share passes over the data, and can go in `agg`."""

    #: Whether `report` needs the covariances within each domain.
    within = False
    #: It asks `view.whole` for quantiles, which take so many passes that columns which fit are read into memory.
    sorts = False

    @abstractmethod
    def quantities(self, view: View, options: Options) -> Iterable[Quantity]:
        """A generator spares memory where there are many."""

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        return self.estimate_each([views], options)[0]

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        read, jointly = partial(self.quantities, options=options), options.vcov or self.within
        readings = [Reading(own_views(views, read, options, jointly=jointly)) for views in imputations]
        return estimate_readings(readings, options, within=self.within)

    def estimate_scan(self, scan: Scan, by: Sequence[Term], options: Options) -> list[Estimates]:
        """It is checked that each row's columns depend only on that row and on `view.whole`."""
        if self.sorts and scan.fits(roomy=True):
            raise NotByRow
        work = Work(self.terms, by, options.overall_label, partial(self.quantities, options=options))
        conclude = partial(estimate_readings, options=options, within=self.within)
        return estimate_sums(scan, work, options, conclude, within=self.within)

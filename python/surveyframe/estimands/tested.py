"""What a summary and a crosstab share: means and shares in one result, with tests that are pooled apart from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from surveyframe.estimands.share_limits import share_limits
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.options import Options
from surveyframe.inference.reporting import Limits, t_limits
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import is_indicator
from surveyframe.numerics.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Tested(Estimates):
    """Estimates in order, with the tests that go with them."""

    tests: Sequence[Estimates | None] = ()

    @classmethod
    def of(cls, found: Estimates, tests: Sequence[Estimates | None]) -> "Tested":
        return cls(**{field.name: getattr(found, field.name) for field in fields(Estimates)}, tests=tests)


class TermByTerm(Estimand):
    """Each term loses only its own missing rows. `estimate` gives `Tested`."""

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        return [self.estimate(views, options) for views in imputations]


def tests_of(found: Estimates) -> Sequence[Estimates | None]:
    assert isinstance(found, Tested)
    return found.tests


def is_yes_no(values: Floats, present: Bools | None) -> bool:
    """Whether there are values, and all are 0 or 1. Missing ones hold 0."""
    return (present is None or bool(present.any())) and is_indicator(values)


def mixed_limits(found: Estimates, shares: Bools, conf_level: float) -> Limits:
    """`svy_prop`'s limits for the shares, and `svy_mean`'s for the other rows."""
    limits, rows = np.array(t_limits(found, conf_level)), np.flatnonzero(shares)
    limits[:, rows] = share_limits(found.take(rows), "logit", conf_level)
    return limits[0], limits[1]

"""The keywords that every estimating verb shares."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from surveyframe.design.supplied import check_df
from surveyframe.errors import check_choice, check_flag, check_number
from surveyframe.formula.terms import Terms
from surveyframe.numerics.arrays import Floats

Interval: TypeAlias = Literal["t", "skew"]


@dataclass(frozen=True, kw_only=True)
class Options:
    by: Terms | None = None
    overall: bool | str = False
    na_rm: bool = False
    conf_level: float = 0.95
    df: float | None = None
    vcov: bool = False
    interval: str = "t"

    def __post_init__(self) -> None:
        if not isinstance(self.overall, str) or not self.overall:
            check_flag("overall", self.overall)
        check_flag("na_rm", self.na_rm)
        check_flag("vcov", self.vcov)
        check_number("conf_level", self.conf_level, 0, 1)
        check_choice("interval", self.interval, get_args(Interval))
        if self.df is not None:
            check_df(self.df)

    def chosen_df(self, of_design: Floats) -> Floats:
        """The degrees of freedom to report: the design's, unless `df=` sets them."""
        return of_design if self.df is None else np.full(len(of_design), float(self.df))

    @property
    def overall_label(self) -> str | None:
        """What a `by` term reads in the rows that are not split by it; None if there are no such rows."""
        return "Overall" if self.overall is True else self.overall or None


def check_interval(interval: Interval | None) -> None:
    """For the verbs in which None stands for an interval of their own."""
    check_choice("interval", interval, (None, *get_args(Interval)))

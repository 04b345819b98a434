"""The keywords that every estimating verb shares."""

from dataclasses import dataclass

from surveyframe.design.supplied import check_df
from surveyframe.errors import check_choice, check_flag, check_number
from surveyframe.formula.terms import Terms


@dataclass(frozen=True, kw_only=True)
class Options:
    by: Terms | None = None
    na_rm: bool = False
    conf_level: float = 0.95
    df: float | None = None
    vcov: bool = False
    interval: str = "t"

    def __post_init__(self) -> None:
        check_flag("na_rm", self.na_rm)
        check_flag("vcov", self.vcov)
        check_number("conf_level", self.conf_level, 0, 1)
        check_choice("interval", self.interval, ("t", "skew"))
        if self.df is not None:
            check_df(self.df)

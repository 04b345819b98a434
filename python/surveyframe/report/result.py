"""A result frame as tables and charts read it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import polars as pl

from surveyframe.errors import SurveyError, check_choice, check_count, check_flag, check_number
from surveyframe.formula.columns import level_names
from surveyframe.inference.given_columns import domain_names
from surveyframe.report.confidence import implied_level
from surveyframe.report.labels import Labels

Row: TypeAlias = dict[str, Any]
Unreliable: TypeAlias = Literal["suppress", "mark"]

INTERVAL = ("estimate", "conf_low", "conf_high")
#: The columns that tell apart the rows of one term in one domain.
DETAILS = ("level", "measure", "outcome", "part", "quantile", "at", "alpha", "method")
_OF_LIST_TEST = ("trait", "count")


@dataclass(frozen=True, kw_only=True)
class Style:
    """The choices of how to show a result."""

    labels: Labels
    digits: int | None = None
    show: Literal["ci", "se"] | None = None
    percent: bool | None = None
    wide: bool | None = None
    transpose: bool = False
    unreliable: Unreliable = "suppress"
    exponentiate: bool | None = None
    intercept: bool | None = None
    conf_level: float | None = None

    def __post_init__(self) -> None:
        for name in ("percent", "wide", "exponentiate", "intercept"):
            check_choice(name, getattr(self, name), (None, True, False))
        check_flag("transpose", self.transpose)
        check_choice("show", self.show, (None, "ci", "se"))
        check_choice("unreliable", self.unreliable, ("suppress", "mark"))
        if self.digits is not None and check_count("digits", self.digits, 0) > 15:
            raise SurveyError("digits can be at most 15, which is all that a float holds. Ask for fewer.")
        if self.conf_level is not None:
            check_number("conf_level", self.conf_level, 0, 1)


@dataclass(frozen=True, eq=False)
class Result:
    """The user's columns are kept apart from the verb's, so that they may have any name."""

    domains: Sequence[pl.Series]
    own: pl.DataFrame
    style: Style

    @classmethod
    def of(cls, frame: Any, style: Style, needs: Sequence[str] = ()) -> "Result":
        if not isinstance(frame, pl.DataFrame) or not frame.width or not set(needs) <= set(frame.columns):
            columns = f", with the columns {', '.join(needs)}" if needs else ""
            raise SurveyError(f"Pass the frame that a verb such as svy_mean gave{columns}.")
        count, series = len(domain_names(frame)), frame.get_columns()
        covariances = ("label", "vcov") if "vcov" in frame.columns[count:] else ()
        domains, own = series[:count], pl.DataFrame([each for each in series[count:] if each.name not in covariances])
        if own.schema.get("overall") == pl.Boolean:
            domains = [_with_overall(values, own["overall"]) for values in domains]
        return cls(domains, own, style)

    def check_scale(self) -> None:
        if self.style.exponentiate not in (None, bool(self.ratio)):
            raise SurveyError("These figures are estimated already. Pass exponentiate= to the verb or method instead.")

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.own.columns)

    @cached_property
    def rows(self) -> list[Row]:
        return self.own.to_dicts()

    @cached_property
    def details(self) -> dict[str, list[str | None]]:
        """By row, the values of those of `DETAILS` that tell its rows apart."""
        found = {name: level_names(self.own[name]).to_list() for name in DETAILS if self.has(name)}
        if self.has(*_OF_LIST_TEST):
            found |= {name: [f"{name} {value}" for value in self.own[name]] for name in _OF_LIST_TEST}
        return {name: own for name, own in found.items() if any(own) and (name == "level" or len(set(own)) > 1)}

    def domain_keys(self, domains: slice = slice(None)) -> list[tuple[Hashable, ...]]:
        """By row. Unlike labels, they tell any two domains apart."""
        columns = [level_names(values) for values in self.domains[domains]]
        return list(zip(*columns, strict=True)) if columns else [()] * self.own.height

    def domain_texts(self, domains: slice = slice(None)) -> list[str]:
        columns = [self.style.labels.column(values) for values in self.domains[domains]]
        return [", ".join(row) for row in zip(*columns, strict=True)] if columns else [""] * self.own.height

    def domain_title(self, domains: slice = slice(None)) -> str:
        return ", ".join(self.style.labels.name(values.name) for values in self.domains[domains])

    @cached_property
    def ci(self) -> str:
        """The heading of its confidence intervals."""
        level = implied_level(self.own) or self.style.conf_level
        if self.style.conf_level not in (None, level):
            raise SurveyError(
                f"These limits are at the level {level}, and conf_level={self.style.conf_level} would only rename "
                "them. Pass conf_level= to the verb."
            )
        return "CI" if level is None else f"{100 * level:g}% CI"

    @cached_property
    def ratio(self) -> str | None:
        """The measure, such as "odds ratio", if the estimates are exponentiated ones."""
        named = list(filter(is_ratio, {str(row.get("measure")) for row in self.rows}))
        return None if not named else named[0] if len(named) == 1 else "ratio"

    @cached_property
    def shares(self) -> list[bool]:
        """By row, whether to show it in percent: survival, flagged proportions, and levels that add up to 1."""
        if self.style.percent is not None or not self.has("estimate") or self.ratio:
            return [bool(self.style.percent) and not self.ratio] * self.own.height
        sums: dict[Hashable, float] = {}
        for domain, row in zip(self.domain_keys(), self.rows, strict=True):
            if row.get("level") is not None and row["estimate"] is not None:
                sums[domain, row.get("term")] = sums.get((domain, row.get("term")), 0) + row["estimate"]
        whole = {term for (_, term), total in sums.items() if abs(total - 1) < 1e-9}  # type: ignore[has-type, misc]
        whole |= {row.get("term") for row in self.rows if row.get("reliability") or "n_risk" in row or _on_logits(row)}
        whole |= {row.get("term") for row in self.rows if "banner" in row and str(row.get("measure")).endswith("share")}
        whole -= {row.get("term") for row in self.rows if abs(row["estimate"] or 0) > 1 + 1e-9}
        return [row.get("term") in whole for row in self.rows]


def _with_overall(values: pl.Series, overall: pl.Series) -> pl.Series:
    """A summary's rows for everyone have nulls, as those of a missing group do."""
    texts = [
        "Overall" if own and text is None else text for text, own in zip(level_names(values), overall, strict=True)
    ]
    return pl.Series(values.name, texts, dtype=pl.String)


def _on_logits(row: Row) -> bool:
    """Whether its limits are a proportion's: symmetric in the odds, and not as they stand."""
    share, low, high = (row.get(name) for name in INTERVAL)
    if share is None or low is None or high is None or not 0 < low < share < high < 1:
        return False
    odds = [value / (1 - value) for value in (low, share, high)]
    return bool(abs(odds[0] * odds[2] / odds[1] ** 2 - 1) < 1e-12 and abs(low + high - 2 * share) > 1e-10)


def is_ratio(measure: Any) -> bool:
    return isinstance(measure, str) and (measure.startswith("exp(") or "ratio" in measure.split())


def capitalized(text: str) -> str:
    return text if text.startswith("exp(") else text[:1].upper() + text[1:]

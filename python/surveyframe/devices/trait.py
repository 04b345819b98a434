"""Devices for a yes/no trait whose answer is one whole number, described by a table of chances."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NoReturn, TypeAlias

import numpy as np
import polars as pl

from surveyframe.devices import privacy
from surveyframe.devices.base import Device, Planned, Rule, Values, read_share, true_values
from surveyframe.errors import SurveyError, check_number, listing
from surveyframe.formula.columns import is_number, numbers
from surveyframe.formula.terms import Terms
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Bools, Floats, Ints, Seed, generator

#: A number, or for one that differs by row a column's name, a formula such as "~p" or a polars expression.
Probability: TypeAlias = Any

YES_OR_NO = np.ones(2, dtype=np.bool_)
ROUNDING = 1e-12


def read_whole(column: pl.Series, possible: Bools, least: int = 0) -> Floats:
    """Answers as numbers, refusing any that is not `least` plus a position that is `possible`."""
    if not is_number(column.dtype):
        _refuse(column, column, possible, least)
    z = numbers(column)
    # fmin and fmax pass over NaN.
    inside = np.fmin.reduce(z, initial=least) >= least and np.fmax.reduce(z, initial=least) < least + len(possible)
    whole = not (column.dtype.is_float() or column.dtype.is_decimal()) or not (z > np.floor(z)).any()
    if not (inside and whole and possible.all()):
        wrong = ~np.isin(z, least + np.flatnonzero(possible)) & ~np.isnan(z)
        if wrong.any():
            _refuse(column, column.filter(wrong), possible, least)
    return z


def _refuse(column: pl.Series, wrong: pl.Series, possible: Bools, least: int) -> NoReturn:
    allowed = (least + np.flatnonzero(possible)).tolist()
    if allowed == [0, 1]:
        coding = "1 (or true) for yes and 0 (or false) for no"
    else:
        coding = f"whole numbers from {allowed[0]} to {allowed[-1]}" if possible.all() else listing(allowed)
    raise SurveyError(
        f"{column.name!r} holds {values_found(wrong)}, which the device cannot take; the values found are "
        f"{values_found(column)}. Recode them as {coding}, with null for no answer."
    )


def values_found(column: pl.Series) -> str:
    """The distinct values of a column, for a message."""
    if column.dtype.is_nested() or isinstance(column.dtype, pl.Object) or column.null_count() == len(column):
        return f"{column.dtype.base_type()} values"
    return listing(column.drop_nulls().unique().sort())


def positions(z: Floats, least: int, missing: int) -> Ints:
    """Whole answers as positions in a table."""
    return np.where(np.isnan(z), missing, z - least).astype(np.intp)


def look_up(table: Floats, codes: Ints) -> Floats:
    """The table's column for each code; the code past the last column marks a missing answer."""
    return np.column_stack([table, np.full(len(table), np.nan)]).take(codes, axis=1)


def draw_answers(chances: Floats, truths: Ints, rng: np.random.Generator) -> pl.Series:
    """For each person a column of `chances`, drawn from their truth's row; null for the code past the last row."""
    answers = np.full(len(truths), np.nan)
    for truth, row in enumerate(chances):
        people = np.flatnonzero(truths == truth)
        answers[people] = rng.choice(len(row), len(people), p=row / row.sum())
    return pl.Series("z", answers, nan_to_null=True).cast(pl.Int64)


def read_traits(y: Values) -> Ints:
    """True traits as 0, 1, or 2 where missing."""
    return positions(read_whole(true_values(y), YES_OR_NO), 0, 2)


def logarithms(chances: Any) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(chances)


def _is_term(value: Any) -> bool:
    """A number in quotes is a slip, and no column's name."""
    return isinstance(value, pl.Expr) or (isinstance(value, str) and not value.replace(".", "").isdigit())


class TraitDevice(Device):
    """A subclass is a frozen dataclass that gives `_chances`: P(answer | y) for y = 0, 1 and answers from `least`."""

    hides_trait = True
    least = 0
    chances: Floats
    rule: Rule

    def _chances(self) -> Floats:
        raise NotImplementedError

    def _probabilities(self) -> Sequence[str]:
        """The arguments that are probabilities, and may differ by row if the answer is yes or no."""
        return ()

    def _rates(self) -> tuple[Any, Any]:
        """The chances of a yes without the trait and with it, from numbers or arrays."""
        raise NotImplementedError

    @property
    def row_settings(self) -> Mapping[str, Terms]:
        return {name: value for name in self._probabilities() if _is_term(value := getattr(self, name))}

    def rates_at(self, settings: Mapping[str, Floats]) -> tuple[Any, Any]:
        filled = copy(self)
        filled._set(**settings)
        return filled._rates()

    def for_rows(self, settings: Mapping[str, pl.Series]) -> Device:
        from surveyframe.devices.by_row import RatesByRow  # it builds on this module

        return RatesByRow.of(self, settings) if settings else self

    def _check_fixed(self, purpose: str) -> None:
        if self.row_settings:
            raise SurveyError(
                f"{self!r} has probabilities that differ by row, and {purpose} needs numbers. "
                "Make a device for each setting."
            )

    def _log_chances(self) -> Floats:
        return logarithms(self.chances)

    def __post_init__(self) -> None:
        for name in self._probabilities():
            if not _is_term(value := getattr(self, name)):
                self._set(**{name: check_number(name, value, 0, 1, closed=True)})
        if not self.row_settings:
            self._tabulate()

    def _tabulate(self) -> None:
        chances = self._chances()
        chances.setflags(write=False)
        values = self.least + np.arange(chances.shape[1])
        means = chances @ values
        without, having = (chances * (values - means[:, None]) ** 2).sum(axis=1).tolist()
        slope = float(means[1] - means[0])
        if abs(slope) <= ROUNDING * len(values):
            raise SurveyError(
                f"{self!r} has the same expected answer with the trait as without it, so its answers say nothing "
                "about the trait's share. Choose other probabilities."
            )
        # y is 0 or 1, so V(z) is a straight line in it. With two answers the rule then gives v = r (r - 1).
        self._set(chances=chances, rule=Rule(slope, float(means[0]), 0, having - without, without))
        self._set(_possible=(self._log_chances() > -np.inf).any(axis=0))
        if len(values) == 2:
            self._set(yes_rates=tuple(chances[:, 1].tolist()))

    def _read(self, answers: Sequence[pl.Series]) -> Floats:
        (column,) = self._columns(answers)
        return read_whole(column, vars(self)["_possible"], self.least)

    def codes(self, answers: Sequence[pl.Series]) -> Ints:
        """Each answer's column of `chances`; one past the last where it is missing."""
        return positions(self._read(answers), self.least, self.chances.shape[1])

    def answer_table(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        return self.chances, self.codes(answers)

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        return self.rule.unbias(self._read(answers), answers[0].name)

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        without, having = look_up(self.chances, self.codes(answers))
        return without, having

    def trait_variances(self, answers: Sequence[pl.Series]) -> tuple[float, float]:
        return self.rule.expected_noise(0, 0), self.rule.expected_noise(1, 0)

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        self._check_fixed("a sample size")
        share = read_share(mean, sd, argument)
        return Planned.of_share(share, self.rule.expected_noise(share, share * (1 - share)))

    @public
    def scramble(self, y: Values, seed: Seed = None) -> pl.Series:
        """The answers that people would give through the device, to rehearse a survey. R: `RRreg::RRgen`.

        Args:
            y: Their true traits, as 0 and 1 or Booleans.

        Returns:
            A Series named `z`, which is null where the trait is.

        See Also:
            `simulate`, `rr_mean`

        Examples:
            >>> from surveyframe import Mangat
            >>> Mangat(0.8).scramble([True, None], seed=1).to_list()
            [1, None]
        """
        self._check_fixed("scramble")
        return draw_answers(self.chances, read_traits(y), generator(seed)) + self.least

    @public
    def privacy(self) -> pl.DataFrame:
        """How much each answer says about the person who gives it.

        Returns:
            Columns `measure`, `answer`, `truth`, `value` and `note`. An answer's `jeopardy` is how many times likelier
            it is under the `truth` that it points to than under the other. `epsilon`, of local differential privacy,
            is the logarithm of the largest. A `disclosure` row is an answer that gives the truth away, with the chance
            that a person with that truth gives it.

        See Also:
            `rr_sample_size`, for what the protection costs.

        Examples:
            >>> from surveyframe import Triangular
            >>> Triangular(0.25).privacy().select("measure", "answer", "truth", "value").rows()[1:]
            [('jeopardy', '1', '1', 4.0), ('epsilon', None, None, inf), ('disclosure', '0', '0', 0.75)]
        """
        self._check_fixed("privacy")
        answers = [str(self.least + position) for position in range(self.chances.shape[1])]
        return privacy.frame(privacy.jeopardies(self._log_chances(), ["0", "1"], answers))

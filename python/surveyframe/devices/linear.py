"""Devices for amounts. Each answer is z = S y + T for a random pair (S, T)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.devices import privacy
from surveyframe.devices.base import Device, Planned, Rule, Values, true_values
from surveyframe.devices.draws import ONE, ZERO, Draw, Moments, read_draw, read_numbers
from surveyframe.devices.privacy import Row
from surveyframe.errors import SurveyError, check_number
from surveyframe.formula.columns import LARGEST, gaps, numbers
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Seed, generator
from surveyframe.numerics.groups import sum_by

_ROUNDING = 1e-12
_MOST_LISTED_PAIRS = 1_000_000


class Pairs(NamedTuple):
    """The values that (S, T) can take, and their chances."""

    times: Floats
    plus: Floats
    chances: Floats

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Branch:
    """One instruction of a device: with probability `chance`, answer times (y + shift) + plus."""

    chance: float
    times: Draw = ONE
    plus: Draw = ZERO
    shift: Draw = ZERO

    @property
    def draws(self) -> tuple[Draw, Draw, Draw]:
        return self.times, self.plus, self.shift

    @property
    def size(self) -> float:
        """The number of combinations of cards."""
        return math.prod(draw.size for draw in self.draws)

    @property
    def offset(self) -> float:
        """The mean of T."""
        return self.times.mean * self.shift.mean + self.plus.mean

    def pairs(self) -> Pairs:
        """Every combination of cards."""
        values, chances = zip(*(draw.points() for draw in self.draws), strict=True)
        times, plus, shift = (grid.ravel() for grid in np.meshgrid(*values, indexing="ij"))
        return Pairs(times, times * shift + plus, self.chance * np.einsum("i,j,k->ijk", *chances).ravel())


def rule_of(branches: Sequence[Branch]) -> Rule:
    """The moments of (S, T), by the law of total variance over the branches."""
    slope = math.fsum(branch.chance * branch.times.mean for branch in branches)
    offset = math.fsum(branch.chance * branch.offset for branch in branches)
    quadratic = linear = constant = 0.0
    for branch in branches:
        times, plus, shift = branch.draws
        slope_gap, offset_gap = times.mean - slope, branch.offset - offset
        spread = times.variance * shift.square + times.mean**2 * shift.variance + plus.variance
        quadratic += branch.chance * (times.variance + slope_gap**2)
        linear += branch.chance * 2 * (times.variance * shift.mean + slope_gap * offset_gap)
        constant += branch.chance * (spread + offset_gap**2)
    return Rule(slope, offset, quadratic, linear, constant)


def read_amounts(column: pl.Series) -> Floats:
    """Numbers, with NaN where one is missing; infinite ones are refused."""
    values = numbers(column)
    gaps(values, column.name)
    return values


class AmountDevice(Device):
    """A device for an amount. A subclass is a frozen dataclass that lists its `_branches`."""

    branches: tuple[Branch, ...]
    rule: Rule

    def _branches(self) -> Sequence[Branch]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        branches = tuple(branch for branch in self._branches() if branch.chance > 0)
        rule = rule_of(branches)
        if abs(rule.slope) <= max(_ROUNDING * math.sqrt(rule.quadratic), 1 / LARGEST):
            raise SurveyError(
                f"{self!r} multiplies y by 0 on average, so its answers say nothing about the mean of y. "
                "Choose cards or probabilities that give the multiplier a nonzero mean."
            )
        self._set(branches=branches, rule=rule)

    def _draw(self, argument: str) -> Draw:
        """Read an argument, keeping a copy of a list so that the device cannot change afterwards."""
        given = getattr(self, argument)
        draw = read_draw(argument, given)
        if not (isinstance(given, Moments) or hasattr(given, "ppf")):
            self._set(**{argument: tuple(read_numbers(argument, given).tolist())})
        return draw

    def _chance(self, argument: str) -> float:
        chance = check_number(argument, getattr(self, argument), 0, 1, closed=True)
        self._set(**{argument: chance})
        return chance

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        (column,) = self._columns(answers)
        return self.rule.unbias(read_amounts(column), column.name)

    def instructions(self) -> Sequence[Branch]:
        if not all(draw.known for branch in self.branches for draw in branch.draws):
            raise SurveyError(
                f"{self!r} is known only by its moments, which do not determine the hidden distribution. "
                "Give its cards or scipy distributions, or use rr_mean and rr_var."
            )
        return self.branches

    def fourth_powers(self, r: Floats, centres: Floats) -> Floats:
        from surveyframe.devices.powers import fourth_powers  # it builds on this module

        return fourth_powers(self, r, centres)

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        if sd is None:
            raise SurveyError(f"{type(self).__name__} hides an amount, so its spread is needed. Give sd=.")
        mean, variance = (
            check_number(argument, mean, -LARGEST, LARGEST),
            check_number("sd", sd, 1 / LARGEST, LARGEST) ** 2,
        )
        return Planned(*np.atleast_1d(mean, variance, self.rule.expected_noise(mean, variance)))

    @public
    def scramble(self, y: Values, seed: Seed = None) -> pl.Series:
        """The answers that people would give through the device, to rehearse a survey.

        Args:
            y: Their true amounts.

        Returns:
            A Series named `z`, which is null where the amount is missing.

        See Also:
            `simulate`, `rr_mean`

        Examples:
            >>> from surveyframe import DeviceI
            >>> DeviceI(a=[2], b=[100]).scramble([10, None, 30], seed=1).to_list()
            [120.0, None, 160.0]
        """
        rng, amounts = generator(seed), read_amounts(true_values(y))
        chances = np.array([branch.chance for branch in self.branches])
        drawn = rng.choice(len(chances), len(amounts), p=chances / chances.sum())
        z = np.empty(len(amounts))
        for position, branch in enumerate(self.branches):
            rows = np.flatnonzero(drawn == position)
            times, plus, shift = (draw.sample(rng, len(rows)) for draw in branch.draws)
            z[rows] = times * (amounts[rows] + shift) + plus
        return pl.Series("z", z, nan_to_null=True)

    @public
    def privacy(self, *, mean: float | None = None, sd: float = 0) -> pl.DataFrame:
        """How far answers lie from the truth, and which of them give it away.

        Args:
            mean: The mean of the true amounts, on which the distance depends for most devices.
            sd: Their standard deviation. With 0, the distance is that of one person whose amount is `mean`.

        Returns:
            Columns `measure`, `answer`, `truth`, `value` and `note`. `squared_distance` is E((z - y)^2), and the three
            `distance_` rows are its coefficients as a quadratic in y. A `disclosure` row is an answer that gives the
            truth away, with the chance that a person with that truth gives it.

        See Also:
            `rr_sample_size`, for what the protection costs.

        Examples:
            >>> from surveyframe import DeviceI
            >>> DeviceI(a=[1, 3], b=[0, 10]).privacy(mean=5).select("measure", "answer", "value").rows()[3:]
            [('squared_distance', None, 150.0), ('disclosure', '0', 0.5), ('disclosure', '10', 0.5)]
        """
        return privacy.frame([*privacy.distances(self.rule, mean, sd), *self._disclosures()])

    def _disclosures(self) -> list[Row]:
        """An answer hides nothing if only one amount leads to it with positive probability."""
        listed = [branch.pairs() for branch in self.branches if _has_cards_only(branch)]
        scaled = [replace(branch, times=ONE).pairs() for branch in self.branches if _only_scales_cards(branch)]
        at_zero = [*listed, *scaled]
        if not at_zero:
            return []
        pairs = Pairs.joined(at_zero)
        forced = pairs.times == 0
        blurred = len(listed) < len(self.branches)
        if not blurred and np.ptp(pairs.times[~forced]) == 0 and np.ptp(pairs.plus[~forced]) == 0:
            return [privacy.open_answers(np.unique(pairs.plus[forced]), pairs.chances[~forced].sum())]
        telling = ~forced & ~np.isin(pairs.plus, pairs.plus[forced])
        answers, codes = np.unique(pairs.plus[telling], return_inverse=True)
        return privacy.zero_answers(answers, sum_by(codes, pairs.chances[telling], len(answers)))


def _has_cards_only(branch: Branch) -> bool:
    return branch.size <= _MOST_LISTED_PAIRS


def _only_scales_cards(branch: Branch) -> bool:
    """Whether T is a card although S is not, so that y = 0 still shows."""
    return not _has_cards_only(branch) and branch.shift.is_zero and branch.plus.cards is not None

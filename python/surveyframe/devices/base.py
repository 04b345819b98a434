"""What every device offers, and the one rule that turns an answer into an unbiased value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_number
from surveyframe.formula.terms import Terms
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.sources.columns import as_column, is_column

if TYPE_CHECKING:
    from surveyframe.devices.linear import Branch

Values: TypeAlias = "pl.Series | Sequence[Any] | np.ndarray[Any, Any]"

# Small enough that a block of r is still in the cache when v is computed from it.
_BLOCK = 32_768
_MOST_CARDS_SHOWN = 12
NO_BAYES = "The 'bayes' estimator exists only for a single DeviceI. For posterior means, use rr_posterior."


@dataclass(frozen=True)
class Rule:
    """An answer z with E(z) = slope y + offset and V(z) = quadratic y^2 + linear y + constant."""

    slope: float
    offset: float
    quadratic: float
    linear: float
    constant: float

    def unbias(self, z: Floats, name: str) -> tuple[Floats, Floats]:
        """r, and v = (A r^2 + B r + C)/(1 + A) (Chaudhuri and Shaw 2017, equations 3 and 9)."""
        scale = self.slope**2 + self.quadratic
        a, b, c = self.quadratic / scale, self.linear / scale, self.constant / scale
        r, v = np.empty((2, len(z)))
        try:
            with np.errstate(over="raise"):
                for start in range(0, len(z), _BLOCK):
                    rows = slice(start, start + _BLOCK)
                    value, noise = r[rows], v[rows]
                    np.subtract(z[rows], self.offset, out=value)
                    value /= self.slope
                    np.multiply(value, a, out=noise)
                    if b:
                        noise += b
                    noise *= value
                    noise += c
        except FloatingPointError:
            raise SurveyError(f"{name!r} has answers too large to square. Give them in a larger unit.") from None
        return r, v

    def expected_noise(self, mean: float, variance: float) -> float:
        """The mean of V(r) over people whose y has this mean and variance."""
        return (self.quadratic * (mean * mean + variance) + self.linear * mean + self.constant) / self.slope**2


def indicator_noise(r: Floats) -> Floats:
    """v for an unbiased r of a y that is 0 or 1: there y^2 = y, so r^2 - r has mean V(r)."""
    return r * (r - 1)


def read_share(mean: Any, sd: float | None, argument: str) -> float:
    """The share of a trait that a plan assumes."""
    share = check_number(
        f"{argument} (a share, unless sd= is given with a device for amounts)", mean, 0, 1, closed=True
    )
    own = math.sqrt(share * (1 - share))
    if sd is not None and argument == "mean" and not math.isclose(check_number("sd", sd), own, rel_tol=0.05):
        raise SurveyError(f"A trait with a share of {share:g} has an sd of {own:.3g}. Leave sd out.")
    return share


class Planned(NamedTuple):
    """What a plan assumes of one person, with an entry for each level of a category."""

    mean: Floats
    #: The variance of the true values, and what the device adds to it.
    variance: Floats
    noise: Floats

    @classmethod
    def of_share(cls, share: Floats | float, noise: Floats | float) -> "Planned":
        return cls(*np.atleast_1d(share, share * (1 - share), noise))


class Device:
    """A way of hiding a person's true value y behind a randomized answer z.

    A device of your own is a frozen dataclass that subclasses this and defines `unbias`.

    Attributes:
        answers: The number of answer columns that a person gives.
        levels: The names of the categories, if the hidden value is one.
        hides_trait: Whether the hidden value is yes or no.
        yes_rates: The chance of the higher answer without and with the trait, if only two answers are possible.

    See Also:
        `Warner`, `Scrambled`, `Misclassification`, `rr_mean`

    Examples:
        >>> from surveyframe import Device, Warner
        >>> isinstance(Warner(0.7), Device)
        True
    """

    answers: int = 1
    levels: tuple[str, ...] | None = None
    hides_trait: bool = False
    yes_rates: tuple[float, float] | None = None
    #: The factor by which the "bayes" estimator is too large, for a device that has one.
    bias_factor: float

    @property
    def symmetric(self) -> bool:
        """Whether it has two answers, of which a coin's toss would suggest the trait as often as not."""
        return self.yes_rates is not None and math.isclose(sum(self.yes_rates), 1)

    @property
    def row_settings(self) -> Mapping[str, Terms]:
        """The arguments that differ by row, each with the term that holds it."""
        return {}

    def for_rows(self, settings: Mapping[str, pl.Series]) -> "Device":
        """The device of some rows, from their values of `row_settings`."""
        return self

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        """Each row's unbiased value, and its noise. Every device defines it.

        Args:
            answers: A Series for each answer column.

        Returns:
            r, with E(r) = y, and v, an unbiased estimate of V(r). Both are NaN where an answer is missing. Their shape
            is (rows,), or (levels, rows) for a category. They may share a column's memory.

        See Also:
            `rr_transform`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import Warner
            >>> r, v = Warner(0.75).unbias([pl.Series([1, 0])])
            >>> r.tolist(), v.tolist()
            ([1.5, -0.5], [0.75, 0.75])
        """
        raise NotImplementedError

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        """Each row's P(answer | y = 0) and P(answer | y = 1); NaN where the answer is missing."""
        raise SurveyError(
            f"This needs a device for a yes/no trait that gives its `trait_likelihoods`, and {type(self).__name__} "
            'does not. Use rr_mean, or a model with family="gaussian".'
        )

    def trait_variances(self, answers: Sequence[pl.Series]) -> tuple[Floats | float, Floats | float] | None:
        """V(r) without and with the trait, for all rows or for each; NaN for a row, or None, if there is no trait."""
        if self.yes_rates is None:
            return None
        without, having = (rate * (1 - rate) / (self.yes_rates[1] - self.yes_rates[0]) ** 2 for rate in self.yes_rates)
        return without, having

    def fourth_powers(self, r: Floats, centres: Floats) -> Floats:
        """By row, a function of the unbiased value r whose mean is (y - centre)^4."""
        if not (self.hides_trait or self.levels):
            raise SurveyError(
                f"With an fpc, the standard error of a variance needs the device's `fourth_powers`, which "
                f"{type(self).__name__} lacks. Describe it with Scrambled(), or leave the fpc out of the design."
            )
        return (1 - r) * centres**4 + r * (1 - centres) ** 4  # y is 0 or 1

    def arms(self, answers: Sequence[pl.Series]) -> Iterator[tuple["Device", Ints, Sequence[pl.Series]]]:
        """Each arm's device, rows and answers. Only a split sample has more than one arm."""
        yield self, np.arange(len(answers[0])), answers

    def instructions(self) -> Sequence["Branch"]:
        """What a person does to an amount, with the chance of each instruction and its cards or distributions."""
        raise SurveyError(
            f"The hidden distribution needs a device for amounts that lists its `instructions`, in every arm, and "
            f"{type(self).__name__} does not. Describe it with Scrambled(), or use rr_mean."
        )

    def answer_table(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        """P(answer | hidden state), a row for each state, and each person's column: one past the last if missing."""
        if self.levels:
            raise SurveyError(f"{type(self).__name__} has no `answer_table`. Describe it with Misclassification().")
        likelihoods = np.array(self.trait_likelihoods(answers))
        answered = ~np.isnan(likelihoods[0])
        table, columns = np.unique(likelihoods[:, answered], axis=1, return_inverse=True)
        codes = np.full(len(answered), table.shape[1])
        codes[answered] = columns.ravel()
        return table, codes

    def answer_chances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        """P(answer | trait) as (answer, trait, setting), and each row's setting. All are 0 if some are unknown."""
        table = self.answer_table(answers)[0]
        complete = np.allclose(table.sum(axis=1), 1)  # the default table has only the answers that were given
        return table.T[:, :, None] * complete, np.zeros(len(answers[0]), dtype=np.intp)

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        """The variances among people with this mean and sd. `argument` names the mean in messages."""
        raise SurveyError(
            f"A sample size needs the device's `planned` variances, which {type(self).__name__} lacks. Describe it "
            "with Scrambled() or Misclassification(), or try some sizes with simulate()."
        )

    def bayes(self) -> "Device":
        """The device as Chaudhuri and Shaw's second estimator reads it."""
        raise SurveyError(NO_BAYES)

    def _columns(self, answers: Sequence[pl.Series]) -> Sequence[pl.Series]:
        if len(answers) != self.answers:
            example = '"~z1 + z2"' if self.answers == 2 else '"~z"'
            raise SurveyError(
                f"{type(self).__name__} takes {self.answers} answer column(s) a person, not {len(answers)}. "
                f"Name them as in {example}."
            )
        return answers

    def _set(self, **attributes: Any) -> None:
        """Fill in a frozen device while it is being built."""
        vars(self).update(attributes)

    def __repr__(self) -> str:
        device: Any = self
        arguments = ((field, getattr(self, field.name)) for field in fields(device) if field.repr)
        shown = (f"{field.name}={_show(value)}" for field, value in arguments if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def _show(value: Any) -> str:
    if isinstance(value, tuple):
        rest = [f"... {len(value)} in all"] if len(value) > _MOST_CARDS_SHOWN else []
        return f"[{', '.join([*map(_show, value[:_MOST_CARDS_SHOWN]), *rest])}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    if hasattr(value, "dist"):  # a frozen scipy distribution, whose own repr is an address
        arguments = [*map(_show, value.args), *(f"{name}={_show(item)}" for name, item in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    return repr(value)


def true_values(y: Values) -> pl.Series:
    """The values given to `scramble`, as a Series."""
    if not (is_column(y) or isinstance(y, Sequence)) or isinstance(y, (str, bytes)):
        raise SurveyError(
            'scramble takes a Series, list or array of true values, such as design.data["y"], '
            f"not a {type(y).__name__}."
        )
    column = as_column(y if is_column(y) else list(y))
    return column if column.name else column.alias("y")

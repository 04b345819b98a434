"""Two unrelated-question answers from each person, so that the innocuous trait's share need not be known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from surveyframe.devices import privacy
from surveyframe.devices.base import Device, Planned, Values, indicator_noise, read_share
from surveyframe.devices.trait import YES_OR_NO, draw_answers, logarithms, positions, read_traits, read_whole
from surveyframe.errors import SurveyError, check_number
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Ints, Seed, generator

# Both the hidden pairs (y, innocuous) and the answer pairs (z1, z2) are numbered 2 first + second.
_FIRST, _SECOND = np.divmod(np.arange(4.0), 2)


@public
@dataclass(frozen=True, repr=False)
class TwoBox(Device):
    """Answers twice: the sensitive question with probability p1, then p2, and else one and the same innocuous one.

    The formula names both answers, as in `"~z1 + z2"`.

    R: `RRTCS::HorvitzUB`.

    Args:
        p1: The chance of the sensitive question in the first box.
        p2: Its chance in the second, which must differ from `p1`.

    See Also:
        `UnrelatedQuestion`, `rr_mean`

    Examples:
        >>> from surveyframe import TwoBox
        >>> TwoBox(p1=0.8, p2=0.3).scramble([1, 0, 1], seed=1).columns
        ['z1', 'z2']
    """

    p1: float
    p2: float
    answers = 2
    hides_trait = True

    def __post_init__(self) -> None:
        self._set(**{name: check_number(name, getattr(self, name), 0, 1, closed=True) for name in ("p1", "p2")})
        if abs(self.p1 - self.p2) < 1e-12:
            raise SurveyError(
                f"{self!r} cannot tell the sensitive trait from the innocuous one. Make p1 and p2 differ."
            )

    @property
    def chances(self) -> Floats:
        """P(answer pair | hidden pair)."""
        first, second = ((p * _FIRST + (1 - p) * _SECOND)[:, None] for p in (self.p1, self.p2))
        return np.where(_FIRST, first, 1 - first) * np.where(_SECOND, second, 1 - second)

    def _chances_by_trait(self, alpha: float) -> Floats:
        alpha = check_number("alpha", alpha, 0, 1, closed=True)
        return (1 - alpha) * self.chances[::2] + alpha * self.chances[1::2]

    def _read(self, answers: Sequence[pl.Series]) -> list[Floats]:
        return [read_whole(column, YES_OR_NO) for column in self._columns(answers)]

    def _value(self, first: Floats, second: Floats) -> Floats:
        return ((1 - self.p2) * first - (1 - self.p1) * second) / (self.p1 - self.p2)

    def codes(self, answers: Sequence[pl.Series]) -> Ints:
        """Each pair's column of `chances`; 4 where either answer is missing."""
        first, second = self._read(answers)
        return positions(2 * first + second, 0, 4)

    def answer_table(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        return self.chances, self.codes(answers)

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        r = self._value(*self._read(answers))
        return r, indicator_noise(r)

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        """At the least favourable share of an independent innocuous trait."""
        share = read_share(mean, sd, argument)
        noises = (self._chances_by_trait(alpha) @ indicator_noise(self._value(_FIRST, _SECOND)) for alpha in (0, 1))
        return Planned.of_share(share, max(float((1 - share) * without + share * having) for without, having in noises))

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        raise SurveyError(
            "TwoBox has no likelihood for a logistic model, since the innocuous trait's share is unknown. "
            'Use family="gaussian" for a linear model of the share.'
        )

    @public
    def scramble(self, y: Values, seed: Seed = None, *, alpha: float = 0.5) -> pl.DataFrame:
        """The two answers that people would give through the device, to rehearse a survey.

        Args:
            y: Their true traits, as 0 and 1 or Booleans.
            alpha: The share of an independent innocuous trait.

        Returns:
            Columns `z1` and `z2`, ready for `with_columns`.

        See Also:
            `simulate`, `rr_mean`

        Examples:
            >>> from surveyframe import TwoBox
            >>> TwoBox(p1=1, p2=0).scramble([1, 0], alpha=1).rows()
            [(1, 1), (0, 1)]
        """
        pairs = draw_answers(self._chances_by_trait(alpha), read_traits(y), generator(seed))
        return pl.DataFrame({"z1": pairs // 2, "z2": pairs % 2})

    @public
    def privacy(self, *, alpha: float = 0.5) -> pl.DataFrame:
        """How much each pair of answers says about the person who gives it.

        Args:
            alpha: The share of an independent innocuous trait.

        Returns:
            Columns `measure`, `answer`, `truth`, `value` and `note`: each pair's `jeopardy`, how many times likelier it
            is under one truth than under the other, and `epsilon`, the logarithm of the largest.

        See Also:
            `rr_sample_size`, for what the protection costs.

        Examples:
            >>> from surveyframe import TwoBox
            >>> TwoBox(p1=0.8, p2=0.3).privacy()["answer"].to_list()
            ['0, 0', '0, 1', '1, 0', '1, 1', None]
        """
        rows = privacy.jeopardies(logarithms(self._chances_by_trait(alpha)), "01", ["0, 0", "0, 1", "1, 0", "1, 1"])
        note = f"If the innocuous trait has a share of {alpha:g} and is not known to the interviewer."
        return privacy.frame([row._replace(note=row.note or note) for row in rows])

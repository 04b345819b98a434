"""A device for a category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from surveyframe.devices import privacy
from surveyframe.devices.base import Device, Planned, Values, indicator_noise, true_values
from surveyframe.devices.draws import read_chances
from surveyframe.devices.trait import draw_answers, logarithms, look_up
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.columns import encode, level_name, level_names
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Ints, Seed, generator

_WORST_CONDITION = 1e10


def match_levels(column: pl.Series, names: Sequence[str]) -> tuple[Ints, list[str]]:
    """Each row's position in `names`, one past the last where it is missing; and the values that have none."""
    coded = encode(column).used()
    position: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    position[None] = len(names)
    labels = level_names(coded.labels).to_list()
    table = np.array([position.get(label, len(names)) for label in labels], dtype=np.intp)
    return table.take(coded.codes), [label for label in labels if label not in position]


def name_levels(argument: str, values: Any) -> tuple[str, ...]:
    """Distinct names for the values that a column will be matched with."""
    if isinstance(values, (str, bytes, set, frozenset)) or not hasattr(values, "__iter__"):
        raise SurveyError(f"{argument} must be a list of values, not {values!r}.")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    names = tuple(map(level_name, plain))
    if len(set(names)) < len(names) or any(value is None or value != value for value in plain):
        raise SurveyError(f"{argument} must be distinct and not missing, but they are {listing(plain)}.")
    return names


@public
@dataclass(frozen=True, repr=False, init=False)
class Misclassification(Device):
    """A person whose true level is `levels[i]` says `levels[j]` with probability `matrix[i][j]`.

    Estimates have a row for each level.

    R: `RRreg::RRuni(model = "custom")`, whose matrix is the transpose of this one.

    Args:
        matrix: A square table of probabilities, with a row for each true level. Each row sums to 1.
        levels: The values that the answers take, in the order of the rows.

    See Also:
        `rr_mean`, `rr_posterior`

    Examples:
        >>> from surveyframe import Misclassification
        >>> Misclassification([[0.8, 0.2], [0.3, 0.7]], levels=["never", "ever"])
        Misclassification(matrix=[[0.8, 0.2], [0.3, 0.7]], levels=['never', 'ever'])
    """

    matrix: tuple[tuple[float, ...], ...]
    levels: tuple[str, ...]

    def __init__(self, matrix: "Sequence[Sequence[float]] | np.ndarray[Any, Any]", levels: Sequence[Any]) -> None:
        chances, names = read_chances("matrix", matrix, dimensions=2), name_levels("levels", levels)
        if len(names) < 2 or chances.shape != (len(names), len(names)):
            raise SurveyError(
                f"matrix is {chances.shape[0]} by {chances.shape[1]} for {len(names)} levels. "
                "Give at least two levels, and a row and a column for each."
            )
        singular_values = np.linalg.svd(chances, compute_uv=False)
        if singular_values[0] > _WORST_CONDITION * singular_values[-1]:
            raise SurveyError(
                "matrix is singular, so the answers cannot tell the levels' shares apart. "
                "Put more probability on its diagonal."
            )
        self._set(matrix=tuple(map(tuple, chances.tolist())), levels=names)

    @property
    def chances(self) -> Floats:
        return np.array(self.matrix)

    def _inverse(self) -> Floats:
        return np.linalg.inv(self.chances).astype(np.float64)

    def codes(self, answers: Sequence[pl.Series]) -> Ints:
        """Each answer's position in `levels`; one past the last where it is missing."""
        (column,) = self._columns(answers)
        codes, unknown = match_levels(column, self.levels)
        if unknown:
            raise SurveyError(
                f"{column.name!r} holds {listing(unknown)}, but the device's levels are {listing(self.levels)}. "
                "Recode those values, with null for no answer."
            )
        return codes

    def answer_table(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        return self.chances, self.codes(answers)

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        values, codes = self._inverse().T, self.codes(answers)
        return look_up(values, codes), look_up(indicator_noise(values), codes)

    def planned(self, mean: Any, sd: float | None, argument: str = "mean") -> Planned:
        if sd is not None:
            raise SurveyError("The levels' shares fix their spread. Leave sd out.")
        if isinstance(mean, Mapping):
            named = dict(zip(name_levels(f"The levels in {argument}=", mean), mean.values(), strict=True))
            mean = [named[level] for level in self.levels] if named.keys() == set(self.levels) else []
        if not hasattr(mean, "__len__") or len(mean) != len(self.levels):
            raise SurveyError(
                f"{argument} must give a share for each of the levels {listing(self.levels)}, and for no other."
            )
        shares = read_chances(argument, mean)
        return Planned.of_share(shares, np.dot(shares, self.chances @ indicator_noise(self._inverse())))

    @public
    def scramble(self, y: Values, seed: Seed = None) -> pl.Series:
        """The answers that people would give through the device, to rehearse a survey.

        Args:
            y: Their true levels.

        Returns:
            An Enum Series named `z`, which is null where the level is.

        See Also:
            `simulate`, `rr_mean`

        Examples:
            >>> from surveyframe import Misclassification
            >>> Misclassification([[0, 1], [1, 0]], ["a", "b"]).scramble(["a", "b", None]).to_list()
            ['b', 'a', None]
        """
        said = draw_answers(self.chances, self.codes([true_values(y)]), generator(seed))
        return pl.Series("z", self.levels, dtype=pl.Enum(self.levels)).gather(said)

    @public
    def privacy(self) -> pl.DataFrame:
        """How much each answer says about the person who gives it.

        Returns:
            Columns `measure`, `answer`, `truth`, `value` and `note`: each answer's `jeopardy`, its chance under the
            likeliest level over that under the least likely, and `epsilon`, the logarithm of the largest.

        See Also:
            `rr_sample_size`, for what the protection costs.

        Examples:
            >>> from surveyframe import Misclassification
            >>> Misclassification([[0.8, 0.2], [0.4, 0.6]], ["a", "b"]).privacy()["value"].round(3).to_list()
            [2.0, 3.0, 1.099]
        """
        return privacy.frame(privacy.jeopardies(logarithms(self.chances), self.levels, self.levels))

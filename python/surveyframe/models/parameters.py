"""The parameters that a model reports, and how they follow from the working ones that it is fitted in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surveyframe.models.basis import Basis
from surveyframe.numerics.arrays import Bools, Floats

ALIASED = "aliased with earlier terms"


class Parameter(NamedTuple):
    """A row of the table of coefficients."""

    term: str
    #: Which of the formula's columns it multiplies; None for a cut, a dispersion and the like.
    column: int | None = None
    #: Its value in the family's `key` column, such as the outcome.
    key: str | None = None
    #: Why it is not estimated.
    note: str | None = None
    #: Whether `exponentiate=True` applies to it.
    ratio: bool = True


@dataclass(frozen=True)
class Parameters:
    rows: Sequence[Parameter]
    #: (row, working parameter)
    transform: Floats

    @classmethod
    def of(cls, basis: Basis, names: Sequence[str], key: str | None = None) -> "Parameters":
        """A coefficient for each of the formula's columns."""
        named = enumerate(zip(names, basis.kept.tolist(), strict=True))
        rows = [Parameter(name, column, key, None if kept else ALIASED) for column, (name, kept) in named]
        return cls(rows, basis.transform)

    @classmethod
    def plain(cls, *rows: Parameter) -> "Parameters":
        """Parameters that are fitted as they are reported."""
        return cls(rows, np.eye(len(rows)))

    def __add__(self, other: "Parameters") -> "Parameters":
        """These, then the other's, in the table and among the working parameters."""
        (height, width), (below, beside) = self.transform.shape, other.transform.shape
        transform = np.zeros((height + below, width + beside))
        transform[:height, :width], transform[height:, width:] = self.transform, other.transform
        return Parameters([*self.rows, *other.rows], transform)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Sequence[int]) -> "Parameters":
        """Only these are reported; all are still fitted."""
        return Parameters([self.rows[position] for position in positions], self.transform[list(positions)])

    def withheld(self, note: str) -> "Parameters":
        """Fitted, and reported as null."""
        return replace(self, rows=[row._replace(note=note) for row in self.rows])

    def unfitted(self, note: str) -> "Parameters":
        """Reported as null, with no working parameters."""
        return Parameters(self.withheld(note).rows, self.transform[:, :0])

    @property
    def estimated(self) -> Bools:
        return np.array([row.note is None for row in self.rows], dtype=np.bool_)

    def moved_by(self, directions: Floats, lengths: Floats) -> Bools:
        """Which change along some of the directions. `lengths` make the working parameters comparable."""
        reach = np.outer(np.linalg.norm(self.transform / lengths, axis=1), np.linalg.norm(directions * lengths, axis=1))
        return np.asarray((np.abs(self.transform @ directions.T) > 1e-7 * reach).any(axis=1))

"""Checking that a row's values depend on that row alone.

Some rows of each batch are carried on as witnesses: the extremes of every column, which is where top-coding and
outliers show, and others from all over it. In their new company they must have the same values and the same groups.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surveyframe.numerics.arrays import Bools, Ints
from surveyframe.variance.rows import Rows

_WITNESSES = 32
# A function of floats may round otherwise at another place in an array.
_ROUNDING = 1e-12


class Testimony(NamedTuple):
    #: Of the frame.
    rows: Ints
    values: NDArray[Any]


class Probe(NamedTuple):
    rows: Rows
    #: None stands for ones.
    values: NDArray[Any] | None
    #: The values are codes, which may be renumbered.
    are_codes: bool = False
    #: The rows whose codes mean something; None if all.
    present: Bools | None = None

    def testimony(self) -> Testimony:
        count, values = len(self.rows), self.values
        at = np.arange(0, count, count // _WITNESSES + 1)
        if values is not None and count:
            at = np.append(at, [values.argmin(), values.argmax()])
        at = at if self.present is None else at[self.present[at]]
        return Testimony(at if self.rows.index is None else self.rows.index[at], self._at(at))

    def _at(self, positions: Ints) -> NDArray[Any]:
        return np.ones(len(positions)) if self.values is None else self.values[positions].astype(np.float64)

    def agrees(self, earlier: Testimony) -> bool:
        index = self.rows.index
        now, then = self._at(earlier.rows if index is None else np.searchsorted(index, earlier.rows)), earlier.values
        if self.are_codes:
            return bool(((now[:, None] == now) == (then[:, None] == then)).all())
        return bool((np.abs(now - then) <= _ROUNDING * np.abs(then)).all())

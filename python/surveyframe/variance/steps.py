"""What a variance needs to know of a weighting step."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol

from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting

if TYPE_CHECKING:
    from surveyframe.variance.phases import Phase
    from surveyframe.variance.residuals import Regression


class Replicate(Protocol):
    """The replicate in which a step is being redone. Its arrays span the whole sample."""

    @property
    def number(self) -> int: ...

    def copies(self) -> Floats:
        """How many times it takes each row."""

    def first_phase(self) -> Floats:
        """Its weights before a second phase was drawn."""

    def second_phase(self) -> Floats | float:
        """For a step that is a phase: how many times it takes each of the rows that the phase took."""

    @property
    def overlap(self) -> str:
        """For such a step: how the phase's units lie to the PSUs. "within", "around" or "across"."""


class Step(ABC):
    """A weighting step. Its arrays span the whole sample, and `replicate=None` is the full sample."""

    name: str
    #: It draws a second phase, so the weights before it are the first phase's.
    subsamples = False

    @abstractmethod
    def solve(self, weights: Floats, replicate: Replicate | None) -> Any:
        """What `apply` needs."""

    @abstractmethod
    def apply(self, weights: Floats, replicate: Replicate | None, solution: Any) -> Floats: ...

    def regression(self, before: Floats, after: Floats, solution: Any) -> "Regression | None":
        """What linearizes the step, or None if its weights count as fixed."""
        return None

    def phase(self, solution: Any) -> "Phase | None":
        """How the step keeps some rows by chance, if it does."""
        return None

    @property
    def kept(self) -> Bools | None:
        """False for the rows that have no weight afterwards in any replicate. None if there are none."""
        return None

    @property
    def standard_cells(self) -> Nesting | None:
        """For a standardization, each row's level within its group. The last cell is for rows that it leaves alone."""
        return None

    def without(self, rows: Ints, before: Floats) -> "Step":
        """For a standardization, the step that restores the standard mix once `rows` are left out."""
        raise NotImplementedError

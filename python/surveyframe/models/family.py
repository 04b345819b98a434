"""What a kind of model must give. Domains, designs, imputations and the methods of a fit then follow."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from surveyframe.formula.model_matrix import Encoder, Model, ModelData
from surveyframe.formula.syntax import Node
from surveyframe.formula.terms import Term
from surveyframe.inference.view import View
from surveyframe.models.basis import Basis, find_basis
from surveyframe.models.equations import Equations
from surveyframe.models.links import Link
from surveyframe.models.parameters import Parameter, Parameters
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.matrix import Matrix


@dataclass(frozen=True)
class Response:
    """All that a family reads of the rows, apart from the formula's right side."""

    #: With the rows on the last axis.
    values: Floats
    present: Bools | None = None
    #: The names of a categorical response's codes.
    levels: Sequence[str] | None = None
    #: Further variables, such as instruments.
    others: ModelData | None = None
    #: Whatever else the family has found that holds for all rows.
    shared: Any = None
    #: Whether each domain must be set up by itself, and not in a stack with others.
    alone: bool = False

    def take(self, rows: Ints | None) -> "Response":
        if rows is None:
            return self
        present = None if self.present is None else self.present[rows]
        return replace(
            self, values=self.values[..., rows], present=present, others=self.others and self.others.take(rows)
        )


@dataclass(frozen=True, eq=False)
class Cases:
    """The complete rows of one domain."""

    encoder: Encoder
    data: ModelData
    response: Response
    weights: Floats

    @cached_property
    def matrix(self) -> Matrix:
        """The formula's columns, in the order `encoder.order`."""
        return self.encoder.compact(self.data)

    def conditioned(self) -> tuple[Basis, Matrix]:
        """A well-conditioned basis without the aliased columns, and the matrix in it."""
        basis = find_basis(self.matrix, self.weights, self.encoder.order)
        return basis, basis.working(self.matrix)


class Mean(ABC):
    """The expected response, for predictions, margins and effects.

    Its predictors are the first `blocks` runs of working parameters, each times the working matrix, with the offset
    added to the first; and then each remaining parameter by itself.
    """

    blocks = 1
    #: The response's levels, if there is a chance for each.
    outcomes: Sequence[str] | None = None
    #: Whether the means are probabilities.
    bounded = False
    #: Given if the mean is a function of the first predictor alone, whose interval then gives a prediction's.
    link: Link | None = None

    @abstractmethod
    def at(self, predictors: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The means (outcome, row), and their derivatives (outcome, predictor, row) in the first few predictors."""

    def on_link_scale(self) -> tuple[Sequence[str] | None, Floats]:
        """The outcomes that `scale="link"` gives, and each as a combination (outcome, predictor)."""
        return self.outcomes and self.outcomes[1:], np.eye(self.blocks)


class LinkMean(Mean):
    link: Link

    def __init__(self, link: Link, *, bounded: bool = False) -> None:
        self.link, self.bounded = link, bounded

    def at(self, predictors: Sequence[Floats]) -> tuple[Floats, Floats]:
        mean = self.link.mean(predictors[0])
        return mean[None], (self.link.slope(predictors[0], mean) + 0 * mean)[None, None]


class Setup(NamedTuple):
    """A model on one domain."""

    equations: Equations
    parameters: Parameters
    #: From the formula's columns to the working matrix.
    basis: Basis
    mean: Mean


class Family(ABC):
    """A kind of model, with the left side of one formula."""

    name: str
    link_name: str | None = None
    #: What exp of a coefficient is called.
    measure = "ratio"
    #: The name of the column that tells parameters of one term apart, such as "outcome".
    key: str | None = None
    #: Whether the matrix has an intercept even under `- 1`, because cuts or a baseline stand in for one.
    absorbs_intercept = False
    #: Whether its equations have a device's `noise`.
    noisy = False
    #: Whether the errors are correlated with the predictors, and so the coefficients with the predictors' means.
    endogenous = False
    #: The methods of a fit that make no sense for it, such as "margins" or "lrt", each with what to tell the user.
    refusals: ClassVar[Mapping[str, str]] = {}
    #: The kind of block whose `fitted` takes many small domains at once, for equations that are not `Rowwise`.
    stack: ClassVar[Any] = None

    @property
    @abstractmethod
    def terms(self) -> Sequence[Term]:
        """What `read` reads. The first is the response."""

    @abstractmethod
    def read(self, view: View) -> Response:
        """Read and check the response, in all domains at once."""

    @abstractmethod
    def set_up(self, cases: Cases) -> Setup: ...

    def for_interaction(self, terms: Sequence[tuple[Node, ...]], group: Node, schema: pl.DataFrame) -> "Family":
        """The family for a right side to which a group has been added, with its interaction with these terms."""
        return self

    def runaway_note(self, parameter: Parameter) -> str:
        """What it means that this parameter is infinite."""
        return "separation: this term predicts some rows perfectly"

    def observed(self, response: Response, mean: Mean) -> Floats:
        """What each row's means (outcome, row) predict, for residuals."""
        return np.atleast_2d(response.values)[:1]

    def expected(self, cases: Cases, point: Floats) -> Floats | None:
        """The sample's fitted values (outcome, row), if they are not the means that new rows would get."""
        return None


@dataclass(frozen=True)
class Specification:
    """A model, checked against a design's columns."""

    formula: str
    family: Family
    right: Model

    @classmethod
    def of(cls, formula: str, family: Family, right: Model) -> "Specification":
        if family.absorbs_intercept:
            right = replace(right, algebra=replace(right.algebra, intercept=True))
        return cls(formula, family, right)

    @property
    def terms(self) -> list[Term]:
        return [*self.family.terms, *self.right.terms]

"""A model fitted to one data set, and its means at any rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import ConvergenceError, FormulaError, SurveyError
from surveyframe.formula import syntax
from surveyframe.formula.algebra import expand
from surveyframe.formula.model_matrix import Encoder, ModelData
from surveyframe.formula.terms import Terms
from surveyframe.inference.domains import EVERYONE
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import pooled
from surveyframe.inference.results import Estimates
from surveyframe.inference.run import views
from surveyframe.models.blocks import Single
from surveyframe.models.coefficients import Solved, as_estimates, pool_coefficients, solve_views
from surveyframe.models.covariance import CANCELLED, EXACT_FIT
from surveyframe.models.family import Mean, Specification
from surveyframe.models.hidden_predictor import with_stand_in
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.matrix import Matrix

NOT_ESTIMABLE = "not estimable: it depends on an aliased coefficient, or lies outside the range of the link or a term"


class Linear(NamedTuple):
    """The working matrix of some rows, their predictors as `Mean` takes them, and where those are estimable."""

    matrix: Matrix
    predictors: Sequence[Floats]
    estimable: Bools


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Specification
    solved: Solved

    @property
    def block(self) -> Single:
        assert isinstance(self.solved.block, Single)
        return self.solved.block

    @property
    def encoder(self) -> Encoder:
        return self.block.encoder

    @property
    def mean(self) -> Mean:
        return self.block.setup.mean

    @property
    def point(self) -> Floats:
        return self.block.fit.point

    @property
    def covariance(self) -> Floats:
        """Of the working parameters."""
        assert self.solved.uncertainty.covariances is not None
        return np.asarray(self.solved.uncertainty.covariances[0])

    @property
    def df(self) -> float:
        return float(self.solved.df[0])

    @property
    def n(self) -> float:
        return float(self.solved.n[0])

    @cached_property
    def coefficients(self) -> Estimates:
        transform = self.block.setup.parameters.transform
        return as_estimates(self.model.family, [self.solved], EVERYONE, transform @ self.covariance @ transform.T)

    @property
    def columns(self) -> Floats:
        """Which of the formula's columns each reported parameter multiplies; NaN for none."""
        return np.array([row.column for row in self.block.setup.parameters.rows], dtype=np.float64)

    @cached_property
    def fault(self) -> str | None:
        """Why nothing more can be asked of it. An infinite dispersion leaves the means as they are."""
        block, coefficient = self.block, ~np.isnan(self.columns)
        if not self.n:
            return "no complete rows"
        if not block.converged:
            return "the fit did not converge"
        for row, infinite in zip(block.setup.parameters.rows, block.infinite & coefficient, strict=True):
            if infinite:
                return self.model.family.runaway_note(row).partition(":")[0]
        if self.mean.outcomes is not None and len(self.mean.outcomes) < 2:
            return "the rows have only one outcome"
        return "separation in some replicates" if (block.unstable & coefficient).any() else None

    def variances(self, gradients: Floats) -> Floats:
        """Of some functions of the parameters, from their gradients (function, parameter). Rounding error is 0."""
        found = np.einsum("fp,fp->f", gradients @ self.covariance, gradients)
        exact = EXACT_FIT * self._magnitude * np.einsum("fp,fp->f", gradients @ self.block.fit.bread, gradients)
        cancelled = CANCELLED * (np.abs(gradients) @ np.sqrt(np.abs(self.covariance.diagonal()))) ** 2
        return np.where(found <= exact + cancelled, 0, found)

    @cached_property
    def _magnitude(self) -> float:
        return self.block.fit.equations.magnitude()

    def linear(self, data: ModelData) -> Linear:
        basis, original = self.block.setup.basis, self.encoder.compact(data)
        matrix, count = basis.working(original), self.mean.blocks
        predictors = [matrix.times(own) for own in self.point[: count * basis.size].reshape(count, basis.size)]
        if data.offset is not None:
            predictors[0] += data.offset
        predictors += [np.broadcast_to(value, data.height) for value in self.point[count * basis.size :]]
        return Linear(matrix, predictors, basis.estimable(original))

    def means(self, linear: Linear) -> tuple[Floats, Floats]:
        """As `Mean.at`, with NaN where a mean is not estimable."""
        with np.errstate(all="ignore"):
            means, slopes = self.mean.at(linear.predictors)
        usable = linear.estimable & np.isfinite(means).all(axis=0)
        if self.mean.bounded:
            usable &= (np.abs(means - 0.5) <= 0.5 + 1e-12).all(axis=0)
        return (means, slopes) if usable.all() else (np.where(usable, means, np.nan), np.where(usable, slopes, 0))

    def gradient(self, matrix: Matrix, slopes: Floats, sums: Matrix) -> Floats:
        """The derivatives (sum, parameter) of some weighted sums over rows, from the rows' slopes (predictor, row)."""
        blocks, ones = self.mean.blocks, Matrix(np.ones((1, matrix.height)))
        parts = [sums.cross(matrix if place < blocks else ones, own) for place, own in enumerate(slopes)]
        return self._padded(np.hstack(parts))

    def row_gradients(self, matrix: Matrix, slopes: Floats) -> Floats:
        """The same for each row by itself: (row, parameter)."""
        dense = matrix.filled()
        return self._padded(
            np.vstack([own * dense if place < self.mean.blocks else own for place, own in enumerate(slopes)]).T
        )

    def _padded(self, gradient: Floats) -> Floats:
        return np.pad(gradient, ((0, 0), (0, len(self.point) - gradient.shape[1])))


@dataclass(frozen=True, eq=False)
class Fits:
    """A model fitted to each imputation of a design; as a rule there is one."""

    design: SurveyDesign
    model: Specification
    options: Options
    each: Sequence[Fitted]

    @classmethod
    def of(cls, design: SurveyDesign, model: Specification, options: Options) -> "Fits":
        solved = (solve_views(model, own, options)[0] for own in views(design, model.terms, options))
        return cls(design, model, options, [Fitted(model, own) for (own,) in solved])

    @property
    def fault(self) -> str | None:
        return next((own.fault for own in self.each if own.fault), None)

    def usable(self, method: str) -> Sequence[Fitted]:
        if method in self.model.family.refusals:
            raise SurveyError(self.model.family.refusals[method])
        if self.fault:
            raise ConvergenceError(
                f"The model has no ordinary fit: {self.fault}. See the notes in tidy(), and merge levels or drop terms."
            )
        return self.each

    @cached_property
    def coefficients(self) -> Estimates:
        return pooled([own.coefficients for own in self.each], pool_coefficients)


def right_side(spec: Terms) -> syntax.Node:
    """A formula's right side. Names, column expressions and lists of them stand for a sum."""
    if isinstance(spec, (list, tuple)) and spec:
        parts = tuple(map(right_side, spec))
        text = " + ".join(part.text for part in parts)
        return syntax.Chain(("+",) * (len(parts) - 1), parts, text) if parts[1:] else parts[0]
    if isinstance(spec, pl.Expr) and spec.meta.is_column():
        spec = spec.meta.output_name()
    if isinstance(spec, str):
        left, right = syntax.parse_formula(spec) if "~" in spec else (None, syntax.Name(spec, spec))
        if left is None and expand(right).terms:
            return with_stand_in(right)
    raise FormulaError(f"Name the model's terms in a one-sided formula, as in '~group', not {spec!r}.")


def variables_of(spec: Terms) -> Sequence[syntax.Node]:
    return expand(right_side(spec)).variables


def row_blocks(height: int, width: int) -> Iterator[slice]:
    """Runs of rows whose gradients take little memory."""
    step = max((1 << 20) // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, height, step))

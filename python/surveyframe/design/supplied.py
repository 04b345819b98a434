"""Designs whose replicate weights come with the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from surveyframe.design.batching import Batching, OfReplicates
from surveyframe.design.sample import Sample
from surveyframe.design.variables import read_fractions, read_weights
from surveyframe.errors import DesignError, check_flag, check_method, check_number
from surveyframe.formula.columns import LARGEST, is_number, numbers
from surveyframe.formula.expressions import explained
from surveyframe.formula.positions import check_order
from surveyframe.formula.terms import Term, resolve, resolve_one
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.linalg import cross_product, independent_columns
from surveyframe.sources.frames import as_matrix
from surveyframe.variance.replicate_weights import Columns
from surveyframe.variance.replicated import Replicated

SuppliedMethod: TypeAlias = Literal[
    "brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "successive-difference", "acs", "other"
]
#: From the number of replicates and Fay's rho to the factor on the sum of squares.
_SCALES: dict[str, Callable[[int, float], float]] = {
    "brr": lambda count, rho: 1 / count,
    "fay": lambda count, rho: 1 / (count * (1 - rho) ** 2),
    "jk1": lambda count, rho: (count - 1) / count,
    "jk2": lambda count, rho: 1,
    "jkn": lambda count, rho: 1,
    "bootstrap": lambda count, rho: 1 / max(count - 1, 1),
    "successive-difference": lambda count, rho: 4 / count,
    "acs": lambda count, rho: 4 / count,
    "other": lambda count, rho: 1,
}
_CHECKED_AT_ONCE = 200_000
_ENOUGH_TO_JUDGE = 16


@dataclass(frozen=True, eq=False)
class Supplied:
    """The arguments of `from_replicates`, checked."""

    weights: Term
    #: Column names, or the user's matrix with a column for each replicate.
    replicates: Sequence[str] | Floats
    method: str
    scale: float
    rscales: Floats
    mse: bool
    combined: bool
    df: float | None
    #: The sampling fraction that the replicates apply: a number, or a column if it varies.
    sampling_fraction: float | Term | None = None

    @property
    def terms(self) -> list[Term]:
        names = () if isinstance(self.replicates, np.ndarray) else self.replicates
        fraction = [self.sampling_fraction] if isinstance(self.sampling_fraction, Term) else []
        return [self.weights, *fraction, *(Term(name, (name,), False) for name in names)]

    def in_batches(self) -> Batching | None:
        """None if it needs all the rows at once."""
        return OfReplicates.of(self)

    def build(self, frame: pl.DataFrame, *, trusted: bool = False) -> Sample:
        """If the replicates are `trusted`, a missing one is found only when totals are made of it."""
        if not frame.height:
            raise DesignError("The data have no rows. A design needs at least one.")
        table = self.table(frame)
        weights, reserve = self._weights(frame, table)
        if not trusted:
            if not table.looks_complete():
                table.check()
            self._check_scale(table, weights)
        replicates = Columns(len(self.rscales), weights, table.read, table.read_all, self.combined)
        df = table.degrees_of_freedom if self.df is None else self.df.__float__
        fraction = self.sampling_fraction
        if isinstance(fraction, Term):
            fractions: Floats | None = read_fractions(fraction, frame)
        else:
            fractions = None if fraction is None else np.full(frame.height, fraction)
        variance = Replicated(replicates, self.method, self.scale, self.rscales, self.mse, df, fractions, table.check)
        return Sample(frame, weights, variance, reserve=reserve)

    def _weights(self, frame: pl.DataFrame, table: "ReplicateTable") -> tuple[Floats, Bools | None]:
        """The main weights, and the rows that have a weight only in some replicates."""
        weights = self.weights.numbers(frame)
        if not 0 < weights.min() <= weights.max() <= LARGEST:
            negative = np.flatnonzero(weights < 0)
            calibrated = len(negative) and self._are_calibrated(weights[negative], *table.extremes(negative))
            weights = read_weights(self.weights, frame, negative=bool(calibrated))
            if self.combined and len(zero := np.flatnonzero(weights == 0)):
                reserve = np.zeros(len(weights), dtype=np.bool_)
                reserve[zero] = np.any(table.extremes(zero), axis=0)
                return weights, reserve if reserve.any() else None
        return weights, None

    def _are_calibrated(self, weights: Floats, least: Floats, greatest: Floats) -> bool:
        """Whether negative weights come from calibration, and are no codes for missing, such as -9."""
        whole = weights == np.round(weights)
        if not self.combined:
            return not whole.any()
        return bool(((least < 0) & ~(whole & (least == greatest))).all())

    def _check_scale(self, table: "ReplicateTable", weights: Floats) -> None:
        """Over many replicates a row's weights average out at its main weight. Far from it, they are something else."""
        if min(table.columns.shape) < _ENOUGH_TO_JUDGE:
            return
        means = table.head.mean(axis=1)
        main = weights[: len(means)]
        total = (means * main).sum() if not self.combined else means[main != 0].sum()
        if main.any() and np.isfinite(total) and not 1 / 5 <= (ratio := total / main.sum()) <= 5:
            raise DesignError(
                f"With combined={self.combined}, the replicates are about {ratio:.3g} times {self.weights.name!r}. "
                "Give multipliers with combined=False, and whole weights, in the main weight's unit, with True."
            )

    def table(self, frame: pl.DataFrame) -> "ReplicateTable":
        if not isinstance(self.replicates, np.ndarray):
            return ReplicateTable(frame[list(self.replicates)])
        if len(self.replicates) != frame.height:
            raise DesignError(
                f"replicates has {len(self.replicates)} rows and the data {frame.height}. They must match."
            )
        return ReplicateTable(self.replicates)


@dataclass(frozen=True, eq=False)
class ReplicateTable:
    """The replicate columns, where the user keeps them."""

    columns: pl.DataFrame | Floats

    def read(self, replicate: int) -> Floats:
        if isinstance(self.columns, np.ndarray):
            return self.columns[:, replicate].astype(np.float64, copy=False)
        return numbers(self.columns.to_series(replicate))

    def read_all(self, order: Literal["c", "fortran"], rows: slice | Ints | None = None) -> Floats:
        part = self.columns if rows is None else self.columns[rows]
        if isinstance(part, pl.DataFrame):
            part = (part if self._dtypes == {pl.Float64} else part.cast(pl.Float64)).to_numpy(order=order)
        return part.astype(np.float64, copy=False)

    @cached_property
    def _dtypes(self) -> set[pl.DataType]:
        return set() if isinstance(self.columns, np.ndarray) else set(self.columns.dtypes)

    def extremes(self, rows: Ints) -> tuple[Floats, Floats]:
        """The least and the greatest replicate weight of some rows."""
        part = self.columns[rows]
        if isinstance(part, np.ndarray):
            return part.min(axis=1), part.max(axis=1)
        return numbers(part.min_horizontal()), numbers(part.max_horizontal())

    def looks_complete(self) -> bool:
        """Looking for NaN costs as much as an estimate, so in a large table only nulls are looked for."""
        if not all(map(is_number, self._dtypes)):
            return False
        if math.prod(self.columns.shape) <= _CHECKED_AT_ONCE:
            return math.isfinite(np.einsum("ij->", self.read_all("fortran")))
        return isinstance(self.columns, np.ndarray) or not any(self.columns.null_count().row(0))

    def check(self) -> None:
        for replicate in range(self.columns.shape[1]):
            if count := np.count_nonzero(~np.isfinite(self.read(replicate))):
                name = self.columns.columns[replicate] if isinstance(self.columns, pl.DataFrame) else replicate + 1
                raise DesignError(
                    f"The replicate weight {name!r} has {count} missing or infinite values. "
                    "If those rows are outside the replicate, fill_nan(0).fill_null(0) says so."
                )

    @cached_property
    def head(self) -> Floats:
        """Enough rows to have full rank, as a rule."""
        return self.read_all("fortran", slice(0, 2 * self.columns.shape[1]))

    def _gram(self, block: Floats) -> Floats:
        if not np.isfinite(block).all():
            self.check()
        return cross_product(block.T, block.T)

    def degrees_of_freedom(self) -> float:
        return self._rank - 1.0

    @cached_property
    def _rank(self) -> int:
        return self.span()[1]

    def span(self, gram: Floats | float = 0.0) -> tuple[Floats, int]:
        """Add to `gram` the cross-products of as few rows as have the rank of all. Gives it and its rank."""
        height, count = self.columns.shape
        block, done = self.head, 0
        while True:
            gram, done = gram + self._gram(block), done + len(block)
            if (rank := int(independent_columns(gram).sum())) == count or done >= height:
                return gram, rank
            block = self.read_all("fortran", slice(done, done + min(8 * done, max((1 << 21) // count, count))))


def supplied(
    schema: pl.DataFrame,
    weights: Any,
    replicates: Any,
    method: str,
    *,
    rho: float | None,
    scale: float | None,
    rscales: Any,
    mse: bool | None,
    combined: bool,
    df: float | None,
    sampling_fraction: Any = None,
) -> Supplied:
    method = check_method(method, _SCALES)
    check_flag("combined", combined)
    if mse is None:
        mse = method in ("acs", "successive-difference")
    check_flag("mse", mse)
    weight = resolve_one(weights, schema, "weights")
    columns = _replicate_columns(replicates, schema, weight)
    count = columns.shape[1] if isinstance(columns, np.ndarray) else len(columns)
    if not count:
        raise DesignError(f"replicates={replicates!r} selects no column. Check it against the data's column names.")
    if scale is None and rscales is None and method == "jkn":
        if combined or not schema.height:
            raise DesignError(
                "method='jkn' needs rscales=: for each replicate (n - 1) / n, with n PSUs in its stratum."
            )
        factors = columns if isinstance(columns, np.ndarray) else schema[list(columns)].max().to_numpy()
        rscales = divide(1.0, factors.max(axis=0))  # the rest of the stratum is lifted by n / (n - 1)
    if scale is None or rho is not None:
        rho = check_rho(method, rho)
    scale = _SCALES[method](count, rho or 0) if scale is None else check_number("scale", scale, 0)
    df = None if df is None else check_df(df)
    fraction = _sampling_fraction(sampling_fraction, schema)
    return Supplied(weight, columns, method, float(scale), _rscales(rscales, count), mse, combined, df, fraction)


def _sampling_fraction(given: Any, schema: pl.DataFrame) -> float | Term | None:
    if isinstance(given, Real):
        return check_number("sampling_fraction", given, 0, 1, closed=True) or None
    return None if given is None else resolve_one(given, schema, "sampling_fraction")


def check_df(df: Any) -> float:
    return math.inf if isinstance(df, float) and df == math.inf else check_number("df", df, 0)


def check_rho(method: str, rho: float | None) -> float:
    if method != "fay":
        if rho:
            raise DesignError(f"rho= belongs to Fay's method, not to {method!r}. Use method='fay', or leave out rho=.")
        return 0.0
    if rho is None:
        raise DesignError("Fay's method needs rho=, the share of its weight that a dropped PSU keeps (often 0.5).")
    return 0.0 if rho == 0 else check_number("rho", rho, 0, 1)


def _replicate_columns(replicates: Any, schema: pl.DataFrame, weight: Term) -> Sequence[str] | Floats:
    if isinstance(replicates, str) and replicates.startswith("^") and replicates.endswith("$"):
        with explained(f"replicates={replicates!r}"):
            matches = pl.Series(schema.columns, dtype=pl.String).str.contains(replicates).to_list()
        return _without_main(list(compress(schema.columns, matches)), weight)
    if isinstance(replicates, str) and replicates not in schema and "~" not in replicates:
        raise DesignError(f"replicates={replicates!r} is no column. A regex must start with ^ and end with $.")
    if getattr(replicates, "ndim", 0) == 1:  # a pandas Index or an array of names
        replicates = list(replicates)
    named = isinstance(replicates, (list, tuple)) and all(isinstance(item, (str, pl.Expr)) for item in replicates)
    if not (named or isinstance(replicates, (str, pl.Expr))):
        check_order(schema, "A matrix as replicates=")
        matrix = as_matrix(replicates, "replicates")
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise DesignError(
                "replicates must be a selector, a regex in ^...$, a list of names or a matrix of numbers."
            )
        return matrix
    return _without_main([term.column_name("replicates") for term in resolve(replicates, schema, "replicates")], weight)


def _without_main(names: list[str], weight: Term) -> list[str]:
    if weight.name in names:
        raise DesignError(
            f"replicates selects the main weight {weight.name!r} too. Narrow it, as in '^{weight.name}[0-9]+$'."
        )
    return names


def _rscales(rscales: Any, count: int) -> Floats:
    try:
        values = np.array(np.broadcast_to(1.0 if rscales is None else rscales, count), dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array([math.nan])
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise DesignError(f"rscales must be one number, or one for each of the {count} replicates, and not negative.")
    return values

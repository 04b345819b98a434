"""Multiple imputations and plausible values: the operations that complete a design in each way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from surveyframe.design.export import unused_name
from surveyframe.design.operations import Lookup, Operation
from surveyframe.design.sample import Sample
from surveyframe.errors import DesignError, LimitError, listing
from surveyframe.formula.columns import missing_count
from surveyframe.formula.expressions import column, explained
from surveyframe.formula.positions import check_order
from surveyframe.formula.terms import Terms, resolve_one, resolve_some
from surveyframe.sources.frames import collected

MAX_IMPUTATIONS = 1_000


def plausible_values(sets: Mapping[str, Terms], schema: pl.DataFrame) -> list[list[pl.Expr]]:
    """For each imputation, the expressions that give each set's name its value."""
    columns = {name: _columns(name, spec, schema) for name, spec in sets.items()}
    if len(counts := {len(own) for own in columns.values()}) > 1:
        described = ", ".join(f"{name!r} has {len(own)}" for name, own in columns.items())
        raise DesignError(f"Each set needs one column for each imputation, but {described}. Check the selections.")
    _check_count(max(counts, default=0))
    return [
        [pl.selectors.by_name(source).as_expr().alias(name) for name, source in zip(columns, sources, strict=True)]
        for sources in zip(*columns.values(), strict=True)
    ]


def _columns(name: Any, spec: Any, schema: pl.DataFrame) -> list[str]:
    if not isinstance(name, str):
        raise DesignError("A mapping goes from each new name to its columns, as in {'math': '^PV[0-9]+MATH$'}.")
    if isinstance(spec, str) and spec.startswith("^") and spec.endswith("$"):
        spec = pl.selectors.matches(spec)
    argument = f"the set {name!r}"
    return [term.column_name(argument) for term in resolve_some(spec, schema, argument)]


def _check_count(count: int) -> None:
    if count < 2:
        raise DesignError(f"Pooling needs two or more imputations, not {count}. For one, use with_columns or join.")
    if count > MAX_IMPUTATIONS:
        raise LimitError(
            f"There are {count:,} imputations; the limit is {MAX_IMPUTATIONS:,}. Check that index= numbers the "
            "imputations, and not the rows."
        )


@dataclass(frozen=True)
class Completion:
    """One imputation's columns, which replace or join the design's."""

    number: int
    values: pl.DataFrame
    #: The key; without one, the rows are the design's, in order.
    on: tuple[str, ...]
    #: The design's own variables, which are the same in every imputation.
    fixed: tuple[str, ...]

    @property
    def operation(self) -> Operation:
        return Operation(self._complete, (*self.on, *self.fixed), by_row=bool(self.on))

    def schema_after(self, schema: pl.DataFrame) -> pl.DataFrame:
        return schema.clear().with_columns(series.clear() for series in self.values if series.name not in self.on)

    def _complete(self, sample: Sample) -> Sample:
        frame = sample.data()
        completed = self._by_key(frame) if self.on else self._by_position(frame)
        for name in self.fixed:
            if not _agree(frame.get_column(name), completed.get_column(name)):
                raise DesignError(
                    f"Imputation {self.number} differs from the design in its variable {name!r}. If "
                    "its rows are in another order, name their key with on=; otherwise drop that column from it."
                )
        return sample.with_data(completed)

    def _by_position(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.values.height != frame.height:
            raise DesignError(
                f"Imputation {self.number} has {self.values.height:,} rows and the design {frame.height:,}. Give every "
                "row in the design's order, or name the column that identifies a row with on=."
            )
        return frame.with_columns(self.values.get_columns())

    def _by_key(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = tuple(name for name in self.values.columns if name not in self.on)
        try:
            return Lookup(self.values, self.on, False, names).joined(frame)
        except DesignError as error:
            raise DesignError(
                f"Imputation {self.number} lacks or repeats some of the design's values of {listing(self.on)}. It "
                "needs one row for each row of the design. Complete it, or filter the design to the rows it has."
            ) from error


def _agree(own: pl.Series, given: pl.Series) -> bool:
    """To the precision that a file written by other software keeps."""
    if not (own.dtype.is_numeric() and given.dtype.is_numeric()):
        return own.cast(pl.String).equals(given.cast(pl.String))
    return bool(own.cast(pl.Float64).is_close(given.cast(pl.Float64), rel_tol=1e-6).fill_null(False).all())


def completions(
    imputations: Any, index: Terms | None, on: Terms | None, schema: pl.DataFrame, design_columns: Iterable[str]
) -> list[Completion]:
    frames = _frames(imputations) if index is None else unstacked(collected(imputations, "imputations"), index)
    keys = () if on is None else tuple(term.column_name("on") for term in resolve_some(on, schema, "on"))
    for name in keys:
        column(frames[0], name, "the imputations")
    if not keys:
        check_order(schema, "An imputation without on=")
    fixed = tuple(name for name in design_columns if name in schema and name in frames[0] and name not in keys)
    return [Completion(number, frame, keys, fixed) for number, frame in enumerate(frames, start=1)]


def _frames(imputations: Any) -> list[pl.DataFrame]:
    if not isinstance(imputations, (list, tuple)):
        raise DesignError(
            "imputations must be a mapping from names to columns, or a list of frames. For one frame that stacks them, "
            "name the column that numbers them with index=."
        )
    _check_count(len(imputations))
    frames = [collected(frame, "imputations") for frame in imputations]
    names = [set(frame.columns) for frame in frames]
    if odd := set.union(*names) - set.intersection(*names):
        raise DesignError(f"The imputations must have the same columns, and only some have {listing(sorted(odd))}.")
    with explained("the imputations, whose columns must have the same types"):
        schema = pl.concat([frame.clear() for frame in frames], how="diagonal_relaxed").schema
        return [frame if frame.schema == schema else frame[schema.names()].cast(schema) for frame in frames]


def unstacked(stacked: pl.DataFrame, index: Terms) -> list[pl.DataFrame]:
    name = resolve_one(index, stacked, "index").column_name("index")
    if stacked.get_column(name).null_count():
        raise DesignError(f"index column {name!r} has missing values. Every row must belong to an imputation.")
    _check_count(stacked.get_column(name).n_unique())
    parts = stacked.partition_by(pl.selectors.by_name(name), as_dict=True, include_key=False)
    frames = [parts[key] for key in sorted(parts)]
    if min(parts)[0] in (0, "0") and _missing(frames[0]) > max(map(_missing, frames[1:])):
        raise DesignError(
            f"The rows with {name} = 0 look like the data before imputation, as mice and Stata store them. "
            f"Leave them out, with .filter(pl.col({name!r}) != {min(parts)[0]!r})."
        )
    return frames


def _missing(frame: pl.DataFrame) -> int:
    return sum(map(missing_count, frame))


def alike(first: Sample, other: Sample, columns: Iterable[str]) -> bool:
    """Whether two imputations have the same rows, weights and variance, and the same values in these columns."""
    if any(
        getattr(first, name) is not getattr(other, name) for name in ("weights", "variance", "domain", "frame_rows")
    ):
        return False
    return all(first.frame.get_column(name).equals(other.frame.get_column(name), check_dtypes=True) for name in columns)


def applied_to_each(operation: Operation, samples: Sequence[Sample]) -> list[Sample]:
    """A filter or a weighting step that reads no imputed column is done once, and the imputations go on sharing it."""
    first = operation.apply(samples[0])
    shared = first.frame is samples[0].frame
    return [
        first,
        *(
            replace(first, frame=other.frame)
            if shared and alike(samples[0], other, operation.reads)
            else operation.apply(other)
            for other in samples[1:]
        ),
    ]


def numbered(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each imputation's rows, after a column `imputation` with its number."""
    name = unused_name("imputation", {name for frame in frames for name in frame.columns})
    parts = [
        frame.select(pl.lit(number, pl.Int64).alias(name), pl.all()) for number, frame in enumerate(frames, start=1)
    ]
    return pl.concat(parts, how="diagonal_relaxed")

"""The sample's rows as they would be with some variables set, or nudged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, SurveyError
from surveyframe.formula import syntax
from surveyframe.formula.columns import Coded, encode, is_number, level_names, numbers
from surveyframe.formula.levels import no_level, positions
from surveyframe.formula.model_matrix import Encoder, Model, ModelData
from surveyframe.formula.predictors import Variable
from surveyframe.formula.syntax import Call, Name, Node
from surveyframe.formula.terms import of_node
from surveyframe.inference.points import points
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats

# A central difference over this share of a variable's spread is right to about ten digits.
_STEP = 1e-5
# The slopes on a step's two sides may differ by this part, whose square is then the error.
_STRAIGHT = 1e-4


class Settings(NamedTuple):
    """The values that one variable is set to in turn."""

    node: Node
    #: Text for levels, and Float64 for numbers.
    labels: pl.Series
    #: What its column is set to; None if the variable is computed, and is set itself.
    values: pl.Series | None

    @property
    def categorical(self) -> bool:
        return isinstance(self.labels.dtype, pl.String)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """The rows that a model uses."""

    right: Model
    encoder: Encoder
    frame: pl.DataFrame
    data: ModelData

    def readers(self, node: Node) -> list[Node]:
        """The model's variables that change with this one."""
        reads = set(syntax.names(node))
        return [own for own, variable in self.right.variables.items() if reads & set(variable.term.columns)]

    def _in_offset(self, node: Node) -> bool:
        return any(syntax.label(node) in term.columns for term in self.right.offsets)

    def is_categorical(self, node: Node) -> bool:
        """Whether the model takes it as levels."""
        readers = self.readers(node)
        if not readers and not self._in_offset(node):
            raise FormulaError(f"{syntax.label(node)!r} is not in the model. Add it to the formula, and fit again.")
        if not isinstance(node, Name):
            if readers != [node] or self.encoder.codings[node].levels is None:
                column = next(syntax.names(node))
                raise FormulaError(
                    f"{node.text!r} cannot be set by itself. Name its column, as in '~{column}'; for a step, compare "
                    "that column's margins() at values on either side."
                )
            return True
        dtype = self.frame.get_column(node.name).dtype
        as_factor = bool(readers) and all(_is_factor_of(own, node) for own in readers)
        return as_factor or isinstance(dtype, pl.Boolean) or not is_number(dtype)

    def settings(self, node: Node, at: Any) -> Settings:
        name, categorical = syntax.label(node), self.is_categorical(node)
        listed = None if at is None else [at] if isinstance(at, str) or not np.iterable(at) else list(at)
        if not categorical or (listed and isinstance(node, Name) and self.frame.get_column(name).dtype.is_numeric()):
            if at is None:
                raise SurveyError(f"Give the values to set {name!r} to, as in at=[10, 20], or name a categorical term.")
            chosen = pl.Series(name, points("at", at), dtype=pl.Float64)
            return Settings(node, chosen, chosen)
        values = encode(self.frame.get_column(name)).used().labels if isinstance(node, Name) else None
        names = list(self.encoder.codings[node].levels or ()) if values is None else level_names(values).to_list()
        wanted = self._in_order(node, names) if listed is None else _named(listed, names, values, name)
        labels = pl.Series(name, wanted, dtype=pl.String)
        return Settings(node, labels, None if values is None else values[[names.index(level) for level in wanted]])

    def _in_order(self, node: Node, names: Sequence[str]) -> list[str]:
        """As the model has them, with its reference first."""
        codings = (self.encoder.codings[own].levels for own in self.readers(node))
        return list(next((levels for levels in codings if levels and set(levels) == set(names)), names))

    def with_settings(self, chosen: Sequence[tuple[Settings, int]]) -> ModelData:
        height = self.data.height
        columns = {
            syntax.label(own.node): own.values.new_from_index(place, height)
            for own, place in chosen
            if own.values is not None
        }
        data = self.with_columns(columns)
        levels = {own.node: Coded(np.full(height, place), own.labels) for own, place in chosen if own.values is None}
        return replace(data, values={**data.values, **levels})

    def with_columns(self, columns: Mapping[str, pl.Series]) -> ModelData:
        frame = self.frame.with_columns(series.alias(name) for name, series in columns.items())
        changed = [node for node, variable in self.right.variables.items() if columns.keys() & variable.term.columns]
        values = {node: Variable.for_prediction(node, frame).read(frame) for node in changed}
        offset = self.data.offset
        if any(columns.keys() & term.columns for term in self.right.offsets):
            offset = np.sum([of_node(node, frame).numbers(frame) for node in self.right.algebra.offsets], axis=0)
        return replace(self.data, values={**self.data.values, **values}, offset=offset)

    def nudged(self, node: Node) -> tuple[ModelData, ModelData, Floats]:
        """The rows with a numeric column a little lower and a little higher, and the distance between the two.

        A step, as in cut(age) or floor(age), has no slope, even in a row that lies on its edge.
        """
        name, data = syntax.label(node), self.data
        smooth = [own for own in self.readers(node) if not isinstance(data.values[own], Coded)]
        if not smooth and (steps := self.readers(node)):
            raise FormulaError(f"{name!r} enters the model only in steps. Ask for the effects of '~{steps[0].text}'.")
        values = numbers(self.frame.get_column(name))
        spread = values.std() or 1.0
        step = _STEP * np.where(values == 0, spread, np.clip(np.abs(values), spread / 1000, spread))
        step = np.minimum(step, np.where(values == 0, np.inf, np.abs(values) / 1000) + spread * 1e-12)

        def around(step: Floats) -> tuple[ModelData, ModelData, Floats]:
            low, high = (self.with_columns({name: pl.Series(values + sign * step)}) for sign in (-1, 1))
            bends = [_bend(low.values[own], data.values[own], high.values[own]) for own in smooth]
            return low, high, np.max([np.zeros(len(values)), *bends], axis=0)

        low, high, bend = around(step)
        # At 0, log(income + 1) bends within a step that suits the incomes. A jump or a vertex stays at any step.
        for shorter in (step * 1e-2, step * 1e-4, step * 1e-6):
            if not (bent := bend > _STRAIGHT).any():
                break
            trial = around(np.where(bent, shorter, step))[2]
            if (better := bent & (trial < bend / 10)).any():
                low, high, bend = around(step := np.where(better, shorter, step))
        sides = {own: _without_jumps(low.values[own], data.values[own], high.values[own]) for own in smooth}
        if smooth and not self._in_offset(node) and all(np.array_equal(*pair) for pair in sides.values()):
            raise FormulaError(f"{name!r} enters the model only in steps. Compare its margins() at some values.")
        low, high = (
            replace(side, values={**data.values, **{own: pair[place] for own, pair in sides.items()}})
            for place, side in enumerate((low, high))
        )
        return low, high, (values + step) - (values - step)


def _named(listed: Sequence[Any], names: list[str], values: pl.Series | None, what: str) -> list[str]:
    """The names of the levels that a user has listed, in that order."""
    listed = list(dict.fromkeys(listed))
    places = positions(pl.Series(names, dtype=pl.String) if values is None else values, listed, what).tolist()
    if not listed:
        raise SurveyError(f"at= is empty. List some levels of {what!r}, or leave it out.")
    if absent := [value for place, value in enumerate(listed) if place not in places]:
        raise no_level(absent, names, what)
    return [names[places.index(place)] for place in range(len(listed))]


def _is_factor_of(variable: Node, column: Name) -> bool:
    while isinstance(variable, Call) and variable.function in ("factor", "as.factor", "relevel") and variable.arguments:
        variable = variable.arguments[0]
        if variable == column:
            return True
    return False


def _bend(low: Any, middle: Any, high: Any) -> Floats:
    """How much the slopes on the two sides differ, from 0 to 1; 1 where a side has no value."""
    down, up = middle - low, high - middle
    return np.where(np.isfinite(down + up), divide_or_zero(np.abs(up - down), np.abs(up) + np.abs(down)), 1)


def _without_jumps(low: Any, middle: Any, high: Any) -> tuple[Floats, Floats]:
    """Where one side jumps, it is given the other's slope."""
    down, up, least = middle - low, high - middle, middle.std() / 1000
    jumps_down, jumps_up = (
        np.abs(own) > np.maximum(100 * np.abs(other), least) for own, other in ((down, up), (up, down))
    )
    return np.where(jumps_down, middle - up, low), np.where(jumps_up, middle + down, high)

"""What a design holds, and the package's own access to it. Users see only `SurveyDesign`."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, TypeVar

import polars as pl

from surveyframe.design.deferred import Deferred, Recipe
from surveyframe.design.imputations import applied_to_each, numbered
from surveyframe.design.operations import Operation, new_columns
from surveyframe.design.population import Population
from surveyframe.design.sample import Sample
from surveyframe.design.weighting.plans import Plan
from surveyframe.errors import DesignError, SurveyError

State: TypeAlias = Sample | Deferred
D = TypeVar("D", bound="DesignParts")


class DesignParts:
    """The fields of a `SurveyDesign`, apart from the class so that its methods can use the functions below."""

    __slots__ = ("_population", "_recipe", "_states")
    #: One, or one for each imputation.
    _states: Sequence[State]
    _recipe: Recipe
    _population: Population


def assemble(cls: type[D], states: Sequence[State], recipe: Recipe, population: Population) -> D:
    design = cls.__new__(cls)
    design._states, design._recipe, design._population = states, recipe, population
    return design


def states_of(design: DesignParts) -> Sequence[State]:
    if not isinstance(design, DesignParts):
        raise SurveyError(
            f"The first argument must be a SurveyDesign, not {type(design).__name__}. "
            "Wrap the data in one, and put the formula second."
        )
    return design._states


def imputations_of(design: D) -> list[D]:
    """Each imputation as a design of its own; without any, the design itself."""
    states = states_of(design)
    return [design] if len(states) == 1 else [with_states(design, [state]) for state in states]


def rows_by_imputation(design: D, rows: Callable[[D], pl.DataFrame]) -> pl.DataFrame:
    """For what cannot be pooled: `rows(design)`, or each imputation's rows with its number."""
    frames = [rows(one) for one in imputations_of(design)]
    return frames[0] if len(frames) == 1 else numbered(frames)


def schema_of(design: DesignParts) -> pl.DataFrame:
    """A frame with the design's columns, to resolve terms against."""
    return states_of(design)[0].frame


def sample_of(design: DesignParts, columns: Iterable[str] | None, *, fixed_order: bool = False) -> Sample:
    """The sample in memory, with at least these columns (None: all). Rows that the user sees need a fixed order."""
    state, *others = states_of(design)
    if others:
        raise DesignError("This needs one data set, and the design has imputations. Do it before with_imputations.")
    return state if isinstance(state, Sample) else state.query(columns, fixed_order=fixed_order).collect()


def population_of(design: DesignParts) -> Population:
    states_of(design)  # refuses what is no design
    return design._population


def with_states(design: D, states: Sequence[State], population: Population | None = None) -> D:
    return assemble(type(design), states, design._recipe, population or design._population)


def with_sample(design: D, sample: Sample) -> D:
    return with_states(design, [sample])


def changed(design: D, operation: Operation, population: Population | None = None) -> D:
    states = states_of(design)
    samples = [state for state in states if isinstance(state, Sample)]
    lazy = [state.then(operation) for state in states if isinstance(state, Deferred)]
    return with_states(design, lazy or applied_to_each(operation, samples), population)


def weighted(design: D, plan: Plan) -> D:
    result = changed(design, plan.operation)
    sample_of(imputations_of(result)[0], ())  # so that a lazy design refuses a target now, and not at some later verb
    return result


def with_new_columns(design: D, exprs: Sequence[Sequence[pl.Expr]]) -> D:
    """`exprs` has a list for each imputation."""
    states: list[State] = []
    for state, own in zip(design._states, exprs, strict=True):
        columns, schema = new_columns(own, state.frame)
        states.append(state.then(columns, schema) if isinstance(state, Deferred) else columns.operation.apply(state))
    replaced = columns.writes.intersection(schema_of(design).columns)
    return with_states(design, states, design._population.changing(replaced))


def widened(state: State, operation: Operation, schema_after: Callable[[pl.DataFrame], pl.DataFrame]) -> State:
    """The state after an operation that adds columns."""
    return state.then(operation, schema_after(state.frame)) if isinstance(state, Deferred) else operation.apply(state)


def paired_states(design: DesignParts, count: int) -> list[State]:
    """A state for each of so many new imputations, which go with any earlier ones in order."""
    states = list(design._states)
    if len(states) not in (1, count):
        raise DesignError(f"The design has {len(states)} imputations, and these are {count}. Give as many.")
    return states * count if len(states) == 1 else states

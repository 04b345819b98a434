"""From a frame's design variables to its weights and stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design import variables
from surveyframe.design.batching import Batching, OfStages
from surveyframe.design.joint_matrix import in_unit_order
from surveyframe.design.sample import Sample
from surveyframe.design.variables import TOLERANCE
from surveyframe.errors import DesignError, listing
from surveyframe.formula.columns import level_names
from surveyframe.formula.terms import Term
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import CountedNesting, Nesting
from surveyframe.numerics.groups import any_by, compact, cross, sum_by
from surveyframe.variance.joint import Joint
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.stages import Sampling, Stage


@dataclass(frozen=True, eq=False)
class Structure:
    """The arguments of `SurveyDesign`, as terms."""

    ids: Sequence[Term] = ()
    strata: Sequence[Term] = ()
    weights: Term | None = None
    probs: Sequence[Term] = ()
    fpc: Sequence[Term] = ()
    beta: Term | None = None
    joint: Joint | None = None
    lonely_psu: str = "fail"
    #: N, where the population alone describes a simple random sample.
    population_size: int | None = None

    @property
    def terms(self) -> list[Term]:
        return [*self.ids, *self.strata, *self.probs, *self.fpc, *filter(None, (self.weights, self.beta))]

    @property
    def weights_by_row(self) -> bool:
        """Whether a row's weight can be known without counting the sample."""
        return self.weights is not None or bool(self.probs)

    def in_batches(self) -> Batching | None:
        """None if it needs all the rows at once."""
        return OfStages.of(self)

    def build(self, frame: pl.DataFrame, sizes: Floats | None = None) -> Sample:
        """The sample in `frame`. Without clusters, `sizes` may say how many sampled rows each row stands for."""
        if not frame.height:
            raise DesignError("The data have no rows. A design needs at least one.")
        probs = [variables.read_probs(term, frame) for term in self.probs]
        stages = self._stages(frame, probs, sizes)
        joint = self.joint
        if joint is not None:
            joint, stages[0] = self._first_stage_joint(joint, frame, stages[0])
        weights = self._weights(frame, probs, stages)
        return Sample(frame, weights, Linearized(Sampling(tuple(stages), self.lonely_psu, joint)))

    def _stages(self, frame: pl.DataFrame, probs: Sequence[Floats], sizes: Floats | None) -> list[Stage]:
        ids = [variables.read_ids(term, frame, "ids") for term in self.ids]
        strata = [variables.read_ids(term, frame, "strata") for term in self.strata]
        stages: list[Stage] = []
        for index in range(max(len(ids), 1)):
            if stages and stages[-1].fraction is None and self.joint is None:
                break  # a stage drawn with replacement holds the variance of all later ones
            own_strata = strata[index] if index < len(strata) else None
            parent = stages[-1].rows if stages else None
            rows, nesting, parents = nest(frame.height, parent, own_strata, ids[index] if ids else None)
            if sizes is not None:
                nesting = CountedNesting(nesting.codes, nesting.size, sum_by(nesting.codes, sizes, nesting.size))
            named_by = [*self.strata[: index + 1], *self.ids[:index]]
            stage = Stage(rows, nesting, parents, None, partial(describe_strata, frame, named_by, rows, nesting))
            stages.append(replace(stage, fraction=self._fraction(frame, index, stage, probs)))
        return stages

    def _fraction(self, frame: pl.DataFrame, index: int, stage: Stage, probs: Sequence[Floats]) -> Floats | None:
        if self.joint is not None and len(probs) == max(len(self.ids), 1) and (not index or index >= len(self.fpc)):
            return _by_unit(probs[index], stage, self.probs[index].name)
        if index < len(self.fpc):
            term = self.fpc[index]
            return _fractions(variables.read_fpc(term, frame), stage, term.name, unequal=self.joint is not None)
        if self.population_size is not None:
            check_population(self.population_size, int(stage.strata.counts[0]))
            return np.full(stage.size, stage.strata.counts[0] / self.population_size)
        return None

    def _first_stage_joint(self, joint: Joint, frame: pl.DataFrame, stage: Stage) -> tuple[Joint, Stage]:
        probs = stage.fraction
        if joint.rule == "matrix":
            joint = replace(joint, matrix=in_unit_order(joint.matrix, stage, probs))
            probs = np.minimum(joint.matrix.diagonal(), 1)
        elif probs is None:
            if self.weights is None or len(self.ids) > 1:
                raise DesignError("joint= needs inclusion probabilities. Give probs=, with one term for each stage.")
            weights = _by_unit(variables.read_weights(self.weights, frame), stage, self.weights.name)
            if weights.min() < 1 - TOLERANCE:
                raise DesignError(
                    f"With joint=, weights under 1 in {self.weights.name!r} are no 1/probability. Give probs=."
                )
            probs = np.minimum(1 / weights, 1)
        if self.beta is not None:
            joint = replace(joint, beta=_by_unit(variables.read_beta(self.beta, frame), stage, self.beta.name))
        return joint, replace(stage, fraction=probs)

    def _weights(self, frame: pl.DataFrame, probs: Sequence[Floats], stages: Sequence[Stage]) -> Floats:
        if self.weights is not None:
            return variables.read_weights(self.weights, frame)
        if probs:
            return 1 / math.prod(probs[1:], start=probs[0])
        weights = np.ones(frame.height)
        if stages[0].fraction is None:
            return weights
        for stage in stages:
            if stage.fraction is None or not stage.fraction.all():
                raise DesignError("The fpc does not give every stage's sampling fraction, so give weights= or probs=.")
            weights /= stage.at_rows(stage.fraction)
        return weights


def check_population(size: int, sampled: int) -> None:
    if size < sampled:
        raise DesignError(
            f"The population has {size} units, fewer than the {sampled} sampled. "
            "population= must cover every unit, the sampled ones included."
        )


def nest(
    height: int, parent: Nesting | None, strata: tuple[Ints, int] | None, ids: tuple[Ints, int] | None
) -> tuple[Nesting | None, Nesting, Nesting]:
    """Each row's unit, each unit's stratum and each stratum's parent. Ids count only within their stratum."""
    parent_count = 1 if parent is None else parent.size
    owners: Ints | None = None
    if parent is not None and strata is not None:
        codes, owners, _ = cross(parent.codes, parent.size, *strata)
        strata = codes, len(owners)
    elif parent is not None:
        strata, owners = (parent.codes, parent.size), np.arange(parent.size)
    rows = None
    if ids is not None and strata is not None:
        codes, unit_strata, _ = cross(*strata, *ids)
        rows, strata = Nesting(codes, len(unit_strata)), (unit_strata, strata[1])
    elif ids is not None:
        codes, used = compact(*ids)
        rows = Nesting(codes, len(used))
    if strata is None:
        nesting = Nesting(np.zeros(height if rows is None else rows.size, dtype=np.intp), 1)
    else:
        codes, used = compact(*strata)
        nesting = Nesting(codes, len(used))
    return rows, nesting, Nesting(np.zeros(nesting.size, dtype=np.intp) if owners is None else owners, parent_count)


def describe_strata(
    frame: pl.DataFrame, terms: Sequence[Term], rows: Nesting | None, strata: Nesting, wanted: Ints
) -> list[Any]:
    codes = strata.codes if rows is None else strata.codes[rows.codes]
    examples = any_by(codes, np.arange(len(codes)), strata.size)[wanted]
    parts = [[f"{term.name} = {value}" for value in level_names(term.series(frame)[examples])] for term in terms]
    return [", ".join(names) for names in zip(*parts, strict=True)] if parts else ["the whole sample"]


def _constant(values: Floats, nesting: Nesting) -> tuple[Floats, Ints]:
    """A value for each group, and the groups in which the values differ."""
    picked = any_by(nesting.codes, values, nesting.size)
    spread = picked.take(nesting.codes)
    differs = np.flatnonzero(spread != values)
    differs = differs[~np.isclose(spread[differs], values[differs], rtol=TOLERANCE, atol=0)]
    return picked, np.unique(nesting.codes[differs]) if len(differs) else differs


def _by_unit(values: Floats, stage: Stage, name: str) -> Floats:
    if stage.rows is None:
        return values
    picked, varying = _constant(values, stage.rows)
    if len(varying):
        raise DesignError(
            f"{name!r} differs between the rows of one cluster, in {len(varying)} clusters. It must describe the "
            "cluster; if rows were drawn within clusters, give ids= and probs= or fpc= a term for each stage."
        )
    return picked


def _fractions(values: Floats, stage: Stage, name: str, *, unequal: bool) -> Floats:
    """Sampling fractions by unit, from an fpc column of population sizes or of fractions."""
    values, strata = _by_unit(values, stage, name), stage.strata
    are_sizes = values.max() > 1 + TOLERANCE
    if unequal and not are_sizes:
        return np.minimum(values, 1)
    values, varying = _constant(values, strata)
    if len(varying):
        raise DesignError(
            f"fpc column {name!r} varies within {listing(stage.describe(varying[:9]))}. Give each stratum one value; "
            "for unequal probabilities add joint='brewer'."
        )
    if are_sizes:
        if len(short := np.flatnonzero(values < strata.counts * (1 - TOLERANCE))):
            raise DesignError(
                f"fpc column {name!r} is less than the number sampled in {listing(stage.describe(short[:9]))}. "
                "Give either population sizes or sampling fractions."
            )
        values = strata.counts / values
    return np.where(values > 1 - TOLERANCE / 5, 1, values)[strata.codes]

"""Drawing a second phase from the sample's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from surveyframe.design import operations, variables
from surveyframe.design.sample import Sample
from surveyframe.design.structure import describe_strata, nest
from surveyframe.design.weighting.plans import Plan, over_sample, reached, read_status
from surveyframe.errors import DesignError, listing
from surveyframe.formula.terms import Term, Terms, resolve, resolve_one
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.cells import Nesting
from surveyframe.numerics.groups import any_by, cross
from surveyframe.variance.phases import Blocks, Phase
from surveyframe.variance.rows import Rows
from surveyframe.variance.stages import Sampling, Stage
from surveyframe.variance.steps import Replicate, Step


@dataclass(frozen=True, eq=False)
class TwoPhase(Plan):
    """The first of the `terms` says which rows were taken."""

    ids: Term | None
    strata: Sequence[Term]
    probs: Term | None

    @classmethod
    def of(
        cls, schema: pl.DataFrame, condition: Terms, ids: Terms | None, strata: Terms | None, probs: Terms | None
    ) -> "TwoPhase":
        id_terms, strata_terms = resolve(ids, schema, "ids"), resolve(strata, schema, "strata")
        if len(id_terms) > 1:
            raise DesignError("A phase has one stage, so ids= takes one term. Call two_phase again for the next stage.")
        chances = [] if probs is None else [resolve_one(probs, schema, "probs")]
        terms = [resolve_condition(condition, schema), *id_terms, *strata_terms, *chances]
        return cls(terms, next(iter(id_terms), None), strata_terms, next(iter(chances), None))

    def step(self, sample: Sample) -> Step:
        rows, frame, *_ = reached(sample, self.columns)
        status = self.terms[0]
        by_row = read_status(status, frame, "Say for each whether the second phase took it, as with fill_null(False).")
        if not by_row.any():
            raise DesignError(f"{status.name!r} is true in no row, so the second phase is empty. Check the condition.")
        stage = self._stage(frame)
        taken = self._by_unit(by_row, stage, status.name)
        if self.probs is None:
            chance, fixed = _shares(stage, taken)[stage.strata.codes], np.ones(stage.strata.size, dtype=np.bool_)
        else:
            chance, fixed = self._given(self.probs, frame, stage, by_row, taken)
        sampling = sample.variance.sampling
        return SecondPhase(rows, stage, taken, chance, fixed, sample.weights).checked(
            "fail" if sampling is None else sampling.lonely_psu
        )

    def _stage(self, frame: pl.DataFrame) -> Stage:
        strata: tuple[Ints, int] | None = None
        for term in self.strata:
            own = variables.read_ids(term, frame, "strata")
            if strata is not None:
                codes, outer, _ = cross(*strata, *own)
                own = codes, len(outer)
            strata = own
        ids = None if self.ids is None else variables.read_ids(self.ids, frame, "ids")
        units, nesting, parents = nest(frame.height, None, strata, ids)
        return Stage(units, nesting, parents, None, partial(describe_strata, frame, self.strata, units, nesting))

    def _by_unit(self, values: Floats | Bools, stage: Stage, name: str) -> Floats:
        values = values.astype(np.float64, copy=False)
        if stage.rows is None:
            return values
        picked = any_by(stage.rows.codes, values, stage.size)
        if not np.allclose(stage.at_rows(picked), values, rtol=variables.TOLERANCE, atol=0, equal_nan=True):
            assert self.ids is not None
            raise DesignError(
                f"{name!r} differs between the rows of one {self.ids.name!r}, though the second phase takes those "
                "whole. If it drew rows within them, call two_phase twice: for the clusters, and then for the rows."
            )
        return picked

    def _given(self, term: Term, frame: pl.DataFrame, stage: Stage, rows: Bools, taken: Floats) -> tuple[Floats, Bools]:
        """The user's probabilities, and by stratum whether they can have fixed the number taken."""
        variables.read_probs(term, frame.filter(pl.Series(rows)))
        chance, strata = np.minimum(self._by_unit(term.numbers(frame), stage, term.name), 1), stage.strata
        counts = strata.sum(taken)
        # Files often give the probability only for the units taken, whose harmonic mean estimates the others'.
        typical = divide_or_zero(counts, strata.sum(taken / np.where(taken, chance, 1)))
        chance = np.where(chance > 0, chance, typical[strata.codes])
        return chance, np.abs(strata.sum(chance) - counts) < np.maximum(1, 0.002 * counts)


def resolve_condition(condition: Terms, schema: pl.DataFrame) -> Term:
    """As `filter` reads it, so that "~age >= 65" needs no I()."""
    (term, *others) = operations.condition([condition], {}, schema).terms
    if others:
        raise DesignError("two_phase takes one condition. Join several with &.")
    return term


def _shares(stage: Stage, taken: Floats) -> Floats:
    shares = stage.strata.sum(taken) / stage.strata.counts
    if len(empty := np.flatnonzero(shares == 0)):
        raise DesignError(
            f"The second phase took nobody in {listing(stage.describe(empty[:9]))}, so nobody can stand for them. "
            "Merge those strata with others, or filter the design to the rows that could be taken."
        )
    return shares


@dataclass(frozen=True, eq=False)
class SecondPhase(Step):
    rows: Rows
    #: The strata and units of `rows`, taken or not.
    stage: Stage
    #: By unit: 1 or 0, and the chance of 1.
    taken: Floats
    chance: Floats
    #: By stratum: the number taken was fixed. Otherwise units count as drawn independently.
    fixed: Bools
    #: The first phase's weights, for the whole sample.
    before: Floats
    name = "two_phase"
    subsamples = True

    @cached_property
    def _drawn(self) -> Floats:
        """By stratum, the units taken that might not have been."""
        return self.stage.strata.sum(self.taken * (self.chance < 1))

    def checked(self, lonely_psu: str) -> "SecondPhase":
        lonely = self.fixed & (self._drawn == 1)
        if lonely.any() and lonely_psu == "fail":
            named = listing(self.stage.describe(np.flatnonzero(lonely)[:9]))
            raise DesignError(
                f"The second phase took only one unit in {named}, so its variance there is unknown. Merge each such "
                "stratum with a neighbour, or give the design lonely_psu='adjust'."
            )
        # In a stratum of fixed size it adds no variance; counted as drawn independently, it adds its square.
        return self if lonely_psu in ("remove", "certainty") else replace(self, fixed=self.fixed & ~lonely)

    def _over_sample(self, by_unit: Floats, outside: float) -> Floats:
        return self.rows.padded(self.stage.at_rows(by_unit), outside)

    @cached_property
    def kept(self) -> Bools:
        return self._factors != 0

    @cached_property
    def _factors(self) -> Floats:
        return self._over_sample(divide_or_zero(self.taken, self.chance), 1)

    def _mean_by_unit(self, values: Floats) -> Floats:
        units, values = self.stage.rows, self.rows.pick(values)
        return values if units is None else units.sum(values) / units.counts

    def solve(self, weights: Floats, replicate: Replicate | None) -> Floats | None:
        """By stratum, what corrects the probabilities for the replicate's own counts of units."""
        if replicate is None:
            return None
        # A replicate that splits units has no count of them.
        copies = replicate.copies() if replicate.overlap == "within" else np.ones(len(weights))
        strata, chance = self.stage.strata, self.chance * (self.chance < 1)
        offered = divide_or_zero(strata.sum(self._mean_by_unit(copies) * chance), strata.sum(chance))
        taken = strata.sum(self._mean_by_unit(copies * replicate.second_phase()) * self.taken * (chance > 0))
        return np.where(self.fixed & (taken > 0), divide_or_zero(offered * self._drawn, taken), 1)

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Floats | None) -> Floats:
        if replicate is None or solution is None:
            return weights * self._factors
        if replicate.overlap == "around":
            # Redrawing the units gives the phase's whole variance, so the PSUs within them must not give it again.
            weights = self.before + (weights - self.before) * np.sqrt(self._over_sample(self.chance, 1))
        recount = self._over_sample(np.where(self.chance < 1, solution[self.stage.strata.codes], 1), 1)
        return weights * self._factors * recount * replicate.second_phase()

    def phase(self, solution: Floats | None) -> Phase:
        """Within a stratum of fixed size, Hájek's (1964) formula, which is exact for equal probabilities."""
        strata, drawn = self.stage.strata, self._drawn
        inflation = np.where(self.fixed, divide_or_zero(drawn, drawn - 1), 1)
        scale = (1 - self.chance) * inflation[strata.codes]
        inverse = self.fixed * divide_or_zero(1.0, strata.sum(scale * self.taken))
        common = any_by(strata.codes, scale, strata.size)
        groups = over_sample(self.rows, self.stage.at_rows(strata.codes), strata.size)
        by_row = self._over_sample(scale, 0)
        if np.array_equal(common[strata.codes], scale):
            centring = Blocks(groups, np.append(-inverse * common**2, 0)[groups.codes])
        else:
            centring = Blocks(groups, np.append(-inverse, 0)[groups.codes], by_row)
        chance, units = self._over_sample(self.chance, 1), self.stage.rows
        if units is None:
            stage = Stage(None, groups, Nesting(np.zeros(groups.size, dtype=np.intp), 1), chance, self.stage.describe)
        else:
            units = over_sample(self.rows, units.codes, units.size)
            nesting = Nesting(np.append(strata.codes, strata.size), groups.size)
            stage = Stage(units, nesting, self.stage.parents, np.append(self.chance, 1), self.stage.describe)
        return Phase(units, chance, by_row, centring, Sampling((stage,)))

"""Drawing a sample from a population frame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from surveyframe.design.access import assemble
from surveyframe.design.inclusion import proportional
from surveyframe.design.population import Population
from surveyframe.design.sample import Sample
from surveyframe.design.selection import SELECTORS
from surveyframe.design.structure import Structure
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import DesignError, check_choice, check_count, listing
from surveyframe.formula.columns import encode, level_name, level_names
from surveyframe.formula.terms import Term, Terms, resolve_one
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Bools, Floats, Seed, generator
from surveyframe.sources.frames import as_mapping, collected
from surveyframe.variance.joint import Joint
from surveyframe.variance.linearized import Linearized
from surveyframe.variance.stages import Sampling, Stage


@public
def draw(
    population: Any,
    n: int | Mapping[Any, int],
    *,
    method: Literal["srs", "systematic", "hartley-rao", "sampford", "poisson"] = "srs",
    size: Terms | None = None,
    strata: Terms | None = None,
    cluster: Terms | None = None,
    seed: Seed = None,
) -> SurveyDesign:
    """Draw a sample without replacement. R: `sampling::strata`, `cluster` and the `UP` functions.

    Args:
        population: A frame with a row for each unit.
        n: How many units (clusters, if there are any) to draw in each stratum, or a mapping from stratum to that
            number. For "poisson" it is the expected number.
        method: "srs", "systematic" (in the frame's order), "hartley-rao", "sampford" or "poisson".
        size: Draw in proportion to this. A cluster's size is the sum of its rows'.
        strata: Draw within these.
        cluster: Draw these whole.

    Returns:
        A `SurveyDesign` of the rows drawn, which knows its probabilities, its joint-inclusion rule and its population
        frame.

    See Also:
        `inclusion_probs`, `joint_probs`, `simulate`

    Examples:
        >>> from surveyframe import datasets, draw
        >>> design = draw(datasets.gambling(), 37, method="hartley-rao", size="~x", seed=1)
        >>> design.data.height, design.df
        (37, 36)
    """
    check_choice("method", method, SELECTORS)
    if method == "srs" and size is not None:
        raise DesignError("method='srs' gives every unit the same chance. With size=, use method='hartley-rao'.")
    frame = collected(population, "population")
    ids = [] if cluster is None else [resolve_one(cluster, frame, "cluster")]
    recipe = Structure(ids, [] if strata is None else [resolve_one(strata, frame, "strata")])
    units = _first_stage(recipe, frame)
    probs = _probabilities(frame, units, _wanted(as_mapping(n), frame, recipe, units), size)
    chosen = _select(method, probs, units, seed)
    rows = np.flatnonzero(units.at_rows(chosen))
    if not len(rows):
        raise DesignError("The Poisson sample came out empty. Use a larger n, or another seed.")
    data = frame[rows]
    stage = replace(_first_stage(recipe, data), fraction=probs[chosen])
    joint = None
    if method == "poisson":
        joint = Joint("poisson", "ht")
    elif size is not None:
        squares = units.strata.sum(np.where(probs < 1, probs**2, 0))[np.unique(units.strata.codes[chosen])]
        joint = Joint("hartley-rao", "yg", population_squares=squares)
    sample = Sample(data, 1 / stage.at_rows(probs[chosen]), Linearized(Sampling((stage,), "fail", joint)))
    return assemble(SurveyDesign, [sample], recipe, Population(frame))


def _first_stage(recipe: Structure, frame: pl.DataFrame) -> Stage:
    sampling = recipe.build(frame).variance.sampling
    assert sampling is not None
    return sampling.stages[0]


def _select(method: str, probs: Floats, units: Stage, seed: Seed) -> Bools:
    if units.rows is None:
        return SELECTORS[method](probs, units.strata, generator(seed))
    order = np.argsort(np.unique(units.rows.codes, return_index=True)[1])  # systematic sampling follows the frame
    chosen = np.empty(units.size, dtype=np.bool_)
    chosen[order] = SELECTORS[method](
        probs[order], replace(units.strata, codes=units.strata.codes[order]), generator(seed)
    )
    return chosen


def _wanted(n: Any, frame: pl.DataFrame, recipe: Structure, units: Stage) -> Floats:
    if not isinstance(n, Mapping):
        wanted = np.full(units.strata.size, float(check_count("n", n)))
    elif not recipe.strata:
        raise DesignError("n is a mapping by stratum, so name the strata with strata=.")
    else:
        wanted = _by_stratum(n, recipe.strata[0], frame)
    if len(short := np.flatnonzero(wanted > units.strata.counts)):
        raise DesignError(
            f"n is larger than the number of units in {listing(units.describe(short[:9]))}, the first of which has "
            f"{units.strata.counts[short[0]]:.0f}. Ask for at most that; n may map each stratum to its own number."
        )
    return wanted


def _by_stratum(n: Mapping[Any, int], term: Term, frame: pl.DataFrame) -> Floats:
    names = level_names(encode(term.series(frame)).used().labels).to_list()
    given = {level_name(key): float(check_count(f"n[{key!r}]", count)) for key, count in n.items()}
    if unmatched := sorted(given.keys() ^ set(names)):
        raise DesignError(
            f"n must have one entry for each stratum of {term.name!r}. These differ: {listing(unmatched)}."
        )
    return np.array([given[name] for name in names])


def _probabilities(frame: pl.DataFrame, units: Stage, wanted: Floats, size: Terms | None) -> Floats:
    if size is None:
        return (wanted / units.strata.counts)[units.strata.codes]
    term = resolve_one(size, frame, "size")
    sizes = term.numbers(frame)
    if units.rows is not None and (sizes >= 0).all():
        sizes = units.rows.sum(sizes)
    if count := np.count_nonzero(~(sizes > 0)):
        raise DesignError(
            f"size column {term.name!r} is missing or not positive for {count} units, which could never be drawn. "
            "Give them a size, or leave them out of the population."
        )
    return proportional(sizes, units.strata, wanted)

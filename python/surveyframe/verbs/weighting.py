"""The weighting verbs. Each gives a design whose standard errors account for the step."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.design.operations import Operation
from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign, changed, population_of, sample_of, schema_of
from surveyframe.design.weighting import auxiliaries, calibration
from surveyframe.design.weighting.cells import PostStrata, ResponseCells, over_sample
from surveyframe.design.weighting.propensity import Propensity
from surveyframe.design.weighting.targets import Margin
from surveyframe.design.weighting.totals import cell_totals, margin_terms, margin_totals
from surveyframe.design.weighting.trimming import Trimming
from surveyframe.errors import ConvergenceError, SurveyError, check_choice, check_number, listing
from surveyframe.formula.columns import combine, level_names
from surveyframe.formula.model_matrix import Model
from surveyframe.formula.terms import Term, Terms, columns_of, of_node, resolve, resolve_some, two_sided
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import sum_by
from surveyframe.statistics.glm.basis import find_basis
from surveyframe.statistics.glm.families import Family
from surveyframe.statistics.glm.fitting import Problem
from surveyframe.variance.base import Step
from surveyframe.variance.rows import Rows

_UNBOUNDED = (-math.inf, math.inf)


def post_stratify(design: SurveyDesign, formula: Terms, *, totals: Any = None) -> SurveyDesign:
    """Scale the weights to the population's count in each cell of the terms. R: `postStratify`.

    `totals` is a frame of cells with their counts in a column `total`, a mapping from levels (tuples of them, for
    several terms) to counts, or a population frame to count. The default is the design's own population frame.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, post_stratify
        >>> design = SurveyDesign(pl.DataFrame({"sex": ["f", "f", "m"]}))
        >>> post_stratify(design, "~sex", totals={"f": 50, "m": 40}).weights.to_list()
        [25.0, 25.0, 40.0]
    """
    terms = resolve_some(formula, schema_of(design))
    wanted = cell_totals(formula, terms, totals, population_of(design))

    def step(rows: Rows, frame: pl.DataFrame) -> Step:
        margin = Margin.read(terms, frame, "the sample", all_categorical=True)
        cells = over_sample(rows, margin.codes, len(margin.cells))
        return PostStrata("post_stratify", cells, margin.describe_codes, margin.match(wanted(margin, len(rows))))

    return _weighted(design, terms, step)


def rake(
    design: SurveyDesign, formula: Terms, *, totals: Any = None, bounds: tuple[float, float] | None = None
) -> SurveyDesign:
    """Scale the weights until each term's levels have their population counts. R: `rake`, run to convergence.

    `totals` maps each term to a mapping from its levels to counts, or is a population frame; the default is the
    design's own. `bounds` limits final over starting weight.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, rake
        >>> design = SurveyDesign(pl.DataFrame({"sex": list("ffmm"), "age": ["young", "old"] * 2}))
        >>> totals = {"sex": {"f": 60, "m": 40}, "age": {"young": 25, "old": 75}}
        >>> rake(design, "~sex + age", totals=totals).weights.round(6).to_list()
        [15.0, 45.0, 10.0, 30.0]
    """
    return _calibrated(design, "rake", formula, totals, "raking", bounds)


def calibrate(
    design: SurveyDesign,
    formula: Terms,
    *,
    totals: Any = None,
    method: str = "linear",
    bounds: tuple[float, float] | None = None,
) -> SurveyDesign:
    """Move the weights as little as will reproduce known totals. R: `calibrate`.

    Args:
        design: The sample.
        formula: The auxiliaries. A numeric term has one total, and a categorical one a count for each level. As in a
            model, `a:b` crosses terms and `- 1` leaves out the population size.
        totals: A mapping from each term's name to its total or its levels' counts, with the key "Intercept" for the
            population size if no categorical gives it; or a population frame. The default is the design's own.
        method: "linear" (which can give negative weights), "raking", or "logit" (which needs `bounds`).
        bounds: The least and greatest ratio of final to starting weight.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, calibrate
        >>> design = SurveyDesign(pl.DataFrame({"x": [1, 2, 3]}))
        >>> calibrate(design, "~x", totals={"Intercept": 30, "x": 64}).weights.round(6).to_list()
        [8.0, 10.0, 12.0]
    """
    check_choice("method", method, calibration.METHODS)
    return _calibrated(design, "calibrate", formula, totals, method, bounds)


def trim_weights(design: SurveyDesign, *, lower: float | None = None, upper: float | None = None) -> SurveyDesign:
    """Cut the weights to the bounds, sharing the difference equally among the rest. R: `trimWeights(strict=TRUE)`.

    The total is kept, and zero weights stay zero.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, trim_weights
        >>> trim_weights(SurveyDesign(pl.DataFrame({"w": [1, 2, 9]}), weights="~w"), upper=5).weights.to_list()
        [3.0, 4.0, 5.0]
    """
    low = -math.inf if lower is None else check_number("lower", lower, closed=True)
    high = math.inf if upper is None else check_number("upper", upper, low, closed=True)
    if lower is None and upper is None:
        raise SurveyError("trim_weights needs lower=, upper= or both.")

    def step(rows: Rows, frame: pl.DataFrame) -> Step:
        return Trimming("trim_weights", np.arange(len(rows)) if rows.index is None else rows.index, low, high)

    return _weighted(design, [], step)


def standardize(
    design: SurveyDesign, formula: Terms, *, over: Terms | None = None, shares: Mapping[Any, float]
) -> SurveyDesign:
    """Give each group of `over` the same mix of a term's levels, as in age standardization. R: `svystandardize`.

    `shares` maps levels to shares or counts. Each group keeps its total weight. Filter the design to the rows that have
    the outcome first, or their mix will not be the standard one.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, standardize
        >>> design = SurveyDesign(pl.DataFrame({"age": ["young"] * 3 + ["old"]}))
        >>> standardize(design, "~age", shares={"young": 0.5, "old": 0.5}).weights.round(3).to_list()
        [0.667, 0.667, 0.667, 2.0]
    """
    terms, groups = resolve_some(formula, schema_of(design)), resolve(over, schema_of(design), "over")

    def step(rows: Rows, frame: pl.DataFrame) -> Step:
        margin = Margin.read(terms, frame, "the sample", all_categorical=True)
        mix = margin.match(margin.given(shares, "shares"), "shares")
        codes, labels = combine([term.coded(frame) for term in groups]) if groups else (np.zeros_like(margin.codes), [])
        sizes = sum_by(codes, rows.weights, len(labels[0]) if labels else 1)

        def describe(cells: Ints) -> list[str]:
            group, level = np.divmod(cells, len(mix))
            parts = [[f"{series.name} = {name}" for name in level_names(series[group])] for series in labels]
            return [", ".join(names) for names in zip(*parts, margin.describe_codes(level), strict=True)]

        if len(sizes) * len(mix) > 2 * len(rows):
            raise ConvergenceError(f"Most groups of over= lack some level of {margin.name!r}. Merge groups or levels.")
        cells = over_sample(rows, codes * len(mix) + margin.codes, len(sizes) * len(mix))
        return PostStrata("standardize", cells, describe, np.outer(sizes, mix / mix.sum()).ravel())

    return _weighted(design, [*terms, *groups], step)


def adjust_nonresponse(design: SurveyDesign, formula: str, *, method: str = "cells") -> SurveyDesign:
    """Move nonrespondents' weight to respondents who are like them.

    The left side of `formula` says who responded. "cells" divides by the weighted response rate in each cell of the
    terms, and "propensity" by the chance that a weighted logistic regression fits. Nonrespondents stay in the design
    with the weight 0.

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, adjust_nonresponse
        >>> design = SurveyDesign(pl.DataFrame({"area": list("aabb"), "responded": [True, False, True, True]}))
        >>> adjust_nonresponse(design, "responded ~ area").weights.to_list()
        [2.0, 0.0, 1.0, 1.0]
    """
    check_choice("method", method, ("cells", "propensity"))
    left, right = two_sided(formula)
    status, model = of_node(left, schema_of(design)), Model.of(left, right, schema_of(design))

    def by_cells(rows: Rows, frame: pl.DataFrame) -> Step:
        margin = Margin.read(model.terms, frame, "the sample", all_categorical=True)
        responded = rows.padded(_responded(status, frame) == 1, True)
        cells = over_sample(rows, margin.codes, len(margin.cells))
        return ResponseCells("adjust_nonresponse", cells, margin.describe_codes, responded)

    def by_propensity(rows: Rows, frame: pl.DataFrame) -> Step:
        data = model.read(frame)
        for name, absent in data.missing.items():
            raise SurveyError(f"{name!r} has {absent.sum()} missing values. Use terms known for nonrespondents too.")
        matrix = model.learn(data, None).matrix(data)
        matrix = find_basis(matrix, rows.weights).working(matrix)
        problem = Problem(Family.of("binomial", None), matrix, _responded(status, frame), rows.weights, data.offset)
        return Propensity("adjust_nonresponse", formula, rows, problem)

    return _weighted(design, [status, *model.terms], by_cells if method == "cells" else by_propensity)


def _responded(term: Term, frame: pl.DataFrame) -> Floats:
    values = term.numbers(frame)
    if len(other := values[(values != 0) & (values != 1)]):
        found = listing("missing" if math.isnan(value) else value for value in np.unique(other).tolist())
        raise SurveyError(
            f"{term.name!r} must be true or false (1 or 0) in every row, and {len(other)} are {found}. "
            "Decide whether those responded, or filter out the ineligible."
        )
    return values


def _calibrated(design: SurveyDesign, name: str, formula: Terms, totals: Any, method: str, bounds: Any) -> SurveyDesign:
    limits, categorical = _bounds(bounds, method), name == "rake"
    crossed = margin_terms(formula, schema_of(design), intercept=not categorical)
    wanted = margin_totals(formula, crossed, totals, population_of(design), all_categorical=categorical)

    def step(rows: Rows, frame: pl.DataFrame) -> Step:
        margins = [Margin.read(terms, frame, "the sample", all_categorical=categorical) for terms in crossed]
        pairs = [(margin, found) for margin, found in zip(margins, wanted(margins, len(rows)), strict=True) if found]
        return auxiliaries.calibration(
            name, rows, [m for m, _ in pairs], [m.match(found) for m, found in pairs], method, limits
        )

    return _weighted(design, [term for terms in crossed for term in terms], step)


def _bounds(bounds: Any, method: str) -> tuple[float, float]:
    if bounds is None and method != "logit":
        return _UNBOUNDED
    if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
        raise SurveyError(
            f"method={method!r} needs bounds=(low, high) on final over starting weight, such as (0.5, 2)."
        )
    if method == "logit":
        return check_number("The lower of the bounds", bounds[0], high=1), check_number(
            "The upper of the bounds", bounds[1], 1
        )
    low = check_number("The lower of the bounds", bounds[0], closed=True)
    return low, check_number("The upper of the bounds", bounds[1], low, closed=True)


def _weighted(design: SurveyDesign, terms: Sequence[Term], make: Callable[[Rows, pl.DataFrame], Step]) -> SurveyDesign:
    columns = columns_of(terms)

    def apply(sample: Sample) -> Sample:
        if not len(sample.rows):
            raise SurveyError("The design has no rows with a weight to adjust. Widen its filter.")
        return sample.weighted(make(sample.rows, sample.counted_data(columns)))

    result = changed(design, Operation(apply, columns))
    sample_of(result, ())  # so that a lazy design refuses a target now, and not at some later verb
    return result

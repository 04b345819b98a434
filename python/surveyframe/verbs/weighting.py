"""The weighting verbs. Each gives a design whose standard errors account for the step."""

from collections.abc import Mapping
from typing import Any, Literal

from surveyframe.design.access import population_of, schema_of, weighted
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.design.weighting.auxiliaries import Calibrate
from surveyframe.design.weighting.calibration import METHODS
from surveyframe.design.weighting.cells import PostStratify, Standardize
from surveyframe.design.weighting.nonresponse import AdjustNonresponse
from surveyframe.design.weighting.totals import read_shares, read_totals
from surveyframe.design.weighting.trimming import TrimWeights
from surveyframe.errors import SurveyError, check_choice
from surveyframe.formula.terms import Terms, resolve, resolve_some
from surveyframe.inference.folds.weighting import weighted_to_totals
from surveyframe.interface.public import public


@public
def post_stratify(design: SurveyDesign, formula: Terms, *, totals: Any = None) -> SurveyDesign:
    """Scale the weights to the population's count in each cell of the terms. R: `postStratify`.

    Args:
        formula: The terms whose combinations are the cells.
        totals: A frame of cells with their counts in a column `total`; a mapping from levels (tuples of them, for
            several terms) to counts; a population frame to count; or, after `two_phase`, "phase1" for the first
            phase's weighted counts. The default is the design's own population frame.

    Returns:
        The design with its new weights.

    See Also:
        `rake`, `calibrate`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, post_stratify
        >>> design = SurveyDesign(pl.DataFrame({"sex": ["f", "f", "m"]}))
        >>> post_stratify(design, "~sex", totals={"f": 50, "m": 40}).weights.to_list()
        [25.0, 25.0, 40.0]
    """
    schema = schema_of(design)
    wanted = read_totals(formula, schema, totals, population_of(design), "post_stratify")
    return weighted_to_totals(design, PostStratify(resolve_some(formula, schema), wanted))


@public
def rake(
    design: SurveyDesign,
    formula: Terms,
    *,
    totals: Any = None,
    shares: Mapping[str, Any] | None = None,
    bounds: tuple[float, float] | None = None,
    within: Terms | None = None,
) -> SurveyDesign:
    """Scale the weights until each term's levels have their population counts. R: `rake`, run to convergence.

    Args:
        formula: The margins, such as `"~sex + age"`. `a:b` is the margin of two terms crossed.
        totals: A mapping from each term to a mapping from its levels to counts; a frame of cells with their counts in
            a column `total`; a population frame; or, after `two_phase`, "phase1" for the first phase's weighted
            counts. The default is the design's own population frame. The margins' sums may differ by rounding.
        shares: In place of `totals`, such a mapping of percentages, proportions or counts on any scale. The weights
            keep their own total.
        bounds: The least and greatest ratio of final to starting weight.
        within: A unit, such as the household, all of whose rows get the same factor. R: `aggregate.stage`.

    Returns:
        The design with its new weights.

    See Also:
        `post_stratify`, `calibrate`, `trim_weights`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, rake
        >>> design = SurveyDesign(pl.DataFrame({"sex": list("ffmm"), "age": ["young", "old"] * 2}))
        >>> margins = {"sex": {"f": 60, "m": 40}, "age": {"young": 25, "old": 75}}
        >>> rake(design, "~sex + age", totals=margins).weights.round(6).to_list()
        [15.0, 45.0, 10.0, 30.0]
        >>> rake(design, "~sex + age", shares=margins).weights.round(6).to_list()
        [0.6, 1.8, 0.4, 1.2]
    """
    if totals is not None and shares is not None:
        raise SurveyError("Give totals= or shares=, not both. With shares= the weights keep their own total.")
    schema, population = schema_of(design), population_of(design)
    wanted = read_totals(formula, schema, totals, population, "rake") if shares is None else read_shares(shares)
    plan = Calibrate.of("rake", schema, formula, wanted, method="raking", bounds=bounds, within=within)
    return weighted_to_totals(design, plan)


@public
def calibrate(
    design: SurveyDesign,
    formula: Terms,
    *,
    totals: Any = None,
    method: Literal["linear", "raking", "logit"] = "linear",
    bounds: tuple[float, float] | None = None,
    within: Terms | None = None,
    variance: Terms | None = None,
) -> SurveyDesign:
    """Move the weights as little as will reproduce known totals (the GREG estimator). R: `calibrate`.

    Args:
        formula: The auxiliaries. A numeric term has one total, and a categorical one a count for each level. As in a
            model, `a:b` crosses terms and `- 1` leaves out the population size.
        totals: A mapping from each term's name to its total or its levels' counts, with the key "Intercept" for the
            population size if no categorical gives it; a frame of cells with their counts in a column `total`; a
            population frame; or, after `two_phase`, "phase1" for the first phase's weighted totals. The default is
            the design's own population frame.
        method: "linear" (which can give negative weights), "raking", or "logit" (which needs `bounds`).
        bounds: The least and greatest ratio of final to starting weight.
        within: A unit, such as the household, all of whose rows get the same factor. R: `aggregate.stage`.
        variance: A positive term that divides the regression's weights. With `"~x - 1"`, `variance="~x"` gives the
            ratio estimator.

    Returns:
        The design with its new weights.

    See Also:
        `rake`, `post_stratify`, `SurveyDesign.two_phase`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, calibrate
        >>> design = SurveyDesign(pl.DataFrame({"x": [1, 2, 3]}))
        >>> calibrate(design, "~x", totals={"Intercept": 30, "x": 64}).weights.round(6).to_list()
        [8.0, 10.0, 12.0]
        >>> calibrate(design, "~x - 1", totals={"x": 60}, variance="~x").weights.round(6).to_list()
        [10.0, 10.0, 10.0]
    """
    check_choice("method", method, METHODS)
    schema = schema_of(design)
    wanted = read_totals(formula, schema, totals, population_of(design), "calibrate")
    plan = Calibrate.of(
        "calibrate", schema, formula, wanted, method=method, bounds=bounds, within=within, variance=variance
    )
    return weighted_to_totals(design, plan)


@public
def trim_weights(design: SurveyDesign, *, lower: float | None = None, upper: float | None = None) -> SurveyDesign:
    """Cut the weights to the bounds, sharing the difference equally among the rest. R: `trimWeights(strict=TRUE)`.

    Args:
        lower: The least weight. Weights of 0 stay 0.
        upper: The greatest weight.

    Returns:
        The design with its new weights, whose total is the same.

    See Also:
        `rake` and `calibrate`, whose `bounds=` keep the margins too

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, trim_weights
        >>> trim_weights(SurveyDesign(pl.DataFrame({"w": [1, 2, 9]}), weights="~w"), upper=5).weights.to_list()
        [3.0, 4.0, 5.0]
    """
    return weighted(design, TrimWeights.of(lower, upper))


@public
def standardize(
    design: SurveyDesign, formula: Terms, *, over: Terms | None = None, shares: Mapping[Any, float]
) -> SurveyDesign:
    """Give each group of `over` the same mix of a term's levels, as in age standardization. R: `svystandardize`.

    Under `na_rm=True`, a verb standardizes the rows that it keeps.

    Args:
        formula: The term whose mix is to be the standard one, such as the age group.
        over: The groups to compare. Each keeps its total weight.
        shares: A mapping from the term's levels to the standard population's shares or counts.

    Returns:
        The design with its new weights.

    See Also:
        `post_stratify`, `svy_prop`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, standardize
        >>> design = SurveyDesign(pl.DataFrame({"age": ["young"] * 3 + ["old"]}))
        >>> standardize(design, "~age", shares={"young": 0.5, "old": 0.5}).weights.round(3).to_list()
        [0.667, 0.667, 0.667, 2.0]
    """
    schema = schema_of(design)
    return weighted(design, Standardize.of(resolve_some(formula, schema), resolve(over, schema, "over"), shares))


@public
def adjust_nonresponse(
    design: SurveyDesign, formula: str, *, method: Literal["cells", "propensity"] = "cells"
) -> SurveyDesign:
    """Move nonrespondents' weight to respondents who are like them.

    Responding counts as a second phase of sampling, whose variance no finite-population correction removes.

    Args:
        formula: Who responded, and what predicts that, as in `"responded ~ region + size"`.
        method: "cells" divides by the weighted response rate in each cell of the terms, and "propensity" by the chance
            that a weighted logistic regression fits.

    Returns:
        The design with its new weights. Nonrespondents stay in it with the weight 0.

    See Also:
        `SurveyDesign.two_phase`, for a subsample that was drawn by design

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, adjust_nonresponse
        >>> design = SurveyDesign(pl.DataFrame({"area": list("aabb"), "responded": [True, False, True, True]}))
        >>> adjust_nonresponse(design, "responded ~ area").weights.to_list()
        [2.0, 0.0, 1.0, 1.0]
    """
    return weighted(design, AdjustNonresponse.of(schema_of(design), formula, method))

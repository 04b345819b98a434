"""Checking that the arguments of `SurveyDesign` agree with one another."""

from typing import Any

import polars as pl

from surveyframe.design.joint_matrix import read_joint
from surveyframe.design.population import Population
from surveyframe.design.structure import Structure
from surveyframe.errors import DesignError, check_choice
from surveyframe.formula.positions import check_order
from surveyframe.formula.terms import resolve, resolve_one
from surveyframe.variance.stages import LONELY_RULES


def structure(
    schema: pl.DataFrame,
    ids: Any,
    strata: Any,
    weights: Any,
    probs: Any,
    fpc: Any,
    joint: Any,
    variance: str | None,
    beta: Any,
    lonely_psu: str,
    population: Population,
) -> Structure:
    check_choice("lonely_psu", lonely_psu, LONELY_RULES)
    if weights is not None and probs is not None:
        raise DesignError("Give weights= or probs=, not both: each is the other's reciprocal.")
    id_terms, strata_terms = resolve(ids, schema, "ids"), resolve(strata, schema, "strata")
    prob_terms, fpc_terms = resolve(probs, schema, "probs"), resolve(fpc, schema, "fpc")
    weight_term = None if weights is None else resolve_one(weights, schema, "weights")
    stages = max(len(id_terms), 1)
    if len(strata_terms) > stages:
        crossed = ", ".join(term.name for term in strata_terms)
        raise DesignError(
            f"strata has {len(strata_terms)} terms, one for each stage, but ids has {stages}. "
            f"To cross them, write strata='~interaction({crossed})'."
        )
    if len(fpc_terms) > stages:
        raise DesignError(
            f"fpc has {len(fpc_terms)} terms, one for each stage, but ids has {stages}. Name every stage's id."
        )
    alone = population.source is not None and not (weight_term or prob_terms or fpc_terms) and joint is None
    if alone and (id_terms or strata_terms):
        raise DesignError(
            "population= alone means a simple random sample. With ids or strata, give weights=, probs= or fpc=."
        )
    if joint is not None and not isinstance(joint, str):
        check_order(schema, "A matrix as joint=")
    return Structure(
        id_terms,
        strata_terms,
        weight_term,
        prob_terms,
        fpc_terms,
        None if beta is None else resolve_one(beta, schema, "beta"),
        read_joint(joint, variance, has_beta=beta is not None),
        lonely_psu,
        population.size if alone else None,
    )

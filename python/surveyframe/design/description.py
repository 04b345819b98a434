"""Describing a design: its summary frame, and the text and HTML made from that."""

from html import escape
from typing import Any

import polars as pl

from surveyframe.design.deferred import Recipe
from surveyframe.design.sample import Sample
from surveyframe.design.structure import Structure
from surveyframe.numerics.arrays import Floats
from surveyframe.variance.replicated import Replicated

_SCHEMA = {
    **dict.fromkeys(("rows", "n", "stages", "strata", "psus", "replicates"), pl.Int64),
    **dict.fromkeys(("df", "weight_sum", "weight_min", "weight_max", "effective_size"), pl.Float64),
    **dict.fromkeys(("variance", "weighting"), pl.String),
}


def summary(sample: Sample, recipe: Recipe) -> pl.DataFrame:
    rows, variance = sample.rows, sample.variance
    weights, sampling = rows.weights, variance.sampling
    facts: dict[str, Any] = {"rows": len(sample.weights), "n": rows.count(), "variance": _method(sample)}
    facts["df"] = sample.df
    facts["weighting"] = ", ".join(taken.step.name for taken in sample.steps) or None
    if sampling is not None and isinstance(recipe, Structure):
        first = sampling.stages[0]
        facts.update(stages=max(len(recipe.ids), 1), strata=first.strata.size, psus=first.size)
    if isinstance(variance, Replicated):
        facts["replicates"] = variance.replicates.count
    if len(rows):
        facts.update(weight_sum=weights.sum(), weight_min=weights.min(), weight_max=weights.max())
        facts["effective_size"] = kish_size(weights)
    return pl.DataFrame({name: [facts.get(name)] for name in _SCHEMA}, schema=_SCHEMA)


def kish_size(weights: Floats) -> float:
    """The effective number of rows (Kish 1965)."""
    scaled = weights / abs(weights).max()
    return float(scaled.sum() ** 2 / (scaled * scaled).sum())


def _method(sample: Sample) -> str:
    sampling = sample.variance.sampling
    if isinstance(sample.variance, Replicated):
        return f"{sample.variance.replicates.count:,} {sample.variance.method} replicates"
    assert sampling is not None
    if sampling.joint is not None:
        return f"linearized, joint probabilities ({sampling.joint.rule}, {sampling.joint.variance})"
    return "linearized, with replacement" if sampling.stages[0].fraction is None else "linearized, with fpc"


def lines(sample: Sample | None, recipe: Recipe) -> dict[str, str]:
    """What a design's repr says. A lazy design (`sample=None`) is described without reading it."""
    named = ("ids", "strata", "weights", "probs", "fpc") if isinstance(recipe, Structure) else ("weights",)
    given = {name: getattr(recipe, name) for name in named if getattr(recipe, name)}
    listed = {name: terms if isinstance(terms, (list, tuple)) else [terms] for name, terms in given.items()}
    variables = "; ".join(f"{name} {' + '.join(term.name for term in terms)}" for name, terms in listed.items())
    found = {"variables": variables} if variables else {}
    if sample is None:
        return {"rows": "lazy; summary() reads them", **found}
    facts = summary(sample, recipe).row(0, named=True)
    found = {"rows": f"{facts['n']:,}" + (f" of {facts['rows']:,}" if facts["n"] != facts["rows"] else ""), **found}
    if facts["stages"] is not None:
        counts = [("stage", "stages", "stages"), ("stratum", "strata", "strata"), ("PSU", "PSUs", "psus")]
        found["sampling"] = ", ".join(f"{facts[key]:,} {one if facts[key] == 1 else many}" for one, many, key in counts)
    found["variance"] = f"{facts['variance']}; {facts['df']:,.0f} df"
    if facts["n"]:
        found["weights"] = (
            f"{facts['weight_min']:,.6g} to {facts['weight_max']:,.6g}, sum {facts['weight_sum']:,.10g}; "
            f"Kish effective size {facts['effective_size']:,.0f}"
        )
    if facts["weighting"]:
        found["weighting"] = facts["weighting"]
    return found


def as_text(described: dict[str, str]) -> str:
    return "\n".join(["SurveyDesign", *(f"  {name:<10} {text}" for name, text in described.items())])


def as_html(described: dict[str, str]) -> str:
    left = 'style="text-align:left"'
    rows = "".join(f"<tr><th {left}>{name}</th><td {left}>{escape(text)}</td></tr>" for name, text in described.items())
    return f"<table><caption {left}>SurveyDesign</caption>{rows}</table>"

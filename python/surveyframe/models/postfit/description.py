"""Facts about a fit as a whole."""

import numpy as np
import polars as pl

from surveyframe.inference.notes import Notes
from surveyframe.inference.results import Keys
from surveyframe.inference.table import Table
from surveyframe.models.postfit.fitted import Fits, Fitted
from surveyframe.models.postfit.term_tests import design_effects, deviance, deviance_without, rows_of
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Floats


def modelled_levels(fits: Fits) -> tuple[str | None, str | None]:
    """The level of the response whose chance is modelled, if it is one, and the level that it is set against."""
    levels = fits.each[0].solved.reading.response.levels
    if fits.model.family.name == "binomial" and levels:
        return levels[1], levels[0]
    return None, levels[0] if levels and fits.model.family.key == "outcome" else None


def heading(fits: Fits) -> str:
    family, (outcome, reference) = fits.model.family, modelled_levels(fits)
    link = f", {family.link_name} link" if family.link_name else ""
    text = f"{fits.model.formula} ({family.name}{link})"
    if reference is not None:
        return f"{text}\nIt models {'each outcome' if outcome is None else repr(outcome)} against {reference!r}."
    levels = fits.each[0].solved.reading.response.levels
    return f"{text}\nIt models the order {' < '.join(levels)}." if levels else text


def coding(fits: Fits) -> pl.DataFrame:
    rows: dict[str, tuple[str | None, ...]] = {}
    for fitted in fits.each:
        described = fitted.encoder.describe()
        for row in fitted.block.setup.parameters.rows:
            rows.setdefault(row.term, (row.term, *((None,) * 3 if row.column is None else described[row.column])))
    names = dict.fromkeys(("term", "variable", "level", "reference"), pl.String)
    return pl.DataFrame(
        [rows[term] for term in fits.coefficients.keys.label_columns()["term"].unique(maintain_order=True)],
        names,
        orient="row",
    )


def glance(fits: Fits) -> pl.DataFrame:
    """Over imputations, the figures are means."""
    family, each, (outcome, reference) = fits.model.family, fits.each, modelled_levels(fits)
    figures = np.full(4, np.nan) if fits.fault else np.mean([_figures(own) for own in each], axis=0)
    one = np.array([True])
    notes = Notes().plus(one & bool(fits.fault), fits.fault or "")
    notes = notes.plus(one & np.isnan(figures[0]), "this model has no likelihood", fallback=True)
    notes = notes.plus(
        one & np.isnan(figures).any(), "a figure is undefined: a perfect fit, or too few PSUs", fallback=True
    )
    facts = {
        **{"family": family.name, "link": _text(family.link_name), "n": round(float(np.mean([own.n for own in each])))},
        **{
            "coefficients": int(np.isfinite(fits.coefficients.estimate).sum()),
            "df": float(np.mean([own.df for own in each])),
        },
        **dict(zip(("deviance", "null_deviance", "aic", "pseudo_r2"), figures[:, None], strict=True)),
        "converged": all(own.block.converged and not own.block.infinite.any() for own in each),
        "iterations": max(own.block.fit.iterations for own in each),
        **{"response": family.terms[0].name, "outcome": _text(outcome), "reference": _text(reference)},
    }
    return Table(Keys.of({}), facts, notes).frame()


def _text(value: str | None) -> pl.Series:
    return pl.Series([value], dtype=pl.String)


def _figures(fitted: Fitted) -> Floats:
    """The deviance, the null deviance, Lumley and Scott's (2015) AIC, and Cox and Snell's R squared."""
    if (own := deviance(fitted)) is None:
        return np.full(4, np.nan)
    slopes = rows_of(fitted, fitted.encoder.algebra.terms)
    null = deviance_without(fitted, slopes) if slopes.any() else own
    known = np.isfinite(fitted.covariance).all()
    effects = np.nan if not known else design_effects(fitted, slopes).sum() if slopes.any() else 0.0
    with np.errstate(all="ignore"):
        if fitted.model.family.name == "gaussian":
            dispersion = np.float64(own) / fitted.n
            aic = fitted.n * (np.log(2 * np.pi * dispersion) + 1) + 2 * effects / dispersion
            figures = np.array([own, null, aic, 1 - divide(np.array(own), np.array(null))])
        else:
            figures = np.array([own, null, own + 2 * effects, -np.expm1((own - null) / fitted.n)])
    return np.where(np.isfinite(figures), figures, np.nan)

"""Imputations of which some lack a level that others have."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveys import assert_same, clustered, households

FIGURES = ["estimate", "std_error", "df", "n"]


def completed(rare):
    """The first `rare` rows have the first level of both variables."""
    first = pl.int_range(pl.len()) < rare
    return households().select(
        kind=pl.when(first).then(pl.lit("a")).otherwise("sex"),
        grade=pl.when(first).then(0).otherwise(1 + pl.col("age") // 25),
    )


EACH = [completed(rare) for rare in (0, 30, 30)]
DESIGN = clustered().with_imputations(EACH)


def test_its_counts_are_zero_there():
    summary = sf.svy_summary(DESIGN, "~kind")
    assert (summary["count"][0], summary["count"].sum()) == (20, households().height)
    bases = sf.svy_crosstab(DESIGN, "~income", banner="~kind")["n_weighted"]
    assert bases[1:].to_list() == pytest.approx(sf.svy_total(DESIGN, "~kind")["estimate"].to_list())


@pytest.mark.parametrize(("percent", "normalize"), [("row", "edu"), ("cell", "all")])
def test_a_tab_book_has_the_shares_of_a_table(percent, normalize):
    book = sf.svy_crosstab(DESIGN, "~edu", banner="~kind", percent=percent).filter(banner="kind")
    assert_same(book, sf.svy_table(DESIGN, "~edu + kind", normalize=normalize), FIGURES)


def test_effects_from_different_references_are_not_pooled():
    effects = sf.fit_glm(DESIGN, "income ~ kind + age").effects("~kind + age")
    assert effects["estimate"].is_null().to_list() == [True, True, False]
    assert "relevel()" in effects.filter(level="m")["note"].item()
    mended = sf.fit_glm(DESIGN, "income ~ relevel(kind, 'f')")
    assert mended.effects("~kind").filter(level="m")["estimate"].item() == pytest.approx(mended.tidy()["estimate"][-1])


def test_an_ordinal_slope_needs_no_common_lowest_level():
    each = [sf.svy_glm(clustered(households().hstack(own)), "grade ~ income", family="ordinal") for own in EACH]
    slope = sf.svy_glm(DESIGN, "grade ~ income", family="ordinal")["estimate"][0]
    assert slope == pytest.approx(np.mean([own["estimate"][0] for own in each]))


@pytest.mark.parametrize("lazy", [False, True])
def test_exported_imputations_are_pooled_again(lazy):
    design = DESIGN.as_replicates("jkn").filter("~grade > 0")
    frame = design.to_frame()
    again = sf.SurveyDesign.from_replicates(frame.lazy() if lazy else frame, **design.replicate_spec)
    assert_same(*(sf.svy_total(each, "~kind + grade") for each in (again, design)), ["estimate", "std_error", "n"])

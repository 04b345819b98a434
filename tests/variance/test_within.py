"""Covariances within domains are the diagonal blocks of the whole covariance matrix."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe.design.access import schema_of
from surveyframe.estimands.means import Means, Totals
from surveyframe.estimands.shares import Cells
from surveyframe.formula.terms import resolve
from surveyframe.inference.options import Options
from surveyframe.inference.run import estimates
from surveyframe.variance import within
from surveys import DESIGNS, households


@pytest.fixture(autouse=True, params=["level by level", "at once"])
def route(request, monkeypatch):
    monkeypatch.setattr(within, "_SPARSENESS", 0)
    monkeypatch.setattr(within, "_LEAST_SPARSE", 0 if request.param == "at once" else np.inf)


def assert_blocks_agree(design, estimand, by):
    whole = estimates(design, estimand, Options(by=by, na_rm=True, vcov=True)).covariance
    estimand.within = True
    blocks = estimates(design, estimand, Options(by=by, na_rm=True)).within
    places = np.arange(len(whole)).reshape(blocks.shape[:2])
    assert len(places) > 1
    assert np.abs(blocks).max() > 0
    want = whole[places[:, :, None], places[:, None, :]]
    np.testing.assert_allclose(blocks, want, rtol=1e-7, atol=1e-10 * np.abs(want).max())


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("by", ["~sex", "~I(age %/% 5)"])
def test_on_every_design(name, by):
    design = DESIGNS[name](households()).filter("~age > 20")
    terms = resolve("~income + edu + hours", schema_of(design))
    assert_blocks_agree(design, Means(terms, False, schema_of(design)), by)
    assert_blocks_agree(design, Totals(terms, False), by)


@pytest.mark.parametrize(("psus", "domains"), [(3000, 40), (150, 30)], ids=["sparse domains", "sparse levels"])
def test_where_only_occupied_cells_are_stored(psus, domains):
    r, n = np.random.default_rng(0), 4000
    columns = {"psu": r.integers(0, psus, n), "g": r.integers(0, domains, n), "w": r.uniform(1, 5, n)}
    frame = pl.DataFrame({**columns, "y": r.normal(size=n), "a": r.choice(list("uvwxyz"), n)})
    design = sf.SurveyDesign(frame.with_columns(s=pl.col("psu") % 7), ids="psu", strata="s", weights="w")
    assert_blocks_agree(design, Means(resolve("~y + a", frame), False, frame), "g")
    assert_blocks_agree(design, Cells(resolve("~a + I(y > 0)", frame), None), "g")

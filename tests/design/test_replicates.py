"""Supplied replicates, and making them."""

import io
import tracemalloc

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveyframe.design.replication import bootstrap
from surveyframe.design.replication.half_samples import hadamard
from surveyframe.numerics import progress
from surveyframe.variance import replicate_weights, row_totals
from surveys import CLUSTERS, DESIGNS, STAGES, assert_same, clustered, households, simulate_households

LONELY = households().filter((pl.col("region") != "r1") | (pl.col("psu") == 1))


def errors(design):
    return sf.svy_total(design, "~income + employed")["std_error"].to_numpy()


@pytest.mark.parametrize(
    "design",
    [
        *(DESIGNS[kind](households()) for kind in ("stratified", "three stages", "hartley-rao", "poisson", "matrix")),
        SurveyDesign(households(), ids="~psu + ssu", strata="~region", fpc="~N1 + N2"),
        SurveyDesign(households(), ids="~psu + ssu", strata="~region", fpc="~p + N2", joint="deville"),
        *(SurveyDesign(LONELY, **STAGES, lonely_psu=rule) for rule in ("adjust", "average", "remove")),
    ],
)
def test_bootstrap_variances_agree_with_linearized_ones(design):
    bootstrap = design.as_replicates("bootstrap", replicates=8000, seed=1)
    np.testing.assert_allclose(errors(bootstrap), errors(design), rtol=3.5 / np.sqrt(2 * 8000))
    few = design.as_replicates("bootstrap", replicates=50, seed=1).to_frame()
    assert few.select(pl.selectors.starts_with("replicate_")).to_numpy().min() >= 0


def test_bootstrap_factors_that_are_not_kept_are_drawn_again(monkeypatch):
    kept = sf.svy_mean(clustered().as_replicates("bootstrap", seed=1), "~income", by="~age")
    monkeypatch.setattr("surveyframe.design.replication.bootstrap._KEPT_ENTRIES", 0)
    assert sf.svy_mean(clustered().as_replicates("bootstrap", seed=1), "~income", by="~age").equals(kept)


@pytest.mark.parametrize("strata", [1, 3, 4, 19, 27, 35, 91])
@pytest.mark.parametrize(("method", "rho"), [("brr", None), ("fay", 0.3)])
def test_half_samples_are_exact_for_a_total(strata, method, rho):
    design = clustered(simulate_households(strata, psus=[2] * strata, ssus=1))
    np.testing.assert_allclose(errors(design.as_replicates(method, rho=rho)), errors(design))


def test_hadamard_matrices_are_orthogonal_and_not_much_too_large():
    for least in range(1, 260, 3):
        matrix = hadamard(least).astype(float)
        assert least <= len(matrix) <= least + 16
        np.testing.assert_array_equal(matrix.T @ matrix, len(matrix) * np.eye(len(matrix)))


@pytest.mark.parametrize(
    ("method", "keywords", "scale"),
    [
        ("brr", {}, 1 / 4),
        ("fay", {"rho": 0.5}, 1),
        ("jk1", {}, 3 / 4),
        ("jk2", {}, 1),
        ("jkn", {"rscales": 0.5}, 1 / 2),
        ("bootstrap", {}, 1 / 3),
        ("successive-difference", {}, 1),
        ("acs", {"scale": 0.1}, 0.1),
        ("other", {"scale": 2, "rscales": [1, 1, 1, 1]}, 2),
    ],
)
def test_each_method_has_its_scale(method, keywords, scale):
    factors = np.array([[2, 0, 1, 1.5], [0, 2, 3, 1]])
    data = pl.DataFrame({"y": [1, 10], "w": [2, 2]})
    design = SurveyDesign.from_replicates(
        data, weights="w", replicates=factors, method=method, combined=False, **keywords
    )
    totals = np.array([2, 20]) @ factors
    centre = 22 if method in ("acs", "successive-difference") else totals.mean()
    assert sf.svy_total(design, "~y")["std_error"].item() ** 2 == pytest.approx(scale * ((totals - centre) ** 2).sum())


def test_degrees_of_freedom_come_from_the_rank_of_all_rows():
    frame = clustered().as_replicates("jkn").to_frame()
    sorted_rows = frame.select(pl.all().gather(np.repeat(np.arange(frame.height), 20)))
    design = SurveyDesign.from_replicates(
        sorted_rows, weights="w", replicates="^replicate_.*$", method="jkn", rscales=1
    )
    assert design.df == design.filter(region="r0").df == 18


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (clustered(), "24 jkn"),
        (SurveyDesign(households()), "214 jk1"),
        (SurveyDesign(households(), **STAGES), "500 bootstrap"),
        (DESIGNS["poisson"](households()), "500 bootstrap"),
        (SurveyDesign(pl.DataFrame({"y": range(1001)})), "500 bootstrap"),
    ],
)
def test_auto_picks_the_method(design, expected):
    assert design.as_replicates().summary()["variance"].item() == f"{expected} replicates"


@pytest.mark.parametrize(
    ("design", "keywords", "words"),
    [
        (SurveyDesign(households(), **STAGES), {"method": "jkn"}, "later stages"),
        (DESIGNS["hartley-rao"](households()), {"method": "jkn"}, "joint"),
        (clustered(), {"method": "jk1"}, "'jkn'"),
        (clustered(), {"method": "brr"}, "'region = r0'"),
        (clustered(), {"method": "fay"}, "rho="),
        (SurveyDesign(LONELY, **CLUSTERS), {"method": "bootstrap"}, "lonely_psu"),
        (DESIGNS["supplied"](households()), {}, "already"),
    ],
)
def test_methods_that_would_be_wrong_are_refused(design, keywords, words):
    with pytest.raises(SurveyError, match=words):
        design.as_replicates(**keywords)


def test_the_users_statistic_gets_the_verbs_errors():
    def statistic(frame, weights):
        return {
            "income": frame["income"].dot(weights) / weights.sum(),
            "spend": frame["spend"].dot(weights) / weights.sum(),
        }

    found = sf.with_replicates(clustered(), statistic, by="~sex", vcov=True)
    assert_same(found, sf.svy_mean(clustered().as_replicates(), "~income + spend", by="~sex", vcov=True))
    with pytest.raises(SurveyError, match="must give a number"):
        sf.with_replicates(clustered(), lambda frame, weights: weights)


def test_supplied_replicates_are_not_copied():
    rng = np.random.default_rng(0)
    rows = 120_000
    columns = {f"r{index}": rng.random(rows, dtype=np.float32) for index in range(80)}
    data = pl.DataFrame({"y": rng.random(rows), "g": rng.integers(0, 50, rows), "w": 0.5, **columns})
    sf.svy_mean(DESIGNS["supplied"](households()), "~income", by="~sex")  # so that imports are not counted
    tracemalloc.start()
    design = SurveyDesign.from_replicates(data, weights="w", replicates="^r[0-9]+$", method="brr")
    sf.svy_mean(design, "~y", by="~g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * rows * 4 / 2


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_shows_only_at_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    sf.svy_glm(clustered().as_replicates(), "income ~ age")
    assert ("Replicates" in stream.getvalue()) == terminal


@pytest.mark.parametrize("lazy", [False, True])
def test_supplied_replicates_reveal_a_domain_in_one_psu(lazy):
    made = clustered(households().filter(pl.col("psu") <= 2)).as_replicates("fay", rho=0.5)
    frame = made.to_frame().with_columns(alone=(pl.col("region") == "r0") & (pl.col("psu") == 1), never=False)
    design = SurveyDesign.from_replicates(frame.lazy() if lazy else frame, **made.replicate_spec)
    for result in (
        sf.svy_mean(design, "~income", by="~alone"),
        sf.svy_prop(design, "~never", by="~alone"),
        sf.svy_quantile(design, "~income", by="~alone"),
        sf.svy_glm(design, "income ~ 1", by="~alone"),
        sf.with_replicates(design, lambda frame, weights: frame["age"].dot(weights) / weights.sum(), by="~alone"),
    ):
        assert result["conf_high"].is_null().to_list() == [False, True]
    assert sf.svy_total(design, "~income", by="~alone")["std_error"].min() > 0


def test_jackknife_multipliers_give_their_own_scales():
    made = clustered().as_replicates("jkn")
    factors = made.to_frame().with_columns(pl.selectors.starts_with("replicate_") / pl.col("w"))
    design = SurveyDesign.from_replicates(
        factors, weights="w", replicates="^replicate_.*$", method="jkn", combined=False
    )
    assert_same(sf.svy_mean(design, "~income"), sf.svy_mean(made, "~income"))


def test_weights_and_multipliers_are_not_taken_for_each_other():
    frame = clustered().as_replicates("JKn").to_frame()
    factors = frame.with_columns(pl.selectors.starts_with("replicate_") / pl.col("w"))
    for data, combined in ((frame, False), (factors, True)):
        with pytest.raises(SurveyError, match="combined="):
            SurveyDesign.from_replicates(
                data, weights="w", replicates="^replicate_.*$", method="BRR", combined=combined
            )


def test_large_sets_of_replicates_give_what_small_ones_do(monkeypatch):
    def estimates():
        design = DESIGNS["supplied"](households()).filter(pl.col("age") > 20)
        columns = [(pl.col("income") + shift).alias(f"y{shift}") for shift in range(20)]
        return [sf.svy_mean(design, [*columns, "edu", "hours"], na_rm=True, by=by) for by in (None, "~age")]

    expected = estimates()
    monkeypatch.setattr("surveyframe.variance.replicate_weights._COPIED_ENTRIES", 0)
    monkeypatch.setattr("surveyframe.variance.row_totals._THREADED_ROWS", 0)
    for found, small in zip(estimates(), expected, strict=True):
        assert_same(found.drop("cv", "note", strict=False), small.drop("cv", "note", strict=False))


def test_factors_that_are_not_kept_are_drawn_once_for_all_columns(monkeypatch):
    def means():
        design = SurveyDesign(households()).as_replicates("bootstrap", replicates=12, seed=1)
        return sf.svy_mean(design, "~income + spend + age + edu")

    monkeypatch.setattr(bootstrap, "_BLOCK_ENTRIES", 1)
    kept, draws, draw = means(), [], bootstrap._multiplied
    monkeypatch.setattr(bootstrap, "_KEPT_ENTRIES", 1)
    monkeypatch.setattr(bootstrap, "_multiplied", lambda *arguments: draws.append(1) or draw(*arguments))
    assert_same(means(), kept)
    assert len(draws) == 12


@pytest.mark.parametrize("by", [None, "~sex", "~I(age %/% 3)"])
@pytest.mark.parametrize("combined", [True, False])
def test_many_columns_in_blocks_of_rows_have_the_same_errors(by, combined, monkeypatch):
    made = clustered().as_replicates("bootstrap", replicates=6, seed=1)
    frame, spec = made.to_frame(), made.replicate_spec | {"combined": combined}
    frame = frame if combined else frame.with_columns(pl.col(spec["replicates"]) / pl.col(spec["weights"]))

    def means():
        design = SurveyDesign.from_replicates(frame, **spec).filter("~age > 25")
        return sf.svy_mean(design, "~income + spend + hours + visits + edu", by=by, na_rm=True, overall=bool(by))

    whole = means()
    monkeypatch.setattr(replicate_weights, "_COPIED_ENTRIES", 0)
    monkeypatch.setattr(replicate_weights, "_MANY_COLUMNS", 2)
    monkeypatch.setattr(row_totals, "_COPIED_ROWS", 30)
    assert_same(means(), whole)

"""Describing a design, changing it, and the variance rules that R's survey package lacks."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import surveyframe as sf
from surveyframe import DesignError, LimitError, SurveyDesign, SurveyError
from surveys import CLUSTERS, DESIGNS, assert_same, clustered, households, poisson_matrix

PPS = pl.DataFrame({"y": [3.0, 9, 4, 20, 7, 11], "p": [0.2, 0.5, 0.3, 1, 0.4, 0.7]})


def variance(design, formula="~y"):
    return sf.svy_total(design, formula, vcov=True)["vcov"].struct[0].item()


def test_hajek_and_deville_follow_their_formulas():
    """As Matei and Tillé (2005) print them. A certain unit is no part of the sample size."""
    y, p = PPS.filter(pl.col("p") < 1).to_numpy().T
    share = (1 - p) / (1 - p).sum()
    squares = (1 - p) @ (y / p - share @ (y / p)) ** 2
    assert variance(SurveyDesign(PPS, probs="~p", joint="hajek")) == pytest.approx(squares * 5 / 4)
    assert variance(SurveyDesign(PPS, probs="~p", joint="deville")) == pytest.approx(squares / (1 - share @ share))


@pytest.mark.parametrize("rule", ["hartley-rao", "overton", "brewer", "hajek", "deville", "poisson"])
def test_a_certain_unit_adds_no_variance(rule):
    designs = (SurveyDesign(data, probs="~p", joint=rule) for data in (PPS, PPS.filter(pl.col("p") < 1)))
    assert variance(next(designs)) == pytest.approx(variance(next(designs)))


@pytest.mark.parametrize("form", ["ht", "yg"])
def test_a_drawn_sample_uses_the_populations_hartley_rao_matrix(form):
    population = sf.datasets.gambling()
    design = sf.draw(population, 37, method="hartley-rao", size="~x", seed=3)
    rows = design.data["unit"].to_numpy() - 1
    joint = sf.joint_probs(sf.inclusion_probs(population["x"], 37), method="hartley-rao")[np.ix_(rows, rows)]
    z, p = design.data["y"].to_numpy() / joint.diagonal(), joint.diagonal()
    check = 1 - np.outer(p, p) / joint
    expected = z @ check @ z if form == "ht" else -(check * (z[:, None] - z) ** 2).sum() / 2
    for matrix in (joint, sparse.csr_array(joint)):
        assert variance(SurveyDesign(design.data, joint=matrix, variance=form)) == pytest.approx(expected)
    if form == "yg":
        assert variance(design) == pytest.approx(expected)


def test_pairs_left_out_of_a_sparse_matrix_are_independent():
    by_matrix = SurveyDesign(PPS, joint=sparse.diags_array(PPS["p"].to_numpy()))
    assert_same(
        *(sf.svy_mean(d, "~y", by="~I(y > 5)") for d in (by_matrix, SurveyDesign(PPS, probs="~p", joint="poisson")))
    )


def test_a_negative_variance_is_null_but_stays_in_vcov():
    design = SurveyDesign(pl.DataFrame({"y": [1, 1]}), joint=[[0.5, 0.05], [0.05, 0.5]])
    result = sf.svy_total(design, "~y", vcov=True)
    assert result.select("std_error", "note").row(0) == (None, "the variance estimate is negative")
    assert variance(design) == pytest.approx(4 * (2 * 0.5 + 2 * (1 - 5)))


def test_a_population_size_alone_means_simple_random_sampling():
    assert_same(
        sf.svy_total(SurveyDesign(PPS, population=50), "~y"), sf.svy_total(SurveyDesign(PPS, fpc=pl.lit(50)), "~y")
    )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"weights": "~w", "probs": "~p"}, "not both"),
        ({"weights": "~I(-w)"}, "not negative"),
        ({"weights": "~w + age"}, "one term"),
        ({"probs": "~w"}, "weights="),
        ({"ids": "~hours"}, "'hours' has 26 missing"),
        ({"strata": "~region", "fpc": "~N1"}, "less than the number sampled in 'region = r0'"),
        ({"ids": "~psu", "strata": "~region", "fpc": "~N2"}, "varies within"),
        ({"ids": "~psu", "strata": "~region", "fpc": "~N3"}, "differs between the rows"),
        ({"fpc": "~N1 + N2"}, "every stage"),
        ({"ids": "~psu + ssu", "strata": "~region", "fpc": "~N1"}, "give weights="),
        ({"lonely_psu": "ignore"}, "lonely_psu"),
        ({"variance": "yg"}, "joint="),
        ({"probs": "~p", "joint": "hartley"}, "'hartley-rao'"),
        ({"joint": "poisson"}, "probs="),
        ({"probs": "~p", "joint": "poisson", "beta": "~p"}, "variance='yg'"),
        ({"joint": np.full((3, 3), 0.5)}, "3 rows"),
        ({"joint": np.eye(214)}, "above 0"),
        (
            {"ids": "~psu", "strata": "~region", "probs": "~p", "joint": poisson_matrix(households().reverse())},
            "diagonal",
        ),
        ({"population": 100}, "fewer than the 214"),
        ({"population": 1000, "strata": "~region"}, "simple random"),
    ],
)
def test_contradictory_designs_are_refused(keywords, words):
    with pytest.raises(SurveyError, match=words):
        SurveyDesign(households(), **keywords)


def test_a_lonely_psu_is_named():
    design = clustered(households().filter((pl.col("region") != "r1") | (pl.col("psu") == 1)))
    with pytest.raises(DesignError, match=r"'region = r1'.*lonely_psu="):
        sf.svy_mean(design, "~income")


def test_only_designs_and_frames_are_taken():
    with pytest.raises(SurveyError, match="must be a SurveyDesign"):
        sf.svy_mean(households(), "~income")
    with pytest.raises(SurveyError, match="not str"):
        SurveyDesign("survey.csv")


def test_design_variables_are_fixed_at_construction():
    changed = clustered().with_columns(w=1, psu=0, region=pl.lit("one"))
    assert_same(sf.svy_mean(changed, "~income"), sf.svy_mean(clustered(), "~income"))


def test_changes_see_only_the_domain():
    design = (
        clustered().filter("~age > 60", sex="f").with_columns(pl.col("age").min().alias("least"), row=np.arange(29))
    )
    expected = households().filter(pl.col("age") > 60, sex="f")
    assert design.data["least"][0] == expected["age"].min()
    assert design.weights.to_list() == expected["w"].to_list()
    assert design.pipe(sf.svy_total, "~row")["n"].item() == 29


def test_a_join_matches_across_types_and_keeps_the_order():
    other = pl.DataFrame({"psu": [6.0, 5, 4, 3, 2, 1], "age": [60, 50, 40, 30, 20, 10]})
    labels = pl.DataFrame({"edu": ["degree", "school"], "years": [17, 11]})
    data = clustered().join(other, on="psu").join(labels, on="edu", how="left").data
    assert (data["age_right"] == 10 * households()["psu"]).all()
    assert (data["years"].is_null() == (households()["edu"] == "college")).all()


@pytest.mark.parametrize(("sexes", "words"), [(["f"], "drop 119"), (["f", "m", "m"], "add rows")])
def test_a_join_may_not_change_the_rows(sexes, words):
    with pytest.raises(DesignError, match=words):
        clustered().join(pl.DataFrame({"sex": sexes, "code": 1}), on="sex")


def test_summary_counts_the_design():
    weights = households()["w"]
    facts = DESIGNS["three stages"](households()).summary().row(0, named=True)
    assert [facts[name] for name in ("rows", "stages", "strata", "psus", "df")] == [214, 3, 6, 24, 18]
    assert facts["effective_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_the_notebook_repr_escapes_names():
    html = SurveyDesign(pl.DataFrame({"<script>w": [1, 2]}), weights="<script>w")._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;w" in html


def test_to_frame_overwrites_nothing():
    data = households().with_columns(weight=70, replicate_1=0)
    design = SurveyDesign(data, **CLUSTERS).as_replicates()
    assert design.to_frame().select(data.columns).equals(data)
    assert design.replicate_spec["weights"] == "final_weight"


@pytest.mark.parametrize("kind", DESIGNS)
def test_a_design_survives_pickling(kind):
    design = DESIGNS[kind](households()).filter(pl.col("age") > 30)
    before = sf.svy_mean(design, "~income")
    assert sf.svy_mean(pickle.loads(pickle.dumps(design)), "~income").equals(before)


def test_results_that_would_be_too_large_are_refused():
    rows = np.arange(120_000)
    design = SurveyDesign(pl.DataFrame({"y": rows, "g": rows % 50_000}))
    for call in (
        lambda: sf.svy_mean(design, "~y", by="~g", vcov=True),
        lambda: sf.svy_mean(design, "~factor(y)"),
        lambda: sf.svy_table(design, "~g + y"),
        lambda: sf.svy_chisq(design, "~g + I(y > 5)"),
        lambda: sf.svy_glm(design, "y ~ factor(g)"),
        lambda: design.as_replicates("jk1"),
        lambda: sf.joint_probs(np.full(1_000_000, 0.1), method="poisson"),
    ):
        with pytest.raises(LimitError):
            call()


def test_masks_and_columns_may_come_from_pandas_or_a_list():
    data = households().to_pandas()
    design, old = SurveyDesign(data), data["age"] > 60
    for mask in (old, old.tolist(), old.to_numpy()):
        assert design.filter(mask).data.height == old.sum()
    assert design.with_columns(twice=2 * data["age"]).data["twice"].sum() == 2 * data["age"].sum()
    with pytest.raises(SurveyError, match="2 values for 214 rows"):
        design.filter(old.head(2))

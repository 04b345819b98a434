"""svy_crosstab against svy_prop, svy_mean, svy_table and svy_contrast."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import DESIGNS, assert_same, clustered, households

FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "df", "n"]


def imputed(data):
    swap = [pl.when(pl.int_range(pl.len()) % 7 == k) for k in range(3)]
    frames = [
        data.select(own.then(pl.col(name).reverse()).otherwise(name) for name in ("income", "edu", "region"))
        for own in swap
    ]
    return clustered(data).with_imputations([frame.rename({"region": "area"}) for frame in frames])


@pytest.fixture(scope="module", params=["clustered", "jackknife", "imputed"])
def design(request):
    data = households().with_columns(area="region")
    return imputed(data) if request.param == "imputed" else DESIGNS[request.param](data)


def test_columns_are_the_domains_of_the_verbs(design):
    tabs = sf.svy_crosstab(design, "~hours + edu + employed", banner="~sex + area", na_rm=True)
    for term, verb in (("hours", sf.svy_mean), ("edu", sf.svy_prop), ("employed", sf.svy_prop)):
        assert_same(tabs.filter(term=term, banner="Overall"), verb(design, term, na_rm=True), FIGURES)
        own = tabs.filter(term=term, banner="area").sort("group", maintain_order=True)
        assert_same(own, verb(design, term, by="area", na_rm=True), FIGURES)


@pytest.mark.parametrize(("percent", "normalize"), [("row", "edu"), ("cell", "all"), ("column", "area")])
def test_percents_are_those_of_a_table(design, percent, normalize):
    tabs = sf.svy_crosstab(design, "~edu", banner="~area", percent=percent).filter(banner="area")
    assert_same(tabs, sf.svy_table(design, "~edu + area", normalize=normalize), FIGURES)


@pytest.mark.parametrize("percent", ["column", "row"])
def test_letters_are_the_tests_of_contrasts(design, percent):
    keywords = {"banner": "~area + sex", "percent": percent, "by": "~employed", "overall": True, "letters": 0.3}
    tabs = sf.svy_crosstab(design, "~income + edu", vcov=True, **keywords)
    expected, contrasts = {label: [] for label in tabs["label"]}, {}
    for own in tabs.filter(pl.col("banner") != "Overall").partition_by("employed", "term", "level", "banner"):
        for (label, _), (other, letter) in permutations(own.select("label", "letter").rows(), 2):
            contrasts[f"{label}|{letter}"] = f"`{label}` - `{other}`"
    for name in sf.svy_contrast(tabs, contrasts).filter(pl.col("p_value") < 0.3, pl.col("estimate") > 0)["term"]:
        expected[name[:-2]].append(name[-1])
    assert tabs["letters"].to_list() == [" ".join(own) or None for own in expected.values()]
    assert tabs["letters"].count() > 5
    assert tabs["letters"].equals(sf.svy_crosstab(design, "~income + edu", **keywords)["letters"])


def test_a_row_without_a_group_counts_in_the_total_only():
    data = pl.DataFrame({"q": list("aabbb"), "g": ["x", "y", "x", "y", None], "w": [1, 2, 3, 4, 10]})
    tabs = sf.svy_crosstab(SurveyDesign(data, weights="w"), "~q", banner="~g").filter(level="b")
    assert tabs.select("group", "n", "n_weighted").rows() == [("Overall", 5, 20), ("x", 2, 4), ("y", 2, 6)]
    np.testing.assert_allclose(tabs["estimate"], [17 / 20, 3 / 4, 4 / 6])


def test_a_sets_base_is_those_who_answered_any_item():
    design = SurveyDesign(pl.DataFrame({"tv": [1, None, 1, None, 0], "web": [True, True, None, None, True]}))
    tabs = sf.svy_crosstab(design, sets={"news": "~tv + web"}, na_rm=True)
    assert tabs.select("term", "level", "estimate", "n").rows() == [("news", "tv", 0.5, 4), ("news", "web", 0.75, 4)]
    with pytest.raises(SurveyError, match="'news' has 1 missing"):
        sf.svy_crosstab(design, sets={"news": "~tv + web"})
    with pytest.raises(SurveyError, match="Boolean or 0/1"):
        sf.svy_crosstab(design, sets={"news": "~I(tv + 1)"})


def test_flags_are_those_of_proportions():
    tabs = sf.svy_crosstab(clustered(), "~employed + income", banner="~edu", reliability="nchs")
    flagged = sf.svy_prop(clustered(), "~employed", by="~edu", overall=True, reliability="nchs")
    assert_same(tabs.filter(term="employed"), flagged, ["n_effective", "reliability"])
    assert tabs.filter(term="income")["reliability"].null_count() == 4


def test_a_group_that_an_imputation_lacks_is_unknown():
    groups = [["a"] * 100 + ["b"] * 100 + [last] * 14 for last in "bc"]
    design = clustered().with_imputations([pl.DataFrame({"g": own}) for own in groups])
    tabs = sf.svy_crosstab(design, "~employed", banner="~g", letters=0.99)
    assert tabs["estimate"].is_null().to_list() == [False, False, False, True]
    assert "C" not in "".join(tabs["letters"].drop_nulls())


def test_letters_go_on_after_z():
    design = SurveyDesign(pl.DataFrame({"g": np.arange(56) // 2, "y": np.arange(56)}))
    assert sf.svy_crosstab(design, "~y", banner="~g")["letter"].to_list()[-3:] == ["Z", "AA", "AB"]


def test_each_question_has_the_standard_mix_among_its_own_rows():
    design = sf.standardize(clustered(), "~edu", shares={"school": 1, "college": 1, "degree": 1}, over="~sex")
    means = sf.svy_mean(design, "~hours + income", by="~sex", na_rm=True).sort("term", "sex")
    tabs = sf.svy_crosstab(design, "~hours + income", banner="~sex", na_rm=True)
    assert_same(tabs.filter(banner="sex"), means, FIGURES)
    assert_same(sf.svy_summary(design, "~hours + income", by="~sex", overall=False).sort("term", "sex"), means, FIGURES)


@pytest.mark.parametrize("percent", ["column", "cell"])
@pytest.mark.parametrize("keywords", [{}, {"strata": "region", "fpc": "N"}])
def test_letters_of_a_large_sample_without_clusters(percent, keywords, monkeypatch):
    """They take a path of their own. The joint covariance of several terms does not."""
    monkeypatch.setattr("surveyframe.variance.component.BLOCK_ENTRIES", 1)
    data = households().with_columns(N=pl.lit(500))
    design = SurveyDesign(data, weights="w", **keywords).filter(pl.col("age") > 25)
    for term in ("edu", "hours"):
        one = sf.svy_mean(design, term, by="~sex", na_rm=True, vcov=True)
        two = sf.svy_mean(design, [term, "age"], by="~sex", na_rm=True, vcov=True).filter(term=term)
        assert_same(one["vcov"].struct.unnest(), two["vcov"].struct.unnest().select(one["label"].to_list()))
    tabs = sf.svy_crosstab(design, "~edu", banner="~sex", percent=percent, letters=0.5, vcov=True)
    for women, men in zip(
        tabs.filter(group="f").rows(named=True), tabs.filter(group="m").rows(named=True), strict=True
    ):
        test = sf.svy_contrast(tabs, {"gap": f"`{women['label']}` - `{men['label']}`"})
        assert bool(women["letters"] or men["letters"]) == (test["p_value"].item() < 0.5)

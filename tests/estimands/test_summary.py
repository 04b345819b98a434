"""svy_summary: its parts against the verbs, and standardized differences against their definition."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_same, clustered, households


def test_a_summary_is_made_of_the_verbs_results():
    design = clustered()
    table = sf.svy_summary(design, "~hours + edu + employed", by="~sex", test=True)
    assert table["overall"].to_list() == [True] * 5 + [False] * 10
    hours, men = table.filter(term="hours", overall=False), households().filter(sex="m")
    assert_same(hours, sf.svy_mean(design, "~hours", by="~sex", na_rm=True), ["sex", "estimate", "conf_low", "n"])
    assert_same(table.filter(term="edu", overall=True), sf.svy_prop(design, "~edu"), ["estimate", "conf_low"])
    np.testing.assert_allclose(hours["sd"] ** 2, sf.svy_var(design, "~hours", by="~sex", na_rm=True)["estimate"])
    assert hours["q3"].equals(sf.svy_quantile(design, "~hours", q=0.75, by="~sex", na_rm=True)["estimate"])
    assert hours["n_missing"][1] == men["hours"].null_count()
    assert table.filter(sex="m")["count"].to_list() == [None, *men["edu"].sort().unique_counts(), men["employed"].sum()]
    assert hours["p_value"][0] == pytest.approx(sf.svy_ttest(design, "hours ~ sex")["p_value"].item())
    assert table["p_value"][1] == pytest.approx(sf.svy_chisq(design, "~edu + sex")["p_value"].item())


def test_a_summarys_test_leaves_out_the_missing_group():
    design = clustered().with_columns(group=pl.when(pl.col("age") > 25).then("edu"))
    table = sf.svy_summary(design, "~income", by="~group", test="rank", smd=True)
    assert table.select("group", "overall").rows()[::4] == [(None, True), (None, False)]
    assert table["p_value"][0] == pytest.approx(sf.svy_ranktest(design, "income ~ group")["p_value"].item())
    assert table["smd"][0] == sf.svy_summary(design.drop_nulls("group"), "~income", by="~group", smd=True)["smd"][0]


def test_standardized_differences_follow_their_definition():
    design = clustered()
    table = sf.svy_summary(design, "~age + edu + employed", by="~region", smd=True, overall=False)

    def of_shares(first, second):
        spread = sum(np.diag(p) - np.outer(p, p) for p in (first, second)) / 2
        return np.sqrt((first - second) @ np.linalg.solve(spread, first - second))

    for term, kept in (("edu", 2), ("employed", 1)):
        shares = [own["estimate"].to_numpy()[:kept] for own in table.filter(term=term).partition_by("region")]
        expected = np.mean([of_shares(*pair) for pair in combinations(shares, 2)])
        np.testing.assert_allclose(table.filter(term=term)["smd"], expected)
    pairs = combinations(table.filter(term="age").select("estimate", "sd").rows(), 2)
    expected = np.mean([abs(a - b) / np.sqrt((s * s + t * t) / 2) for (a, s), (b, t) in pairs])
    np.testing.assert_allclose(table.filter(term="age")["smd"], expected)


@pytest.mark.parametrize("test", [True, "rank"])
def test_what_cannot_be_compared_is_null_with_a_note(test):
    design = clustered().with_columns(fee=pl.lit(7.3), one=pl.lit(1), mens=pl.when(sex="m").then("age"), same="sex")
    table = sf.svy_summary(design, "~fee + one + mens", by="~sex", test=test)
    assert table["p_value"].null_count() == table["note"].str.contains("no test").sum() == table.height
    assert sf.svy_summary(design, "~same", by="~sex", smd=True)["smd"].null_count() == 6


def test_zero_and_one_are_a_share_unless_named_as_a_number():
    design = clustered().with_columns(works=pl.col("employed").cast(pl.Float64))
    plain, boolean = (sf.svy_summary(design, term, by="~sex", test=True).drop("term") for term in ("works", "employed"))
    assert_same(plain, boolean)
    number = sf.svy_summary(design, "~works + age", statistics={"works": "mean_sd", "age": ["range"]})
    assert number["count"].null_count() == 2
    assert number.select("min", "max").row(1) == (households()["age"].min(), households()["age"].max())
    with pytest.raises(SurveyError, match="'wages'"):
        sf.svy_summary(design, "~works", statistics={"wages": "range"})


def test_overall_rows_can_be_those_of_the_other_verbs():
    keywords = {"by": "~sex + edu", "overall": "All", "vcov": True}
    means = sf.svy_mean(clustered(), "~income", **keywords)
    assert sf.svy_summary(clustered(), "~income", smd=True, **keywords).select(means.columns).equals(means)


def test_imputations_are_pooled_as_by_the_verbs():
    data = households()
    frames = [data.select(y=pl.col("income") + pl.col("age").shuffle(k), g=pl.col("edu").shuffle(k)) for k in range(3)]
    design = clustered().with_imputations(frames)
    table = sf.svy_summary(design, "~y + g", by="~sex", test="rank", smd=True)
    columns = ["estimate", "std_error", "conf_low", "df", "fmi"]
    assert_same(table.filter(term="y", overall=False), sf.svy_mean(design, "~y", by="~sex"), columns)
    assert_same(table.filter(term="g", overall=True), sf.svy_prop(design, "~g"), columns)
    assert table["p_value"][0] == pytest.approx(sf.svy_ranktest(design, "y ~ sex")["p_value"].item())
    assert table["p_value"][1] == pytest.approx(sf.svy_chisq(design, "~g + sex")["p_value"].item())


def test_a_test_needs_groups():
    with pytest.raises(SurveyError, match="by="):
        sf.svy_summary(SurveyDesign(households()), "~age", smd=True)

"""select, rename, drop_nulls, columns and schema."""

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from surveyframe import SurveyDesign, SurveyError, datasets, np_total, post_stratify, svy_mean, svy_quantile, svy_total
from surveys import CLUSTERS, DESIGNS, assert_same, clustered, households, supplied

either = pytest.mark.parametrize("mode", [pl.DataFrame.clone, pl.DataFrame.lazy], ids=["eager", "lazy"])
NUMBERS = ["estimate", "std_error", "df", "n"]
SCHOOLS = datasets.schools().with_columns(poor=pl.col("meals") > 50, large=pl.col("enrollment") > 400)


@either
@pytest.mark.parametrize("name", DESIGNS)
def test_the_designs_own_columns_may_go(name, mode):
    design = DESIGNS[name](mode(households())).filter("~age > 25")
    changed = design.select("hours", "income", "sex").rename({"income": "w", "sex": "psu"}).drop_nulls()
    assert changed.columns == ["hours", "w", "psu"]
    assert changed.schema == changed.data.schema
    same = design.filter(pl.col("hours").is_not_null())
    assert_same(svy_mean(changed, "w", by="psu"), svy_mean(same, "income", by="sex"), NUMBERS)
    assert_same(svy_quantile(changed, "w"), svy_quantile(same, "income"), NUMBERS)
    assert changed.weights.to_list() == pytest.approx(same.weights.to_list())


@either
@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.select(cs.float(), "sex"),
        lambda d: d.select(["sex", "^s.*d$"], twice=pl.col("age") * 2),
        lambda d: d.select(pl.col("age").alias("income"), pl.col("income").alias("age")),
        lambda d: d.select(pl.exclude("w", "psu")).with_columns(w=pl.col("age")),
        lambda d: d.rename({"age": "income", "income": "age"}),
        lambda d: d.rename(str.upper).select("*"),
        lambda d: d.rename({"absent": "x"}, strict=False).drop_nulls(cs.numeric()),
        lambda d: d.with_columns(a=pl.col("age") + 1).rename({"a": "b"}).select("b").with_columns(a=-pl.col("b")),
    ],
)
def test_the_columns_are_those_that_polars_gives(change, mode):
    design, wanted = change(clustered(mode(households()))), change(households())
    assert_frame_equal(design.data, wanted)
    assert (design.columns, design.schema) == (wanted.columns, wanted.schema)
    for name in wanted.select(cs.numeric()).columns:
        total = (wanted[name] * design.weights).sum()
        assert svy_total(design, name, na_rm=True)["estimate"].item() == pytest.approx(total)


@either
def test_odd_names_formulas_and_nan(mode):
    design = SurveyDesign(mode(pl.DataFrame({"^g$": ["a", None, "b"], "y": [1.0, 2, float("nan")], "z": [1, 2, 3]})))
    assert design.select("^g$").rename({"^g$": "g"}).data["g"].to_list() == ["a", None, "b"]
    assert design.select("~z + y").columns == ["z", "y"]
    assert design.drop_nulls().data["z"].to_list() == [1]
    assert design.drop_nulls("~y").data["z"].to_list() == [1, 2]
    assert design.drop_nulls([]).data.height == 3


@either
def test_the_stored_format_follows_the_columns(mode):
    design = clustered(mode(households())).as_replicates("jkn")
    changed = design.select("income", "age").rename({"income": "weight", "age": "replicate_1"})
    assert_same(svy_mean(supplied(changed), "weight"), svy_mean(design, "income"), NUMBERS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.select(), "keeps no column"),
        (lambda d: d.select("agee"), "Did you mean 'age'"),
        (lambda d: d.select("age", cs.by_name("age")), "two columns the name 'age'"),
        (lambda d: d.rename({"age": "sex"}), "two columns the name 'sex'"),
        (lambda d: d.rename({"agee": "x"}), "Did you mean 'age'"),
        (lambda d: d.rename(["age"]), "names as text"),
        (lambda d: d.drop_nulls("agee"), "Did you mean 'age'"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(SurveyError, match=message):
        change(SurveyDesign(households(), **CLUSTERS))


def weight_sum(design, cells):
    return post_stratify(design, cells).weights.sum()


@either
def test_the_population_frame_follows(mode):
    design = SurveyDesign(mode(SCHOOLS.gather_every(9)), population=mode(SCHOOLS))
    poor, count = design.filter("poor"), pytest.approx(SCHOOLS["poor"].sum())
    assert weight_sum(poor.select("large"), "large") == count
    assert weight_sum(poor.rename({"poor": "large", "large": "poor"}), "poor") == count
    assert weight_sum(poor.select("large").rename({"large": "poor"}), "poor") == count
    assert weight_sum(design.rename(str.upper).filter("POOR").rename(str.lower), "large") == count
    with pytest.raises(SurveyError, match="replaced 'poor'"):
        weight_sum(design.select("large").with_columns(poor=pl.col("large")), "poor")


def test_a_column_may_be_renamed_to_match_the_population():
    design = SurveyDesign(SCHOOLS.gather_every(9).rename({"poor": "POOR"}), population=SCHOOLS).filter("POOR")
    assert weight_sum(design.rename({"POOR": "poor"}), "large") == pytest.approx(SCHOOLS["poor"].sum())


def test_a_filter_is_not_applied_to_values_that_it_did_not_test():
    share = pl.col("meals") / 100
    design = SurveyDesign(SCHOOLS.gather_every(9), population=SCHOOLS).filter("~meals < 50").with_columns(share)
    with pytest.raises(SurveyError, match="filtered on 'meals'"):
        np_total(design, "enrollment ~ meals", population=SCHOOLS.with_columns(share))

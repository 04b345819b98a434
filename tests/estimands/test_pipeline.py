"""`agg` gives the verbs' figures, and its arithmetic those of `svy_contrast`."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import surveyframe as sf
from surveys import DESIGNS, assert_same, clustered, households

DEVICE = sf.Warner(0.9)
SINGLE = {
    "mean": (sf.mean("hours", na_rm=True), lambda d, **by: sf.svy_mean(d, "hours", na_rm=True, **by)),
    "rare": (sf.mean("~I(age > 73)"), lambda d, **by: sf.svy_mean(d, "~I(age > 73)", **by)),
    "total": (sf.total(pl.col("income") * 2), lambda d, **by: sf.svy_total(d, pl.col("income") * 2, **by)),
    "median": (sf.median("income"), lambda d, **by: sf.svy_quantile(d, "income", **by)),
    "q": (sf.quantile("age", 0.4, rule="hf7"), lambda d, **by: sf.svy_quantile(d, "age", q=0.4, rule="hf7", **by)),
    "ratio": (sf.ratio("hours", "age", na_rm=True), lambda d, **by: sf.svy_ratio(d, "hours", "age", na_rm=True, **by)),
    "var": (sf.var("income"), lambda d, **by: sf.svy_var(d, "income", **by)),
    "count": (sf.count(), lambda d, **by: sf.svy_total(d, "~I(1)", **by)),
    "prop": (sf.prop("employed"), lambda d, **by: sf.svy_prop(d, "employed", **by)),
    "hidden": (sf.mean("employed", device=DEVICE), lambda d, **by: sf.rr_mean(d, "employed", device=DEVICE, **by)),
    "hidden_total": (
        sf.total("employed", device=DEVICE),
        lambda d, **by: sf.rr_total(d, "employed", device=DEVICE, **by),
    ),
}
FIGURES = {"": "estimate", "_se": "std_error", "_low": "conf_low", "_upp": "conf_high", "_df": "df"}
ALL = ["se", "ci", "df"]


def figures(result, name):
    return result.select(pl.col(name + suffix).alias(column) for suffix, column in FIGURES.items())


@pytest.fixture(params=[*DESIGNS, "lazy", "lazy rows"])
def design(request):
    if request.param.startswith("lazy"):
        return DESIGNS["three stages" if request.param == "lazy" else "stratified"](households().lazy())
    return DESIGNS[request.param](households())


def test_single_aggregates_are_their_verbs(design):
    aggregates = {name: aggregate for name, (aggregate, _) in SINGLE.items()}
    result = design.group_by("sex", overall=True).agg(**aggregates, vartype=ALL)
    for name, (_, verb) in SINGLE.items():
        assert_same(figures(result, name), verb(design, by="sex", overall=True), FIGURES.values())


def test_arithmetic_is_the_delta_method(design):
    income, spend = sf.total("income"), sf.total("spend")
    aggregate = (100 * (spend / income) - 2 ** (sf.count() / income) + (spend + 1).log().sqrt() ** 3 - 1 / income).exp()
    result = design.group_by("sex").agg(x=aggregate.log(), ratio=spend / income, vartype=ALL)
    totals = sf.svy_total(design.with_columns(one=1), "~income + spend + one", by="sex", vcov=True)
    formula = "100 * `{0}:spend`/`{0}:income` - 2^(`{0}:one`/`{0}:income`) + log(`{0}:spend` + 1)^1.5 - 1/`{0}:income`"
    want = sf.svy_contrast(totals, {sex: formula.format(sex) for sex in "fm"})
    assert_same(figures(result, "x"), want, FIGURES.values(), tolerance=1e-7)


def test_a_group_s_share_is_a_proportion_within_its_parent(design):
    result = design.group_by("sex", "edu").agg(share=sf.prop(), of_edu=sf.prop(within="edu"), vartype=ALL)
    assert_same(figures(result, "share"), sf.svy_prop(design, "edu", by="sex"), FIGURES.values())
    assert_same(figures(result.sort("edu", "sex"), "of_edu"), sf.svy_prop(design, "sex", by="edu"), FIGURES.values())


def test_a_share_combines_with_a_mean():
    result = clustered().group_by("edu").agg(x=sf.prop() * sf.mean("income"))
    for edu, value, error in result.rows():
        want = sf.svy_mean(clustered(), pl.col("income") * (pl.col("edu") == edu))
        assert (value, error) == pytest.approx(want.select("estimate", "std_error").row(0))


def test_a_median_covaries_positively_with_the_mean():
    """In normal data the mean is efficient, so the variance of the gap is the median's less the mean's."""
    design = sf.SurveyDesign(pl.DataFrame({"y": np.random.default_rng(0).normal(size=200_000)}))
    gap = design.agg(gap=sf.median("y") - sf.mean("y"), vartype="var")
    assert gap["gap_var"].item() * 200_000 == pytest.approx(np.pi / 2 - 1, rel=0.15)


def test_noise_is_shared_between_aggregates_of_one_question():
    census = sf.SurveyDesign(households(), population=households().height)
    result = census.agg(
        share=sf.total("employed", device=DEVICE) / sf.count(),
        mean=sf.mean("employed", device=DEVICE),
        size=sf.total("employed", device=DEVICE) / sf.mean("employed", device=DEVICE),
    )
    assert result["share_se"].item() == pytest.approx(result["mean_se"].item())
    assert result["mean_se"].item() > 0
    assert result["size_se"].item() == 0


def test_sums_read_a_lazy_design_once():
    batches = []
    source = households().lazy().map_batches(lambda frame: batches.append(frame.height) or frame, streamable=True)
    grouped = clustered(source).group_by("sex", overall=True)
    grouped.agg(sf.mean("income"), r=sf.total("spend") / sf.total("income"), share=sf.prop(), n=sf.n())
    assert sum(batches) == households().height


def test_names_and_columns():
    result = (
        clustered().group_by(pl.col("age") > 40).agg(sf.mean(cs.by_name("income", "spend")) * 2, sf.n(), sf.count())
    )
    assert result.columns == ["age", "income", "income_se", "spend", "spend_se", "n", "count", "count_se"]
    assert result["n"].dtype == pl.Int64
    assert clustered().group_by("sex").agg(sex=sf.n()).columns == ["by_sex", "sex"]


def test_what_cannot_be_estimated_is_null_with_its_reason():
    design = sf.SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [None, None, 3, 3], "x": [1, 2, 0, 0]}))
    aggregates = {"sd": sf.sd("y", na_rm=True), "r": sf.count() / sf.total("x")}
    result = design.group_by("g").agg(**aggregates, vartype=["se", "note"])
    assert result.select("sd", "sd_se", "r").rows() == [(None, None, pytest.approx(2 / 3)), (0, 0, None)]
    assert "no rows" in result["sd_note"][0]
    assert "undefined" in result["r_note"][1]
    assert design.filter("~x > 9").group_by("g").agg(**aggregates, share=sf.prop()).height == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: d.agg(a=sf.mean("hours", na_rm=True), b=sf.total("hours")), "'hours' has .* missing"),
        (lambda d: d.agg(pl.col("income").mean()), "sf.mean"),
        (lambda d: d.agg(sf.mean("hours"), na_rm=True), "inside each"),
        (lambda d: d.agg(), "needs an aggregate"),
        (lambda d: d.agg(sf.mean("edu")), "group_by"),
        (lambda d: d.agg(sf.mean("age"), sf.total("age")), "Name them"),
        (lambda d: d.agg(x=sf.mean("~age + income")), "one name"),
        (lambda d: d.agg(sf.prop()), "group_by first"),
        (lambda d: d.group_by("sex").agg(sf.prop(within="edu")), "'edu'"),
        (lambda d: d.agg(sf.mean("age"), vartype="sd"), "vartype"),
        (lambda d: sf.mean("age") + pl.col("age"), "inside one"),
        (lambda d: sum([sf.count()] * 300), "200 deep"),
        (lambda d: d.group_by("nowhere"), "nowhere"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(sf.SurveyError, match=words):
        call(clustered())

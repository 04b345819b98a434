"""Properties that hold on any design, checked on randomly made ones."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign
from surveys import CLUSTERS, DESIGNS, STAGES, assert_same, clustered, simulate_households, supplied, totals

NUMBERS = ["estimate", "std_error"]
INFERENCE = [*NUMBERS, "conf_low", "conf_high", "df", "n"]
LINEARIZED = [name for name in DESIGNS if not any(word in name for word in ("jackknife", "bootstrap", "supplied"))]


def random_data(seed):
    rng = np.random.default_rng(seed)
    data = simulate_households(seed, psus=rng.integers(2, 7, rng.integers(4, 8)), ssus=int(rng.integers(2, 4)))
    # Near the totals that the weighted designs aim at.
    return data.with_columns(w=pl.col("w") * 6200 / pl.col("w").sum()).sample(fraction=1, shuffle=True, seed=seed)


@pytest.fixture(params=[11, 12])
def data(request):
    return random_data(request.param)


@pytest.fixture(params=DESIGNS)
def design(request, data):
    return DESIGNS[request.param](data)


def test_filter_by_and_indicator_agree(design):
    inside = pl.col("sex") == "m"
    for verb in (sf.svy_mean, sf.svy_total, sf.svy_quantile, sf.svy_var):
        assert_same(
            verb(design.filter(inside), "~income"), verb(design, "~income", by="~sex").filter(inside), INFERENCE
        )
    assert_same(
        sf.svy_mean(design.filter(inside), "~edu"), sf.svy_mean(design, "~edu", by="~sex").filter(inside), INFERENCE
    )
    product = '~I(income * (sex == "m"))'
    assert_same(sf.svy_total(design.filter(inside), "~income"), sf.svy_total(design, product), NUMBERS)
    assert_same(sf.svy_mean(design.filter(inside), "~income"), sf.svy_ratio(design, product, '~I(sex == "m")'), NUMBERS)


def test_na_rm_is_a_filter_and_other_rows_change_nothing(design):
    known = pl.col("hours").is_not_null()
    spoilt = design.with_columns(kept=known, hours=pl.col("hours").fill_null(np.inf)).filter("kept")
    for verb in (sf.svy_mean, sf.svy_total, sf.svy_quantile, sf.svy_var):
        assert_same(verb(design, "~hours", na_rm=True, by="~edu"), verb(spoilt, "~hours", by="~edu"))


def test_models_agree_with_means(design):
    assert_same(sf.svy_glm(design, "income ~ 1"), sf.svy_mean(design, "~income"), INFERENCE)
    test = sf.svy_ttest(design, "income ~ sex")
    assert_same(test, sf.svy_glm(design, "income ~ sex").tail(1), [*INFERENCE, "statistic", "p_value"])
    means = sf.svy_mean(design, "~income", by="~sex", vcov=True)
    assert_same(test, sf.svy_contrast(means, {"gap": "`m:income` - `f:income`"}), NUMBERS)


@pytest.mark.parametrize("factor", [1e6, 1 / 29, 1e-6])
@pytest.mark.parametrize("kind", ["weights only", "three stages", "jackknife"])
def test_the_scale_of_the_weights_changes_nothing(data, kind, factor):
    designs = [DESIGNS[kind](data.with_columns(pl.col("w") * scale)) for scale in (1, factor)]
    for call in (
        lambda d: sf.svy_mean(d, "~income + edu"),
        lambda d: sf.svy_quantile(d, "~age", q=[0.25, 0.5], rule="hf7"),
        lambda d: sf.svy_ratio(d, "~spend", "~income"),
        lambda d: sf.svy_glm(d, "employed ~ age + sex", family="binomial"),
        lambda d: sf.svy_chisq(d, "~edu + sex"),
        lambda d: sf.svy_ranktest(d, "age ~ edu"),
        lambda d: sf.fit_glm(d, "income ~ age + edu").test("~edu", method="lrt"),
    ):
        assert_same(*map(call, designs), tolerance=1e-7)


def test_probs_fpc_and_weights_are_equivalent(data):
    sampled = [pl.col("psu").n_unique().over("region"), pl.col("ssu").n_unique().over("region", "psu")]
    sampled.append(pl.len().over("region", "psu", "ssu"))
    data = data.with_columns((count / pl.col(f"N{k}")).alias(f"f{k}") for k, count in enumerate(sampled, 1))
    data = data.with_columns(w=1 / (pl.col("f1") * pl.col("f2") * pl.col("f3")))
    variants = [
        {},
        {"weights": None},
        {"weights": None, "fpc": "~f1 + f2 + f3"},
        {"weights": None, "probs": "~f1 + f2 + f3"},
    ]
    first, *others = (sf.svy_total(SurveyDesign(data, **{**STAGES, **changes}), "~income") for changes in variants)
    for other in others:
        assert_same(first, other)


@pytest.mark.parametrize("weigh", [sf.rake, sf.calibrate])
def test_a_calibrated_total_keeps_no_error(data, weigh):
    design = weigh(
        sf.adjust_nonresponse(clustered(data), "responded ~ age", method="propensity"),
        "~edu + sex",
        totals=totals("edu", "sex"),
    )
    later = [
        design.with_columns(one=1),
        design.join(pl.DataFrame({"sex": ["f", "m"], "code": [1, 2]}), on="sex"),
        design.as_replicates(),
        design.as_replicates("bootstrap", replicates=20, seed=1),
        design.filter(pl.col("edu") == "degree"),
    ]
    for result in (sf.svy_total(each, "~edu").tail(1) for each in later):
        assert result["estimate"].item() == pytest.approx(1500)
        assert result["std_error"].item() < 1e-6


@pytest.mark.parametrize("rule", ["remove", "certainty", "adjust", "average"])
def test_the_jackknife_of_a_total_is_the_linearization(data, rule):
    data = data.filter((pl.col("region") != "r1") | (pl.col("psu") == 1))
    design = SurveyDesign(data, **CLUSTERS, fpc="~N1", lonely_psu=rule)
    jackknife = design.as_replicates("jkn", mse=True)
    assert_same(*(sf.svy_total(each, "~income + edu", by="~sex", vcov=True) for each in (design, jackknife)))


@pytest.mark.parametrize("kind", [*LINEARIZED, "jackknife"])
def test_row_order_labels_and_types_change_nothing(data, kind):
    other = data.reverse().with_columns(
        pl.col("region").cast(pl.Categorical),
        (pl.col("psu") * -1000.0).alias("psu"),
        pl.format("id {}", "ssu").alias("ssu"),
        pl.col("age").cast(pl.Int8),
        pl.col("N1").cast(pl.Float32),
        pl.col("visits").cast(pl.Decimal(10, 2)),
    )
    for call in (
        lambda d: sf.svy_mean(d, "~I(age^2) + visits + edu", by="~sex"),
        lambda d: sf.svy_quantile(d, "~age", q=[0.3, 0.6], rule="hf6"),
        lambda d: sf.svy_ranktest(d, "visits ~ sex"),
    ):
        assert_same(call(DESIGNS[kind](data)), call(DESIGNS[kind](other)))


@pytest.mark.parametrize("name", ["n", "level", "weight", "a:b", "note", "term", "^.*$", "*", "index", "key0", "group"])
@pytest.mark.parametrize("lazy", [False, True])
def test_any_column_may_have_any_name(data, name, lazy):
    def results(frame, names):
        frame = frame.rename(names)
        w, y, g, psu = (names.get(column, column) for column in ("w", "income", "sex", "psu"))
        design = SurveyDesign(frame.lazy() if lazy else frame, ids=[psu], strata="region", weights=[w])
        found = [sf.svy_mean(design, [y, "edu"], by=[g]), sf.svy_glm(design, f"log(`{y}`) ~ `{g}`")]
        found += [sf.svy_table(design, [g, "edu"]), sf.svy_summary(design, [y], by=[g], test=True)]
        found += [sf.svy_total(supplied(design.as_replicates()), [y])]
        return [result.select(NUMBERS) for result in found]

    expected = results(data, {})
    for column in ("w", "income", "sex", "psu"):
        for left, right in zip(expected, results(data, {column: name}), strict=True):
            assert_same(left, right)


def test_domains_add_up(design):
    design = design.with_columns(group=pl.when(pl.col("hours") > 35).then(pl.col("sex")))
    parts = sf.svy_total(design, "~income", by="~group", vcov=True)
    assert parts["group"].to_list() == ["f", "m", None]
    whole = sf.svy_contrast(parts, {"all": "`f:income` + `m:income` + `null:income`"})
    assert_same(whole, sf.svy_total(design, "~income"), NUMBERS)
    shares = sf.svy_mean(design, "~edu", by="~group").group_by("group").agg(pl.col("estimate").sum())
    np.testing.assert_allclose(shares["estimate"], 1)


def test_a_large_mean_leaves_the_error_alone(design):
    for verb in (sf.svy_mean, sf.svy_var):
        plain, shifted = (verb(design, formula, by="~sex") for formula in ("~income", "~I(income + 1e9)"))
        assert_same(plain, shifted, ["std_error"], tolerance=1e-5)


@pytest.mark.parametrize("kind", ["jackknife", "bootstrap", "raked jackknife", "supplied"])
def test_exported_replicates_give_the_same_errors(data, kind):
    design = DESIGNS[kind](data).filter(pl.col("age") > 25)
    for call in (lambda d: sf.svy_mean(d, "~income + edu", by="~sex"), lambda d: sf.svy_glm(d, "income ~ age")):
        assert_same(call(design), call(supplied(design)), NUMBERS)


def test_no_call_changes_its_design_or_the_data(data, design):
    before = design.to_frame()
    first = sf.svy_mean(design, "~hours + edu", na_rm=True, by="~sex", deff="replace", vcov=True)
    sf.svy_glm(design, "hours ~ age")
    sf.svy_quantile(design.filter(pl.col("age") > 30).with_columns(income=0), "~spend")
    sf.trim_weights(design, lower=0)
    design.weights.scatter(0, -1.0)
    design.data.drop_in_place("age")
    assert design.to_frame().equals(before)
    assert sf.svy_mean(design, "~hours + edu", na_rm=True, by="~sex", deff="replace", vcov=True).equals(first)


@pytest.mark.parametrize(
    "kind", ["weights only", "clustered", "three stages", "hartley-rao", "calibrated", "post-stratified"]
)
def test_sparse_tables_give_what_dense_ones_do(data, kind, monkeypatch):
    """Large problems expand squares where small ones subtract. Many domains and a small budget take the former path."""
    design = DESIGNS[kind](data).with_columns(area=pl.col("age") // 2, kind=pl.col("visits").cast(pl.String))
    expected = [
        sf.svy_ratio(design.filter(pl.col("area") == 15), f'~I(kind == "{level}")', "~I(age > 0)")
        for level in sorted(set(design.data["kind"]))
    ]
    dense = sf.svy_mean(design, "~kind + income", by="~area", vcov=True, interval="skew")
    monkeypatch.setattr("surveyframe.variance.component.BLOCK_ENTRIES", 1)
    monkeypatch.setattr("surveyframe.numerics.cells.DENSE_CELLS", 0)
    sparse = sf.svy_mean(design, "~kind + income", by="~area", vcov=True, interval="skew")
    assert_same(dense.drop("note", "cv"), sparse.drop("note", "cv"), tolerance=1e-7)
    assert_same(sparse.filter(area=15, term="kind"), pl.concat(expected, how="diagonal"), NUMBERS)

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from surveys import DESIGNS, assert_clean, assert_same, clustered, households

INDICES = ["gini", "theil", "mld", "atkinson", "s80/s20", "palma"]
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]


def of(values, **columns):
    return sf.SurveyDesign(pl.DataFrame({"y": values, **columns}, strict=False))


def test_indices_are_those_of_the_population_that_the_weights_stand_for():
    rng = np.random.default_rng(1)
    values, weights = rng.integers(1, 15, 40).astype(float), 10 * rng.integers(1, 6, 40)
    design = sf.SurveyDesign(pl.DataFrame({"y": values, "w": weights / 1e7}), weights="~w")
    r = np.sort(values.repeat(weights)) / np.average(values, weights=weights)
    tenths = r.reshape(10, -1).sum(axis=1)
    expected = [
        np.abs(r - r[:, None]).mean() / 2,
        np.mean(r * np.log(r)),
        -np.log(r).mean(),
        1 - stats.hmean(r),
        tenths[8:].sum() / tenths[:2].sum(),
        tenths[9] / tenths[:4].sum(),
    ]
    assert sf.svy_inequality(design, "~y", measure=INDICES, epsilon=2)["estimate"].to_list() == pytest.approx(expected)
    assert sf.svy_lorenz(design, "~y")["estimate"].to_list() == pytest.approx(tenths.cumsum()[:9] / len(r))


def test_equal_incomes_have_no_inequality_and_no_error():
    result = sf.svy_inequality(of([0.1] * 7), "~y", measure=INDICES)
    assert result["estimate"].to_list() == pytest.approx([0, 0, 0, 0, 1, 0.25], abs=1e-15)
    assert result["std_error"].max() < 1e-15


def test_what_is_undefined_is_null_with_its_reason():
    design = of([0, 0, 0, 5, 9, -4, 1, None], g=list("aaaaabbc"))
    result = sf.svy_inequality(design, "~y", measure=["gini", "s80/s20"], by="~g", na_rm=True)
    assert result["estimate"].is_null().to_list() == [False, True, True, True, True, True]
    assert ["poorest" in result["note"][1], "mean" in result["note"][2], "no rows" in result["note"][4]] == [True] * 3
    assert "median" in sf.svy_poverty(design, "~y", na_rm=True, vcov=True)["note"].item()


@pytest.mark.parametrize("kind", ["clustered", "jackknife", "bootstrap"])
@pytest.mark.parametrize("verb", [sf.svy_inequality, sf.svy_lorenz, sf.svy_poverty, sf.svy_alpha, sf.svy_kappa])
def test_no_rows_and_no_values_give_nulls(kind, verb):
    design = DESIGNS[kind](households()).with_columns(none=pl.lit(None, pl.Float64), also=pl.lit(None, pl.Float64))
    for rows in (design, design.filter(pl.col("age") < 0)):
        for by in (None, "~sex"):
            assert_clean(result := verb(rows, "~none + also", na_rm=True, by=by, vcov=True))
            assert result["estimate"].is_null().all()


def test_limits_stay_within_what_is_possible():
    design = of([1, 1, 1, 1, 1, 1, 1, 1, 1, 3])
    assert sf.svy_inequality(design, "~y", measure=["gini", "s80/s20"])["conf_low"].to_list() == pytest.approx([0, 1])
    assert sf.svy_lorenz(design, "~y", at=[0, 0.5, 1])["conf_high"].to_list() == [0, 0.5, 1]
    assert sf.svy_poverty(design, "~y", line=1).select("estimate", "conf_high").row(0) == pytest.approx(
        (0, 0.3085), 1e-3
    )


def test_theil_has_the_skew_interval_unless_told_otherwise():
    default, plain, skew = (
        sf.svy_inequality(clustered(), "~I(income^2)", measure=["gini", "theil"], interval=interval)["conf_high"]
        for interval in (None, "t", "skew")
    )
    assert default.to_list() == [plain[0], skew[1]]
    assert skew[1] > plain[1]


def test_aggregates_have_their_verbs_figures_and_a_joint_error():
    design = clustered()
    table = design.group_by("sex").agg(
        gini=sf.gini("income"),
        theil=sf.inequality("income", "theil"),
        gap=sf.gini("spend") - sf.gini("income"),
        vartype=["se", "ci"],
    )
    for name in ("gini", "theil"):
        verb = sf.svy_inequality(design, "~income", measure=name, by="~sex").select(FIGURES).to_numpy()
        np.testing.assert_allclose(table.select(name, f"{name}_se", f"{name}_low", f"{name}_upp").to_numpy(), verb)
    both = sf.svy_inequality(design, "~income + spend", by="~sex", vcov=True)
    gap = sf.svy_contrast(both, {"gap": "`f:spend:gini` - `f:income:gini`"})
    assert table["gap_se"][0] == pytest.approx(gap["std_error"].item())


def test_a_relative_line_is_common_to_the_domains_and_those_at_it_are_not_poor():
    design = of([0.6 * 3, 1, 3, 3, 3, 9, 9], g=list("aabbbbb"))
    result = sf.svy_poverty(design, "~y", by="~g")
    assert result.select("estimate", "line").rows() == [(0.5, 0.6 * 3), (0, 0.6 * 3)]


@pytest.mark.parametrize("alpha", [0, 0.5, 2])
def test_a_relative_lines_error_is_that_of_the_bootstrap(alpha):
    """One domain's poverty depends on the line far more than on its own rows."""
    rng = np.random.default_rng(2)
    values = np.concatenate([rng.lognormal(0, 1, 3000), rng.normal(0.58, 0.12, 600)])
    design = of(values, g=["others"] * 3000 + ["near the line"] * 600)
    call = {"relative": 0.75, "alpha": alpha, "by": "~g", "overall": True, "vcov": True}
    linearized = sf.svy_poverty(design, "~y", **call)
    refitted = sf.svy_poverty(design.as_replicates("bootstrap", replicates=300, seed=1), "~y", **call)
    fixed = sf.svy_poverty(design, "~y", **{**call, "line": linearized["line"][0]})
    assert_same(linearized, fixed, ["estimate"])
    assert linearized["std_error"][1] > 1.5 * fixed["std_error"][1]
    assert linearized["std_error"].to_list() == pytest.approx(refitted["std_error"].to_list(), rel=0.3)


def test_the_whole_of_a_relative_rate_is_the_same_beside_its_domains():
    for design in (DESIGNS[kind](households()) for kind in ("calibrated", "jackknife", "bootstrap")):
        call = {"alpha": [0, 1], "na_rm": True, "relative": 0.9}
        split = sf.svy_poverty(design, "~hours + income", by="~edu", overall=True, **call)
        assert_same(sf.svy_poverty(design, "~hours + income", **call), split.filter(edu="Overall"), FIGURES)


def test_a_lazy_design_and_imputations_give_the_same_figures():
    for verb, keywords in ((sf.svy_poverty, {"line": 30}), (sf.svy_poverty, {}), (sf.svy_inequality, {})):
        plain = verb(clustered(), "~income", by="~sex", **keywords)
        assert_same(plain, verb(clustered(households().lazy()), "~income", by="~sex", **keywords))
        imputed = clustered().with_imputations([households().select("income")] * 2)
        assert_same(plain, verb(imputed, "~income", by="~sex", **keywords), FIGURES)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: sf.svy_inequality(d, "~y", measure="mld"), "'y' has 1 values of 0 or less"),
        (lambda d: sf.svy_inequality(d, "~y", measure=[]), "measure"),
        (lambda d: sf.svy_inequality(d, "~y", epsilon=-1), "epsilon"),
        (lambda d: sf.svy_lorenz(d, "~y", at=20), "at"),
        (lambda d: sf.svy_poverty(d, "~y", line=0), "line"),
        (lambda d: sf.svy_poverty(d, "~y", line="~y"), "0 or less in 1 rows"),
        (lambda d: sf.svy_poverty(d, "~y", relative=60), "relative"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(sf.SurveyError, match=words):
        call(of([0, 1, 2]))


def test_debts_take_a_poverty_gap_s_limit_past_one():
    design = sf.SurveyDesign(pl.DataFrame({"y": [-5, -1, 0, 0, 2, 2, 2, 5, 9, 30]}))
    gap, mean = sf.svy_poverty(design, "~y", line=1, alpha=1), sf.svy_mean(design, "~pmax(1 - y, 0)")
    assert gap.select("conf_low", "conf_high").row(0) == (0, pytest.approx(mean["conf_high"].item()))

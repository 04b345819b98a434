"""List experiments, compliance, anchors, probabilities by row and tests under a device."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from batches import in_small_batches
from sensitive_surveys import ARMS, CROSSWISE, ESTIMATORS, FORCED, SPLIT, coverage, design_of, surveys
from surveys import assert_clean, assert_same

DATA = surveys(1, 1200, seed=5).with_columns(region=pl.col("psu") % 4)
DESIGN = design_of(DATA, "clustered")
CENSUS = design_of(DATA, "census")
FIGURES = ["estimate", "std_error"]


def test_a_list_is_a_difference_in_means():
    test = sf.svy_ttest(DESIGN, "count ~ treat")
    assert_same(sf.list_mean(DESIGN, "~count", treat="~treat", items=3), test, [*FIGURES, "n"])
    means = sf.svy_mean(DESIGN, "~count + second", by="~treat", vcov=True)
    both = sf.svy_contrast(means, {"both": "(`1:count` - `0:count` + `0:second` - `1:second`) / 2"})
    assert_same(sf.list_mean(DESIGN, "~count + second", treat=pl.col("treat") == 1, items=3), both, FIGURES)


def test_the_types_of_a_list_are_differences_of_distribution_functions():
    types = sf.list_test(DESIGN, "~count", treat="~treat", items=3)
    for trait, count, estimate, error in types.select("trait", "count", *FIGURES).rows():
        value = f"I(-1 * (count <= {count}))" if trait else f"I(1 * (count <= {count} - 1 + treat))"
        assert (estimate, error) == pytest.approx(sf.svy_ttest(DESIGN, f"{value} ~ treat").select(FIGURES).row(0))
    assert types["estimate"].sum() == pytest.approx(1)


def test_a_design_effect_is_found():
    shy = DESIGN.with_columns(count=pl.when(pl.col("treat") == 1).then(pl.col("count").clip(0, 2)).otherwise("count"))
    types = sf.list_test(shy, "~count", treat="~treat", items=3)
    least = (types["estimate"] / types["std_error"]).fill_nan(0).min()
    assert types["p_value"].to_list() == pytest.approx([6 * stats.t.cdf(least, 39)] * 8)
    assert types["p_value"][0] < 0.001


@pytest.mark.parametrize("name", ["list_mean", "list_test", "cheaters"])
def test_an_arm_in_one_psu_has_no_standard_error(name):
    lopsided = DESIGN.filter("~psu == 0 | treat == 0")
    one_row = CENSUS.filter((pl.col("treat") == 0) | (pl.col("treat").cum_sum() == 1))
    for design in (lopsided, one_row):
        found = ESTIMATORS[name][0](design, vcov=True)
        assert found["estimate"].null_count() == 0
        assert found["std_error"].is_null().all()
        assert found["note"].str.contains("an arm lies in one PSU").all()


def test_four_people_are_no_evidence_of_a_design_effect():
    design = sf.SurveyDesign(pl.DataFrame({"count": [0, 0, 2, 2], "treat": [1, 1, 0, 0]}))
    found = sf.list_test(design, "~count", treat="~treat", items=2)
    assert found["p_value"].is_null().all()
    assert_clean(found)


def test_compliance_solves_the_arms_rates():
    rates = sf.svy_mean(DESIGN, "~lie", by="~treat", vcov=True)
    slope = "(`1:lie` - `0:lie`) / 0.6"
    level = f"(`0:lie` - 0.2 * {slope})"
    expected = {
        "cheaters": {"a": level, "b": slope, "c": f"1 - {level} - {slope}"},
        "lie-detector": {"a": f"1 - {slope}", "b": f"{level} / (1 - {slope})"},
    }
    for model, formulas in expected.items():
        found = sf.rr_compliance(DESIGN, "~lie", device=ARMS, device_by="~treat", model=model)
        assert_same(found, sf.svy_contrast(rates, formulas), FIGURES, tolerance=1e-6)


def test_cheaters_under_devices_that_also_force_a_no():
    devices = {"a": sf.ForcedResponse(0.1, 0.3), "b": sf.ForcedResponse(0.5, 0.1)}
    rows = [
        (arm, z, abs(1 - z - 0.2 * d.yes_rates[1] - 0.5 * d.yes_rates[0])) for arm, d in devices.items() for z in (0, 1)
    ]
    design = sf.SurveyDesign(pl.DataFrame(rows, ["arm", "z", "w"], orient="row"), weights="~w")
    found = sf.rr_compliance(design, "~z", device=devices, device_by="~arm")
    assert found["estimate"].to_list() == pytest.approx([0.2, 0.5, 0.3])


def test_the_anchor_corrects_two_plain_estimates():
    plain = sf.rr_mean(DESIGN, "~cross + anchor", device=CROSSWISE, vcov=True)
    found = sf.rr_mean(DESIGN, "~cross", device=CROSSWISE, anchor="~anchor")
    assert_same(found, sf.svy_contrast(plain, {"a": "(cross - anchor) / (1 - 2 * anchor)"}), FIGURES, tolerance=1e-6)
    assert found["attentive"].item() == pytest.approx(1 - 2 * plain["estimate"][1])
    assert 0.2 < found["rr_share"].item() < 1


def test_a_domain_whose_anchor_is_near_one_half_is_null():
    design = DESIGN.with_columns(anchor=pl.when("group").then("anchor").otherwise("treat"))
    found = sf.rr_mean(design, "~cross", device=CROSSWISE, anchor="~anchor", by="~group", vcov=True)
    assert found["estimate"].is_null().to_list() == [True, False]
    assert "one half" in found["note"][0]


@pytest.mark.parametrize(
    "make", [sf.Crosswise, sf.Mangat, lambda p: sf.ForcedResponse(p, 0.1), lambda p: sf.Kuk(0.9, p)]
)
@pytest.mark.parametrize("design", [DESIGN, CENSUS], ids=["clustered", "census"])
def test_probabilities_by_row_are_a_device_for_each_setting(design, make):
    design = design.with_columns(
        p=pl.Series([0.15, 0.2, 0.3] * 400, dtype=pl.Float32), setting=pl.Series([0, 1, 2] * 400)
    )
    mapping = {"device": {place: make(p) for place, p in enumerate([0.15, 0.2, 0.3])}, "device_by": "~setting"}
    for call in (
        lambda **given: sf.rr_mean(design, "~varied", by="~group", **given),
        lambda **given: sf.rr_var(design, "~varied", **given),
        lambda **given: sf.rr_glm(design, "varied ~ x", family="binomial", **given),
        lambda **given: sf.rr_glm(design, "voted ~ hidden(varied)", family="binomial", **given),
        lambda **given: sf.rr_posterior(design, "~varied", **given),
        lambda **given: design.agg(sf.mean("varied", **given)),
    ):
        assert_same(call(device=make("~p")), call(**mapping), tolerance=1e-6)


def test_only_the_rows_that_used_a_device_need_its_probabilities():
    design = DESIGN.with_columns(p=pl.when(pl.col("treat") == 1).then(1 / 6))
    by_row = {0: sf.Direct(), 1: sf.ForcedResponse(pl.col("p"), "p")}
    assert_same(*(sf.rr_mean(design, "~split", device=each, device_by="~treat") for each in (by_row, SPLIT)))
    unasked = design.with_columns(said=pl.when(pl.col("treat") == 1).then("said"))
    assert_same(*(sf.rr_mean(unasked, "~said", device=each, na_rm=True) for each in (by_row[1], FORCED)))


def test_a_t_test_under_a_device_has_the_noise_of_the_two_means():
    for design in (DESIGN, CENSUS):
        means = sf.rr_mean(design, "~said", device=FORCED, by="~group", vcov=True)
        gap = sf.svy_contrast(means, {"gap": "`true:said` - `false:said`"})
        assert_same(sf.svy_ttest(design, "said ~ group", device=FORCED), gap, FIGURES)
        assert_same(
            sf.svy_ttest(design, "said ~ 1", device=FORCED), sf.rr_mean(design, "~said", device=FORCED), FIGURES
        )
    two = sf.svy_ttest(DESIGN, "said + cross ~ group", device=sf.TwoBox(0.8, 0.3))
    assert two.select("term", "method").row(0) == ("said + cross", "two-sample t")


def test_a_census_keeps_the_variance_of_the_split():
    """Every split of 12 people, each of whom stands for 50, into halves."""
    control, trait = np.array([0, 1, 1, 2, 2, 3, 0, 1, 2, 2, 3, 1]), np.array([1, 0, 0] * 4)
    splits = np.array([split for split in product((0, 1), repeat=12) if sum(split) == 6])
    estimates = ((control + trait) * splits - control * (1 - splits)).sum(axis=1) / 6
    people = {"treat": np.repeat([0, 1], 300), "control": np.tile(control, 50), "trait": np.tile(trait, 50)}
    data = pl.DataFrame(people).with_columns(count=pl.col("control") + pl.col("treat") * pl.col("trait"), N=600)
    found = sf.list_mean(sf.SurveyDesign(data, fpc="~N"), "~count", treat="~treat")
    assert found["std_error"].item() ** 2 == pytest.approx(estimates.var() * 11 / 600)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_census_covers(name):
    data = surveys(150, 600, seed=11)
    assert 0.9 <= coverage(name, data, "census").mean() < 1


@pytest.mark.parametrize("name", ESTIMATORS)
def test_replicates_keep_the_noise_that_an_fpc_takes(name):
    design = sf.SurveyDesign(DATA.with_columns(N=41), ids="~psu", fpc="~N")
    replicated = design.as_replicates("jk1")
    exported = sf.SurveyDesign.from_replicates(replicated.to_frame(), **replicated.replicate_spec)
    plain, *others = (ESTIMATORS[name][0](each) for each in (design, replicated, exported))
    for other in others:
        assert_same(plain, other, FIGURES, tolerance=0.01)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "ttest" not in name])
def test_overall_rows_and_their_covariances(name):
    call = ESTIMATORS[name][0]
    found = call(CENSUS.with_columns(one=1), by="~one", overall=True, vcov=True)
    plain = call(CENSUS, vcov=True)
    own, joint = (each["vcov"].struct.unnest().to_numpy() for each in (plain, found))
    assert np.sqrt(own.diagonal()) == pytest.approx(plain["std_error"].to_numpy())
    assert joint == pytest.approx(np.block([[own, own], [own, own]]), abs=1e-10)  # the domain is everyone
    parts = call(CENSUS, by="~region", overall=True)
    assert_same(parts.filter(region="Overall"), plain, FIGURES)
    assert_same(parts.filter(region="2"), call(CENSUS.filter("~region == 2")), FIGURES, tolerance=1e-6)


def test_shares_that_sum_to_one_have_no_noise_in_their_sum():
    for name in ("list_test", "cheaters"):
        covariance = ESTIMATORS[name][0](CENSUS, vcov=True)["vcov"].struct.unnest().to_numpy()
        assert covariance.sum(axis=0) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_imputations_are_pooled(name):
    call, other = ESTIMATORS[name][0], surveys(1, 1200, seed=6).with_columns(DATA["w"], DATA["region"])
    each = [call(design_of(data, "clustered")) for data in (DATA, other)]
    pooled = call(DESIGN.with_imputations([DATA, other]))
    estimates, variances = (
        np.array([own[column] for own in each]) ** power for column, power in zip(FIGURES, (1, 2), strict=True)
    )
    assert pooled["estimate"].to_numpy() == pytest.approx(estimates.mean(axis=0))
    assert pooled["std_error"].to_numpy() ** 2 == pytest.approx(
        variances.mean(axis=0) + 1.5 * estimates.var(axis=0, ddof=1)
    )


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("kind", ["clustered", "census"])
def test_a_lazy_design_gives_the_same(name, kind, monkeypatch):
    streams = kind == "clustered" and name.startswith(("anchor", "rr_mean", "svy_ttest"))
    in_small_batches(monkeypatch, rows=250, may_collect=not streams)
    call = ESTIMATORS[name][0]
    assert_same(call(design_of(DATA.lazy(), kind), by="~region"), call(design_of(DATA, kind), by="~region"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_missing_answers_and_empty_or_lopsided_domains(name):
    call, answers = ESTIMATORS[name][0], ["count", "sum", "cheat", "lie", "cross", "varied", "said", "split"]
    holes = CENSUS.with_columns(pl.when(pl.col("p_yes") > 0.08).then(pl.col(answers)).name.keep())
    assert_same(call(holes, na_rm=True), call(CENSUS.filter("~p_yes > 0.08")), [*FIGURES, "n"])
    with pytest.raises(sf.SurveyError, match="na_rm"):
        call(holes, na_rm=False)
    for design in (CENSUS, DESIGN):
        assert_clean(call(design.with_columns(part=pl.int_range(pl.len()).clip(0, 4)), by="~part"))
        if "ttest" not in name:
            nobody = design.filter("~x > 99")
            assert call(nobody)["estimate"].is_null().all()
            assert call(nobody, by="~region").is_empty()


@pytest.mark.parametrize("name", ["list_mean", "list_test", "cheaters", "list_glm, ml", "list_glm, linear"])
def test_one_arm_says_nothing_of_the_trait(name):
    for design in (DESIGN, CENSUS):
        found = ESTIMATORS[name][0](design, by="~treat")
        found = found.filter(part="sensitive") if "part" in found else found
        assert found["estimate"].is_null().all()
        assert found["note"].str.contains("arm").all()


def compliance(device, model="cheaters"):
    return sf.rr_compliance(DESIGN, "~lie", device=device, device_by="~treat", model=model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.list_test(DESIGN, "~count", treat="~treat", items=2), "items=2 cannot give"),
        (lambda: sf.list_mean(DESIGN, "~count", treat="~I(1 - treat)", items=3), "4 in a control row"),
        (lambda: sf.list_mean(DESIGN, "~sum", treat="~treat", items=90), "whole numbers"),
        (lambda: sf.list_glm(DESIGN, "I(count - 1) ~ x", treat="~treat", items=3), "is -1"),
        (lambda: sf.list_glm(DESIGN, "count ~ x", treat="~treat"), "Give items="),
        (lambda: sf.list_glm(DESIGN, "count + second ~ x", treat="~treat", method="linear"), "one count"),
        (lambda: sf.list_test(DESIGN, "~count", treat="~treat", items=101), "limit is 100"),
        (lambda: sf.list_mean(DESIGN, "~count", treat="~I(treat + 1)"), "holds 1.*, 2"),
        (lambda: sf.list_mean(DESIGN, "~count", treat="~factor(treat)"), "which is which"),
        (lambda: sf.list_mean(DESIGN, "~count + second + sum", treat="~treat"), "not 3"),
        (lambda: compliance({0: sf.Mangat(0.8), 1: sf.Devore(0.8)}), "the same"),
        (lambda: compliance({**ARMS, 2: FORCED}), "two arms"),
        (lambda: compliance({0: FORCED, 1: sf.Kuk(0.8, 0.2, 3)}), "yes/no device"),
        (lambda: compliance({0: FORCED, 1: sf.Mangat(0.5)}, "lie-detector"), "as Mangat does"),
        (lambda: sf.rr_mean(DESIGN, "~cross", device=CROSSWISE, anchor="~treat"), "anchor 'treat'.*one half"),
        (lambda: sf.rr_mean(DESIGN, "~lie", device=ARMS[0], anchor="~anchor"), "such as Crosswise"),
        (lambda: sf.rr_mean(DESIGN, "~cross", device=CROSSWISE, anchor="~cross"), "both"),
        (lambda: sf.rr_mean(DESIGN, "~said", device=sf.Warner("~I(100 * p_yes)")), "percentages"),
        (lambda: sf.rr_mean(DESIGN, "~said", device=sf.Warner("~I(treat / 2)")), "say nothing"),
        (lambda: sf.rr_mean(DESIGN, "~said", device=sf.Warner(pl.when("group").then("p_yes"))), "missing value"),
        (lambda: sf.rr_mean(DESIGN, "~said", device=sf.ForcedResponse("~p_yes", 0.9)), "below 1"),
        (lambda: sf.rr_mean(DESIGN, "~said", device=sf.Kuk("~p_yes", 0.9, k=2)), "k=1"),
        (lambda: sf.Warner("~p").scramble([1]), "differ by row"),
        (lambda: sf.Warner("~p").privacy(), "differ by row"),
        (lambda: sf.svy_ttest(DESIGN, "said + cross ~ group", device=FORCED), "one question"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sf.SurveyError, match=message):
        call()

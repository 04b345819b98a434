import polars as pl
import pytest
from scipy import stats

import surveyframe as sf
from follow_ups import FROM_R
from surveys import assert_same, clustered


def test_kappa_and_alpha_are_those_of_r():
    kappa = sf.svy_kappa(clustered(), "~employed + I(age < 50)")
    assert kappa.select("estimate", "std_error").row(0) == pytest.approx(FROM_R["kappa"], rel=1e-6)
    assert sf.svy_alpha(clustered(), "~income + spend + age")["estimate"].item() == pytest.approx(FROM_R["alpha"])


def test_kappa_matches_levels_by_name_whatever_their_types():
    first, second = list("aabbcc"), list("abbbcd")
    reordered = pl.Series(second, dtype=pl.Enum(["d", "c", "b", "a"]))
    design = sf.SurveyDesign(pl.DataFrame({"first": first, "second": reordered, "other": list("xxyyzz")}))
    assert sf.svy_kappa(design, "~first + second")["estimate"].item() == pytest.approx((24 - 10) / (36 - 10))
    numbers = clustered().with_columns(young=(pl.col("age") < 50).cast(pl.Float32))
    assert sf.svy_kappa(numbers, "~employed + young")["estimate"].item() == pytest.approx(FROM_R["kappa"][0])
    with pytest.raises(sf.SurveyError, match="by name"):
        sf.svy_kappa(design, "~first + other")


def test_no_spread_gives_a_null():
    design = sf.SurveyDesign(
        pl.DataFrame({"a": [1, 1, 1], "b": [1, 1, 1], "up": [0.1, 0.2, 0.7], "down": [0.9, 0.8, 0.3]})
    )
    for result in (sf.svy_kappa(design, "~a + b"), sf.svy_alpha(design, "~up + down")):
        assert result["estimate"].item() is None
        assert "spread is 0" in result["note"].item()


def test_goodness_of_fit_with_two_levels_is_the_t_test_of_the_share():
    share = sf.svy_mean(clustered(), "~employed").row(0, named=True)
    t = (share["estimate"] - 0.7) / share["std_error"]
    result = sf.svy_gof(clustered(), "~employed", p={True: 0.7, False: 0.3})
    assert result["p_value"].item() == pytest.approx(2 * stats.t.sf(abs(t), share["df"]))


def test_expected_shares_may_be_counts_or_equal_or_name_a_level_that_nobody_has():
    design = clustered()
    assert_same(sf.svy_gof(design, "~edu"), sf.svy_gof(design, "~edu", p={"degree": 7, "school": 7, "college": 7}))
    assert sf.svy_gof(design, "~sex", p={"f": 0.4, "m": 0.4, "x": 0.2})["p_value"].item() < 1e-3
    two = sf.svy_gof(design.filter(pl.col("edu") != "school"), "~edu", p={"college": 1, "degree": 1})
    assert two["df"].item() == pytest.approx(1)
    for p, words in (({"f": 0.5, "M": 0.5}, "no share for 'm'"), ([0.5, 0.5], "map"), ({"f": 1, "m": 0}, "above 0")):
        with pytest.raises(sf.SurveyError, match=words):
            sf.svy_gof(design, "~sex", p=p)

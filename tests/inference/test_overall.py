"""Overall rows are the same calls with fewer `by` terms, and their covariances those of overlapping domains."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveys import DESIGNS, assert_same, clustered, households

FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "df", "n"]


def covariance(result):
    return result["vcov"].struct.unnest().to_numpy()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["weights only", "three stages", "supplied", "calibrated"])
def test_each_subset_is_its_own_call(name, lazy):
    design = DESIGNS[name](households().lazy() if lazy else households())
    result = sf.svy_mean(design, "~hours + employed + region", by="~edu + sex", overall=True, na_rm=True)
    for kept in ([], ["edu"], ["sex"], ["edu", "sex"]):
        rows = result.filter((pl.col(term) != "Overall") == (term in kept) for term in ("edu", "sex"))
        assert_same(rows, sf.svy_mean(design, "~hours + employed + region", by=kept, na_rm=True), FIGURES)


def test_order_labels_and_missing_values():
    frame = pl.DataFrame({"k": [10, 9, None, 9], "g": list("baab"), "y": [1.0, 2, 3, 4]})
    result = sf.svy_total(sf.SurveyDesign(frame), "y", by=["k", "g"], overall="All")
    assert result.schema["k"] == pl.Enum(["All", "9", "10"])
    assert result.select("k", "g", "estimate").rows() == [
        *[("All", "All", 10), ("All", "a", 5), ("All", "b", 5), ("9", "All", 6), ("9", "a", 2), ("9", "b", 4)],
        *[("10", "All", 1), ("10", "b", 1), (None, "All", 3), (None, "a", 3)],
    ]


@pytest.mark.parametrize("name", DESIGNS)
def test_the_whole_covaries_as_the_sum_of_its_parts(name):
    design = DESIGNS[name](households())
    parts = covariance(sf.svy_total(design, "~income", by="~edu", vcov=True))
    result = sf.svy_total(design, "~income", by="~edu", overall=True, vcov=True)
    summing = np.vstack([np.ones(3), np.eye(3)])
    assert result["label"][0] == "Overall:income"
    np.testing.assert_allclose(covariance(result), summing @ parts @ summing.T, rtol=1e-7, atol=1e-9)


def test_in_a_census_a_device_s_noise_is_shared_with_the_whole():
    device, frame = sf.Warner(0.8), households()
    census = sf.SurveyDesign(frame.with_columns(z=device.scramble(frame["employed"], seed=1)), population=frame.height)
    matrix = covariance(sf.rr_total(census, "~z", device=device, by="~sex", overall=True, vcov=True))
    assert matrix[1, 1] > 0
    np.testing.assert_allclose(matrix[0], [matrix[1, 1] + matrix[2, 2], matrix[1, 1], matrix[2, 2]])


def test_no_rows_leave_only_a_null_overall_row():
    result = sf.svy_mean(clustered().filter("~age < 0"), "~income", by="~sex", overall=True)
    assert result.select("sex", "estimate", "n").rows() == [("Overall", None, 0)]


def test_refusals():
    with pytest.raises(sf.SurveyError, match="overall='Everyone'"):
        sf.svy_mean(clustered(), "~income", by="~sex", overall="f")
    with pytest.raises(sf.SurveyError, match="overall must be"):
        sf.svy_mean(clustered(), "~income", by="~sex", overall=1)
    with pytest.raises(sf.LimitError, match="8 terms"):
        sf.svy_mean(clustered(), "~income", by=[f"~I(age > {k})" for k in range(30, 39)], overall=True)

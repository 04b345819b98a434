"""An estimator and a device of one file each get everything that the built-in ones have."""

import pytest
from toy_device import CoinBonus
from toy_estimator import geometric_mean, svy_geometric_mean

import surveyframe as sf
from surveys import DESIGNS, assert_same, households

BY = {"by": "~sex + edu", "overall": True, "na_rm": True}


@pytest.fixture(params=["three stages", "stratified", "jackknife", "supplied", "calibrated"])
def make(request):
    return DESIGNS[request.param]


@pytest.fixture(params=["eager", "lazy"])
def design(request, make):
    return make(households().lazy() if request.param == "lazy" else households())


def test_the_estimator(design):
    result = svy_geometric_mean(design, "hours", **BY)
    grouped = design.group_by("sex", "edu", overall=True)
    own, want = (grouped.agg(x=x) for x in (geometric_mean("hours", True), sf.mean("~log(hours)", na_rm=True).exp()))
    assert_same(own.select(estimate="x", std_error="x_se"), result["estimate", "std_error"])
    refitted = design.summary()["replicates"].item() is not None  # the delta method is then only close
    assert_same(own, want, tolerance=0.02 if refitted else 1e-9)
    ratio = grouped.agg(x=geometric_mean("income") / sf.mean("income"))
    assert (ratio["x"] < 1).all()
    assert (ratio["x_se"] > 0).all()


def test_the_device(design):
    for verb in (sf.rr_mean, sf.rr_total):
        own, want = (verb(design, "hours", device=d, **BY) for d in (CoinBonus(6), sf.Scrambled(plus=[0, 6])))
        assert_same(own, want)


def test_what_a_device_lacks_is_named():
    with pytest.raises(sf.SurveyError, match="fourth_powers"):
        sf.rr_var(DESIGNS["stratified"](households()), "income", device=CoinBonus(6))
    plain = DESIGNS["clustered"](households())
    assert_same(*(sf.rr_var(plain, "income", device=d) for d in (CoinBonus(6), sf.Scrambled(plus=[0, 6]))))

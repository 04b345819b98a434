"""Sample sizes for the power of a test, and for lists."""

import math

import pytest
from scipy.stats import norm

import surveyframe as sf
from sensitive_surveys import surveys


@pytest.mark.parametrize(("mean", "null", "power"), [(0.2, 0, 0.8), (0.15, 0.25, 0.9), (0.9, 1, 0.6)])
def test_the_size_is_the_least_with_that_power(mean, null, power):
    device = sf.ForcedResponse(0.2, 0.1)
    plan = sf.rr_sample_size(device, mean=mean, null=null, power=power)

    def found(n, without, having):
        at_null, expected = (without + (having - without) * share for share in (null, mean))
        reach = abs(expected - at_null) * math.sqrt(n) - norm.ppf(0.975) * math.sqrt(at_null * (1 - at_null))
        return norm.cdf(reach / math.sqrt(expected * (1 - expected)))

    for n, rates in ((plan["n"].item(), device.yes_rates), (plan["n_direct"].item(), (0, 1))):
        assert found(n - 1, *rates) < power <= found(n, *rates)


def test_power_for_amounts_and_categories():
    noisy = sf.rr_sample_size(sf.Scrambled(plus=sf.Moments(0, 4)), mean=11, sd=3, null=10)
    assert noisy["n"].item() == math.ceil((5 * (norm.ppf(0.975) + norm.ppf(0.8))) ** 2)
    levels = sf.rr_sample_size(sf.Misclassification([[0.8, 0.2], [0.2, 0.8]], [0, 1]), mean=[0.7, 0.3], null=[0.8, 0.2])
    assert levels["n"].to_list() == [sf.rr_sample_size(sf.Warner(0.8), mean=0.3, null=0.2)["n"].item()] * 2


@pytest.mark.parametrize(("formula", "double"), [("~count", False), ("~count + second", True)])
def test_a_planned_list_has_its_margin(formula, double):
    data = surveys(1, 20_000, seed=1)
    found = sf.list_mean(sf.SurveyDesign(data), formula, treat="~treat")
    margin = 1.96 * found["std_error"].item()
    plan = sf.list_sample_size(
        mean=data["trait"].mean(), control_sd=data["control"].std(), double=double, margin=margin
    )
    assert plan["n"].item() == pytest.approx(20_000, rel=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.rr_sample_size(sf.Warner(0.7), mean=0.2), "either margin="),
        (lambda: sf.rr_sample_size(sf.Warner(0.7), mean=0.2, margin=0.1, power=0.8), "either margin="),
        (lambda: sf.rr_sample_size(sf.Warner(0.7), mean=0.2, null=0.2), "the same"),
        (lambda: sf.rr_sample_size(sf.Warner(0.7), mean=0.2, power=80), "power must be"),
        (lambda: sf.rr_sample_size(sf.Warner(0.7), mean=0.2, null=10), "null"),
        (lambda: sf.rr_sample_size(sf.Warner("~p"), mean=0.2, null=0), "differ by row"),
        (lambda: sf.list_sample_size(mean=0.2, control_sd=1, correlation=0.5, power=0.8), "double=True"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sf.SurveyError, match=message):
        call()

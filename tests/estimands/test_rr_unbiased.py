"""Every sample and every card draw of a tiny population: the total and its variance estimate are exactly unbiased."""

from itertools import combinations, product

import numpy as np
import polars as pl
import pytest

from surveyframe import DeviceI, DeviceII, SurveyDesign, Warner, rr_total

Y = np.array([3.0, 7.0, 1.0, 12.0, 5.0, 9.0, 0.0, 4.0, 20.0])

# A device, the true values, and a person's equally likely answers.
CASES = {
    "device-one": (DeviceI([1, 3], [0, 10]), Y, lambda y: [y, y + 10, 3 * y, 3 * y + 10]),
    "device-two": (DeviceII(1 / 3, [2, 8]), Y, lambda y: [y, 2, 8]),
    "warner": (Warner(2 / 3), (Y > 4).astype(float), lambda y: [y, y, 1 - y]),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)

FIXED_SIZE = dict(zip(combinations(range(4), 2), [0.3, 0.1, 0.15, 0.05, 0.25, 0.15], strict=True))
RANDOM_SIZE = {(0, 1): 0.2, (2, 3): 0.15, (0, 2): 0.1, (1, 3): 0.1, (0, 1, 2): 0.15, (0, 1, 3): 0.2, (0, 1, 2, 3): 0.1}


def every_draw(case, units):
    """A column of answers for each way that the sample's cards can fall."""
    _, y, answers = case
    return pl.DataFrame(np.array(list(product(*(answers(y[unit]) for unit in units)))).T)


def assert_unbiased(case, samples, design_of):
    """`design_of` gives the design of a sample from its answers and units. Returns the true variance."""
    device, y, _ = case
    total = y[sorted(set().union(*samples))].sum()
    mean = variance = mean_estimated_variance = 0
    for units, chance in samples.items():
        answers = every_draw(case, units)
        design = design_of(answers, list(units))
        result = rr_total(design, answers.columns, device=device, interval="t")
        estimates, variances = result["estimate"].to_numpy(), result["std_error"].to_numpy() ** 2
        if np.isnan(variances).any():  # a negative estimate shows only in the covariances
            variances = np.diag(rr_total(design, answers.columns, device=device, vcov=True)["vcov"].struct.unnest())
        mean += chance * estimates.mean()
        variance += chance * np.mean((estimates - total) ** 2)
        mean_estimated_variance += chance * variances.mean()
    assert mean == pytest.approx(total, rel=1e-11)
    assert mean_estimated_variance == pytest.approx(variance, rel=1e-11)
    return variance


def joint_of(samples):
    indicators = np.array([[unit in units for unit in range(4)] for units in samples], dtype=float)
    return indicators.T * list(samples.values()) @ indicators


def betas(joint):
    probs = np.diag(joint)
    return 1 + (joint.sum(axis=1) - probs) / probs - probs.sum()


def matrix_design(samples, **options):
    joint = joint_of(samples)

    def design_of(answers, units):
        data = answers.with_columns(prob=np.diag(joint)[units], beta=betas(joint)[units])
        return SurveyDesign(data, probs="prob", joint=joint[np.ix_(units, units)], **options)

    return design_of


@every_case
def test_simple_random_sampling(case):
    samples = dict.fromkeys(combinations(range(5), 3), 1 / 10)
    assert_unbiased(case, samples, lambda answers, _: SurveyDesign(answers, population=5))


@every_case
def test_a_census(case):
    assert assert_unbiased(case, {(0, 1, 2): 1}, lambda answers, _: SurveyDesign(answers, population=3)) > 0


@every_case
def test_a_jackknife(case):
    samples = dict.fromkeys(combinations(range(4), 2), 1 / 6)
    assert_unbiased(case, samples, lambda answers, _: SurveyDesign(answers, population=4).as_replicates("jk1"))


@every_case
@pytest.mark.parametrize("variance", ["ht", "yg"])
def test_a_joint_matrix(case, variance):
    assert_unbiased(case, FIXED_SIZE, matrix_design(FIXED_SIZE, variance=variance))


@every_case
@pytest.mark.parametrize("options", [{"variance": "ht"}, {"variance": "yg", "beta": "beta"}], ids=["ht", "yg"])
def test_a_random_sample_size(case, options):
    assert_unbiased(case, RANDOM_SIZE, matrix_design(RANDOM_SIZE, **options))


@every_case
def test_two_stages(case):
    people = [list(combinations(range(3 * psu, 3 * psu + 3), 2)) for psu in range(3)]
    samples = {a + b: 1 / 27 for first, second in combinations(people, 2) for a, b in product(first, second)}

    def design_of(answers, units):
        data = answers.with_columns(psu=np.array(units) // 3, person=np.array(units), psus=3, people=3)
        return SurveyDesign(data, ids="~psu + person", fpc="~psus + people")

    assert_unbiased(case, samples, design_of)


def test_equation_13_as_printed_is_biased():
    """Chaudhuri and Shaw (2017) weight the beta term by 1/pi and take v off it; it needs 1/pi^2 and the plain r^2."""
    case, joint = CASES["device-one"], joint_of(RANDOM_SIZE)
    printed = 0
    for units, chance in RANDOM_SIZE.items():
        pairs = joint[np.ix_(units, units)]
        probs, beta = np.diag(pairs), betas(joint)[list(units)]
        draws = every_draw(case, units)
        for column in draws:
            r, v = case[0].unbias([column])
            yates_grundy = (
                np.sum((np.outer(probs, probs) / pairs - 1) * np.subtract.outer(r / probs, r / probs) ** 2) / 2
            )
            printed += chance / draws.width * (yates_grundy + np.sum(((r**2 - v) * beta + v) / probs))
    true = assert_unbiased(case, RANDOM_SIZE, matrix_design(RANDOM_SIZE, variance="yg", beta="beta"))
    assert abs(printed / true - 1) > 0.05

"""Every device against the procedure that a respondent follows, written out card by card."""

import dataclasses
import math
import pickle
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

from surveyframe import devices
from surveyframe.devices import (
    BarLev,
    Christofides,
    Crosswise,
    DeviceI,
    DeviceII,
    Devore,
    DianaPerri1,
    DianaPerri2,
    Direct,
    EichhornHayre,
    Eriksson,
    ForcedResponse,
    Kuk,
    Mangat,
    MangatSingh,
    MangatSinghSingh,
    Misclassification,
    Moments,
    Saha,
    Scrambled,
    SinghJoarder,
    SoberanisCruz,
    Triangular,
    TwoBox,
    UnrelatedQuestion,
    Warner,
)
from surveyframe.devices.split import SplitSample
from surveyframe.errors import LimitError, SurveyError


def cards(*values):
    return [(value, 1 / len(values)) for value in values]


def coin(p):
    return [(1, p), (0, 1 - p)]


def warner(y, own):
    return y if own else 1 - y


W, U, LEVELS = [1, 2, 6], [-3, 10], ["never", "sometimes", "often"]
MATRIX = [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.1, 0.85]]
ROWS = [list(zip(LEVELS, row, strict=True)) for row in MATRIX]

# A device, its independent draws, and the answer given the truth and those draws.
PROCEDURES = [
    (Direct(), [], lambda y: y),
    (DeviceI(W, U), [cards(*W), cards(*U)], lambda y, a, b: a * y + b),
    (DeviceII(0.6, U, [0.1, 0.3]), [[(None, 0.6), (-3, 0.1), (10, 0.3)]], lambda y, x: y if x is None else x),
    (
        Scrambled(0.2, 0.5, 0.3, W, U, [0, 50]),
        [[(0, 0.2), (1, 0.5), (2, 0.3)], cards(*W), cards(*U), cards(0, 50)],
        lambda y, branch, times, plus, forced: (y, times * y + plus, forced)[branch],
    ),
    (EichhornHayre(W), [cards(*W)], lambda y, s: s * y),
    (BarLev(0.6, W), [coin(0.6), cards(*W)], lambda y, true, s: y if true else s * y),
    (Eriksson(0.6, W), [coin(0.6), cards(*W)], lambda y, true, s: y if true else s),
    (Saha(W, U), [cards(*W), cards(*U)], lambda y, w, u: w * (y + u)),
    (DianaPerri1(0.6, W, U), [coin(0.6), cards(*W), cards(*U)], lambda y, true, w, u: y if true else w * (y + u)),
    (DianaPerri2(0.75, W, U), [cards(*W), cards(*U)], lambda y, w, u: w * (0.75 * u + 0.25 * y)),
    (Warner(0.7), [coin(0.7)], warner),
    (Crosswise(0.2), [coin(0.2)], lambda y, other: int(y == other)),
    (Triangular(0.3), [coin(0.3)], max),
    (UnrelatedQuestion(0.6, 0.3), [coin(0.6), coin(0.3)], lambda y, own, other: y if own else other),
    (SoberanisCruz(0.6, 0.3), [coin(0.6), coin(0.3)], lambda y, own, other: y if own else other),
    (ForcedResponse(0.2, 0.1), [[(1, 0.2), (0, 0.1), (None, 0.7)]], lambda y, told: y if told is None else told),
    (Mangat(0.8), [coin(0.8)], lambda y, own: y or warner(y, own)),
    (Devore(0.7), [coin(0.7)], lambda y, true: y if true else 1),
    (MangatSingh(0.7, 0.4), [coin(0.4), coin(0.7)], lambda y, true, own: y if true else warner(y, own)),
    (MangatSinghSingh(0.6, 0.3), [coin(0.6), coin(0.3)], lambda y, own, other: y or (y if own else other)),
    (SinghJoarder(0.6), [coin(0.6), coin(0.6)], lambda y, own, again: warner(y, again if y and not own else own)),
    (Kuk(0.7, 0.2, 3), [coin(0.7)] * 3 + [coin(0.2)] * 3, lambda y, *reds: sum(reds[:3] if y else reds[3:])),
    (Christofides([0.5, 0.3, 0.2]), [[(1, 0.5), (2, 0.3), (3, 0.2)]], lambda y, j: 4 - j if y else j),
    (
        TwoBox(0.8, 0.3),
        [coin(0.8), coin(0.3), coin(0.5)],
        lambda y, first, second, other: (y if first else other, y if second else other),
    ),
    (Misclassification(MATRIX, LEVELS), ROWS, lambda y, *said: said[LEVELS.index(y)]),
]
DEVICES = [device for device, _, _ in PROCEDURES]
every_procedure = pytest.mark.parametrize(
    ("device", "draws", "answer"), PROCEDURES, ids=[type(device).__name__ for device in DEVICES]
)


def truths(device):
    return device.levels or ([0, 1] if device.hides_trait else [0, 7, -40])


def outcomes(y, draws, answer):
    """The answer columns of every way that the draws can fall, and their chances."""
    falls = list(product(*draws))
    said = [answer(y, *(value for value, _ in fall)) for fall in falls]
    frame = pl.DataFrame(said, orient="row") if isinstance(said[0], tuple) else pl.DataFrame({"z": said})
    return frame, np.array([math.prod(chance for _, chance in fall) for fall in falls])


def test_no_device_is_left_out():
    assert {type(device).__name__ for device in DEVICES} == set(devices.__all__) - {"Device", "Moments"}


@every_procedure
def test_r_and_v_are_unbiased(device, draws, answer):
    for y in truths(device):
        said, chances = outcomes(y, draws, answer)
        r, v = device.unbias(said.get_columns())
        target = np.array([float(level == y) for level in device.levels]) if device.levels else np.array(y)
        assert r @ chances == pytest.approx(target, abs=1e-12)
        assert v @ chances == pytest.approx((r - target[..., None]) ** 2 @ chances, abs=1e-10)


@every_procedure
def test_scramble_follows_the_procedure(device, draws, answer):
    for y in truths(device):
        said, chances = outcomes(y, draws, answer)
        expected = {}
        for row, chance in zip(said.rows(), chances, strict=True):
            expected[row] = expected.get(row, 0) + chance
        drawn = pl.DataFrame(device.scramble(pl.repeat(y, 20_000, eager=True), seed=1))
        found = {row[:-1]: row[-1] / 20_000 for row in drawn.group_by(pl.all()).len().rows()}
        assert found == pytest.approx({row: chance for row, chance in expected.items() if chance}, abs=0.015)


@every_procedure
def test_privacy_agrees_with_the_procedure(device, draws, answer):
    if device.levels or device.hides_trait:
        chances = {}
        for y in truths(device):
            said, weights = outcomes(y, draws, answer)
            for row, weight in zip(said.rows(), weights, strict=True):
                by_truth = chances.setdefault(", ".join(map(str, row)), dict.fromkeys(truths(device), 0.0))
                by_truth[y] += float(weight)
        ratios = {z: max(c.values()) / min(c.values()) if min(c.values()) else math.inf for z, c in chances.items()}
        report = device.privacy()
        assert dict(report.filter(measure="jeopardy").select("answer", "value").rows()) == pytest.approx(ratios)
        assert report.filter(measure="epsilon")["value"].item() == pytest.approx(math.log(max(ratios.values())))
        assert set(report.filter(measure="disclosure")["answer"]) == {z for z in ratios if ratios[z] == math.inf}
    else:
        distances = [
            (said["z"].to_numpy() - y) ** 2 @ chances for y in (3, 11) for said, chances in [outcomes(y, draws, answer)]
        ]
        found = device.privacy(mean=7, sd=4).filter(measure="squared_distance")["value"].item()
        assert found == pytest.approx(np.mean(distances))


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: type(device).__name__)
def test_missing_and_empty_columns_pass_through(device):
    for y in ([truths(device)[1], None], [None], []):
        said = pl.DataFrame(device.scramble(y, seed=1))
        for values in device.unbias(said.get_columns()):
            assert np.isnan(np.atleast_2d(values)[0]).tolist() == [value is None for value in y]


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: type(device).__name__)
def test_a_device_is_a_value(device):
    assert eval(repr(device)) == device == pickle.loads(pickle.dumps(device))
    assert hash(eval(repr(device))) == hash(device)
    with pytest.raises(dataclasses.FrozenInstanceError):
        device.answers = 3


def test_changing_a_list_afterwards_changes_nothing():
    a = [1, 2]
    device = DeviceI(a, [0])
    a.append(9)
    assert repr(device) == "DeviceI(a=[1, 2], b=[0])"


@pytest.mark.parametrize(
    "device",
    [
        Saha(stats.gamma(4, scale=0.5), stats.norm(5, 3)),
        DianaPerri1(0.4, Moments(2, 0.8), Moments(-3, 1)),
        DianaPerri2(0.3, stats.uniform(1, 2), stats.poisson(4)),
        Scrambled(0.2, 0.5, 0.3, Moments(2, 1), Moments(0, 4), stats.randint(0, 10**5)),
    ],
    ids=repr,
)
def test_distributions_and_moments_are_unbiased_against_scramble(device):
    r, v = device.unbias([device.scramble(np.full(200_000, 10.0), seed=3)])
    assert r.mean() == pytest.approx(10, abs=4 * r.std() / math.sqrt(len(r)))
    assert v.mean() == pytest.approx(r.var(), rel=0.02)


def test_two_answers_give_r_times_r_minus_one():
    for device in (Warner(0.7), Kuk(0.7, 0.2), Christofides([0.2, 0.8])):
        r, v = device.unbias([pl.Series([0, 1]) + device.least])
        low, high = device.yes_rates
        assert r == pytest.approx((np.array([0, 1]) - low) / (high - low))
        assert v == pytest.approx(r * (r - 1))


def test_the_papers_bayes_value_is_r_times_the_bias_factor():
    device, z = DeviceI([1, 2, 3, 4], [100, 500, 900]), [pl.Series([700.0, 4100.0])]
    harmonic = 4 / (1 + 1 / 2 + 1 / 3 + 1 / 4)
    h, v = device.bayes().unbias(z)
    assert device.bias_factor == pytest.approx(2.5 / harmonic)
    assert h == pytest.approx(device.unbias(z)[0] * device.bias_factor)
    assert v == pytest.approx((1.25 * h**2 + 320_000 / 3) / (harmonic**2 + 1.25))
    # A gamma variable of shape k has the harmonic mean (k - 1) times its scale.
    assert DeviceI(stats.gamma(5, scale=800), [0]).bias_factor == pytest.approx(5 / 4)


@pytest.mark.parametrize("a", [[-1, 2, 5], [0, 1], Moments(2, 1), stats.norm(5), stats.uniform(), stats.poisson(3)])
def test_bayes_needs_a_harmonic_mean(a):
    with pytest.raises(SurveyError, match="harmonic mean"):
        DeviceI(a, [0]).bayes()


def test_answers_that_give_an_amount_away():
    def leaks(device):
        return device.privacy().filter(measure="disclosure").select("answer", "truth", "value").rows()

    assert leaks(DeviceI([1, 2], [100, 500])) == [("100", "0", 0.5), ("500", "0", 0.5)]
    assert leaks(EichhornHayre(stats.gamma(4))) == [("0", "0", 1.0)]
    assert leaks(DeviceII(0.6, [5, 10])) == [("any but 5, 10", "any", 0.6)]
    assert leaks(Direct()) == [("any", "any", 1.0)]
    assert leaks(Scrambled(0, 0.5, 0.5, [1, 2], [0, 7], forced=[0])) == [("7", "0", 0.25)]
    assert leaks(DeviceI([1, 2], stats.norm())) == []


def test_privacy_frames(snapshot):
    assert snapshot == pl.concat([Mangat(0.8).privacy(), DeviceI([1, 2], [100, 500]).privacy()])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Warner(0.5), "same expected answer"),
        (lambda: Warner(70), "p must be"),
        (lambda: Warner("0.7"), "p must be"),
        (lambda: ForcedResponse(0.7, 0.3), "same expected answer"),
        (lambda: ForcedResponse(0.7, 0.6), "p_yes"),
        (lambda: Kuk(0.4, 0.4, 5), "same expected answer"),
        (lambda: Kuk(0.4, 0.6, 2.5), "k must be"),
        (lambda: Christofides([0.3, 0.4, 0.3]), "same expected answer"),
        (lambda: Christofides([0.3, 0.4]), "sum to 1"),
        (lambda: TwoBox(0.6, 0.6), "differ"),
        (lambda: DeviceI([-0.3, 0.1, 0.2], [1]), "multiplies y by 0"),
        (lambda: DeviceI([], [1]), "a must be"),
        (lambda: DeviceI([1, None], [1]), "a must be"),
        (lambda: DeviceI([1], "12"), "b must be"),
        (lambda: DeviceI(stats.cauchy(), [1]), "finite mean"),
        (lambda: DeviceI(stats.gamma, [1]), "frozen"),
        (lambda: DeviceI.from_moments(mu=2, sigma2=-1, gamma=0, psi2=1), "sigma2"),
        (lambda: DeviceI.from_moments(mu=2, sigma2=1, gamma=0, psi2=1, harmonic_mean=3), "harmonic_mean"),
        (lambda: DeviceII(0, [1, 2]), "multiplies y by 0"),
        (lambda: DeviceII(0.6, [1, 2], [0.5, 0.5]), "q must hold"),
        (lambda: DeviceII(0.6, [1, 2], [0.4]), "one for each"),
        (lambda: DianaPerri2(1, [1, 2], [3]), "multiplies y by 0"),
        (lambda: Scrambled(p_true=0.3), "sum to 1"),
        (lambda: Scrambled(0.5, 0, 0.5), "forced="),
        (lambda: Moments(1, -1), "sd"),
        (lambda: Misclassification([[0.5, 0.5], [0.5, 0.5]], ["a", "b"]), "singular"),
        (lambda: Misclassification([[0.8, 0.3], [0.2, 0.7]], ["a", "b"]), "Each row"),
        (lambda: Misclassification([[1, 0], [1]], ["a", "b"]), "matrix"),
        (lambda: Misclassification(np.eye(2), [1, 1.0]), "distinct"),
        (lambda: Misclassification(np.eye(2), LEVELS), "3 levels"),
        (lambda: Warner(0.7).scramble([0, 2]), "holds 2"),
        (lambda: Warner(0.7).scramble("y"), "Series"),
        (lambda: Direct().scramble([1, "a"]), "numbers are needed"),
    ],
)
def test_bad_arguments_are_refused(make, words):
    with pytest.raises(SurveyError, match=words):
        make()


def test_too_many_kuk_cards_are_refused():
    with pytest.raises(LimitError):
        Kuk(0.6, 0.2, 10**9)


@pytest.mark.parametrize(
    ("device", "values", "words"),
    [
        (Warner(0.7), [1, 2, 2], "holds 2,.*found are 1, 2"),
        (Warner(0.7), [0.0, 0.5], "holds 0.5"),
        (Warner(0.7), [0.0, math.inf], "holds inf"),
        (Warner(0.7), ["yes", "no"], "'no', 'yes'"),
        (Warner(0.7), [[1], [0]], "List"),
        (Kuk(0.6, 0.2, 3), [0, 4], "holds 4.*0 to 3"),
        (Kuk(1, 0, 3), [0, 2], "holds 2"),
        (Christofides([0.5, 0.3, 0.2]), [0, 1], "holds 0.*1 to 3"),
        (Misclassification(MATRIX, LEVELS), ["never", "daily"], "'daily'"),
        (DeviceI(W, U), ["12"], "String"),
        (DeviceI(W, U), [math.inf], "infinite"),
        (DeviceI(W, U), [1e200], "beyond"),
    ],
)
def test_impossible_answers_are_refused_by_name(device, values, words):
    with pytest.raises(SurveyError, match=f"'said'.*{words}"):
        device.unbias([pl.Series("said", values)])


def test_storage_types_do_not_matter():
    expected = Warner(0.7).unbias([pl.Series([1, 0, None])])
    for column in (pl.Series([True, False, None]), pl.Series([1, 0, math.nan], dtype=pl.Float32)):
        np.testing.assert_array_equal(Warner(0.7).unbias([column]), expected)
    coded = Misclassification([[0.8, 0.2], [0.3, 0.7]], [2, 1])
    np.testing.assert_array_equal(coded.unbias([pl.Series([1.0, 2.0])]), coded.unbias([pl.Series(["1", "2"])]))


def test_a_split_sample_reads_each_row_by_its_own_device():
    z, warner_device = pl.Series("z", [1, 0, 1, None]), Warner(0.7)
    split = SplitSample({1: Direct(), "2": warner_device}, pl.Series("arm", [1.0, 2.0, 2.0, 1.0]))
    np.testing.assert_allclose(split.unbias([z])[0], [1, -0.75, 1.75, np.nan])
    np.testing.assert_allclose(split.trait_likelihoods([z]), [[0, 0.7, 0.3, np.nan], [1, 0.3, 0.7, np.nan]])
    assert (split.hides_trait, split.yes_rates) == (True, None)


def test_a_split_sample_lines_up_levels():
    reverse = Misclassification(np.array(MATRIX)[::-1, ::-1], LEVELS[::-1])
    arms = {"a": Misclassification(MATRIX, LEVELS), "b": reverse, "c": Direct()}
    r, _ = SplitSample(arms, pl.Series(["a", "b", "c"])).unbias([pl.Series(["often"] * 3)])
    assert r[:, 0] == pytest.approx(r[:, 1])
    assert r[:, 2].tolist() == [0, 0, 1]


@pytest.mark.parametrize(("arms", "words"), [(["a", "c"], "'arm' holds 'c'"), (["a", None], "'arm' has 1 missing")])
def test_a_row_without_a_device_is_refused(arms, words):
    with pytest.raises(SurveyError, match=words):
        SplitSample({"a": Direct(), "b": Warner(0.7)}, pl.Series("arm", arms))

"""The smoother on arrays, against whole matrices."""

import numpy as np
import pytest

import kernel_brute_force as brute
from surveyframe.errors import LimitError
from surveyframe.numerics.kernel_sums.kernels import KERNELS
from surveyframe.numerics.kernel_sums.points import sort_points
from surveyframe.statistics.smoother.curve import kernel_curve
from surveyframe.statistics.smoother.sample import Sample, Settings
from surveyframe.statistics.smoother.total import kernel_total

BOOSTS = [{}, {"adaboost_steps": 2}, {"l2_steps": 2}]


def auxiliaries(rng, shape, size, dimensions=1):
    if shape == "tied":
        return rng.integers(0, 12, (size, dimensions)) / 4
    x = rng.lognormal(-1, 1.3, (size, dimensions)) if shape == "skewed" else rng.random((size, dimensions))
    if shape == "outliers":
        x[0], x[-1], x[-2] = -300, 500, -150
    return x


def arranged(x, y, d=None, psu=None, cell=None):
    cell = np.zeros(len(y), dtype=np.intp) if cell is None else cell
    d, psu = np.ones(len(y)) if d is None else d, np.arange(len(y)) if psu is None else psu
    return Sample.arrange(x.T, y, d, psu, cell, np.zeros(cell.max() + 1, dtype=np.intp), d, d < 0)


def fit(population, sample, h, kernel="gaussian", cell=None, **options):
    cell = np.zeros(len(population), dtype=np.intp) if cell is None else cell
    points = sort_points(population.T, cell, sample.x.groups)
    return kernel_total(sample, points, Settings(KERNELS[kernel], **options), h)


def check_against_brute_force(rng, population, n, h, kernel, cells=1, psu=None, spread=1, **options):
    x, cell = population[:n], np.arange(len(population)) % cells
    y, d = np.sin(3 * x[:, 0]) + rng.normal(size=n), rng.lognormal(1, spread, n)
    psu = np.arange(n) if psu is None else psu
    result = fit(population, arranged(x, y, d, psu, cell[:n]), h, kernel, cell, **options)
    total, extrapolated = 0, 0
    for code in range(cells):
        units, rows = population[cell == code], cell[:n] == code
        total += brute.total(units, x[rows], y[rows], d[rows], h, kernel, **options)
        residuals = brute.left_out_residuals(x[rows], y[rows], d[rows], psu[rows], h, kernel, **options)
        np.testing.assert_allclose(result.scores[rows] / result.weights[rows], residuals, rtol=1e-8, atol=1e-8)
        extrapolated += ((np.abs(units[:, None] - x[rows]) / h).max(axis=2).min(axis=1) > KERNELS[kernel].reach).sum()
    assert result.weights @ y == pytest.approx(total, abs=1e-9 * len(population))
    assert result.out_of_reach == extrapolated


@pytest.mark.parametrize("shape", ["even", "skewed", "tied", "outliers"])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("kernel", brute.KERNEL_NAMES)
def test_one_auxiliary(kernel, degree, shape):
    rng = np.random.default_rng(1)
    population = auxiliaries(rng, shape, 900)
    for h, boost, cells in zip([0.25, 0.004, 0.05], BOOSTS, [1, 1, 2], strict=True):
        psu = rng.integers(0, 6, 280)
        check_against_brute_force(rng, population, 280, np.array([h]), kernel, cells, psu, degree=degree, **boost)


@pytest.mark.parametrize("kernel", ["gaussian", "triangular"])
@pytest.mark.parametrize("clusters", ["none", "neighbours"])
def test_psus_that_hold_a_unit_s_neighbours(kernel, clusters):
    rng = np.random.default_rng(2)
    population = auxiliaries(rng, "skewed", 600)
    psu = None if clusters == "none" else np.argsort(np.argsort(population[:250, 0])) // 25
    check_against_brute_force(rng, population, 250, np.array([0.02]), kernel, psu=psu, adaboost_steps=1, trend=False)


@pytest.mark.parametrize("boost", BOOSTS)
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("kernel", "dimensions"), [("gaussian", 2), ("gaussian", 3), ("biweight", 2), ("uniform", 3)])
def test_several_auxiliaries(kernel, dimensions, degree, boost):
    rng = np.random.default_rng(3)
    population, h = auxiliaries(rng, "even", 400, dimensions), np.array([0.2, 0.3, 0.4])[:dimensions]
    check_against_brute_force(rng, population, 50, h, kernel, cells=2, spread=0.2, degree=degree, **boost)


@pytest.mark.parametrize("shape", ["even", "skewed", "tied", "outliers"])
@pytest.mark.parametrize("h", [1e-4, 0.01, 0.3, 1e6])
def test_a_condensed_population_gives_the_exact_sum(shape, h):
    rng = np.random.default_rng(4)
    population = auxiliaries(rng, shape, 40_000)
    x, y, d = population[:40], rng.normal(size=40), rng.lognormal(0, 3, 40)
    result = fit(population, arranged(x, y, d), np.array([h]), trend=False)
    assert result.weights @ y == pytest.approx(brute.total(population, x, y, d, h, trend=False), abs=1e-10 * 40_000)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_bend_and_the_doubt_beyond_the_sample(dimensions):
    rng = np.random.default_rng(9)
    population, cell = auxiliaries(rng, "skewed", 600, dimensions), np.arange(600) % 2
    x, y, d = population[:60], rng.normal(size=60), rng.uniform(1, 2, 60)
    expected = sum(brute.bend(population[c::2], x[c::2], y[c::2], d[c::2]) for c in (0, 1))
    result = fit(population, arranged(x, y, d, cell=cell[:60]), "rule", cell=cell)
    residuals = result.scores / result.weights
    doubt = sum(brute.doubt(population[c::2], x[c::2], y[c::2], d[c::2], residuals[c::2]) for c in (0, 1))
    assert result.bend == pytest.approx(expected)
    assert result.doubt[:, 0] == pytest.approx(doubt)


def test_a_window_s_edge_does_not_depend_on_rounding():
    whole, y = np.arange(300.0)[:, None] % 30, np.random.default_rng(5).normal(size=200)
    exact = brute.total(whole, whole[:200], y, np.ones(200), 3, "uniform", trend=False)
    result = fit(whole * 0.1, arranged(whole[:200] * 0.1, y), np.array([0.3]), "uniform", trend=False)
    assert result.weights @ y == pytest.approx(exact)


@pytest.mark.parametrize("boost", [{}, {"adaboost_steps": 1}])
@pytest.mark.parametrize("trend", [False, True])
def test_cross_validation_takes_the_best_candidate_or_a_wider_one_that_is_as_good(trend, boost):
    rng = np.random.default_rng(6)
    population = rng.random((500, 1))
    x, d, psu = population[:60], rng.uniform(1, 9, 60), np.arange(60) // 5
    y = np.sin(6 * x[:, 0]) + rng.normal(0, 0.3, 60)
    candidates = population.std() * 2 ** (np.arange(-12, 7) / 2)
    residuals = np.array([brute.left_out_residuals(x, y, d, psu, h, trend=trend, **boost) for h in candidates])
    by_psu = (d * residuals**2).reshape(19, 12, 5).sum(axis=2)
    excess = by_psu - by_psu[by_psu.sum(axis=1).argmin()]
    as_good = excess.sum(axis=1) <= trend * excess.std(axis=1) * 12**0.5
    chosen = fit(population, arranged(x, y, d, psu), "cv", trend=trend, **boost).bandwidth
    assert chosen == pytest.approx(candidates[as_good].max())


@pytest.mark.parametrize("options", [{"trend": False}, {"degree": 1, "adaboost_steps": 1}, {"l2_steps": 1}])
def test_the_curve_and_its_variance(options):
    rng = np.random.default_rng(7)
    x, y, d, psu = rng.random((40, 1)), rng.normal(size=40), rng.uniform(1, 3, 40), np.arange(40) // 4
    at, settings = rng.uniform(-0.2, 1.2, (150, 1)), Settings(KERNELS["gaussian"], **options)
    result = kernel_curve(arranged(x, y, d, psu), at.T, np.zeros(150, dtype=np.intp), None, settings, np.array([0.1]))

    w = brute.adaboost_weights(x, d, 0.1, "gaussian", settings.adaboost_steps)
    shape = {"degree": settings.degree, "l2_steps": settings.l2_steps, "trend": settings.trend}
    weights = np.array([brute.predict(at, x, unit, d, w, 0.1, **shape) for unit in np.eye(40)]).T
    by_psu = (weights * brute.left_out_residuals(x, y, d, psu, 0.1, **options)).reshape(150, 10, 4).sum(axis=2)
    np.testing.assert_allclose(result.curve.estimate, weights @ y, atol=1e-9)
    np.testing.assert_allclose(result.curve.variance, (by_psu**2).sum(axis=1), rtol=1e-8)


@pytest.mark.parametrize(
    ("boost", "order"), [({}, 2), ({"adaboost_steps": 1}, 2), ({"adaboost_steps": 2}, 2), ({"l2_steps": 1}, 4)]
)
def test_the_order_of_the_bias(boost, order):
    """Without noise the error is the bias, and halving the bandwidth divides it by 2 to the power of its order."""
    x = np.linspace(0.01, 1, 1500)[:, None] ** 0.7  # a lopsided design
    sample, settings = arranged(x, np.sin(2 * np.pi * x[:, 0])), Settings(KERNELS["gaussian"], trend=False, **boost)

    def bias(h):
        at = np.array([[0.65]])
        curve = kernel_curve(sample, at, np.zeros(1, dtype=np.intp), None, settings, np.array([h])).curve
        return curve.estimate[0] - np.sin(2 * np.pi * 0.65)

    assert np.log2(bias(0.03) / bias(0.015)) == pytest.approx(order, abs=0.1)


def test_too_much_work_is_refused_at_once():
    x = np.random.default_rng(8).random((50_000, 2))
    with pytest.raises(LimitError, match="kernel evaluations"):
        fit(x, arranged(x, x[:, 0]), "cv")

"""Kernel-regression totals straight from their definitions, with whole matrices and a refit for every PSU."""

import numpy as np

WINDOWS = {
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "biweight": lambda u: np.clip(1 - u**2, 0, None) ** 2,
    "triangular": lambda u: np.clip(1 - np.abs(u), 0, None),
    "uniform": lambda u: 1.0 * (np.abs(u) <= 1),
}
KERNEL_NAMES = ["gaussian", *WINDOWS]


def kernel_matrix(at, x, h, kernel):
    """A row for each point of `at`. Here x has a column for each auxiliary."""
    u = (at[:, None] - x) / h
    squares = (u**2).sum(axis=2)
    least = squares.min(axis=1, keepdims=True)
    if kernel == "gaussian":
        return np.exp((least - squares) / 2)
    values = WINDOWS[kernel](u).prod(axis=2)
    return np.where(values.any(axis=1, keepdims=True), values, squares <= least * (1 + 1e-13))


def smoother_matrix(at, x, w, h, kernel, degree):
    rows = kernel_matrix(at, x, h, kernel) * w
    rows /= rows.sum(axis=1, keepdims=True)
    if degree:
        anchor = x[rows.argmax(axis=1)]
        offsets = (x - anchor[:, None]) / h
        mean = np.einsum("ts,tsp->tp", rows, offsets)
        centred, toward = offsets - mean[:, None], (at - anchor) / h - mean
        covariance = np.einsum("ts,tsp,tsq->tpq", rows, centred, centred)
        covariance[np.trace(covariance, axis1=1, axis2=2) < 1e-24] = 0
        tilt = np.einsum("tpq,tq->tp", np.linalg.pinv(covariance, 1e-12, hermitian=True), toward)
        deviations = np.sqrt(np.abs((tilt * toward).sum(axis=1, keepdims=True)))
        rows *= 1 + np.einsum("tsp,tp->ts", centred, tilt * 3 / np.maximum(deviations, 3))
    return rows


def adaboost_weights(x, d, h, kernel, steps):
    w, kernels = d / d.sum(), kernel_matrix(x, x, h, kernel)
    for _ in range(steps):
        with np.errstate(divide="ignore", over="ignore"):
            w = w + np.minimum(np.log(kernels @ w / ((kernels - np.eye(len(x))) @ w)), np.log(len(x)))
        w /= w.sum()
    return w


def slopes(x, y, d):
    root = np.sqrt(d)[:, None]
    return np.linalg.lstsq(root * (x - np.average(x, axis=0, weights=d)), root[:, 0] * y)[0]


def predict(at, x, y, d, w, h, kernel="gaussian", degree=0, l2_steps=0, trend=True):
    b = slopes(x, y, d) if trend else np.zeros(x.shape[1])
    residuals, fitted = y - x @ b, at @ b
    there = smoother_matrix(at, x, w, h, kernel, degree)
    here = smoother_matrix(x, x, w, h, kernel, degree) if l2_steps else np.zeros((len(x), len(x)))
    for _ in range(l2_steps + 1):
        fitted, residuals = fitted + there @ residuals, residuals - here @ residuals
    return fitted


def total(population, x, y, d, h, kernel="gaussian", adaboost_steps=0, fit_weights=None, **options):
    u = d if fit_weights is None else fit_weights
    w = adaboost_weights(x, u, h, kernel, adaboost_steps)
    fitted = predict(np.vstack([x, population]), x, y, u, w, h, kernel, **options)
    return fitted[len(x) :].sum() + d @ (y - fitted[: len(x)])


def left_out_residuals(x, y, d, psu, h, kernel="gaussian", adaboost_steps=0, **options):
    w, residuals = adaboost_weights(x, d, h, kernel, adaboost_steps), np.empty(len(y))
    for code in np.unique(psu):
        out, kept = psu == code, psu != code
        residuals[out] = y[out] - predict(x[out], x[kept], y[kept], d[kept], w[kept], h, kernel, **options)
    return residuals


def bend(population, x, y, d):
    """How much more a bent line than a straight one gains from the edge of the sample's range to the units."""

    def bent(points):
        return np.hstack([points, np.abs(points - np.average(x, axis=0, weights=d))])

    edge = population.clip(x.min(axis=0), x.max(axis=0))
    return ((bent(population) - bent(edge)) @ slopes(bent(x), y, d) - (population - edge) @ slopes(x, y, d)).sum()


def doubt(population, x, y, d, residuals):
    """How much lower and higher the total is if the line's slope halves or steepens, below the range and above it."""
    b = slopes(x, y, d)
    rises = [(side(population - edge, 0) @ b).sum() for side, edge in ((np.minimum, x.min(0)), (np.maximum, x.max(0)))]
    if x.shape[1] == 1:
        second, largest = np.sort(x[:, 0])[-2:]
        gap = b[0] * (population[(second < population) & (population < largest)] - second).sum()
        rises[1] = max(rises[1], gap, key=abs)
    looseness = np.abs(residuals).sum() / np.abs(y - y.mean()).sum()
    changes = np.outer(rises, [-0.5, np.clip((looseness / 0.25) ** 2, 1, 4)])
    return np.array([-changes.min(axis=1).sum(), changes.max(axis=1).sum()]) * min(looseness / 0.09, 1) ** 2

"""Posterior modes and Laplace evidences from the textbook, with dense matrices in user units."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special, stats

Array = NDArray[Any]


def class_problem(
    rows: int, features: int, true: int, classes: int = 2, seed: int = 0
) -> tuple[Array, Array]:
    """Standard normal features, of which the first `true` drive a softmax."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, features))
    weights = np.zeros((classes, features))
    shape = (classes - 1, true)
    weights[1:, :true] = random.choice([-1, 1], shape) * random.uniform(0.5, 2, shape)
    return x, (x @ weights.T + random.gumbel(size=(rows, classes))).argmax(axis=1)


def count_problem(rows: int, features: int, true: int, seed: int = 0) -> tuple[Array, Array, Array]:
    """Poisson counts driven by the first `true` features, and each row's log exposure."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, features))
    weights = random.choice([-1, 1], true) * random.uniform(0.2, 0.5, true)
    offset = random.uniform(-1, 1, rows)
    return x, random.poisson(np.exp(1 + x[:, :true] @ weights + offset)), offset


def _row_terms(eta: Array, y: Array, classes: int) -> tuple[Array, Array, Array]:
    """Each row's log likelihood, its gradient in eta, and minus its Hessian."""
    if classes == 0:
        rate = np.exp(eta)
        return stats.poisson.logpmf(y, rate[:, 0]), y[:, None] - rate, rate[:, :, None]
    if classes == 2:
        p = special.expit(eta)
        value = special.log_expit((2 * y - 1) * eta[:, 0])
        return value, y[:, None] - p, (p * (1 - p))[:, :, None]
    p, identity = special.softmax(eta, axis=1), np.eye(classes)
    value = special.log_softmax(eta, axis=1)[np.arange(len(y)), y]
    return value, identity[y] - p, p[:, :, None] * (identity - p[:, None, :])


def laplace(
    x: Array,
    y: Array,
    gamma: Array,
    classes: int,
    weight: Array | None = None,
    offset: Array | float = 0.0,
    intercept: bool = True,
    dispersion: float = 1.0,
) -> SimpleNamespace:
    """The posterior at prior variances `gamma`; `classes` is 0 for counts.

    Its parameters are the weights whose gamma is not 0, then the intercepts. A softmax leaves out
    the first class's intercept. `weight` counts rows. A `dispersion` gives Efron's double Poisson.
    """
    gamma = np.atleast_2d(gamma)
    weight = np.ones(len(y)) if weight is None else weight
    constant = 0.0
    if dispersion != 1:
        constant = weight @ (
            (1 - 1 / dispersion) * stats.poisson.logpmf(y, y) - np.log(dispersion) / 2
        )
    weight = weight / dispersion
    predictors, features = gamma.shape
    mean = np.average(x, axis=0, weights=weight) * intercept
    sd = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weight))
    with_intercept = range(classes > 2, predictors) if intercept else []
    pairs = [*np.argwhere(gamma), *((c, features) for c in with_intercept)]
    owner, feature = np.array(pairs, dtype=int).reshape(-1, 2).T
    # basis[row, predictor, parameter]
    columns = np.c_[x, np.ones(len(y))][:, None, feature]
    basis = columns * (owner == np.arange(predictors)[:, None])
    variance = np.c_[gamma, np.full(predictors, np.inf)][owner, feature]
    flat = np.isinf(variance)

    def derivatives(w: Array) -> tuple[float, Array, Array]:
        value, slope, bend = _row_terms(basis @ w + np.reshape(offset, (-1, 1)), y, classes)
        bent = weight[:, None, None] * (bend @ basis)
        return (
            -(weight @ value) + 0.5 * np.sum(w**2 / variance),
            -np.einsum("n,nc,nck->k", weight, slope, basis) + w / variance,
            np.tensordot(basis, bent, axes=([0, 1], [0, 1])) + np.diag(1 / variance),
        )

    w = optimize.minimize(
        lambda w: derivatives(w)[:2],
        np.zeros(len(pairs)),
        jac=True,
        hess=lambda w: derivatives(w)[2],
        method="trust-exact",
    ).x
    for _ in range(3):
        _, gradient, hessian = derivatives(w)
        w = w - linalg.solve(hessian, gradient, assume_a="pos")
    cost, _, hessian = derivatives(w)
    # A flat prior has density 1 on the intercept, and on the effect of one SD of a feature.
    log_prior = np.log(np.r_[sd, 1][feature[flat]]).sum()
    log_prior -= 0.5 * np.log(2 * np.pi * variance[~flat]).sum()
    full = np.zeros((predictors, features + 1))
    full[owner, feature] = w
    return SimpleNamespace(
        weights=full[:, :-1],
        intercept=full[:, -1],
        covariance=linalg.inv(hessian),
        size=np.count_nonzero(gamma),
        log_evidence=constant
        + log_prior
        - cost
        - 0.5 * np.linalg.slogdet(hessian / (2 * np.pi))[1],
    )

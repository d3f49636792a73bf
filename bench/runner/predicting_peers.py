"""The linear peers, with default settings, behind one signature: fit (x, y), predict `unseen`."""

from collections.abc import Callable

import numpy as np
from fastrvm._sparsebayes_bindings import Likelihood, SparseBayes
from sklearn.linear_model import ARDRegression, LassoCV
from support.trials import Array, Outcome

NORMAL_QUANTILE = 1.959964


def with_intervals(kept: Array, mean: Array, sd: Array) -> Outcome:
    return Outcome(kept != 0, mean, mean - NORMAL_QUANTILE * sd, mean + NORMAL_QUANTILE * sd)


def standardise(x: Array, unseen: Array) -> tuple[Array, Array]:
    """scikit-learn's results depend on the features' units."""
    centre, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0), x.std(axis=0), 1)
    return (x - centre) / scale, (unseen - centre) / scale


def ard(x: Array, y: Array, unseen: Array) -> Outcome:
    x, unseen = standardise(x, unseen)
    model = ARDRegression().fit(x, y)
    return with_intervals(model.coef_, *model.predict(unseen, return_std=True))


def fastrvm(x: Array, y: Array, unseen: Array) -> Outcome:
    """Its estimator takes only kernels, so the centred features go straight to its solver."""
    centre = x.mean(axis=0)
    varying = np.flatnonzero(np.ptp(x, axis=0))
    solver = SparseBayes(Likelihood.Gaussian, iterations=10_000, use_bias=False)
    fit = solver.inference((x - centre)[:, varying], y - y.mean())
    relevant = varying[fit["relevant_idx"].ravel()]
    basis = (unseen - centre)[:, relevant]
    variance = 1 / fit["beta"] + np.sum(basis @ fit["covariance"] * basis, axis=1)
    kept = np.isin(np.arange(x.shape[1]), relevant).astype(float)
    return with_intervals(kept, y.mean() + basis @ fit["mean"].ravel(), np.sqrt(variance))


def lasso(x: Array, y: Array, unseen: Array) -> Outcome:
    x, unseen = standardise(x, unseen)
    model = LassoCV().fit(x, y)
    mean = model.predict(unseen)
    return with_intervals(model.coef_, mean, np.full(len(unseen), np.nan))


PEERS: dict[str, Callable[[Array, Array, Array], Outcome]] = {
    "ARD": ard,
    "fastrvm": fastrvm,
    "LassoCV": lasso,
}

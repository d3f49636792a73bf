"""The peers' linear fits, each as a function from data in memory to a weight for each feature."""

import numpy as np
from fastrvm._sparsebayes_bindings import Likelihood, SparseBayes
from numpy.typing import NDArray
from sklearn.linear_model import ARDRegression, LassoCV

Array = NDArray[np.float64]


def ard(x: Array, y: Array) -> Array:
    return ARDRegression().fit(x, y).coef_


def lasso_cv(x: Array, y: Array) -> Array:
    return LassoCV().fit(x, y).coef_


def fastrvm(x: Array, y: Array) -> Array:
    """fastrvm's solver on the features themselves: its RVR class would build an N x N kernel."""
    result = SparseBayes(Likelihood.Gaussian, iterations=10_000, use_bias=True).inference(x, y)
    weights = np.zeros(x.shape[1] + 1)
    weights[result["relevant_idx"].ravel()] = result["mean"].ravel()
    return weights[:-1]

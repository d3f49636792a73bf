"""Seeded synthetic problems whose true weights are known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Problem(NamedTuple):
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    weights: NDArray[np.float64]


def linear_problem(
    rows: int, features: int, true: int, seed: int = 0, noise: float = 1, correlation: float = 0
) -> Problem:
    """Standard normal features, of which `true` have a weight of either sign and size 0.5 to 2.

    `correlation` is that of neighbouring features, and `noise` is a standard deviation.
    """
    rng = np.random.default_rng(seed)
    weights = np.zeros(features)
    chosen = rng.choice(features, true, replace=False)
    weights[chosen] = rng.choice([-1, 1], true) * rng.uniform(0.5, 2, true)
    x = rng.standard_normal((rows, features))
    if correlation:
        for j in range(1, features):
            x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    return Problem(x, x @ weights + noise * rng.standard_normal(rows), weights)

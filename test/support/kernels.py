"""Problems for kernel models, and the kernels written out densely."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def friedman(n_rows: int, seed: int) -> tuple[Array, Array]:
    """Friedman's first function (1991) of ten uniform inputs, five of them idle, plus noise."""
    rng = np.random.default_rng(seed)
    x = rng.random((n_rows, 10))
    a, b, c, d, e = x.T[:5]
    signal = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return x, signal + rng.standard_normal(n_rows)


def sinc(x: Array) -> Array:
    """sin(x)/x of a one-column matrix."""
    return np.sinc(x[:, 0] / np.pi)


def noisy_sinc(n_rows: int, seed: int) -> tuple[Array, Array]:
    """Evenly spaced points on [-10, 10], with noise of SD 0.1."""
    x = np.linspace(-10, 10, n_rows)[:, None]
    return x, sinc(x) + 0.1 * np.random.default_rng(seed).standard_normal(n_rows)


def kernel_matrix(kernel: str, a: Array, b: Array, length_scale: float, degree: int = 3) -> Array:
    if kernel == "linear":
        return a @ b.T
    if kernel == "polynomial":
        return (1 + a @ b.T / length_scale**2) ** degree
    distance = np.linalg.norm(a[:, None] - b[None], axis=2) / length_scale
    return np.exp(-(distance**2) / 2 if kernel == "rbf" else -distance)

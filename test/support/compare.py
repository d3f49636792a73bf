"""Assertions about whole models."""

import numpy as np
from numpy.typing import ArrayLike

from support.database import Model


def assert_close(actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-8) -> None:
    """Equal to within a share of the largest expected value. NaN equals nothing."""
    values = np.asarray(expected, dtype=float)
    scale = np.abs(values[np.isfinite(values)]).max(initial=0)
    np.testing.assert_allclose(actual, values, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_same_model(actual: Model, expected: Model, tolerance: float = 1e-6) -> None:
    np.testing.assert_array_equal(actual.relevant, expected.relevant)
    for field in ("weights", "intercept", "gamma", "noise_variance", "log_evidence", "covariance"):
        assert_close(getattr(actual, field), getattr(expected, field), tolerance)

"""The textbook N x N formulas of sparse Bayesian regression, which the extension never forms."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

Array = NDArray[np.float64]


class DenseModel:
    """The posterior and evidence for given prior variances. An infinite one is a flat prior.

    Row weights are relative: they are scaled to sum to the effective number of rows.
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        gamma: Array,
        noise_variance: float,
        intercept: bool = True,
        weight: ArrayLike | None = None,
    ) -> None:
        w = np.ones(len(y)) if weight is None else np.asarray(weight, dtype=float)
        w = w * w.sum() / (w @ w)
        self.noise_variance = noise_variance
        self.relevant = np.flatnonzero(gamma)

        # The intercept is one more column with a flat prior.
        columns, prior = x[:, self.relevant], gamma[self.relevant]
        if intercept:
            columns, prior = np.column_stack([columns, np.ones(len(y))]), np.append(prior, np.inf)
        columns, t = np.sqrt(w)[:, None] * columns, np.sqrt(w) * y
        flat = np.isinf(prior)
        phi, g = columns[:, ~flat], prior[~flat]

        # The evidence is that of the contrasts of t that the flat columns cannot explain.
        contrasts = linalg.null_space(columns[:, flat].T) if flat.any() else np.eye(len(y))
        t_free, phi_free = contrasts.T @ t, contrasts.T @ phi
        sigma_t = noise_variance * np.eye(len(t_free)) + (phi_free * g) @ phi_free.T
        factor = linalg.cho_factor(sigma_t)
        solved_t = linalg.cho_solve(factor, t_free)
        log_det = 2 * np.log(np.diag(factor[0])).sum()
        uncounted_rows = len(y) - w.sum()
        self.log_evidence = 0.5 * uncounted_rows * np.log(2 * np.pi * noise_variance) - 0.5 * (
            len(t_free) * np.log(2 * np.pi) + log_det + t_free @ solved_t
        )

        scaled = phi_free * g
        mean_free = scaled.T @ solved_t
        covariance_free = np.diag(g) - scaled.T @ linalg.cho_solve(factor, scaled)

        # Given the other weights, the flat ones are least squares on what those leave over.
        least_squares = np.linalg.pinv(columns[:, flat])
        effect = np.zeros((len(prior), len(g)))
        effect[~flat], effect[flat] = np.eye(len(g)), -least_squares @ phi
        self._mean = effect @ mean_free
        self._mean[flat] += least_squares @ t
        self._covariance = effect @ covariance_free @ effect.T
        self._covariance[np.ix_(flat, flat)] += noise_variance * least_squares @ least_squares.T

        count = len(self.relevant)
        self.weights = np.zeros(x.shape[1])
        self.weights[self.relevant] = self._mean[:count]
        self.intercept = self._mean[count] if intercept else 0.0
        self.covariance = self._covariance[:count, :count]

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The predictive mean and standard deviation for each row."""
        phi = np.column_stack([x[:, self.relevant], np.ones(len(x))])[:, : len(self._mean)]
        variance = self.noise_variance + np.einsum("ij,jk,ik->i", phi, self._covariance, phi)
        return phi @ self._mean, np.sqrt(variance)

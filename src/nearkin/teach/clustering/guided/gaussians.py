"""Gaussian class models on soft labels: quadratic, diagonal and linear discriminant analysis."""

from typing import NamedTuple

import numpy as np

RIDGE = 1e-4  # Added to each variance: larger stabilises a small group, and blurs narrow ones.
MIN_MEMBERSHIP = 0.02  # Less likely rows are skipped in a group's Gaussian, for speed.

# In the diagonal model, a column with this share of the best column's separation counts half.
HALF_WEIGHT_SEPARATION = 0.1


class LinearModel(NamedTuple):
    """Scores xᵀS⁻¹μ_c − ½μ_cᵀS⁻¹μ_c."""

    slopes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_slopes(cls, means: np.ndarray, slopes: np.ndarray) -> LinearModel:
        return cls(slopes.astype(np.float32), -(slopes * means).sum(axis=1).astype(np.float32) / 2)

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        return (self.slopes @ rows.T).T + self.offsets


class QuadraticModel:
    """One Gaussian for each group, with Σ_c = (scatter_c + d·S(0.1))/(n_c + d)."""

    def __init__(self, rows: np.ndarray, probabilities: np.ndarray) -> None:
        from scipy.linalg.lapack import dtrtri

        dimension = rows.shape[1]
        prior_scatter = dimension * compute_pooled_covariance(rows, probabilities, 0.1)
        # For each group: a whitening matrix, the whitened mean, and −½ log det Σ_c.
        self._gaussians: list[tuple[np.ndarray, np.ndarray, float]] = []
        for weights in probabilities.T:
            selected = np.flatnonzero(weights >= min(MIN_MEMBERSHIP, weights.max()))
            weights, members = weights[selected], rows[selected]
            mean = weights @ members / weights.sum()
            members -= mean
            members *= np.sqrt(weights)[:, None]
            scatter = members.T @ members
            scatter = scatter + np.diag(1e-5 * scatter.diagonal())
            factor = np.linalg.cholesky((scatter + prior_scatter) / (weights.sum() + dimension))
            whitening = dtrtri(factor, lower=1)[0].T.astype(np.float32)
            self._gaussians.append((whitening, mean @ whitening, -np.log(factor.diagonal()).sum()))

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        scores = np.empty((len(rows), len(self._gaussians)), np.float32, order="F")
        for column, (whitening, mean, log_normalizer) in enumerate(self._gaussians):
            whitened = rows @ whitening
            whitened -= mean
            scores[:, column] = log_normalizer - np.einsum("ij,ij->i", whitened, whitened) / 2
        return scores


def fit_diagonal_model(rows: np.ndarray, probabilities: np.ndarray) -> LinearModel:
    """Shared variances and no covariances, which finds the few informative columns among many."""
    sizes, means = compute_moments(rows, probabilities)
    squares = np.einsum("ij,ij->j", rows, rows)
    variances = ((squares - sizes @ means**2) / len(rows)).clip(0) + RIDGE
    separation = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / variances
    weights = separation / (separation + HALF_WEIGHT_SEPARATION * separation.max() + 1e-12)
    return LinearModel.from_slopes(means, means / variances * weights)


def fit_linear_model(rows: np.ndarray, probabilities: np.ndarray) -> LinearModel:
    """One shared covariance matrix."""
    means = compute_moments(rows, probabilities)[1]
    covariance = compute_pooled_covariance(rows, probabilities, 0.002)
    return LinearModel.from_slopes(means, np.linalg.solve(covariance, means.T).T)


def compute_moments(rows: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's size n_c and mean μ_c."""
    sizes = probabilities.sum(axis=0, dtype=np.float64) + 1e-12
    return sizes, (probabilities.T @ rows) / sizes[:, None]


def compute_pooled_covariance(rows: np.ndarray, probabilities: np.ndarray, h: float) -> np.ndarray:
    """S(h) = (1 − h)S + h·diag(S) + RIDGE·I, for the pooled within-group covariance S."""
    sizes, means = compute_moments(rows, probabilities)
    weighted = rows * np.sqrt(probabilities.sum(axis=1, keepdims=True))
    within = (weighted.T @ weighted - (means.T * sizes) @ means) / sizes.sum()
    # The second term outweighs the float32 rounding of the product.
    ridge = RIDGE + 1e-5 * (sizes @ means**2) / sizes.sum()
    return (1 - h) * within + np.diag(h * within.diagonal().clip(0) + ridge)

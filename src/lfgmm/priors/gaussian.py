"""A Gaussian over light-field patches whose pixels are copies of fewer latent ones."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from lfgmm.core.types import Array


@dataclass(frozen=True, eq=False)
class LowRankGaussian:
    """The patch is ``lift @ z`` for a latent image ``z ~ N(mean, covariance)``.

    The patch's covariance, ``lift @ covariance @ lift.T``, is never formed.

    Attributes
    ----------
    lift : sparse array, (patch pixel, latent pixel)
        One 1 in each row, and at least one in each column.
    mean : float
        Of every pixel.
    covariance : array, (latent pixel, latent pixel)
    """

    lift: sparse.csr_array
    mean: float
    covariance: Array

    def compute_eigenvectors(self, count: int | None = None) -> tuple[Array, Array]:
        """Return the patch covariance's `count` largest eigenvalues and their eigenvectors."""
        column_norms = np.sqrt(self.lift.sum(0))
        size = len(column_norms)
        first_index = max(size - (count or size), 0)
        scaled = self.covariance * np.outer(column_norms, column_norms)
        values, vectors = linalg.eigh(scaled, subset_by_index=(first_index, size - 1))
        return values[::-1], self.lift @ (vectors[:, ::-1] / column_norms[:, None])

    def compute_lmmse_gain(self, observed_lift: sparse.csr_array, sigma: float) -> Array:
        """Return G such that the LMMSE estimate is ``mean + lift @ G @ (y - H @ mean)``.

        `observed_lift` is B = H @ lift. This is Equation 7 of the paper, C B' (B C B' + s² I)⁻¹,
        solved in the latent space or the observed one, whichever is smaller.
        """
        observed_count, latent_count = observed_lift.shape
        if observed_count < latent_count:
            cross_covariance = observed_lift @ self.covariance
            covariance = observed_lift @ cross_covariance.T + sigma**2 * np.eye(observed_count)
            return linalg.solve(covariance, cross_covariance).T
        normal = (observed_lift.T @ observed_lift) @ self.covariance
        inner = linalg.solve(normal.T + sigma**2 * np.eye(latent_count), self.covariance)
        return (observed_lift.astype(np.float32) @ inner.T.astype(np.float32)).T

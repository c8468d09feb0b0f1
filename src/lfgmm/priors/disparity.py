"""The prior of Mitra and Veeraraghavan: one Gaussian per disparity, learnt from shifted images."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, sparse

from lfgmm.core.lightfield import as_float, compute_view_offsets
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count, check_finite, check_grid
from lfgmm.imaging.colour import to_grey
from lfgmm.io.arrays import save_arrays
from lfgmm.priors.gaussian import LowRankGaussian
from lfgmm.scenes import photographs

MAX_LATENT_SIZE = 64  # pixels across the latent image; its covariance has size**4 entries


@dataclass(frozen=True, eq=False)
class DisparityPrior:
    """A mixture of equally likely Gaussians over grey patches, one for each disparity.

    A patch of shifted images is a fixed selection of the pixels of one larger latent image.
    So the images' mean and autocovariance give every Gaussian, for any grid.

    Attributes
    ----------
    mean : float
        Of the training pixels.
    autocovariance : array, (lag y, lag x)
        Between training pixels at that lag, of either sign.
    disparities : int array
        One for each Gaussian.
    size : int
        Pixels across a patch.
    grid : (int, int)
        The maximum grid of a patch when denoising; larger grids are divided into windows.
    """

    KIND: ClassVar[str] = "disparity prior"

    mean: float
    autocovariance: Array
    disparities: Array
    size: int
    grid: tuple[int, int]

    def gaussian(
        self, disparity: int, steps: Array | None = None, size: tuple[int, int] | None = None
    ) -> LowRankGaussian:
        """Return the Gaussian over flattened (row, column, y, x) patches of one disparity.

        Parameters
        ----------
        disparity : int
            Pixels per view step.
        steps : int array, (row, column, 2), optional
            Each view's offset from the reference view; by default that of `grid`.
        size : (int, int), optional
            The patch's height and width, if not `size`.
        """
        view_offsets = compute_view_offsets(self.grid) if steps is None else steps
        shifts = disparity * view_offsets.reshape(-1, 1, 2)
        coordinates = shifts + np.indices(size or (self.size, self.size)).reshape(2, -1).T
        latent, latent_indices = np.unique(coordinates.reshape(-1, 2), axis=0, return_inverse=True)
        _check_latent_size(int(np.ptp(latent, axis=0).max()) + 1)
        lift = sparse.eye_array(len(latent), format="csr")[latent_indices.ravel()]
        lags = (abs(axis[:, None] - axis) for axis in latent.T.astype(np.int16))
        return LowRankGaussian(lift, self.mean, self.autocovariance[*lags])

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the prior to an HDF5 file, for `lfgmm.priors.load`."""
        save_arrays(path, self.KIND, vars(self), overwrite)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> DisparityPrior:
        """Rebuild a prior from what `save` wrote."""
        return cls(
            float(arrays["mean"]),
            arrays["autocovariance"],
            arrays["disparities"],
            int(arrays["size"]),
            check_grid(arrays["grid"]),
        )


def train_disparity_prior(
    pictures: Iterable[ArrayLike],
    *,
    size: int = 16,
    grid: tuple[int, int] = (5, 5),
    disparities: Iterable[int] = range(-5, 6),
) -> DisparityPrior:
    """Learn the prior of ``method="subspace"`` from 2-D images.

    Parameters
    ----------
    pictures : iterable of arrays, (y, x) or (y, x, channel)
        Each is converted to grey. Every patch position is used, in the image and its reflections.
    size : int
        Pixels across a patch.
    grid : (int, int)
        Views in a patch.
    disparities : iterable of int
        Whole pixels per view step.

    Returns
    -------
    DisparityPrior
    """
    size = check_count(size, "size")
    grid = check_grid(grid)
    values = np.unique(list(disparities))
    if not values.size or (values % 1).any():
        raise ValueError(f"disparities must be whole numbers of pixels, got {values.tolist()}")
    _check_latent_size(size + int(abs(values).max()) * (max(grid) - 1))
    pixel_count = 0
    pixel_sum = 0.0
    products = np.zeros((MAX_LATENT_SIZE, MAX_LATENT_SIZE))
    for image in pictures:
        pixels = check_finite(as_float(image), "a training image")
        if pixels.ndim not in (2, 3) or min(pixels.shape[:2]) < size:
            raise ValueError(
                f"pictures must be a list of images (y, x) or (y, x, channel), each at least "
                f"{size} pixels across; one has shape {pixels.shape}"
            )
        if pixels.ndim == 3:
            pixels = to_grey(pixels[..., :3] if pixels.shape[2] == 4 else pixels)  # drop alpha
        # The reflections make the image periodic, so the estimate is positive semidefinite.
        tiled = np.pad(pixels.astype(np.float64), [(0, n) for n in pixels.shape], "symmetric")
        circular = fft.irfft2(abs(fft.rfft2(tiled)) ** 2, tiled.shape)
        products += circular[np.ix_(*(np.arange(MAX_LATENT_SIZE) % n for n in tiled.shape))]
        pixel_count += tiled.size
        pixel_sum += tiled.sum()
    if (
        not pixel_count
        or products[0, 0] / pixel_count - (pixel_sum / pixel_count) ** 2
        <= 1e-12 * products[0, 0] / pixel_count
    ):
        raise ValueError("pictures must contain at least one image with texture, got none")
    mean = float(pixel_sum / pixel_count)
    return DisparityPrior(mean, products / pixel_count - mean**2, values.astype(int), size, grid)


@cache
def get_default_disparity_prior() -> DisparityPrior:
    """Train the paper's configuration on scikit-image's public-domain sample images."""
    return train_disparity_prior(photographs())


def _check_latent_size(latent_size: int) -> None:
    if latent_size > MAX_LATENT_SIZE:
        raise ValueError(
            f"patch size + |disparity| x (views - 1) is {latent_size}, and the limit is "
            f"{MAX_LATENT_SIZE}; use fewer views, or train a prior with smaller disparities"
        )

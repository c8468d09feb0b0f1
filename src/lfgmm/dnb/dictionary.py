"""A sparse dictionary of patches, shared by all the views that it is learnt from."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.lightfield import as_float, as_light_field
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count, check_finite
from lfgmm.dnb.gibbs import GibbsSampler, run_chain
from lfgmm.dnb.patch_coding import (
    ANNEALING_SCHEDULE,
    accumulate_patches,
    extract_patches,
    infer_codes,
    subtract_means,
)
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.io.arrays import load_arrays, save_arrays
from lfgmm.operators import Mask
from lfgmm.patches import corners

MAX_TRAINING_PATCH_COUNT = 5000
BATCH_SIZE = 4096  # patches
MIN_SIGMA_FRACTION = 1e-3  # of the weights' standard deviation, for coding


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The result of `learn_dictionary`.

    Attributes
    ----------
    atoms : array, (atom, y, x, channel)
        Those that the data uses, in descending order of usage.
    usage : array, (atom,)
        The probability that a patch uses each.
    spread, sigma : float
        The standard deviations of the weights, and of the noise in the training data.
    """

    KIND: ClassVar[str] = "dictionary"

    atoms: Array
    usage: Array
    spread: float
    sigma: float

    def denoise(self, pictures: ArrayLike, sigma: float | None = None) -> Array:
        """Replace every patch by its sparse code, and average.

        Parameters
        ----------
        pictures : array
            An image (y, x[, channel]) or a light field.
        sigma : float, optional
            The noise level; by default that of the training data.

        Returns
        -------
        float32 array of the same shape
        """
        if sigma is not None and not 0 <= sigma < np.inf:
            raise ValueError(f"sigma must be a number of at least 0, got {sigma!r}")
        views, _ = self._validate_views(pictures, None)
        with single_threaded_blas():
            results = [self._reconstruct_image(view, None, sigma) for view in views]
        return np.reshape(results, np.shape(pictures))

    def inpaint(self, pictures: ArrayLike, missing: ArrayLike) -> Array:
        """Fill missing pixels from the codes of their patches. Known pixels are unchanged.

        Parameters
        ----------
        pictures : array
            An image (y, x[, channel]) or a light field. Missing pixels may hold NaN.
        missing : bool array
            (y, x), or for a light field anything that `lfgmm.inpaint` takes.

        Returns
        -------
        float32 array of the same shape
        """
        views, known_masks = self._validate_views(pictures, missing)
        views = fill_smoothly(views, known_masks)
        with single_threaded_blas():
            results = list(map(self.fill_image, views, known_masks))
        return np.reshape(results, np.shape(pictures))

    def fill_image(self, initial: Array, known_mask: Array) -> Array:
        """Replace the unknown pixels of (y, x, channel) that share a patch with a known one."""
        estimate = self._reconstruct_image(initial, known_mask, None)
        return np.where(known_mask[..., None], initial, estimate)

    def encode_patches(self, patches: Array, sigma: float | None = None) -> tuple[Array, Array]:
        """Return the codes (patch, atom) and the means (patch, channel) of complete patches."""
        means, centred = subtract_means(patches)
        sigma = self._resolve_sigma(sigma)
        return infer_codes(centred, self._matrix, self.usage, self.spread, sigma), means

    def decode_patches(self, codes: Array, means: Array) -> Array:
        """Return the patches (patch, y, x, channel) that `codes` and `means` describe."""
        patches = codes @ self._matrix + np.tile(means, self.patch_size**2)
        return patches.reshape(-1, *self.atoms.shape[1:])

    @property
    def patch_size(self) -> int:
        """The height and width of an atom."""
        return self.atoms.shape[1]

    @property
    def _matrix(self) -> Array:
        return np.ascontiguousarray(self.atoms.reshape(len(self.atoms), -1), np.float32)

    def _resolve_sigma(self, sigma: float | None) -> float:
        return max(self.sigma if sigma is None else sigma, MIN_SIGMA_FRACTION * self.spread)

    def _reconstruct_image(
        self, image: Array, known_mask: Array | None, sigma: float | None
    ) -> Array:
        """Average the estimates of all patches, or with `known_mask` of those with a hole."""
        size = self.patch_size
        height, width = image.shape[:2]
        padding = [(0, max(size - length, 0)) for length in (height, width)]
        image = np.pad(image, [*padding, (0, 0)], "edge")
        stride = max(size // (3 if known_mask is None else 4), 1)
        positions = np.array(corners((1, 1, *image.shape), size, stride)).T
        if known_mask is not None:
            missing_mask = np.pad(~known_mask, padding)[..., None]
            positions = positions[:, extract_patches(missing_mask, size, positions).any((1, 2, 3))]
            known_mask = np.pad(known_mask, padding)[..., None]
        # The input has weight 1e-4, so that pixels that no patch covers keep their value.
        totals = np.float32(1e-4) * np.dstack([image, np.ones_like(image[..., :1])])
        window = np.ones((size, size), np.float32)
        empty_guide = np.empty((*image.shape[:2], 0), np.float32)
        for start in range(0, positions.shape[1], BATCH_SIZE):
            batch = positions[:, start : start + BATCH_SIZE]
            patches = extract_patches(image, size, batch)
            weights = np.ones(len(patches), np.float32)
            if known_mask is None:
                patches = self.decode_patches(*self.encode_patches(patches, sigma))
            else:
                patch_masks = extract_patches(known_mask, size, batch)
                patches = self._complete_patches(patches, patch_masks)
                weights *= patch_masks.mean((1, 2, 3), np.float32) ** 2
            accumulate_patches(patches, weights, batch + size // 2, window, empty_guide, totals)
        return totals[:height, :width, :-1] / totals[:height, :width, -1:]

    def _complete_patches(self, patches: Array, known_mask: Array) -> Array:
        """Estimate whole patches from their pixels in `known_mask` (patch, y, x, 1)."""
        means, centred = subtract_means(patches, known_mask)
        value_mask = np.broadcast_to(known_mask, patches.shape).reshape(centred.shape)
        rng = np.random.default_rng(0)  # unused, because only modes are taken
        chain = GibbsSampler(centred, value_mask, self._matrix, self.usage, rng)
        chain.weight_std = self.spread
        for factor in ANNEALING_SCHEDULE:
            chain.sigma = factor * self._resolve_sigma(None)
            chain.sample_codes(use_mode=True)
            # The mean of the known pixels was only an estimate of the patch's mean.
            residual = chain.residual.reshape(patches.shape)
            correction, chain.residual = subtract_means(residual, known_mask)
            means += correction
        return self.decode_patches(chain.codes.T, means)

    def _validate_views(
        self, pictures: ArrayLike, missing: ArrayLike | None
    ) -> tuple[Array, Array]:
        views, known_masks = _as_views(pictures, missing)
        if views.shape[3] != self.atoms.shape[3]:
            raise ValueError(
                f"the dictionary has {self.atoms.shape[3]} channels, and pictures has "
                f"{views.shape[3]}; learn a dictionary from images with {views.shape[3]}"
            )
        return views, known_masks

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the dictionary to an HDF5 file."""
        arrays = {
            "atoms": self.atoms,
            "usage": self.usage,
            "spread": self.spread,
            "sigma": self.sigma,
        }
        save_arrays(path, self.KIND, arrays, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Dictionary:
        """Read a file that `save` wrote."""
        _, arrays = load_arrays(path, [cls.KIND], ["atoms", "usage", "spread", "sigma"])
        return cls(
            arrays["atoms"], arrays["usage"], float(arrays["spread"]), float(arrays["sigma"])
        )


def learn_dictionary(
    pictures: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    size: int = 8,
    atoms: int = 128,
    sweeps: int = 40,
    rng: int | np.random.Generator | None = 0,
) -> Dictionary:
    """Infer a sparse dictionary and the noise level by Gibbs sampling.

    Parameters
    ----------
    pictures : array
        An image (y, x[, channel]), or a light field, whose views share one dictionary.
    missing : bool array, optional
        Pixels that were not observed, as for `Dictionary.inpaint`.
    size : int
        The height and width of a patch.
    atoms : int
        The maximum number of atoms. Unused ones are removed.
    sweeps : int
        The number of Gibbs sweeps, over up to 5,000 random patches.
    rng : int or Generator, optional
        The seed.

    Returns
    -------
    Dictionary

    Examples
    --------
    >>> import lfgmm, numpy as np
    >>> photo = lfgmm.scenes.render((1, 1), (64, 64), rng=0).views[0, 0]
    >>> noisy = np.random.default_rng(0).normal(photo, 0.05)
    >>> dictionary = lfgmm.dnb.learn_dictionary(noisy)
    >>> 0.04 < dictionary.sigma < 0.07, lfgmm.metrics.psnr(dictionary.denoise(noisy), photo) > 30
    (True, True)
    """
    views, known_masks = _as_views(pictures, missing)
    size = check_count(size, "size")
    atom_count = check_count(atoms, "atoms")
    sweep_count = check_count(sweeps, "sweeps")
    with single_threaded_blas():
        return fit_dictionary(
            views, known_masks, size, atom_count, sweep_count, np.random.default_rng(rng)
        )


def fit_dictionary(
    views: Array,
    known_masks: Array | None,
    size: int,
    atom_count: int,
    sweep_count: int,
    rng: np.random.Generator,
    prior_means: Array | None = None,
) -> Dictionary:
    """Learn from validated views (view, y, x, channel); see `run_chain` for `prior_means`."""
    patches, value_mask = sample_patches(views, known_masks, size, rng)
    mean_count = len(patches) * views.shape[3]
    chain = run_chain(patches, value_mask, atom_count, sweep_count, rng, prior_means, mean_count)
    atoms = chain.atoms.reshape(-1, size, size, views.shape[3])
    return Dictionary(atoms, chain.usage, chain.weight_std, chain.sigma)


def sample_patches(
    views: Array, known_masks: Array | None, size: int, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Return random zero-mean patches (patch, value), and with `known_masks` their masks."""
    padding = [(0, 0), *((0, max(size - length, 0)) for length in views.shape[1:3])]
    views = np.pad(views, [*padding, (0, 0)], "edge")
    corner_shape = len(views), views.shape[1] - size + 1, views.shape[2] - size + 1
    corner_count = int(np.prod(corner_shape))
    indices = rng.choice(corner_count, min(MAX_TRAINING_PATCH_COUNT, corner_count), replace=False)
    positions = np.array(np.unravel_index(indices, corner_shape))
    patches = extract_patches(views, size, positions)
    if known_masks is None:
        return subtract_means(patches)[1], None
    patch_masks = extract_patches(np.pad(known_masks, padding)[..., None], size, positions)
    centred = subtract_means(patches, patch_masks)[1]
    return centred, np.broadcast_to(patch_masks, patches.shape).reshape(centred.shape)


def _as_views(pictures: ArrayLike, missing: ArrayLike | None) -> tuple[Array, Array]:
    """Return views (view, y, x, channel) with 0 at missing pixels, and the mask of the others."""
    lf = as_float(pictures)
    lf = np.atleast_3d(lf)[None, None] if lf.ndim in (2, 3) else as_light_field(lf)
    known = np.ones(lf.shape[:4], bool)
    if missing is not None:
        known = ~Mask(lf.shape, missing).missing.reshape(*lf.shape[:4], -1).any(-1)
    known_masks = known.reshape(-1, *lf.shape[2:4])
    views = np.where(known_masks[..., None], lf.reshape(*known_masks.shape, -1), 0)
    return check_finite(views, "the image"), known_masks

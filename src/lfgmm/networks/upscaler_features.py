"""The inputs and outputs of the upscaler's two networks.

The gains bring each feature near unit scale. Stored networks were trained with them.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.networks.aliasing import compute_aliasing_features
from lfgmm.networks.camera import Camera
from lfgmm.networks.reprojection import reproject_estimate
from lfgmm.stereo.alignment import Aligner

# For each factor, the outputs that hold the sub-pixels of one input pixel, row by row.
OUTPUT_CHANNELS = {2: slice(0, 4), 3: slice(4, 13), 4: slice(13, 29)}
OUTPUT_SCALE = 1 / 16
DETAIL_GRID_SIZE = 4  # the fusion network sees the detail of any factor on this sub-pixel grid


def shuffle_pixels(outputs: Array, factor: int) -> Array:
    """Turn a network's outputs (channel, y, x) into the detail (y * factor, x * factor)."""
    height, width = outputs.shape[1:]
    subpixels = outputs[OUTPUT_CHANNELS[factor]].reshape(factor, factor, height, width)
    return OUTPUT_SCALE * subpixels.transpose(2, 0, 3, 1).reshape(height * factor, -1)


def unshuffle_pixels(detail: Array, factor: int) -> Array:
    """Invert `shuffle_pixels`, for the channels of `factor` alone."""
    height, width = (length // factor for length in detail.shape)
    subpixels = detail.reshape(height, factor, width, factor).transpose(1, 3, 0, 2)
    return subpixels.reshape(-1, height, width) / OUTPUT_SCALE


class ViewFeatures:
    """View `index` of an `aligner`'s denoised grey views; `noisy` holds them before denoising."""

    def __init__(self, aligner: Aligner, noisy: Array, index: int, camera: Camera) -> None:
        self._region = aligner.region
        self._view = aligner.grey[index][aligner.region]
        self._noisy = noisy
        self._index = index
        self._camera = camera
        self._aligned = aligner.align_neighbours(index)
        self._removed_noise = 32 * (noisy[index][aligner.region] - self._view)

    def upsample_view(self) -> Array:
        """Return the bicubic upsampling that the detail is added to."""
        return upsample_bicubic(self._view, self._camera.factor, (0, 1))

    def compute_initial_features(self) -> Array:
        """Return the first network's input (25, y, x)."""
        settings = self._broadcast(self._camera.encode_settings())
        return np.concatenate([[self._removed_noise], self._aliasing, settings])

    def compute_fusion_features(self, outputs: Array) -> Array:
        """Return the second network's input (63, y, x), given the first one's `outputs`."""
        factor = self._camera.factor
        estimate = self.upsample_view() + shuffle_pixels(outputs, factor)
        reprojection = reproject_estimate(
            estimate, self._noisy, self._index, self._aligned, self._camera, self._region
        )
        overlap = np.eye(factor, dtype=np.float32).repeat(DETAIL_GRID_SIZE, 0)
        overlap = overlap.reshape(DETAIL_GRID_SIZE, factor, factor).mean(1)
        detail = np.tensordot(np.kron(overlap, overlap), outputs[OUTPUT_CHANNELS[factor]], 1)
        high_pass = self._view - ndimage.uniform_filter(self._view, 5)
        settings = np.array([*self._camera.encode_settings(), factor == 3, factor == 4], np.float32)
        return np.concatenate(
            [
                2 * detail,
                128 * reprojection.residuals,
                [128 * reprojection.reference_residual, self._removed_noise, 8 * high_pass],
                np.sqrt(reprojection.weights) / 2,
                [64 * reprojection.deviation],
                self._broadcast(settings),
                self._aliasing[1:],
            ]
        )

    @cached_property
    def _aliasing(self) -> Array:
        return compute_aliasing_features(self._view, self._aligned)

    def _broadcast(self, values: Array) -> Array:
        return np.broadcast_to(values[:, None, None], (len(values), *self._view.shape))

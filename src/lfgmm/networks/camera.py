"""The description of a `Downsample` operator that the upscaler takes beside the pixels."""

from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.operators import Downsample

FACTORS = (2, 3, 4)  # that the networks predict
FREQUENCIES = (0.25, 0.5, 0.75)  # cycles per input pixel, at which the networks see the blur
TYPICAL_GAINS = (0.85, 0.5, 0.15)  # between those of the box and the bicubic kernel
PROBE_SIZE = 32  # input pixels, which hold any plausible kernel


class Camera(NamedTuple):
    """How the views were downsampled, and their noise.

    Attributes
    ----------
    factor : int
        The nearest of `FACTORS`.
    profiles, distances : array, (2, tap)
        The blur kernel's projection on each axis, and each tap's distance from its centroid, in
        input pixels.
    sample_offset : array, (2,)
        The distance (dy, dx) of the samples from the centres of their blocks, in output pixels.
    sigma : float
        The level of the noise that was removed, as a fraction of the range of values.
    """

    factor: int
    profiles: Array
    distances: Array
    sample_offset: Array
    sigma: float = 0.0

    def compute_blur_gains(self, frequencies: Array) -> Array:
        """Return the kernel's gains (axis, frequency), for cycles per input pixel."""
        waves = np.cos(2 * np.pi * np.multiply.outer(frequencies, self.distances))
        return (waves * self.profiles).sum(2).T

    def encode_settings(self) -> Array:
        """Return four values of about unit scale: three for the blur, and one for the noise."""
        gains = self.compute_blur_gains(np.array(FREQUENCIES)).mean(0)
        return np.array([*(3 * (gains - TYPICAL_GAINS)), 4 * self.sigma**0.5], np.float32)


def describe_camera(factor: int, blur: str | Array) -> Camera:
    """Measure the impulse response of ``Downsample(shape, factor, blur)``."""
    size = PROBE_SIZE * factor
    operator = Downsample((1, 1, size, size, 1), factor, blur)
    impulse = np.zeros(operator.output_shape)
    impulse[0, 0, PROBE_SIZE // 2, PROBE_SIZE // 2] = 1
    kernel = operator.adjoint(impulse)[0, 0, ..., 0]
    profiles = np.stack([kernel.sum(1), kernel.sum(0)])
    coordinates = np.arange(size) / factor
    centres = profiles @ coordinates
    is_used = (abs(profiles) > 1e-9).any(0)
    return Camera(
        int(np.clip(factor, min(FACTORS), max(FACTORS))),
        profiles[:, is_used],
        coordinates[is_used] - centres[:, None],
        (centres - PROBE_SIZE // 2) * factor - (factor - 1) / 2,
    )

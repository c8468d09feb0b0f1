"""A Bayer frame behind a hexagonal lattice: its lenslets, their brightness and its noise."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.io.formats.lytro_metadata import CaptureMetadata
from lfgmm.lenslets.calibration import refine_lattice
from lfgmm.lenslets.lattice import Lattice
from lfgmm.lenslets.sampling import locate_lenslets

LEVEL_BLUR = 0.55  # pitches; a Gaussian this wide attenuates the lattice by a factor of 3000
SATURATION_LEVEL = 0.9  # of the white level, at a lenslet's centre
MIN_LEVEL = 0.002  # of the white level; a darker lenslet shows nothing of its shading
GRADIENT_SCALE = 0.03  # the relative change between lenslets that halves their uniformity
NOISE_BIN_COUNT = 8
MIN_NOISE_BIN_SIZE = 100  # lenslets


@dataclass(frozen=True, eq=False)
class LensletFrame:
    """The counts (y, x) of a sensor. Its values are ``(counts - black) * scale``, by colour.

    Attributes
    ----------
    colours : int array, (2, 2)
        The colour filter array: 0 for red, 1 for green and 2 for blue.
    black, scale : float32 array, (3,)
    """

    counts: Array
    colours: Array
    black: Array
    scale: Array
    lattice: Lattice

    @property
    def radius(self) -> float:
        """The radius, in pixels, of the disc of samples that belongs to each lenslet."""
        return 0.495 * self.lattice.pitch

    @cached_property
    def _block(self) -> tuple[Array, Array]:
        return locate_lenslets(self.lattice, self.counts.shape, self.lattice.pitch * (0.5 + 0.5j))

    @property
    def centres(self) -> Array:
        """The centres (row, column) of the complete lenslets, as x + iy in pixels."""
        return self._block[0]

    @property
    def row_shifts(self) -> Array:
        """The offset of each row of lenslets, in pitches."""
        return self._block[1]

    @cached_property
    def levels(self) -> Array:
        """The mean value (row, column, colour) around each lenslet."""
        levels = np.zeros((*self.centres.shape, 3), np.float32)
        for (y, x), colour in np.ndenumerate(self.colours):
            plane: Array = self.counts[y::2, x::2].astype(np.float32)
            plane = cv2.GaussianBlur(plane, (0, 0), LEVEL_BLUR * self.lattice.pitch / 2)
            points = ((self.centres - complex(x, y)) / 2).astype(np.complex64)
            plane = cv2.remap(plane, points.real.copy(), points.imag.copy(), cv2.INTER_LINEAR)
            levels[..., colour] += plane / np.count_nonzero(self.colours == colour)
        return (levels - self.black) * self.scale

    @cached_property
    def uniformity(self) -> Array:
        """Each lenslet's weight, up to 1, as an example of unsaturated, even illumination."""
        green = self.levels[..., 1]
        changes = ndimage.morphological_gradient(np.log(np.maximum(green, MIN_LEVEL)), 3) / 2
        weights = (green > MIN_LEVEL) / (1 + (changes / GRADIENT_SCALE) ** 2) ** 2
        is_saturated = self._gather_green(0, 0) > SATURATION_LEVEL
        return (weights * np.where(is_saturated, 1e-4, 1)).astype(np.float32)

    def estimate_noise(self) -> tuple[Array, Array]:
        """Return some values of green, and the variance of the noise at each.

        The mixed difference of four green pixels at a lenslet's centre cancels its shading and,
        in the more uniform half of the lenslets, the scene.
        """
        pixels = np.array([self._gather_green(y, x) for y in (-1, 1) for x in (-1, 1)])
        weights = self.uniformity
        is_used = weights >= (np.median(weights[weights > 0]) if weights.any() else 0)
        means = pixels.mean(0)[is_used]
        differences = abs(pixels[0] - pixels[1] - pixels[2] + pixels[3])[is_used] / 2
        bin_count = np.clip(len(means) // MIN_NOISE_BIN_SIZE, 1, NOISE_BIN_COUNT)
        bins = np.array_split(np.argsort(means), bin_count)
        # For Gaussian noise, the upper quartile of the magnitude is 1.15 standard deviations.
        deviations = np.array([np.quantile(differences[indices], 0.75) / 1.15 for indices in bins])
        quantization_variance = self.scale[1] ** 2 / 12
        return (
            np.array([means[indices].mean() for indices in bins]),
            np.maximum(deviations**2, quantization_variance),
        )

    def _gather_green(self, dy: int, dx: int) -> Array:
        """Return the value of the green pixel nearest to (dy, dx) from each lenslet's centre."""
        y = np.rint(self.centres.imag).astype(int) + dy
        x = np.rint(self.centres.real).astype(int) + dx
        x += (self.colours[y % 2, x % 2] != 1) * np.where(self.centres.real % 1 < 0.5, 1, -1)
        return (self.counts[y, x] - self.black[1]) * self.scale[1]


def create_frame(
    counts: Array, metadata: CaptureMetadata, nominal: Lattice | None = None
) -> LensletFrame:
    """Create a frame with the `nominal` lattice or the metadata's, refined if the pixels allow."""
    nominal = nominal or Lattice(
        metadata.pitch, metadata.origin, metadata.angle, "hexagonal", metadata.aspect
    )
    return LensletFrame(
        counts,
        np.reshape(["RGB".index(letter) for letter in metadata.bayer], (2, 2)),
        metadata.black_levels.astype(np.float32),
        (1 / (metadata.white_levels - metadata.black_levels)).astype(np.float32),
        refine_lattice(counts[..., None], nominal) or nominal,
    )


@compile_kernel(fastmath=True)
def get_disc_rows(centre: complex, radius: float) -> range:
    """Return the rows of the pixels within `radius` of `centre`."""
    return range(math.ceil(centre.imag - radius), math.floor(centre.imag + radius) + 1)


@compile_kernel(fastmath=True)
def get_disc_columns(centre: complex, radius: float, y: int) -> range:
    """Return the columns of those pixels in row `y`."""
    half_width = math.sqrt(max(radius**2 - (y - centre.imag) ** 2, 0.0))
    return range(math.ceil(centre.real - half_width), math.floor(centre.real + half_width) + 1)

"""Reconstructing the views jointly from the raw samples of a Bayer frame.

The light field is the sum of a Lambertian texture, which all samples determine together, and a
residual, which holds gloss and occlusions. The residual is interpolated within each lenslet, and
kept where it exceeds the noise.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import average_blocks
from lfgmm.lenslets.samples import RaySamples, extract_samples
from lfgmm.lenslets.sampling import compute_sample_offsets, resample_hexagonal_rows
from lfgmm.lenslets.sensor import LensletFrame
from lfgmm.lenslets.texture import OPPONENT_BASIS, Texture, fit_texture
from lfgmm.lenslets.vignetting import estimate_vignetting
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.estimation import match_view
from lfgmm.stereo.sweep import estimate_disparity_range

MATCHING_RADIUS = 0.3  # pitches: the offset of the eight views around the central one
MAX_DISPARITY = 2.5  # pixels of a view per pixel of the sensor
# The noise variance of luma, the two chroma axes and the detail, for a sample's variance of 1.
COMPONENT_VARIANCES = (0.36, 0.42, 0.30, 0.25)
# These values were tuned on rendered scenes, and on real captures for the rim and the window.
NOISE_MARGIN = 1.4
ALIASING_WEIGHT = 1.0  # achromatic detail aliases into chroma with this much of its energy
RIM_WEIGHT = 0.15  # the mean weight of the samples at which half of their residual is kept
WIENER_WINDOW = (5, 5)  # lenslets


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A light field that can be evaluated at any offset from the lenslets' centres."""

    texture: Texture
    residuals: RaySamples

    def render_view(self, offset: complex) -> Array:
        """Return the linear view (y, x, colour) at `offset`, x + iy in pixels along the lattice."""
        view = self.texture.render_view(offset)
        if abs(offset) < self.residuals.frame.radius + 0.5:
            view += self._interpolate_residuals(offset)
        # The mean of noisy square roots is too low: its square lacks their variance.
        bias = self.residuals.pedestal - self.residuals.sigma**2
        return np.square(view.clip(0)) - np.float32(bias)

    def _interpolate_residuals(self, offset: complex) -> Array:
        """Return a view of the residuals, with a local Wiener gain on each of their components."""
        residuals = self.residuals
        frame = residuals.frame
        sensor_offset = offset * np.exp(1j * np.radians(frame.lattice.angle))
        components = residuals.interpolate(sensor_offset, RIM_WEIGHT)
        components[:3] = np.tensordot(OPPONENT_BASIS, components[:3], 1)
        precision = components[4] / np.float32(NOISE_MARGIN * residuals.sigma**2)
        energies = [cv2.blur(values**2 * precision, WIENER_WINDOW) for values in components[:4]]
        aliasing = ALIASING_WEIGHT * np.maximum(energies[3] - COMPONENT_VARIANCES[3], 0)
        for index, energy in enumerate(energies):
            variance = COMPONENT_VARIANCES[index] + (aliasing if index in (1, 2) else 0)
            components[index] *= 1 - variance / np.maximum(energy, variance)
        components[0] += np.float32(3**0.5) * components[3]
        residual = np.tensordot(components[:3], OPPONENT_BASIS, (0, 0))
        return resample_hexagonal_rows(residual, frame.row_shifts)


def reconstruct_light_field(
    frame: LensletFrame, white: LensletFrame | None, white_balance: Array
) -> Reconstruction:
    """Fit the light field to `frame`. The least of the `white_balance` gains must be 1."""
    samples = extract_samples(frame, estimate_vignetting(frame, white), white_balance)
    offsets = compute_sample_offsets((3, 3), 1).ravel()[[4, 0, 1, 2, 3, 5, 6, 7, 8]]
    offsets *= MATCHING_RADIUS * frame.lattice.pitch / np.maximum(abs(offsets), 1)
    views = np.stack([_interpolate_view(samples, offset) for offset in offsets])
    offsets *= np.exp(-1j * np.radians(frame.lattice.angle))
    positions = np.stack([offsets.imag, offsets.real], 1)
    return Reconstruction(*fit_texture(samples, views[0], _estimate_disparity(views, positions)))


def _interpolate_view(samples: RaySamples, offset: complex) -> Array:
    colours = np.moveaxis(samples.interpolate(offset, 1e-6)[:3], 0, 2)
    return resample_hexagonal_rows(colours, samples.frame.row_shifts)


def _estimate_disparity(views: Array, positions: Array) -> Array:
    grey = views @ np.array([0.25, 0.5, 0.25], np.float32)
    low, high = np.clip(
        2 * np.array(estimate_disparity_range(average_blocks(grey, 2), positions)),
        -MAX_DISPARITY,
        MAX_DISPARITY,
    )
    calibration = Calibration.create_nominal(positions, 1, (low, high))
    return match_view(grey[..., None], calibration, 0).disparity

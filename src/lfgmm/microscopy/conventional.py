"""The model of a conventional microscope, whose lenslets lie in its image plane."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count
from lfgmm.execution.executor import TileExecutor
from lfgmm.lenslets.raw_frames import MIN_VIEW_SHADING
from lfgmm.microscopy.deconvolution import Microscope
from lfgmm.microscopy.depth_range import estimate_depths
from lfgmm.microscopy.limits import check_volume_size
from lfgmm.microscopy.measurement import (
    DEFECT_RATIO,
    Measurement,
    find_valid_pixels,
    select_inner_views,
)
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.psf import compute_pupil_image
from lfgmm.microscopy.volume_operator import (
    VolumeOperator,
    check_depths,
    check_light_field_shape,
    check_pitch,
    compute_max_depth,
)

# Lenslets, at the focal plane. It attenuates the lenslet frequency (the grid artefact) to 4%.
ANTI_ALIASING_SIGMA = 0.4
# The defocus radius, in lenslets, beyond which views interleave and the filter narrows. Chosen
# by eye on one real frame, between resolution and a grid in the slices around the focal plane.
ANTI_ALIASING_RADIUS = 2.5
MARGIN_FRACTION = 0.5  # of the largest defocus radius; sources further out contribute little light
FOCAL_STEP_FACTOR = 3  # chosen on simulated beads; from 5 on, a real frame shows a grid
BACKGROUND_QUANTILE = 0.05  # of the mean inner view: the upper bound of the background
# The candidates for the frame's aperture, as multiples of the stated one.
APERTURE_RATIOS = np.arange(20, 61) / 40
APERTURE_TOLERANCE = 0.06  # the error of that ratio for a few simulated beads
PLAUSIBLE_APERTURE_RATIOS = (0.8, 1.15)


class ConventionalMicroscope(Microscope):
    """The wave-optics model, with the aperture that the frame shows."""

    def __init__(
        self,
        shape: Shape,
        optics: Optics,
        z: ArrayLike | None,
        supersample: int,
        pitch: float | None,
        executor: TileExecutor,
    ) -> None:
        self._shape = check_light_field_shape(shape)
        self.optics = optics
        self.depths = None if z is None else check_depths(optics, z)
        self._supersample = check_count(supersample, "supersample")
        self._pitch = check_pitch(pitch, shape[0])
        self._executor = executor
        self.voxel_width = optics.object_pitch / self._supersample
        self.field = tuple(self._supersample * length for length in shape[2:])
        slice_count = 1 if self.depths is None else len(self.depths)
        check_volume_size((slice_count, *self.field), 0, "supersample")
        self._pupil_image = compute_pupil_image(optics, shape[0], self._pitch)

    def calibrate(self, lf: Array, weights: Array | None) -> None:
        """Fit the numerical aperture, and the depths if they were not given."""
        measurement = self.measure(lf, weights, None)
        if not measurement.is_empty:
            self._fit_aperture(measurement)
        if self.depths is None:
            is_inner = select_inner_views(self._pupil_image, np.ones((1, 1, 1, 1), bool))
            offsets = np.argwhere(is_inner) - (len(lf) - 1) / 2
            optics = self.optics
            max_sine = optics.numerical_aperture / optics.refractive_index
            sines = offsets * (2 * max_sine / (self._pitch * optics.pupil_diameter))
            cosines = np.sqrt(1 - np.square(sines).sum(1, keepdims=True).clip(0, max_sine**2))
            depths = estimate_depths(
                measurement.signal[is_inner], -sines / cosines / optics.object_pitch
            )
            self.depths = depths[abs(depths) <= compute_max_depth(optics)]

    def measure(self, lf: Array, weights: Array | None, background: float | None) -> Measurement:
        """Remove the background, which the darkest view gives, and the hot pixels."""
        valid_mask = find_valid_pixels(lf, weights)
        if background is None:
            background = _estimate_background(lf, select_inner_views(self._pupil_image, valid_mask))
        signal = lf - np.float32(background)
        return Measurement(signal, valid_mask, self._pupil_image, _compute_pixel_limits)

    def forward(self, volume: Array) -> Array:
        """Return the light field of a volume that includes the margin."""
        return self._crop(self._operator.forward(volume), 1)

    def adjoint(self, lf: Array) -> Array:
        """Return the backprojection into a volume that includes the margin."""
        padding = [(0, 0), (0, 0), (self._margin,) * 2, (self._margin,) * 2]
        return self._operator.adjoint(np.pad(lf, padding))

    def apply_update(self, volume: Array, factors: Array) -> None:
        """Update `volume`, with a longer step for the distribution under each lenslet in focus.

        In focus, only diffraction tells the position of a source under its lenslet, so that
        position converges more slowly than anything else and tolerates a larger step.
        """
        volume *= factors
        shape = (-1, self._supersample, volume.shape[2] // self._supersample, self._supersample)
        for index in np.flatnonzero(self._defocus_radii < 0.5):
            blocks = volume[index].reshape(shape, copy=False)
            sums = blocks.sum((1, 3), keepdims=True)
            blocks *= factors[index].reshape(shape) ** (FOCAL_STEP_FACTOR - 1)
            blocks *= sums / blocks.sum((1, 3), keepdims=True)

    def finish(self, volume: Array) -> Array:
        """Crop the margin, and filter the lenslets' period out of the slices."""
        # Crop first: voxels of the margin are poorly constrained, and must not spread inwards.
        volume = self._crop(volume, self._supersample).copy()
        sigmas = ANTI_ALIASING_SIGMA / np.hypot(1, self._defocus_radii / ANTI_ALIASING_RADIUS)
        for image, sigma in zip(volume, self._supersample * sigmas, strict=True):
            ndimage.gaussian_filter(image, sigma, output=image)
        return volume

    @cached_property
    def _defocus_radii(self) -> Array:
        assert self.depths is not None
        return abs(self.depths) * self.optics.compute_defocus_radius(1)

    @cached_property
    def _margin(self) -> int:
        """The lenslets by which the volume exceeds the field, since defocused light enters it."""
        return math.ceil(MARGIN_FRACTION * self._defocus_radii.max())

    @cached_property
    def _operator(self) -> VolumeOperator:
        assert self.depths is not None
        padded_size = (length + 2 * self._margin for length in self._shape[2:])
        return VolumeOperator(
            (*self._shape[:2], *padded_size),
            self.optics,
            self.depths,
            self._supersample,
            pitch=self._pitch,
            executor=self._executor,
        )

    def _crop(self, values: Array, samples_per_lenslet: int) -> Array:
        margin = self._margin * samples_per_lenslet
        return values[..., margin : -margin or None, margin : -margin or None]

    def _fit_aperture(self, measurement: Measurement) -> None:
        """Adopt the numerical aperture that the lit views show, if it is below the stated one.

        Real objectives lose light at the rim. A model that has it there predicts diffraction at the
        lenslets' edges that the frame lacks, and so moves light out of the focal plane.
        """
        if np.quantile(measurement.view_sums, 0.9) * MIN_VIEW_SHADING < measurement.min_view_sum:
            return  # noise would count as lit views
        stated = self.optics.numerical_aperture
        view_count = self._shape[0]
        images = [
            compute_pupil_image(self.optics, view_count, self._pitch, ratio)
            for ratio in APERTURE_RATIOS
        ]
        radii = np.array([_measure_pupil_radius(image) for image in images])
        errors = abs(radii - _measure_pupil_radius(measurement.view_sums))
        ratio = min(APERTURE_RATIOS[errors == errors.min()], key=lambda ratio: abs(ratio - 1))
        if not PLAUSIBLE_APERTURE_RATIOS[0] <= ratio <= PLAUSIBLE_APERTURE_RATIOS[1]:
            warnings.warn(
                f"the lit views of the {view_count}x{view_count} grid show a numerical aperture of "
                f"about {ratio * stated:.2g}, but the optics state {stated:g}; check the aperture, "
                "the magnification and the lenslets, or pass pitch= (view steps per lenslet) if lf "
                "holds only the central views",
                stacklevel=2,
            )
        if ratio < 1 - APERTURE_TOLERANCE:
            self.optics = replace(self.optics, numerical_aperture=round(ratio * stated, 4))
            self._pupil_image = compute_pupil_image(self.optics, view_count, self._pitch)


def _measure_pupil_radius(pupil_image: Array) -> float:
    """Return the mean radius, in view steps, of the outer quarter of the lit views.

    A flat field has masked the others, and a source at the edge of the frame lacks only one side.
    """
    is_lit = pupil_image > MIN_VIEW_SHADING * np.quantile(pupil_image, 0.9)
    radii = np.sort(np.hypot(*(np.argwhere(is_lit) - (len(pupil_image) - 1) / 2).T))
    return float(radii[len(radii) * 3 // 4 :].mean())


def _estimate_background(lf: Array, inner_views: Array) -> float:
    """Estimate the constant offset from the darkest view, which lies outside the pupil."""
    views = lf.reshape(-1, lf[0, 0].size)
    darkest_view = views[views.mean(1).argmin()]
    # Clipping at a quantile removes sparse signal and, unlike a median, resolves low counts.
    level = np.minimum(darkest_view, np.quantile(darkest_view, 0.9)).mean(dtype=float)
    if inner_views.any():
        level = min(level, np.quantile(lf[inner_views].mean(0, float), BACKGROUND_QUANTILE))
    return float(level)


def _compute_pixel_limits(signal: Array, indices: Array, _: Array) -> Array:
    """Bound each pixel by the adjacent views, which show a point within one lenslet of it."""
    offsets = np.array([offset for offset in product((-1, 0, 1), repeat=4) if any(offset[:2])])
    neighbours = indices[:, None] + offsets.T[:, :, None]
    shape = np.reshape(signal.shape, (4, 1, 1))
    values = signal[*neighbours % shape] * ((neighbours >= 0) & (neighbours < shape)).all(0)
    # Resampling spreads a hot pixel over 2x2 views, so the three brightest neighbours are skipped.
    return DEFECT_RATIO * np.sort(values.reshape(8, 9, -1).max(1), axis=0)[-4]

"""Models of shift-invariant microscopes, from a measured or a computed point-spread function."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_grid
from lfgmm.microscopy import fourier_psf, measured_psf
from lfgmm.microscopy.aperture_operator import ApertureOperator, Apertures
from lfgmm.microscopy.deconvolution import Microscope
from lfgmm.microscopy.depth_range import estimate_depths
from lfgmm.microscopy.ghosts import compute_ghost_penalty, find_ghosts
from lfgmm.microscopy.haze import Haze, estimate_frame_background
from lfgmm.microscopy.limits import check_depth_list, check_volume_size
from lfgmm.microscopy.measurement import DEFECT_RATIO, Measurement, find_valid_pixels
from lfgmm.microscopy.optics import FourierOptics

MIN_SPOT_LEVEL = 0.2  # of the brightest pixel of the kernels; fainter peaks may be noise
MIN_NEIGHBOUR_FRACTION = 0.02  # with less light around its peak, a spot is as sharp as a defect


class MultiApertureMicroscope(Microscope):
    """What the two models share: the operator, the background and the haze."""

    _apertures: Apertures

    def __init__(self, shape: Shape, workers: int | None) -> None:
        self._shape = shape
        self._workers = workers

    def measure(self, lf: Array, weights: Array | None, background: float | None) -> Measurement:
        """Remove the background, which the darkest region gives, and the hot pixels."""
        valid_mask = find_valid_pixels(lf, weights)
        if background is None:
            is_valid = valid_mask.any((2, 3))
            filled = np.where(valid_mask, lf, lf.max())[is_valid] if is_valid.any() else lf[0]
            background = estimate_frame_background(filled)
        signal = lf - np.float32(background)
        return Measurement(signal, valid_mask, np.ones(lf.shape[:2]), self._compute_pixel_limits)

    def estimate_haze(self, measurement: Measurement) -> Haze:
        """Return the lower envelope of the frame over the size of the field."""
        return Haze(measurement.signal, min(self.field))

    def forward(self, volume: Array) -> Array:
        """Return the light field H x."""
        return self._operator.forward(volume)

    def adjoint(self, lf: Array) -> Array:
        """Return the volume H' y."""
        return self._operator.adjoint(lf)

    @cached_property
    def _operator(self) -> ApertureOperator:
        return ApertureOperator(self._apertures, self.field, self._shape, self._workers)

    @cached_property
    def _min_neighbour_fraction(self) -> float:
        """The median neighbour of the sharpest spot's brightest pixel, relative to that pixel."""
        kernels = self._apertures.kernels
        images = np.pad(kernels.reshape(*kernels.shape[:2], -1), [(1, 1), (1, 1), (0, 0)])
        min_peak = MIN_SPOT_LEVEL * kernels.max()
        fractions = []
        for image in np.moveaxis(images, 2, 0):
            y, x = ndimage.maximum_position(image)
            if image[y, x] >= min_peak:
                neighbours = np.sort(image[y - 1 : y + 2, x - 1 : x + 2], None)[:-1]
                fractions.append(np.median(neighbours) / image[y, x])
        return float(min(fractions))

    def _compute_pixel_limits(self, signal: Array, indices: Array, medians: Array) -> Array:
        if self._min_neighbour_fraction < MIN_NEIGHBOUR_FRACTION:
            return np.full(len(medians), np.inf)
        return DEFECT_RATIO * medians / self._min_neighbour_fraction


class MeasuredMicroscope(MultiApertureMicroscope):
    """Any shift-invariant design, from a `stack` (z, y, x) of raw frames of one bead."""

    def __init__(
        self,
        frame_size: Shape,
        stack: Array,
        z: ArrayLike | None,
        field: ArrayLike | None,
        workers: int | None,
    ) -> None:
        super().__init__((1, 1, *frame_size), workers)
        measured_psf.check_stack(stack, frame_size)
        self.depths = None if z is None else check_depth_list(z)
        if self.depths is not None and len(self.depths) != len(stack):
            raise ParameterError(
                Parameter("z"),
                f" has {len(self.depths)} depths, but ",
                Parameter("psf"),
                f" has {len(stack)} slices",
            )
        self.voxel_width = None
        if field is not None:
            self.field = check_grid(field, "field")
            check_volume_size((len(stack), *self.field), 0, "field")
        self._apertures = measured_psf.extract_apertures(stack)
        self._ghosts = find_ghosts(self._apertures)
        if field is None:
            self.field = measured_psf.compute_field(self._apertures, self._ghosts, frame_size)
            check_volume_size((len(stack), *self.field), 0, "field")

    def calibrate(self, lf: Array, weights: Array | None) -> None:
        """Do nothing, since the stack determines the model."""

    def penalize_ghosts(self, volume: Array, factors: Array, haze: Haze) -> None:
        """Apply the prior against ghosts, if the field is wide enough to hold any."""
        if ghosts := [
            each for each in self._ghosts if (abs(each.shifts).min(0) < self.field).all()
        ]:
            factors /= 1 + compute_ghost_penalty(volume, ghosts, haze.fraction)


class FourierMicroscope(MultiApertureMicroscope):
    """The elemental images of lenslets in the pupil, at `positions` (row, column, 2) in pitches."""

    def __init__(
        self,
        shape: Shape,
        optics: FourierOptics,
        z: ArrayLike | None,
        positions: ArrayLike | None,
        workers: int | None,
    ) -> None:
        super().__init__(shape, workers)
        if len(shape) != 4 or shape[0] * shape[1] < 2 or min(shape) < 1:
            raise ValueError(
                f"a Fourier microscope's light field has shape (row, column, y, x) with two or "
                f"more views, got {shape}; pass one channel at a time"
            )
        if positions is None:
            positions = np.indices(shape[:2]).transpose(1, 2, 0) - np.array(shape[:2]) // 2
        self._positions = np.asarray(positions, float)
        if self._positions.shape != (*shape[:2], 2) or not np.isfinite(self._positions).all():
            raise ParameterError(
                Parameter("positions"),
                f" must be finite, of shape {(*shape[:2], 2)}; got shape {self._positions.shape}",
            )
        if max(shape[2:]) > optics.pitch:  # smaller views may have been cropped
            optics.check_pitch(max(shape[2:]))
        self._optics = optics
        self.voxel_width = optics.voxel_width
        self.field = shape[2:]
        self.depths = None if z is None else check_depth_list(z)
        if self.depths is not None:
            check_volume_size((len(self.depths), *self.field), 0, "region")
            fourier_psf.check_depth_range(optics, self.depths, self._positions, max(self.field))

    def calibrate(self, lf: Array, weights: Array | None) -> None:
        """Choose the depths if they were not given, and compute the point-spread function."""
        is_valid = find_valid_pixels(lf, weights).any((2, 3))
        is_valid |= not is_valid.any()
        if self.depths is None:
            slopes = fourier_psf.compute_slopes(self._optics, self._positions)
            self.depths = estimate_depths(lf[is_valid], slopes[is_valid])
        self._apertures = fourier_psf.compute_apertures(
            self._optics, self.depths, self._positions, self.field
        )
        # The frame's light is in the views that it holds.
        self._apertures.kernels[:] *= is_valid.size / is_valid.sum()

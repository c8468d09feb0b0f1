"""Accelerated Richardson-Lucy deconvolution of a light field to a volume."""

from __future__ import annotations

import math
import warnings
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float, as_sliceable
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count, check_finite
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.progress import create_progress_bar
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.microscopy.measurement import Measurement
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.volume_operator import VolumeOperator, check_depths, check_light_field_shape

DEFAULT_ITERATION_COUNT = 12  # simulated beads have converged; more iterations amplify noise
# Lenslets, at the focal plane. It attenuates the lenslet frequency (the grid artefact) to 4%.
ANTI_ALIASING_SIGMA = 0.4
# The defocus radius, in lenslets, beyond which views interleave and the filter narrows. Chosen
# by eye on one real frame, between resolution and a grid in the slices around the focal plane.
ANTI_ALIASING_RADIUS = 2.5
MARGIN_FRACTION = 0.5  # of the largest defocus radius; sources further out contribute little light
MIN_VALUE = 1e-12  # keeps voxels positive, and clear of slow subnormal numbers
MIN_FACTOR = 1e-6  # an update below this is the FFT's rounding error
MIN_SENSITIVITY = 0.01  # of the maximum; voxels that the sensor barely records decay to zero
MAX_EXTRAPOLATION = 10  # the largest factor by which the momentum changes a voxel


class VolumeReconstructor:
    """The state that all frames of a series share. `reconstruct_volume` describes the parameters.

    `shape` is the shape of each light field, and `volume_shape` that of each result.
    """

    def __init__(
        self,
        shape: Shape,
        optics: Optics,
        z: ArrayLike,
        supersample: int = 3,
        *,
        pitch: float | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> None:
        self.shape = check_light_field_shape(tuple(shape))
        radii = np.array(
            [optics.compute_defocus_radius(depth) for depth in check_depths(optics, z)]
        )
        # The unknown volume exceeds the field of view, since defocused light enters from outside.
        self._margin = math.ceil(MARGIN_FRACTION * radii.max())
        padded_size = (length + 2 * self._margin for length in self.shape[2:])
        self._operator = VolumeOperator(
            (*self.shape[:2], *padded_size),
            optics,
            z,
            supersample,
            pitch=pitch,
            executor=TileExecutor(workers, executor, progress),
        )
        self._supersample = self._operator.supersample
        self.volume_shape = (len(radii), *(self._supersample * n for n in self.shape[2:]))
        self._filter_sigmas = (
            self._supersample * ANTI_ALIASING_SIGMA / np.hypot(1, radii / ANTI_ALIASING_RADIUS)
        )
        self._focal_indices = np.flatnonzero(radii < 0.5)
        self._progress = progress
        self._is_pitch_assumed = pitch is None

    def reconstruct(
        self,
        lf: ArrayLike,
        iterations: int = DEFAULT_ITERATION_COUNT,
        *,
        weights: ArrayLike | None = None,
        background: float | None = None,
    ) -> Array:
        """Return the volume (z, y, x) of one light field; one iteration gives its focal stack."""
        iterations = check_count(iterations, "iterations")
        lf = check_finite(as_float(as_sliceable(lf)))
        weights = None if weights is None else as_ndarray(weights)
        for name, values in (("lf", lf), ("weights", weights)):
            if values is not None and values.shape != self.shape:
                raise ValueError(f"{name} must have shape {self.shape}, got {values.shape}")
        if background is not None and not math.isfinite(background):
            raise ParameterError(Parameter("background", background), " must be finite")
        measurement = Measurement(lf, self._operator.pupil_image, weights, background)
        if measurement.is_empty:
            return np.zeros(self.volume_shape, np.float32)
        if self._is_pitch_assumed and measurement.lacks_pupil_edge():
            warnings.warn(
                f"the corner views of the {self.shape[0]}x{self.shape[1]} grid are bright, but the "
                "optics put them outside the pupil; check the optics, or pass pitch= (view steps "
                "per lenslet) if lf holds only the central views",
                stacklevel=2,
            )
        with single_threaded_blas():
            volume = self._deconvolve(measurement, iterations)
        # Crop first: voxels of the margin are poorly constrained, and must not spread inwards.
        volume = self._crop(volume, self._supersample) * np.float32(measurement.scale)
        for image, sigma in zip(volume, self._filter_sigmas, strict=True):
            ndimage.gaussian_filter(image, sigma, output=image)
        return volume

    def _deconvolve(self, measurement: Measurement, iteration_count: int) -> Array:
        gains = measurement.estimate_gains(self._operator.pupil_image[:, :, None, None])
        # Dividing a view by a gain below 1 amplifies its noise, so it gets that gain as its weight.
        weights = np.minimum(gains, 1) * measurement.valid_mask
        sensitivity = self._backproject(weights)
        sensitivity = np.maximum(sensitivity, MIN_SENSITIVITY * sensitivity.max())
        total_signal = np.sum(np.maximum(measurement.signal, 0), dtype=float)
        volume = np.full_like(sensitivity, total_signal / sensitivity.sum(dtype=float))
        previous = volume
        indices = range(iteration_count)
        for iteration in create_progress_bar(
            iteration_count, "deconvolving", self._progress, indices
        ):
            # Nesterov-type momentum, applied to the logarithm so that voxels stay positive.
            momentum = np.float32(iteration / (iteration + 1))
            change = np.clip(volume / previous, 1 / MAX_EXTRAPOLATION, MAX_EXTRAPOLATION)
            previous = volume
            volume = volume * change**momentum
            prediction = np.maximum(self._crop(self._operator.forward(volume), 1), 0)
            gains = measurement.estimate_gains(prediction)
            observed = np.maximum(measurement.signal / gains + measurement.pedestal, 0)
            ratio = observed / (prediction + measurement.pedestal)
            factors = np.maximum(self._backproject(weights * ratio) / sensitivity, MIN_FACTOR)
            volume *= factors
            for index in self._focal_indices:
                self._repeat_update(volume[index], factors[index])
            np.maximum(volume, MIN_VALUE, out=volume)
        return volume

    def _backproject(self, lf: Array) -> Array:
        padding = [(0, 0), (0, 0), (self._margin,) * 2, (self._margin,) * 2]
        return self._operator.adjoint(np.pad(lf, padding))

    def _repeat_update(self, image: Array, factors: Array) -> None:
        """Apply `factors` to a slice twice more, in place, but keep the sum under each lenslet.

        In focus, only diffraction tells the position of a source under its lenslet, so that
        position converges more slowly than anything else and tolerates a larger step.
        """
        shape = (len(image) // self._supersample, self._supersample, -1, self._supersample)
        blocks = image.reshape(shape, copy=False)
        sums = blocks.sum((1, 3), keepdims=True)
        blocks *= np.square(factors.reshape(shape))
        blocks *= sums / blocks.sum((1, 3), keepdims=True)

    def _crop(self, values: Array, samples_per_lenslet: int) -> Array:
        inner = slice(
            self._margin * samples_per_lenslet, -self._margin * samples_per_lenslet or None
        )
        return values[..., inner, inner]


def reconstruct_volume(
    lf: ArrayLike,
    optics: Optics,
    z: ArrayLike,
    supersample: int = 3,
    *,
    iterations: int = DEFAULT_ITERATION_COUNT,
    weights: ArrayLike | None = None,
    background: float | None = None,
    pitch: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Reconstruct the fluorescent volume that a light-field microscope recorded.

    Parameters
    ----------
    lf : array, (row, column, y, x)
        All views of one frame, as `lfgmm.load` returns them, with or without a flat field.
    optics : Optics
        The microscope.
    z : sequence of float
        The depth of each slice, in micrometres from the focal plane, towards the objective. Light
        from beyond this range ends up in the outermost slices.
    supersample : int
        Voxels per lenslet along y and x. A voxel is ``optics.object_pitch / supersample`` wide.
    iterations : int
        Richardson-Lucy iterations. One iteration gives the focal stack, without deconvolution.
    weights : array, (row, column, y, x), optional
        As `lfgmm.info` returns them. Pixels with a weight of zero are ignored.
    background : float, optional
        The value of a pixel that receives no light. By default, the darkest view gives it.
    pitch : float, optional
        View steps per lenslet, if the views do not span exactly one lenslet.
    workers : int, optional
        The number of threads; by default one per core.
    executor : concurrent.futures.Executor, optional
        Computes the point-spread function, slice by slice. Iterations always run in local threads.
    progress : bool, optional
        Whether to show progress bars; by default they appear in a terminal or a notebook.

    Returns
    -------
    float32 array, (z, y, x)
        The light that each voxel contributes to all views together, in the units of `lf`.
    """
    lf = check_finite(as_float(as_sliceable(lf)))
    check_count(iterations, "iterations")
    reconstructor = VolumeReconstructor(
        lf.shape,
        optics,
        z,
        supersample,
        pitch=pitch,
        workers=workers,
        executor=executor,
        progress=progress,
    )
    return reconstructor.reconstruct(lf, iterations, weights=weights, background=background)

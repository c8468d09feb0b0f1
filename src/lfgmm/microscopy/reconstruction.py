"""The public reconstruction of a volume from one frame."""

from __future__ import annotations

import math
import os
import warnings
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count, check_finite
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.io.record import PathLike
from lfgmm.lenslets.fourier import plan_views
from lfgmm.lenslets.fourier_lattice import estimate_fourier_lattice
from lfgmm.microscopy.conventional import ConventionalMicroscope
from lfgmm.microscopy.deconvolution import Microscope, deconvolve
from lfgmm.microscopy.multi_aperture import FourierMicroscope, MeasuredMicroscope
from lfgmm.microscopy.optics import FourierOptics, Optics, load_optics
from lfgmm.microscopy.priors import create_penalty
from lfgmm.microscopy.stack_files import read_stack

DEFAULT_ITERATION_COUNT = 12  # simulated beads have converged; more iterations amplify noise
DEFAULT_SUPERSAMPLE = 3
# An outermost slice has collected light from beyond it if it has this multiple of the light of its
# neighbour and of the mean slice.
PILE_UP_RATIO = 1.3

type AnyOptics = Optics | FourierOptics


class VolumeReconstructor:
    """The state that all frames of a series share. `reconstruct_volume` describes the parameters.

    `shape` is that of each light field, or with `psf` that of each raw frame. The first frame sets
    the aperture and the default depths, unless `calibrate` has been called with another.
    """

    def __init__(
        self,
        shape: Shape,
        optics: AnyOptics | PathLike | None = None,
        z: ArrayLike | None = None,
        supersample: int | None = None,
        *,
        psf: ArrayLike | PathLike | None = None,
        field: ArrayLike | None = None,
        pitch: float | None = None,
        positions: ArrayLike | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> None:
        self.shape = tuple(shape)
        tile_executor = TileExecutor(workers, executor, progress)
        optics = resolve_optics(optics, psf)
        self._microscope: Microscope
        if isinstance(optics, Optics):
            _refuse_arguments("conventional optics", field=field, positions=positions)
            supersample = DEFAULT_SUPERSAMPLE if supersample is None else supersample
            self._microscope = ConventionalMicroscope(
                self.shape, optics, z, supersample, pitch, tile_executor
            )
        elif isinstance(optics, FourierOptics):
            _refuse_arguments("Fourier optics", supersample=supersample, field=field, pitch=pitch)
            self._microscope = FourierMicroscope(self.shape, optics, z, positions, workers)
        else:
            _refuse_arguments("a stack", supersample=supersample, pitch=pitch, positions=positions)
            stack = read_stack(psf) if isinstance(psf, str | os.PathLike) else as_ndarray(psf)
            self._microscope = MeasuredMicroscope(self.shape, stack, z, field, workers)
            self._slice_count = len(stack)
        self._progress = progress
        self._is_calibrated = False
        self._has_reported_range = False

    @property
    def z(self) -> Array | None:
        """The depth of each slice, once it is known. A stack has none unless `z` was given."""
        return self._microscope.depths

    @property
    def voxel_width(self) -> float | None:
        """The size of a voxel along y and x, in micrometres, if there are optics."""
        return self._microscope.voxel_width

    @property
    def volume_shape(self) -> Shape:
        """The shape (z, y, x) of each result, once the depths are known."""
        return (self._slice_count if self.z is None else len(self.z), *self._microscope.field)

    def calibrate(self, lf: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Set the aperture and the default depths from a typical frame, before any other call."""
        if self._is_calibrated:
            raise RuntimeError("calibrate must be called once, before reconstruct")
        with single_threaded_blas():
            self._microscope.calibrate(*self._check_frame(lf, weights))
        self._is_calibrated = True

    def reconstruct(
        self,
        lf: ArrayLike,
        iterations: int = DEFAULT_ITERATION_COUNT,
        *,
        weights: ArrayLike | None = None,
        background: float | None = None,
        prior: str | None = None,
        strength: float = 1.0,
        initial: ArrayLike | None = None,
    ) -> Array:
        """Return the volume (z, y, x) of one frame; one iteration gives its focal stack.

        `initial`, the volume of a similar frame, saves about two thirds of the iterations.
        """
        iterations = check_count(iterations, "iterations")
        penalty = create_penalty(prior, strength)
        if background is not None and not math.isfinite(background):
            raise ParameterError(Parameter("background", background), " must be finite")
        if not self._is_calibrated:
            self.calibrate(lf, weights)
        if initial is not None:
            initial = check_finite(as_float(initial), "initial")
            if initial.shape != self.volume_shape:
                raise ValueError(
                    f"initial must have shape {self.volume_shape}, got {initial.shape}"
                )
        microscope = self._microscope
        measurement = microscope.measure(*self._check_frame(lf, weights), background)
        if measurement.is_empty:
            return np.zeros(self.volume_shape, np.float32)
        has_haze = background is None and iterations > 1
        haze = microscope.estimate_haze(measurement) if has_haze else None
        with single_threaded_blas():
            volume = deconvolve(
                microscope, measurement, haze, iterations, penalty, initial, self._progress
            )
        volume = microscope.finish(volume)
        volume *= measurement.scale
        self._report_range(volume)
        return volume

    def _check_frame(self, lf: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array | None]:
        """Return the frame as float32 (row, column, y, x), and its weights with those axes."""
        lf = _convert_frame(lf)
        weights = None if weights is None else as_ndarray(weights)
        for name, values in (("lf", lf), ("weights", weights)):
            if values is not None and values.shape != self.shape:
                raise ValueError(f"{name} must have shape {self.shape}, got {values.shape}")
        shape = (1, 1, *self.shape)[-4:]
        return lf.reshape(shape), None if weights is None else weights.reshape(shape)

    def _report_range(self, volume: Array) -> None:
        """Warn, once for a series, if light piles up in an outermost slice."""
        sums = volume.sum((1, 2), float)
        if self._has_reported_range or len(sums) < 3:
            return
        for index, neighbour in ((0, 1), (len(sums) - 1, -2)):
            if sums[index] > PILE_UP_RATIO * max(sums[neighbour], sums.mean()):
                depth = "" if self.z is None else f", at z = {self.z[index]:g},"
                warnings.warn(
                    f"the outermost slice {index}{depth} holds {sums[index] / sums.sum():.0%} of "
                    "the light, including any from beyond it; extend the range of depths",
                    stacklevel=3,
                )
                self._has_reported_range = True


def reconstruct_volume(
    lf: ArrayLike,
    optics: AnyOptics | PathLike | None = None,
    z: ArrayLike | None = None,
    supersample: int | None = None,
    *,
    psf: ArrayLike | PathLike | None = None,
    field: ArrayLike | None = None,
    iterations: int = DEFAULT_ITERATION_COUNT,
    prior: str | None = None,
    strength: float = 1.0,
    weights: ArrayLike | None = None,
    background: float | None = None,
    pitch: float | None = None,
    positions: ArrayLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Reconstruct the fluorescent volume that a light-field microscope recorded.

    Parameters
    ----------
    lf : array, (row, column, y, x) or (y, x)
        With `Optics`, all views of one frame as `lfgmm.load` returns them. With `psf`, the raw
        frame. With `FourierOptics`, either.
    optics : Optics, FourierOptics or path, optional
        The microscope, or a file for `load_optics`.
    z : sequence of float, optional
        The depth of each slice, in micrometres from the focal plane, towards the objective. By
        default they cover the specimen; `VolumeReconstructor.z` holds them.
    supersample : int, optional
        With `Optics`, the voxels per lenslet along y and x; by default 3.
    psf : array (z, y, x) or path, optional
        Instead of `optics`: raw frames of one bead at each depth, of the size of `lf`.
    field : int or (int, int), optional
        With `psf`, the size of a slice; by default the field that the apertures see. The bead of
        the stack is at ``(field[0] // 2, field[1] // 2)``.
    iterations : int
        Richardson-Lucy iterations. One iteration gives the focal stack, without deconvolution.
    prior : {"sparsity", "tv"}, optional
        Suppress faint ghosts of bright points, or noise in extended structures (total variation).
    strength : float
        Multiplies the weight of `prior`; at most 10.
    weights : array, optional
        Of the shape of `lf`, as `lfgmm.info` returns them. Pixels of weight zero are ignored.
    background : float, optional
        The value of a pixel that receives no light. By default it is estimated, and with `psf` or
        `FourierOptics` so is a smooth haze.
    pitch : float, optional
        With `Optics`, the view steps per lenslet, if the views do not span exactly one lenslet.
    positions : array, (row, column, 2), optional
        With `FourierOptics` and the views of a hexagonal array, as `lfgmm.info` returns them.
    workers : int, optional
        The number of threads; by default one per core.
    executor : concurrent.futures.Executor, optional
        Computes the point-spread function of `Optics`. Iterations always run in local threads.
    progress : bool, optional
        Whether to show progress bars; by default they appear in a terminal or a notebook.

    Returns
    -------
    float32 array, (z, y, x)
        The light that each voxel contributes to the whole frame, in the units of `lf`.
    """
    lf = _convert_frame(lf)
    check_count(iterations, "iterations")
    create_penalty(prior, strength)
    optics = resolve_optics(optics, psf)
    if lf.ndim == 4 and lf.shape[:2] == (1, 1) and weights is None:  # as layout="photo" loads it
        lf = lf[0, 0]
    if isinstance(optics, FourierOptics) and lf.ndim == 2:
        _refuse_arguments("a raw Fourier frame", weights=weights, positions=positions)
        plan = plan_views(lf, optics.adopt_pitch(estimate_fourier_lattice(lf)))
        lf, positions = plan.sample(lf[..., None])[..., 0], plan.positions
    reconstructor = VolumeReconstructor(
        lf.shape,
        optics,
        z,
        supersample,
        psf=psf,
        field=field,
        pitch=pitch,
        positions=positions,
        workers=workers,
        executor=executor,
        progress=progress,
    )
    return reconstructor.reconstruct(
        lf, iterations, weights=weights, background=background, prior=prior, strength=strength
    )


def resolve_optics(optics: AnyOptics | PathLike | None, psf: object) -> AnyOptics | None:
    """Return the optics, read from their file if need be, or None if there is a stack instead."""
    if (optics is None) == (psf is None):
        raise ParameterError("pass exactly one of ", Parameter("optics"), " and ", Parameter("psf"))
    if isinstance(optics, str | os.PathLike):
        return load_optics(optics)
    if not isinstance(optics, Optics | FourierOptics | None):
        raise TypeError(f"optics must be Optics, FourierOptics or a path, got {type(optics)}")
    return optics


def _convert_frame(lf: ArrayLike) -> Array:
    values = as_ndarray(lf)
    is_counts = values.ndim == 2 and values.dtype.kind in "iu" and values.itemsize > 2
    return check_finite(values.astype(np.float32) if is_counts else as_float(values), "the frame")


def _refuse_arguments(design: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ParameterError(Parameter(name), f" does not apply to {design}; omit it")

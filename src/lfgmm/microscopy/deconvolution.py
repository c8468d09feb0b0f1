"""Accelerated Richardson-Lucy deconvolution, for every kind of microscope."""

from abc import ABC, abstractmethod

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.execution.progress import create_progress_bar
from lfgmm.microscopy.haze import Haze
from lfgmm.microscopy.measurement import Measurement
from lfgmm.microscopy.priors import Penalty

MIN_VALUE = 1e-12  # keeps voxels positive, and clear of slow subnormal numbers
MIN_FACTOR = 1e-6  # an update below this is the FFT's rounding error
MIN_SENSITIVITY = 0.01  # of the maximum; voxels that the sensor barely records decay to zero
MAX_EXTRAPOLATION = 10  # the largest factor by which the momentum changes a voxel
# Of the signal, that the first, uniform volume holds beside haze or an earlier volume. A brighter
# one leaves the outline of the field in the result, and a darker one delays new sources.
UNIFORM_FRACTION = 0.05


class Microscope(ABC):
    """The forward model of one design, for light fields (row, column, y, x) of one shape.

    Attributes
    ----------
    depths : array or None
        Of each slice, in micrometres. `calibrate` sets them if they were not given.
    voxel_width : float or None
        In micrometres, if the model has a scale.
    field : (y, x)
        The size of a slice of the result.
    """

    depths: Array | None
    voxel_width: float | None
    field: Shape

    @abstractmethod
    def calibrate(self, lf: Array, weights: Array | None) -> None:
        """Complete the model from a typical frame. This precedes `forward` and `adjoint`."""

    @abstractmethod
    def measure(self, lf: Array, weights: Array | None, background: float | None) -> Measurement:
        """Remove the background and the hot pixels of a frame."""

    @abstractmethod
    def forward(self, volume: Array) -> Array:
        """Return the light field H x."""

    @abstractmethod
    def adjoint(self, lf: Array) -> Array:
        """Return the volume H' y."""

    def estimate_haze(self, measurement: Measurement) -> Haze | None:
        """Return the first estimate of the light that no voxel emits, if the design has any."""
        return None

    def penalize_ghosts(self, volume: Array, factors: Array, haze: Haze) -> None:
        """Lower, in place, the `factors` of voxels that may be copies of others."""
        return

    def apply_update(self, volume: Array, factors: Array) -> None:
        """Multiply `volume` by the `factors` of one iteration, in place."""
        volume *= factors

    def finish(self, volume: Array) -> Array:
        """Return the result (z, y, x), given the last iterate."""
        return np.ascontiguousarray(volume)


def deconvolve(
    microscope: Microscope,
    measurement: Measurement,
    haze: Haze | None,
    iteration_count: int,
    penalty: Penalty | None = None,
    initial: Array | None = None,
    progress: bool | None = None,
) -> Array:
    """Return the volume that explains `measurement`, on its scale, and update `haze` with it."""
    gains = measurement.estimate_gains(measurement.pupil_image[:, :, None, None])
    # Dividing a view by a gain below 1 amplifies its noise, so it gets that gain as its weight.
    weights = np.minimum(gains, 1) * measurement.valid_mask
    sensitivity = microscope.adjoint(weights)
    np.maximum(sensitivity, MIN_SENSITIVITY * sensitivity.max(), out=sensitivity)
    total_signal = np.sum(np.maximum(measurement.signal, 0), dtype=float)
    if haze is not None or initial is not None:
        total_signal *= UNIFORM_FRACTION
    volume = np.full_like(sensitivity, total_signal / sensitivity.sum(dtype=float))
    if initial is not None:
        # The margin of a conventional microscope's volume continues the edge.
        margin = (volume.shape[1] - initial.shape[1]) // 2
        volume += (
            np.pad(initial.clip(0), [(0, 0), (margin,) * 2, (margin,) * 2], "edge")
            / measurement.scale
        )
    previous = volume.copy("K")
    indices = range(iteration_count)
    for iteration in create_progress_bar(iteration_count, "deconvolving", progress, indices):
        # Nesterov-type momentum, applied to the logarithm so that voxels stay positive.
        momentum = iteration / (iteration + 1)
        change = np.divide(volume, previous, out=previous)
        np.clip(change, 1 / MAX_EXTRAPOLATION, MAX_EXTRAPOLATION, out=change)
        change **= momentum
        previous, volume = volume, np.multiply(volume, change, out=change)
        prediction = np.maximum(microscope.forward(volume), 0)
        if haze is not None:
            prediction += haze.extrapolate(momentum)
        gains = measurement.estimate_gains(prediction)
        observed = np.maximum(measurement.signal / gains + measurement.pedestal, 0)
        ratio = observed / (prediction + measurement.pedestal)
        if haze is not None:
            haze.update(np.where(measurement.valid_mask, ratio, 1))
        factors = microscope.adjoint(weights * ratio)
        factors /= sensitivity
        if haze is not None:
            microscope.penalize_ghosts(volume, factors, haze)
        if penalty is not None:
            factors /= 1 + penalty(volume)  # the one-step-late update of Green (1990)
        microscope.apply_update(volume, np.maximum(factors, MIN_FACTOR, out=factors))
        np.maximum(volume, MIN_VALUE, out=volume)
    return volume

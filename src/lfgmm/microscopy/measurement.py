"""The photometric model of a frame: ``lf = gain[view] * H x + background + haze``.

The gains absorb whatever scales a whole view: the objective's apodization, a lenslet at the rim of
the pupil, and the division by a flat field. A raw frame is a light field of one view.
"""

import math
from collections.abc import Callable

import numpy as np

from lfgmm.core.types import Array
from lfgmm.noise.defects import IMPULSE_THRESHOLD, find_defects

INNER_VIEW_LEVEL = 0.6  # of the pupil image's maximum; brighter views set the scale of the gains
GAIN_PRIOR_SIGMAS = 5  # a view's sum must exceed its noise by this factor to move its gain halfway
MIN_GAIN = 0.02
PEDESTAL_SIGMAS = 2  # added before clipping at zero, so that the clipping barely biases the noise
MIN_PEDESTAL = 1e-5  # of the maximum: a hundred times the rounding error of a float32 FFT
DEFECT_QUANTILE = 0.999  # a pixel is hot only if it exceeds its neighbours by a multiple of this
DEFECT_RATIO = 4
DARK_SAMPLE_COUNT = 20_000


class Measurement:
    """A light field without its background and hot pixels, scaled to a maximum of 1.

    Parameters
    ----------
    signal : array, (row, column, y, x)
        The float32 frame less its background. It is modified.
    valid_mask : array
        As `find_valid_pixels` returns it.
    pupil_image : array, (row, column)
        The fraction of a source's light that the model puts in each view.
    compute_limits : callable
        Returns the largest value that the optics permit at each of the indices (4, impulse) of
        `signal`, given the median of each one's neighbours. Impulses above it are hot pixels.
    """

    def __init__(
        self,
        signal: Array,
        valid_mask: Array,
        pupil_image: Array,
        compute_limits: Callable[[Array, Array, Array], Array],
    ) -> None:
        self.valid_mask = valid_mask
        self.pupil_image = pupil_image
        self._inner_views = select_inner_views(pupil_image, valid_mask)
        self.signal = np.multiply(signal, valid_mask, out=signal)
        _repair_hot_pixels(self.signal, compute_limits)
        self.scale = float(self.signal.max())
        self.is_empty = self.scale <= 0 or not self._inner_views.any()
        if self.is_empty:
            return
        self.signal /= self.scale
        # Only noise falls below the background, and half of it does.
        negative_part = np.minimum(self.signal[self._inner_views], 0)
        sigma = np.sqrt(2 * np.mean(np.square(negative_part), dtype=float))
        self.pedestal = float(max(PEDESTAL_SIGMAS * sigma, MIN_PEDESTAL))
        self.view_sums = np.maximum(self.signal.sum((2, 3), dtype=float), 0)
        self.min_view_sum = GAIN_PRIOR_SIGMAS * sigma * np.sqrt(signal[0, 0].size) + MIN_PEDESTAL

    def estimate_gains(self, prediction: Array) -> Array:
        """Return the gains (row, column, 1, 1) that fit `prediction`, relative to inner views."""
        predicted_sums = np.sum(prediction * self.valid_mask, (2, 3), dtype=float)
        inner = self._inner_views
        predicted_sums *= self.view_sums[inner].sum() / max(predicted_sums[inner].sum(), 1e-30)
        gains = (self.view_sums + self.min_view_sum) / (predicted_sums + self.min_view_sum)
        return np.maximum(gains, MIN_GAIN).astype(np.float32)[:, :, None, None]


def find_valid_pixels(lf: Array, weights: Array | None) -> Array:
    """Return the mask of the pixels that have a weight and lie in a view that is not constant."""
    is_varying = np.ptp(lf, axis=(2, 3), keepdims=True) > 0
    if not is_varying.any():  # a uniform specimen: only the darkest views can be masked ones
        is_varying = lf[:, :, :1, :1] > lf.min()
    valid_mask = np.broadcast_to(is_varying, lf.shape)
    return valid_mask if weights is None else valid_mask & (weights > 0)


def select_inner_views(pupil_image: Array, valid_mask: Array) -> Array:
    """Return the mask (row, column) of the valid views that lie well inside the pupil."""
    return (pupil_image >= INNER_VIEW_LEVEL * pupil_image.max()) & valid_mask.any((2, 3))


def estimate_dark_level(image: Array) -> tuple[float, float]:
    """Return the median and the standard deviation of the pixels of `image` that have no signal."""
    step = max(1, math.isqrt(image.size // DARK_SAMPLE_COUNT)) | 1
    values = np.sort(image[::step, ::step], None)
    while True:
        # The lower half of the distribution is free of signal; 2.28% lie below two sigmas.
        level = float(values[len(values) // 2])
        sigma = (level - float(values[int(0.0228 * len(values))])) / 2
        count = np.searchsorted(values, level + 3 * sigma, "right")
        if count == len(values):
            return level, sigma
        values = values[:count]


def _repair_hot_pixels(
    signal: Array, compute_limits: Callable[[Array, Array, Array], Array]
) -> None:
    """Replace, in place, each impulse that is sharper than the image of a point."""
    threshold = DEFECT_RATIO * max(float(np.quantile(signal, DEFECT_QUANTILE)), 0)
    views = signal.reshape(-1, *signal.shape[2:], 1)
    candidates = find_defects(views, threshold / IMPULSE_THRESHOLD)
    view, y, x, _ = candidates.indices.T
    indices = np.array([*divmod(view, signal.shape[1]), y, x])
    limits = compute_limits(signal, indices, candidates.replacements)
    is_hot = signal[*indices] > np.maximum(limits, threshold)
    signal[*indices[:, is_hot]] = candidates.replacements[is_hot]

"""The default depths of a volume: those at which the frame comes into focus, and a margin."""

import numpy as np
import scipy.fft
from scipy import ndimage

from lfgmm.core.types import Array

MAX_SHIFT = 48  # pixels by which the outermost view moves; the largest defocus that is modelled
SLICE_COUNT_RANGE = (21, 41)
DETAIL_SIGMA = 2  # pixels; coarser structure has no distinct focus
PEAK_WINDOW_SIZE = 7  # pixels
MIN_PEAK_FRACTION = 0.1  # of the brightest peak; fainter ones are the halos of others
MIN_VIEW_COUNT = 2.5  # a peak must also exceed the brightest point's images in this many views
MIN_PEAK_SIGMAS = 6
OUTLIER_FRACTION = 0.02  # of the peaks, at either end of the range
# Defocused parts of a specimen have no peaks, and its light must not pile up at the ends.
MARGIN_FRACTION = 0.25
MARGIN_STEP_COUNT = 3


def estimate_depths(views: Array, slopes: Array) -> Array:
    """Return evenly spaced depths, in micrometres, that cover the specimen.

    `views` is (view, y, x). A point moves by ``z * slopes[view]``, in pixels along y and x. One
    step moves it by one pixel in the outermost view, unless that needs too many slices.
    """
    step = float(f"{1 / np.hypot(*slopes.T).max():.2g}")
    radius = max(1, min(MAX_SHIFT - MARGIN_STEP_COUNT, min(views.shape[1:]) // 2))
    indices = np.arange(-radius, radius + 1)
    stack = _compute_focal_stack(views, step * slopes, indices)
    sharpest = stack.max(0)
    sigma = 1.48 * np.median(abs(stack))
    is_peak = sharpest == ndimage.maximum_filter(sharpest, PEAK_WINDOW_SIZE)
    min_fraction = np.clip(MIN_VIEW_COUNT / len(views), MIN_PEAK_FRACTION, 0.9)
    is_peak &= sharpest > max(min_fraction * sharpest.max(), MIN_PEAK_SIGMAS * sigma)
    peaks = indices[stack.argmax(0)[is_peak]] if is_peak.any() else np.zeros(1, int)
    low, high = np.quantile(peaks, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], method="nearest")
    margin = max(MARGIN_STEP_COUNT, round(MARGIN_FRACTION * (high - low)))
    margin = max(margin, (SLICE_COUNT_RANGE[0] - high + low) // 2)
    limit = radius + MARGIN_STEP_COUNT - 1
    low, high = max(low - margin, -limit), min(high + margin, limit)
    stride = (high - low) // SLICE_COUNT_RANGE[1] + 1
    return np.round(np.arange(-(-low // stride), high // stride + 1) * stride * step, 10)


def _compute_focal_stack(views: Array, slopes: Array, depths: Array) -> Array:
    """Shift and add the detail of the views, for each of `depths`."""
    detail = views - ndimage.gaussian_filter(views, DETAIL_SIGMA, axes=(1, 2))
    size = views.shape[1:]
    spectra = scipy.fft.rfft2(detail)
    angles_y = 2 * np.pi * slopes[:, 0, None, None] * scipy.fft.fftfreq(size[0])[:, None]
    angles_x = 2 * np.pi * slopes[:, 1, None, None] * scipy.fft.rfftfreq(size[1])
    stack = np.empty((len(depths), *size), np.float32)
    for index, depth in enumerate(depths):
        phases_y, phases_x = (np.exp(1j * depth * a).astype("c8") for a in (angles_y, angles_x))
        stack[index] = scipy.fft.irfft2((spectra * phases_y * phases_x).sum(0), size)
    return stack

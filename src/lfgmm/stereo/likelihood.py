"""Matching costs that stay unbiased under noise, at every second pixel.

`geometry.costs` compares single pixels with the reference view, which keeps edges sharp but fails
where noise exceeds texture. Here the cost is the logarithm of the variance of all smoothed views:
the negative log-likelihood of a disparity under Gaussian noise of unknown level.
"""

import numpy as np
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.stereo.costs import list_half_planes

# Coefficients of 1, t, t² and t³ in the four taps of a cubic B-spline. Unlike an interpolating
# kernel it attenuates noise equally at every phase t, so noise favours no disparity.
SPLINE_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # sensors have least noise in green

# These values were tuned on four of the benchmark scenes, two of them with added noise.
GLOSS_AMPLITUDE = 0.012  # of the image's range: the change of shading between views
OCCLUSION_CONTRAST = 3.0  # mean over minimum variance, above which a pixel may be occluded
VARIANCE_FLOOR = 0.1  # of the noise variance
MAX_VARIANCE = 100.0  # noise variances; or, if greater, that of MAX_DEVIATION
MAX_DEVIATION = 0.2  # of the image's range
FULL_VIEW_COUNT = 25  # the number of views that the costs' weight was tuned for


def compute_likelihood_costs(images: Array, view_offsets: Array, shifts: Array) -> Array:
    """Return costs (y, x, candidate) of the pixels ``[::2, ::2]`` of ``images[0]``.

    A pixel's match in each view is at its own coordinates plus `shifts` (candidate, view, 2).
    """
    grey = images @ LUMA_WEIGHTS if images.shape[3] == 3 else to_grey(images)
    span = float(np.ptp(np.quantile(grey[0], [0.01, 0.99])))
    membership = _list_view_groups(view_offsets)
    costs = sum(
        _compute_band_costs(band, shifts, membership, span) for band in _split_bands(grey, span)
    )
    weight = 0.5 * (len(images) / FULL_VIEW_COUNT) ** 0.5
    return np.ascontiguousarray(np.moveaxis(weight * costs, 0, 2))


def shift_views(padded: Array, shifts: Array, padding: int) -> Array:
    """Sample every second pixel of views (view, y, x) at `shifts` (view, 2), with a B-spline.

    `padded` has a border of `padding` pixels, at least 2 more than the largest shift.
    """
    size = [(length - 2 * padding + 1) // 2 for length in padded.shape[1:]]
    result = np.empty((len(padded), *size), np.float32)
    taps = ((shifts % 1)[..., None] ** np.arange(4) @ SPLINE_BASIS).astype(np.float32)
    _apply_taps(padded, np.floor(shifts).astype(np.intp) + padding - 1, taps, result)
    return result


def _split_bands(grey: Array, span: float) -> list[Array]:
    """Return a fine and a coarse low-pass version of the views (view, y, x).

    Smooth shading is the only signal on a blank surface under heavy noise. Where noise is weaker
    than gloss and vignetting, shading misleads instead, so the local mean is subtracted.
    """

    def apply_box(views: Array, size: int) -> Array:
        return ndimage.uniform_filter(views, size, axes=(1, 2))

    fine = grey
    for axis in (1, 2):
        fine = ndimage.correlate1d(fine, [0.25, 0.5, 0.25], axis)
    coarse = apply_box(apply_box(fine, 5), 3)
    local_mean = apply_box(fine, 9)
    noise_variance = np.quantile(apply_box((fine[:1] - local_mean[:1]) ** 2, 9), 0.2)
    gloss_variance = (GLOSS_AMPLITUDE * span) ** 2
    fraction = np.float32(gloss_variance**2 / (gloss_variance**2 + noise_variance**2 + 1e-12))
    return [fine - fraction * local_mean, coarse - fraction * apply_box(fine, 21)]


def _list_view_groups(view_offsets: Array) -> Array:
    """Return masks (group, view) of all views and of each half plane, with the reference view."""
    half_planes = list_half_planes(view_offsets[1:])
    masks = np.vstack([np.ones(len(view_offsets) - 1), half_planes])
    return np.pad(masks, [(0, 0), (1, 0)], constant_values=1).astype(np.float32)


def _compute_band_costs(band: Array, shifts: Array, membership: Array, span: float) -> Array:
    """Return the log-variance (candidate, y, x); near edges, that of the best half plane."""
    padding = int(abs(shifts).max()) + 3
    padded = np.pad(band, [(0, 0), (padding, padding), (padding, padding)], "symmetric")
    size = [(length + 1) // 2 for length in band.shape[1:]]
    full, half = variances = np.empty((2, len(shifts), *size), np.float32)
    counts = membership.sum(1, keepdims=True)
    for index, view_shifts in enumerate(shifts):
        views = shift_views(padded, view_shifts, padding).reshape(len(band), -1)
        views -= views[0].copy()  # avoids cancellation in the variance
        sums = (membership / np.sqrt(counts * (counts - 1))) @ views
        group_variances = (membership / (counts - 1)) @ np.square(views, out=views) - sums**2
        full[index] = group_variances[0].reshape(size)
        half[index] = group_variances[min(1, len(counts) - 1) :].min(0).reshape(size)
    if len(band) < 9:  # the variance of a few samples is too often near zero
        variances[:] = ndimage.uniform_filter(variances, 3, axes=(2, 3))
    noise_variance = max(float(np.median(full.min(0))), 1e-2)
    maximum = max(MAX_VARIANCE * noise_variance, (MAX_DEVIATION * span) ** 2)
    np.clip(variances, 0, maximum, out=variances)
    variances += np.float32(VARIANCE_FLOOR * noise_variance)
    contrast = ndimage.uniform_filter(np.log(full.mean(0) / full.min(0)), 3)
    half_weight = (0.5 + 2.5 * (contrast - np.float32(np.log(OCCLUSION_CONTRAST)))).clip(0, 1)
    np.log(variances, out=variances)
    return full + half_weight * (half - full)


@compile_kernel(fastmath=True)
def _apply_taps(padded: Array, origins: Array, taps: Array, result: Array) -> None:
    view_count, height, width = result.shape
    sums = np.empty(2 * width + 2, np.float32)
    for view in range(view_count):
        top, left = origins[view]
        vertical0, vertical1, vertical2, vertical3 = taps[view, 0]
        horizontal0, horizontal1, horizontal2, horizontal3 = taps[view, 1]
        for y in range(height):
            row0 = padded[view, top + 2 * y, left:]
            row1 = padded[view, top + 2 * y + 1, left:]
            row2 = padded[view, top + 2 * y + 2, left:]
            row3 = padded[view, top + 2 * y + 3, left:]
            for x in range(len(sums)):
                upper = vertical0 * row0[x] + vertical1 * row1[x]
                sums[x] = upper + vertical2 * row2[x] + vertical3 * row3[x]
            output = result[view, y]
            for x in range(width):
                first = horizontal0 * sums[2 * x] + horizontal1 * sums[2 * x + 1]
                output[x] = first + horizontal2 * sums[2 * x + 2] + horizontal3 * sums[2 * x + 3]

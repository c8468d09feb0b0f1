"""The exposure of a view relative to another: a gain and a bias for each channel."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filters import max_3x3, sum_3x3

# Relative to the reference view. This is far below the contrast of a valid view, because the
# purpose of equalisation is to make dim views valid; only a view without signal is skipped.
MIN_CONTRAST = 0.05


def fit_exposure(image: Array, reference_view: Array, mask: Array) -> tuple[Array, Array]:
    """Return the gain and bias (channel,) that give `image` the exposure of `reference_view`.

    Both are (y, x, channel). The mean and the standard deviation are matched within `mask` (y, x).
    """
    gain = np.ones(image.shape[2], np.float32)
    for pixels in (image, reference_view):  # highlights change with the view, so are excluded
        low, high = np.quantile(pixels[::3, ::3], [0.08, 0.92]).tolist()
        margin = (high - low) or np.inf
        if pixels.min() < low - margin or pixels.max() > high + margin:
            is_outlier = ((pixels < low - margin) | (pixels > high + margin)).any(2)
            mask = mask & ~max_3x3(max_3x3(max_3x3(is_outlier)))  # with its interpolation taps
    if not mask.any():
        return gain, np.zeros_like(gain)
    # Smoothing keeps noise, and the blur of interpolation, out of the standard deviation.
    values, expected = (
        sum_3x3(np.moveaxis(pixels, 2, 0))[:, mask].astype(float, order="C") / 9
        for pixels in (image, reference_view)
    )
    deviation, expected_deviation = values.std(1), expected.std(1)
    has_signal = (deviation > MIN_CONTRAST * expected_deviation) & (expected_deviation > 0)
    if not has_signal.any():
        return gain, np.zeros_like(gain)
    np.divide(expected_deviation, deviation, out=gain, where=has_signal)
    return gain, (expected.mean(1) - gain * values.mean(1)).astype(np.float32)

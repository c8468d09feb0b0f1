"""Smooth interpolation of missing pixels by the pull-push algorithm."""

import numpy as np

from lfgmm.core.types import Array

# Both were tuned on the eight benchmark scenes.
SUFFICIENT_WEIGHT = 0.3  # the recursion ends when every pixel has this weight
COARSE_WEIGHT = np.float32(0.02)  # of the next coarser scale, relative to a known pixel


def fill_smoothly(images: Array, known: Array) -> Array:
    """Fill images (..., y, x, channel) wherever `known` (..., y, x) is False.

    Each pixel takes a weighted mean of known ones, from the finest scale that has enough weight.
    """
    weights = known[..., None].astype(np.float32)
    filled = _interpolate_pyramid(
        np.concatenate([np.where(known[..., None], images, 0), weights], -1)
    )
    return np.where(known[..., None], images, filled)


def _interpolate_pyramid(weighted: Array) -> Array:
    """Normalize premultiplied values, whose weights are the last channel, at all scales."""
    smoothed = weighted
    for axis in (-3, -2):
        smoothed = _smooth_axis(smoothed, axis)
    values = smoothed[..., :-1]
    weights = smoothed[..., -1:]
    height, width = weights.shape[-3:-1]
    if height * width == 1 or weights.min() > SUFFICIENT_WEIGHT:
        return values / np.maximum(weights, 1e-30)
    coarse = _interpolate_pyramid(np.ascontiguousarray(smoothed[..., ::2, ::2, :]))
    coarse = _double_axis(_double_axis(coarse, -2, width), -3, height)
    return (values + COARSE_WEIGHT * coarse) / (weights + COARSE_WEIGHT)


# Whole-array arithmetic is three times as fast here as `ndimage.correlate1d`.


def _smooth_axis(array: Array, axis: int) -> Array:
    """Filter with (1, 2, 1) / 4, repeating the border."""
    result = 2 * array
    source = np.moveaxis(array, axis, 0)
    target = np.moveaxis(result, axis, 0)
    target[1:] += source[:-1]
    target[:-1] += source[1:]
    target[0] += source[0]
    target[-1] += source[-1]
    result *= 0.25
    return result


def _double_axis(array: Array, axis: int, length: int) -> Array:
    """Interpolate linearly, so that the input's samples have the even indices below `length`."""
    result = array.repeat(2, axis)
    source = np.moveaxis(array, axis, 0)
    target = np.moveaxis(result, axis, 0)
    target[1:-1:2] = (source[:-1] + source[1:]) / 2
    return np.moveaxis(target[:length], 0, axis)

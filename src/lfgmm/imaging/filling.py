"""Smooth interpolation of missing pixels by the pull-push algorithm."""

import numpy as np

from lfgmm.core.types import Array

# Both were tuned on the eight benchmark scenes.
SUFFICIENT_WEIGHT = 0.3  # the recursion ends when every pixel has this weight
COARSE_WEIGHT = np.float32(0.02)  # of the next coarser scale, relative to a known pixel


def fill_smoothly(images: Array, known: Array) -> Array:
    """Fill images (..., y, x, channel) wherever `known` (..., y, x[, channel]) is False.

    Each pixel takes a weighted mean of known ones, from the finest scale that has enough weight.
    """
    masks = known[None] if known.ndim < images.ndim else np.moveaxis(known, -1, 0)
    masks = np.ascontiguousarray(masks)
    planes = np.where(masks, np.ascontiguousarray(np.moveaxis(images, -1, 0)), 0)
    filled = _interpolate_pyramid(planes, masks.astype(np.float32))
    return np.stack(list(np.where(masks, planes, filled)), -1)


def _interpolate_pyramid(weighted: Array, weights: Array) -> Array:
    """Normalize premultiplied planes (..., y, x) by their `weights`, at all scales."""
    weighted, weights = (_smooth_axis(_smooth_axis(a, -2), -1) for a in (weighted, weights))
    height, width = weights.shape[-2:]
    if height * width == 1 or weights.min() > SUFFICIENT_WEIGHT:
        return weighted / np.maximum(weights, 1e-30)
    coarse = _interpolate_pyramid(*(a[..., ::2, ::2].copy() for a in (weighted, weights)))
    weighted += _double_axis(_double_axis(COARSE_WEIGHT * coarse, -1, width), -2, height)
    weighted /= weights + COARSE_WEIGHT
    return weighted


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

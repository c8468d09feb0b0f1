"""Colour conversions."""

import numpy as np

from lfgmm.core.types import Array


def to_grey(pixels: Array) -> Array:
    """Average the last axis, as a matrix product, which is many times faster than `mean`."""
    return pixels @ np.full(pixels.shape[-1], 1 / pixels.shape[-1], np.float32)


def encode_srgb(light: Array) -> Array:
    """Apply the sRGB curve to linear light. Negative light becomes 0."""
    light = light.clip(0)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)

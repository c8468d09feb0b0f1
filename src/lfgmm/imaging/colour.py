"""Colour conversions."""

import numpy as np

from lfgmm.core.types import Array


def to_grey(pixels: Array) -> Array:
    """Average the last axis, as a matrix product, which is many times faster than `mean`."""
    return pixels @ np.full(pixels.shape[-1], 1 / pixels.shape[-1], np.float32)

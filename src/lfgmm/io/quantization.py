"""Conversion between floats with white at 1 and stored integer types."""

from typing import Any

import numpy as np

from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.imaging.resampling import downsample_mean

# Noise and ringing exceed [0, 1] in single pixels, and are clipped. Data on another scale exceeds
# it in the means of blocks, or by a large factor.
BLOCK_SIZE = 8
MAX_BLOCK_EXCESS = 0.1
MAX_VIEW_EXCESS = 0.05
MAX_VALUE = 4
# Five standard deviations of a block's mean, in units of the median horizontal difference.
NOISE_MARGIN = 5 / BLOCK_SIZE


def quantize(values: Sliceable, dtype: np.dtype[Any], white_level: int) -> Array:
    """Clip and round floats with white at 1 to a stored type, with no full-size temporary."""
    if dtype.kind == "f":
        return np.asarray(values, np.float32)
    result = np.empty(values.shape, dtype)
    for index in np.ndindex(values.shape[: min(2, max(len(values.shape) - 3, 0))]):
        scaled = check_finite(values[index]).clip(0, 1).astype(np.float32, copy=False)
        scaled *= np.float32(white_level)
        result[index] = np.rint(scaled, out=scaled)
    return result


def check_unit_range(lf: Sliceable) -> None:
    """Raise if clipping a float light field to [0, 1] would remove more than noise. NaN passes."""
    for index in np.ndindex(lf.shape[:2]):
        view = np.atleast_3d(lf[index])
        if view.min() >= 0 and view.max() <= 1:
            continue
        view = np.nan_to_num(view.astype(np.float32), nan=0.5, posinf=1, neginf=0)
        if not _is_in_unit_range(view):
            raise ValueError(
                f"values from {view.min():g} to {view.max():g} would be clipped to [0, 1]; write "
                "floats to an .h5, .tif or .npy file, or scale or clip the values first"
            )


def _is_in_unit_range(view: Array) -> bool:
    if view.max() > MAX_VALUE or abs(view.mean() - 0.5) > 0.5 + MAX_VIEW_EXCESS:
        return False
    if view.min() >= -MAX_BLOCK_EXCESS and view.max() <= 1 + MAX_BLOCK_EXCESS:
        return True
    means = downsample_mean(view, min(BLOCK_SIZE, *view.shape[:2]))
    differences = abs(np.diff(view[::BLOCK_SIZE], axis=1))
    noise = np.median(differences) if differences.size else 0
    return bool(abs(means - 0.5).max() <= 0.5 + MAX_BLOCK_EXCESS + NOISE_MARGIN * noise)


class NormalizedArray:
    """A lazy view of stored pixels as float32 with white at 1. Assignment quantizes."""

    def __init__(self, pixels: Sliceable, white_level: int) -> None:
        self._pixels = pixels
        self._white_level = white_level
        self.shape = tuple(pixels.shape)
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, index: Any) -> Array:
        return np.divide(self._pixels[index], np.float32(self._white_level), dtype=np.float32)

    def __setitem__(self, index: Any, values: Array) -> None:
        self._pixels[index] = quantize(values, self._pixels.dtype, self._white_level)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

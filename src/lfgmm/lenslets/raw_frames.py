"""Sensor corrections of raw lenslet frames: dark frame, colour filter array and flat field."""

import numpy as np
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array

BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
# In standard deviations of the frame; monochrome sensors have under 0.01.
MIN_MOSAIC_CONTRAST = 0.09
MIN_VIEW_SHADING = 0.3  # a view whose typical shading is below this is the rim of the lenslets
DARK_SAMPLE_FRACTION = 0.03  # the corner views
MAX_DARK_SHADING = 0.6  # if no sample of a flat field is darker, the offset is undetermined
MIN_PIXEL_SHADING = 0.05  # in other views, a pixel below this is behind dust or the field stop


def demosaic_frame(frame: Array, pattern: str) -> Array:
    """Interpolate (y, x, 1) to RGB, bilinearly: edge-aware methods mistake lenslets for edges."""
    if str(pattern).upper() not in BAYER_PATTERNS:
        raise ParameterError(
            Parameter("bayer", pattern), f" must be one of {', '.join(BAYER_PATTERNS)}"
        )
    if frame.shape[2] > 1 and np.ptp(frame, axis=2).any():
        raise ParameterError(
            Parameter("bayer", pattern), f" requires one channel, got {frame.shape[2]}"
        )
    import cv2  # slow to import, and needed nowhere else

    low = frame.min()
    step = (frame.max() - low) / np.float32(65535) or np.float32(1)
    counts = np.rint((frame[..., 0] - low) / step).astype(np.uint16)
    return cv2.demosaicing(counts, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB")) * step + low


def has_colour_mosaic(frame: Array) -> bool:
    """Return whether the four phases of 2x2 pixels in (y, x, 1) differ as under a Bayer filter."""
    if frame.shape[2] > 1 or min(frame.shape[:2]) < 64:
        return False
    means = [frame[y::2, x::2].mean(dtype=float) for y in (0, 1) for x in (0, 1)]
    return bool(np.ptp(means) > MIN_MOSAIC_CONTRAST * frame[::3, ::3].std())


def remove_colour_mosaic(frame: Array) -> Array:
    """Return (R + 2G + B) / 4, which does not depend on the Bayer pattern."""
    for axis in (0, 1):
        frame = ndimage.correlate1d(frame, [0.25, 0.5, 0.25], axis, mode="mirror")
    return frame


def divide_by_flat(views: Array, flat_views: Array) -> tuple[Array, Array]:
    """Divide views by a flat field's shading, and return them with each pixel's weight.

    Where the flat field is too dim to divide by, both results are zero.
    """
    white_levels = np.quantile(flat_views, 0.99, (0, 1, 2, 3)).astype(np.float32)
    if white_levels.min() <= 0:
        raise ParameterError(Parameter("flat"), " has no light above the dark level")
    shading = flat_views / white_levels
    weights = shading.mean(4)
    view_levels = np.quantile(weights, 0.75, (2, 3), keepdims=True)
    is_valid = (view_levels > MIN_VIEW_SHADING * view_levels.max()) & (
        shading.min(4) > MIN_PIXEL_SHADING
    )
    corrected = np.divide(views, shading, out=np.zeros_like(views), where=is_valid[..., None])
    return corrected, np.minimum(weights, 1) * is_valid


def subtract_offset(views: Array, flat_views: Array, axes: tuple[int, int]) -> tuple[Array, Array]:
    """Subtract the camera's offset, for lack of a dark frame, from views and their flat field.

    Averaged over `axes`, the views are the offset plus a multiple of the flat field's light. The
    samples that the flat field leaves darkest then give the offset, even if some light falls there.
    """
    levels, flat_levels = (each.mean((*axes, 4), float).ravel() for each in (views, flat_views))
    is_dark = flat_levels <= np.quantile(flat_levels, DARK_SAMPLE_FRACTION)
    is_bright = flat_levels >= np.median(flat_levels)
    dark, flat_dark = levels[is_dark].mean(), flat_levels[is_dark].mean()
    if flat_dark >= MAX_DARK_SHADING * flat_levels.max():
        return views, flat_views
    gain = (levels[is_bright].mean() - dark) / (flat_levels[is_bright].mean() - flat_dark)
    # Solve dark - offset = gain * (flat_dark - offset), damped around its pole at a gain of 1.
    offset = (dark - gain * flat_dark) * (1 - gain) / max((1 - gain) ** 2, 0.25)
    offset = max(min(offset, dark), 0)
    flat_offset = offset if flat_dark > 0.9 * offset else 0  # it may have been subtracted
    return views - np.float32(offset), flat_views - np.float32(flat_offset)

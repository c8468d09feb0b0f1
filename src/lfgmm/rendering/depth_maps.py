"""Validation and hole filling of the depth and disparity maps that users supply."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.stereo.pairs import fill_from_background

ASPECT_RATIO_TOLERANCE = 0.02  # of the logarithm; 4:3 and 3:2 differ by 0.12


def validate_map(values: ArrayLike, image_shape: Shape, name: str) -> Array:
    """Return the map `name` ("depth" or "disparity") as float32 (y, x), with NaN in its holes.

    Holes are masked and non-finite values, and for depth also values of at most 0.
    """
    if np.ma.isMaskedArray(values):
        values = np.ma.array(values, np.float32).filled(np.nan)
    array = as_ndarray(values).astype(np.float32)
    if array.ndim == 3 and array.size:
        colours = array[..., :3]
        if np.array_equal(colours.min(2), colours.max(2), equal_nan=True):
            array = array[..., 0]  # greyscale stored as RGB
    if array.ndim != 2 or not array.size:
        raise ParameterError(
            Parameter(name),
            f" must be a map of numbers (y, x), not a colour image; got shape {array.shape}",
        )
    height, width = image_shape[:2]
    map_height, map_width = array.shape
    # Rounding the size of a small map to whole pixels changes its aspect ratio.
    tolerance = ASPECT_RATIO_TOLERANCE + 0.5 / map_height + 0.5 / map_width
    if abs(np.log(map_height / map_width * width / height)) > tolerance:
        raise ValueError(
            f"the {name} map ({map_height}x{map_width}) and the photo ({height}x{width}) differ in "
            "aspect ratio; crop or rotate the map to match"
        )
    array[~np.isfinite(array) | ((array <= 0) & (name == "depth"))] = np.nan
    if np.isnan(array).all():
        raise ValueError(
            f"the {name} map has no valid value; values must be finite, and depth greater than 0"
        )
    return array


def resize_nearest(values: Array, size: Shape) -> Array:
    """Resize a map by nearest-neighbour sampling, which preserves holes and discontinuities."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, size, strict=False)
    )
    return values[np.ix_(rows, columns)]


def fill_disparity_holes(disparity: Array) -> Array:
    """Replace each NaN by the nearest valid disparity, or by a lower one from the same row.

    Unlike image holes (`fill_smoothly`), these must not be interpolated: sensors and matchers
    mostly lose the background beside an object, so the hole belongs to the farther surface.
    """
    valid_mask = np.isfinite(disparity)
    if valid_mask.all():
        return disparity
    indices = ndimage.distance_transform_edt(
        ~valid_mask, return_distances=False, return_indices=True
    )
    nearest = disparity[*indices]
    return np.minimum(nearest, fill_from_background(nearest, valid_mask))

"""The array convention and its validation.

A light field has axes (row, column, y, x) and, unless it is greyscale, a last axis of channels. A
point at (y, x) of the reference view with disparity d lies at (y, x) - d * view_offset in the view
whose index differs from the reference view's by `view_offset`.
"""

import os
from collections.abc import Iterable

import numpy as np

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError, PixelTypeError
from lfgmm.core.types import Array, Shape, Sliceable, ViewSelection
from lfgmm.core.validation import check_count, check_finite

ALL_VIEWS = (slice(None), slice(None))
AXES = "(row, column, y, x) or (row, column, y, x, channel)"


def as_sliceable(array: object) -> Sliceable:
    """Return a lazily read array, such as an HDF5 dataset, as it is, and others as an ndarray."""
    if isinstance(array, str | os.PathLike):
        raise TypeError(f"expected an array, got the path '{array}'; read it with lfgmm.load")
    has_numpy_dtype = isinstance(getattr(array, "dtype", None), np.dtype)
    source: Sliceable = array if has_numpy_dtype and not np.ma.isMA(array) else as_ndarray(array)
    get_white_level(source.dtype)
    return source


def check_several_views(lf: object, task: str) -> None:
    """Raise if `lf` is one photo, which has no parallax for `task` to use."""
    shape = tuple(getattr(lf, "shape", ()))
    if len(shape) in (2, 3) or shape[:2] == (1, 1):
        raise ValueError(
            f"{task} requires several views, got one photo of shape {shape}; first make a light "
            "field of it with the command from-image (lfgmm.from_image)"
        )


def as_light_field(array: object) -> Sliceable:
    """Validate the shape and dtype of a light field without reading its pixels."""
    source = as_sliceable(array)
    check_shape(source.shape)
    return source


def as_image(image: object, name: str) -> Array:
    """Validate the image argument `name`, and return it as float32 (y, x, channel)."""
    pixels = as_float(as_sliceable(image))
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"{name} must have axes (y, x) or (y, x, channel), got shape {pixels.shape}"
        )
    return check_finite(np.atleast_3d(pixels), name)


def as_float(pixels: object) -> Array:
    """Convert to float32, with uint8 and uint16 scaled to [0, 1]. Float32 is not copied."""
    array = as_ndarray(pixels)
    white_level = get_white_level(array.dtype)
    if white_level == 1:
        return array.astype(np.float32, copy=False)
    return np.divide(array, white_level, dtype=np.float32)


def get_white_level(dtype: np.dtype) -> int:
    """Return the stored value that corresponds to 1.0."""
    if dtype.kind == "f":
        return 1
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return int(np.iinfo(dtype).max)
    raise PixelTypeError(
        f"pixels of dtype {dtype} have no standard white level; pass uint8, uint16 or floats, "
        "for example lf.astype('float32') / white_level"
    )


def check_shape(shape: Shape) -> Shape:
    """Return `shape` as a tuple of ints if it is a valid shape of a light field."""
    shape = tuple(int(length) for length in shape)
    if len(shape) not in (4, 5):
        remedy = "; for a single image, pass image[None, None]" if len(shape) in (2, 3) else ""
        raise ValueError(f"a light field has axes {AXES}, got shape {shape}{remedy}")
    if min(shape) < 1:
        raise ValueError(f"the light field is empty: shape {shape} has an axis of length 0")
    if len(shape) == 4 and shape[3] in (3, 4):
        raise ValueError(
            f"shape {shape} looks like a row of colour views, but a light field has axes {AXES}; "
            "pass lf[None] for one row of views, or lf[..., None] if the views are greyscale"
        )
    return shape


def check_parallax(grid: Shape) -> None:
    """Refuse a grid of a single view."""
    if grid[0] * grid[1] < 2:
        raise ValueError(
            "measuring parallax requires at least two views, got a grid of 1x1; "
            "for a single image, see lfgmm.from_image"
        )


def read_region(source: Sliceable, box: tuple[slice, ...] = ()) -> Array:
    """Read ``source[box]`` as float32 (row, column, y, x, channel), also if it is greyscale."""
    region = as_float(source[box or slice(None)])
    return region if region.ndim == 5 else region[..., None]


def read_view(source: Sliceable, view_index: Iterable[int], box: tuple[slice, ...] = ()) -> Array:
    """Read the view at (row, column), or its region `box`, as float32 (y, x, channel)."""
    return read_region(source, (*(slice(int(i), int(i) + 1) for i in view_index), *box))[0, 0]


def compute_view_offsets(grid: Shape) -> Array:
    """Return each view's index minus the reference view's, as (row, column, 2)."""
    return np.moveaxis(np.indices(grid), 0, -1) - np.array(grid) // 2


def select_central_views(grid: Shape, max_count: int) -> tuple[slice, slice]:
    """Select up to `max_count` rows and columns around the reference view."""
    return select_views(grid[:2], (min(grid[0], max_count), min(grid[1], max_count)))


def select_views(grid: Shape, views: ViewSelection) -> tuple[slice, slice]:
    """Convert a `views=` argument (counts around the reference view, or slices) to two slices."""
    if views is None:
        return ALL_VIEWS
    selectors = tuple(views) if isinstance(views, tuple | list) else (views, views)
    if len(selectors) != 2:
        raise ParameterError(
            Parameter("views"), f" must be (rows, columns), as counts or slices; got {views!r}"
        )
    available = f"the {grid[0]}x{grid[1]} views of the light field"
    slices = []
    for length, selector in zip(grid, selectors, strict=True):
        if not isinstance(selector, slice):
            count = check_count(selector, "views")
            if count > length:
                raise ParameterError(Parameter("views", views), f" selects more than {available}")
            start = length // 2 - count // 2
            selector = slice(start, start + count)
        if not range(length)[selector]:
            raise ParameterError(Parameter("views", views), f" selects none of {available}")
        slices.append(selector)
    return slices[0], slices[1]

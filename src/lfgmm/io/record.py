"""A light field as a file stores it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import as_light_field, check_shape, get_white_level, select_views
from lfgmm.core.types import Array, Shape, Sliceable, ViewSelection
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import PathLike as PathLike
from lfgmm.io.quantization import NormalizedArray, quantize

LIGHT_FIELD_AXES = ("row", "column", "y", "x", "channel")
MAX_COLOUR_CHANNEL_COUNT = 4


class DecodedImage(NamedTuple):
    """Pixels (y, x, channel) in their stored type, with an optional alpha (y, x).

    `orientation` is the EXIF orientation that has yet to be applied.
    """

    pixels: Array
    white_level: int
    alpha: Array | None = None
    icc_profile: bytes | None = None
    orientation: int = 1

    def stack_alpha(self) -> Array:
        """Return the pixels with the alpha, if there is one, as their last channel."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])


class RawFrame(NamedTuple):
    """An image that `lenslets` has yet to decode. A `layout` of None leaves it to the pixels."""

    image: DecodedImage
    layout: str | None
    grid: tuple[int, int] | None = None
    detection_source: str = "as given"
    metadata: Any = None  # of the camera, for the decoder of `layout`


@dataclass(frozen=True)
class LightFieldRecord:
    """Pixels in their stored type, and their metadata. Large arrays may be lazy.

    Attributes
    ----------
    pixels : array, (row, column, y, x[, channel])
    white_level : int
        The stored value that stands for 1.
    names, positions, weights, disparity, icc_profile, variables, camera
        As in `lfgmm.api.load.Info`.
    detection_source : str
        For display only: the format, and where the grid came from.
    layout : str or None
        The arrangement of the views, if they came from one image.
    implicit_axis_count : int
        The leading axes of `pixels` that the user's array lacks: 1 for a stack, 2 for an image.
    gamma : {"srgb", "linear"} or None
        The encoding of the pixels, if it is known.
    is_grid_guessed : bool
        Whether the grid was inferred from the number of files alone.
    raw_frame : RawFrame or None
        If set, the views are still to be decoded from it, and `pixels` is that frame.
    """

    pixels: Sliceable
    white_level: int
    names: Array | None = None
    positions: Array | None = None
    weights: Sliceable | None = None
    disparity: Sliceable | None = None
    detection_source: str = ""
    layout: str | None = None
    icc_profile: bytes | None = None
    variables: Mapping[str, Shape] = field(default_factory=dict)
    implicit_axis_count: int = 0
    gamma: str | None = None
    camera: Mapping[str, str] = field(default_factory=dict)
    is_grid_guessed: bool = False
    raw_frame: RawFrame | None = None

    @property
    def is_image(self) -> bool:
        """Whether the record is a single image or map rather than a light field."""
        return self.implicit_axis_count == 2

    @property
    def channel_count(self) -> int:
        """The number of channels, 1 for greyscale."""
        return math.prod(self.pixels.shape[4:])

    @property
    def axes(self) -> tuple[str, ...]:
        """The axis names of `read_array`'s result."""
        return LIGHT_FIELD_AXES[self.implicit_axis_count : len(self.pixels.shape)]

    def select(self, views: ViewSelection, region: Any) -> LightFieldRecord:
        """Return the record of some views and a region of them, without reading pixels."""
        shape = self.pixels.shape if self.is_image else check_shape(self.pixels.shape)
        view_slices = select_views(shape[:2], views)
        pixel_slices = _check_region(region, shape[2:4])
        changes: dict[str, Any] = {}
        for name in ("names", "positions"):
            if (values := getattr(self, name)) is not None:
                changes[name] = values[view_slices]
        for name in ("pixels", "weights", "disparity"):
            if (values := getattr(self, name)) is not None:
                box = pixel_slices if len(values.shape) == 2 else (*view_slices, *pixel_slices)
                changes[name] = LazySlice(values, box)
        return replace(self, **changes)

    def reshape_grid(self, grid: tuple[int, int]) -> LightFieldRecord:
        """Return the record with its views, in row-major order, arranged as `grid`."""
        check_allocation_size(self.pixels.shape, "the light field")
        changes: dict[str, Any] = {
            name: np.asarray(values).reshape(*grid, *values.shape[2:])
            for name in ("pixels", "names", "positions", "weights", "disparity")
            if (values := getattr(self, name)) is not None
            and not (name == "disparity" and len(values.shape) == 2)
        }
        detection_source = f"{self.detection_source}; grid as given"
        return replace(self, **changes, detection_source=detection_source, implicit_axis_count=0)

    def split_weight_channel(self) -> LightFieldRecord:
        """Return the record with its last channel, of two or four, as the weights."""
        all_pixels = (slice(None),) * 4
        colour_channels = 0 if self.channel_count == 2 else slice(-1)
        return replace(
            self,
            pixels=LazySlice(self.pixels, (*all_pixels, colour_channels)),
            weights=LazySlice(self.pixels, (*all_pixels, self.channel_count - 1)),
        )

    def replace_pixels(self, pixels: Sliceable) -> LightFieldRecord:
        """Return the record with other stored pixels, less the metadata that no longer fits."""
        record = replace(self, pixels=pixels)
        if pixels.shape[:4] != self.pixels.shape[:4]:
            record = replace(record, weights=None, disparity=None)
        if pixels.shape[:2] != self.pixels.shape[:2]:
            record = replace(record, names=None, positions=None, implicit_axis_count=0)
        return record

    def get_light_field(self) -> Sliceable:
        """Return a lazy input for a task: the stored pixels, if their type implies the scale."""
        if self.white_level == get_white_level(self.pixels.dtype):
            return self.pixels
        return NormalizedArray(self.pixels, self.white_level)

    def read_float_pixels(self) -> Array:
        """Read the pixels as float32, with white at 1."""
        check_allocation_size(self.pixels.shape, "the light field")
        result = np.empty(self.pixels.shape, np.float32)
        for row, views in enumerate(result):
            np.divide(self.pixels[row], np.float32(self.white_level), out=views, dtype=np.float32)
        return result

    def convert_bit_depth(self, bit_depth: int) -> LightFieldRecord:
        """Return the record clipped and rounded to 8 or 16 bits."""
        check_allocation_size(self.pixels.shape, "the light field")
        white_level = 2**bit_depth - 1
        is_float = self.pixels.dtype.kind == "f"
        values = self.pixels if is_float else NormalizedArray(self.pixels, self.white_level)
        pixels = quantize(values, np.dtype(f"uint{bit_depth}"), white_level)
        return replace(self, pixels=pixels, white_level=white_level)

    def read_full_range_pixels(self) -> Array:
        """Read the pixels for a format that cannot store a white level: 10 bits become 16."""
        check_allocation_size(self.pixels.shape, "the light field")
        if self.white_level == get_white_level(self.pixels.dtype):
            return np.asarray(self.pixels)
        return self.convert_bit_depth(8 * self.pixels.dtype.itemsize).pixels

    def read_array(self) -> Array:
        """Read the full-range pixels without the implicit axes."""
        return self.read_full_range_pixels()[(0,) * self.implicit_axis_count]


def create_record(values: Sliceable) -> LightFieldRecord:
    """Create the record of a light field, a stack (plane, y, x[, channel]) or an image."""
    shape = values.shape
    if len(shape) == 3:  # a last axis that is longer than the first is a width
        implicit_axis_count = 1 if shape[2] > max(shape[0], MAX_COLOUR_CHANNEL_COUNT) else 2
    elif len(shape) == 4:
        implicit_axis_count = int(shape[3] in (3, 4))
    else:
        implicit_axis_count = 2 if len(shape) == 2 else 0
    if implicit_axis_count and math.prod(shape):
        pixels = np.asarray(values)[(None,) * implicit_axis_count]
    else:
        pixels = as_light_field(values)
    return LightFieldRecord(
        pixels, get_white_level(pixels.dtype), implicit_axis_count=implicit_axis_count
    )


def create_record_from_views(
    views: Array, image: DecodedImage, detection_source: str, layout: str | None
) -> LightFieldRecord:
    """Create the record of `views` that were cut from `image`, with its alpha as last channel."""
    weights = None
    if image.alpha is not None:
        views, alpha = views[..., :-1], views[..., -1]
        weights = alpha if (alpha != image.white_level).any() else None
    pixels = views[..., 0] if views.shape[4] == 1 else views
    return LightFieldRecord(
        pixels, image.white_level, weights=weights, detection_source=detection_source, layout=layout
    )


def _check_region(region: Any, size: Shape) -> tuple[slice, ...]:
    """Return `region` as two slices that select at least one pixel of a view of `size`."""
    region = region or (slice(None), slice(None))
    if not (isinstance(region, tuple | list) and list(map(type, region)) == [slice, slice]):
        raise ParameterError(
            Parameter("region"), f" must be two slices, such as np.s_[:100, 50:150]; got {region!r}"
        )
    if not all(range(length)[part] for length, part in zip(size, region, strict=True)):
        raise ParameterError(
            Parameter("region"), f" selects no pixel of views of size {size[0]}x{size[1]}"
        )
    return tuple(region)

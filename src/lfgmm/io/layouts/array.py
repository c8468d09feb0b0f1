"""The record of an array from any array file: a light field, a stack of views or one image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.images import create_image
from lfgmm.io.layouts import composite
from lfgmm.io.layouts.axes import create_record_from_views_array, order_axes, parse_axes
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord


def create_record_from_array(
    array: Sliceable,
    path: Path,
    options: LoadOptions,
    detection_source: str,
    axes_note: str | None = None,
) -> LightFieldRecord:
    """Interpret the axes of `array`. `axes_note` is the file's own statement of their names."""
    white_level = get_white_level(array.dtype)
    array, axes = order_axes(array, options, parse_axes(axes_note, array.shape))
    if axes[0] != "y":
        return create_record_from_views_array(array, axes, white_level, options, detection_source)
    check_allocation_size(array.shape, "the image")
    pixels = np.asarray(array)
    if options.grid or replace(options, frame=None).get_specified_names("image", "lenslet"):
        return composite.split_image(create_image(pixels, False), path, options, b"")
    return LightFieldRecord(
        pixels[None, None],
        white_level,
        detection_source=f"{detection_source}; one image",
        implicit_axis_count=2,
    )

"""TIFF: one image, a page for each view, a hyperstack, or a series of lenslet frames."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import open_atomically, register_inputs
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.formats import pillow
from lfgmm.io.formats.tiff_pages import TiffPages, get_frame_interval, is_supported, list_ome_files
from lfgmm.io.images import DecodedImage, filter_icc_profile
from lfgmm.io.layouts import composite
from lfgmm.io.layouts.array import create_record_from_array
from lfgmm.io.layouts.axes import Axes, create_record_from_views_array, order_axes
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT, LightFieldRecord

# In the description of our own stacks, which is JSON or OME-XML.
_STATED_SHAPE = re.compile(r"light_field\W+(\d{1,9}(?:, ?\d{1,9}){3,4})")


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Open the file. Pages are decoded as they are sliced."""
    file = stack.enter_context(tifffile.TiffFile(path))
    if not is_supported(file.pages.first):
        return composite.read(path, options, stack)
    pages = TiffPages(file)
    register_inputs(*list_ome_files(file))
    if options.axes is not None and len(file.series) == 1:  # names the axes as tifffile has them
        check_allocation_size(file.series[0].shape, "the array")
        record = create_record_from_array(file.series[0].asarray(), path, options, "TIFF array")
        return replace(record, icc_profile=pages.icc_profile)
    stored_axes, detection_source = _interpret_page_axes(file, pages, options)
    array, axes = order_axes(pages, options, stored_axes)
    if axes[0] == "y":
        image = pages.create_image(np.asarray(array))
        return composite.split_image(image, path, options, file.pages.first.description.encode())
    record = create_record_from_views_array(
        array, axes, pages.white_level, options, detection_source
    )
    # tifffile labels any fourth channel as alpha, so only an opaque one is taken for it.
    has_alpha = pages.has_alpha and record.channel_count == pages.sample_count in (2, 4)
    if has_alpha and (record.pixels[0, 0][..., -1] == pages.white_level).all():
        record = record.split_weight_channel()
    return replace(record, icc_profile=pages.icc_profile)


def _interpret_page_axes(
    file: tifffile.TiffFile, pages: TiffPages, options: LoadOptions
) -> tuple[Axes | None, str]:
    """Return the axis names of `pages`, or None if only the shape can tell, and their source."""
    image_axes = ("y", "x", "channel")[: len(pages.image_shape)]
    match = _STATED_SHAPE.search(file.pages.first.description)
    stated_shape = list(map(int, match[1].split(","))) if match else []
    if stated_shape and math.prod(stated_shape) == math.prod(pages.shape):
        pages.page_shape = tuple(stated_shape[:2])
        pages.image_shape = tuple(stated_shape[2:])
        axes = ("row", "column", "y", "x", "channel")[: len(stated_shape)]
        return axes, "TIFF pages; grid from the description"
    if not pages.page_shape:
        return image_axes, "TIFF image"
    if set(pages.page_axes) == {"Q"} and len(pages.shape) > len(image_axes) + 1:
        return None, "TIFF array"
    if pages.page_axes == "Z" and "PhysicalSizeZ" in (file.ome_metadata or ""):
        return ("column", *image_axes), "OME-TIFF volume, as one row of planes"

    names = ["view"] * len(pages.page_axes)
    if "C" in pages.page_axes and pages.sample_count == 1 and _has_channel_pages(pages, options):
        names[pages.page_axes.index("C")] = "channel"
    if "T" in pages.page_axes and (options.frame is not None or names.count("view") > 2):
        names[pages.page_axes.index("T")] = "frame"
    view_axes = [axis for axis, name in enumerate(names) if name == "view"]
    if len(view_axes) > 2:
        return None, "TIFF array"
    if len(view_axes) == 2:
        names[view_axes[0]] = "row"
        names[view_axes[1]] = "column"
    elif (
        view_axes
        and pages.page_axes[view_axes[0]] == "T"
        and not (options.grid or options.get_specified_names("image", "lenslet"))
    ):
        raise ParameterError(
            f"it holds {pages.page_shape[view_axes[0]]} time points; pass ",
            Parameter("frame"),
            " to decode one, or ",
            GRID_PARAMETER,
            " if they are views",
        )
    return (*names, *image_axes), "TIFF hyperstack" if len(names) > 1 else "TIFF pages"


def _has_channel_pages(pages: TiffPages, options: LoadOptions) -> bool:
    """Return whether the axis C holds channels. tifffile gives it to unlabelled ImageJ axes too."""
    channel_count = pages.page_shape[pages.page_axes.index("C")]
    page_count = math.prod(pages.page_shape)
    if options.get_specified_names("image", "lenslet"):
        is_one_frame = options.frame == 0 and channel_count <= MAX_COLOUR_CHANNEL_COUNT
        return options.frame is None or is_one_frame or page_count > channel_count
    if options.grid:
        return math.prod(options.grid) != page_count
    if page_count == channel_count:
        return channel_count <= MAX_COLOUR_CHANNEL_COUNT
    if pages.page_shape != (channel_count, channel_count):
        return True
    if channel_count in (2, 4):
        raise ParameterError(
            f"its axes {pages.page_axes} of lengths {pages.page_shape} are ambiguous; pass ",
            Parameter("grid", (channel_count, channel_count)),
            " if all pages are views, or ",
            Parameter("grid", (channel_count // 2, 2)),
            " if C holds channels",
        )
    return False


def decode_frames(data: bytes) -> list[DecodedImage]:
    """Decode each page as a frame, or up to four channel pages as one image."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        is_part = len(list_ome_files(file)) > 1  # its metadata describes other files too
    options: dict[str, Any] = {"is_ome": False, "is_mmstack": False} if is_part else {}
    with tifffile.TiffFile(io.BytesIO(data), **options) as file:
        if not is_supported(file.pages.first):
            return pillow.decode_frames(data)
        pages = TiffPages(file)
        samples = np.asarray(pages).reshape(-1, *pages.image_shape)
        if pages.page_axes == "C" and pages.sample_count == 1:
            samples = np.moveaxis(samples, 0, -1)[None]
        return [pages.create_image(frame) for frame in samples]


def describe_frames(path: Path) -> tuple[int, float | None, set[Path]]:
    """Return the count and the interval of a time series' frames, and the files that hold them."""
    with tifffile.TiffFile(path) as file:
        pages = TiffPages(file)
        axis = _find_time_axis(pages)
        count = 1 if axis is None else pages.page_shape[axis]
        return count, get_frame_interval(file.series[0]), list_ome_files(file)


def read_frames(path: Path, positions: Iterable[int]) -> Iterator[DecodedImage]:
    """Yield frames of a time series. Opening it takes time in proportion to its length."""
    with tifffile.TiffFile(path) as file:
        pages = TiffPages(file)
        for position in positions:
            samples = pages[(slice(None),) * (_find_time_axis(pages) or 0) + (position,)]
            samples = np.dstack(list(samples.reshape(-1, *pages.image_shape)))
            yield pages.create_image(samples)


def _find_time_axis(pages: TiffPages) -> int | None:
    """Return the one axis that is not channels. Programs label plain stacks as Z or as C."""
    max_lengths = [MAX_COLOUR_CHANNEL_COUNT if letter == "C" else 1 for letter in pages.page_axes]
    axes = np.flatnonzero(np.greater(pages.page_shape, max_lengths)).tolist()
    if len(axes) > 1 or "R" in pages.page_axes:
        raise ValueError(
            f"its pages have the axes {pages.page_axes} of lengths {pages.page_shape}, which are "
            "not one time series; save each depth and position as its own file"
        )
    return axes[0] if axes else None


def _get_sample_options(channel_count: int, has_alpha: bool = False) -> dict[str, Any]:
    colour_count = 3 if channel_count == 3 else 1
    return {
        "photometric": "rgb" if colour_count == 3 else "minisblack",
        "planarconfig": "contig" if channel_count + has_alpha > 1 else None,
        "extrasamples": ["unspecified"] * (channel_count - colour_count)
        + ["unassalpha"] * has_alpha,
    }


def encode_image(file: BinaryIO, image: DecodedImage, note: str) -> None:
    """Encode one uncompressed page, with the note as its description."""
    samples = image.stack_alpha()
    tifffile.imwrite(
        file,
        samples[..., 0] if samples.shape[2] == 1 else samples,
        description=note or None,
        metadata=None,
        iccprofile=image.icc_profile,
        **_get_sample_options(image.pixels.shape[2], image.alpha is not None),
    )


def can_store_weights(record: LightFieldRecord) -> bool:
    """Return False: only a composite image has an alpha channel."""
    return False


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write one page for each view, in row-major order."""
    pixels = record.read_full_range_pixels()
    sample_axis = (record.channel_count,) if record.channel_count > 1 else ()
    metadata: dict[str, Any] = {"light_field": pixels.shape}
    is_ome = path.stem.lower().endswith(".ome")
    if is_ome:  # the planes of a focal stack
        axes = "ZYXS" if sample_axis else "ZYX"
        metadata = {"axes": axes, "Description": f"light_field {pixels.shape}"}
    with open_atomically(path, overwrite) as file:
        tifffile.imwrite(
            file,
            pixels.reshape(-1, *pixels.shape[2:4], *sample_axis),
            ome=is_ome,
            metadata=metadata,
            iccprofile=filter_icc_profile(record.icc_profile, record.channel_count),
            **_get_sample_options(record.channel_count),
        )

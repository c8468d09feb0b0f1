"""Reading and writing an image file that holds all the views."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float, get_white_level
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_finite
from lfgmm.io import registry
from lfgmm.io.atomic_write import write_atomically
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.images import (
    DecodedImage,
    apply_orientation,
    can_store_image,
    orient_array,
    write_image,
)
from lfgmm.io.layouts import detection, mosaic, quilt
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.layouts.detection import PAIR_LAYOUTS, SINGLE_IMAGE, ImageLayout, parse_quilt_name
from lfgmm.io.layouts.lenslets import join_lenslets
from lfgmm.io.load_options import OUTPUT_LAYOUTS, LoadOptions
from lfgmm.io.quantization import quantize
from lfgmm.io.record import LightFieldRecord, RawFrame, create_record_from_views

_REQUIRED_GRIDS = {"pair": (1, 2), "crossed": (1, 2), "photo": (1, 1)}


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the views of a file that has an image codec: its frames, or the parts of one frame."""
    data = path.read_bytes()
    file_format = registry.detect_format(path.name, data[: registry.SIGNATURE_SIZE])
    frames = file_format.import_module().decode_frames(data)
    if options.layout == "photo" and options.frame is None and file_format.has_primary_frame:
        frames = frames[:1]
    image_options = options.get_specified_names("image", "lenslet")
    is_pair = len(frames) == 2 and image_options == ["layout"] and options.layout in PAIR_LAYOUTS
    is_animation = file_format.is_animation and not file_format.max_image_size
    has_views = len(frames) > 1 or is_animation
    if is_pair or (has_views and not is_single_frame_requested(path, options)):
        return join_frames(frames, options, f"{len(frames)} {file_format.name} frames")
    image = frames[select_frame(len(frames), options.frame)]
    return split_image(apply_orientation(image), path, options, data)


def is_single_frame_requested(path: Path, options: LoadOptions) -> bool:
    """Return whether an option or a quilt's name says that each frame holds all the views."""
    return bool(options.get_specified_names("image", "lenslet") or parse_quilt_name(path.name))


def join_frames(
    frames: list[DecodedImage], options: LoadOptions, detection_source: str
) -> LightFieldRecord:
    """Return frames as one row of views. Rotating a multi-lens camera also rotates that row."""
    first = frames[0]._replace(alpha=None)
    shapes = {frame.pixels.shape for frame in frames}
    if len(shapes) > 1:
        raise ParameterError(
            f"its frames differ in shape, {' and '.join(map(str, sorted(shapes)))}; "
            "select one with ",
            Parameter("frame"),
            " and ",
            Parameter("layout", "photo"),
        )
    views = np.stack([orient_array(frame.pixels, first.orientation) for frame in frames])
    views = orient_array(
        views[None, :: -1 if options.layout == "crossed" else 1], first.orientation
    )
    layout = "pair" if views.shape[:2] == (1, 2) and not options.grid else None
    record = create_record_from_views(views, first, detection_source, layout)
    return replace(record, icc_profile=first.icc_profile)


def split_image(
    image: DecodedImage, path: Path, options: LoadOptions, metadata: bytes
) -> LightFieldRecord:
    """Cut an upright image into views. `metadata` is the part of the file that may hold a note."""
    layout = detection.detect_layout(path, image.pixels.shape[:2], options, metadata)
    if layout.name in (None, "lenslet", "fourier"):
        frame = RawFrame(image, layout.name, layout.grid, layout.detection_source)
        record = LightFieldRecord(image.pixels[None, None], image.white_level, raw_frame=frame)
    elif layout.name == SINGLE_IMAGE:
        record = create_record_from_views(image.stack_alpha()[None, None], image, "one image", None)
        record = replace(record, implicit_axis_count=2)
    else:
        views = _split_tiles(image.stack_alpha(), layout)
        height, width = views.shape[2:4]
        aspect_ratio = layout.view_aspect_ratio or layout.pixel_aspect_ratio * width / height
        views = mosaic.stretch_views(views, image.white_level, aspect_ratio)
        detection_source = f"{layout.name} picture, {layout.detection_source}"
        if views.shape[2:4] != (height, width):
            detection_source += f"; tiles of {height}x{width} resampled to square pixels"
        record = create_record_from_views(views, image, detection_source, layout.name)
    return replace(record, icc_profile=image.icc_profile)


def _split_tiles(pixels: Array, layout: ImageLayout) -> Array:
    required_grid = _REQUIRED_GRIDS.get(layout.name or "")
    grid = layout.grid or required_grid
    if grid is None:
        raise ParameterError(Parameter("layout", layout.name), " requires ", GRID_PARAMETER)
    if layout.name == "quilt":
        return quilt.split_quilt(pixels, grid)
    if required_grid and sorted(grid) != sorted(required_grid):
        raise ParameterError(Parameter("grid", grid), f" does not fit the layout '{layout.name}'")
    views = mosaic.split_mosaic(pixels, grid, layout.border)
    views = views.reshape(*(required_grid or grid), *views.shape[2:])
    return views[:, ::-1] if layout.name == "crossed" else views


def select_layout(path: Path, record: LightFieldRecord, layout: str | None) -> str:
    """Return the layout to write: as given, as in the name, as in the input, or a mosaic."""
    detection.check_layout(layout, OUTPUT_LAYOUTS, "--as")
    if layout or record.is_image:
        return layout or SINGLE_IMAGE
    if parse_quilt_name(path.name):
        return "quilt"
    grid = record.pixels.shape[:2]
    is_pair = record.layout in PAIR_LAYOUTS and grid == (1, 2)
    can_keep = record.layout == "lenslet" or (record.layout == "quilt" and grid[0] == 1) or is_pair
    return record.layout if record.layout and can_keep else "mosaic"


def check(path: Path, record: LightFieldRecord) -> None:
    """Raise if the views do not fit `record.layout`, or the image does not fit the format."""
    file_format = registry.get_output_format(path)
    grid = _select_tile_grid(path, record)
    shape = record.pixels.shape
    size = (grid[0] * shape[2], grid[1] * shape[3])
    dtype = record.pixels.dtype
    if not can_store_image(file_format, (*size, *shape[4:]), dtype, get_white_level(dtype)):
        raise ValueError(
            f"'{path}': {file_format.name} cannot store {size[0]}x{size[1]} pixels with "
            f"{record.channel_count} channels; use a .tif or .h5 file"
        )


def _select_tile_grid(path: Path, record: LightFieldRecord) -> Shape:
    grid = tuple(record.pixels.shape[:2])
    if record.layout == "quilt":
        return quilt.select_quilt_grid(path.name, grid[1])
    is_stereo = record.layout in (*PAIR_LAYOUTS, "anaglyph")
    if (is_stereo and grid[1] == 1) or (record.layout == "photo" and grid != (1, 1)):
        raise ParameterError(
            Parameter("layout", record.layout, "--as"),
            f" requires {'several columns' if is_stereo else 'one view'}, got grid {grid}; pass ",
            Parameter("layout", "mosaic", "--as"),
        )
    return (1, 1) if record.layout == "anaglyph" else _REQUIRED_GRIDS.get(record.layout or "", grid)


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write the views as one image in `record.layout`, with a note of that layout."""
    assert record.layout is not None
    grid = _select_tile_grid(path, record)
    views = record.read_full_range_pixels()
    if views.dtype.kind == "f" and not record.is_image:  # a map may have holes
        check_finite(views)
    white_level = get_white_level(views.dtype)
    pixels = _join_views(views if views.ndim == 5 else views[..., None], record.layout, grid)
    alpha = None
    if record.weights is not None:
        weights = quantize(as_float(record.weights), views.dtype, white_level).astype(views.dtype)
        alpha = _join_views(weights[..., None], record.layout, grid)[..., 0]
    image = DecodedImage(pixels, white_level, alpha, record.icc_profile)
    with write_atomically(path, overwrite) as temporary:
        note = detection.format_note(record.layout.replace("anaglyph", SINGLE_IMAGE), grid)
        write_image(temporary, image, note, registry.get_output_format(path))


def _join_views(views: Array, layout: str, grid: Shape) -> Array:
    if layout == "quilt":
        return quilt.join_quilt(views[len(views) // 2], (grid[0], grid[1]))
    if layout == "lenslet":
        return join_lenslets(views)
    if layout in (*PAIR_LAYOUTS, "anaglyph"):
        views = views[len(views) // 2, [0, -1]][None]
    if layout == "anaglyph":  # red for the left eye, cyan for the right one
        left, right = np.broadcast_to(views[0], (*views.shape[1:4], 3))
        return np.dstack([left[..., 0], right[..., 1:]])
    return mosaic.join_mosaic(views[:, ::-1] if layout == "crossed" else views)

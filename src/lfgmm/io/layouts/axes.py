"""The meaning of the axes of a stored array."""

import math
import numbers
from dataclasses import replace

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError, Placeholder
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.types import Shape, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.layouts.grid import infer_grid, is_square
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LIGHT_FIELD_AXES, MAX_COLOUR_CHANNEL_COUNT, LightFieldRecord

type Axes = tuple[str, ...]

# The order in which `order_axes` returns the axes; the frame axis is last until it is indexed.
AXIS_NAMES = ("view", *LIGHT_FIELD_AXES, "frame")
KNOWN_ORDERS = [
    tuple(order.split())
    for order in (
        "y x",
        "y x channel",
        "view y x",
        "y x view",
        "row column y x",
        "y x row column",
        "view y x channel",
        "view channel y x",
        "row column y x channel",
        "row column channel y x",
        "channel row column y x",
        "y x channel row column",
        "y x row column channel",
        "frame row column y x",
        "frame row column y x channel",
    )
]
MAX_GRID_TO_VIEW_RATIO = 8  # views along one axis per pixel of a view's shorter side
MAX_CAMERA_GRID_SIZE = 20  # gantries, plenoptic cameras and microscopes have up to 20x20 views
MAX_SMALL_GRID_SIZE = 7  # an axis up to this length is too short to be spatial


def parse_axes(text: str | None, shape: Shape) -> Axes | None:
    """Return the axis names in `text`, if they are valid for an array of `shape`."""
    axes = tuple(text.replace(",", " ").split()) if isinstance(text, str) else ()
    is_valid = (
        len(axes) == len(set(axes)) == len(shape)
        and {"y", "x"} <= set(axes) <= set(AXIS_NAMES)
        and not ("view" in axes and {"row", "column"} & set(axes))
    )
    return axes if is_valid else None


def infer_axes(shape: Shape, options: LoadOptions) -> Axes:
    """Return the only axis order that is plausible for `shape`, or raise."""
    orders = find_plausible_orders(shape, options)
    if len(orders) == 1:
        return orders[0]
    pieces: list[object] = []
    for order in orders or [order for order in KNOWN_ORDERS if len(order) == len(shape)][:2]:
        value = Placeholder(repr(" ".join(order)), ",".join(order))
        pieces += [" or " if pieces else ", for example ", Parameter("axes", value)]
    raise ParameterError(
        f"cannot infer the axis order of an array of shape {shape}; pass ",
        Parameter("axes"),
        *pieces,
    )


def find_plausible_orders(shape: Shape, options: LoadOptions) -> list[Axes]:
    """Return the known axis orders that fit `shape`."""
    reference = LIGHT_FIELD_AXES[: len(shape)]
    is_colour = len(shape) == 5 and shape[4] <= MAX_COLOUR_CHANNEL_COUNT
    is_light_field = is_colour or (len(shape) == 4 and shape[3] not in (3, 4))
    if is_light_field and MAX_SMALL_GRID_SIZE < shape[0] == shape[1] <= MAX_CAMERA_GRID_SIZE:
        return [reference]  # however small the views are
    candidates = {
        order: dict(zip(order, shape, strict=True))
        for order in KNOWN_ORDERS
        if len(order) == len(shape)
    }
    orders = [order for order, lengths in candidates.items() if _is_plausible(lengths, options)]
    if options.grid:
        view_count = math.prod(options.grid)
        orders = [o for o in orders if _count_views(candidates[o]) == view_count] or orders
    if reference not in orders:
        orders = [order for order in orders if _has_square_grid(candidates[order])] or orders
    if orders or len(shape) not in (4, 5):
        return orders
    # Very small views, or many channels, in the documented orders.
    if len(shape) == 4 and shape[3] in (3, 4):
        return [("view", "y", "x", "channel")]
    max_grid_size = max(MAX_SMALL_GRID_SIZE, 2 * min(shape[2:4]))
    return [reference] if min(shape[:2]) == 1 or max(shape[:2]) <= max_grid_size else []


def _count_views(lengths: dict[str, int]) -> int:
    return math.prod(lengths.get(name, 1) for name in ("view", "row", "column"))


def _has_square_grid(lengths: dict[str, int]) -> bool:
    return lengths.get("row") == lengths.get("column") and is_square(lengths.get("view", 1))


def _is_plausible(lengths: dict[str, int], options: LoadOptions) -> bool:
    order = tuple(lengths)
    view_size = min(lengths["y"], lengths["x"])
    view_count = _count_views(lengths)
    channel_count = lengths.get("channel", 1)
    if order == LIGHT_FIELD_AXES[: len(order)]:
        return (
            view_size > MAX_COLOUR_CHANNEL_COUNT
            and view_count <= lengths["y"] * lengths["x"]
            and max(lengths["row"], lengths["column"]) <= MAX_GRID_TO_VIEW_RATIO * view_size
            and channel_count <= view_size
        )
    if channel_count > MAX_COLOUR_CHANNEL_COUNT:
        return False
    if order in (("y", "x"), ("y", "x", "channel")):
        return True
    if view_size <= MAX_COLOUR_CHANNEL_COUNT:
        return False
    if order == ("y", "x", "view"):
        return MAX_COLOUR_CHANNEL_COUNT < view_count <= view_size / 2
    if order == ("view", "channel", "y", "x"):  # competes with a grid of three columns
        is_requested = options.frame is not None or math.prod(options.grid or (0,)) == view_count
        return is_requested or (channel_count == 3 and view_count > 9 and is_square(view_count))
    if (
        "frame" in order
        and len(order) == 5
        and not (lengths["frame"] > 1 and _has_square_grid(lengths))
    ):
        return False
    return 2 * max(lengths.get("row", 1), lengths.get("column", 1)) <= view_size


def order_axes(
    array: Sliceable, options: LoadOptions, stored_axes: Axes | None = None
) -> tuple[Sliceable, Axes]:
    """Select `options.frame`, and transpose the other axes lazily to the order of `AXIS_NAMES`."""
    shape = tuple(array.shape)
    if not math.prod(shape):
        raise ValueError(f"the array is empty (shape {shape})")
    if options.axes is not None and not (stored_axes := parse_axes(options.axes, shape)):
        raise ParameterError(
            Parameter("axes"),
            f" must name each axis of shape {shape} once: y, x, and any of row and column (or "
            f"view), channel and frame; got {options.axes!r}",
        )
    axes = stored_axes or infer_axes(shape, options)
    if options.get_specified_names("image", "lenslet") and "frame" not in axes:
        # These options apply to one image, so a sequence is a series of images.
        axes = tuple("frame" if name == "view" else name for name in axes)
    ordered_axes = tuple(name for name in AXIS_NAMES if name in axes)
    permutation = [axes.index(name) for name in ordered_axes]
    if "frame" not in axes:
        select_frame(1, options.frame)
        is_ordered = axes == ordered_axes
        return (array if is_ordered else LazySlice(array, axes=permutation)), ordered_axes
    frame = select_frame(shape[axes.index("frame")], options.frame)
    box: list[slice | int] = [*[slice(None)] * (len(axes) - 1), frame]
    return LazySlice(array, box, permutation), ordered_axes[:-1]


def select_frame(frame_count: int, frame: int | None) -> int:
    """Return the index of the frame to read. It may be omitted only if there is one frame."""
    if frame is None and frame_count == 1:
        return 0
    if not isinstance(frame, numbers.Integral) or not 0 <= frame < frame_count:
        raise ParameterError(
            f"the frame count is {frame_count}; pass ",
            Parameter("frame"),
            f" from 0 to {frame_count - 1}" + ("" if frame is None else f", not {frame!r}"),
        )
    return int(frame)


def create_record_from_views_array(
    array: Sliceable, axes: Axes, white_level: int, options: LoadOptions, detection_source: str
) -> LightFieldRecord:
    """Create the record of a result of `order_axes` that has a view, row or column axis."""
    check_no_image_options(options)
    record = LightFieldRecord(array, white_level, detection_source=detection_source)
    if axes[:2] == ("row", "column"):
        return record
    check_allocation_size(array.shape, "the light field")
    view_count = array.shape[0]
    if axes[0] == "view":
        grid = infer_grid(view_count, options.grid)
        detection_source += "; grid as given" if options.grid else "; grid from the view count"
    else:
        grid = (view_count, 1) if axes[0] == "row" else (1, view_count)
    pixels = np.asarray(array).reshape(*grid, *array.shape[1:])
    return replace(record, pixels=pixels, detection_source=detection_source)


def check_no_image_options(options: LoadOptions) -> None:
    """Raise if an option for a single image is specified for an array of views."""
    for name in replace(options, frame=None).get_specified_names("image", "lenslet"):
        raise ParameterError(
            Parameter(name), " applies to a single image, but the file holds views; omit it"
        )


def create_axes_note(record: LightFieldRecord) -> str | None:
    """Return the axis names to store with `record.read_array()`, if its shape needs them."""
    shape = tuple(record.pixels.shape[record.implicit_axis_count :])
    is_inferred = find_plausible_orders(shape, LoadOptions()) == [record.axes]
    return None if is_inferred else " ".join(record.axes)

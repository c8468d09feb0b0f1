"""The static figures that `lfgmm.pictures` exports."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from lfgmm.core.lightfield import as_light_field, read_region, read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_count, check_pixel
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.visualization.display_range import DisplayRange, estimate_display_range, to_rgb8

# Layout, in pixels.
PANEL_GAP = 6
VIEW_GAP = 2
CAPTION_HEIGHT = 26
COLOUR_BAR_WIDTH = 70
SLICE_PIXELS_PER_VIEW = 6
MAX_GRID_SIZE = 2048
# From far to near. Luminance rises monotonically, so the map is also readable in greyscale.
COLOUR_MAP = [(20, 12, 60), (45, 85, 150), (35, 160, 140), (160, 205, 70), (255, 245, 170)]


def view_grid(lf: Sliceable) -> Image.Image:
    """Tile all views, downsampled if the result would be over 2048 pixels across.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field.

    Returns
    -------
    PIL.Image.Image
    """
    lf = as_light_field(lf)
    row_count, column_count, height, width = lf.shape[:4]
    display_range = estimate_display_range(lf)
    full_size = max(row_count * height, column_count * width)
    factor = min(math.ceil(full_size / MAX_GRID_SIZE), height, width)
    row_pitch = height // factor + VIEW_GAP
    column_pitch = width // factor + VIEW_GAP
    size = column_count * column_pitch - VIEW_GAP, row_count * row_pitch - VIEW_GAP
    figure = Image.new("RGB", size, "white")
    for row, column in np.ndindex(row_count, column_count):
        view = to_rgb8(downsample_mean(read_view(lf, (row, column)), factor), display_range)
        figure.paste(Image.fromarray(view), (column * column_pitch, row * row_pitch))
    return figure


def slices(lf: Sliceable, at: tuple[int, int] | None = None) -> Image.Image:
    """Draw the reference view, with an X-U slice below it and a Y-V slice to its right.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field.
    at : (y, x), optional
        The pixel that the slices pass through; by default the central one.

    Returns
    -------
    PIL.Image.Image
    """
    lf = as_light_field(lf)
    return _draw_slices(lf, at, estimate_display_range(lf))


def _draw_slices(
    lf: Sliceable, at: tuple[int, int] | None, display_range: DisplayRange
) -> Image.Image:
    row_count, column_count, height, width = lf.shape[:4]
    y, x = (height // 2, width // 2) if at is None else check_pixel(at, (height, width), "at")
    row, column = row_count // 2, column_count // 2
    xu_slice = read_region(lf, np.s_[row : row + 1, :, y : y + 1])[0, :, 0]
    yv_slice = read_region(lf, np.s_[:, column : column + 1, :, x : x + 1])[:, 0, :, 0]
    panels = {
        (0, 0): read_view(lf, (row, column)),
        (0, height + PANEL_GAP): xu_slice.repeat(SLICE_PIXELS_PER_VIEW, 0),
        (width + PANEL_GAP, 0): yv_slice.swapaxes(0, 1).repeat(SLICE_PIXELS_PER_VIEW, 1),
    }
    size = (
        width + PANEL_GAP + SLICE_PIXELS_PER_VIEW * row_count,
        height + PANEL_GAP + SLICE_PIXELS_PER_VIEW * column_count,
    )
    figure = Image.new("RGB", size, "white")
    for corner, panel in panels.items():
        figure.paste(Image.fromarray(to_rgb8(panel, display_range)), corner)
    return figure


def disparity_map(disparity: ArrayLike, limits: tuple[float, float] | None = None) -> Image.Image:
    """Colour a disparity map, and add its colour bar. Near is bright; NaN is black.

    Parameters
    ----------
    disparity : array, (y, x)
        The map.
    limits : (float, float), optional
        The ends of the colour bar; by default the 0.5% and 99.5% quantiles.

    Returns
    -------
    PIL.Image.Image
    """
    values = np.asarray(disparity, np.float32)
    is_finite = np.isfinite(values)
    if values.ndim != 2 or not is_finite.any():
        raise ValueError(f"expected a map (y, x) with finite values, got shape {values.shape}")
    if limits is None:
        limits = np.quantile(values[is_finite], [0.005, 0.995]).tolist()
    low, high = map(float, limits)
    if high <= low:
        high = low + 1
    height, width = values.shape
    figure = Image.new("RGB", (width + COLOUR_BAR_WIDTH, max(height, 48)), "white")
    figure.paste(_apply_colour_map((values - low) / (high - low)), (0, 0))
    colour_bar = _apply_colour_map(np.linspace(np.ones(14), 0, figure.height))
    figure.paste(colour_bar, (width + PANEL_GAP, 0))
    for fraction, anchor in ((1, "lt"), (0.5, "lm"), (0, "lb")):
        position = (width + PANEL_GAP + 18, (1 - fraction) * figure.height)
        label = f"{low + fraction * (high - low):.2f}"
        ImageDraw.Draw(figure).text(position, label, "black", anchor=anchor, font_size=13)
    return figure


def _apply_colour_map(fractions: Array) -> Image.Image:
    knots = np.linspace(0, 1, len(COLOUR_MAP))
    channels = [np.interp(fractions, knots, values) for values in np.transpose(COLOUR_MAP)]
    return Image.fromarray(np.nan_to_num(np.stack(channels, -1)).astype(np.uint8))


def side_by_side(
    panels: Mapping[str, Image.Image | Sliceable], columns: int | None = None
) -> Image.Image:
    """Arrange panels under their captions.

    Parameters
    ----------
    panels : dict
        From captions to PIL images, arrays (y, x[, channel]) or light fields, which are drawn
        as by `slices`. All arrays use the display range of the last one.
    columns : int, optional
        Panels in a row; by default all.

    Returns
    -------
    PIL.Image.Image
    """
    if not panels:
        raise ValueError("panels is empty; pass a dict from captions to images or light fields")
    column_count = check_count(columns or len(panels), "columns")
    arrays = {name: panel for name, panel in panels.items() if not isinstance(panel, Image.Image)}
    images = dict(panels)
    if arrays:
        display_range = estimate_display_range(_to_light_field(list(arrays.values())[-1]))
        images |= {name: _draw_array(array, display_range) for name, array in arrays.items()}
    column_pitch = max(image.width for image in images.values()) + 2 * PANEL_GAP
    row_pitch = max(image.height for image in images.values()) + CAPTION_HEIGHT
    row_count = math.ceil(len(images) / column_count)
    size = column_count * column_pitch - 2 * PANEL_GAP, row_count * row_pitch
    figure = Image.new("RGB", size, "white")
    for index, (caption, image) in enumerate(images.items()):
        left = index % column_count * column_pitch
        top = index // column_count * row_pitch
        figure.paste(image, (left, top + CAPTION_HEIGHT))
        ImageDraw.Draw(figure).text((left + 2, top + 6), caption, "black", font_size=14)
    return figure


def _to_light_field(array: Sliceable) -> Sliceable:
    return as_light_field(array if np.ndim(array) > 3 else np.atleast_3d(array)[None, None])


def _draw_array(array: Sliceable, display_range: DisplayRange) -> Image.Image:
    lf = _to_light_field(array)
    if np.ndim(array) > 3:
        return _draw_slices(lf, None, display_range)
    return Image.fromarray(to_rgb8(read_view(lf, (0, 0)), display_range))

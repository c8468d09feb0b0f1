"""The three maximum-intensity projections of a volume."""

import base64
import html
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Shape, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.io.ome_tiff import check_voxel_size
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT

GAP = 8  # pixels between the projections
GAP_LEVEL = 96
WHITE_QUANTILE = 0.9995  # of the projections, so that a few bright voxels do not darken the rest


def is_volume(array: Sliceable) -> bool:
    """Return whether `array` has the axes (z, y, x), and not those of a colour image."""
    shape: Shape = getattr(array, "shape", ())
    return len(shape) == 3 and shape[2] > MAX_COLOUR_CHANNEL_COUNT


def render_projections(volume: Sliceable, voxel_size: Sequence[float], size: int) -> Image.Image:
    """Draw the x-y projection of (z, y, x), with z-y to its right and x-z below it, to scale."""
    values = check_finite(as_float(volume), "the volume")
    if values.ndim != 3 or not values.size:
        raise ValueError(f"can display one volume (z, y, x) at a time, got shape {values.shape}")
    extents = np.multiply(values.shape, check_voxel_size(voxel_size))
    depth, height, width = (
        np.maximum(np.rint(extents * size / extents.max()), 1).astype(int).tolist()
    )
    panels = [
        (values.max(0), (width, height), (0, 0)),
        (values.max(2).T, (depth, height), (width + GAP, 0)),
        (values.max(1), (width, depth), (0, height + GAP)),
    ]
    black = min(panel[0].min() for panel in panels)
    white = np.quantile(np.concatenate([panel[0].ravel() for panel in panels]), WHITE_QUANTILE)
    scale = 255 / ((white if white > black else values.max()) - black or 1)
    canvas = Image.new("L", (width + GAP + depth, height + GAP + depth), GAP_LEVEL)
    for projection, panel_size, corner in panels:
        image = Image.fromarray(np.rint((projection - black) * scale).clip(0, 255).astype(np.uint8))
        canvas.paste(image.resize(panel_size, Image.Resampling.BOX), corner)
    return canvas


def create_volume_page(
    volume: Sliceable, voxel_size: Sequence[float] | None, title: str, size: int
) -> tuple[str, int]:
    """Return a self-contained page of the projections, and its height in pixels."""
    image = render_projections(volume, (1, 1, 1) if voxel_size is None else voxel_size, size)
    image.save(buffer := io.BytesIO(), "PNG")
    caption = "Maximum projections: x-y, with z-y to its right and x-z below it. "
    caption += "{} slices of {}x{} voxels".format(*volume.shape)
    if voxel_size is not None:
        caption += ", each {:.3g} x {:.3g} x {:.3g} µm (z, y, x)".format(*voxel_size)
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{html.escape(title)}</title>'
        '<body style="font:14px system-ui;color-scheme:light dark">'
        f'<h1 style="font-size:16px">{html.escape(title)}</h1>'
        '<img alt="Maximum projections of the volume" style="max-width:100%" '
        f'src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
        f"<p>{caption}.</p></body></html>"
    )
    return page, image.height + 120

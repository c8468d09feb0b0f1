"""The three maximum-intensity projections of a volume, as an image or as a page that plays them."""

import base64
import html
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from string import Template

import numpy as np
from PIL import Image

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.io.ome_tiff import check_voxel_size
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT
from lfgmm.visualization.display_range import to_rgb8

GAP = 8  # pixels between the projections
GAP_LEVEL = 96
WHITE_QUANTILE = 0.9995  # of the projections, so that a few bright voxels do not darken the rest
MIN_IMAGE_SIZE = 512  # pixels; the command `picture` enlarges smaller volumes
MAX_FRAME_COUNT = 256  # of a page; a longer series is shown as the maxima of groups of time points
MAX_LOSSLESS_FRAME_COUNT = 16
DEFAULT_FRAME_INTERVAL = 0.1  # seconds
FRAME_INTERVAL_RANGE = (0.03, 0.5)  # of the playback, in seconds
CONTROLS_HEIGHT = 160  # pixels


@dataclass(frozen=True)
class Projections:
    """The x-y, z-y and x-z projections (y, x, channel) of each group of time points."""

    frames: list[list[Array]]
    volume_shape: Shape
    time_point_count: int
    group_size: int


def is_volume(array: Sliceable) -> bool:
    """Return whether `array` has the axes (z, y, x), and not those of a colour image."""
    shape: Shape = getattr(array, "shape", ())
    return len(shape) == 3 and shape[2] > MAX_COLOUR_CHANNEL_COUNT


def split_time_points(array: Sliceable) -> Iterable[Array]:
    """Return the volumes (channel, z, y, x) of ([time, [channel, ]]z, y, x)."""
    values = as_float(array)
    if values.ndim not in (3, 4, 5) or not values.size:
        raise ValueError(f"a volume has axes ([time, [channel, ]]z, y, x), got {values.shape}")
    return values.reshape(len(values) if values.ndim > 3 else 1, -1, *values.shape[-3:])


def project_volumes(volumes: Iterable[Array], max_frame_count: int) -> Projections:
    """Project volumes (channel, z, y, x) one at a time, into at most `max_frame_count` frames."""
    frames: list[list[Array]] = []
    group_size = 1
    for index, volume in enumerate(volumes):
        values = check_finite(as_float(volume), "the volume").transpose(1, 2, 3, 0)
        panels = [values.max(0), values.max(2).swapaxes(0, 1), values.max(1)]
        if index == max_frame_count * group_size:
            groups = (frames[start : start + 2] for start in range(0, len(frames), 2))
            frames = [[*map(np.maximum, group[0], group[-1])] for group in groups]
            group_size *= 2
        if index % group_size:
            panels = [*map(np.maximum, frames.pop(), panels)]
        frames.append(panels)
    return Projections(frames, values.shape[:3], index + 1, group_size)


def render_projections(
    projections: Projections, voxel_size: Sequence[float], size: int
) -> list[Image.Image]:
    """Draw x-y, with z-y to its right and x-z below it, to scale and with one display range."""
    extents = np.multiply(projections.volume_shape, check_voxel_size(voxel_size))
    depth, height, width = np.rint(extents * size / extents.max()).clip(1).astype(int).tolist()
    boxes = [
        ((width, height), (0, 0)),
        ((depth, height), (width + GAP, 0)),
        ((width, depth), (0, height + GAP)),
    ]
    samples = [np.concatenate(panels, None) for panels in projections.frames]
    black = float(min(map(np.min, samples)))
    white = max(float(np.quantile(values, WHITE_QUANTILE)) for values in samples)
    if white <= black:
        white = max(*map(np.max, samples), black + 1e-30 + abs(black) * 1e-6)
    images = []
    for panels in projections.frames:
        canvas = Image.new("RGB", (width + GAP + depth, height + GAP + depth), (GAP_LEVEL,) * 3)
        for panel, (panel_size, corner) in zip(panels, boxes, strict=True):
            image = Image.fromarray(to_rgb8(panel.astype(float), (black, white)))
            canvas.paste(image.resize(panel_size, Image.Resampling.BOX), corner)
        images.append(canvas if panels[0].shape[2] > 1 else canvas.convert("L"))
    return images


def create_volume_page(
    volumes: Iterable[Array],
    voxel_size: Sequence[float] | None,
    title: str,
    size: int,
    frame_interval: float | None = None,
) -> tuple[str, int]:
    """Return a self-contained page that plays volumes (channel, z, y, x), and its height."""
    projections = project_volumes(volumes, MAX_FRAME_COUNT)
    images = render_projections(projections, (1, 1, 1) if voxel_size is None else voxel_size, size)
    caption = "Maximum projections: x-y, with z-y to its right and x-z below it. "
    caption += "{} slices of {}x{} voxels".format(*projections.volume_shape)
    if voxel_size is not None:
        caption += ", each {:.3g} x {:.3g} x {:.3g} µm (z, y, x)".format(*voxel_size)
    if projections.time_point_count > 1:
        caption += f"; {projections.time_point_count} time points"
    if projections.group_size > 1:
        caption += f", shown as the maximum of every {projections.group_size}"
    image_format = "png" if len(images) <= MAX_LOSSLESS_FRAME_COUNT else "jpeg"
    urls = []
    for image in images:
        image.save(buffer := io.BytesIO(), image_format, quality=90)
        urls.append(
            f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
        )
    delay = (frame_interval or DEFAULT_FRAME_INTERVAL) * projections.group_size
    data = {
        "laterFrames": urls[1:],
        "groupSize": projections.group_size,
        "frameInterval": frame_interval,
        "delay": 1000 * float(np.clip(delay, *FRAME_INTERVAL_RANGE)),
    }
    template = (resources.files(__package__) / "volume.html").read_text("utf-8")
    page = Template(template).substitute(
        title=html.escape(title), caption=caption, first_frame=urls[0], data=json.dumps(data)
    )
    return page, images[0].height + CONTROLS_HEIGHT

"""The public `show`: one self-contained page, for a notebook or a file."""

import base64
import html
import io
import json
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib import resources
from string import Template

import numpy as np
from PIL import Image

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import as_light_field, read_view, select_central_views
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.core.validation import check_count
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import resize_image
from lfgmm.io.atomic_write import write_atomically
from lfgmm.io.layouts.mosaic import join_mosaic
from lfgmm.io.record import PathLike
from lfgmm.rendering.focus import locate_subject
from lfgmm.rendering.gamma import resolve_gamma
from lfgmm.visualization.display_range import estimate_display_range, to_rgb8
from lfgmm.visualization.projections import create_volume_page, is_volume, split_time_points

MAX_VIEW_COUNT = 81
MAX_PIXEL_COUNT = 16_000_000  # of one light field on a page
MAX_LOSSLESS_PIXEL_COUNT = 2_000_000
CONTROLS_HEIGHT = 250  # pixels
DISPLAY_SIZE = 512  # pixels, as in viewer.js


@dataclass(frozen=True, repr=False)
class Viewer:
    """The result of `show`. A notebook displays it, and `html` is the whole page."""

    html: str
    height: int

    def __repr__(self) -> str:
        return "<lfgmm viewer: display it in a notebook, or call .save('name.html')>"

    def _repr_html_(self) -> str:
        # An iframe isolates the viewer from other viewers and from the notebook's styles and keys.
        return (
            '<iframe title="Light field" sandbox="allow-scripts" width="100%" '
            f'height="{self.height}" '
            f'style="border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the page to a self-contained file."""
        with write_atomically(path, overwrite) as temporary:
            temporary.write_text(self.html, "utf-8", "replace")


def show(
    lf: Sliceable,
    after: Sliceable | None = None,
    *,
    title: str = "",
    labels: Sequence[str] = ("before", "after"),
    size: int = 512,
    voxel_size: Sequence[float] | None = None,
    gamma: str | None = None,
    icc_profile: bytes | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Viewer:
    """Display a light field: drag to move the viewpoint, and click to focus.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field. Underexposed data is brightened.
    after : array, optional
        A light field with the same grid, to compare with a slider. Its views may be larger.
    title : str
        Displayed above the image.
    labels : (str, str)
        The names of `lf` and `after`.
    size : int
        The maximum height and width of a view. At most the central 81 views are displayed, with
        16 million pixels in all; the page states any reduction.
    voxel_size : (z, y, x), optional
        If `lf` is a volume (z, y, x), its three maximum projections are displayed, at this scale.
        With it, (time, z, y, x) and (time, channel, z, y, x) are series, which the page plays.
    gamma : {"linear", "srgb"}, optional
        As for `refocus`; by default "srgb" for 8-bit colour, and otherwise "linear".
    icc_profile : bytes, optional
        The colour profile of `lf` and `after`, which the browser applies.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    Viewer
        A notebook displays it; ``.save("name.html")`` writes a self-contained file.
    """
    if voxel_size is not None and after is not None:
        raise ValueError("voxel_size= displays one volume, so it excludes after=")
    if voxel_size is not None or (after is None and is_volume(lf)):
        volumes = split_time_points(lf)
        return Viewer(*create_volume_page(volumes, voxel_size, title, check_count(size, "size")))
    tile_executor = TileExecutor(workers, executor, progress)
    sources = [as_light_field(source) for source in (lf, after) if source is not None]
    shape = sources[-1].shape
    _check_comparable(sources[0].shape, shape)
    gamma = resolve_gamma(gamma, sources[0])
    reduced = _read_reduced(sources, check_count(size, "size"))
    analysis = SceneAnalysis(reduced[-1], tile_executor)
    geometry = analysis.geometry
    display_range = estimate_display_range(reduced[-1])
    height, width = reduced[-1].shape[2:4]
    disparity = np.zeros((height, width))
    subject_disparity = 0.0
    if geometry.valid_view_mask.sum() > 1:
        estimate = analysis.estimate
        disparity = estimate.disparity
        reference_view = read_view(reduced[-1], np.array(reduced[-1].shape[:2]) // 2)
        subject_disparity = locate_subject(estimate, reference_view)[1]
    disparity_range = float(disparity.min()) - 0.01, float(disparity.max()) + 0.01
    ordered = [geometry.order.apply(views) for views in reduced]
    data = {
        "shape": ordered[-1].shape[:4],
        "isSrgb": gamma == "srgb",
        "scale": width / shape[3],
        "validViews": geometry.order.apply(geometry.valid_view_mask).ravel().tolist(),
        "subjectDisparity": subject_disparity,
        "disparityRange": disparity_range,
        "disparity": _encode_data_url(to_rgb8(disparity[..., None], disparity_range)),
        "mosaics": [
            _encode_data_url(to_rgb8(join_mosaic(v), display_range), icc_profile) for v in ordered
        ],
    }
    description = _describe_shape(shape)
    if reduced[-1].shape[:4] != shape[:4]:
        description += f", shown as {_describe_shape(reduced[-1].shape)}"
    if display_range != (0, 1):
        description += "; black is {:.3g} and white {:.3g}".format(*display_range)
    names = ("title", "description", "before", "after")
    texts = zip(names, (title, description, *labels), strict=True)
    files = resources.files(__package__)
    page = Template((files / "viewer.html").read_text("utf-8")).substitute(
        {name: html.escape(str(text)) for name, text in texts},
        data=json.dumps(data),
        script=(files / "viewer.js").read_text("utf-8"),
    )
    return Viewer(page, CONTROLS_HEIGHT + DISPLAY_SIZE * height // max(height, width))


def _check_comparable(first: Shape, second: Shape) -> None:
    aspect_ratio_error = abs(math.log(second[2] / second[3] * first[3] / first[2]))
    if first[:2] != second[:2] or aspect_ratio_error > 0.02:
        raise ValueError(
            f"lf and after must have one grid and aspect ratio, got shapes {first} and {second}"
        )


def _read_reduced(sources: list[Sliceable], max_size: int) -> list[Array]:
    """Read the central views of each light field at one size, within the limits of a page."""
    shape = sources[-1].shape
    height, width = shape[2:4]
    max_window_size = max(math.isqrt(MAX_VIEW_COUNT), MAX_VIEW_COUNT // min(shape[:2]))
    windows = [LazySlice(lf, select_central_views(shape, max_window_size)) for lf in sources]
    row_count, column_count = windows[0].shape[:2]
    pixel_count = row_count * column_count * height * width
    scale = min(1, max_size / max(height, width), math.sqrt(MAX_PIXEL_COUNT / pixel_count))
    size = max(1, int(height * scale)), max(1, int(width * scale))
    indices = list(np.ndindex(row_count, column_count))
    stacks = [np.stack([resize_image(read_view(lf, i), size) for i in indices]) for lf in windows]
    return [views.reshape(row_count, column_count, *views.shape[1:]) for views in stacks]


def _describe_shape(shape: Shape) -> str:
    return "{}×{} views of {}×{}".format(*shape[:4])  # noqa: RUF001


def _encode_data_url(pixels: Array, icc_profile: bytes | None = None) -> str:
    image_format = "png" if pixels.size <= 3 * MAX_LOSSLESS_PIXEL_COUNT else "jpeg"
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(
        buffer, image_format, quality=93, subsampling=0, icc_profile=icc_profile
    )
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"

"""The public functions that train the depth CNN. They import PyTorch only when called."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.extras import require_extra
from lfgmm.core.lightfield import as_image, as_light_field, read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_count
from lfgmm.execution.progress import create_progress_bar
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.depth_models import create_model_input
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.networks.superpixels import IMAGE_SIZE, SuperpixelGraph, segment_image
from lfgmm.rendering.depth_maps import resize_nearest, validate_map
from lfgmm.scenes import render
from lfgmm.stereo.estimation import match_reference_view
from lfgmm.stereo.view_selection import select_matching_views

MAX_SOURCE_VIEW_COUNT = 8


def train_depth_network(
    frames: Iterable[tuple[ArrayLike, ArrayLike]],
    *,
    steps: int = 6000,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> DepthNetwork:
    """Train the depth CNN from scratch. This needs the extra ``lfgmm[train]``.

    Parameters
    ----------
    frames : iterable of (photo, depth)
        Each depth map may have a scale of its own. Zero and NaN mean unknown.
    steps : int
        The number of optimizer updates, of 12 frames each.
    rng : int or Generator, optional
        The seed.
    progress : bool, optional
        As for `lfgmm.denoise`.

    Returns
    -------
    DepthNetwork
        Pass it as ``model=``; it has a `save` method.
    """
    require_extra("torch", "train")
    from lfgmm.training.depth_pretraining import pretrain_network

    step_count = check_count(steps, "steps")
    examples = [
        _create_frame_example(*frame)
        for frame in create_progress_bar(None, "segmenting", progress, frames)
    ]
    if not examples:
        raise ValueError("frames is empty; pass at least one photo with its depth")
    return pretrain_network(examples, step_count, _draw_seed(rng), progress)


def fine_tune(
    light_fields: Iterable[Sliceable] | None = None,
    *,
    start: DepthNetwork | None = None,
    steps: int = 500,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> DepthNetwork:
    """Adapt the depth CNN, and the scale of its depth probabilities, to light fields.

    This is the paper's last training step: views are rendered from the reference view alone, and
    compared with the real ones. It needs the extra ``lfgmm[train]``.

    Parameters
    ----------
    light_fields : iterable of arrays, optional
        Similar to the photos that you will convert. By default 20 rendered ones, whose planar
        layers have almost no monocular depth cues.
    start : DepthNetwork, optional
        By default the pretrained one.
    steps, rng, progress
        As for `train_depth_network`.

    Returns
    -------
    DepthNetwork
    """
    require_extra("torch", "train")
    from lfgmm.training.depth_fine_tuning import LightFieldExample, fine_tune_network

    step_count = check_count(steps, "steps")
    if light_fields is None:
        light_fields = (
            render((3, 3), IMAGE_SIZE, disparity=(-2, 2), rng=seed).views for seed in range(20)
        )
    examples = [
        LightFieldExample(*_match_light_field(as_light_field(lf)))
        for lf in create_progress_bar(None, "matching", progress, light_fields)
    ]
    if not examples:
        raise ValueError("light_fields is empty; pass at least one light field")
    start = start or DepthNetwork.shipped()
    return fine_tune_network(start, examples, step_count, _draw_seed(rng), progress)


def _draw_seed(rng: int | np.random.Generator | None) -> int:
    return int(np.random.default_rng(rng).integers(2**31))


def _match_light_field(lf: Sliceable) -> tuple[SuperpixelGraph, Array, Array, Array]:
    """Return the fields of a `LightFieldExample`."""
    statistics = SceneAnalysis(lf)
    geometry = statistics.geometry
    view_indices = np.argwhere(geometry.valid_view_mask)
    if len(view_indices) < 2:
        raise ValueError("a light field for training needs at least two valid views")
    view_offsets = geometry.order.get_view_offsets(lf.shape[:2])[geometry.valid_view_mask]
    selected = select_matching_views(view_offsets, MAX_SOURCE_VIEW_COUNT)
    images = np.stack(
        [
            resize_image(create_model_input(read_view(lf, index), statistics.levels), IMAGE_SIZE)
            for index in view_indices[selected]
        ]
    )
    view_offsets = view_offsets[selected] - view_offsets[selected[0]]
    view_offsets = view_offsets * np.divide(IMAGE_SIZE, lf.shape[2:4])
    disparity = match_reference_view(images, view_offsets, geometry.disparity_range).disparity
    maximum = float(images[0].max()) or 1.0  # by which `segment_image` divides
    return segment_image(images[0]), disparity, images[1:] / maximum, view_offsets[1:]


def _create_frame_example(photo: ArrayLike, depth: ArrayLike) -> tuple[SuperpixelGraph, Array]:
    """Return a frame's graph, and the log depth of each superpixel that is at least half valid."""
    image = as_image(photo, "a training photo")
    levels = SceneAnalysis(image[None, None]).levels
    graph = segment_image(create_model_input(image, levels))
    log_depth = resize_nearest(np.log(validate_map(depth, image.shape, "depth")), IMAGE_SIZE)
    valid_fraction = graph.compute_means(np.isfinite(log_depth))
    means = graph.compute_means(np.nan_to_num(log_depth)) / valid_fraction.clip(0.5)
    graph = graph._replace(image=graph.image.astype(np.float16))
    return graph, np.where(valid_fraction >= 0.5, means, np.nan)

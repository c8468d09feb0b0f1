"""Photographs as the mean of new views across an aperture."""

from functools import partial

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.rendering.shift_and_add import FALLBACK_WEIGHT, shift_view
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.synthesis.renderer import ViewRenderer

SAMPLE_COUNT_RANGE = (32, 256)  # of an aperture; within it, one for each pixel of the widest blur
COARSE_SIZE = 512  # pixels; in larger views, samples beyond the minimum are rendered at this size


def integrate_aperture(
    renderer: ViewRenderer,
    view_offsets: Array,
    weights: Array,
    planes: Array,
    tile_executor: TileExecutor,
) -> Array:
    """Return photographs (plane, y, x, channel), from the first of the samples of an aperture.

    The first source of `renderer` is the reference view. Each sample is rendered once, for all
    planes. Further samples change only low frequencies, so for large views their effect is the
    difference of two coarse photographs. It is 0 where the scene is in focus.
    """
    min_count, max_count = SAMPLE_COUNT_RANGE
    disparity = renderer.disparity_maps[0]
    max_parallax = np.maximum(disparity.max() - planes, planes - disparity.min())
    blur_diameters = np.ptp(view_offsets, axis=0).max() * max_parallax
    counts = np.clip(blur_diameters**2, min_count, max_count).astype(int)
    render = partial(_render_photographs, view_offsets, weights, tile_executor)
    height, width, _ = renderer.view_shape
    factor = get_downsampling_factor((height, width), COARSE_SIZE)
    if factor == 1:
        return render(renderer, planes, counts)
    min_counts = np.full(len(planes), min_count)
    images = render(renderer, planes, min_counts)
    render_coarse = partial(render, renderer.downsample(factor), planes / factor)
    corrections = render_coarse(counts) - render_coarse(min_counts)
    padding = [(0, height % factor), (0, width % factor), (0, 0)]
    for image, correction in zip(images, corrections, strict=True):
        image += np.pad(upsample_bicubic(correction, factor, (0, 1)), padding, "edge")
    return images


def sum_views(
    renderer: ViewRenderer, planes: Array, view_offsets: Array, weights: Array
) -> tuple[Array, Array]:
    """Return what `shift_and_add` would, for new views with `weights` (view, plane)."""
    sums = np.zeros((len(planes), *renderer.view_shape), np.float32)
    weight_sums = np.zeros((*sums.shape[:3], 1), np.float32)
    for view_offset, plane_weights in zip(view_offsets, weights, strict=True):
        if plane_weights.any():
            view = renderer.warp_nearest(view_offset)
        for index in np.flatnonzero(plane_weights):
            shifted, coverage = shift_view(view, planes[index] * view_offset, plane_weights[index])
            sums[index] += shifted
            weight_sums[index] += coverage
    return sums, weight_sums


def smooth_sample_pattern(image: Array, sample_spacing: Array) -> Array:
    """Blur each pixel by half its `sample_spacing` (y, x), so that a highlight is an even disc.

    Only pixels with at least that spacing contribute, so nothing in focus leaks into the blur.
    """
    sigma = 0.7
    while (mask := sample_spacing > 2 * sigma).any() and sigma < max(mask.shape):
        weights = mask.astype(np.float32)
        weight_sums = cv2.GaussianBlur(weights, (0, 0), sigma)
        for plane in np.moveaxis(image, 2, 0):
            blurred = cv2.GaussianBlur(plane * weights, (0, 0), sigma)
            np.divide(blurred, weight_sums, out=plane, where=mask)
        sigma *= 2
    return image


def _render_photographs(
    view_offsets: Array,
    weights: Array,
    tile_executor: TileExecutor,
    renderer: ViewRenderer,
    planes: Array,
    counts: Array,
) -> Array:
    """Average the first ``counts[p]`` samples for ``planes[p]``."""
    diameter = np.ptp(view_offsets, axis=0).max()
    plane_weights = weights[:, None] * (np.arange(len(weights))[:, None] < counts)
    # The reference view covers the pixels that no sample does.
    sums, weight_sums = sum_views(
        renderer, planes, np.zeros((1, 2)), np.full((1, len(planes)), FALLBACK_WEIGHT)
    )
    batch_size = SAMPLE_COUNT_RANGE[0] // 4  # so that every photograph has four jobs or more
    batches = [np.s_[i : i + batch_size] for i in range(0, int(counts.max()), batch_size)]
    job = partial(_sum_batch, renderer, planes, view_offsets, plane_weights)
    for _, (batch_sums, batch_weights) in tile_executor.map_items(job, batches, "focusing"):
        sums += batch_sums
        weight_sums += batch_weights
    sums /= weight_sums
    for image, plane, count in zip(sums, planes.tolist(), counts, strict=True):
        blur_diameters = abs(renderer.disparity_maps[0] - plane) * float(diameter)
        smooth_sample_pattern(image, blur_diameters / float(np.sqrt(count)))
    return sums


def _sum_batch(
    renderer: ViewRenderer, planes: Array, view_offsets: Array, weights: Array, batch: slice
) -> tuple[Array, Array]:
    return sum_views(renderer, planes, view_offsets[batch], weights[batch])

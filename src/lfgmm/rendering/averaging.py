"""Photographs as the mean of new views across an aperture."""

from functools import partial

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.projection import (
    OCCLUSION_TOLERANCE,
    Projection,
    project_disparity,
    sample_other_view,
)
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.synthesis.renderer import ViewRenderer
from lfgmm.synthesis.warping import warp_source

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

    The first source of `renderer` is the reference view, at offset 0, and all have one exposure.
    Further samples change only low frequencies, so for large views their effect is the difference
    of two coarse photographs. It is 0 where the scene is in focus.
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


def render_sample(renderer: ViewRenderer, plane: float, view_offset: Array) -> Array:
    """Return the view (y, x, channel) at `view_offset`, shifted to align the disparity `plane`.

    Parallax and shift are one warp of the reference view, so a point in focus is not interpolated,
    and is not blurred by the registration errors of other sources. Those fill the disocclusions.
    """
    projection = project_disparity(renderer.disparity_maps[0] - np.float32(plane), view_offset)
    view = warp_source(renderer.splines[0], projection.coordinates)
    if len(renderer.splines) > 1:
        _fill_disocclusions(view, projection, renderer, plane, view_offset)
    return view


def _fill_disocclusions(
    view: Array, projection: Projection, renderer: ViewRenderer, plane: float, view_offset: Array
) -> None:
    """Replace the pixels of `view` that the reference view hides and another source shows."""
    index = select_nearest_views(renderer.positions[1:], view_offset, 1)[0] + 1
    position = renderer.calibration.positions[index]
    # The projection closes the hole behind a thin object as a crack, with that object's pixels.
    sampled = sample_other_view(renderer.disparity_maps[0], projection.disparity, -view_offset)
    parallax = (sampled - plane - projection.disparity) * float(abs(view_offset).max() or 1)
    is_hidden = ~projection.visibility_mask | (parallax > OCCLUSION_TOLERANCE)
    pixels = np.array(np.divmod(np.flatnonzero(is_hidden), view.shape[1]))
    defocus = projection.disparity[*pixels]
    shift = renderer.calibration.translations[index] - plane * position
    coordinates = pixels + np.outer(view_offset - position, defocus) + shift[:, None]
    nearest = np.rint(coordinates).astype(np.intp)
    clipped = nearest.clip(0, np.array(view.shape[:2])[:, None] - 1)
    occluder_distance = renderer.disparity_maps[index][*clipped] - plane - defocus
    is_visible = occluder_distance * abs(view_offset - position).max() <= OCCLUSION_TOLERANCE
    is_visible &= (nearest == clipped).all(0)
    coordinates = np.ascontiguousarray(coordinates[:, None, is_visible], np.float32)
    view[*pixels[:, is_visible]] = warp_source(renderer.splines[index], coordinates)[0]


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
    batch_size = SAMPLE_COUNT_RANGE[0] // 4  # so that every photograph has four jobs or more
    images = np.zeros((len(planes), *renderer.view_shape), np.float32)
    for image, plane, count in zip(images, planes.tolist(), counts, strict=True):
        indices = np.flatnonzero(weights[:count])
        if not indices.size:  # no sample is within the aperture's weights
            image += render_sample(renderer, plane, np.zeros(2))
            continue
        batches = np.split(indices, range(batch_size, len(indices), batch_size))
        job = partial(_sum_batch, renderer, plane, view_offsets, weights / weights[:count].sum())
        for _, batch_sum in tile_executor.map_items(job, batches, "focusing"):
            image += batch_sum
        blur_diameters = abs(renderer.disparity_maps[0] - plane) * float(diameter)
        smooth_sample_pattern(image, blur_diameters / float(np.sqrt(count)))
    return images


def _sum_batch(
    renderer: ViewRenderer, plane: float, view_offsets: Array, weights: Array, indices: Array
) -> Array:
    total = np.zeros(renderer.view_shape, np.float32)
    for index in indices:
        total += float(weights[index]) * render_sample(renderer, plane, view_offsets[index])
    return total

"""Photographs through an aperture wider than the grid, rendered from the reference disparity.

The reference view is warped to viewpoints across the aperture with a z-buffer, so an object in
focus occludes a blurred background with a sharp edge, and a blurred object is translucent at its
rim. Hidden background is mirrored from the visible one.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.gamma import decode_gamma
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.stereo.views import estimate_detail_level, warp_backward
from lfgmm.synthesis.renderer import ViewRenderer

FUSED_VIEW_COUNT = 25
OUTLIER_SCALE = 6  # difference from the reference view, in detail levels, that halves a weight
MIN_SAMPLE_COUNT = 32
MAX_SAMPLE_COUNT = 256
SAMPLES_PER_JOB = 8


def render_defocus(analysis: SceneAnalysis, planes: Array, aperture: Aperture, gamma: str) -> Array:
    """Return photographs (plane, y, x, channel) in linear light."""
    image = decode_gamma(fuse_views(analysis), gamma)
    disparity = analysis.disparity
    origin = np.zeros((1, 2))
    gains = np.ones((1, image.shape[2]))
    rig = Calibration(origin, origin, gains, 0 * gains, analysis.geometry.disparity_range)
    # A dilated outline would be a sharp fringe of background around an object in focus.
    renderer = ViewRenderer.create(image[None], origin, rig, {0: disparity}, dilate_outlines=False)
    images = []
    for plane in planes.tolist():
        blur_diameters = 2 * aperture.radius * abs(disparity - plane)
        count = int(np.clip(blur_diameters.max() ** 2, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT))
        positions, weights = aperture.sample_positions(count)
        if not weights.any():  # sparse weights that all samples miss
            weights[0] = 1
        view_offsets = analysis.order.to_view_offsets(positions - aperture.centre)
        indices = np.flatnonzero(weights)
        batches = np.split(indices, range(SAMPLES_PER_JOB, len(indices), SAMPLES_PER_JOB))
        focused = renderer.stabilize(plane, origin[0])
        job = partial(_sum_batch, focused, view_offsets, weights / weights.sum())
        results = analysis.tile_executor.map_items(job, batches, "defocusing")
        mean = sum((batch_sum for _, batch_sum in results), np.zeros_like(image))
        images.append(smooth_sample_pattern(mean, blur_diameters / np.sqrt(count)))
    return np.stack(images)


def fuse_views(analysis: SceneAnalysis) -> Array:
    """Average the central views along the disparity: an image (y, x, channel) with little noise.

    It takes a fraction of the time of `all_in_focus`, and has the noise of an aperture of 1.
    """
    mask = analysis.geometry.valid_view_mask
    view_offsets = analysis.order.get_view_offsets(mask.shape)[mask]
    grid_indices = np.argwhere(mask)
    disparity = analysis.disparity

    def warp_view(index: int) -> Array:
        view = read_view(analysis.lf, grid_indices[index])
        return warp_backward(view, disparity, view_offsets[index], np.zeros(2))

    nearest, *others = select_nearest_views(view_offsets, np.zeros(2), FUSED_VIEW_COUNT).tolist()
    reference_view = warp_view(nearest)
    scale = OUTLIER_SCALE * estimate_detail_level(reference_view)
    total = reference_view.copy()
    weight_sum = np.ones_like(disparity)
    for index in others:
        warped = warp_view(index)
        weights = 1 / (1 + (to_grey(abs(warped - reference_view)) / scale).clip(0, 1e4) ** 4)
        weights *= ~compute_occlusion_mask(disparity, view_offsets[index])
        total += weights[..., None] * warped
        weight_sum += weights
    return total / weight_sum[..., None]


def sum_views(renderer: ViewRenderer, view_offsets: Array, weights: Array) -> Array:
    """Return the weighted sum of the views at `view_offsets`, each from its nearest source."""
    total = np.zeros(renderer.view_shape, np.float32)
    for view_offset, weight in zip(view_offsets, weights.tolist(), strict=True):
        if weight:
            total += weight * renderer.render(view_offset, source_count=1)
    return total


def smooth_sample_pattern(image: Array, sample_spacing: Array) -> Array:
    """Blur each pixel by half its `sample_spacing` (y, x), so that a highlight is an even disc.

    Only pixels with at least that spacing contribute, so nothing in focus leaks into the blur.
    """
    sigma = 0.7
    while (mask := sample_spacing > 2 * sigma).any() and sigma < max(mask.shape):
        weights = mask[..., None].astype(np.float32)
        blurred = ndimage.gaussian_filter(np.dstack([image * weights, weights]), sigma, axes=(0, 1))
        image[mask] = blurred[mask, :-1] / blurred[mask, -1:]
        sigma *= 2
    return image


def _sum_batch(renderer: ViewRenderer, view_offsets: Array, weights: Array, batch: Array) -> Array:
    return sum_views(renderer, view_offsets[batch], weights[batch])

"""Photographs through an aperture wider than the grid, rendered from one view and its disparity.

The view is warped to viewpoints across the aperture with a z-buffer, so an object in focus occludes
a blurred background with a sharp edge, and a blurred object is translucent at its rim. Hidden
background is mirrored from the visible one.
"""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import MIN_WINDOW_SIZE
from lfgmm.imaging.colour import to_grey
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.averaging import SAMPLE_COUNT_RANGE, integrate_aperture
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.projection import compute_occlusion_mask, project_disparity
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.stereo.views import estimate_detail_level, warp_backward
from lfgmm.synthesis.renderer import ViewRenderer
from lfgmm.synthesis.warping import fit_splines, warp_source

OUTLIER_SCALE = 6  # difference from the reference view, in detail levels, that halves a weight
# The variance of white noise in a window rarely exceeds this multiple of its quantile. The quantile
# is low because most windows of a real capture also contain registration errors.
RESIDUAL_WINDOW_SIZE = 5
NOISE_QUANTILE = 0.1
MAX_NOISE_VARIANCE_RATIO = 2


def render_defocus(analysis: SceneAnalysis, planes: Array, aperture: Aperture, gamma: str) -> Array:
    """Return photographs (plane, y, x, channel) in linear light."""
    image = decode_gamma(fuse_views(analysis), gamma)
    positions, weights = aperture.sample_positions(SAMPLE_COUNT_RANGE[1])
    samples = analysis.order.to_view_offsets(positions - aperture.centre), weights
    return np.stack(
        [
            blur_by_depth(image, analysis.disparity - plane, analysis.tile_executor, samples)
            for plane in planes.tolist()
        ]
    )


def blur_by_depth(
    image: Array,
    blur_radius: Array,
    tile_executor: TileExecutor,
    samples: tuple[Array, Array] | None = None,
) -> Array:
    """Defocus `image` (y, x, channel), which is in linear light.

    `blur_radius` (y, x) is in pixels: 0 in focus, positive in front of that, and negative behind.
    `samples` are the offsets and weights of an aperture; by default a disc of radius 1.
    """
    if samples is None:
        disc = Aperture((3, 3), 1, "disc")
        positions, weights = disc.sample_positions(SAMPLE_COUNT_RANGE[1])
        samples = positions - disc.centre, weights
    origin = np.zeros((1, 2))
    calibration = Calibration.create_nominal(origin, image.shape[2], (0, 0))
    renderer = ViewRenderer.create(image[None], origin, calibration, {0: blur_radius})
    view_offsets, weights = samples
    return integrate_aperture(renderer, view_offsets, weights, np.zeros(1), tile_executor)[0]


def fuse_views(analysis: SceneAnalysis) -> Array:
    """Average the central views along the disparity: an image (y, x, channel) with little noise.

    It takes a fraction of the time of `all_in_focus`, and has the noise of an aperture of 1.
    """
    mask = analysis.valid_view_mask
    view_offsets = analysis.order.get_view_offsets(mask.shape)[mask]
    grid_indices = np.argwhere(mask)
    indices = select_nearest_views(view_offsets, np.zeros(2), MIN_WINDOW_SIZE**2)
    views = (read_view(analysis.lf, grid_indices[index]) for index in indices)
    return average_along_disparity(views, view_offsets[indices], analysis.disparity)


def denoise_reference_source(renderer: ViewRenderer, gamma: str) -> ViewRenderer:
    """Replace the first source by the mean of all sources, warped to offset 0.

    Misregistered sources would blur it, so the change is limited to the variance of the noise.
    """
    positions = renderer.calibration.positions
    disparity = project_disparity(renderer.disparity_maps[0], -positions[0]).disparity
    pixels = np.indices(disparity.shape, np.float32)
    views = [
        encode_gamma(warp_source(renderer.splines[index], pixels + shift[:, None, None]), gamma)
        for index, shift in enumerate(renderer.calibration.translations.astype(np.float32))
    ]
    image = warp_backward(views[0], disparity, positions[0], np.zeros(2))
    residual = average_along_disparity(views, positions, disparity) - image
    variance = cv2.blur(to_grey((residual / renderer.span) ** 2), (RESIDUAL_WINDOW_SIZE,) * 2)
    max_variance = MAX_NOISE_VARIANCE_RATIO * np.quantile(variance, NOISE_QUANTILE)
    image += residual * (max_variance / variance.clip(max(max_variance, 1e-30)))[..., None]
    return replace(
        renderer,
        splines=renderer.splines | {0: fit_splines(decode_gamma(image, gamma))},
        disparity_maps=renderer.disparity_maps | {0: disparity},
    )


def average_along_disparity(views: Iterable[Array], view_offsets: Array, disparity: Array) -> Array:
    """Warp `views` to offset 0, and average those that agree with the first."""
    warped_views = (
        warp_backward(view, disparity, offset, np.zeros(2))
        for view, offset in zip(views, view_offsets, strict=True)
    )
    reference_view = next(warped_views)
    scale = OUTLIER_SCALE * estimate_detail_level(reference_view)
    total = reference_view.copy()
    weight_sum = np.ones_like(disparity)
    for warped, offset in zip(warped_views, view_offsets[1:], strict=True):
        weights = 1 / (1 + (to_grey(abs(warped - reference_view)) / scale).clip(0, 1e4) ** 4)
        weights *= ~compute_occlusion_mask(disparity, offset)
        total += weights[..., None] * warped
        weight_sum += weights
    return total / weight_sum[..., None]

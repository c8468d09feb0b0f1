"""A camera that moves within or beyond the grid, and holds one plane still."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array
from lfgmm.execution.resources import JOB_BYTES
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.averaging import SAMPLE_COUNT_RANGE
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.rendering.shift_and_add import FALLBACK_WEIGHT, shift_view
from lfgmm.stereo.calibration import calibrate_views
from lfgmm.stereo.exposure import fit_exposure
from lfgmm.stereo.view_selection import select_matching_views, select_nearest_views
from lfgmm.synthesis.renderer import ViewRenderer, match_sources

# Up to this parallax between neighbouring views, in pixels, blending them shows no copies. It needs
# no disparity, so it is also right for reflections and for transparent specimens.
MAX_BLEND_PARALLAX = 1.0
BLEND_VARIANCE = 0.2  # view steps squared: the least at which sharpness does not pulse with motion
MAX_AMPLITUDE = 8  # grid widths
LENSLET_GRID_SIZE = 10  # views; from here on, the outer quarter is assumed to be vignetted


def get_motion_range(analysis: SceneAnalysis) -> tuple[Array, Array]:
    """Return the centre of the grid and its usable half extent, as view offsets (dy, dx)."""
    view_offsets = analysis.order.get_view_offsets(analysis.lf.shape[:2]).reshape(-1, 2)
    half_extent = np.ptp(view_offsets, axis=0) / 2
    if 2 * half_extent.min() + 1 >= LENSLET_GRID_SIZE:
        half_extent *= 0.75
    return view_offsets.mean(0), half_extent


def create_renderer(analysis: SceneAnalysis, gamma: str, is_moving: bool) -> ViewRenderer:
    """Match the central view and the four outermost valid ones. The renderer returns linear light.

    All sources get the exposure of the central one. A camera that `is_moving` shows single views,
    so it also gets the four sources between the outermost ones.
    """
    mask = analysis.valid_view_mask
    positions = analysis.order.get_view_offsets(mask.shape)[mask]
    selected = select_matching_views(positions, 8 if is_moving else 4)
    positions = positions[selected]
    images = np.stack([read_view(analysis.lf, index) for index in np.argwhere(mask)[selected]])
    normalized = analysis.normalization.apply(images)
    calibration = calibrate_views(normalized, positions, analysis.geometry.disparity_range)
    maps = match_sources(normalized, positions, calibration, analysis.tile_executor, positions)
    images = analysis.normalization.invert_in_place(calibration.equalize(normalized))
    gains = np.ones_like(calibration.gains)
    calibration = calibration._replace(gains=gains, biases=0 * gains)
    return ViewRenderer.create(decode_gamma(images, gamma), positions, calibration, maps)


def render_camera_path(
    analysis: SceneAnalysis, view_offsets: Array, plane: float, aperture: Aperture, gamma: str
) -> Iterator[Array]:
    """Yield the images (y, x, channel) from `view_offsets` (frame, 2), at constant exposure.

    Points at disparity `plane` are in focus, and stay where they are in the reference view.
    """
    gamma = gamma if aperture.radius else "linear"  # a pinhole averages nothing
    grid_offsets = analysis.order.get_view_offsets(analysis.lf.shape[:2]).reshape(-1, 2)
    is_inside = aperture.size <= 1 and bool(
        (view_offsets >= grid_offsets.min(0) - 1e-6).all()
        and (view_offsets <= grid_offsets.max(0) + 1e-6).all()
    )
    parallax = abs(np.subtract(analysis.depth_range, plane)).max()
    if not analysis.has_parallax or (is_inside and parallax <= MAX_BLEND_PARALLAX):
        images = _blend_input_views(analysis, view_offsets, plane, aperture.radius, gamma)
    else:
        renderer = create_renderer(analysis, gamma, is_moving=True)
        job = partial(_render_frame, renderer.stabilize(plane, np.zeros(2)), aperture)
        results = analysis.tile_executor.map_items(job, list(view_offsets), "rendering")
        images = (image for _, image in results)
    return (encode_gamma(image, gamma) for image in images)


def _render_frame(renderer: ViewRenderer, aperture: Aperture, view_offset: Array) -> Array:
    if not aperture.radius:
        return renderer.render(view_offset)
    positions, weights = aperture.sample_positions(SAMPLE_COUNT_RANGE[0])
    view_offsets = view_offset + positions - aperture.centre
    image = np.zeros(renderer.view_shape, np.float32)
    for index in np.flatnonzero(weights):
        image += float(weights[index] / weights.sum()) * renderer.warp_nearest(view_offsets[index])
    return image


def _blend_input_views(
    analysis: SceneAnalysis, view_offsets: Array, plane: float, radius: float, gamma: str
) -> Iterator[Array]:
    """Average the input views with a biweight kernel, of the variance of a disc of `radius`."""
    mask = analysis.valid_view_mask
    grid_indices = np.argwhere(mask)
    positions = analysis.order.get_view_offsets(mask.shape)[mask]

    def read_shifted_view(index: int) -> tuple[Array, Array]:
        return shift_view(read_view(analysis.lf, grid_indices[index]), plane * positions[index])

    reference_view, _ = read_shifted_view(select_nearest_views(positions, np.zeros(2), 1)[0])
    stride = max(1, min(reference_view.shape[:2]) // 100)  # enough pixels for two moments
    subset = np.s_[::stride, ::stride]

    @lru_cache(max(9, int(JOB_BYTES) // reference_view.nbytes))
    def prepare_view(index: int) -> tuple[Array, Array]:
        view, coverage = read_shifted_view(index)
        is_covered = coverage[subset][..., 0] > 0
        gain, bias = fit_exposure(view[subset], reference_view[subset], is_covered)
        return decode_gamma(view * gain + bias, gamma) * coverage, coverage

    fallback = FALLBACK_WEIGHT * decode_gamma(reference_view, gamma)
    squared_support = 8 * (BLEND_VARIANCE + radius**2 / 4)
    for view_offset in view_offsets:
        distances = ((positions - view_offset) ** 2).sum(1)
        weights = (1 - (distances - distances.min()) / squared_support).clip(0) ** 2
        total = fallback.copy()
        weight_sum = np.full((*total.shape[:2], 1), FALLBACK_WEIGHT, np.float32)
        for index in np.flatnonzero(weights).tolist():
            view, coverage = prepare_view(index)
            total += float(weights[index]) * view
            weight_sum += float(weights[index]) * coverage
        yield total / weight_sum

"""A camera that moves within or beyond the grid, and holds one plane still."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.defocus import sum_views
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.rendering.shift_and_add import shift_and_add
from lfgmm.stereo.calibration import calibrate_views
from lfgmm.stereo.exposure import fit_exposure
from lfgmm.stereo.view_selection import select_matching_views, select_nearest_views
from lfgmm.synthesis.grids import match_sources
from lfgmm.synthesis.renderer import ViewRenderer

# Up to this parallax between neighbouring views, in pixels, blending them shows no copies. It needs
# no disparity, so it is also right for reflections and for transparent specimens.
MAX_BLEND_PARALLAX = 1.0
BLEND_VARIANCE = 0.2  # view steps squared: the least at which sharpness does not pulse with motion
MIN_BLEND_WEIGHT = 0.005  # relative to the nearest view
MAX_AMPLITUDE = 8  # grid widths
CACHE_BYTES = 2**29
SOURCE_COUNT = 9
APERTURE_SAMPLE_COUNT = 32
LENSLET_GRID_SIZE = 10  # views; from here on, the outer quarter is assumed to be vignetted


def get_motion_range(analysis: SceneAnalysis) -> tuple[Array, Array]:
    """Return the centre of the grid and its usable half extent, as view offsets (dy, dx)."""
    view_offsets = analysis.order.get_view_offsets(analysis.lf.shape[:2]).reshape(-1, 2)
    half_extent = np.ptp(view_offsets, axis=0) / 2
    if 2 * half_extent.min() + 1 >= LENSLET_GRID_SIZE:
        half_extent *= 0.75
    return view_offsets.mean(0), half_extent


def create_renderer(
    analysis: SceneAnalysis, max_source_count: int, gamma: str, equalize: bool
) -> ViewRenderer:
    """Match the central and widely spaced valid views. The renderer returns linear light.

    With `equalize`, all sources get the exposure of the central one.
    """
    mask = analysis.valid_view_mask
    view_offsets = analysis.order.get_view_offsets(mask.shape)[mask]
    selected = select_matching_views(view_offsets, max_source_count - 1)
    view_offsets = view_offsets[selected]
    images = np.stack([read_view(analysis.lf, index) for index in np.argwhere(mask)[selected]])
    disparity_range = analysis.geometry.disparity_range
    normalized = analysis.normalization.apply(images)
    rig = calibrate_views(normalized, view_offsets, disparity_range)
    maps = match_sources(normalized, view_offsets, rig, analysis.tile_executor)
    if equalize:
        images = analysis.normalization.invert_in_place(rig.equalize(normalized))
    rig = rig._replace(gains=np.ones_like(rig.gains), biases=np.zeros_like(rig.biases))
    return ViewRenderer.create(decode_gamma(images, gamma), view_offsets, rig, maps)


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
        renderer = create_renderer(analysis, SOURCE_COUNT, gamma, equalize=True)
        job = partial(_render_frame, renderer.stabilize(plane, np.zeros(2)), aperture)
        results = analysis.tile_executor.map_items(job, list(view_offsets), "rendering")
        images = (image for _, image in results)
    return (encode_gamma(image, gamma) for image in images)


def _render_frame(renderer: ViewRenderer, aperture: Aperture, view_offset: Array) -> Array:
    if not aperture.radius:
        return renderer.render(view_offset)
    positions, weights = aperture.sample_positions(APERTURE_SAMPLE_COUNT)
    return sum_views(renderer, view_offset + positions - aperture.centre, weights / weights.sum())


def _blend_input_views(
    analysis: SceneAnalysis, view_offsets: Array, plane: float, radius: float, gamma: str
) -> Iterator[Array]:
    """Average the input views with Gaussian weights, of the variance of a disc of `radius`."""
    mask = analysis.valid_view_mask
    grid_indices = np.argwhere(mask)
    source_offsets = analysis.order.get_view_offsets(mask.shape)[mask]
    height, width = analysis.lf.shape[2:4]

    def shift_view(index: int) -> tuple[Array, Array]:
        """Return a view that is 0 outside its frame, and its coverage."""
        view = read_view(analysis.lf, grid_indices[index])[None, None]
        dy, dx = -plane * source_offsets[index].reshape(2, 1, 1)
        shifted, coverage = shift_and_add(view, np.ones((1, 1)), dy, dx, np.s_[0:height, 0:width])
        return shifted[0], coverage[0]

    reference_view, _ = shift_view(select_nearest_views(source_offsets, np.zeros(2), 1)[0])
    stride = max(1, min(height, width) // 100)  # enough pixels for two moments
    subset = np.s_[::stride, ::stride]

    @lru_cache(max(9, CACHE_BYTES // (2 * reference_view.nbytes)))
    def prepare_view(index: int) -> tuple[Array, Array]:
        view, coverage = shift_view(index)
        gain, offset = fit_exposure(
            view[subset], reference_view[subset], coverage[subset][..., 0] > 0
        )
        return decode_gamma(view * gain + offset, gamma) * coverage, coverage

    fallback_weight = MIN_BLEND_WEIGHT**2  # fills pixels that the nearest views do not cover
    fallback = fallback_weight * decode_gamma(reference_view, gamma)
    for view_offset in view_offsets:
        distances = ((source_offsets - view_offset) ** 2).sum(1)
        weights = np.exp((distances.min() - distances) / (2 * BLEND_VARIANCE + radius**2 / 2))
        total = fallback.copy()
        weight_sum = np.full((height, width, 1), fallback_weight, np.float32)
        for index in np.flatnonzero(weights > MIN_BLEND_WEIGHT).tolist():
            view, coverage = prepare_view(index)
            total += float(weights[index]) * view
            weight_sum += float(weights[index]) * coverage
        yield total / weight_sum

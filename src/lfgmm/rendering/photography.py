"""Photographs that need denoising or super-resolution."""

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import MAX_WINDOW_SIZE, Selection
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.operators import Downsample, Identity
from lfgmm.rendering.aperture import Aperture
from lfgmm.restoration.denoising import solve_denoising
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.super_resolution import solve_upsampling


def render_all_in_focus(
    lf: Sliceable,
    scale: int,
    tile_executor: TileExecutor,
    analysis: SceneAnalysis | None = None,
) -> Array:
    """Return the reference view (y, x[, channel]), denoised and super-resolved by `scale`."""
    window = LazySlice(lf, select_central_views(lf.shape, MAX_WINDOW_SIZE))
    row_count, column_count, height, width, *channels = window.shape
    if scale == 1:
        out = np.empty(window.shape, np.float32)
        solve_denoising(InverseProblem(window, Identity(out.shape), None, None, out, tile_executor))
        return out[row_count // 2, column_count // 2].copy()
    image_shape = (height * scale, width * scale, *channels)
    check_allocation_size(image_shape, f"scale={scale}")
    operator = Downsample((row_count, column_count, *image_shape), scale, "box")
    selection = Selection((row_count, column_count), select_central_views(window.shape, 1))
    out = np.empty((1, 1, *image_shape), np.float32)
    if window.shape != tuple(lf.shape):  # `analysis` describes all views of `lf`
        analysis = None
    solve_upsampling(
        InverseProblem(window, operator, None, None, out, tile_executor, selection, analysis)
    )
    return out[0, 0]


def upscale_focal_stack(
    images: Array, analysis: SceneAnalysis, planes: Array, aperture: Aperture, scale: int
) -> Array:
    """Enlarge `images` (plane, y, x, channel), with super-resolved detail where in focus."""
    sharp = render_all_in_focus(analysis.lf, scale, analysis.tile_executor, analysis)
    sharp = np.atleast_3d(sharp)
    images = upsample_bicubic(images, scale, (1, 2))
    for image, plane in zip(images, planes.tolist(), strict=True):
        blur_radius = (analysis.disparity - plane) * aperture.radius
        in_focus = upsample_bicubic(np.exp(-2 * blur_radius**2), scale, (0, 1)).clip(0, 1)
        image += in_focus[..., None] * (sharp - image)
    return images

"""A plane sweep with integer shifts: fast, robust to noise, and precise enough to shear patches.

The stored denoising and super-resolution networks were trained on its output.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import average_blocks

# These constants were tuned on the eight benchmark scenes.
WINDOW_SIZE = 7  # pixels over which the cost is averaged
MAX_CANDIDATE_COUNT = 96
MIN_PYRAMID_SIZE = 28  # pixels
MAX_SPARSE_DIFFERENCE = 0.1  # between adjacent pixels: its upper quartile over its RMS
PRIOR_WEIGHT = 0.1  # in view pairs, of the cost of unrelated images


@dataclass(frozen=True)
class CostVolume:
    """The variance across views at each candidate disparity.

    `costs` is (candidate, y, x) in the frame of the view with offset zero, extended by `margin` on
    all sides so that it also covers what is visible only in the other views.
    """

    candidates: Array
    costs: Array
    margin: int

    def get_best_disparity(self, y: Array, x: Array, view_offset: Array) -> Array:
        """Return the disparity of minimum cost at pixels (y, x) of the view at `view_offset`."""
        return self.candidates[self.get_costs(y, x, view_offset).argmin(0)]

    def get_costs(self, y: Array, x: Array, view_offset: Array) -> Array:
        """Return the costs (candidate, pixel) at pixels (y, x), for one view offset or one each."""
        shifts = self.margin + compute_integer_shifts(self.candidates, view_offset.reshape(-1, 2))
        _, height, width = self.costs.shape
        rows = (y + shifts[..., 0]).clip(0, height - 1)
        columns = (x + shifts[..., 1]).clip(0, width - 1)
        planes = np.arange(len(self.candidates))[:, None]
        return self.costs[planes, rows, columns]

    def get_disparity_map(self, view_offset: Array) -> Array:
        """Return the disparity of minimum cost (y, x) in the whole view at `view_offset`."""
        corners = self.margin + compute_integer_shifts(self.candidates, view_offset[None])[:, 0]
        height, width = (length - 2 * self.margin for length in self.costs.shape[1:])
        disparity = np.zeros((height, width), np.float32)
        min_cost = np.full((height, width), np.inf, np.float32)
        for candidate, plane, (y, x) in zip(self.candidates, self.costs, corners, strict=True):
            cost = plane[y : y + height, x : x + width]
            disparity[cost < min_cost] = candidate
            np.minimum(min_cost, cost, out=min_cost)
        return disparity


def compute_integer_shifts(disparities: Array, view_offsets: Array) -> Array:
    """Return the rounded parallax (disparity, view, 2) of the views at `view_offsets`."""
    return np.rint(disparities[:, None, None] * view_offsets).astype(np.intp)


def sweep_planes(
    grey: Array, view_offsets: Array, disparity_range: tuple[float, float]
) -> CostVolume:
    """Compute the variance across views (view, y, x) for the disparities in `disparity_range`."""
    detail = _normalize_detail(grey)
    is_sparse = _is_sparse(grey)
    moments = np.stack([np.ones_like(detail), detail, detail**2], 1)
    candidates = _list_candidates(disparity_range, float(abs(view_offsets).max()))
    shifts = compute_integer_shifts(candidates, view_offsets)
    margin = int(abs(shifts).max())
    height, width = grey.shape[1:]
    costs = np.empty((len(candidates), height + 2 * margin, width + 2 * margin), np.float32)
    for cost, corners in zip(costs, shifts + margin, strict=True):
        sums = np.zeros((3, *cost.shape), np.float32)
        for view, (y, x) in zip(moments, corners, strict=True):
            sums[:, y : y + height, x : x + width] += view
        count = np.maximum(sums[0], 1)
        # Where fewer than two views overlap, the cost tends to 1, that of unrelated images.
        cost[:] = ndimage.uniform_filter(sums[2] - sums[1] ** 2 / count, WINDOW_SIZE) + PRIOR_WEIGHT
        # A wrong disparity moves a sparse object out of all but one view, lowering the variance.
        # The variance relative to the energy has no such minimum.
        expected = sums[2] * (1 - 1 / count) if is_sparse else count - 1
        cost /= ndimage.uniform_filter(expected, WINDOW_SIZE) + PRIOR_WEIGHT
    return CostVolume(candidates, costs, margin)


def _is_sparse(grey: Array) -> bool:
    """Tell whether views (view, y, x) show a few small objects on a constant background."""
    differences = abs(np.diff(grey[:, :: grey.shape[1] // 32 + 1]))
    if not differences.size:
        return False
    scale = np.sqrt(np.mean(np.square(differences, dtype=np.float64)))
    return bool(np.quantile(differences, 0.75) < MAX_SPARSE_DIFFERENCE * scale)


def _normalize_detail(grey: Array) -> Array:
    """Band-pass filter views, clip their outliers and scale them to variance 1."""
    # The low-pass suppresses noise, and the high-pass vignetting and flicker.
    detail = np.empty(grey.shape, np.float32)
    for index, view in enumerate(grey):
        precise = view.astype(float)  # the difference of two means loses the digits of an offset
        low_pass = cv2.GaussianBlur(precise, (3, 3), 0.6, borderType=cv2.BORDER_REFLECT)
        detail[index] = low_pass - cv2.blur(precise, (21, 21), borderType=cv2.BORDER_REFLECT)
    sample = abs(detail[:, :: grey.shape[1] // 16 + 1])
    bound = 3 * float(np.quantile(sample, 0.995)) or float(abs(detail).max()) or 1.0
    np.clip(detail, -bound, bound, out=detail)
    detail /= np.float32(bound)
    detail /= max(float(detail.std()), 1e-30)
    return detail


def _list_candidates(disparity_range: tuple[float, float], max_offset: float) -> Array:
    """Space candidates by a pixel in the outermost view. The smallest is first, so wins ties."""
    if not max_offset:
        return np.zeros(1)
    low, high = disparity_range
    spacing = max(1 / max_offset, (high - low) / MAX_CANDIDATE_COUNT)
    values = np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1) * spacing
    return values[np.argsort(abs(values), kind="stable")]


def estimate_disparity_range(grey: Array, view_offsets: Array) -> tuple[float, float]:
    """Find the minimum and maximum disparity in views (view, y, x), from coarse to fine.

    The search starts from a parallax of a third of the view size in the outermost view. While no
    level matches better than noise does, the range stays within 1.5 pixels of zero.
    """
    max_offset = float(abs(view_offsets).max())
    if not max_offset or len(grey) < 2:
        return 0.0, 0.0
    pyramid = [grey]
    while min(pyramid[-1].shape[1:]) >= 2 * MIN_PYRAMID_SIZE:
        pyramid.append(average_blocks(pyramid[-1], 2))
    high = min(pyramid[-1].shape[1:]) / 3 / max_offset
    low = -high
    margin = 1.5 / max_offset
    finest_level = min(1, len(pyramid) - 1)  # the full size would cost most and add least
    has_texture = min(grey.shape[1:]) < 2 * WINDOW_SIZE  # too few windows for a test
    for level in pyramid[finest_level:][::-1]:
        cost_volume = sweep_planes(level, view_offsets, (low, high))
        costs = _crop_margin(cost_volume)
        # In sparse data, different objects coincide in a few views at many blank pixels.
        weights = (1 - costs.min(0) / costs.mean(0)) ** (8 if _is_sparse(level) else 2) + 1e-9
        if not has_texture:
            noise = np.random.default_rng(0).standard_normal(level[:, :48, :48].shape, np.float32)
            noise_costs = _crop_margin(sweep_planes(noise, view_offsets, (low, high)))
            weights *= _find_textured_pixels(costs, noise_costs)
            has_texture = bool(weights.any())
        low = high = 0.0
        if has_texture:
            disparities = cost_volume.candidates[costs.argmin(0)]
            low, high = np.quantile(
                disparities, [0.005, 0.995], weights=weights, method="inverted_cdf"
            ).tolist()
        low, high = 2 * low - margin, 2 * high + margin
    return (low, high) if finest_level else (low / 2, high / 2)


def _crop_margin(cost_volume: CostVolume) -> Array:
    _, height, width = cost_volume.costs.shape
    margin = cost_volume.margin
    return cost_volume.costs[:, margin : height - margin, margin : width - margin]


def _find_textured_pixels(costs: Array, noise_costs: Array) -> Array:
    """Mark the pixels whose costs (candidate, y, x) differ significantly from those of noise."""
    ratio, noise_ratio = (volume.min(0) / volume.mean(0) for volume in (costs, noise_costs))
    energy, noise_energy = (
        volume.mean(0) / np.quantile(volume.min(0), 0.25) for volume in (costs, noise_costs)
    )
    is_textured = (ratio < 0.7 * noise_ratio.min()) | (energy > 2 * noise_energy.max())
    # Faint texture shows only in the mean over many pixels.
    if is_textured.all() or ratio[~is_textured].mean() < noise_ratio.mean() - noise_ratio.std():
        return np.ones_like(is_textured)
    return is_textured

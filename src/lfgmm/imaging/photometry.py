"""Valid views, levels and the tone curve, estimated from a few rows of each view.

Every estimate is equivariant to gain and offset, and insensitive to outliers and glints.
"""

from collections.abc import Iterable

import numpy as np

from lfgmm.core.levels import Levels, ToneCurve
from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey

SAMPLED_ROW_COUNT = 32
BLOCK_GRID_SIZE = 8  # blocks along each axis; their means average out the noise of a dead view
MIN_RELATIVE_CONTRAST = 0.4  # of a valid view; tuned on the eight benchmark scenes
TAIL_FRACTION = 0.005  # of the values that lie below the black level, and above the white level
# Data has a high dynamic range if a darkest fraction of it covers less than a fraction of the span,
# and at least a multiple of its own pixel-to-pixel difference, which noise alone does not.
# The first rule finds a wide range of exposure, and the second lamps. 8-bit data hardly meets one.
HDR_RULES = ((0.25, 1 / 64, 4), (0.9, 1 / 8, 8))


def select_sampled_rows(height: int) -> slice:
    """Select evenly spaced rows of a view."""
    stride = max(1, round(height / SAMPLED_ROW_COUNT))
    return slice(stride // 2, height, stride)


def compute_block_means(sample: Array) -> Array:
    """Average a view's sampled rows (y, x, channel) over a coarse grid of blocks, flattened."""
    means = to_grey(sample)
    for axis, length in enumerate(means.shape):
        starts = np.unique(np.arange(BLOCK_GRID_SIZE) * length // BLOCK_GRID_SIZE)
        sizes = np.expand_dims(np.diff(starts, append=length), 1 - axis)
        means = np.add.reduceat(means, starts, axis, np.float64) / sizes
    return means.ravel()


def classify_views(block_means: Iterable[Array]) -> Array:
    """Mark the views that have at least `MIN_RELATIVE_CONTRAST` of the best views' contrast."""
    means = np.array(list(block_means))
    deviations = means - np.median(means, 1, keepdims=True)
    has_contrast, _ = _compare_contrast(deviations, 0.9)
    # Widespread highlights in some views must not invalidate those that show the scene without
    # them. Under this tighter bound a sparse scene is only noise, so the pattern must also agree.
    has_dark_contrast, clipped = _compare_contrast(deviations, 0.7)
    clipped -= clipped.mean(1, keepdims=True)
    consensus = np.median(clipped, 0)
    norms = np.linalg.norm(clipped, axis=1) * np.linalg.norm(consensus)
    return has_contrast | (has_dark_contrast & (clipped @ consensus > 0.8 * norms))


def _compare_contrast(deviations: Array, quantile: float) -> tuple[Array, Array]:
    """Return which views have contrast in `deviations` (view, block), and the clipped values."""
    # One bound for all views, which glints in fewer blocks than the quantile omits do not raise.
    bound = 1.5 * _get_upper_decile(np.quantile(abs(deviations), quantile, axis=1))
    clipped = deviations.clip(-bound, bound)
    contrast = clipped.std(1)
    return contrast >= MIN_RELATIVE_CONTRAST * _get_upper_decile(contrast), clipped


def estimate_view_levels(sample: Array) -> tuple[float, float]:
    """Return the black and white level of one view's sampled rows (y, x, channel)."""
    values = np.sort(_remove_impulses(sample), axis=None)
    rank = int(TAIL_FRACTION * values.size)
    return float(values[rank]), float(values[-1 - rank])


def combine_levels(view_levels: Array, extremes: Array) -> Levels:
    """Take the median of the valid views' levels (view, 2); `extremes` if that spans nothing."""
    black = np.quantile(view_levels[:, 0], 0.5, method="higher")
    white = np.quantile(view_levels[:, 1], 0.5, method="lower")
    if white > black:
        return Levels(float(black), float(white))
    return Levels(float(extremes.min()), float(extremes.max()))


def fit_tone_curve(sample: Array, levels: Levels) -> ToneCurve:
    """Fit the curve to a valid view's sampled rows (y, x, channel).

    It is linear up to twice the span, or for HDR data up to four times the range of its dark part.
    """
    all_differences = abs(np.diff(sample, axis=1))
    for dark_fraction, max_span_fraction, min_difference_ratio in HDR_RULES:
        level = float(np.quantile(sample, dark_fraction))
        dark_range = level - levels.black
        differences = all_differences[(sample[:, 1:] <= level) & (all_differences > 0)]
        if (
            differences.size > 0
            and dark_range < max_span_fraction * levels.span
            and dark_range > min_difference_ratio * np.median(differences)
        ):
            return ToneCurve(levels.black, max(4 * dark_range, 1e-4 * levels.span))
    return ToneCurve(levels.black, 2 * levels.span or 1.0)


def _remove_impulses(sample: Array) -> Array:
    """Take the median of each three horizontal neighbours."""
    if sample.shape[1] < 8:
        return sample
    left, centre, right = sample[:, :-2], sample[:, 1:-1], sample[:, 2:]
    return np.maximum(np.minimum(left, centre), np.minimum(np.maximum(left, centre), right))


def _get_upper_decile(values: Array) -> float:
    return float(np.quantile(values, 0.9, method="higher"))

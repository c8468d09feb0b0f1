"""The matching cost of every pixel at every candidate disparity.

The cost is a log variance across the views, which is the negative log-likelihood under Gaussian
noise of unknown level. It therefore needs no intensity scale, and a highlight counts no more than
any other texture. Where noise hides the texture, the next pyramid level takes over.
"""

import cv2
import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.stereo.views import Effort, MatchViews, compute_luma

# Coefficients of 1, t, t² and t³ in the four taps of a cubic B-spline. Unlike an interpolating
# kernel it attenuates noise almost equally at every phase t, so noise favours no disparity.
SPLINE_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6

# These values were tuned on rendered scenes and on three of the benchmark scenes.
LUMA_WEIGHT = 0.18  # relative to its gradient; gloss and vignetting change mostly the luma itself
CHROMA_WEIGHT = 0.05
CONTRAST_RANGE = (1.5, 2.5)  # of mean over minimum variance: from noise alone to clear texture
MAX_NOISE_RATIO = 2  # of the local noise variance over its median


def compute_costs(views: MatchViews, candidates: Array, effort: Effort) -> Array:
    """Return the costs (y, candidate, x) of `candidates`."""
    shifts = views.translations - candidates[:, None, None] * views.offsets
    return _compute_level_costs(list(views.images), shifts, _list_subsets(views.offsets), effort)


def compute_misfit(views: MatchViews, candidates: Array) -> Array:
    """Return the log of the local variance (y, x) across all views, at the best of `candidates`."""
    shifts = views.translations - candidates[:, None, None] * views.offsets
    variances, _ = compute_variances(list(views.images), shifts, _list_subsets(views.offsets)[:1])
    return np.log(_compute_local_minimum(variances) + np.float32(1e-12))


def compute_variances(images: list[Array], shifts: Array, subsets: Array) -> Array:
    """Return two volumes (y, candidate, x) of the features of `images` at `shifts`.

    The first is the variance across all views. The second is the least mean squared difference
    from ``images[0]`` in any of `subsets` (subset, view), whose first holds all source views.
    `shifts` are (candidate, view, 2).
    """
    height, width, channel_count = images[0].shape
    # A repeated border would have less noise than the image, and attract the matches.
    padding = abs(shifts).max((0, 1)).astype(np.intp) + 3
    rows, columns = padding.tolist()
    shape = (len(images), height + 2 * rows, channel_count + 2, width + 2 * columns)
    features = np.empty(shape, np.float32)
    for view_features, image in zip(features, images, strict=True):
        padded = np.pad(image, [(rows, rows), (columns, columns), (0, 0)], "symmetric")
        luma = compute_luma(padded)
        colour = (
            CHROMA_WEIGHT * padded.swapaxes(1, 2) + (LUMA_WEIGHT - CHROMA_WEIGHT) * luma[:, None]
        )
        view_features[:, :-2] = colour * channel_count**-0.5
        view_features[:, -2] = cv2.Sobel(luma, -1, 0, 1, ksize=1, scale=0.5)
        view_features[:, -1] = cv2.Sobel(luma, -1, 1, 0, ksize=1, scale=0.5)
    taps = ((shifts % 1)[..., None] ** np.arange(4) @ SPLINE_BASIS).astype(np.float32)
    origins = np.floor(shifts).astype(np.intp) + padding - 1
    variances = np.empty((2, height, len(shifts), width), np.float32)
    _fill_variances(features, origins, taps, subsets, variances)
    return variances


def _list_subsets(offsets: Array) -> Array:
    """Return weights (subset, view) that average all source views, and each half plane of them.

    An occluder hides a point from the views on one side only.
    """
    directions = np.arange(8)[:, None] * np.pi / 4
    masks = np.cos(np.arctan2(*offsets[1:].T) - directions) > 0.05
    fractions = masks.mean(1)
    masks = np.unique(masks[(fractions >= 1 / 5) & (fractions < 1)], axis=0)
    masks = np.vstack([np.ones(len(offsets) - 1), masks])
    return np.pad(masks / masks.sum(1, keepdims=True), [(0, 0), (1, 0)]).astype(np.float32)


def _compute_level_costs(
    images: list[Array], shifts: Array, subsets: Array, effort: Effort, level: int = 0
) -> Array:
    """Return the costs of pyramid level `level`, with those of the coarser levels added."""
    variances, costs = compute_variances(images, shifts, subsets)
    epsilon = np.float32(1e-12)
    mean_variance = cv2.blur(variances.mean(1), (5, 5))
    noises = [_compute_local_minimum(volume) + epsilon for volume in (variances, costs)]
    resolves_gaps = effort.aligns_edges and not level
    if resolves_gaps:
        # In a narrow gap no candidate matches, which is occlusion and not noise. The typical noise
        # omits clipped areas, which have none.
        noises = [
            noise.clip(max=MAX_NOISE_RATIO * np.median(noise[noise >= noise.mean() / 1000]))
            for noise in noises
        ]
    contrast = (mean_variance + epsilon) / noises[0]
    low, high = CONTRAST_RANGE
    texture = ((contrast - low) / (high - low)).clip(0, 1)
    # Differences below the local noise cost alike. Otherwise the foreground's disparity would win
    # beside an edge, because more subsets compete for the minimum there.
    costs *= 1 / noises[1][:, None]
    costs *= costs
    costs += 1
    np.log(costs, out=costs)
    costs *= texture[:, None] / (1 if resolves_gaps else 2 * 4**level)
    if level:  # at full resolution, the variance of noise still depends on the phase
        np.log(variances.clip(0, out=variances) + epsilon, out=variances)
        variances *= (1 - texture[:, None]) / 2**level
        costs += variances
    if level + 1 < effort.level_count:
        coarse_images = [_reduce_image(image) for image in images]
        coarse = _compute_level_costs(coarse_images, shifts / 2, subsets, effort, level + 1)
        # A coarse level would dilate the edges that this one resolves.
        weights = (1 - cv2.dilate(texture, np.ones((7, 7), np.uint8))) ** 2
        for plane, coarse_plane in zip(costs.swapaxes(0, 1), coarse.swapaxes(0, 1), strict=True):
            plane += weights * cv2.pyrUp(coarse_plane, dstsize=plane.shape[::-1])
    costs -= costs.min(1, keepdims=True)
    return costs


def _compute_local_minimum(volume: Array) -> Array:
    """Return the minimum over the candidates of `volume`'s means in 5x5 pixels."""
    minimum = cv2.blur(volume[:, 0], (5, 5))
    for plane in volume.swapaxes(0, 1)[1:]:
        np.minimum(minimum, cv2.blur(plane, (5, 5)), out=minimum)
    return minimum.clip(0)


def _reduce_image(image: Array) -> Array:
    """Halve the size, and smooth enough that the variance of noise is independent of the phase."""
    return np.atleast_3d(cv2.GaussianBlur(cv2.pyrDown(image), (3, 3), 0))


@compile_kernel(fastmath=True, error_model="numpy")
def _fill_variances(
    features: Array, origins: Array, taps: Array, subsets: Array, variances: Array
) -> None:
    """Fill `variances` row by row, from `features` (view, y, feature, x), which are padded."""
    view_count, _, feature_count, _ = features.shape
    _, height, _, width = variances.shape
    row = np.empty(width + 3, np.float32)
    reference = np.empty((feature_count, width), np.float32)
    sums = np.empty((feature_count, width), np.float32)
    squares = np.empty(width, np.float32)
    means = np.empty((len(subsets), width), np.float32)
    sum_weight = np.float32(1 / (view_count * (view_count - 1)))
    for y in range(height):
        for candidate in range(len(origins)):
            sums[:] = 0
            means[:] = 0
            for view in range(min(candidate, 1), view_count):
                top, left = origins[candidate, view]
                vertical0, vertical1, vertical2, vertical3 = taps[candidate, view, 0]
                tap0, tap1, tap2, tap3 = taps[candidate, view, 1]
                squares[:] = 0
                for feature in range(feature_count):
                    row0 = features[view, y + top, feature, left:]
                    row1 = features[view, y + top + 1, feature, left:]
                    row2 = features[view, y + top + 2, feature, left:]
                    row3 = features[view, y + top + 3, feature, left:]
                    for x in range(width + 3):
                        upper = vertical0 * row0[x] + vertical1 * row1[x]
                        row[x] = upper + vertical2 * row2[x] + vertical3 * row3[x]
                    for x in range(width):
                        value = tap0 * row[x] + tap1 * row[x + 1]
                        value += tap2 * row[x + 2] + tap3 * row[x + 3]
                        if view:
                            difference = value - reference[feature, x]
                            sums[feature, x] += difference
                            squares[x] += difference * difference
                        else:
                            reference[feature, x] = value
                for subset in range(len(subsets)):
                    weight = subsets[subset, view]
                    if weight > 0:
                        for x in range(width):
                            means[subset, x] += weight * squares[x]
            variance, minimum = variances[0, y, candidate], variances[1, y, candidate]
            for x in range(width):
                variance[x] = minimum[x] = means[0, x]
            for feature in range(feature_count):
                for x in range(width):
                    variance[x] -= sum_weight * sums[feature, x] * sums[feature, x]
            for subset in range(1, len(subsets)):
                for x in range(width):
                    minimum[x] = min(minimum[x], means[subset, x])

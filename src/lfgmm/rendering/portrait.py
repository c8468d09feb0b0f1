"""A shallow depth of field for one image and its disparity, with the whole subject in focus.

The blur is rendered at a reduced size, without the subject's outline. The subject is composited
over it at full size, with a matte that removes the sharp background from between its hairs.
"""

import math

import cv2
import numpy as np
from scipy import ndimage

from lfgmm.core.levels import Levels
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.interpolation import sample_image
from lfgmm.rendering.defocus import blur_by_depth
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.rendering.focus import Focus, locate_subject
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.rendering.matting import Matte, estimate_matte
from lfgmm.rendering.parallax import RANGE_QUANTILES, upsample_inverse_depth
from lfgmm.rendering.reduction import rescale_focus
from lfgmm.stereo.burst_tracking import reduce_frame
from lfgmm.stereo.views import DisparityEstimate

# These values were set by inspecting portraits of people and animals.
WORKING_PIXEL_COUNT = 2**19
SUBJECT_PIXEL_COUNT = 160 * 120  # of the map in which the subject is located
BLUR_RADIUS = 0.015  # of the longer side, at the far end of the depth range and `aperture=1`
MIN_DEPTH_RANGE = 0.5  # of the scene's range: a smaller distance gets less than that radius
MIN_SUBJECT_DEPTH = 0.06  # of the scene's range, on either side of the focus: the sharp zone
MAX_SUBJECT_DEPTH = 0.2
SUBJECT_RADIUS = 0.25  # of the longer side: the region around the focus that measures that zone
MIN_SUBJECT_DENSITY = 0.2  # of the disparities in that region, relative to that at the focus
OUTLINE_RADIUS = 0.015  # of the longer side: the uncertainty of an outline's position
MIN_OUTLINE_STEP = 0.3  # of `BLUR_RADIUS`; a smaller change across that width is a slope
MAX_MIXTURE = 0.03  # of opacity, below which a pixel has the colour of one layer
HIGHLIGHT_RADIUS = 0.012  # of the longer side; a bright area that is larger is no highlight
HIGHLIGHT_LEVEL = 0.85  # of the range of values; brighter points are assumed to be clipped
HIGHLIGHT_GAIN = 8  # of an isolated white point, in linear light


def render_portrait(
    image: Array,
    levels: Levels,
    disparity: Array,
    pixel: tuple[int, int] | None,
    aperture: float,
    gamma: str,
    tile_executor: TileExecutor,
) -> Array:
    """Blur `image` (y, x, channel) by a relative `disparity` of any size, in focus at `pixel`."""
    small = reduce_frame(image, WORKING_PIXEL_COUNT)
    size = small.shape[:2]
    guide = _create_guide(small, levels)
    if disparity.size > math.prod(size):
        disparity = resize_nearest(disparity, size)
    disparity = upsample_inverse_depth(disparity, guide)
    defocus = compute_defocus(disparity, guide, rescale_focus(pixel, image.shape, size))
    unit_radius = np.float32(BLUR_RADIUS * max(size) * aperture)
    if not (unit_radius and defocus.any()):
        return image.copy()

    outline_mask, prior, defocus = _find_outline(defocus)
    matte = estimate_matte(guide, prior, outline_mask)
    opacity = np.where(outline_mask, matte.evaluate(guide), prior > 0.5)
    foreground = fill_smoothly(small, opacity > 1 - MAX_MIXTURE)
    background = fill_smoothly(small, opacity < MAX_MIXTURE)
    is_background = (prior < 0.5) & ~outline_mask
    radius = unit_radius * np.where(
        outline_mask, fill_smoothly(defocus[..., None], is_background)[..., 0], defocus
    )

    light = decode_gamma(np.where(outline_mask[..., None], background, small), gamma)
    max_light = light.max()
    light *= _compute_highlight_gain(_create_guide(background, levels).max(2), radius)[..., None]
    # The last channel becomes the fraction of a pixel that no blurred foreground covers.
    blurred = blur_by_depth(np.dstack([light, radius < 1]), radius, tile_executor)
    # Below a pixel of blur, the detail of the full size is needed.
    sharpness = (1.5 - unit_radius * abs(defocus)).clip(0, 1)
    sharpness *= blurred[..., -1].clip(0, 1)
    blurred = encode_gamma(blurred[..., :-1].clip(max=max_light), gamma)
    result: Array = np.atleast_3d(cv2.resize(blurred, image.shape[1::-1]))
    outline = np.nonzero(resize_nearest(outline_mask, image.shape))
    blurred_colours = result[outline]
    result += cv2.resize(sharpness, image.shape[1::-1])[..., None] * (image - result)

    scales = np.divide(size, image.shape[:2])
    coordinates = [(n + 0.5) * scale - 0.5 for n, scale in zip(outline, scales, strict=True)]
    colours = image[outline]
    matte = Matte(sample_image(matte.coefficients, *coordinates))
    alpha = matte.evaluate(_create_guide(colours, levels))[:, None]
    subject_colours = sample_image(foreground, *coordinates)
    predicted = alpha * subject_colours + (1 - alpha) * sample_image(background, *coordinates)
    subject_colours += alpha * (colours - predicted)
    result[outline] = alpha * subject_colours + (1 - alpha) * blurred_colours
    return result


def compute_defocus(disparity: Array, guide: Array, pixel: Focus | None) -> Array:
    """Return the relative blur (y, x): 0 on the subject, -1 far behind it, positive in front.

    Without `pixel`, the subject is detected and nothing in front of it is blurred, so that a wrong
    detection does not blur the real subject.
    """
    far, near = np.quantile(disparity[::4, ::4], RANGE_QUANTILES).tolist()
    if near == far:
        far, near = float(disparity.min()), float(disparity.max())
    values = (disparity - far) / (near - far or 1)
    small_guide = reduce_frame(guide, SUBJECT_PIXEL_COUNT)
    small = resize_nearest(values, small_guide.shape[:2])
    if pixel is None:
        centre, plane = locate_subject(DisparityEstimate(small, np.ones_like(small)), small_guide)
    else:
        centre = np.array(rescale_focus(pixel, values.shape, small.shape))
        plane = float(values[pixel])
    low, high = _measure_subject_range(small, centre, plane)
    in_focus = values.clip(low, np.inf if pixel is None else high)
    return ((values - in_focus) / np.float32(max(low, 1 - high, MIN_DEPTH_RANGE))).clip(-1, 1)


def _measure_subject_range(values: Array, centre: Array, plane: float) -> tuple[float, float]:
    """Return the interval around `plane` that the disparities near `centre` fill densely."""
    distances = np.hypot(*(np.indices(values.shape) - centre[:, None, None])) / max(values.shape)
    weights = np.exp(-0.5 * (distances / SUBJECT_RADIUS) ** 2)
    counts, edges = np.histogram(
        values - plane, 41, (-MAX_SUBJECT_DEPTH, MAX_SUBJECT_DEPTH), weights=weights
    )
    density = ndimage.gaussian_filter1d(counts, 2)
    labels, _ = ndimage.label(density >= MIN_SUBJECT_DENSITY * density[20])
    indices = np.flatnonzero(labels == labels[20])
    low = min(edges[indices[0]], -MIN_SUBJECT_DEPTH)
    high = max(edges[indices[-1] + 1], MIN_SUBJECT_DEPTH)
    return plane + float(low), plane + float(high)


def _find_outline(defocus: Array) -> tuple[Array, Array, Array]:
    """Return the band along the subject's occluding contours, a prior opacity, and the defocus.

    The defocus fades to 0 towards the band's inner edge, where any blur would show a seam.
    """
    width = 2 * round(OUTLINE_RADIUS * max(defocus.shape)) + 1
    farthest = ndimage.minimum_filter(defocus, width)
    nearest = ndimage.maximum_filter(defocus, width)
    outline_mask = (abs(nearest) < MIN_OUTLINE_STEP / 3) & (farthest < -MIN_OUTLINE_STEP)
    is_subject = defocus > np.where(outline_mask, farthest / 2, -MIN_OUTLINE_STEP / 2)
    prior = ndimage.uniform_filter(is_subject.astype(np.float32), width).clip(0, 1)
    proximity = ndimage.maximum_filter(outline_mask.astype(np.float32), width + 4)
    proximity = ndimage.uniform_filter(proximity, width).clip(0, 1) * (prior > 0.5)
    return outline_mask, prior, defocus - proximity * defocus.clip(max=0)


def _compute_highlight_gain(brightness: Array, radius: Array) -> Array:
    """Return a factor (y, x) that restores the light of small clipped highlights out of focus."""
    clipping = ((brightness - HIGHLIGHT_LEVEL) / (1 - HIGHLIGHT_LEVEL)).clip(0, 1) ** 2
    # An opening keeps a bright wall up to its edge, where a local mean would cause a halo.
    surround = ndimage.grey_opening(brightness, 2 * round(HIGHLIGHT_RADIUS * max(radius.shape)) + 1)
    isolation = (2 * (brightness - surround)).clip(0, 1)
    return 1 + np.minimum(HIGHLIGHT_GAIN, radius**2 / 4) * clipping * isolation**2


def _create_guide(colours: Array, levels: Levels) -> Array:
    return ((colours[..., :3] - np.float32(levels.black)) / np.float32(levels.span or 1)).clip(0, 1)

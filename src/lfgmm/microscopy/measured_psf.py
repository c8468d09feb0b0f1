"""From a measured stack of bead images to the kernels of its apertures, and their field of view."""

import numpy as np
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.microscopy.aperture_operator import Apertures, Size
from lfgmm.microscopy.ghosts import Ghost
from lfgmm.microscopy.limits import MAX_SLICE_COUNT
from lfgmm.microscopy.measurement import estimate_dark_level
from lfgmm.noise.defects import find_defects

BLOCK_SIZE = 4  # pixels; the support is found on sums of blocks, which have less noise
DETECTION_SIGMAS = 5  # Gaussian noise exceeds this in one block of three million
HOT_PIXEL_RATIO = 10  # to the median neighbour; a spot that is 1.5 pixels wide has about 4
MIN_APERTURE_LIGHT = 0.01  # of the brightest spot's; fainter ones are dust or stray reflections
OMITTED_LIGHT_FRACTION = 0.01  # in the faintest blocks, which would double the windows
# A source is in the field while this fraction of its light reaches the sensor. It is lost with
# one row of a 3x3 array, or with the rim of a hexagonal one.
MIN_FIELD_SENSITIVITY = 0.8
# Two sources whose images correlate by more than this cannot be told apart. Shifting n x n
# equal apertures by one pitch gives (n - 1) / n, so this bounds the field from 5x5 on.
MAX_GHOST_CORRELATION = 0.75


def check_stack(stack: Array, frame_size: Shape) -> None:
    """Raise unless `stack` is (z, y, x) with the frame's size. No value is read."""
    if stack.ndim != 3 or not 1 <= len(stack) <= MAX_SLICE_COUNT or stack.dtype.kind not in "uif":
        raise ParameterError(
            Parameter("psf"),
            f" must be a stack (z, y, x) of 1 to {MAX_SLICE_COUNT} slices of real numbers, got "
            f"shape {stack.shape} and type {stack.dtype}",
        )
    if stack.shape[1:] != tuple(frame_size):
        raise ParameterError(
            Parameter("psf"),
            f" has shape {stack.shape}, but the frame has shape {tuple(frame_size)}; record both "
            "with the same sensor region and binning, and order the axes as (z, y, x)",
        )


def extract_apertures(stack: Array) -> Apertures:
    """Cut the spots out of a stack (z, y, x), without its background, noise and hot pixels.

    One factor scales the mean slice to a sum of 1, so that slices keep their relative brightness.
    """
    blocks = np.stack([_sum_blocks(image, index) for index, image in enumerate(stack)])
    levels, sigmas = np.array([estimate_dark_level(image) for image in blocks], np.float32).T
    blocks -= levels[:, None, None]
    hot_pixels = np.zeros((2, 0), int)
    if sigmas.any():  # otherwise the stack was simulated or cleaned, and an impulse is a spot
        hot_pixels = _find_hot_pixels(stack)
        heights = stack[:, *hot_pixels] - levels[:, None] / BLOCK_SIZE**2
        np.subtract.at(blocks.transpose(1, 2, 0), tuple(hot_pixels // BLOCK_SIZE), heights.T)
    is_lit = blocks > DETECTION_SIGMAS * sigmas[:, None, None]
    light = np.sum(blocks, 0, where=is_lit)
    if not light.any():
        raise ParameterError(
            Parameter("psf"),
            f" has no light above its background: its values range from {stack.min():g} to "
            f"{stack.max():g}",
        )
    labels = _label_apertures(light)
    # A spot's faint rim is in the blocks around those that are detected.
    is_lit = ndimage.maximum_filter(is_lit, (1, 3, 3))
    boxes = ndimage.find_objects(labels)
    size = np.max([[axis.stop - axis.start for axis in box] for box in boxes], 0) * BLOCK_SIZE
    kernels = np.zeros((*size, len(stack), len(boxes)), np.float32)
    corners = np.array([[axis.start for axis in box] for box in boxes]) * BLOCK_SIZE
    is_hot = np.zeros(stack.shape[1:], bool)
    is_hot[*hot_pixels] = True
    for index, box in enumerate(boxes):
        window = tuple(slice(axis.start * BLOCK_SIZE, axis.stop * BLOCK_SIZE) for axis in box)
        values = stack[:, *window] - levels[:, None, None] / BLOCK_SIZE**2
        height, width = values.shape[1:]
        mask = is_lit[:, *box] & (labels[box] == index + 1)
        mask = mask.repeat(BLOCK_SIZE, 1).repeat(BLOCK_SIZE, 2)[:, :height, :width]
        values = np.maximum(values, 0) * (mask & ~is_hot[window])
        kernels[:height, :width, :, index] = values.transpose(1, 2, 0)
    kernels *= len(stack) / kernels.sum(dtype=float)
    return Apertures(kernels, corners, np.zeros_like(corners))


def compute_field(apertures: Apertures, ghosts: list[Ghost], frame_size: Shape) -> Size:
    """Return the odd size of the field in which a source lights the sensor and is unambiguous."""
    projection = apertures.kernels.sum(2)
    light = np.zeros(np.add(frame_size, projection.shape[:2]), np.float32)
    for (y, x), image in zip(apertures.corners, projection.transpose(2, 0, 1), strict=True):
        light[y : y + image.shape[0], x : x + image.shape[1]] += image
    light = light[: frame_size[0], : frame_size[1]]
    shifts = [ghost.shifts.mean(0) for ghost in ghosts if ghost.correlation > MAX_GHOST_CORRELATION]
    max_radius = int(min((np.hypot(*shift) for shift in shifts), default=2 * max(frame_size))) // 2
    radii = []
    for profile in (light.sum(1, float), light.sum(0, float)):
        # Shifting a source by r pixels moves the first, or the last, r pixels off the sensor.
        loss = np.maximum(profile.cumsum(), profile[::-1].cumsum()) / profile.sum()
        radii.append(min(int(np.searchsorted(loss, 1 - MIN_FIELD_SENSITIVITY)), max_radius))
    return 2 * radii[0] + 1, 2 * radii[1] + 1


def _sum_blocks(image: Array, slice_index: int) -> Array:
    """Sum blocks of a slice, padded by its edge, and refuse values that are not finite."""
    padding = [(0, -length % BLOCK_SIZE) for length in image.shape]
    padded = np.pad(image, padding, "symmetric") if np.any(padding) else image
    with np.errstate(invalid="ignore"):
        rows = padded.reshape(-1, BLOCK_SIZE, padded.shape[1]).sum(1, np.float32)
        blocks = sum(rows[:, offset::BLOCK_SIZE] for offset in range(BLOCK_SIZE))
    if not np.isfinite(blocks).all():
        raise ParameterError(
            Parameter("psf"),
            f" must be finite, but slice {slice_index} has {np.sum(~np.isfinite(image))} values "
            "that are NaN or infinite",
        )
    return np.asarray(blocks)


def _find_hot_pixels(stack: Array) -> Array:
    """Return the indices (2, pixel) of the impulses that every slice has."""
    darkest = stack.min(0).astype(np.float32)
    level, sigma = estimate_dark_level(darkest)
    indices, replacements = find_defects(darkest)
    heights = darkest[*indices.T] - level
    return indices[heights > HOT_PIXEL_RATIO * np.maximum(replacements - level, sigma)].T


def _label_apertures(light: Array) -> Array:
    """Label the groups of blocks that hold nearly all `light`, as one if that takes less area."""
    # Noise that was clipped at zero passes the test of each slice, as specks.
    level, sigma = estimate_dark_level(light)
    labels = ndimage.label(light > level + DETECTION_SIGMAS * sigma)[0]
    sums = np.bincount(labels.ravel(), (light * (labels > 0)).ravel())
    light = light * (sums[labels] > MIN_APERTURE_LIGHT * sums.max())
    values = np.sort(light[light > 0])
    omitted_count = np.searchsorted(
        values.cumsum(dtype=float) / values.sum(), OMITTED_LIGHT_FRACTION
    )
    support = ndimage.maximum_filter(light >= values[omitted_count], 3)
    labels, count = ndimage.label(support, np.ones((3, 3)))
    sizes = [[axis.stop - axis.start for axis in box] for box in ndimage.find_objects(labels)]
    total_size = np.ptp(np.nonzero(support), axis=1) + 1
    return labels if count * np.max(sizes, 0).prod() < total_size.prod() else support.astype(int)

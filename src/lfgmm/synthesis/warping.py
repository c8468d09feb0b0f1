"""Resampling of source views at the pixels of a target view."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.networks.blender import Candidates
from lfgmm.stereo.projection import Projection

VECTOR_SIZE = 8  # float32 values in an AVX register
# The blender is trained for these values. Matching tends to widen the foreground, so the search
# for the far layer has the larger window.
LAYER_WINDOW_SIZES = (11, 7)  # pixels, for the far and the near layer
MIN_LAYER_GAP = 0.75  # pixels of parallax; a smaller one needs no second candidate


def fit_splines(image: Array) -> Array:
    """Return the padded cubic B-spline coefficients (channel, y, x) of `image` (y, x, channel)."""
    planes = np.moveaxis(image, 2, 0)
    for axis in (1, 2):
        planes = ndimage.spline_filter1d(planes, axis=axis, output=np.float32, mode="mirror")
    return np.pad(planes, [(0, 0), (1, 2), (1, 2 + VECTOR_SIZE)], "reflect")


def warp_candidates(
    sources: Sequence[Array],
    projections: Sequence[Projection],
    weights: Array,
    offsets: Array,
    shifts: Array,
    box: tuple[slice, ...],
) -> Candidates:
    """Sample the splines of each source for the pixels in `box` (ys, xs).

    `offsets` (source, 2) are those of the `projections`, and `shifts` (source, 2) are added to
    their coordinates. The result is padded to multiples of 4 pixels.
    """
    unit = np.float32(np.ptp(np.vstack([offsets, [0, 0]]), axis=0).max() or 1)
    disparity = _stack_padded([unit * p.disparity[box] for p in projections])
    far_window, near_window = (np.ones((size, size), np.uint8) for size in LAYER_WINDOW_SIZES)
    far = cv2.erode(disparity.min(0), far_window)
    near = cv2.dilate(disparity.max(0), near_window)
    candidates = Candidates(
        np.empty((2, len(sources), len(sources[0]), *far.shape), np.float32),
        disparity,
        _stack_padded([p.visibility_mask[box] for p in projections]),
        np.stack([far, near]),
        weights,
        (offsets / unit).astype(np.float32),
    )
    for n, shift in enumerate(shifts.astype(np.float32)):
        _sample_candidates(
            sources[n],
            _stack_padded(projections[n].coordinates[:, *box] + shift[:, None, None]),
            disparity[n],
            candidates.disparity_range,
            candidates.offsets[n],
            shift + np.array([box[0].start, box[1].start], np.float32),
            *candidates.colours[:, n],
        )
    return candidates


def warp_source(splines: Array, coordinates: Array) -> Array:
    """Sample `splines` at `coordinates` (2, y, x), as (y, x, channel)."""
    view = np.empty((*coordinates.shape[1:], len(splines)), np.float32)
    _sample_view(splines, coordinates, view)
    return view


def _stack_padded(maps: ArrayLike) -> Array:
    """Stack `maps` (y, x), and repeat their last row and column up to multiples of 4."""
    stack = np.asarray(maps)
    padding = [(0, -length % 4) for length in stack.shape[1:]]
    return np.pad(stack, [(0, 0), *padding], "edge") if np.any(padding) else stack


@compile_kernel(fastmath=True)
def _sample_view(splines: Array, coordinates: Array, view: Array) -> None:
    height, width, channel_count = view.shape
    row = np.empty((channel_count, width + VECTOR_SIZE), np.float32)
    mask = np.ones(width, np.bool_)
    for y in range(height):
        _sample_row(splines, coordinates[0, y], coordinates[1, y], mask, row)
        for channel in range(channel_count):
            for x in range(width):
                view[y, x, channel] = row[channel, x]


@compile_kernel(fastmath=True)
def _sample_candidates(
    splines: Array,
    coordinates: Array,
    disparity: Array,
    disparity_range: Array,
    offset: Array,
    origin: Array,
    first: Array,
    second: Array,
) -> None:
    """Fill both candidates (channel, y, x) of a source, in which pixel (0, 0) lies at `origin`."""
    channel_count, height, width = first.shape
    row = np.empty((channel_count, width + VECTOR_SIZE), np.float32)
    ys = np.empty(width, np.float32)
    xs = np.empty(width, np.float32)
    all_pixels = np.ones(width, np.bool_)
    mask = np.empty(width, np.bool_)
    origin_y, origin_x = origin
    dy, dx = offset
    for y in range(height):
        _sample_row(splines, coordinates[0, y], coordinates[1, y], all_pixels, row)
        for channel in range(channel_count):
            for x in range(width):
                first[channel, y, x] = row[channel, x]
        for x in range(width):
            far, near = disparity_range[0, y, x], disparity_range[1, y, x]
            value = far if disparity[y, x] > np.float32(0.5) * (far + near) else near
            ys[x] = np.float32(y) + origin_y + value * dy
            xs[x] = np.float32(x) + origin_x + value * dx
            mask[x] = abs(value - disparity[y, x]) > np.float32(MIN_LAYER_GAP)
        _sample_row(splines, ys, xs, mask, row)
        for channel in range(channel_count):
            for x in range(width):
                second[channel, y, x] = row[channel, x] if mask[x] else first[channel, y, x]


@compile_kernel(fastmath=True)
def _sample_row(splines: Array, ys: Array, xs: Array, mask: Array, output: Array) -> None:
    """Evaluate `splines` at `ys` and `xs` into `output` (channel, x + VECTOR_SIZE).

    Disparity is smooth, so runs of pixels share the integer part of their shift. Within a run the
    taps are contiguous in x, which vectorises. Runs are extended to whole vectors, so pixels
    outside `mask` get arbitrary values. This is twice as fast as `sample_image` with `sharp`.
    """
    channel_count, padded_height, padded_width = splines.shape
    width = len(mask)
    flat = splines.ravel()
    taps = np.zeros((2, 4, width + VECTOR_SIZE), np.float32)
    indices = np.empty((2, width), np.int32)
    half = np.float32(0.5)
    one = np.float32(1)
    for axis in range(2):
        coordinates = xs if axis else ys
        limit = np.float32(padded_width - 4 - VECTOR_SIZE if axis else padded_height - 4)
        for x in range(width):
            coordinate = min(max(coordinates[x], np.float32(0)), limit)
            indices[axis, x] = np.int32(coordinate)
            t = coordinate - np.float32(indices[axis, x])
            s = one - t
            taps[axis, 0, x] = s * s * s * np.float32(1 / 6)
            taps[axis, 1, x] = np.float32(2 / 3) + t * t * (half * t - one)
            taps[axis, 2, x] = np.float32(2 / 3) + s * s * (half * s - one)
            taps[axis, 3, x] = t * t * t * np.float32(1 / 6)
    offsets = np.empty(width, np.intp)
    for x in range(width):
        offsets[x] = indices[0, x] * padded_width + indices[1, x] - x
    start = 0
    while start < width:
        stop = start + 1
        if mask[start]:
            while stop < width and mask[stop] and offsets[stop] == offsets[start]:
                stop += 1
            count = (stop - start + VECTOR_SIZE - 1) // VECTOR_SIZE * VECTOR_SIZE
            for channel in range(channel_count):
                base = np.uint64(channel * padded_height * padded_width + offsets[start] + start)
                for k in range(count):
                    index = np.uint64(start + k)
                    total = np.float32(0)
                    for i in range(4):
                        line = np.float32(0)
                        for j in range(4):
                            value = flat[base + np.uint64(i * padded_width + j + k)]
                            line += taps[1, j, index] * value
                        total += taps[0, i, index] * line
                    output[channel, index] = total
        start = stop

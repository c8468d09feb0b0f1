"""Shift and add: the image that a lens as wide as the grid of views would form.

`operators.FocalStack` is a separate implementation because it must have an exact adjoint, and so
mirrors the borders. Here a view contributes only to the pixels that its frame covers.
"""

from typing import NamedTuple

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.imaging.resampling import evaluate_cubic_kernel

KERNEL_RADIUS = 2  # pixels that cubic interpolation reads on each side
FALLBACK_WEIGHT = 1e-6  # of a view that matters only at pixels which no other view covers


class _AxisTaps(NamedTuple):
    """The interpolation along one image axis, for each (plane, view)."""

    first_index: Array  # the input index of the first tap of the first output
    weights: Array  # (plane, view, 4)
    output_range: Array  # (plane, view, 2): start and stop of the outputs within the frame


def shift_and_add(
    views: Array, weights: Array, row_shifts: Array, column_shifts: Array, box: tuple[slice, ...]
) -> tuple[Array, Array]:
    """Sum views (row, column, y, x, channel) of any dtype, for several focal planes at once.

    In plane p, pixel (y, x) receives the value at (y + row_shifts[p, row], x + column_shifts[p,
    column]), times ``weights[row, column]``, from each view whose frame contains that position.
    Only the pixels in `box` (ys, xs) are computed.

    Returns
    -------
    weighted_sum : array, (plane, y, x, channel)
    weight_sum : array, (plane, y, x, 1)
    """
    height, width, channel_count = views.shape[2:]
    vertical, row_coverage = _compute_taps(row_shifts, height, box[0])
    horizontal, column_coverage = _compute_taps(column_shifts, width, box[1])
    weights = weights.astype(np.float32)
    weight_sum = row_coverage.swapaxes(1, 2) @ weights @ column_coverage
    weighted_sum = np.zeros((*weight_sum.shape, channel_count), np.float32)
    _accumulate_lines(
        views.reshape(*views.shape[:3], -1),
        weights,
        *vertical,
        *horizontal,
        channel_count,
        weighted_sum.reshape(*weight_sum.shape[:2], -1),
    )
    return weighted_sum, weight_sum[..., None]


def shift_view(view: Array, shift: Array, weight: float = 1.0) -> tuple[Array, Array]:
    """Return `shift_and_add` of one `view` (y, x, channel) that moves by `shift` (dy, dx)."""
    dy, dx = -shift.reshape(2, 1, 1)
    box = np.s_[0 : view.shape[0], 0 : view.shape[1]]
    shifted, coverage = shift_and_add(view[None, None], np.full((1, 1), weight), dy, dx, box)
    return shifted[0], coverage[0]


def _compute_taps(shifts: Array, length: int, outputs: slice) -> tuple[_AxisTaps, Array]:
    """Return the taps, and the coverage (plane, view, output): 1 within the frame, else 0."""
    integer_shifts = np.floor(shifts)
    weights = evaluate_cubic_kernel(np.arange(-1, 3) - (shifts - integer_shifts)[..., None])
    positions = np.arange(outputs.start, outputs.stop) + shifts[..., None]
    is_inside = (positions >= -0.5) & (positions <= length - 0.5)
    start = is_inside.argmax(-1)
    taps = _AxisTaps(
        integer_shifts.astype(np.intp) + outputs.start - 1,
        weights.astype(np.float32),
        np.stack([start, start + is_inside.sum(-1)], -1),
    )
    return taps, is_inside.astype(np.float32)


@compile_kernel(fastmath=True)
def _accumulate_lines(
    views: Array,
    weights: Array,
    first_y: Array,
    y_weights: Array,
    y_range: Array,
    first_x: Array,
    x_weights: Array,
    x_range: Array,
    channel_count: int,
    output: Array,
) -> None:
    # Each line of each view is loaded once for all planes, so a focal stack is compute-bound.
    row_count, column_count, height, line_length = views.shape
    padding = KERNEL_RADIUS * channel_count
    padded = np.empty((column_count, line_length + 2 * padding), np.float32)
    line_sum = np.empty(output.shape[2], np.float32)
    for row in range(row_count):
        y_start = max(-KERNEL_RADIUS, (first_y[:, row] + y_range[:, row, 0]).min())
        y_stop = min(height + KERNEL_RADIUS, (first_y[:, row] + y_range[:, row, 1]).max() + 3)
        for y in range(y_start, y_stop):
            for column in range(column_count):
                source = np.ascontiguousarray(views[row, column, min(max(y, 0), height - 1)])
                interior = padded[column, padding:]
                for x in range(line_length):
                    interior[x] = source[x]
                for x in range(padding):
                    channel = x % channel_count
                    padded[column, x] = source[channel]
                    interior[line_length + x] = source[line_length - channel_count + channel]
            for plane in range(len(output)):
                line_sum[:] = 0
                for column in range(column_count):
                    start, stop = x_range[plane, column, 0], x_range[plane, column, 1]
                    weight = weights[row, column]
                    if weight == 0 or start == stop:
                        continue
                    tap0 = padded[
                        column, (first_x[plane, column] + start) * channel_count + padding :
                    ]
                    tap1 = tap0[channel_count:]
                    tap2 = tap0[2 * channel_count :]
                    tap3 = tap0[3 * channel_count :]
                    w0 = weight * x_weights[plane, column, 0]
                    w1 = weight * x_weights[plane, column, 1]
                    w2 = weight * x_weights[plane, column, 2]
                    w3 = weight * x_weights[plane, column, 3]
                    target = line_sum[start * channel_count :]
                    for x in range((stop - start) * channel_count):
                        target[x] += w0 * tap0[x] + w1 * tap1[x] + w2 * tap2[x] + w3 * tap3[x]
                for tap in range(4):
                    output_y = y - first_y[plane, row] - tap
                    if y_range[plane, row, 0] <= output_y < y_range[plane, row, 1]:
                        output_line = output[plane, output_y]
                        tap_weight = y_weights[plane, row, tap]
                        for x in range(len(line_sum)):
                            output_line[x] += tap_weight * line_sum[x]

"""The shading of each lenslet's image, from a white image or from the capture itself.

Averaged over many lenslets in uniform regions of a scene, a lenslet's image is that of a white
scene. It changes slowly across the sensor, so it is tabulated for blocks of lenslets.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.lenslets.sensor import LensletFrame, get_disc_columns, get_disc_rows

BLOCK_SIZE = 24  # lenslets
BINS_PER_PIXEL = 2
BLOCK_BLUR = 1.0  # blocks
WHITE_CORRECTION_BLUR = 3.0  # blocks; the scale from which the capture corrects a white image
PRIOR_WEIGHT = 0.01  # of the whole frame's table, in a block of average weight
DARK_LEVEL = 0.02  # of the white level; below it, noise reduces a lenslet's weight
MAX_RELATIVE_VALUE = 4.0  # it limits hot pixels; a lenslet's peak is up to 2.5 times its mean
CENTRE_RADIUS = 0.2  # pitches
MIN_GAIN = 0.1  # a lenslet of a white image that is darker than this is not corrected


class Vignetting(NamedTuple):
    """The response of a pixel is its lenslet's gain times the table at its offset from the centre.

    Attributes
    ----------
    table : float32 array, (block row, block column, colour, y bin, x bin)
    gains : float32 array, (lenslet row, lenslet column, colour)
    """

    table: Array
    gains: Array


def estimate_vignetting(frame: LensletFrame, white: LensletFrame | None) -> Vignetting:
    """Estimate the vignetting of `frame`. Only a `white` image shows the main lens's falloff."""
    block_counts = [max(round(count / BLOCK_SIZE), 1) for count in frame.centres.shape]
    shape = (*block_counts, 3, *(2 * math.ceil(BINS_PER_PIXEL * frame.radius + 1) + 1,) * 2)
    sums = _sum_lenslets(frame, shape)
    if white is None:
        table = _smooth_table(sums, BLOCK_BLUR)
        return Vignetting(table / _average_centre(table, frame), np.ones_like(frame.levels))
    white_sums = _sum_lenslets(white, shape)
    table = _smooth_table(white_sums, BLOCK_BLUR)
    gains = _compute_gains(frame, white, _average_centre(table, frame)[..., 0, 0])
    # The aperture of a white image differs with its zoom, focus and exposure time.
    table *= _smooth_table(sums, WHITE_CORRECTION_BLUR)
    table /= _smooth_table(white_sums, WHITE_CORRECTION_BLUR)
    return Vignetting(table / _average_centre(table, frame), gains)


def _sum_lenslets(frame: LensletFrame, shape: tuple[int, ...]) -> Array:
    """Return a table of the weighted sums of the relative values, and a table of their weights."""
    levels = np.maximum(frame.levels, 1e-6)
    weights = frame.uniformity[..., None] * (levels / (levels + DARK_LEVEL)) ** 2
    sums = np.zeros((*shape, 2), np.float32)
    radius = min(frame.radius, (shape[-1] // 2 - 1) / BINS_PER_PIXEL)
    min_weight = 0.01 * float(weights.mean()) + 1e-12
    scales = frame.scale / levels
    _splat_lenslets(
        frame.counts,
        frame.colours,
        frame.black,
        scales,
        weights,
        min_weight,
        frame.centres,
        radius,
        sums,
    )
    return np.moveaxis(sums, -1, 0)


def _smooth_table(sums: Array, sigma: float) -> Array:
    """Average over `sigma` blocks, falling back to the whole frame, then to no shading."""
    totals = sums.mean((1, 2), keepdims=True)
    totals = totals + 1e-3 * ndimage.uniform_filter(totals, 5, axes=(4, 5)) + 1e-20
    values, weights = ndimage.gaussian_filter(sums, sigma, axes=(1, 2)) + PRIOR_WEIGHT * totals
    return np.maximum(values / weights, 1e-3)


def _average_centre(table: Array, frame: LensletFrame) -> Array:
    """Return each block's central value: its mean near the centre, scaled to the frame's peak."""
    offsets = (np.arange(table.shape[-1]) - table.shape[-1] // 2) / BINS_PER_PIXEL
    radii = np.hypot(offsets, offsets[:, None])
    means = table[..., radii <= CENTRE_RADIUS * frame.lattice.pitch].mean(-1)[..., None, None]
    return means * (table / means)[..., radii <= 0.5].mean()


def _compute_gains(frame: LensletFrame, white: LensletFrame, centre_factors: Array) -> Array:
    """Return the brightness of `white` at the centre of each lenslet of `frame`, up to about 1."""
    levels = replace(white, lattice=frame.lattice).levels
    gains: Array = levels * cv2.resize(centre_factors, levels.shape[1::-1])
    gains /= np.quantile(gains[gains[..., 1] > MIN_GAIN * gains.max()], 0.9, axis=0)
    return np.where(gains.min(2, keepdims=True) > MIN_GAIN, gains, np.float32(1))


@compile_kernel(fastmath=True)
def locate_bin(offset: float, bin_count: int) -> tuple[int, float]:
    """Return the bin before an `offset` in pixels, and the weight of the next one."""
    position = BINS_PER_PIXEL * offset + bin_count // 2
    return int(position), position - int(position)


@compile_kernel(fastmath=True)
def _splat_lenslets(
    counts: Array,
    colours: Array,
    black: Array,
    scales: Array,
    weights: Array,
    min_weight: float,
    centres: Array,
    radius: float,
    sums: Array,
) -> None:
    row_count, column_count = centres.shape
    bin_count = sums.shape[3]
    for row in range(row_count):
        for column in range(column_count):
            if weights[row, column, 1] < min_weight:
                continue
            centre = centres[row, column]
            block = sums[row * sums.shape[0] // row_count, column * sums.shape[1] // column_count]
            for y in get_disc_rows(centre, radius):
                i, dy = locate_bin(y - centre.imag, bin_count)
                for x in get_disc_columns(centre, radius, y):
                    j, dx = locate_bin(x - centre.real, bin_count)
                    colour = colours[y & 1, x & 1]
                    value = (counts[y, x] - black[colour]) * scales[row, column, colour]
                    value = min(value, MAX_RELATIVE_VALUE)
                    for a in range(2):
                        for b in range(2):
                            weight = abs((1 - a - dy) * (1 - b - dx)) * weights[row, column, colour]
                            block[colour, i + a, j + b, 0] += weight * value
                            block[colour, i + a, j + b, 1] += weight

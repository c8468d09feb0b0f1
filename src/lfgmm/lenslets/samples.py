"""The pixels of a lenslet frame as weighted samples of a light field, and their interpolation."""

import math
from dataclasses import dataclass

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.lenslets.sensor import LensletFrame, get_disc_columns, get_disc_rows
from lfgmm.lenslets.vignetting import Vignetting, locate_bin
from lfgmm.noise.defects import find_defects

PEDESTAL_RANGE = (0.004, 1.0)  # read noise over shot noise: from the cameras' base ISO to pure
MIN_SHADING = 0.05
RIM_WIDTH = 1.6  # pixels; light from the adjacent lenslets reaches this far into a lenslet's disc


@dataclass(frozen=True, eq=False)
class RaySamples:
    """White-balanced values (y, x) as ``sqrt(value + pedestal)``, whose noise is then uniform.

    The variance of a sample is ``sigma**2 / weight``. Gaps and defects have a weight of zero.
    """

    frame: LensletFrame
    values: Array
    weights: Array
    pedestal: float
    sigma: float

    def interpolate(self, offset: complex, half_weight: float) -> Array:
        """Interpolate each lenslet's own samples at `offset`, x + iy in pixels from its centre.

        The result is (component, lenslet row, lenslet column): red, green and blue by bilinear
        interpolation; the achromatic detail that cubic interpolation adds; the mean weight.
        Values shrink to zero with the weight, and are halved at `half_weight`.
        """
        frame = self.frame
        result = np.empty((5, *frame.centres.shape), np.float32)
        _interpolate_lenslets(
            self.values,
            self.weights,
            frame.colours,
            frame.centres,
            frame.radius,
            offset,
            half_weight,
            result,
        )
        return result


def extract_samples(frame: LensletFrame, vignetting: Vignetting, gains: Array) -> RaySamples:
    """Correct the vignetting, multiply by the white-balance `gains` of at least 1, and clip at 1.

    All colours then saturate at the same level in all views, so that highlights are neutral.
    """
    levels, variances = frame.estimate_noise()
    # The variance is shot noise and read noise: slope * (level + pedestal).
    pedestals = np.geomspace(*PEDESTAL_RANGE, 16)
    slopes = np.log(variances / (levels.clip(0) + pedestals[:, None]))
    index = np.argmin(slopes.std(1) + 0.01 * np.log(pedestals))  # a tie goes to shot noise
    pedestal = float(pedestals[index])
    sigma = math.sqrt(gains[1] * math.exp(np.median(slopes[index]))) / 2

    values, weights = np.zeros((2, *frame.counts.shape), np.float32)
    _normalize_lenslets(
        frame.counts,
        frame.colours,
        frame.black,
        frame.scale,
        gains.astype(np.float32),
        frame.centres,
        frame.radius,
        *vignetting,
        pedestal,
        values,
        weights,
    )
    outlier_scores = np.zeros_like(values)
    _score_outliers(
        values, weights, frame.colours, frame.centres, frame.radius, sigma, outlier_scores
    )
    for y, x in np.ndindex(2, 2):
        defects = find_defects(outlier_scores[y::2, x::2], 1)
        weights[y::2, x::2][*defects.indices.T] = 0
    return RaySamples(frame, values, weights, pedestal, sigma)


@compile_kernel(fastmath=True, error_model="numpy")
def _normalize_lenslets(
    counts: Array,
    colours: Array,
    black: Array,
    scale: Array,
    gains: Array,
    centres: Array,
    radius: float,
    table: Array,
    lenslet_gains: Array,
    pedestal: float,
    values: Array,
    weights: Array,
) -> None:
    row_count, column_count = centres.shape
    bin_count = table.shape[-1]
    blocks = table.reshape((table.shape[0], table.shape[1], -1))
    local = np.empty(blocks.shape[2], np.float32)
    shading_table = local.reshape((3, bin_count, bin_count))
    for row in range(row_count):
        top, bottom, wy = _locate_block(row, row_count, table.shape[0])
        row_blocks = blocks[top] + wy * (blocks[bottom] - blocks[top])
        for column in range(column_count):
            left, right, wx = _locate_block(column, column_count, table.shape[1])
            first, second = row_blocks[left], row_blocks[right]
            for k in range(len(local)):
                local[k] = first[k] + wx * (second[k] - first[k])
            centre = centres[row, column]
            for y in get_disc_rows(centre, radius):
                i, dy = locate_bin(y - centre.imag, bin_count)
                for x in get_disc_columns(centre, radius, y):
                    j, dx = locate_bin(x - centre.real, bin_count)
                    colour = colours[y & 1, x & 1]
                    shading = 0.0
                    for a in range(2):
                        for b in range(2):
                            weight = abs((1 - a - dy) * (1 - b - dx))
                            shading += weight * shading_table[colour, i + a, j + b]
                    shading = max(shading, MIN_SHADING)
                    response = shading * lenslet_gains[row, column, colour] / gains[colour]
                    value = (counts[y, x] - black[colour]) * scale[colour]
                    value = 1.0 if value > 0.999 else min(value / response, 1.0)
                    distance = math.sqrt((y - centre.imag) ** 2 + (x - centre.real) ** 2)
                    taper = min(max(radius - distance, 0.0) / RIM_WIDTH, 1.0) ** 2
                    values[y, x] = math.sqrt(max(value + pedestal, 0.0))
                    weights[y, x] = taper * min(shading, 1.0) * response * gains[1]


@compile_kernel(fastmath=True, error_model="numpy")
def _score_outliers(
    values: Array,
    weights: Array,
    colours: Array,
    centres: Array,
    radius: float,
    sigma: float,
    scores: Array,
) -> None:
    """Score each sample's difference from its lenslet's mean colour, in standard deviations.

    These are of the lenslet's samples, so that fine detail of the scene is no defect.
    """
    sums = np.empty((3, 3))  # moments 0 to 2, by colour
    for centre in centres.ravel():
        sums[:] = 1e-20
        for y in get_disc_rows(centre, radius):
            for x in get_disc_columns(centre, radius, y):
                colour = colours[y & 1, x & 1]
                sums[0, colour] += weights[y, x]
                sums[1, colour] += weights[y, x] * np.float64(values[y, x])
                sums[2, colour] += weights[y, x] * np.float64(values[y, x]) ** 2
        variance = 0.0
        for colour in range(3):
            variance += (sums[2, colour] - sums[1, colour] ** 2 / sums[0, colour]) / (
                np.pi * radius**2
            )
            sums[1, colour] /= sums[0, colour]
        precision = 1 / max(variance, sigma**2)
        for y in get_disc_rows(centre, radius):
            for x in get_disc_columns(centre, radius, y):
                difference = values[y, x] - sums[1, colours[y & 1, x & 1]]
                scores[y, x] = difference * math.sqrt(weights[y, x] * precision)


@compile_kernel(fastmath=True)
def _locate_block(index: int, count: int, block_count: int) -> tuple[int, int, np.float32]:
    """Return the blocks whose centres lie around a lenslet, and the weight of the second."""
    position = max((index + 0.5) * block_count / count - 0.5, 0.0)
    first = int(position)
    return first, min(first + 1, block_count - 1), np.float32(position - first)


@compile_kernel(fastmath=True, error_model="numpy")
def _interpolate_lenslets(
    values: Array,
    weights: Array,
    colours: Array,
    centres: Array,
    radius: float,
    offset: complex,
    half_weight: float,
    result: Array,
) -> None:
    height, width = values.shape
    sums = np.empty((4, 3))  # by colour: the values and the weights under each of the two kernels
    for row in range(centres.shape[0]):
        for column in range(centres.shape[1]):
            centre = centres[row, column]
            point = centre + offset
            top = min(max(int(point.imag) - 1, 0), height - 4)
            left = min(max(int(point.real) - 1, 0), width - 4)
            linear_y, cubic_y = _get_taps(min(max(point.imag - top - 1, 0.0), 1.0))
            linear_x, cubic_x = _get_taps(min(max(point.real - left - 1, 0.0), 1.0))
            sums[:] = 0
            for a in range(2):
                for b in range(2):  # four pixels of one colour
                    linear_sum = linear_weight = cubic_sum = cubic_weight = 0.0
                    for i in (a, a + 2):
                        for j in (b, b + 2):
                            y, x = np.uintp(top + i), np.uintp(left + j)
                            squared_distance = (y - centre.imag) ** 2 + (x - centre.real) ** 2
                            weight = weights[y, x] * (squared_distance < radius**2)
                            linear = linear_y[i] * linear_x[j] * weight
                            cubic = cubic_y[i] * cubic_x[j] * weight
                            linear_sum += linear * values[y, x]
                            linear_weight += linear
                            cubic_sum += cubic * values[y, x]
                            cubic_weight += cubic
                    colour = colours[(top + a) & 1, (left + b) & 1]
                    sums[0, colour] += linear_sum
                    sums[1, colour] += linear_weight
                    sums[2, colour] += cubic_sum
                    sums[3, colour] += cubic_weight
            detail = 0.0
            for colour in range(3):
                mean = sums[0, colour] * sums[1, colour] / (sums[1, colour] ** 2 + half_weight**2)
                result[colour, row, column] = mean
                detail += sums[2, colour] - mean * sums[3, colour]
            mean_weight = (sums[1, 0] + sums[1, 1] + sums[1, 2]) / 4
            result[3, row, column] = detail * mean_weight / (mean_weight**2 + half_weight**2)
            result[4, row, column] = mean_weight


@compile_kernel(fastmath=True)
def _get_taps(t: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the four taps of a triangle of radius 2, and of Keys' kernel, for a phase `t`."""
    u = 1 - t
    return (u / 2, (1 + u) / 2, (1 + t) / 2, t / 2), (
        -0.5 * t * u * u,
        1 + t * t * (1.5 * t - 2.5),
        1 + u * u * (1.5 * u - 2.5),
        -0.5 * u * t * t,
    )

"""Multichannel 2-D convolution as one matrix product per spatial frequency.

The channels are square arrays (voxels under a lenslet, or views), and the kernel is unchanged if y,
or x, is reversed in it and in both channel arrays. That symmetry saves three quarters of the memory
and of the memory traffic, which bounds the speed:

- The transfer matrix at (-ky, kx) is that at (ky, kx) with the channels' rows reversed.
- With J the rotation of the channels by 180 degrees, J M J = conj(M). So M = Q R Q* for the unitary
  Q = (I + iJ) / sqrt(2) and the real matrix R = Re(M) - Im(M) J.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.fft

from lfgmm.core.types import Array, Shape
from lfgmm.execution.executor import TileExecutor

PREFERRED_MATRIX_BYTES = 2**29  # larger transfer matrices are used only if no tiling fits in this
MAX_BATCH_BYTES = 2**28  # of the spectra of the tiles that share one pass over the matrices
MIN_TILE_STRIDE = 8
BAND_COUNT = 4  # jobs that the frequencies are divided into
# Reading the matrices from memory takes about as long as transforming and multiplying this many
# tiles, according to a profile on one core.
MATRIX_READ_COST = 1


@dataclass(frozen=True)
class AxisTiling:
    """Overlap-save tiles along one axis: each transform keeps `stride` samples after `halo`."""

    length: int
    fft_size: int
    stride: int
    halo: int

    @property
    def starts(self) -> range:
        """The first output sample of each tile."""
        return range(0, self.length, self.stride)

    def get_input_slices(self, start: int) -> tuple[slice, slice]:
        """Return the part of the image that a tile reads, and its position within the tile."""
        first = max(start - self.halo, 0)
        stop = min(start + self.stride + self.halo, self.length)
        return slice(first, stop), slice(first - start + self.halo, stop - start + self.halo)

    def get_output_slices(self, start: int) -> tuple[slice, slice]:
        """Return the part of the image that a tile writes, and its position within the tile."""
        stop = min(start + self.stride, self.length)
        return slice(start, stop), slice(self.halo, self.halo + stop - start)


type Tiling = tuple[AxisTiling, AxisTiling]


def count_frequencies(tiling: Tiling) -> int:
    """Return the number of transfer matrices of a tiling."""
    return math.prod(axis.fft_size // 2 + 1 for axis in tiling)


def plan_tiling(size: tuple[int, int], radius: int, matrix_size: int) -> Tiling:
    """Choose the fastest tiling whose matrices, of `matrix_size` elements each, fit in memory."""

    def estimate_cost(tiling: Tiling) -> tuple[int, int]:
        matrix_bytes = 4 * matrix_size * count_frequencies(tiling)
        tile_count = len(tiling[0].starts) * len(tiling[1].starts)
        return (
            max(matrix_bytes, PREFERRED_MATRIX_BYTES),
            count_frequencies(tiling) * (tile_count + MATRIX_READ_COST),
        )

    rows, columns = (_list_axis_tilings(length, radius) for length in size)
    return min(product(rows, columns), key=estimate_cost)


def _list_axis_tilings(length: int, radius: int) -> list[AxisTiling]:
    # A single tile needs zeros on one side only, since the transform is periodic.
    tilings = [AxisTiling(length, scipy.fft.next_fast_len(length + radius), length, 0)]
    strides = {math.ceil(length / count) for count in range(2, length // MIN_TILE_STRIDE + 1)}
    for stride in sorted(strides):
        fft_size = scipy.fft.next_fast_len(stride + 2 * radius)
        tilings.append(AxisTiling(length, fft_size, stride, radius))
    return tilings


def transform_kernel(kernel: Array, tiling: Tiling) -> Array:
    """Transform a centred kernel (y, x, input, output) to R, as (ky, kx, input, output)."""
    size = len(kernel)
    offsets = np.arange(size) - size // 2
    # Products with partial DFT matrices are faster than an FFT of the zero-padded kernel.
    dft_y, dft_x = (
        np.exp(-2j * np.pi * np.outer(scipy.fft.rfftfreq(axis.fft_size), offsets)).astype("c8")
        for axis in tiling
    )
    spectrum = dft_y @ (dft_x @ kernel.reshape(size, size, -1)).reshape(size, -1)
    spectrum = spectrum.reshape(len(dft_y), len(dft_x), *kernel.shape[2:])
    return spectrum.real - spectrum.imag[..., ::-1]


class SymmetricConvolution:
    """Convolution of (y, x, n, n, group) to (y, x, m, m, 1), with zeros outside the image.

    `blocks` yields the result of `transform_kernel` for each group of input channels.
    """

    def __init__(
        self,
        blocks: Iterable[Array],
        input_channels: Shape,
        output_channels: Shape,
        tiling: Tiling,
        workers: int | None = None,
    ) -> None:
        self.tiling = tiling
        self._channels = (input_channels, output_channels)
        # Threads share the matrices, which are too large to send to another process.
        self._executor = TileExecutor(workers, progress=False)
        shape = (*(axis.fft_size // 2 + 1 for axis in tiling), *map(math.prod, self._channels))
        self._matrices = np.empty(shape, np.float32)
        for group, block in enumerate(blocks):
            # The factor is the normalization of Q and Q*.
            np.multiply(block, 0.5, out=self._matrices[:, :, group :: input_channels[2]])

    def apply(self, image: Array, *, adjoint: bool = False) -> Array:
        """Return the convolution of `image`, or apply the adjoint map."""
        rows, columns = self.tiling
        matrices = self._matrices.swapaxes(2, 3) if adjoint else self._matrices
        channels = self._channels[0 if adjoint else 1]
        result = np.empty((rows.length, columns.length, *channels), np.float32)
        origins = list(product(rows.starts, columns.starts))
        tile_bytes = 16 * count_frequencies(self.tiling) * sum(matrices.shape[2:])
        batch_count = math.ceil(len(origins) / max(1, MAX_BATCH_BYTES // tile_bytes))
        for index in range(batch_count):
            self._convolve_tiles(image, result, matrices, origins[index::batch_count])
        return result

    def _convolve_tiles(
        self, image: Array, result: Array, matrices: Array, origins: list[tuple[int, int]]
    ) -> None:
        rows, columns = self.tiling
        # The axes are (ky, kx, tile, sign of ky and real or imaginary part, channel).
        spectra = np.empty((*matrices.shape[:2], len(origins), 4, matrices.shape[2]), np.float32)
        products = np.empty((*matrices.shape[:2], 4 * len(origins), matrices.shape[3]), np.float32)

        def transform_tile(index: int) -> None:
            source_y, tile_y = rows.get_input_slices(origins[index][0])
            source_x, tile_x = columns.get_input_slices(origins[index][1])
            tile = np.zeros((rows.fft_size, columns.fft_size, *image.shape[2:]), np.float32)
            tile[tile_y, tile_x] = image[source_y, source_x]
            _fold_spectrum(scipy.fft.rfft2(tile, axes=(0, 1)), spectra[:, :, index])

        def multiply_band(index: int) -> None:
            band = slice(index, None, BAND_COUNT)
            vectors = spectra.reshape(*products.shape[:3], -1)
            np.matmul(vectors[band], matrices[band], out=products[band])

        def invert_tile(index: int) -> None:
            target_y, tile_y = rows.get_output_slices(origins[index][0])
            target_x, tile_x = columns.get_output_slices(origins[index][1])
            spectrum = np.empty((rows.fft_size, matrices.shape[1], *result.shape[2:]), np.complex64)
            _unfold_spectrum(products[:, :, 4 * index : 4 * index + 4], spectrum)
            spectrum = scipy.fft.ifft(spectrum, axis=0, overwrite_x=True)[tile_y]
            result[target_y, target_x] = scipy.fft.irfft(spectrum, columns.fft_size, 1)[:, tile_x]

        list(self._executor.map_items(transform_tile, range(len(origins)), "transforming"))
        list(self._executor.map_items(multiply_band, range(BAND_COUNT), "multiplying"))
        list(self._executor.map_items(invert_tile, range(len(origins)), "inverting"))


def _fold_spectrum(spectrum: Array, vectors: Array) -> None:
    """Write the row vectors s Q of a spectrum, for ky and -ky, into (ky, kx, 4, channel)."""
    ky = np.arange(len(vectors))
    vectors = vectors.reshape(*vectors.shape[:3], *spectrum.shape[2:], copy=False)
    for index, half in ((0, spectrum[: len(ky)]), (2, spectrum[-ky, :, ::-1])):
        rotated = half[:, :, ::-1, ::-1]
        np.subtract(half.real, rotated.imag, out=vectors[:, :, index])
        np.add(half.imag, rotated.real, out=vectors[:, :, index + 1])


def _unfold_spectrum(vectors: Array, spectrum: Array) -> None:
    """Write t Q* into `spectrum`, for vectors t in the layout of `_fold_spectrum`."""
    vectors = vectors.reshape(*vectors.shape[:3], *spectrum.shape[2:])
    positive = (spectrum[: len(vectors)], vectors[:, :, :2])
    negative = (spectrum[: -len(vectors) : -1, :, ::-1], vectors[1:, :, 2:])
    for half, parts in (positive, negative):
        rotated = parts[:, :, :, ::-1, ::-1]
        np.add(parts[:, :, 0], rotated[:, :, 1], out=half.real)
        np.subtract(parts[:, :, 1], rotated[:, :, 0], out=half.imag)

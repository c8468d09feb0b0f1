"""Convolution of a volume with a point-spread function that is a few small spots on a large sensor.

A Fourier or multi-aperture microscope is shift-invariant: its frame is the sum over z of each slice
convolved with that slice's point-spread function (PSF). Each aperture's spot has a small kernel, so
the transforms have the size of a tile of the volume, and not that of the frame.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.fft

from lfgmm.core.types import Array, Shape
from lfgmm.execution.executor import TileExecutor
from lfgmm.microscopy.convolution import (
    BAND_COUNT,
    MATRIX_READ_COST,
    PREFERRED_MATRIX_BYTES,
)
from lfgmm.microscopy.limits import check_volume_size

MIN_TILE_STRIDE = 96  # voxels; the overhead of smaller tiles exceeds their transforms

type Size = tuple[int, int]


@dataclass(frozen=True)
class Apertures:
    """A shift-invariant PSF, as one window per aperture.

    Attributes
    ----------
    kernels : float32 array, (y, x, z, aperture)
        The light of a point at the centre of each slice.
    corners : int array, (aperture, 2)
        The (y, x) of each kernel's first pixel, in its view.
    view_indices : int array, (aperture, 2)
        The (row, column) of the view that each aperture lights. A raw frame is the one view (0, 0).
    """

    kernels: Array
    corners: Array
    view_indices: Array


class ApertureOperator:
    """The map H from a volume (z, y, x) to views (row, column, y, x), by overlap-add.

    The PSF's source is the voxel ``(field[0] // 2, field[1] // 2)``. Volumes are fastest with z as
    their innermost axis in memory, which is how `adjoint` returns them.
    """

    def __init__(
        self, apertures: Apertures, field: Shape, output_shape: Shape, workers: int | None = None
    ) -> None:
        *kernel_size, slice_count, aperture_count = apertures.kernels.shape
        self.input_shape = (slice_count, *field)
        self.output_shape = tuple(output_shape)
        self._stride, self._fft_size = _plan_tiles(field, kernel_size, slice_count * aperture_count)
        self._spectrum_size = (self._fft_size[0], self._fft_size[1] // 2 + 1)
        matrix_bytes = 8 * math.prod(self._spectrum_size) * slice_count * aperture_count
        check_volume_size(self.input_shape, matrix_bytes, "field")
        self._matrices = self._transform(apertures.kernels)
        self._origins = list(product(*map(range, (0, 0), field, self._stride)))
        self._window_size = np.add(self._stride, kernel_size) - 1
        self._corners = apertures.corners - np.array(field) // 2
        self._view_indices = apertures.view_indices
        # Threads share the matrices, which are too large to send to another process.
        self._executor = TileExecutor(workers, progress=False)

    def forward(self, volume: Array) -> Array:
        """Return the float32 views H x."""
        voxels = volume.astype(np.float32, copy=False).transpose(1, 2, 0)
        tiles = [voxels[y:, x:][: self._stride[0], : self._stride[1]] for y, x in self._origins]
        views = np.zeros(self.output_shape, np.float32)
        for origin, windows in zip(
            self._origins, self._convolve(tiles, self._matrices, slice(None)), strict=True
        ):
            for view_box, window_box in self._list_windows(origin):
                views[view_box] += windows[window_box]
        return views

    def adjoint(self, views: Array) -> Array:
        """Return the float32 volume H' y, so that <H x, y> equals <x, H' y>."""
        tiles = np.zeros((len(self._origins), *self._window_size, len(self._corners)), np.float32)
        for origin, windows in zip(self._origins, tiles, strict=True):
            for view_box, window_box in self._list_windows(origin):
                windows[window_box] = views[view_box]
        # A correlation is the convolution of the reversed input, reversed.
        height, width = self._window_size
        rows = slice(height - self._stride[0], height)
        results = self._convolve(list(tiles[:, ::-1, ::-1]), self._matrices.swapaxes(2, 3), rows)
        voxels = np.empty((*self.input_shape[1:], self.input_shape[0]), np.float32)
        for (y, x), result in zip(self._origins, results, strict=True):
            tile = voxels[y:, x:][: self._stride[0], : self._stride[1]]
            tile[:] = result[::-1, width - 1 :: -1][: tile.shape[0], : tile.shape[1]]
        return voxels.transpose(2, 0, 1)

    def _convolve(self, tiles: list[Array], matrices: Array, rows: slice) -> Iterator[Array]:
        """Yield `rows` of the circular convolution of each tile (y, x, channel)."""
        spectra = np.empty((len(tiles), *matrices.shape[:3]), np.complex64)
        products = np.empty((len(tiles), *matrices.shape[:2], matrices.shape[3]), np.complex64)

        def transform_tile(index: int) -> None:
            spectra[index] = self._transform(tiles[index])

        def multiply_band(index: int) -> None:
            band = slice(index, None, BAND_COUNT)
            vectors, results = (a.transpose(1, 2, 0, 3)[band] for a in (spectra, products))
            np.matmul(vectors, matrices[band], out=results)

        def invert_tile(index: int) -> Array:
            spectrum = scipy.fft.ifft(products[index], axis=0, overwrite_x=True)[rows]
            return scipy.fft.irfft(spectrum, self._fft_size[1], 1)

        list(self._executor.map_items(transform_tile, range(len(tiles)), "transforming"))
        list(self._executor.map_items(multiply_band, range(BAND_COUNT), "multiplying"))
        for _, result in self._executor.map_items(invert_tile, range(len(tiles)), "inverting"):
            yield result

    def _transform(self, values: Array) -> Array:
        """Transform the first two axes, without transforming the rows of the padding."""
        spectrum = scipy.fft.rfft(values, self._fft_size[1], 1)
        return scipy.fft.fft(spectrum, self._fft_size[0], 0, overwrite_x=True)

    def _list_windows(self, origin: Shape) -> Iterator[tuple[tuple, tuple]]:
        """Yield each aperture's box in the views, and in the (y, x, aperture) of a tile's image."""
        corners = self._corners + origin
        starts = corners.clip(0)
        stops = np.minimum(corners + self._window_size, self.output_shape[2:])
        for index in np.flatnonzero((stops > starts).all(1)):
            start, stop, corner = starts[index], stops[index], corners[index]
            yield (
                (*self._view_indices[index], *map(slice, start, stop)),
                (*map(slice, start - corner, stop - corner), index),
            )


def _plan_tiles(field: Shape, kernel_size: list[int], matrix_size: int) -> tuple[Size, Size]:
    """Return the stride and the FFT size of the fastest tiles whose matrices fit in memory."""

    def list_axis_plans(length: int, kernel_length: int) -> list[tuple[int, int, int]]:
        counts = range(1, max(length // max(kernel_length, MIN_TILE_STRIDE), 1) + 1)
        strides = [math.ceil(length / count) for count in counts]
        sizes = [scipy.fft.next_fast_len(s + kernel_length - 1, real=True) for s in strides]
        return list(zip(counts, strides, sizes, strict=True))

    def estimate_cost(plan: tuple[tuple[int, int, int], ...]) -> tuple[int, int]:
        tile_count, _, sample_count = map(math.prod, zip(*plan, strict=True))
        return (
            max(4 * matrix_size * sample_count, PREFERRED_MATRIX_BYTES),
            sample_count * (tile_count + MATRIX_READ_COST),
        )

    rows, columns = min(product(*map(list_axis_plans, field, kernel_size)), key=estimate_cost)
    return (rows[1], columns[1]), (rows[2], columns[2])

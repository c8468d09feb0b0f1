"""The trained prior for denoising: a correction to the adaptive mixture's estimate.

Most of the mixture's error changes smoothly from view to view. So blocks are sheared by their main
disparity and projected on a few polynomials over the grid, and the network works on those
images. It then serves any grid, and its cost hardly grows with the number of views.
"""

import itertools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.networks.network import Network
from lfgmm.networks.refiner_inputs import build_mean_filter, compute_polynomial_bases
from lfgmm.stereo.sweep import CostVolume, compute_integer_shifts

# These constants were tuned on the eight benchmark scenes.
BLOCK_SIZE = 48  # pixels
LARGE_BLOCK_SIZE = 68  # has less overlap, and from this many views it loses nothing
MIN_LARGE_BLOCK_VIEW_COUNT = 37
OVERLAP = 6  # pixels
MAX_GRID_SIZE = 7  # views along an axis, as in training
SUBGRID_SIZE = 5  # of the windows that cover a larger grid
CORRECTION_WEIGHT = 0.55  # of each of two correlated corrections


class Refiner(Network):
    """A network that takes an estimate and its residual, and predicts the estimate's error."""

    KIND: ClassVar[str] = "refiner"
    ARCHITECTURE: ClassVar[str] = "refiner:RefinerModule"

    def refine(
        self, noisy: Array, estimate: Array, cost_volume: CostVolume, view_offsets: Array
    ) -> Array:
        """Improve planes (colour axis, view, y, x) that were denoised from noise of variance 1."""
        correction = self._compute_correction(noisy, estimate, cost_volume, view_offsets)
        if len(subgrids := _select_subgrids(view_offsets)) == 1:
            return estimate + correction
        # A few polynomials underfit a large grid, so corrections on subgrids are added.
        total = np.zeros_like(correction)
        count = np.zeros((len(view_offsets), 1, 1), np.float32)
        for indices in subgrids:
            total[:, indices] += self._compute_correction(
                noisy[:, indices], estimate[:, indices], cost_volume, view_offsets[indices]
            )
            count[indices] += 1
        return estimate + np.float32(CORRECTION_WEIGHT) * (correction + total / count)

    def _compute_correction(
        self, noisy: Array, estimate: Array, cost_volume: CostVolume, view_offsets: Array
    ) -> Array:
        blocks = Blocks(estimate, cost_volume, view_offsets)
        bases = compute_polynomial_bases(view_offsets)[None]
        filters = [build_mean_filter(length) for length in blocks.size]
        pairs = zip(blocks.split(estimate), blocks.split(noisy - estimate), strict=True)
        return blocks.merge(
            self.run_graph(signal[None], residual[None], bases, *filters)[0]
            for signal, residual in pairs
        )


class Blocks:
    """Overlapping sheared blocks of planes (colour axis, view, y, x)."""

    def __init__(self, estimate: Array, cost_volume: CostVolume, view_offsets: Array) -> None:
        self._shape = estimate.shape
        size = BLOCK_SIZE if len(view_offsets) < MIN_LARGE_BLOCK_VIEW_COUNT else LARGE_BLOCK_SIZE
        (tops, height), (lefts, width) = (_cover_axis(n, size) for n in estimate.shape[2:])
        self.size = height, width
        corners = np.array(list(itertools.product(tops, lefts)))
        disparity = np.rint(cost_volume.get_disparity_map(np.zeros(2)))
        central_view = estimate[0, abs(view_offsets).sum(1).argmin()]
        edges = np.hypot(*(ndimage.correlate1d(central_view, [-1, 0, 1], a) for a in (0, 1))) + 1e-3
        boxes = (np.s_[top : top + height, left : left + width] for top, left in corners)
        main_disparities = [
            np.quantile(disparity[b], 0.5, weights=edges[b], method="inverted_cdf") for b in boxes
        ]
        shifts = compute_integer_shifts(np.array(main_disparities), view_offsets)
        self._margin = int(abs(shifts).max())
        self._corners = corners[:, None] - shifts + self._margin  # (block, view, 2)

    def split(self, planes: Array) -> Iterator[Array]:
        """Yield each block (3, view, y, x); colour axes that do not exist are zero."""
        padded = np.pad(planes[:3], [(0, 0)] * 2 + [(self._margin, self._margin)] * 2, "edge")
        for corners in self._corners:
            block = np.zeros((3, len(corners), *self.size), np.float32)
            for box in self._list_boxes(corners):
                block[: len(padded), box[0]] = padded[:, *box]
            yield block

    def merge(self, blocks: Iterator[Array]) -> Array:
        """Invert `split`, with linear blending between blocks."""
        channel_count, view_count, height, width = self._shape
        margin = self._margin
        total = np.zeros(
            (channel_count + 1, view_count, height + 2 * margin, width + 2 * margin), np.float32
        )
        ramps = (
            np.minimum(np.arange(n), np.arange(n)[::-1]).clip(0, OVERLAP) + 0.5 for n in self.size
        )
        weighted = np.zeros((channel_count + 1, view_count, *self.size), np.float32)
        weighted[-1] = window = np.outer(*ramps).astype(np.float32)
        used = slice(min(channel_count, 3))
        for corners, block in zip(self._corners, blocks, strict=True):
            np.multiply(block[used], window, out=weighted[used])
            for box in self._list_boxes(corners):
                total[:, *box] += weighted[:, box[0]]
        total = total[..., margin : margin + height, margin : margin + width]
        return total[:-1] / (total[-1] + np.float32(1e-3))

    def _list_boxes(self, corners: Array) -> list[tuple[int, slice, slice]]:
        height, width = self.size
        return [
            (v, slice(y, y + height), slice(x, x + width))
            for v, (y, x) in enumerate(corners.tolist())
        ]


def _select_subgrids(view_offsets: Array) -> list[Array]:
    """Cover views (view, 2) with windows, as lists of their indices."""
    axes = []
    for coordinates in view_offsets.T - view_offsets.min(0)[:, None]:
        extent = int(coordinates.max()) + 1
        size = extent if extent <= MAX_GRID_SIZE else SUBGRID_SIZE
        starts = np.linspace(0, extent - size, -(-extent // size)).round()
        axes.append([(start <= coordinates) & (coordinates < start + size) for start in starts])
    return [np.flatnonzero(a & b) for a, b in itertools.product(*axes) if (a & b).any()]


def _cover_axis(length: int, block_size: int) -> tuple[Array, int]:
    """Return the starts and the size of blocks of about `block_size` that cover an axis."""
    count = max(1, round(length / (block_size - OVERLAP)))
    size = min(length, -(-(length + OVERLAP * (count - 1)) // count))
    return np.linspace(0, length - size, count).round().astype(int), size

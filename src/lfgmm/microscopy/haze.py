"""The background of a multi-aperture frame: a constant, and smooth light from outside the volume.

Overlapping views add up the light from beyond their field and their depth range. No volume within
those bounds explains it, and one that tries has seams and ghosts.
"""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import average_blocks
from lfgmm.microscopy.measurement import estimate_dark_level

BLOCK_SIZE = 8  # pixels; the haze is stored at this resolution
# In blocks. Finer haze takes light from the specimen, and coarser haze leaves blurred fibres from
# beyond the range in the outermost slices; chosen by eye on one real frame.
SMOOTHING_SIGMA = 3
# The haze stays below this multiple of the maximum of the frame's lower envelope, so that it takes
# no light from a large specimen on a dark ground. Glare in a real frame needs 8.
MAX_ENVELOPE_RATIO = 8
MIN_HAZE = 1e-9


class Haze:
    """A smooth image that is added to each view, and has Richardson-Lucy updates of its own.

    It starts from the lower envelope of `signal` (row, column, y, x) over squares of `window_size`.
    `fraction` is the part of the signal below that envelope.
    """

    def __init__(self, signal: Array, window_size: int) -> None:
        self._size = signal.shape[2:]
        blocks = _average_blocks(signal)
        envelope = ndimage.grey_opening(blocks, window_size // BLOCK_SIZE | 1, axes=(2, 3))
        envelope = _smooth(np.maximum(envelope, 0))
        self.fraction = float(envelope.sum() / max(np.maximum(blocks, 0).sum(), MIN_HAZE))
        self._values = np.maximum(envelope, envelope.mean((2, 3), keepdims=True) / 2 + MIN_HAZE)
        self._previous = self._values
        self._max_values = MAX_ENVELOPE_RATIO * self._values.max((2, 3), keepdims=True)

    def extrapolate(self, momentum: float) -> Array:
        """Apply the momentum, and return the haze (row, column, y, x)."""
        change = (self._values / self._previous) ** momentum
        self._previous = self._values
        self._values = np.clip(self._values * change, MIN_HAZE, self._max_values)
        image = self._values
        for axis, length in zip((2, 3), self._size, strict=True):
            image = ndimage.uniform_filter1d(image.repeat(BLOCK_SIZE, axis), BLOCK_SIZE, axis)
            image = image.take(range(length), axis)
        return image

    def update(self, ratio: Array) -> None:
        """Multiply the haze by the local mean of `ratio`, the observed over the predicted frame."""
        factors = _smooth(_average_blocks(ratio))
        self._values = np.clip(self._values * factors, MIN_HAZE, self._max_values)


def estimate_frame_background(views: Array) -> float:
    """Estimate the constant offset of `views` (view, y, x) from their darkest blocks."""
    blocks = np.concatenate(_average_blocks(views[None])[0])
    # In a frame without a dark region, the first is too high. The second is the 1% quantile,
    # which noise lowers by 2.33 standard deviations; a median difference is 0.95 of one.
    differences = np.diff(views[:, ::BLOCK_SIZE].ravel(), prepend=views[0, 0, 0])
    sigma = np.median(abs(differences)) / 0.95 / BLOCK_SIZE
    return min(estimate_dark_level(blocks)[0], float(np.quantile(blocks, 0.01) + 2.33 * sigma))


def _average_blocks(lf: Array) -> Array:
    padding = [(0, 0), (0, 0), *((0, -length % BLOCK_SIZE) for length in lf.shape[2:])]
    return average_blocks(np.pad(lf, padding, "symmetric"), BLOCK_SIZE)


def _smooth(blocks: Array) -> Array:
    return ndimage.gaussian_filter(blocks, SMOOTHING_SIGMA, axes=(2, 3))

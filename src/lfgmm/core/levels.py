"""The range of a light field's values, and a curve that compresses what lies far outside it."""

from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array


class Levels(NamedTuple):
    """The black and the white level; see `SceneAnalysis.levels`."""

    black: float
    white: float

    @property
    def span(self) -> float:
        """The white level minus the black level; 0 only for a constant light field."""
        return self.white - self.black


class ToneCurve(NamedTuple):
    """An invertible curve: the identity within `knee` of `black`, and logarithmic beyond."""

    black: float
    knee: float

    def compress(self, values: Array) -> Array:
        """Apply the curve. `values` itself is returned if all are in the linear segment."""
        if self._is_linear(values):
            return values
        ratio = (values - self.black) / self.knee
        magnitude = abs(ratio)
        compressed = self.black + np.copysign(self.knee, ratio) * (1 + np.log(magnitude.clip(1)))
        return np.where(magnitude > 1, compressed, values).astype(values.dtype, copy=False)

    def expand(self, values: Array) -> Array:
        """Invert `compress`."""
        if self._is_linear(values):
            return values
        ratio = (values - self.black) / self.knee
        magnitude = abs(ratio)
        expanded = self.black + np.copysign(self.knee, ratio) * np.exp(magnitude.clip(1, 40) - 1)
        return np.where(magnitude > 1, expanded, values).astype(values.dtype, copy=False)

    def compress_levels(self, levels: Levels) -> Levels:
        """Return the levels of the compressed data."""
        return Levels(*self.compress(np.array(levels)).tolist())

    def _is_linear(self, values: Array) -> bool:
        return bool(max(values.max() - self.black, self.black - values.min()) <= self.knee)


class Normalization(NamedTuple):
    """Applies `tone_curve`, and maps the black level to 0 and the white level to 1.

    This makes a task equivariant to gain and offset, and bounds an outlier's effect. `levels` and
    `extremes` (the minimum and the maximum) are on the original scale.
    """

    tone_curve: ToneCurve
    levels: Levels
    extremes: Levels

    @property
    def scale(self) -> float:
        """The difference of values that becomes 1, where `tone_curve` is linear."""
        return self.tone_curve.compress_levels(self.levels).span or 1.0

    def apply(self, values: Array) -> Array:
        """Return normalised values, in a new array."""
        result = self.tone_curve.compress(values) - np.float32(self.levels.black)
        result /= np.float32(self.scale)
        return result

    def invert_in_place(self, values: Array) -> Array:
        """Return the original scale; `values` is overwritten."""
        values *= np.float32(self.scale)
        values += np.float32(self.levels.black)
        compressed_extremes = self.tone_curve.compress_levels(self.extremes)
        if compressed_extremes == self.extremes:
            return values
        # The curve would expand an overshoot exponentially, so it is continued linearly.
        clipped = values.clip(*compressed_extremes)
        return self.tone_curve.expand(clipped) + (values - clipped)

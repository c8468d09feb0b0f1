"""The range of a light field's values, and a curve that compresses what lies far outside it."""

from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array


class Levels(NamedTuple):
    """The black and the white level; see `LightFieldStatistics.levels`."""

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

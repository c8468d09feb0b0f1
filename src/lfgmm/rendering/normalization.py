"""The value scale on which views are matched and blended."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lfgmm.analysis.statistics import LightFieldStatistics
from lfgmm.core.levels import Levels, ToneCurve
from lfgmm.core.types import Array


class Normalization(NamedTuple):
    """Compresses outliers and subtracts the black level, about which the rig's gains act.

    This makes view synthesis equivariant to an offset, and bounds an outlier's effect on matching.
    """

    curve: ToneCurve
    extremes: Levels

    @classmethod
    def from_statistics(cls, statistics: LightFieldStatistics) -> Normalization:
        """Take the tone curve and the extremes of a light field."""
        extremes = Levels(float(statistics.extremes.min()), float(statistics.extremes.max()))
        return cls(statistics.tone_curve, extremes)

    def apply(self, values: Array) -> Array:
        """Return normalised values, in a new array."""
        return self.curve.compress(values) - np.float32(self.curve.black)

    def invert_in_place(self, values: Array) -> Array:
        """Return the original scale; `values` is overwritten."""
        values += np.float32(self.curve.black)
        compressed_extremes = self.curve.compress_levels(self.extremes)
        if compressed_extremes == self.extremes:
            return values
        # The curve would expand an overshoot of the interpolation exponentially.
        return self.curve.expand(values.clip(*compressed_extremes, out=values))

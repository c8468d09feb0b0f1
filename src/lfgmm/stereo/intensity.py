"""The intensity unit of matching, which makes it equivariant to gain and offset."""

from typing import NamedTuple

import numpy as np

from lfgmm.core.levels import ToneCurve
from lfgmm.core.types import Array
from lfgmm.imaging import photometry
from lfgmm.stereo.matching import estimate_detail_level


class IntensityScale(NamedTuple):
    """A reference view's tone curve, and after it the median and the finest detail's amplitude."""

    tone_curve: ToneCurve
    centre: float
    detail_level: float

    def normalize(self, images: Array) -> Array:
        """Express `images` in detail levels about the median, with outliers compressed."""
        return (self.tone_curve.compress(images) - self.centre) / self.detail_level


def estimate_intensity_scale(image: Array) -> IntensityScale:
    """Measure `image` (y, x, channel), which may be a thumbnail or a crop of a light field."""
    sample = image[photometry.select_sampled_rows(len(image))]
    view_levels = np.array([photometry.estimate_view_levels(sample)])
    levels = photometry.combine_levels(view_levels, np.array([image.min(), image.max()]))
    tone_curve = photometry.fit_tone_curve(sample, levels)
    compressed = tone_curve.compress(image)
    centre = float(np.median(compressed[::2, ::2]))
    return IntensityScale(tone_curve, centre, estimate_detail_level(compressed - centre))

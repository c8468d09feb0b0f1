"""The mapping of pixel values to 8-bit display values."""

import numpy as np

from lfgmm.core.lightfield import read_region, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.imaging.photometry import (
    classify_views,
    compute_block_means,
    estimate_view_levels,
    select_sampled_rows,
)

type DisplayRange = tuple[float, float]  # the values that are displayed as black and as white

SAMPLED_WINDOW_SIZE = 5  # views
# Data whose values fit these bounds is taken to have the conventional range of 0 to 1.
MIN_CONVENTIONAL_WHITE = 0.26  # just above the white of 14 bits stored in 16
MAX_CONVENTIONAL_WHITE = 2
CONVENTIONAL_QUARTILES = (-0.1, 1.1)


def estimate_display_range(lf: Sliceable) -> DisplayRange:
    """Return (0, 1), unless the data is underexposed or has another scale or offset."""
    box = (*select_central_views(lf.shape, SAMPLED_WINDOW_SIZE), select_sampled_rows(lf.shape[2]))
    rows = check_finite(read_region(lf, box))
    rows = rows.reshape(-1, *rows.shape[2:])
    rows = np.concatenate(rows[classify_views(map(compute_block_means, rows))])
    low, first_quartile, third_quartile, high = np.quantile(
        rows, [0.001, 0.25, 0.75, 0.9995]
    ).tolist()
    black, white = estimate_view_levels(rows)
    # Values far beyond the levels are glints or defects, unless there is nothing else to see.
    if _has_structure(rows.clip(black, white)):
        low = max(low, black - (white - black) / 2)
        high = min(high, white + (white - black) / 2)
    if high <= low:
        low, high = min(0, float(rows.min())), max(1, float(rows.max()))
    is_conventional = (
        MIN_CONVENTIONAL_WHITE < high < MAX_CONVENTIONAL_WHITE
        and first_quartile > CONVENTIONAL_QUARTILES[0]
        and third_quartile < CONVENTIONAL_QUARTILES[1]
    )
    return (0.0, 1.0) if is_conventional else (low, high)


def _has_structure(rows: Array) -> bool:
    """Tell whether horizontal neighbours correlate by over one half, which noise does not."""
    differences = np.diff(rows, axis=1)
    return differences.size > 0 and differences.var(dtype=float) < rows.var(dtype=float)


def to_rgb8(images: Array, display_range: DisplayRange) -> Array:
    """Map (..., channel) to 8-bit RGB. One channel is grey, and two are magenta and green."""
    channels = {1: [0, 0, 0], 2: [0, 1, 0]}.get(images.shape[-1], [0, 1, 2])
    black, white = display_range
    scaled = (images[..., channels] - black) * (255 / (white - black))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)

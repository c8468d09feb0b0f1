"""The missing-pixel mask of `lfgmm inpaint`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lfgmm
from lfgmm.cli.files import read_map
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array, Sliceable


def build_missing_mask(
    lf: Sliceable, mask_path: Path | None, dead_views: Sequence[tuple[float, float]]
) -> Array:
    """Return the union (row, column, y, x, channel) of a mask file, dead views and NaN values."""
    missing = np.zeros((*lf.shape[:4], *(lf.shape[4:] or (1,))), bool)
    if mask_path is not None:
        missing |= lfgmm.operators.Mask(lf.shape, _read_mask(mask_path)).missing[..., None]
    for row, column in dead_views:
        if row not in range(lf.shape[0]) or column not in range(lf.shape[1]):
            raise ValueError(
                f"--dead {row:g},{column:g} is outside the {lf.shape[0]}x{lf.shape[1]} grid; "
                "indices start at 0"
            )
        missing[int(row), int(column)] = True
    if lf.dtype.kind == "f":
        for view in np.ndindex(lf.shape[:2]):
            missing[view] |= ~np.isfinite(read_view(lf, view))
    if mask_path is None and not missing.any():
        raise ValueError("nothing is marked as missing; pass --mask or --dead")
    return missing


def _read_mask(path: Path) -> Array:
    values = read_map(path)
    values = values.max(-1) if values.ndim in (3, 5) else values
    return values > values.max() / 2

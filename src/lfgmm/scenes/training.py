"""Training scenes with random grids, disparity ranges and camera defects."""

import numpy as np
from scipy import ndimage

from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.core.types import Array
from lfgmm.scenes.layered import render

GRIDS = [(5, 5)] * 13 + [(3, 3), (3, 3), (7, 7), (4, 6), (1, 7), (2, 2), (1, 1)]


def training_scene(seed: int, side: int = 144) -> Array:
    """Render a light field (row, column, side, side, 3) with blur, vignetting and sensor noise."""
    rng = np.random.default_rng([seed, 1])
    grid = GRIDS[rng.integers(len(GRIDS))]
    disparity_span = np.exp(rng.uniform(np.log(0.25), np.log(5)))
    centre = rng.normal(0, 0.3 + 0.3 * disparity_span)
    views = render(
        grid,
        (side, side),
        disparity=(centre - disparity_span / 2, centre + disparity_span / 2),
        layers=int(rng.integers(2, 5)),
        gloss=_sample_strength(0.6, 0.12, rng),
        jitter=_sample_strength(0.4, 0.08, rng),
        rng=rng,
    ).views
    view_offsets = compute_view_offsets(grid)
    squared_radius = (view_offsets**2).sum(-1) / max((view_offsets**2).sum(-1).max(), 1)
    defocus = _sample_strength(0.5, 1.0, rng)
    aberration = _sample_strength(0.4, 0.7, rng)
    for view_index in np.ndindex(grid):
        blur = np.hypot(defocus, aberration * squared_radius[view_index] ** 0.5)
        views[view_index] = ndimage.gaussian_filter(views[view_index], blur, axes=(0, 1))
    gains = 1 - _sample_strength(0.3, 0.25, rng) * squared_radius[..., None]
    gains = gains + _sample_strength(0.4, 0.015, rng) * rng.standard_normal((*grid, 3))
    views *= gains[:, :, None, None]
    noise = rng.standard_normal((*grid, side, side, 1), np.float32)
    noise = ndimage.gaussian_filter(noise, rng.uniform(0, 0.7), axes=(2, 3))
    return (views + noise * np.float32(_sample_strength(0.5, 0.1, rng) ** 2 / noise.std())).clip(
        0, 1
    )


def _sample_strength(probability: float, max_strength: float, rng: np.random.Generator) -> float:
    return rng.uniform(0, max_strength) if rng.random() < probability else 0.0

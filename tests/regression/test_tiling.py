"""Each task, divided into two tiles, is as accurate along their boundary as in a single tile."""

import numpy as np
import pytest
from regression.tasks import TASKS
from support import compute_psnr, render_scene

from lfgmm.execution import tiling
from lfgmm.stereo import estimation

SCENE_SIZE = (24, 64)
SEAM = np.s_[30:34]  # the columns next to the boundary
# The default methods fit their priors to each tile, so tiling changes their results slightly.
TOLERANCE = 0.5  # dB
TILED_TASKS = [
    "denoise",
    "denoise-subspace",
    "super_resolve",
    "inpaint",
    "inpaint-view",
    "restore-blur",
    "restore-coded-aperture",
    "estimate_disparity",
    "from_image",
    "refocus",
    "all_in_focus",
]


def compute_seam_psnr(task, tiles_per_row, monkeypatch):
    """Run a task with its own halo, but with a forced tile size."""
    create_tile_grid = tiling.create_tile_grid
    tile_counts = []

    def create_forced_grid(shape, window, _, halo, align):
        tiles = create_tile_grid(shape, window, [-(-shape[3] // tiles_per_row)] * 2, halo, align)
        tile_counts.append(len(tiles))
        return tiles

    with monkeypatch.context() as patch:
        patch.setattr(tiling, "create_tile_grid", create_forced_grid)
        if task == "estimate_disparity":  # which uses tiles only where the costs do not fit
            patch.setattr(estimation, "MAX_COST_COUNT", 10_000)
        result, truth = TASKS[task](render_scene(size=SCENE_SIZE))
    assert max(tile_counts) >= tiles_per_row
    seam = np.s_[..., SEAM, :] if truth.shape[-1] == 3 else np.s_[..., SEAM]
    return compute_psnr(result[seam], truth[seam])


@pytest.mark.parametrize("task", TILED_TASKS)
def test_tiled_result_has_no_seam(task, monkeypatch):
    untiled_psnr = compute_seam_psnr(task, 1, monkeypatch)
    assert compute_seam_psnr(task, 2, monkeypatch) > untiled_psnr - TOLERANCE

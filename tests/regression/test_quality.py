"""The quality of each task on a fixed rendered scene.

A change that improves a task updates its line of the table, so that the gain cannot be lost again.
"""

import pytest
from regression.tasks import TASKS
from support import compute_psnr, render_scene

TOLERANCE = 0.1  # dB
# PSNR in dB, with a peak of 1; for disparity maps, that is one pixel per view step.
EXPECTED_PSNR = {
    "denoise": 32.29,
    "denoise-blind": 32.23,
    "denoise-sensor": 35.24,
    "denoise-subspace": 24.48,
    "super_resolve": 30.77,
    "super_resolve-4-bicubic": 23.16,
    "super_resolve-noisy": 29.79,
    "super_resolve-subspace": 24.13,
    "inpaint": 33.06,
    "inpaint-view": 34.78,
    "restore-blur": 32.39,
    "restore-coded-aperture": 32.67,
    "restore-focal-stack": 35.07,
    "estimate_disparity": 11.11,
    "estimate_disparity-noisy": 9.06,
    "estimate_disparity-subspace": 6.35,
    "stereo_disparity": 8.41,
    "from_stereo": 28.85,
    "interpolate_views": 31.99,
    "from_image": 26.10,
    "from_image-coarse": 22.84,
    "from_image-dnb": 25.74,
    "refocus": 42.14,
    "all_in_focus": 39.24,
    "equalize_views": 48.82,
}


@pytest.mark.parametrize("task", TASKS)
def test_psnr_equals_its_pinned_value(task):
    psnr = compute_psnr(*TASKS[task](render_scene()))
    assert psnr == pytest.approx(EXPECTED_PSNR[task], abs=TOLERANCE)

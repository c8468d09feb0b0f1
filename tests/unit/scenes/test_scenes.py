import numpy as np
import pytest
from support import compute_psnr, render_scene

from lfgmm import scenes
from lfgmm.imaging.interpolation import sample_image


def test_a_seed_always_gives_the_same_scene():
    """The regression pins and the training recipes depend on these values of release 0.1.0."""
    scene = render_scene()
    statistics = [scene.views.mean(), scene.views.std(), scene.disparity.std()]
    statistics += [scenes.training_scene(seed, 32).std() for seed in range(6)]
    expected = [0.3381, 0.1909, 0.4762, 0.1929, 0.242, 0.2068, 0.0487, 0.0969, 0.1263]
    assert statistics == pytest.approx(expected, abs=1e-3)


def test_disparity_maps_each_view_to_the_reference_view():
    views, disparity = render_scene((3, 3), disparity=(1.0, 2.0), layers=1)
    y, x = np.indices(disparity.shape[2:])
    warped = sample_image(views[1, 1], y - disparity[0, 2], x + disparity[0, 2])
    assert compute_psnr(warped[4:-4, 4:-4], views[0, 2, 4:-4, 4:-4]) > 40
    assert 1 <= disparity.min() < disparity.max() <= 2

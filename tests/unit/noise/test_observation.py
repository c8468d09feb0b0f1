from dataclasses import replace

import numpy as np
from scipy import ndimage
from support import add_noise, render_views

from lfgmm.core.lightfield import ALL_VIEWS, compute_view_offsets
from lfgmm.core.view_stack import ViewStack
from lfgmm.noise import Noise
from lfgmm.noise.observation import weigh_observation


def test_observation_has_variances_clipping_masks_and_repaired_defects():
    truth = render_views((3, 3)).reshape(9, 48, 48, 3)
    black, white = np.quantile(truth, [0.1, 0.9]).astype(np.float32)
    pixels = add_noise(truth, 0.01).clip(black, white)
    local_maximum = ndimage.maximum_filter(truth[4, ..., 0], 3)
    y, x = np.unravel_index(local_maximum.argmin(), (48, 48))
    pixels[4, y, x, 0] = white
    offsets = compute_view_offsets((3, 3)).reshape(9, 2)
    stack = ViewStack(pixels, offsets, np.ones(9, bool), ALL_VIEWS, (3, 3))
    noise = Noise.white(0.01, (3, 3), np.repeat([[black], [white]], 3, 1))
    noise = replace(noise, view_factors=np.array([[2, 1, 1], [1, 1, 1], [1, 1, 1.0]]))

    observation = weigh_observation(stack, noise, (-1, 1))
    is_defect = observation.is_defect
    assert is_defect[4, y, x, 0]
    assert is_defect.mean() < 1e-3
    assert abs(observation.values[4, y, x, 0] - black) < 0.1
    np.testing.assert_array_equal(observation.values[~is_defect], pixels[~is_defect])
    np.testing.assert_array_equal(observation.is_clipped_below, (pixels == black) & ~is_defect)
    np.testing.assert_array_equal(observation.is_clipped_above, (pixels == white) & ~is_defect)
    expected = ~is_defect / (0.01 * noise.view_factors.reshape(9, 1, 1, 1)) ** 2
    np.testing.assert_allclose(observation.compute_weights(), expected, rtol=1e-5)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import render_views

from lfgmm import patches
from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.patches.sheared import create_patch_layout, pad_planes


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 8), st.integers(0, 7))
def test_aggregate_inverts_extract(height, width, stride, overlap):
    lf = np.random.default_rng(0).random((2, 3, height, width, 2), np.float32)
    extracted = patches.extract(lf, stride + overlap, stride)
    np.testing.assert_allclose(patches.aggregate(extracted, lf.shape, stride), lf, atol=1e-5)


def test_sheared_kernels_match_slicing_and_cover_every_pixel():
    rng = np.random.default_rng(0)
    lf = render_views((3, 3), (20, 24), (-3, 3))
    geometry = SceneAnalysis(lf).geometry
    cost_volume = geometry.compute_cost_volume(lf, ALL_VIEWS)
    layout = create_patch_layout(
        cost_volume, geometry.get_view_offsets(ALL_VIEWS), (20, 24), 5, 2, 0
    )
    planes = pad_planes(lf[..., 0].reshape(9, 20, 24) + 1, 5)
    gathered = layout.gather(planes)
    weights = rng.random((9, len(layout)), np.float32)
    window = rng.random(25, np.float32)
    actual = np.zeros_like(planes)
    layout.scatter(actual, gathered, weights, window)

    expected = np.zeros_like(planes)
    for (view, patch), start in np.ndenumerate(layout.starts):
        y, x = divmod(start, planes.shape[2])
        box = np.s_[view, y : y + 5, x : x + 5]
        assert (gathered[view, patch] == planes[box].ravel()).all()
        expected[box] += weights[view, patch] * window.reshape(5, 5) * planes[box]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert actual[:, 5:-5, 5:-5].all()

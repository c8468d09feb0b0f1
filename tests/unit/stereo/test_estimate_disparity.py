from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from support import (
    SHARED_DATA,
    VIEW_ORDERS,
    add_noise,
    render_plane,
    render_scene,
    requires_shared_data,
)

import lfgmm
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import plan_tiles
from lfgmm.metrics import badpix
from lfgmm.stereo import costs, estimation, refinement
from lfgmm.stereo.calibration import calibrate_views
from lfgmm.stereo.matching import MEASUREMENT, search_disparity
from lfgmm.stereo.planes import smooth_by_planes
from lfgmm.stereo.views import MatchViews

SCENE = render_scene(size=(96, 96), disparity=(-2, 2))
EXPECTED = SCENE.disparity[2, 2]


@cache
def estimate_clean_scene():
    return lfgmm.estimate_disparity(SCENE.views, confidence=True)


def render_function(compute_intensity, compute_disparity, size, grid=(5, 5)):
    """Render one surface; both functions take the reference view's coordinates (y, x)."""
    dy, dx = np.moveaxis(compute_view_offsets(grid), 2, 0)[..., None, None]
    y, x = np.indices((size, size))
    disparity = compute_disparity(y, x)
    for _ in range(2):
        disparity = compute_disparity(y + disparity * dy, x + disparity * dx)
    return compute_intensity(y + disparity * dy, x + disparity * dx).astype(np.float32)


@pytest.mark.parametrize("order", VIEW_ORDERS.values(), ids=VIEW_ORDERS)
def test_near_is_positive_in_any_view_order(order):
    assert badpix(lfgmm.estimate_disparity(order(SCENE.views)), EXPECTED) < 10


@pytest.mark.parametrize(
    ("grid", "disparity_range"),
    [((1, 5), (-1, 1)), ((4, 1), (-1, 1)), ((2, 2), (-3, 3)), ((1, 2), (2, 9)), ((3, 4), (5, 9))],
)
def test_any_grid_and_range(grid, disparity_range):
    lf, expected = render_scene(grid, (96, 96), disparity_range)
    assert badpix(lfgmm.estimate_disparity(lf), expected[grid[0] // 2, grid[1] // 2], 0.3) < 15


def test_background_in_narrow_gaps_is_not_taken_for_noise(monkeypatch):
    lf, maps = lfgmm.scenes.render(size=(128, 128), disparity=(-2, 2), layers=5, rng=3)
    error = np.mean((lfgmm.estimate_disparity(lf) - maps[2, 2]) ** 2)
    monkeypatch.setattr(costs, "MAX_NOISE_RATIO", 1e9)
    assert error < 0.7 * np.mean((lfgmm.estimate_disparity(lf) - maps[2, 2]) ** 2)


def test_list_of_views_at_irregular_positions():
    indices = np.array([[0, 1], [1, 4], [2, 2], [4, 3], [3, 0]])
    positions = 7.5 * indices + np.random.default_rng(0).normal(0, 0.3, indices.shape)
    estimate, calibration = estimation.estimate_disparity(
        SCENE.views[*indices.T], positions, 2, TileExecutor(1)
    )
    assert badpix(7.5 * estimate.disparity, EXPECTED, 0.2) < 10
    np.testing.assert_allclose(calibration.positions, 7.5 * indices, atol=1)


def test_coarse_costs_resolve_smooth_texture_under_noise():
    def compute_intensity(y, x):
        return 0.5 + 0.02 * (np.sin(y / 2.5) + np.sin(x / 3))

    lf = add_noise(render_function(compute_intensity, lambda y, x: 1.5, 64), 0.04)
    indices = np.roll(np.arange(25), -12)
    offsets = compute_view_offsets((5, 5)).reshape(25, 2)[indices] / 2
    views = MatchViews(lf.reshape(25, 64, 64, 1)[indices], offsets, 0 * offsets)
    errors = [
        np.median(
            abs(search_disparity(views, (-6, 6), MEASUREMENT._replace(level_count=count)) - 3)
        )
        for count in (1, 3)
    ]
    assert errors[1] < 0.5 < 1 < errors[0]


def test_highlights_that_change_with_the_view_do_not_disturb_the_calibration():
    images = SCENE.views[1:4, 1:4].reshape(9, 96, 96, 3).copy()
    images[::2, 10:30, 10:30] += np.float32([3, 0, 4, 8, 2])[:, None, None, None]
    calibration = calibrate_views(images, compute_view_offsets((3, 3)).reshape(9, 2), (-3, 3))
    assert abs(calibration.gains - 1).max() < 0.03


def test_noise_with_dead_views_and_vignetting():
    lf = add_noise(SCENE.views * np.linspace(0.7, 1, 5)[:, None, None, None], 0.05)
    lf[::4, ::4] = 0
    assert badpix(lfgmm.estimate_disparity(lf), EXPECTED, 0.3) < 28


def test_slanted_plane_continues_across_blank_squares_under_correlated_noise(monkeypatch):
    def compute_intensity(y, x):
        return 0.5 + 0.2 * np.tanh(12 * np.sin(y / 12 + 1)) * np.tanh(12 * np.sin(x / 12 + 1))

    def compute_disparity(y, x):
        return 0.012 * y + 0.003 * x - 0.4

    lf = render_function(compute_intensity, compute_disparity, 112)
    lf += ndimage.gaussian_filter(add_noise(0 * lf, 0.06), 0.7, axes=(2, 3))
    expected = compute_disparity(*np.indices((112, 112)))
    assert badpix(lfgmm.estimate_disparity(lf), expected) < 16
    monkeypatch.setattr(refinement, "smooth_by_planes", lambda *a: smooth_by_planes(*a[:3], (1,)))
    assert badpix(lfgmm.estimate_disparity(lf), expected) > 40


@pytest.mark.parametrize("photon_count", [200, 20000])
def test_spots_on_a_dark_field(photon_count):
    def render_spot(centre, disparity):
        def compute_intensity(y, x):
            return 0.6 * np.exp(-((y - centre) ** 2 + (x - centre) ** 2) / 3)

        return render_function(compute_intensity, lambda y, x: disparity, 48, (7, 7))

    rates = 0.01 + render_spot(12, 0.4) + render_spot(34, -0.7)
    lf = np.random.default_rng(0).poisson(photon_count * rates) / photon_count
    disparity, confidence = lfgmm.estimate_disparity(lf, confidence=True)
    assert disparity[[12, 34], [12, 34]] == pytest.approx([0.4, -0.7], abs=0.1)
    assert confidence[[12, 34], [12, 34]].min() > confidence[[4, 43], [43, 4]].max()


def test_periodic_pattern():
    def compute_intensity(y, x):
        return 0.5 + 0.3 * np.sin(y * 2 * np.pi / 7) * np.sin(x * 2 * np.pi / 7)

    lf = add_noise(render_function(compute_intensity, lambda y, x: 0.6, 64), 0.01)
    assert badpix(lfgmm.estimate_disparity(lf), np.full((64, 64), 0.6)) < 5


@pytest.mark.parametrize(("gain", "offset"), [(4000, 100), (1e-3, 0), (1, 25)])
def test_result_is_invariant_to_gain_and_offset(gain, offset):
    result = lfgmm.estimate_disparity(gain * SCENE.views + offset)
    assert badpix(result, estimate_clean_scene()[0], 0.02) < 1


@pytest.mark.parametrize("views", [np.s_[:2, :2], np.s_[2, 2]], ids=["sources", "reference"])
def test_outlier_has_a_local_effect(views):
    lf = SCENE.views.copy()
    lf[*views, 4:8, 4:8] = 1000
    assert badpix(lfgmm.estimate_disparity(lf)[32:, 32:], estimate_clean_scene()[0][32:, 32:]) < 2


def test_hdr_scene_is_matched_in_its_dark_parts():
    assert badpix(lfgmm.estimate_disparity(np.exp(12 * SCENE.views)), EXPECTED) < 15


def test_confidence_ranks_the_errors():
    disparity, confidence = estimate_clean_scene()
    is_wrong = abs(disparity - EXPECTED) > 0.07
    assert 0 <= confidence.min() <= confidence.max() <= 1
    assert confidence[is_wrong].mean() < 0.5 * confidence[~is_wrong].mean()
    assert is_wrong[confidence > np.median(confidence)].mean() < 0.2 * is_wrong.mean()


def test_edge_refinement_reduces_the_error(monkeypatch):
    error = np.mean((estimate_clean_scene()[0] - EXPECTED) ** 2)
    monkeypatch.setattr(refinement, "refine_disparity_edges", lambda disparity, *_, **__: disparity)
    assert error < 0.9 * np.mean((lfgmm.estimate_disparity(SCENE.views) - EXPECTED) ** 2)


def test_calibration_recovers_displaced_cameras():
    lf = lfgmm.scenes.render((3, 3), (80, 80), disparity=(-4, 4), jitter=0.12, rng=1).views
    order = np.roll(np.arange(9), -4)
    offsets = compute_view_offsets((3, 3)).reshape(9, 2)[order]
    errors = (
        0.12 * np.random.default_rng(1).standard_normal((9, 2))[order]
    )  # the scene's first draw
    errors -= errors[0]
    errors -= offsets * np.vdot(errors, offsets) / np.vdot(offsets, offsets)  # unobservable scale
    positions = calibrate_views(lf.reshape(9, 80, 80, 3)[order], offsets, (-5, 5))[0]
    assert (positions - offsets - errors).std() < 0.2 * errors.std()


def test_calibration_undoes_exposure_differences():
    offsets = np.array([[0, 0], [0, 1], [1, 0], [-1, -1]])
    images = SCENE.views[*(offsets + 2).T]
    exposed = np.float32([1, 0.6, 1.2, 0.8])[:, None, None, None] * images + 3
    result = calibrate_views(exposed, offsets, (-3, 3))
    assert abs(result.equalize(exposed) - (images + 3)).mean() < 0.003


def test_large_views_are_searched_at_half_size_and_refined_in_tiles(monkeypatch):
    monkeypatch.setattr(estimation, "MAX_COST_COUNT", 100_000)
    untiled = lfgmm.estimate_disparity(SCENE.views)
    assert badpix(untiled, EXPECTED) < 10
    monkeypatch.setattr(
        estimation, "plan_tiles", lambda *a, **k: plan_tiles(*a, **k | {"tile_size": 48})
    )
    assert badpix(lfgmm.estimate_disparity(SCENE.views), untiled) < 1


def test_invert_swaps_near_and_far():
    disparity = lfgmm.estimate_disparity(render_plane(1, (3, 3)), invert=True)
    assert badpix(disparity, np.full(disparity.shape, -1.0)) < 1


def test_all_views():
    maps = lfgmm.estimate_disparity(SCENE.views[1:4, 1:4], all_views=True)
    assert badpix(maps, SCENE.disparity[1:4, 1:4], 0.2) < 8


def test_subspace_method():
    lf = render_plane(-2, (7, 7))
    assert np.median(lfgmm.estimate_disparity(lf, method="subspace")) == -2
    with pytest.raises(ValueError, match="omit confidence=True"):
        lfgmm.estimate_disparity(lf, method="subspace", confidence=True)


@pytest.mark.parametrize(
    "lf",
    [
        np.full((3, 3, 20, 20), 0.5),
        np.tile(SCENE.views[0, 0], (1, 2, 1, 1, 1)),
        np.ones((2, 2, 1, 1)),
        np.tile(np.arange(7.0) % 3, (1, 3, 1, 1)),
    ],
)
def test_disparity_is_zero_without_texture_or_parallax(lf):
    assert abs(lfgmm.estimate_disparity(lf)).max() < 0.1


def test_single_view_is_rejected():
    with pytest.raises(ValueError, match="at least two views"):
        lfgmm.estimate_disparity(SCENE.views[:1, :1])


def test_stereo_pair_with_another_exposure_and_height():
    lf, expected = render_scene((1, 2), (128, 192), (10, 30))
    right = 0.85 * ndimage.shift(lf[0, 1], (1.6, 0, 0), mode="nearest")
    assert badpix(lfgmm.stereo_disparity(lf[0, 0], right), expected[0, 0], 1) < 15


@requires_shared_data
def test_real_stereo_pair():
    directory = SHARED_DATA / "stereo" / "cones"
    ((left, right),) = lfgmm.load(directory)
    stored = lfgmm.load(directory / "disp2.png", layout="photo").reshape(*left.shape[:2], -1)[
        ..., 0
    ]
    expected = np.where(stored > 0, stored * 255 / 4, np.nan)
    assert badpix(lfgmm.stereo_disparity(left, right), expected, 1) < 11


@requires_shared_data
def test_real_light_field():
    directory = SHARED_DATA / "lightfields" / "antinous"
    disparity = lfgmm.estimate_disparity(lfgmm.load(directory))
    assert badpix(disparity, lfgmm.load(directory / "gt_disp_lowres.pfm"), border=15) < 2.7

"""The cameras of a burst, the selection of its frames, and the refusal of irregular grids."""

import cv2
import numpy as np
import pytest
from burst_simulation import PATH, render_burst_scene, simulate_burst
from PIL import Image
from scipy.spatial.transform import Rotation
from support import VIEW_ORDERS, add_noise

import lfgmm
from lfgmm.execution.executor import TileExecutor
from lfgmm.stereo import burst_selection
from lfgmm.stereo.burst_cameras import fit_cameras
from lfgmm.stereo.burst_selection import select_frames
from lfgmm.stereo.grid_check import is_grid_irregular

SIZE = (600, 800)
CENTRE = np.array([399.5, 299.5])
FOCAL_LENGTH = 900


def project_points(rng, rotation_std):
    """Return points, tracks, inverse depths and camera positions for a slanted scene."""
    points = rng.uniform(0, SIZE[::-1], (300, 2))
    inverse_depths = 0.2 + 0.3 * rng.random(300) + 0.5 * points[:, 1] / SIZE[0]
    scene = np.column_stack([(points - CENTRE) / FOCAL_LENGTH, np.ones(300)])
    scene /= inverse_depths[:, None]
    positions = rng.normal(0, (0.03, 0.03, 0.01), (10, 3))
    rotations = Rotation.from_rotvec(rng.normal(0, rotation_std, (10, 3))).as_matrix()
    rays = (scene - positions[:, None]) @ rotations
    tracks = FOCAL_LENGTH * rays[..., :2] / rays[..., 2:] + CENTRE
    tracks += rng.normal(0, 0.1, tracks.shape)
    tracks[rng.random((10, 300)) < 0.2] = np.nan
    return points, tracks, inverse_depths, positions


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_rotating_camera_gives_positions_sign_and_slant_despite_a_moving_object(seed):
    rng = np.random.default_rng(seed)
    points, tracks, inverse_depths, positions = project_points(rng, 0.03)
    tracks[:, :40] += rng.normal(0, 30, (10, 1, 2))
    cameras = fit_cameras(points, tracks, SIZE)
    pixels = cameras.points * 800 + CENTRE
    indices = abs(pixels[:, None] - points).sum(2).argmin(1)
    assert indices.min() >= 40
    assert cameras.is_sign_known
    assert compute_correlation(cameras.disparities, inverse_depths[indices]) > 0.995
    assert compute_correlation(cameras.positions[1:, :2], positions[:, :2]) > 0.999
    assert compute_correlation(cameras.positions[1:, 2], positions[:, 2]) > 0.95


def test_sign_is_unknown_without_rotation():
    points, tracks, _, _ = project_points(np.random.default_rng(0), 0)
    assert not fit_cameras(points, tracks, SIZE).is_sign_known


def test_blurred_and_unrelated_frames_are_not_selected():
    frames = simulate_burst().frames.copy()
    frames[3] = cv2.blur(frames[3], (5, 5))
    frames[7] = np.random.default_rng(0).integers(100, 130, frames[7].shape)
    assert sorted(select_frames(frames, 0, TileExecutor(1))) == [0, 1, 2, 4, 5, 6, 8, 9]


def test_long_burst_keeps_few_candidates_and_selects_distinct_positions(monkeypatch):
    monkeypatch.setattr(burst_selection, "MAX_CANDIDATE_COUNT", 16)
    monkeypatch.setattr(burst_selection, "MAX_FRAME_COUNT", 5)
    frames = simulate_burst().frames.repeat(6, 0)
    candidates = burst_selection._collect_candidates(iter(frames), 13)
    assert len(candidates) <= 16
    assert 13 in [candidate.frame_index for candidate in candidates]
    positions = PATH[np.array(select_frames(iter(frames), None, TileExecutor(1))) // 6]
    assert abs(positions[0] - 2).max() <= 1
    assert len(np.unique(positions, axis=0)) == 5
    assert np.ptp(positions, axis=0).min() >= 3


@pytest.mark.parametrize("order", ["reference", "turned"])
@pytest.mark.parametrize("sigma", [0, 0.1])
@pytest.mark.parametrize("seed", [11, 3], ids=["natural texture", "periodic texture"])
def test_real_grid_is_regular(order, sigma, seed):
    lf = add_noise(VIEW_ORDERS[order](render_burst_scene(seed).views), sigma)
    assert not is_grid_irregular(lf)
    assert not is_grid_irregular(lf[2:3])


def test_row_of_views_is_no_square_grid():
    row = render_burst_scene().views[2, :4]
    assert is_grid_irregular(row.reshape(2, 2, *row.shape[1:]))


def test_directory_of_handheld_photos_is_refused_unless_the_grid_is_stated(tmp_path):
    for index, frame in enumerate(simulate_burst().frames[:9]):
        Image.fromarray(frame).save(tmp_path / f"IMG_{index:04}.png")
    with pytest.raises(ValueError, match="from-burst"):
        lfgmm.load(tmp_path)
    assert lfgmm.load(tmp_path, grid=(3, 3)).shape[:2] == (3, 3)

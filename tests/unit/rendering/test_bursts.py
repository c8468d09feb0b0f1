"""`from_burst`, and the rectification of its frames."""

from dataclasses import replace

import numpy as np
import pytest
from burst_simulation import (
    fit_disparity,
    render_burst_scene,
    shake_frames,
    simulate_burst,
    write_video,
)
from PIL import Image
from support import add_noise, compute_psnr, render_views

import lfgmm
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.interpolation import sample_image
from lfgmm.rendering import bursts
from lfgmm.rendering.burst_input import FrameReader
from lfgmm.rendering.burst_rectification import rectify_frame

FRAMES, DISPARITY = simulate_burst()
EXECUTOR = TileExecutor(1)


@pytest.fixture(scope="module")
def burst():
    return bursts.analyze_burst(FrameReader(FRAMES), 0, EXECUTOR)


def test_light_field_has_the_reference_frame_and_the_scene_disparity():
    lf = lfgmm.from_burst(FRAMES, (3, 3), reference=0, focus=(80, 30))
    np.testing.assert_allclose(lf[1, 1], FRAMES[0] / 255, atol=1e-6)
    disparity = lfgmm.estimate_disparity(lf)
    scale, error = fit_disparity(disparity, DISPARITY)
    assert scale > 0
    assert error < 0.04
    assert abs(disparity[80, 30]) < 0.15


def test_views_come_from_the_nearest_frames(burst):
    """A mark in the frame at the top right appears on that side of the grid only."""
    frames = [frame.copy() for frame in burst.frames]
    positions = burst.get_positions(DISPARITY.shape)
    for frame, (dy, dx) in zip(frames, positions, strict=True):
        if dx - dy > 0.2 * abs(positions).max():
            frame[42:54, 58:70] = (255, 0, 255)
    lf = bursts.render_grid(replace(burst, frames=frames), (3, 3), None, EXECUTOR)
    is_marked = abs(lf - [1, 0, 1]).max(-1) < 0.35
    assert is_marked[0, 2].sum() > 50
    assert not is_marked[2, 0].any()


def test_occlusions_correct_a_reversed_sign(burst):
    cameras = burst.cameras._replace(positions=-burst.cameras.positions, is_sign_known=False)
    reversed_burst = bursts.Burst(burst.frames, cameras, -burst.disparity)
    views = burst.rectify_views(DISPARITY.size, EXECUTOR)
    resolved = bursts._resolve_sign(reversed_burst, views)
    np.testing.assert_array_equal(resolved.disparity, burst.disparity)
    np.testing.assert_array_equal(resolved.cameras.positions, burst.cameras.positions)


def test_moving_object_does_not_corrupt_the_scene():
    frames = FRAMES.copy()
    for index, frame in enumerate(frames):
        frame[4:24, 10 * index : 10 * index + 20] = 255 * render_views((1, 1), (20, 20))[0, 0]
    disparity = bursts.analyze_burst(FrameReader(frames), 0, EXECUTOR).disparity
    scale, error = fit_disparity(disparity[32:], DISPARITY[32:])
    assert scale > 0
    assert error < 0.04


def test_rectification_cancels_forward_motion_and_exposure_and_fills_the_border():
    image = render_burst_scene().views[2, 2]
    centre = (np.array(image.shape[:2]) - 1)[:, None, None] / 2
    # At disparity 1, a camera at z = 0.1 sees the plane enlarged by 1 / 0.9.
    frame = 0.8 * sample_image(image, *(0.9 * (np.indices(image.shape[:2]) - centre) + centre))
    view = rectify_frame(frame, image, np.eye(3), np.array([0, 0, 0.1]), np.ones((15, 19), "f4"))
    assert compute_psnr(view, image) > 36


def create_tripod_frames():
    frames = FRAMES[[0] * 6]
    for index, frame in enumerate(frames):
        frame[30:60, 3 * index : 3 * index + 30] = FRAMES[0, :30, :30]
    return frames


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (FRAMES[:2], "at least 3 frames, got 2.*from_stereo"),
        ([], "no frames"),
        (create_tripod_frames(), "did not move"),
        (
            shake_frames([render_burst_scene().views[2, 2]] * 6, np.random.default_rng(0)),
            "only rotated",
        ),
        ([render_views((1, 1), (64, 64), rng=seed)[0, 0] for seed in range(4)], "unrelated"),
        (np.zeros((4, 64, 64)), "without texture"),
        ([FRAMES[0], FRAMES[1, :90], FRAMES[2]], "frame 1 has shape"),
    ],
)
def test_unusable_capture_is_refused_with_advice(frames, message):
    with pytest.raises(ValueError, match=f"{message}.*move the camera"):
        lfgmm.from_burst(frames)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (FRAMES, {"reference": 10}, "from 0 to 9"),
        (FRAMES, {"reference": -1}, "reference="),
        (FRAMES, {"focus": (96, 0)}, "outside the image"),
        (FRAMES, {"max_size": 20}, "at least 64 pixels"),
        (FRAMES[None], {}, r"axes \(frame, y, x\)"),
        (np.full((3, 64, 64), np.nan), {}, "NaN"),
    ],
)
def test_invalid_argument_is_refused(frames, options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.from_burst(frames, **options)


def test_command_reads_a_directory_of_grey_photos_and_a_video(run_cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for index, frame in enumerate(FRAMES[:5]):
        Image.fromarray(frame[..., 1]).save(f"photos/IMG_{index + 8}.png")
    run_cli("from-burst", "photos", "grey.h5", "--to", "1x3", "--reference", 2)
    np.testing.assert_allclose(lfgmm.load("grey.h5")[0, 1], FRAMES[2, ..., 1] / 255, atol=1e-6)
    write_video(tmp_path / "clip.avi", FRAMES[:5])
    run_cli("from-burst", "clip.avi", "clip.h5", "--to", "1x3", "--max-size", 96)
    assert lfgmm.load("clip.h5").shape == (1, 3, 72, 96, 3)


def test_noisy_frames_are_averaged():
    noisy = add_noise(FRAMES / 255, 15 / 255)
    view = lfgmm.from_burst(noisy, (1, 1), reference=0)[0, 0]
    assert compute_psnr(view, FRAMES[0] / 255) > compute_psnr(noisy[0], FRAMES[0] / 255) + 6

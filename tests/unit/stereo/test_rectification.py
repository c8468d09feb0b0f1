import numpy as np
import pytest
from skimage.transform import warp
from support import add_noise, compute_psnr, render_scene, render_views

import lfgmm
from lfgmm.stereo.rectification import Rectification, estimate_rectification, rectify_pair

SCENE = render_scene((1, 2), (160, 200), (2, 14), 4)
LEFT, RIGHT = SCENE.views[0]
INTERIOR = np.s_[30:-30, 30:-30]


def move_camera(image, roll=0, scale=1, keystone=(0, 0), dy=0, order=3):
    """Apply a homography about the image centre; `roll` is in degrees."""
    cosine = scale * np.cos(np.radians(roll))
    sine = scale * np.sin(np.radians(roll))
    homography = np.array([[cosine, -sine, 0], [sine, cosine, dy], [*keystone, 1]])
    centring = np.array([[1, 0, 99.5], [0, 1, 79.5], [0, 0, 1]])
    matrix = centring @ homography @ np.linalg.inv(centring)
    return warp(image.copy(), matrix, order=order, mode="edge").astype(np.float32)


@pytest.mark.parametrize(
    "motion",
    [
        {"roll": 2},
        {"roll": -15, "dy": 6},
        {"scale": 1.05},
        {"roll": 1, "scale": 0.97, "keystone": (3e-4, -2e-4)},
    ],
)
def test_right_view_is_restored(motion):
    pair = np.stack([LEFT, move_camera(RIGHT, **motion)])
    assert compute_psnr(pair[1][INTERIOR], RIGHT[INTERIOR]) < 25
    rectify_pair(pair, estimate_rectification(pair))
    np.testing.assert_array_equal(pair[0], LEFT)
    assert compute_psnr(pair[1][INTERIOR], RIGHT[INTERIOR]) > 32


def test_roll_of_large_images_is_measured_precisely():
    pair = np.stack([LEFT, move_camera(RIGHT, roll=3)]).repeat(3, 1).repeat(3, 2)
    homography = estimate_rectification(pair).right
    assert abs(np.degrees(np.arctan2(homography[0, 1], homography[0, 0]))) == pytest.approx(3, 0.03)


def test_large_roll_is_measured():
    homography = estimate_rectification(np.stack([LEFT, move_camera(RIGHT, roll=60)])).right
    assert abs(np.degrees(np.arctan2(*homography[0, 1::-1]))) == pytest.approx(60, abs=0.2)


@pytest.mark.parametrize("sigma", [0, 0.1, 0.3])
def test_rectified_pair_is_not_resampled(sigma):
    assert estimate_rectification(add_noise(SCENE.views[0], sigma)) == Rectification()


def test_constant_pair_counts_as_rectified():
    assert estimate_rectification(np.full((2, 80, 80, 3), 0.3, np.float32)) == Rectification()


def test_disparity_of_a_tilted_pair_is_in_the_pixels_of_the_left_input():
    disparity = lfgmm.stereo_disparity(move_camera(LEFT, roll=10), move_camera(RIGHT, roll=10))
    error = (disparity - move_camera(SCENE.disparity[0, 0], roll=10, order=0))[INTERIOR]
    assert (abs(error) > 1).mean() < 0.08


def test_vertical_offset_is_removed_from_both_views():
    result = lfgmm.from_stereo(move_camera(LEFT, dy=5), move_camera(RIGHT, dy=-5), (1, 2))
    assert compute_psnr(result[:, :, 6:-6], SCENE.views[:, :, 6:-6]) > 40


@pytest.mark.parametrize(
    "right",
    [
        render_views((1, 1), (160, 200), rng=5)[0, 0],
        RIGHT[::-1],
        np.zeros_like(RIGHT),
    ],
    ids=["unrelated", "flipped", "black"],
)
def test_pair_without_rectification_is_refused(right):
    with pytest.raises(ValueError, match="cannot be rectified"):
        lfgmm.from_stereo(LEFT, right)

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import VIEW_ORDERS, compute_psnr, convert_to_uint8, render_scene

import lfgmm

SCENE = render_scene((3, 3), (48, 64), (-2, 2))


def find_zero_disparity_fraction():
    far, near = np.quantile(SCENE.disparity[1, 1], [0.01, 0.99])
    return -far / (near - far)


@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize("reorder", VIEW_ORDERS.values(), ids=VIEW_ORDERS)
def test_views_run_from_left_to_right_in_every_view_order(reorder, rotate):
    lf = reorder(SCENE.views[::-1, ::-1] if rotate else SCENE.views)
    row = lfgmm.render_quilt(lf, 3, focus=find_zero_disparity_fraction())
    assert compute_psnr(row[..., 6:-6, :], SCENE.views[1:2, :, :, 6:-6]) > 30


def test_reversed_row_is_detected_and_invert_overrides():
    row = render_scene((1, 5), (64, 64), (-2, 2)).views
    expected = lfgmm.render_quilt(row, 3)
    assert compute_psnr(lfgmm.render_quilt(row[:, ::-1], 3), expected) > 35
    assert compute_psnr(lfgmm.render_quilt(row, 3, invert=True), expected) < 27


def test_depth_scales_the_baseline():
    wide = render_scene((5, 5), (48, 48), (-1, 1))
    far, near = np.quantile(wide.disparity[2, 2], [0.01, 0.99])
    row = lfgmm.render_quilt(wide.views[1:4, 1:4], 2, depth=2, focus=-far / (near - far))
    assert compute_psnr(row[..., 6:-6, :], wide.views[2:3, ::4, :, 6:-6]) > 30


def test_command_names_and_tiles_the_quilt(run_cli, tmp_path):
    lfgmm.save("lf.npy", convert_to_uint8(SCENE.views))
    run_cli("quilt", "lf.npy", "a.png", "--tiles", "3x2", "--aspect", 0.75, "--size", 24)
    image = np.asarray(Image.open("a_qs3x2a0.75.png")) / 255
    assert image.shape == (48, 54, 3)
    views = lfgmm.render_quilt(convert_to_uint8(SCENE.views), 6, aspect=0.75, size=24)[0].clip(0, 1)
    np.testing.assert_allclose(image[24:, :18], views[0], atol=0.003)
    np.testing.assert_allclose(image[:24, 36:], views[5], atol=0.003)
    run_cli("quilt", "lf.npy", "b_qs2x1a1.png")
    assert lfgmm.load("b_qs2x1a1.png").shape == (1, 2, 48, 48, 3)
    message = run_cli("quilt", "lf.npy", "c_qs2x1a1.png", "--aspect", 2, expect_failure=True)
    assert "contradicts" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view_count": 1}, "at least 2"),
        ({"view_count": 10**9}, "limit"),
        ({"aspect": 0}, "aspect"),
        ({"depth": -1}, "depth"),
        ({"focus": (0, 64)}, "outside the image"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.render_quilt(SCENE.views, **options)


def test_batch_skips_completed_quilts(run_cli):
    lfgmm.save("a.npy", SCENE.views)
    lfgmm.save("b.npy", SCENE.views[..., :48, :])
    command = ["quilt", "a.npy", "b.npy", "all", "--size", 24, "--tiles"]
    first, second = Path("all/a_qs2x1a1.3333.png"), Path("all/b_qs2x1a1.png")
    assert run_cli(*command, "2x1") == f"Wrote {first}\nWrote {second}\n"
    second.write_bytes(b"")
    assert run_cli(*command, "2x1") == f"Skipped a.npy: {first} is up to date\nWrote {second}\n"
    assert run_cli(*command, "3x1").count("Wrote") == 2


def test_command_obeys_settings_in_the_middle_of_the_name(run_cli):
    lfgmm.save("lf.npy", SCENE.views)
    assert run_cli("quilt", "lf.npy", "a_qs2x1a.75_v2.png", "--size", 24).endswith("_v2.png\n")
    assert lfgmm.load("a_qs2x1a.75_v2.png").shape == (1, 2, 24, 18, 3)


def test_size_limit_of_the_format_applies_to_the_reduced_tiles(run_cli):
    lfgmm.save("lf.npy", np.tile(SCENE.views[1:2, :2, :16], (1, 1, 1, 100, 1)))
    run_cli("quilt", "lf.npy", "a_qs11x1.jpg")
    assert Image.open("a_qs11x1.jpg").width == 11 * 640

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import render_plane, render_scene

import lfgmm

# 96 pixels of focal length; disparity 1 is at depth 1 / (1 / 9.6 + 1 / 4).
CONFIGURATION = """[intrinsics]
focal_length_mm = 70.0
image_resolution_x_px = 48
image_resolution_y_px = 48
sensor_size_mm = 35.0 ; full frame
[extrinsics]
baseline_mm = 100
focus_distance_m = 4
"""
PLANE_DEPTH = 1 / (1 / 9.6 + 1 / 4)


def read_ply(path):
    header, body = Path(path).read_bytes().split(b"end_header\n", 1)
    lines = [line.split() for line in header.decode().splitlines()]
    assert lines[:2] == [["ply"], ["format", "binary_little_endian", "1.0"]]
    types = {"float": "<f4", "uchar": "u1"}
    vertices = np.frombuffer(body, [(w[2], types[w[1]]) for w in lines if w[0] == "property"])
    assert ["element", "vertex", str(len(vertices))] in lines
    return vertices


@pytest.fixture
def scene_directory(tmp_path):
    lfgmm.save(tmp_path / "scene", render_plane(1, (3, 3)))
    (tmp_path / "scene" / "parameters.cfg").write_text(CONFIGURATION)
    return tmp_path / "scene"


def test_points_reproject_to_their_pixels_and_survive_saving(tmp_path):
    lf, disparity = render_scene(size=(40, 48))
    camera = lfgmm.Camera(100, 0.05, 3, principal_point=(10, 30))
    cloud = lfgmm.compute_point_cloud(lf, disparity[2, 2], camera=camera)
    lfgmm.save(tmp_path / "cloud.ply", cloud)
    vertices = read_ply(tmp_path / "cloud.ply").reshape(40, 48)
    pixels = [100 * vertices["y"] / vertices["z"] + 10, 100 * vertices["x"] / vertices["z"] + 30]
    np.testing.assert_allclose(pixels, np.indices((40, 48)), atol=1e-3)
    np.testing.assert_allclose(5 * (1 / vertices["z"] - 1 / 3), disparity[2, 2], atol=1e-5)
    np.testing.assert_allclose(vertices["blue"], 255 * lf[2, 2, ..., 2], atol=0.51)


def test_nominal_cloud_has_near_points_in_front():
    lf, disparity = render_scene()
    cloud = lfgmm.compute_point_cloud(lf)
    assert cloud.camera is None
    assert np.corrcoef(cloud.points[:, 2], disparity[2, 2].ravel())[0, 1] < -0.8
    confident = lfgmm.compute_point_cloud(lf, min_confidence=0.3)
    assert 0 < len(confident) == (cloud.confidence >= 0.3).sum() < len(cloud)


def test_unknown_and_infinitely_distant_points_are_omitted():
    disparity = [[1, np.nan, 0, -1, np.inf, 2]]
    cloud = lfgmm.compute_point_cloud(np.ones((1, 1, 1, 6)), disparity, camera=lfgmm.Camera(2, 1))
    assert cloud.pixels.tolist() == [[0, 0], [0, 5]]
    assert cloud.points[:, 2].tolist() == [2, 1]


def test_stored_camera_gives_metres(scene_directory, tmp_path):
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path, "scene")
    lf = lfgmm.load(scene_directory)
    for source, camera in [(archive, None), (lf, scene_directory / "parameters.cfg")]:
        cloud = lfgmm.compute_point_cloud(source, np.ones((48, 48)), camera=camera)
        np.testing.assert_allclose(cloud.points[:, 2], PLANE_DEPTH, rtol=1e-6)


def test_command_keeps_a_region_at_its_position(scene_directory, run_cli):
    run_cli("point-cloud", scene_directory, "cloud.ply", "--region", "0:32,16:48")
    vertices = read_ply("cloud.ply")
    assert np.median(vertices["z"]) == pytest.approx(PLANE_DEPTH, rel=0.01)
    assert 96 * vertices[0]["x"] / vertices[0]["z"] == pytest.approx(16 - 23.5)
    assert ".ply" in run_cli("point-cloud", scene_directory, "cloud.png", expect_failure=True)
    arguments = ("point-cloud", scene_directory, "other.ply", "--baseline", 1)
    assert "--focal-length" in run_cli(*arguments, expect_failure=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("y_px = 48", "y_px = 96", "describes views of 96x48"),
        ("baseline_mm = 100", "", "lacks baseline_mm"),
        ("70.0", "70,0", "focal_length_mm .* one positive number"),
    ],
)
def test_invalid_stored_camera_is_rejected(scene_directory, old, new, message):
    (scene_directory / "parameters.cfg").write_text(CONFIGURATION.replace(old, new))
    with pytest.raises(ValueError, match=message):
        lfgmm.compute_point_cloud(scene_directory)


def test_invalid_arguments_are_rejected(tmp_path):
    lf = render_plane(1, (3, 3))
    with pytest.raises(ValueError, match="baseline= must be a positive"):
        lfgmm.Camera(100, 0)
    with pytest.raises(ValueError, match="views' shape"):
        lfgmm.compute_point_cloud(lf, np.ones((4, 4)))
    with pytest.raises(ValueError, match="states no camera"):
        lfgmm.compute_point_cloud(lf, camera=tmp_path)
    with pytest.raises(ValueError, match="compute_point_cloud"):
        lfgmm.save(tmp_path / "views.ply", lf)
    assert not list(tmp_path.iterdir())

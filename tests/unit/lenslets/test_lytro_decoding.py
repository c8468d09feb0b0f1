"""Reconstructing and developing simulated Lytro captures."""

import lzma
import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import raw_simulation as simulation
from PIL import Image
from raw_simulation import Camera
from support import REPOSITORY_ROOT, SHARED_DATA, render_views, requires_shared_data

import lfgmm
from lfgmm.imaging.colour import encode_srgb
from lfgmm.io.images import orient_array
from lfgmm.lenslets import reconstruction, texture
from lfgmm.rendering.gamma import decode_gamma

F01 = Camera()
ILLUM = Camera.create_illum(size=(520, 600))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def create_scene(disparity=(-1.5, 1.5)):
    views = decode_gamma(render_views((5, 5), (112, 128), disparity), "srgb")
    return simulation.create_scene(0.02 + 0.9 * views, 2 / 9, 2 / simulation.ROW_SPACING)


@cache
def capture_scene(camera=F01):
    return camera.capture(create_scene())


def create_uniform_scene(colour):
    return lambda positions, offsets: np.broadcast_to(colour, (*positions.shape, 3))


def write_capture(path, camera, counts):
    Path(path).write_bytes(camera.create_file(counts))
    return path


def load_capture(camera, counts, **options):
    return lfgmm.load(write_capture("capture.lfr", camera, counts), **options)


def score_views(camera, views):
    truth = simulation.render_true_views(camera, create_scene(), views.shape)
    inner = np.s_[:, :, 3:-3, 3:-3]
    return lfgmm.metrics.psnr(*(encode_srgb(lf.clip(0, 1))[inner] for lf in (views, truth)))


@pytest.mark.parametrize("camera", [F01, ILLUM], ids=["F01", "Illum"])
def test_views_are_3_db_above_bilinear_decoding(camera):
    views = load_capture(camera, capture_scene(camera), views=5, gamma="linear")
    baseline = simulation.decode_bilinearly(camera, capture_scene(camera), views.shape)
    assert score_views(camera, views) > score_views(camera, baseline) + 3


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (reconstruction, "_estimate_disparity", lambda views, *_: 0 * views[0, ..., 0]),
        (reconstruction, "NOISE_MARGIN", 1e9),
        (reconstruction, "NOISE_MARGIN", 1e-9),
        (texture, "ITERATION_COUNT", 0),
    ],
    ids=["parallax", "residual", "shrinkage", "texture"],
)
def test_each_stage_improves_the_views(module, name, value, monkeypatch):
    expected = score_views(F01, load_capture(F01, capture_scene(), views=3, gamma="linear"))
    monkeypatch.setattr(module, name, value)
    actual = score_views(F01, load_capture(F01, capture_scene(), views=3, gamma="linear"))
    assert actual < expected - 0.2


def test_a_selection_equals_that_part_of_all_views():
    expected = load_capture(F01, capture_scene())[3:6, 2:7, 5:20, 8:30]
    actual = lfgmm.load("capture.lfr", (3, 5), region=np.s_[5:20, 8:30])
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_orientation_turns_the_pixels_and_the_grid(orientation):
    expected = load_capture(F01, capture_scene(), views=3)
    for _ in range(2):
        expected = orient_array(expected, orientation).transpose(2, 3, 0, 1, 4)
    actual = load_capture(replace(F01, orientation=orientation), capture_scene(), views=3)
    np.testing.assert_array_equal(actual, expected)


def test_colour_is_developed_equally_in_all_views():
    camera = replace(F01, white_balance=(1.4, 1.0, 1.2), exposure_bias=0.5)
    colour = np.array([0.4, 0.25, 0.1])
    counts = camera.capture(create_uniform_scene(colour))
    linear = load_capture(camera, counts, gamma="linear")
    expected = np.broadcast_to(colour * 2**0.5, (9, 9, 3))
    np.testing.assert_allclose(linear.mean((2, 3)), expected, rtol=0.02)
    assert linear.std((2, 3)).max() < 0.012  # no honeycomb, and less than a sample's noise
    np.testing.assert_allclose(lfgmm.load("capture.lfr"), encode_srgb(linear), atol=1e-3)


def test_saturated_highlights_are_white_in_all_views():
    camera = replace(F01, white_balance=(1.8, 1.0, 1.4), exposure_bias=-1.1)

    def sample_scene(positions, offsets):
        return np.where(abs(positions) < 9, 1.5, 0.2)[..., None] * np.ones(3)

    views = load_capture(camera, camera.capture(sample_scene))
    is_highlight = abs(simulation.locate_view_pixels(camera, views.shape)) < 6
    assert views[:, :, is_highlight].min() > 0.97


def test_a_vertical_edge_has_no_zipper():
    def sample_scene(positions, offsets):
        return (0.1 + 0.5 * (positions.real + 0.3).clip(0, 1))[..., None] * np.ones(3)

    camera = replace(F01, full_well=1e5)
    counts = camera.capture(sample_scene)
    views = load_capture(camera, counts, views=1, gamma="linear")
    baseline = simulation.decode_bilinearly(camera, counts, views.shape)
    actual, expected = (abs(np.diff(lf[0, 0, 4:-4], axis=0)).max() for lf in (views, baseline))
    assert actual < expected / 3


def test_hot_pixels_leave_no_trace():
    counts = F01.capture(create_uniform_scene([0.05] * 3))
    expected = load_capture(F01, counts)
    counts.flat[np.random.default_rng(0).choice(counts.size, 60)] = 4095
    assert abs(load_capture(F01, counts) - expected).max() < 0.04


@pytest.mark.parametrize("count", [0, 168, 4095])
def test_a_constant_frame_is_decoded_with_the_lattice_of_its_metadata(count):
    views = load_capture(F01, np.full(F01.size, count, np.uint16), views=3)
    np.testing.assert_allclose(views, count == 4095, atol=0.01)
    assert "pitch 10.0000" in lfgmm.info("capture.lfr").clue


def test_the_frame_refines_the_lattice():
    camera = replace(F01, pupil_shift=0)
    counts = camera.capture(create_uniform_scene([0.3] * 3))
    clue = lfgmm.info(write_capture("a.lfr", camera, counts)).clue
    assert float(re.search(r"pitch ([\d.]+)", clue)[1]) == pytest.approx(10.005, abs=0.001)
    assert lfgmm.calibrate_lenslets("a.lfr").pitch == pytest.approx(10.005, abs=0.001)


def test_the_nearest_white_image_corrects_the_falloff(tmp_path):
    def create_falloff(level):
        return lambda positions, _: (
            level * np.exp(-(abs(positions[..., None] / 42) ** 2)) * [1, 1, 1]
        )

    (tmp_path / "whites").mkdir()
    for name, zoom_step, focus_step, counts in [
        ("dark", 900, 700, F01.capture(create_uniform_scene([0] * 3))),
        ("scene", 900, 701, capture_scene()),
        ("nearest", 905, 650, F01.capture(create_falloff(0.8), rng=1)),
        ("other_focus", 905, 300, F01.capture(create_uniform_scene([0.8] * 3))),
        ("other_zoom", 500, 700, F01.capture(create_uniform_scene([0.8] * 3))),
    ]:
        camera = replace(F01, zoom_step=zoom_step, focus_step=focus_step)
        write_capture(f"whites/{name}.lfp", camera, counts)
    options = {"views": 5, "gamma": "linear"}
    uncorrected = load_capture(F01, F01.capture(create_falloff(0.4)), **options)
    corrected = lfgmm.load("capture.lfr", flat="whites", **options)
    assert "vignetting from nearest.lfp" in lfgmm.info("capture.lfr", flat="whites").clue
    assert uncorrected.std() > 0.03
    assert corrected.std() < 0.008
    assert corrected.mean() == pytest.approx(0.4, rel=0.08)


@pytest.mark.parametrize(
    ("camera", "level", "message"),
    [
        (ILLUM, 0.5, "another camera model, a Lytro Illum, but the capture is from a Lytro F01"),
        (replace(F01, lattice=replace(F01.lattice, angle=0.1)), 0.5, "from another camera, whose"),
        (F01, 0, "it is a dark frame"),
        (F01, 3, "it is saturated"),
    ],
)
def test_an_unusable_white_image_is_refused(camera, level, message):
    write_capture("white.lfr", camera, camera.capture(create_uniform_scene([level] * 3)))
    with pytest.raises(ValueError, match=f"flat=.*white.lfr.*{message}"):
        load_capture(F01, capture_scene(), flat="white.lfr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": "log"}, "gamma= must be 'linear' or 'srgb'"),
        ({"pitch": 10}, "pitch= does not apply to a Lytro input"),
        ({"layout": "mosaic"}, "layout= does not apply to a Lytro input"),
        ({"grid": (15, 15)}, "exceeds the lenslet pitch"),
        ({"flat": np.ones(F01.size)}, "must be a raw Lytro file or a directory"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        load_capture(F01, capture_scene(), **options)


def test_the_commands_of_the_manual_run(run_cli, tmp_path):
    for directory in ("100PHOTO", "whites"):
        (tmp_path / directory).mkdir()
    for path in ("IMG_0001.lfr", "100PHOTO/IMG_0002.LFR"):
        write_capture(path, F01, capture_scene())
    write_capture("whites/white.lfp", F01, F01.capture(create_uniform_scene([0.8] * 3)))
    page = (REPOSITORY_ROOT / "docs" / "lytro.md").read_text("utf-8")
    outputs = [
        run_cli(*shlex.split(line, comments=True))
        for line in re.findall(r"(?m)^\$ lfgmm (.*)", page)
    ]
    assert "model Lytro F01 (first generation)" in outputs[0]
    height, width = lfgmm.info("IMG_0001.lfr").size
    photo, refocused = (np.asarray(Image.open(name)) for name in ("photo.jpg", "refocused.jpg"))
    assert photo.shape == (2 * height, 2 * width, 3)
    assert refocused.mean() == pytest.approx(photo.mean(), rel=0.1)
    np.testing.assert_array_equal(Image.open("photos/IMG_0002.jpg"), photo)


@requires_shared_data
def test_a_real_capture_has_equal_views_and_its_near_side_at_the_bottom(tmp_path):
    path = tmp_path / "coin.lfr"
    path.write_bytes(lzma.decompress((SHARED_DATA / "lytro" / "coin.lfr.xz").read_bytes()))
    views = lfgmm.load(path, (9, 1))[:, 0]
    means = views.mean((1, 2))
    np.testing.assert_allclose(means, np.broadcast_to(means[4], means.shape), rtol=0.01)
    # As the camera moves down, the coin's near rim moves up relative to its far rim.
    gradients = np.diff(views[[1, 7], :, 170:210].mean((2, 3)), axis=1)
    far_rim = gradients[:, 90:150].argmin(1)
    near_rim = gradients[:, 285:320].argmax(1)
    assert np.diff(near_rim - far_rim) <= -3

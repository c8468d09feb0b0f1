"""Calibration and decoding of raw lenslet frames."""

import json
from dataclasses import replace

import numpy as np
import pytest
import raw_simulation
import skimage.data
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from raw_simulation import compute_coordinates
from support import SHARED_DATA, convert_to_uint8, render_views, requires_shared_data

import lfgmm
from lfgmm import Lattice
from lfgmm.io.layouts.lenslets import join_lenslets

LATTICE = Lattice(11.3, (60.2, 71.6), 0.7)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def render_flat(lattice=LATTICE, size=(180, 200)):
    return raw_simulation.render_flat(lattice, size)


def render_sparse_frame(lattice, size=(330, 330)):
    """Render four defocused points on a background that does not show the lattice."""
    centres, offsets = compute_coordinates(lattice, size)
    sources = [(-5 - 5j, 5), (4 - 6j, -7), (-4 + 5j, -4), (6 + 4j, 8)]
    light = sum(np.exp(-(abs(centres - c + d * offsets) ** 2) / 2) for c, d in sources)
    return np.random.default_rng(0).poisson(200 * light * (abs(offsets) < 0.47) + 1).astype("u2")


def load_frame(pixels, **options):
    tifffile.imwrite("frame.tif", pixels)
    return lfgmm.load("frame.tif", **options)


def assert_same_lattice(actual, expected, tolerances=(0.01, 0.3, 0.02)):
    period = {"square": 90, "hexagonal": 60}[expected.kind]
    origin_offset = compute_coordinates(
        replace(expected, origin=tuple(np.subtract(expected.origin, actual.origin))), (1, 1)
    )[1]
    assert actual.kind == expected.kind
    assert abs(actual.pitch - expected.pitch) < tolerances[0]
    assert abs(origin_offset.item()) * expected.pitch < tolerances[1]
    assert abs((actual.angle - expected.angle + period / 2) % period - period / 2) < tolerances[2]


@settings(max_examples=20)
@given(
    st.builds(
        Lattice,
        st.floats(7, 20),
        st.tuples(st.floats(0, 50), st.floats(0, 50)),
        st.floats(-44, 44),
        st.sampled_from(["square", "hexagonal"]),
        st.floats(0.99, 1.01),
    )
)
def test_calibration_recovers_any_lattice_from_a_noisy_vignetted_flat(lattice):
    flat = render_flat(lattice, (300, 340)) * np.linspace(0.6, 1, 340)
    measured = lfgmm.calibrate_lenslets(np.random.default_rng(0).poisson(300 * flat) + 100)
    # A lattice within a quarter of a pixel of an integer one is rounded to it.
    assert_same_lattice(
        measured, lattice, (0.03, 0.3, 0.1) if not measured.pitch % 1 else (0.01, 0.1, 0.02)
    )


@requires_shared_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vesicle/flat.tif", Lattice(15.398, (225.46, 224.68), -0.115)),
        ("sea_urchin/flat.tif", Lattice(17.2024, (1017.16, 1021.56), 0.177)),
        ("letters/flat.png", Lattice(48.235, (503.42, 632.93), 0.13)),
    ],
)
def test_calibration_of_real_flat_fields(name, expected):
    assert_same_lattice(lfgmm.calibrate_lenslets(SHARED_DATA / "raw" / name), expected)


@requires_shared_data
@pytest.mark.parametrize(
    ("name", "shape"),
    [("raw/worm_pitch15.tif", (15, 15, 45, 30)), ("formats/fluor.jpg", (20, 20, 114, 170))],
)
def test_real_rectified_frames_keep_their_integer_pitch(name, shape):
    assert lfgmm.load(SHARED_DATA / name).shape[:4] == shape


def test_a_textured_frame_is_calibrated_without_a_flat_field():
    centres, _ = compute_coordinates(LATTICE, (300, 300))
    scene = 0.6 + 0.4 * np.sin(centres.real * 0.9) * np.cos(centres.imag * 0.4)
    assert_same_lattice(lfgmm.calibrate_lenslets(render_flat(size=(300, 300)) * scene), LATTICE)


def test_a_sparse_rectified_frame_is_split_exactly():
    frame = render_sparse_frame(Lattice(15, (157, 157)))
    np.testing.assert_allclose(load_frame(frame)[3, 9], frame[3::15, 9::15] / 65535, rtol=1e-6)


@pytest.mark.parametrize("size", [200, 330])
def test_the_spot_period_of_a_sparse_frame_is_not_taken_for_the_pitch(size):
    frame = render_sparse_frame(Lattice(13.6, (size / 2, size / 2 + 3), -0.8), (size, size))
    with pytest.raises(ValueError, match="calibrate on a flat field"):
        lfgmm.calibrate_lenslets(frame)


def test_an_integer_pitch_comes_from_the_pixels_a_sidecar_or_an_option(tmp_path):
    lf = convert_to_uint8(render_views((5, 5), (40, 48), (-0.3, 0.3)))
    Image.fromarray(join_lenslets(lf)).save("a.png")
    Image.fromarray(join_lenslets(lf)[3:, 1:]).save("cropped.png")
    np.testing.assert_allclose(lfgmm.load("a.png"), lf / 255, atol=1e-6)
    np.testing.assert_allclose(lfgmm.load("cropped.png"), lf[:, :, 1:, 1:] / 255, atol=1e-6)
    assert lfgmm.load("a.png", pitch=4).shape == (4, 4, 50, 60, 3)
    sidecar = {"DecodeOptions": {"LFSize": [10, 10, 20, 24, 3]}}
    (tmp_path / "a.png.json").write_text(json.dumps(sidecar))
    assert lfgmm.info("a.png").grid == (10, 10)


@pytest.mark.parametrize(
    ("options", "view_step"),
    [
        ({}, 1 / 11),
        ({"pitch": 11}, 1 / 11),
        ({"pitch": 11.6}, 1 / 11),
        ({"lattice": LATTICE}, 1 / 11),
        ({"pitch": 11.3, "origin": LATTICE.origin, "angle": 0.7}, 1 / 11.3),
        ({"grid": (7, 7)}, 1 / 11.3),
    ],
)
def test_each_axis_of_the_views_has_its_direction_and_scale(options, view_step):
    centres, offsets = compute_coordinates(LATTICE, (180, 200))
    scene = (
        0.5 + 0.02 * centres.imag + 0.01 * centres.real + 0.3 * offsets.real - 0.2 * offsets.imag
    )
    flat = render_flat()
    lf = load_frame(np.float32(scene * flat), views=5, flat=flat, **options)
    slopes = [np.diff(lf, axis=axis).mean() for axis in range(4)]
    np.testing.assert_allclose(slopes, [-0.2 * view_step, 0.3 * view_step, 0.02, 0.01], rtol=0.01)
    assert np.diff(lf, axis=3).std() < 2e-3


@pytest.mark.parametrize("angle", [0.4, 29.6, -29.5])
def test_hexagonal_views_have_square_pixels_and_no_honeycomb(angle):
    lattice = Lattice(10.4, (90, 100), angle, "hexagonal", 1.01)
    centres, offsets = compute_coordinates(lattice, (180, 200))
    rotation = np.exp(1j * np.radians(30 * round(angle / 30)))
    centres *= rotation
    offsets *= rotation
    scene = 0.5 + 0.02 * centres.imag + 0.01 * centres.real + 0.18 * offsets.real
    flat = render_flat(lattice)
    lf = load_frame(np.float32(scene * flat), views=3, flat=flat)[..., 2:-2, 2:-2]
    for axis, expected in enumerate([0, 0.02, 0.02 * 0.75**0.5, 0.01 * 0.75**0.5]):
        np.testing.assert_allclose(np.diff(lf, axis=axis), expected, atol=1e-3)


@pytest.mark.parametrize("dark_type", [np.uint16, np.float32], ids=["counts", "averaged counts"])
def test_dark_and_flat_correct_the_frame_and_mark_the_rim(dark_type):
    flat = render_flat() * np.linspace(0.5, 1, 200) * 40_000
    flat[85:110, 85:110] = 0  # dust
    dark = np.random.default_rng(0).integers(1000, 3000, flat.shape)
    options = {"flat": np.uint16(flat + dark), "dark": dark_type(dark)}
    lf = load_frame(np.uint16(flat / 4 + dark), **options)
    weights = lfgmm.info("frame.tif", **options).weights
    assert np.ptp(lf[weights > 0]) < 1e-3 * lf.max()
    assert not lf[weights == 0].any()
    assert not weights[0, 0].any()
    assert 0 < np.count_nonzero(weights[5, 5] == 0) < 10


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "gbrg"])
def test_a_bayer_sensor_gives_its_colours_or_else_grey(pattern):
    colour = {"R": 0.9, "G": 0.5, "B": 0.2}
    filters = np.tile(np.reshape([colour[letter] for letter in pattern.upper()], (2, 2)), (90, 100))
    frame = np.float32(render_flat() * filters)
    pixels = load_frame(frame, bayer=pattern)[5, 5].reshape(-1, 3)
    np.testing.assert_allclose(pixels, np.broadcast_to([0.9, 0.5, 0.2], pixels.shape), atol=0.02)
    np.testing.assert_allclose(load_frame(frame)[5, 5], 2.1 / 4, atol=0.01)


def test_a_saved_lattice_decodes_as_the_calibration_did(run_cli):
    flat = render_flat()
    tifffile.imwrite("flat.tif", flat)
    assert "angle 0.700" in run_cli("calibrate", "flat.tif", "lattice.json")
    assert Lattice.load("lattice.json") == lfgmm.calibrate_lenslets("flat.tif")
    np.testing.assert_array_equal(load_frame(flat, lattice="lattice.json"), lfgmm.load("flat.tif"))


def test_frame_selects_from_pages_and_from_a_directory_in_numeric_order(tmp_path):
    frames = np.float32(np.arange(1, 12)[:, None, None] * render_flat())
    (tmp_path / "series").mkdir()
    for index, frame in enumerate(frames):
        tifffile.imwrite(f"series/t{index}.tif", frame)
    tifffile.imwrite("series/flat.tif", render_flat())
    for lf in (load_frame(frames, frame=2, pitch=11.3), lfgmm.load("series", frame=2)):
        np.testing.assert_allclose(lf[5, 5], 3, rtol=0.01)
    with pytest.raises(ValueError, match="frame count is 11; pass frame="):
        lfgmm.load("series", pitch=11.3)
    tifffile.imwrite("series/u0.tif", frames[0])
    tifffile.imwrite("series/u1.tif", frames[0])
    with pytest.raises(ValueError, match=r"'u0\.tif' is not named like the frames"):
        lfgmm.load("series", frame=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"flat": np.ones((9, 8))},
            r"flat= has shape \(9, 8, 1\), but the frame .* \(180, 200, 1\)",
        ),
        ({"dark": np.ones((9, 8))}, r"dark= has shape \(9, 8, 1\)"),
        ({"dark": np.full((180, 200), np.nan)}, "dark .*NaN"),
        ({"flat": render_flat(), "dark": render_flat()}, "flat= has no light"),
        ({"flat": render_flat(), "pitch": 20}, "no lattice .* within 10% of 20 in the flat field"),
        ({"pitch": 0.5}, "pitch=0.5 must be at least 1"),
        ({"pitch": 11.3, "origin": (5, 5), "angle": 60}, "angle=60 must be within 45"),
        ({"pitch": 900.5, "origin": (5, 5)}, "no complete lenslet"),
        ({"lattice": LATTICE, "pitch": 11}, "lattice= conflicts with pitch="),
        ({"lattice": "frame.tif"}, "not a lattice file"),
        ({"bayer": "RGB"}, "bayer='RGB' must be one of RGGB"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        load_frame(render_flat(), **options)


@pytest.mark.parametrize("name", ["camera", "checkerboard", "text", "noise", "black"])
def test_an_image_without_lenslets_is_refused(name):
    synthetic = {"noise": np.random.default_rng(0).random((99, 120)), "black": np.zeros((99, 120))}
    image = synthetic[name] if name in synthetic else getattr(skimage.data, name)()
    with pytest.raises(ValueError, match="cannot detect the view layout"):
        load_frame(image)
    with pytest.raises(
        ValueError, match=r"no lattice of lenslets with a pitch within 10% of 15\.4"
    ):
        load_frame(image, pitch=15.4)


@pytest.mark.parametrize(
    ("name", "factor", "resampling", "quality"),
    [
        ("rocket", 3, Image.Resampling.BICUBIC, 90),
        ("astronaut", 1, Image.Resampling.BICUBIC, 5),
        ("coffee", 4, Image.Resampling.NEAREST, 100),
        ("brick", 2, Image.Resampling.LANCZOS, 30),
    ],
)
def test_an_enlarged_or_compressed_photo_has_no_lenslets(name, factor, resampling, quality):
    photo = Image.fromarray(getattr(skimage.data, name)()[:192, :192])
    photo.resize((192 * factor,) * 2, resampling).save("photo.jpg", quality=quality)
    with pytest.raises(ValueError, match="cannot detect the view layout"):
        lfgmm.load("photo.jpg")


def test_a_faint_regular_pattern_is_not_shading():
    """Rounding after an enlargement by an integer factor leaves such a pattern."""
    y, x = np.indices((300, 300))
    photo = np.uint8(60 + x // 3 * 1.5 + (y % 3 == 1) + (x % 3 == 1))
    photo[:, :12] = 0
    with pytest.raises(ValueError, match="cannot detect the view layout"):
        load_frame(photo)


def test_the_lattice_is_found_behind_a_defocused_checkerboard():
    expected = Lattice(9.93, (0, 0), kind="hexagonal")
    centres, offsets = compute_coordinates(expected, (600, 600))
    points = (centres + 10 * offsets - 30 - 30j) / 15
    scene = np.where((np.floor(points.real) + np.floor(points.imag)) % 2, 1, 0.03)
    scene[np.maximum(abs(points.real), abs(points.imag)) > 1.4] = 0.3
    frame = np.random.default_rng(0).poisson(900 * scene * render_flat(expected, (600, 600))) + 168
    measured = lfgmm.calibrate_lenslets(frame)
    assert measured.kind == "hexagonal"
    assert measured.pitch == pytest.approx(expected.pitch, abs=0.01)


def test_syntax_error_in_a_lattice_file_names_its_line(tmp_path):
    (tmp_path / "lattice.json").write_text('{\n"pitch": 11,\n"angle" 0\n}')
    with pytest.raises(ValueError, match=r"lattice\.json.*line 3"):
        Lattice.load(tmp_path / "lattice.json")

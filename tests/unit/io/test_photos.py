"""Single photos: orientation, HEIC and embedded depth.

Both HEIC files hold a 64x96 image with red = 2x, green = 3y and blue = 128. rotated_with_depth.heic
has orientation 6, and a depth map that is 255 where y < 24 and x < 32, and 64 elsewhere.
"""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import lfgmm
from lfgmm.io.formats import heif
from lfgmm.io.formats.heif import convert_depth_samples
from lfgmm.io.photos import as_photo, read_embedded_inverse_depth, read_photo
from lfgmm.io.reading import read_array

PORTRAIT_PATH = Path(__file__).parent / "data" / "rotated_with_depth.heic"
TEN_BIT_PATH = PORTRAIT_PATH.with_name("ten_bit.heic")
Y, X = np.indices((64, 96))
PIXELS = np.dstack([2 * X, 3 * Y, 0 * X + 128]).astype(np.uint8)
NEAR_MASK = np.rot90((Y < 24) & (X < 32), -1)
requires_heic = pytest.mark.skipif(
    not importlib.util.find_spec("pillow_heif"), reason="the extra heic is not installed"
)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "jpg"), ("P", "png"), ("RGBA", "png"), ("L", "tif")]
)
def test_orientation_is_applied_once(tmp_path, orientation, mode, suffix):
    path = tmp_path / f"photo.{suffix}"
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PIXELS[::8, ::8]).convert(mode).save(path, exif=exif)
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("L" if mode == "L" else "RGB")
    expected = np.asarray(upright) / 255
    np.testing.assert_allclose(as_photo(path), expected, atol=1e-6)
    with Image.open(path) as image:
        np.testing.assert_allclose(as_photo(image), expected, atol=1e-6)


@requires_heic
def test_heic_photo_and_depth_are_rotated_together():
    np.testing.assert_allclose(as_photo(PORTRAIT_PATH), np.rot90(PIXELS, -1) / 255, atol=0.03)
    np.testing.assert_array_equal(read_embedded_inverse_depth(PORTRAIT_PATH) > 0.6, NEAR_MASK)


@requires_heic
def test_ten_bit_heic_keeps_its_precision_and_has_no_depth():
    assert read_photo(TEN_BIT_PATH).pixels.dtype == np.uint16
    np.testing.assert_allclose(as_photo(TEN_BIT_PATH), PIXELS / 255, atol=0.03)
    assert read_embedded_inverse_depth(TEN_BIT_PATH) is None


@requires_heic
def test_embedded_depth_is_the_default_and_a_model_overrides_it(run_cli):
    _, maps = lfgmm.from_image(PORTRAIT_PATH, (1, 3), return_disparity=True)
    np.testing.assert_array_equal(maps[0, 1] > 0.5, NEAR_MASK)
    np.testing.assert_array_equal(lfgmm.dnb.estimate_depth(PORTRAIT_PATH) < 0.6, NEAR_MASK)
    np.testing.assert_array_equal(
        lfgmm.dnb.estimate_depth(PORTRAIT_PATH, "cnn"),
        lfgmm.dnb.estimate_depth(as_photo(PORTRAIT_PATH), "cnn"),
    )
    run_cli("from-image", PORTRAIT_PATH, "views.h5", "--to", "1x3")
    expected = lfgmm.from_image(PORTRAIT_PATH, (1, 3))
    np.testing.assert_allclose(lfgmm.load("views.h5"), expected, atol=0.01)


@pytest.mark.parametrize(
    ("metadata", "expected_ratio"),
    [
        ({"representation_type": 0, "z_near": 1.0, "z_far": 4.0}, 4),
        ({"representation_type": 1, "d_min": 0.5, "d_max": 1.5}, 3),
        ({"representation_type": 2, "z_near": 1.0, "z_far": 4.0}, 1 / 4),
        ({}, 20),
    ],
)
def test_depth_representation_gives_the_range_and_the_direction(metadata, expected_ratio):
    lowest, highest = convert_depth_samples(np.array([0.0, 1.0]), metadata)
    assert highest / lowest == pytest.approx(expected_ratio)


@requires_heic
@pytest.mark.parametrize("length", [40, 1000])
def test_truncated_heic_is_refused(tmp_path, length):
    (tmp_path / "cut.heic").write_bytes(PORTRAIT_PATH.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cut\.heic"):
        as_photo(tmp_path / "cut.heic")


@requires_heic
def test_primary_image_of_a_heic_file_with_several_is_the_photo(monkeypatch):
    (primary,) = heif.decode_frames(TEN_BIT_PATH.read_bytes())
    secondary = primary._replace(pixels=primary.pixels[::-1])
    monkeypatch.setattr(heif, "decode_frames", lambda data: [primary, secondary])
    np.testing.assert_array_equal(read_photo(TEN_BIT_PATH).pixels, primary.pixels)
    np.testing.assert_allclose(
        lfgmm.load(TEN_BIT_PATH, layout="photo")[0, 0], PIXELS / 255, atol=0.03
    )


def test_focus_on_the_last_row_survives_the_reduction_for_an_animation(run_cli, monkeypatch):
    monkeypatch.setattr("lfgmm.visualization.encoding.MAX_FRAME_SIZE", 26)
    Image.fromarray(PIXELS).save("photo.png")
    np.save("depth.npy", 1.0 + Y)
    command = ["from-image", "photo.png", "--depth", "depth.npy", "--to", "1x3", "--focus"]
    run_cli(*command, "63,95", "a.gif")
    assert Image.open("a.gif").size == (26, 17)
    assert "size 64x96; (64.0, 0.0)" in run_cli(*command, "64,0", "b.gif", expect_failure=True)


@requires_heic
def test_stereo_group_gives_the_left_and_the_right_view(tmp_path, monkeypatch):
    import pillow_heif

    file = pillow_heif.HeifFile()
    for size, level in (((96, 80), 120), ((64, 64), 200), ((64, 64), 50)):
        file.add_from_pillow(Image.new("RGB", size, (level,) * 3))
    file.save(path := tmp_path / "spatial.heic")
    file = pillow_heif.open_heif(path)
    file.info["entity_groups"] = [{"type": "ster", "images": [2, 1]}]  # the encoder writes none
    monkeypatch.setattr(heif, "_open_file", lambda data: file)
    np.testing.assert_allclose(255 * lfgmm.load(path).mean((2, 3, 4)), [[50, 200]], atol=3)
    assert lfgmm.load(path, layout="photo").shape == (1, 1, 80, 96, 3)


def test_heic_under_any_name_asks_for_its_extra(tmp_path, monkeypatch):
    (tmp_path / "renamed.jpg").write_bytes(TEN_BIT_PATH.read_bytes())
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="heic"):
        as_photo(tmp_path / "renamed.jpg")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.bmp"])
def test_map_has_its_stored_numbers(tmp_path, name):
    Image.fromarray(PIXELS[..., 0]).save(tmp_path / name)
    values = read_array(tmp_path / name)
    np.testing.assert_array_equal(values[..., 0] if name == "a.gif" else values, PIXELS[..., 0])

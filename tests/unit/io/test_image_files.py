"""Single image files as other programs write them."""

import io
import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from support import SHARED_DATA, compute_psnr, convert_to_uint8, render_views, requires_shared_data

import lfgmm
from lfgmm.core.lightfield import as_float
from lfgmm.io.formats import netpbm, pfm
from lfgmm.io.layouts.lenslets import join_lenslets
from lfgmm.io.layouts.mosaic import join_mosaic

LF = convert_to_uint8(render_views((3, 3), (20, 26)))
EXPECTED = as_float(LF)
JPEG_OPTIONS = {"quality": 100, "subsampling": 0}


def assert_loads(path, expected=EXPECTED, **options):
    np.testing.assert_array_equal(lfgmm.load(path, **options), expected, strict=True)


def write_frames(path, views, format_name=None, **options):
    first, *others = map(Image.fromarray, views)
    first.save(path, format_name, save_all=True, append_images=others, **options)


def create_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def test_lenslet_sidecar_applies_unless_it_is_stale(tmp_path):
    Image.fromarray(join_lenslets(LF[:2])).save(path := tmp_path / "a.png")
    sidecar = tmp_path / "a.png.json"
    sidecar.write_text(json.dumps({"DecodeOptions": {"LFSize": [2, 3, 20, 26, 3]}}), "utf-16")
    assert_loads(path, EXPECTED[:2])
    lfgmm.save(path, LF.swapaxes(0, 1)[:, :2], overwrite=True)
    assert_loads(path, EXPECTED.swapaxes(0, 1)[:, :2])
    Image.fromarray(LF[0, 0]).save(path)
    with pytest.raises(ValueError, match="layout="):
        lfgmm.load(path)
    sidecar.write_text('{"LFSize": [')
    with pytest.raises(ValueError, match=r"a\.png\.json"):
        lfgmm.load(path)


@pytest.mark.parametrize(("gap", "margin"), [(0, 0), (3, 0), (2, 2)])
def test_mosaic_needs_its_grid_but_not_its_borders(tmp_path, gap, margin):
    spaced = np.pad(LF, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=255)
    image = join_mosaic(spaced)[: -gap or None, : -gap or None]
    image = np.pad(image, [(margin, margin), (margin, margin), (0, 0)], constant_values=255)
    Image.fromarray(image).save(tmp_path / "a.png")
    assert_loads(tmp_path / "a.png", layout="mosaic", grid=(3, 3))
    assert_loads(tmp_path / "a.png", layout="mosaic", grid=(3, 3), border=gap)
    with pytest.raises(ValueError, match="layout='mosaic'"):
        lfgmm.load(tmp_path / "a.png")


def test_quilt_starts_at_the_bottom_left_and_names_its_columns_first(tmp_path):
    row = LF.reshape(1, 9, 20, 26, 3)[:, :6]
    lfgmm.save(tmp_path / "a_qs2x3a1.3.png", row)
    quilt = np.asarray(Image.open(tmp_path / "a_qs2x3a1.3.png"))
    np.testing.assert_array_equal(quilt[40:, 26:], row[0, 1])
    Image.fromarray(np.pad(quilt, [(2, 0), (0, 1), (0, 0)])).save(tmp_path / "padded_qs2x3.png")
    lfgmm.save(tmp_path / "unnamed.png", row, layout="quilt")
    for name in ("a_qs2x3a1.3.png", "padded_qs2x3.png", "unnamed.png"):
        assert_loads(tmp_path / name, as_float(row))


def test_quilt_tiles_are_resampled_to_the_named_aspect_ratio(tmp_path):
    Image.fromarray(join_mosaic(LF[::-1])).save(path := tmp_path / "a_qs3x3a2.6.png")
    tiles = EXPECTED.reshape(1, 9, 20, 26, 3)
    views = lfgmm.load(path)
    assert compute_psnr(views.reshape(1, 9, 20, 26, 2, 3).mean(4), tiles) > 35
    assert_loads(path, tiles, grid=(3, 3))


def test_mpo_has_all_its_views_but_no_preview(tmp_path):
    write_frames(tmp_path / "a.jpg", LF[1], "MPO", **JPEG_OPTIONS)
    assert compute_psnr(lfgmm.load(tmp_path / "a.jpg"), EXPECTED[1:2]) > 40
    last_view = lfgmm.load(tmp_path / "a.jpg", layout="photo", frame=2)
    assert compute_psnr(last_view, EXPECTED[1:2, 2:]) > 40
    write_frames(tmp_path / "preview.jpg", [LF[1, 1], LF[1, 1, ::2, ::2]], "MPO")
    with pytest.raises(ValueError, match="layout="):
        lfgmm.load(tmp_path / "preview.jpg")


def test_rotated_stereo_camera_has_a_vertical_baseline(tmp_path):
    write_frames(tmp_path / "a.mpo", LF[1, :2], exif=create_exif(6), **JPEG_OPTIONS)
    expected = np.rot90(EXPECTED[1, :2, None], -1, (2, 3))  # clockwise: the left lens is on top
    assert compute_psnr(lfgmm.load(tmp_path / "a.mpo"), expected) > 40


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_frames_of_an_animation_form_one_row(tmp_path, name):
    write_frames(tmp_path / name, LF.reshape(9, 20, 26, 3), lossless=True)
    assert_loads(tmp_path / name, EXPECTED.reshape(1, 9, 20, 26, 3))
    assert_loads(tmp_path / name, grid=(3, 3))


def test_side_by_side_and_over_under_pairs(tmp_path):
    Image.fromarray(np.hstack(LF[1, ::-2])).save(tmp_path / "a.pns", "PNG")
    assert_loads(tmp_path / "a.pns", EXPECTED[1:2, ::2])
    assert_loads(tmp_path / "a.pns", EXPECTED[1:2, ::-2], layout="pair")
    Image.fromarray(np.vstack(LF[1, ::2])).save(tmp_path / "a.png")
    assert_loads(tmp_path / "a.png", EXPECTED[1:2, ::2], layout="pair", grid=(2, 1))


@pytest.mark.parametrize(
    ("axis", "flags", "expected_values", "expected_size"),
    [(1, 4, [40, 200], (16, 24)), (0, 0, [200, 40], (16, 24)), (1, 6, [40, 200], (16, 48))],
    ids=["left first", "over-under, right first", "half width"],
)
def test_jps_descriptor(tmp_path, axis, flags, expected_values, expected_size):
    pair = np.concatenate([np.full((16, 24), value, np.uint8) for value in (40, 200)], axis)
    Image.fromarray(pair).save(jpeg := io.BytesIO(), "JPEG", **JPEG_OPTIONS)
    segment = b"\xff\xe3\x00\x10_JPSJPS_\x00\x04" + bytes([0, flags, 3 - axis, 1])
    (tmp_path / "a.jps").write_bytes(jpeg.getvalue()[:2] + segment + jpeg.getvalue()[2:])
    lf = lfgmm.load(tmp_path / "a.jps")
    assert lf.shape == (1, 2, *expected_size)
    np.testing.assert_allclose(255 * lf.mean((0, 2, 3)), expected_values, atol=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_orientation_is_applied_once(tmp_path, suffix):
    for orientation in range(1, 9):
        for name in ("left", "right"):
            image = Image.fromarray(LF[0, 0])
            image.save(path := tmp_path / f"{name}{suffix}", exif=create_exif(orientation))
        with Image.open(path) as image:
            expected = as_float(np.asarray(ImageOps.exif_transpose(image)))
        assert_loads(tmp_path, np.stack([expected, expected])[None])
        assert_loads(path, expected[None, None], layout="photo")


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "P"), ("a.png", "LA"), ("a.gif", "P"), ("a.jpg", "CMYK"), ("a.tif", "YCbCr")],
)
def test_colour_modes_are_converted(tmp_path, name, mode):
    image = Image.fromarray(LF[0, 0]).convert(mode)
    image.save(tmp_path / name, **(JPEG_OPTIONS if mode == "CMYK" else {}))
    expected = as_float(np.asarray(image.convert("L" if mode == "LA" else "RGB")))
    assert compute_psnr(lfgmm.load(tmp_path / name, layout="photo")[0, 0], expected) > 40


def test_pfm_is_bottom_up_and_its_scale_is_only_a_byte_order(tmp_path):
    values = np.float32([[1, -2, 3], [4, np.inf, 6]])
    lfgmm.save(tmp_path / "a.pfm", values)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.pfm"), values)
    header = b"Pf\r\n3 2\r\n0.003922\r\n"
    (tmp_path / "b.pfm").write_bytes(header + values[::-1].astype(">f4").tobytes())
    assert_loads(tmp_path / "a.pfm", values)
    assert_loads(tmp_path / "b.pfm", values)


@given(st.binary(min_size=16, max_size=16), st.integers(0, 15))
def test_any_payload_is_decoded_and_any_truncation_is_refused(payload, length):
    cases = [
        (b"Pf\n2 2\n1\n", pfm.decode_map, np.frombuffer(payload, ">u4").reshape(2, 2)[::-1]),
        (
            b"P5\n# comment\n4 2\n65535\n",
            lambda data: netpbm.decode_frames(data)[0].pixels,
            np.frombuffer(payload, ">u2").reshape(2, 4, 1),
        ),
    ]
    for header, decode, expected in cases:
        np.testing.assert_array_equal(
            decode(header + payload).view(f"u{expected.itemsize}"), expected
        )
        with pytest.raises(ValueError, match="truncated"):
            decode(header + payload[:length])


def test_huge_image_is_refused_before_it_is_decoded(tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">II5B", 10**6, 10**6, 8, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", b"")
    with pytest.raises(ValueError, match="limit"):
        lfgmm.load(tmp_path / "huge.png")


@requires_shared_data
@pytest.mark.parametrize(
    ("name", "shape", "bit_depth"),
    [
        ("formats/bikes_crop_eslf.png", (14, 14, 96, 128, 3), 8),
        ("formats/dragon_bunny_50x50.mat", (5, 5, 50, 50, 3), 8),
        ("formats/fluor.jpg", (20, 20, 114, 170, 3), 8),
        ("formats/jpeg_pleno_greek", (3, 3, 32, 32, 3), 10),
        ("formats/lfbm5d_knights", (3, 3, 256, 256, 3), 8),
        ("stereo/cloth3", (1, 2, 555, 626, 3), 8),
    ],
)
def test_real_files_need_no_options(name, shape, bit_depth):
    lf = lfgmm.load(SHARED_DATA / name)
    assert lf.shape == shape
    assert lfgmm.info(SHARED_DATA / name).bit_depth == bit_depth
    assert 0.3 < lf.max() <= 1


@given(st.integers(2, 5), st.integers(0, 4))
def test_side_by_side_image_may_have_spare_columns(tmp_path_factory, view_count, spare_count):
    path = tmp_path_factory.mktemp("row") / "a.png"
    width = 20 * view_count + spare_count % view_count
    pixels = np.add.outer(np.arange(8), np.arange(width)).astype(np.uint8)
    Image.fromarray(pixels).save(path)
    starts = 255 * lfgmm.load(path, layout="mosaic", grid=(1, view_count))[0, :, 0, 0]
    np.testing.assert_allclose(starts, np.linspace(0, width - 20, view_count), atol=0.51)


def test_our_own_quilt_has_the_aspect_ratio_in_its_name(tmp_path):
    lfgmm.save(path := tmp_path / "a_qs2x2a0.75.png", np.zeros((1, 4, 30, 30), np.uint8))
    assert lfgmm.load(path).shape == (1, 4, 40, 30)


def test_unsupported_file_is_reported_without_a_repr(tmp_path):
    (tmp_path / "frame.bin").write_bytes(b"no image" * 30)
    with pytest.raises(ValueError, match=r"unsupported format \(cannot identify image file\)"):
        lfgmm.load(tmp_path / "frame.bin")

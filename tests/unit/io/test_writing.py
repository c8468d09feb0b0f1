"""Whatever `save` writes, `load` reads back without options."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from support import add_noise, compute_psnr, convert_to_uint8, render_views

import lfgmm
from lfgmm.core.lightfield import as_float
from lfgmm.io import registry
from lfgmm.io.formats import hdf5
from lfgmm.io.record import LightFieldRecord

LF = convert_to_uint8(render_views((3, 3), (20, 26)))
LF_16_BIT = np.random.default_rng(0).integers(0, 2**16, (2, 3, 6, 7, 5), np.uint16)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ARRAY_NAMES = ["a.h5", "a.mat", "a.npy", "a.npz", "a.tif"]
WRITABLE_FORMATS = [each for each in registry.FORMATS if each.suffixes or each.name == "directory"]
CLOUD = lfgmm.compute_point_cloud(LF, np.zeros(LF.shape[2:4]))


def assert_loads(path, expected, **options):
    np.testing.assert_array_equal(lfgmm.load(path, **options), as_float(expected), strict=True)


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, None) for name in ("views", "a.NPZ", "a.png", "a.ppm", *ARRAY_NAMES)]
    + [("a.png", "lenslet"), ("a.tif", "lenslet")],
)
@pytest.mark.parametrize(
    "lf",
    [LF, LF_16_BIT[..., :3], LF_16_BIT[:1, :, ..., 0], LF_16_BIT[:1, :1, ..., :3]],
    ids=["8 bits", "16 bits", "grey row", "one view"],
)
def test_light_field_round_trip(tmp_path, name, layout, lf):
    lfgmm.save(path := tmp_path / name, lf, layout=layout)
    assert_loads(path, lf)
    assert_loads(path, lf[:, ::-2, 1:4, 2:], views=np.s_[:, ::-2], region=np.s_[1:4, 2:])
    assert lfgmm.info(path).bit_depth == 8 * lf.itemsize
    with pytest.raises(FileExistsError):
        lfgmm.save(path, lf)


@pytest.mark.parametrize("name", ["a.bmp", "a.webp", "a.jpg"])
@pytest.mark.parametrize("lf", [LF, LF[..., 0]], ids=["RGB", "grey"])
def test_8_bit_formats_keep_the_layout(tmp_path, name, lf):
    lfgmm.save(tmp_path / name, lf * np.uint16(257), layout="mosaic")
    assert compute_psnr(lfgmm.load(tmp_path / name), as_float(lf)) > (40 if "jpg" in name else 150)


def test_pair_and_anaglyph_hold_the_outermost_views_of_the_middle_row(tmp_path):
    lfgmm.save(tmp_path / "pair.png", LF, layout="pair")
    assert_loads(tmp_path / "pair.png", LF[1:2, ::2])
    for name, lf in {"colour.png": LF, "grey.png": LF[..., :1]}.items():
        lfgmm.save(tmp_path / name, lf, layout="anaglyph")
        assert_loads(
            tmp_path / name, np.dstack([lf[1, 0, ..., 0], lf[1, 2][..., [1 % lf.shape[4], -1]]])
        )


@pytest.mark.parametrize("name", ARRAY_NAMES)
@settings(max_examples=20)
@given(shape=st.lists(st.sampled_from([1, 2, 3, 4, 5, 9, 12]), min_size=2, max_size=5))
def test_floats_of_any_shape_and_scale_round_trip(tmp_path_factory, name, shape):
    path = tmp_path_factory.mktemp("shape") / name
    values = np.random.default_rng(0).normal(0, 100, shape).astype(np.float32)
    lfgmm.save(path, values)
    result = lfgmm.load(path)
    np.testing.assert_array_equal(result.ravel(), values.ravel())
    # A stack gains a row axis, and an image may lose a channel axis of length 1.
    assert result.shape in (values.shape, (1, *values.shape)) or (*result.shape, 1) == values.shape
    if name == "a.npy":
        np.testing.assert_array_equal(np.load(path), values, strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.webp", "a.ppm", "a.pfm", *ARRAY_NAMES])
@pytest.mark.parametrize("image", [LF[0, 0], LF[0, 0, ..., 0]], ids=["RGB", "grey"])
def test_image_round_trip(tmp_path, name, image):
    lfgmm.save(tmp_path / name, image)
    assert_loads(tmp_path / name, image)
    assert_loads(tmp_path / name, image[None, None], layout="photo")
    assert_loads(tmp_path / name, np.stack(np.hsplit(image, 2))[None], layout="pair")


@pytest.mark.parametrize("name", ["views", "a.png", *ARRAY_NAMES])
@pytest.mark.parametrize("stack", [LF[0], LF[0, ..., 0]], ids=["RGB", "grey"])
def test_focal_stack_is_one_row(tmp_path, name, stack):
    lfgmm.save(tmp_path / name, stack)
    assert_loads(tmp_path / name, stack[None])


@pytest.mark.parametrize("name", ["views", "a.h5", "a.mat", "a.png"])
@pytest.mark.parametrize("lf", [LF, LF[..., 1]], ids=["RGB", "grey"])
def test_weights_round_trip_and_follow_the_grid(tmp_path, name, lf):
    lfgmm.save(tmp_path / name, lf, weights=LF[..., 0])
    assert_loads(tmp_path / name, lf)
    np.testing.assert_allclose(lfgmm.info(tmp_path / name).weights, LF[..., 0] / 255, atol=1e-7)
    if name != "a.png":
        weights = lfgmm.info(tmp_path / name, grid=(1, 9)).weights
        np.testing.assert_allclose(weights, LF[..., 0].reshape(1, 9, 20, 26) / 255, atol=1e-7)


@pytest.mark.parametrize("name", ["views", "a.h5", "a.png", "a.jpg", "a.tif"])
def test_icc_profile_round_trip(tmp_path, name):
    lfgmm.save(path := tmp_path / name, LF, icc_profile=PROFILE)
    assert lfgmm.info(path).icc_profile == PROFILE
    if name != "a.h5":
        with Image.open(path / "view_01_02.png" if path.is_dir() else path) as image:
            assert image.info["icc_profile"] == PROFILE


@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("a.xcf", LF, {}, "xcf is not supported"),
        ("a.npy", LF, {"weights": LF[..., 0]}, "cannot store weights"),
        ("a.tif", LF, {"weights": LF[..., 0]}, "cannot store weights"),
        ("a.h5", LF, {"layout": "mosaic"}, "requires an image file"),
        ("a.png", LF[:, :1], {"layout": "pair"}, r"several columns, got grid \(3, 1\)"),
        ("a.png", LF_16_BIT, {}, "5 channels"),
        ("a.webp", np.zeros((1, 20000), np.uint8), {}, "cannot store 1x20000"),
        ("a_qs2x2.png", LF, {}, "quilt of 4 views"),
        ("a.pfm", LF, {}, "one map"),
        ("a.gif", LF[0, 0], {}, "would be an animation"),
        ("a.h5", CLOUD, {}, r"name a \.ply file"),
        ("a.ply", CLOUD, {"bit_depth": 8}, "bit_depth= does not apply"),
        ("a.ome.tif", np.zeros((2, 8, 8)), {"voxel_size": (1, 1, 1), "icc_profile": b"0"}, "icc_"),
        ("views", LF[0, 0], {}, "would be a directory"),
        ("views", np.float32(LF), {}, "would be clipped"),
        ("a.h5", np.float32(LF), {"bit_depth": 8}, "would be clipped"),
        ("a.png", np.linspace(-1, 2, 900).reshape(30, 30), {}, "would be clipped"),
        ("a.png", np.pad(np.full((16, 16), -0.5), 40, constant_values=0.5), {}, "would be clipped"),
        ("a.png", np.full((9, 9), np.nan), {}, "NaN"),
    ],
)
def test_impossible_output_is_refused_and_leaves_nothing(tmp_path, name, values, options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.save(tmp_path / name, values, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sigma", [0.02, 0.1, 0.4])
def test_noise_outside_the_range_is_clipped(tmp_path, sigma):
    image = add_noise(np.kron([[0.0, 1.0], [1.0, 0.0]], np.ones((128, 128))), sigma)
    lfgmm.save(tmp_path / "a.png", image)
    np.testing.assert_allclose(lfgmm.load(tmp_path / "a.png"), image.clip(0, 1), atol=1e-5)


@pytest.mark.parametrize("name", ["run_0.5", "scene.v2", "scene.denoised", "scene.new/"])
def test_directory_names_may_have_dots(tmp_path, name):
    lfgmm.save(f"{tmp_path}/{name}", LF)
    assert (tmp_path / name / "view_00_00.png").is_file()


@pytest.mark.parametrize("name", ["a.png", *ARRAY_NAMES])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.6])
def test_truncated_file_is_named(tmp_path, name, fraction):
    lfgmm.save(path := tmp_path / name, LF)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        lfgmm.load(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [("views", {"border": 3}), ("a.h5", {"layout": "mosaic"}), ("a.npy", {"variable": "LF"})],
)
def test_inapplicable_option_is_refused(tmp_path, name, options):
    lfgmm.save(tmp_path / name, LF)
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.*omit it"):
        lfgmm.load(tmp_path / name, **options)


def test_overwriting_keeps_permissions_and_symbolic_links(tmp_path):
    lfgmm.save(path := tmp_path / "data", LF[::-1])
    (path / "view_00_00.png").chmod(0o600)
    lfgmm.save(path, LF, overwrite=True)
    (link := tmp_path / "link.png").symlink_to(path / "view_00_00.png")
    lfgmm.save(link, LF[0, 0], overwrite=True)
    assert link.is_symlink()
    assert link.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (40, 40, 2, 2), (3, 3, 65, 900, 3)])
def test_reserved_hdf5_space_suffices_and_is_released(tmp_path, shape):
    pixels = np.zeros(shape, np.uint8)
    weights = np.ones(shape[:4], np.float32)
    names = np.full(shape[:2], "é" * 100, object)
    record = LightFieldRecord(pixels, 255, names, np.ones((*shape[:2], 2)), weights, weights)
    hdf5.write(path := tmp_path / "a.h5", record, overwrite=False)
    assert path.stat().st_size < hdf5._estimate_max_size(record)
    with h5py.File(path) as file:
        assert file.id.get_freespace() < 4096


@pytest.fixture(scope="module")
def fault_outcomes(tmp_path_factory):
    script = Path(__file__).with_name("fault_injection.py")
    command = [sys.executable, script, tmp_path_factory.mktemp("faults")]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and resource limits")
@pytest.mark.parametrize("file_format", WRITABLE_FORMATS, ids=lambda each: each.name)
def test_any_fault_leaves_the_old_or_the_new_output(fault_outcomes, file_format):
    outcomes = fault_outcomes[file_format.name]
    signals = ("SIGKILL", "SIGTERM", "SIGINT") if file_format.name in ("directory", "HDF5") else ()
    for fault in (*signals, "ENOSPC", "short write"):
        assert {o["content"] for o in outcomes if o["fault"] == fault} == {"old", "new"}, fault
    for outcome in outcomes:
        assert outcome["content"] == "new" or not outcome["is_success"], outcome
        assert outcome["is_recovered"], outcome


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.mp4"])
def test_light_field_is_saved_as_an_animation(tmp_path, name):
    lfgmm.save(tmp_path / name, render_views((1, 3), (32, 32)))
    assert lfgmm.info(tmp_path / name).grid[1] > 9


def test_point_cloud_is_refused_as_an_input(tmp_path):
    lfgmm.save(tmp_path / "a.ply", CLOUD)
    with pytest.raises(ValueError, match=r"a\.ply': the PLY format stores no light field"):
        lfgmm.load(tmp_path / "a.ply")

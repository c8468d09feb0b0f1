"""A job replaces neither its inputs nor a result that appears while it computes."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

import lfgmm
from lfgmm.io.atomic_write import check_output_path, track_files

FIRST, SECOND = np.random.default_rng(0).integers(0, 256, (2, 2, 2, 8, 8, 3), np.uint8)
NAMES = ["views", "a.h5", "a.mat", "a.npy", "a.npz", "a.tif", "a.png", "a.bmp", "a.ppm"]


def read_views(path):
    return np.rint(255 * lfgmm.load(path))


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_target_that_appears_is_kept_with_the_result(tmp_path, monkeypatch, name, has_hard_links):
    def refuse_link(*arguments):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    lfgmm.save(tmp_path / "other" / name, FIRST)
    with track_files():
        check_output_path(target := tmp_path / name, overwrite=False)
        (tmp_path / "other" / name).rename(target)
        with pytest.raises(FileExistsError, match="appeared during") as error:
            lfgmm.save(target, SECOND[:, :1])
    (kept,) = tmp_path.glob("conflict-*")
    assert str(kept) in str(error.value)
    np.testing.assert_array_equal(read_views(target), FIRST)
    np.testing.assert_array_equal(read_views(kept), SECOND[:, :1])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("alias", ["{}", "link/{}", "other/../{}"])
def test_input_is_not_replaced_under_any_name(run_cli, name, alias):
    lfgmm.save(name, FIRST)
    Path("other").mkdir()
    os.symlink(".", "link")  # noqa: PTH211
    arguments = ["convert", name, alias.format(name), "--region=1:,:", "--overwrite"]
    assert "is also the input" in run_cli(*arguments, expect_failure=True)
    np.testing.assert_array_equal(read_views(name), FIRST)


@pytest.mark.parametrize(
    "line",
    [
        "picture views views/view_00_01.png",
        "convert raw.png flat.png --pitch 2 --origin 0.5,0.5 --flat flat.png",
        "convert raw.png flat.png . --layout photo",
    ],
)
def test_views_and_the_files_of_options_are_inputs(run_cli, line):
    lfgmm.save("views", FIRST)
    lfgmm.save("raw.png", FIRST[0, 0])
    lfgmm.save("flat.png", FIRST[0, 0] | 1)
    contents = {path: path.read_bytes() for path in Path().rglob("*.png")}
    assert "is also the input" in run_cli(*line.split(), "--overwrite", expect_failure=True)
    assert {path: path.read_bytes() for path in contents} == contents


@pytest.mark.parametrize("name", ["a.h5", "a.png"])
def test_command_keeps_both_results(run_cli, monkeypatch, name):
    def denoise_while_another_run_finishes(lf, *arguments, out, **options):
        Path("other", name).rename(name)
        out[:] = lf[:] / 255

    lfgmm.save("in.npy", FIRST)
    lfgmm.save(Path("other", name), SECOND)
    monkeypatch.setattr(lfgmm, "denoise", denoise_while_another_run_finishes)
    assert "appeared" in run_cli("denoise", "in.npy", name, expect_failure=True)
    np.testing.assert_array_equal(read_views(name), SECOND)
    np.testing.assert_array_equal(read_views(next(Path().glob("conflict-*"))), FIRST)


def reconstruct(source, target, **options):
    optics = lfgmm.microscopy.Optics(
        magnification=40,
        numerical_aperture=0.7,
        refractive_index=1.33,
        wavelength=0.52,
        lenslet_pitch=100,
        lenslet_focal_length=2500,
    )
    options |= {"lattice": lfgmm.Lattice(7, (3, 3)), "iterations": 1}
    lfgmm.microscopy.reconstruct_series(source, target, optics, [0], 1, **options)


def test_series_keeps_a_source_that_is_named_like_its_volume(tmp_path):
    tifffile.imwrite(source := tmp_path / "frame.ome.tif", np.ones((56, 56), np.uint16))
    expected = source.read_bytes()
    with pytest.raises(ValueError, match="is also the input"):
        reconstruct(source, tmp_path, overwrite=True)
    assert source.read_bytes() == expected


@pytest.mark.parametrize("index", [0, 9])
def test_series_is_not_resumed_after_a_change_to_any_frame(tmp_path, index):
    frames = np.ones((10, 56, 56), np.uint16)
    np.save(source := tmp_path / "series.npy", frames)
    reconstruct(source, tmp_path / "volumes")
    frames[index, 20, 20] = 2
    np.save(source, frames)
    with pytest.raises(ValueError, match=f"differ in input, such as 'series_0000{index}"):
        reconstruct(source, tmp_path / "volumes")


def test_series_stores_its_frame_interval_and_optics(tmp_path):
    metadata = {"axes": "TYX", "finterval": 0.05}
    frames = np.ones((2, 56, 56), np.uint16)
    tifffile.imwrite(source := tmp_path / "series.tif", frames, imagej=True, metadata=metadata)
    reconstruct(source, target := tmp_path / "all.ome.tif")
    stored = lfgmm.microscopy.read_volume_metadata(target)
    assert stored.frame_interval == pytest.approx(0.05)
    assert (stored.z, stored.settings["wavelength"]) == ([0], "0.52")

"""The `reconstruct` command and OME-TIFF files."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import lfgmm
from lfgmm.io.layouts.lenslets import join_lenslets
from lfgmm.microscopy import (
    VolumeOperator,
    VolumeReconstructor,
    conventional,
    load_volume,
    save_volume,
    series,
)

Z = [-2, 0, 2]
pytestmark = pytest.mark.filterwarnings("ignore:the outermost slice")  # the beads lie there


@pytest.fixture(scope="module")
def raw_frames(optics):
    """A flat field and three frames of a bead at Z[0], Z[1] and Z[2], at a pitch of 9.4 pixels."""
    operator = VolumeOperator((9, 9, 20, 20), optics, Z)
    volumes = np.zeros((4, *operator.input_shape))
    volumes[0] = 1
    volumes[range(1, 4), range(3), 9, 11] = 50
    frames = [join_lenslets(operator.forward(v)[:, :, 3:-3, 3:-3, None])[..., 0] for v in volumes]
    return np.uint16([3e4 * ndimage.zoom(f, 9.4 / 9, order=1).clip(0, 2) + 100 for f in frames])


@pytest.fixture
def reconstruct(run_cli, optics, raw_frames):
    tifffile.imwrite("flat.tif", raw_frames[0])
    tifffile.imwrite("dark.tif", np.full_like(raw_frames[0], 100))
    tifffile.imwrite("series.tif", raw_frames[1:], imagej=True, metadata={"axes": "TYX"})
    options = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(optics).items()]
    options += ["--flat=flat.tif", "--dark=dark.tif", "--z", "-2:2:2", "--iterations=4"]
    return lambda *arguments, **keywords: run_cli("reconstruct", *options, *arguments, **keywords)


def test_the_command_equals_the_functions_and_stores_the_scale(reconstruct, optics):
    reconstruct("series.tif", "volume.ome.tif", "--frame=2")
    lf = lfgmm.load("series.tif", frame=2, flat="flat.tif", dark="dark.tif")
    expected = lfgmm.microscopy.reconstruct_volume(lf, optics, Z, iterations=4)
    with tifffile.TiffFile("volume.ome.tif") as file:
        assert file.series[0].axes == "ZYX"
        np.testing.assert_allclose(file.asarray(), expected, atol=1e-4 * expected.max())
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"] == pytest.approx([2, 5 / 9, 5 / 9])
    assert pixels["PhysicalSizeZUnit"] == "µm"
    assert "exists" in reconstruct("series.tif", "volume.ome.tif", expect_failure=True)


def test_the_command_accepts_decoded_views(reconstruct, run_cli, optics):
    run_cli("convert", "series.tif", "lf.h5", "--frame=0", "--flat=flat.tif", "--dark=dark.tif")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(optics).items()]
    output = run_cli("reconstruct", "lf.h5", "a.ome.tif", "--supersample=1", *options)
    z = lfgmm.microscopy.read_volume_metadata("a.ome.tif").z
    assert f"Used --z {z[0]:g}:{z[-1]:g}:" in output
    assert z[load_volume("a.ome.tif")[0].max((1, 2)).argmax()] == pytest.approx(-2, abs=0.5)
    assert lfgmm.microscopy.load_optics("a.ome.tif") == optics


def test_a_directory_of_frames_gives_a_directory_of_volumes(reconstruct, raw_frames):
    Path("frames").mkdir()
    for index, frame in enumerate(raw_frames[1:]):
        tifffile.imwrite(f"frames/t{index + 9}.tif", np.dstack([frame] * 3))  # grey, saved as RGB
    reconstruct("frames", "volumes")
    volumes = np.array([load_volume(f"volumes/t{index}.ome.tif")[0] for index in (9, 10, 11)])
    assert volumes.sum((2, 3)).argmax(1).tolist() == [0, 1, 2]
    output = reconstruct("frames", "volumes", "--wavelength=0.5", expect_failure=True)
    assert "differ in wavelength" in output
    assert "--overwrite" in output
    reconstruct("frames", "volumes", "--supersample=9999", "--overwrite", expect_failure=True)
    assert len(list(Path("volumes").glob("*.tif"))) == 3
    reconstruct("frames", "volumes", "--supersample=1", "--overwrite")
    assert load_volume("volumes/t9.ome.tif")[0].shape[1] == volumes.shape[2] // 3


def test_volumes_that_a_partial_overwrite_left_are_not_resumed(reconstruct):
    reconstruct("series.tif", "volumes")
    command = ["series.tif", "volumes", "--iterations=1"]
    reconstruct(*command, "--frame=0", "--overwrite")
    reconstruct(*command, "--frame=0")
    assert "series_00001.ome.tif" in reconstruct(*command, expect_failure=True)
    Path("volumes/series_00001.ome.tif").unlink()
    Path("volumes/series_00002.ome.tif").unlink()
    reconstruct(*command)
    reconstruct(*command, "--frame=0", "--overwrite")  # the other volumes have these settings
    reconstruct(*command)
    assert len(list(Path("volumes").glob("*.tif"))) == 3


def test_an_interrupted_series_resumes_with_one_operator_per_run(reconstruct, monkeypatch):
    events = []

    class InterruptedReconstructor(VolumeReconstructor):
        def reconstruct(self, *arguments, **keywords):
            events.append("frame")
            if len(events) == 3:
                raise KeyboardInterrupt
            return super().reconstruct(*arguments, **keywords)

    def build_operator(*arguments, **keywords):
        events.append("build")
        return VolumeOperator(*arguments, **keywords)

    monkeypatch.setattr(conventional, "VolumeOperator", build_operator)
    monkeypatch.setattr(series, "VolumeReconstructor", InterruptedReconstructor)
    reconstruct("series.tif", "all.ome.tif", expect_failure=True)
    assert not Path("all.ome.tif").exists()
    assert "differ in input" in reconstruct(
        "series.tif", "all.ome.tif", "--region=1:,:", expect_failure=True
    )
    reconstruct("series.tif", "all.ome.tif")
    assert events == ["frame", "build", "frame", "frame", "build", "frame"]
    with tifffile.TiffFile("all.ome.tif") as file:
        assert file.series[0].axes == "TZYX"
        assert file.asarray().sum((2, 3)).argmax(1).tolist() == [0, 1, 2]
    assert not Path("all.ome.tif.parts").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.png"], "use the suffix .ome.tif"),
        (["series.tif", "--overwrite"], "is also the input"),
        (["a.tif", "--z=5:1"], "expected FIRST:LAST:STEP"),
        (["a.tif", "--z=1:2:0"], "expected FIRST:LAST:STEP"),
        (["a.tif", "--views=5"], "--views does not apply"),
        (["a.tif", "--frame=3"], "pass --frame from 0 to 2"),
        (["a.tif", "--numerical-aperture=2"], "2.0 must be less than --refractive-index 1.35"),
        (["a.tif", "--lattice=hexagonal.json"], "requires square lenslets"),
    ],
)
def test_invalid_commands_write_nothing(reconstruct, arguments, message):
    lfgmm.Lattice(9, (4, 4), kind="hexagonal").save("hexagonal.json")
    files = set(Path().iterdir())
    assert message in reconstruct("series.tif", *arguments, expect_failure=True)
    assert set(Path().iterdir()) == files


@pytest.mark.parametrize("shape", [(1, 6, 7), (3, 6, 3), (2, 4, 6, 7)])
def test_a_volume_round_trips(shape, tmp_path):
    volume = np.random.default_rng(0).random(shape, np.float32)
    save_volume(tmp_path / "a.ome.tif", volume, (2, 0.5, 0.25))
    actual, voxel_size = load_volume(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(actual, volume, strict=True)
    assert voxel_size == (2, 0.5, 0.25)


def test_save_requires_the_voxel_size_of_an_ome_tiff_volume(tmp_path):
    stack = np.ones((3, 6, 7), np.float32)
    with pytest.raises(ValueError, match=r"voxel_size must be \(z, y, x\) in micrometres"):
        lfgmm.save(tmp_path / "a.ome.tif", stack)
    lfgmm.save(tmp_path / "a.ome.tif", stack, voxel_size=(2, 1, 1))
    assert load_volume(tmp_path / "a.ome.tif")[1] == (2, 1, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_optics_are_read_from_json(optics, encoding, tmp_path):
    path = tmp_path / "optics.json"
    optics.save(path)
    path.write_text(path.read_text(), encoding)
    assert lfgmm.microscopy.load_optics(path) == optics


def test_options_override_an_optics_file(reconstruct, run_cli, optics):
    lines = [f"{name.replace('_', '-')} = {value}" for name, value in asdict(optics).items()]
    command = ["reconstruct", "series.tif", "a.ome.tif", "--optics=optics.toml", "--frame=1"]
    for text, message in ((lines[1:], "lack --magnification"), ([*lines, "na = 1"], "have no na")):
        Path("optics.toml").write_text("\n".join(text))
        assert message in run_cli(*command, expect_failure=True)
    Path("optics.toml").write_text("\n".join(lines))
    run_cli(*command, "--flat=flat.tif", "--z=0:0", "--iterations=1", "--wavelength=0.5")
    assert lfgmm.microscopy.load_optics("a.ome.tif") == replace(optics, wavelength=0.5)


def test_uneven_depths_have_no_voxel_size(optics):
    with pytest.raises(ValueError, match="evenly spaced"):
        optics.compute_voxel_size([0, 1, 3])

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from support import add_noise, convert_to_uint8, render_scene

import lfgmm
from lfgmm.api.save import write_light_field
from lfgmm.cli import main
from lfgmm.cli.workers import limit_threads
from lfgmm.execution.resources import get_default_worker_count
from lfgmm.io.record import LightFieldRecord

TRUTH, DISPARITY = render_scene((3, 3), (40, 48))
NOISY = convert_to_uint8(add_noise(TRUTH, 0.06))
NAMES = np.reshape([f"Cam{n + 1}.PNG" for n in range(9)], (3, 3))


@pytest.fixture(autouse=True)
def write_inputs(run_cli):
    lfgmm.save("in", NOISY, names=NAMES)
    lfgmm.save("truth.h5", TRUTH)


def test_help_has_examples_and_does_not_import_numpy(run_cli):
    for name in main.commands:
        assert f"  lfgmm {name}" in run_cli(name, "--help")
    code = "import sys, lfgmm.cli; print({'numpy', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_demo_restores_its_scene(run_cli, monkeypatch):
    render = lfgmm.scenes.render
    monkeypatch.setattr(lfgmm.scenes, "render", lambda grid, _, **kw: render(grid, (96, 96), **kw))
    scores = [float(line.split()[-2]) for line in run_cli("demo").splitlines() if "PSNR" in line]
    assert scores[1] > scores[0] + 10
    assert Image.open("demo.png").width > 3 * 96


def test_denoising_keeps_names_order_and_bit_depth(run_cli):
    assert run_cli("denoise", "in", "out") == ""
    description = lfgmm.info("out")
    assert (description.names.tolist(), description.bit_depth) == (NAMES.tolist(), 8)
    np.testing.assert_allclose(lfgmm.load("out"), lfgmm.denoise(NOISY).clip(0, 1), atol=0.51 / 255)
    assert "--overwrite" in run_cli("denoise", "in", "out", expect_failure=True)
    run_cli("denoise", "in", "out", "--overwrite", "--sigma", "0")
    np.testing.assert_array_equal(lfgmm.load("out"), lfgmm.load("in"))


def test_an_image_keeps_its_layout(run_cli):
    run_cli("convert", "in", "a.png", "--as", "lenslet", "--bit-depth", "16")
    run_cli("denoise", "a.png", "b.png", "--sigma", "0")
    assert (lfgmm.info("b.png").clue[:7], lfgmm.info("b.png").bit_depth) == ("lenslet", 16)


def test_batch_skips_completed_outputs_and_lists_failures(run_cli):
    Path("bad.h5").write_text("not HDF5")
    output = run_cli("convert", "bad.h5", "in", "truth.h5", "all", expect_failure=True)
    assert "1 of 3 inputs failed:\n  bad.h5: " in output
    assert sorted(path.name for path in Path("all").glob("[!.]*")) == ["in", "truth.h5"]
    assert run_cli("convert", "in", "truth.h5", "all").count("Skipped") == 2
    assert "both" in run_cli(
        "convert", "in", "all/in", "more", "--format", "npy", expect_failure=True
    )


@pytest.mark.parametrize("change", ["view", "option", "option's file", "output"])
def test_batch_does_not_pass_off_an_old_output_as_a_new_result(run_cli, change):
    lfgmm.save("dark.png", NOISY[0, 0] // 8)
    arguments = ["convert", "in", "all", "--format=npy"]
    if change == "option's file":
        arguments += ["--frame=0", "--pitch=2", "--origin=0.5,0.5", "--dark=dark.png"]
    run_cli(*arguments)
    assert "Skipped" in run_cli(*arguments, "--workers=1")
    if change == "option":
        arguments.append("--views=1")
    else:
        name = {"view": "in/Cam9.PNG", "option's file": "dark.png", "output": "all/in.npy"}[change]
        lfgmm.save(name, NOISY[0, 0] // 4, overwrite=True)
    content = Path("all/in.npy").read_bytes()
    assert "not the result of this input" in run_cli(*arguments, expect_failure=True)
    assert Path("all/in.npy").read_bytes() == content
    assert "Wrote" in run_cli(*arguments, "--overwrite")
    assert "Skipped" in run_cli(*arguments)


def test_workers_limits_the_pools_of_every_command(run_cli, monkeypatch):
    for command in main.commands.values():
        (option,) = (parameter for parameter in command.params if parameter.name == "workers")
        assert option.callback is limit_threads
    counts = []
    monkeypatch.setattr(
        lfgmm.metrics, "ssim", lambda *_, **__: counts.append(get_default_worker_count()) or 0
    )
    run_cli("compare", "in", "truth.h5", "--workers=1")
    assert counts == [1]
    assert "LOKY_MAX_CPU_COUNT" not in os.environ


def test_batch_redoes_outputs_that_a_killed_run_left_empty(run_cli):
    Path("all/in/.lfgmm-staging-1").mkdir(parents=True)
    Path("all/truth.h5").touch()
    assert run_cli("convert", "in", "truth.h5", "all").count("Wrote") == 2
    np.testing.assert_array_equal(lfgmm.load("all/in"), lfgmm.load("in"))
    np.testing.assert_array_equal(lfgmm.load("all/truth.h5"), TRUTH)


def test_format_option_makes_the_target_a_directory(run_cli):
    run_cli("convert", "in", "all/", "--format", "h5")
    run_cli("convert", "in", "direct.h5", "--format", "h5")
    lfgmm.save("scene.old.npy", NOISY)
    run_cli("convert", "scene.old.npy", "all", "--format", "folder")
    for name in ("all/in.h5", "direct.h5", "all/scene.old"):
        np.testing.assert_array_equal(lfgmm.load(name), lfgmm.load("in"))
    assert "names a file" in run_cli("convert", "in", "truth.h5", "a.h5", expect_failure=True)


def test_10_bit_hdf5_is_streamed(run_cli, monkeypatch):
    def copy_views(lf, out, **options):
        assert not isinstance(lf, np.ndarray)
        for row in range(3):
            out[row] = lf[row]

    with h5py.File("a.h5", "w") as file:
        file.attrs.update(format="lfgmm light field", format_version=1, white=1023)
        file["views"] = NOISY * np.uint16(4)
    monkeypatch.setattr(lfgmm, "denoise", copy_views)
    run_cli("denoise", "a.h5", "b.h5")
    assert lfgmm.info("b.h5").bit_depth == 10
    np.testing.assert_array_equal(lfgmm.load("b.h5"), lfgmm.load("a.h5"))


def test_conversion_into_a_directory_keeps_its_ground_truth(run_cli):
    lfgmm.save("in/gt_disp_lowres.pfm", DISPARITY[1, 1])
    run_cli("convert", "in", "a.h5")
    run_cli("convert", "a.h5", "in", "--overwrite")
    np.testing.assert_array_equal(lfgmm.info("in").disparity, DISPARITY[1, 1])


def test_quilt_input_does_not_make_a_grid_lose_its_rows(run_cli):
    lfgmm.save("quilt.png", NOISY[:1, :2], layout="quilt")
    record = LightFieldRecord(NOISY, 255, layout="quilt")
    write_light_field(Path("grid.png"), record, overwrite=False)
    assert lfgmm.info("grid.png").grid == (3, 3)
    run_cli("convert", "quilt.png", "row.png")
    assert lfgmm.info("row.png").clue.startswith("quilt")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("info planes.npy", "--axes channel,row,column,y,x"),
        ("info in/Cam1.PNG", "--layout photo"),
        ("info line", "--grid 1x4"),
        ("convert in a.png --as photo", "--as mosaic"),
        ("convert in truth.h5", "--overwrite"),
    ],
)
def test_advice_in_an_error_works(run_cli, line, advice):
    np.save("planes.npy", np.moveaxis(NOISY, 4, 0))
    Path("line").mkdir()
    for index in range(4):
        Image.fromarray(NOISY[0, 0]).save(f"line/1_{index}.png")
    assert advice in run_cli(*line.split(), expect_failure=True)
    run_cli(*line.split(), *advice.split())


def test_info_lists_other_variables(run_cli):
    np.savez("a.npz", LF=NOISY, low=NOISY[:, :, ::2, ::2])
    assert "low (3, 3, 20, 24, 3)" in run_cli("info", "a.npz")
    assert "3x3 of 20x24" in run_cli("info", "a.npz", "--variable", "low")


def test_compare_applies_each_option_to_the_input_that_takes_it(run_cli):
    np.savez("a.npz", noisy=NOISY, truth=TRUTH)
    expected = run_cli("compare", "in", "truth.h5")
    assert run_cli("compare", "in", "a.npz", "--variable", "truth") == expected
    lfgmm.save("a.h5", DISPARITY[1, 1] + 0.1)
    lfgmm.save("b.pfm", DISPARITY[1, 1])
    assert "BadPix(0.07) 100.00%" in run_cli("compare", "a.h5", "b.pfm")
    assert "--luma applies" in run_cli("compare", "a.h5", "b.pfm", "--luma", expect_failure=True)
    assert "--skip applies" in run_cli(
        "compare", "in", "truth.h5", "--skip", "2", expect_failure=True
    )


def test_each_command_matches_its_function(run_cli):
    psf = np.ones((3, 3))
    mask = np.zeros((40, 48), np.uint8)
    mask[9:12, 9:12] = 255
    missing = np.tile(mask > 0, (3, 3, 1, 1))
    missing[0, 1] = True
    for name, array in {
        "mask.png": mask,
        "psf.npy": psf,
        "l.tif": TRUTH[1, 0],
        "r.tif": TRUTH[1, 2],
        "d.pfm": DISPARITY[1, 1],
    }.items():
        lfgmm.save(name, array)
    lfgmm.save("mirrored.h5", TRUTH[::-1])
    left, right = TRUTH[1, ::2]
    expectations = {
        "super-resolve truth.h5 1.h5 --factor 3 --views 1": lfgmm.super_resolve(TRUTH[1:2, 1:2], 3),
        "inpaint truth.h5 2.npy --mask mask.png --dead 0,1": lfgmm.inpaint(TRUTH, missing),
        "deblur truth.h5 3.h5 --psf psf.npy": lfgmm.restore(
            TRUTH, lfgmm.operators.Blur(TRUTH.shape, psf)
        ),
        "equalize truth.h5 4.mat": lfgmm.equalize_views(TRUTH),
        "orient mirrored.h5 5.h5": lfgmm.orient(TRUTH[::-1]),
        "interpolate-views truth.h5 6.h5 --to 3x4": lfgmm.interpolate_views(TRUTH, (3, 4)),
        "from-stereo l.tif 7.h5 --right r.tif --to 1x3": lfgmm.from_stereo(left, right, (1, 3)),
        "from-image l.tif 8.h5 --disparity d.pfm --to 3": lfgmm.from_image(
            left, (3, 3), disparity=DISPARITY[1, 1]
        ),
        "disparity truth.h5 9.pfm --confidence": lfgmm.estimate_disparity(TRUTH),
        "stereo-disparity l.tif 10.pfm --right r.tif": lfgmm.stereo_disparity(left, right),
        "refocus truth.h5 11.pfm --at 9,9 --shape disc": lfgmm.refocus(
            TRUTH, at=(9, 9), shape="disc"
        ),
        "refocus truth.h5 12.tif --disparity -0.5:0.5:3": lfgmm.refocus(TRUTH, [-0.5, 0, 0.5])[
            None
        ],
        "all-in-focus truth.h5 13.pfm": lfgmm.all_in_focus(TRUTH),
        "depth l.tif 14.pfm": lfgmm.dnb.estimate_depth(left),
    }
    for line, expected in expectations.items():
        run_cli(*line.split())
        np.testing.assert_allclose(lfgmm.load(line.split()[2]), expected, atol=1e-5, err_msg=line)
    assert lfgmm.load("9_confidence.pfm").shape == (40, 48)


@pytest.mark.parametrize(
    "line",
    [
        "from-image in/Cam1.PNG out.gif",
        "animate in out.webp --sweep",
        "picture in out.png --slices",
        "disparity in out.png",
        "refocus truth.h5 out.jpg",
    ],
)
def test_commands_that_write_an_image(run_cli, line):
    run_cli(*line.split())
    assert np.std(Image.open(line.split()[2]).convert("RGB")) > 10


def test_info_and_compare(run_cli):
    output = run_cli("info", "in", "--measure")
    assert all(
        part in output for part in ("3x3 of 40x48", "8 bits", "their count", "the axes agree")
    )
    assert f"PSNR {lfgmm.metrics.psnr(NOISY, TRUTH):.2f}" in run_cli("compare", "in", "truth.h5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoise nowhere out", "does not exist"),
        ("denoise in out --sigma 25", "--sigma 25/255"),
        ("denoise in out --views 9x9", "--views 9x9"),
        ("denoise in out --views five", "ROWSxCOLUMNS"),
        ("denoise in out.zip", "is not supported"),
        ("denoise in/Cam1.PNG out", "--layout mosaic"),
        ("refocus in/Cam1.PNG out.png --layout photo", "from-image"),
        ("inpaint in out", "--mask"),
        ("refocus in out.png --aperture 2 --no-smooth", "omit --no-smooth"),
        ("view in truth.h5 --overwrite", "--after"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(run_cli, line, message):
    output = run_cli(*line.split(), expect_failure=True)
    assert message in output
    assert output.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["in", "truth.h5"]

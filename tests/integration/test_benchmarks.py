"""The benchmark scripts. Those for other projects' protocols run on small files."""

import inspect
import zipfile

import basiclfsr
import h5py
import hci_submission
import numpy as np
import pytest
import workloads
from click.testing import CliRunner
from PIL import Image
from support import convert_to_uint8, render_scene, render_views

import lfgmm
from lfgmm.cli import main


def run_script(script, *arguments):
    return CliRunner().invoke(script.main, list(map(str, arguments)), catch_exceptions=False)


def test_basiclfsr_protocol(tmp_path):
    truth = render_views((2, 3), (32, 40))[..., 1]
    observed = lfgmm.operators.Downsample(truth.shape, 2, "bicubic").forward(truth)
    dataset = tmp_path / "SR_2x3_2x" / "EPFL"
    dataset.mkdir(parents=True)
    with h5py.File(dataset / "scene.h5", "w") as file:
        for name, lf in (("Lr_SAI_y", observed), ("Hr_SAI_y", truth)):
            file[name] = np.block([list(row) for row in lf]).T
    result = lfgmm.super_resolve(observed, 2, blur="bicubic")
    for convention, peak in (("standard", 1), ("basiclfsr", 2)):
        output = run_script(basiclfsr, dataset.parent, "--ssim", convention).output
        psnr, ssim = map(float, output.split()[-2:])
        assert psnr == pytest.approx(lfgmm.metrics.psnr(result, truth), abs=0.01)
        assert ssim == pytest.approx(lfgmm.metrics.ssim(result, truth, peak=peak), abs=5e-4)


def test_hci_submission(tmp_path):
    scene = render_scene((3, 3), (40, 48), (0.5, 1.5), layers=1)
    directory = tmp_path / "training" / "dino"
    directory.mkdir(parents=True)
    (directory / "parameters.cfg").write_text("[extrinsics]\nnum_cams_x = 3\nnum_cams_y = 3\n")
    for index, view in enumerate(convert_to_uint8(scene.views).reshape(9, 40, 48, 3)):
        Image.fromarray(view).save(directory / f"input_Cam{index:03}.png")
    archive_path = tmp_path / "submission.zip"
    assert (
        "lacks the scenes backgammon" in run_script(hci_submission, tmp_path, archive_path).output
    )
    run_script(hci_submission, tmp_path, archive_path, "--partial")
    with zipfile.ZipFile(archive_path) as archive:
        assert float(archive.read("runtimes/dino.txt")) > 0
        disparity = np.asarray(Image.open(archive.open("disp_maps/dino.pfm")))
    expected = lfgmm.estimate_disparity(convert_to_uint8(scene.views))
    np.testing.assert_allclose(disparity, expected, atol=1e-4)


def test_every_public_function_and_command_has_a_speed_case():
    functions = {name for name in lfgmm.__all__ if inspect.isfunction(getattr(lfgmm, name))}
    assert functions - {name.split(",")[0] for name in workloads.FUNCTIONS} == set()
    assert set(main.commands) - set(workloads.COMMANDS) == set()

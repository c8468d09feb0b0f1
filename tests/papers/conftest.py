"""Each reproduction asserts its claim on a rendered scene, and only reports on a named one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import REPOSITORY_ROOT

import lfgmm

MAX_CROP_SIZE = 256  # pixels, of a named light field


@dataclass
class Study:
    lf: np.ndarray
    disparity: np.ndarray
    output_directory: Path
    rendered: bool
    lines: list

    def check_claim(self, holds, text):
        self.add_report_line(f"{'holds' if holds else 'does not hold'}: {text}")
        assert holds or not self.rendered, text

    def add_report_line(self, text):
        self.lines.append(f"{self.output_directory.name}: {text}")

    def save_figure(self, name, panels, columns=None):
        lfgmm.pictures.side_by_side(panels, columns).save(self.output_directory / f"{name}.png")


def pytest_generate_tests(metafunc):
    if "study" in metafunc.fixturenames:
        paths = [Path(path) for path in metafunc.config.getoption("light_field")] or [None]
        names = [path.stem if path else "rendered" for path in paths]
        metafunc.parametrize("study", paths, indirect=True, ids=names, scope="module")


@pytest.fixture(scope="module")
def study(request):
    path = request.param
    lf, disparity = load_central_crop(path) if path else request.module.render_test_scene()
    output_directory = REPOSITORY_ROOT / "figures" / (path.stem if path else "rendered")
    output_directory.mkdir(parents=True, exist_ok=True)
    return Study(lf, disparity, output_directory, not path, [])


@pytest.fixture(autouse=True)
def print_report(request, capsys):
    study = request.getfixturevalue("study") if "study" in request.fixturenames else None
    yield
    if study:
        with capsys.disabled():
            print("", *study.lines, sep="\n")
        study.lines.clear()


def load_central_crop(path):
    """Return 5x5 colour views, with their stored disparity or else the measured one."""
    lf, stored = lfgmm.orient(lfgmm.load(path, views=5)), lfgmm.info(path, views=1).disparity
    lf = lf if lf.ndim == 5 else np.stack([lf] * 3, -1)
    sizes = [(n, min(MAX_CROP_SIZE, n // 16 * 16)) for n in lf.shape[2:4]]
    box = [slice((n - size) // 2, (n - size) // 2 + size) for n, size in sizes]
    lf = lf[:, :, *box]
    known = stored is not None and stored.ndim == 2
    return lf, stored[*box] if known else lfgmm.estimate_disparity(lf)

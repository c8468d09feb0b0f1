"""Scenes and helper functions that the tests share."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import lfgmm
from lfgmm.core.lightfield import compute_view_offsets

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = REPOSITORY_ROOT.parent / "shared" / "data"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the directory of real light fields does not exist"
)
REAL_SCENES = ["chess", "knights", "cotton", "antinous", "bikes", "general11", "dragon", "toys"]

# The orders in which a grid of views can be stored, up to a rotation by 180 degrees.
VIEW_ORDERS = {
    "reference": lambda lf: lf,
    "mirrored": lambda lf: lf[::-1],
    "transposed": lambda lf: lf.swapaxes(0, 1),
    "turned": lambda lf: lf[::-1].swapaxes(0, 1),
}


@cache
def render_scene(grid=(5, 5), size=(48, 48), disparity=(-1.0, 1.0), layers=3, rng=0):
    """Render a layered scene once. Its arrays are read-only, so a write to an input raises."""
    scene = lfgmm.scenes.render(grid, size, disparity=disparity, layers=layers, rng=rng)
    for array in scene:
        array.flags.writeable = False
    return scene


def render_views(*arguments, **options):
    """Return the light field of `render_scene`."""
    return render_scene(*arguments, **options).views


def render_plane(disparity, grid=(5, 5), size=48):
    """Render a greyscale fronto-parallel plane at an integer disparity."""
    image = render_views((1, 1), (size + 48, size + 48))[0, 0].mean(-1)
    origins = 24 + disparity * compute_view_offsets(grid)
    return np.array([[image[y : y + size, x : x + size] for y, x in row] for row in origins])


def add_noise(lf, sigma, rng=0):
    return (lf + np.random.default_rng(rng).normal(0, sigma, lf.shape)).astype(np.float32)


def convert_to_uint8(lf):
    return np.rint(lf.clip(0, 1) * 255).astype(np.uint8)


def compute_psnr(result, expected):
    """Compute the PSNR over all elements of two arrays of any shape, with a peak of 1."""
    assert result.shape == expected.shape
    return -10 * np.log10(np.mean((result - expected) ** 2, dtype=float) + 1e-20)


def load_real_scene(name, count=5, size=96):
    """Load a central crop of `count` x `count` views of a real scene, in the reference order."""
    directory = SHARED_DATA / "lightfields"
    lf = lfgmm.load(directory / name, views=count)
    if lfgmm.info(directory / name, views=1).positions is None:
        metadata = json.loads((directory / "scenes.json").read_text())
        lf = np.flip(lf, metadata[name]["flip"])
    top, left = ((length - size) // 2 for length in lf.shape[2:4])
    return lf[:, :, top : top + size, left : left + size]


class ReadTrackingArray:
    """A sliceable array that is not an ndarray, and records the size of its largest read."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype
        self.max_read_size = 0

    def __getitem__(self, index):
        region = np.array(self.array[index])
        self.max_read_size = max(self.max_read_size, region.size)
        return region

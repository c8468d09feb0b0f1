"""Arrays of PyTorch, xarray, Dask and Zarr give the same results as NumPy's."""

from functools import cache

import numpy as np
import pytest
from support import add_noise, render_scene

import lfgmm
from lfgmm import operators

SCENE = render_scene((3, 3), (20, 24))
LF = add_noise(SCENE.views[..., 1], 0.03)
DISPARITY = SCENE.disparity[1, 1].copy()
MISSING = np.random.default_rng(0).random(LF.shape) < 0.1


def convert_to_tensor(array):
    return pytest.importorskip("torch").tensor(array, requires_grad=array.dtype.kind == "f")


def convert_to_xarray(array):
    return pytest.importorskip("xarray").DataArray(array)


def convert_to_dask(array):
    return pytest.importorskip("dask.array").from_array(array, chunks=16)


def convert_to_zarr(array):
    return pytest.importorskip("zarr").array(array, chunks=(16,) * array.ndim)


def save_and_load(lf):
    lfgmm.save("lf.h5", lf, overwrite=True)
    lfgmm.save("lf.npy", lf, overwrite=True)
    return lfgmm.load("lf.h5") + lfgmm.load("lf.npy")


# Each takes the conversion, and applies it to every array argument.
CALLS = {
    "denoise": lambda convert: lfgmm.denoise(convert(LF)),
    "super_resolve": lambda convert: lfgmm.super_resolve(convert(LF), sigma=0, views=1),
    "inpaint": lambda convert: lfgmm.inpaint(convert(LF[:1, :2]), convert(MISSING[:1, :2])),
    "restore": lambda convert: lfgmm.restore(
        convert(LF[:1, :2]), operators.Blur((1, 2, 20, 24), convert(np.ones((2, 2)))), 0.03
    ),
    "operator": lambda convert: operators.Downsample(LF.shape, 2).forward(convert(LF)),
    "estimate_disparity": lambda convert: lfgmm.estimate_disparity(convert(LF)),
    "refocus": lambda convert: lfgmm.refocus(convert(LF), convert(np.array([0.0, 0.5]))),
    "all_in_focus": lambda convert: lfgmm.all_in_focus(convert(LF)),
    "interpolate_views": lambda convert: lfgmm.interpolate_views(convert(LF[::2, ::2]), (3, 3)),
    "from_stereo": lambda convert: lfgmm.from_stereo(convert(LF[1, 0]), convert(LF[1, 2]), (1, 3)),
    "from_image": lambda convert: lfgmm.from_image(convert(LF[1, 1]), disparity=convert(DISPARITY)),
    "equalize_views": lambda convert: lfgmm.equalize_views(convert(LF)),
    "orient": lambda convert: lfgmm.orient(convert(LF)),
    "psnr": lambda convert: lfgmm.metrics.psnr(convert(LF), convert(LF + 0.1)),
    "save": lambda convert: save_and_load(convert(LF)),
    "show": lambda convert: len(lfgmm.show(convert(LF)).html),
    "view_grid": lambda convert: np.asarray(lfgmm.pictures.view_grid(convert(LF))),
}


@cache
def compute_expected(name):
    return CALLS[name](np.asarray)


@pytest.mark.parametrize(
    "convert", [convert_to_tensor, convert_to_xarray, convert_to_dask, convert_to_zarr]
)
@pytest.mark.parametrize("name", CALLS)
def test_result_equals_that_of_an_ndarray(name, convert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CALLS[name](convert)
    assert type(result) is type(compute_expected(name))
    np.testing.assert_allclose(result, compute_expected(name), atol=1e-4)


@pytest.mark.parametrize("convert", [convert_to_xarray, convert_to_zarr])
def test_out_can_be_an_array_of_another_library(convert):
    out = convert(np.zeros_like(LF))
    assert lfgmm.denoise(LF, out=out) is out
    np.testing.assert_array_equal(out, compute_expected("denoise"))


def test_bfloat16_tensors_are_accepted():
    tensor = convert_to_tensor(LF).bfloat16()
    assert lfgmm.metrics.psnr(tensor, LF) > 50
